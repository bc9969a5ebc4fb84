"""The columns that a survey tool adds to its exports, which no respondent can be asked."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askless.core.errors import warn
from askless.tables.cells import fold
from askless.tables.names import name_words
from askless.tables.table import Table, pack

REASON = "written by the survey tool"


class Tool(NamedTuple):
    """The columns that one survey tool adds."""

    telling: str
    """A pattern of the names that show a file to come from this tool."""
    plain: str
    """A pattern of ordinary names, such as "status", that are the tool's only in a file that comes from it.

    It is matched against a name's words in lower case.
    """


_TOOLS = (
    Tool(  # REDCap
        r"redcap_.+|Repeat Instrument|Repeat Instance|Data Access Group|Survey Identifier",
        r"event name|.+ timestamp",
    ),
    Tool(  # KoboToolbox and ODK
        r"_(?:submission_time|validation_status|submitted_by|uuid|_version__)|Submitter(?:ID|Name)|ReviewState"
        r"|meta[-/:](?:instanceID|rootUuid)|Attachments(?:Present|Expected)",
        r"start|end|today|deviceid|device id|username|phonenumber|audit|audit url|submission date|key|edits"
        r"|status|form version|meta instance name|instance id",
    ),
    Tool(  # LimeSurvey
        r"(?:lastpage|startlanguage|submitdate|interviewtime)(?:\. .*)?|Start language",
        r"id|response id|seed|token|startdate|datestamp|ipaddr|refurl|last page|total time|group time ?\d*.*"
        r"|question time.*|\w+ time",
    ),
    Tool(  # Qualtrics and SurveyMonkey
        r"ResponseId|Collector ID|.+[_ ](?:First Click|Last Click|Page Submit|Click Count)|FL_\d+_DO(?:_.+)?",
        r"status|progress|duration in seconds|finished|location (?:latitude|longitude)|distribution channel"
        r"|user language|ip ?address|recipient .+|external reference|q (?:recaptcha|relevant|ballot|total).*",
    ),
)
_DISPLAY_ORDER = re.compile(r".+_DO(?:_.+)?")
_FORM_STATES = {"", "0", "1", "2", "incomplete", "unverified", "complete"}


def tool_columns(table: Table) -> set[str]:
    """The names of the columns that a survey tool wrote, rather than a respondent."""
    words = {name: name_words(name) for name in table.names}
    own: set[str] = set()
    for tool in _TOOLS:
        if telling := {name for name in words if re.fullmatch(tool.telling, name, re.IGNORECASE)}:
            plain = {name for name in words if re.fullmatch(tool.plain, words[name])}
            own |= telling | {name for name in plain if not _is_timed_answer(table, name)}
    if own:
        own |= {name for name in table.names if name.startswith("_") or _DISPLAY_ORDER.fullmatch(name)}
    if own or table.has("record_id"):
        own |= {name for name in table.names if _is_form_state(table, name, words[name])}
    return own


def _is_timed_answer(table: Table, name: str) -> bool:
    """Whether a name ending in "time" is an answer, such as "waiting time", and not a timing like Q1Time."""
    question, _, last = name_words(name).rpartition(" ")
    return last == "time" and question not in ("total", "group") and not table.has(question)


def _is_form_state(table: Table, name: str, words: str) -> bool:
    """Whether a column is REDCap's record of a form's state: incomplete, unverified or complete."""
    is_named_so = name.endswith("_complete") or re.fullmatch(r"complete(?: \d+)?", words)
    states = set(map(fold, table.words(name)[0])) if is_named_so else {"other"}
    return states <= _FORM_STATES and not states <= {"", "0", "1"}


def with_records_joined(table: Table) -> Table:
    """Merge the rows that REDCap writes for each form or event of a record into one case.

    The table is unchanged if two rows of any record disagree.
    """
    if not any(
        re.fullmatch(r"(?:redcap )?(?:event name|repeat instrument)", name_words(n)) for n in table.names
    ):
        return table
    identifiers, records = table.words(table.names[0])
    if len(identifiers) == len(table) or "" in identifiers:
        return table
    own = tool_columns(table)
    columns = []
    for name in table.names:
        words, codes = np.unique([text.strip() for text in table.text(name)], return_inverse=True)
        is_filled = words[codes] != ""
        joined = np.full(len(identifiers), -1)
        joined[records[is_filled]] = codes[is_filled]
        if name not in own and (joined[records] != codes)[is_filled].any():
            return table
        columns.append(pack(np.append(words, "")[joined].tolist()))
    warn(f"{table.source} spreads {len(identifiers):,} records over {len(table):,} rows. Each is one case.")
    first_rows = np.unique(records, return_index=True)[1]
    return replace(table, columns=tuple(columns), row_numbers=table.row_numbers[first_rows])

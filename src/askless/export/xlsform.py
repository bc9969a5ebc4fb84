"""A protocol as an XLSForm, for ODK and KoboToolbox."""

import io
import math
import re
import zlib

import xlsxwriter

from askless.core.errors import AsklessError, option
from askless.export.chart import Chart
from askless.export.form import JOINER, Field, Form, Language, number_text
from askless.export.names import identifiers
from askless.export.words import Words, hint

LONGEST_CELL = 32767
SHEETS = {
    "survey": (
        "type",
        "name",
        "label",
        "hint",
        "relevant",
        "constraint",
        "constraint_message",
        "calculation",
        "required",
    ),
    "choices": ("list_name", "name", "label"),
    "settings": ("form_title", "form_id", "version", "style"),
}
RESULT = "askless_result"


def _xpath_text(text: str) -> str:
    """Write a text as an XPath literal, joining pieces with concat() where one literal cannot hold it.

    XPath has no escapes, and pyxform reads "${" even within quotes and straightens curly quotes.
    """
    pieces = filter(None, re.split(r'(?<=\$)(?={)|(["\u201c\u201d])', text))
    quoted = [f'"{piece}"' if re.search(r"['\u2018\u2019]", piece) else f"'{piece}'" for piece in pieces]
    return quoted[0] if len(quoted) == 1 else f"concat({', '.join(quoted)})"


XPATH = Language(
    reference="${{{}}}",
    verbatim="${{{}}}",
    has_value="{} != ''",
    negation="not",
    if_="if",
    text=_xpath_text,
    unsafe=r"[^A-Za-z0-9_.-]|^(?=[0-9.-])",
    reserved=("data", "meta", "instanceID", RESULT),
    shares_values=False,
)


def write_xlsform(chart: Chart) -> bytes:
    form = Form(chart, XPATH)
    lists = {field.question.column.name: field for field in form.fields if field.choices}
    list_names = dict(zip(lists, identifiers([f"{name}_answers" for name in lists]), strict=True))
    survey = [_question(field, list_names.get(field.question.column.name)) for field in form.fields]
    survey += [
        {"type": "calculate", "name": name, "calculation": how} for name, how in form.calculations().items()
    ]
    survey += [
        {"type": "calculate", "name": own.name, "calculation": own.expression} for own in form.results()
    ]
    lines = [f"{_label(own.title)}: ${{{own.name}}}" for own in form.results()]
    lines += filter(None, [_label(chart.presentation.closing)])
    survey.append({"type": "note", "name": RESULT, "label": "\n\n".join(lines) or "That is all."})
    choices = [
        {
            "list_name": list_names[name],
            "name": value if isinstance(value, str) else number_text(value),
            "label": _label(label),
        }
        for name, field in lists.items()
        for value, label in field.choices.items()
    ]
    title = Words(chart).title()
    settings = {
        "form_title": title.replace("${", f"${JOINER}{{"),
        "form_id": identifiers([title])[0].lower(),
        "version": str(zlib.crc32(repr((survey, choices)).encode())),
        "style": "pages",  # on a single page, a question yet to be answered would look unavailable
    }
    return _workbook({"survey": survey, "choices": choices, "settings": [settings]})


def _question(field: Field, list_name: str | None) -> dict[str, str]:
    question = field.question
    limits = {">=": question.minimum, "<=": question.maximum}
    tests = [f"{sign} {number_text(limit)}" for sign, limit in limits.items() if math.isfinite(limit)]
    return {
        "type": f"select_one {list_name}" if list_name else "decimal",
        "name": field.name,
        "label": _label(question.text),
        "hint": _label(hint(question)),
        "relevant": field.shown_if,
        "required": "yes" * question.is_required,
        "constraint": " and ".join(f". {test}" for test in tests),
        "constraint_message": ", ".join(tests),
    }


def _label(text: str) -> str:
    """Keep pyxform from reading a reference in the text, and the apps from reading Markdown or HTML."""
    text = re.sub(
        r"\$(?={)|<(?=[\w/!]|\s?s(pan|u[bp]))|&(?=#?\w+;)|\](?=\()|instance(?=\()", rf"\g<0>{JOINER}", text
    )
    text = re.sub(r"^(?=[-+*] )", JOINER, text)
    marks = "".join(sign for sign in "_*" if text.count(sign) > 1)
    return re.sub(rf"^#|[\\{marks}]", r"\\\g<0>", text)


def _workbook(sheets: dict[str, list[dict[str, str]]]) -> bytes:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as workbook:
        for name, headings in SHEETS.items():
            sheet = workbook.add_worksheet(name)
            sheet.set_column(0, len(headings) - 1, 28)
            sheet.write_row(0, 0, headings, workbook.add_format({"bold": True}))
            for row, cells in enumerate(sheets[name], 1):
                for heading, text in cells.items():
                    if len(text) > LONGEST_CELL:
                        raise AsklessError(
                            "The logic of this protocol does not fit in the cells of an XLSForm. Fit a "
                            f"smaller one with {option('max_leaves')}, or use another format."
                        )
                    if text:  # as a string, so that a leading "=" is no formula
                        sheet.write_string(row, headings.index(heading), text)
    return file.getvalue()

"""The column that says when each row happened."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from dateutil import parser

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.tables.cells import MISSING, fold
from askless.tables.table import NotANumberError, Table

_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([-/.])(\d\d?)\2\d{2,4}\b")
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?")
_NO_DATE = datetime(1, 1, 1)
"""The parser's default. A result with this year shows that the text had no year of its own."""
_HOURS_IN = {"min": 1 / 60, "h": 1.0, "d": 24.0, "w": 168.0}
_DURATION = re.compile(r"(\d+(?:[.,]\d+)?) ?(min|h|d|w)(?:utes?|s|rs?|ours?|ays?|ks?|eeks?)?")


class Times(NamedTuple):
    values: Floats
    """Numbers as they are, and dates in hours since 1970."""
    is_dated: bool


def read_times(table: Table, name: str) -> Times:
    words, codes = table.words(name)
    if blanks := [code for code, word in enumerate(words) if fold(word) in MISSING]:
        row = int(np.isin(codes, blanks).argmax())
        raise AsklessError(f"{table.cite(name, row)}. Give every row a date or a time, or leave the row out.")
    if not all(_COMPACT_DATE.fullmatch(word.strip()) for word in words):
        try:
            return Times(table.numbers(name, flags=False), is_dated=False)
        except NotANumberError:
            pass
    day_first = _is_day_first(words, table, name)
    hours = np.array([_hours(word, day_first) for word in words])[codes]
    if np.isnan(hours).any():
        raise AsklessError(
            f"{table.cite(name, int(np.isnan(hours).argmax()))}, which is no date. "
            "Write the column as dates, "
            "such as 2024-03-31 14:30, or as numbers throughout."
        )
    return Times(hours, is_dated=True)


def _is_day_first(words: list[str], table: Table, name: str) -> bool:
    """Whether dates such as 03/04/2024 have the day first. It is an error if that matters and is unclear."""
    found = [match for word in words if (match := _DAY_AND_MONTH.match(word))]
    day_first = any(int(match[1]) > 12 or match[2] == "." for match in found)
    month_first = any(int(match[3]) > 12 for match in found)
    ambiguous = [match.string for match in found if int(match[1]) != int(match[3])]
    if ambiguous and day_first == month_first:
        raise AsklessError(
            f"{table.source}: the column {name!r} does not show whether the day or the month comes first, as "
            f"in {ambiguous[0]!r}. Write its dates as year-month-day."
        )
    return day_first


def _hours(word: str, day_first: bool) -> float:
    """A date in hours since 1970, taken as UTC if it has no time zone. NaN if the text is not a date."""
    try:
        moment = datetime.fromisoformat(word.strip())  # far quicker, where it applies
    except ValueError:
        try:
            is_swapped = day_first and bool(_DAY_AND_MONTH.match(word))
            moment = parser.parse(word, default=_NO_DATE, dayfirst=is_swapped)
        except (ValueError, OverflowError):
            return np.nan
    if moment.year == _NO_DATE.year:
        return np.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() / 3600


def dates_if_any(table: Table, names: list[str]) -> tuple[str, Floats] | None:
    """The name and the times of the date column, if `names` lists just one and that column can be read."""
    try:
        return (names[0], read_times(table, names[0]).values) if len(names) == 1 else None
    except AsklessError:
        return None


def read_hours(text: str) -> float | None:
    """Read a duration such as "36 h" or "2 days" in hours. Return None for any other text."""
    found = _DURATION.fullmatch(fold(text))
    return float(found[1].replace(",", ".")) * _HOURS_IN[found[2]] if found else None

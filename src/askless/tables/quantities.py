"""Read numbers that come with more: a limit, a band, a flag, a unit, a wording, or a second number."""

import re
from typing import NamedTuple

from askless.tables.cells import Notation, fold

STEP = 1e-3
"""How far past its limit a result is put, relative to the limit: "<10" becomes 9.99.

The step is large enough for single precision to tell the two apart.
"""
UNITS = re.compile(
    r"[mµμunpfkcd]?(?:g|l|m|mol|eq|iu|u|s|pa|hz)|mmhg|bpm|kcal|lbs?|oz|in|ft|mi|%|°[cf]?|h|hrs?|mins?|secs?|yrs?|"
    r"(?:second|minute|hour|day|week|month|year|time|mile|pound|inch|cell)s?|(?:[a-zµμ0-9^*]*/[a-zµμ0-9^.]+)+"
)
"""The common units. Any other word counts as a unit too, if a whole column has it."""

_SIGN = r"(?:[a-z]{0,2}\$|[€£¥₹₩₽₺₪])"
_DIGITS = r"(?:\d(?:[\d.,']*\d)?|[.,]\d+)(?: \d{3}(?!\d))*"
_NUMBER = rf"[-+]?(?:{_SIGN} ?)?[-+]?{_DIGITS}(?:e[-+]?\d+)?(?: ?(?:%|{_SIGN}))?"
_QUANTITY = re.compile(
    r"(?:(?P<at>[<>] ?/?=|=[<>]|[≤≥≦≧⩽⩾]|&[lg]e;|up to|at least|at most)"
    r"|(?P<below><|&lt;|\ufe64|(?:less|lower|fewer) than|below|under|lt(?= ))"
    r"|(?P<above>>|&gt;|\ufe65|(?:greater|more|higher) than|above|over|gt(?= )))? ?"
    rf"(?P<first>{_NUMBER})"
    rf"(?:(?P<early_unit>[a-z]*) ?(?:-|to) ?(?P<end>{_NUMBER})| ?/ ?(?P<second>{_NUMBER}))?"
    r"(?P<rest>.*)"
)
"""An optional comparison, a number, perhaps a band's end or a second number, and then any other text."""
_OPEN_END = re.compile(
    r"^ ?\+|\b(?:or|and|&) (?:more|over|above|older|higher|up|less|under|below|younger|fewer)\b"
)
"""The ending of an open band, such as "+" or "or over" after a number."""
_FLAG = re.compile(
    r"(?: ?[*!↑↓]+| ?[(\[] ?(?:hh?|ll?|[acn]|high|low|critical|abnormal) ?[)\]]"
    r"|(?<![a-zµμ/]) ?(?:hh?|ll?)| (?:hh?|ll?|high|low|critical|abnormal))+$"
)
"""A laboratory's mark after an abnormal result, such as H, (low) or *."""
_UNIT = re.compile(r"(?:(?:[^\W\d]|[°/%])\S{0,15}(?: [^\W\d]{1,6}\.?)?|x ?10\S{1,8})?")
_WORDED = re.compile(
    r"\(?(?P<code>-?\d{1,3})(?:(?P<mark> ?[.):=,] ?| ?- ?| ?\()| )(?P<words>[^\W\d].*)"
    r"|(?P<before>[^\W\d].*?) ?[(\[](?P<after>-?\d{1,3})[)\]]"
)
"""A code before its wording, as in "4. Agree", or after it in brackets."""
_SPREADSHEET_DATE = re.compile(r"\d{4}-(\d\d)-(\d\d)")
_ROUND_AMOUNT = re.compile(rf"{_SIGN}|[.,](?:000|999)$")
_MOST_SIGNS = 60
"""A text with more characters than this is not read as a quantity."""


class Quantity(NamedTuple):
    low: float
    high: float
    """The same as `low`, unless it is a band."""
    is_open: bool = False
    """Whether only a limit is known, as in "<5". For a strict limit, `low` and `high` lie just past it."""
    second: float | None = None
    """The number after a stroke, as in 128/84."""
    unit: str = ""
    flag: str = ""

    @property
    def value(self) -> float:
        """The number itself, or the midpoint of a band."""
        return float(f"{self.low / 2 + self.high / 2:.15g}") if self.is_band else self.low

    @property
    def is_band(self) -> bool:
        return self.low < self.high

    def has_unit(self, unit: str) -> bool:
        """Whether the quantity can be in `unit`. Among millilitres, "2 L" is litres and not a low 2."""
        if self.unit:
            return singular(self.unit) == singular(fold(unit))
        return not unit or not UNITS.fullmatch(self.flag)


def singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit


def read_quantity(text: str, notation: Notation) -> Quantity | None:
    """Read the likes of "<0.01", "5.6 H", "12 mg", "735-739", "$5,000 or more" and "128/84"."""
    found = _QUANTITY.fullmatch(fold(text)) if len(text) <= _MOST_SIGNS else None
    if found is None or (low := _number(found["first"], notation)) is None:
        return None
    rest, open_ends = _OPEN_END.subn("", found["rest"])
    flag = _FLAG.search(rest)
    unit = rest[: flag.start() if flag else None].strip()
    if not _UNIT.fullmatch(unit) or found["early_unit"] not in (None, "", unit):
        return None
    side = bool(found["above"]) - bool(found["below"])
    is_open = bool(side or found["at"] or open_ends)
    if side:
        low = float(f"{low + side * STEP * (abs(low) or 1):.12g}")
    quantity = Quantity(low, low, is_open, unit=unit, flag=flag[0].strip() if flag else "")
    if not (other := found["end"] or found["second"]):
        return quantity
    if is_open or (number := _number(other, notation)) is None:
        return None
    if found["second"]:
        return quantity._replace(second=number)
    if other.endswith("%") and not found["first"].endswith("%"):
        low /= 100
    return quantity._replace(low=low, high=number) if low < number else None


def _number(text: str, notation: Notation) -> float | None:
    """Read a number. In round amounts such as "$5,000" and "9,999", the comma can only group thousands."""
    if notation.is_ambiguous(text) and _ROUND_AMOUNT.search(text):
        return notation.number(re.sub("[.,]", "", text))
    return notation.number(text)


def beyond_limit(text: str, notation: Notation) -> float | None:
    """The value of a limit, or None for other texts: "<0.01" is just under 0.01, and ">=100" is 100."""
    quantity = read_quantity(text, notation)
    return quantity.value if quantity and quantity.is_open else None


def band_behind_date(text: str) -> Quantity | None:
    """Recover a band that a spreadsheet turned into a date: "3-5" may arrive as 2024-03-05 or 2024-05-03."""
    if found := _SPREADSHEET_DATE.fullmatch(text.strip()):
        low, high = sorted(map(float, found.groups()))
        return Quantity(low, high)
    return None


class Worded(NamedTuple):
    code: float
    words: str
    is_marked: bool
    """Whether punctuation, and not only a space, separates the code from its words."""


def read_worded(text: str) -> Worded | None:
    """Read a code with its wording: "4. Agree", "1 - Never" or "Agree (4)"."""
    if (found := _WORDED.fullmatch(fold(text))) is None:
        return None
    if found["after"]:
        return Worded(float(found["after"]), found["before"], True)
    is_amount = not found["mark"] and UNITS.fullmatch(found["words"].split()[0])
    return None if is_amount else Worded(float(found["code"]), found["words"], bool(found["mark"]))

"""What the text of one cell means: a number, a category, or nothing."""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from askless.core.errors import worded
from askless.core.schema import fold_name

SPREADSHEET_ERRORS = ("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = frozenset(
    {"", "?", "??", ".", "..", "...", "-", "--", "---", "na", "n/a", "n.a.", "n.a", "nan", "nat", "null"}
    | {"<na>", "(null)", "\\n", "missing", "none", "nil", "unknown", "not available", "unavailable"}
    | set(SPREADSHEET_ERRORS)
)
"""Spellings of a missing value, as `fold` writes them. `real_categories` exempts some in categories."""
FLAGS = dict.fromkeys(("true", "yes", "y", "t"), 1.0) | dict.fromkeys(("false", "no", "n", "f"), 0.0)
"""The spellings of yes and no, with the number that each counts as."""
LARGEST = 3e38
"""Kernels work in single precision, where anything larger is infinite."""

_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff\u00ad", "")
    | {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width forms
)
_CURRENCY = r"(?:(?:US|CA|C|AU|A|NZ|R)?\$|[€£¥₹₩₽₺₪]|USD|CAD|AUD|EUR|GBP|CHF|JPY|INR)"
_MONEY = re.compile(rf"([-+]?) ?{_CURRENCY} ?(.+)|(.+?) ?{_CURRENCY}")
_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
"""A number such as 1,234 or 1.234, whose mark may either group thousands or start the decimals."""
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ufeff\ud800-\udfff]")
"""Terminal colour codes, control characters, byte order marks and lone surrogates."""
_SIMPLE = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_WHOLE = re.compile(r"[-+]?[0-9]{1,400}")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """The pattern of a number with these marks. Commas may also group in the Indian way: 12,34,567."""
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    digits = rf"(?:[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+{lakhs}|[0-9]+)"
    return re.compile(rf"[-+]?(?:{digits}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?")


_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {mark: _number_pattern(mark, other) for mark, other in _OTHER_MARK.items()}
_TO_PLAIN = {
    mark: str.maketrans({mark: ".", other: "", " ": "", "'": ""}) for mark, other in _OTHER_MARK.items()
}


def tidy(text: str) -> str:
    """Drop stray spaces, control codes, and the apostrophe that hides a formula from a spreadsheet."""
    text = " ".join(unicodedata.normalize("NFC", _CONTROLS.sub("", text)).split())
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def plain(text: str) -> str:
    """Tidy a text, and replace curly quotes, long dashes and full-width characters by their ASCII forms."""
    return tidy(text if text.isascii() else text.translate(_LOOKALIKES))


def fold(text: str) -> str:
    """The form in which names and words are compared, ignoring case, stray spaces and typography."""
    return fold_name(plain(text))


def write_number(number: float) -> str:
    """The shortest text for a number: 1.0 is "1"."""
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


def cell_text(value: object) -> str:
    """Write a Python value as it would stand in a CSV file."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        # Through str, so that a float32 of 0.1 is not written as 0.10000000149.
        number = float(value if isinstance(value, float) else str(value))
        return "" if math.isnan(number) else write_number(number)
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, np.timedelta64):
        return cell_text(value.astype("m8[us]").item())
    if isinstance(value, datetime.timedelta):  # as pandas writes one, and unlike a time of day
        clock = datetime.datetime.min + datetime.timedelta(0, value.seconds, value.microseconds)
        return f"{value.days} days {'+' * (value.days < 0)}{clock.time()}"
    if isinstance(value, list | tuple):
        return ";".join(map(cell_text, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def real_categories(words: Iterable[str]) -> set[str]:
    """The spellings of missing, such as "none", that are real answers in a column with these words."""
    tidied = {tidy(word) for word in words}
    real = {"none", "nil", "unknown"}
    codes = sum(len(word) == 2 and word.isalpha() and word.isupper() for word in tidied - {"NA"})
    if "NA" in tidied and codes >= 3 and codes > len(tidied) / 2:  # Namibia, or North America
        real.add("na")
    if "Na" in tidied:  # sodium
        real.add("na")
    if any(re.fullmatch(r"[1-4]?\++", word) for word in tidied):  # grades such as -, + and ++
        real |= {"-", "--"}
    return real


@dataclass(frozen=True)
class Notation:
    """How a table writes numbers. This matters only for texts such as 1,234, since 1,5 has one reading."""

    decimal: str = "."
    ambiguous: str = ","
    """The marks that might either group thousands or start decimals in this table."""

    @property
    def is_plain(self) -> bool:
        """Whether a point means what it does in Python."""
        return self.decimal == "." and "." not in self.ambiguous

    def number(self, text: str) -> float | None:
        """Read a number, perhaps with a currency, a percent sign or an accountant's minus."""
        if self.is_plain and _SIMPLE.fullmatch(text):
            return float(text)
        text, scale = _without_signs(plain(text))
        number = self._bare_number(text)
        if number is None or scale == 1:
            return number
        return -number if scale == -1 else float(f"{number * scale:.15g}")

    def is_ambiguous(self, text: str) -> bool:
        """Whether the text is a number with two readings."""
        return self._has_two_readings(_without_signs(plain(text))[0])

    def complaint(self, text: str, remedy: str = "") -> str:
        """The end of an error message about a text that should be a number, to follow the cited cell."""
        if self.is_ambiguous(text):
            remedy = worded(
                "Give the decimal mark: --decimal . or --decimal ,",
                "Write the likes of 1,234 as 1234 or as 1.2340.",
            )
            return f", in which the mark could group thousands or start decimals. {remedy}"
        as_missing = worded("name it with --missing", "leave the cell empty")
        return (
            f", which is not a finite number. Correct it, or {as_missing} if it means that there is no "
            f"value{remedy}."
        )

    def spell(self, text: str) -> str:
        """A category as Python would write it: "1,50" is "1.50", and "007" stays as it is."""
        return self._with_point(plain(text)) or tidy(text)

    def key(self, text: str) -> str:
        """The most forgiving form in which categories are compared: "1.0" and "01" are "1"."""
        folded = fold(self.spell(text))
        if _WHOLE.fullmatch(folded):
            return str(int(folded))
        number = PLAIN._bare_number(folded)
        return folded if number is None or abs(number) > LARGEST else write_number(number)

    def _has_two_readings(self, text: str) -> bool:
        match = _EITHER_WAY.fullmatch(text)
        return match is not None and match[1] in self.ambiguous

    def _with_point(self, text: str) -> str | None:
        """A number's text with a decimal point and no grouping. None if it is ambiguous or not a number."""
        if not self._has_two_readings(text):
            for mark in (self.decimal, _OTHER_MARK[self.decimal]):
                if _NUMBER[mark].fullmatch(text):
                    return text.translate(_TO_PLAIN[mark])
        return None

    def _bare_number(self, text: str) -> float | None:
        written = self._with_point(text)
        return None if written is None else float(written)


PLAIN = Notation()
"""The notation of values from Python and JSON, and of the texts that `Notation.spell` writes."""


def read_number(text: str, notation: Notation, flags: bool) -> float | None:
    """A cell of a numeric column: NaN if it is missing, and None if it is no number."""
    number = notation.number(text)
    if number is not None:
        return number
    folded = fold(text)
    return np.nan if folded in MISSING else FLAGS.get(folded) if flags else None


def _without_signs(text: str) -> tuple[str, float]:
    """Strip a currency, a percent sign or an accountant's minus, and return the text with its multiplier.

    For example, "(5)" and "5-" give ("5", -1), and "5%" gives ("5", 0.01).
    """
    scale = 1.0
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1].strip()
        scale = -1.0
    elif text.endswith("-"):
        text = text[:-1]
        scale = -1.0
    if text.endswith("%"):
        return text[:-1].rstrip(), scale / 100
    money = _MONEY.fullmatch(text)
    return (money[3] or money[1] + money[2] if money else text), scale


def detect_notation(cells: Iterable[str]) -> Notation | None:
    """Settle the decimal mark by the cells that have only one reading, if there are any."""
    votes = dict.fromkeys(".,", 0)
    for cell in {cell for cell in cells if "." in cell or "," in cell}:
        text = _without_signs(plain(cell))[0]
        marks = [mark for mark in votes if _NUMBER[mark].fullmatch(text)]
        if len(marks) == 1 and text[-1].isdigit():
            votes[marks[0]] += 1
    for mark, other in _OTHER_MARK.items():
        if votes[mark] > 10 * votes[other]:
            return Notation(mark, "")
    if not any(votes.values()):
        return None
    return PLAIN if votes["."] >= votes[","] else Notation(",", ".,")

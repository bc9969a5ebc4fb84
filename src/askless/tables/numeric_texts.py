"""Read texts such as "<5", "12 mg", "2+" and "128/84" as numbers, alike in training and in live use."""

import datetime
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from askless.core.schema import PARTS, Column
from askless.tables.cells import MISSING, PLAIN, Notation, fold, read_number, tidy, write_number
from askless.tables.quantities import (
    Quantity,
    band_behind_date,
    beyond_limit,
    read_quantity,
    read_worded,
    singular,
)

MOST_CHOICES = 12
"""A column with no more distinct numbers than this may be a scale or a set of codes."""
_TRACE = 0.5
"""The value of "trace", halfway between a negative result and the first grade."""
_NEGATIVE = ("neg", "negative", "neg.", "not detected", "undetectable", "non-reactive", "nonreactive")
_WORDS = (
    dict.fromkeys(("-", "--", "nil", "none", "absent", "normal", "norm", *_NEGATIVE), 0.0)
    | dict.fromkeys(("trace", "traces", "tr", "±", "+/-", "+-", "(+)"), _TRACE)
    | {"small": 1.0, "pos": 1.0, "positive": 1.0, "moderate": 2.0, "mod": 2.0, "large": 3.0}
)
"""The words of graded laboratory results, with the number that each counts as."""
_PLUSES = re.compile(r"([0-9]+) ?\+|(\++)")
_DILUTION = re.compile(r"([^0-9]*)1 ?[:/] ?([0-9][0-9, ]*)")
"""A titre such as "1:160" or "<1:40"."""
_DURATION = re.compile(r"(-?\d+) days?(?:,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
_YEAR = re.compile(r"\b(?:1[89]|2[01])\d\d\b")
_DAY_OR_MONTH = re.compile(r"0\d/|/0\d|/(?:19|20)\d\d$")
"""A sign that two numbers with a stroke are a date: a leading zero, or a year at the end."""


# Reading one cell


def read_ordered(text: str, column: Column, notation: Notation) -> float | None:
    """Read a cell of a numeric column. Return NaN if it is missing, and None if it stands for no number."""
    if column.pair:
        return _part_of_pair(text, column, notation)
    if (number := notation.number(text)) is not None:
        return number
    word = fold(text)
    marked = next((value for mark, value in column.marks if fold(mark) == word), None)
    by_reading = {"grade": _grade, "hours": _hours, "year": _year}.get(column.reading, lambda _: None)(word)
    takes_flags = column.low >= 0 and column.high <= 1
    readings = marked, by_reading, _quantity(text, column, notation), read_number(text, notation, takes_flags)
    return next((value for value in readings if value is not None), None)


def _quantity(text: str, column: Column, notation: Notation) -> float | None:
    """Read a number that has text around it, or return None if that text does not suit the column.

    A limit ("<5") and a flag ("5 H") suit any column. A unit ("5 mg"), a band ("5-9") and a wording ("5.
    Agree") must be like those of training.
    """
    quantity = read_quantity(text, notation)
    value = None
    if quantity and quantity.second is None and quantity.has_unit(column.unit):
        value = quantity.value if column.reading == "band" or not quantity.is_band else None
    elif column.reading == "band" and (band := band_behind_date(text)):
        value = band.value if band.value in dict(column.marks).values() else None
    elif worded := read_worded(text):
        is_answer = column.reading == "worded" or (worded.is_marked and worded.code in column.choices)
        value = worded.code if is_answer else None
    return np.nan if value is not None and write_number(value) in column.missing else value


def _part_of_pair(text: str, column: Column, notation: Notation) -> float | None:
    """Read the column's half of a pair such as "128/84". In "128/?", the second half is missing."""
    if fold(text) in MISSING:
        return np.nan
    place = PARTS.index(column.reading)
    quantity = read_quantity(text, notation)
    if quantity and quantity.second is not None and quantity.has_unit(column.unit):
        value: float | None = (quantity.value, quantity.second)[place]
    else:
        parts = text.split("/")
        value = read_number(parts[place].strip(), notation, flags=False) if len(parts) == 2 else None
    return np.nan if value is not None and write_number(value) in column.missing else value


def _grade(word: str) -> float | None:
    """Read a graded result: "++" and "2+" are 2, "trace" is 0.5, and "1:160" is 160."""
    if pluses := _PLUSES.fullmatch(word):
        return float(pluses[1] or len(pluses[2]))
    if dilution := _DILUTION.fullmatch(word):
        number = re.sub("[, ]", "", dilution[2])
        return beyond_limit(dilution[1] + number, PLAIN) if dilution[1] else float(number)
    return _WORDS.get(word)


def _hours(word: str) -> float | None:
    """Read a duration such as "2 days 03:00:00" in hours."""
    found = _DURATION.fullmatch(word)
    return found and float(np.dot([float(part or 0) for part in found.groups()], [24, 1, 1 / 60, 1 / 3600]))


def _year(word: str) -> float | None:
    """Read a date as a year. Only an ISO 8601 date gets a fraction, as others may swap day and month."""
    with suppress(ValueError):
        day = datetime.date.fromisoformat(word[:10]).timetuple()
        return round(day.tm_year + (day.tm_yday - 1) / 366, 3)
    found = _YEAR.search(word)
    return float(found[0]) if found else None


# Deciding from the training cells how a column is to be read


def find_readings(name: str, counts: Counter[str], notation: Notation) -> list[Column]:
    """The numeric features in a column that holds texts, without their ranges. A pair gives two.

    `counts` has each text that is not missing, with its number of rows.
    """
    numbers = {text: number for text in counts if (number := notation.number(text)) is not None}
    texts = [text for text in counts if text not in numbers]
    quantities = {text: read_quantity(text, notation) for text in texts}
    if _are_pairs(quantities, len(numbers)):
        unit = _unit(quantities, counts, numbers) or ""
        return [Column(f"{name}: {part}", reading=part, unit=unit, pair=name) for part in PARTS]
    for find in (_bands, _grades, _measurements, _wordings):
        column = find(Column(name, high=np.inf), quantities, counts, numbers)
        if column and all(read_ordered(text, column, notation) is not None for text in texts):
            return [_with_marks(column, texts, numbers, notation)]
    return []


Quantities = dict[str, Quantity | None]
"""Each text of a column that is no plain number, with what it is as a quantity."""


def _are_pairs(quantities: Quantities, plain_numbers: int) -> bool:
    """Whether a column holds pairs such as 128/84, rather than dilutions or dates.

    Both numbers of a pair vary, unlike those of 1/40 and 1/80, and neither has a leading zero or is a year.
    """
    pairs = [quantity for quantity in quantities.values() if quantity and quantity.second is not None]
    if len(pairs) <= max(MOST_CHOICES, 10 * (len(quantities) + plain_numbers - len(pairs))):
        return False
    dated = sum(bool(_DAY_OR_MONTH.search(text[:3] + " " + text[-5:])) for text in quantities)
    are_varied = (
        len({quantity.low for quantity in pairs}) > 1 and len({quantity.second for quantity in pairs}) > 1
    )
    return are_varied and dated < len(pairs) / 10


def _bands(
    column: Column, quantities: Quantities, counts: Counter[str], numbers: dict[str, float]
) -> Column | None:
    """The column set up to read bands such as "20-29", or None if its texts are not bands."""
    has_band = any(own and own.is_band for own in quantities.values())
    if not has_band and not (numbers and all(map(band_behind_date, quantities))):
        return None
    mended = {text: band for text in quantities if (band := band_behind_date(text))}
    bands = sorted({own[:2] for own in (quantities | mended).values() if own and own.is_band})
    overlap = any(later[0] < earlier[1] for earlier, later in pairwise(bands))
    # A laboratory's few bands may overlap. Telephone numbers and real dates overlap throughout.
    if overlap and (mended or len(bands) > MOST_CHOICES):
        return None
    if (unit := _unit(quantities, counts, numbers)) is None:
        return None
    marks = tuple((f"{band.low:g}-{band.high:g}", band.value) for band in mended.values())
    return replace(column, reading="band", unit=unit, marks=marks)


def _grades(
    column: Column, quantities: Quantities, _: Counter[str], numbers: dict[str, float]
) -> Column | None:
    """The column set up to read durations or grades such as "2+", or None if its texts are neither."""
    words = list(map(fold, quantities))
    if any(_hours(word) is not None for word in words):
        return replace(column, reading="hours")
    is_graded = any(_WORDS.get(w) == _TRACE or (w not in _WORDS and _grade(w) is not None) for w in words)
    return (
        replace(column, reading="grade") if is_graded or (numbers and set(words) & set(_NEGATIVE)) else None
    )


def _measurements(
    column: Column, quantities: Quantities, counts: Counter[str], numbers: dict[str, float]
) -> Column | None:
    """The column set up to read numbers with a unit, flag or limit, or None if they look like categories."""
    known = [quantity for quantity in quantities.values() if quantity]
    values = {*numbers.values(), *(quantity.value for quantity in known)}
    # Among a few whole numbers, "2H" is more likely a code than a flagged 2.
    are_codes = len(values) <= MOST_CHOICES and all(value.is_integer() for value in values)
    if not numbers and all(quantity.is_open for quantity in known):
        return None
    if are_codes and any(quantity.flag for quantity in known):
        return None
    unit = _unit(quantities, counts, numbers)
    return None if unit is None else replace(column, unit=unit)


def _wordings(
    column: Column, quantities: Quantities, _: Counter[str], numbers: dict[str, float]
) -> Column | None:
    """The column set up to read coded answers such as "4. Agree", or None if it holds other texts."""
    answers = {read_worded(text) for text in quantities}
    worded = [answer for answer in answers if answer]
    codes = {*numbers.values(), *(answer.code for answer in worded)}
    has_one_each = len({own.code for own in worded}) == len({own.words for own in worded}) == len(worded)
    if None in answers or not has_one_each or len(codes) > 2 * MOST_CHOICES:
        return None
    is_run = len(codes) > 2 and all(later - earlier == 1 for earlier, later in pairwise(sorted(codes)))
    return replace(column, reading="worded") if is_run or all(own.is_marked for own in worded) else None


def _unit(quantities: Quantities, counts: Counter[str], numbers: dict[str, float]) -> str | None:
    """The one unit of a column as it is written, "" if it has none, and None if its cells disagree."""
    with_unit = {text: quantity for text, quantity in quantities.items() if quantity and quantity.unit}
    if not with_unit:
        return ""
    if len({singular(quantity.unit) for quantity in with_unit.values()}) > 1:
        return None
    # Bare numbers count as in that unit, if they fill at most half of the cells and are not far larger.
    bare = numbers | {
        text: quantity.value for text, quantity in quantities.items() if quantity and not quantity.unit
    }
    largest = max(abs(quantity.high) for quantity in with_unit.values())
    if sum(counts[text] for text in bare) > counts.total() / 2 or any(
        abs(n) > 3 * largest for n in bare.values()
    ):
        return None
    commonest = max(with_unit, key=counts.__getitem__)
    written = re.search(re.escape(with_unit[commonest].unit), tidy(commonest), re.IGNORECASE)
    return written[0] if written else with_unit[commonest].unit


def _with_marks(column: Column, texts: list[str], numbers: dict[str, float], notation: Notation) -> Column:
    """Record in `column.marks` the text by which each value is shown, such as "2+" for 2.

    A measurement with a flag or a unit gets no mark, and is shown as its number.
    """
    if column.reading == "hours":
        return column
    shown = [text for text in texts if column.reading or beyond_limit(text, notation) is not None]
    marks = {
        tidy(text): read_ordered(text, column, notation) or 0.0
        for text in shown
        if not band_behind_date(text)
    }
    if traces := [text for text in marks if _WORDS.get(fold(text)) == _TRACE]:
        others = [*numbers.values(), *(value for text, value in marks.items() if text not in traces)]
        marks |= dict.fromkeys(traces, _TRACE * min([1.0, *(value for value in others if value > 0)]))
    return replace(column, marks=(*column.marks, *marks.items()))

"""Texts that have a place among numbers: results beyond a limit, grades, dilutions and durations."""

import re
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Floats
from askless.core.schema import Column
from askless.tables.cells import PLAIN, Notation, fold, read_number, tidy

STEP = 1e-3
"""How far past its limit a result is put, as a share of that. Single precision still tells the two apart."""
_SIDES = {
    -1: r"<|&lt;|\ufe64|less than|lower than|below|under|lt(?= )",
    1: r">|&gt;|\ufe65|(?:greater|more|higher) than|above|over|gt(?= )",
    0: r"[<>] ?/?=|=[<>]|[≤≥≦≧⩽⩾]|&[lg]e;",
}
_LIMIT = re.compile(f"(?:({_SIDES[0]})|({_SIDES[-1]})|({_SIDES[1]})) ?(.+)")
_TRACE = 0.5
_NEGATIVE = ("neg", "negative", "neg.", "not detected", "undetectable", "non-reactive", "nonreactive")
_WORDS = (
    dict.fromkeys(("-", "--", "nil", "none", "absent", "normal", "norm", *_NEGATIVE), 0.0)
    | dict.fromkeys(("trace", "traces", "tr", "±", "+/-", "+-", "(+)"), _TRACE)
    | {"small": 1.0, "pos": 1.0, "positive": 1.0, "moderate": 2.0, "mod": 2.0, "large": 3.0}
)
_PLUSES = re.compile(r"([0-9]+) ?\+|(\++)")
_DILUTION = re.compile(r"([^0-9]*)1 ?[:/] ?([0-9][0-9, ]*)")
_DURATION = re.compile(r"(-?\d+) days?(?:,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
_STRENGTHS = {"strongly": 3, "very": 3, "": 2, "somewhat": 1, "slightly": 1}
_RUNGS = {"neutral": 0, "never": -2, "rarely": -1, "seldom": -1, "sometimes": 0, "often": 1, "always": 2}
_OPINION = re.compile(rf"({'|'.join(_STRENGTHS)}) ?(dis|un)?(?:agree|satisfied|likely|important)")


class Results(NamedTuple):
    values: Floats
    reading: str
    marks: tuple[tuple[str, float], ...]


def beyond_limit(text: str, notation: Notation) -> float | None:
    """ "<0.01" is just under 0.01, and ">=100" is 100."""
    found = _LIMIT.fullmatch(fold(text))
    if found is None or (limit := notation.number(found[4])) is None:
        return None
    side = bool(found[3]) - bool(found[2])
    return float(f"{limit + side * STEP * (abs(limit) or 1):.12g}")


def _grade(word: str) -> float | None:
    if pluses := _PLUSES.fullmatch(word):
        return float(pluses[1] or len(pluses[2]))
    if dilution := _DILUTION.fullmatch(word):
        number = re.sub("[, ]", "", dilution[2])
        return beyond_limit(dilution[1] + number, PLAIN) if dilution[1] else float(number)
    return _WORDS.get(word)


def _hours(word: str) -> float | None:
    found = _DURATION.fullmatch(word)
    return found and float(np.dot([float(part or 0) for part in found.groups()], [24, 1, 1 / 60, 1 / 3600]))


def in_answer_order(levels: tuple[str, ...]) -> tuple[str, ...]:
    """Put the categories of a rating scale from low to high, and leave others as they are."""

    def rung(word: str) -> int | None:
        if opinion := _OPINION.fullmatch(word):
            return _STRENGTHS[opinion[1]] * (-1 if opinion[2] else 1)
        if numbered := re.fullmatch(r"([0-9]+)(?: [-=] .+)?", word):
            return int(numbered[1])
        return 0 if word.startswith("neither ") else _RUNGS.get(word)

    rungs = {level: place for level in levels if (place := rung(fold(level))) is not None}
    if len(rungs) < max(3, len(levels) - 1):  # one may be "don't know"
        return levels
    return tuple(sorted(levels, key=lambda level: rungs.get(level, np.inf)))


def read_ordered(text: str, column: Column, notation: Notation) -> float | None:
    """A cell of a numeric column: NaN if it is missing, and None if it has no place among the numbers."""
    if (number := notation.number(text)) is not None:
        return number
    word = fold(text)
    marked = next((value for mark, value in column.marks if fold(mark) == word), None)
    own = {"grade": _grade, "hours": _hours}.get(column.reading, lambda _: None)(word)
    takes_flags = column.low >= 0 and column.high <= 1
    readings = marked, own, beyond_limit(text, notation), read_number(text, notation, takes_flags)
    return next((value for value in readings if value is not None), None)


def read_results(words: list[str], notation: Notation) -> Results | None:
    """Read the distinct texts of a training column, if each is a number, missing, or of one ordered kind."""
    others = [fold(word) for word in words if read_number(word, notation, flags=False) is None]
    has_numbers = any(notation.number(word) is not None for word in words)
    if not others:
        return None
    if any(_hours(word) is not None for word in others):
        reading = "hours"
    elif any(_WORDS.get(w) == _TRACE or (w not in _WORDS and _grade(w) is not None) for w in others):
        reading = "grade"
    elif has_numbers:
        reading = "grade" if set(others) & set(_NEGATIVE) else ""
    else:
        return None
    column, values = Column("", high=np.inf, reading=reading), []
    for word in words:
        if (value := read_ordered(word, column, notation)) is None:
            return None
        values.append(value)
    numbers, is_trace = np.array(values), np.array([_WORDS.get(fold(word)) == _TRACE for word in words])
    numbers[is_trace] = _TRACE * numbers[(numbers > 0) & ~is_trace].min(initial=1)
    pairs = zip(words, numbers.tolist(), strict=True)
    marks = {tidy(word): value for word, value in pairs if value == value and notation.number(word) is None}
    return Results(numbers, reading, () if reading == "hours" else tuple(marks.items()))

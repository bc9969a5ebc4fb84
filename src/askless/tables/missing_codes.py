"""Find numbers such as 999 and -99 that stand for a missing value, by how far they lie from the rest."""

import re
from contextlib import suppress

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, option, warn, worded
from askless.tables.cells import write_number
from askless.tables.numeric_texts import MOST_CHOICES
from askless.tables.table import NotANumberError, Table

_CODE = re.compile(r"-[1-9]|-?(?:9+[0-8]?|6{2,}|7+|8+)(?:\.[6-9]+)?")
"""The customary codes for missing, such as -1, 99, 998 and 77. Any other outlier might be a real value."""
# How far a code must lie from the column's other values, in widths of their range.
NEAR = 0.5  # for a customary code, such as 999
FAR = 2.0  # for any other number
REMOTE = 10.0  # where the width of the range says little
LEAST_SURPRISE = 10
"""A code's count, times the number of empty steps between it and the other values, must reach this."""
# A number that is no customary code is suspected only if it occurs this often, and in this share of rows.
FEWEST_REPEATS = 5
LEAST_SHARE = 0.005
# Entry errors may lie in a gap: this many for each cell of the code, up to this share of the column.
STRAYS_PER_CELL = 0.2
MOST_STRAYS = 0.01


def find_codes(table: Table, are_classes: bool = False) -> dict[str, list[str]]:
    """By column, the codes that mean missing and their labels. With `are_classes`, 1 to 9 are never codes."""
    markers = {}
    for name in (name for name in table.names if name not in table.categorical):
        with suppress(NotANumberError):
            markers[name] = codes_among(table.numbers(name, flags=False), table, name, are_classes)
    return {name: own for name, own in markers.items() if own}


def codes_among(numbers: Floats, table: Table, name: str, are_classes: bool = False) -> list[str]:
    """The codes that mean missing among one column's `numbers`, and their labels.

    A customary code gives a warning. Any other is an error, since only the user can tell whether it is real.
    """
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    codes = [code for code in _outlying(values, counts) if not (are_classes and 0 < code < 10)]
    if not codes:
        return []
    texts = list(map(write_number, codes))
    for code, text in zip(codes, texts, strict=True):
        if not _CODE.fullmatch(text):
            raise _ambiguous(table, name, numbers, code)
    warn(
        f"Column {name!r} holds {' or '.join(texts)} in {np.isin(numbers, codes).sum():,} rows, far from "
        f"its other values, so that is read as missing. If it is real, name the column in {option('keep')}."
    )
    labels = table.labels.get(name, {})
    return texts + [labels[code] for code in codes if code in labels]


def _outlying(values: Floats, counts: Ints) -> list[float]:
    """The codes among sorted, distinct `values` that have these `counts`.

    Suspects are cleared from the median outwards, so that a scale which runs up to 9 keeps its 9.
    """
    if len(values) < 3:
        return []
    is_suspect = _suspects(values, counts)
    middle = values[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    is_rest = ~is_suspect
    for place in sorted(np.flatnonzero(is_suspect), key=lambda place: abs(values[place] - middle)):
        is_rest[place] = not _lies_apart(values[place], counts[place], values[is_rest], counts[is_rest])
    found: list[float] = values[~is_rest].tolist()
    # Seven and eight are codes only beside a nine.
    return [code for code in found if code not in (7, 8) or 9 in found]


def _suspects(values: Floats, counts: Ints) -> Bools:
    """Mark the values near either end that may be codes: customary ones that repeat, and frequent others."""
    is_suspect = np.zeros(len(values), dtype=bool)
    places = np.arange(len(values))
    ends = places[(places < MOST_CHOICES) | (places >= len(values) - MOST_CHOICES)]
    for place in ends[counts[ends] > 1]:
        is_suspect[place] = bool(_CODE.fullmatch(write_number(float(values[place]))))
    if len(values) > 2 * MOST_CHOICES:
        is_spike = counts[ends] >= max(FEWEST_REPEATS, LEAST_SHARE * counts.sum())
        is_suspect[ends[is_spike & (values[ends] != 0)]] = True
    return is_suspect


def _lies_apart(value: float, count: int, rest: Floats, counts: Ints) -> bool:
    """Whether a repeated value is cut off from the `rest`, which are distinct and have these `counts`."""
    if len(rest) < 2:
        return False
    strays = int(min(STRAYS_PER_CELL * count, MOST_STRAYS * counts.sum())) if len(rest) > MOST_CHOICES else 0
    low, high = rest[np.searchsorted(counts.cumsum(), [strays + 1, counts.sum() - strays])]
    gap = max(value - high, low - value)
    step = float(np.median(np.diff(rest)))
    is_customary = bool(_CODE.fullmatch(write_number(float(value))))
    is_varied = len(rest) > MOST_CHOICES
    is_scale = bool((np.diff(rest) == 1).all())  # unlike a few doses or prices
    if is_customary and -10 < value < 0:
        # A small negative number is often real: a floor, the next step of a scale, or the usual state.
        is_apart = rest[0] >= 0 and rest[0] - value > 2 * step
        if is_apart and (is_varied or is_scale) and count < counts.sum():
            return True
        is_customary = False
    if is_customary and value < 0 <= rest[0]:
        return True
    # Amounts that are mostly zero have long, thin tails.
    range_is_informative = counts[rest == 0].sum() < counts.sum() / 2 if is_varied else is_scale
    widths_needed = REMOTE
    if range_is_informative:
        widths_needed = NEAR if is_customary else FAR
    return bool(gap >= widths_needed * (high - low) > 0 and count * (gap / step - 1) >= LEAST_SURPRISE)


def _ambiguous(table: Table, name: str, numbers: Floats, value: float) -> AsklessError:
    remedy = worded(f"add --missing '{name}={write_number(value)}'", "make it NaN")
    return AsklessError(
        f"{table.cite(name, int(np.argmax(numbers == value)))}, as do {np.sum(numbers == value) - 1:,} more "
        f"rows, far from its other values. If that means no value, {remedy}. If it is real, name the column "
        f"in {option('keep')}."
    )

"""Find columns that leak the target: copies of it, and serial numbers that were assigned in its order.

A feature that merely predicts well is not a leak. Even a test that decides the diagnosis still varies within
each diagnosis.
"""

from typing import NamedTuple

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.schema import Column, Schema
from askless.tables.categories import MOST_NUMBERED_CLASSES, guess_task, read_labels
from askless.tables.numeric_texts import MOST_CHOICES
from askless.tables.table import NotANumberError, Table

FEWEST_ROWS = 40
MOST_ROWS = 4000
FEWEST_EXCEPTIONS = 5
"""At least this many rows must differ from the commonest value before a match counts as more than chance."""
AGREEMENT = 0.97
"""The least Goodman and Kruskal's lambda of a copy. It is below 1 to allow for a few mistyped cells."""
SAME_WAY = 0.95
"""The least share of a column's steps that must go in one direction for it to count as monotonic."""
NEARBY_GAPS = 21
WIDE_GAP = 8
"""A gap between sorted targets is wide if it is this many times the median of the `NEARBY_GAPS` around it."""
SERIAL_UNEXPLAINED = 0.1
"""Sorted by a leaking serial number, the target changes less than this share as much as in random order."""
FEWEST_EXPECTED_TIES = 5


class Target(NamedTuple):
    name: str
    cells: Floats
    """Numbers, or the codes of texts; NaN where missing."""
    is_number: bool
    has_classes: bool


def find_leaks(values: Floats, schema: Schema, targets: Table) -> dict[str, str]:
    """By name, the features that are leaks, each with the reason."""
    found: dict[str, str] = {}
    for target in (read_target(targets, name) for name in targets.names):
        known = np.flatnonzero(~np.isnan(target.cells))
        if len(known) < FEWEST_ROWS:
            continue
        some = np.random.default_rng(0).permutation(known)[:MOST_ROWS]
        for column, cells in zip(schema.columns, values.T, strict=True):
            if column.source != column.name:  # a part of a cell, which is bought as a whole
                continue
            if _is_copy(column, cells[some], target._replace(cells=target.cells[some])):
                found[column.name] = f"a copy of {target.name!r}"
            elif _is_serial(column, cells) and _follows(cells[some], target.cells[some], target.has_classes):
                found[column.name] = f"a serial number in the order of {target.name!r}"
    return found


def read_target(targets: Table, name: str) -> Target:
    try:
        numbers = targets.numbers(name, flags=False)
    except NotANumberError:
        labels = read_labels(targets, name)
        codes = {label: code for code, label in enumerate(dict.fromkeys(labels))} | {None: np.nan}
        return Target(name, np.array([codes[label] for label in labels], dtype=float), False, True)
    return Target(name, numbers, True, guess_task(targets, name) == "classify")


def _is_copy(column: Column, cells: Floats, target: Target) -> bool:
    """Whether a column is the target recoded, banded or rescaled.

    The pattern of its empty cells can be a copy too: a cause of death is filled in only for those who died.
    """
    is_filled = ~np.isnan(cells)
    if not is_filled.all() and _match(is_filled * 1.0, target.cells):
        return True
    if is_filled.sum() < max(FEWEST_ROWS, len(cells) / 2):
        return False
    feature_values = cells[is_filled]
    target_values = target.cells[is_filled]
    if _match(feature_values, target_values) or (
        not target.has_classes and _are_bands(feature_values, target_values)
    ):
        return True
    return column.levels is None and target.is_number and _move_together(feature_values, target_values)


def _match(one: Floats, other: Floats) -> bool:
    """Whether two columns of repeating values each determine the other, almost without exception."""
    first, second = (np.unique(cells, return_inverse=True)[1] for cells in (one, other))
    return max(first.max(), second.max()) < len(one) / 4 and _tells(first, second) and _tells(second, first)


def _tells(given: Ints, wanted: Ints) -> bool:
    """Whether `given` avoids nearly all mistakes in guessing `wanted`, by Goodman and Kruskal's lambda."""
    pairs, counts = np.unique(given * len(given) + wanted, return_counts=True)
    right = np.zeros(given.max() + 1, dtype=np.int64)
    np.maximum.at(right, pairs // len(given), counts)
    blind_mistakes = len(wanted) - np.bincount(wanted).max()
    mistakes = len(wanted) - right.sum()
    return bool(blind_mistakes >= FEWEST_EXCEPTIONS and mistakes <= (1 - AGREEMENT) * blind_mistakes)


def _move_together(cells: Floats, target: Floats) -> bool:
    """Whether the column is the target in other units, or rounded. The rows come in random order."""
    steps = np.diff(cells[np.argsort(target, kind="stable")])
    rises = np.count_nonzero(steps > 0)
    falls = np.count_nonzero(steps < 0)
    return bool(rises + falls > MOST_CHOICES and max(rises, falls) >= SAME_WAY * (rises + falls))


def _are_bands(cells: Floats, target: Floats) -> bool:
    """Whether the column was made by cutting a numeric target into bands.

    A real cause that separated the targets so well would leave wide gaps between the bands.
    """
    order = np.argsort(target, kind="stable")
    borders = np.flatnonzero(np.diff(cells[order]))
    counts = np.unique(cells, return_counts=True)[1]
    is_banded = len(borders) + 1 == len(counts) <= MOST_CHOICES
    if not is_banded or len(cells) - counts.max() < FEWEST_EXCEPTIONS:
        return False
    distinct = np.unique(target)
    if len(distinct) <= MOST_NUMBERED_CLASSES:
        return False
    from scipy.ndimage import median_filter

    widths = np.diff(distinct) / median_filter(np.diff(distinct), NEARBY_GAPS)
    places = np.searchsorted(distinct, target[order][borders])
    return bool(np.median(widths.take(places, mode="clip")) < WIDE_GAP)


def _is_serial(column: Column, cells: Floats) -> bool:
    """Whether a column's whole numbers are distinct, and follow the row order or are too dense for chance."""
    if not column.whole or column.high - column.low < FEWEST_ROWS - 1:
        return False
    present = cells[~np.isnan(cells)]
    gaps = np.diff(np.sort(present))
    if len(present) < max(FEWEST_ROWS, len(cells) / 2) or not gaps.all():
        return False
    rising = np.mean(np.diff(present) > 0)
    # Random numbers with this median gap would have about this many ties.
    expected_ties = len(present) * np.log(2) / (2 * np.median(gaps))
    return bool(max(rising, 1 - rising) >= SAME_WAY or expected_ties >= FEWEST_EXPECTED_TIES)


def _follows(cells: Floats, target: Floats, has_classes: bool) -> bool:
    """Whether sorting by the column makes neighbouring targets far more alike than a random order does."""
    in_order = target[np.argsort(cells, kind="stable")[: np.count_nonzero(~np.isnan(cells))]]
    if has_classes:
        # Even a perfect order must step once from each class to the next.
        changes = np.count_nonzero(np.diff(in_order)) - (len(np.unique(in_order)) - 1)
        return bool(changes < SERIAL_UNEXPLAINED * np.count_nonzero(np.diff(target)))
    return bool(np.abs(np.diff(in_order)).mean() < SERIAL_UNEXPLAINED * np.abs(np.diff(target)).mean())

"""Copied rows, which must stay on one side of every split."""

import numpy as np

from askless.core.arrays import Floats, Ints, counters, scramble

LEAST_SHARE = 0.02


def find_copies(values: Floats, records: Floats) -> Ints | None:
    """A group for each row, shared by its copies; None unless many rows have copies that cannot be chance.

    If equal rows were chance, rows that differ in just one feature would be common too.
    """
    cells = np.nan_to_num(np.hstack([values, records]), nan=np.inf) + 0.0
    salts = scramble(counters(cells.shape[1]))
    hashes = np.zeros(len(cells), np.uint64)
    for column, salt in zip(cells.T, salts, strict=True):
        hashes += scramble(column.view(np.uint64) + salt)
    distinct, first, index = np.unique(hashes, return_index=True, return_inverse=True)
    if len(distinct) > (1 - LEAST_SHARE) * len(cells) or len(distinct) < 20:
        return None
    is_near = np.zeros(len(distinct), dtype=bool)
    for column, salt in zip(cells.T[: values.shape[1]], salts, strict=False):
        rest = distinct - scramble(column[first].view(np.uint64) + salt)
        _, place, counts = np.unique(rest, return_inverse=True, return_counts=True)
        is_near |= counts[place] > 1
    groups = np.where(is_near[index], len(distinct) + np.arange(len(cells)), index)
    is_plain = is_near.mean() < 0.2 and len(np.unique(groups)) <= (1 - LEAST_SHARE) * len(cells)
    return groups if is_plain else None

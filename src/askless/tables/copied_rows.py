"""Copied rows, which must stay on one side of every split."""

import numpy as np

from askless.core.arrays import Floats, Ints, counters, scramble

LEAST_SHARE = 0.02
"""Copies are reported only if at least this share of the rows repeats another row."""


def find_copies(values: Floats, records: Floats) -> Ints | None:
    """A group number for each row, shared by its copies. None unless many rows have copies beyond chance.

    Rows are compared on their features, `values`, and on the further columns in `records`. If rows were equal
    by chance, rows that differ in just one feature would be common too.
    """
    cells = np.nan_to_num(np.hstack([values, records]), nan=np.inf) + 0.0
    salts = scramble(counters(cells.shape[1]))
    hashes = np.zeros(len(cells), np.uint64)
    for column, salt in zip(cells.T, salts, strict=True):
        hashes += scramble(column.view(np.uint64) + salt)
    distinct, first, index = np.unique(hashes, return_index=True, return_inverse=True)
    if len(distinct) > (1 - LEAST_SHARE) * len(cells) or len(distinct) < 20:
        return None
    # A row's hash is a sum over its cells, so subtracting one term gives the hash of the other columns.
    has_near_twin = np.zeros(len(distinct), dtype=bool)
    for column, salt in zip(cells.T[: values.shape[1]], salts, strict=False):
        without_column = distinct - scramble(column[first].view(np.uint64) + salt)
        _, place, counts = np.unique(without_column, return_inverse=True, return_counts=True)
        has_near_twin |= counts[place] > 1
    groups = np.where(has_near_twin[index], len(distinct) + np.arange(len(cells)), index)
    is_clear = has_near_twin.mean() < 0.2 and len(np.unique(groups)) <= (1 - LEAST_SHARE) * len(cells)
    return groups if is_clear else None

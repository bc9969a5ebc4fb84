"""Notice a target that is just the sum or the mean of the columns, as a test's total score is."""

from typing import NamedTuple

import numpy as np

from askless.core.arrays import Floats
from askless.core.sample import Sample

FEWEST_ROWS = 20
MOST_ROWS = 5000
MOST_COLUMNS = 1000
ROUNDING = 0.01
"""How far a rounded total may be off, in standard deviations."""


class Sum(NamedTuple):
    """A target that equals `values @ loadings + offset`."""

    loadings: Floats
    """(columns, 1)."""
    offset: Floats


def find_sum(rows: Sample) -> Sum | None:
    """Test whether the target is a linear function of the sum of the numeric columns; return None if not.

    A second try leaves out the columns with an unusual range, such as an age among the items of a test.
    """
    numeric = np.flatnonzero(rows.n_codes == 0)
    if rows.classify or rows.targets.shape[1] != 1 or not 2 < len(numeric) <= MOST_COLUMNS:
        return None
    whole = rows[np.flatnonzero(~np.isnan(rows.values[:, numeric]).any(axis=1))[:MOST_ROWS]]
    if len(whole) < FEWEST_ROWS:
        return None
    cells = whole.values[:, numeric]
    target = whole.targets[:, 0]
    # The items of a test share one range.
    ends = np.quantile(cells.min(axis=0), 0.1), np.quantile(cells.max(axis=0), 0.9)
    is_within = (cells.min(axis=0) >= ends[0]) & (cells.max(axis=0) <= ends[1])
    for is_item in (np.ones(len(numeric), dtype=bool), is_within):
        terms = np.column_stack([cells[:, is_item].sum(axis=1), np.ones(len(cells))])
        slope, offset = line = np.linalg.lstsq(terms, target, rcond=None)[0]
        if (target - terms @ line).std() < ROUNDING * target.std():
            loadings = np.zeros((len(rows.n_codes), 1))
            loadings[numeric[is_item]] = slope
            return Sum(loadings, np.array([offset]))
    return None

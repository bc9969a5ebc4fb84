"""Made-up rows that stand for the usual values of each column."""

import numpy as np

from askless.core.anonymity import pooled
from askless.core.arrays import Floats
from askless.core.sample import Sample

COUNT = 8


def usual_rows(sample: Sample, seed: int) -> Floats:
    """Make `COUNT` rows in which each column holds evenly spaced quantiles, shuffled on its own.

    Numbers are pooled first, so that no value reveals a single training row.
    """
    rng = np.random.default_rng(seed)
    levels = (np.arange(COUNT) + 0.5) / COUNT
    weights = sample.sampling.row_weights(len(sample))
    rows = np.full((COUNT, len(sample.n_codes)), np.nan)
    for column, cells in enumerate(sample.values.T):
        if (known := ~np.isnan(cells)).any():
            values = cells[known] if sample.n_codes[column] else pooled(cells[known])
            middles = np.quantile(values, levels, method="inverted_cdf", weights=weights[known])
            rows[:, column] = rng.permutation(middles)
    return rows

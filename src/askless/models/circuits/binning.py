"""Choose the bins of each column from training rows."""

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.models.circuits.bins import Bins

MOST_POINTS = 1024
MOST_CATEGORIES = 48
"""Categories rarer than this many others share a bin."""
SPREAD = 0.3
"""How much an even spread of rows over the bins counts, against what the bins say about the target."""


def fit_bins(values: Floats, n_codes: Ints, strata: Ints, most: int) -> Bins:
    """Cut each numeric column into at most `most` bins, finest where the rows' `strata` change."""
    columns = [
        _categories(column[seen], codes) if codes else _numbers(column[seen], strata[seen], most)
        for column, codes in zip(values.T, n_codes, strict=True)
        for seen in [~np.isnan(column)]
    ]
    points, counts, local = zip(*columns, strict=True)
    starts = np.cumsum([0, *(bins.max() + 1 for bins in local)])
    point_starts = np.cumsum([0, *map(len, points)])
    point_bins = np.concatenate(local) + np.repeat(starts[:-1], np.diff(point_starts))
    masses = np.concatenate(counts)
    shares = masses / np.bincount(point_bins, masses)[point_bins]
    return Bins(starts, point_starts, np.concatenate(points), point_bins, shares)


def _categories(codes: Floats, count: int) -> tuple[Floats, Floats, Ints]:
    counts = np.bincount(codes.astype(np.int64), minlength=count)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    # Codes never seen in training share a bin too, which no component prefers.
    shared = (ranks >= MOST_CATEGORIES) | (counts == 0)
    bins = np.unique(np.where(shared, count, np.arange(count)), return_inverse=True)[1]
    return np.arange(count, dtype=float), counts + 0.01, bins


def _numbers(numbers: Floats, strata: Ints, most: int) -> tuple[Floats, Floats, Ints]:
    if not len(numbers):
        return np.zeros(1), np.ones(1), np.zeros(1, dtype=np.int64)
    points, index = np.unique(numbers, return_inverse=True)
    if len(points) > MOST_POINTS:
        levels = (np.arange(MOST_POINTS) + 0.5) / MOST_POINTS
        points = np.unique(np.quantile(numbers, levels, method="inverted_cdf"))
        index = np.searchsorted(points[:-1] / 2 + points[1:] / 2, numbers)
    width = int(strata.max()) + 1
    table = np.bincount(index * width + strata, minlength=len(points) * width).reshape(-1, width)
    bins = np.arange(len(points))
    if len(points) > most:
        bins = np.searchsorted(_cuts(table, most), bins, side="right")
    return points, np.maximum(table.sum(axis=1), 0.01), bins


def _cuts(table: Ints, most: int) -> list[int]:
    """Split the points, whose rows per stratum are in `table`, greedily into at most `most` runs."""
    below = np.vstack([np.zeros(table.shape[1]), table.cumsum(axis=0)])
    # Evenness is worth less than any real news about the target, but more than chance differences.
    evenness = SPREAD + most * table.shape[1] / below[-1].sum()

    def disorder(counts: Floats) -> Floats:
        sizes = counts.sum(axis=-1)
        spread: Floats = sizes * np.log(sizes + 1e-12)
        purity: Floats = np.einsum("...s,...s->...", counts, np.log(counts + 1e-12))
        total: Floats = (1 + evenness) * spread - purity
        return total

    def best_split(start: int, stop: int) -> tuple[float, int, int, int]:
        if stop - start < 2:
            return -np.inf, start, start, stop
        inner = below[start + 1 : stop]
        left = disorder(inner - below[start]) + disorder(below[stop] - inner)
        gain = float(disorder(below[stop] - below[start]) - left.min())
        return gain, start, start + 1 + int(left.argmin()), stop

    runs, cuts = [best_split(0, len(table))], []
    for _ in range(most - 1):
        runs.sort()
        _, start, cut, stop = runs.pop()
        cuts.append(cut)
        runs += [best_split(start, cut), best_split(cut, stop)]
    return sorted(cuts)

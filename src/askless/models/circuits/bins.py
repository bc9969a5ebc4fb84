"""How a circuit makes a table discrete: each column's values into bins, and the target into strata.

Every leaf is a categorical distribution over bins. Strata let one circuit serve classes and numbers alike.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core.anonymity import pooled
from askless.core.arrays import Floats, Ints
from askless.core.kernels import kernel
from askless.core.sample import Sample

UNSEEN = -1
"""The cell of a column whose value is not known."""
MOST_POINTS = 1024
MOST_CATEGORIES = 48
"""Categories rarer than this many others share a bin."""
SPREAD = 0.3
"""How much an even spread of rows over the bins counts, against what the bins say about the target."""
MOST_STRATA = 16


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of all columns, numbered in one run, and the distribution of values within each bin.

    A column takes finitely many values, its *points*: every category code, or its `pooled` numbers.
    So whole numbers and zeros keep their mass, and the probability of any set of values is a finite sum.
    An observed number counts as the nearest point.
    """

    starts: Ints
    """Column c has the bins `starts[c]:starts[c + 1]`."""
    point_starts: Ints
    """Column c has the points `point_starts[c]:point_starts[c + 1]`, in increasing order."""
    points: Floats
    point_bins: Ints
    point_shares: Floats
    """The probability of each point, given its bin."""

    def __post_init__(self) -> None:
        for starts in (self.starts, self.point_starts):
            if starts.ndim != 1 or len(starts) < 2 or starts[0] != 0 or (np.diff(starts) < 1).any():
                raise ValueError("Every column of a circuit needs bins and points.")
        shapes = {self.points.shape, self.point_bins.shape, self.point_shares.shape}
        if self.starts.shape != self.point_starts.shape or shapes != {(self.point_starts[-1],)}:
            raise ValueError("The points of a circuit do not match its columns.")
        owners = np.repeat(np.arange(self.columns), np.diff(self.point_starts))
        filled = np.array_equal(np.unique(self.point_bins), np.arange(len(self)))
        if not filled or (self.column_of[self.point_bins] != owners).any():
            raise ValueError("The points of a circuit do not match its bins.")

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def columns(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def column_of(self) -> Ints:
        """Per bin, its column."""
        return np.repeat(np.arange(self.columns), self.sizes)

    @cached_property
    def typical(self) -> Floats:
        """Per bin, its median point."""
        return self.values_at(np.arange(len(self)), np.full(len(self), 0.5))

    def encode(self, values: Floats) -> Ints:
        """Turn values (cases, columns) into *cells*: the bin of each value, or `UNSEEN` for NaN."""
        if values.ndim != 2 or values.shape[1] != self.columns:
            raise ValueError(f"The circuit has {self.columns} columns; got values of shape {values.shape}.")
        values = np.ascontiguousarray(values, dtype=np.float64)
        return _encode(values, self.point_starts, self.points, self.point_bins)

    def totals(self, per_bin: Floats) -> Floats:
        """Sum over the bins of each column, along the last axis."""
        rows = np.ascontiguousarray(per_bin, np.result_type(per_bin, np.float32)).reshape(-1, len(self))
        return _totals(rows, self.starts).reshape(*per_bin.shape[:-1], self.columns)

    def normalised(self, per_bin: Floats) -> Floats:
        """Scale the bins of each column to sum to 1, along the last axis."""
        return per_bin / np.repeat(self.totals(per_bin), self.sizes, axis=-1)

    def values_at(self, cells: Ints, levels: Floats) -> Floats:
        """The value at a quantile in [0, 1) within each bin."""
        return _values_at(cells.ravel(), levels.ravel(), *self._by_bin).reshape(cells.shape)

    @cached_property
    def _by_bin(self) -> tuple[Ints, Floats, Floats]:
        """Where each bin starts among the points sorted by bin, those points, and their cumulative shares."""
        order = np.argsort(self.point_bins, kind="stable")
        starts = np.append(0, np.bincount(self.point_bins).cumsum())
        return starts, self.points[order], self.point_shares[order].cumsum()


@kernel
def _totals(rows: Floats, starts: Ints) -> Floats:
    totals = np.empty((len(rows), len(starts) - 1), rows.dtype)
    for row in range(len(rows)):
        for column in range(len(starts) - 1):
            # Unsigned indices spare the check for negative ones, which is most of the work on so few bins.
            cell = np.uint64(starts[column])
            end = np.uint64(starts[column + 1])
            total = 0.0
            while cell < end:
                total += rows[row, cell]
                cell += np.uint64(1)
            totals[row, column] = total
    return totals


@kernel
def _values_at(cells: Ints, levels: Floats, starts: Ints, points: Floats, cumulative: Floats) -> Floats:
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        # Each bin's shares sum to 1, so the running sum enters a bin at the bin's own number.
        low = starts[cell]
        left = starts[cell + 1] - starts[cell]
        wanted = cell + levels[index]
        while left > 1:
            half = left // 2
            low += half * (cumulative[low + half - 1] < wanted)
            left -= half
        values[index] = points[low]
    return values


@kernel
def _encode(values: Floats, starts: Ints, points: Floats, point_bins: Ints) -> Ints:
    cells = np.full(values.shape, UNSEEN, dtype=np.int32)
    for case in range(values.shape[0]):
        for column in range(values.shape[1]):
            value = values[case, column]
            if np.isnan(value):
                continue
            low = starts[column]
            high = starts[column + 1] - 1
            while low < high:
                middle = (low + high) // 2
                if value - points[middle] > points[middle + 1] - value:
                    low = middle + 1
                else:
                    high = middle
            cells[case, column] = point_bins[low]
    return cells


def fit_bins(sample: Sample, strata: Ints, most: int) -> Bins:
    """Cut each numeric column into at most `most` bins, finest where the rows' `strata` change.

    The cuts follow the rows, which limit what can be learned. The shares within a bin follow their weights.
    """
    weights = sample.sampling.row_weights(len(sample))
    columns = []
    for column, codes in zip(sample.values.T, sample.n_codes, strict=True):
        seen = ~np.isnan(column)
        if codes:
            columns.append(_categories(column[seen].astype(np.int64), weights[seen], codes))
        else:
            columns.append(_numbers(pooled(column[seen]), weights[seen], strata[seen], most))
    points, point_masses, local = zip(*columns, strict=True)
    starts = np.cumsum([0, *(bins.max() + 1 for bins in local)])
    point_starts = np.cumsum([0, *map(len, points)])
    point_bins = np.concatenate(local) + np.repeat(starts[:-1], np.diff(point_starts))
    masses = np.concatenate(point_masses)
    shares = masses / np.bincount(point_bins, masses)[point_bins]
    return Bins(starts, point_starts, np.concatenate(points), point_bins, shares)


def _categories(codes: Ints, weights: Floats, count: int) -> tuple[Floats, Floats, Ints]:
    """Return a categorical column's points (its codes), the weight of each, and the bin of each."""
    counts = np.bincount(codes, minlength=count)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    # Codes never seen in training share a bin too, which no component prefers.
    shared = (ranks >= MOST_CATEGORIES) | (counts == 0)
    bins = np.unique(np.where(shared, count, np.arange(count)), return_inverse=True)[1]
    return np.arange(count, dtype=float), np.bincount(codes, weights, count) + 0.01, bins


def _numbers(numbers: Floats, weights: Floats, strata: Ints, most: int) -> tuple[Floats, Floats, Ints]:
    """Return a numeric column's points, the weight of each, and the bin of each."""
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
    masses = np.bincount(index, weights, len(points))
    return points, np.where(masses > 0, masses, 0.01), bins


def _cuts(table: Ints, most: int) -> list[int]:
    """Choose the cuts between at most `most` bins, greedily. `table` counts rows per point and stratum.

    Each cut lowers the entropy of the strata within the bins, with a bonus for bins of even size.
    """
    below = np.vstack([np.zeros(table.shape[1]), table.cumsum(axis=0)])
    # Evenness is worth less than any real news about the target, but more than chance differences.
    evenness = SPREAD + most * table.shape[1] / below[-1].sum()

    def disorder(counts: Floats) -> Floats:
        sizes = counts.sum(axis=-1)
        spread: Floats = sizes * np.log(sizes + 1e-12)
        purity: Floats = np.einsum("...s,...s->...", counts, np.log(counts + 1e-12))
        return np.asarray((1 + evenness) * spread - purity)

    def best_split(start: int, stop: int) -> tuple[float, int, int, int]:
        if stop - start < 2:
            return -np.inf, start, start, stop
        inner = below[start + 1 : stop]
        left = disorder(inner - below[start]) + disorder(below[stop] - inner)
        gain = float(disorder(below[stop] - below[start]) - left.min())
        return gain, start, start + 1 + int(left.argmin()), stop

    runs = [best_split(0, len(table))]
    cuts = []
    for _ in range(most - 1):
        runs.sort()
        _, start, cut, stop = runs.pop()
        cuts.append(cut)
        runs += [best_split(start, cut), best_split(cut, stop)]
    return sorted(cuts)


def find_strata(sample: Sample) -> Ints:
    """Number each row's class, or its group of similar targets. Every number from 0 up is used."""
    if sample.classify:
        return np.unique(sample.classes, return_inverse=True)[1]
    count = int(np.clip(len(sample) ** (1 / 3) * 0.75, 2, MOST_STRATA))
    strata = np.zeros(len(sample), dtype=np.int64)
    for new in range(1, count):
        groups = [np.flatnonzero(strata == stratum) for stratum in range(new)]
        splits = [_split(sample.targets[rows], max(1, len(sample) // (8 * count))) for rows in groups]
        best = int(np.argmax([gain for gain, _ in splits]))
        if splits[best][0] <= 0:
            break
        strata[groups[best][splits[best][1]]] = new
    return strata


def _split(targets: Floats, least: int) -> tuple[float, Ints]:
    """The best cut across the targets' main axis: its drop in squared error, and the rows above it."""
    centred = targets - targets.mean(axis=0)
    scores = np.einsum("ro,o->r", centred, np.linalg.eigh(centred.T @ centred)[1][:, -1])
    order = np.argsort(scores, kind="stable")
    scores = scores[order]
    below = np.arange(1, len(scores))
    gains = scores.cumsum()[:-1] ** 2 * (1 / below + 1 / below[::-1])
    gains *= (np.diff(scores) > 0) & (np.minimum(below, below[::-1]) >= least)
    return (float(gains.max()), order[gains.argmax() + 1 :]) if gains.any() else (0.0, order)

"""How a column's values map to the bins on which every leaf of a circuit is a categorical distribution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import kernel

UNSEEN = -1
"""The cell of a column whose value is not known."""


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of all columns, numbered in one run, and the distribution of values within each bin.

    A column takes finitely many values, its *points*: every category code, or numbers seen in training.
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

    def points_of(self, column: int) -> Floats:
        return self.points[self.point_starts[column] : self.point_starts[column + 1]]

    def shares(self, column: int, inside: Bools) -> Floats:
        """The share of each of a column's bins that lies in a set, given as a mask over `points_of`."""
        span = slice(self.point_starts[column], self.point_starts[column + 1])
        sums = np.bincount(self.point_bins[span] - self.starts[column], self.point_shares[span] * inside)
        return sums.astype(np.float64)

    def totals(self, per_bin: Floats) -> Floats:
        """Sum over the bins of each column, along the last axis."""
        if per_bin.shape[-1] != len(self):
            raise ValueError(f"The circuit has {len(self)} bins; got an array of shape {per_bin.shape}.")
        rows = np.ascontiguousarray(per_bin, np.result_type(per_bin, np.float32)).reshape(-1, len(self))
        return _totals(rows, self.starts).reshape(*per_bin.shape[:-1], self.columns)

    def normalised(self, per_bin: Floats) -> Floats:
        """Scale the bins of each column to sum to 1, along the last axis."""
        return per_bin / np.repeat(self.totals(per_bin), self.sizes, axis=-1)

    def values_at(self, cells: Ints, levels: Floats) -> Floats:
        """The value at a quantile in [0, 1) within each bin."""
        if cells.shape != levels.shape or cells.min(initial=0) < 0 or cells.max(initial=0) >= len(self):
            raise ValueError("Each cell must be a bin of the circuit, and have one level.")
        return _values_at(cells.ravel(), levels.ravel(), *self._by_bin).reshape(cells.shape)

    @cached_property
    def _by_bin(self) -> tuple[Ints, Floats, Floats]:
        """With the points sorted by bin: where each bin starts, the points, and their shares' running sum."""
        order = np.argsort(self.point_bins, kind="stable")
        starts = np.append(0, np.bincount(self.point_bins).cumsum())
        return starts, self.points[order], self.point_shares[order].cumsum()


@kernel
def _totals(rows: Floats, starts: Ints) -> Floats:
    totals = np.empty((len(rows), len(starts) - 1), rows.dtype)
    for row in range(len(rows)):
        for column in range(len(starts) - 1):
            # Unsigned indices spare the check for negative ones, which is most of the work on so few bins.
            cell, end, total = np.uint64(starts[column]), np.uint64(starts[column + 1]), 0.0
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
        low, left, wanted = starts[cell], starts[cell + 1] - starts[cell], cell + levels[index]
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
            low, high = starts[column], starts[column + 1] - 1
            while low < high:
                middle = (low + high) // 2
                if value - points[middle] > points[middle + 1] - value:
                    low = middle + 1
                else:
                    high = middle
            cells[case, column] = point_bins[low]
    return cells

"""The tests that a protocol (a decision tree) may use, and the best test of each column for some rows.

A row's *moments* are its weight followed by its weighted targets, so their sum gives a node's mean target.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import kernel
from askless.core.objectives import Objective
from askless.core.sample import Sample
from askless.policies.protocols.interactions import LEVELS, interacting_sets

EVEN_CUTS = 36
"""The most thresholds of a column that are spread evenly over its distinct values."""
SOUGHT_CUTS = 11
"""The most further thresholds, which a regression tree on that column alone finds."""
EMPTY = EVEN_CUTS + SOUGHT_CUTS + 1
"""The bin of an empty cell, which comes after all others."""
MOST_DIGITS = 10
DIGIT_CHARGE = 0.004
"""The share of its gain that a threshold loses for each digit, so that round numbers are preferred."""
MOST_SOUGHT_ROWS = 10_000


class Cuts(NamedTuple):
    """Per column, the best test."""

    gains: Floats
    yes: Bools
    """(columns, bins): the bins that pass it."""
    filled: Floats
    """The weight of the rows that have a value."""


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """Training rows with each cell replaced by the number of its bin, for a quick search of tests."""

    bins: Ints
    """(rows, columns)."""
    moments: Floats
    """Per row, its weight and then its weighted targets."""
    edges: tuple[Floats, ...]
    """Per column, the top of each bin but the last; for categories, the code in each."""
    is_category: Bools
    merits: Floats
    """(columns, cuts): the factor by which a gain is multiplied to charge for the threshold's digits."""
    levels: Ints
    """The quarter of its column in which each cell lies."""
    real: Sample
    """The leading rows, which are not synthetic. Thresholds and interactions are sought on these alone."""

    @classmethod
    def of(cls, rows: Sample, real: Sample) -> "BinnedRows":
        """Thresholds are sought on the `real` rows."""
        is_category = rows.n_codes > 0
        real = real[:MOST_SOUGHT_ROWS]
        bins = np.empty(rows.values.shape, np.uint8)
        merits = np.ones((len(is_category), EMPTY - 1))
        edges = []
        for column, (cells, known) in enumerate(zip(rows.values.T, real.values.T, strict=True)):
            if is_category[column]:
                codes, counts = np.unique(known[known < rows.n_codes[column] - 1], return_counts=True)
                own = np.sort(codes[np.argsort(-counts, kind="stable")[: EMPTY - 1]])
                places = np.where(np.isin(cells, own), np.searchsorted(own, cells), len(own))
            else:
                own = _thresholds(known, real.targets)
                places = np.searchsorted(own, cells)
                merits[column, : len(own)] -= DIGIT_CHARGE * np.array([_digits(edge) for edge in own])
            bins[:, column] = np.where(np.isnan(cells), EMPTY, places)
            edges.append(own)
        weights = rows.sampling.row_weights(len(rows))[:, None]
        moments = np.hstack([weights, weights * rows.targets])
        levels = np.apply_along_axis(_quarters, 0, bins)
        return cls(bins, moments, tuple(edges), is_category, merits, levels, real)

    @cached_property
    def sets(self) -> tuple[tuple[int, ...], ...]:
        """The pairs and triples of columns that say far more together than apart."""
        return interacting_sets(self.levels[: len(self.real)], self.real.targets)

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.moments[:, 1:].sum(axis=0) / self.moments[:, 0].sum())

    def total(self, rows: Ints) -> Floats:
        """The sum of the moments of some rows."""
        return np.asarray(np.einsum("rm->m", self.moments.take(rows, axis=0)))

    def best_cuts(self, rows: Ints, objective: Objective, least_weight: float, worth: float) -> Cuts:
        """Each test parts the rows three ways: those that pass, those that fail, and the empty ones.

        `worth` is the loss of a typical row, which sets what a gain must be to count as more than chance.
        """
        sums = np.zeros((self.bins.shape[1], EMPTY + 1, self.moments.shape[1]))
        _add_to_bins(self.bins, self.moments, rows, sums)
        order = np.tile(np.arange(EMPTY), (len(sums), 1))
        if self.is_category.any():
            order[self.is_category] = _by_target(sums[self.is_category, :EMPTY])
        running = np.take_along_axis(sums, order[..., None], axis=1).cumsum(axis=1)
        below = running[:, :-1]
        filled = running[:, -1:]
        empty = sums[:, EMPTY:]
        parts = np.concatenate([below, filled - below, empty, filled + empty], axis=1)
        losses = total_loss(parts, objective)
        loss_below = losses[:, : EMPTY - 1]
        loss_above = losses[:, EMPTY - 1 : -2]
        loss_empty = losses[:, -2:-1]
        loss_unsplit = losses[:, -1:]
        gains = loss_unsplit - loss_empty - loss_below - loss_above
        gains = np.maximum(gains, self._gains_ahead(rows, order, objective, worth))
        lighter = np.minimum(below[..., 0], filled[..., 0] - below[..., 0])
        gains = np.where(lighter >= least_weight, gains * self.merits, 0.0)
        yes = order.argsort(axis=1) <= gains.argmax(axis=1)[:, None]
        # The larger side takes the categories that no row here has, and those that training never saw.
        for column in np.flatnonzero(self.is_category):
            weights = sums[column, :EMPTY, 0]
            rest = len(self.edges[column])
            is_larger = 2 * weights @ yes[column] > weights.sum()
            yes[column] = (yes[column] ^ (yes[column, rest] if weights[rest] else is_larger)) & (weights > 0)
        return Cuts(gains.max(axis=1), yes, filled[:, 0, 0])

    def _gains_ahead(self, rows: Ints, order: Ints, objective: Objective, worth: float) -> Floats:
        """Each test's share of what it would gain with the other columns of its sets: (columns, cuts)."""
        gains = np.zeros(self.merits.shape)
        for members in self.sets:
            for column in members:
                others = [other for other in members if other != column]
                cells = self.levels[rows[:, None], others] @ LEVELS ** np.arange(len(others))
                shape = EMPTY + 1, LEVELS ** len(others)
                places = np.ravel_multi_index((self.bins[rows, column], cells), shape)
                totals = [np.bincount(places, values, math.prod(shape)) for values in self.moments[rows].T]
                sums = np.transpose(totals).reshape(*shape, -1)
                running = sums[order[column]].cumsum(axis=0)
                after = (total_loss(running, objective) + total_loss(running[-1] - running, objective)).sum(1)
                chance = 2 * worth * np.count_nonzero(running[-1, :, 0])
                together = total_loss(running[-1].sum(axis=0), objective) - after[:-1] - 2 * chance
                gains[column] += np.where(after[-1] - after[:-1] > chance, together.clip(0) / len(members), 0)
        return gains


def total_loss(moments: Floats, objective: Objective) -> Floats:
    """The total loss of rows with these summed moments if all get one answer, up to a constant per row."""
    weights = moments[..., :1]
    means = np.where(weights > 1e-9, moments[..., 1:] / np.maximum(weights, 1e-9), 1.0)
    return np.where(weights[..., 0] > 1e-9, weights[..., 0] * objective.uncertainty(means), 0.0)


@kernel
def _add_to_bins(bins: Ints, moments: Floats, rows: Ints, sums: Floats) -> None:
    """Add the moments of `rows` to the histogram `sums` (columns, bins, moments)."""
    for row in rows:
        for column in range(bins.shape[1]):
            place = bins[row, column]
            for moment in range(moments.shape[1]):
                sums[column, place, moment] += moments[row, moment]


def _quarters(bins: Ints) -> Ints:
    """Map one column's bins to its quarters 0 to 3, and empty cells to 4."""
    counts = np.bincount(bins, minlength=EMPTY + 1)[:EMPTY]
    middles = (counts.cumsum() - counts / 2) / (counts.sum() + 1)
    return np.asarray(np.append(4 * middles, LEVELS - 1).astype(np.uint8)[bins])


def _by_target(sums: Floats) -> Ints:
    """Order each column's categories by the output on which they differ most."""
    weights = np.maximum(sums[..., :1], 1e-9)
    gaps = sums[..., 1:] / weights - sums[..., 1:].sum(axis=1, keepdims=True) / weights.sum(1, keepdims=True)
    output = (weights * gaps**2).sum(axis=1).argmax(axis=1)
    return np.argsort(gaps[np.arange(len(sums)), :, output], axis=1, kind="stable")


def _thresholds(cells: Floats, targets: Floats) -> Floats:
    """Round numbers spread over the values, and the exact places where the column alone says most."""
    from sklearn.tree import DecisionTreeRegressor

    known = ~np.isnan(cells)
    distinct, ranks = np.unique(cells[known], return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0)
    spans = list(pairwise(np.unique(np.linspace(0, len(distinct) - 1, EVEN_CUTS + 1).round().astype(int))))
    if len(distinct) > EVEN_CUTS + 1:
        tree = DecisionTreeRegressor(max_leaf_nodes=SOUGHT_CUTS + 1, min_samples_leaf=5)
        sought = tree.fit(ranks[:, None], targets[known]).tree_.threshold
        spans += [(int(rank), int(rank) + 1) for rank in sought[sought >= 0]]
    found = np.unique([_cut_between(distinct, low, high) for low, high in spans])
    return np.asarray(found[~np.isnan(found)])


def _cut_between(distinct: Floats, low: int, high: int) -> float:
    """The roundest cut between two of the sorted values that parts them alike in single precision.

    A REAL column holds 1.2 as 1.20000005, so the cut between 1.2 and 1.3 is 1.25.
    """
    cut = roundest(distinct[low], distinct[high])
    if math.isnan(cut):
        return cut
    above = int(np.searchsorted(distinct, cut, side="right"))
    last = distinct[above - 1]
    first = distinct[above]
    start = max(last, _as_single(last))
    end = min(first, _as_single(first))
    return cut if start <= cut < end or start >= end else roundest(start, end)


def _as_single(number: float) -> float:
    """What single precision holds for a number, unless it has too many digits to be kept there."""
    single = np.float32(number)
    return float(single) if float(str(single)) == number else number


def roundest(low: float, high: float) -> float:
    """The number of fewest digits from `low` up to but not including `high`; NaN if none can be printed."""
    middle = (low + high) / 2
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(largest + 1, largest - MOST_DIGITS, -1):
        for step in (10.0**power, 10.0**power / 2):
            for count in (math.floor(middle / step), math.ceil(middle / step)):
                if low <= (number := float(f"{count * step:.{MOST_DIGITS}g}")) < high:
                    return number
    return math.nan


def _digits(number: float) -> int:
    """The number of significant digits: 2 for both 0.25 and 1200."""
    return len(f"{abs(number):.{MOST_DIGITS}e}".partition("e")[0].replace(".", "").rstrip("0"))

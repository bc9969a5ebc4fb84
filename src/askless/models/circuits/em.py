"""Expectation maximisation from incomplete rows, in full batches or minibatches."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from askless.core.arrays import Floats, Ints, Rows
from askless.core.kernels import softmax
from askless.core.parallel import chunks
from askless.models.circuits.bins import UNSEEN, Bins

Counts: TypeAlias = tuple[Floats, ...]
"""Expected counts, scaled to all rows. A circuit's parameters are these, smoothed and normalised."""

MINIBATCH_RATE = 0.5
PSEUDO_ROWS = 1e-3
"""What each child of a sum counts before it sees any row."""


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """Training rows as a circuit sees them.

    `cells` holds the bin of each value. A stratum is a class, or a group of similar targets. Each is fitted
    under `relative_weights`, and its roots are then scaled by its `stratum_weights`. That way, a class that
    was oversampled is smoothed only as much as its many rows need.
    """

    bins: Bins
    cells: Ints
    strata: Ints
    """Each row's stratum, numbered from 0 without gaps."""
    targets: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: Rows) -> "BinnedRows":
        strata = np.unique(self.strata[rows], return_inverse=True)[1]
        return BinnedRows(self.bins, self.cells[rows], strata, self.targets[rows], self.weights[rows])

    @cached_property
    def stratum_weights(self) -> Floats:
        """Per stratum, the mean weight of its rows, against that of all rows."""
        totals = np.bincount(self.strata, self.weights / self.weights.mean())
        return np.asarray(totals / np.bincount(self.strata))

    @cached_property
    def relative_weights(self) -> Floats:
        """The rows' weights as float32, scaled to average 1 within each stratum."""
        usual = self.weights.mean() * self.stratum_weights[self.strata]
        return np.asarray(self.weights / usual, np.float32)

    @cached_property
    def means(self) -> Floats:
        """The mean target: (strata, outputs)."""
        members = (self.strata == stratum for stratum in range(self.strata.max() + 1))
        return np.array([np.average(self.targets[rows], 0, self.weights[rows]) for rows in members])

    @cached_property
    def marginals(self) -> Floats:
        """The share of each bin among its column's known cells; never zero."""
        known = self.cells != UNSEEN
        weights = np.repeat(self.weights / self.weights.mean(), known.sum(axis=1))
        return self.bins.normalised(np.bincount(self.cells[known], weights, len(self.bins)) + 0.5)


def sum_weights(counts: Floats) -> Floats:
    """The weights of a sum's children, from their counts along the last axis."""
    smoothed = counts + PSEUDO_ROWS
    return np.asarray(smoothed / smoothed.sum(axis=-1, keepdims=True))


def run_em(
    counts: Counts,
    recount: Callable[[Counts, slice], Counts],
    rows: int,
    epochs: int,
    batch: int | None = None,
) -> Counts:
    """Improve `counts`. `recount` sums expectations over some rows, under the parameters that counts imply.

    With one batch this is plain EM. Otherwise each batch moves the counts part of the way (stepwise EM),
    so the rows should be in random order.
    """
    batch_count = math.ceil(rows / (batch or rows))
    batches = chunks(rows, math.ceil(rows / batch_count))
    for epoch in range(epochs):
        for index, part in enumerate(batches):
            # The last epoch averages its batches, so that every row counts equally in the result.
            rate = 1 / (1 + index) if epoch == epochs - 1 or len(batches) == 1 else MINIBATCH_RATE
            scale = rate * rows / (part.stop - part.start)
            fresh = recount(counts, part)
            counts = tuple((1 - rate) * old + scale * new for old, new in zip(counts, fresh, strict=True))
    return counts


class SparseRows:
    """Rows held as their departures from each column's commonest bin, which makes images cheap.

    The commonest bin's own slot marks an unknown cell.
    """

    def __init__(self, binned: BinnedRows) -> None:
        from scipy.sparse import csr_array

        bins = binned.bins
        cells = binned.cells
        self.bins = bins
        self.weights = binned.relative_weights[:, None]
        self.common = np.lexsort((-binned.marginals, bins.column_of))[bins.starts[:-1]]
        rows, columns = np.nonzero(cells != self.common)
        slots = np.where(cells[rows, columns] == UNSEEN, self.common[columns], cells[rows, columns])
        ones = np.ones(len(rows), dtype=np.float32)
        self.matrix = csr_array((ones, (rows, slots)), shape=(len(cells), len(bins)))

    def log_likelihoods(self, rows: slice, logs: Floats) -> Floats:
        """Sum `logs` (components, bins) over each row's known cells: (rows, components)."""
        logs = logs.T.copy()
        usual = logs[self.common]
        logs[self.common] = 0
        logs -= np.repeat(usual, self.bins.sizes, axis=0)
        return np.asarray(self.matrix[rows] @ logs + usual.sum(axis=0))

    def counts(self, rows: slice | Ints, shares: Floats) -> Counts:
        """From what each row counts in each component, the components' sizes and their counts per bin."""
        sizes = shares.sum(axis=0)
        counts = np.ascontiguousarray((self.matrix[rows].T @ shares).T)
        counts[:, self.common] = np.maximum(sizes[:, None] - self.bins.totals(counts), 0)
        return sizes, counts


@dataclass(frozen=True, eq=False)
class MixtureTrainer:
    """EM for a flat mixture. In its plain form it maximises the log likelihood plus the log prior."""

    rows: SparseRows
    pseudo_counts: Callable[[Floats], Floats]
    """Maps the leaves' counts to the float32 pseudo-counts to add. A constant is a Dirichlet prior."""
    attention: Floats
    """Per bin, the float32 weight of its column's log likelihood in the E step. All ones is plain EM."""

    def parameters(self, counts: Counts) -> tuple[Floats, Floats]:
        """The priors and leaves that the counts imply."""
        return sum_weights(counts[0]), self.rows.bins.normalised(counts[1] + self.pseudo_counts(counts[1]))

    def recount(self, counts: Counts, rows: slice) -> Counts:
        return self.rows.counts(rows, self.shares(counts, rows) * self.rows.weights[rows])

    def shares(self, counts: Counts, rows: slice) -> Floats:
        """Return the responsibilities: each row's posterior probability of each component."""
        priors, leaves = self.parameters(counts)
        scores = self.rows.log_likelihoods(rows, self.attention * np.log(leaves))
        scores += self.attention.max() * np.log(priors)
        # Far smaller shares would be subnormal numbers, on which arithmetic is slow.
        return softmax(np.maximum(scores - scores.max(axis=1, keepdims=True), -40))

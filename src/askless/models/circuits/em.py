"""Expectation maximisation from incomplete rows, in full batches or minibatches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.logarithms import softmax
from askless.core.parallel import chunks
from askless.models.circuits.bins import UNSEEN, Bins

Counts: TypeAlias = tuple[Floats, ...]
"""Expected counts, scaled to all rows. A circuit's parameters are these, smoothed and normalised."""

MINIBATCH_RATE = 0.5
PSEUDO_ROWS = 1e-3
"""What each child of a sum counts before it sees any row."""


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
    batches = chunks(rows, -(-rows // -(-rows // (batch or rows))))
    for epoch in range(epochs):
        for index, part in enumerate(batches):
            # The last epoch averages its batches, so that every row counts equally in the result.
            rate = 1 / (1 + index) if epoch == epochs - 1 or len(batches) == 1 else MINIBATCH_RATE
            scale = rate * rows / (part.stop - part.start)
            fresh = recount(counts, part)
            counts = tuple((1 - rate) * old + scale * new for old, new in zip(counts, fresh, strict=True))
    return counts


def bin_marginals(bins: Bins, cells: Ints) -> Floats:
    """The share of each bin among its column's known cells; never zero."""
    return bins.normalised(np.bincount(cells[cells != UNSEEN], minlength=len(bins)) + 0.5)


class SparseRows:
    """Rows held as their departures from each column's commonest bin, which makes images cheap.

    The commonest bin's own slot marks an unknown cell.
    """

    def __init__(self, bins: Bins, cells: Ints) -> None:
        from scipy.sparse import csr_array

        self.bins = bins
        self.common = np.lexsort((-bin_marginals(bins, cells), bins.column_of))[bins.starts[:-1]]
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
        total: Floats = self.matrix[rows] @ logs + usual.sum(axis=0)
        return total

    def counts(self, rows: slice | Ints, shares: Floats) -> Counts:
        """Given each row's share in each component, the components' sizes and their counts per bin."""
        sizes, counts = shares.sum(axis=0), np.ascontiguousarray((self.matrix[rows].T @ shares).T)
        counts[:, self.common] = np.maximum(sizes[:, None] - self.bins.totals(counts), 0)
        return sizes, counts


@dataclass(frozen=True, eq=False)
class MixtureTrainer:
    """EM for a flat mixture. In its plain form it maximises the log likelihood plus the log prior."""

    rows: SparseRows
    pseudo_counts: Callable[[Floats], Floats]
    """What each leaf counts besides its rows, given those (float32). A constant is a Dirichlet prior."""
    attention: Floats
    """float32 per bin: how much its column counts in sharing out the rows. All ones is plain EM."""

    def parameters(self, counts: Counts) -> tuple[Floats, Floats]:
        """The priors and leaves that the counts imply."""
        sizes = counts[0] + PSEUDO_ROWS
        return sizes / sizes.sum(), self.rows.bins.normalised(counts[1] + self.pseudo_counts(counts[1]))

    def recount(self, counts: Counts, rows: slice) -> Counts:
        return self.rows.counts(rows, self.shares(counts, rows))

    def shares(self, counts: Counts, rows: slice) -> Floats:
        """Each row's share in each component."""
        priors, leaves = self.parameters(counts)
        scores = self.rows.log_likelihoods(rows, self.attention * np.log(leaves))
        scores += self.attention.max() * np.log(priors)
        # Far smaller shares would be subnormal numbers, on which arithmetic is slow.
        return softmax(np.maximum(scores - scores.max(axis=1, keepdims=True), -40))

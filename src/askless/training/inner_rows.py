"""Training rows, prepared once for the many small models that find and serve a fixed order."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.sample import Sample
from askless.models.networks.network import Encoder
from askless.models.trees.boosting import BinnedTable, Boosted, Growth, boost

FOLDS = 5
FEWEST_ROWS_PER_INPUT = 3
"""A rarer category gets no slope of its own."""
MOST_INPUTS_PER_COLUMN = 40


@dataclass(frozen=True, eq=False)
class InnerRows:
    """Rows in the order of their own folds, binned for trees and encoded for linear models."""

    sample: Sample
    folds: tuple[slice, ...]
    table: BinnedTable
    encoder: Encoder
    seed: int

    @classmethod
    def of(cls, sample: Sample, seed: int) -> "InnerRows":
        fold_of = sample.sampling.assign_folds(sample.classes, FOLDS, np.random.default_rng(seed))
        sample = sample[np.argsort(fold_of, kind="stable")]
        starts = np.unique(np.append(0, np.bincount(fold_of).cumsum())).tolist()
        folds = tuple(slice(start, stop) for start, stop in pairwise(starts))
        table = BinnedTable.of(sample.values, sample.n_codes)
        return cls(sample, folds, table, Encoder.fit(sample.values, sample.n_codes), seed)

    def __len__(self) -> int:
        return len(self.sample)

    @cached_property
    def weights(self) -> Floats:
        """The row weights, scaled to average 1 so that a ridge penalty is measured in rows."""
        weights = self.sample.sampling.row_weights(len(self))
        return np.asarray(weights / weights.mean())

    def inputs_of(self, columns: Ints) -> Ints:
        """The encoder's inputs for some columns, in their order, without those that say nothing."""
        return np.concatenate([np.zeros(0, int), *(self._inputs[column] for column in columns)])

    @cached_property
    def _inputs(self) -> list[Ints]:
        """Per column, the indices of the encoder's inputs that vary."""
        starts = self.encoder.offsets
        return [start + _telling(*own) for start, own in zip(starts, self._columns(), strict=False)]

    def _columns(self) -> list[tuple[Floats, bool]]:
        return list(zip(self.sample.values.T, self.table.is_category, strict=True))

    def terms(self, inputs: Ints) -> Floats:
        """The values of some inputs, in single precision: (rows, inputs)."""
        return self.encoder.dense(self.sample.values, inputs, np.float32)

    def with_targets(self, targets: Floats) -> "InnerRows":
        """The same rows, with numbers to predict."""
        return replace(self, sample=replace(self.sample, targets=targets, classify=False))

    def boost(self, columns: Ints, growth: Growth, runs: int) -> list[Boosted]:
        """Boost trees without each of the first `runs` folds, and check them on that fold."""
        table = self.table.only(columns)
        all_rows = np.arange(len(self))

        def without(fold: slice) -> Boosted:
            others = np.delete(all_rows, fold)
            # A lone group leaves nothing to check on but itself.
            train = others if len(others) else all_rows
            return boost(table, self.sample, train, all_rows[fold], growth, self.seed + fold.start)

        return [without(fold) for fold in self.folds[:runs]]


def _telling(cells: Floats, is_category: bool) -> Ints:
    """Which of one column's inputs vary. A number has three: its presence, its score and its rank."""
    known = cells[~np.isnan(cells)]
    if is_category:
        counts = np.bincount(known.astype(int))
        commonest = np.argsort(-counts, kind="stable")[:MOST_INPUTS_PER_COLUMN]
        return commonest[counts[commonest] >= FEWEST_ROWS_PER_INPUT]
    distinct = len(np.unique(known))
    varies: Bools = np.array([0 < len(known) < len(cells), distinct > 1, distinct > 2])
    return np.flatnonzero(varies)

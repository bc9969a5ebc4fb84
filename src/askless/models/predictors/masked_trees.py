"""Boosted trees that were trained with features hidden at random, and so predict from any subset."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.sample import MaskSource, Sample, random_masks
from askless.models.trees.forest import Forest
from askless.models.trees.masking import MaskedWalk
from askless.models.trees.training import (
    FEWEST_TO_HOLD_OUT,
    MOST_CELLS,
    Boosters,
    boost,
    hold_out,
    tree_outputs,
)

CELLS_PER_ROUND = 16_000_000
"""Rows times columns times trees, which sets the time that a round of boosting takes."""
MOST_COPIES = 30


@dataclass(frozen=True, eq=False)
class MaskedTrees:
    """A forest in which every cell that is not observed takes the missing branch."""

    forest: Forest

    @cached_property
    def _walk(self) -> MaskedWalk:
        return MaskedWalk(self.forest)

    def predict(self, evidence: Evidence) -> Floats:
        """Return the belief for each case: (cases, outputs)."""
        return self.forest.predict(evidence.values)

    def predict_masked(self, rows: Floats, masks: Bools) -> Floats:
        """Predict from rows (cases, draws, columns) under masks (cases, subsets, columns).

        The result has shape (cases, draws, subsets, outputs). Probabilities are in single precision.
        """
        if self.forest.link != "softmax":
            return self.forest.linked(self._walk.margins(rows, masks).swapaxes(2, 3))
        # In place and with the subsets innermost, or the softmax would take longer than the trees.
        shares = self._walk.margins(rows, masks, np.float32)
        shares -= shares.max(axis=2, keepdims=True)
        np.exp(shares, out=shares)
        shares /= sum(shares[:, :, [output]] for output in range(shares.shape[2]))
        return shares.swapaxes(2, 3)


def fit_masked_trees(
    sample: Sample, seed: int, masks: MaskSource | None = None, effort: float = 1.0
) -> MaskedTrees:
    """Train on copies of the rows under `masks` (random ones by default). `effort` scales the work."""
    return MaskedTrees(boost_masked(sample, seed, masks, effort).forest())


def boost_masked(sample: Sample, seed: int, masks: MaskSource | None = None, effort: float = 1.0) -> Boosters:
    """Fit the scikit-learn models behind `fit_masked_trees`."""
    rng, columns, outputs = np.random.default_rng(seed), sample.values.shape[1], tree_outputs(sample)
    draw = masks or random_masks(columns)
    most = max(FEWEST_TO_HOLD_OUT, int(effort * MOST_CELLS / columns))
    train, held_out = hold_out(sample, rng, most)
    wanted = effort * CELLS_PER_ROUND / (max(columns, 20) * max(outputs, 4))
    copies = int(np.clip(round(wanted / len(train)), 1, max(2, effort * MOST_COPIES)))

    def masked(rows: Ints) -> Sample:
        rows = np.tile(rows, copies)
        part = sample[rows]
        return replace(part, values=np.where(draw(rows, rng), part.values, np.nan)) if len(rows) else part

    rounds = max(10, round(min(effort, 1.0) ** 0.5 * min(200, 640 / outputs)))
    return boost(masked(train), masked(held_out), seed, rounds, leaves=20, copies=copies)

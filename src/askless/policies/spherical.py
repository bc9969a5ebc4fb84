"""An objective for the search that lies between log loss and the error rate."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.objectives import LogLoss, Objective

SCALE = 2 * np.log(2) / (2 - np.sqrt(2))
"""Makes the loss equal log loss where two classes tie, so that a cost weight means about the same."""


@dataclass(frozen=True, eq=False)
class SphericalLoss:
    """The spherical scoring rule, with class `weights` as in `LogLoss`.

    It values news that may change the answer, and little that only firms up a clear one. So it tends to
    buy more accuracy than log loss does, and worse rankings of risk.
    """

    weights: Floats | None = None

    def answer(self, beliefs: Floats) -> Ints:
        return LogLoss(self.weights).answer(beliefs)

    def loss(self, beliefs: Floats, targets: Floats) -> Floats:
        if self.weights is not None:
            beliefs, targets = beliefs * self.weights, targets * self.weights
        length = np.sqrt(np.einsum("...k,...k->...", beliefs, beliefs))
        loss: Floats = SCALE * (targets.sum(axis=-1) - np.einsum("...k,...k->...", beliefs, targets) / length)
        return loss

    def uncertainty(self, beliefs: Floats) -> Floats:
        return self.loss(beliefs, beliefs)

    def smoothed(self) -> Objective:
        return self

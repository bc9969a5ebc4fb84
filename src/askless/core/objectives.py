"""What the best answer is under a belief, and what it loses.

Beliefs and targets have the outputs on their last axis, and broadcast. Targets may be beliefs themselves:
`loss(old, new) - loss(new, new)` is then what moving from the old belief to the new one is worth.

A belief is a prediction: class probabilities, an expected number, or each treatment's expected benefit.
"""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import floored_log, spherical_totals, total_entropies

SPHERICAL_SCALE = 2 * np.log(2) / (2 - np.sqrt(2))
MISTAKE_SCALE = 2 * np.log(2)
"""Both scales make their loss equal log loss where two classes tie, so cost weights are comparable."""


@runtime_checkable
class Objective(Protocol):
    """A loss function, with the answer that minimises it."""

    def answer(self, beliefs: Floats) -> NDArray[Any]:
        """The index of the best class or treatment, or the best number."""

    def loss(self, beliefs: Floats, targets: Floats) -> Floats:
        """The loss of acting on `beliefs` when the truth is `targets`."""

    def uncertainty(self, beliefs: Floats) -> Floats:
        """A concave function of the belief, whose expected drop is the expected drop in loss."""

    def smoothed(self) -> "Objective":
        """A close objective under which all relevant news has value, even if it flips no answer yet.

        Searches that look one purchase ahead need this, or they stop too early.
        """


@dataclass(frozen=True, eq=False)
class LogLoss:
    """Log loss in nats. With `weights`, each class counts as if it were that many times as common."""

    weights: Floats | None = None
    smallest_probability: float = 1e-7
    finding: Bools | None = None
    """An optional mask of classes. The loss then scores only whether the truth is among them."""

    def answer(self, beliefs: Floats) -> Ints:
        return np.asarray(self._weighted(beliefs).argmax(axis=-1))

    def loss(self, beliefs: Floats, targets: Floats) -> Floats:
        if self.weights is not None:
            beliefs = self._weighted(beliefs) / _dot(beliefs, self.weights)[..., None]
        logs = floored_log(self.pooled(beliefs), self.smallest_probability)
        return -_dot(logs, self.pooled(self._weighted(targets)))

    def pooled(self, shares: Floats, axis: int = -1) -> Floats:
        """The shares of the outcomes that the loss tells apart."""
        if self.finding is None:
            return shares
        sides = (shares.compress(side, axis).sum(axis) for side in (~self.finding, self.finding))
        return np.stack(list(sides), axis)

    def uncertainty(self, beliefs: Floats) -> Floats:
        return self.loss(beliefs, beliefs)

    def smoothed(self) -> Objective:
        return self

    def _weighted(self, shares: Floats) -> Floats:
        return shares if self.weights is None else shares * self.weights


@dataclass(frozen=True)
class SquaredError:
    """Squared error, summed over the outputs."""

    centre: float = 0.0
    """A typical target. It keeps a large mean from drowning the uncertainty in rounding."""

    def answer(self, beliefs: Floats) -> Floats:
        return beliefs[..., 0]

    def loss(self, beliefs: Floats, targets: Floats) -> Floats:
        errors = beliefs - targets
        return _dot(errors, errors)

    def uncertainty(self, beliefs: Floats) -> Floats:
        # The variance, less E[y^2], which no purchase changes on average.
        return -_dot(beliefs - self.centre, beliefs - self.centre)

    def smoothed(self) -> Objective:
        return self


@dataclass(frozen=True, eq=False)
class ErrorCosts:
    """A price for each mistake: `table[truth, answer]`, in the currency of the features' prices.

    For a case with k times the mean stake, multiply its belief and its target by k.
    """

    table: Floats
    ceiling: float = np.inf
    """The price of referring a case, which is paid in place of any higher expected loss."""

    def answer(self, beliefs: Floats) -> Ints:
        return np.asarray(self._expected(beliefs).argmin(axis=-1))

    def loss(self, beliefs: Floats, targets: Floats) -> Floats:
        losses = _dot(self.table.T[self.answer(beliefs)], targets)
        return np.where(self.uncertainty(beliefs) < self.ceiling, losses, self.ceiling)

    def uncertainty(self, beliefs: Floats) -> Floats:
        return np.asarray(self._expected(beliefs).min(axis=-1, initial=self.ceiling))

    def smoothed(self) -> Objective:
        regrets = self.table - self.table.min(axis=1, keepdims=True)
        misses = regrets.sum(axis=1) / max(1, len(regrets) - 1)
        # Scaled so that, for two classes, both losses agree where the answer flips.
        return LogLoss(np.maximum(misses, 1e-6 * misses.max()) / (2 * np.log(2)))

    def _expected(self, beliefs: Floats) -> Floats:
        return _dot(beliefs[..., None, :], self.table.T)


@dataclass(frozen=True)
class Regret:
    """How much worse the chosen treatment does than the best one. Targets are net benefits per treatment."""

    def answer(self, beliefs: Floats) -> Ints:
        return np.asarray(beliefs.argmax(axis=-1))

    def loss(self, beliefs: Floats, targets: Floats) -> Floats:
        chosen = np.eye(beliefs.shape[-1])[self.answer(beliefs)]
        return np.asarray(targets.max(axis=-1) - _dot(chosen, targets))

    def uncertainty(self, beliefs: Floats) -> Floats:
        return np.asarray(-beliefs.max(axis=-1))

    def smoothed(self) -> Objective:
        return SquaredError()


@dataclass(frozen=True, eq=False)
class SphericalLoss:
    """The spherical scoring rule, with class `weights` as in `LogLoss`, and with a share of plain mistakes.

    This loss values evidence that may change the answer far more than evidence that confirms it. It tends to
    buy more accuracy than log loss does, and worse rankings of risk.
    """

    weights: Floats | None = None
    mistake_share: float = 0.0
    """How much of the loss is a fixed charge for each wrong answer."""

    @property
    def only_answers_count(self) -> bool:
        """Whether it stands in for accuracy, under which news that cannot change the answer is worthless."""
        return self.mistake_share > 0

    def answer(self, beliefs: Floats) -> Ints:
        return LogLoss(self.weights).answer(beliefs)

    def loss(self, beliefs: Floats, targets: Floats) -> Floats:
        if self.weights is not None:
            beliefs = beliefs * self.weights
            targets = targets * self.weights
        smooth = _dot(beliefs, targets) / np.sqrt(_dot(beliefs, beliefs))
        right = _dot(np.eye(beliefs.shape[-1])[beliefs.argmax(axis=-1)], targets)
        total = targets.sum(axis=-1)
        of_spherical, of_mistakes = self.scales
        return np.asarray(of_spherical * (total - smooth) + of_mistakes * (total - right))

    @property
    def scales(self) -> tuple[float, float]:
        """How much the spherical rule and the plain mistakes each count."""
        return (1 - self.mistake_share) * SPHERICAL_SCALE, self.mistake_share * MISTAKE_SCALE

    def uncertainty(self, beliefs: Floats) -> Floats:
        return self.loss(beliefs, beliefs)

    def smoothed(self) -> Objective:
        return LogLoss(self.weights)


def only_answers_count(objective: Objective) -> bool:
    return isinstance(objective, SphericalLoss) and objective.only_answers_count


def class_weights(objective: Objective, classes: int) -> Floats:
    """How much each class counts under an objective."""
    weights = objective.weights if isinstance(objective, LogLoss | SphericalLoss) else None
    return np.ones(classes) if weights is None else weights


def total_uncertainty(objective: Objective, chances: Floats, sums: Floats) -> Floats:
    """Return `chances` times the uncertainty of the beliefs `sums / chances`: (cases, places).

    A place is one possible outcome, such as a bin of a column. `chances` (cases, places) holds its
    probability, and `sums` (cases, outputs, places) that times the belief after it. Log loss and spherical
    loss have faster kernels.
    """
    if not isinstance(objective, LogLoss | SphericalLoss):
        return chances * objective.uncertainty((sums / chances[:, None]).swapaxes(1, 2))
    masses = sums if objective.weights is None else sums * objective.weights[:, None]
    if isinstance(objective, LogLoss):
        return total_entropies(objective.pooled(masses, axis=1), objective.smallest_probability)
    of_spherical, of_mistakes = objective.scales
    return spherical_totals(
        np.ascontiguousarray(masses), of_spherical + of_mistakes, -of_spherical, -of_mistakes
    )


def _dot(left: Floats, right: Floats) -> Floats:
    # Not a BLAS product, which rounds differently in a batch than alone.
    return np.asarray(np.einsum("...k,...k->...", left, right))

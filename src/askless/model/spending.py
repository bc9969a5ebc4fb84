"""The three spending controls, and the curve that turns a mean cost into a cost weight."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import AsklessError
from askless.core.market import ROUNDING


@dataclass(frozen=True)
class Spending:
    """What the user asked for; None where they did not say."""

    max_cost: float | None = None
    mean_cost: float | None = None
    cost_weight: float | None = None

    def __post_init__(self) -> None:
        for name, amount in vars(self).items():
            if amount is None:
                continue
            if (
                not isinstance(amount, Real)
                or not float(amount) >= 0
                or (math.isinf(amount) and name != "max_cost")
            ):
                raise AsklessError(f"The {name.replace('_', ' ')} is {amount!r}; use a number, zero or more.")
            object.__setattr__(self, name, float(amount))
        if self.mean_cost is not None and self.cost_weight is not None:
            raise AsklessError("A mean cost and a cost weight both set the spending; give only one of them.")

    def __bool__(self) -> bool:
        return any(amount is not None for amount in vars(self).values())


@dataclass(frozen=True, eq=False)
class Curve:
    """What a policy spent on held-out rows, by falling cost weight."""

    weights: Floats
    costs: Floats
    cost_errors: Floats
    """The standard error of each mean cost."""
    gradual: Bools
    """Per gap between points, whether the cost grows case by case rather than in one jump."""

    @classmethod
    def of(cls, weights: Floats, bills: Floats) -> "Curve":
        """Summarise bills of shape (weights, rows)."""
        costs, steps = bills.mean(axis=1), np.diff(bills, axis=0)
        narrow = np.abs(steps.mean(axis=1)) <= 0.2 * costs[1:]
        gradual = narrow & (np.abs(np.sign(steps).mean(axis=1)) < 0.75) & (weights[1:] > 0)
        return cls(weights, costs, bills.std(axis=1) / np.sqrt(bills.shape[1]), gradual)

    def position(self, mean_cost: float) -> float:
        """The fractional index of the point that spends `mean_cost` or just under, allowing for noise."""
        ceilings = self.costs + self.cost_errors
        within = np.flatnonzero(ceilings <= mean_cost * (1 + ROUNDING))
        last = int(within[-1]) if len(within) else 0
        if len(within) and last < len(self.gradual) and self.gradual[last]:
            return last + max(
                0.0, float((mean_cost - ceilings[last]) / (ceilings[last + 1] - ceilings[last]))
            )
        return last

    def weight_for(self, mean_cost: float) -> float:
        position = self.position(mean_cost)
        low, share = int(position), position % 1
        return float(self.weights[low] ** (1 - share) * self.weights[math.ceil(position)] ** share)

    def at_weight(self, weight: float, values: Floats) -> float:
        """Interpolate `values`, one per point, at a cost weight."""
        return float(np.interp(weight, self.weights[::-1], values[::-1]))

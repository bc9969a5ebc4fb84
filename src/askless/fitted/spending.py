"""The three spending controls, and the curve that turns a mean cost into a cost weight.

The cost weight is the drop in loss that one unit of price must buy, so a higher weight buys less.
"""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import AsklessError, option, warn
from askless.core.market import at_most
from askless.core.sampling import Sampling

STEPS_IN_GAP = 4
"""A gradual gap between two points of a curve is divided into this many steps."""
WIDEST_STEP = 0.2
"""Between points that differ by more than this share of their cost, nothing is interpolated."""
NEVER = 1e30
"""A cost weight at which nothing optional is bought."""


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
            is_amount = isinstance(amount, Real) and float(amount) >= 0
            if not is_amount or (math.isinf(amount) and name != "max_cost"):
                raise AsklessError(f"The {name.replace('_', ' ')} is {amount!r}; use a number, zero or more.")
            object.__setattr__(self, name, float(amount))
        if self.mean_cost is not None and self.cost_weight is not None:
            raise AsklessError("A mean cost and a cost weight both set the spending; give only one of them.")

    def __bool__(self) -> bool:
        return any(amount is not None for amount in vars(self).values())


def between(values: Floats, position: Floats | float) -> Floats:
    """Interpolate along the first axis of `values`, at one fractional index or several."""
    low, high = (values[np.asarray(end(position), dtype=int)] for end in (np.floor, np.ceil))
    share = np.reshape(np.mod(position, 1), np.shape(position) + (1,) * (values.ndim - 1))
    return np.asarray((1 - share) * low + share * high)


@dataclass(frozen=True, eq=False)
class Curve:
    """What a policy spent on held-out rows, by falling cost weight."""

    weights: Floats
    costs: Floats
    cost_errors: Floats
    """How much more each point may well spend on new rows: about a standard error."""
    gradual: Bools
    """Per gap between points, whether the cost grows case by case rather than in one jump."""

    @classmethod
    def of(cls, weights: Floats, bills: Floats, sampling: Sampling) -> "Curve":
        """Summarise bills of shape (weights, rows)."""
        costs = sampling.mean(bills, axis=1)
        narrow = np.abs(np.diff(costs)) <= WIDEST_STEP * costs[1:]
        # If most rows change their bill in the same gap, they may all do so at a single weight.
        in_unison = np.abs(np.sign(np.diff(bills, axis=0)).mean(axis=1)) >= 0.75
        gradual = narrow & ~in_unison & (weights[1:] > 0)
        return cls(weights, costs, np.nan_to_num(sampling.error(bills)), gradual)

    def up_to(self, points: int) -> "Curve":
        """Only the first points."""
        return Curve(
            self.weights[:points], self.costs[:points], self.cost_errors[:points], self.gradual[: points - 1]
        )

    def position(self, mean_cost: float) -> float:
        """The fractional index of the point that spends `mean_cost` or just under, allowing for noise."""
        ceilings = self.costs + self.cost_errors
        within = np.flatnonzero(at_most(ceilings, mean_cost))
        last = int(within[-1]) if len(within) else 0
        if len(within) and last < len(self.gradual) and self.gradual[last]:
            share = (mean_cost - ceilings[last]) / (ceilings[last + 1] - ceilings[last])
            return last + max(0.0, float(share))
        # If this point spends far too little, take the next one that fits without the allowance for noise.
        next_fits = last + 1 < len(self.costs) and self.costs[last + 1] <= mean_cost
        return last + int(next_fits and self.costs[last] < 0.85 * mean_cost)

    def weight_for(self, mean_cost: float) -> float:
        """The cost weight that spends `mean_cost` or just under, allowing for noise."""
        return self._weight_at(self.position(mean_cost))

    def weight_near(self, mean_cost: float) -> float:
        """The weight that spends nearest to `mean_cost`, with no allowance for noise."""
        stops = self.stops()
        return self._weight_at(stops[np.abs(between(self.costs, stops) - mean_cost).argmin()])

    def stops(self) -> Floats:
        """The fractional indices at which spending can be set: each point, and steps across gradual gaps."""
        within = np.flatnonzero(self.gradual)[:, None] + np.arange(1, STEPS_IN_GAP) / STEPS_IN_GAP
        return np.union1d(np.arange(len(self.costs)), within)

    def _weight_at(self, position: float) -> float:
        """Interpolate the cost weights geometrically at a fractional index."""
        low = int(position)
        share = position % 1
        return float(self.weights[low] ** (1 - share) * self.weights[math.ceil(position)] ** share)

    def setting_for(self, mean_cost: float, most_useful: float) -> tuple[float, float]:
        """A weight and a cap that spend about `mean_cost`, with a warning where none does.

        Spending more than `most_useful` is known to gain nothing.
        """
        costs = self.costs
        point = int(self.position(mean_cost))
        if not at_most(costs[0], mean_cost):
            warn(f"Mandatory features alone cost {costs[0]:.3g} a case, more than {mean_cost:g}.")
        elif self.weights[-1] > 0 and costs[-1] < 0.9 * min(mean_cost, most_useful):
            warn(
                f"The spending curve ends at a mean cost of {costs[-1]:.3g}, so that is what is spent. "
                f"To spend more, give rows with {option('calibrate')}, or a small cost weight."
            )
        elif point + 1 < len(costs) and costs[point] < 0.7 * mean_cost < mean_cost < costs[point + 1]:
            leap = f"The mean cost leaps from {costs[point]:.3g} to {costs[point + 1]:.3g} at one weight."
            if costs[point] - costs[0] <= 0.25 * (mean_cost - costs[0]):
                warn(f"{leap} Each is capped at {mean_cost:g} instead.")
                # The cap alone holds the mean. At the weight of the leap, a dear item would only just pay,
                # and cheap ones would use up the room for it.
                return 0.0, mean_cost
            warn(f"{leap} So {costs[point]:.3g} is spent; a cap of {mean_cost:g} instead may do better.")
        return self.weight_for(mean_cost), math.inf

    def at_weight(self, weight: float, values: Floats) -> float:
        """Interpolate `values`, one per point, at a cost weight."""
        return float(np.interp(weight, self.weights[::-1], values[::-1]))

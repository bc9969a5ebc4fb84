"""The three spending controls, and measuring the curve that turns a mean cost into a cost weight."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Real

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, Rows, rows_of
from askless.core.errors import AsklessError, option, warn
from askless.core.evidence import Evidence
from askless.core.loop import CELLS_PER_CHUNK, STOP, WORK_PER_CHUNK, Moves, replay
from askless.core.market import Market, at_most
from askless.core.parallel import chunks, thread_map
from askless.core.protocols import Policy, StopsByThreshold, work_of
from askless.core.sampling import Sampling
from askless.policies.protocol import Protocols

STEPS_IN_GAP = 4
WIDEST_STEP = 0.2
"""Between points that differ by more than this share of their cost, nothing is interpolated."""
NEVER = 1e30
"""A cost weight at which nothing optional is bought."""
PROBE_ROWS = 24
MOST_PURCHASES = 40
"""Curves end about here on wide tables, unless a higher mean cost was asked for."""
MOST_STEP_WORK = 3e7
"""A policy is slow beyond this many multiply-adds per step, about 2 ms."""
MOST_QUICK_WORK = 3e6
MOST_SLOW_PURCHASES = 16
STATES_PER_ROW = 25
SWEEP_WORK = 3e11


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
        in_unison = np.abs(np.sign(np.diff(bills, axis=0)).mean(axis=1)) >= 0.75
        gradual = narrow & ~in_unison & (weights[1:] > 0)
        return cls(weights, costs, np.nan_to_num(sampling.error(bills)), gradual)

    def position(self, mean_cost: float) -> float:
        """The fractional index of the point that spends `mean_cost` or just under, allowing for noise."""
        ceilings = self.costs + self.cost_errors
        within = np.flatnonzero(at_most(ceilings, mean_cost))
        last = int(within[-1]) if len(within) else 0
        if len(within) and last < len(self.gradual) and self.gradual[last]:
            share = (mean_cost - ceilings[last]) / (ceilings[last + 1] - ceilings[last])
            return last + max(0.0, float(share))
        # Rather than fall far short, give up the allowance.
        next_fits = last + 1 < len(self.costs) and self.costs[last + 1] <= mean_cost
        return last + int(next_fits and self.costs[last] < 0.85 * mean_cost)

    def weight_for(self, mean_cost: float) -> float:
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
        low, share = int(position), position % 1
        return float(self.weights[low] ** (1 - share) * self.weights[math.ceil(position)] ** share)

    def setting_for(self, mean_cost: float, full_price: float) -> tuple[float, float]:
        """A weight and a cap that spend about `mean_cost`, with a warning where none does."""
        costs, point = self.costs, int(self.position(mean_cost))
        if not at_most(costs[0], mean_cost):
            warn(f"Mandatory features alone cost {costs[0]:.3g} a case, more than {mean_cost:g}.")
        elif self.weights[-1] > 0 and costs[-1] < 0.9 * min(mean_cost, full_price):
            warn(
                f"The spending curve ends at a mean cost of {costs[-1]:.3g}, so that is what is spent. "
                f"To spend more, give rows with {option('calibrate')}, or a small cost weight."
            )
        elif point + 1 < len(costs) and costs[point] < 0.7 * mean_cost < mean_cost < costs[point + 1]:
            leap = f"The mean cost leaps from {costs[point]:.3g} to {costs[point + 1]:.3g} at one weight."
            if costs[point] - costs[0] <= 0.25 * (mean_cost - costs[0]):
                warn(f"{leap} Each is capped at {mean_cost:g} instead.")
                return float(self.weights[point + 1]), mean_cost
            warn(f"{leap} So {costs[point]:.3g} is spent; a cap of {mean_cost:g} instead may do better.")
        return self.weight_for(mean_cost), math.inf

    def at_weight(self, weight: float, values: Floats) -> float:
        """Interpolate `values`, one per point, at a cost weight."""
        return float(np.interp(weight, self.weights[::-1], values[::-1]))


def affordable_rows(policy: Policy, effort: float = 1.0) -> int:
    """How many rows a sweep of this policy may use."""
    return int(np.clip(effort * SWEEP_WORK / (STATES_PER_ROW * work_of(policy)), 200, 3000))


@dataclass(frozen=True, eq=False)
class Sweep:
    """Where each row stopped under each weight: `asked` (weights, rows, columns), `bills` (weights, rows)."""

    weights: Floats
    asked: Bools
    bills: Floats

    def merged(self, other: "Sweep") -> "Sweep":
        """Add other weights on the same rows."""
        weights = np.concatenate([self.weights, other.weights])
        order = np.argsort(-weights, kind="stable")
        asked, bills = np.concatenate([self.asked, other.asked]), np.concatenate([self.bills, other.bills])
        return Sweep(weights[order], asked[order], bills[order])


@dataclass(frozen=True, eq=False)
class Sweeper:
    policy: Policy
    market: Market
    rows: Floats
    max_cost: float
    volunteered: Bools | None = None

    @property
    def _takes_one_path(self) -> bool:
        is_capped = not at_most(self.market.full_price, self.max_cost)
        return isinstance(self.policy, StopsByThreshold) and self.policy.stops_by_threshold(is_capped)

    def run(self, weights: Floats, label: str = "") -> Sweep:
        policy, one_path = self.policy, self._takes_one_path
        # A row's weights stay in one chunk, where the policy can share the work on their common steps.
        cells = (1 if one_path else len(weights)) * self.rows.shape[1]
        size = int(np.clip(min(CELLS_PER_CHUNK / cells, WORK_PER_CHUNK / work_of(policy) / 4), 2, 1024))

        def of_rows(part: slice) -> tuple[Bools, Floats]:
            some = self._on(part)
            asked = some._cut_one_path(weights) if one_path else some._replay_each(weights)
            bills = [self.market.bill(Evidence.reveal(some.rows, cells, some.volunteered)) for cells in asked]
            return asked, np.array(bills)

        parts = [slice(None)] if isinstance(policy, Protocols) else chunks(len(self.rows), size)
        asked, bills = zip(*thread_map(of_rows, parts, label), strict=True)
        return Sweep(weights, np.hstack(asked), np.hstack(bills))

    def _on(self, rows: Rows, max_cost: float = np.inf) -> "Sweeper":
        own = self.rows[rows], min(self.max_cost, max_cost), rows_of(self.volunteered, rows)
        return Sweeper(self.policy, self.market, *own)

    def _replay(self, weights: Floats | float, watch: Callable[[Ints, Moves], None] | None = None) -> Bools:
        return replay(
            self.policy, self.market, self.rows, weights, self.max_cost, watch, self.volunteered
        ).asked

    def _replay_each(self, weights: Floats) -> Bools:
        if isinstance(self.policy, Protocols):
            in_use = [self.policy.at(weight, self.market, self.max_cost) for weight in weights]
            return np.array([replace(self, policy=policy)._replay(0.0) for policy in in_use])
        repeated = self._on(np.tile(np.arange(len(self.rows)), len(weights)))
        return repeated._replay(np.repeat(weights, len(self.rows))).reshape(-1, *self.rows.shape)

    def _cut_one_path(self, weights: Floats) -> Bools:
        """Where priorities are a rate less the weight, a heavier weight only ends the same path sooner."""
        lightest, going = weights.min(), np.ones((len(weights), len(self.rows)), dtype=bool)
        bought = np.zeros((*going.shape, len(self.market)), dtype=bool)

        def watch(active: Ints, moves: Moves) -> None:
            best = moves.priority.max(axis=1)
            rate = np.where(best > -np.inf, best + lightest, np.inf)  # forced purchases have no priority
            pays = (rate > weights[:, None]) | (weights[:, None] == lightest)
            going[:, active] &= pays & (moves.item != STOP)
            bought[:, active, moves.item] |= going[:, active]

        self._replay(lightest, watch)
        return self.market.columns_of(bought) | self.market.known_at_start(len(self.rows), self.volunteered)

    def useful_weights(self, count: int, mean_cost: float | None = None) -> Floats:
        """Falling weights whose mean costs spread from nothing to plenty, most densely near `mean_cost`."""
        if isinstance(self.policy, Protocols):
            return np.append(NEVER, self.policy.weights[1:])
        market = self.market
        typical = market.full_price / max(1, market.for_sale.sum())
        reach, rungs = max(MOST_PURCHASES * typical, 1.3 * (mean_cost or 0)), 5 * count
        if work_of(self.policy) > MOST_STEP_WORK and len(market) > MOST_PURCHASES:
            # Long paths take nearly all of a sweep's time.
            reach, rungs = 2 * mean_cost if mean_cost else MOST_SLOW_PURCHASES * typical, 2 * count
        plenty = min(market.full_price, self.max_cost, reach)
        probe = self._on(slice(PROBE_ROWS), 3 * plenty)
        heavy, light = probe._bracket(plenty)
        ladder = np.geomspace(heavy, light, rungs)
        costs = np.maximum.accumulate(probe.run(ladder).bills.mean(axis=1))
        # Half the spacing is by cost and half by weight, as a few rows show the costs only roughly.
        by_cost = np.log(costs + 0.5 * typical + 1e-12)
        if mean_cost:
            by_cost += 0.7 * np.tanh(4 * (costs / mean_cost - 1))
        along = (by_cost - by_cost[0]) / (np.ptp(by_cost) or 1) + np.linspace(0, 0.4, len(ladder))
        picks = np.unique(np.searchsorted(along, np.linspace(0, along[-1], count)).clip(0, len(ladder) - 1))
        ends = [0.0] if min(market.full_price, self.max_cost) <= 1.5 * plenty else []
        return np.array([NEVER, *ladder[picks], *ends])

    def _bracket(self, plenty: float) -> tuple[float, float]:
        """Find the weights at which buying begins and levels off. Policies differ in their units."""
        floor = self.run(np.array([NEVER])).bills.mean()
        # One purchase is enough to tell, so the cap cuts the rest short.
        few = self._on(slice(4), floor + self.market.prices_alone.max())
        heavy, light, spent = NEVER, 1 / NEVER, [floor]
        # A step costs a quick policy hardly more for many weights than for one.
        at_once = 15 if work_of(self.policy) <= MOST_QUICK_WORK else 1
        while heavy > 2 * light:
            ladder = np.geomspace(heavy, light, at_once + 2)
            bills = few.run(np.append(NEVER, ladder[1:-1])).bills.sum(axis=1)
            first = int(np.append(bills > bills[0], True).argmax())
            heavy, light = ladder[first - 1 : first + 1]
        ladder = light / 3.0 ** np.arange(1, 10)
        groups = [ladder] if at_once > 1 and self._takes_one_path else ladder[:, None]
        for bills in chain.from_iterable(self.run(weights).bills for weights in groups):
            spent.append(bills.mean())
            if spent[-1] >= 0.95 * plenty or (len(spent) > 4 and spent[-1] <= 1.02 * spent[-3]):
                break
        return 1.5 * heavy, ladder[len(spent) - 2]


def _finer_weights(curve: Curve, mean_cost: float | None, everywhere: bool) -> Floats:
    """Weights to try next where the curve jumps: many if it is over `mean_cost`, and two in other jumps."""
    # Every case makes the same first purchase, so no weight softens that jump.
    is_wide = (np.diff(curve.costs) > WIDEST_STEP * curve.costs[1:]) & (curve.costs[:-1] > curve.costs[0])
    counts = 2 * (everywhere & is_wide)
    if mean_cost is not None:
        position = curve.position(mean_cost)
        low = int(position)
        if position == low < len(counts) and curve.costs[low] < 0.99 * mean_cost:
            counts[low] = 6
    finer = [
        np.geomspace(min(heavy, 100 * light or heavy), light or heavy / 100, count + 2)[1:-1]
        for heavy, light, count in zip(curve.weights, curve.weights[1:], counts, strict=False)
        if count and heavy > 1.001 * light
    ]
    return np.concatenate([[], *finer])


def measure_spending(
    sweepers: Sequence[Sweeper],
    sampling: Sampling,
    weights: Floats,
    mean_cost: float | None,
    label: str,
    is_rough: bool = False,
) -> tuple[Curve, list[Sweep]]:
    """Pool the sweeps of several sets of rows, and add weights where the curve jumps."""
    is_stepped = isinstance(sweepers[0].policy, Protocols)  # there is nothing between two protocols

    def pooled(sweeps: list[Sweep]) -> Curve:
        curve = Curve.of(sweeps[0].weights, np.hstack([sweep.bills for sweep in sweeps]), sampling)
        return replace(curve, gradual=curve.gradual & (not is_stepped))

    sweeps = thread_map(lambda sweeper: sweeper.run(weights, label), sweepers)
    for _ in range(0 if is_stepped else 2):
        if len(finer := _finer_weights(pooled(sweeps), mean_cost, not is_rough)):
            sweeps = [old.merged(sweeper.run(finer)) for old, sweeper in zip(sweeps, sweepers, strict=True)]
    # Of a run of points at which every row buys the same, the two ends say all.
    changes = np.diff(np.hstack([sweep.bills for sweep in sweeps]), axis=0).any(axis=1)
    kept = np.append(True, changes) | np.append(changes, True) | is_stepped
    sweeps = [Sweep(sweep.weights[kept], sweep.asked[kept], sweep.bills[kept]) for sweep in sweeps]
    return pooled(sweeps), sweeps

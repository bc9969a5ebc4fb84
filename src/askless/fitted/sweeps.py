"""Run a policy on the same rows at many cost weights, to learn what each weight spends."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.loop import STOP, Moves, replay
from askless.core.market import Market
from askless.core.parallel import chunks, thread_map
from askless.core.protocols import Policy, work_of
from askless.core.rollouts import CELLS_PER_CHUNK, WORK_PER_CHUNK
from askless.fitted.spending import Curve

NEVER = 1e30
"""A cost weight at which nothing optional is bought."""
PROBE_ROWS = 24
MOST_PURCHASES = 40
"""Curves end about here on wide tables, unless a higher mean cost was asked for."""
MOST_STEP_WORK = 3e7
"""A policy is slow beyond this many multiply-adds per step, about 2 ms."""
MOST_SLOW_PURCHASES = 16
STATES_PER_ROW = 25
SWEEP_WORK = 3e11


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

    def run(self, weights: Floats, label: str = "") -> Sweep:
        # A row's weights stay in one chunk, where the policy can share the work on their common steps.
        by_threshold = getattr(self.policy, "stops_by_threshold", lambda _: False)(self.max_cost < np.inf)
        cells = (1 if by_threshold else len(weights)) * self.rows.shape[1]
        size = int(np.clip(min(CELLS_PER_CHUNK / cells, WORK_PER_CHUNK / work_of(self.policy) / 4), 2, 1024))
        pieces = [self.rows[part] for part in chunks(len(self.rows), size)]
        parts = thread_map(
            partial(self._cut_one_path if by_threshold else self._replay_each, weights), pieces, label
        )
        return Sweep(
            weights, np.hstack([part.asked for part in parts]), np.hstack([part.bills for part in parts])
        )

    def _replay_each(self, weights: Floats, rows: Floats) -> Sweep:
        repeated, each = np.tile(rows, (len(weights), 1)), np.repeat(weights, len(rows))
        trace = replay(self.policy, self.market, repeated, each, self.max_cost)
        return Sweep(weights, trace.asked.reshape(-1, *rows.shape), trace.cost.reshape(-1, len(rows)))

    def _cut_one_path(self, weights: Floats, rows: Floats) -> Sweep:
        """Where priorities are a rate less the weight, a heavier weight only ends the same path sooner."""
        lightest, market = weights.min(), self.market
        going, bills = np.ones((len(weights), len(rows)), dtype=bool), np.zeros((len(weights), len(rows)))
        bought = np.tile(market.given, (*going.shape, 1))
        billable = market.billable(rows)

        def watch(active: Ints, moves: Moves) -> None:
            best = moves.priority.max(axis=1)
            rate = np.where(best > -np.inf, best + lightest, np.inf)  # forced purchases have no priority
            going[:, active] &= (moves.item != STOP) & (
                (rate > weights[:, None]) | (weights[:, None] == lightest)
            )
            bought[:, active, moves.item] |= going[:, active]
            bills[:, active] += going[:, active] * moves.price * billable[active, moves.item]

        replay(self.policy, market, rows, lightest, self.max_cost, watch)
        return Sweep(weights, market.columns_of(bought), np.minimum(bills.round(10), self.max_cost))

    def useful_weights(self, count: int, mean_cost: float | None = None) -> Floats:
        """Falling weights whose mean costs spread from nothing to plenty, most densely near `mean_cost`."""
        market = self.market
        typical = market.full_price / max(1, market.for_sale.sum())
        reach, rungs = max(MOST_PURCHASES * typical, 1.3 * (mean_cost or 0)), 5 * count
        if work_of(self.policy) > MOST_STEP_WORK and len(market) > MOST_PURCHASES:
            # Long paths take nearly all of a sweep's time.
            reach, rungs = 2 * mean_cost if mean_cost else MOST_SLOW_PURCHASES * typical, 2 * count
        plenty = min(market.full_price, self.max_cost, reach)
        probe = Sweeper(self.policy, market, self.rows[:PROBE_ROWS], min(self.max_cost, 3 * plenty))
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
        heavy, light, spent = NEVER, 1e-30, [floor]
        while heavy > 2 * light:
            middle = float(np.sqrt(heavy * light))
            # One purchase is enough to tell, so the cap cuts the rest short.
            dearest = floor + (self.market.prices + self.market.fees).max()
            brief = Sweeper(self.policy, self.market, self.rows[:4], min(self.max_cost, dearest))
            buys = brief.run(np.array([middle, NEVER])).bills.sum(axis=1)
            heavy, light = (heavy, middle) if buys[0] > buys[1] else (middle, light)
        for _ in range(9):
            light /= 3
            spent.append(self.run(np.array([light])).bills.mean())
            if spent[-1] >= 0.95 * plenty or (len(spent) > 4 and spent[-1] <= 1.02 * spent[-3]):
                break
        return 1.5 * heavy, light


def finer_weights(curve: Curve, mean_cost: float) -> Floats:
    """Weights to try next if the curve jumps over `mean_cost`; otherwise none."""
    position = curve.position(mean_cost)
    low = int(position)
    if position > low or low + 1 == len(curve.weights) or curve.costs[low] >= 0.97 * mean_cost:
        return np.empty(0)
    heavy, light = curve.weights[low], curve.weights[low + 1]
    return np.geomspace(min(heavy, 100 * light or heavy), light or heavy / 100, 8)[1:-1]


def trace_curve(sweeper: Sweeper, mean_cost: float) -> Curve:
    """Measure a policy's spending on rows that need no targets, most exactly near `mean_cost`."""
    sweep = sweeper.run(sweeper.useful_weights(16, mean_cost), "Calibrating the spending")
    for _ in range(2):
        if len(finer := finer_weights(Curve.of(sweep.weights, sweep.bills), mean_cost)):
            sweep = sweep.merged(sweeper.run(finer))
    return Curve.of(sweep.weights, sweep.bills)

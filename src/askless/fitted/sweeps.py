"""Run a policy over rows at every cost weight that matters, to measure its spending curve.

The cost weight is the drop in loss that one unit of price must buy. A *heavy* weight buys little, and a
*light* one buys much.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, Rows
from askless.core.evidence import Evidence
from askless.core.interfaces import Policy, StopsByThreshold, work_of
from askless.core.loop import CELLS_PER_CHUNK, STOP, WORK_PER_CHUNK, Moves, Trace, chunk_size, replay
from askless.core.market import Market, at_most
from askless.core.parallel import chunks, thread_map
from askless.core.sampling import Sampling
from askless.fitted.spending import NEVER, WIDEST_STEP, Curve
from askless.policies.baselines import Static
from askless.policies.protocols.tree import Protocols

PROBE_ROWS = 32
"""The rows of the quick first run that finds which weights are worth trying."""
MOST_FIXED_PURCHASES = 40
"""The curve of a fixed order ends about here on wide tables, unless a higher mean cost was asked for."""
MOST_PURCHASES = 16
"""The curve of any other policy ends after about this many purchases, as long paths are slow to run."""
MOST_QUICK_WORK = 3e6
"""A policy counts as quick up to this many multiply-adds per step, about 0.2 ms."""
STATES_PER_ROW = 25
"""The assumed number of policy steps that a sweep takes for one row."""
SWEEP_WORK = 3e11
"""The multiply-adds that one sweep may take, at effort 1."""
FINEST_STEP = 0.02
"""Where one run gives the whole curve, its points lie this share of their cost apart."""


def affordable_rows(policy: Policy, effort: float = 1.0) -> int:
    """How many rows a sweep of this policy may use."""
    return int(np.clip(effort * SWEEP_WORK / (STATES_PER_ROW * work_of(policy)), 200, 3000))


@dataclass(frozen=True, eq=False)
class Sweep:
    """A spending curve, and what each row had bought at each of its points."""

    curve: Curve
    asked_at: Callable[[Ints], Bools]
    """Given a point of the curve for each row, the cells that the row has asked for when it stops."""
    longest: Trace | None = None
    """The run at the last point, if every other point only cuts that short."""


@dataclass(frozen=True, eq=False)
class Sweeper:
    """Measures what a policy spends on the recorded cases `records`, under the cap `max_cost`."""

    policy: Policy
    market: Market
    records: Evidence
    max_cost: float

    def sweep(self, sampling: Sampling, mean_cost: float | None, points: int, label: str = "") -> Sweep:
        """Measure the curve from buying nothing to buying plenty, most finely near `mean_cost`.

        If the policy must be run again for each weight, it is run at about `points` weights.
        """
        if isinstance(self.policy, Protocols):
            return self._of_protocols(self.policy, sampling)
        prices = self.market.prices_alone[self.market.for_sale]
        packs_budget = not at_most(self.market.full_price, self.max_cost) and np.ptp(prices[prices > 0]) > 0
        if isinstance(self.policy, StopsByThreshold) and self.policy.stops_by_threshold(bool(packs_budget)):
            return self._of_one_path(sampling, mean_cost, label)
        return self._of_many_runs(sampling, mean_cost, points, label)

    def on(self, rows: Rows, max_cost: float = np.inf) -> "Sweeper":
        """A sweeper for some of the rows, optionally under a lower cap."""
        return Sweeper(self.policy, self.market, self.records[rows], min(self.max_cost, max_cost))

    def plenty(self, mean_cost: float | None) -> float:
        """The mean cost at which the curve may end."""
        market = self.market
        purchases = MOST_FIXED_PURCHASES if isinstance(self.policy, Static) else MOST_PURCHASES
        reach = max(purchases * market.typical_price, 1.3 * (mean_cost or 0))
        # A cap alone asks for the best within it, which must then be on the curve.
        is_cap_alone = mean_cost is None and self.max_cost < market.full_price
        return self.max_cost if is_cap_alone else min(market.full_price, self.max_cost, reach)

    def bills(self, asked: Bools) -> Floats:
        """The bills (weights, rows) for masks of asked cells (weights, rows, columns)."""
        return np.array([self.market.bill(self.records.only(own)) for own in asked])

    def run(self, weights: Floats, label: str = "") -> Bools:
        """Where each row stops under each weight: (weights, rows, columns)."""
        # A row's weights stay in one chunk, where the policy can share the work on their common steps.
        cells = len(weights) * len(self.market.item_of)
        size = int(np.clip(min(CELLS_PER_CHUNK / cells, WORK_PER_CHUNK / work_of(self.policy) / 4), 2, 1024))

        def of_rows(part: slice) -> Bools:
            count = part.stop - part.start
            repeated = self.on(np.tile(np.arange(part.start, part.stop), len(weights)))
            return repeated._replay(np.repeat(weights, count)).asked.reshape(len(weights), count, -1)

        return np.hstack(thread_map(of_rows, chunks(len(self.records), size), label))

    def _replay(self, weights: Floats | float, watch: Callable[[Ints, Moves], None] | None = None) -> Trace:
        return replay(self.policy, self.market, self.records, weights, self.max_cost, watch)

    # A ladder of protocols

    def _of_protocols(self, policy: Protocols, sampling: Sampling) -> Sweep:
        weights = np.append(NEVER, policy.weights[1:])
        in_use = (policy.at(weight, self.market, self.max_cost) for weight in weights)
        asked = np.array([replace(self, policy=protocol)._replay(0.0).asked for protocol in in_use])
        curve = Curve.of(weights, self.bills(asked), sampling)
        # There is nothing between two protocols.
        return Sweep(replace(curve, gradual=np.zeros_like(curve.gradual)), partial(_pick, asked))

    # A policy whose path a heavier weight only ends sooner

    def _of_one_path(self, sampling: Sampling, mean_cost: float | None, label: str) -> Sweep:
        """Derive the whole curve from one run at a light weight, by cutting its paths short."""
        plenty = self.plenty(mean_cost)
        lightest = 0.0
        if 1.5 * plenty < min(self.market.full_price, self.max_cost):
            probe = self.on(slice(PROBE_ROWS), 2.5 * plenty)
            weights, costs = probe._paths(0.0).steps(Sampling())
            lightest = float(weights[min(int(np.searchsorted(costs, 1.1 * plenty)), len(costs) - 1)])
        paths = self._paths(lightest, label)
        weights, costs = paths.steps(sampling)
        weights = weights[_spaced_out(costs, mean_cost)]
        curve = Curve.of(weights, paths.bills(weights), sampling)
        known = self.market.known_at_start(self.records)

        def asked_at(points: Ints) -> Bools:
            return known | self.market.columns_of(paths.rates > weights[points, None])

        return Sweep(replace(curve, gradual=np.zeros_like(curve.gradual)), asked_at, paths.trace)

    def _paths(self, lightest: float, label: str = "") -> "_Paths":
        """Run every row once, and note the weight below which it would make each of its purchases."""

        def of_rows(part: slice) -> tuple[Floats, Floats, Trace]:
            sweeper = self.on(part)
            rates, prices = np.zeros((2, len(sweeper.records), len(self.market)))
            lowest_rate = np.full(len(sweeper.records), 2 * NEVER)
            last_item = np.zeros(len(sweeper.records), int)
            spent = np.zeros(len(sweeper.records))
            stakes = self.market.stakes(sweeper.records.values)

            def watch(active: Ints, moves: Moves) -> None:
                # What a request has added to the bill shows at the next step, as it may come back empty.
                bills = self.market.subset_prices(moves.offer.paid)
                prices[active, last_item[active]] += bills - spent[active]
                spent[active] = bills
                best = moves.priority.max(axis=1)
                # The weight at which this purchase would just break even. Forced ones have no priority.
                rate = np.where(best > -np.inf, best * stakes[active] + lightest, np.inf)
                lowest_rate[active] = np.minimum(lowest_rate[active], rate)
                going = active[moves.item != STOP]
                last_item[going] = moves.item[moves.item != STOP]
                rates[going, last_item[going]] = lowest_rate[going]

            return rates, prices, sweeper._replay(lightest, watch)

        parts = chunks(len(self.records), min(1024, chunk_size(self.policy, len(self.market.item_of))))
        rates, prices, traces = zip(*thread_map(of_rows, parts, label), strict=True)
        return _Paths(np.vstack(rates), np.vstack(prices), lightest, Trace.join(list(traces)))

    # Any other policy

    def _of_many_runs(self, sampling: Sampling, mean_cost: float | None, points: int, label: str) -> Sweep:
        """Run the policy at a spread of weights, and up to twice more to fill in jumps of the curve."""
        weights = self._useful_weights(points, mean_cost)
        asked = self.run(weights, label)
        for _ in range(2):
            if len(finer := _finer_weights(Curve.of(weights, self.bills(asked), sampling), mean_cost)):
                weights = np.concatenate([weights, finer])
                order = np.argsort(-weights, kind="stable")
                weights = weights[order]
                asked = np.concatenate([asked, self.run(finer)])[order]
        # Of a run of points at which every row buys the same, the two ends say all.
        bills = self.bills(asked)
        changes = np.diff(bills, axis=0).any(axis=1)
        kept = np.append(True, changes) | np.append(changes, True)
        return Sweep(Curve.of(weights[kept], bills[kept], sampling), partial(_pick, asked[kept]))

    def _mean_bills(self, weights: Floats) -> Floats:
        return np.asarray(self.bills(self.run(weights)).mean(axis=1))

    def _useful_weights(self, count: int, mean_cost: float | None) -> Floats:
        """Falling weights whose mean costs spread from nothing to plenty, most densely near `mean_cost`."""
        plenty = self.plenty(mean_cost)
        probe = self.on(slice(PROBE_ROWS), 3 * plenty)
        heavy, light = probe._bracket(plenty)
        ladder = np.geomspace(heavy, light, count * (5 if work_of(self.policy) <= MOST_QUICK_WORK else 2))
        costs = np.maximum.accumulate(probe._mean_bills(ladder))
        # Half the spacing is by cost and half by weight, as a few rows show the costs only roughly.
        by_cost = np.log(costs + 0.5 * self.market.typical_price + 1e-12)
        if mean_cost:
            by_cost += 0.7 * np.tanh(4 * (costs / mean_cost - 1))
        along = (by_cost - by_cost[0]) / (np.ptp(by_cost) or 1) + np.linspace(0, 0.4, len(ladder))
        picks = np.unique(np.searchsorted(along, np.linspace(0, along[-1], count)).clip(0, len(ladder) - 1))
        ends = [0.0] if min(self.market.full_price, self.max_cost) <= 1.5 * plenty else []
        return np.array([NEVER, *ladder[picks], *ends])

    def _bracket(self, plenty: float) -> tuple[float, float]:
        """Find the weights at which buying begins and levels off, by search, as policies differ in units."""
        floor = self._mean_bills(np.array([NEVER]))[0]
        # One purchase is enough to tell, so the cap cuts the rest short.
        few = self.on(slice(4), floor + self.market.prices_alone.max())
        heavy = NEVER
        light = 1 / NEVER
        # A step costs a quick policy hardly more for many weights than for one.
        at_once = 15 if work_of(self.policy) <= MOST_QUICK_WORK else 1
        while heavy > 2 * light:
            ladder = np.geomspace(heavy, light, at_once + 2)
            bills = few._mean_bills(np.append(NEVER, ladder[1:-1]))
            first = int(np.append(bills > bills[0], True).argmax())
            heavy, light = ladder[first - 1 : first + 1]
        spent = [floor]
        for weight in light / 3.0 ** np.arange(1, 10):
            spent.append(self._mean_bills(np.array([weight]))[0])
            if spent[-1] >= 0.95 * plenty or (len(spent) > 4 and spent[-1] <= 1.02 * spent[-3]):
                break
        return 1.5 * heavy, weight


@dataclass(frozen=True, eq=False)
class _Paths:
    """One run at the `lightest` weight. Arrays have the shape (rows, items)."""

    rates: Floats
    """The item is requested at any weight below this rate. The rate is 0 if the row never got that far."""
    prices: Floats
    """What the request added to the bill."""
    lightest: float
    trace: Trace

    def bills(self, weights: Floats) -> Floats:
        """Each row's bill at each of the falling `weights`: (weights, rows)."""
        row, item = np.nonzero(self.prices)
        added = np.zeros((len(weights) + 1, len(self.rates)))
        first = np.searchsorted(-weights, -self.rates[row, item], side="right")
        np.add.at(added, (first, row), self.prices[row, item])
        return np.asarray(added.cumsum(axis=0)[:-1].round(10))

    def steps(self, sampling: Sampling) -> tuple[Floats, Floats]:
        """A falling weight for each mean cost that can be spent, and those costs."""
        shares = sampling.row_weights(len(self.rates))
        shares = self.prices * (shares / shares.sum())[:, None]
        is_optional = (self.rates > self.lightest) & (self.rates <= NEVER)
        # Rates that differ only by rounding must not be told apart.
        logs, index = np.unique(-np.log(self.rates[is_optional]).round(6), return_inverse=True)
        floor = shares[self.rates > NEVER].sum()
        costs = floor + np.append(0, np.bincount(index, shares[is_optional]).cumsum())
        between = np.exp(-(logs[:-1] + logs[1:]) / 2)
        return np.array([NEVER, *between, self.lightest][: len(costs)]), costs


def _spaced_out(costs: Floats, mean_cost: float | None) -> Ints:
    """Thin out rising costs: the indices of enough to set any mean cost, and of both ends of each leap."""
    optional = costs - costs[0]
    paid = optional[optional > 0]
    count = int(np.log(paid[-1] / paid[0]) / FINEST_STEP) if len(paid) else 0
    levels = costs[0] + (np.geomspace(paid[0], paid[-1], min(count, 300) + 1) if len(paid) else paid)
    if mean_cost is not None:
        levels = np.append(levels, mean_cost * np.linspace(0.9, 1, 21))
    within = np.searchsorted(costs, levels * (1 + 1e-9), side="right").clip(1) - 1
    leaps = np.flatnonzero(np.diff(costs) > FINEST_STEP * costs[1:])
    return np.unique([0, *within, *leaps, *(leaps + 1), len(costs) - 1])


def _pick(asked: Bools, points: Ints) -> Bools:
    """From `asked` (points, rows, columns), take each row's mask at that row's own point."""
    return np.asarray(asked[points, np.arange(len(points))])


def _finer_weights(curve: Curve, mean_cost: float | None) -> Floats:
    """Weights to try next where the curve jumps: many if it is over `mean_cost`, and two in other jumps."""
    # Every case makes the same first purchase, so no weight softens that jump.
    is_wide = (np.diff(curve.costs) > WIDEST_STEP * curve.costs[1:]) & (curve.costs[:-1] > curve.costs[0])
    counts = 2 * is_wide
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

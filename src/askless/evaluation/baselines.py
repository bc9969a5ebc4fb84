"""What a policy is compared with: a fixed subset, random purchases, and all features."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.loop import Trace
from askless.core.market import ROUNDING, Market
from askless.core.parallel import chunks, thread_map
from askless.core.rollouts import CELLS_PER_CHUNK, roll_out
from askless.evaluation.metrics import Run
from askless.fitted.model import Model
from askless.policies.random import Random
from askless.policies.static import Static

FIXED, RANDOM, EVERYTHING, SINGLE = "fixed_subset", "random", "all_features", "single_treatment"
SEEDS = 64
"""Cases that start alike share their first random draw, so they are dealt among this many seeds."""
PROBE_ROWS = 1000


def count_bought(market: Market, rows: Floats, asked: Bools) -> Ints:
    """Per row, the columns that were bought and had a value."""
    counts: Ints = (asked & ~np.isnan(rows) & ~market.columns_of(market.given)).sum(axis=1)
    return counts


@dataclass(frozen=True, eq=False)
class Baselines:
    """Other ways to buy from `rows` on the model's terms. They see no targets, and share one predictor."""

    model: Model
    rows: Floats

    def at(self, mean_cost: float) -> dict[str, Run]:
        """All three, with the first two spending as near to `mean_cost` as they can; and one treatment."""
        runs = {
            FIXED: self.fixed(self.nearest_prefix(mean_cost)),
            RANDOM: self.random(self.random_budget(mean_cost)),
            EVERYTHING: self.everything(),
        }
        return runs | {SINGLE: self.single()} if self.model.task.kind == "decide" else runs

    def single(self) -> Run:
        """Buy nothing, and give every case the treatment that did best in training."""
        task, count = self.model.task, len(self.rows)
        beliefs = np.tile(np.eye(len(task.labels))[task.treatments.best], (count, 1))
        return Run(np.zeros(count), np.zeros(count, dtype=int), beliefs)

    def nearest_prefix(self, mean_cost: float) -> Ints:
        """The start of the best fixed order whose mean bill is nearest to `mean_cost`; the longest such."""
        order, market, rows = self._order, self.model.market, self._probe

        def bill(length: int) -> float:
            return float(market.bill(Evidence.reveal(rows, self._asked(order[:length], rows))).mean())

        def longest_within(cost: float) -> int:
            return max(0, bisect_right(range(len(order) + 1), cost * (1 + ROUNDING), key=bill) - 1)

        under = longest_within(mean_cost)
        if under < len(order) and (over := bill(under + 1)) - mean_cost <= abs(mean_cost - bill(under)):
            return order[: longest_within(over)]
        return order[:under]

    def fixed(self, items: Ints) -> Run:
        """Buy the same items for every case."""
        return self._answered(self._asked(items, self.rows))

    def everything(self) -> Run:
        """Buy all that is for sale, whatever the cap."""
        return self._answered(
            self._asked(np.flatnonzero(self.model.market.for_sale), self.rows), complete=True
        )

    def random_budget(self, mean_cost: float) -> float:
        """The budget at which random purchases spend about `mean_cost`. Uneven prices set the two apart."""
        misses, budget, low, high = {}, mean_cost, 0.0, np.inf
        for _ in range(8):
            spent = float(self._random_trace(budget, self._probe).cost.mean())
            misses[budget] = abs(spent - mean_cost)
            if misses[budget] <= 0.01 * mean_cost:
                break
            low, high = (budget, high) if spent < mean_cost else (low, budget)
            budget *= mean_cost / max(spent, mean_cost / 2)
            budget = budget if low < budget < high else (low + high) / 2
        return min(misses, key=misses.__getitem__)

    def random(self, budget: float) -> Run:
        """Buy at random until the bill reaches `budget`."""
        trace = self._random_trace(budget, self.rows)
        return self._answered(trace.asked, trace.cost)

    @cached_property
    def _probe(self) -> Floats:
        if len(self.rows) <= PROBE_ROWS:
            return self.rows
        return self.rows[
            np.random.default_rng(self.model.history.seed).permutation(len(self.rows))[:PROBE_ROWS]
        ]

    @cached_property
    def _order(self) -> Ints:
        """The fixed order, less the items that would take the bill past the cap."""
        market, kept = self.model.market, list[int]()
        for item in cast(Static, self.model.baseline.policy).items(market)[0].tolist():
            if market.subset_prices(self._wanted([*kept, item])) <= self.model.terms.max_cost * (
                1 + ROUNDING
            ):
                kept.append(item)
        return np.array(kept, dtype=int)

    def _wanted(self, items: Ints | list[int]) -> Bools:
        """`items`, and what every case buys anyway."""
        market = self.model.market
        wanted = market.mandatory | (market.prices + market.fees == 0)
        wanted[items] = True
        return market.with_prerequisites(wanted & market.for_sale, market.for_sale)

    def _asked(self, items: Ints, rows: Floats) -> Bools:
        market = self.model.market
        asked = np.tile(market.columns_of(self._wanted(items) | market.given), (len(rows), 1))
        for item, condition in market.prerequisites:
            allowed = (condition.holds(rows) & asked[:, condition.column]) | market.given[item]
            asked[np.ix_(~allowed, market.item_of == item)] = False
        return asked

    def _random_trace(self, budget: float, rows: Floats) -> Trace:
        model = self.model
        hands = np.array_split(
            np.random.default_rng(model.history.seed).permutation(len(rows)), min(SEEDS, len(rows))
        )

        def play(hand: int) -> Trace:
            policy = Random(budget, model.history.seed * SEEDS + hand)
            return roll_out(policy, model.market, rows[hands[hand]], 1.0, model.terms.max_cost)

        trace, back = Trace.join(thread_map(play, range(len(hands)))), np.argsort(np.concatenate(hands))
        return Trace(trace.asked[back], trace.cost[back], trace.requests[back])

    def _answered(self, asked: Bools, cost: Floats | None = None, complete: bool = False) -> Run:
        market = self.model.market
        predictor = self.model.complete if complete else self.model.baseline.predictor

        def answer(part: slice) -> Run:
            evidence = Evidence.reveal(self.rows[part], asked[part])
            bills = market.bill(evidence).round(10) if cost is None else cost[part]
            return Run(bills, count_bought(market, self.rows[part], asked[part]), predictor.predict(evidence))

        parts = chunks(len(self.rows), min(2048, CELLS_PER_CHUNK // self.rows.shape[1]))
        return Run.join(thread_map(answer, parts, "Running the baselines"))

"""What a policy is compared with: a staged order, a fixed subset, random purchases and all features.

A staged order gets the features in one order, and each case stops on its own. A fixed subset buys the same
features for every case.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from askless.core import progress
from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor, orders_sets
from askless.core.loop import CELLS_PER_CHUNK, roll_out
from askless.core.market import ROUNDING, at_most
from askless.core.parallel import chunks, thread_map
from askless.core.sampling import Estimate
from askless.evaluation.orders import baseline_name, order_of
from askless.fitted.model import CALIBRATION_POINTS, Model, Plan
from askless.fitted.spending import Curve
from askless.fitted.sweeps import Sweeper, affordable_rows
from askless.models.trees.frozen_model import FrozenModel
from askless.policies.baselines import Random, Static
from askless.policies.staged import Staged
from askless.tasks.metrics import EVERYTHING, FIXED, RANDOM, STAGED, Cases, Metric, Run

SEEDS = 64
"""Cases that start alike share their first random draw, so they are spread over this many seeds."""
PROBE_ROWS = 1000
"""A baseline's spending is matched to the policy's on a sample of at most this many cases."""
POLICY = "policy"
IN_USE = "in_use"
LEVELS = 9
STAGE_TOLERANCE = 0.125
"""A fixed subset may miss a mean cost by this share to end with a stage. A stage adds up to a quarter."""


def as_run(model: Model, evidence: Evidence, beliefs: Floats) -> Run:
    """The bills, counts of bought features and answers of cases that stopped with this evidence."""
    market = model.market
    bought = evidence.observed & ~market.known_at_start(evidence)
    return Run(market.bill(evidence), bought.sum(axis=1), beliefs, model.choices(evidence, beliefs))


@dataclass(frozen=True, eq=False)
class Baselines:
    """Other ways to buy from the cases on the model's terms. They see no targets."""

    model: Model
    cases: Cases

    def staged(self, mean_costs: Sequence[float]) -> Iterator[Run]:
        """The staged order, set to spend about each of `mean_costs`. Equal settings share a run."""
        model = self.model
        cases = self.cases
        plan = model.cascade
        assert plan is not None
        curve = self._spending_curve(plan, max(mean_costs))
        for weight in dict.fromkeys(map(curve.weight_near, mean_costs)):
            trace = roll_out(plan.policy, model.market, cases.records, weight, model.terms.max_cost)
            yield self._answered(trace.asked, plan.predictor)

    def _spending_curve(self, plan: Plan, most: float) -> Curve:
        """The staged order's mean cost at each cost weight, up to a mean cost of `most`.

        One replay gives the curve on these cases. A policy that orders in rounds would need many replays, so
        it uses the curve of the fit if the terms are unchanged.
        """
        model = self.model
        if orders_sets(plan.policy) and model.terms.same_as(model.fit_terms):
            return plan.curve
        cases = self._probe_of(min(PROBE_ROWS, affordable_rows(plan.policy)))
        sweeper = Sweeper(plan.policy, model.market, cases.records, model.terms.max_cost)
        return sweeper.sweep(cases.sampling, most, CALIBRATION_POINTS, "Setting the staged order").curve

    def nearest_prefix(self, mean_cost: float) -> Ints:
        """The start of the best fixed order whose mean bill is nearest to `mean_cost`; the longest such.

        One that ends with a stage is preferred, as it has a model of its own and the others a weaker one.
        """
        if self._stage_ends:
            length = self._nearest_length(self._stage_ends, mean_cost)
            if abs(self._bill_of_start(length) - mean_cost) <= STAGE_TOLERANCE * mean_cost:
                return self._order[:length]
        return self._order[: self._nearest_length(range(len(self._order) + 1), mean_cost)]

    def _nearest_length(self, lengths: Sequence[int], mean_cost: float) -> int:
        """Among rising `lengths` of the fixed order, the one whose mean bill is nearest to `mean_cost`."""
        bill = self._bill_of_start

        def longest_within(cost: float) -> int:
            return max(0, bisect_right(lengths, cost * (1 + ROUNDING), key=bill) - 1)

        under = longest_within(mean_cost)
        if under + 1 < len(lengths):
            over = bill(lengths[under + 1])
            if over - mean_cost <= abs(mean_cost - bill(lengths[under])):
                return lengths[longest_within(over)]
        return lengths[under]

    def _bill_of_start(self, length: int) -> float:
        return self._mean_bill(self._asked(self._order[:length], self._probe))

    @cached_property
    def _stage_ends(self) -> list[int]:
        """The lengths of the fixed order at which a stage ends. A fixed policy is left at its own length."""
        model = self.model
        market = model.market
        staged = order_of(model.cascade) if model.cascade else None
        if not isinstance(staged, Staged) or baseline_name(model, model.plan) == FIXED:
            return []
        stages = staged.stage_of[market.for_sale[market.item_of[staged.order]]]
        ends = np.unique(stages, return_counts=True)[1].cumsum().tolist()
        whole = cast(Static, model.baseline.policy).items(market)[0]
        # If the cap removed an item, the prefixes that reach past it no longer match any stage.
        return [end for end in ends if np.array_equal(self._order[:end], whole[:end]) and end <= len(whole)]

    def fixed(self, items: Ints) -> Run:
        """Buy the same items for every case."""
        return self._answered(self._asked(items, self.cases))

    def everything(self) -> Run:
        """Buy all that is for sale, whatever the cap."""
        return self._answered(self._asked_for_all, self.model.complete)

    def names(self, items: Ints) -> list[str]:
        """What `fixed` buys, in order."""
        wanted = dict.fromkeys([*items.tolist(), *np.flatnonzero(self._wanted(items)).tolist()])
        return [self.model.market.names[item] for item in wanted]

    def practice(self, panel: Bools | None) -> Bools:
        """The cells that are ordered today: those of a panel, or else those that each row has on record."""
        market = self.model.market
        if panel is None:
            return self._asked_for_all & ~np.isnan(self.cases.rows)
        return self._asked(np.flatnonzero(panel), self.cases) | market.columns_of(panel & market.forbidden)

    def ordering(self, panel: Bools | None) -> Run:
        """Buy what is ordered today."""
        asked = self.practice(panel)
        return self._answered(asked, self.model.complete if (asked >= self._asked_for_all).all() else None)

    def imported(self) -> Floats:
        """What the imported model itself says of the whole rows."""
        whole = np.ones(self.cases.rows.shape, bool)
        return self._answered(whole, next(self.model.parts(FrozenModel))).beliefs

    @cached_property
    def _asked_for_all(self) -> Bools:
        return self._asked(np.flatnonzero(self.model.market.for_sale), self.cases)

    def random_budget(self, mean_cost: float) -> float:
        """The budget at which random purchases spend about `mean_cost`. Uneven prices set the two apart."""
        misses = {}
        budget = mean_cost
        low = 0.0
        high = np.inf
        for _ in range(8):
            spent = self._mean_bill(self._asked_at_random(budget, self._probe))
            misses[budget] = abs(spent - mean_cost)
            if misses[budget] <= 0.01 * mean_cost:
                break
            low, high = (budget, high) if spent < mean_cost else (low, budget)
            budget *= mean_cost / max(spent, mean_cost / 2)
            budget = budget if low < budget < high else (low + high) / 2
        return min(misses, key=misses.__getitem__)

    def random(self, budget: float) -> Run:
        """Buy at random until the bill reaches `budget`."""
        return self._answered(self._asked_at_random(budget, self.cases))

    @cached_property
    def _probe(self) -> Cases:
        return self._probe_of(PROBE_ROWS)

    def _probe_of(self, count: int) -> Cases:
        return self.cases[np.sort(self._shuffled(len(self.cases))[:count])]

    def _shuffled(self, count: int) -> Ints:
        return np.random.default_rng(self.model.history.seed).permutation(count)

    def _mean_bill(self, asked: Bools) -> float:
        bills = self.model.market.bill(self._probe.reveal(asked))
        return float(self._probe.sampling.mean(bills))

    @cached_property
    def _order(self) -> Ints:
        """The fixed order, less the items that would take the bill past the cap."""
        market = self.model.market
        kept = list[int]()
        for item in cast(Static, self.model.baseline.policy).items(market)[0].tolist():
            if at_most(market.subset_prices(self._wanted([*kept, item])), self.model.terms.max_cost):
                kept.append(item)
        return np.array(kept, dtype=int)

    def _wanted(self, items: Ints | list[int]) -> Bools:
        """`items`, and what every case buys anyway."""
        market = self.model.market
        wanted = market.mandatory | (market.prices_alone == 0)
        wanted[items] = True
        return market.with_prerequisites(wanted & market.for_sale, market.for_sale)

    def _asked(self, items: Ints, cases: Cases) -> Bools:
        """The cells that each case asks for when it buys `items`, less those whose prerequisites fail."""
        market = self.model.market
        known = market.known_at_start(cases.records)
        asked = known | market.columns_of(self._wanted(items))
        for item, condition in market.prerequisites:
            allowed = condition.holds(cases.rows) & asked[:, condition.column]
            cells = np.ix_(~allowed, market.item_of == item)
            asked[cells] = known[cells]
        return asked

    def _asked_at_random(self, budget: float, cases: Cases) -> Bools:
        model = self.model
        asked = np.empty(cases.rows.shape, dtype=bool)
        parts = np.array_split(self._shuffled(len(cases)), min(SEEDS, len(cases)))

        def play(part: int) -> None:
            policy = Random(budget, model.history.seed * SEEDS + part)
            own = cases[parts[part]]
            trace = roll_out(policy, model.market, own.records, 1.0, model.terms.max_cost)
            asked[parts[part]] = trace.asked

        thread_map(play, range(len(parts)))
        return asked

    def _answered(self, asked: Bools, predictor: Predictor | None = None) -> Run:
        """The run in which each case knows its `asked` cells.

        By default, the fixed order's predictor answers.
        """
        rows = self.cases.rows
        predict = (predictor or self.model.baseline.predictor).predict

        def answer(part: slice) -> Run:
            evidence = self.cases[part].reveal(asked[part])
            return as_run(self.model, evidence, predict(evidence))

        parts = chunks(len(rows), min(2048, CELLS_PER_CHUNK // rows.shape[1]))
        return Run.join(thread_map(answer, parts, "Running the baselines"))


class Point(NamedTuple):
    mean_cost: float
    quality: Estimate


@dataclass(frozen=True)
class Curves:
    metric: Metric
    points: dict[str, list[Point]]
    """By rising cost: the policy at other levels, the level in use, and each baseline."""
    cases: int
    """How many cases every point was measured on."""


def trace_curves(model: Model, cases: Cases, in_use: Run, metric: Metric) -> Curves:
    """Measure quality against mean cost, for the policy and its baselines at several levels of spending.

    Only cases with a target are rerun, and only a sample of them if they are many or the policy is slow.
    """
    most = min(affordable_rows(plan.policy) for plan in model.plans)
    shuffled = np.random.default_rng(model.history.seed).permutation(np.flatnonzero(cases.scored))
    picks = np.sort(shuffled[:most])
    cases = cases[picks]
    in_use = in_use[picks]
    baselines = Baselines(model, cases)

    def point(run: Run) -> Point:
        assert cases.truth is not None
        run = run if run is in_use else model.task.matched(run, in_use, cases)
        scores = model.task.score(run, cases.truth, cases)[metric]
        return Point(float(cases.sampling.mean(run.cost)), metric.estimate(scores, cases.sampling))

    now = point(in_use)
    points = {POLICY: [now], IN_USE: [now], EVERYTHING: [point(baselines.everything())]}
    others = _other_levels(model, now.mean_cost)
    with progress.task("Tracing the curves", len(others)) as advance:
        for other in others:
            trace, beliefs = other.replay(cases.records, "")
            points[POLICY].append(point(as_run(model, cases.reveal(trace.asked), beliefs)))
            advance()
    spent = [cost for cost, _ in points[POLICY]]
    top = max(spent) or points[EVERYTHING][0].mean_cost
    rivals = rivals_of_curve(model)
    if STAGED in rivals:
        points[STAGED] = list(map(point, baselines.staged(spent)))
    if FIXED in rivals:
        prefixes = map(baselines.nearest_prefix, [*np.linspace(0, top, LEVELS), *spent])
        distinct = {len(prefix): prefix for prefix in prefixes}
        points[FIXED] = [point(baselines.fixed(prefix)) for prefix in distinct.values()]
    points[RANDOM] = [point(baselines.random(budget)) for budget in np.linspace(0, top, LEVELS - 2)]
    return Curves(metric, {name: sorted(each) for name, each in points.items()}, len(cases))


def rivals_of_curve(model: Model) -> dict[str, Plan]:
    """The staged and the fixed order, less one that the policy itself is at every level of spending."""
    plans = {STAGED: model.cascade, FIXED: model.baseline}
    own = {baseline_name(model, plan) for plan in model.plans}
    return {name: plan for name, plan in plans.items() if plan and own != {name}}


def _other_levels(model: Model, spent: float) -> list[Model]:
    """The model from buying nothing to well past what it spends now, with each level's own winner."""
    top = min(model.levels[-1], max(2.5 * spent, 0.25 * model.levels[-1]))
    settings = []
    for level in np.linspace(0, top, LEVELS):
        chosen = model.winner_at(level)
        settings.append((chosen, model.plans[chosen].curve.weight_for(level)))
    return [replace(model, chosen=chosen, cost_weight=weight) for chosen, weight in dict.fromkeys(settings)]

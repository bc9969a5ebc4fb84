"""A fitted model for visits over time.

Each visit takes the ordinary step, with its history as given columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from askless.core import history
from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, option
from askless.core.evidence import Evidence
from askless.core.history import Visits, closed_loop, fact_columns, facts_of, history_names, settled
from askless.core.interfaces import Predictor
from askless.core.loop import step
from askless.core.market import Market
from askless.core.parallel import chunks, thread_map
from askless.core.schema import Column, Price, Schema
from askless.fitted.spending import Curve, Spending
from askless.models.forecast import Forecast
from askless.models.trees.forest import Forest
from askless.policies.best_set import BestSet
from askless.tables.long import LongLayout
from askless.tables.price_lists import build_market
from askless.tables.ranges import LEVELS, Range
from askless.tasks.base import Task

VISITS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Repeats:
    """Values a repeat of a test by the chance that its level (low, normal or high) would be guessed wrong."""

    ranges: tuple[Range | None, ...]
    """Per test, its normal range, if it has one."""
    forecasts: tuple[Forecast | None, ...]
    """Per test, the model of its next result, or None if the test is never skipped."""
    accuracy: float
    """The share of the skipped results that is to be told right."""
    most_risk: float
    """No single skip is likelier than this to be wrong, however dear the test."""

    def must_run(self, rows: Floats) -> Bools:
        """Mark the tests that are never skipped, or that have no recent enough result: (visits, tests)."""
        pairs = zip(self.ranges, self.forecasts, strict=True)
        limits = [own.max_age if own and forecast else -1 for own, forecast in pairs]
        return ~(facts_of(rows, len(self.ranges))[:, history.AGE] <= np.array(limits))

    def chances(self, rows: Floats, wanted: Bools) -> Floats:
        """The chance that each `wanted` result is at each level and has not changed by an amount that
        matters.

        The shape is (visits, tests, levels).
        """
        chances = np.zeros((*wanted.shape, len(LEVELS)))
        for test, (own, forecast) in enumerate(zip(self.ranges, self.forecasts, strict=True)):
            if own and forecast and len(some := rows[wanted[:, test]]):
                last = some[:, fact_columns(test, len(self.ranges))[history.LAST]]
                found = forecast.chances_between(Evidence.reveal(some), last, *own.intervals(last))
                chances[wanted[:, test], test] = found
        return chances

    def predict(self, evidence: Evidence) -> Floats:
        """The gain of each test, which is the risk of skipping it. An infinite gain forbids the skip."""
        is_open = ~evidence.asked[:, : len(self.ranges)] & ~self.must_run(evidence.values)
        risks = 1 - self.chances(evidence.values, is_open).max(axis=2)
        return np.where(is_open & (risks <= self.most_risk), risks, np.inf)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The gain of running a test is how much it is expected to sharpen the belief about an outcome."""

    task: Task
    predictor: Predictor
    """Predicts the outcome from the history columns alone, so fresh results are moved into those first."""
    worths: tuple[Forest, ...]
    """Per test: its gain, from the `worth_inputs`."""

    def beliefs(self, rows: Floats, tests: int) -> Floats:
        def of_part(part: slice) -> Floats:
            return self.predictor.predict(Evidence.reveal(settled(rows[part], tests)))

        return np.vstack(thread_map(of_part, chunks(len(rows), VISITS_AT_ONCE)))

    def predict(self, evidence: Evidence) -> Floats:
        """The expected gain of each test: (visits, tests)."""
        tests = len(self.worths)
        beliefs = self.beliefs(evidence.values, tests)
        inputs = (worth_inputs(evidence.values, beliefs, test, tests) for test in range(tests))
        gains = [forest.predict(own) for forest, own in zip(self.worths, inputs, strict=True)]
        return np.hstack(gains).clip(0)


def worth_inputs(rows: Floats, beliefs: Floats, test: int, tests: int) -> Floats:
    """The present belief, the facts of one test, and the time since the first visit."""
    return np.hstack([beliefs, rows[:, [*fact_columns(test, tests), tests * (1 + len(history.FACTS))]]])


@dataclass(frozen=True, eq=False)
class VisitModel:
    layout: LongLayout
    is_dated: bool
    """Whether the times were dates, so that ages are in hours."""
    tests: Schema
    given: Schema
    prices: tuple[Price, ...] | None
    aim: Repeats | Outcome
    cost_weight: float
    max_cost: float = np.inf
    curve: Curve | None = None
    """For an outcome: what a visit costs in a closed loop, by cost weight."""
    notes: tuple[str, ...] = ()
    """What the fit measured on held-out patients, in sentences."""

    @property
    def width(self) -> int:
        """The number of tests."""
        return len(self.tests.columns)

    def goal(self) -> str:
        if isinstance(self.aim, Outcome):
            return f"choose what to measure at each visit, to {self.aim.task.goal()}"
        return "skip the repeats whose level (low, normal or high) can be told"

    @cached_property
    def market(self) -> Market:
        return visit_market(self.tests, self.given, self.prices)

    def run(self, visits: Visits, done: Bools | None = None) -> tuple[Floats, Bools]:
        """Run the visits in time order, each seeing only the results that earlier ones obtained.

        Return the row of each visit and the tests that it orders. `done` marks the results that are already
        back, as they are in a live table.
        """
        done = np.zeros_like(visits.ordered) if done is None else done
        orders = np.zeros_like(done)

        def choose(now: Ints, rows: Floats) -> Bools:
            rows[:, : self.width] = np.where(done[now], visits.results[now], np.nan)
            is_open = visits.ordered[now] & ~done[now]
            some = np.flatnonzero(is_open.any(axis=1))
            for part in chunks(len(some), VISITS_AT_ONCE):
                orders[now[some[part]]] = self._order(rows[some[part]], is_open[some[part]])
            return np.asarray(orders[now] | done[now])

        return closed_loop(visits, choose), orders

    def _order(self, rows: Floats, is_open: Bools) -> Bools:
        """Choose which of the tests marked `is_open` each visit orders."""
        asked = np.ones(rows.shape, dtype=bool)
        asked[:, : self.width] = ~is_open
        evidence = Evidence.reveal(rows, asked)
        moves = step(BestSet(self.aim), self.market, evidence, self.cost_weight, self.max_cost)
        return np.asarray(self.market.columns_of(moves.order)[:, : self.width] & is_open)

    def warm_up(self) -> None:
        """Run two made-up visits, which compiles whatever a step needs."""
        results = np.ones((2, self.width))
        given = np.full((2, len(self.given.columns)), np.nan)
        self.run(Visits(np.zeros(2, dtype=int), np.array([0, 1e-9]), results, results > 0, given))

    def bills(self, run: Bools) -> Floats:
        """What each visit costs if it runs these tests: (visits, tests)."""
        columns = np.pad(run, ((0, 0), (0, len(self.market.item_of) - self.width)))
        return self.market.subset_prices(self.market.per_item(columns, np.logical_or))

    def adjusted(self, spending: Spending) -> "VisitModel":
        """The same model under other spending, per visit."""
        if not spending:
            return self
        if self.curve is None:
            raise AsklessError(
                "This model skips what it can at a promised accuracy, and has no budget. "
                "To spend otherwise, "
                f"fit it with another {option('skip_accuracy')}."
            )
        if spending.mean_cost is not None and spending.max_cost not in (None, self.max_cost):
            raise AsklessError(
                f"The spending was not measured under this cap. Fit again with both {option('max_cost')} "
                f"and {option('mean_cost')}."
            )
        model = (
            self if spending.max_cost is None else replace(self, max_cost=spending.max_cost, cost_weight=0.0)
        )
        if spending.mean_cost is not None:
            return replace(model, cost_weight=self.curve.weight_for(spending.mean_cost))
        return model if spending.cost_weight is None else replace(model, cost_weight=spending.cost_weight)


def visit_market(tests: Schema, given: Schema, prices: tuple[Price, ...] | None) -> Market:
    """The fresh results are for sale, and the rest of a visit's row is given."""
    known = (*map(Column, history_names(tests.names)), *given.columns)
    schema = Schema((*tests.columns, *known), tests.set_aside | given.set_aside)
    market = build_market(schema, prices, [column.name for column in known])
    if market.prerequisites or market.forbidden.any():
        raise AsklessError(
            "A visit orders all its tests at once, "
            "so the price list cannot have prerequisites or forbid a test. "
            "Leave out those rules, and the rows of any test that must not be ordered."
        )
    return market

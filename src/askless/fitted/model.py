"""A fitted model. It never changes; other spending or other prices make a new one."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError, warn
from askless.core.evidence import Evidence
from askless.core.loop import Moves, Trace, replay, step
from askless.core.market import ROUNDING, Market
from askless.core.objectives import ErrorCosts
from askless.core.parallel import chunks, spread
from askless.core.prices import Price
from askless.core.protocols import Policy, Predictor
from askless.core.rollouts import chunk_size
from askless.core.schema import Schema, fold_name
from askless.fitted.conformal import Conformal
from askless.fitted.spending import Curve, Spending
from askless.fitted.sweeps import Sweeper, affordable_rows, trace_curve
from askless.fitted.task import Task
from askless.tables.markets import build_market


@dataclass(frozen=True, eq=False)
class Plan:
    """A policy, the predictor that answers where it stops, and how they did on held-out rows."""

    name: str
    policy: Policy
    predictor: Predictor
    curve: Curve
    losses: Floats
    """The mean loss at each point of the curve."""


@dataclass(frozen=True)
class Terms:
    """The conditions under which cases are bought for."""

    prices: tuple[Price, ...] | None = None
    given: tuple[str, ...] = ()
    max_cost: float = np.inf
    charge_unavailable: bool = False

    def market(self, schema: Schema) -> Market:
        market = build_market(schema, self.prices, self.given, self.charge_unavailable)
        required = market.with_prerequisites(market.mandatory & market.for_sale, market.for_sale)
        if (least := float(market.subset_prices(required))) > self.max_cost * (1 + ROUNDING):
            raise AsklessError(
                f"The mandatory features cost {least:g}, more than the cap of {self.max_cost:g}. "
                "Raise the cap, or make fewer features mandatory."
            )
        return market

    def same_as(self, other: "Terms") -> bool:
        def essence(terms: Terms) -> tuple[object, ...]:
            return frozenset(terms.prices or ()), frozenset(map(fold_name, terms.given)), terms.max_cost

        return essence(self) == essence(other)


@dataclass(frozen=True)
class Standing:
    """How a candidate did on held-out training rows, at about the model's default spending."""

    name: str
    mean_cost: float
    loss: float
    accuracy: float | None
    behind: float
    """How far it trails the winner in the race's own measure, and the paired standard error of that."""
    error: float


@dataclass(frozen=True)
class History:
    """What the fit did, for `fit` and `info` to tell."""

    policy: str
    rows: int
    held_out_rows: int
    folds: int
    seed: int
    standings: tuple[Standing, ...]
    dropped: dict[str, str]
    """Why each other candidate left the race."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The effort, the predictor and the policy's options."""


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    task: Task
    plans: tuple[Plan, ...]
    levels: Floats
    """Rising mean costs, and the index of the plan that won at each."""
    winners: Ints
    baseline: Plan
    """The best fixed subsets. Its predictor also answers for random purchases."""
    complete: Predictor
    """Calibrated for cases of which everything is known."""
    curve_terms: Terms
    """The conditions under which the plans' curves were measured."""
    terms: Terms
    chosen: int
    """The plan in use."""
    cost_weight: float
    history: History
    conformal: Conformal | None = None
    stopgap: float = np.inf
    """A cap that stands in for a mean cost which no weight reaches. It gives way to other spending."""

    @cached_property
    def market(self) -> Market:
        return self.terms.market(self.schema)

    @property
    def plan(self) -> Plan:
        return self.plans[self.chosen]

    @property
    def cap(self) -> float:
        return min(self.terms.max_cost, self.stopgap)

    def step(self, evidence: Evidence) -> Moves:
        """Decide what each case buys next."""
        return step(self.plan.policy, self.market, evidence, self.cost_weight, self.cap)

    def replay(self, rows: Floats, label: str = "Simulating") -> tuple[Trace, Floats]:
        """Buy from each recorded row as from a live case; return what was bought and the final beliefs."""
        pieces = [rows[part] for part in chunks(len(rows), chunk_size(self.plan.policy, rows.shape[1]))]
        work = partial(_replay_rows, self.plan, self.market, self.cost_weight, self.cap)
        traces, beliefs = zip(*spread(work, pieces, label, len(pieces)), strict=True)
        return Trace.join(list(traces)), np.concatenate(beliefs)

    def adjusted(
        self,
        spending: Spending,
        prices: tuple[Price, ...] | None = None,
        given: tuple[str, ...] | None = None,
        calibration_rows: Floats | None = None,
    ) -> "Model":
        """The same predictors and policies under other spending, prices or given columns.

        A cap stays until another replaces it; the cost weight gives way to any spending option.
        """
        changes = {"prices": prices, "given": given, "max_cost": spending.max_cost}
        terms = replace(self.terms, **{k: v for k, v in changes.items() if v is not None})  # type: ignore[arg-type]
        model = replace(self, terms=terms, stopgap=np.inf if spending else self.stopgap)
        model = model._spending(spending, calibration_rows)
        repriced = not replace(terms, max_cost=self.terms.max_cost).same_as(self.terms)
        if repriced and getattr(model.plan.policy, "tied_to_prices", False):
            warn(
                f"The {model.plan.name} policy was planned for other prices or given columns, and adapts "
                "only in part. For the best result, fit with the new ones."
            )
        in_use = attrgetter("chosen", "cost_weight", "cap")
        same = terms.same_as(self.terms) and in_use(model) == in_use(self)
        if self.conformal is None or same:
            return model
        warn(
            "The conformal sets or intervals hold only for the spending and prices of the fit, so "
            "there are none now. To have them, fit with these settings."
        )
        return replace(model, conformal=None)

    def _spending(self, spending: Spending, calibration_rows: Floats | None) -> "Model":
        market = self.market  # refuses bad terms now, not at the first step
        if spending.mean_cost is not None:
            return self._at_mean_cost(spending.mean_cost, calibration_rows)
        if (weight := spending.cost_weight) is not None:
            totals = [
                p.curve.at_weight(weight, p.losses) + weight * p.curve.at_weight(weight, p.curve.costs)
                for p in self.plans
            ]
            return replace(self, chosen=int(np.argmin(totals)), cost_weight=weight)
        if spending.max_cost is None:
            return self
        if isinstance(self.task.objective, ErrorCosts):
            return self.at_least_total_cost()
        return replace(
            self, chosen=self._winner_at(min(spending.max_cost, market.full_price)), cost_weight=0.0
        )

    def at_least_total_cost(self) -> "Model":
        """With mistakes priced in money, the best possible is the least sum of prices and mistakes."""
        totals = [plan.losses + plan.curve.costs for plan in self.plans]
        chosen = int(np.argmin([total.min() for total in totals]))
        return replace(
            self, chosen=chosen, cost_weight=float(self.plans[chosen].curve.weights[totals[chosen].argmin()])
        )

    def _winner_at(self, mean_cost: float) -> int:
        level = int(np.searchsorted(self.levels, mean_cost * (1 + ROUNDING), side="right")) - 1
        return int(self.winners[max(level, 0)])

    def _at_mean_cost(self, mean_cost: float, rows: Floats | None) -> "Model":
        chosen = self._winner_at(mean_cost)
        policy, curve = self.plans[chosen].policy, self.plans[chosen].curve
        if rows is not None:
            picks = np.random.default_rng(self.history.seed).permutation(len(rows))[: affordable_rows(policy)]
            curve = trace_curve(Sweeper(policy, self.market, rows[picks], self.terms.max_cost), mean_cost)
        elif not self.terms.same_as(self.curve_terms):
            raise AsklessError(
                "The spending curve was measured under other prices, given columns or cap, so a mean cost "
                "needs rows. Pass --calibrate FILE (in Python, calibrate=X), or use a cost weight."
            )
        weight, stopgap = curve.setting_for(mean_cost, self.market.full_price)
        return replace(self, chosen=chosen, cost_weight=weight, stopgap=stopgap)


def _replay_rows(plan: Plan, market: Market, weight: float, cap: float, rows: Floats) -> tuple[Trace, Floats]:
    trace = replay(plan.policy, market, rows, weight, cap)
    return trace, plan.predictor.predict(Evidence.reveal(rows, trace.asked))

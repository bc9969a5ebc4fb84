"""A fitted model. It never changes; other spending or other prices make a new one."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, option, warn
from askless.core.evidence import Evidence
from askless.core.interfaces import Policy, Predictor, TiedToPrices
from askless.core.loop import Moves, Trace, chunk_size, replay, roll_out, step
from askless.core.market import ROUNDING, TIE, Market, at_most
from askless.core.parallel import chunks, spread
from askless.core.schema import Price, Schema, fold_name
from askless.core.stakes import Stake
from askless.fitted.expectation import Expectation, observe
from askless.fitted.spending import Curve, Spending
from askless.fitted.sweeps import Sweeper, affordable_rows
from askless.models.gaussians import Gaussians
from askless.policies.precision import Precision
from askless.policies.protocols.tree import ProtocolInUse, Protocols
from askless.tables.long import LongLayout, widened
from askless.tables.price_lists import build_market
from askless.tables.table import Table
from askless.tasks.base import Task
from askless.tasks.conformal import Conformal
from askless.tasks.metrics import Cases

Part = TypeVar("Part")
CALIBRATION_POINTS = 16
"""About how many cost weights are tried when the spending is measured on new rows."""


@dataclass(frozen=True, eq=False)
class Plan:
    """A policy, the predictor that answers where it stops, and how they did on held-out rows."""

    name: str
    policy: Policy
    predictor: Predictor
    curve: Curve
    losses: Floats
    """The mean loss at each point of the curve."""
    inflation: Floats | None = None
    """With several targets: the factors that scale the Gaussian mixture's standard errors to this plan."""
    least_weight: float = 0.0
    """Where only answers count: under this cost weight, further purchases changed no held-out answer."""


@dataclass(frozen=True)
class Terms:
    """The prices, caps and rules under which features are bought."""

    prices: tuple[Price, ...] | None = None
    given: tuple[str, ...] = ()
    max_cost: float = np.inf
    charge_unavailable: bool = False
    max_rounds: int | None = None
    volunteered: str | None = None
    """The column that lists what each case brings along."""
    max_error: float | None = None
    min_items: int | None = None
    kept_out: tuple[Price, ...] = ()
    """Further rules, which keep the policy from purchases that the training rows say nothing about."""
    stake: Stake | None = None

    def market(self, schema: Schema) -> Market:
        """Build the market for these terms, and refuse mandatory features that the terms rule out."""
        given = self.given if self.stake is None else (*self.given, self.stake.name)
        market = build_market(schema, self.prices, given, self.charge_unavailable, self.kept_out)
        market = replace(market, stake=self.stake)
        late = np.flatnonzero(market.mandatory & market.for_sale & ~market.opening)
        if self.max_rounds and len(late):
            raise AsklessError(
                f"In rounds, what is mandatory is ordered first, but {market.names[late[0]]!r} has a "
                f"prerequisite. Name that with {option('given')}, or drop one of the two rules."
            )
        if not at_most(least := float(market.subset_prices(market.required)), self.max_cost):
            raise AsklessError(
                f"The mandatory features cost {least:g}, more than the cap of {self.max_cost:g}. "
                "Raise the cap, or make fewer features mandatory."
            )
        return market

    def same_prices(self, other: "Terms") -> bool:
        same_list = set(self.prices or ()) == set(other.prices or ())
        return same_list and set(map(fold_name, self.given)) == set(map(fold_name, other.given))

    def same_as(self, other: "Terms") -> bool:
        """Whether the prices, the given columns, the cap and the limits on precision are all the same."""
        limits = attrgetter("max_cost", "max_error", "min_items")
        return self.same_prices(other) and limits(self) == limits(other)


@dataclass(frozen=True, eq=False)
class Calibration:
    """What one plan spent on rows that were given after the fit."""

    terms: Terms
    plan: int
    curve: Curve


@dataclass(frozen=True)
class CandidateScore:
    """How a candidate did on held-out training rows, at about the spending of the fit."""

    name: str
    mean_cost: float
    loss: float
    accuracy: float | None
    behind: float
    """How far the candidate trails the winner, in the loss by which candidates are compared."""
    error: float
    """The paired standard error of `behind`."""
    score: float | None
    """The value of the scoring, if that is neither the accuracy nor the loss."""
    work: float | None
    """The multiply-adds of a case."""


@dataclass(frozen=True)
class History:
    """What the fit did, for `fit` and `info` to tell, and for a clone to repeat."""

    policy: str
    rows: int
    held_out_rows: int
    folds: int
    seed: int
    scores: tuple[CandidateScore, ...]
    parameters: dict[str, Any]
    """The estimator's parameters that nothing else in the model records."""
    imported_trees: bool
    sampled_by: dict[str, str]
    """The names of the columns that had the roles "group", "weight" and "time", if any did."""
    long: LongLayout | None
    """How the training table was laid out, if it had a row per result."""


@dataclass(frozen=True, eq=False)
class Model:
    """The plans that a fit kept, and the current setting: which plan is in use, at which cost weight.

    The cost weight is the drop in loss that one unit of price must buy, so a higher weight buys less.
    """

    schema: Schema
    task: Task
    plans: tuple[Plan, ...]
    levels: Floats
    """The mean costs at which the candidates were compared, in rising order."""
    winners: Ints
    """Per level, the index of the plan that won at that mean cost."""
    cap_winners: Ints
    """The plan that won with each level as a cap."""
    baseline: Plan
    """The best fixed subsets. Its predictor also answers for random purchases."""
    cascade: Plan | None
    """The staged policy, unless the settings ruled out its models."""
    complete: Predictor
    """The predictor for cases of which everything is known."""
    usual_rows: Floats
    """Made-up rows that cover the usual values of each column. The reasons for an answer start from them."""
    fit_terms: Terms
    """The conditions under which the plans' curves were measured."""
    terms: Terms
    chosen: int
    """The index of the plan in use."""
    cost_weight: float
    history: History
    conformal: Conformal | None = None
    mean_cost: float | None = None
    """What the cost weight was set to spend, if it was set that way."""
    mean_cap: float = np.inf
    """A cap that stands in for a mean cost which no weight reaches. Any new spending setting removes it."""
    calibration: Calibration | None = None
    rounding: float = ROUNDING
    tie: float = TIE
    batch_worlds: int = 9
    """How many imagined results vote on each further purchase of a batch."""
    gaussians: Gaussians | None = None
    """With several targets: what gives the standard errors."""
    expectation: Expectation | None = None
    """What the policy did with held-out rows, while its setting is that of the fit."""

    @cached_property
    def market(self) -> Market:
        return replace(self.terms.market(self.schema), rounding=self.rounding, tie=self.tie)

    @property
    def plan(self) -> Plan:
        return self.plans[self.chosen]

    @cached_property
    def protocol(self) -> ProtocolInUse | None:
        """The readable tree that takes every step and gives every answer, if there is one."""
        policy = self.plan.policy
        return policy.at(self.cost_weight, self.market, self.cap) if isinstance(policy, Protocols) else None

    @property
    def policy(self) -> Policy:
        return self.protocol or self.plan.policy

    @property
    def predictor(self) -> Predictor:
        return self.protocol or self.plan.predictor

    @property
    def cap(self) -> float:
        return min(self.terms.max_cost, self.mean_cap)

    @property
    def usual_cost(self) -> float | None:
        """The mean bill at the present setting, if that was measured under the present terms."""
        plan, curve = self._measured_curve(self.chosen)
        if curve is None or plan != self.chosen or self.mean_cap < np.inf:
            return None
        return curve.at_weight(self.cost_weight, curve.costs)

    @property
    def table_headings(self) -> tuple[str, ...]:
        """The names by which the header of a table of cases is found."""
        return (*self.schema.names, *(self.history.long.names if self.history.long else ()))

    def by_case(self, table: Table) -> Table:
        """Reshape a table with a row per result to a row per case, if the training table was like that."""
        layout = self.history.long
        if layout is None or not (table.has(layout.test) and table.has(layout.value)):
            return table
        layout = LongLayout(*(table.find(name, "The model") for name in layout.names))
        return widened(table, layout, self.schema.sources)

    def parts(self, kind: type[Part]) -> Iterator[Part]:
        """Yield every object of type `kind` within the plans, starting with the plan in use."""
        return (part for part in _walk((self.plan, self.plans, self.baseline)) if isinstance(part, kind))

    def step(self, evidence: Evidence) -> Moves:
        """Decide what each case buys next."""
        return step(self.policy, self.market, evidence, self.cost_weight, self.cap)

    def replay(self, records: Evidence, label: str = "Simulating") -> tuple[Trace, Floats]:
        """Buy from each recorded case as from a live one; return what was bought and the final beliefs."""
        size = chunk_size(self.policy, len(self.schema.columns))
        pieces = [records[part] for part in chunks(len(records), size)]
        work = partial(_replay_rows, self.policy, self.predictor, self.market, self.cost_weight, self.cap)
        traces, beliefs = zip(*spread(work, pieces, label, len(pieces)), strict=True)
        return Trace.join(list(traces)), np.concatenate(beliefs)

    def run(self, records: Evidence) -> Trace:
        """As `replay`, without the beliefs."""
        return roll_out(self.policy, self.market, records, self.cost_weight, self.cap)

    def expected_of(self, records: Evidence, weights: Floats) -> Expectation:
        """What `monitor` is to expect of live cases that are like these."""
        trace, beliefs = self.replay(records, "")
        seen = observe(self.schema, self.market, self.task, records.values, trace, beliefs)
        return Expectation.of(seen, weights)

    def errors(self, evidence: Evidence, beliefs: Floats) -> Floats | None:
        """The standard error of each output of the beliefs, if there are several targets."""
        if self.gaussians is None:
            return None
        errors = self.gaussians.errors(self.gaussians.moments(evidence), beliefs if self.protocol else None)
        return errors if self.plan.inflation is None else errors * self.plan.inflation

    def gaps(self, evidence: Evidence) -> Floats:
        """The share of each case's requests that came back empty."""
        bought = ~self.market.known_at_start(evidence)
        return np.asarray(
            (evidence.unavailable & bought).sum(1) / np.maximum((evidence.asked & bought).sum(1), 1)
        )

    def falls_back(self, evidence: Evidence, is_open: Bools | bool = False) -> Bools:
        """The cases that lack evidence: something was unavailable, or they are still open."""
        if self.protocol is not None:
            return self.protocol.protocol.lacks_evidence[self.protocol.walk(evidence)[0]]
        return np.asarray(evidence.unavailable.any(axis=1) | is_open)

    def choices(self, evidence: Evidence, beliefs: Floats, is_open: Bools | bool = False) -> NDArray[Any]:
        """Each case's answer, as `Task.choices` gives it. One that falls back gets the cautious one."""
        stakes = self._stakes(evidence)
        choices = self.task.choices(beliefs, stakes)
        if (cautious := self.task.for_fallbacks) is self.task:
            return choices
        return np.where(self.falls_back(evidence, is_open), cautious.choices(beliefs, stakes), choices)

    def _stakes(self, evidence: Evidence) -> Floats:
        """A protocol gives one answer at each leaf, so there the mean stake of the leaf counts."""
        if self.protocol is None or self.terms.stake is None:
            return self.market.stakes(evidence.values)
        return self.protocol.protocol.stakes[self.protocol.walk(evidence)[0]]

    def regions(self, evidence: Evidence, beliefs: Floats) -> NDArray[Any] | None:
        """The conformal set or interval of each case that the policy stopped, if there are any."""
        if self.conformal is None or self.task.regions is None:
            return None
        radii = self.conformal.radii(self.gaps(evidence))
        return self.task.regions.around(beliefs, radii, self.choices(evidence, beliefs))

    def adjusted(
        self,
        spending: Spending,
        prices: tuple[Price, ...] | None = None,
        given: tuple[str, ...] | None = None,
        calibrate_on: Cases | None = None,
        max_error: float | None = None,
        min_items: int | None = None,
    ) -> "Model":
        """The same predictors and policies under other spending, prices or given columns.

        A cap stays until another replaces it; the cost weight gives way to any spending option.
        """
        changes: dict[str, Any] = {"prices": prices, "given": given, "max_cost": spending.max_cost}
        changes |= {"max_error": max_error, "min_items": min_items}
        terms = replace(self.terms, **{name: value for name, value in changes.items() if value is not None})
        model = replace(self, terms=terms)
        if max_error is not None or min_items is not None:
            model = model._by_precision()
            spending = spending or Spending(cost_weight=self.cost_weight if max_error is None else 0.0)
        market = model.market  # refuses bad terms now, not at the first step
        if prices is not None:
            market.warn_of_uneven_fees()
        if calibrate_on is not None and spending.mean_cost is None and spending.cost_weight is None:
            spending = replace(spending, mean_cost=self.mean_cost)
        if calibrate_on is not None and spending.mean_cost is None:
            warn(f"{option('calibrate')} only serves to meet a mean cost. Add {option('mean_cost')}.")
        if spending.mean_cost is not None and terms.max_error is not None:
            warn(
                f"Cases still stop at an error of {terms.max_error:g}, so they may spend less. "
                f"To spend more, lower {option('max_error')}."
            )
        if spending:
            model = model._spending(spending, calibrate_on)
        if not terms.same_prices(self.terms):
            model._warn_of_new_prices(is_retuned=bool(spending))
        setting = attrgetter("chosen", "cost_weight", "cap")
        if terms.same_as(self.terms) and setting(model) == setting(self):
            return model
        model = replace(model, task=self.task.unpromised(), expectation=None)
        if self.conformal is None:
            return model
        warn(
            "The conformal sets or intervals hold only for the spending and prices of the fit, so "
            "there are none now. To have them, fit with these settings."
        )
        return replace(model, conformal=None)

    def _by_precision(self) -> "Model":
        """A copy with only the `precision` plan, set to stop at the error and item limits of the terms."""
        plan = next((plan for plan in self.plans if isinstance(plan.policy, Precision)), None)
        if plan is None or not isinstance(plan.policy, Precision):
            raise AsklessError(
                f"{option('max_error')} and {option('min_items')} need a model of several targets, "
                "fitted with the policy 'auto' or 'precision'."
            )
        plan = replace(plan, policy=plan.policy.until(self.terms.max_error, self.terms.min_items))
        always = np.zeros_like(self.winners)
        return replace(self, plans=(plan,), winners=always, cap_winners=always, chosen=0, calibration=None)

    def _warn_of_new_prices(self, is_retuned: bool) -> None:
        if isinstance(self.plan.policy, TiedToPrices) and self.plan.policy.tied_to_prices:
            warn(
                f"The {self.plan.name} policy was planned for other prices or given columns, and adapts "
                "only in part. For the best result, fit with the new ones."
            )
        if self.mean_cost is not None and not is_retuned:
            warn(
                f"The model was set to a mean cost of {self.mean_cost:.3g} under other prices or given "
                "columns, and may now spend more or less. To meet that mean again, give rows with "
                f"{option('calibrate')}."
            )

    def _spending(self, spending: Spending, calibrate_on: Cases | None) -> "Model":
        """A copy with the plan and cost weight that suit a mean cost, a cost weight or a cap alone."""
        model = replace(self, mean_cost=spending.mean_cost, mean_cap=np.inf)
        if spending.mean_cost is not None:
            return model._at_mean_cost(spending.mean_cost, calibrate_on)
        if (weight := spending.cost_weight) is not None:
            totals = [
                plan.curve.at_weight(weight, plan.losses + weight * plan.curve.costs) for plan in self.plans
            ]
            return model._at(int(np.argmin(totals)), weight)
        if self.task.prices_mistakes:
            return model.at_least_total_cost()
        most = min(self.terms.max_cost, self.market.full_price)
        return model._at(int(self.cap_winners[self._level_of(most)]), 0.0)

    def _at(self, chosen: int, cost_weight: float) -> "Model":
        """A copy that uses plan `chosen` at a cost weight, or at its `least_weight` if that is higher."""
        # What a weight buys depends on the prices, so the least one holds only under those of the fit.
        least = self.plans[chosen].least_weight if self.terms.same_prices(self.fit_terms) else 0.0
        return replace(self, chosen=chosen, cost_weight=max(cost_weight, least))

    def at_least_total_cost(self) -> "Model":
        """With mistakes priced in money, the best possible is the least sum of prices and mistakes."""
        totals = [plan.losses + plan.curve.costs for plan in self.plans]
        chosen = int(np.argmin([total.min() for total in totals]))
        weight = self.plans[chosen].curve.weights[totals[chosen].argmin()]
        return replace(self, chosen=chosen, cost_weight=float(weight))

    def winner_at(self, mean_cost: float) -> int:
        """The index of the plan that won at a mean cost."""
        return int(self.winners[self._level_of(mean_cost)])

    def _level_of(self, cost: float) -> int:
        """The index of the highest level that is at most `cost`."""
        return max(int(np.count_nonzero(at_most(self.levels, cost))) - 1, 0)

    def _at_mean_cost(self, mean_cost: float, cases: Cases | None) -> "Model":
        model = self if cases is None else replace(self, calibration=self._calibrate(mean_cost, cases))
        chosen, curve = model._measured_curve(self.winner_at(mean_cost))
        if curve is None:
            raise AsklessError(
                "The spending curve was measured under other prices, given columns or cap, so a mean cost "
                f"needs rows. Give them with {option('calibrate')}, or use a cost weight."
            )
        most_useful = curve.costs[-1] if self.plans[chosen].least_weight else self.market.full_price
        weight, mean_cap = curve.setting_for(mean_cost, most_useful)
        if mean_cap < np.inf:
            chosen = int(self.cap_winners[self._level_of(mean_cap)])
        return replace(model._at(chosen, weight), mean_cap=mean_cap)

    def _calibrate(self, mean_cost: float, cases: Cases) -> Calibration:
        """Measure, on `cases`, the spending curve of the plan that won at `mean_cost`."""
        lacking = {"group": cases.sampling.groups is None, "weight": cases.sampling.weights is None}
        for role, name in self.history.sampled_by.items():
            if lacking.get(role):
                warn(
                    f"The fit had the {role} column {name!r}, but the rows to calibrate on come without one."
                )
        chosen = self.winner_at(mean_cost)
        policy = self.plans[chosen].policy
        order = np.random.default_rng(self.history.seed).permutation(len(cases))
        cases = cases[order[: affordable_rows(policy)]]
        sweeper = Sweeper(policy, self.market, cases.records, self.terms.max_cost)
        curve = sweeper.sweep(cases.sampling, mean_cost, CALIBRATION_POINTS, "Calibrating the spending").curve
        return Calibration(self.terms, chosen, curve)

    def _measured_curve(self, wanted: int) -> tuple[int, Curve | None]:
        """Return a plan's index, `wanted` if possible, and its latest curve under the present terms.

        The curve is None if nothing was measured under these terms.
        """
        of_fit = self.plans[wanted].curve if self.terms.same_as(self.fit_terms) else None
        later = self.calibration
        if later and later.terms.same_as(self.terms) and (later.plan == wanted or of_fit is None):
            return later.plan, later.curve
        return wanted, of_fit


def _replay_rows(
    policy: Policy, predictor: Predictor, market: Market, weight: float, cap: float, records: Evidence
) -> tuple[Trace, Floats]:
    trace = replay(policy, market, records, weight, cap)
    return trace, predictor.predict(records.only(trace.asked))


def _walk(whole: object) -> Iterator[object]:
    """Yield an object and everything nested in its dataclass fields and tuples."""
    yield whole
    if is_dataclass(whole):
        whole = tuple(getattr(whole, field.name) for field in fields(whole))
    if isinstance(whole, tuple):
        for member in whole:
            yield from _walk(member)

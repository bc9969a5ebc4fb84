"""A policy's run over recorded cases, and all that is measured on it."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints, Rows
from askless.core.errors import AsklessError, option, warn
from askless.core.evidence import Evidence
from askless.core.loop import STOP, Trace
from askless.core.sampling import Estimate
from askless.evaluation.baselines import Baselines, Curves, as_run, trace_curves
from askless.evaluation.current_practice import Today
from askless.evaluation.fairness import Findings, findings_by_group
from askless.evaluation.orders import baseline_name
from askless.evaluation.unasked import FEWEST_ROWS, MATTERING_SHARE, unasked_cells
from askless.fitted.model import Model
from askless.tasks import metrics
from askless.tasks.class_scores import ACCURACY, RECALL
from askless.tasks.metrics import (
    EVERYTHING,
    FIXED,
    MEAN_COST,
    PRACTICE,
    RANDOM,
    REFERENCE,
    STAGED,
    Cases,
    Metric,
    Run,
    Scored,
    record,
)

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
NOTABLE_GAP_SHARE = 0.1
"""When more requests than this meet a cell that was not asked, the estimate says little about live cases."""
LADDER = (0.0, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0)
"""The multiples of the policy's mean cost at which the simple alternatives are tried."""
OVERSPENDING = 1.1
"""A mean bill that is clearly over this many times the one that was set gives a warning."""


class Alternative(NamedTuple):
    """A baseline's name and mean cost, and the policy's mean cost. Both include any error costs."""

    name: str
    cost: float
    policy_cost: float


class Decisions(NamedTuple):
    """For one answer of the model in use today: how many cases get it, and how many keep it."""

    cases: int
    kept: int
    share: Estimate


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """A model's run over recorded cases, with its metrics and baselines, each computed when first needed."""

    model: Model
    cases: Cases
    trace: Trace
    beliefs: Floats
    regions: NDArray[Any] | None
    """Each case's conformal set or interval."""
    seconds: float
    today: Today
    _runs: dict[str, Run] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, model: Model, cases: Cases, today: Today | None = None) -> "Assessment":
        today = today or Today()
        if today.threshold is not None and today.answers is None:
            # The policy estimates the imported model's chances, so they are read alike.
            model = replace(model, task=model.task.with_rule(threshold=today.threshold))
        if not len(cases):
            raise AsklessError("There are no rows to simulate. Give at least one.")
        start = time.perf_counter()
        trace, beliefs = model.replay(cases.records)
        regions = model.regions(cases.reveal(trace.asked), beliefs)
        return cls(model, cases, trace, beliefs, regions, time.perf_counter() - start, today)

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def case_by_case(self) -> "Assessment":
        """The assessment to show single cases from. It imputes nothing unless the user asked for that."""
        return self

    @cached_property
    def acquired(self) -> list[tuple[str, ...]]:
        return self._named(self.answered)

    @cached_property
    def unavailable(self) -> list[tuple[str, ...]]:
        return self._named(self.refused)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        cases = self.cases
        bills = self.trace.cost
        found: dict[str, Any] = {"n": len(self), "n_scored": int(cases.scored.sum()), "seconds": self.seconds}
        found |= record(self.estimates) | {"max_cost": float(bills.max())}
        quantiles = np.quantile(bills, QUANTILES, method="inverted_cdf", weights=cases.sampling.weights)
        found["cost_quantiles"] = dict(zip(map(str, QUANTILES), quantiles.tolist(), strict=True))
        if self.model.terms.max_rounds:
            found["mean_rounds"] = float(cases.sampling.mean(self.trace.rounds))
            found["max_rounds"] = int(self.trace.rounds.max())
        if recalls := self.recalls(self.run):
            found["classes"] = {
                label: {"n": int(self.members[label].sum())} | recall.record(RECALL.key)
                for label, recall in recalls.items()
            }
        found |= self._conformal_metrics() | self.model.task.figures(self) | self._against_today()
        return found | self._gaps_in_the_data()

    def compare(self) -> list[dict[str, Any]]:
        """Each baseline's metrics, and the policy's differences from them, as records for JSON.

        The staged order comes last, so that the others keep their places whether or not there is one.
        """
        runs = sorted(self.baselines.items(), key=lambda pair: pair[0] == STAGED)
        return [
            {"baseline": name, **record(self.estimate(run)), **record(self.gaps(run), "_gap")}
            | ({"features": self.fixed_features} if name == FIXED else {})
            for name, run in runs
        ]

    def breakdown(self, parts: Mapping[str, Bools]) -> list[dict[str, Any]]:
        findings = self.findings(parts)
        records = []
        for label, rows in parts.items():
            own = {"value": label, "n": int(rows.sum()), **record(self.estimate(self.run, rows))}
            if findings:
                own |= findings[label].share.record("finding_share")
                own |= findings[label].ratio.record("finding_ratio")
            records.append(own)
        return records

    def findings(self, parts: Mapping[str, Bools]) -> dict[str, Findings]:
        """How often each group's answer is a finding. It is empty if the task has no findings."""
        is_finding = self.model.task.findings(self.run.choices)
        return {} if is_finding is None else findings_by_group(is_finding, parts, self.cases.sampling)

    @cached_property
    def run(self) -> Run:
        return as_run(self.model, self.cases.reveal(self.trace.asked), self.beliefs)

    @cached_property
    def errors(self) -> Floats | None:
        return self.model.errors(self.cases.reveal(self.trace.asked), self.beliefs)

    @cached_property
    def estimates(self) -> dict[Metric, Estimate]:
        return self.estimate(self.run)

    @property
    def main_metric(self) -> Metric | None:
        """The measure of quality by which runs are judged; None without targets."""
        return next(
            (metric for metric in self.estimates if metric not in (MEAN_COST, metrics.MEAN_FEATURES)), None
        )

    @property
    def deciding_metric(self) -> Metric | None:
        """The total cost if the main metric is in money, like the prices, and otherwise the main metric."""
        is_money = self.main_metric and self.model.task.prices_mistakes and not self.main_metric.is_share
        return metrics.TOTAL_COST if is_money else self.main_metric

    @property
    def baselines(self) -> dict[str, Run]:
        """Each baseline's run, including current practice and the model in use if the user named them."""
        names = [*self.orders, RANDOM, EVERYTHING, *self.model.task.baselines(0)]
        if self.today.panel is not None:
            names.append(PRACTICE)
        if self.today.answers:
            names.append(REFERENCE)
        return {name: self.baseline(name) for name in names}

    @property
    def models(self) -> tuple[Model, ...]:
        """Every model that answered some of the cases."""
        return (self.model,)

    @property
    def orders(self) -> list[str]:
        """The baselines that keep to one order, the stronger first."""
        return [STAGED, FIXED] if all(model.cascade for model in self.models) else [FIXED]

    def is_itself(self, name: str) -> bool:
        """Whether the policy is that baseline."""
        return all(baseline_name(model, model.plan) == name for model in self.models)

    @property
    def rivals(self) -> dict[str, Run]:
        """The baselines to show people: all but the one that the policy itself is."""
        return {name: run for name, run in self.baselines.items() if not self.is_itself(name)}

    @cached_property
    def best_alternative(self) -> Alternative | None:
        """The staged or fixed order that competes best with the policy, or None if none does as well.

        If mistakes are priced, it is the one with the least total cost. Otherwise it is the cheapest that
        scores at least as well as the policy. It is picked on these very cases, which favours it.
        """
        metric = self.deciding_metric
        if metric is None:
            return None
        sign = 1 if metric.higher_is_better else -1
        own = self._mean_score(self.run, metric)
        found = []
        for name in self.orders:
            for run in () if self.is_itself(name) else self._ladder(name):
                score = self._mean_score(self.model.task.matched(run, self.run, self.cases), metric)
                if metric is metrics.TOTAL_COST:
                    found.append(Alternative(name, score, own))
                elif sign * score >= sign * own:
                    costs = (float(self.cases.sampling.mean(each.cost)) for each in (run, self.run))
                    found.append(Alternative(name, *costs))
                    break
        return min(found, key=lambda one: one.cost, default=None)

    def _mean_score(self, run: Run, metric: Metric) -> float:
        return self.cases.sampling.estimate_mean(self._score(run, self.cases)[metric]).value

    def _ladder(self, name: str) -> Iterator[Run]:
        """The staged or the fixed order at rising costs, around what the policy spends."""
        costs = [share * self.estimates[MEAN_COST].value for share in LADDER]
        if name == STAGED:
            return self._others.staged(costs)
        prefixes = {len(prefix): prefix for prefix in map(self._others.nearest_prefix, costs)}
        return map(self._others.fixed, prefixes.values())

    def baseline(self, name: str) -> Run:
        """One baseline, or the model in use today, without the work of the others."""
        if name == STAGED and self.is_itself(name):
            return self.run
        if name not in self._runs:
            run = self._unmatched(name)
            keeps_own = name == REFERENCE and (self.today.threshold is not None or not self.today.answers)
            self._runs[name] = run if keeps_own else self.model.task.matched(run, self.run, self.cases)
        return self._runs[name]

    def _unmatched(self, name: str) -> Run:
        """A baseline's run, before its threshold is matched to the policy's."""
        others = self._others
        runs = {
            STAGED: self._staged,
            FIXED: lambda: others.fixed(self._fixed_items),
            RANDOM: lambda: others.random(others.random_budget(self.estimates[MEAN_COST].value)),
            EVERYTHING: others.everything,
            PRACTICE: lambda: others.ordering(self.today.panel),
            REFERENCE: self._reference,
        }
        return runs[name]() if name in runs else self.model.task.baselines(len(self))[name]

    def _staged(self) -> Run:
        if self.is_itself(STAGED):
            return self.run
        return next(self._others.staged([self.estimates[MEAN_COST].value]))

    def _reference(self) -> Run:
        """The run of the model in use today, which is assumed to pay for what current practice orders."""
        if self.today.answers:
            beliefs, choices = self.today.answers
        else:
            beliefs = self._others.imported()
            choices = self.model.task.plain(self.today.threshold).choices(beliefs)
        return replace(as_run(self.model, self._practice, self.beliefs), beliefs=beliefs, choices=choices)

    @property
    def has_reference(self) -> bool:
        return bool(self.today.answers) or self.model.history.imported_trees

    @cached_property
    def _others(self) -> Baselines:
        return Baselines(self.model, self.cases)

    @cached_property
    def _fixed_items(self) -> Ints:
        return self._others.nearest_prefix(self.estimates[MEAN_COST].value)

    @property
    def fixed_features(self) -> list[str]:
        return self._others.names(self._fixed_items)

    @property
    def _practice(self) -> Evidence:
        return self.cases.reveal(self._others.practice(self.today.panel))

    @cached_property
    def practice(self) -> tuple[Estimate, Estimate]:
        """The mean bill of current practice, and the saving on it in a thousand cases, less any referrals."""
        bills = self.model.market.bill(self._practice)
        sampling = self.cases.sampling
        savings = bills - self.trace.cost - self.model.task.referral_fees(self.run.choices)
        return MEAN_COST.estimate(bills, sampling), sampling.estimate_mean(1000 * savings)

    @cached_property
    def decisions(self) -> dict[str, Decisions]:
        """Per answer of the model in use today, how the policy answers those cases."""
        if not self.has_reference or not self.model.task.labels:
            return {}
        theirs = self.baseline(REFERENCE).choices
        found = {}
        for label, (own, alike) in self.model.task.alike(theirs, self.run.choices).items():
            share = self.cases.sampling[own].estimate_share(alike[own] * 1.0)
            found[label] = Decisions(int(own.sum()), int(alike[own].sum()), share)
        return found

    def _against_today(self) -> dict[str, Any]:
        found: dict[str, Any] = self.practice[0].record("practice_cost")
        found |= self.practice[1].record("saving_per_thousand")
        if self.decisions:
            found["decisions_changed"] = sum(own.cases - own.kept for own in self.decisions.values())
            found["decisions"] = {
                label: {"n": own.cases, "kept": own.kept} | own.share.record("kept_share")
                for label, own in self.decisions.items()
            }
        return found

    @cached_property
    def curves(self) -> Curves:
        if self.main_metric is None:
            raise AsklessError("A curve of quality against cost needs targets. Simulate with y.")
        return trace_curves(self.model, self.cases, self.run, self.main_metric)

    def estimate(self, run: Run, rows: Rows = slice(None)) -> dict[Metric, Estimate]:
        """Each metric of a run, on some of the cases or on all."""
        cases = self.cases[rows]
        scores = self._score(run[rows], cases)
        return {metric: metric.estimate(each, cases.sampling) for metric, each in scores.items()}

    def gaps(self, other: Run) -> dict[Metric, Estimate]:
        """Each metric of this policy less that of another run, paired case by case."""
        ours = self._score(self.run, self.cases)
        theirs = self._score(other, self.cases)
        return {metric: metrics.paired(ours[metric], theirs[metric], self.cases.sampling) for metric in ours}

    def _score(self, run: Run, cases: Cases) -> Scored:
        spent: Scored = {MEAN_COST: run.cost, metrics.MEAN_FEATURES: run.features.astype(float)}
        return spent if cases.truth is None else spent | self.model.task.score(run, cases.truth, cases)

    @cached_property
    def members(self) -> dict[str, Bools]:
        """The cases of each true class; none unless classes were scored."""
        return {} if self.cases.truth is None else self.model.task.members(self.cases.truth)

    def recalls(self, run: Run, less: Run | None = None) -> dict[str, Estimate]:
        """The share of each class that a run recognises, or the paired difference from another run's."""
        if not self.members:
            return {}
        hits = self._score(run, self.cases)[ACCURACY]
        sampling = self.cases.sampling
        if less is None:
            return {label: sampling[own].estimate_share(hits[own]) for label, own in self.members.items()}
        theirs = self._score(less, self.cases)[ACCURACY]
        members = self.members.items()
        return {label: metrics.paired(hits[own], theirs[own], sampling[own]) for label, own in members}

    @cached_property
    def answered(self) -> Bools:
        """Per case and request, whether it came back with a value."""
        present = self.model.market.per_item(~np.isnan(self.cases.rows), np.logical_or)
        requests = self.trace.requests
        answered: Bools = (requests != STOP) & np.take_along_axis(present, requests, axis=1)
        return answered

    @property
    def refused(self) -> Bools:
        """Per case and request, whether it came back empty."""
        return np.asarray((self.trace.requests != STOP) & ~self.answered)

    @cached_property
    def caveats(self) -> list[str]:
        """Any reasons not to take the estimates at face value."""
        model = self.model
        market = self.model.market
        lines = []
        cases = self.cases
        mean = self.cases.sampling.mean
        empty_requests = market.per_item(self.trace.asked & unasked_cells(market, cases), np.logical_and)
        share = mean(empty_requests.sum(axis=1)) / (mean((self.trace.requests != STOP).sum(axis=1)) or 1)
        paid = market.paid(cases.reveal(self.trace.asked))
        cost_if_answered = float(mean(market.subset_prices(paid | empty_requests)))
        gaps_hide_cost = len(cases) < FEWEST_ROWS and cost_if_answered > (1 + MATTERING_SHARE) * mean(
            self.trace.cost
        )
        if share > NOTABLE_GAP_SHARE or gaps_hide_cost:
            lines.append(
                f"{share:.0%} of the requests met an empty cell, and were taken to be unavailable. Paying "
                f"for them would have cost {cost_if_answered:,.2f} a case. To estimate their answers, use "
                f"{option('as_live')}; if they cannot be had live either, use {option('as_recorded')}."
            )
        spent = self.estimates[MEAN_COST]
        if model.mean_cost is not None and spent.low > OVERSPENDING * model.mean_cost:
            lines.append(
                f"These cases cost {spent.value:.3g} on average, though the model was set to a mean cost of "
                f"{model.mean_cost:.3g}. To meet that, calibrate it on rows like them."
            )
        return lines + model.task.caveats(self)

    def warn_of_caveats(self) -> "Assessment":
        for line in self.caveats:
            warn(line)
        return self

    def _named(self, chosen: Bools) -> list[tuple[str, ...]]:
        names = self.model.market.names
        rows = np.where(chosen, self.trace.requests, STOP).tolist()
        return [tuple(names[item] for item in row if item != STOP) for row in rows]

    def _conformal_metrics(self) -> dict[str, Any]:
        form = self.model.task.regions
        conformal = self.model.conformal
        cases = self.cases
        if self.regions is None or form is None or conformal is None:
            return {}
        sizes = form.sizes(self.regions)
        size = float(cases.sampling.mean(sizes)) if np.isfinite(sizes).all() else None
        found = {"coverage_promised": conformal.coverage, form.size_key: size}
        if cases.truth is None:
            return found
        hits = np.where(cases.scored, form.hold(self.regions, cases.truth), np.nan)
        return found | metrics.COVERAGE.estimate(hits, cases.sampling).record(metrics.COVERAGE.key)

    def _gaps_in_the_data(self) -> dict[str, Any]:
        requests = (self.trace.requests != STOP).sum(axis=1)
        refused = self.refused.sum(axis=1)
        weights = self.cases.sampling.row_weights(len(self))
        unseen_counts = {
            column.name: int((self.cases.rows[:, index] == len(column.levels)).sum())
            for index, column in enumerate(self.model.schema.columns)
            if column.levels is not None
        }
        return {
            "requests": int(requests.sum()),
            "unavailable_share": float(weights @ refused / (weights @ requests or 1)),
            "cases_with_unavailable": int(np.count_nonzero(refused)),
            "unseen_categories": {name: count for name, count in unseen_counts.items() if count},
            "unseen_labels": self.cases.unseen,
            "respelled_labels": self.cases.respelled,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(Assessment):
    """The tests of several folds as one, in the order of the rows. `model` is that of the last."""

    folds: tuple[Assessment, ...]
    order: Ints
    """Each case's place among the folds' cases, end to end."""

    @classmethod
    def join(cls, tests: Iterable[Assessment], cases: Cases, today: Today, order: Ints) -> "Pooled":
        folds = tuple(tests)
        regions = [fold.regions for fold in folds if fold.regions is not None]
        trace = Trace.join([fold.trace for fold in folds])[order]
        beliefs = np.concatenate([fold.beliefs for fold in folds])[order]
        joined = np.concatenate(regions)[order] if regions else None
        seconds = sum(fold.seconds for fold in folds)
        return cls(folds[-1].model, cases, trace, beliefs, joined, seconds, today, folds, order)

    @cached_property
    def run(self) -> Run:
        return Run.join([fold.run for fold in self.folds])[self.order]

    @cached_property
    def errors(self) -> Floats | None:
        errors = [fold.errors for fold in self.folds if fold.errors is not None]
        return np.concatenate(errors)[self.order] if errors else None

    @property
    def models(self) -> tuple[Model, ...]:
        return tuple(fold.model for fold in self.folds)

    def _ladder(self, name: str) -> Iterator[Run]:
        """Each fold has its own orders, so only their runs at the policy's cost can be pooled."""
        return iter([self.baseline(name)])

    def _unmatched(self, name: str) -> Run:
        return Run.join([fold._unmatched(name) for fold in self.folds])[self.order]

    @property
    def fixed_features(self) -> list[str]:
        return list(dict.fromkeys(name for fold in self.folds for name in fold.fixed_features))

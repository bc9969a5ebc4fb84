"""How each task is scored.

A metric gives one score per case, whose mean is its value; NaN leaves a case out. For a metric that is no
mean, such as AUROC, the scores are its value plus each case's influence on it. So one formula gives every
interval, and the difference of two runs' scores gives a paired one. A new task needs one entry in `SCORERS`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.objectives import ErrorCosts, LogLoss
from askless.evaluation.cases import Cases
from askless.evaluation.intervals import Estimate, mean_of, share_of
from askless.fitted.task import Task


@dataclass(frozen=True, eq=False)
class Run:
    """Where one way of buying left each case."""

    cost: Floats
    features: Ints
    """How many columns were bought and came back with a value."""
    beliefs: Floats

    def __getitem__(self, cases: Ints | Bools) -> "Run":
        return Run(self.cost[cases], self.features[cases], self.beliefs[cases])

    @classmethod
    def join(cls, runs: list["Run"]) -> "Run":
        return cls(*map(np.concatenate, zip(*((r.cost, r.features, r.beliefs) for r in runs), strict=True)))


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    higher_is_better: bool = False
    is_share: bool = False
    bounds: tuple[float, float] = (0, math.inf)
    has_interval: bool = True

    def estimate(self, scores: Floats, groups: Ints | None) -> Estimate:
        found = (share_of if self.is_share else mean_of)(scores, groups)
        if not self.has_interval:
            return Estimate(found.value, math.nan, math.nan)
        return Estimate(*np.clip(found, *self.bounds).tolist())


MEAN_COST = Metric("mean_cost", "Mean cost")
MEAN_FEATURES = Metric("mean_features", "Features")
ACCURACY = Metric("accuracy", "Accuracy", higher_is_better=True, is_share=True)
RECALL = Metric("recall", "Recall", higher_is_better=True, is_share=True)
COVERAGE = Metric("coverage", "Coverage", higher_is_better=True, is_share=True)
AUROC = Metric("auroc", "AUROC", higher_is_better=True, bounds=(0, 1))
LOG_LOSS = Metric("log_loss", "Log loss")
ERROR_COST = Metric("mean_error_cost", "Error cost", bounds=(-math.inf, math.inf))
TOTAL_COST = Metric("mean_total_cost", "Total cost", bounds=(-math.inf, math.inf))
RMSE = Metric("rmse", "RMSE")
MAE = Metric("mae", "MAE")
VALUE = Metric("value", "Value", bounds=(-math.inf, math.inf))
# The direct estimate's error is mostly the outcome model's, which the spread of its scores does not show.
DIRECT_VALUE = replace(VALUE, key="value_direct", title="Value, direct", has_interval=False)
WEIGHTED_VALUE = replace(VALUE, key="value_ipw", title="Value, inverse propensity")
AGREEMENT = Metric("agreement", "Agreement", higher_is_better=True, is_share=True)

RARE_CLASS = 0.2

Scores: TypeAlias = dict[Metric, Floats]


def _classification(task: Task, run: Run, truth: Floats, _: Cases) -> Scores:
    answers, known = task.objective.answer(run.beliefs), truth.sum(axis=1) == 1
    scores: Scores = {}
    if isinstance(task.objective, ErrorCosts):
        scores[ERROR_COST] = np.where(known, task.objective.loss(run.beliefs, truth), np.nan)
        scores[TOTAL_COST] = scores[ERROR_COST] + run.cost
    scores[ACCURACY] = truth[np.arange(len(truth)), answers]
    scores[LOG_LOSS] = np.where(known, LogLoss().loss(run.beliefs, truth), np.nan)
    if len(task.labels) == 2:
        scores[AUROC] = _auroc(run.beliefs[:, 1], truth[:, 0] == 1, truth[:, 1] == 1)
        # Accuracy hardly moves when one class is rare, and would hide what is lost.
        if ERROR_COST not in scores and 0 < truth[known].sum(axis=0).min() < RARE_CLASS * known.sum():
            return {AUROC: scores[AUROC]} | scores
    return scores


def _auroc(chances: Floats, negative: Bools, positive: Bools) -> Floats:
    """DeLong's components: the share of the other class against which each case is ranked rightly."""
    scores = np.full(len(chances), np.nan)
    if not (negative.any() and positive.any()):
        return scores
    for own, other, ranked in ((positive, negative, chances), (negative, positive, -chances)):
        rivals = np.sort(ranked[other])
        beaten = np.searchsorted(rivals, ranked[own], "left") + np.searchsorted(rivals, ranked[own], "right")
        shares = beaten / (2 * len(rivals))
        scores[own] = shares.mean() + (shares - shares.mean()) * (own | other).sum() / own.sum()
    return scores


def _regression(task: Task, run: Run, truth: Floats, _: Cases) -> Scores:
    errors = np.abs(task.objective.answer(run.beliefs) - truth[:, 0])
    root = math.sqrt(mean_of(errors**2).value)
    return {RMSE: (root + errors**2 / root) / 2 if root > 0 else errors, MAE: errors}


def _decision(task: Task, run: Run, truth: Floats, cases: Cases) -> Scores:
    """Three estimates of the mean outcome under the run's choices, net of the treatments' costs."""
    found, rules = cases.counterfactuals, task.treatments
    assert found is not None
    chosen = np.arange(len(truth)), task.objective.answer(run.beliefs)
    outcomes = {
        VALUE: truth,
        DIRECT_VALUE: found.expected,
        WEIGHTED_VALUE: found.weights * found.outcome[:, None],
    }
    return {
        replace(metric, higher_is_better=not rules.lower_is_better): rules.net(each)[chosen]
        for metric, each in outcomes.items()
    }


SCORERS: dict[str, Callable[[Task, Run, Floats, Cases], Scores]] = {
    "classify": _classification,
    "regress": _regression,
    "decide": _decision,
}
"""Per kind of task. The first metric that a scorer returns is the one by which runs are judged."""


def quality(task: Task, run: Run, cases: Cases) -> Scores:
    """The task's own metrics, the main one first; none if the cases have no targets."""
    return {} if cases.truth is None else SCORERS[task.kind](task, run, cases.truth, cases)


def score(task: Task, run: Run, cases: Cases) -> Scores:
    """What was spent, and then the task's own metrics."""
    return {MEAN_COST: run.cost, MEAN_FEATURES: run.features.astype(float)} | quality(task, run, cases)


def estimates(task: Task, run: Run, cases: Cases) -> dict[Metric, Estimate]:
    return {metric: metric.estimate(each, cases.groups) for metric, each in score(task, run, cases).items()}


def hits_by_class(task: Task, run: Run, cases: Cases) -> dict[str, tuple[Floats, Ints | None]]:
    """Per true class, whether each of its cases was answered rightly, and their groups."""
    if task.kind != "classify" or cases.truth is None:
        return {}
    answers = task.objective.answer(run.beliefs)
    return {
        label: ((answers[own] == index) * 1.0, None if cases.groups is None else cases.groups[own])
        for index, (label, own) in enumerate(zip(task.labels, cases.truth.T == 1, strict=True))
    }


def record(found: dict[Metric, Estimate], suffix: str = "") -> dict[str, float | None]:
    """Estimates as the flat keys of the JSON output."""
    return {
        key: value for metric, one in found.items() for key, value in one.record(metric.key + suffix).items()
    }

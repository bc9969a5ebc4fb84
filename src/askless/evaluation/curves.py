"""Quality against cost, measured on the test cases at several levels of spending."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from askless.core import progress
from askless.core.arrays import Floats
from askless.evaluation.baselines import EVERYTHING, FIXED, RANDOM, Baselines, count_bought
from askless.evaluation.cases import Cases
from askless.evaluation.intervals import Estimate
from askless.evaluation.metrics import Metric, Run, quality
from askless.fitted.model import Model
from askless.fitted.sweeps import affordable_rows

POLICY, IN_USE = "policy", "in_use"
LEVELS = 9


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


def trace_curves(model: Model, cases: Cases, in_use: Run) -> Curves:
    """Rerun the cases that have a target; a sample of them if they are many or the policy is slow."""
    metric = next(iter(quality(model.task, in_use, cases)))
    most = min(affordable_rows(plan.policy) for plan in model.plans)
    picks = np.sort(
        np.random.default_rng(model.history.seed).permutation(np.flatnonzero(cases.scored))[:most]
    )
    cases, in_use = cases[picks], in_use[picks]

    def point(run: Run) -> Point:
        scores = quality(model.task, run, cases)[metric]
        return Point(float(run.cost.mean()), metric.estimate(scores, cases.groups))

    baselines, others = Baselines(model, cases.rows), _other_levels(model)
    points = {POLICY: [point(in_use)], IN_USE: [point(in_use)], EVERYTHING: [point(baselines.everything())]}
    with progress.task("Tracing the curves", len(others)) as advance:
        for other in others:
            points[POLICY].append(point(_run(other, cases.rows)))
            advance()
    top = max(cost for cost, _ in points[POLICY]) or points[EVERYTHING][0].mean_cost
    costs = [*np.linspace(0, top, LEVELS), *(cost for cost, _ in points[POLICY])]
    prefixes = {len(prefix): prefix for prefix in map(baselines.nearest_prefix, costs)}
    points[FIXED] = [point(baselines.fixed(prefix)) for prefix in prefixes.values()]
    points[RANDOM] = [point(baselines.random(budget)) for budget in np.linspace(0, top, LEVELS - 2)]
    return Curves(metric, {name: sorted(each) for name, each in points.items()}, len(cases))


def _other_levels(model: Model) -> list[Model]:
    """The model from buying nothing to well past what it spends now, with each level's own winner."""
    curve = model.plan.curve
    spent = curve.at_weight(model.cost_weight, curve.costs)
    top = min(model.levels[-1], max(2.5 * spent, 0.25 * model.levels[-1]))
    settings = []
    for level in np.linspace(0, top, LEVELS):
        chosen = int(model.winners[np.searchsorted(model.levels, level, side="right") - 1])
        settings.append((chosen, model.plans[chosen].curve.weight_for(level)))
    return [replace(model, chosen=chosen, cost_weight=weight) for chosen, weight in dict.fromkeys(settings)]


def _run(model: Model, rows: Floats) -> Run:
    trace, beliefs = model.replay(rows, label="")
    return Run(trace.cost, count_bought(model.market, rows, trace.asked), beliefs)

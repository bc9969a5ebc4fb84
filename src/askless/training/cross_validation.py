"""A cross-validated estimate: every row is tested once, by a model that never saw it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askless.core import progress
from askless.core.arrays import Ints
from askless.core.errors import AsklessError, warn
from askless.evaluation.as_live import AsLive
from askless.evaluation.assessment import Assessment, Pooled
from askless.evaluation.current_practice import Today
from askless.tasks.metrics import Cases
from askless.training.fit import fit_model
from askless.training.folds import assign_folds, check_enough
from askless.training.problem import Problem


class CrossValidation(NamedTuple):
    test: Assessment
    rows: Ints
    """The indices of the problem's rows that were tested."""
    policies: list[str]
    """The winner of each fit."""


def cross_validate(problem: Problem, count: int, today: Today) -> CrossValidation:
    """Repeat the whole fit, with its choice of policy and spending, for each of `count` folds.

    If the rows have times, the folds follow each other, and each is tested by a fit on all that came before.
    """
    if count < 2:
        raise AsklessError(f"The number of folds is {count}; use 2 or more.")
    if problem.imported is not None:
        warn("The tree model is not refitted. If it was trained on these rows, the estimate is too good.")
    recorded = problem.recorded
    seed = problem.settings.seed
    if problem.is_timed:
        check_enough(recorded.sampling.units(len(recorded)).max() + 1, "rows or groups", count + 1)
        places = recorded.sampling.in_time(len(recorded), np.random.default_rng(seed + 3))
        folds = np.floor(places * (count + 1)).astype(int) - 1
    else:
        folds = assign_folds(recorded.sampling, recorded.classes, count, seed + 3)
    models = []
    with progress.task("Cross-validating", count) as advance:
        for fold in range(count):
            models.append(fit_model(problem.on_rows(folds < fold if problem.is_timed else folds != fold)))
            advance()

    tested = np.flatnonzero(folds >= 0)
    cases = problem.task.cases(recorded, seed)
    cases = replace(cases, volunteered=recorded.volunteered, unavailable=recorded.unavailable)[tested]
    folds = folds[tested]
    today = today[tested]

    def test(rows: Cases) -> Assessment:
        tests = (Assessment.of(model, rows[folds == k], today[folds == k]) for k, model in enumerate(models))
        return Pooled.join(tests, rows, today, np.argsort(np.argsort(folds, kind="stable")))

    pooled = AsLive.where_needed(models[-1], cases, test, problem.settings.as_live)
    return CrossValidation(pooled, tested, [model.plan.name for model in models])

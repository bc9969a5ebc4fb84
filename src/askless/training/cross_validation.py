"""A cross-validated estimate: every row is tested once, by a model that never saw it."""

from dataclasses import replace

import numpy as np

from askless.core import progress
from askless.core.errors import AsklessError, warn
from askless.evaluation.assessment import Assessment, Pooled
from askless.evaluation.today import Today
from askless.training.fit import fit_model
from askless.training.settings import Problem
from askless.training.splits import assign_folds


def cross_validate(problem: Problem, count: int, today: Today) -> Pooled:
    """Repeat the whole fit, with its choice of policy and spending, without each of `count` folds in turn."""
    if count < 2:
        raise AsklessError(f"The number of folds is {count}; use 2 or more.")
    if problem.imported is not None:
        warn("The tree model is not refitted. If it was trained on these rows, the estimate is too good.")
    recorded, seed = problem.recorded, problem.settings.seed
    cases = replace(problem.task.cases(recorded, seed), volunteered=recorded.volunteered)
    folds = assign_folds(recorded.sampling, recorded.classes, count, seed + 3)
    tests: list[Assessment] = []
    with progress.task("Cross-validating", count) as advance:
        for fold in range(count):
            model, tested = fit_model(problem.on_rows(folds != fold)), folds == fold
            tests.append(Assessment.of(model, cases[tested], today[tested]))
            advance()
    return Pooled.join(tests, cases, today, np.argsort(np.argsort(folds, kind="stable")))

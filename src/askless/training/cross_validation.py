"""A cross-validated estimate: every row is tested once, by a model that never saw it."""

from dataclasses import replace

import numpy as np

from askless.core import progress
from askless.core.errors import AsklessError, warn
from askless.evaluation.as_live import AsLive
from askless.evaluation.assessment import Assessment, Pooled
from askless.evaluation.today import Today
from askless.tasks.metrics import Cases
from askless.training.fit import fit_model
from askless.training.folds import assign_folds
from askless.training.problem import Problem


def cross_validate(problem: Problem, count: int, today: Today) -> tuple[Assessment, list[str]]:
    """Repeat the whole fit, with its choice of policy and spending, without each of `count` folds in turn.

    Return the pooled test, and the policy that won in each fold.
    """
    if count < 2:
        raise AsklessError(f"The number of folds is {count}; use 2 or more.")
    if problem.imported is not None:
        warn("The tree model is not refitted. If it was trained on these rows, the estimate is too good.")
    recorded, seed = problem.recorded, problem.settings.seed
    cases = replace(
        problem.task.cases(recorded, seed), volunteered=recorded.volunteered, unavailable=recorded.unavailable
    )
    folds = assign_folds(recorded.sampling, recorded.classes, count, seed + 3)
    models = []
    with progress.task("Cross-validating", count) as advance:
        for fold in range(count):
            models.append(fit_model(problem.on_rows(folds != fold)))
            advance()

    def test(rows: Cases) -> Assessment:
        tests = (Assessment.of(model, rows[folds == k], today[folds == k]) for k, model in enumerate(models))
        return Pooled.join(tests, rows, today, np.argsort(np.argsort(folds, kind="stable")))

    pooled = AsLive.where_needed(models[-1], cases, test, problem.settings.as_live)
    return pooled, [model.plan.name for model in models]

"""A cross-validated estimate: every row is tested once, by a model that never saw it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core import progress
from askless.core.errors import AsklessError, warn
from askless.core.loop import Trace
from askless.evaluation.assessment import Assessment
from askless.tasks.metrics import Run
from askless.training.fit import fit_model
from askless.training.settings import Problem
from askless.training.splits import assign_folds


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Assessment):
    """The folds' simulations as one, in the order of the rows. `model` is that of the last fold."""

    fold_baselines: dict[str, Run]
    winners: tuple[str, ...]
    """The policy that each fold chose."""

    @cached_property
    def baselines(self) -> dict[str, Run]:
        return self.fold_baselines

    def baseline(self, name: str) -> Run:
        return self.fold_baselines[name]


def cross_validate(problem: Problem, count: int) -> CrossValidation:
    """Repeat the whole fit, with its choice of policy and spending, without each of `count` folds in turn."""
    if count < 2:
        raise AsklessError(f"The number of folds is {count}; use 2 or more.")
    if problem.imported is not None:
        warn("The tree model is not refitted. If it was trained on these rows, the estimate is too good.")
    recorded, seed = problem.recorded, problem.settings.seed
    cases = problem.task.cases(recorded, seed)
    folds = assign_folds(recorded.sampling, recorded.classes, count, seed + 3)
    tests: list[Assessment] = []
    with progress.task("Cross-validating", count) as advance:
        for fold in range(count):
            tests.append(Assessment.of(fit_model(problem.on_rows(folds != fold)), cases[folds == fold]))
            advance()
    back = np.argsort(np.argsort(folds, kind="stable"))
    regions = [test.regions for test in tests if test.regions is not None]
    return CrossValidation(
        tests[-1].model,
        cases,
        Trace.join([test.trace for test in tests])[back],
        np.concatenate([test.beliefs for test in tests])[back],
        np.concatenate(regions)[back] if regions else None,
        sum(test.seconds for test in tests),
        {name: Run.join([test.baselines[name] for test in tests])[back] for name in tests[0].baselines},
        tuple(test.model.plan.name for test in tests),
    )

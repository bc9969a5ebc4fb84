"""A cross-validated estimate: every row is tested once, by a model that never saw it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core import progress
from askless.core.errors import AsklessError, warn
from askless.core.loop import Trace
from askless.evaluation.assessment import Assessment
from askless.evaluation.cases import Cases
from askless.evaluation.metrics import Run
from askless.evaluation.value import with_log
from askless.training.fit import Problem, fit_model
from askless.training.splits import deal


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


def cross_validate(problem: Problem, folds: int) -> CrossValidation:
    """Repeat the whole fit, with its race and its choice of spending, without each fold in turn."""
    if folds < 2:
        raise AsklessError(f"The number of folds is {folds}; use 2 or more.")
    if problem.imported is not None:
        warn("The tree model is not refitted. If it was trained on these rows, the estimate is too good.")
    sample = problem.sample
    cases = Cases(sample.values, sample.targets, problem.groups)
    if problem.log is not None:
        treatments, seed = len(problem.task.labels), problem.settings.seed
        cases = with_log(cases, np.arange(len(sample)), sample, problem.log, treatments, seed)
    hand = deal(sample, problem.groups, folds, problem.settings.seed + 3)
    traces, beliefs, conformal, baselines, winners, seconds = [], [], [], [], [], 0.0
    with progress.task("Cross-validating", folds) as advance:
        for fold in range(folds):
            model = fit_model(problem.on_rows(np.flatnonzero(hand != fold)))
            tested = Assessment.of(model, cases[hand == fold])
            traces.append(tested.trace)
            beliefs.append(tested.beliefs)
            conformal += [] if tested.conformal is None else [tested.conformal]
            baselines.append(tested.baselines)
            winners.append(model.plan.name)
            seconds += tested.seconds
            advance()
    back, trace = np.argsort(np.argsort(hand, kind="stable")), Trace.join(traces)
    return CrossValidation(
        model,
        cases,
        Trace(trace.asked[back], trace.cost[back], trace.requests[back]),
        np.concatenate(beliefs)[back],
        np.concatenate(conformal)[back] if conformal else None,
        seconds,
        {name: Run.join([runs[name] for runs in baselines])[back] for name in baselines[0]},
        tuple(winners),
    )

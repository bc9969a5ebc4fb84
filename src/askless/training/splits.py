"""The second stage of a fit: which training rows are held out."""

import math
from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.training.settings import Problem

FEW_ROWS = 2500
"""Below this every row is held out once, in turn, and the model is then fitted on all of them."""
FOLDS = 4
MOST_HELD_OUT = 5000
MOST_FOR_COVERAGE = 2000


@dataclass(frozen=True, eq=False)
class Split:
    """Rows to learn from and rows to score on, each in random order."""

    train: Sample
    held: Sample
    truth: Floats
    """What the held-out rows are scored against."""


def check_enough(count: int, what: str, needed: int) -> None:
    if count < needed:
        found = f"n_samples={count}" if what == "rows" else count  # scikit-learn's checks expect its term
        raise AsklessError(f"There are too few {what} ({found}); at least {needed} are needed.")


def assign_folds(sampling: Sampling, strata: Ints, count: int, seed: int) -> Ints:
    """Give each row a fold, or refuse if some fold would be empty."""
    units = sampling.units(len(strata)).max() + 1
    check_enough(units, "rows" if sampling.groups is None else "groups", count)
    return sampling.assign_folds(strata, count, np.random.default_rng(seed))


def split(problem: Problem) -> list[Split]:
    """One split if rows and groups are plenty, and otherwise one for each fold."""
    recorded, seed = problem.recorded, problem.settings.seed
    units = recorded.sampling.units(len(recorded)).max() + 1
    are_few = len(recorded) < FEW_ROWS or units < FEW_ROWS / 10
    count = FOLDS if are_few else min(max(5, len(recorded) // MOST_HELD_OUT), units // 50)
    order = np.random.default_rng(seed + 1).permutation(len(recorded))
    folds = assign_folds(recorded.sampling, recorded.classes, count, seed)[order]
    return [
        Split(*problem.task.fold_targets(recorded, order[folds != fold], order[folds == fold], seed))
        for fold in range(count if are_few else 1)
    ]


def rows_for_coverage(problem: Problem) -> Bools:
    """The rows that take no part in the fit. The guarantee needs them drawn at random, not by class."""
    rows, seed = len(problem.recorded), problem.settings.seed + 2
    count = max(5, rows // MOST_FOR_COVERAGE)
    return np.equal(assign_folds(problem.recorded.sampling, np.zeros(rows, int), count, seed), 0)


def doubt(folds: int) -> float:
    """By what factor a standard error over the held-out rows falls short.

    Folds share training rows, so their losses agree more than new samples would. To the variance's
    1 / folds is therefore added the ratio of held-out to training rows.
    """
    return math.sqrt(1 + folds / (folds - 1)) if folds > 1 else 1.0

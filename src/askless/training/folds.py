"""Which training rows are held out: for comparing the candidates, and for calibrating a promise."""

import math
from dataclasses import dataclass

import numpy as np

from askless.calibration.coverage import MOST_SHARE, USUAL_SHARE
from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.training.models import Models
from askless.training.problem import Problem

FOLDS = 4
ENOUGH_HELD_OUT = 2000
"""Folds are held out in turn until this many rows have been, and at least `ENOUGH_GROUPS` groups."""
ENOUGH_GROUPS = 100
MOST_HELD_OUT = 3000
"""The most held-out rows of one fold that are scored."""
FROZEN_ROWS = 1000
"""The most rows that are scored with a fixed tree model, which is slow as it samples for each answer."""
LEAST_SHARE_TO_REFIT = 0.1
"""If a smaller share of the rows is held out, the models of the one fold are final."""
MOST_FOR_COVERAGE = 2000
"""About how many rows of a large table are kept back to calibrate a coverage."""
FEWEST_LATEST = 200


@dataclass(frozen=True, eq=False)
class Fold:
    """Models of some of the rows, and the other rows, in random order."""

    models: Models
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


def make_folds(problem: Problem) -> list[Fold]:
    """Split the rows, and return just enough folds to hold out enough rows: all four of a small table."""
    recorded = problem.recorded
    settings = problem.settings
    units = recorded.sampling.units(len(recorded)).max() + 1
    is_imported = problem.imported is not None
    enough, most = (FROZEN_ROWS, FROZEN_ROWS) if is_imported else (ENOUGH_HELD_OUT, MOST_HELD_OUT)
    fold_count = max(FOLDS, min(len(recorded) // most, units // ENOUGH_GROUPS))
    wanted_share = max(enough / len(recorded), ENOUGH_GROUPS / units)
    folds_used = min(fold_count, math.ceil(wanted_share * fold_count - 1e-9))
    # A user's own trees gain nothing from the held-out rows.
    is_final = (
        folds_used == 1 and (is_imported or 1 / fold_count < LEAST_SHARE_TO_REFIT) and not problem.is_timed
    )
    order = np.random.default_rng(settings.seed + 1).permutation(len(recorded))
    fold_of = assign_folds(recorded.sampling, recorded.classes, fold_count, settings.seed)[order]

    def fold(number: int) -> Fold:
        learning = order[fold_of != number]
        held_out = order[fold_of == number]
        train, held, truth = problem.task.fold_targets(recorded, learning, held_out, settings.seed)
        models = Models(problem, train, is_final)
        return Fold(models, problem.as_live(held[:MOST_HELD_OUT]), truth[:MOST_HELD_OUT])

    return [fold(number) for number in range(folds_used)]


def rows_kept_back(problem: Problem, share_needed: float) -> Bools:
    """Mark the rows to keep for calibration: the latest if rows have times, or else a random sample.

    Their share is `share_needed`, held between a fifth and a half. If that is 0, the share is at most a
    fifth.
    """
    sampling = problem.recorded.sampling
    rows = len(problem.recorded)
    seed = problem.settings.seed + 2
    if problem.is_timed:
        share = (
            np.clip(share_needed, USUAL_SHARE, MOST_SHARE)
            if share_needed
            else 1 / max(5, rows // MOST_FOR_COVERAGE)
        )
        return np.asarray(sampling.in_time(rows, np.random.default_rng(seed)) >= 1 - share)
    if not share_needed:
        count = max(5, rows // MOST_FOR_COVERAGE)
        return np.equal(assign_folds(sampling, np.zeros(rows, int), count, seed), 0)
    units = sampling.units(rows)
    count = math.ceil(np.clip(share_needed, USUAL_SHARE, MOST_SHARE) * (units.max() + 1))
    return np.asarray(np.random.default_rng(seed).permutation(units.max() + 1)[units] < count)


def latest_rows(problem: Problem) -> Sample:
    """The latest quarter of the rows, or more if that is few, in random order."""
    rows = problem.learned[1]
    rng = np.random.default_rng(problem.settings.seed + 2)
    share = max(0.25, FEWEST_LATEST / len(rows))
    return rows[
        rng.permutation(np.flatnonzero(problem.recorded.sampling.in_time(len(rows), rng) >= 1 - share))
    ]


def error_factor(folds: int) -> float:
    """The factor that widens a standard error computed over the held-out rows of several folds.

    Folds share training rows, so their losses agree more than new samples would. The variance of the mean is
    therefore taken as proportional to 1 / folds plus the ratio of held-out to training rows, not 1 / folds
    alone.
    """
    return math.sqrt(1 + folds / (FOLDS - 1)) if folds > 1 else 1.0

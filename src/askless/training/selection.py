"""Choose among the candidates by their held-out losses, allowing for noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.sampling import Sampling
from askless.fitted.model import CandidateScore
from askless.training.folds import error_factor
from askless.training.trials import Levels, Trial

TIE = 0.5
"""Within this many paired standard errors of the best, the earlier candidate wins."""
TRIFLING_GAIN = 0.01
"""The default spending does not pay for this last share of the possible gain, however certain it is."""
CAP_REACH = 1.5
"""The winner at the highest cap tried also serves caps up to this many times as high.

A staged policy buys whole stages, so under such a cap it may leave much of the room unused.
"""
MOST_GAIN_FORGONE = 0.03
"""Where targets are estimates, the default spending gives up at most this share of the modelled gain."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The index of the winning candidate at each level, taken as a mean cost and as a cap."""

    by_mean_cost: Ints
    by_cap: Ints
    level: int
    """The index of the level of mean cost to use if the user sets none."""


def select(levels: Levels, trials: list[Trial]) -> Selection:
    """Pick the winner at each level, and the default level.

    Those that can win must come first in `trials`.
    """
    trials = [trial for trial in trials if trial.candidate.can_win]
    sampling = trials[0].sampling
    by_mean_cost = winners(np.array([trial.row_losses for trial in trials]), sampling)
    by_cap = by_mean_cost.copy()
    if len(levels.caps):
        # A level takes the winner of the nearest cap at or below it. A level under all caps, or far above
        # them, keeps its winner by mean cost.
        of_caps = winners(np.array([trial.capped_row_losses for trial in trials]), sampling)
        is_covered = (levels.caps[0] <= levels.mean_costs) & (levels.mean_costs < CAP_REACH * levels.caps[-1])
        is_covered[-1] = False  # the last level is no cap at all
        below = np.searchsorted(levels.caps, levels.mean_costs[is_covered], side="right") - 1
        by_cap[is_covered] = of_caps[below]

    def of_winners(arrays: Sequence[Floats]) -> Floats:
        return np.array([arrays[winner][level] for level, winner in enumerate(by_mean_cost)])

    modelled = [trial.modelled for trial in trials if trial.modelled is not None]
    level = cheapest_within_noise(
        of_winners([trial.costs for trial in trials]),
        of_winners([trial.row_losses for trial in trials]),
        sampling,
        error_factor(len(trials[0].folds)),
        of_winners(modelled) if modelled else None,
    )
    return Selection(by_mean_cost, by_cap, level)


def candidate_scores(trials: Sequence[Trial], winner: Trial, level: int) -> tuple[CandidateScore, ...]:
    """The winner, and then every other candidate beside it, at one level of mean cost."""

    def at_level(values: Floats | None) -> float | None:
        return None if values is None else float(values[level])

    def score(trial: Trial) -> CandidateScore:
        gap, error = paired(trial.row_losses[level], winner.row_losses[level], trial.sampling)
        return CandidateScore(
            trial.candidate.name,
            mean_cost=float(trial.costs[level]),
            loss=float(trial.losses[level]),
            accuracy=at_level(trial.accuracies),
            behind=float(gap),
            error=float(error) * error_factor(len(trial.folds)),
            score=at_level(trial.scores),
            work=at_level(trial.work),
        )

    return tuple(map(score, sorted(trials, key=lambda trial: trial is not winner)))


def winners(losses: Floats, sampling: Sampling) -> Ints:
    """Per level, the first candidate that ties with the best. `losses` is (candidates, levels, rows)."""
    best = sampling.mean(losses, axis=2).argmin(axis=0)
    gaps, errors = paired(losses, losses[best, np.arange(len(best))], sampling)
    return np.asarray((gaps <= TIE * errors).argmax(axis=0))


def paired(losses: Floats, reference: Floats, sampling: Sampling) -> tuple[Floats, Floats]:
    """How much more than the reference each set of row losses loses, and the standard error of that."""
    gaps = losses - reference
    if not gaps.size:
        return np.zeros(gaps.shape[:-1]), np.zeros(gaps.shape[:-1])
    return sampling.mean(gaps, axis=-1), np.nan_to_num(sampling.error(gaps))


def cheapest_within_noise(
    costs: Floats, losses: Floats, sampling: Sampling, widening: float, modelled: Floats | None = None
) -> int:
    """The cheapest of some settings that is within two standard errors of the best.

    `losses` is (settings, rows), and `widening` scales the errors. `modelled` is a steadier mean loss for
    each setting, if there is one.
    """
    best = sampling.mean(losses, axis=1).argmin()
    gaps, errors = paired(losses, losses[best], sampling)
    error_of_best = np.nan_to_num(sampling.error(losses[best]))
    # Buying nothing fits nothing, so folds that share their training rows add nothing to its standard error.
    buys = costs > costs.min()
    # An erratic setting has a large paired error, which is no reason to think it as good as the best.
    noise = 2 * np.minimum(np.where(buys, widening, 1.0) * errors, error_of_best)
    # Settings that barely differ have tiny paired errors, and one of many will beat those by luck.
    trifle = max(0.2 * error_of_best, TRIFLING_GAIN * gaps[costs.argmin()])
    close = gaps <= np.maximum(noise, trifle)
    # Otherwise an erratic candidate would pass where a steadier and better one fails.
    close = (gaps <= gaps[close].max()) & (close | buys)
    if modelled is not None and not close[costs.argmin()]:
        # Logged outcomes show that buying pays, but they are noisy enough to hide a tenth of the gain.
        shortfalls = modelled - modelled[best]
        close &= shortfalls <= MOST_GAIN_FORGONE * abs(shortfalls[costs.argmin()])
    return int(np.where(close, costs, np.inf).argmin())

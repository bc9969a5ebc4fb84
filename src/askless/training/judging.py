"""Compare candidates on the same held-out rows, allowing for noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats, Ints, group_sums
from askless.core.objectives import LogLoss, Objective, SquaredError
from askless.fitted.model import Standing
from askless.fitted.spending import Curve, between

LEVELS = 60
MOST_GAIN_FORGONE = 0.03


def race_loss(objective: Objective, beliefs: Floats, targets: Floats) -> Floats:
    """The objective's loss; but for plain classification, the mean of the error and the Brier score.

    That ranks policies as accuracy does, with less noise, and no single row can decide it as under log loss.
    """
    if not isinstance(objective, LogLoss):
        return objective.loss(beliefs, targets)
    wrong = beliefs.argmax(axis=-1) != targets.argmax(axis=-1)
    mixed: Floats = (wrong + SquaredError().loss(beliefs, targets)) / 2
    return mixed


@dataclass(frozen=True, eq=False)
class Result:
    """A candidate's run over the held-out rows. Arrays have the points of the curve on their first axis."""

    name: str
    curve: Curve
    row_losses: Floats
    """The race's loss per point and row, or per point and group."""
    losses: Floats
    """The objective's mean loss."""
    accuracies: Floats | None
    blend: tuple[Floats, Floats] | None
    modelled: Floats | None = None
    """For treatments: the mean regret by the outcome model, which is far steadier than the rows' own."""

    def at(self, mean_cost: float, values: Floats) -> Floats:
        return between(values, self.curve.position(mean_cost))

    def along(self, curve: Curve) -> "Result":
        """The same results, read off at the costs of another curve."""
        known = np.maximum.accumulate(self.curve.costs)
        positions = np.interp(curve.costs, known, np.arange(len(known)))
        accuracies, modelled = (
            None if values is None else between(values, positions)
            for values in (self.accuracies, self.modelled)
        )
        row_losses, losses = between(self.row_losses, positions), between(self.losses, positions)
        return Result(self.name, curve, row_losses, losses, accuracies, self.blend, modelled)


def by_group(losses: Floats, groups: Ints) -> Floats:
    """One loss per group, with the rows' mean. Near copies must not count as separate evidence."""
    sums = group_sums(losses, groups)
    return sums * (len(sums.T) / len(groups))


def paired(losses: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """How much more than the reference each set of row losses loses, and the standard error of that."""
    gaps = losses - reference
    return gaps.mean(axis=-1), gaps.std(axis=-1) / np.sqrt(gaps.shape[-1])


def spending_levels(results: Sequence[Result], mean_cost: float | None) -> Floats:
    """Mean costs at which to name a winner. The last is enough for any candidate to spend all it would."""
    ceilings = np.concatenate([result.curve.costs + result.curve.cost_errors for result in results])
    positive = ceilings[ceilings > 0]
    rising = np.geomspace(positive.min(), positive.max(), LEVELS) if len(positive) else positive
    return np.unique([0.0, *rising, *([] if mean_cost is None else [mean_cost])])


def _behind_best(results: Sequence[Result], level: float) -> tuple[Floats, Floats]:
    losses = np.stack([result.at(level, result.row_losses) for result in results])
    return paired(losses, losses[losses.mean(axis=1).argmin()])


def winners(results: Sequence[Result], levels: Floats) -> Ints:
    """Per level, the first (so simplest) candidate that is within one standard error of the best."""
    return np.array([np.argmax(np.less_equal(*_behind_best(results, level))) for level in levels])


def still_in_reach(results: Sequence[Result], levels: Floats) -> list[bool]:
    """Whether each candidate is within two standard errors of the best at a fair share of the levels."""
    close = np.array([gap <= 2 * error for gap, error in (_behind_best(results, level) for level in levels)])
    contested = close[~close.all(axis=1)]
    leaders = winners(results, levels)
    return [
        index in leaders or not len(contested) or contested[:, index].mean() >= 0.25
        for index in range(len(results))
    ]


def cheapest_within_noise(results: Sequence[Result]) -> tuple[int, float]:
    """The candidate and mean cost of the cheapest setting within two paired standard errors of the best."""
    stops = [result.curve.stops() for result in results]

    def at_stops(values: Sequence[Floats]) -> Floats:
        return np.concatenate(list(map(between, values, stops)))

    losses, costs = at_stops([r.row_losses for r in results]), at_stops([r.curve.costs for r in results])
    gap, error = paired(losses, losses[losses.mean(axis=1).argmin()])
    # Settings that barely differ have tiny paired errors, and one of many will beat those by luck.
    floor = 0.2 * losses[gap.argmin()].std() / np.sqrt(losses.shape[1])
    close = gap <= np.maximum(2 * error, floor)
    modelled = [result.modelled for result in results if result.modelled is not None]
    if modelled and not close[costs.argmin()]:
        # Logged outcomes show that buying pays, but they are noisy enough to hide a tenth of the gain.
        regrets = at_stops(modelled)
        shortfall = regrets - regrets[gap.argmin()]
        close &= shortfall <= MOST_GAIN_FORGONE * abs(shortfall[costs.argmin()])
    point = np.where(close, costs, np.inf).argmin()
    owners = np.repeat(np.arange(len(results)), list(map(len, stops)))
    return int(owners[point]), float(costs[point])


def standings(results: Sequence[Result], winner: Result, level: float) -> tuple[Standing, ...]:
    """Every candidate beside the winner, at one mean cost."""

    def standing(result: Result) -> Standing:
        gap, error = paired(result.at(level, result.row_losses), winner.at(level, winner.row_losses))
        accuracy = None if result.accuracies is None else float(result.at(level, result.accuracies))
        cost, loss = (float(result.at(level, values)) for values in (result.curve.costs, result.losses))
        return Standing(result.name, cost, loss, accuracy, float(gap), float(error))

    return tuple(map(standing, sorted(results, key=lambda result: result is not winner)))

"""The sixth stage of a fit: score each candidate on the same held-out rows, and choose allowing for noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.evidence import Evidence
from askless.core.parallel import chunks, thread_map
from askless.core.protocols import Policy, Predictor
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.fitted.model import CandidateScore
from askless.fitted.spending import Curve, Sweeper, affordable_rows, between, measure_spending
from askless.models.blend import Blend, fit_blend
from askless.models.gaussians import inflation_for
from askless.models.trees.frozen import FrozenModel
from askless.policies.protocol import Protocols
from askless.tasks.several import Several
from askless.training.candidates import BASELINE, PRECISION, PROTOCOL
from askless.training.predictors import BaseModels, Experts, Usage
from askless.training.settings import Problem
from askless.training.splits import doubt

POINTS = 24
BLEND_CASES = 30_000
MOST_SLACK = 0.08
LEVELS = 60
MOST_GAIN_FORGONE = 0.03


@dataclass(frozen=True, eq=False)
class Fold:
    """Policies, the models that they are built on, and the rows on which they are scored."""

    models: BaseModels
    policies: dict[str, Policy]
    held: Sample
    truth: Floats

    def sweeper(self, problem: Problem, name: str) -> Sweeper:
        held = self.held
        return Sweeper(
            self.policies[name], problem.market, held.values, problem.terms.max_cost, held.volunteered
        )

    def useful_weights(self, problem: Problem, name: str) -> Floats:
        points = round(POINTS * np.clip(problem.settings.effort**0.5, 1 / 3, 1))
        return self.sweeper(problem, name).useful_weights(points, problem.settings.spending.mean_cost)

    def usage(self, weights: Mapping[str, Floats]) -> Usage:
        """A protocol gives its own answers, so predictors need not learn where it stops."""
        return [
            (self.policies[name], weights[name])
            for name in weights
            if name in self.policies.keys() - {PROTOCOL}
        ]


@dataclass(frozen=True, eq=False)
class Result:
    """A candidate's run over the held-out rows. Arrays have the points of the curve on their first axis."""

    name: str
    curve: Curve
    row_losses: Floats
    """The task's selection loss, per point and row."""
    sampling: Sampling
    objective_losses: Floats
    """The objective's loss, likewise."""
    accuracies: Floats | None = None
    modelled: Floats | None = None
    """Where targets are estimates: the mean loss against those, which is far steadier than the rows' own."""
    blend: tuple[Floats, Floats] | None = None
    """The weight of each expert, and the offset."""
    doubt: float = 1.0
    """By how much standard errors that are taken over the rows fall short."""
    inflation: tuple[float, ...] = ()
    """As in a `Plan`."""

    @property
    def losses(self) -> Floats:
        return self.sampling.mean(self.objective_losses, axis=1)

    def at(self, mean_cost: float, values: Floats) -> Floats:
        return between(values, self.curve.position(mean_cost))

    def along(self, curve: Curve) -> "Result":
        """The same results, read off at the costs of another curve."""
        known = np.maximum.accumulate(self.curve.costs)
        positions = np.interp(curve.costs, known, np.arange(len(known)))
        arrays = {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        moved: dict[str, Any] = {name: between(array, positions) for name, array in arrays.items()}
        return replace(self, curve=curve, **moved)

    def predictor(self, experts: Experts, classify: bool) -> Predictor:
        if self.name == PRECISION and experts.gaussians:
            return experts.gaussians
        return Blend.of(experts.predictors, *self.blend, classify) if self.blend else experts.predictors[0]


def first_rows(folds: list[Fold], rows: int) -> list[Fold]:
    """Keep an equal share of `rows` held-out rows in each fold."""
    each = math.ceil(rows / len(folds))
    return [replace(fold, held=fold.held[:each], truth=fold.truth[:each]) for fold in folds]


def score_candidate(
    problem: Problem,
    folds: list[Fold],
    experts: list[Experts],
    name: str,
    weights: Floats,
    is_rough: bool = False,
) -> Result:
    """Run a candidate at the cost `weights`, and unless a rough curve will do, at finer ones."""
    sweepers, label = [fold.sweeper(problem, name) for fold in folds], f"Trying {name} on held-out rows"
    sampling = Sampling.join([fold.held.sampling for fold in folds])
    mean_cost = None if is_rough else problem.settings.spending.mean_cost
    curve, sweeps = measure_spending(sweepers, sampling, weights, mean_cost, label, is_rough)
    return _score(problem, folds, experts, name, curve, [sweep.asked for sweep in sweeps])


def score_all_features(problem: Problem, folds: list[Fold], experts: list[Experts]) -> Result:
    """As if each row had bought all that it may."""
    allowed = problem.market.columns_of(~problem.market.forbidden)
    asked = [np.tile(allowed, (1, len(fold.held), 1)) for fold in folds]
    one_point = Curve.of(np.zeros(1), np.zeros((1, 1)), Sampling())
    return _score(problem, folds, experts, "all features", one_point, asked)


def _score(
    problem: Problem, folds: list[Fold], experts: list[Experts], name: str, curve: Curve, asked: list[Bools]
) -> Result:
    """Score what was asked at each point, with the best blend of each fold's own experts."""
    task, settings = problem.task, problem.settings
    held, truth = Sample.join([fold.held for fold in folds]), np.vstack([fold.truth for fold in folds])
    if name == PRECISION:  # it answers by the model whose errors it buys down
        experts = [
            Experts((own.gaussians,), None, own.gaussians) if own.gaussians else own for own in experts
        ]
    of_folds = [
        _leaf_beliefs(problem, policy, fold.held, cells, curve)
        if isinstance(policy := fold.policies.get(name), Protocols)
        else _opinions(own, fold.held, cells, settings.effort)
        for own, fold, cells in zip(experts, folds, asked, strict=True)
    ]
    opinions = np.concatenate(of_folds, axis=2)
    beliefs, blend = opinions[0], None
    is_exact = experts[0].predictors == (experts[0].gaussians,)
    if name != PROTOCOL and not is_exact and (not settings.uses_frozen_model or settings.options.recalibrate):
        blend = _fit_blend(opinions, held)
        if isinstance(task, Several) and experts[0].predictors[-1] is experts[0].gaussians:
            # Only the Gaussians count an answered item exactly, so they alone give the scales.
            is_sum, last = task.sums(len(held.n_codes))[0].any(axis=0), np.eye(len(opinions))[:, -1:]
            blend = np.where(is_sum, last, blend[0][:, None]), blend[1] * ~is_sum
        beliefs = Blend((), *blend, held.classify).combine(opinions)
    mean = partial(held.sampling.mean, axis=1)
    hits = task.hits(beliefs, truth)
    return Result(
        name,
        curve,
        task.selection_loss(beliefs, truth),
        held.sampling,
        task.objective.loss(beliefs, truth),
        accuracies=None if hits is None else mean(hits),
        modelled=mean(task.objective.loss(beliefs, held.targets)) if task.targets_are_estimates else None,
        blend=blend,
        doubt=doubt(len(folds)),
        inflation=() if is_exact else _inflation(folds, asked, beliefs, name == PROTOCOL),
    )


def _inflation(folds: list[Fold], asked: list[Bools], beliefs: Floats, is_coarse: bool) -> tuple[float, ...]:
    """What fits the standard errors of the Gaussians, if there are any, to beliefs that are not theirs."""
    misses, errors, start = [], [], 0
    for fold, cells in zip(folds, asked, strict=True):
        if fold.models.gaussians is None:
            return ()
        row = np.arange(4 * len(fold.held))
        point, row, model = row % len(cells), row // 4, fold.models.gaussians()
        stated, start = beliefs[point, start + row], start + len(fold.held)
        moments = model.moments(Evidence.reveal(fold.held.values[row], cells[point, row]))
        misses.append(stated - fold.truth[row])
        errors.append(model.errors(moments, stated if is_coarse else None))
    return tuple(inflation_for(np.vstack(misses), np.vstack(errors)).tolist())


def _leaf_beliefs(problem: Problem, policy: Protocols, held: Sample, asked: Bools, curve: Curve) -> Floats:
    """In the shape of `_opinions`."""
    in_use = [policy.at(weight, problem.market, problem.terms.max_cost) for weight in curve.weights]
    pairs = zip(in_use, asked, strict=True)
    return np.array([[protocol.predict(Evidence.reveal(held.values, cells)) for protocol, cells in pairs]])


def _fit_blend(opinions: Floats, held: Sample) -> tuple[Floats, Floats]:
    """On an even spread of the points and rows."""
    points, rows = opinions.shape[1:3]
    stride = 1 + points * rows // BLEND_CASES
    point, row = np.nonzero(np.add.outer(np.arange(points), np.arange(rows)) % stride == 0)
    weights = held.sampling[row].weights
    return fit_blend(opinions[:, point, row], held.targets[row], held.classify, rows, weights)


def _opinions(experts: Experts, held: Sample, asked: Bools, effort: float) -> Floats:
    """Each expert's belief where each row stopped at each point: (experts, points, rows, outputs)."""
    quick = [one.rough(effort) if isinstance(one, FrozenModel) else one for one in experts.predictors]

    def of_rows(part: slice) -> Floats:
        cells = asked[:, part]
        moved = np.ones(cells.shape[:2], dtype=bool)
        moved[1:] = (cells[1:] != cells[:-1]).any(axis=2)
        evidence = Evidence.reveal(held.values[part][np.nonzero(moved)[1]], cells[moved])
        numbers = moved.cumsum().reshape(moved.shape) - 1
        latest = np.maximum.accumulate(np.where(moved, numbers, 0), axis=0)
        return np.stack([expert.predict(evidence)[latest] for expert in quick])

    return np.concatenate(thread_map(of_rows, chunks(len(held), 128)), axis=2)


def as_refitted(problem: Problem, result: Result, on_all_rows: Fold) -> Result:
    """After cross-fitting: what the candidate spends when fitted on all rows, and the folds' losses there."""
    name, before, mean_cost = result.name, result.curve, problem.settings.spending.mean_cost
    rows = min(1000, affordable_rows(on_all_rows.policies[name], problem.settings.effort))
    (fold,) = first_rows([on_all_rows], rows)
    # Its cost leaps at other weights than those of the folds did.
    # A fixed order can stop at every length, and costs next to nothing to sweep.
    weights = fold.sweeper(problem, name).useful_weights(POINTS * (8 if name == BASELINE else 1), mean_cost)
    own, _ = measure_spending([fold.sweeper(problem, name)], fold.held.sampling, weights, mean_cost, "")
    # A policy may stop sooner on its own training rows than on new ones.
    alike = sum(own.at_weight(weight, own.costs) for weight in before.weights)
    slack = (
        0.0
        if name in (BASELINE, PROTOCOL) or not alike
        else np.clip(before.costs.sum() / alike - 1, 0, MOST_SLACK)
    )
    costs = own.costs + slack * (own.costs - own.costs[0])
    most = min(problem.terms.max_cost, problem.market.full_price)
    return result.along(replace(own, costs=np.minimum(costs, most)))


@dataclass(frozen=True, eq=False)
class Choice:
    """Rising mean costs, and the name of the candidate that wins at each."""

    levels: Floats
    winners: list[str]


def choose(results: Sequence[Result], mean_cost: float | None) -> Choice:
    """At each level, the first (so simplest) candidate that is within one standard error of the best."""
    ceilings = np.concatenate([result.curve.costs + result.curve.cost_errors for result in results])
    positive = ceilings[ceilings > 0]
    # The last level is enough for any candidate to spend all it would.
    rising = np.geomspace(positive.min(), positive.max(), LEVELS) if len(positive) else positive
    levels = np.unique([0.0, *rising, *([] if mean_cost is None else [mean_cost])])
    # A protocol errs on other rows than the rest do, so its wide paired error would excuse too much.
    errors = np.array([0.0 if result.name == PROTOCOL else 1.0 for result in results])
    return Choice(levels, [results[int(_within(errors, results, level).argmax())].name for level in levels])


def still_in_reach(results: Sequence[Result], mean_cost: float | None) -> list[str]:
    """Those that win somewhere, or are within two standard errors of the best at a fair share of levels."""
    choice = choose(results, mean_cost)
    close = np.array([_within(2, results, level) for level in choice.levels])
    contested = close[~close.all(axis=1)]
    shares = contested.mean(axis=0) if len(contested) else np.ones(len(results))
    pairs = zip(results, shares, strict=True)
    return [result.name for result, share in pairs if share >= 0.25 or result.name in choice.winners]


def _within(errors: float | Floats, results: Sequence[Result], level: float) -> Bools:
    """As few cases may get wrong answers, the chances given to all must not be clearly worse either."""
    sampling, doubt = results[0].sampling, results[0].doubt
    losses = np.stack([result.at(level, result.row_losses) for result in results])
    finer = np.stack([result.at(level, result.objective_losses) for result in results])
    best = sampling.mean(losses, axis=1).argmin()
    (gap, error), (fine_gap, fine_error) = (paired(own, own[best], sampling) for own in (losses, finer))
    return (gap <= errors * doubt * error) & (fine_gap <= (errors + 1) * doubt * fine_error)


def _behind_best(losses: Floats, sampling: Sampling) -> tuple[Floats, Floats]:
    return paired(losses, losses[sampling.mean(losses, axis=1).argmin()], sampling)


def paired(losses: Floats, reference: Floats, sampling: Sampling) -> tuple[Floats, Floats]:
    """How much more than the reference each set of row losses loses, and the standard error of that."""
    gaps = losses - reference
    return sampling.mean(gaps, axis=-1), np.nan_to_num(sampling.error(gaps))


def cheapest_within_noise(results: Sequence[Result]) -> tuple[int, float]:
    """The candidate and mean cost of the cheapest setting within two paired standard errors of the best."""
    stops = [result.curve.stops() for result in results]

    def at_stops(values: Sequence[Floats]) -> Floats:
        return np.concatenate(list(map(between, values, stops)))

    losses, costs = at_stops([r.row_losses for r in results]), at_stops([r.curve.costs for r in results])
    gap, error = _behind_best(losses, results[0].sampling)
    # Settings that barely differ have tiny paired errors, and one of many will beat those by luck.
    floor = 0.2 * np.nan_to_num(results[0].sampling.error(losses[gap.argmin()]))
    # Buying nothing fits nothing, so folds that share their training rows add no doubt about it.
    doubts = np.where(costs > costs.min(), results[0].doubt, 1.0)
    close = gap <= np.maximum(2 * doubts * error, floor)
    # Otherwise an erratic candidate would pass where a steadier and better one fails.
    close = (gap <= gap[close].max()) & (close | (costs > costs.min()))
    modelled = [result.modelled for result in results if result.modelled is not None]
    if modelled and not close[costs.argmin()]:
        # Logged outcomes show that buying pays, but they are noisy enough to hide a tenth of the gain.
        regrets = at_stops(modelled)
        shortfall = regrets - regrets[gap.argmin()]
        close &= shortfall <= MOST_GAIN_FORGONE * abs(shortfall[costs.argmin()])
    point = np.where(close, costs, np.inf).argmin()
    owners = np.repeat(np.arange(len(results)), list(map(len, stops)))
    return int(owners[point]), float(costs[point])


def candidate_scores(results: Sequence[Result], winner: Result, level: float) -> tuple[CandidateScore, ...]:
    """The winner, and then every other candidate beside it, at one mean cost."""

    def score(result: Result) -> CandidateScore:
        at = partial(result.at, level)
        gap, error = paired(at(result.row_losses), winner.at(level, winner.row_losses), result.sampling)
        accuracy = None if result.accuracies is None else float(at(result.accuracies))
        cost, loss = float(at(result.curve.costs)), float(at(result.losses))
        return CandidateScore(result.name, cost, loss, accuracy, float(gap), float(error) * result.doubt)

    return tuple(map(score, sorted(results, key=lambda result: result is not winner)))

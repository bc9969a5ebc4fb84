"""Fit the candidates, run them on held-out rows, and keep the best for each spending level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.evidence import Evidence
from askless.core.objectives import Regret
from askless.core.parallel import chunks, thread_map
from askless.core.protocols import Policy, Predictor, work_of
from askless.core.sample import Sample
from askless.fitting import judging
from askless.fitting.judging import Result
from askless.fitting.recipes import BASELINE, build, entrants
from askless.fitting.splits import MOST_HELD_OUT, split
from askless.fitting.workshop import Brief, Workshop
from askless.model.model import Plan
from askless.model.spending import Curve
from askless.model.sweeps import MOST_STEP_WORK, Sweep, Sweeper, affordable_rows, finer_weights
from askless.predictors.blend import Blend, fit_blend
from askless.predictors.frozen import FrozenModel

POINTS = 24
HEAT_ROWS = 600
FROZEN_ROWS = 1000
"""A frozen model samples for each answer, which is dearer than its policy's step."""
MOST_SLACK = 0.08
BLEND_CASES = 30_000
Divide = Callable[[Ints, Ints], tuple[Sample, Sample, Floats]]
"""From the indices of training and held-out rows to those rows, and what the held-out ones are judged by."""


@dataclass(frozen=True, eq=False)
class Outcome:
    plans: dict[str, Plan]
    """The winners, and the baseline."""
    complete: Predictor
    results: list[Result]
    """Of the candidates that ran to the end."""
    baseline: Result
    levels: Floats
    winners: list[str]
    dropped: dict[str, str]
    held_out_rows: int
    folds: int


@dataclass(frozen=True, eq=False)
class _Fold:
    shop: Workshop
    held: Sample
    truth: Floats
    groups: Ints | None = None


def race(brief: Brief, sample: Sample, groups: Ints | None, divide: Divide | None = None) -> Outcome:
    """Race the policy's candidates. Without `divide`, held-out rows are judged by their own targets."""
    divide = divide or (lambda train, held: (sample[train], sample[held], sample.targets[held]))
    folds = []
    for train_rows, held_rows in split(sample, groups, brief.settings.seed):
        train, held, truth = divide(train_rows, held_rows)
        shop = Workshop(brief, train, held[:MOST_HELD_OUT], _part(groups, train_rows))
        folds.append(_Fold(shop, held, truth, _part(groups, held_rows)))
    names = entrants(brief)
    _build_all([fold.shop for fold in folds], _with_baseline(names))
    names, dropped = _drop_slow(folds[0].shop, names)
    weights = {
        name: _sweeper(folds[0], name).useful_weights(POINTS, brief.settings.spending.mean_cost)
        for name in _with_baseline(names)
    }
    if len(names) > 2:
        losers = _heat(folds, {name: weights[name] for name in names})
        dropped |= dict.fromkeys(losers, "clearly behind on the first held-out rows")
        names = [name for name in names if name not in losers]

    running = _with_baseline(names)
    folds = _cut(folds, min(affordable_rows(build(n, folds[0].shop), brief.settings.effort) for n in running))
    folds = _cut(folds, FROZEN_ROWS) if brief.settings.uses_frozen_model else folds
    experts = thread_map(lambda fold: fold.shop.experts(_visitors(fold.shop, running, weights)), folds)
    finals = {
        name: _judge(name, folds, _sweep(name, folds, weights[name], True), experts) for name in running
    }
    results = [finals[name] for name in names]
    levels = judging.spending_levels(results, brief.settings.spending.mean_cost)
    winners = [names[index] for index in judging.winners(results, levels)]

    kept = [finals[name] for name in running if name in winners or name == BASELINE]
    if len(folds) == 1:
        shop = folds[0].shop
        answerers = shop.final_experts(_visitors(shop, running, weights), experts[0])
    else:
        shop, answerers, kept = _refit(brief, sample, groups, kept, weights)
    plans = {
        r.name: Plan(r.name, build(r.name, shop), _blend(r, shop, answerers), r.curve, r.losses) for r in kept
    }
    complete = _blend(_judge("all features", folds, list(map(_everything, folds)), experts), shop, answerers)
    judged = sum(len(fold.held) for fold in folds)
    return Outcome(plans, complete, results, finals[BASELINE], levels, winners, dropped, judged, len(folds))


def _part(groups: Ints | None, rows: Ints | slice) -> Ints | None:
    return None if groups is None else groups[rows]


def _groups(folds: list[_Fold]) -> Ints | None:
    groups = [fold.groups for fold in folds if fold.groups is not None]
    return np.concatenate(groups) if groups else None


def _with_baseline(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([BASELINE, *names]))


def _build_all(shops: Sequence[Workshop], names: Sequence[str]) -> None:
    if len(shops) == 1 and shops[0].brief.settings.predictor == "auto":
        thread_map(lambda make: make(), [shops[0].network, shops[0].practice], "Fitting the shared parts")
    thread_map(lambda shop: [build(name, shop) for name in names], shops, "Fitting the policies")


def _drop_slow(shop: Workshop, names: list[str]) -> tuple[list[str], dict[str, str]]:
    simplest = 2 if names[0] == BASELINE else 1
    slow = [name for name in names[simplest:] if work_of(build(name, shop)) > MOST_STEP_WORK]
    return [name for name in names if name not in slow], dict.fromkeys(slow, "too much work per step")


def _heat(folds: list[_Fold], weights: dict[str, Floats]) -> list[str]:
    """Run every candidate on a few rows with the predictors at hand, and name the clear losers."""
    folds = _cut(folds, HEAT_ROWS)
    experts = [(fold.shop.quick_predictor(), fold.shop.predictor("circuit")) for fold in folds]
    results = [_judge(name, folds, _sweep(name, folds, weights[name]), experts) for name in weights]
    mean_cost = folds[0].shop.brief.settings.spending.mean_cost
    hopeful = judging.still_in_reach(results, judging.spending_levels(results, mean_cost))
    return [name for name, stays in zip(weights, hopeful, strict=True) if not stays]


def _cut(folds: list[_Fold], rows: int) -> list[_Fold]:
    each = -(-rows // len(folds))
    return [_Fold(f.shop, f.held[:each], f.truth[:each], _part(f.groups, slice(each))) for f in folds]


def _visitors(
    shop: Workshop, names: Sequence[str], weights: dict[str, Floats]
) -> list[tuple[Policy, Floats]]:
    return [(build(name, shop), weights[name]) for name in names]


def _sweeper(fold: _Fold, name: str) -> Sweeper:
    return Sweeper(build(name, fold.shop), fold.shop.brief.market, fold.held.values, fold.shop.brief.max_cost)


def _sweep(name: str, folds: list[_Fold], weights: Floats, refine: bool = False) -> list[Sweep]:
    sweepers, mean_cost = [_sweeper(f, name) for f in folds], folds[0].shop.brief.settings.spending.mean_cost
    sweeps = thread_map(lambda sweeper: sweeper.run(weights, f"Trying {name} on held-out rows"), sweepers)
    if refine and mean_cost is not None:
        for _ in range(2):
            if len(finer := finer_weights(_curve(folds, sweeps), mean_cost)):
                sweeps = [
                    old.merged(sweeper.run(finer)) for old, sweeper in zip(sweeps, sweepers, strict=True)
                ]
    return sweeps


def _curve(folds: list[_Fold], sweeps: list[Sweep]) -> Curve:
    return Curve.of(sweeps[0].weights, np.hstack([sweep.bills for sweep in sweeps]), _groups(folds))


def _opinions(experts: Sequence[Predictor], held: Sample, sweep: Sweep) -> Floats:
    """Each expert's belief where each row stopped under each weight: (experts, weights, rows, outputs)."""

    def of_rows(part: slice) -> Floats:
        asked = sweep.asked[:, part]
        moved = np.ones(asked.shape[:2], dtype=bool)
        moved[1:] = (asked[1:] != asked[:-1]).any(axis=2)
        evidence = Evidence.reveal(held.values[part][np.nonzero(moved)[1]], asked[moved])
        latest = np.maximum.accumulate(np.where(moved, moved.cumsum().reshape(moved.shape) - 1, 0), axis=0)
        return np.stack([expert.predict(evidence)[latest] for expert in experts])

    return np.concatenate(thread_map(of_rows, chunks(len(held), 128)), axis=2)


def _judge(
    name: str, folds: list[_Fold], sweeps: list[Sweep], experts: Sequence[Sequence[Predictor]]
) -> Result:
    brief, classify = folds[0].shop.brief, folds[0].held.classify
    experts = [[e.rough() if isinstance(e, FrozenModel) else e for e in each] for each in experts]
    opinions = np.concatenate(list(map(_opinions, experts, [fold.held for fold in folds], sweeps)), axis=2)
    targets, truth = np.vstack([f.held.targets for f in folds]), np.vstack([f.truth for f in folds])
    beliefs, blend = opinions[0], None
    if not brief.settings.uses_frozen_model or brief.settings.options.recalibrate:
        stride = 1 + opinions[0, ..., 0].size // BLEND_CASES
        point, row = np.nonzero(np.add.outer(*map(np.arange, opinions.shape[1:3])) % stride == 0)
        blend = fit_blend(opinions[:, point, row], targets[row], classify, len(targets))
        beliefs = Blend((), *blend, classify).combine(opinions)
    right = brief.objective.answer(beliefs) == truth.argmax(axis=1)
    row_losses, losses = (
        judging.race_loss(brief.objective, beliefs, truth),
        brief.objective.loss(beliefs, truth),
    )
    if (groups := _groups(folds)) is not None:
        row_losses = judging.by_group(row_losses, groups)
    decides = isinstance(brief.objective, Regret)
    modelled = brief.objective.loss(beliefs, targets).mean(axis=1) if decides else None
    return Result(
        name,
        _curve(folds, sweeps),
        row_losses,
        losses.mean(axis=1),
        right.mean(1) if classify else None,
        blend,
        modelled,
    )


def _everything(fold: _Fold) -> Sweep:
    market, rows = fold.shop.brief.market, len(fold.held)
    return Sweep(
        np.zeros(1), np.tile(market.columns_of(~market.forbidden), (1, rows, 1)), np.zeros((1, rows))
    )


def _blend(result: Result, shop: Workshop, experts: tuple[Predictor, ...]) -> Predictor:
    return Blend.of(experts, *result.blend, shop.train.classify) if result.blend else experts[0]


def _refit(
    brief: Brief, sample: Sample, groups: Ints | None, kept: list[Result], weights: dict[str, Floats]
) -> tuple[Workshop, tuple[Predictor, ...], list[Result]]:
    """After cross-fitting, fit the winners on all rows, and measure what they then spend."""
    order = np.random.default_rng(brief.settings.seed).permutation(len(sample))
    shop, names = (
        Workshop(brief, sample[order], groups=_part(groups, order)),
        [result.name for result in kept],
    )
    _build_all([shop], names)

    def remeasured(result: Result) -> Result:
        name, before = result.name, result.curve
        rows = min(1000, affordable_rows(build(name, shop), brief.settings.effort))
        [fold] = _cut([_Fold(shop, shop.train, shop.train.targets, shop.groups)], rows)
        # Its cost leaps at other weights than those of the folds did.
        fresh = _sweeper(fold, name).useful_weights(POINTS, brief.settings.spending.mean_cost)
        own = _curve([fold], _sweep(name, [fold], fresh, refine=True))
        # A policy may stop sooner on its own training rows than on new ones.
        alike = sum(own.at_weight(weight, own.costs) for weight in before.weights)
        slack = (
            0.0 if name == BASELINE or not alike else np.clip(before.costs.sum() / alike - 1, 0, MOST_SLACK)
        )
        curve = replace(own, cost_errors=own.cost_errors + slack * (own.costs - own.costs[0]))
        losses = np.interp(own.costs, np.maximum.accumulate(before.costs), result.losses)
        return replace(result, curve=curve, losses=losses)

    return shop, shop.experts(_visitors(shop, names, weights)), list(map(remeasured, kept))

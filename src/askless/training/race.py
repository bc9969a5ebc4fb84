"""Fit the candidates, run them on held-out rows, and keep the best for each spending level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.parallel import thread_map
from askless.core.protocols import Policy, Predictor, work_of
from askless.core.sample import Sample
from askless.fitted.model import Plan
from askless.fitted.sweeps import MOST_STEP_WORK, affordable_rows
from askless.models.predictors.blend import Blend
from askless.training import judging
from askless.training.folds import Fold, cut, judge, pooled_curve, run
from askless.training.judging import Result
from askless.training.recipes import BASELINE, build, entrants
from askless.training.splits import MOST_HELD_OUT, groups_of, split
from askless.training.workshop import Brief, Workshop

HEAT_ROWS = 600
FROZEN_ROWS = 1000
"""A frozen model samples for each answer, which is dearer than its policy's step."""
MOST_SLACK = 0.08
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


def race(brief: Brief, sample: Sample, groups: Ints | None, divide: Divide | None = None) -> Outcome:
    """Race the policy's candidates. Without `divide`, held-out rows are judged by their own targets."""
    divide = divide or (lambda train, held: (sample[train], sample[held], sample.targets[held]))
    folds = []
    for train_rows, held_rows in split(sample, groups, brief.settings.seed):
        train, held, truth = divide(train_rows, held_rows)
        shop = Workshop(brief, train, held[:MOST_HELD_OUT], groups_of(groups, train_rows))
        folds.append(Fold(shop, held, truth, groups_of(groups, held_rows)))
    names = entrants(brief)
    _build_all([fold.shop for fold in folds], _with_baseline(names))
    names, dropped = _drop_slow(folds[0].shop, names)
    weights = {name: folds[0].useful_weights(name) for name in _with_baseline(names)}
    if len(names) > 2:
        losers = _heat(folds, {name: weights[name] for name in names})
        dropped |= dict.fromkeys(losers, "clearly behind on the first held-out rows")
        names = [name for name in names if name not in losers]

    running = _with_baseline(names)
    folds = cut(folds, min(affordable_rows(build(n, folds[0].shop), brief.settings.effort) for n in running))
    folds = cut(folds, FROZEN_ROWS) if brief.settings.uses_frozen_model else folds
    experts = thread_map(lambda fold: fold.shop.experts(_visitors(fold.shop, running, weights)), folds)
    finals = {name: judge(name, folds, run(name, folds, weights[name], True), experts) for name in running}
    shop = folds[0].shop
    if len(folds) > 1:
        # Each fold's subset grows at its own weights, so pooled they pass through costs that none can spend.
        shop = _on_all_rows(brief, sample, groups)
        finals[BASELINE] = _refitted(finals[BASELINE], shop)
    results = [finals[name] for name in names]
    levels = judging.spending_levels(results, brief.settings.spending.mean_cost)
    winners = [names[index] for index in judging.winners(results, levels)]

    kept = {name: finals[name] for name in running if name in winners or name == BASELINE}
    if len(folds) == 1:
        answerers = shop.final_experts(_visitors(shop, running, weights), experts[0])
    else:
        _build_all([shop], list(kept))
        answerers = shop.experts(_visitors(shop, list(kept), weights))
        kept |= {name: _refitted(result, shop) for name, result in kept.items() if name != BASELINE}
    plans = {
        name: Plan(name, build(name, shop), _blend(result, shop, answerers), result.curve, result.losses)
        for name, result in kept.items()
    }
    complete = _blend(
        judge("all features", folds, list(map(Fold.everything, folds)), experts), shop, answerers
    )
    judged = sum(len(fold.held) for fold in folds)
    return Outcome(plans, complete, results, finals[BASELINE], levels, winners, dropped, judged, len(folds))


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


def _heat(folds: list[Fold], weights: dict[str, Floats]) -> list[str]:
    """Run every candidate on a few rows with the predictors at hand, and name the clear losers."""
    folds = cut(folds, HEAT_ROWS)
    experts = [(fold.shop.quick_predictor(), fold.shop.predictor("circuit")) for fold in folds]
    results = [judge(name, folds, run(name, folds, weights[name]), experts) for name in weights]
    mean_cost = folds[0].shop.brief.settings.spending.mean_cost
    hopeful = judging.still_in_reach(results, judging.spending_levels(results, mean_cost))
    return [name for name, stays in zip(weights, hopeful, strict=True) if not stays]


def _visitors(
    shop: Workshop, names: Sequence[str], weights: dict[str, Floats]
) -> list[tuple[Policy, Floats]]:
    return [(build(name, shop), weights[name]) for name in names]


def _blend(result: Result, shop: Workshop, experts: tuple[Predictor, ...]) -> Predictor:
    return Blend.of(experts, *result.blend, shop.train.classify) if result.blend else experts[0]


def _on_all_rows(brief: Brief, sample: Sample, groups: Ints | None) -> Workshop:
    order = np.random.default_rng(brief.settings.seed).permutation(len(sample))
    shop = Workshop(brief, sample[order], groups=groups_of(groups, order))
    _build_all([shop], [BASELINE])
    return shop


def _refitted(result: Result, shop: Workshop) -> Result:
    """After cross-fitting: what the candidate spends when fitted on all rows, and the folds' losses there."""
    name, before = result.name, result.curve
    rows = min(1000, affordable_rows(build(name, shop), shop.effort))
    folds = cut([Fold(shop, shop.train, shop.train.targets, shop.groups)], rows)
    # Its cost leaps at other weights than those of the folds did.
    own = pooled_curve(folds, run(name, folds, folds[0].useful_weights(name), refine=True))
    # A policy may stop sooner on its own training rows than on new ones.
    alike = sum(own.at_weight(weight, own.costs) for weight in before.weights)
    slack = 0.0 if name == BASELINE or not alike else np.clip(before.costs.sum() / alike - 1, 0, MOST_SLACK)
    most = min(shop.brief.max_cost, shop.brief.market.full_price)
    return result.along(replace(own, costs=np.minimum(own.costs + slack * (own.costs - own.costs[0]), most)))

"""Run a candidate on the held-out rows of one or more folds, and score where it stops."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.evidence import Evidence
from askless.core.objectives import Regret
from askless.core.parallel import chunks, thread_map
from askless.core.protocols import Predictor
from askless.core.sample import Sample
from askless.fitted.spending import Curve
from askless.fitted.sweeps import Sweep, Sweeper, finer_weights
from askless.models.predictors.blend import Blend, fit_blend
from askless.models.predictors.frozen import FrozenModel
from askless.training import judging
from askless.training.judging import Result
from askless.training.recipes import build
from askless.training.splits import groups_of
from askless.training.workshop import Workshop

POINTS = 24
BLEND_CASES = 30_000


@dataclass(frozen=True, eq=False)
class Fold:
    shop: Workshop
    held: Sample
    truth: Floats
    """What the held-out rows are judged by."""
    groups: Ints | None = None

    def sweeper(self, name: str) -> Sweeper:
        brief = self.shop.brief
        return Sweeper(build(name, self.shop), brief.market, self.held.values, brief.max_cost)

    def useful_weights(self, name: str) -> Floats:
        return self.sweeper(name).useful_weights(POINTS, self.shop.brief.settings.spending.mean_cost)

    def everything(self) -> Sweep:
        """As if each row had bought all that it may."""
        market, rows = self.shop.brief.market, len(self.held)
        asked = np.tile(market.columns_of(~market.forbidden), (1, rows, 1))
        return Sweep(np.zeros(1), asked, np.zeros((1, rows)))


def cut(folds: list[Fold], rows: int) -> list[Fold]:
    """Keep an equal share of `rows` in each fold."""
    each = slice(-(-rows // len(folds)))
    return [Fold(f.shop, f.held[each], f.truth[each], groups_of(f.groups, each)) for f in folds]


def run(name: str, folds: list[Fold], weights: Floats, refine: bool = False) -> list[Sweep]:
    """Sweep each fold. With `refine`, add weights where the curve jumps over the mean cost."""
    sweepers, mean_cost = [f.sweeper(name) for f in folds], folds[0].shop.brief.settings.spending.mean_cost
    sweeps = thread_map(lambda sweeper: sweeper.run(weights, f"Trying {name} on held-out rows"), sweepers)
    if refine and mean_cost is not None:
        for _ in range(2):
            if len(finer := finer_weights(pooled_curve(folds, sweeps), mean_cost)):
                sweeps = [
                    old.merged(sweeper.run(finer)) for old, sweeper in zip(sweeps, sweepers, strict=True)
                ]
    return sweeps


def pooled_curve(folds: list[Fold], sweeps: list[Sweep]) -> Curve:
    return Curve.of(sweeps[0].weights, np.hstack([sweep.bills for sweep in sweeps]), _groups(folds))


def judge(
    name: str, folds: list[Fold], sweeps: list[Sweep], experts: Sequence[Sequence[Predictor]]
) -> Result:
    """Score the sweeps, with the best blend of each fold's own experts."""
    brief, classify = folds[0].shop.brief, folds[0].held.classify
    effort = brief.settings.effort
    experts = [[e.rough(effort) if isinstance(e, FrozenModel) else e for e in each] for each in experts]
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
        pooled_curve(folds, sweeps),
        row_losses,
        losses.mean(axis=1),
        right.mean(1) if classify else None,
        blend,
        modelled,
    )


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


def _groups(folds: list[Fold]) -> Ints | None:
    groups = [fold.groups for fold in folds if fold.groups is not None]
    return np.concatenate(groups) if groups else None

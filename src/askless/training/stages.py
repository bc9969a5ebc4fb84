"""A model for each prefix of a fixed order, trained on just those columns. Each such prefix is a *stage*."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor
from askless.core.market import Market, at_most
from askless.core.objectives import Objective
from askless.core.sample import Sample
from askless.models.blend import Blend, fit_blend
from askless.models.ridge import Ridge, Solution, nearness, ridge_beliefs, solve_logistic, solve_ridge
from askless.models.specialists import Specialists
from askless.models.trees.boosting import Growth, averaged_forest, beliefs_of
from askless.models.trees.masked_trees import MaskedTrees
from askless.policies.baselines import Static
from askless.training.inner_rows import InnerRows
from askless.training.ordering import Order

SINGLE_STEPS = 12
"""This many first stages add one item each. Later ones add several, as each item then matters little."""
STAGE_GROWTH = 1.4
"""After the single steps, each stage is about this many times as long a prefix as the one before."""
MOST_TARGET_CELLS = 75_000
"""The limit on training rows times outputs, at effort 1."""
# Trees are averaged over as many folds as fit in this many rows times outputs, at effort 1.
RUN_CELLS = 60_000
RUN_CELLS_FOR_NUMBERS = 100_000
MOST_INPUTS = 250
"""The linear model reads at most this many inputs, the first in the order."""
MOST_KERNEL_COLUMNS = 16
LANDMARKS = 64
"""The number of points on which the kernel model's Nyström approximation rests."""
LINEAR_PENALTIES = (0.3, 3.0, 30.0)
KERNEL_PENALTIES = (0.1, 1.0)
"""The ridge penalties tried for a numeric target, in rows. Classes use the two logistic penalties below."""
LOGISTIC_PENALTY = 4.0
KERNEL_LOGISTIC_PENALTY = 0.2
LINEAR_IN_KERNEL = 0.4
"""Scales the inputs beside the kernel, which makes their slopes cost more of the penalty."""


@dataclass(frozen=True, eq=False)
class Stages:
    """Stage 0 knows what every case has anyway, and each later one a further block of items."""

    blocks: tuple[Ints, ...]
    """The items that each stage adds."""
    patterns: Bools
    """(stages, columns): the columns that are known at each stage."""
    experts: tuple[Predictor, ...]
    rows: Sample
    beliefs: Floats
    """(stages, rows, outputs), from models that had not seen the row, as far as the effort allowed."""
    importance: Floats
    """Per item, its share of what trees on all columns gain."""

    def predictor(self, general: Predictor, market: Market) -> Specialists:
        """A predictor that uses a stage's model for cases at that stage, and `general` for all others."""
        had_gaps = np.asarray(np.isnan(self.rows.values).any(axis=0))
        conditional = np.isin(market.item_of, list(dict(market.prerequisites)))
        return Specialists(general, self.patterns, self.experts, had_gaps, conditional)

    def as_static(self, objective: Objective, market: Market) -> Static:
        """The `static` policy with this order. Each stage's gain is shared evenly among its items."""
        loss = objective.smoothed().loss

        def gain(before: Floats, after: Floats) -> float:
            # The move of the beliefs is what a stage gains on average, and is far steadier than the labels.
            return float(self.rows.sampling.mean(loss(before, after) - loss(after, after)))

        # What every case has now may come up for sale later. It then goes first, if the trees used it.
        first = self.blocks[0][np.argsort(-self.importance[self.blocks[0]], kind="stable")]
        gains = [gain(self.rows.sampling.mean(self.rows.targets), self.beliefs[-1]) * self.importance[first]]
        for block, (before, after) in zip(self.blocks[1:], pairwise(self.beliefs), strict=True):
            gains.append(np.full(len(block), gain(before, after) / len(block)))
        forbidden = np.flatnonzero(market.forbidden)
        items = np.concatenate([first, *self.blocks[1:], forbidden])
        columns = np.unique(market.item_of, return_index=True)[1]
        return Static(columns[items], np.concatenate([*gains, np.zeros(len(forbidden))]))


def fit_stages(
    sample: Sample, order: Order, market: Market, budgets: list[float], effort: float, seed: int
) -> Stages:
    """Fit a model per stage.

    A stage ends at each of the `budgets`, and the last holds all that is for sale.
    """
    blocks = _blocks(order, market, budgets, effort)
    rows = _inner_rows(sample, effort, seed)
    trainer = _StageTrainer(rows, effort, len(rows))
    columns = np.zeros(0, int)
    patterns = []
    fitted = []
    for block in blocks:
        columns = np.concatenate([columns, *(np.flatnonzero(market.item_of == item) for item in block)])
        patterns.append(np.isin(np.arange(len(market.item_of)), columns))
        fitted.append(trainer.fit(columns))
    experts, beliefs = zip(*fitted, strict=True)
    return Stages(blocks, np.array(patterns), experts, rows.sample, np.array(beliefs), order.importance)


def fit_on_columns(sample: Sample, columns: Ints, effort: float, seed: int) -> Predictor:
    """The model of a single stage, for rows of which each group has many that are nearly alike."""
    rows = _inner_rows(sample, effort, seed)
    groups = int(rows.sample.sampling.units(len(rows)).max()) + 1
    return _StageTrainer(rows, effort, groups).fit(columns)[0]


def _inner_rows(sample: Sample, effort: float, seed: int) -> InnerRows:
    return InnerRows.of(sample[: int(max(2000, MOST_TARGET_CELLS * effort / margins_of(sample)))], seed)


def margins_of(sample: Sample) -> int:
    """How many numbers a model must learn for each row. Two classes share one."""
    outputs = sample.targets.shape[1]
    return 1 if sample.classify and outputs == 2 else int(outputs)


def _blocks(order: Order, market: Market, budgets: list[float], effort: float) -> tuple[Ints, ...]:
    """Group the steps of an order into stages, and return the items that each stage adds."""
    steps = order.steps
    ends = list(range(1, 2 + int(SINGLE_STEPS * min(1, 3 * effort**0.5))))
    while ends[-1] < len(steps):
        ends.append(int(np.ceil(ends[-1] * STAGE_GROWTH)))
    items = np.concatenate(steps)
    prices = market.prices_in_turn(items) * market.for_sale[items]
    bills = np.append(0, prices.cumsum())[np.cumsum([len(step) for step in steps])]
    ends += [max(1, int(np.count_nonzero(at_most(bills, budget)))) for budget in budgets]
    bounds = np.unique(np.minimum([0, *ends], len(steps)))
    blocks = [np.concatenate(steps[start:stop]) for start, stop in pairwise(bounds)]
    rest = np.setdiff1d(np.flatnonzero(market.for_sale), np.concatenate(blocks))
    if len(rest):
        blocks.append(rest[np.argsort(-order.importance[rest], kind="stable")])
    return tuple(blocks)


class _StageTrainer:
    """Fits ever more columns, each time starting from the margins of the stage before."""

    def __init__(self, rows: InnerRows, effort: float, draws: int) -> None:
        """`draws` is how many independent rows these count as, which sets the size of the trees."""
        sample = rows.sample
        cells = RUN_CELLS if sample.classify else RUN_CELLS_FOR_NUMBERS
        self._rows = rows
        self._runs = int(np.clip(cells * effort // (len(rows) * margins_of(sample)), 1, len(rows.folds)))
        self._effort = effort
        self._draws = draws
        self._targets = sample.targets
        mean = sample.sampling.mean(sample.targets)
        if sample.classify:
            self._targets = sample.targets[:, 1:] if len(mean) == 2 else sample.targets
            shares = (mean[-self._targets.shape[1] :] * len(rows) + 0.5) / (len(rows) + 1)
            mean = np.log(shares / (1 - shares))
        self._mean = mean
        self._margins = np.tile(mean, (len(rows), 1))

    def fit(self, columns: Ints) -> tuple[Predictor, Floats]:
        """The blend of a linear model, a kernel model and trees, and its held-out belief about each row."""
        rows = self._rows
        sample = self._rows.sample
        inputs = rows.inputs_of(columns)[:MOST_INPUTS]
        if not len(inputs):
            constant = Ridge(rows.encoder, inputs, np.zeros((0, 0)), 1.0, self._mean[None], sample.classify)
            return constant, ridge_beliefs(np.tile(self._mean, (len(rows), 1)), sample.classify)
        terms = rows.terms(inputs)
        parts = [self._linear(inputs, terms), self._trees(columns)]
        if len(columns) <= MOST_KERNEL_COLUMNS:
            parts.append(self._kernel(inputs, terms))
        experts, opinions = zip(*parts, strict=True)
        held = slice(rows.folds[self._runs - 1].stop)
        weights, offset = fit_blend(
            np.array(opinions)[:, held], sample.targets[held], sample.classify, held.stop, rows.weights[held]
        )
        beliefs = Blend((), weights, offset, sample.classify).combine(np.array(opinions))
        return Blend.of(experts, weights, offset, sample.classify), beliefs

    def _solve(self, terms: Floats, penalties: tuple[float, ...], logistic_penalty: float) -> Solution:
        """Fit a logistic regression for classes, or a ridge regression for numbers."""
        rows = self._rows
        if rows.sample.classify:
            return solve_logistic(
                terms, self._targets, rows.weights, rows.folds, logistic_penalty, self._margins
            )
        # Single precision would drown the targets' spread in a large mean.
        slopes, margins, held_out = solve_ridge(
            terms, self._targets - self._mean, rows.weights, rows.folds, penalties
        )
        slopes[-1] += self._mean
        return Solution(slopes, margins + self._mean, held_out + self._mean)

    def _linear(self, inputs: Ints, terms: Floats) -> tuple[Predictor, Floats]:
        classify = self._rows.sample.classify
        solution = self._solve(terms, LINEAR_PENALTIES, LOGISTIC_PENALTY)
        self._margins = solution.margins
        model = Ridge(self._rows.encoder, inputs, np.zeros((0, len(inputs))), 1.0, solution.slopes, classify)
        return model, ridge_beliefs(solution.held_out, classify)

    def _kernel(self, inputs: Ints, terms: Floats) -> tuple[Predictor, Floats]:
        """The Nyström approximation, on landmarks from a Gaussian with the inputs' covariance."""
        rows = self._rows
        centre = terms.mean(axis=0, dtype=float)
        sizes, directions = np.linalg.eigh(np.atleast_2d(np.cov(terms, rowvar=False, bias=True)))
        draws = np.random.default_rng(rows.seed).normal(size=(LANDMARKS, len(inputs)))
        landmarks = centre + draws @ (directions * np.sqrt(sizes.clip(0))) @ directions.T
        width = 2 * float(sizes.sum()) + 1e-9
        sizes, directions = np.linalg.eigh(nearness(landmarks, landmarks, landmarks @ landmarks.T, width))
        whitening = directions[:, sizes > 1e-4] / np.sqrt(sizes[sizes > 1e-4])
        near = nearness(terms, landmarks, terms @ landmarks.T, width) @ whitening
        both = np.hstack([LINEAR_IN_KERNEL * terms, near], dtype=np.float32)
        solution = self._solve(both, KERNEL_PENALTIES, KERNEL_LOGISTIC_PENALTY)
        of_inputs, of_kernel, intercept = np.split(solution.slopes, [len(inputs), -1])
        slopes = np.vstack([LINEAR_IN_KERNEL * of_inputs, whitening @ of_kernel, intercept])
        model = Ridge(rows.encoder, inputs, landmarks, width, slopes, rows.sample.classify)
        return model, ridge_beliefs(solution.held_out, rows.sample.classify)

    def _trees(self, columns: Ints) -> tuple[Predictor, Floats]:
        rows = self._rows
        sample = self._rows.sample
        growth = growth_for(self._draws, len(columns), sample.classify, self._effort)
        runs = rows.boost(columns, growth, self._runs)
        trees = MaskedTrees(averaged_forest(rows.table.only(columns), runs, sample.classify))
        held_out = beliefs_of(np.vstack([run.check_margins for run in runs]), sample.classify)
        others = trees.predict(Evidence.reveal(sample.values[len(held_out) :]))
        return trees, np.vstack([held_out, others])


def growth_for(rows: int, columns: int, classify: bool, effort: float) -> Growth:
    """The booster's settings.

    More rows or a numeric target get larger trees, and less effort a higher rate.
    """
    rate = float(np.clip(0.15 / effort**0.5, 0.05, 0.4))
    leaves = int(np.clip(rows / 250, 6, 48) if classify else np.clip(rows / 150, 6, 96))
    # With many numbers to learn from, the trees go on gaining a little for long.
    stamina = 1.0 if classify else float(np.clip(rows / 5000, 1, 3))
    rounds = int(40 * stamina / rate * min(1, 3 * effort**0.5))
    patience = int(np.clip(20 * stamina * effort, 5, 60))
    offered = columns if columns <= 3 else int(min(np.ceil(0.6 * columns), 6 + 1.5 * columns**0.5))
    return Growth(rounds, rate, leaves, patience, columns=offered)

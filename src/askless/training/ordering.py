"""Forward selection of one order for all cases, judged by a linear model and small trees together."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.market import Market, at_most
from askless.core.sample import Sample
from askless.models.ridge import solve_ridge
from askless.models.trees.boosting import Growth, averaged_forest
from askless.training.inner_rows import InnerRows

MOST_ROWS = 4000
VALIDATED_ROWS = 2000
"""A trial of one more item is scored on about this many held-out rows."""
TRIED_STEPS = 10
"""The first steps try their best items with trees. Later ones matter less, and only estimate."""
TRIED_ITEMS = 8
NOISE_FACTOR = 2.0
"""Inflates the noise variance of a trial, since its trees are random as well as the rows that score it."""
PENALTY = 5.0
"""The ridge penalty of the linear model, in rows."""
PENALTY_PER_ITEM = 0.2
"""The penalty grows with the number of items, since one of many is likelier to fit the noise."""
PLENTY_OF_ROWS = 3000
"""With fewer rows, the labels are mixed with what a model of all columns makes of them."""
MOST_TEACHER_INPUTS = 1000
TEACHER_PENALTIES = (6.0, 36.0, 216.0, 1296.0)


@dataclass(frozen=True, eq=False)
class Order:
    steps: tuple[Ints, ...]
    """The items that each step adds. The first step holds those that every case has anyway."""
    importance: Floats
    """Per item, its share of what trees on all columns gain."""


def find_order(
    sample: Sample, market: Market, max_cost: float, length: int, effort: float, seed: int
) -> Order:
    """Keep adding the item that explains most of the targets per unit of price, for up to `length` steps.

    Items that fit under `max_cost` come first. The targets count as numbers, as squared error is quick.
    """
    rows = InnerRows.of(sample[: int(MOST_ROWS * np.clip(effort, 0.25, 10))], seed)
    targets = rows.sample.targets
    rows = rows.with_targets(targets[:, 1:] if sample.classify and targets.shape[1] == 2 else targets)
    usable = np.flatnonzero(market.columns_of(~market.forbidden))
    if not len(usable):
        return Order((np.zeros(0, int),), np.zeros(len(market)))
    rows, importance = _with_teacher(rows, usable, effort)
    search = _Search(rows, market, market.per_item(importance, np.add), effort)
    steps = [search.add(market.given | market.required)]
    while len(steps) <= length and (market.for_sale & ~search.chosen).any():
        is_tried = len(steps) <= TRIED_STEPS * min(1, 3 * effort**0.5)
        steps.append(search.add(search.best_addition(max_cost, is_tried)))
    return Order(tuple(steps), search.importance)


def _with_teacher(rows: InnerRows, columns: Ints, effort: float) -> tuple[InnerRows, Floats]:
    """Take noise out of the labels of a small table, so that fewer columns get ahead by luck.

    Also return each column's importance to trees that may use them all.
    """
    growth = Growth(int(20 + 80 * min(effort, 1)), 0.2, 8, columns=max(4, int(2 * len(columns) ** 0.5)))
    runs = rows.boost(columns, growth, _runs(rows, effort))
    importance = np.zeros(rows.table.width)
    importance[columns] = sum(run.trees.importance(len(columns)) for run in runs)
    importance /= importance.sum() or 1.0
    inputs = rows.inputs_of(columns)
    if len(rows) >= PLENTY_OF_ROWS or len(inputs) > MOST_TEACHER_INPUTS:
        return rows, importance

    targets = rows.sample.targets
    ridge = solve_ridge(rows.terms(inputs), targets, rows.weights, rows.folds, TEACHER_PENALTIES)
    share = _mix(rows, ridge.held_out, np.vstack([run.check_margins for run in runs]))[0]
    trees = averaged_forest(rows.table.only(columns), runs, classify=False).predict(rows.sample.values)
    teacher = share * ridge.margins + (1 - share) * trees
    return rows.with_targets(teacher + len(rows) / PLENTY_OF_ROWS * (targets - teacher)), importance


def _runs(rows: InnerRows, effort: float) -> int:
    """How many folds it takes to hold out enough rows."""
    wanted = VALIDATED_ROWS * min(effort, 1) / rows.sample.targets.shape[1] ** 0.5
    return int(np.clip(round(wanted / len(rows) * len(rows.folds)), 1, len(rows.folds)))


def _mix(rows: InnerRows, linear_predictions: Floats, tree_predictions: Floats) -> tuple[float, Floats]:
    """The linear model's share in the best mix with the trees, and each held-out row's loss under it."""
    count = len(tree_predictions)
    errors = rows.sample.targets[:count] - tree_predictions
    gaps = linear_predictions[:count] - tree_predictions
    weights = rows.weights[:count]
    share = weights @ (errors * gaps).sum(axis=1) / (weights @ np.square(gaps).sum(axis=1) + 1e-300)
    share = float(np.clip(share, 0.1, 0.95))
    return share, weights * np.square(errors - share * gaps).sum(axis=1)


class _LinearGains:
    """What each item would add to a ridge regression on those chosen so far.

    The chosen inputs are projected out of all others step by step, so the work grows with the columns and
    not with their square.
    """

    def __init__(self, rows: InnerRows, market: Market) -> None:
        of_items = [rows.inputs_of(np.flatnonzero(market.item_of == item)) for item in range(len(market))]
        sizes = np.array([len(inputs) for inputs in of_items])
        self._starts = np.append(0, sizes.cumsum())
        self._penalty = max(PENALTY, PENALTY_PER_ITEM * len(market))
        roots = np.sqrt(rows.weights)[:, None]
        terms = rows.terms(np.concatenate(of_items))
        terms -= rows.sample.sampling.mean(terms).astype(np.float32)
        self._terms = terms * roots.astype(np.float32)
        targets = (rows.sample.targets - rows.sample.sampling.mean(rows.sample.targets)) * roots
        self._unexplained = float(np.square(targets).sum())
        self._products = (self._terms.T @ targets.astype(np.float32)).astype(float)
        self._factors = np.zeros((terms.shape[1], 0))
        # Items of one size are solved together: each has its places among the inputs, and their Gram matrix.
        self._blocks = []
        for size in np.unique(sizes[sizes > 0]):
            items = np.flatnonzero(sizes == size)
            places = self._starts[items, None] + np.arange(size)
            own = self._terms.T[places].astype(float)
            self._blocks.append((items, places, own @ own.swapaxes(1, 2) + self._penalty * np.eye(size)))

    def gains(self) -> Floats:
        """Per item, the drop in the mean squared error, less what so many slopes would gain by chance."""
        gains = np.zeros(len(self._starts) - 1)
        noise = max(self._unexplained, 0.0) / len(self._terms)
        for items, places, grams in self._blocks:
            inverses = np.linalg.inv(grams)
            products = self._products[places]
            freedom = places.shape[1] - self._penalty * np.trace(inverses, axis1=1, axis2=2)
            gains[items] = (products * (inverses @ products)).sum(axis=(1, 2)) - 2 * noise * freedom
        return gains / len(self._terms)

    def add(self, item: int) -> None:
        """Project an item's inputs out of the targets and of all other inputs."""
        own = slice(*self._starts[item : item + 2])
        size = own.stop - own.start
        if not size:
            return
        gram = self._terms.T @ self._terms[:, own] - self._factors @ self._factors[own].T
        sizes, directions = np.linalg.eigh(gram[own])
        whitening = directions / np.sqrt(sizes.clip(0) + self._penalty)
        factors = gram @ whitening
        explained = whitening.T @ self._products[own]
        self._unexplained -= float(np.square(explained).sum())
        self._products -= factors @ explained
        self._factors = np.hstack([self._factors, factors])
        for _, places, grams in self._blocks:
            grams -= factors[places] @ factors[places].swapaxes(1, 2)


class _Search:
    """The items chosen so far, and what is known of the others."""

    def __init__(self, rows: InnerRows, market: Market, importance: Floats, effort: float) -> None:
        self.chosen = np.zeros(len(market), dtype=bool)
        self.importance = importance
        self._rows = rows
        self._market = market
        self._runs = _runs(rows, effort)
        self._linear = _LinearGains(rows, market)
        self._line_share = 0.5
        self._tried_gains = np.full(len(market), -np.inf)
        self._losses: dict[bytes, tuple[float, Floats]] = {}
        is_filled = market.per_item(~np.isnan(rows.sample.values), np.logical_or)
        self._billed = (
            np.ones(len(market)) if market.charge_unavailable else rows.sample.sampling.mean(is_filled)
        )

    def add(self, items: Bools) -> Ints:
        """Choose some items, with any that have thereby become free. Return them all."""
        market = self._market
        is_free = market.next_prices((self.chosen | items)[None] & market.for_sale)[0] == 0
        for item, condition in market.prerequisites:
            is_free[item] &= (self.chosen | items | is_free)[market.item_of[condition.column]]
        added = np.flatnonzero((items | is_free & market.for_sale) & ~self.chosen)
        for item in added.tolist():
            self._linear.add(item)
        self.chosen[added] = True
        return added

    def best_addition(self, max_cost: float, is_tried: bool) -> Bools:
        """Mark the best item to add, with its prerequisites.

        With `is_tried`, the most promising items are tested by fitting models with each. Otherwise the gains
        are estimated from the linear model and the trees' importances.
        """
        market = self._market
        left = np.flatnonzero(market.for_sale & ~self.chosen)
        additions = market.with_prerequisites(left[:, None] == np.arange(len(market)), market.for_sale)
        paid = self.chosen & market.for_sale
        prices = market.subset_prices(additions, paid)
        if (fits := at_most(market.subset_prices(paid) + prices, max_cost)).any():
            left = left[fits]
            additions = additions[fits]
            prices = prices[fits]
        prices = np.maximum(prices * np.maximum(self._billed[left], 0.05), 1e-12)
        linear_gains = self._linear.gains()[left]
        if not is_tried or len(left) == 1:
            share = self._line_share
            gains = share * _relative(linear_gains) + (1 - share) * _relative(self.importance[left])
            return np.asarray(additions[_best_rate(gains, prices)])

        rankings = [linear_gains, self.importance[left], self._tried_gains[left]]
        rankings = [*(ranking / prices for ranking in rankings), *rankings]
        places = np.min(
            [np.argsort(np.argsort(-ranking, kind="stable")) for ranking in rankings if ranking.max() > 0]
            or [np.argsort(np.argsort(-linear_gains, kind="stable"))],
            axis=0,
        )
        tried = np.argsort(places, kind="stable")[:TRIED_ITEMS]
        before = self._tried(self.chosen)[1]
        trials = [self._tried(self.chosen | additions[place]) for place in tried]
        drops = np.array([before - losses for _, losses in trials])
        self._tried_gains[left[tried]] = drops.mean(axis=1)
        # With several outputs, fewer rows are held out, and every output adds its noise.
        is_noisy = self._rows.sample.targets.shape[1] > 1
        best = _best_rate(
            _steadied(drops, linear_gains[tried]) if is_noisy else drops.mean(axis=1), prices[tried]
        )
        self._line_share = trials[best][0]
        return np.asarray(additions[tried[best]])

    def _tried(self, items: Bools) -> tuple[float, Floats]:
        """Fit a linear model and a few trees on just these items, and return `_mix` of their predictions."""
        if (key := items.tobytes()) not in self._losses:
            rows = self._rows
            columns = np.flatnonzero(self._market.columns_of(items))
            terms = rows.terms(rows.inputs_of(columns))
            of_line = solve_ridge(terms, rows.sample.targets, rows.weights, rows.folds, [PENALTY]).held_out
            of_trees = of_line[: rows.folds[self._runs - 1].stop]
            if len(columns):
                growth = Growth(10, 0.4, 8, columns=len(columns), cut_share=0.3)
                of_trees = np.vstack([run.check_margins for run in rows.boost(columns, growth, self._runs)])
            self._losses[key] = _mix(rows, of_line, of_trees)
        return self._losses[key]


def _steadied(drops: Floats, linear_gains: Floats) -> Floats:
    """Each item's mean of `drops` (items, rows), drawn towards its linear gain as far as the gap is noise.

    Late in an order the gains are small, and the best of several trials would often be the luckiest.
    """
    surprises = drops.mean(axis=1) - linear_gains
    noise = (drops - drops.mean(axis=0)).var(axis=1).mean() / drops.shape[1]
    trust = max(0.0, 1 - NOISE_FACTOR * noise / (surprises.var() or np.inf))
    usual = np.median(surprises)  # one item with a large gain must not lend it to the cheap ones
    return np.asarray(linear_gains + usual + trust * (surprises - usual))


def _relative(gains: Floats) -> Floats:
    return np.asarray(gains / (np.abs(gains).max() or 1.0))


def _best_rate(gains: Floats, prices: Floats) -> int:
    """The best gain per unit of price. Where nothing gains, the least harm at the least price."""
    return int(np.where(gains > 0, gains / prices, gains * prices).argmax())

"""The policies that any other should beat: the same features in a fixed order, and purchases at random."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, uniforms
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor, Scores, predict_masked
from askless.core.market import Market, Offer, at_most
from askless.core.objectives import Objective
from askless.core.sample import Sample
from askless.models.gaussians import Gaussians

LONGEST_SEARCH = 48
"""By default, forward selection places this many items."""


@dataclass(frozen=True, eq=False)
class Static:
    """Buy the prefix of `order` that has the least loss plus weighted price."""

    order: Ints
    """The items in order, each given by a column. A panel is given by one of its columns."""
    gains: Floats
    """The drop in loss as each item joins those before it."""
    spacing: tuple[float, float] = (0.93, 0.999)
    """Each item's gain per price is at most the previous item's times these two factors.

    The rates then fall strictly, so that for every length of prefix some cost weight stops there.
    """
    widely_spaced: int = LONGEST_SEARCH
    """The first factor of `spacing` applies to this many items, and the second to all."""

    work = 100
    tied_to_prices = True

    def stops_by_threshold(self, packs_budget: bool) -> bool:
        return True

    def items(self, market: Market) -> tuple[Ints, Floats, Floats]:
        """The items for sale in order, with the gain of each and the price that it adds."""
        listed = market.item_of[self.order]
        items = listed[np.sort(np.unique(listed, return_index=True)[1])]
        items = items[market.for_sale[items]]
        gains = np.bincount(listed, self.gains, len(market)).astype(float)
        return items, gains[items], market.prices_in_turn(items)

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        items, gains, prices = self.items(offer.market)
        rate, gain = np.zeros((2, len(offer.market)))
        place = np.arange(len(items))
        (wide, narrow) = self.spacing
        decay = wide ** np.minimum(place, self.widely_spaced) * narrow**place
        rate[items] = np.minimum.accumulate(falling_rates(gains, prices) / decay) * decay
        gain[items] = gains
        return Scores(rate - offer.cost_weight[:, None], np.broadcast_to(gain, offer.prices.shape))


def falling_rates(gains: Floats, prices: Floats) -> Floats:
    """Gain per price along an order, pooled with earlier items wherever it would rise.

    This is the pool-adjacent-violators algorithm. Gains of 1 and 5 at prices of 1 give the rates 3 and 3,
    since the poor item must be bought to reach the good one.
    """
    runs: list[tuple[float, float, int]] = []
    for gain, price in zip(gains.tolist(), np.maximum(prices, 1e-9).tolist(), strict=True):
        count = 1
        while runs and gain / price > runs[-1][0] / runs[-1][1]:
            before = runs.pop()
            gain = gain + before[0]
            price = price + before[1]
            count = count + before[2]
        runs.append((gain, price, count))
    return np.repeat([gain / price for gain, price, _ in runs], [count for _, _, count in runs])


@dataclass(frozen=True, eq=False)
class FeatureRanker:
    """Orders features by what they do for a masked predictor on the rows of `sample`."""

    sample: Sample
    predictor: Predictor
    objective: Objective
    market: Market
    longest: int = LONGEST_SEARCH
    """Forward selection places this many items; the rest follow by their last measured gain."""
    retested: int = 16
    """How many of the best-looking items are measured again in most rounds."""

    def losses(self, subsets: Bools) -> Floats:
        """The mean loss with each subset of items, and the given columns."""
        return self._losses_with(subsets | self.market.given)

    def _losses_with(self, known: Bools) -> Floats:
        masks = self.market.columns_of(known)
        beliefs = predict_masked(self.predictor, self.sample.values[None], masks[None])[0]
        return self.sample.sampling.mean(self.objective.loss(beliefs, self.sample.targets[:, None]))

    def forward_selection(self, max_cost: float = np.inf, first: Bools | None = None) -> Static:
        """Keep adding the item with the best gain per price: `first` ones, then any within the cap."""
        market = self.market
        singles = np.eye(len(self.market), dtype=bool)
        chosen = market.for_sale & (market.mandatory | (market.prices_alone == 0))
        order = list(np.flatnonzero(chosen))
        rates = np.full(len(market), np.inf)
        loss = self.losses(chosen[None])[0]
        for place in range(self.longest):
            left = np.flatnonzero(market.for_sale & ~chosen)
            if not len(left):
                break
            totals = market.subset_prices(market.with_prerequisites(chosen | singles[left], market.for_sale))
            fitting = first[left] if first is not None and first[left].any() else at_most(totals, max_cost)
            left = left[fitting] if fitting.any() else left
            # Gains mostly shrink, so most rounds retest only the items that looked best.
            # All items are retested at places 0, 1, 3, 7, and so on.
            if place & (place + 1):
                left = left[np.argsort(-rates[left], kind="stable")[: self.retested]]
            subsets = market.with_prerequisites(chosen | singles[left], market.for_sale)
            losses = self.losses(subsets)
            rates[left] = (loss - losses) / np.maximum(market.subset_prices(subsets, chosen), 1e-12)
            best = rates[left].argmax()
            order += list(np.flatnonzero(subsets[best] & ~chosen))
            chosen = subsets[best]
            loss = losses[best]
        rest = np.flatnonzero(market.for_sale & ~chosen)
        return self._along(np.array([*order, *rest[np.argsort(-rates[rest], kind="stable")]], dtype=int))

    def permutation_importance(self, seed: int) -> Floats:
        """Per item, how much the loss with all features grows when its values are shuffled among the rows."""
        values = self.sample.values
        shuffled = np.random.default_rng(seed).permutation(values)
        shown = ~self.market.columns_of(self.market.forbidden)

        def loss(item: int) -> float:
            rows = np.where(self.market.item_of == item, shuffled, values)
            beliefs = self.predictor.predict(Evidence.reveal(rows, shown))
            return float(self.sample.sampling.mean(self.objective.loss(beliefs, self.sample.targets)))

        intact = loss(-1)
        return np.array([loss(item) - intact for item in range(len(self.market))])

    def by_importance(self, seed: int) -> Static:
        """The AACO paper's baseline: order by permutation importance, here per unit of price."""
        rates = self.permutation_importance(seed) / np.maximum(self.market.prices_alone, 1e-12)
        order = np.argsort(-rates, kind="stable")
        return self._along(order[self.market.for_sale[order]])

    def _along(self, items: Ints) -> Static:
        """The policy that buys `items` in this order. The gains of late items are interpolated."""
        place = np.full(len(self.market), len(items))
        place[items] = np.arange(len(items))
        far = np.geomspace(self.longest, max(self.longest, len(items)), 8).round()
        lengths = np.unique(np.minimum([*range(self.longest), *far], len(items)))
        losses = np.interp(np.arange(len(items) + 1), lengths, self.losses(place < lengths[:, None]))
        columns = np.unique(self.market.item_of, return_index=True)[1]
        others, gains = self._not_for_sale()
        order = columns[np.append(others, items)]
        gains = np.append(gains, -np.diff(losses))
        return Static(order, gains, widely_spaced=self.longest)

    def _not_for_sale(self) -> tuple[Ints, Floats]:
        """The given and forbidden items and their gains, best first, in case they come up for sale."""
        market = self.market
        others = np.flatnonzero(~self.market.for_sale)
        if not len(others):
            return others, np.empty(0)
        toggled = np.vstack([market.given, market.given ^ np.eye(len(market), dtype=bool)[others]])
        losses = self._losses_with(toggled)
        gains = (losses[1:] - losses[0]) * np.where(market.given[others], 1, -1)
        return others[np.argsort(-gains)], np.sort(gains)[::-1]


@dataclass(frozen=True, eq=False)
class ExactRanker(FeatureRanker):
    """A ranker for a Gaussian mixture, which gives a subset's loss without rows and so can search longer."""

    predictor: Gaussians
    longest: int = 96
    retested: int = 64

    def _losses_with(self, known: Bools) -> Floats:
        return self.predictor.unexplained(self.market.columns_of(known))

    def exchanged(self, fixed: Static, budget: float) -> Bools:
        """The items of `fixed` that the budget affords, each in turn traded for any that does better."""
        market = self.market
        singles = np.eye(len(self.market), dtype=bool)
        items, _, prices = fixed.items(market)
        chosen = singles[items[at_most(np.cumsum(prices), budget)][: self.longest]].any(axis=0)
        for _ in range(2):
            for item in np.flatnonzero(chosen & ~market.mandatory):
                others = (chosen & ~singles[item]) | singles[market.for_sale & ~chosen]
                subsets = market.with_prerequisites(others, market.for_sale)
                subsets = np.vstack([chosen, subsets[at_most(market.subset_prices(subsets), budget)]])
                chosen = subsets[self.losses(subsets).argmin()]
        return np.asarray(chosen)


@dataclass(frozen=True)
class Random:
    """Buy at random until the weighted bill reaches `worth`.

    The draw comes from the evidence, so cases that start alike share their first purchase.
    """

    worth: float
    """Buying stops when the bill times the cost weight reaches this amount of loss."""
    seed: int

    work = 100

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        lots = uniforms(evidence.keys(self.seed), len(offer.market) + 1)
        # The purchase that would cross the line is made in proportion, so that the mean bill moves smoothly.
        bills = offer.market.subset_prices(offer.paid)[:, None] + lots[:, :1] * offer.prices
        priority = np.where(offer.cost_weight[:, None] * bills < self.worth, 1 + lots[:, 1:], -1.0)
        return Scores(priority, np.full(priority.shape, np.nan))

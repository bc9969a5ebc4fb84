"""Buy what says most about the target per unit of price, under a circuit."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, as_keys
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor, Scores, work_of
from askless.core.market import Offer
from askless.core.parallel import chunks
from askless.models.circuits.bins import UNSEEN
from askless.models.circuits.circuit import CHUNK_NUMBERS, CircuitPredictor
from askless.policies.gains import CircuitGains
from askless.policies.recent_results import Memory

SMALLEST_PRICE = 1e-12
SMALLEST_UNCERTAINTY = 1e-9
TYPICAL_CASES = 1000
TYPICAL_STEPS = 5
"""With `TYPICAL_CASES`, the size of the batch that is assumed in estimating the work of a step."""


@dataclass(frozen=True, eq=False)
class Information:
    """Scores an item by the best plan that starts with it: its expected gain per unit of expected price.

    A plan buys the item and then, depending on its value, one more item or nothing. Only a shortlist of
    first purchases is searched, in a case's first steps. Any other item is scored by its own gain.
    """

    gains: CircuitGains
    widths: tuple[int, ...] = ()
    """The length of the shortlist for the first purchase, the second, and so on. Without any it is greedy."""
    guide: Predictor | None = None
    """A better predictor than the circuit. The circuit says what to buy, and the guide when to stop."""
    packed_items: int = 24
    """How many of the best items are tried in packing what is left under a cap."""
    rounds: int = 4
    """How often a plan's rate and its choice of follow-ups are revised."""

    def stops_by_threshold(self, packs_budget: bool) -> bool:
        return not (packs_budget and self.packed_items)  # how a budget is packed depends on the weight

    @property
    def work(self) -> float:
        """The multiply-adds of a step, on average over a typical batch whose cases all start blank."""
        columns = self.gains.circuit.bins.columns
        branches = len(self.gains.circuit.bins) / columns
        outcomes = sum(
            min(branches**step, TYPICAL_CASES) * min(width, columns) * branches
            for step, width in enumerate(self.widths)
        )
        guiding = work_of(self.guide) if self.guide else 0
        return self.gains.work * (1 + outcomes / (TYPICAL_CASES * TYPICAL_STEPS)) + guiding

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        share = self._share_of_uncertainty(evidence)
        offer = replace(offer, cost_weight=offer.cost_weight / share)
        alone = self.gains.of_items(evidence, offer.market)
        gains, prices = self._best_plans(alone, evidence, offer)
        priority = gains / np.maximum(prices, SMALLEST_PRICE) - offer.cost_weight[:, None]
        if self.packed_items and np.isfinite(offer.budget).any():
            best = np.where(offer.available, priority, 0).max(axis=1, keepdims=True)
            priority = np.where(_crowded_out(alone, offer, self.packed_items), 2 * best, priority)
        return Scores(priority * share[:, None], gains * share[:, None])

    def _share_of_uncertainty(self, evidence: Evidence) -> Floats:
        """The guide's uncertainty divided by the circuit's.

        Gains are scaled by this ratio, so that a case stops once the guide is sure.
        """
        if self.guide is None:
            return np.ones(len(evidence))
        better, own = (
            self.gains.objective.uncertainty(predictor.predict(evidence)) + SMALLEST_UNCERTAINTY
            for predictor in (self.guide, CircuitPredictor(self.gains.circuit))
        )
        return better / own

    def _best_plans(self, alone: Floats, evidence: Evidence, offer: Offer) -> Floats:
        """The expected gain and price of the best plan that starts with each item: (2, cases, items)."""
        bins = self.gains.circuit.bins
        market = offer.market
        plans = np.array([alone, offer.prices])
        steps = (offer.paid & (market.prices_alone > 0)).sum(axis=1)
        widths = np.append(self.widths, 0).astype(np.int64)[np.minimum(steps, len(self.widths))]
        if not len(cases := np.flatnonzero(widths > 0)):
            return plans
        # Cases in the same bins and on the same terms share one search.
        values = evidence.values[cases]
        terms = (bins.encode(values), evidence.unavailable[cases], offer.available[cases], offer.paid[cases])
        tested = [rule.holds(values)[:, None] for _, rule in market.prerequisites]
        table = np.hstack([*terms, offer.budget[cases, None], *tested], dtype=np.float64)
        _, first, index = np.unique(as_keys(table), return_index=True, return_inverse=True)
        keys = [blake2b(row, digest_size=16).digest() for row in table[first]]
        remembered = self._memory.under(market)
        new = np.flatnonzero([key not in remembered for key in keys])
        for part in chunks(len(new), CHUNK_NUMBERS * 8 // (len(bins) * bins.columns)):
            some = cases[first[new[part]]]
            searched = plans[:, some]
            self._extend(searched, evidence[some], offer[some], widths[some])
            remembered.update(zip((keys[place] for place in new[part]), searched.swapaxes(0, 1), strict=True))
        plans[:, cases] = np.stack([remembered[key] for key in keys], axis=1)[:, index]
        return plans

    @cached_property
    def _memory(self) -> Memory:
        return Memory()

    def _extend(self, plans: Floats, evidence: Evidence, offer: Offer, widths: Ints) -> None:
        """Add the follow-up purchases to the gains and prices in `plans` (2, cases, items)."""
        bins = self.gains.circuit.bins
        market = offer.market
        cells = bins.encode(evidence.values)
        searched = market.columns_of(self._shortlist(cells, plans[0], offer, widths))
        case, cell = np.nonzero(searched[:, bins.column_of])
        if not len(case):
            return
        column = bins.column_of[cell]
        item = market.item_of[bins.column_of[cell]]
        chances = self.gains.circuit.joint(cells, self.gains.keep)[case, 0, cell]
        values = evidence.values[case]
        values[np.arange(len(case)), column] = bins.typical[cell]
        outcomes = replace(evidence[case], values=values)
        next_offer = market.offer(outcomes, 0.0, (market.subset_prices(offer.paid) + offer.budget)[case])
        gains = self.gains.of_items(outcomes, market) * next_offer.available
        best = np.arange(len(case)), (gains / np.maximum(next_offer.prices, SMALLEST_PRICE)).argmax(axis=1)
        follow_ups = np.array([gains[best], next_offer.prices[best]])
        # Go on only where that raises the plan's rate. The rate rises with each round, and soon settles.
        alone = plans.copy()
        for _ in range(self.rounds):
            rates = plans[0] / np.maximum(plans[1], SMALLEST_PRICE)
            going_on = follow_ups[0] > rates[case, item] * follow_ups[1]
            plans[:] = alone
            for total, amounts in zip(plans, follow_ups * chances * going_on, strict=True):
                np.add.at(total, (case, item), amounts)

    def _shortlist(self, cells: Ints, gains: Floats, offer: Offer, widths: Ints) -> Bools:
        """Mark the first purchases to look ahead from: (cases, items).

        The list alternates between items with the best gain per price and those that say most about the other
        columns.
        """
        market = offer.market
        # A panel, or an item that waits for a prerequisite, is not one column's worth of news.
        single = offer.available & (np.bincount(market.item_of) == 1)
        for item, rule in market.prerequisites:
            single[:, item] &= cells[:, rule.column] != UNSEEN
        merits = np.array([gains, market.per_item(self.gains.circuit.entanglement(cells), np.maximum)])
        rates = np.where(single, merits / np.maximum(offer.prices, SMALLEST_PRICE), -np.inf)
        places = _ranks(-rates) + np.array([0, 0.5])[:, None, None]
        return np.asarray(single & (_ranks(places.min(axis=0)) < widths[:, None]))


def _crowded_out(gains: Floats, offer: Offer, packed_items: int) -> Bools:
    """Mark each case's most valuable item, if buying by rate would leave no room for it and so gain less."""
    marked = np.zeros(gains.shape, dtype=bool)
    cases = np.flatnonzero(np.isfinite(offer.budget))
    offer = offer[cases]
    rows = np.arange(len(cases))
    profits = np.where(offer.available, gains[cases] - offer.cost_weight[:, None] * offer.prices, 0).clip(0)
    order = np.argsort(-profits / np.maximum(offer.prices, SMALLEST_PRICE), kind="stable")[:, :packed_items]
    top_item = profits.argmax(axis=1)

    def pack(budget: Floats, without_top: bool) -> tuple[Floats, Bools]:
        """Fill the budget in order of rate.

        Return the profit, and whether the top item is in or still fits.
        """
        total = np.zeros(len(cases))
        has_top = np.zeros(len(cases), dtype=bool)
        for item in order.T:
            fits = (offer.prices[rows, item] <= budget) & (profits[rows, item] > 0)
            fits &= (item != top_item) | (not without_top)
            total = total + profits[rows, item] * fits
            budget = budget - offer.prices[rows, item] * fits
            has_top |= fits & (item == top_item)
        return total, has_top | (offer.prices[rows, top_item] <= budget)

    by_rate, has_room = pack(offer.budget, False)
    with_top_first = profits[rows, top_item] + pack(offer.budget - offer.prices[rows, top_item], True)[0]
    marked[cases, top_item] = ~has_room & (with_top_first > by_rate)
    return marked


def _ranks(values: Floats) -> Ints:
    """The rank of each value along the last axis, from 0 for the smallest."""
    return values.argsort(axis=-1, kind="stable").argsort(axis=-1)

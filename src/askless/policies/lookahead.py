"""A short expectimax under a circuit, for purchases whose worth lies in what they lead to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.market import Offer
from askless.core.objectives import Objective
from askless.core.parallel import chunks
from askless.core.protocols import Scores
from askless.models.circuits.bins import UNSEEN
from askless.models.circuits.circuit import CHUNK_NUMBERS, Circuit
from askless.policies.information import Information

SMALLEST_PRICE = 1e-12
TYPICAL_CASES, TYPICAL_STEPS = 1000, 5
PACKED_ITEMS = 24
"""How many of the best items are tried in packing what is left under a cap."""


@dataclass(frozen=True, eq=False)
class Lookahead:
    """Scores an item by the best plan that starts with it: its expected gain per unit of expected price.

    A plan buys the item and then, depending on its value, one more item or nothing. Only a shortlist of
    first purchases is searched, in a case's first steps; all else is scored as `Information` would.
    """

    circuit: Circuit
    objective: Objective
    widths: tuple[int, ...] = (32, 6)
    """The length of the shortlist for the first purchase, the second, and so on."""
    keep: int | None = 512
    seed: int = 0

    def stops_by_threshold(self, capped: bool) -> bool:
        return not capped  # how a budget is packed depends on the weight

    @cached_property
    def greedy(self) -> Information:
        return Information(self.circuit, self.objective, self.keep, self.seed)

    @property
    def work(self) -> int:
        """The multiply-adds of a step, on average over a typical batch whose cases all start blank."""
        columns = self.circuit.bins.columns
        branches = len(self.circuit.bins) / columns
        outcomes = sum(
            min(branches**step, TYPICAL_CASES) * min(width, columns) * branches
            for step, width in enumerate(self.widths)
        )
        return int(self.greedy.work * (1 + outcomes / (TYPICAL_CASES * TYPICAL_STEPS)))

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        gains, prices = self.greedy.gains(evidence, offer.market), offer.prices.copy()
        crowded_out = _crowded_out(gains, offer)
        steps = (offer.paid & (offer.market.prices + offer.market.fees > 0)).sum(axis=1)
        widths = np.append(self.widths, 0).astype(np.int64)[np.minimum(steps, len(self.widths))]
        cases = np.flatnonzero(widths > 0)
        if len(cases):
            # Cases in the same bins and on the same terms share one search.
            cells = self.circuit.bins.encode(evidence.values[cases])
            terms = (cells, evidence.unavailable[cases], offer.available[cases], offer.budget[cases, None])
            tested = [rule.holds(evidence.values[cases])[:, None] for _, rule in offer.market.prerequisites]
            table = np.hstack([*terms, *tested], dtype=np.float64)
            _, first, index = np.unique(_as_bytes(table), return_index=True, return_inverse=True)
            plans = np.array([gains, prices])[:, cases[first]]
            size = CHUNK_NUMBERS * 8 // (len(self.circuit.bins) * evidence.values.shape[1])
            for part in chunks(len(first), size):
                some = cases[first[part]]
                self._extend(plans[:, part], evidence[some], offer[some], widths[some])
            gains[cases], prices[cases] = plans[:, index]
        priority = gains / np.maximum(prices, SMALLEST_PRICE) - offer.cost_weight[:, None]
        best = np.where(offer.available, priority, 0).max(axis=1, keepdims=True)
        return Scores(np.where(crowded_out, 2 * best, priority), gains)

    def _extend(self, plans: Floats, evidence: Evidence, offer: Offer, widths: Ints) -> None:
        """Add the follow-up purchases to the gains and prices in `plans` (2, cases, items)."""
        bins, market = self.circuit.bins, offer.market
        cells = bins.encode(evidence.values)
        searched = market.columns_of(self._shortlist(cells, plans[0], offer, widths))
        case, cell = np.nonzero(searched[:, bins.column_of])
        if not len(case):
            return
        column, item = bins.column_of[cell], market.item_of[bins.column_of[cell]]
        chances = self.circuit.joint(cells, self.keep)[case, 0, cell]
        values = evidence.values[case]
        values[np.arange(len(case)), column] = bins.typical[cell]
        outcomes = Evidence(values, evidence.unavailable[case])
        sequel = market.offer(outcomes, 0.0, (market.bill(evidence) + offer.budget)[case])
        gains = self.greedy.gains(outcomes, market) * sequel.available
        best = np.arange(len(case)), (gains / np.maximum(sequel.prices, SMALLEST_PRICE)).argmax(axis=1)
        follow_ups = np.array([gains[best], sequel.prices[best]])
        # Go on only where that raises the plan's rate. The rate rises with each round, and soon settles.
        alone = plans.copy()
        for _ in range(4):
            rates = plans[0] / np.maximum(plans[1], SMALLEST_PRICE)
            going_on = follow_ups[0] > rates[case, item] * follow_ups[1]
            plans[:] = alone
            for total, amounts in zip(plans, follow_ups * chances * going_on, strict=True):
                np.add.at(total, (case, item), amounts)

    def _shortlist(self, cells: Ints, gains: Floats, offer: Offer, widths: Ints) -> Bools:
        """Take turns between the best greedy purchases and those that say most about the other columns."""
        market = offer.market
        # A panel, or an item that waits for a prerequisite, is not one column's worth of news.
        single = offer.available & (np.bincount(market.item_of) == 1)
        for item, rule in market.prerequisites:
            single[:, item] &= cells[:, rule.column] != UNSEEN
        merits = np.array([gains, market.per_item(self.circuit.entanglement(cells), np.maximum)])
        rates = np.where(single, merits / np.maximum(offer.prices, SMALLEST_PRICE), -np.inf)
        places = _ranks(-rates) + np.array([0, 0.5])[:, None, None]
        shortlist: Bools = single & (_ranks(places.min(axis=0)) < widths[:, None])
        return shortlist


def _crowded_out(gains: Floats, offer: Offer) -> Bools:
    """Mark each case's most valuable item, if buying by rate would leave no room for it and so gain less."""
    marked, cases = np.zeros(gains.shape, dtype=bool), np.flatnonzero(np.isfinite(offer.budget))
    offer, rows = offer[cases], np.arange(len(cases))
    profits = np.where(offer.available, gains[cases] - offer.cost_weight[:, None] * offer.prices, 0).clip(0)
    order = np.argsort(-profits / np.maximum(offer.prices, SMALLEST_PRICE), kind="stable")[:, :PACKED_ITEMS]
    prize = profits.argmax(axis=1)

    def pack(budget: Floats, without_prize: bool) -> tuple[Floats, Bools]:
        total, has_prize = np.zeros(len(cases)), np.zeros(len(cases), dtype=bool)
        for item in order.T:
            fits = (offer.prices[rows, item] <= budget) & (profits[rows, item] > 0)
            fits &= (item != prize) | (not without_prize)
            total, budget = total + profits[rows, item] * fits, budget - offer.prices[rows, item] * fits
            has_prize |= fits & (item == prize)
        return total, has_prize | (offer.prices[rows, prize] <= budget)

    by_rate, has_room = pack(offer.budget, False)
    around_prize = profits[rows, prize] + pack(offer.budget - offer.prices[rows, prize], True)[0]
    marked[cases, prize] = ~has_room & (around_prize > by_rate)
    return marked


def _ranks(values: Floats) -> Ints:
    return values.argsort(axis=-1, kind="stable").argsort(axis=-1)


def _as_bytes(table: Floats) -> Floats:
    return np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}")[:, 0]

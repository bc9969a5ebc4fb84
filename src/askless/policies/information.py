"""Buy what says most about the target per unit of price, under a circuit: greedily, or looking ahead."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, Keys, as_keys
from askless.core.evidence import Evidence
from askless.core.market import Market, Offer
from askless.core.objectives import Objective, total_uncertainty
from askless.core.parallel import chunks
from askless.core.protocols import Predictor, Scores, gain_per_price, work_of
from askless.models.circuits.bins import UNSEEN
from askless.models.circuits.circuit import CHUNK_NUMBERS, Circuit, CircuitPredictor

SMALLEST_PRICE, SMALLEST_DOUBT = 1e-12, 1e-9
TYPICAL_CASES, TYPICAL_STEPS = 1000, 5


@dataclass(frozen=True, eq=False)
class Information:
    """The greedy policy of the exact expected drop in `objective.uncertainty`.

    Under log loss that is the mutual information with the label; under squared error, the drop in variance.
    """

    circuit: Circuit
    objective: Objective
    keep: int | None = 512
    """In a mixture of more components, those of posterior weight under 1 / keep are thinned. None: exact."""
    seed: int = 0
    panel_outcomes: int = 128
    """A panel with more outcomes than this is scored on this many samples."""
    negligible_gain: float = 1e-12
    """Relative to the uncertainty, a smaller gain is rounding."""

    def stops_by_threshold(self, capped: bool) -> bool:
        return True

    @property
    def work(self) -> int:
        """The multiply-adds of one step, at most, without panels. A logarithm counts as 20."""
        circuit = self.circuit
        units = len(circuit.priors)
        used = min(1.0, (self.keep or units) / units) if circuit.regions == 1 else 1.0
        return int(circuit.work * used + 20 * (units + len(circuit.bins) * circuit.means.shape[1]))

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        return gain_per_price(self.gains(evidence, offer.market), offer)

    def gains(self, evidence: Evidence, market: Market) -> Floats:
        """The expected drop in uncertainty from each item: (cases, items)."""
        cells = self.circuit.bins.encode(evidence.values)
        binned = Evidence(np.where(cells == UNSEEN, np.nan, cells), evidence.unavailable)
        keys, first, index = np.unique(binned.keys(self.seed), return_index=True, return_inverse=True)
        cells, unasked = cells[first], ~evidence.asked[first]
        gains = market.per_item(self._column_gains(cells) * unasked, np.maximum)
        for item in np.flatnonzero(np.bincount(market.item_of) > 1):
            wanted = unasked & (market.item_of == item)
            several = np.flatnonzero(wanted.sum(axis=1) > 1)
            patterns, pattern_of = np.unique(wanted[several], axis=0, return_inverse=True)
            for number, pattern in enumerate(patterns):
                cases = several[pattern_of == number]
                gains[cases, item] = self._panel_gains(cells[cases], keys[cases], np.flatnonzero(pattern))
        return gains[index]

    def _column_gains(self, cells: Ints) -> Floats:
        circuit, gains = self.circuit, np.empty(cells.shape)
        size = (len(circuit.bins) + circuit.regions * len(circuit.priors)) * (1 + circuit.means.shape[1])
        for part in chunks(len(cells), CHUNK_NUMBERS // size):
            joint = circuit.joint(cells[part], self.keep)
            after = circuit.bins.totals(self._weighted_uncertainty(joint))
            # Starting from each column's own totals cancels the rounding of its leaves.
            gains[part] = self._drop(self._weighted_uncertainty(circuit.bins.totals(joint)), after)
        return gains

    def _weighted_uncertainty(self, joint: Floats) -> Floats:
        return total_uncertainty(self.objective, joint[:, 0], joint[:, 1:])

    def _panel_gains(self, cells: Ints, keys: Keys, columns: Ints) -> Floats:
        circuit, gains = self.circuit, np.empty(len(cells))
        for part in chunks(len(cells), CHUNK_NUMBERS // (self.panel_outcomes * cells.shape[1])):
            outcomes, chances = self._outcomes(cells[part], keys[part], columns)
            beliefs = circuit.expect(outcomes.reshape(-1, cells.shape[1])).reshape(*chances.shape, -1)
            before = self.objective.uncertainty((beliefs * chances[..., None]).sum(axis=1))
            gains[part] = self._drop(before, (chances * self.objective.uncertainty(beliefs)).sum(axis=1))
        return gains

    def _outcomes(self, cells: Ints, keys: Keys, columns: Ints) -> tuple[Ints, Floats]:
        """The cells after seeing `columns` (cases, outcomes, columns), and each outcome's chance."""
        circuit = self.circuit
        sizes = circuit.bins.sizes[columns].tolist()
        if (count := math.prod(sizes)) <= self.panel_outcomes:
            outcomes = np.repeat(cells[:, None], count, axis=1)
            outcomes[..., columns] = circuit.bins.starts[columns] + list(product(*map(range, sizes)))
            logs = circuit.log_probability(outcomes.reshape(-1, cells.shape[1])).reshape(-1, count)
            chances = np.exp(logs - logs.max(axis=1, keepdims=True))
            return outcomes, chances / chances.sum(axis=1, keepdims=True)
        outcomes = np.repeat(cells[:, None], self.panel_outcomes, axis=1)
        outcomes[..., columns] = circuit.sample(cells, keys, self.panel_outcomes)[..., columns]
        return outcomes, np.full(outcomes.shape[:2], 1 / self.panel_outcomes)

    def _drop(self, before: Floats, after: Floats) -> Floats:
        return np.where(before - after > self.negligible_gain * np.abs(before), before - after, 0.0)


@dataclass(frozen=True, eq=False)
class Lookahead:
    """Scores an item by the best plan that starts with it: its expected gain per unit of expected price.

    A plan buys the item and then, depending on its value, one more item or nothing. Only a shortlist of
    first purchases is searched, in a case's first steps; all else is scored as `greedy` would.
    """

    greedy: Information
    widths: tuple[int, ...] = (32, 6)
    """The length of the shortlist for the first purchase, the second, and so on."""
    packed_items: int = 24
    """How many of the best items are tried in packing what is left under a cap."""
    rounds: int = 4
    """How often a plan's rate and its choice of follow-ups are revised."""

    def stops_by_threshold(self, capped: bool) -> bool:
        return not capped  # how a budget is packed depends on the weight

    @property
    def work(self) -> int:
        """The multiply-adds of a step, on average over a typical batch whose cases all start blank."""
        columns = self.greedy.circuit.bins.columns
        branches = len(self.greedy.circuit.bins) / columns
        outcomes = sum(
            min(branches**step, TYPICAL_CASES) * min(width, columns) * branches
            for step, width in enumerate(self.widths)
        )
        return int(self.greedy.work * (1 + outcomes / (TYPICAL_CASES * TYPICAL_STEPS)))

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        gains, prices = self.greedy.gains(evidence, offer.market), offer.prices.copy()
        crowded_out = _crowded_out(gains, offer, self.packed_items)
        steps = (offer.paid & (offer.market.prices_alone > 0)).sum(axis=1)
        widths = np.append(self.widths, 0).astype(np.int64)[np.minimum(steps, len(self.widths))]
        cases = np.flatnonzero(widths > 0)
        if len(cases):
            # Cases in the same bins and on the same terms share one search.
            cells = self.greedy.circuit.bins.encode(evidence.values[cases])
            terms = (cells, evidence.unavailable[cases], offer.available[cases], offer.budget[cases, None])
            tested = [rule.holds(evidence.values[cases])[:, None] for _, rule in offer.market.prerequisites]
            table = np.hstack([*terms, *tested], dtype=np.float64)
            _, first, index = np.unique(as_keys(table), return_index=True, return_inverse=True)
            plans = np.array([gains, prices])[:, cases[first]]
            size = CHUNK_NUMBERS * 8 // (len(self.greedy.circuit.bins) * evidence.values.shape[1])
            for part in chunks(len(first), size):
                some = cases[first[part]]
                self._extend(plans[:, part], evidence[some], offer[some], widths[some])
            gains[cases], prices[cases] = plans[:, index]
        priority = gains / np.maximum(prices, SMALLEST_PRICE) - offer.cost_weight[:, None]
        best = np.where(offer.available, priority, 0).max(axis=1, keepdims=True)
        return Scores(np.where(crowded_out, 2 * best, priority), gains)

    def _extend(self, plans: Floats, evidence: Evidence, offer: Offer, widths: Ints) -> None:
        """Add the follow-up purchases to the gains and prices in `plans` (2, cases, items)."""
        bins, market = self.greedy.circuit.bins, offer.market
        cells = bins.encode(evidence.values)
        searched = market.columns_of(self._shortlist(cells, plans[0], offer, widths))
        case, cell = np.nonzero(searched[:, bins.column_of])
        if not len(case):
            return
        column, item = bins.column_of[cell], market.item_of[bins.column_of[cell]]
        chances = self.greedy.circuit.joint(cells, self.greedy.keep)[case, 0, cell]
        values = evidence.values[case]
        values[np.arange(len(case)), column] = bins.typical[cell]
        outcomes = replace(evidence[case], values=values)
        sequel = market.offer(outcomes, 0.0, (market.subset_prices(offer.paid) + offer.budget)[case])
        gains = self.greedy.gains(outcomes, market) * sequel.available
        best = np.arange(len(case)), (gains / np.maximum(sequel.prices, SMALLEST_PRICE)).argmax(axis=1)
        follow_ups = np.array([gains[best], sequel.prices[best]])
        # Go on only where that raises the plan's rate. The rate rises with each round, and soon settles.
        alone = plans.copy()
        for _ in range(self.rounds):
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
        merits = np.array([gains, market.per_item(self.greedy.circuit.entanglement(cells), np.maximum)])
        rates = np.where(single, merits / np.maximum(offer.prices, SMALLEST_PRICE), -np.inf)
        places = _ranks(-rates) + np.array([0, 0.5])[:, None, None]
        return np.asarray(single & (_ranks(places.min(axis=0)) < widths[:, None]))


@dataclass(frozen=True, eq=False)
class Guided:
    """Scales a circuit's gains by how much doubt a better predictor has left, as a share of the circuit's.

    The circuit still says what to buy. But it would go on where the predictor is sure, and stop where not.
    """

    policy: Lookahead
    predictor: Predictor

    def stops_by_threshold(self, capped: bool) -> bool:
        return self.policy.stops_by_threshold(capped)

    @property
    def work(self) -> float:
        return self.policy.work + work_of(self.predictor)

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        greedy = self.policy.greedy
        better, own = (
            greedy.objective.uncertainty(predictor.predict(evidence)) + SMALLEST_DOUBT
            for predictor in (self.predictor, CircuitPredictor(greedy.circuit))
        )
        share = better / own
        priority, gain = self.policy.score(evidence, replace(offer, cost_weight=offer.cost_weight / share))
        return Scores(priority * share[:, None], gain * share[:, None])


def _crowded_out(gains: Floats, offer: Offer, packed_items: int) -> Bools:
    """Mark each case's most valuable item, if buying by rate would leave no room for it and so gain less."""
    marked, cases = np.zeros(gains.shape, dtype=bool), np.flatnonzero(np.isfinite(offer.budget))
    offer, rows = offer[cases], np.arange(len(cases))
    profits = np.where(offer.available, gains[cases] - offer.cost_weight[:, None] * offer.prices, 0).clip(0)
    order = np.argsort(-profits / np.maximum(offer.prices, SMALLEST_PRICE), kind="stable")[:, :packed_items]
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

"""Any policy, held to a few orders a case. Each order is a set whose results come back together."""

from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.evidence import Evidence
from askless.core.market import Market, Offer
from askless.core.protocols import Policy, Scenarios, Scores, TiedToPrices, work_of

TYPICAL_LOOKS = 3


@dataclass(frozen=True, eq=False)
class Rounds:
    """A set grows by what the policy wants on average, over imagined results of what the set holds.

    The last round orders all of that set, and an earlier one its share of the price. A live case does not
    say which round it is in, so its rounds are planned again from the start until one is incomplete.
    """

    policy: Policy
    scenarios: Scenarios
    count: int
    worlds: int = 6

    orders_sets = True

    @property
    def work(self) -> float:
        return (work_of(self.policy) + 20_000) * self.worlds * TYPICAL_LOOKS

    @property
    def tied_to_prices(self) -> bool:
        return isinstance(self.policy, TiedToPrices) and self.policy.tied_to_prices

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        market, priority = offer.market, np.full(offer.prices.shape, -np.inf)
        caps, cases = market.subset_prices(offer.paid) + offer.budget, np.arange(len(evidence))
        shown = market.known_at_start(len(evidence), evidence.volunteered)
        for rounds_left in range(self.count, 0, -1):
            known, weights = evidence[cases].only(shown[cases]), offer.cost_weight[cases]
            keys = np.column_stack([known.keys(), weights.view(np.uint64), caps[cases].view(np.uint64)])
            _, first, index = np.unique(keys, return_index=True, return_inverse=True, axis=0)
            terms = market.offer(known[first], weights[first], caps[cases[first]])
            planned = self._plan(known[first], terms, rounds_left)[index.ravel()]
            priority[cases] = np.where((planned > 0) & offer.available[cases], planned, -np.inf)
            shown[cases] |= market.columns_of(planned > 0)
            if not len(cases := cases[planned.any(axis=1) & ~(priority[cases] > 0).any(axis=1)]):
                break
        return Scores(priority, np.full(priority.shape, np.nan))

    def _plan(self, known: Evidence, offer: Offer, rounds_left: int) -> Floats:
        """Per case and item, a priority that falls along the order, or zero outside it."""
        market, ready = offer.market, offer.available & offer.market.unlocked(known)
        ordered = ready & (market.mandatory | (offer.prices == 0))
        ranks, middles, spent = ordered * 2.0, np.zeros(ordered.shape), np.zeros(len(known))
        is_agreed, cases, place = np.ones(len(known), bool), np.flatnonzero(ready.any(axis=1)), 0
        distinct, index = known.distinct()
        draws = self.scenarios.draw(distinct, self.worlds)
        while len(cases):
            worlds, chances = draws.values[index[cases]], draws.weights[index[cases]]
            wishes = self._wishes(known[cases], offer[cases], ordered[cases], worlds, rounds_left > 1)
            # Late items matter less, so several are taken from one look.
            for _ in range(1 + place // 3):
                prices = market.next_prices(offer.paid[cases] | ordered[cases])
                left = offer.budget[cases] - market.subset_prices(ordered[cases], offer.paid[cases])
                allowed = ready[cases] & ~ordered[cases] & (prices <= left[:, None])
                means = np.where(allowed, np.einsum("cwi,cw->ci", wishes, chances), -np.inf)
                item = np.where(allowed & (prices == 0), np.inf, means).argmax(axis=1)
                rows, place = np.arange(len(cases)), place + 1
                price = prices[rows, item]
                going = allowed[rows, item] & ((means[rows, item] > 0) | (price == 0))
                favourites = np.where(allowed[:, None], wishes, -np.inf).argmax(axis=2)
                is_agreed[cases] &= ((favourites == item[:, None]) & (wishes[rows, :, item] > 0)).all(axis=1)
                cases, item, price, wishes, chances = (
                    a[going] for a in (cases, item, price, wishes, chances)
                )
                ordered[cases, item], ranks[cases, item] = True, 1 / place
                # What every world would buy next gains nothing by waiting.
                middles[cases, item] = np.where(is_agreed[cases] | (place == 1), 0, spent[cases] + price / 2)
                spent[cases] += price
        return np.where(middles <= spent[:, None] / rounds_left, ranks, 0.0)

    def _wishes(
        self, known: Evidence, offer: Offer, ordered: Bools, worlds: Floats, can_wait: bool
    ) -> Floats:
        """The policy's priorities once the order has come back as in each world: (cases, worlds, items)."""
        market, count = offer.market, worlds.shape[1] if ordered.any() else 1
        case = np.repeat(np.arange(len(known)), count)
        before, is_new = known[case], (market.columns_of(ordered) & ~known.asked)[case]
        values = np.where(is_new, worlds[:, :count].reshape(len(case), -1), before.values)
        after = replace(before, values=values, unavailable=before.unavailable | is_new & np.isnan(values))
        terms = market.offer(
            after, offer.cost_weight[case], (market.subset_prices(offer.paid) + offer.budget)[case]
        )
        wishes = np.full(terms.prices.shape, -np.inf)
        if (is_open := np.any(terms.available, axis=1)).any():
            wishes[is_open] = self.policy.score(after[is_open], terms[is_open]).priority
        wishes = _finite(np.where(terms.available, wishes, -np.inf), market, can_wait)
        return np.broadcast_to(wishes.reshape(len(known), count, -1), (*worlds.shape[:2], len(market)))


def _finite(wishes: Floats, market: Market, can_wait: bool) -> Floats:
    """A refusal weighs as much as the strongest wish. With a round left, wishes pass to prerequisites."""
    is_finite = np.isfinite(wishes)
    wishes = np.where(is_finite, wishes, -np.where(is_finite, np.abs(wishes), 0).max(axis=1, keepdims=True))
    for item, condition in reversed(market.prerequisites if can_wait else ()):
        first = market.item_of[condition.column]
        wishes[:, first] = np.maximum(wishes[:, first], wishes[:, item])
    return wishes

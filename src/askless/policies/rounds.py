"""Any policy, held to a few orders a case. Each order is a set whose results come back together."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.evidence import Evidence
from askless.core.interfaces import Policy, Scenarios, Scores, TiedToPrices, work_of
from askless.core.loop import STOP
from askless.core.market import Offer
from askless.policies.purchase_sets import Additions, Worlds, by_mean_priority, grow

TYPICAL_LOOKS = 3
"""The assumed number of times that planning a round consults the policy, for estimating work."""


@dataclass(frozen=True, eq=False)
class Rounds:
    """Wraps a policy so that each case buys in at most `count` rounds.

    A round's set grows by what the policy wants on average, over `worlds` imagined results of what the set
    holds. The last round orders the whole set, and with three rounds left about a third of its price is
    ordered. A live case does not say which round it is in, so its rounds are planned again from the start
    until one is incomplete.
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
        market = offer.market
        priority = np.full(offer.prices.shape, -np.inf)
        caps = market.subset_prices(offer.paid) + offer.budget
        cases = np.arange(len(evidence))
        shown = market.known_at_start(evidence)
        for rounds_left in range(self.count, 0, -1):
            known = evidence[cases].only(shown[cases])
            weights = offer.cost_weight[cases]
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
        market = offer.market
        opening = offer.available & market.unlocked(known) & (market.mandatory | (offer.prices == 0))
        distinct, index = known.distinct()
        draws = self.scenarios.draw(distinct, self.worlds)
        worlds = Worlds(draws.values[index], draws.weights[index])
        ask = partial(self._wishes, can_wait=rounds_left > 1)
        added = grow(known, offer, opening, worlds, ask, by_mean_priority, len(market), reuses_wishes=True)
        case, place = np.nonzero(_due_now(added, rounds_left))
        ranks = np.where(opening, 2.0, 0.0)
        ranks[case, added.items[case, place]] = 1 / (1 + place)
        return ranks

    def _wishes(self, evidence: Evidence, offer: Offer, can_wait: bool) -> Floats:
        """The policy's priorities, made finite so that they can be averaged."""
        market = offer.market
        wishes = np.full(offer.prices.shape, -np.inf)
        if (is_open := np.any(offer.available, axis=1)).any():
            wishes[is_open] = self.policy.score(evidence[is_open], offer[is_open]).priority
        # Replace an infinite priority by minus the largest finite size, so that it cannot swamp the mean.
        is_finite = offer.available & np.isfinite(wishes)
        strongest = np.where(is_finite, np.abs(wishes), 0).max(axis=1, keepdims=True)
        wishes = np.where(is_finite, wishes, -strongest)
        # With a round left, a wish for an item passes to its prerequisite.
        for item, condition in reversed(market.prerequisites if can_wait else ()):
            first = market.item_of[condition.column]
            wishes[:, first] = np.maximum(wishes[:, first], wishes[:, item])
        return wishes


def _due_now(added: Additions, rounds_left: int) -> Bools:
    """Mark the additions to order in this round: those mostly within the first 1 / `rounds_left` of the
    price.
    """
    spent = np.pad(added.prices, ((0, 0), (1, 0))).cumsum(axis=1)
    is_due = spent[:, :-1] + added.prices / 2 <= spent[:, -1:] / rounds_left
    # What every world would buy next gains nothing by waiting, and no round is empty.
    is_due |= np.logical_and.accumulate(added.unanimous, axis=1)
    is_due[:, 0] = True
    return np.asarray(is_due & (added.items != STOP))

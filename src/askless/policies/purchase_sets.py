"""Grow a set of purchases whose results will come back together: a round, or a batch.

Imagine a few plausible results of what the set already holds, ask the policy what it wants next in each of
those worlds, and add one item. A near copy of a member adds nothing in any world, so it is never added.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.loop import STOP
from askless.core.market import Offer

Ask: TypeAlias = Callable[[Evidence, Offer], Floats]
"""Gives the *wishes* of some cases: a priority per case and item, above zero for what is wanted."""
Rule: TypeAlias = Callable[[Floats, Floats, Bools, Floats], Ints]
"""Turns the wishes of each case's worlds into one item, or `STOP`. See `by_vote` for the arguments."""


class Worlds(NamedTuple):
    values: Floats
    """(cases, worlds, columns): plausible results of whatever a case has not asked for."""
    weights: Floats
    """(cases, worlds): they sum to 1 for each case."""


class Additions(NamedTuple):
    """What joined each case's set, in order. Arrays have the shape (cases, places)."""

    items: Ints
    """Padded with `STOP`."""
    prices: Floats
    """What each item added to the bill."""
    unanimous: Bools
    """Whether the item was the favourite of every world."""


def by_vote(wishes: Floats, weights: Floats, allowed: Bools, prices: Floats) -> Ints:
    """The favourite of most worlds, unless half of them want nothing.

    `wishes` has the shape (cases, worlds, items), `weights` (cases, worlds), and the rest (cases, items).
    """
    tally = np.zeros((len(wishes), allowed.shape[1] + 1))  # STOP indexes the last column
    np.add.at(tally, (np.arange(len(wishes))[:, None], _favourites(wishes, allowed)), weights)
    return np.where(tally[:, STOP] < 0.5, tally[:, :STOP].round(9).argmax(axis=1), STOP)


def by_mean_priority(wishes: Floats, weights: Floats, allowed: Bools, prices: Floats) -> Ints:
    """Whatever is free, and then the item that is wanted most on average. The wishes must be finite."""
    means = np.where(prices == 0, np.inf, np.einsum("cwi,cw->ci", wishes, weights))
    return _favourites(means[:, None], allowed)[:, 0]


def grow(
    known: Evidence,
    offer: Offer,
    start: Bools,
    worlds: Worlds,
    ask: Ask,
    rule: Rule,
    most: int,
    reuses_wishes: bool = False,
) -> Additions:
    """Add up to `most` items to each case's set, which holds the items `start` at first.

    Late items matter less, so with `reuses_wishes` several of them are chosen from one call of `ask`.
    """
    shape = (len(known), most)
    added = Additions(np.full(shape, STOP), np.zeros(shape), np.zeros(shape, dtype=bool))
    ordered = start.copy()
    wishes = np.zeros((*worlds.weights.shape, len(offer.market)))
    is_growing = np.ones(len(known), dtype=bool)
    next_asking = 0
    for place in range(most):
        allowed = can_join(known, offer, ordered)
        cases = np.flatnonzero(is_growing & allowed.any(axis=1))
        if not len(cases):
            break
        if place == next_asking:
            wishes[cases] = _wishes(known[cases], offer[cases], ordered[cases], worlds.values[cases], ask)
            next_asking += 1 + (place // 3 if reuses_wishes else 0)
        prices = offer.market.next_prices(offer.paid | ordered)
        added.items[cases, place] = rule(wishes[cases], worlds.weights[cases], allowed[cases], prices[cases])

        is_growing = added.items[:, place] != STOP
        items = added.items[is_growing, place]
        favourites = _favourites(wishes[is_growing], allowed[is_growing])
        added.unanimous[is_growing, place] = (favourites == items[:, None]).all(axis=1)
        added.prices[is_growing, place] = prices[is_growing, items]
        ordered[is_growing, items] = True
    return added


def can_join(known: Evidence, offer: Offer, ordered: Bools) -> Bools:
    """The items that can join those `ordered`, whatever the results are.

    The cap must hold if the whole set is billed, and a prerequisite must hold already.
    """
    market = offer.market
    left = offer.budget - market.subset_prices(ordered, offer.paid)
    is_affordable = market.next_prices(offer.paid | ordered) <= left[:, None]
    return offer.available & market.unlocked(known) & ~ordered & is_affordable


def _wishes(known: Evidence, offer: Offer, ordered: Bools, worlds: Floats, ask: Ask) -> Floats:
    """The wishes once the set has come back as in each world: (cases, worlds, items)."""
    market = offer.market
    count = worlds.shape[1] if ordered.any() else 1  # with nothing ordered, all worlds look alike
    case = np.repeat(np.arange(len(known)), count)
    before = known[case]
    is_new = market.columns_of(ordered)[case] & ~before.asked
    values = np.where(is_new, worlds[:, :count].reshape(len(case), -1), before.values)
    after = replace(before, values=values, unavailable=before.unavailable | (is_new & np.isnan(values)))
    caps = market.subset_prices(offer.paid) + offer.budget
    wishes = ask(after, market.offer(after, offer.cost_weight[case], caps[case]))
    return wishes.reshape(len(known), count, len(market))


def _favourites(wishes: Floats, allowed: Bools) -> Ints:
    """Per case and world, the allowed item that is wanted most, or `STOP` if none is wanted."""
    wishes = np.where(allowed[:, None], wishes, -np.inf)
    return np.where(wishes.max(axis=2) > 0, wishes.argmax(axis=2), STOP)

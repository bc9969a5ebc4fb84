"""Order, in one go, the set of purchases that is worth most above its bill."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor, Scores
from askless.core.market import Offer


@dataclass(frozen=True, eq=False)
class BestSet:
    """Orders every item whose gain exceeds its weighted price, assuming that gains simply add up.

    A group of items is bought only if together they also repay the group's shared fee.
    """

    gains: Predictor
    """Predicts the gain of each of the leading columns. A column with an infinite gain must be bought."""

    orders_sets = True

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        market = offer.market
        stated = self.gains.predict(evidence)
        by_column = np.pad(stated, ((0, 0), (0, len(market.item_of) - stated.shape[1])))
        gains = market.per_item(np.where(evidence.asked, 0, by_column), np.add)
        gains[:, market.mandatory] = np.inf
        prices = np.where(offer.paid, 0, market.prices)
        profits = np.where(offer.available, gains - offer.cost_weight[:, None] * prices, 0).clip(0)
        for members in market.groups:
            wanted = (profits > 0) & np.isin(np.arange(len(market)), members)
            fees = market.subset_prices(wanted, offer.paid) - (wanted * prices).sum(axis=1)
            repays = profits[:, members].sum(axis=1) > offer.cost_weight * fees
            profits[np.ix_(~repays, members)] = 0
        wanted = profits > 0
        if np.isfinite(offer.budget).any():
            wanted = _within_cap(profits / np.maximum(offer.prices, 1e-12), offer)
        return Scores(np.where(wanted, profits, -1.0), gains)


def _within_cap(rates: Floats, offer: Offer) -> Bools:
    """Choose items with a positive rate, the best first, skipping any that would pass the cap."""
    cases = np.arange(len(rates))
    chosen = np.zeros(rates.shape, dtype=bool)
    for items in np.argsort(-rates, axis=1, kind="stable").T[: (rates > 0).sum(axis=1).max()]:
        chosen[cases, items] = rates[cases, items] > 0
        chosen[cases, items] &= offer.market.subset_prices(chosen, offer.paid) <= offer.budget
    return chosen

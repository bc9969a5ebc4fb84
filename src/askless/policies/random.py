"""Purchases at random: the baseline that any policy should beat."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import uniforms
from askless.core.evidence import Evidence
from askless.core.market import Offer
from askless.core.protocols import Scores


@dataclass(frozen=True)
class Random:
    """Buy at random until the weighted bill reaches `worth`.

    The draw comes from the evidence, so cases that start alike share their first purchase.
    """

    worth: float
    """The loss that it is willing to spend."""
    seed: int

    work = 100

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        lots = uniforms(evidence.keys(self.seed), len(offer.market) + 1)
        # The purchase that would cross the line is made in proportion, so that the mean bill moves smoothly.
        bills = offer.market.subset_prices(offer.paid)[:, None] + lots[:, :1] * offer.prices
        priority = np.where(offer.cost_weight[:, None] * bills < self.worth, 1 + lots[:, 1:], -1.0)
        return Scores(priority, np.full(priority.shape, np.nan))

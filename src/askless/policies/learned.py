"""A small parametric policy that serves every spending level and holds no training rows."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats
from askless.core.evidence import Evidence
from askless.core.market import Offer
from askless.core.protocols import Predictor, Scores, work_of
from askless.models.networks.encoder import Encoder
from askless.models.networks.network import Network
from askless.models.trees.forest import Forest


@dataclass(frozen=True, eq=False)
class Senses:
    """What a student sees besides the evidence: the current belief, the cost weight and the budget left."""

    encoder: Encoder
    predictor: Predictor
    centre: Floats
    """The mean belief, and its spread."""
    spread: float
    lightest: float
    """The range of cost weights that was trained on."""
    heaviest: float
    typical_price: float

    @property
    def size(self) -> int:
        return len(self.centre) + 3

    def summarise(self, beliefs: Floats, offer: Offer) -> Floats:
        scaled = (beliefs - self.centre) / self.spread
        weight = np.clip(offer.cost_weight, self.lightest, self.heaviest)
        level = np.log(weight / self.lightest) / np.log(self.heaviest / self.lightest)
        tightness = 3 / (1 + offer.budget / self.typical_price)
        return np.column_stack([scaled, scaled.max(axis=1), 4 * level - 2, tightness])


@dataclass(frozen=True, eq=False)
class Clone:
    """Does what its teacher would. The student scores each column and, last, stopping."""

    senses: Senses
    student: Network | Forest

    tied_to_prices = True

    @property
    def work(self) -> float:
        return work_of(self.senses.predictor) + work_of(self.student, unknown=200_000)

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        summary = self.senses.summarise(self.senses.predictor.predict(evidence), offer)
        if isinstance(self.student, Forest):
            votes = np.log(self.student.predict(np.hstack([evidence.values, summary])) + 1e-12)
        else:
            votes = self.student.run(self.senses.encoder, evidence.values, summary)
        # Whether to go on is the vote of all purchases together against stopping.
        items = np.where(offer.available, offer.market.per_item(votes[:, :-1], np.logaddexp), -np.inf)
        shares = np.exp(items - items.max(axis=1, keepdims=True))
        margin = items.max(axis=1) + np.log(shares.sum(axis=1)) - votes[:, -1]
        # The student cannot tell weights beyond those that it was trained on, at which nothing pays.
        going = (margin > 0) & (offer.cost_weight <= self.senses.heaviest)
        priority = np.where(going[:, None], shares, shares - 2)
        return Scores(priority, np.full(priority.shape, np.nan))


@dataclass(frozen=True, eq=False)
class Planner:
    """Estimates, per column, the gain of buying it and going on well, net of the later prices."""

    senses: Senses
    student: Network
    scale: float

    tied_to_prices = True

    @property
    def work(self) -> float:
        return work_of(self.senses.predictor) + self.student.work

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        priority, gains = self.score_given(self.senses.predictor.predict(evidence), evidence, offer)
        # All cases start alike, so if the first purchase had to pay, the mean cost would leap from nothing
        # to a whole plan. Making it at any weight that was trained on fills the gap.
        opening = ~np.any(offer.paid & offer.market.for_sale & (offer.market.prices > 0), axis=1)
        best = np.where(offer.available, priority, -np.inf).max(axis=1)
        lifted = opening & (best <= 0) & (offer.cost_weight <= self.senses.heaviest)
        priority[lifted] += 1e-3 * self.scale - best[lifted, None]
        return Scores(priority, gains)

    def score_given(self, beliefs: Floats, evidence: Evidence, offer: Offer) -> Scores:
        outputs = self.student.run(
            self.senses.encoder, evidence.values, self.senses.summarise(beliefs, offer)
        )
        gains = self.scale * offer.market.per_item(outputs, np.maximum)
        return Scores(gains - offer.cost_weight[:, None] * offer.prices, gains)

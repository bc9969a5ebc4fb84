"""The approximate acquisition conditioned oracle (Valancius, Lennon and Oliva, 2024)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from askless.core.arrays import Bools, Floats, scramble
from askless.core.evidence import Evidence
from askless.core.market import Offer
from askless.core.objectives import Objective
from askless.core.parallel import chunks
from askless.core.protocols import Draws, Predictor, Scenarios, Scores, predict_masked, work_of
from askless.policies.subsets import Candidates, LocalSearch, SampledSearch

FIRST_DRAWS = 512
"""With nothing observed every row is a neighbour, so the first purchase uses many, once."""
SIZE_PENALTY = 1e-6


@dataclass(frozen=True, eq=False)
class View:
    """Scenarios, and a predictor that was not trained on their labels."""

    scenarios: Scenarios
    predictor: Predictor


@dataclass(frozen=True, eq=False)
class Aaco:
    """Find the subset with the least expected loss plus weighted price (the paper's equations 2 and 3).

    Stop if it is empty; otherwise buy its member that lowers the loss most on its own.
    """

    views: tuple[View, ...]
    objective: Objective
    search: SampledSearch | LocalSearch
    draws: int
    """Scenarios per step, the paper's k, shared among the views."""
    columns: int

    @property
    def work(self) -> float:
        return self.draws * self.search.size(self.columns) * work_of(self.views[0].predictor)

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        scores = Scores(np.empty(offer.prices.shape), np.empty(offer.prices.shape))
        # Cases that differ in their cost weight alone share a search, pruned for the lowest weight.
        keys = evidence.keys() + scramble(offer.budget.view(np.uint64))
        _, first, state_of = np.unique(keys, return_index=True, return_inverse=True)
        lowest = np.full(len(first), np.inf)
        np.minimum.at(lowest, state_of, offer.cost_weight)
        states, terms = evidence[first], replace(offer[first], cost_weight=lowest)
        cases_of = np.split(np.argsort(state_of, kind="stable"), np.cumsum(np.bincount(state_of))[:-1])

        informed = np.any(states.observed, axis=1)
        batches = [np.flatnonzero(informed)[part] for part in chunks(int(informed.sum()), self.search.batch)]
        for batch in [*np.flatnonzero(~informed)[:, None], *batches]:
            explore = self._explore if informed[batch[0]] else self._explore_first
            found = explore(states[batch], terms[batch])
            for place, state in enumerate(batch):
                cases = cases_of[state]
                scores.priority[cases], scores.gain[cases] = _choose(found.pick(place), offer[cases])
        return scores

    def _explore(self, evidence: Evidence, offer: Offer, draws: int = 0) -> Candidates:
        shares = np.diff(np.linspace(0, draws or self.draws, len(self.views) + 1).round())
        drawn = [
            (
                view.predictor,
                _keeping_own_values(evidence, view.scenarios.draw(evidence, int(n)), n / shares.sum()),
            )
            for view, n in zip(self.views, shares, strict=True)
            if n
        ]
        return self.search.explore(_Judge(evidence, offer, drawn, self.objective))

    @cached_property
    def _first_searches(self) -> dict[bytes, Candidates]:
        return {}

    def _explore_first(self, evidence: Evidence, offer: Offer) -> Candidates:
        market, remembered = offer.market, self._first_searches
        terms = (
            evidence.unavailable,
            offer.available,
            offer.prices,
            offer.budget,
            market.prices,
            market.item_of,
        )
        key = (
            b"".join(array.tobytes() for array in (*terms, *market.groups))
            + repr(market.prerequisites).encode()
        )
        if (found := remembered.get(key)) is None:
            draws = max(self.draws, min(FIRST_DRAWS, 10**6 // self.search.size(self.columns)))
            found = self._explore(evidence, replace(offer, cost_weight=np.zeros(1)), draws)
            if len(remembered) < 64:
                remembered[key] = found
        return found


def _keeping_own_values(evidence: Evidence, draws: Draws, share: float) -> Draws:
    values = np.where(evidence.asked[:, None], evidence.values[:, None], draws.values)
    return Draws(values, draws.targets, draws.weights * share)


@dataclass(frozen=True, eq=False)
class _Judge:
    evidence: Evidence
    offer: Offer
    drawn: list[tuple[Predictor, Draws]]
    objective: Objective

    def complete(self, subsets: Bools) -> tuple[Bools, Floats]:
        market, available = self.offer.market, self.offer.available[:, None]
        subsets = market.with_prerequisites(subsets & available, available)
        return subsets, market.subset_prices(subsets, self.offer.paid[:, None])

    def __call__(self, subsets: Bools) -> Candidates:
        subsets, prices = self.complete(subsets)
        masks = self.offer.market.columns_of(subsets) | self.evidence.asked[:, None]
        losses = np.zeros(prices.shape)
        for predictor, draws in self.drawn:
            for part in chunks(draws.weights.shape[1], 2**21 // (prices.size * draws.targets.shape[2])):
                beliefs = predict_masked(predictor, draws.values[:, part], masks)
                each = self.objective.loss(beliefs, draws.targets[:, part, None])
                for draw, weights in enumerate(draws.weights[:, part].T):
                    losses += weights[:, None] * each[:, draw]
        return Candidates(subsets, losses, prices)


def _choose(candidates: Candidates, offer: Offer) -> Scores:
    """Score one state's items under each of the offer's cost weights. The first candidate is empty."""
    subsets, losses, prices = candidates
    sizes = subsets.sum(axis=1)
    gains = losses[0] - losses
    alone = np.zeros(subsets.shape[1])
    alone[subsets[sizes == 1].argmax(axis=1)] = gains[sizes == 1]
    # A hair per member settles ties in favour of the smaller subset.
    worth = np.where(prices <= offer.budget[0], gains - SIZE_PENALTY * abs(losses[0]) * sizes, -np.inf)
    weights, index = np.unique(offer.cost_weight, return_inverse=True)
    best = np.array([np.argmax(worth - weight * prices) for weight in weights])[index]
    surplus = worth[best] - offer.cost_weight * prices[best]
    others = np.minimum(alone - offer.cost_weight[:, None] * offer.prices, 0)
    priority = np.where(subsets[best], surplus[:, None] + alone - alone.min(), others)
    return Scores(priority, np.where(subsets[best], gains[best, None], alone))

"""The approximate acquisition conditioned oracle (Valancius, Lennon and Oliva, 2024), and its searches."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, counters, scramble
from askless.core.evidence import Evidence
from askless.core.interfaces import Draws, Predictor, Scenarios, Scores, predict_masked, work_of
from askless.core.market import Offer
from askless.core.objectives import Objective
from askless.core.parallel import chunks


class Candidates(NamedTuple):
    """Subsets (cases, subsets, items), with the expected loss and the price of each (cases, subsets)."""

    subsets: Bools
    losses: Floats
    prices: Floats

    def pick(self, index: Any) -> "Candidates":
        return Candidates(self.subsets[index], self.losses[index], self.prices[index])

    @classmethod
    def join(cls, parts: list["Candidates"]) -> "Candidates":
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Judge:
    """Estimates the loss and the price of buying subsets of items, for a batch of cases.

    The loss is averaged over scenarios, which are plausible values of a case's unknown cells and target.
    """

    evidence: Evidence
    offer: Offer
    drawn: list[tuple[Predictor, Draws]]
    objective: Objective

    def complete(self, subsets: Bools) -> tuple[Bools, Floats]:
        """Drop what cannot be bought, add prerequisites, and price the subsets."""
        market = self.offer.market
        available = self.offer.available[:, None]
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


@dataclass(frozen=True)
class SampledSearch:
    """The paper's search: every subset if there are at most `count`, otherwise `count` random ones."""

    count: int
    seed: int
    largest: int = 20
    """The most items in a random subset."""

    batch = 1
    """Cases are searched one at a time, because pruning leaves each its own number of subsets."""

    def size(self, items: int) -> int:
        """About how many subsets one search evaluates."""
        return min(self.count, 1 << items)

    def explore(self, judge: Judge) -> Candidates:
        """The empty subset, each single item in order, then the larger subsets that could win."""
        available = judge.offer.available[0]
        basics = judge(np.eye(len(available) + 1, len(available), -1, dtype=bool)[None])
        pool = subset_pool(int(available.sum()), self.count, self.seed, self.largest)
        subsets = np.zeros((1, len(pool), len(available)), dtype=bool)
        subsets[0][:, available] = pool
        prices = judge.complete(subsets)[1][0]
        # No loss is negative, so a subset whose price alone exceeds a total in hand cannot win.
        weight = judge.offer.cost_weight[0]
        budget = judge.offer.budget[0]
        worthwhile = (weight * prices <= basics.losses[0, 0]) & (prices <= budget)
        return Candidates.join([basics, judge(subsets[:, worthwhile])]) if worthwhile.any() else basics


@lru_cache(maxsize=128)
def subset_pool(items: int, count: int, seed: int, largest: int) -> Bools:
    """Subsets of two or more items. Sizes are drawn first, as uniform subsets are nearly all too dear."""
    if 1 << items <= count:
        subsets: Bools = (np.arange(1 << items)[:, None] >> np.arange(items)) & 1 > 0
    else:
        rng = np.random.default_rng(seed)
        sizes = rng.integers(2, max(2, min(items, largest)) + 1, size=(count, 1))
        subsets = rng.permuted(np.arange(items) < sizes, axis=1)
        subsets = subsets[np.unique(subsets @ scramble(counters(items)), return_index=True)[1]]
    return np.compress(subsets.sum(axis=1) > 1, subsets, axis=0)


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """Forward and backward selection over a shortlist that is drawn up for each case.

    An item is shortlisted for what it gives alone or for what all the others lose without it.
    The second test, and the backward pass, find features that only help together.
    """

    columns: Bools
    """The columns worth considering at all; this bounds the work on wide tables."""
    shortlist: int = 7

    batch = 16

    def size(self, items: int) -> int:
        return 2 * min(items, int(self.columns.sum())) + self.shortlist**2

    def explore(self, judge: Judge) -> Candidates:
        """Shortlist the items, then walk forward from the empty set and backward from the whole shortlist."""
        offer = judge.offer
        items = np.flatnonzero(offer.market.per_item(self.columns, np.logical_or))
        singles = np.eye(len(offer.market), dtype=bool)[items]
        everything = singles.any(axis=0)
        opening = np.vstack([np.zeros_like(everything), singles, everything, everything & ~singles])
        found = [judge(np.broadcast_to(opening, (len(offer.prices), *opening.shape)))]
        loss_of_none, loss_alone, loss_of_all, loss_without = np.split(
            found[0].losses, [1, 1 + len(items), 2 + len(items)], axis=1
        )
        merit = np.maximum(loss_of_none - loss_alone, loss_without - loss_of_all) / np.maximum(
            offer.prices[:, items], 1e-12
        )
        merit[~offer.available[:, items]] = -np.inf
        shortlist = items[np.argsort(-merit, axis=1, kind="stable")[:, : self.shortlist]]
        listed = np.any(_as_subsets(shortlist, len(offer.market)), axis=1)[:, None]
        found.append(judge(listed))
        empty = found[0].pick(np.s_[:, :1])
        return Candidates.join(found + _walk(judge, empty, shortlist) + _walk(judge, found[1], shortlist))


def _as_subsets(items: Ints, count: int) -> Bools:
    return np.asarray(items[..., None] == np.arange(count))


def _walk(judge: Judge, here: Candidates, moves: Ints) -> list[Candidates]:
    """Toggle the items of `moves` one at a time, each time taking the best change of loss per price."""
    cases = np.arange(len(moves))
    found = []
    while moves.shape[1] > 1:
        tried = judge(here.subsets ^ _as_subsets(moves, here.subsets.shape[2]))
        found.append(tried)
        change = (tried.losses - here.losses) / np.maximum(np.abs(tried.prices - here.prices), 1e-12)
        best = change.argmin(axis=1)
        here = tried.pick(np.s_[cases, best, None])
        moves = moves[np.arange(moves.shape[1]) != best[:, None]].reshape(len(cases), -1)
    return found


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
    first_draws: int = 512
    """With nothing observed every row is a neighbour, so the first purchase uses up to this many, once."""
    first_work: int = 10**6
    """The limit on scenarios times subsets in the search for the first purchase."""
    size_penalty: float = 1e-6
    """The share of the present loss that is charged per member, so that the smaller subset wins a tie."""
    opening: float = 1.0
    """The first purchase is made at a cost weight up to this many times what its gain would repay.

    Where a first feature says little and later ones say more, as pixels do, the mean cost would
    otherwise leap from nothing to a dozen purchases.
    """

    @property
    def work(self) -> float:
        return self.draws * self.search.size(self.columns) * work_of(self.views[0].predictor)

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        scores = Scores(np.empty(offer.prices.shape), np.empty(offer.prices.shape))
        discount = np.where(np.any(evidence.observed, axis=1), 1.0, self.opening)
        offer = replace(offer, cost_weight=offer.cost_weight / discount)
        # Cases that differ in their cost weight alone share a search, pruned for the lowest weight.
        keys = evidence.keys() + scramble(offer.budget.view(np.uint64))
        _, first, state_of = np.unique(keys, return_index=True, return_inverse=True)
        lowest = np.full(len(first), np.inf)
        np.minimum.at(lowest, state_of, offer.cost_weight)
        states = evidence[first]
        terms = replace(offer[first], cost_weight=lowest)
        cases_of = np.split(np.argsort(state_of, kind="stable"), np.cumsum(np.bincount(state_of))[:-1])

        informed = np.any(states.observed, axis=1)
        batches = [np.flatnonzero(informed)[part] for part in chunks(int(informed.sum()), self.search.batch)]
        for batch in [*np.flatnonzero(~informed)[:, None], *batches]:
            explore = self._explore if informed[batch[0]] else self._explore_first
            found = explore(states[batch], terms[batch])
            for place, state in enumerate(batch):
                cases = cases_of[state]
                choice = _choose(found.pick(place), offer[cases], self.size_penalty)
                scores.priority[cases], scores.gain[cases] = choice
        return scores

    def _explore(self, evidence: Evidence, offer: Offer, draws: int = 0) -> Candidates:
        """Draw scenarios from each view, and search for good subsets under them."""
        shares = np.diff(np.linspace(0, draws or self.draws, len(self.views) + 1).round())
        drawn = []
        for view, count in zip(self.views, shares, strict=True):
            if count:
                scenarios = view.scenarios.draw(evidence, int(count))
                drawn.append((view.predictor, _keeping_own_values(evidence, scenarios, count / shares.sum())))
        return self.search.explore(Judge(evidence, offer, drawn, self.objective))

    @cached_property
    def _first_searches(self) -> dict[bytes, Candidates]:
        return {}

    def _explore_first(self, evidence: Evidence, offer: Offer) -> Candidates:
        """Search with more scenarios for a case with nothing observed. All such cases share the result."""
        market = offer.market
        remembered = self._first_searches
        of_case = (evidence.unavailable, offer.available, offer.prices, offer.budget)
        of_market = (market.prices, market.item_of, *market.groups)
        key = b"".join(array.tobytes() for array in of_case + of_market) + repr(market.prerequisites).encode()
        if (found := remembered.get(key)) is None:
            draws = max(self.draws, min(self.first_draws, self.first_work // self.search.size(self.columns)))
            found = self._explore(evidence, replace(offer, cost_weight=np.zeros(1)), draws)
            if len(remembered) < 64:
                remembered[key] = found
        return found


def _keeping_own_values(evidence: Evidence, draws: Draws, share: float) -> Draws:
    """Overwrite the scenarios with the cells that each case has asked for, and scale their weights."""
    values = np.where(evidence.asked[:, None], evidence.values[:, None], draws.values)
    return Draws(values, draws.targets, draws.weights * share)


def _choose(candidates: Candidates, offer: Offer, size_penalty: float) -> Scores:
    """Score one state's items under each of the offer's cost weights. The first candidate is empty."""
    subsets, losses, prices = candidates
    sizes = subsets.sum(axis=1)
    gains = losses[0] - losses
    alone = np.zeros(subsets.shape[1])
    alone[subsets[sizes == 1].argmax(axis=1)] = gains[sizes == 1]
    worth = np.where(prices <= offer.budget[0], gains - size_penalty * abs(losses[0]) * sizes, -np.inf)
    weights, index = np.unique(offer.cost_weight, return_inverse=True)
    best = np.array([np.argmax(worth - weight * prices) for weight in weights])[index]
    surplus = worth[best] - offer.cost_weight * prices[best]
    others = np.minimum(alone - offer.cost_weight[:, None] * offer.prices, 0)
    priority = np.where(subsets[best], surplus[:, None] + alone - alone.min(), others)
    return Scores(priority, np.where(subsets[best], gains[best, None], alone))

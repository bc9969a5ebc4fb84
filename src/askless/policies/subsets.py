"""How AACO searches the subsets of what is left to buy."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, counters, scramble
from askless.core.market import Offer

LARGEST_SAMPLED = 20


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


class Judge(Protocol):
    """Values subsets for a batch of cases."""

    @property
    def offer(self) -> Offer: ...

    def complete(self, subsets: Bools) -> tuple[Bools, Floats]:
        """Drop what cannot be bought, add prerequisites, and price the subsets."""

    def __call__(self, subsets: Bools) -> Candidates:
        """Complete the subsets, and estimate the loss after buying each."""


@dataclass(frozen=True)
class SampledSearch:
    """The paper's search: every subset if there are at most `count`, otherwise `count` random ones."""

    count: int
    seed: int

    batch = 1
    """Pruning leaves each case its own number of subsets."""

    def size(self, items: int) -> int:
        return min(self.count, 1 << items)

    def explore(self, judge: Judge) -> Candidates:
        """The empty subset, each single item in order, then the larger subsets that could win."""
        available = judge.offer.available[0]
        basics = judge(np.eye(len(available) + 1, len(available), -1, dtype=bool)[None])
        pool = subset_pool(int(available.sum()), self.count, self.seed)
        subsets = np.zeros((1, len(pool), len(available)), dtype=bool)
        subsets[0][:, available] = pool
        prices = judge.complete(subsets)[1][0]
        # No loss is negative, so a subset whose price alone exceeds a total in hand cannot win.
        weight, budget = judge.offer.cost_weight[0], judge.offer.budget[0]
        worthwhile = (weight * prices <= basics.losses[0, 0]) & (prices <= budget)
        return Candidates.join([basics, judge(subsets[:, worthwhile])]) if worthwhile.any() else basics


@lru_cache(maxsize=128)
def subset_pool(items: int, count: int, seed: int) -> Bools:
    """Subsets of two or more items. Sizes are drawn first, as uniform subsets are nearly all too dear."""
    if 1 << items <= count:
        subsets: Bools = (np.arange(1 << items)[:, None] >> np.arange(items)) & 1 > 0
    else:
        rng = np.random.default_rng(seed)
        sizes = rng.integers(2, max(2, min(items, LARGEST_SAMPLED)) + 1, size=(count, 1))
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
        offer = judge.offer
        items = np.flatnonzero(offer.market.per_item(self.columns, np.logical_or))
        singles = np.eye(len(offer.market), dtype=bool)[items]
        everything = singles.any(axis=0)
        opening = np.vstack([np.zeros_like(everything), singles, everything, everything & ~singles])
        found = [judge(np.broadcast_to(opening, (len(offer.prices), *opening.shape)))]
        none, alone, whole, without = np.split(found[0].losses, [1, 1 + len(items), 2 + len(items)], axis=1)
        merit = np.maximum(none - alone, without - whole) / np.maximum(offer.prices[:, items], 1e-12)
        merit[~offer.available[:, items]] = -np.inf
        shortlist = items[np.argsort(-merit, axis=1, kind="stable")[:, : self.shortlist]]
        listed = np.any(_as_subsets(shortlist, len(offer.market)), axis=1)[:, None]
        found.append(judge(listed))
        empty = found[0].pick(np.s_[:, :1])
        return Candidates.join(found + _walk(judge, empty, shortlist) + _walk(judge, found[1], shortlist))


def _as_subsets(items: Ints, count: int) -> Bools:
    subsets: Bools = items[..., None] == np.arange(count)
    return subsets


def _walk(judge: Judge, here: Candidates, moves: Ints) -> list[Candidates]:
    """Toggle the items of `moves` one at a time, each time taking the best change of loss per price."""
    cases, found = np.arange(len(moves)), []
    while moves.shape[1] > 1:
        tried = judge(here.subsets ^ _as_subsets(moves, here.subsets.shape[2]))
        found.append(tried)
        change = (tried.losses - here.losses) / np.maximum(np.abs(tried.prices - here.prices), 1e-12)
        best = change.argmin(axis=1)
        here = tried.pick(np.s_[cases, best, None])
        moves = moves[np.arange(moves.shape[1]) != best[:, None]].reshape(len(cases), -1)
    return found

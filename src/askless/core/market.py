"""What can still be bought for each case, and the one way in which its bill is worked out.

A live case comes as its evidence, with no order of purchase. So the bill depends on the set of items alone:
their own prices, and for each group the largest shared fee among them. Every quoted price is a rise in that.
"""

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints, Rows
from askless.core.errors import warn
from askless.core.evidence import Evidence
from askless.core.stakes import Stake

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ROUNDING = 1e-9
"""The relative slack that lets 0.1 + 0.2 fit under a cap of 0.3."""
TIE = 1e-6
"""Priorities this close, relative to the best, tie. Ties go to the first column."""


@dataclass(frozen=True)
class Prerequisite:
    """A condition for buying an item: `column` is observed, and passes a test such as `>= 50` if given."""

    column: int
    relation: str = ""
    values: tuple[float, ...] = ()

    def holds(self, rows: Floats) -> Bools:
        cells = rows[:, self.column]
        holds: Bools = ~np.isnan(cells)
        if self.relation in ORDERINGS:
            holds &= ORDERINGS[self.relation](cells, self.values[0])
        elif self.relation:
            holds &= np.isin(cells, self.values, invert=self.relation == "!=")
        return holds


Rules = tuple[tuple[int, Prerequisite], ...]
"""Pairs of an item and a condition that must hold before it is bought."""


@dataclass(frozen=True, eq=False)
class Market:
    """A price list laid over a model's columns. An *item* is one purchase: a column, or a panel of them.

    Every column belongs to exactly one item, and items follow the order of their first columns.
    Arrays have one entry per item unless stated.
    """

    names: tuple[str, ...]
    item_of: Ints
    """Per column, the item that reveals it."""
    prices: Floats
    """Each item's own price, without any shared fee."""
    fees: Floats
    """The shared fee that each item needs. A case pays one fee per group."""
    groups: tuple[Ints, ...]
    """The items of each group."""
    mandatory: Bools
    forbidden: Bools
    given: Bools
    """Known for free at the start of each case."""
    prerequisites: Rules = ()
    """Items with their conditions. An item comes after those it depends on."""
    charge_unavailable: bool = False
    rounding: float = ROUNDING
    tie: float = TIE
    stake: Stake | None = None

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def key(self) -> Hashable:
        """Equal for markets in which every case gets the same offers."""
        arrays = (
            self.item_of,
            self.prices,
            self.fees,
            self.mandatory,
            self.forbidden,
            self.given,
            *self.groups,
        )
        return (
            *(array.tobytes() for array in arrays),
            self.prerequisites,
            self.charge_unavailable,
            self.rounding,
        )

    @cached_property
    def has_panels(self) -> bool:
        return len(self) < len(self.item_of)

    @cached_property
    def for_sale(self) -> Bools:
        return ~self.forbidden & ~self.given

    @cached_property
    def prices_alone(self) -> Floats:
        """What each item costs as the first of its group."""
        return self.prices + self.fees

    @cached_property
    def full_price(self) -> float:
        """The bill for everything that is for sale."""
        return float(self.subset_prices(self.for_sale))

    @cached_property
    def typical_price(self) -> float:
        """The full price, shared among the items for sale."""
        return self.full_price / max(1, int(self.for_sale.sum()))

    @cached_property
    def required(self) -> Bools:
        """The mandatory items for sale, with what must come before them."""
        return self.with_prerequisites(self.mandatory & self.for_sale, self.for_sale)

    @cached_property
    def opening(self) -> Bools:
        """The mandatory and free items of a first round: those with no prerequisite left to buy."""
        items: Bools = self.for_sale & (self.mandatory | (self.prices_alone == 0))
        for item, condition in self.prerequisites:
            items[item] &= self.given[self.item_of[condition.column]]
        return items

    def known_at_start(self, cases: Evidence) -> Bools:
        """The cells that need no request: (cases, columns)."""
        given = np.tile(self.columns_of(self.given), (len(cases), 1))
        return given if cases.volunteered is None else given | cases.volunteered

    def stakes(self, rows: Floats) -> Floats:
        """How many times the usual amount is at stake for each row. Without a stake column it is 1."""
        return np.ones(len(rows)) if self.stake is None else self.stake.relative(rows)

    def columns_of(self, items: Bools) -> Bools:
        """Turn masks over items into masks over columns, along the last axis."""
        return items[..., self.item_of] if self.has_panels else items

    def per_item(self, cells: NDArray[Any], combine: np.ufunc) -> NDArray[Any]:
        """Turn values per column into values per item, along the last axis, such as by `np.maximum`."""
        if not self.has_panels:
            return cells
        order = np.argsort(self.item_of, kind="stable")
        starts = np.searchsorted(self.item_of[order], np.arange(len(self)))
        return combine.reduceat(cells[..., order], starts, axis=-1)

    def paid(self, evidence: Evidence) -> Bools:
        """The items on each case's bill."""
        billed = evidence.asked if self.charge_unavailable else evidence.observed
        if evidence.volunteered is not None:
            billed = billed & ~evidence.volunteered
        return self.per_item(billed, np.logical_or)

    def bill(self, evidence: Evidence) -> Floats:
        """What each case has cost, free of the noise of floating-point sums."""
        return self.subset_prices(self.paid(evidence)).round(10)

    def subset_prices(self, subsets: Bools, paid: Bools | None = None) -> Floats:
        """What each subset of items adds to the bill for those already `paid`. The two broadcast."""
        paid = np.zeros(len(self), dtype=bool) if paid is None else paid
        total: Floats = np.einsum("...m,m->...", subsets & ~paid, self.prices)
        for members in self.groups:
            total = total + np.maximum(self._fee(subsets, members) - self._fee(paid, members), 0)
        return total

    def next_prices(self, paid: Bools) -> Floats:
        """Return what each item would add to the bill for those already `paid`: (cases, items)."""
        prices: Floats = np.where(paid, 0.0, self.prices)
        for members in self.groups:
            prices[:, members] += np.maximum(self.fees[members] - self._fee(paid, members)[:, None], 0)
        return prices

    def prices_in_turn(self, items: Ints) -> Floats:
        """Return what each of `items` adds to the bill when they are bought in this order."""
        prices = self.prices[items]
        for members in self.groups:
            shared = np.isin(items, members)
            prices[shared] += np.diff(np.maximum.accumulate(self.fees[items[shared]]), prepend=0)
        return prices

    def _fee(self, items: Bools, members: Ints) -> Floats:
        """Return the largest shared fee among the marked `items` that are `members` of one group."""
        return np.asarray((items[..., members] * self.fees[members]).max(axis=-1))

    def warn_of_uneven_fees(self) -> bool:
        """Warn of each group whose items have different shared fees. Return whether there is any."""
        uneven = [members for members in self.groups if np.ptp(self.fees[members]) > self.rounding]
        for members in uneven:
            low, high = members[self.fees[members].argsort()[[0, -1]]]
            warn(
                f"The shared fee (the cost less the cost in its group) is {self.fees[low]:g} for "
                f"{self.names[low]!r} but {self.fees[high]:g} for {self.names[high]!r}. A case pays the "
                "largest fee among what it buys from the group, in whatever order. To charge otherwise, give "
                "the group one fee."
            )
        return bool(uneven)

    def with_prerequisites(self, subsets: Bools, unasked: Bools) -> Bools:
        """Add to each subset the `unasked` items that must come before its members. The two broadcast."""
        return self._following(self.prerequisites, subsets, unasked)

    def _following(self, rules: Rules, subsets: Bools, unasked: Bools) -> Bools:
        if rules:
            subsets = np.broadcast_to(subsets, np.broadcast_shapes(subsets.shape, unasked.shape)).copy()
        for item, condition in reversed(rules):
            first = self.item_of[condition.column]
            subsets[..., first] |= subsets[..., item] & unasked[..., first]
        return subsets

    @cached_property
    def _rules_by_item(self) -> dict[int, Rules]:
        """For each item that has a prerequisite: its own rules, and those of what must come before it."""
        everything = np.ones(len(self), dtype=bool)
        rules = {}
        for item in dict(self.prerequisites):
            chain = self.with_prerequisites(np.arange(len(self)) == item, everything)
            rules[item] = tuple(rule for rule in self.prerequisites if chain[rule[0]])
        return rules

    def obtainable(self, evidence: Evidence) -> Bools:
        """Mark the unasked, unforbidden items whose prerequisites hold or may yet turn out to hold."""
        items: Bools = self.per_item(~evidence.asked, np.logical_or) & ~self.forbidden
        for item, condition in self.prerequisites:
            pending = ~evidence.asked[:, condition.column] & items[:, self.item_of[condition.column]]
            items[:, item] &= condition.holds(evidence.values) | pending
        return items

    def unlocked(self, evidence: Evidence) -> Bools:
        """The items whose prerequisites hold already."""
        items = np.ones((len(evidence), len(self)), dtype=bool)
        for item, condition in self.prerequisites:
            items[:, item] &= condition.holds(evidence.values)
        return items

    def offer(self, evidence: Evidence, cost_weight: Floats | float, max_cost: Floats | float) -> "Offer":
        """State the terms of each case's next purchase. The weight and the cap may differ by case."""
        paid = self.paid(evidence)
        unasked = self.per_item(~evidence.asked, np.logical_or)
        available = self.obtainable(evidence)
        prices = self.next_prices(paid)
        for item, rules in self._rules_by_item.items():
            firsts = [self.item_of[condition.column] for own, condition in rules if own == item]
            if len(waits := np.flatnonzero(unasked[:, firsts].any(axis=1))):
                chain = self._following(rules, np.arange(len(self)) == item, unasked[waits])
                prices[waits, item] = self.subset_prices(chain, paid[waits])
        budget = np.maximum(max_cost * (1 + self.rounding) - self.subset_prices(paid), 0.0)
        affordable = available & (prices <= budget[:, None])
        capped = (available != affordable).any(axis=1)
        weights = np.broadcast_to(np.asarray(cost_weight, dtype=float), len(evidence))
        return Offer(self, affordable, prices, budget, weights, paid, capped)


@dataclass(frozen=True, eq=False)
class Offer:
    """The terms of the next purchase, per case.

    Attributes
    ----------
    market : Market
        The items: `market.names`, and `market.item_of` for the item that reveals each column. The rest of
        it is private.
    available : bool array of shape (cases, items)
        Items that are allowed, affordable and not yet asked.
    prices : array of shape (cases, items)
        What each item would add to the bill, with any prerequisites that it still needs.
    budget : array of shape (cases,)
        What is left under the cap; infinite without one.
    cost_weight : array of shape (cases,)
        The loss that one unit of cost is worth.
    paid : bool array of shape (cases, items)
        Items already on the bill.
    capped : bool array of shape (cases,)
        Whether the cap rules out some item.
    """

    market: Market
    available: Bools
    prices: Floats
    budget: Floats
    cost_weight: Floats
    paid: Bools
    capped: Bools

    def __getitem__(self, cases: Rows) -> "Offer":
        per_case = (self.available, self.prices, self.budget, self.cost_weight, self.paid, self.capped)
        return Offer(self.market, *(array[cases] for array in per_case))  # type: ignore[arg-type]


def at_most(cost: Any, limit: Any) -> Any:
    """Whether costs are at most their limits, but for rounding."""
    # Callers negate the result with `~`. On two floats, `<=` gives a Python bool, and `~True` is -2.
    return np.less_equal(cost, limit * (1 + ROUNDING))

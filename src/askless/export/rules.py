"""What `core.loop.step` and a protocol do with a case, restated as conditions that can be written out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from askless.core.market import Market
from askless.core.schema import Schema
from askless.export.conditions import (
    ALWAYS,
    NEVER,
    Asked,
    Comparison,
    Condition,
    Volunteered,
    all_of,
    any_of,
    negated,
)
from askless.policies.protocols.tree import LEAF, Protocol


@dataclass(frozen=True, eq=False)
class Rules:
    """The conditions under which a protocol's case branches, buys and pays.

    An item is one thing for sale: a single column, or a panel of several.
    """

    schema: Schema
    market: Market
    protocol: Protocol
    in_rounds: bool
    """Whether purchases come in rounds. The protocol's own orders then include what is mandatory or free."""
    has_volunteered: bool

    def branches(self, node: int) -> list[tuple[Condition, int]]:
        """The ways on from a node, each with the node that it leads to. Exactly one of them holds."""
        column = int(self.protocol.column[node])
        threshold = float(self.protocol.threshold[node])
        tests: list[Condition] = [Comparison(column, relation, (threshold,)) for relation in ("<=", ">")]
        if np.isnan(threshold):
            members = self.protocol.members[node, : self.schema.n_codes[column]]
            # Only the side without "any other category" can be listed.
            listed = tuple(np.flatnonzero(members != members[-1]).astype(float).tolist())
            tests = [Comparison(column, "=", listed), Comparison(column, "!=", listed)]
            tests = tests if listed else [NEVER, Comparison(column)]
            tests = tests[:: -1 if members[-1] else 1]
        ways = zip([*tests, negated(Comparison(column))], self.protocol.children[node].tolist(), strict=True)
        return [(test, child) for test, child in ways if child != LEAF]

    def columns(self, item: int) -> list[int]:
        return [int(column) for column in np.flatnonzero(self.market.item_of == item)]

    def wanted(self, node: int) -> dict[int, Condition]:
        """The items of a node's orders, each with the condition that a case still waits for it."""
        ordered = self.protocol.orders[node]
        above = node
        while above:
            above = int(self.protocol.parents[above])
            ordered = ordered & ~self.protocol.orders[above]
        wanted = {}
        for item in np.unique(self.market.item_of[ordered]).tolist():
            lacks = any_of(*(self._unasked(column) for column in self.columns(item) if ordered[column]))
            wanted[item] = all_of(lacks, self._allowed(item))
        return {item: when for item, when in wanted.items() if when != NEVER}

    def mandatory(self) -> dict[int, Condition]:
        """The mandatory items, each with the condition that a case still lacks it and may get it."""
        items = np.flatnonzero(self.market.mandatory & (not self.in_rounds))
        return {item: self._obtainable(item) for item in items.tolist()}

    def free(self) -> dict[int, Condition]:
        """The items that can come to cost nothing, such as the rest of a panel, each with when it does."""
        may_be_free = (self.market.prices == 0) | (np.bincount(self.market.item_of) > 1)
        return {
            item: all_of(
                self._obtainable(item),
                *(any_of(negated(needed), self._covered(link)) for link, needed in self.chain(item).items()),
            )
            for item in np.flatnonzero(may_be_free & self.market.for_sale & (not self.in_rounds)).tolist()
        }

    def requests(self, item: int) -> Iterator[tuple[Condition, int]]:
        """Yield (condition, item) for each prerequisite, then the item. Ask for the first that holds."""
        for rule in reversed(self._prerequisites(item)):
            for condition, first in self.requests(int(self.market.item_of[rule.column])):
                yield all_of(self._unasked(rule.column), condition), first
        yield ALWAYS, item

    def chain(self, item: int) -> dict[int, Condition]:
        """An item and all its prerequisites, each with the condition that it counts in the item's price."""
        chain: dict[int, Condition] = {item: ALWAYS}
        for dependent, rule in reversed(self.market.prerequisites):
            if dependent in chain:
                first = int(self.market.item_of[rule.column])
                needed = all_of(chain[dependent], self._incomplete(first))
                chain[first] = any_of(chain.get(first, NEVER), needed)
        return chain

    def paid(self, item: int) -> Condition:
        """The condition that a case has been billed for an item."""
        billed = Asked if self.market.charge_unavailable else Comparison
        brought = Volunteered if self.has_volunteered else lambda _: NEVER
        return any_of(*(all_of(billed(column), negated(brought(column))) for column in self.columns(item)))

    def sharing_fee(self, item: int) -> list[int]:
        """The items whose purchase pays all of this one's shared fee."""
        group = next((group for group in self.market.groups if item in group), np.array([item]))
        return [int(other) for other in group if self.market.fees[other] >= self.market.fees[item]]

    def _covered(self, item: int) -> Condition:
        """The condition that an item would add nothing more to the bill."""
        if self.market.prices[item] > 0:
            return self.paid(item)
        return any_of(*map(self.paid, self.sharing_fee(item))) if self.market.fees[item] > 0 else ALWAYS

    def _prerequisites(self, item: int) -> list[Comparison]:
        return [rule for dependent, rule in self.market.prerequisites if dependent == item]

    def _unasked(self, column: int) -> Condition:
        return NEVER if self.market.given[self.market.item_of[column]] else negated(Asked(column))

    def _incomplete(self, item: int) -> Condition:
        return any_of(*map(self._unasked, self.columns(item)))

    def _obtainable(self, item: int) -> Condition:
        return all_of(self._incomplete(item), self._allowed(item))

    def _allowed(self, item: int) -> Condition:
        """The condition that an item is not forbidden, and that each prerequisite holds or may yet hold."""
        may_hold = (
            any_of(rule, all_of(self._unasked(rule.column), self._allowed(self.market.item_of[rule.column])))
            for rule in self._prerequisites(item)
        )
        return NEVER if self.market.forbidden[item] else all_of(*may_hold)

"""A policy that people can read: a tree that buys, branches on what is known, and stops with an answer."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.interfaces import Scores
from askless.core.market import Market, Offer, at_most

LEAF = -1
YES, NO, UNAVAILABLE = range(3)
"""The branches of a node."""


@dataclass(frozen=True, eq=False)
class Protocol:
    """On reaching a node, a case gets the node's orders and then takes the branch that its test says.

    Arrays have one entry per node. Node 0 is the root, and children come after their parent.
    """

    orders: Bools
    """(nodes, columns): what is bought here, unless it is known already."""
    column: Ints
    """What is tested, or `LEAF`. This node or one above it has ordered it."""
    threshold: Floats
    """Numbers up to this take `YES`. NaN marks a test of categories."""
    members: Bools
    """(nodes, category codes): those that take `YES`."""
    children: Ints
    """(nodes, 3), by branch. `UNAVAILABLE` is `LEAF` where a test above has shown that there is a value."""
    beliefs: Floats
    """(nodes, outputs): the belief about a case that ends here."""
    shares: Floats
    """The share of the training cases that get here."""
    errors: Floats
    """The root mean square distance of those cases' targets from the belief."""
    stakes: Floats
    """The mean stake of those cases, relative to all cases. A stake says how much a case's mistakes count."""

    def __post_init__(self) -> None:
        nodes = len(self.column)
        inner = np.flatnonzero(self.column != LEAF)
        below = self.children[inner]
        is_tree = np.array_equal(np.sort(below[below != LEAF]), np.arange(1, nodes))
        is_ordered = (below[:, :UNAVAILABLE] > inner[:, None]).all()
        if {len(array) for array in vars(self).values()} != {nodes} or not (is_tree and is_ordered):
            raise ValueError("The nodes of the protocol do not fit together.")

    @cached_property
    def parents(self) -> Ints:
        """The parent of each node. The root is its own parent."""
        parents = np.zeros(len(self.column), int)
        (above, branch) = np.nonzero(self.children != LEAF)
        parents[self.children[above, branch]] = above
        return parents

    @cached_property
    def is_fallback(self) -> Bools:
        """Whether a node lies behind a branch for "unavailable"."""
        is_fallback = np.isin(np.arange(len(self.column)), self.children[:, UNAVAILABLE])
        for node, parent in enumerate(self.parents):
            is_fallback[node] |= is_fallback[parent]
        return is_fallback

    @cached_property
    def lacks_evidence(self) -> Bools:
        """Whether a case that ends at a node has missed a test: it was unavailable, or is still to come."""
        return np.asarray(self.is_fallback | (self.column != LEAF))

    @property
    def leaves(self) -> int:
        """The number of leaves, not counting those behind a branch for "unavailable"."""
        return int(np.count_nonzero((self.column == LEAF) & ~self.is_fallback))

    @property
    def squared_error(self) -> float:
        return float(self.shares * self.errors**2 @ (self.column == LEAF))

    def branches(self, nodes: Ints, values: Floats) -> Ints:
        """The branch that each value takes at its node."""
        codes = np.nan_to_num(values).clip(0, self.members.shape[1] - 1).astype(int)
        is_yes = (values <= self.threshold[nodes]) | self.members[nodes, codes]
        return np.where(np.isnan(values), UNAVAILABLE, np.where(is_yes, YES, NO))

    def cut(self, at: Bools) -> "Protocol":
        """Make leaves of some nodes, which then order nothing, and drop all that is below them."""
        kept = np.ones(len(at), dtype=bool)
        for node, parent in enumerate(self.parents[1:], 1):
            kept[node] = kept[parent] & ~at[parent]
        places = np.where((self.children == LEAF) | at[:, None], LEAF, (kept.cumsum() - 1)[self.children])
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays |= {"orders": self.orders & ~at[:, None], "column": np.where(at, LEAF, self.column)}
        return Protocol(**{name: array[kept] for name, array in (arrays | {"children": places}).items()})

    def merged(self, answers: Ints, among: Bools | bool = True) -> "Protocol":
        """Make a leaf of each node whose descendants all give the same answer as the node itself.

        Branches for "unavailable" that no training case took are ignored. Only nodes marked in `among`
        change.
        """
        agrees = np.ones(len(answers), dtype=bool)
        for node in range(len(answers) - 1, 0, -1):
            parent = self.parents[node]
            if self.shares[node] or node != self.children[parent, UNAVAILABLE]:
                agrees[parent] &= agrees[node] & (answers[node] == answers[parent])
        return self.cut(agrees & among & (self.column != LEAF))

    def trimmed(self, market: Market) -> "Protocol":
        """Remove the orders that no test needs.

        A test behind "unavailable" does not justify an order above that branch, and is cut if it loses its
        order.
        """
        tests = self.column[:, None] == np.arange(self.orders.shape[1])
        needed = market.per_item(tests, np.logical_or)
        for node in range(len(needed) - 1, 0, -1):
            needed[self.parents[node]] |= needed[node] & (
                node != self.children[self.parents[node], UNAVAILABLE]
            )
        lost = self.orders & ~market.columns_of(market.with_prerequisites(needed, ~market.given))
        kept = replace(self, orders=self.orders & ~lost)
        for node, parent in enumerate(self.parents):
            lost[node] |= lost[parent]
        return kept.cut(np.any(lost & tests, axis=1))

    def opened(self, market: Market) -> "Protocol":
        """Add what is mandatory or free to the first round of each path, or to its end if it has none."""
        buys = np.any(self.orders & market.columns_of(market.for_sale), axis=1)
        is_later = np.zeros(len(buys), dtype=bool)
        for node, parent in enumerate(self.parents[1:], 1):
            is_later[node] = is_later[parent] | buys[parent]
        is_first = (buys | (self.column == LEAF)) & ~is_later
        return replace(self, orders=self.orders | is_first[:, None] & market.columns_of(market.opening))

    def bills(self, market: Market) -> Floats:
        """The most that a case can have cost once it has a node's orders."""
        ordered = market.per_item(self.orders, np.logical_or) | market.mandatory
        empty = np.zeros_like(ordered)
        is_single = np.bincount(market.item_of) == 1
        for node, parent in enumerate(self.parents):
            ordered[node] |= ordered[parent]
            empty[node] = empty[parent]
            if node == self.children[parent, UNAVAILABLE] and not market.charge_unavailable:
                item = market.item_of[self.column[parent]]
                empty[node, item] = is_single[item]
        return market.subset_prices(
            market.with_prerequisites(ordered, market.for_sale) & market.for_sale & ~empty
        )


@dataclass(frozen=True, eq=False)
class ProtocolInUse:
    """A protocol on the terms of a market. It is both the policy and the predictor.

    What is forbidden, or fails its prerequisite, counts as unavailable.
    """

    protocol: Protocol
    market: Market
    orders_sets: bool = False
    """Whether a node's orders are one round."""

    work = 500

    @classmethod
    def within(
        cls, protocol: Protocol, market: Market, cap: float, in_rounds: bool = False
    ) -> "ProtocolInUse":
        """End each path before the first order that could pass the cap."""
        too_dear = ~at_most(protocol.bills(market), cap)
        protocol = protocol.cut(too_dear) if too_dear.any() else protocol
        return cls(protocol.opened(market) if in_rounds else protocol, market, in_rounds)

    def walk(self, evidence: Evidence) -> tuple[Ints, Bools]:
        """The node at which each case stands, and the columns for which it waits there."""
        tree = self.protocol
        market = self.market
        still_to_ask = market.columns_of(market.obtainable(evidence)) & ~evidence.asked
        nodes = np.zeros(len(evidence), int)
        moving = np.arange(len(evidence))
        while len(moving):
            waits = (tree.orders[nodes[moving]] & still_to_ask[moving]).any(axis=1)
            moving = moving[~waits & (tree.column[nodes[moving]] != LEAF)]
            here = nodes[moving]
            nodes[moving] = tree.children[
                here, tree.branches(here, evidence.values[moving, tree.column[here]])
            ]
        return nodes, tree.orders[nodes] & still_to_ask

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        wanted = self.market.per_item(self.walk(evidence)[1], np.logical_or)
        return Scores(np.where(wanted, 1.0, -np.inf), np.full(wanted.shape, np.nan))

    def predict(self, evidence: Evidence) -> Floats:
        return self.protocol.beliefs[self.walk(evidence)[0]]


@dataclass(frozen=True, eq=False)
class Protocols:
    """One protocol for each level of spending."""

    weights: Floats
    """The lowest cost weight that each protocol serves, in falling order."""
    protocols: tuple[Protocol, ...]
    orders_sets: bool = False

    work = 500
    tied_to_prices = True

    def at(self, cost_weight: float, market: Market, cap: float) -> ProtocolInUse:
        """The protocol for a cost weight and a cap.

        If the cap cuts it short, a cheaper one may replace it.
        """
        *cheaper, own = self.protocols[: int(self.levels(cost_weight)) + 1]
        rivals = [] if at_most(own.bills(market), cap).all() else cheaper
        cut = [ProtocolInUse.within(one, market, cap, self.orders_sets) for one in (own, *rivals)]
        return min(cut, key=lambda in_use: in_use.protocol.squared_error)

    def levels(self, cost_weights: Floats | float) -> Ints:
        """The index of the protocol that serves each cost weight."""
        return np.asarray(np.searchsorted(-self.weights[:-1], -cost_weights))

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        """Score the items as if there were no cap. Use `at` for a protocol that obeys one."""
        priority = np.empty(offer.prices.shape)
        levels = self.levels(offer.cost_weight)
        for level in np.unique(levels):
            cases = levels == level
            in_use = ProtocolInUse(self.protocols[level], offer.market, self.orders_sets)
            priority[cases] = in_use.score(evidence[cases], offer[cases]).priority
        return Scores(priority, np.full(priority.shape, np.nan))

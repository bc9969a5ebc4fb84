"""Grow many protocols at once: each node keeps every split that some cost weight would choose there.

A protocol is a decision tree that buys the features it tests. An *order* is a set of items bought together,
and a *round* is one such order when their number is limited.
"""

import heapq
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.market import Market, at_most
from askless.core.objectives import Objective
from askless.policies.protocols.cuts import EMPTY, BinnedRows, Cuts, total_loss

LEAST_WEIGHT = 2.0
"""The least total weight of a test's yes or no branch, counted in real rows."""
DEEPEST = 12
"""The most tests on one path."""
FEWEST_EMPTY = 20.0
"""If fewer rows than this lack the tested value, the "unavailable" branch learns from all the node's rows."""
LARGEST_ROUND = 8
PATIENCE = 3.0
"""A round is spent only on a purchase that gains this many times what a test of known values would."""

STAKE_QUANTILES = (0.15, 0.35, 0.5, 0.65, 0.85)
"""Where the root may split on the stake, the column that says how much a case's mistakes count."""


@dataclass(eq=False)
class Node:
    rows: Ints
    moments: Floats
    """The total weight of the rows, followed by the weighted sum of their targets."""
    known: Bools
    """The items that are given or have been ordered."""
    tested: tuple[int, ...] = ()
    """The columns of the tests above."""
    rounds: int = 0
    cuts: Cuts | None = None
    splits: dict[tuple[int, bytes], "Split"] = field(default_factory=dict)


@dataclass(eq=False)
class Split:
    column: int
    order: Bools
    """The items that must be bought for this test."""
    cost: float
    """The total price of the order over all rows of the node."""
    bill: float
    """The most that a case has cost once it has the order."""
    gain: float
    yes: Bools
    children: tuple[Node, Node, Node]
    """The nodes for yes, no and unavailable."""
    stand_in: Node | None = None
    """A node with all the parent's rows, used if too few rows take the "unavailable" branch."""


@dataclass(frozen=True, eq=False)
class Grower:
    rows: BinnedRows
    columns: Ints
    """The model's column for each of those in `rows`."""
    objective: Objective
    market: Market
    max_cost: float
    max_rounds: int | None

    @cached_property
    def worth(self) -> float:
        """The loss per row that knowing every target would remove."""
        moments = self.rows.moments
        saved = total_loss(moments.sum(axis=0), self.objective) - total_loss(moments, self.objective).sum()
        return max(float(saved / moments[:, 0].sum()), 1e-12)

    def root(self) -> Node:
        everyone = np.arange(len(self.rows.bins), dtype=np.int32)
        return Node(everyone, self.rows.moments.sum(axis=0), self.market.given)

    def split_by_stake(self, root: Node) -> list[Node]:
        """Add some tests of the stake to the root, and return their branches.

        Such a test need say nothing about the target. It pays because one side then buys more.
        """
        if self.market.stake is None:
            return []
        column = int(np.searchsorted(self.columns, self.market.stake.column))
        tops = np.quantile(self.rows.bins[:, column], STAKE_QUANTILES, method="inverted_cdf")
        nothing = np.zeros(len(self.market), dtype=bool)
        branches: list[Node] = []
        for top in np.unique(tops[tops < len(self.rows.edges[column])]):
            passing = np.arange(EMPTY) <= top
            children = self._children(root, column, nothing, passing)
            root.splits[column, passing.tobytes()] = Split(column, nothing, 0.0, 0.0, 0.0, passing, children)
            branches += children[:2]
        return branches

    def grow(self, root: Node, cost_weight: float, leaves: int) -> None:
        """Split the leaf that gains most, again and again. Pruning undoes what did not pay."""
        queue = list[tuple[float, int, Split]]()
        ties = count()

        def consider(node: Node) -> None:
            if len(node.tested) < DEEPEST and (split := self.best_split(node, cost_weight)):
                heapq.heappush(queue, (-split.gain, next(ties), split))

        consider(root)
        for _ in range(leaves - 1):
            for child in heapq.heappop(queue)[2].children[:2] if queue else ():
                consider(child)

    def best_split(self, node: Node, cost_weight: float, without: int = -1) -> Split | None:
        """The test whose gain most exceeds its weighted price, if any gains at all."""
        market = self.market
        cuts = self._cuts(node)
        items = self.market.item_of[self.columns]
        orders, prices, allowed = self._orders(node, np.zeros(len(market), dtype=bool))
        payers = node.moments[0] if market.charge_unavailable else cuts.filled
        is_useful = allowed & (cuts.gains > 1e-9 * abs(cuts.gains).max()) & (np.arange(len(items)) != without)
        if not is_useful.any():
            return None
        profits = np.where(is_useful, cuts.gains - cost_weight * prices * payers, -np.inf)
        if self.max_rounds:
            profits[node.known[items]] *= PATIENCE
        column = int(profits.argmax())
        order = orders[column]
        cost = float((prices * payers)[column])
        if self.max_rounds and order.any():
            order = self._round(node, order, column, cost_weight)
            cost = float(market.subset_prices(order, self._paid(node))) * node.moments[0]
        if (key := (column, order.tobytes())) not in node.splits:
            children = self._children(node, column, order, cuts.yes[column])
            bill = float(market.subset_prices(self._paid(node) | order))
            node.splits[key] = Split(
                column, order, cost, bill, cuts.gains[column], cuts.yes[column], children
            )
        return node.splits[key]

    def fallback(self, node: Node, split: Split) -> Node:
        """The node from which to learn what to do when the tested value is unavailable."""
        empty = split.children[2]
        if empty.moments[0] >= FEWEST_EMPTY:
            return empty
        if split.stand_in is None:
            cuts = self._cuts(node)
            split.stand_in = Node(node.rows, node.moments, empty.known, empty.tested, empty.rounds, cuts)
        return split.stand_in

    def _cuts(self, node: Node) -> Cuts:
        if node.cuts is None:
            node.cuts = self.rows.best_cuts(node.rows, self.objective, LEAST_WEIGHT, self.worth)
        return node.cuts

    def _paid(self, node: Node) -> Bools:
        return self.market.required | node.known & self.market.for_sale

    def _orders(self, node: Node, ordered: Bools) -> tuple[Bools, Floats, Bools]:
        """Per column, the items that a test of it needs, their price, and whether they may be bought."""
        market = self.market
        paid = self._paid(node) | ordered
        own = market.item_of[self.columns, None] == np.arange(len(market))
        orders = market.with_prerequisites(own, ~node.known) & ~node.known
        prices = market.subset_prices(orders, paid)
        allowed = at_most(market.subset_prices(paid) + prices, self.max_cost)
        allowed &= ~(orders & market.forbidden).any(axis=1)
        if self.max_rounds:
            allowed &= orders.sum(axis=1) <= (node.rounds < self.max_rounds)
        return orders, prices, allowed

    def _round(self, node: Node, order: Bools, column: int, cost_weight: float) -> Bools:
        """Extend a round's order by items that pay off across the groups which the order so far separates."""
        assert self.max_rounds is not None
        # With rounds to spare, an item that only some of the groups need can wait.
        charge = cost_weight * node.moments[0] * (self.max_rounds - node.rounds)
        groups = [node]
        order = order | self.market.opening & ~node.known
        for _ in range(LARGEST_ROUND - 1):
            heaviest = heapq.nlargest(8, groups, key=lambda group: group.moments[0])
            parted = [group for group in heaviest if self._cuts(group).gains[column] > 0]
            groups = [group for group in groups if group not in parted]
            for group in parted:
                groups += self._children(group, column, order, self._cuts(group).yes[column])[:2]
            orders, prices, allowed = self._orders(node, order)
            gains = sum(self._cuts(group).gains for group in groups)
            profits = np.where(allowed & (orders & ~order).any(axis=1), gains - charge * prices, 0)
            if profits[column := int(profits.argmax())] <= 0:
                break
            order = order | orders[column]
        return order

    def _children(self, node: Node, column: int, order: Bools, passing: Bools) -> tuple[Node, Node, Node]:
        branches = branches_of(self.rows.bins[node.rows, column], passing)
        known = node.known | order
        tested = (*node.tested, column)
        rounds = node.rounds + int(order.any())
        parts = (node.rows[branches == branch] for branch in range(3))
        yes, no, empty = (Node(rows, self.rows.total(rows), known, tested, rounds) for rows in parts)
        return yes, no, empty


def branches_of(bins: Ints, yes: Bools) -> Ints:
    """The branch of each cell: 0 if its bin is marked in `yes`, 1 if not, and 2 if the cell is empty."""
    return np.asarray(np.insert(~yes * np.uint8(1), EMPTY, 2)[bins])

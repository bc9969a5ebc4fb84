"""Choose among the grown splits by loss, cost and size together, for each level of spending."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.market import at_most
from askless.core.objectives import Objective
from askless.core.sample import Sample
from askless.policies.baselines import falling_rates
from askless.policies.protocols.growing import Grower, Node, Split, branches_of
from askless.policies.protocols.tree import LEAF, UNAVAILABLE, Protocol, Protocols

READABLE_LEAVES = 32
"""The most leaves of a protocol, unless the user sets another limit."""
GROWN_WEIGHTS = 6
"""The number of cost weights at which trees are grown."""
PRUNED_WEIGHTS = 48
LEAF_CHARGES = 28
"""Pruning tries this many penalties per leaf, each at `PRUNED_WEIGHTS` cost weights and at zero."""
LEVELS = 14
"""The number of mean costs, from cheapest to dearest, for which a protocol is chosen."""
OVERGROWTH = 2.5
"""A tree is grown to this many times the leaves that may be kept."""
NOISE = 0.5
"""A smaller protocol is preferred if its loss is within this many standard errors of the best."""
PLAIN, MAIN_IS_FREE, CAPPED = range(3)
"""Ways to prune. A weight alone leaps from buying little to a dear test with all its sequels, so there
are also protocols for which that test's price does not count, and ones that are capped at the mean cost."""
FALLBACK_GAIN = 0.05
"""A test behind "unavailable" is kept only if it removes this share of a node's removable loss."""


def distil(
    grower: Grower, real: Sample, objective: Objective, max_leaves: int | None, mean_cost: float | None
) -> Protocols:
    """Grow trees at several cost weights, prune them in many ways, and keep one per level of spending.

    The grower's first rows are the `real` ones, and all its rows together weigh as much as those.
    """
    root = grower.root()
    most_leaves = max_leaves or READABLE_LEAVES
    rates = _rates(grower)
    grown_leaves = int(min(OVERGROWTH * most_leaves, 4 + len(real) / 16))
    cap = min(grower.max_cost, mean_cost or np.inf)
    by_stake = grower.split_by_stake(root)
    for weight in np.geomspace(rates[0] / 3, rates[1] * 3, GROWN_WEIGHTS):
        grower.grow(root, weight, grown_leaves)
        for branch in by_stake:
            grower.grow(branch, weight, grown_leaves // 4)
    if any(split.bill > cap / 2 for split in root.splits.values()):
        replace(grower, max_cost=cap).grow(root, rates[1] * 3, grown_leaves)
    weights, charges, kinds = np.meshgrid(
        np.append(np.geomspace(2 * rates[0], rates[1], PRUNED_WEIGHTS), 0),
        np.geomspace(1e-4, 0.2, LEAF_CHARGES) * grower.worth * len(real),
        [PLAIN, MAIN_IS_FREE, CAPPED],
    )
    main = max(root.splits.values(), key=lambda split: split.gain).column if root.splits else LEAF
    pruner = _Pruner(grower, real, objective.loss, weights.ravel(), charges.ravel(), kinds.ravel(), main, cap)
    losses, costs, leaves = pruner.prune(root)[:3] / np.array([[len(real)], [len(real)], [1]])
    floor = float(grower.market.subset_prices(grower.market.required))

    points: list[int] = []
    for level in _levels(costs[leaves <= most_leaves], None if mean_cost is None else mean_cost - floor):
        fitting = np.where(at_most(costs, level) & (leaves <= most_leaves), losses, np.inf)
        noise = 0 if max_leaves else NOISE * pruner.loss_error(root, int(fitting.argmin()))
        point = int(np.lexsort((losses, np.where(fitting <= fitting.min() + noise, leaves, np.inf)))[0])
        if not points or losses[point] < losses[points[-1]]:
            points = [*(other for other in points if costs[other] < costs[point]), point]
    # A protocol gives way to the next at the weight that makes them tie.
    ties = falling_rates(-np.diff(losses[points]), np.diff(costs[points]))
    protocols = tuple(pruner.build(root, point) for point in points)
    return Protocols(np.append(ties * 0.99 ** np.arange(len(ties)), 0), protocols, bool(grower.max_rounds))


def _rates(grower: Grower) -> tuple[float, float]:
    """The cost weights between which the spending goes from nothing to plenty."""
    prices = grower.market.prices_alone[grower.market.for_sale]
    prices = prices[prices > 0] if prices.any() else np.ones(1)
    return grower.worth / np.quantile(prices, 0.1) / 2, grower.worth / np.quantile(prices, 0.9) / 500


def _levels(costs: Floats, mean_cost: float | None) -> Floats:
    """The mean costs for which a protocol is sought: a geometric spread, and more near `mean_cost`."""
    paid = costs[costs > 0]
    spread = np.geomspace(paid.min(), paid.max(), LEVELS) if len(paid) else paid
    near = np.empty(0) if mean_cost is None else max(mean_cost, 0) * np.linspace(0.88, 1.12, 13)
    return np.unique([0, *spread, *near])


@dataclass(frozen=True, eq=False)
class _Pruner:
    """Prunes the grown tree by dynamic programming, for all *points* at once.

    A point is a combination of a cost weight, a penalty per leaf and a way to prune.
    """

    grower: Grower
    real: Sample
    judge: Callable[[Floats, Floats], Floats]
    weights: Floats
    charges: Floats
    kinds: Ints
    main: int
    """The column of the root's most informative test."""
    cap: float
    choices: dict[Node, tuple[list[Split | None], Ints]] = field(default_factory=dict)

    def prune(self, node: Node) -> Floats:
        """The best subtree's loss, cost, leaves and penalised total at each point: (4, points).

        The split that each point chooses is recorded in `choices`.
        """
        loss = self._loss(node)
        as_leaf = np.array([[loss], [0], [1], [loss]])
        options = [as_leaf.repeat(len(self.weights), axis=1)]
        options[0][3] += self.charges
        # Skip a split with a branch that only synthetic rows take, since their generator may be wrong.
        splits = [s for s in node.splits.values() if all(len(self._real_rows(one)) for one in s.children[:2])]
        for split in splits:
            yes, no, empty = split.children
            loss = self._loss(empty)
            options.append(self.prune(yes) + self.prune(no) + [[loss], [split.cost], [0], [loss]])
            is_free = (self.kinds == MAIN_IS_FREE) & (split.column == self.main)
            options[-1][3] += self.weights * split.cost * ~is_free
            options[-1][3, (self.kinds == CAPPED) & ~at_most(split.bill, self.cap)] = np.inf
        totals = np.array(options)
        best = totals[:, 3].argmin(axis=0)
        self.choices[node] = [None, *splits], best.astype(np.uint8)
        return np.asarray(totals[best, :, np.arange(len(best))].T)

    def _loss(self, node: Node) -> float:
        """A node's loss as a leaf, less its loss under the overall mean target, so that nodes add up."""
        if not node.moments[0]:
            return 0.0
        belief = _mean(node)
        whole = self.grower.rows.mean
        return float(node.moments[0] * (self.judge(belief, belief) - self.judge(whole, belief)))

    def _chosen(self, node: Node, point: int) -> Split | None:
        if node not in self.choices:
            return None
        splits, best = self.choices[node]
        return splits[int(best[point])]

    def loss_error(self, root: Node, point: int) -> float:
        """The standard error of a protocol's loss on the real rows."""
        losses = np.zeros(len(self.real))
        nodes = [root]
        while nodes:
            if split := self._chosen(node := nodes.pop(), point):
                nodes += split.children
            elif len(rows := self._real_rows(node)):
                losses[rows] = self.judge(_mean(node), self.real.targets[rows])
        return float(np.nan_to_num(self.real.sampling.error(losses)))

    def _real_rows(self, node: Node) -> Ints:
        return node.rows[: np.searchsorted(node.rows, len(self.real))]

    def build(self, root: Node, point: int) -> Protocol:
        """Make a `Protocol` of the subtree that `point` chose, with fallbacks for unavailable values."""
        entries: list[dict[str, Any]] = []
        grower = self.grower
        market = self.grower.market
        weights = self.real.sampling.row_weights(len(self.real))

        def add(node: Node, split: Split | None, reached: Ints, prior: Floats, is_fallback: bool) -> None:
            # Half a row of the belief above keeps a small leaf from being certain.
            belief = (node.moments[1:] + prior / 2) / (node.moments[0] + 1 / 2)
            stake = belief.sum() if market.stake else 1.0  # the targets are classes times stakes
            entry = {"beliefs": belief / stake, "stakes": stake}
            entry["shares"] = weights[reached].sum() / weights.sum()
            entry |= {"errors": self._error(node, belief), **self._test(split), "children": [LEAF] * 3}
            entries.append(entry)
            if split is None:
                entry["orders"] = np.zeros(len(market), dtype=bool)
                return
            branches = branches_of(grower.rows.bins[reached, split.column], split.yes)
            for branch, child in enumerate(split.children[: 2 if split.column in node.tested else 3]):
                below = None if is_fallback else self._chosen(child, point)
                if branch == UNAVAILABLE:
                    child = grower.fallback(node, split)
                    below = None if is_fallback else self._fallback_split(child, split.column, point)
                entry["children"][branch] = len(entries)
                is_behind = is_fallback or branch == UNAVAILABLE
                add(child, below, reached[branches == branch], belief, is_behind)
            own = np.arange(len(market)) == market.item_of[grower.columns[split.column]]
            entry["orders"] = split.order | own

        add(root, self._chosen(root, point), self._real_rows(root), _mean(root), False)
        arrays: dict[str, Any] = {name: np.array([entry[name] for entry in entries]) for name in entries[0]}
        arrays["orders"] = market.columns_of(arrays["orders"])
        return Protocol(**arrays).trimmed(market)

    def _fallback_split(self, node: Node, column: int, point: int) -> Split | None:
        """The test to use when `column` is unavailable, or None if no other test gains enough."""
        split = self.grower.best_split(node, self.weights[point], without=column)
        if split is None or (self.real.classify and _has_one_answer(split, self.grower.objective)):
            return None
        profit = self._loss(node) - sum(map(self._loss, split.children)) - self.weights[point] * split.cost
        worth = self.grower.worth * node.moments[0]
        return split if profit > FALLBACK_GAIN * worth else None

    def _test(self, split: Split | None) -> dict[str, Any]:
        """The fields of a `Protocol` that describe a split's test, or a leaf if `split` is None."""
        binned = self.grower.rows
        members = np.zeros(self.real.n_codes.max() + 1, dtype=bool)
        if split is None:
            return {"column": LEAF, "threshold": np.nan, "members": members}
        edges = binned.edges[split.column]
        passing = edges[split.yes[: len(edges)]]
        threshold = np.nan
        if binned.is_category[split.column]:
            members[passing.astype(int)] = True
        else:
            threshold = passing[-1]
        return {"column": self.grower.columns[split.column], "threshold": threshold, "members": members}

    def _error(self, node: Node, belief: Floats) -> float:
        """The root mean square distance of the node's real targets from `belief`."""
        rows = self._real_rows(node)
        sample = self.real[rows] if len(rows) else self.real
        return float(np.sqrt(sample.sampling.mean(((sample.targets - belief) ** 2).sum(axis=1))))


def _has_one_answer(split: Split, objective: Objective) -> bool:
    return len({int(objective.answer(_mean(child))) for child in split.children[:2]}) == 1


def _mean(node: Node) -> Floats:
    return np.asarray(node.moments[1:] / node.moments[0])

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
GROWN_WEIGHTS = 6
PRUNED_WEIGHTS = 48
LEAF_CHARGES = 28
LEVELS = 14
OVERGROWTH = 2.5
"""How many times the leaves that may be kept are grown."""
NOISE = 0.5
"""In standard errors of the loss, which is about one of the paired difference between two protocols."""
PLAIN, MAIN_IS_FREE, CAPPED = range(3)
"""Ways to prune. A weight alone leaps from buying little to a dear test with all its sequels, so there
are also protocols for which that test's price does not count, and ones that are capped at the mean cost."""
FALLBACK_GAIN = 0.05
"""The share of what features can gain that a test must, to be worth printing behind "unavailable"."""


def distil(
    grower: Grower, real: Sample, objective: Objective, max_leaves: int | None, mean_cost: float | None
) -> Protocols:
    """The grower's first rows are the `real` ones, and all its rows together weigh as much as those."""
    root = grower.root()
    most = max_leaves or READABLE_LEAVES
    rates = _rates(grower)
    size = int(min(OVERGROWTH * most, 4 + len(real) / 16))
    cap = min(grower.max_cost, mean_cost or np.inf)
    by_stake = grower.split_by_stake(root)
    for weight in np.geomspace(rates[0] / 3, rates[1] * 3, GROWN_WEIGHTS):
        grower.grow(root, weight, size)
        for branch in by_stake:
            grower.grow(branch, weight, size // 4)
    if any(split.bill > cap / 2 for split in root.splits.values()):
        replace(grower, max_cost=cap).grow(root, rates[1] * 3, size)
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
    for level in _levels(costs[leaves <= most], None if mean_cost is None else mean_cost - floor):
        fitting = np.where(at_most(costs, level) & (leaves <= most), losses, np.inf)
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
    paid = costs[costs > 0]
    spread = np.geomspace(paid.min(), paid.max(), LEVELS) if len(paid) else paid
    near = np.empty(0) if mean_cost is None else max(mean_cost, 0) * np.linspace(0.88, 1.12, 13)
    return np.unique([0, *spread, *near])


@dataclass(frozen=True, eq=False)
class _Pruner:
    """A point is a cost weight, a charge per leaf and a way to prune. All points are solved together."""

    grower: Grower
    real: Sample
    judge: Callable[[Floats, Floats], Floats]
    weights: Floats
    charges: Floats
    kinds: Ints
    main: int
    """The column that tells most."""
    cap: float
    choices: dict[Node, tuple[list[Split | None], Ints]] = field(default_factory=dict)

    def prune(self, node: Node) -> Floats:
        """The loss, cost and leaves and total of the best subtree at each point: (4, points)."""
        options = [np.array([[loss := self._loss(node)], [0], [1], [loss]]).repeat(len(self.weights), axis=1)]
        options[0][3] += self.charges
        # A branch that only drawn rows take is a flaw of their model.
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
        """Against the mean target of all rows, so that nodes can be added up."""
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
        split = self.grower.best_split(node, self.weights[point], without=column)
        if split is None or (self.real.classify and _has_one_answer(split, self.grower.objective)):
            return None
        profit = self._loss(node) - sum(map(self._loss, split.children)) - self.weights[point] * split.cost
        worth = self.grower.worth * node.moments[0]
        return split if profit > FALLBACK_GAIN * worth else None

    def _test(self, split: Split | None) -> dict[str, Any]:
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
        rows = self._real_rows(node)
        sample = self.real[rows] if len(rows) else self.real
        return float(np.sqrt(sample.sampling.mean(((sample.targets - belief) ** 2).sum(axis=1))))


def _has_one_answer(split: Split, objective: Objective) -> bool:
    return len({int(objective.answer(_mean(child))) for child in split.children[:2]}) == 1


def _mean(node: Node) -> Floats:
    return np.asarray(node.moments[1:] / node.moments[0])

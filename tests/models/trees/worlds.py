"""Tiny random forests and circuits, and the slow, obvious answers about them."""

from dataclasses import replace
from itertools import product

import numpy as np

from askless.core.evidence import Evidence
from askless.models.circuits.bins import Bins
from askless.models.circuits.circuit import Mixture
from askless.models.circuits.einsum import EinsumNetwork, random_regions
from askless.models.trees.forest import LEAF, Forest, Tree

POINTS = [[-1.0, 0.0, 0.5, 2.0], [0.0, 1.0, 2.0], [0.0, 1.0], [0.0, 1.0, 2.0, 3.0]]
BINS = Bins(
    starts=np.array([0, 2, 4, 6, 9]),
    point_starts=np.array([0, 4, 7, 9, 13]),
    points=np.concatenate(POINTS),
    point_bins=np.array([0, 0, 0, 1, 2, 3, 2, 4, 5, 6, 7, 7, 8]),
    point_shares=np.array([0.2, 0.5, 0.3, 1, 0.6, 1, 0.4, 1, 1, 1, 0.25, 0.75, 1]),
)


def random_circuit(rng, deep, units=6):
    leaves = BINS.normalised(rng.gamma(0.7, size=(units, len(BINS))) + 0.01).astype(np.float32)
    common = (BINS, leaves, rng.dirichlet(np.ones(units)), np.ones((units, 1)))
    if not deep:
        return Mixture(*common)
    partition = np.column_stack([random_regions(4, deep, rng) for _ in range(2)])
    width = units // 2
    layers = [rng.dirichlet(np.full(width**2, 0.5), (2, 2**d, width)) for d in reversed(range(deep))]
    return EinsumNetwork(*common, partition, tuple(layers))


def random_forest(rng, outputs=2, width=1, trees=4, depth=3, link="identity"):
    """Full trees that repeat columns on a path, split on sets, and have branches that no point reaches."""
    splits, nodes = 2**depth - 1, np.arange(2 ** (depth + 1) - 1)

    def grow():
        tree = Tree(
            np.where(nodes < splits, rng.integers(4, size=len(nodes)), LEAF),
            rng.choice([-0.5, 0.0, 0.25, 0.5, 1.0, 1.5, 2.5], len(nodes)),
            2 * nodes + 1,
            2 * nodes + 2,
            rng.random(len(nodes)) < 0.5,
            rng.normal(size=(len(nodes), width)),
            int(rng.integers(outputs - width + 1)),
        )
        for node in np.flatnonzero(rng.random(splits) < 0.3).tolist():
            tree.split_on(node, np.arange(4.0), rng.random(4) < 0.5, others_left=bool(rng.integers(2)))
        return tree

    forest = Forest.of([grow() for _ in range(trees)], rng.normal(size=outputs), 4, link, link == "softmax")
    return replace(forest, blanks=np.where(rng.random(4) < 0.2, 0.0, np.nan))


def random_evidence(rng, cases=1):
    rows = np.column_stack([rng.choice(points, cases) for points in POINTS])
    rows[rng.random(rows.shape) < 0.25] = np.nan
    return Evidence.reveal(rows, rng.random(rows.shape) < 0.35)


def slow_margins(forest, row):
    margins = forest.base.copy()
    for node, output in zip(forest.roots, forest.outputs, strict=True):
        while (column := forest.column[node]) != LEAF:
            value, members = row[column], forest.members[slice(*forest.member_starts[node : node + 2])]
            if np.isnan(value) or value == forest.blanks[column]:
                goes_left = forest.missing_left[node]
            else:
                goes_left = (
                    value in members if np.isnan(forest.threshold[node]) else value <= forest.threshold[node]
                )
            node = forest.left[node] if goes_left else forest.right[node]
        margins[output : output + forest.values.shape[1]] += forest.values[node]
    return margins


class Enumeration:
    """Every whole row that agrees with one case, with its probability and the forest's margins."""

    def __init__(self, forest, circuit, evidence):
        rows = np.array(list(product(*POINTS)))
        shares = np.array(list(product(*np.split(BINS.point_shares, BINS.point_starts[1:-1])))).prod(axis=1)
        chances = np.exp(circuit.log_probability(BINS.encode(rows))) * shares
        agree = ((rows == evidence.values) | ~evidence.observed).all(axis=1)
        self.rows, self.chances = rows[agree], chances[agree] / chances[agree].sum()
        seen = np.where(evidence.unavailable & forest.takes_missing, np.nan, self.rows)
        self.margins = np.array([slow_margins(forest, row) for row in seen])

    def variance(self, among=slice(None)):
        chances, margins = self.chances[among] / self.chances[among].sum(), self.margins[among]
        return chances @ (margins - chances @ margins) ** 2

    def expected_variance(self, columns):
        """Definition 6 of the paper, summed over the outputs."""
        outcome = np.unique(self.rows[:, columns], axis=0, return_inverse=True)[1].ravel()
        return sum(self.chances[outcome == o].sum() * self.variance(outcome == o).sum() for o in set(outcome))

    def drop(self, columns):
        return self.variance().sum() - self.expected_variance(columns)

"""Tiny circuits, and their whole joint distribution by slow and obvious recursion."""

import itertools

import numpy as np

from askless.models.circuits.bins import Bins
from askless.models.circuits.circuit import Mixture
from askless.models.circuits.einsum import EinsumNetwork, random_regions

KINDS = ("mixture", "einsum")

BINS = Bins(
    starts=np.array([0, 2, 5, 7, 9]),
    point_starts=np.array([0, 3, 7, 9, 12]),
    points=np.array([0, 0.5, 2, -1, 0, 1, 4, 0, 1, 0, 1, 2.0]),
    point_bins=np.array([0, 1, 1, 2, 3, 3, 4, 5, 6, 7, 8, 7]),
    point_shares=np.array([1, 0.25, 0.75, 1, 0.5, 0.5, 1, 1, 1, 0.9, 1, 0.1]),
)
"""Two numeric columns, then two of categories. The last has two codes in one bin."""


def random_circuit(kind, seed, classify=True, units=6):
    rng = np.random.default_rng(seed)
    leaves = BINS.normalised(rng.exponential(size=(units, len(BINS))) ** 2 + 0.01).astype(np.float32)
    means = rng.dirichlet(np.full(3, 0.3), units) if classify else rng.normal(5, 2, (units, 2))
    shared = (BINS, leaves, rng.dirichlet(np.ones(units)), means)
    if kind == "mixture":
        return Mixture(*shared)
    partition, width = np.column_stack([random_regions(4, 2, rng) for _ in range(2)]), units // 2
    layers = tuple(rng.dirichlet(np.full(width**2, 0.3), (2, joins, width)) for joins in (2, 1))
    return EinsumNetwork(*shared, partition, layers)


def root_value(circuit, root, cells):
    if isinstance(circuit, Mixture):
        return np.prod(circuit.leaves[root, cells], dtype=float)
    width = circuit.layers[0].shape[2]
    repetition = root // width

    def value(level, node, unit):
        if level == 0:
            inside = cells[circuit.partition[:, repetition] == node]
            return np.prod(circuit.leaves[repetition * width + unit, inside], dtype=float)
        left, right = ([value(level - 1, 2 * node + side, u) for u in range(width)] for side in (0, 1))
        return circuit.layers[level - 1][repetition, node, unit] @ np.outer(left, right).ravel()

    return value(len(circuit.layers), 0, root % width)


class World:
    """Every row that a circuit can generate, with its probability and its mean target."""

    def __init__(self, circuit):
        bins = circuit.bins
        spans = [range(start, stop) for start, stop in itertools.pairwise(bins.point_starts)]
        points = np.array(list(itertools.product(*spans)))
        self.bins, self.values, self.cells = bins, bins.points[points], bins.point_bins[points]
        distinct, index = np.unique(self.cells, axis=0, return_inverse=True)
        roots = range(len(circuit.priors))
        table = np.array([[root_value(circuit, root, row) for root in roots] for row in distinct])[index]
        table *= circuit.priors * bins.point_shares[points].prod(axis=1, keepdims=True)
        self.chances = table.sum(axis=1)
        self.targets = table @ circuit.means / self.chances[:, None]

    def given(self, values):
        """The probability of each row, given the known values."""
        weights = self.chances * ((self.values == values) | np.isnan(values)).all(axis=1)
        return weights / weights.sum()

    def gain(self, values, columns, objective):
        """The expected drop in uncertainty from seeing `columns`."""
        weights = self.given(values)
        gain = objective.uncertainty(weights @ self.targets)
        for outcome in np.unique(self.values[weights > 0][:, columns], axis=0):
            part = weights * (self.values[:, columns] == outcome).all(axis=1)
            gain -= part.sum() * objective.uncertainty(part @ self.targets / part.sum())
        return gain

    def partial_rows(self, seed):
        """One random row under each pattern of known cells."""
        known = np.array(list(itertools.product([False, True], repeat=self.bins.columns)))
        rows = np.random.default_rng(seed).integers(len(self.values), size=len(known))
        return np.where(known, self.values[rows], np.nan)

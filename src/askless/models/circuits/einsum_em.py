"""EM for Einsum networks."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.kernels import kernel
from askless.core.logarithms import softmax
from askless.core.parallel import chunks
from askless.models.circuits.bins import UNSEEN, Bins
from askless.models.circuits.einsum import EinsumNetwork, products
from askless.models.circuits.em import PSEUDO_ROWS, Counts


@dataclass(frozen=True, eq=False)
class EinsumTrainer:
    """Maximises the log likelihood of the cells and their strata, plus the log of a Dirichlet prior.

    Each root belongs to one stratum. Counts are those of the roots, the leaves, then each layer.
    """

    bins: Bins
    partition: Ints
    cells: Ints
    strata: Ints
    root_strata: Ints
    means: Floats
    """Per root."""
    pseudo_counts: Floats
    """Per bin."""

    def start(self, depth: int, rng: np.random.Generator) -> Counts:
        """Random counts: each unit's leaves lean toward one row, and each sum toward a few products."""
        units, repetitions = len(self.root_strata), self.partition.shape[1]
        width, leaves = units // repetitions, np.zeros((units, len(self.bins)))
        for unit, stratum in enumerate(self.root_strata):
            row = self.cells[rng.choice(np.flatnonzero(self.strata == stratum))]
            leaves[unit, row[row != UNSEEN]] = 0.5
        shapes = [(repetitions, 2**level, width, width**2) for level in reversed(range(depth))]
        # Joining like with like at first lets information reach the roots; EM cannot start that from noise.
        alike = np.eye(width**2)[:: width + 1]
        return np.ones(units), leaves, *(alike + rng.exponential(size=shape) / width**2 for shape in shapes)

    def network(self, counts: Counts) -> EinsumNetwork:
        priors, *layers = (_shares(part) for part in (counts[0], *counts[2:]))
        leaves = self.bins.normalised(counts[1] + self.pseudo_counts).astype(np.float32)
        return EinsumNetwork(self.bins, leaves, priors, self.means, self.partition, tuple(layers))

    def recount(self, counts: Counts, rows: slice) -> Counts:
        network, cells, strata = self.network(counts), self.cells[rows], self.strata[rows]
        roots, leaves = np.zeros_like(counts[0]), np.zeros(counts[1].shape[::-1])
        layers = [np.zeros_like(layer) for layer in network.layers]
        for part in chunks(len(cells), 128):
            values, log_scales = network.forward(network.region_logs(cells[part]))
            logs = (np.log(values[-1][:, :, 0]) + log_scales[..., None]).reshape(-1, len(roots))
            own = strata[part, None] == self.root_strata
            posterior = softmax(np.where(own, logs + network.log_priors, -np.inf))
            flows, ratios = network.backward(values, np.where(posterior > 1e-30, posterior, 0)[:, None])
            roots += posterior.sum(axis=0)
            _count_leaves(leaves, cells[part], np.ascontiguousarray(flows[:, 0]), self.partition)
            for total, ratio, below in zip(layers, ratios, values, strict=False):
                total += np.moveaxis(ratio[..., 0, :], 0, -1) @ np.moveaxis(products(below), 0, -2)
        return roots, leaves.T, *(total * old for total, old in zip(layers, network.layers, strict=True))


def _shares(counts: Floats) -> Floats:
    smoothed = counts + PSEUDO_ROWS
    shares: Floats = smoothed / smoothed.sum(axis=-1, keepdims=True)
    return shares


@kernel
def _count_leaves(counts: Floats, cells: Ints, flows: Floats, region_of: Ints) -> None:
    width = counts.shape[1] // region_of.shape[1]
    for row in range(len(cells)):
        for column in range(cells.shape[1]):
            if cells[row, column] == UNSEEN:
                continue
            for repetition in range(region_of.shape[1]):
                first = repetition * width
                total = counts[cells[row, column], first : first + width]
                flow = flows[row, region_of[column, repetition], first : first + width]
                for unit in range(width):
                    total[unit] += flow[unit]

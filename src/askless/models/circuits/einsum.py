"""The deep circuit, and its EM: an Einsum network (Peharz et al. 2020) over binary trees of regions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from askless.core.arrays import Floats, Ints, Keys, uniforms
from askless.core.kernels import kernel, softmax
from askless.core.parallel import chunks
from askless.models.circuits.bins import UNSEEN
from askless.models.circuits.circuit import Circuit
from askless.models.circuits.em import BinnedRows, Counts, run_em, sum_weights

UPDATES = 80
BATCH = 2000
Halving: TypeAlias = Callable[[int, int, np.random.Generator], Ints]
"""A function that assigns the columns to regions, with the signature of `random_regions`."""


@dataclass(frozen=True, eq=False)
class EinsumNetwork(Circuit):
    """Each repetition joins its regions in pairs, layer by layer, until one is left.

    A join has `width` sums, each over all products of a left unit and a right unit.
    """

    partition: Ints
    """(columns, repetitions): the region of each column. Regions 2i and 2i + 1 are joined first."""
    layers: tuple[Floats, ...]
    """From the bottom up, (repetitions, joins, width, width * width): the weights of each sum."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.partition.ndim != 2 or len(self.partition) != self.bins.columns or not self.partition.size:
            raise ValueError("The regions of a circuit do not match its columns.")
        repetitions, width = self._shape
        shapes = [(repetitions, self.regions >> (1 + d), width, width**2) for d in range(len(self.layers))]
        if repetitions * width != len(self.priors) or [layer.shape for layer in self.layers] != shapes:
            raise ValueError("The layers of a circuit do not match its units.")
        if self.partition.min() < 0 or self.partition.max() >= self.regions:
            raise ValueError("A column of a circuit lies in no region.")

    @property
    def region_of(self) -> Ints:
        return self.partition

    @property
    def regions(self) -> int:
        return 1 << len(self.layers)

    @property
    def work(self) -> int:
        sums = sum(layer.size for layer in self.layers)
        return 2 * sums + len(self._moments) * (sums + self.leaves.size)

    def upward(self, region_logs: Floats) -> Floats:
        return self.forward(region_logs)[1]

    def downward(self, region_logs: Floats, root_flows: Floats) -> Floats:
        return self.backward(self.forward(region_logs)[0], root_flows)[0]

    def forward(self, region_logs: Floats) -> tuple[list[Floats], Floats]:
        """Each level's values (cases, repetitions, nodes, width), and the log value of each root.

        Every node is rescaled to a largest value of 1, so nothing underflows over thousands of columns.
        """
        logs = region_logs.reshape(len(region_logs), self.regions, *self._shape).swapaxes(1, 2)
        top = logs.max(axis=-1, keepdims=True)
        # The floor only keeps products clear of slow, subnormal numbers.
        values = [np.exp(np.maximum(logs - top, -300), order="C")]
        log_scales = top.sum(axis=(2, 3))
        for layer in self.layers:
            # One small matrix product per case, which rounds the same in any batch.
            sums = (layer @ products(values[-1])[..., None])[..., 0]
            top = sums.max(axis=-1, keepdims=True)
            values.append(sums / top)
            log_scales += np.log(top).sum(axis=(2, 3))
        root_logs = np.log(values[-1][:, :, 0]) + log_scales[..., None]
        return values, root_logs.reshape(-1, len(self.priors))

    def backward(self, values: list[Floats], root_flows: Floats) -> tuple[Floats, list[Floats]]:
        """Return `downward`'s flows, and per layer each sum's flow over its value."""
        (cases, kinds) = root_flows.shape[:2]
        (repetitions, width) = self._shape
        flows = root_flows.reshape(cases, kinds, repetitions, 1, width).transpose(0, 2, 3, 1, 4)
        ratios: list[Floats] = []
        for layer, below in zip(self.layers[::-1], values[-2::-1], strict=True):
            ratios.append(flows / (layer @ products(below)[..., None]).swapaxes(-1, -2))
            pairs = (ratios[-1] @ layer).reshape(*flows.shape, width)
            left = below[:, :, 0::2, None]
            right = below[:, :, 1::2, None]
            flows = np.empty((*below.shape[:3], kinds, width))
            flows[:, :, 0::2] = left * (pairs @ right[..., None])[..., 0]
            flows[:, :, 1::2] = right * (left[..., None, :] @ pairs)[..., 0, :]
        shape = (cases, kinds, self.regions, repetitions * width)
        return flows.transpose(0, 3, 2, 1, 4).reshape(shape), ratios[::-1]

    def _descend(self, region_logs: Floats, roots: Ints, keys: Keys) -> Ints:
        values = self.forward(region_logs)[0]
        width = self._shape[1]
        levels = uniforms(keys, roots.shape[1] * self.regions).reshape(*roots.shape, self.regions)
        repetition, chosen = np.divmod(roots[..., None], width)
        case = np.arange(len(roots))[:, None, None]
        for layer, below in zip(self.layers[::-1], values[-2::-1], strict=True):
            joins = np.arange(layer.shape[1])
            totals = (layer[repetition, joins, chosen] * products(below)[case, repetition, joins]).cumsum(-1)
            pair = (totals[..., :-1] <= levels[..., len(joins) + joins, None] * totals[..., -1:]).sum(axis=-1)
            chosen = np.stack(np.divmod(pair, width), axis=-1).reshape(*roots.shape, -1)
        return np.asarray(repetition * width + chosen)

    @property
    def _shape(self) -> tuple[int, int]:
        """The number of repetitions, and the number of units in each."""
        return self.partition.shape[1], len(self.priors) // self.partition.shape[1]


def products(values: Floats) -> Floats:
    """Multiply each unit of a left node by each of its right sibling: (..., nodes / 2, width * width)."""
    pairs = values[..., 0::2, :, None] * values[..., 1::2, None, :]
    return pairs.reshape(*pairs.shape[:-2], values.shape[-1] ** 2)


def random_regions(columns: int, depth: int, rng: np.random.Generator) -> Ints:
    """Halve the columns at random, `depth` times over, and return each column's region."""
    return (rng.permutation(columns) << depth) // columns


def fit_einsum(rows: BinnedRows, effort: float, halve: Halving, rng: np.random.Generator) -> EinsumNetwork:
    """Fit a network whose size follows from that of the table."""
    bins = rows.bins
    strata = len(rows.means)
    depth = int(np.clip(np.log2(bins.columns) // 2, 1, 3))
    width = int(np.clip(np.sqrt(len(rows)) / 6, 2, 20))
    repetitions = max(round(4 * effort), -(-strata // width))
    regions = [halve(bins.columns, depth, rng) for _ in range(repetitions)]
    root_strata = np.arange(repetitions * width) % strata
    pseudo_counts = rows.marginals * np.where(bins.sizes > 3, bins.sizes, 1)[bins.column_of]
    trainer = EinsumTrainer(rows, np.column_stack(regions), root_strata, pseudo_counts)
    epochs = int(np.clip(UPDATES * BATCH / len(rows), 2, 20))
    roots, *others = run_em(trainer.start(depth, rng), trainer.recount, len(rows), epochs, BATCH)
    return trainer.network((roots * rows.stratum_weights[root_strata], *others))


@dataclass(frozen=True, eq=False)
class EinsumTrainer:
    """Maximises the log likelihood of the cells and their strata, plus the log of a Dirichlet prior.

    Each root belongs to one stratum. Counts are those of the roots, the leaves, then each layer.
    """

    rows: BinnedRows
    partition: Ints
    root_strata: Ints
    pseudo_counts: Floats
    """Per bin, the count that the Dirichlet prior adds to every leaf."""

    def start(self, depth: int, rng: np.random.Generator) -> Counts:
        """Random counts: each unit's leaves lean toward one row, and each sum toward a few products."""
        units = len(self.root_strata)
        repetitions = self.partition.shape[1]
        width = units // repetitions
        leaves = np.zeros((units, len(self.rows.bins)))
        for unit, stratum in enumerate(self.root_strata):
            row = self.rows.cells[rng.choice(np.flatnonzero(self.rows.strata == stratum))]
            leaves[unit, row[row != UNSEEN]] = 0.5
        shapes = [(repetitions, 2**level, width, width**2) for level in reversed(range(depth))]
        # Joining like with like at first lets information reach the roots; EM cannot start that from noise.
        alike = np.eye(width**2)[:: width + 1]
        return np.ones(units), leaves, *(alike + rng.exponential(size=shape) / width**2 for shape in shapes)

    def network(self, counts: Counts) -> EinsumNetwork:
        priors, *layers = (sum_weights(part) for part in (counts[0], *counts[2:]))
        leaves = self.rows.bins.normalised(counts[1] + self.pseudo_counts).astype(np.float32)
        means = self.rows.means[self.root_strata]
        return EinsumNetwork(self.rows.bins, leaves, priors, means, self.partition, tuple(layers))

    def recount(self, counts: Counts, rows: slice) -> Counts:
        """The E step: return the expected counts of some rows, under the network that `counts` imply."""
        network = self.network(counts)
        cells = self.rows.cells[rows]
        strata = self.rows.strata[rows]
        weights = self.rows.relative_weights[rows, None]
        roots = np.zeros_like(counts[0])
        leaves = np.zeros(counts[1].shape[::-1])
        layers = [np.zeros_like(layer) for layer in network.layers]
        for part in chunks(len(cells), 128):
            values, logs = network.forward(network.region_logs(cells[part]))
            own = strata[part, None] == self.root_strata
            posterior = weights[part] * softmax(np.where(own, logs + network.log_priors, -np.inf))
            flows, ratios = network.backward(values, np.where(posterior > 1e-30, posterior, 0)[:, None])
            roots += posterior.sum(axis=0)
            _count_leaves(leaves, cells[part], np.ascontiguousarray(flows[:, 0]), self.partition)
            for total, ratio, below in zip(layers, ratios, values, strict=False):
                total += np.moveaxis(ratio[..., 0, :], 0, -1) @ np.moveaxis(products(below), 0, -2)
        return roots, leaves.T, *(total * old for total, old in zip(layers, network.layers, strict=True))


@kernel
def _count_leaves(counts: Floats, cells: Ints, flows: Floats, region_of: Ints) -> None:
    """Add each unit's flow (its posterior weight) to `counts` (bins, units) at each row's known bins."""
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

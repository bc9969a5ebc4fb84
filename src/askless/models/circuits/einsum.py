"""The deep circuit: an Einsum network (Peharz et al. 2020) over binary trees of regions."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats, Ints, Keys, uniforms
from askless.models.circuits.circuit import Circuit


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
        values, log_scales = self.forward(region_logs)
        return (np.log(values[-1][:, :, 0]) + log_scales[..., None]).reshape(-1, len(self.priors))

    def downward(self, region_logs: Floats, root_flows: Floats) -> Floats:
        return self.backward(self.forward(region_logs)[0], root_flows)[0]

    def forward(self, region_logs: Floats) -> tuple[list[Floats], Floats]:
        """Each level's values (cases, repetitions, nodes, width), and the log of the roots' scale.

        Every node is rescaled to a largest value of 1, so nothing underflows over thousands of columns.
        """
        logs = region_logs.reshape(len(region_logs), self.regions, *self._shape).swapaxes(1, 2)
        top = logs.max(axis=-1, keepdims=True)
        # The floor only keeps products clear of slow, subnormal numbers.
        values, log_scales = [np.exp(np.maximum(logs - top, -300), order="C")], top.sum(axis=(2, 3))
        for layer in self.layers:
            # One small matrix product per case, which rounds the same in any batch.
            sums = (layer @ products(values[-1])[..., None])[..., 0]
            top = sums.max(axis=-1, keepdims=True)
            values.append(sums / top)
            log_scales += np.log(top).sum(axis=(2, 3))
        return values, log_scales

    def backward(self, values: list[Floats], root_flows: Floats) -> tuple[Floats, list[Floats]]:
        """Return `downward`'s flows, and per layer each sum's flow over its value."""
        (cases, kinds), (repetitions, width) = root_flows.shape[:2], self._shape
        flows = root_flows.reshape(cases, kinds, repetitions, 1, width).transpose(0, 2, 3, 1, 4)
        ratios: list[Floats] = []
        for layer, below in zip(self.layers[::-1], values[-2::-1], strict=True):
            ratios.append(flows / (layer @ products(below)[..., None]).swapaxes(-1, -2))
            pairs = (ratios[-1] @ layer).reshape(*flows.shape, width)
            left, right = below[:, :, 0::2, None], below[:, :, 1::2, None]
            flows = np.empty((*below.shape[:3], kinds, width))
            flows[:, :, 0::2] = left * (pairs @ right[..., None])[..., 0]
            flows[:, :, 1::2] = right * (left[..., None, :] @ pairs)[..., 0, :]
        shape = (cases, kinds, self.regions, repetitions * width)
        return flows.transpose(0, 3, 2, 1, 4).reshape(shape), ratios[::-1]

    def _descend(self, region_logs: Floats, roots: Ints, keys: Keys) -> Ints:
        values, width = self.forward(region_logs)[0], self._shape[1]
        levels = uniforms(keys, roots.shape[1] * self.regions).reshape(*roots.shape, self.regions)
        repetition, chosen = np.divmod(roots[..., None], width)
        case = np.arange(len(roots))[:, None, None]
        for layer, below in zip(self.layers[::-1], values[-2::-1], strict=True):
            joins = np.arange(layer.shape[1])
            totals = (layer[repetition, joins, chosen] * products(below)[case, repetition, joins]).cumsum(-1)
            pair = (totals[..., :-1] <= levels[..., len(joins) + joins, None] * totals[..., -1:]).sum(axis=-1)
            chosen = np.stack(np.divmod(pair, width), axis=-1).reshape(*roots.shape, -1)
        units: Ints = repetition * width + chosen
        return units

    @property
    def _shape(self) -> tuple[int, int]:
        return self.partition.shape[1], len(self.priors) // self.partition.shape[1]


def products(values: Floats) -> Floats:
    """Multiply each unit of a left node by each of its right sibling: (..., nodes / 2, width * width)."""
    pairs = values[..., 0::2, :, None] * values[..., 1::2, None, :]
    return pairs.reshape(*pairs.shape[:-2], values.shape[-1] ** 2)


def random_regions(columns: int, depth: int, rng: np.random.Generator) -> Ints:
    """Halve the columns at random, `depth` times over, and return each column's region."""
    return (rng.permutation(columns) << depth) // columns


def spatial_regions(shape: tuple[int, int], depth: int, rng: np.random.Generator) -> Ints:
    """Cut an image near the middle of its longer side, `depth` times over, and return each pixel's region."""
    regions = np.zeros(shape, dtype=np.int64)
    patches = [regions]
    for _ in range(depth):
        regions *= 2
        halves = []
        for patch in patches:
            axis = int(np.argmax(patch.shape + rng.random(2)))
            halves += np.split(patch, [round(patch.shape[axis] * rng.uniform(0.4, 0.6))], axis=axis)
            halves[-1] += 1
        patches = halves
    return regions.ravel()

"""A network of two hidden layers over sparse inputs, and its training by Adam."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.kernels import kernel
from askless.core.parallel import chunks, thread_map
from askless.models.networks.encoder import Encoder, Inputs


@dataclass(frozen=True, eq=False)
class Network:
    """Float32 weights, (inputs, outputs) per layer. The last row of each layer is its bias."""

    first: Floats
    second: Floats
    last: Floats
    softness: float = 0.0
    """The rectifier is rounded off within this distance of zero, which suits smooth functions."""

    def __post_init__(self) -> None:
        if any(layer.ndim != 2 or layer.dtype != np.float32 for layer in self.layers) or (
            (len(self.second), len(self.last)) != (self.first.shape[1] + 1, self.second.shape[1] + 1)
        ):
            raise ValueError("the network's layers do not fit together")

    @classmethod
    def random(cls, inputs: int, width: int, outputs: int, rng: np.random.Generator) -> "Network":
        def layer(rows: int, columns: int, scale: float) -> Floats:
            return np.vstack([rng.normal(0, scale, (rows, columns)), np.zeros(columns)]).astype(np.float32)

        first = layer(inputs, width, 1 / np.sqrt(min(inputs, 100)))
        return cls(
            first, layer(width, width, 1 / np.sqrt(width)), layer(width, outputs, 0.1 / np.sqrt(width))
        )

    @property
    def layers(self) -> tuple[Floats, Floats, Floats]:
        return self.first, self.second, self.last

    @property
    def work(self) -> int:
        """Multiply-adds per row, for a typical dozen observed columns."""
        return 36 * int(self.first.shape[1]) + self.second.size + self.last.size

    @cached_property
    def _by_unit(self) -> tuple[Floats, Floats]:
        return np.ascontiguousarray(self.second.T), np.ascontiguousarray(self.last.T)

    def forward(self, inputs: Inputs) -> Floats:
        """The outputs. Unlike those of a BLAS product, a row's are the same in any batch."""
        if inputs.slots[: inputs.starts[-1]].max(initial=0) >= len(self.first):
            raise ValueError("the inputs do not fit the network")
        rows = len(inputs.starts) - 1
        outputs = np.empty((-(-rows // 4) * 4, self.last.shape[1]))
        _forward(*inputs, self.first, *self._by_unit, np.float32(self.softness), outputs)
        return outputs[:rows]

    def run(self, encoder: Encoder, values: Floats, extras: Floats | None = None) -> Floats:
        """Encode the rows and return their outputs, in chunks that bound the memory."""

        def of_rows(part: slice) -> Floats:
            return self.forward(encoder.encode(values[part], None if extras is None else extras[part]))

        return np.concatenate(
            thread_map(of_rows, chunks(len(values), 2**18 // values.shape[1]) or [slice(0)])
        )


class Trainer:
    """Adam with weight decay. The running average of the weights is the network to use."""

    def __init__(self, start: Network, decay: float = 0.0, memory: int = 100) -> None:
        self._decay, self._memory, self._updates = decay, memory, 0
        self._softness = np.float32(start.softness)
        self._weights = [layer.copy() for layer in start.layers]
        self._states = [np.zeros((3, layer.size), np.float32) for layer in start.layers]
        for state, layer in zip(self._states, start.layers, strict=True):
            state[2] = layer.ravel()

    def network(self) -> Network:
        pairs = zip(self._states, self._weights, strict=True)
        first, second, last = (state[2].reshape(layer.shape).copy() for state, layer in pairs)
        return Network(first, second, last, float(self._softness))

    def gradients(self, inputs: Inputs, slope: Callable[[Floats], Floats]) -> list[Floats]:
        """Per layer, the gradient of the mean loss. `slope` maps outputs to each row's loss gradient."""
        first, second, last = self._weights
        low = np.empty((len(inputs.starts) - 1, first.shape[1]), np.float32)
        _first_layer(*inputs, first, low)
        low_slopes = self._rectify(low)
        high = low @ second[:-1] + second[-1]
        high_slopes = self._rectify(high)
        at_last = (slope(high @ last[:-1] + last[-1]) / len(low)).astype(np.float32)
        at_second = (at_last @ last[:-1].T) * high_slopes
        at_first = (at_second @ second[:-1].T) * low_slopes
        of_first = np.zeros_like(first)
        _scatter(*inputs, at_first, of_first)
        of_second = np.vstack([low.T @ at_second, at_second.sum(axis=0)])
        return [of_first, of_second, np.vstack([high.T @ at_last, at_last.sum(axis=0)])]

    def _rectify(self, sums: Floats) -> Floats:
        slopes = np.empty_like(sums)
        _rectify(sums.ravel(), self._softness, slopes.ravel())
        return slopes

    def update(self, inputs: Inputs, slope: Callable[[Floats], Floats], rate: float) -> None:
        self._updates += 1
        step = rate * np.sqrt(1 - 0.99**self._updates) / (1 - 0.9**self._updates)
        recent = max(1 / self._memory, 4 / (self._updates + 3))
        settings = np.array([step, 1 - rate * self._decay, recent], np.float32)
        for layer, gradient, state in zip(
            self._weights, self.gradients(inputs, slope), self._states, strict=True
        ):
            _adam(layer.ravel(), gradient.ravel(), state[0], state[1], state[2], settings)


@kernel
def _layer(weights: Floats, slots: Ints, values: Floats, out: Floats) -> None:
    """Set `out` to the bias plus the rows `slots` of `weights`, scaled by `values`."""
    bias = weights[-1]
    for unit in range(len(out)):
        out[unit] = bias[unit]
    whole = len(slots) // 4 * 4
    # Four rows per pass save most of the loads and stores of `out`.
    for k in range(0, whole, 4):
        a, b, c, d = weights[slots[k]], weights[slots[k + 1]], weights[slots[k + 2]], weights[slots[k + 3]]
        p, q, r, s = values[k], values[k + 1], values[k + 2], values[k + 3]
        for unit in range(len(out)):
            out[unit] += p * a[unit] + q * b[unit] + r * c[unit] + s * d[unit]
    for k in range(whole, len(slots)):
        a, p = weights[slots[k]], values[k]
        for unit in range(len(out)):
            out[unit] += p * a[unit]


@kernel
def _rectify(sums: Floats, softness: np.float32, slopes: Floats) -> None:
    """Apply the rectifier in place, and write its slopes."""
    zero, one, steepness = np.float32(0), np.float32(1), np.float32(0.5 / (softness + 1e-9))
    for k in range(len(sums)):
        slopes[k] = min(max((sums[k] + softness) * steepness, zero), one)
        sums[k] = softness * slopes[k] * slopes[k] + max(sums[k] - softness, zero)


@kernel
def _first_layer(starts: Ints, slots: Ints, values: Floats, first: Floats, out: Floats) -> None:
    for row in range(len(out)):
        _layer(first, slots[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]], out[row])


@kernel
def _dense_layer(by_unit: Floats, rows: Floats, out: Floats) -> None:
    """Take four rows and two units at a time, which keeps eight sums in registers for six loads."""
    a, b, c, d = rows[0], rows[1], rows[2], rows[3]
    for unit in range(0, len(by_unit), 2):
        other = min(unit + 1, len(by_unit) - 1)
        u, v = by_unit[unit], by_unit[other]
        au = bu = cu = du = av = bv = cv = dv = np.float32(0)
        for k in range(len(a)):
            au, bu, cu, du = au + a[k] * u[k], bu + b[k] * u[k], cu + c[k] * u[k], du + d[k] * u[k]
            av, bv, cv, dv = av + a[k] * v[k], bv + b[k] * v[k], cv + c[k] * v[k], dv + d[k] * v[k]
        for row, (of_unit, of_other) in enumerate(((au, av), (bu, bv), (cu, cv), (du, dv))):
            out[row, unit], out[row, other] = of_unit + u[-1], of_other + v[-1]


@kernel
def _forward(
    starts: Ints,
    slots: Ints,
    values: Floats,
    first: Floats,
    second: Floats,
    last: Floats,
    softness: np.float32,
    out: Floats,
) -> None:
    low, high = np.empty((4, first.shape[1]), np.float32), np.empty((4, len(second)), np.float32)
    spare = np.empty(max(low.size, high.size), np.float32)
    for top in range(0, len(out), 4):
        count = min(4, len(starts) - 1 - top)
        _first_layer(starts[top:], slots, values, first, low[:count])
        low[count:] = 0
        _rectify(low.ravel(), softness, spare)
        _dense_layer(second, low, high)
        _rectify(high.ravel(), softness, spare)
        _dense_layer(last, high, out[top : top + 4])


@kernel
def _scatter(starts: Ints, slots: Ints, values: Floats, slopes: Floats, gradient: Floats) -> None:
    bias = gradient[-1]
    for row in range(len(slopes)):
        slope = slopes[row]
        for k in range(starts[row], starts[row + 1]):
            target, value = gradient[slots[k]], values[k]
            for unit in range(len(slope)):
                target[unit] += value * slope[unit]
        for unit in range(len(slope)):
            bias[unit] += slope[unit]


@kernel
def _adam(
    weights: Floats, gradient: Floats, mean: Floats, square: Floats, average: Floats, settings: Floats
) -> None:
    step, keep, recent = settings[0], settings[1], settings[2]
    # The offset keeps the moments of unused inputs from decaying into slow subnormal numbers.
    offset = np.float32(1e-15)
    for k in range(len(weights)):
        slope = gradient[k] + offset
        mean[k] += np.float32(0.1) * (slope - mean[k])
        square[k] += np.float32(0.01) * (slope * slope - square[k])
        weights[k] = keep * weights[k] - step * mean[k] / (np.sqrt(square[k]) + np.float32(1e-7))
        average[k] += recent * (weights[k] - average[k])

"""A network of two hidden layers over partly observed rows, and its training by Adam."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from askless.core.anonymity import pooled
from askless.core.arrays import Floats, Ints
from askless.core.kernels import kernel
from askless.core.parallel import chunks, thread_map

KNOTS = 33


class Inputs(NamedTuple):
    """Compressed sparse rows: row r has `values[k]` at input `slots[k]`, for k in `starts[r]:starts[r+1]`."""

    starts: Ints
    slots: Ints
    values: Floats


@dataclass(frozen=True, eq=False)
class Encoder:
    """Rows as sparse inputs, to which a hidden cell contributes nothing.

    A category is one input. A number is three: its presence, its standard score and its rank.
    The score keeps sums and differences linear; the rank resolves thresholds in a skewed column.
    """

    n_codes: Ints
    centres: Floats
    scales: Floats
    knots: Floats
    """Per column, evenly spaced quantiles. Equal knots share the mean of their ranks."""
    ranks: Floats
    clip: float = 4.0
    """The largest standard score."""

    def __post_init__(self) -> None:
        per_column = {self.n_codes.shape, self.centres.shape, self.scales.shape, self.knots.shape[:-1]}
        has_knots = self.knots.shape == self.ranks.shape and self.knots.shape[-1] > 1
        if per_column != {(len(self.n_codes),)} or not has_knots or (self.n_codes < 0).any():
            raise ValueError("the encoder's arrays do not fit together")

    @classmethod
    def fit(cls, values: Floats, n_codes: Ints) -> "Encoder":
        width = values.shape[1]
        centres = np.zeros(width)
        scales = np.ones(width)
        knots = np.zeros((width, KNOTS))
        ranks = np.zeros((width, KNOTS))
        even = np.linspace(-1.7, 1.7, KNOTS)
        for column, cells in enumerate(values[:: 1 + len(values) // 20_000].T):
            if len(cells := pooled(cells[~np.isnan(cells)])):
                # Entry errors must not set the scale.
                tame = np.clip(cells, *np.quantile(cells, [0.002, 0.998]))
                centres[column] = tame.mean()
                scales[column] = tame.std() or cells.std() or 1.0
                knots[column] = np.quantile(cells, np.linspace(0, 1, KNOTS))
                equal = knots[column] == knots[column, :, None]
                ranks[column] = equal @ even / equal.sum(axis=1)
        return cls(n_codes, centres, scales, knots, ranks)

    @cached_property
    def offsets(self) -> Ints:
        """Where each column's inputs begin, and where the last ends."""
        return np.concatenate([[0], np.cumsum(np.where(self.n_codes > 0, self.n_codes, 3))])

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    def encode(self, values: Floats, extras: Floats | None = None) -> Inputs:
        """Encode rows with NaN in their hidden cells. Dense `extras` take the inputs after `size`."""
        if values.shape[1] != len(self.n_codes):
            raise ValueError("the rows do not fit the encoder")
        extras = np.empty((len(values), 0)) if extras is None else extras
        rows = np.ascontiguousarray(values, float)
        extras = np.ascontiguousarray(extras, float)
        room = 3 * (rows.size - np.count_nonzero(np.isnan(rows))) + extras.size
        starts = np.zeros(len(rows) + 1, np.int64)
        inputs = Inputs(starts, np.empty(room, np.uint32), np.empty(room, np.float32))
        columns = (self.n_codes, self.offsets, self.centres, self.scales, self.knots, self.ranks)
        _encode(rows, extras, columns, float(self.clip), inputs)
        return inputs

    def dense(self, values: Floats, inputs: Ints, dtype: type = np.float64) -> Floats:
        """Some of the inputs, as a plain matrix: (rows, inputs)."""
        column_of = np.searchsorted(self.offsets, inputs, side="right") - 1
        columns, place = np.unique(column_of, return_inverse=True)
        centres, scales, knots, ranks = (
            own[columns] for own in (self.centres, self.scales, self.knots, self.ranks)
        )
        narrow = Encoder(self.n_codes[columns], centres, scales, knots, ranks, self.clip)
        starts, slots, entries = narrow.encode(values[:, columns])
        # Whatever is not wanted goes to one more column, which is then cut off.
        target = np.full(narrow.size, len(inputs))
        target[inputs - self.offsets[column_of] + narrow.offsets[place]] = np.arange(len(inputs))
        dense: Floats = np.zeros((len(values), len(inputs) + 1), dtype)
        row = np.repeat(np.arange(len(values)), np.diff(starts))
        dense[row, target[slots[: len(row)]]] = entries[: len(row)]
        return dense[:, :-1]


@dataclass(frozen=True, eq=False)
class Network:
    """Float32 weights, (inputs, outputs) per layer. The last row of each layer is its bias."""

    first: Floats
    second: Floats
    last: Floats
    softness: float = 0.0
    """The rectifier is rounded off within this distance of zero, which suits smooth functions."""

    def __post_init__(self) -> None:
        are_matrices = all(layer.ndim == 2 and layer.dtype == np.float32 for layer in self.layers)
        if not are_matrices or any(len(high) != low.shape[1] + 1 for low, high in pairwise(self.layers)):
            raise ValueError("the network's layers do not fit together")

    @classmethod
    def random(cls, inputs: int, width: int, outputs: int, rng: np.random.Generator) -> "Network":
        def layer(rows: int, columns: int, scale: float) -> Floats:
            return np.vstack([rng.normal(0, scale, (rows, columns)), np.zeros(columns)]).astype(np.float32)

        first = layer(inputs, width, 1 / np.sqrt(min(inputs, 100)))
        second = layer(width, width, 1 / np.sqrt(width))
        return cls(first, second, layer(width, outputs, 0.1 / np.sqrt(width)))

    @property
    def layers(self) -> tuple[Floats, Floats, Floats]:
        return self.first, self.second, self.last

    @property
    def work(self) -> int:
        """Multiply-adds per row, for a typical dozen observed columns."""
        return 36 * int(self.first.shape[1]) + self.second.size + self.last.size

    @cached_property
    def _for_kernel(self) -> tuple[Floats, Floats, Floats]:
        """The layers, with the second and last transposed so that each unit's weights are contiguous."""
        return self.first, np.ascontiguousarray(self.second.T), np.ascontiguousarray(self.last.T)

    def forward(self, inputs: Inputs) -> Floats:
        """Return the outputs (rows, outputs). Unlike a BLAS product, this rounds the same in any batch."""
        if inputs.slots[: inputs.starts[-1]].max(initial=0) >= len(self.first):
            raise ValueError("the inputs do not fit the network")
        rows = len(inputs.starts) - 1
        padded_rows = -(-rows // 4) * 4  # the kernel takes four rows at a time
        outputs = np.empty((padded_rows, self.last.shape[1]))
        _forward(inputs, self._for_kernel, np.float32(self.softness), outputs)
        return outputs[:rows]

    def run(self, encoder: Encoder, values: Floats, extras: Floats | None = None) -> Floats:
        """Encode the rows and return their outputs, in chunks that bound the memory."""

        def of_rows(part: slice) -> Floats:
            return self.forward(encoder.encode(values[part], None if extras is None else extras[part]))

        parts = chunks(len(values), 2**18 // values.shape[1]) or [slice(0)]
        return np.concatenate(thread_map(of_rows, parts))


class Trainer:
    """Adam with weight decay. The running average of the weights is the network to use."""

    def __init__(self, start: Network, decay: float = 0.0, memory: int = 100) -> None:
        self._decay = decay
        self._memory = memory
        self._updates = 0
        self._softness = np.float32(start.softness)
        self._weights = [layer.copy() for layer in start.layers]
        # Per layer: Adam's first moment, its second moment, and the running average of the weights.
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
        first_hidden = np.empty((len(inputs.starts) - 1, first.shape[1]), np.float32)
        _first_layer(*inputs, first, first_hidden)
        first_slopes = self._rectify(first_hidden)
        second_hidden = first_hidden @ second[:-1] + second[-1]
        second_slopes = self._rectify(second_hidden)
        at_last = (slope(second_hidden @ last[:-1] + last[-1]) / len(first_hidden)).astype(np.float32)
        at_second = (at_last @ last[:-1].T) * second_slopes
        at_first = (at_second @ second[:-1].T) * first_slopes
        of_first = np.zeros_like(first)
        _scatter(*inputs, at_first, of_first)
        of_second = np.vstack([first_hidden.T @ at_second, at_second.sum(axis=0)])
        return [of_first, of_second, np.vstack([second_hidden.T @ at_last, at_last.sum(axis=0)])]

    def _rectify(self, sums: Floats) -> Floats:
        slopes = np.empty_like(sums)
        _rectify(sums.ravel(), self._softness, slopes.ravel())
        return slopes

    def update(self, inputs: Inputs, slope: Callable[[Floats], Floats], rate: float) -> None:
        """Take one Adam step on a batch, at the learning rate `rate`."""
        self._updates += 1
        step = rate * np.sqrt(1 - 0.99**self._updates) / (1 - 0.9**self._updates)
        recent = max(1 / self._memory, 4 / (self._updates + 3))
        settings = np.array([step, 1 - rate * self._decay, recent], np.float32)
        gradients = self.gradients(inputs, slope)
        for layer, gradient, state in zip(self._weights, gradients, self._states, strict=True):
            _adam(layer.ravel(), gradient.ravel(), state, settings)


@kernel
def _encode(rows: Floats, extras: Floats, columns: tuple[Any, ...], clip: float, inputs: Inputs) -> None:
    """Fill `inputs`: one entry per observed category, and presence, score and rank per observed number."""
    n_codes, offsets, centres, scales, knots, ranks = columns
    starts, slots, values = inputs
    end = 0
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            cell = rows[row, column]
            if np.isnan(cell):
                continue
            if n_codes[column]:
                slots[end] = offsets[column] + min(max(int(cell), 0), n_codes[column] - 1)
                values[end] = 1.0
                end += 1
                continue
            below = 0
            for knot in range(1, knots.shape[1] - 1):
                below += knots[column, knot] < cell
            gap = knots[column, below + 1] - knots[column, below]
            share = min(max((cell - knots[column, below]) / gap, 0.0), 1.0) if gap > 0 else 0.0
            values[end] = 1.0
            values[end + 1] = min(max((cell - centres[column]) / scales[column], -clip), clip)
            values[end + 2] = (1 - share) * ranks[column, below] + share * ranks[column, below + 1]
            for channel in range(3):
                slots[end + channel] = offsets[column] + channel
            end += 3
        for extra in range(extras.shape[1]):
            slots[end] = offsets[-1] + extra
            values[end] = extras[row, extra]
            end += 1
        starts[row + 1] = end


@kernel
def _layer(weights: Floats, slots: Ints, values: Floats, out: Floats) -> None:
    """Set `out` to the bias plus the rows `slots` of `weights`, scaled by `values`."""
    bias = weights[-1]
    for unit in range(len(out)):
        out[unit] = bias[unit]
    whole = len(slots) // 4 * 4
    # Four rows per pass save most of the loads and stores of `out`.
    for k in range(0, whole, 4):
        a = weights[slots[k]]
        b = weights[slots[k + 1]]
        c = weights[slots[k + 2]]
        d = weights[slots[k + 3]]
        p = values[k]
        q = values[k + 1]
        r = values[k + 2]
        s = values[k + 3]
        for unit in range(len(out)):
            out[unit] += p * a[unit] + q * b[unit] + r * c[unit] + s * d[unit]
    for k in range(whole, len(slots)):
        a = weights[slots[k]]
        p = values[k]
        for unit in range(len(out)):
            out[unit] += p * a[unit]


@kernel
def _rectify(sums: Floats, softness: np.float32, slopes: Floats) -> None:
    """Apply the rectifier in place, and write its slopes."""
    zero = np.float32(0)
    one = np.float32(1)
    steepness = np.float32(0.5 / (softness + 1e-9))
    for k in range(len(sums)):
        slopes[k] = min(max((sums[k] + softness) * steepness, zero), one)
        sums[k] = softness * slopes[k] * slopes[k] + max(sums[k] - softness, zero)


@kernel
def _first_layer(starts: Ints, slots: Ints, values: Floats, first: Floats, out: Floats) -> None:
    for row in range(len(out)):
        _layer(first, slots[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]], out[row])


@kernel
def _dense_layer(by_unit: Floats, rows: Floats, out: Floats) -> None:
    """Apply a dense layer to four rows. `by_unit` has a row of weights per unit, with the bias last.

    Taking two units at a time keeps eight sums in registers for six loads.
    """
    a = rows[0]
    b = rows[1]
    c = rows[2]
    d = rows[3]
    for unit in range(0, len(by_unit), 2):
        other = min(unit + 1, len(by_unit) - 1)
        u = by_unit[unit]
        v = by_unit[other]
        au = bu = cu = du = av = bv = cv = dv = np.float32(0)
        for k in range(len(a)):
            au = au + a[k] * u[k]
            bu = bu + b[k] * u[k]
            cu = cu + c[k] * u[k]
            du = du + d[k] * u[k]
            av = av + a[k] * v[k]
            bv = bv + b[k] * v[k]
            cv = cv + c[k] * v[k]
            dv = dv + d[k] * v[k]
        for row, (of_unit, of_other) in enumerate(((au, av), (bu, bv), (cu, cv), (du, dv))):
            out[row, unit] = of_unit + u[-1]
            out[row, other] = of_other + v[-1]


@kernel
def _forward(inputs: Inputs, layers: tuple[Floats, ...], softness: np.float32, out: Floats) -> None:
    starts, slots, values = inputs
    first, second, last = layers
    low = np.empty((4, first.shape[1]), np.float32)
    high = np.empty((4, len(second)), np.float32)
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
    """Add the first layer's gradient to `gradient`, given the loss's `slopes` at that layer's sums."""
    bias = gradient[-1]
    for row in range(len(slopes)):
        slope = slopes[row]
        for k in range(starts[row], starts[row + 1]):
            target = gradient[slots[k]]
            value = values[k]
            for unit in range(len(slope)):
                target[unit] += value * slope[unit]
        for unit in range(len(slope)):
            bias[unit] += slope[unit]


@kernel
def _adam(weights: Floats, gradient: Floats, state: Floats, settings: Floats) -> None:
    """Take one Adam step in place, and update the running average of the weights.

    `settings` holds the step size, the factor of weight decay, and the new weights' share of the average.
    """
    mean = state[0]
    square = state[1]
    average = state[2]
    step = settings[0]
    keep = settings[1]
    recent = settings[2]
    # The offset keeps the moments of unused inputs from decaying into slow subnormal numbers.
    offset = np.float32(1e-15)
    for k in range(len(weights)):
        slope = gradient[k] + offset
        mean[k] += np.float32(0.1) * (slope - mean[k])
        square[k] += np.float32(0.01) * (slope * slope - square[k])
        weights[k] = keep * weights[k] - step * mean[k] / (np.sqrt(square[k]) + np.float32(1e-7))
        average[k] += recent * (weights[k] - average[k])

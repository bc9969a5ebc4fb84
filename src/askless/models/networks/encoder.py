"""Partly observed rows as sparse network inputs. A hidden cell contributes nothing."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.kernels import kernel

KNOTS = 33
CLIP = 4.0


class Inputs(NamedTuple):
    """Compressed sparse rows: row r has `values[k]` at input `slots[k]`, for k in `starts[r]:starts[r+1]`."""

    starts: Ints
    slots: Ints
    values: Floats


@dataclass(frozen=True, eq=False)
class Encoder:
    """A category is one input. A number is three: its presence, its standard score and its rank.

    The score keeps sums and differences linear; the rank resolves thresholds in a skewed column.
    """

    n_codes: Ints
    centres: Floats
    scales: Floats
    knots: Floats
    """Per column, evenly spaced quantiles. Equal knots share the mean of their ranks."""
    ranks: Floats

    def __post_init__(self) -> None:
        width = len(self.n_codes)
        shapes = (self.centres.shape, self.scales.shape, self.knots.shape, self.ranks.shape)
        if shapes != ((width,), (width,), (width, KNOTS), (width, KNOTS)) or (self.n_codes < 0).any():
            raise ValueError("the encoder's arrays do not fit together")

    @classmethod
    def fit(cls, values: Floats, n_codes: Ints) -> "Encoder":
        width = values.shape[1]
        centres, scales = np.zeros(width), np.ones(width)
        knots, ranks = np.zeros((width, KNOTS)), np.zeros((width, KNOTS))
        even = np.linspace(-1.7, 1.7, KNOTS)
        for column, cells in enumerate(values[:: 1 + len(values) // 20_000].T):
            if len(cells := cells[~np.isnan(cells)]):
                # Entry errors must not set the scale.
                tame = np.clip(cells, *np.quantile(cells, [0.002, 0.998]))
                centres[column], scales[column] = tame.mean(), tame.std() or cells.std() or 1.0
                knots[column] = np.quantile(cells, np.linspace(0, 1, KNOTS))
                ranks[column] = np.average(
                    np.tile(even, (KNOTS, 1)), 1, knots[column] == knots[column, :, None]
                )
        return cls(n_codes, centres, scales, knots, ranks)

    @cached_property
    def _offsets(self) -> Ints:
        return np.concatenate([[0], np.cumsum(np.where(self.n_codes > 0, self.n_codes, 3))])

    @property
    def size(self) -> int:
        return int(self._offsets[-1])

    def encode(self, values: Floats, extras: Floats | None = None) -> Inputs:
        """Encode rows with NaN in their hidden cells. Dense `extras` take the inputs after `size`."""
        if values.shape[1] != len(self.n_codes):
            raise ValueError("the rows do not fit the encoder")
        extras = np.empty((len(values), 0)) if extras is None else extras
        rows, extras = np.ascontiguousarray(values, float), np.ascontiguousarray(extras, float)
        room = 3 * (rows.size - np.count_nonzero(np.isnan(rows))) + extras.size
        inputs = Inputs(
            np.zeros(len(rows) + 1, np.int64), np.empty(room, np.uint32), np.empty(room, np.float32)
        )
        _encode(
            rows,
            extras,
            self.n_codes,
            self._offsets,
            self.centres,
            self.scales,
            self.knots,
            self.ranks,
            *inputs,
        )
        return inputs


@kernel
def _encode(
    rows: Floats,
    extras: Floats,
    n_codes: Ints,
    offsets: Ints,
    centres: Floats,
    scales: Floats,
    knots: Floats,
    ranks: Floats,
    starts: Ints,
    slots: Ints,
    values: Floats,
) -> None:
    end = 0
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            cell = rows[row, column]
            if np.isnan(cell):
                continue
            if n_codes[column]:
                slots[end], values[end] = offsets[column] + min(max(int(cell), 0), n_codes[column] - 1), 1.0
                end += 1
                continue
            below = 0
            for knot in range(1, KNOTS - 1):
                below += knots[column, knot] < cell
            gap = knots[column, below + 1] - knots[column, below]
            share = min(max((cell - knots[column, below]) / gap, 0.0), 1.0) if gap > 0 else 0.0
            values[end] = 1.0
            values[end + 1] = min(max((cell - centres[column]) / scales[column], -CLIP), CLIP)
            values[end + 2] = (1 - share) * ranks[column, below] + share * ranks[column, below + 1]
            for channel in range(3):
                slots[end + channel] = offsets[column] + channel
            end += 3
        for extra in range(extras.shape[1]):
            slots[end], values[end] = offsets[-1] + extra, extras[row, extra]
            end += 1
        starts[row + 1] = end

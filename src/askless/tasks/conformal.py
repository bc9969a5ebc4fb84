"""Split conformal prediction: sets of classes, or intervals, that hold the truth with a stated chance."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats
from askless.tables.writing import guard_cell
from askless.tasks.metrics import number


class Sets:
    """Prediction sets, as masks of shape (cases, classes).

    A class is in the set if one minus its probability is at most the radius.
    """

    noun = "sets"
    field = "prediction_set"
    size_key = "mean_set_size"
    worklist_columns = ("set",)
    case_columns = ("prediction_set",)

    def misses(self, beliefs: Floats, targets: Floats) -> Floats:
        """Each case's nonconformity score: one minus the probability of its true class."""
        return np.asarray(1 - (beliefs * targets).sum(axis=1))

    def around(self, beliefs: Floats, radius: Floats, answers: NDArray[Any]) -> Bools:
        """Each case's set. It always holds the likeliest class and the answer, which may differ."""
        is_answer = answers[:, None] == np.arange(beliefs.shape[1])
        is_likeliest: Bools = beliefs == beliefs.max(axis=1, keepdims=True)
        return np.asarray(is_answer | is_likeliest | (1 - beliefs <= radius))

    def hold(self, regions: NDArray[Any], targets: Floats) -> Bools:
        """Whether each case's set contains its true class."""
        return np.asarray((regions & (targets == 1)).any(axis=1))

    def sizes(self, regions: NDArray[Any]) -> Floats:
        return np.asarray(regions.sum(axis=1), dtype=float)

    def members(self, region: NDArray[Any], labels: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(compress(labels, region))

    def cells(self, region: NDArray[Any], labels: tuple[str, ...]) -> tuple[str]:
        return (";".join(map(guard_cell, compress(labels, region))),)

    def describe(self, size: float | None) -> str:
        return f"hold {size:.2f} classes on average"


class Intervals:
    """Prediction intervals, of shape (cases, 2): the prediction minus and plus the radius."""

    noun = "intervals"
    field = "interval"
    size_key = "mean_interval_width"
    worklist_columns = ("low", "high")
    case_columns = ("interval_low", "interval_high")

    def misses(self, beliefs: Floats, targets: Floats) -> Floats:
        """Each case's nonconformity score: its absolute error."""
        return np.abs(beliefs - targets)[:, 0]

    def around(self, beliefs: Floats, radius: Floats, answers: NDArray[Any]) -> Floats:
        return np.hstack([beliefs - radius, beliefs + radius])

    def hold(self, regions: NDArray[Any], targets: Floats) -> Bools:
        return (regions[:, 0] <= targets[:, 0]) & (targets[:, 0] <= regions[:, 1])

    def sizes(self, regions: NDArray[Any]) -> Floats:
        return np.diff(regions).ravel()

    def members(self, region: NDArray[Any], labels: tuple[Any, ...]) -> tuple[float, ...]:
        return tuple(region.tolist())

    def cells(self, region: NDArray[Any], labels: tuple[str, ...]) -> tuple[float, ...]:
        return tuple(float(f"{end:.10g}") for end in region)

    def describe(self, size: float | None) -> str:
        return "are unbounded" if size is None else f"are {number(size)} wide on average"


Regions: TypeAlias = Sets | Intervals
"""The form of a task's guarantee. `members` gives a region for a `Stop`, and `cells` for a file."""


@dataclass(frozen=True)
class Conformal:
    """The result of a conformal calibration.

    It is valid only under the policy, spending, prices and given columns with which it was made.
    """

    coverage: float
    radius: float
    """The largest nonconformity score that a set or an interval still covers."""
    rows: int
    """The number of calibration rows."""
    gaps: tuple[float, ...] = (1.0,)
    """Rising shares of a case's requests that came back empty. Up to the first, `radius` holds."""
    wider: tuple[float, ...] = ()
    """The radius up to each further share. Beyond the last, no answer is ruled out."""

    def radii(self, gaps: Floats) -> Floats:
        """Per case, from the share of its requests that came back empty: (cases, 1)."""
        return np.array([self.radius, *self.wider, math.inf])[np.searchsorted(self.gaps, gaps)][:, None]

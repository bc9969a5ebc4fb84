"""How much each row counts and which rows belong together: every mean, standard error and split of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints, Rows, rows_of

UPPER = 0.975
"""The quantile at the upper end of a two-sided 95% interval."""


class Estimate(NamedTuple):
    """A value and its 95% interval. Whatever the cases cannot show is NaN."""

    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 if the whole interval is above zero, -1 if it is below, and 0 otherwise."""
        return (self.low > 0) - (self.high < 0)

    def record(self, key: str) -> dict[str, float | None]:
        """As `key`, `key_low` and `key_high`, with None for what is undefined."""
        keys = (key, f"{key}_low", f"{key}_high")
        return {name: part if math.isfinite(part) else None for name, part in zip(keys, self, strict=True)}


@dataclass(frozen=True, eq=False)
class Sampling:
    """How rows were drawn from the population. By default they are independent, and count alike."""

    weights: Floats | None = None
    """Per row, how much of the population it stands for. They average about 1; in training none is 0."""
    groups: Ints | None = None
    """Per row, a code that it shares with its near copies. A group is one draw, and is never split."""
    times: Floats | None = None
    """Per row, when it happened."""

    def __getitem__(self, rows: Rows) -> "Sampling":
        return Sampling(rows_of(self.weights, rows), rows_of(self.groups, rows), rows_of(self.times, rows))

    @classmethod
    def join(cls, parts: Sequence["Sampling"]) -> "Sampling":
        """Stack parts of one table."""
        weights = [part.weights for part in parts if part.weights is not None]
        groups = [part.groups for part in parts if part.groups is not None]
        return cls(np.concatenate(weights) if weights else None, np.concatenate(groups) if groups else None)

    def row_weights(self, rows: int) -> Floats:
        return np.ones(rows) if self.weights is None else self.weights

    def units(self, rows: int) -> Ints:
        """Return the number of each row's independent draw: its group, or the row itself without groups."""
        return np.arange(rows) if self.groups is None else self._group_numbers

    def in_time(self, rows: int, rng: np.random.Generator) -> Floats:
        """Rank the draws by time, and return each row's rank as a share from 0 up to 1.

        A group has the time of its latest row. Ties are broken at random.
        """
        assert self.times is not None
        units = self.units(rows)
        latest = np.full(units.max() + 1, -np.inf)
        np.maximum.at(latest, units, self.times)
        ranks = np.lexsort((rng.random(len(latest)), latest)).argsort()
        return np.asarray(ranks[units] / len(latest))

    def draw_weights(self, rows: int) -> Floats:
        """What each independent draw weighs, with all its rows."""
        return np.bincount(self.units(rows), self.row_weights(rows)).astype(float)

    @cached_property
    def _group_numbers(self) -> Ints:
        return np.unique(np.asarray(self.groups), return_inverse=True)[1]

    def resample(self, rows: int, count: int, rng: np.random.Generator) -> Ints:
        """Pick `count` of the rows with replacement, each as often as it counts."""
        if self.weights is None:
            return rng.integers(rows, size=count)
        levels: Floats = rng.random(count) * self._running_total[-1]
        return np.searchsorted(self._running_total, levels)

    @cached_property
    def _running_total(self) -> Floats:
        return np.cumsum(np.asarray(self.weights))

    def mean(self, values: NDArray[Any], axis: int = 0) -> Floats:
        """The population's mean, from values that have the rows along `axis`."""
        is_weighted = self.weights is not None and self.weights.any()
        return np.asarray(np.average(values, axis, self.weights if is_weighted else None))

    def error(self, values: Floats) -> Floats:
        """The standard error of the mean along the last axis, by the jackknife that leaves out each draw."""
        weights = self.row_weights(values.shape[-1])
        units = self.units(values.shape[-1])
        shares = weights / weights.sum()
        excess = (values - self.mean(values, -1)[..., None]) * shares
        if self.groups is not None:
            excess = np.apply_along_axis(lambda line: np.bincount(units, line), -1, excess)
            shares = np.bincount(units, shares).astype(float)
        if len(shares) < 2:
            return np.full(values.shape[:-1], np.nan)
        shifts = excess / np.maximum(1 - shares, 1e-12)
        return np.asarray(np.linalg.norm(shifts, axis=-1) * math.sqrt(1 - 1 / len(shares)))

    def estimate_mean(self, scores: Floats) -> Estimate:
        """The mean of the scores that are not NaN, with Student's interval."""
        from scipy.special import stdtrit

        if not (known := self._counted(scores)).any():
            return Estimate(math.nan, math.nan, math.nan)
        scores = scores[known]
        sampling = self[known]
        mean = float(sampling.mean(scores))
        degrees = sampling.units(len(scores)).max()
        margin = float(stdtrit(degrees, UPPER) * sampling.error(scores))
        return Estimate(mean, mean - margin, mean + margin)

    def estimate_share(self, hits: Floats) -> Estimate:
        """The share of ones, with Wilson's interval, which keeps its width at 0 and 1."""
        from scipy.special import ndtri, stdtrit

        if not (known := self._counted(hits)).any():
            return Estimate(math.nan, math.nan, math.nan)
        hits = hits[known]
        sampling = self[known]
        share = float(sampling.mean(hits))
        error = float(sampling.error(hits))
        units = sampling.units(len(hits))
        size = effective_size(sampling.draw_weights(len(hits)))
        if error > 0 and (self.groups is not None or self.weights is not None):
            size = min(share * (1 - share) / error**2, len(hits))
        z = float(stdtrit(units.max(), UPPER) if self.groups is not None and units.any() else ndtri(UPPER))
        centre = (share + z**2 / (2 * size)) / (1 + z**2 / size)
        margin = z * math.sqrt(share * (1 - share) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
        return Estimate(share, min(share, max(0.0, centre - margin)), max(share, min(1.0, centre + margin)))

    def _counted(self, scores: Floats) -> Bools:
        return ~np.isnan(scores) & (self.row_weights(len(scores)) > 0)

    def assign_folds(self, strata: Ints, count: int, rng: np.random.Generator) -> Ints:
        """Give each row one of `count` folds, of about equal size and mix of `strata`. Groups stay whole."""
        units = self.units(len(strata))
        stratum_of = np.zeros(units.max() + 1, int)
        stratum_of[units] = strata
        order = np.lexsort((rng.random(len(stratum_of)), stratum_of))
        fold_of = np.empty(len(order), int)
        fold_of[order] = np.arange(len(order)) % count
        return fold_of[units]

    def hold_out(self, strata: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Hold out about `count` rows, up to half. Return the kept and the held-out rows, each shuffled.

        Every stratum keeps some rows, so the only row or group of a stratum is never held out.
        """
        folds = self.assign_folds(strata, max(2, round(len(strata) / max(count, 1))), rng)
        # Groups differ in size, and so do the folds.
        held = folds == np.abs(np.bincount(folds) - count).argmin()
        units = self.units(len(strata))
        needed = ~np.isin(strata, strata[~held])
        held &= ~np.isin(units, units[needed]) & (count > 0)
        order = rng.permutation(len(strata))
        return order[~held[order]], order[held[order]]


def effective_size(weights: Floats) -> float:
    """Return the effective sample size: the count of equal weights that gives as precise a mean."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0

"""Means with 95% intervals."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from askless.core.arrays import Floats, Ints

UPPER = 0.975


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


def mean_of(scores: Floats, groups: Ints | None = None) -> Estimate:
    """The mean of the scores that are not NaN, with Student's interval. Each group counts as one draw."""
    mean, error, draws = _moments(scores, groups)
    margin = float(stdtrit(draws - 1, UPPER)) * error
    return Estimate(mean, mean - margin, mean + margin)


def share_of(hits: Floats, groups: Ints | None = None) -> Estimate:
    """The share of ones, with Wilson's interval, which keeps its width at 0 and 1."""
    share, error, draws = _moments(hits, groups)
    if not draws:
        return Estimate(share, share, share)
    size: float = draws
    if groups is not None and error > 0:
        size = min(share * (1 - share) / error**2, int(np.count_nonzero(~np.isnan(hits))))
    z = float(stdtrit(draws - 1, UPPER) if groups is not None and draws > 1 else ndtri(UPPER))
    centre = (share + z**2 / (2 * size)) / (1 + z**2 / size)
    margin = z * math.sqrt(share * (1 - share) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    return Estimate(share, min(share, max(0.0, centre - margin)), max(share, min(1.0, centre + margin)))


def _moments(scores: Floats, groups: Ints | None) -> tuple[float, float, int]:
    """The mean, its standard error, and the number of independent draws."""
    known = ~np.isnan(scores)
    if not known.any():
        return math.nan, math.nan, 0
    mean = float(scores[known].mean())
    residuals = scores[known] - mean
    if groups is not None:
        residuals = np.bincount(np.unique(groups[known], return_inverse=True)[1], residuals).astype(float)
    draws = len(residuals)
    variance = float(np.square(residuals).sum()) * draws / (draws - 1) if draws > 1 else math.nan
    return mean, math.sqrt(variance) / int(known.sum()), draws

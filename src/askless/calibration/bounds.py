"""Choose a threshold on held-out scores so that a required share of new cases will reach it too.

A *draw* is an independent unit of the sample: a group if the rows have groups, and otherwise a row.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats
from askless.core.sampling import Sampling, effective_size

SLACK = 1e-9
"""A tolerance for rounding errors in comparisons."""


@dataclass(frozen=True)
class Margin:
    """An upper bound on the share of cases that are missed, where each group is one draw.

    One further draw, of the weight `unseen`, is taken to be missed entirely. The share then gets the beta
    distribution that has its mean and its variance between draws. For independent rows of equal weight
    this is exactly the bound of Clopper and Pearson.
    """

    confidence: float
    unseen: float

    @classmethod
    def for_like_draws(cls, confidence: float, sampling: Sampling, rows: int) -> "Margin":
        """A smaller margin, which assumes that new draws vary no more than those at hand.

        The unseen draw weighs only as much as the heaviest row. With groups, Student's t raises the
        confidence level, because the variance between few groups is itself uncertain.
        """
        from scipy.special import ndtr, stdtrit

        degrees = max(effective_size(sampling.draw_weights(rows)) - 1, 1)
        if sampling.groups is not None:
            confidence = float(ndtr(stdtrit(degrees, confidence)))
        return cls(confidence, float(sampling.row_weights(rows).max(initial=0)))

    def bound(self, missed: Floats, weights: Floats) -> float:
        """The upper bound on the missed share, from each draw's total weight and its `missed` weight."""
        from scipy.special import betaincinv

        missed = np.append(missed, self.unseen)
        weights = np.append(weights, self.unseen)
        share = missed.sum() / weights.sum()
        variance = np.square(missed - share * weights).sum() / weights.sum() ** 2
        if not variance > 0:
            return 1.0
        size = share * (1 - share) / variance
        return float(betaincinv(share * size, (1 - share) * size, self.confidence))


def lowest_kept(scores: Floats, sampling: Sampling, share: float, margin: Margin | None) -> float | None:
    """The highest score that at least a `share` of the cases reach, allowing for the margin.

    With scores 1 to 10, a share of 0.8 and no margin, the result is 3. The result is None if the cases are
    too few to show that share even for the lowest score.
    """
    if not len(scores):
        return None
    order = np.argsort(scores)
    units = sampling.units(len(scores))[order]
    weights = sampling.row_weights(len(scores))[order]
    draw_weights = sampling.draw_weights(len(scores))

    def is_too_many(misses: int) -> bool:
        missed = np.bincount(units[:misses], weights[:misses], len(draw_weights)).astype(float)
        return (
            margin.bound(missed, draw_weights) if margin else missed.sum() / draw_weights.sum()
        ) > 1 - share + SLACK

    if is_too_many(0):
        return None
    return float(scores[order[bisect_left(range(len(scores)), True, lo=1, key=is_too_many) - 1]])


def lowest_or_least(scores: Floats, sampling: Sampling, share: float, margin: Margin | None) -> float:
    """Like `lowest_kept`, but with too few cases the most cautious score that they allow."""
    lowest = lowest_kept(scores, sampling, share, margin)
    return float(scores.min(initial=math.inf)) if lowest is None else lowest

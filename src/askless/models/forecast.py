"""The distribution of a test's next result, given its last one and whatever else is known."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from askless.core.arrays import Floats
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor

LEAST_SPREAD = 0.02


def normal_scores(
    knots: Floats, values: Floats, side: Literal["left", "right", "middle"] = "middle"
) -> Floats:
    """Turn values into normal scores, by their rank among `knots`, which are evenly spaced quantiles.

    A value that equals some knots is ranked before, after or in the middle of them, as `side` says.
    """
    from scipy.special import ndtri

    left = np.searchsorted(knots, values, "left")
    right = np.searchsorted(knots, values, "right")
    places = {"left": left, "right": right, "middle": (left + right) / 2}[side]
    return np.where(np.isinf(values), values, ndtri((places + 0.5) / (len(knots) + 1)))


@dataclass(frozen=True, eq=False)
class Forecast:
    """In normal scores, the next result is the last one, plus a shift, plus a spread times a residual.

    This model learns from every result how far results move, whereas a classifier learns only from the few
    that cross a limit. It therefore estimates small probabilities far better.
    """

    knots: Floats
    shift: Predictor
    spread: Predictor
    residuals: Floats
    """Evenly spaced quantiles of the training residuals, whose tails are heavier than normal."""

    def chances_between(self, evidence: Evidence, last: Floats, lows: Floats, highs: Floats) -> Floats:
        """Return the probability that the next result is in each [low, high]: (cases, intervals)."""
        centre = normal_scores(self.knots, last)[:, None] + self.shift.predict(evidence)
        spread = self.spread.predict(evidence).clip(LEAST_SPREAD)
        levels = (np.arange(len(self.residuals)) + 0.5) / len(self.residuals)

        def below(scores: Floats) -> Floats:
            return np.asarray(np.interp((scores - centre) / spread, self.residuals, levels))

        up_to_high = below(normal_scores(self.knots, highs, "right"))
        under_low = below(normal_scores(self.knots, lows, "left"))
        return np.where(lows <= highs, up_to_high - under_low, 0.0)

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
    """Where values lie among some even quantiles, on the scale of a normal distribution.

    A value that equals some knots lies before them, after them or in their middle, as `side` says.
    """
    from scipy.special import ndtri

    left = np.searchsorted(knots, values, "left")
    right = np.searchsorted(knots, values, "right")
    places = {"left": left, "right": right, "middle": (left + right) / 2}[side]
    return np.where(np.isinf(values), values, ndtri((places + 0.5) / (len(knots) + 1)))


@dataclass(frozen=True, eq=False)
class Forecast:
    """In normal scores, the next result is the last one, plus a shift, plus a spread times a residual.

    Every result teaches it how far results move, whereas a model of classes learns only from the few that
    cross a limit. So it is far better at small chances.
    """

    knots: Floats
    shift: Predictor
    spread: Predictor
    residuals: Floats
    """Even quantiles of those in training, whose tails are heavier than a normal distribution's."""

    def chances_between(self, evidence: Evidence, last: Floats, lows: Floats, highs: Floats) -> Floats:
        """For limits of the shape (cases, intervals), the chance that the result is from one to the other."""
        centre = normal_scores(self.knots, last)[:, None] + self.shift.predict(evidence)
        spread = self.spread.predict(evidence).clip(LEAST_SPREAD)
        levels = (np.arange(len(self.residuals)) + 0.5) / len(self.residuals)

        def below(scores: Floats) -> Floats:
            return np.asarray(np.interp((scores - centre) / spread, self.residuals, levels))

        chances = below(normal_scores(self.knots, highs, "right")) - below(
            normal_scores(self.knots, lows, "left")
        )
        return np.where(lows <= highs, chances, 0.0)

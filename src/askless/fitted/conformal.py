"""Split conformal prediction: sets of classes, or intervals, that hold the truth with a stated chance."""

import math
from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import warn


@dataclass(frozen=True)
class Conformal:
    """Valid only under the policy, spending, prices and given columns of its calibration."""

    coverage: float
    radius: float
    """The largest miss that is covered: one minus a class's probability, or an absolute error."""
    rows: int

    @classmethod
    def fit(cls, beliefs: Floats, targets: Floats, classify: bool, coverage: float) -> "Conformal":
        """Calibrate on stopped cases that played no part in training or in tuning the spending."""
        misses = 1 - (beliefs * targets).sum(axis=1) if classify else np.abs(beliefs - targets)[:, 0]
        rank = math.ceil(round((len(misses) + 1) * coverage, 9))
        if rank <= len(misses):
            return cls(coverage, float(np.sort(misses)[rank - 1]), len(misses))
        warn(
            f"{len(misses)} calibration rows are too few for a coverage of {coverage:g}, so every "
            f"{'set holds all classes' if classify else 'interval is unbounded'}. Add rows, or ask for less."
        )
        return cls(coverage, math.inf, len(misses))

    def sets(self, beliefs: Floats) -> Bools:
        """Per case and class, whether it is in the set. The likeliest class always is."""
        members: Bools = (1 - beliefs <= self.radius) | (beliefs == beliefs.max(axis=1, keepdims=True))
        return members

    def intervals(self, beliefs: Floats) -> Floats:
        """Per case, the lower and the upper end."""
        return np.hstack([beliefs - self.radius, beliefs + self.radius])

"""The column that says how much is at stake in each case, such as the amount of a loan."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats

SMALLEST = 1e-12
"""A stake of zero counts as this share of the mean, to avoid a division by zero."""
REMEDY = "Every case needs its stake, as a number that is zero or more."


@dataclass(frozen=True)
class Stake:
    """A given column, per unit of which the user states the error costs.

    A model holds the error costs of a case with the mean stake. A case with twice that stake loses twice as
    much by any mistake, and so it is willing to pay twice as much for the same information.
    """

    name: str
    column: int
    mean: float
    """The mean stake of the training rows."""

    def relative(self, rows: Floats) -> Floats:
        """Return each row's stake divided by the mean stake, or 1 where the stake is not known yet."""
        return np.asarray(np.nan_to_num(rows[:, self.column] / self.mean, nan=1.0).clip(SMALLEST))

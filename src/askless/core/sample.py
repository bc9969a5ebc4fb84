"""Training rows, in the one form that every task shares."""

from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.masks import MaskSource


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows and their targets. A predictor's belief is its estimate of the mean of `targets`.

    Attributes
    ----------
    values : float64 array of shape (rows, columns)
        NaN marks an empty cell.
    targets : float64 array of shape (rows, outputs)
        One-hot classes, a single number, or the outcome expected under each treatment.
    n_codes : int array of shape (columns,)
        The number of category codes per column, or 0 if it is numeric.
    classify : bool
        Whether `targets` are classes, and so beliefs are probabilities.
    """

    values: Floats
    targets: Floats
    n_codes: Ints
    classify: bool

    @classmethod
    def join(cls, parts: list["Sample"]) -> "Sample":
        values, targets = (
            np.vstack([part.values for part in parts]),
            np.vstack([part.targets for part in parts]),
        )
        return replace(parts[0], values=values, targets=targets)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | Bools) -> "Sample":
        return replace(self, values=self.values[rows], targets=self.targets[rows])

    def masked(self, rows: Ints, masks: MaskSource, rng: np.random.Generator) -> "Sample":
        """Copies of `rows` with cells hidden; enough of them that the luck of the masks averages out."""
        rows = np.tile(rows, int(np.clip(6000 // len(rows), 1, 20)))
        shown = np.where(masks(rows, rng), self.values[rows], np.nan)
        return replace(self, values=shown, targets=self.targets[rows])

"""Training rows in the one form that every task shares, and the masks under which models learn from them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, Rows, rows_of
from askless.core.evidence import Evidence
from askless.core.sampling import Sampling

MaskSource: TypeAlias = Callable[[Ints, np.random.Generator], Bools]
"""Given the indices of training rows, returns the cells to show of each: (rows, columns)."""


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
        Whether `targets` are classes, and so beliefs are probabilities. Models know no more of the task.
    sampling : Sampling
        The rows' weights and groups.
    volunteered : bool array of shape (rows, columns), optional
        The cells that each case brought along.
    unavailable : bool array of shape (rows, columns), optional
        The empty cells that could not be had live either. The others were merely not asked.
    """

    values: Floats
    targets: Floats
    n_codes: Ints
    classify: bool
    sampling: Sampling = field(default_factory=Sampling)
    volunteered: Bools | None = None
    unavailable: Bools | None = None

    @classmethod
    def join(cls, parts: list["Sample"]) -> "Sample":
        """Stack parts of one table."""
        values = np.vstack([part.values for part in parts])
        targets = np.vstack([part.targets for part in parts])
        sampling = Sampling.join([part.sampling for part in parts])
        volunteered = [part.volunteered for part in parts if part.volunteered is not None]
        unavailable = [part.unavailable for part in parts if part.unavailable is not None]
        return cls(
            values,
            targets,
            parts[0].n_codes,
            parts[0].classify,
            sampling,
            np.vstack(volunteered) if volunteered else None,
            np.vstack(unavailable) if unavailable else None,
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Rows) -> "Sample":
        return Sample(
            self.values[rows],
            self.targets[rows],
            self.n_codes,
            self.classify,
            self.sampling[rows],
            rows_of(self.volunteered, rows),
            rows_of(self.unavailable, rows),
        )

    @property
    def records(self) -> Evidence:
        """All that each case would show if it were asked."""
        return Evidence(self.values, np.isnan(self.values), self.volunteered)

    @property
    def classes(self) -> Ints:
        """Each row's class; all 0 if the targets are numbers."""
        return self.targets.argmax(axis=1) if self.classify else np.zeros(len(self), dtype=np.int64)

    def masked(self, masks: MaskSource, rng: np.random.Generator, rows: Ints | None = None) -> "Sample":
        """Copies of the rows with cells hidden; enough of them that the luck of the masks averages out."""
        rows = np.arange(len(self)) if rows is None else rows
        rows = np.tile(rows, int(np.clip(6000 // len(rows), 1, 20)))
        copies = self[rows]
        return replace(copies, values=np.where(masks(rows, rng), copies.values, np.nan))


def random_masks(columns: int) -> MaskSource:
    """Masks of every density. Few features are likelier than many, as they are under a policy."""

    def draw(rows: Ints, rng: np.random.Generator) -> Bools:
        # The number of cells shown is uniform in some rows, and log-uniform in the others.
        # The factor 1.15 lets the density pass 1, so that some rows are shown whole.
        level = rng.random((len(rows), 1))
        even = rng.random((len(rows), 1)) < min(0.7, 15 / columns)
        density = np.where(even, 1.15 * level, (columns + 1.0) ** level * 1.15 / columns)
        return rng.random((len(rows), columns), dtype=np.float32) < density

    return draw


def visited_masks(visited: Bools, share: float = 0.75) -> MaskSource:
    """Mostly the masks that a policy left on the same row, from `visited` (versions, rows, columns).

    The rest are random, so that the predictor still serves evidence that the policy would not gather.
    """
    anything = random_masks(visited.shape[2])

    def draw(rows: Ints, rng: np.random.Generator) -> Bools:
        masks: Bools = visited[rng.integers(len(visited), size=len(rows)), rows]
        others = rng.random(len(rows)) >= share
        masks[others] = anything(rows[others], rng)
        return masks

    return draw

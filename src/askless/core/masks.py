"""Random masks on which to train predictors."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from askless.core.arrays import Bools, Ints

MaskSource: TypeAlias = Callable[[Ints, np.random.Generator], Bools]
"""Given the indices of training rows, returns the cells to show of each: (rows, columns)."""


def random_masks(columns: int) -> MaskSource:
    """Masks of every density. Few features are likelier than many, as they are under a policy."""

    def draw(rows: Ints, rng: np.random.Generator) -> Bools:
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

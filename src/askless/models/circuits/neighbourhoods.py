"""Mixture components as overlapping neighbourhoods of rows, for tables too wide for EM.

Over hundreds of columns a row's likelihoods differ so much that EM gives it to one component alone. Here
every row counts in several, so that a leaf is estimated from many similar rows.
"""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats
from askless.core.logarithms import softmax
from askless.core.parallel import chunks

DIRECTIONS = 64
DIRECTION_ROWS = 5000
ROUNDS = 3
FALL = 3.0
"""The log of how much more a row counts in its nearest component than in the farthest that it joins."""
BATCH = 4096


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    points: Floats
    """The rows, in their main directions."""
    centres: Floats
    overlap: int
    """How many components each row counts in."""

    @classmethod
    def fit(cls, rows: Floats, count: int, overlap: int, rng: np.random.Generator) -> "Neighbourhoods":
        """Start from `count` random rows, and move each centre to the mean of its share of the rows."""
        from sklearn.utils.extmath import randomized_svd

        seed = int(rng.integers(2**32))
        points = rows @ randomized_svd(rows[:DIRECTION_ROWS], DIRECTIONS, n_iter=2, random_state=seed)[2].T
        found = cls(points, points[rng.choice(len(points), count, replace=False)], min(overlap, count))
        for _ in range(ROUNDS):
            # The trace of the old centre keeps one that no row joins in its place.
            sums, sizes = 1e-6 * found.centres, np.full(count, 1e-6, np.float32)
            for part in chunks(len(points), BATCH):
                shares = found.shares(part)
                sums, sizes = sums + shares.T @ points[part], sizes + shares.sum(axis=0)
            found = cls(points, sums / sizes[:, None], found.overlap)
        return found

    def shares(self, rows: slice) -> Floats:
        """Each row's share in each component."""
        distances = np.square(self.centres).sum(axis=1) - 2 * self.points[rows] @ self.centres.T
        nearest = np.argpartition(distances, self.overlap - 1, axis=1)[:, : self.overlap]
        beyond = np.take_along_axis(distances, nearest, axis=1)
        beyond -= beyond.min(axis=1, keepdims=True)
        shares: Floats = np.zeros_like(distances)
        weights = softmax(-FALL * beyond / (beyond.max(axis=1, keepdims=True) + 1e-12))
        np.put_along_axis(shares, nearest, weights, axis=1)
        return shares

"""Find the pairs and triples of columns that say far more together than apart, by trying them all."""

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.kernels import kernel

LEVELS = 5
"""A column's four quarters, and its empty cells."""
MOST_WORK = 2e8
"""The limit on triples times rows times (1 + outputs) in one search."""
MOST_ROWS = 5000
FEWEST_ROWS = 200
MOST_SETS = 12
SYNERGY = 1.5
"""A set must explain this many times as much as its parts do separately."""
HIDDEN = 3.0
"""A set counts as hidden only if it explains this many times as much as its single columns add up to."""
NOISE = 60.0
"""The least that a set must explain, in units of one row's variance.

Chance explains that much in under one triple of a million.
"""
SHRINKAGE = 3.0
"""Added to each cell's count of rows, so that one row of a rare class does not look informative."""


def rows_to_search(rows: int, columns: int, outputs: int) -> int:
    """How many rows a search of all triples can afford, or 0 if those would be too few."""
    count = min(MOST_ROWS, rows, int(MOST_WORK / (columns**3 / 6 * (1 + outputs))))
    return count if count >= FEWEST_ROWS else 0


def interacting_sets(levels: Ints, targets: Floats, hidden: bool = False) -> tuple[tuple[int, ...], ...]:
    """The pairs and triples of columns that interact, the strongest first.

    `levels` is (rows, columns), with values below `LEVELS`. With `hidden`, keep only the sets that explain
    more than any one column and whose own columns say little alone.
    """
    columns = levels.shape[1]
    rows = rows_to_search(len(levels), columns, targets.shape[1])
    if not rows or not (spread := np.sqrt(targets[:rows].var(axis=0).sum())):
        return ()
    scaled = (targets[:rows] - targets[:rows].mean(axis=0)) / spread
    explained = np.zeros((columns,) * 3)
    _explain(np.ascontiguousarray(levels[:rows].T), scaled, explained)
    a, b, c = np.nonzero(explained > NOISE)

    def part(first: Ints, second: Ints) -> Floats:
        return np.asarray(explained[first, second, second])

    # `explained` holds a pair at (a, b, b), and a single column at (a, a, a).
    parts = [part(a, b) + part(c, c), part(a, c) + part(b, b), part(b, c) + part(a, a)]
    apart = np.where(b == c, part(a, a) + part(b, b), np.max(parts, axis=0))
    surplus = np.where(a < b, explained[a, b, c] - SYNERGY * apart, 0)
    if hidden:
        alone = np.einsum("aaa->a", explained)
        surplus *= explained[a, b, c] > np.maximum(alone.max(), HIDDEN * (alone[a] + alone[b] + alone[c]))
    best = [place for place in np.argsort(-surplus, kind="stable")[:MOST_SETS] if surplus[place] > NOISE]
    return tuple(tuple(sorted({int(a[place]), int(b[place]), int(c[place])})) for place in best)


@kernel
def _explain(levels: Ints, targets: Floats, explained: Floats) -> None:
    """For a <= b <= c, the variance that the cells of those columns explain, beyond what chance would."""
    counts = np.zeros(LEVELS**3)
    sums = np.zeros((LEVELS**3, targets.shape[1]))
    for a in range(len(levels)):
        for b in range(a, len(levels)):
            for c in range(b, len(levels)):
                for row in range(len(targets)):
                    cell = (levels[a, row] * LEVELS + levels[b, row]) * LEVELS + levels[c, row]
                    counts[cell] += 1
                    for output in range(targets.shape[1]):
                        sums[cell, output] += targets[row, output]
                total = 0.0
                for cell in range(LEVELS**3):
                    squares = -counts[cell]
                    for output in range(targets.shape[1]):
                        squares += sums[cell, output] ** 2
                        sums[cell, output] = 0
                    total += squares / (counts[cell] + SHRINKAGE)
                    counts[cell] = 0
                explained[a, b, c] = max(total, 0.0)

"""Notice a column that gives the target away, or a tree model that does not fit the table."""

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import listing, warn
from askless.core.sample import Sample
from askless.core.schema import Schema
from askless.models.trees.forest import Forest

FEWEST_ROWS = 40
MOST_ROWS = 4000
UNEXPLAINED = 0.02


def warn_of_leaks(sample: Sample, schema: Schema, target: str) -> None:
    """Warn of columns that alone, or by being empty, explain nearly all of the target's variance."""
    if len(sample) < FEWEST_ROWS:
        return
    rows = sample[np.random.default_rng(0).permutation(len(sample))[:MOST_ROWS]]
    spread = float(rows.targets.var(axis=0).sum())
    pairs = zip(schema.names, rows.values.T, strict=True)
    if leaks := [name for name, cells in pairs if _roughness(cells, rows.targets) < UNEXPLAINED * spread]:
        warn(
            f"{listing(leaks)} alone all but gives {target!r} away. "
            "If it is only known after the fact, leave it out with --drop."
        )


def _roughness(cells: Floats, targets: Floats) -> float:
    """The variance of the target given a column, from the differences between neighbours in its order."""
    steps = np.diff(targets[np.argsort(cells, kind="stable")], axis=0)
    jumps = np.sort((steps**2).sum(axis=1))
    # Even a perfect predictor must step once from each class to the next.
    return float(jumps[: len(jumps) - targets.shape[1] + 1].sum() / (2 * len(jumps)))


def warn_of_mismatch(forest: Forest, sample: Sample, by_position: bool) -> None:
    """Agreeing with its own library does not show that a model lies over the right columns and classes."""
    if by_position:
        warn("The tree model has no feature names, so it takes the columns in the table's order. Check that.")
    rows = sample[:: 1 + len(sample) // MOST_ROWS]
    if ((forest.predict(rows.values) - rows.targets) ** 2).mean() > rows.targets.var(axis=0).mean():
        warn(
            "With all features, the tree model does worse on these rows than a constant answer. "
            "Check the target, the order of its classes, and the order and units of the columns."
        )

"""Infer from labelled rows how imported trees were trained, which the model itself does not record."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError, option, worded
from askless.core.sample import Sample
from askless.models.trees.forest import LEAF, Forest

MOST_TREES = 200
MOST_VISITS = 4_000_000
FEWEST_LEAVES = 12
DRAWS = 40
SURE = 5
"""In standard errors: how far a sign of training rows must lie from what new rows give."""


def refuse_sparse_training(forest: Forest, rows: Sample) -> None:
    """Refuse an XGBoost model that fits clearly better when zeros are read as missing values.

    Such a model seems to have been trained on a sparse matrix, whose zeros XGBoost takes for missing.
    """
    sparse = np.where((rows.values == 0) & (rows.n_codes == 0), np.nan, rows.values)
    before, after = (np.square(forest.predict(v) - rows.targets).sum(axis=1) for v in (rows.values, sparse))
    splits = forest.column != LEAF
    # Without gaps in training, all missing values would go the same way.
    has_learned_gaps = len(set(forest.missing_left[splits & ~np.isnan(forest.threshold)])) == 2
    rows_have_gaps = np.isnan(rows.values[:, np.unique(forest.column[splits])]).any()
    # Gaps in training but none in these rows already suggest a sparse matrix, so less evidence is needed.
    standard_errors = 1 if has_learned_gaps and not rows_have_gaps else 3
    if (before - after).mean() > standard_errors * rows.sampling.error(before - after):
        raise AsklessError(
            "The XGBoost model fits these rows better with zeros as missing values, so it seems to have been "
            "trained on a sparse matrix. Say so with "
            + worded(
                "--missing 0.", "set_params(missing=0) on its scikit-learn wrapper, which can load a file."
            )
        )


def refuse_training_rows(forest: Forest, rows: Sample) -> None:
    """Refuse rows that the trees were trained on: errors there are too small to calibrate a guarantee."""
    if were_trained_on(forest, rows):
        raise AsklessError(
            "The tree model was trained on these rows, or on many of them: they fill its leaves more exactly "
            f"than new rows could. On them it errs too little, so {option('coverage')} would promise more "
            "than it holds. Give rows that the trees never saw."
        )


def were_trained_on(forest: Forest, rows: Sample) -> bool:
    """Whether the leaves' sizes or their values fit these rows too well for the rows to be new."""
    leaves = list(islice(_leaves(forest, rows), min(MOST_TREES, max(5, MOST_VISITS // len(rows)))))
    if not leaves:
        return False
    table = np.vstack(leaves)
    sizes = table[:, 0].astype(int)
    keys = table[:, 1]
    leaf_values = table[:, 2:4]
    error_sums = table[:, 4:]
    return _sizes_have_a_floor(sizes, keys) or _errors_match(leaf_values, error_sums)


def _leaves(forest: Forest, rows: Sample) -> Iterator[Floats]:
    """Yield a table for each tree, with a line per leaf. Errors are those that the earlier trees left.

    Column 0 counts the leaf's rows, and column 1 is a key of that set of rows. Columns 2 and 3 are the leaf's
    value with and without its rows' total curvature as a factor. Column 4 is the sum of the errors, and the
    rest are sums of the centred errors under random signs. All from column 2 on are divided by the root of
    the sum of squared errors.
    """
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    margins = np.tile(forest.base, (len(rows), 1))
    ones = np.ones(len(rows))
    signs = rng.choice([-1.0, 1.0], (len(rows), DRAWS))
    keys = rng.random(len(rows))
    for tree in forest.trees():
        numbered = replace(tree, values=np.arange(len(tree.column), dtype=float)[:, None], output=0)
        walker = Forest.of([numbered], np.zeros(1), forest.n_columns, "identity", False)
        reached = walker.margins(forest.prepare(rows.values))[:, 0].astype(int)
        members = csr_array((ones, (reached, np.arange(len(rows)))), (len(tree.column), len(rows)))
        expected = Forest.linked(forest, margins)[:, tree.output]
        slopes = {"identity": ones, "exp": expected}.get(forest.link, expected * (1 - expected))
        errors = rows.targets[:, tree.output] - expected
        sizes = members @ ones
        values = tree.values[:, 0]
        scatter = errors - (members @ errors)[reached] / sizes[reached]
        sums = np.column_stack(
            [values * (members @ slopes), values, members @ errors, members @ (scatter[:, None] * signs)]
        )
        noise = np.sqrt(members @ errors**2)
        scaled = sums / np.where(noise > 0, noise, np.inf)[:, None]
        yield np.column_stack([sizes, members @ keys, scaled])[tree.column == LEAF]
        margins[:, tree.output : tree.output + tree.values.shape[1]] += tree.values[reached]


def _sizes_have_a_floor(sizes: Ints, keys: Floats) -> bool:
    """Whether some small leaf size is too rare for new rows, as a minimum size in training would make it.

    For new rows, leaf sizes follow a mixture of Poisson distributions. The numbers of leaves with k and k + 1
    rows then give a lower bound on the number with k - 1.
    """
    distinct = sizes[np.unique(keys, return_index=True)[1]]
    counts = np.bincount(np.append(distinct[distinct > 0], sizes[sizes == 0]), minlength=3) + 0.5
    fewer = counts[:-2]
    these = counts[1:-1]
    more = counts[2:]
    size = np.arange(1, len(counts) - 1)
    least = size / (size + 1) * these**2 / more
    return bool((np.log(least / fewer) > SURE * np.sqrt(1 / least + 4 / these + 1 / more)).any())


def _errors_match(values: Floats, sums: Floats) -> bool:
    """Whether the leaves' values explain their sums of errors far better than they explain random sums.

    In boosting, a leaf's value is proportional to the sum of its training rows' errors.
    """
    if np.count_nonzero(sums[:, 1]) < FEWEST_LEAVES:
        return False
    misses = np.log(
        np.square(sums - values @ np.linalg.lstsq(values, sums, rcond=None)[0]).sum(axis=0) + 1e-9
    )
    return bool(misses[0] < misses[1:].mean() - SURE * misses[1:].std())

"""Train an ensemble with scikit-learn's histogram boosting."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.sample import Sample
from askless.models.trees.forest import Forest, Tree
from askless.models.trees.sources.histogram import histogram_categories, histogram_trees

MOST_CATEGORIES = 255
"""What the library accepts. Rarer categories take the missing branch."""
MOST_CELLS = 25_000_000
FEWEST_TO_HOLD_OUT = 100


@dataclass(frozen=True, eq=False)
class Boosters:
    """scikit-learn models: one for all classes (none if only one occurs), or one per numeric output."""

    models: tuple[Any, ...]
    columns: int
    class_counts: Floats | None

    def forest(self) -> Forest:
        """The same ensemble as plain arrays."""
        parts = [histogram_trees(model, histogram_categories(model)) for model in self.models]
        if self.class_counts is None:
            trees = [replace(tree, output=output) for output, part in enumerate(parts) for tree in part[0]]
            return Forest.of(trees, np.concatenate([p[1] for p in parts]), self.columns, "identity", False)
        present = np.flatnonzero(self.class_counts)
        base = np.zeros(len(self.class_counts))
        placed: list[Tree] = []
        for trees, margins in parts:
            boosted = present[-len(margins) :]
            base[boosted] = margins
            placed += [replace(tree, output=int(boosted[tree.output])) for tree in trees]
        # A class that never occurred counts as half a row.
        base[self.class_counts == 0] = np.logaddexp.reduce(base[present]) - np.log(
            2 * self.class_counts.sum()
        )
        return Forest.of(placed, base, self.columns, "softmax", True)


def fit_forest(sample: Sample, seed: int, effort: float = 1.0, leaves: int = 16) -> Forest:
    """Boost small trees on whole rows, for as long as held-out rows improve. `effort` scales the work."""
    most = max(FEWEST_TO_HOLD_OUT, int(effort * MOST_CELLS / sample.values.shape[1]))
    train, held_out = hold_out(sample, np.random.default_rng(seed), most)
    rounds = max(5, round(effort * min(200, 400 / tree_outputs(sample))))
    return boost(sample[train], sample[held_out], seed, rounds, leaves).forest()


def tree_outputs(sample: Sample) -> int:
    """The number of trees that a round of boosting grows."""
    outputs = sample.targets.shape[1]
    return 1 if sample.classify and outputs == 2 else outputs


def hold_out(sample: Sample, rng: np.random.Generator, most: int) -> tuple[Ints, Ints]:
    """Pick about `most` rows, and split off a tenth to stop early on. Every class stays among the rest."""
    order = rng.permutation(len(sample))
    needed = np.zeros(len(order), dtype=bool)
    if sample.classify:
        needed[np.unique(sample.targets.argmax(axis=1)[order], return_index=True)[1]] = True
    spare = order[~needed][:most]
    count = len(spare) // 10 if len(sample) >= FEWEST_TO_HOLD_OUT else 0
    return np.concatenate([order[needed], spare[count:]]), spare[:count]


def boost(train: Sample, held_out: Sample, seed: int, rounds: int, leaves: int, copies: int = 1) -> Boosters:
    """Fit for at most `rounds` rounds. `copies` says how often each original row occurs in `train`."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    values, categorical = _digestible(train)
    rounds = rounds if len(held_out) else min(rounds, 40)
    settings = {
        "max_iter": rounds,
        "learning_rate": float(np.clip(14 / rounds, 0.1, 0.3)) if len(held_out) else 0.1,
        "max_leaf_nodes": leaves,
        "min_samples_leaf": int(np.clip(len(train) // 20, 1, 20 * copies**0.5)),
        "l2_regularization": 3.0 * copies - 2,
        "categorical_features": categorical if categorical.any() else None,
        "early_stopping": len(held_out) > 0,
        "tol": 0.0,
        "random_state": seed % 2**32,
    }

    def fit(kind: Any, targets: Floats | Ints, checks: Floats | Ints) -> Any:
        validation = {"X_val": held_out.values, "y_val": checks} if len(held_out) else {}
        # OpenMP threads wait busily, which makes a fit crawl whenever a core is taken.
        with threadpool_limits(1, user_api="openmp"):
            return kind(**settings).fit(values, targets, **validation)

    if not train.classify:
        pairs = zip(train.targets.T, held_out.targets.T, strict=True)
        return Boosters(tuple(fit(HistGradientBoostingRegressor, *p) for p in pairs), values.shape[1], None)
    labels, checks = train.targets.argmax(axis=1), held_out.targets.argmax(axis=1)
    counts = np.bincount(labels, minlength=train.targets.shape[1]) / copies
    models = (fit(HistGradientBoostingClassifier, labels, checks),) if np.count_nonzero(counts) > 1 else ()
    return Boosters(models, values.shape[1], counts)


def _digestible(sample: Sample) -> tuple[Floats, Bools]:
    """Return values that the library accepts, and the columns that it should read as categories."""
    empty = np.isnan(sample.values).all(axis=0)
    crowded = np.flatnonzero((sample.n_codes > MOST_CATEGORIES) & ~empty)
    values = np.where(empty, 0.0, sample.values) if empty.any() or len(crowded) else sample.values
    for column in crowded:
        cells = values[:, column]
        codes, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        cells[np.isin(cells, codes[np.argsort(-counts, kind="stable")[MOST_CATEGORIES:]])] = np.nan
    return values, (sample.n_codes > 0) & ~empty

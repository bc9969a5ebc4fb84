"""Train ensembles with scikit-learn's histogram boosting: one for all columns, or one for each subset."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from askless.core.anonymity import cuts_between
from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.models.trees.forest import LEAF, Forest, Tree
from askless.models.trees.sources.scikit import histogram_categories, histogram_trees

MOST_CELLS = 25_000_000
FEWEST_TO_HOLD_OUT = 100
LEAVES = 16
MOST_MODELS = 2048
BoosterSettings: TypeAlias = dict[str, float | int | bool]
"""Arguments for scikit-learn's histogram boosting."""


@dataclass(frozen=True, eq=False)
class Boosters:
    """scikit-learn models: one for all classes (none if only one occurs), or one per numeric output."""

    models: tuple[Any, ...]
    columns: int
    class_counts: Floats | None

    def forest(self) -> Forest:
        """The same ensemble as plain arrays."""
        trees, base = self.trees_and_base()
        classify = self.class_counts is not None
        return Forest.of(trees, base, self.columns, "softmax" if classify else "identity", classify)

    def trees_and_base(self) -> tuple[list[Tree], Floats]:
        """Return the trees, each tied to its output, and the starting margin of every output."""
        parts = [histogram_trees(model, histogram_categories(model)) for model in self.models]
        if self.class_counts is None:
            trees = [replace(tree, output=output) for output, (own, _) in enumerate(parts) for tree in own]
            return trees, np.concatenate([margins for _, margins in parts])
        present = np.flatnonzero(self.class_counts)
        base = np.zeros(len(self.class_counts))
        placed: list[Tree] = []
        for trees, margins in parts:
            boosted = present[-len(margins) :]
            base[boosted] = margins
            placed += [replace(tree, output=int(boosted[tree.output])) for tree in trees]
        # A class that never occurred counts as half a row.
        log_total = np.logaddexp.reduce(base[present])
        base[self.class_counts == 0] = log_total - np.log(2 * self.class_counts.sum())
        return placed, base


def fit_forest(sample: Sample, seed: int, effort: float = 1.0, leaves: int = LEAVES) -> Forest:
    """Boost small trees on whole rows, for as long as held-out rows improve. `effort` scales the work."""
    forest = boost(*_boost_arguments(sample, seed, effort, leaves, effort * MOST_CELLS)).forest()
    return cutting_between_rows(forest, sample.values)


def cutting_between_rows(forest: Forest, values: Floats) -> Forest:
    """Move each threshold halfway between two values, so that the model stores no single row's value."""
    threshold = forest.threshold.copy()
    for column in np.setdiff1d(forest.column, LEAF):
        nodes = forest.column == column
        threshold[nodes] = cuts_between(threshold[nodes], values[:, column])
    return replace(forest, threshold=threshold)


@dataclass(frozen=True, eq=False)
class PerSubset:
    """Boosted trees on exactly the observed columns, trained when that subset first occurs.

    A model depends on the fields, the subset and scikit-learn alone, so dropping it from the cache, or two
    threads training it at once, changes no prediction.
    """

    train: Sample
    check: Sample
    """The rows to stop early on. There may be none."""
    settings: BoosterSettings
    library_version: str
    """The version of scikit-learn at the fit. Another version may grow other trees."""

    @cached_property
    def _model(self) -> Callable[[tuple[int, ...]], Forest]:
        return lru_cache(MOST_MODELS)(self._fit)

    def __getstate__(self) -> dict[str, Any]:
        # Worker processes and copies start with an empty cache.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _fit(self, columns: tuple[int, ...]) -> Forest:
        if not columns:
            rows = Sample.join([self.train, self.check])
            return Forest.of([], rows.sampling.mean(rows.targets), 0, "identity", rows.classify)
        train, check = (
            replace(rows, values=rows.values[:, columns], n_codes=rows.n_codes.take(columns))
            for rows in (self.train, self.check)
        )
        return boost(train, check, self.settings).forest()

    def predict(self, evidence: Evidence) -> Floats:
        beliefs = np.empty((len(evidence), self.train.targets.shape[1]))
        subsets, index, counts = np.unique(evidence.observed, axis=0, return_inverse=True, return_counts=True)
        groups = np.split(np.argsort(index.ravel(), kind="stable"), counts.cumsum()[:-1])
        for subset, cases in zip(subsets, groups, strict=False):
            model = self._model(tuple(np.flatnonzero(subset).tolist()))
            beliefs[cases] = model.predict(evidence.values[np.ix_(cases, subset)])
        return beliefs


def fit_per_subset(sample: Sample, seed: int) -> PerSubset:
    """Fix the rows and settings of every later model. All rows are used, as most subsets are narrow."""
    import sklearn

    train, check, settings = _boost_arguments(sample, seed, 1.0, LEAVES, most_cells=sample.values.size)
    return PerSubset(train, check, settings, sklearn.__version__)


def _boost_arguments(
    sample: Sample, seed: int, effort: float, leaves: int, most_cells: float
) -> tuple[Sample, Sample, BoosterSettings]:
    train, check = (sample[rows] for rows in split_rows(sample, np.random.default_rng(seed), most_cells))
    rounds = max(5, round(effort * min(200, 400 / tree_outputs(sample))))
    return train, check, booster_settings(train, check, seed, rounds, leaves)


def tree_outputs(sample: Sample) -> int:
    """The number of trees that a round of boosting grows."""
    outputs = sample.targets.shape[1]
    return 1 if sample.classify and outputs == 2 else outputs


def split_rows(sample: Sample, rng: np.random.Generator, most_cells: float) -> tuple[Ints, Ints]:
    """Pick rows of about `most_cells`: some of every class to train on, and a tenth to stop early on."""
    most = max(FEWEST_TO_HOLD_OUT, int(most_cells / sample.values.shape[1]))
    count = min(len(sample), most) // 10 if len(sample) >= FEWEST_TO_HOLD_OUT else 0
    train, check = sample.sampling.hold_out(sample.classes, count, rng)
    check = check[: most // 2]  # groups may be large
    kept = np.arange(len(train)) < most - len(check)
    first_of_each_class = np.unique(sample.classes[train], return_index=True)[1]
    kept[first_of_each_class] = True
    return train[kept], check


def booster_settings(
    train: Sample, check: Sample, seed: int, rounds: int, leaves: int, copies: int = 1
) -> BoosterSettings:
    """Choose scikit-learn's settings. `copies` says how often each original row occurs in `train`."""
    return {
        "max_iter": rounds if check else min(rounds, 40),
        "learning_rate": float(np.clip(14 / rounds, 0.1, 0.3)) if check else 0.1,
        "max_leaf_nodes": leaves,
        "min_samples_leaf": int(np.clip(len(train) // 20, 1, 20 * copies**0.5)),
        "l2_regularization": 3.0 * copies - 2,
        "max_bins": 255,
        "early_stopping": len(check) > 0,
        "n_iter_no_change": 10,
        "tol": 0.0,
        "random_state": int(seed % 2**32),
    }


def boost(train: Sample, check: Sample, settings: BoosterSettings, copies: int = 1) -> Boosters:
    """Fit on `train`, for as long as the rows of `check` improve, if there are any."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    values, categorical = _acceptable(train, int(settings["max_bins"]))
    weights = train.sampling.weights
    if weights is not None:
        weights = weights / weights.mean()  # the penalty on leaves is in rows
        values = _coarsened(values, ~categorical, int(settings["max_bins"]))

    def fit(kind: Any, targets: Floats | Ints, check_targets: Floats | Ints) -> Any:
        model = kind(**settings, categorical_features=categorical if categorical.any() else None)
        held_out = {"X_val": check.values, "y_val": check_targets}
        held_out |= {} if weights is None else {"sample_weight_val": check.sampling.row_weights(len(check))}
        # OpenMP threads wait busily, which makes a fit crawl whenever a core is taken.
        with threadpool_limits(1, user_api="openmp"):
            return model.fit(values, targets, weights, **(held_out if check else {}))

    if not train.classify:
        pairs = zip(train.targets.T, check.targets.T, strict=True)
        models = tuple(fit(HistGradientBoostingRegressor, *pair) for pair in pairs)
        return Boosters(models, values.shape[1], None)
    counts = np.bincount(train.classes, weights, minlength=train.targets.shape[1]) / copies
    if np.count_nonzero(counts) == 1:
        return Boosters((), values.shape[1], counts)
    model = fit(HistGradientBoostingClassifier, train.classes, check.classes)
    return Boosters((model,), values.shape[1], counts)


def _acceptable(sample: Sample, most_categories: int) -> tuple[Floats, Bools]:
    """Return values that the library accepts, and the columns that it should read as categories."""
    empty = np.isnan(sample.values).all(axis=0)
    crowded = np.flatnonzero((sample.n_codes > most_categories) & ~empty)
    values = np.where(empty, 0.0, sample.values) if empty.any() or len(crowded) else sample.values
    for column in crowded:
        cells = values[:, column]
        codes, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        rarest = codes[np.argsort(-counts, kind="stable")[most_categories:]]
        cells[np.isin(cells, rarest)] = np.nan
    return values, (sample.n_codes > 0) & ~empty


def _coarsened(values: Floats, numeric: Bools, most: int) -> Floats:
    """Round numbers to `most` quantiles. The library's weighted binning takes far longer than the trees."""
    values = values.copy()
    for column in np.flatnonzero(numeric):
        known = ~np.isnan(values[:, column])
        cells = values[known, column]
        if len(np.unique(cells)) > most:
            points = np.quantile(cells, (np.arange(most) + 0.5) / most, method="inverted_cdf")
            values[known, column] = points[np.searchsorted(points[:-1] / 2 + points[1:] / 2, cells)]
    return values

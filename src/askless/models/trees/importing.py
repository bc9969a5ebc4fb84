"""Import a model that the user already has, and check the copy against the model's own predictions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.core.schema import Column, Schema
from askless.models.trees.forest import LEAF, ZERO, Forest, Tree
from askless.models.trees.matching import (
    Recoding,
    match_classes,
    match_columns,
    match_values,
    with_categories,
)
from askless.models.trees.sources import lightgbm, scikit, xgboost
from askless.models.trees.sources.native import Native

CHECKED_ROWS = 1000


def read_ensemble(source: object) -> "ImportedEnsemble":
    """Read a fitted XGBoost, LightGBM or scikit-learn model, or the path of an XGBoost or LightGBM file."""
    if isinstance(source, str | os.PathLike):
        return ImportedEnsemble(_read_file(Path(source)), str(source))
    name = type(source).__name__
    if hasattr(source, "fit"):
        _check_fitted(source)
    makers = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    is_model = hasattr(source, "predict")
    reader = (
        xgboost
        if is_model and "xgboost" in makers
        else lightgbm
        if is_model and "lightgbm" in makers
        else scikit
    )
    return ImportedEnsemble(reader.read_object(source), f"the {name}")


def _check_fitted(model: object) -> None:
    from sklearn.base import BaseEstimator
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        if isinstance(model, BaseEstimator):
            check_is_fitted(model)
    except NotFittedError:
        raise AsklessError(f"The {type(model).__name__} is not fitted. Fit it first.") from None


def _read_file(path: Path) -> Native:
    try:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    except OSError as error:
        raise AsklessError(f"Cannot read the model {path}: {error.strerror or error}.") from error
    remedy = "Write it with save_model(): as .json or .ubj from XGBoost, or as .txt from LightGBM."
    if not content.startswith((b"{", b"tree")):
        why = " It looks like a pickle, which askless never opens." if content.startswith(b"\x80") else ""
        raise AsklessError(f"{path} is not an XGBoost or LightGBM model file.{why} {remedy}")
    try:
        read = xgboost.read_file if content.startswith(b"{") else lightgbm.read_file
        return read(path, content)
    except AsklessError:
        raise
    except Exception as error:  # each library has errors of its own
        raise AsklessError(f"{path} is damaged, or is not a saved model. {remedy}") from error


@dataclass(frozen=True, eq=False)
class ImportedEnsemble:
    """A model as its library holds it. `bind` lays it over a table's columns."""

    native: Native
    label: str

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.native.feature_names

    @property
    def n_features(self) -> int:
        return self.native.n_features

    @cached_property
    def used(self) -> tuple[int, ...]:
        """The positions of the features that some tree splits on."""
        return tuple(sorted({f for tree in self._trees for f in tree.column.tolist()} - {LEAF}))

    @property
    def categories(self) -> dict[int, tuple[object, ...] | None]:
        """By position, the categorical features, each with its categories if the model stores their names."""
        return self.native.categories

    @property
    def task(self) -> str:
        return "classify" if self.native.classify else "regress"

    @property
    def classes(self) -> tuple[object, ...] | None:
        return self.native.classes

    @cached_property
    def _trees(self) -> list[Tree]:
        return [tree.top_down() for tree in self.native.trees]

    def widen(self, schema: Schema, order: Sequence[str] | None = None) -> Schema:
        """Return the schema with every category that the model knows. Encode the rows with this one."""
        columns = list(schema.columns)
        for feature, index in match_columns(
            self.feature_names, self.n_features, self.used, schema, order
        ).items():
            columns[index] = with_categories(columns[index], self._category_names(feature, columns[index]))
        return replace(schema, columns=tuple(columns))

    def bind(
        self,
        schema: Schema,
        values: Floats,
        classes: Sequence[object] | None,
        order: Sequence[str] | None = None,
    ) -> Forest:
        """Return the model over the schema's encoded columns, checked on the encoded rows `values`.

        `classes` are the target's, in the order wanted for the outputs, or None for a numeric target.
        `order` lists the table's columns with those set aside, for a model that has no feature names.
        """
        native = self.native
        if native.classify != (classes is not None):
            does, task = (
                ("predicts classes", "classify") if native.classify else ("predicts a number", "regress")
            )
            raise AsklessError(f"The model in {self.label} {does}, so the task must be {task!r}.")
        columns = match_columns(native.feature_names, native.n_features, self.used, schema, order)
        recodings = {f: self._recoding(f, schema.columns[c], values[:, c]) for f, c in columns.items()}
        trees = [self._rebound(tree, columns, recodings) for tree in self._trees]
        base, link, outputs = native.base, native.link, [0]
        if classes is not None:
            if link == "sigmoid":
                trees, base, link = (
                    [replace(tree, output=1) for tree in trees],
                    np.append(0.0, base),
                    "softmax",
                )
            outputs = match_classes(native.classes, len(base), list(classes))
            trees = [_reordered(tree, outputs) for tree in trees]
        forest = Forest.of(trees, base[outputs], len(schema.names), link, native.classify)
        blanks = forest.blanks.copy()
        for feature in (f for f in columns if f in native.blanks and recodings[f] is None):
            blanks[columns[feature]] = native.blanks[feature]
        forest = replace(forest, blanks=blanks, takes_missing=native.takes_missing)
        self._compare(forest, values, columns, recodings, outputs)
        return forest

    def _recoding(self, feature: int, column: Column, cells: Floats) -> Recoding | None:
        return match_values(column, self._category_names(feature, column), cells)

    def _category_names(self, feature: int, column: Column) -> tuple[object, ...] | None:
        return self.native.respell(feature, column.levels or ()) or self.categories.get(feature)

    def _rebound(self, tree: Tree, columns: dict[int, int], recodings: dict[int, Recoding | None]) -> Tree:
        bound = tree.top_down()
        for node, feature in enumerate(tree.column.tolist()):
            bound.column[node] = columns.get(feature, LEAF)
            if recoding := recodings.get(feature):
                received, missing_left = recoding.received, bool(tree.missing_left[node])
                is_set = node in tree.members
                go_left = (
                    np.isin(received, tree.members[node]) if is_set else received <= tree.threshold[node]
                )
                blank = np.abs(received - self.native.blanks.get(feature, np.nan)) <= ZERO
                go_left[blank | np.isnan(received)] = missing_left
                bound.split_on(node, recoding.known, go_left, others_left=missing_left)
        return bound

    def _compare(
        self,
        forest: Forest,
        values: Floats,
        columns: dict[int, int],
        recodings: dict[int, Recoding | None],
        outputs: list[int],
    ) -> None:
        rows = _trial_rows(values, forest.takes_missing)
        received = np.zeros((len(rows), self.n_features))
        for feature, column in columns.items():
            recoding = recodings[feature]
            received[:, feature] = recoding(rows[:, column]) if recoding else rows[:, column]
        try:
            theirs = np.reshape(self.native.predict(received), (len(rows), -1))
        except ValueError as error:
            reason = str(error).partition("\n")[0]
            raise AsklessError(
                f"The model in {self.label} cannot predict the table's rows: {reason}"
            ) from error
        if forest.classify and theirs.shape[1] < len(outputs):
            theirs = np.column_stack([1 - theirs, theirs])
        theirs = theirs[:, outputs]
        gaps = np.abs(forest.predict(rows) - theirs).max(axis=1)
        # XGBoost sums in single precision.
        if wrong := np.count_nonzero(~(gaps <= 1e-4 * theirs.std() + 2e-5 * np.abs(theirs).max())):
            raise AsklessError(
                f"The import of {self.label} differs from the model's own predictions on {wrong} of "
                f"{len(rows)} trial rows, by up to {gaps.max():.3g}, so askless will not use it. "
                "Check that category codes are whole numbers, or let askless train the trees."
            )


def _reordered(tree: Tree, outputs: list[int]) -> Tree:
    if tree.values.shape[1] > 1:
        return replace(tree, values=tree.values[:, outputs])
    return replace(tree, output=outputs.index(tree.output))


def _trial_rows(values: Floats, with_missing: bool) -> Floats:
    """Real rows, the same with each column shuffled to reach rare leaves, and both with cells emptied."""
    rng = np.random.default_rng(0)
    real = values[rng.permutation(len(values))[:CHECKED_ROWS]]
    rows = np.vstack([real, rng.permuted(real, axis=0)])
    if not with_missing:
        return np.where(np.isnan(rows), 0.0, rows)
    return np.vstack([rows, np.where(rng.random(rows.shape) < rng.random((len(rows), 1)), np.nan, rows)])

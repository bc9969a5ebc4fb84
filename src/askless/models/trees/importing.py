"""Import a model that the user already has, and check the copy against the model's own predictions."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError
from askless.core.schema import Column, Schema
from askless.models.trees import matching
from askless.models.trees.forest import LEAF, CalibratedForest, Forest, Tree
from askless.models.trees.matching import Recoding, match_columns
from askless.models.trees.sources import lightgbm, scikit, xgboost
from askless.models.trees.sources.calibration import read_calibrated
from askless.models.trees.sources.native import REFUSALS, Native, own_frame
from askless.models.trees.sources.pipeline import read_pipeline
from askless.tables.single_precision import cuts_for_decimals
from askless.tables.table import Table

CHECKED_ROWS = 1000
ROUNDING = 1e-6
"""How far single precision can move a score."""
MOST_LOST_NEAR_CERTAINTY = 0.02
"""The most that a calibrated probability may differ by because the library rounds one next to 1."""


@dataclass(frozen=True, eq=False)
class StoredTrees:
    """Trees that were imported before, as a source to bind to another table."""

    forest: Forest
    """Over the encoded columns of `schema`."""
    schema: Schema
    classes: Sequence[str] | None
    """In the order of the outputs; None for a number."""

    def __repr__(self) -> str:
        return f"StoredTrees({len(self.forest.roots)} trees on {self.forest.n_columns} columns)"

    def native(self) -> Native:
        """Describe the stored trees in the form that the readers of the libraries return."""
        forest = self.forest
        schema = self.schema
        # Columns that were set aside keep their places, for a table that is matched by position.
        names = schema.inputs or schema.names
        features = [names.index(name) for name in schema.names]
        feature_of = np.array([*features, LEAF])  # a leaf's column is -1
        return Native(
            [replace(tree, column=feature_of[tree.column]) for tree in forest.trees()],
            base=forest.base,
            link=forest.link,
            classify=forest.classify,
            n_features=len(names),
            predict=lambda rows: Forest.linked(forest, forest.margins(rows[:, features])),
            feature_names=names if schema.named else None,
            categories={f: c.levels for f, c in zip(features, schema.columns, strict=True) if c.levels},
            classes=tuple(self.classes) if self.classes else None,
            blanks=dict(zip(features, forest.blanks.tolist(), strict=True)),
            takes_missing=forest.takes_missing,
            curves=forest.curves if isinstance(forest, CalibratedForest) else None,
            has_other=True,
        )


def read_ensemble(source: object, table: Table | None = None) -> "ImportedEnsemble":
    """Read a fitted XGBoost, LightGBM or scikit-learn model, a file of the first two, or `StoredTrees`.

    The user's `table` settles what the model itself does not record.
    """
    if isinstance(source, str | os.PathLike):
        native = _read_file(Path(source), table)
        label = str(source)
    else:
        native = source.native() if isinstance(source, StoredTrees) else _read_object(source, table)
        label = f"the {type(source).__name__}"
    frame = own_frame(table, native.feature_names, native.n_features)
    return ImportedEnsemble(**vars(native), label=label, frame=frame)


def _read_object(model: Any, table: Table | None) -> Native:
    from sklearn.base import BaseEstimator
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.exceptions import NotFittedError
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    try:
        if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
            check_is_fitted(model)
    except NotFittedError:
        raise AsklessError(f"The {type(model).__name__} is not fitted. Fit it first.") from None
    if isinstance(model, FrozenEstimator):
        return _read_object(model.estimator, table)
    if isinstance(model, CalibratedClassifierCV):
        return read_calibrated(model, lambda inner: _read_object(inner, table))
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        if not steps:
            return _read_object(model[-1], table)
        names = tuple(steps[0].feature_names_in_) if hasattr(steps[0], "feature_names_in_") else None
        frame = own_frame(table, names, len(table.names) if table else 0)
        return read_pipeline(model, _read_object(model[-1], None), frame)
    makers = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    for maker, read in (("xgboost", xgboost.read_object), ("lightgbm", lightgbm.read_object)):
        if maker in makers and hasattr(model, "predict"):
            return read(model, table)
    return scikit.read_object(model)


def _read_file(path: Path, table: Table | None) -> Native:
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
        return read(path, content, table)
    except AsklessError:
        raise
    except Exception as error:  # each library has errors of its own
        raise AsklessError(f"{path} is damaged, or is not a saved model. {remedy}") from error


@dataclass(frozen=True, eq=False, kw_only=True)
class ImportedEnsemble(Native):
    """A model as its library holds it. `bind` lays it over a table's columns."""

    label: str
    frame: Any = None
    """The user's own rows, as the library would be given them."""

    @cached_property
    def used(self) -> tuple[int, ...]:
        """The positions of the features that some tree splits on."""
        return tuple(sorted({f for tree in self._trees for f in tree.column.tolist()} - {LEAF}))

    @cached_property
    def _trees(self) -> list[Tree]:
        return [tree.top_down() for tree in self.trees]

    def widen(self, schema: Schema, order: Sequence[str] | None = None) -> Schema:
        """Return the schema with every category that the model knows. Encode the rows with this one."""
        columns = list(schema.columns)
        matched = match_columns(self.feature_names, self.n_features, self.used, schema, order)
        for feature, index in matched.items():
            columns[index] = matching.with_categories(
                columns[index], self._category_names(feature, columns[index])
            )
        return replace(schema, columns=tuple(columns))

    def bind(
        self,
        schema: Schema,
        values: Floats,
        classes: Sequence[object] | None,
        order: Sequence[str] | None = None,
        rows: Ints | None = None,
    ) -> Forest:
        """Return the model over the schema's encoded columns, checked on the encoded rows `values`.

        `classes` are the target's, in the order wanted for the outputs, or None for a numeric target.
        `order` lists the table's columns with those set aside, for a model that has no feature names.
        `rows` says where each row of `values` is in the user's frame, on which the copy is then checked too.
        """
        if self.classify != (classes is not None):
            what, task = ("classes", "classify") if self.classify else ("a number", "regress")
            raise AsklessError(f"The model in {self.label} predicts {what}, so the task must be {task!r}.")
        columns = match_columns(self.feature_names, self.n_features, self.used, schema, order)
        recodings = {}
        blanks = np.full(len(schema.names), np.nan)
        for feature, index in columns.items():
            recodings[feature] = self._recoding(feature, schema.columns[index], values[:, index])
            if recodings[feature] is None:
                blanks[index] = self.blanks.get(feature, np.nan)
        trees = [self._rebound(tree, columns, recodings) for tree in self._trees]
        base = self.base
        link = self.link
        outputs = [0]
        if classes is not None:
            if link == "sigmoid" and len(base) == 1:
                trees = [replace(tree, output=1) for tree in trees]
                base = np.append(0.0, base)
                link = "softmax"
            outputs = matching.match_classes(self.classes, len(base), list(classes))
            trees = [_reordered(tree, outputs) for tree in trees]
        forest = Forest.of(trees, base[outputs], len(schema.names), link, self.classify)
        forest = replace(forest, blanks=blanks, takes_missing=self.takes_missing)
        self._check_on_trials(forest, values, columns, recodings, outputs)
        forest = replace(forest, threshold=cuts_for_decimals(forest.threshold, values))
        if curves := self.curves:
            curves = replace(curves, knots=curves.knots[outputs], heights=curves.heights[outputs])
            forest = CalibratedForest(
                **{f.name: getattr(forest, f.name) for f in fields(forest)}, curves=curves
            )
        if rows is not None:
            self._check_on_frame(forest, values, rows, outputs)
        return forest

    def _recoding(self, feature: int, column: Column, cells: Floats) -> Recoding | None:
        """Return the map from a column's encoded values to the model's, or None if they are the same."""
        names = self._category_names(feature, column)
        recoding = matching.match_values(column, names, cells)
        if self.forgets_categories and names is None and feature in self.categories:
            splits = [
                codes for t in self._trees for node, codes in t.members.items() if t.column[node] == feature
            ]
            highest = np.concatenate([[0], *splits]).max()
            matching.check_codes(column.name, recoding(cells) if recoding else cells, highest)
        return replace(recoding, other=len(names)) if recoding and names and self.has_other else recoding

    def _category_names(self, feature: int, column: Column) -> tuple[object, ...] | None:
        return self.respell(feature, column.levels or ()) or self.categories.get(feature)

    def _rebound(self, tree: Tree, columns: dict[int, int], recodings: dict[int, Recoding | None]) -> Tree:
        """Copy a tree so that its splits test the table's columns and category codes."""
        bound = tree.top_down()
        for node, feature in enumerate(tree.column.tolist()):
            bound.column[node] = columns.get(feature, LEAF)
            if recoding := recodings.get(feature):
                received = np.append(recoding.received, recoding.other)
                go_left = tree.sends_left(node, received, self.blanks.get(feature, np.nan))
                bound.split_on(node, recoding.known, go_left[:-1], others_left=go_left[-1])
        return bound

    def _check_on_trials(
        self,
        forest: Forest,
        values: Floats,
        columns: dict[int, int],
        recodings: dict[int, Recoding | None],
        outputs: list[int],
    ) -> None:
        """Refuse the import unless it matches the library on real, shuffled and partly emptied rows."""
        rows = _trial_rows(values, forest.takes_missing)
        received = np.zeros((len(rows), self.n_features))
        for feature, column in columns.items():
            recoding = recodings[feature]
            received[:, feature] = recoding(rows[:, column]) if recoding else rows[:, column]
        try:
            theirs = self.predict(received)
        except ValueError as error:
            reason = str(error).partition("\n")[0]
            message = f"The model in {self.label} cannot predict the table's rows: {reason}"
            raise AsklessError(message) from error
        self._compare(
            forest, rows, theirs, outputs, "trial rows", "Check that category codes are whole numbers"
        )

    def _check_on_frame(self, forest: Forest, values: Floats, rows: Ints, outputs: list[int]) -> None:
        """Refuse the import unless it matches the library on the user's own frame.

        Trial rows reach the library as askless has encoded them, so they cannot reveal a misread column.
        """
        if self.predict_frame is None or self.frame is None or self.frame.shape[1] != self.n_features:
            return
        picks = np.random.default_rng(0).permutation(len(rows))[: 4 * CHECKED_ROWS]
        picks = picks[forest.takes_missing | ~np.isnan(values[picks]).any(axis=1)]
        try:
            with warnings.catch_warnings(action="ignore"):
                theirs = self.predict_frame(self.frame.take(rows[picks], axis=0))
        except REFUSALS:  # such as texts in place of pandas categories, which askless matches by name
            return
        remedy = "Give X with the types that it had in training"
        if self.curves:
            remedy += ", or give the model without its calibration"
        if any("" in names for names in self.categories.values() if names):
            remedy = "To askless, the category '' and a missing value are the same. Rename that category"
        self._compare(forest, values[picks], theirs, outputs, "rows of X", remedy)

    def _compare(
        self, forest: Forest, rows: Floats, theirs: Floats, outputs: list[int], what: str, remedy: str
    ) -> None:
        theirs = np.reshape(theirs, (len(rows), -1))
        if forest.classify and theirs.shape[1] < len(outputs):
            theirs = np.column_stack([1 - theirs, theirs])
        theirs = theirs[:, outputs]
        gaps = np.abs(forest.predict(rows) - theirs).max(axis=1)
        # XGBoost sums in single precision.
        tolerance = 1e-4 * theirs.std() + 2e-5 * np.abs(theirs).max()
        if isinstance(forest, CalibratedForest):
            tolerance = tolerance + _magnified_rounding(forest, rows, 2 * self.smallest_step)
        if wrong := np.count_nonzero(~(gaps <= tolerance)):
            raise AsklessError(
                f"The import of {self.label} differs from the model's own predictions on {wrong} of "
                f"{len(rows)} {what}, by up to {gaps.max():.3g}, so askless will not use it. "
                f"{remedy}, or let askless train the trees."
            )


def _magnified_rounding(forest: CalibratedForest, rows: Floats, step: float) -> Floats:
    """Bound, per row, how far the calibration moves under rounded scores and probabilities off by `step`."""
    curves = forest.curves
    margins = forest.margins(rows)
    shares = Forest.linked(forest, margins)
    each_class = np.eye(len(forest.base))
    ways = (*each_class, *-each_class)
    answers = curves(margins, shares)
    shifted = [replace(curves, knots=curves.knots + ROUNDING * way[:, None])(margins, shares) for way in ways]
    stepped = [curves(margins, np.clip(shares + step * way, 0, 1)) for way in ways]
    by_scores, by_shares = (np.abs(own - answers).max(axis=2).sum(axis=0) for own in (shifted, stepped))
    return np.asarray(by_scores + np.minimum(by_shares, MOST_LOST_NEAR_CERTAINTY))


def _reordered(tree: Tree, outputs: list[int]) -> Tree:
    """Put a tree's outputs in the table's order of classes. `outputs` has the model's index of each."""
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

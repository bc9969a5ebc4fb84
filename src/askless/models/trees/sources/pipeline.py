"""Fold the column-wise steps of a scikit-learn pipeline into the trees that it ends in.

The steps are only ever called, never read, so the user's own serve as well as the library's.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count
from typing import Any

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing
from askless.models.trees.forest import LEAF, Tree
from askless.models.trees.sources.native import REFUSALS, Native, library
from askless.tables.cells import cell_text

FAR = 1e30
MOST_POINTS = 256
BETWEEN = 1 / np.pi
"""An irrational share of the gap between two seen numbers, where no category is likely to lie."""


@dataclass(frozen=True, eq=False)
class Response:
    """What the steps make of one column, while the others stay as they are."""

    points: Floats
    """In rising order: the categories, or numbers from the lowest that the steps take to the highest."""
    made: Floats
    """(points + 2, features): at each point, for any other category, and for a missing value."""
    is_discrete: bool
    takes_missing: bool


class Steps:
    """The steps as a function from rows of numbers, in which a word is its code, to the trees' features.

    `held` lists the distinct values of each column, and `worded` the columns that hold words or Booleans.
    `usual` is one ordinary row, from which the probes depart.
    """

    def __init__(self, steps: Any, inner: Native, frame: Any) -> None:
        self.steps = steps
        self.inner = inner
        self.frame = frame
        self.blanks = inner.blank_row
        cells = np.asarray(frame, dtype=object).T
        self.held: list[list[Any]] = [list(filter(_is_value, dict.fromkeys(column))) for column in cells]
        self.worded = [c for c, held in enumerate(self.held) if any(isinstance(v, str | bool) for v in held)]
        self.usual = np.array(
            [held[0] if held and c not in self.worded else 0.0 for c, held in enumerate(self.held)], float
        )
        coded = {code for tree in inner.trees for codes in tree.members.values() for code in codes.tolist()}
        self.lists = [*_category_lists(steps), *filter(None, inner.categories.values()), sorted(coded)]

    def __call__(self, rows: Floats) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            made = self.steps.transform(self._as_given(rows))
        if hasattr(made, "toarray"):
            made = made.toarray()
            self.blanks = np.zeros(made.shape[1]) if self.inner.skips_sparse_zeros else self.blanks
        made = np.array(made, dtype=object if self.inner.categories else float)
        for feature, names in self.inner.categories.items():
            if names is not None:
                codes = {name: code for code, name in enumerate(names)}
                made[:, feature] = [codes.get(cell, np.nan) for cell in made[:, feature]]
        return np.asarray(made, dtype=float)

    def received(self, rows: Floats) -> Floats:
        """Transform the rows, with NaN for each value that the trees treat as missing."""
        made = self(rows)
        return np.where(made == self.blanks, np.nan, made)

    def _as_given(self, rows: Floats) -> Any:
        """Turn rows of numbers and codes back into the kind of frame or array that the pipeline takes."""
        is_frame = hasattr(self.frame, "dtypes")
        kinds = self.frame.dtypes if is_frame else [self.frame.dtype] * rows.shape[1]
        columns = [
            cells.astype(kind if kind == np.float32 else float)
            for cells, kind in zip(rows.T, kinds, strict=True)
        ]
        for column in self.worded:
            words = np.array([*self.held[column], "(any other)", np.nan], dtype=object)
            columns[column] = words[np.nan_to_num(rows[:, column], nan=-1).astype(int)]
        if is_frame:
            return library("pandas", "a pipeline").DataFrame(dict(zip(self.frame, columns, strict=True)))
        return np.column_stack(columns)

    def at(self, column: int, values: Sequence[float] | Floats) -> Floats:
        """The features at each value of one column."""
        rows = np.tile(self.usual, (len(values), 1))
        rows[:, column] = values
        return self(rows)

    def _tried(self, column: int, values: Sequence[float] | Floats) -> Floats | None:
        try:
            return self.at(column, values)
        except REFUSALS:
            return None

    def respond(self, column: int) -> Response:
        """Probe the steps with many values of one column, while the others keep their `usual` values.

        A numeric column counts as categorical if the steps refuse numbers between the seen ones, or treat
        them all alike and do not keep the order.
        """
        missing = self._tried(column, [np.nan])
        takes_missing = missing is not None and (self.inner.takes_missing or not np.isnan(missing).any())
        if missing is None or not takes_missing:
            missing = self(self.usual[None])
        if column in self.worded:
            other = self._tried(column, [len(self.held[column])])
        else:
            seen = np.sort(self.held[column] or [0.0])
            seen = np.union1d(seen[:: 1 + len(seen) // MOST_POINTS], seen[seen == 0])
            between = np.concatenate(
                [self._lowest(column, seen[0]), seen[:-1] + BETWEEN * np.diff(seen), [FAR]]
            )
            if (other := self._tried(column, between)) is not None:
                made = self.at(column, points := np.union1d(seen, between))
                if _is_monotone(made).all() or not _same(other, other[0]).all():
                    return Response(points, np.vstack([made, missing, missing]), False, takes_missing)
        points = self._categories(column, other)
        made = np.vstack([self.at(column, points), missing if other is None else other[:1], missing])
        return Response(points, made, True, takes_missing)

    def _lowest(self, column: int, least_seen: float) -> list[float]:
        """A number below those seen, as low as the steps go: a logarithm ends at zero."""
        gaps = np.isnan(self(self.usual[None])).sum()
        for low in (-FAR, -1 + 1e-7, 0.0, 1 / FAR):
            made = self._tried(column, [low]) if low < least_seen else None
            if made is not None and np.isnan(made).sum() <= gaps:
                return [low]
        return []

    def _categories(self, column: int, other: Floats | None) -> Floats:
        """Return a column's categories: those in the table, and those that only an encoder or the trees know.

        The latter are also added to `self.held`, which lists the distinct values of each column.
        """
        held = self.held[column]
        is_worded = column in self.worded
        for known in self.lists:
            size = len(held)
            lacking = set(filter(_is_value, known)) - set(held)
            if lacking and not set(known).isdisjoint(held):
                held += sorted(lacking, key=str)
                made = self._tried(column, range(size, len(held)) if is_worded else held[size:])
                is_known = (
                    [] if made is None else [other is None or not _same(row, other[0]).all() for row in made]
                )
                held[size:] = compress(held[size:], is_known)
        return np.arange(len(held), dtype=float) if is_worded else np.sort(held).astype(float)


def read_pipeline(pipeline: Any, inner: Native, frame: Any) -> Native:
    """Lay `inner`, the import of the last step, over the columns of `frame`, which holds the user's rows."""
    if frame is None:
        raise AsklessError("To import a pipeline, give X as the data frame or array that the pipeline takes.")
    steps = Steps(pipeline[:-1], inner, frame)
    names = tuple(frame.columns) if hasattr(frame, "columns") else None
    try:
        start = steps(steps.usual[None])
        responses = list(map(steps.respond, range(frame.shape[1])))
    except REFUSALS as error:
        raise AsklessError(f"The pipeline cannot take the table's rows: {error}") from error
    moves = np.array([~_same(response.made, start).all(axis=0) for response in responses])
    source = moves.argmax(axis=0)
    blanks = {}
    for feature in {feature for tree in inner.trees for feature in tree.column.tolist()} - {LEAF}:
        response = responses[source[feature]]
        made = response.made[:-2, feature]
        if moves[:, feature].sum() != 1 or not (response.is_discrete or _is_monotone(made)):
            columns = listing(compress(names or range(len(moves)), moves[:, feature])) or "no column"
            raise AsklessError(
                f"Cannot import this pipeline, whose trees read a feature made of {columns}. Each must "
                "come from one column, by filling it, encoding its categories or keeping its order. "
                "Or give the trees alone, with the columns as those receive them."
            )
        is_blank = made == steps.blanks[feature]
        if is_blank.any() and not is_blank.all() and not response.is_discrete:
            blanks[int(source[feature])] = float(response.points[is_blank][0])
    takes_missing = np.array([response.takes_missing for response in responses])
    return Native(
        _folded(steps, responses, source),
        inner.base,
        inner.link,
        inner.classify,
        n_features=len(responses),
        predict=lambda rows: inner.predict(
            steps.received(np.where(np.isnan(rows) & ~takes_missing, steps.usual, rows))
        ),
        predict_frame=getattr(pipeline, "predict_proba", pipeline.predict),
        feature_names=names,
        categories={column: tuple(steps.held[column]) for column in steps.worded},
        has_other=True,
        classes=inner.classes,
        curves=inner.curves,
        margin_scale=inner.margin_scale,
        smallest_step=inner.smallest_step,
        blanks=blanks,
        takes_missing=bool(takes_missing.any()),
    )


def _folded(steps: Steps, responses: list[Response], source: Ints) -> list[Tree]:
    """The trees, with each split moved from a feature to its `source` column."""
    trees = [tree.top_down() for tree in steps.inner.trees]
    cuts = defaultdict(list)
    for tree in trees:
        for node in np.flatnonzero(tree.column != LEAF).tolist():
            feature = int(tree.column[node])
            response = responses[source[feature]]
            tree.column[node] = source[feature]
            made = response.made[:, feature]
            go_left = tree.sends_left(node, made, steps.blanks[feature])
            tree.missing_left[node] = go_left[-1]
            if response.is_discrete:
                tree.split_on(node, response.points, go_left[:-2], others_left=go_left[-2])
            elif made[0] == made[-3]:  # it only tells whether the value is missing
                tree.split_on(node, response.points[:0], go_left[:0], others_left=go_left[0])
            else:
                cuts[feature, tree.threshold[node], made[0] < made[-3]].append((tree, node))
                if made[0] > made[-3]:
                    tree.swap(node)
    for limit, nodes in zip(_limits(steps, responses, source, list(cuts)), cuts.values(), strict=True):
        for tree, node in nodes:
            tree.threshold[node] = limit
    return trees


def _limits(
    steps: Steps, responses: list[Response], source: Ints, cuts: list[tuple[int, float, bool]]
) -> Floats:
    """Find by bisection the raw value at which each of the `cuts` is crossed: the last on the low side.

    A cut is a transformed feature, its threshold, and whether the feature rises with its raw column.
    """
    if not cuts:
        return np.zeros(0)
    features, thresholds, rises = map(np.array, zip(*cuts, strict=True))
    columns = source[features]
    # Columns do not affect each other, so one row tries a cut of each.
    counters: dict[int, Iterator[int]] = defaultdict(count)
    slots = np.array([next(counters[column]) for column in columns.tolist()])
    rows = np.tile(steps.usual, (slots.max() + 1, 1))
    ends = np.array([responses[column].points[[0, -1]] for column in columns])
    # Whole numbers in the order of the doubles, so that 64 halvings are exact.
    low, high = (np.sign(ends).astype(np.int64) * np.abs(ends).view(np.int64)).T
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        rows[slots, columns] = np.sign(middle) * np.abs(middle).view(float)
        is_low = (steps(rows)[slots, features] <= thresholds) == rises
        low = np.where(is_low, middle, low)
        high = np.where(is_low, high, middle)
    return np.asarray(np.sign(low) * np.abs(low).view(float))


def _category_lists(step: Any) -> Iterator[list[object]]:
    yield from (known.tolist() for known in getattr(step, "categories_", ()))
    for name in ("steps", "transformers_", "transformer_list"):
        for _, part, *_ in getattr(step, name, ()):
            yield from _category_lists(part)


def _is_value(cell: object) -> bool:
    return isinstance(cell, str) or cell_text(cell) != ""


def _same(made: Floats, other: Floats) -> Bools:
    return np.isclose(made, other, rtol=1e-12, atol=0, equal_nan=True)


def _is_monotone(made: Floats) -> Bools:
    falls = made[1:] < made[:-1] - 1e-9
    rises = made[1:] > made[:-1] + 1e-9
    return np.asarray(~(falls.any(axis=0) & rises.any(axis=0)))

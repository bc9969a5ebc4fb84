"""One plain-array form for every tree ensemble, trained here or imported."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import kernel, softmax

Arrays: TypeAlias = tuple[Any, ...]
"""Related arrays, as one argument of a kernel."""
LEAF = -1
LINKS = ("identity", "softmax", "exp", "sigmoid", "sigmoid_shares")
ZERO = float(np.float32(1e-35))
"""LightGBM's bound on the numbers that count as zero."""


@dataclass(eq=False)
class Tree:
    """One tree on its way into a `Forest`, with that class's arrays. Node 0 is the root."""

    column: Ints
    threshold: Floats
    left: Ints
    right: Ints
    missing_left: Bools
    values: Floats
    output: int = 0
    members: dict[int, Floats] = field(default_factory=dict)
    """For each categorical split, the values that go left."""

    def split_on(self, node: int, known: Floats, go_left: Bools, others_left: bool) -> None:
        """Make `node` a categorical split: `go_left` directs the `known` values, `others_left` the rest."""
        if others_left:
            self.swap(node)
        self.members[node] = known[go_left != others_left]

    def swap(self, node: int) -> None:
        """Exchange the children of `node`. A missing value still reaches the same one."""
        self.left[node], self.right[node] = self.right[node], self.left[node]
        self.missing_left[node] = not self.missing_left[node]

    def sends_left(self, node: int, values: Floats, blank: float) -> Bools:
        """Which of `values` go left at `node`, if the number `blank` stands for a missing one."""
        go_left = (
            np.isin(values, self.members[node]) if node in self.members else values <= self.threshold[node]
        )
        return np.where(np.isnan(values) | (np.abs(values - blank) <= ZERO), self.missing_left[node], go_left)

    def top_down(self) -> "Tree":
        """A copy with parents before their children, and zeros in the fields that a node does not use."""
        column = self.column.tolist()
        left = self.left.tolist()
        right = self.right.tolist()
        order = []
        stack = [0]
        while stack:
            order.append(node := stack.pop())
            if len(order) > len(column):
                raise ValueError("A tree has a cycle.")
            if column[node] != LEAF:
                stack += (right[node], left[node])
        place = np.zeros(len(column), dtype=int)
        place[order] = np.arange(len(order))
        splits = self.column[order] != LEAF
        return Tree(
            self.column[order],
            np.where(splits, self.threshold[order], 0.0),
            place[self.left[order] * splits],
            place[self.right[order] * splits],
            self.missing_left[order] & splits,
            np.where(splits[:, None], 0.0, self.values[order]),
            self.output,
            {new: self.members[old] for new, old in enumerate(order) if old in self.members},
        )


@dataclass(frozen=True, eq=False)
class Forest:
    """A sum of trees over encoded columns, and a link from that sum (the margin) to the prediction.

    Attributes
    ----------
    roots, outputs : int arrays of shape (trees,)
        Each tree's first node, and the first output that it adds to.
    column : int array of shape (nodes,)
        The column that a node tests, or `LEAF`.
    threshold : array of shape (nodes,)
        Values up to this go left. NaN marks a categorical split.
    left, right : int arrays of shape (nodes,)
        The children, which come after their parent.
    missing_left : bool array of shape (nodes,)
    members, member_starts : arrays
        A categorical split sends `members[member_starts[node] : member_starts[node + 1]]` (sorted) left.
    values : array of shape (nodes, width)
        What a leaf adds to `width` consecutive outputs.
    base : array of shape (outputs,)
        Two classes have two outputs, of which one has no trees.
    blanks : array of shape (columns,)
        A number that stands for a missing value, such as 0 or -999; NaN if there is none.
    link : str
        One of `LINKS`. "sigmoid" gives each class its own probability against all others. "sigmoid_shares",
        which only older files hold, scales those to sum to 1.
    classify : bool
        Whether predictions are class probabilities.
    takes_missing : bool
        False if the source refuses missing values, so that `missing_left` means nothing.
    """

    roots: Ints
    outputs: Ints
    column: Ints
    threshold: Floats
    left: Ints
    right: Ints
    missing_left: Bools
    members: Floats
    member_starts: Ints
    values: Floats
    base: Floats
    blanks: Floats
    link: str
    classify: bool
    takes_missing: bool = True

    def __post_init__(self) -> None:
        if not (self._has_shapes() and self._has_ranges() and self.link in LINKS):
            raise ValueError("The arrays of the tree ensemble do not fit together.")

    def _has_shapes(self) -> bool:
        per_node = (self.column, self.threshold, self.left, self.right, self.missing_left)
        indices = (self.roots, self.outputs, self.column, self.left, self.right, self.member_starts)
        return (
            all(array.shape == self.values.shape[:1] for array in per_node)
            and all(array.ndim == 1 and array.dtype.kind == "i" for array in indices)
            and self.missing_left.dtype.kind == "b"
            and (self.values.ndim, self.members.ndim, self.base.ndim, self.blanks.ndim) == (2, 1, 1, 1)
            and len(self.roots) == len(self.outputs)
            and len(self.member_starts) == len(self.column) + 1
        )

    def _has_ranges(self) -> bool:
        """Whether the nodes form trees with parents first, and every index is in range."""
        splits = np.flatnonzero(self.column != LEAF)
        entries = np.concatenate([self.roots, self.left[splits], self.right[splits]])
        return bool(
            np.array_equal(np.sort(entries), np.arange(len(self.column)))
            and np.all(np.minimum(self.left, self.right)[splits] > splits)
            and np.all((self.column >= LEAF) & (self.column < self.n_columns))
            and np.all((self.outputs >= 0) & (self.outputs <= len(self.base) - self.values.shape[1]))
            and np.all(np.diff(self.member_starts, prepend=0, append=len(self.members)) >= 0)
        )

    @classmethod
    def of(cls, trees: Sequence[Tree], base: Floats, columns: int, link: str, classify: bool) -> "Forest":
        """Join trees whose nodes may come in any order. Nodes that no path reaches are left out."""
        trees = [tree.top_down() for tree in trees]
        starts = np.cumsum([0, *(len(tree.column) for tree in trees)])

        def joined(name: str, dtype: type) -> Any:
            return np.concatenate([getattr(tree, name) for tree in trees] or [[]]).astype(dtype)

        column = joined("column", np.int32)
        threshold = joined("threshold", float)
        offsets = np.repeat(starts[:-1], np.diff(starts)).astype(np.int32)
        members = {
            start + node: np.unique(values)
            for tree, start in zip(trees, starts, strict=False)
            for node, values in tree.members.items()
        }
        counts = np.zeros(len(column) + 1, dtype=np.int64)
        for node, values in members.items():
            threshold[node] = np.nan
            counts[node + 1] = len(values)
        return cls(
            roots=starts[:-1],
            outputs=np.array([tree.output for tree in trees], dtype=np.int64),
            column=column,
            threshold=threshold,
            left=np.where(column == LEAF, LEAF, joined("left", np.int32) + offsets),
            right=np.where(column == LEAF, LEAF, joined("right", np.int32) + offsets),
            missing_left=joined("missing_left", bool),
            members=np.concatenate([np.zeros(0), *members.values()]),
            member_starts=counts.cumsum(),
            values=joined("values", float) if trees else np.zeros((0, 1)),
            base=np.asarray(base, dtype=float),
            blanks=np.full(columns, np.nan),
            link=link,
            classify=classify,
        )

    def trees(self) -> Iterator[Tree]:
        """Yield the separate trees, each with its nodes numbered from 0."""
        for tree, (start, stop) in enumerate(pairwise([*self.roots, len(self.column)])):
            nodes = np.arange(start, stop)
            categorical = nodes[np.isnan(self.threshold[nodes])]
            members = {int(node - start): self.members_of(node) for node in categorical}
            column = self.column[nodes]
            threshold = self.threshold[nodes]
            left = self.left[nodes] - start
            right = self.right[nodes] - start
            missing_left = self.missing_left[nodes]
            values = self.values[nodes]
            yield Tree(column, threshold, left, right, missing_left, values, int(self.outputs[tree]), members)

    def members_of(self, node: int) -> Floats:
        return self.members[self.member_starts[node] : self.member_starts[node + 1]]

    @property
    def n_columns(self) -> int:
        return len(self.blanks)

    @property
    def is_linear(self) -> bool:
        """Whether the predictions are the margins themselves."""
        return self.link == "identity"

    @cached_property
    def structure(self) -> Arrays:
        """The arrays that a kernel needs to walk the trees."""
        tests = (self.column, self.threshold, self.members, self.member_starts)
        return (self.roots, self.outputs, *tests, self.left, self.right, self.missing_left)

    def prepare(self, rows: Floats) -> Floats:
        """Return `rows` as the kernels read them."""
        if rows.shape[-1] != self.n_columns:
            raise ValueError(f"The trees take {self.n_columns} columns, not {rows.shape[-1]}.")
        if not np.isnan(self.blanks).all():
            rows = np.where(np.abs(rows - self.blanks) <= ZERO, np.nan, rows)
        return np.ascontiguousarray(rows, dtype=float)

    def margins(self, rows: Floats) -> Floats:
        """Sum the trees for each row: (rows, outputs). NaN takes the missing branch."""
        margins = np.tile(self.base, (len(rows), 1))
        _add_leaves(self.prepare(rows), self.structure, self.values, margins)
        return margins

    def predict(self, rows: Floats) -> Floats:
        """Return class probabilities or numbers: (rows, outputs)."""
        return self.linked(self.margins(rows))

    def linked(self, margins: Floats) -> Floats:
        """Turn margins, with the outputs on their last axis, into predictions."""
        if self.link == "identity":
            return margins
        if self.link == "softmax":
            return softmax(margins)
        logs: Floats = margins if self.link == "exp" else -np.logaddexp(0.0, -margins)
        return softmax(logs) if self.link == "sigmoid_shares" else np.exp(logs)


@dataclass(frozen=True, eq=False)
class Curves:
    """A calibration as in scikit-learn: a piecewise linear function of each class's score."""

    method: str
    """The lines give probabilities if "isotonic", log odds if "sigmoid", and logarithms if "temperature".
    "sigmoid_of_log_odds" and "temperature_of_logs" first put the probabilities on that same scale."""
    of_margins: bool
    """Whether the scores are the margins, rather than the probabilities."""
    knots: Floats
    heights: Floats
    """Both have the shape (classes, points)."""

    def __call__(self, margins: Floats, shares: Floats) -> Floats:
        scores = np.moveaxis(self._scores(margins, shares), -1, 0)
        lines = np.stack(list(map(np.interp, scores, self.knots, self.heights)), axis=-1)
        if self.method == "isotonic":
            return softmax(np.log(np.maximum(lines, 1e-300)))
        return softmax(-np.logaddexp(0.0, -lines) if self.method.startswith("sigmoid") else lines)

    def _scores(self, margins: Floats, shares: Floats) -> Floats:
        if self.of_margins:
            return margins - margins[..., ::-1] if len(self.knots) == 2 else margins
        with np.errstate(divide="ignore"):  # a line is level beyond its knots
            if self.method == "sigmoid_of_log_odds":
                return np.log(shares) - np.log1p(-shares)
            if self.method == "temperature_of_logs":
                return np.log(shares)
        return np.log(shares + 1e-12) if self.method == "temperature" else shares


@dataclass(frozen=True, eq=False, kw_only=True)
class CalibratedForest(Forest):
    """A forest whose class probabilities pass through calibration curves."""

    curves: Curves

    def __post_init__(self) -> None:
        super().__post_init__()
        shape = self.curves.knots.shape
        if shape != self.curves.heights.shape or shape != (len(self.base), shape[-1]):
            raise ValueError("The calibration does not fit the tree ensemble.")

    @property
    def is_linear(self) -> bool:
        return False

    def linked(self, margins: Floats) -> Floats:
        return self.curves(margins, super().linked(margins))


@kernel
def _add_leaves(rows: Floats, structure: Arrays, values: Floats, margins: Floats) -> None:
    roots, outputs, column, threshold, members, member_starts, left, right, missing_left = structure
    for first in range(0, len(rows), 64):  # a block of rows shares each tree while it is in the cache
        for tree in range(len(roots)):
            for row in range(first, min(first + 64, len(rows))):
                node = np.uint32(roots[tree])  # unsigned indices need no test for negatives
                while column[node] != LEAF:
                    value = rows[np.uint32(row), np.uint32(column[node])]
                    goes_left = (value <= threshold[node]) | (np.isnan(value) & missing_left[node])
                    if np.isnan(threshold[node]):
                        for member in range(member_starts[node], member_starts[node + 1]):
                            goes_left |= members[member] == value
                    node = np.uint32(left[node] if goes_left else right[node])
                for offset in range(values.shape[1]):
                    margins[row, outputs[tree] + offset] += values[node, offset]

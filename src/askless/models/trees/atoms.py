"""The finite world that a forest and a circuit share.

An *atom* is a run of a column's values that neither a split nor a bin tells apart. An *event* is a set of
one column's atoms: those that can reach some node. A *box* is an event on each of a few columns.
"""

from typing import Any, NamedTuple

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import kernel
from askless.models.circuits.bins import Bins
from askless.models.trees.forest import LEAF, ZERO, Forest

NONE = -1


class OpenTrees(NamedTuple):
    """What is left of the trees once the known values have been followed. Entries come tree by tree."""

    starts: Ints
    """Tree t has the entries `starts[t]:starts[t + 1]`, its root first."""
    node: Ints
    """A leaf, or a split that can go either way."""
    child: Ints
    """The entry of the left child, which the right one follows; `NONE` for a leaf."""
    event: Ints
    """The event that leads here from the parent."""
    tested: Bools
    """Per column, whether it is unknown and some tree can still ask for it."""


class Atoms:
    """The atoms of all columns, numbered in one run, and the event that leads to each node.

    Attributes
    ----------
    starts : int array of shape (columns + 1,)
        Column c has the atoms `starts[c]:starts[c + 1]`. The last is empty, and only marks the end.
    value, bin, share : arrays of shape (atoms,)
        A value of each atom, its bin, and its probability within that bin.
    event : int array of shape (nodes,)
        `NONE` for a root, and for a node that no value of the circuit reaches from its parent.
    event_column : int array of shape (events,)
    runs, run_starts : int arrays
        Event e is the union of the ranges `runs[run_starts[e] : run_starts[e + 1]]`.
    """

    def __init__(self, forest: Forest, bins: Bins) -> None:
        if forest.n_columns != bins.columns:
            raise ValueError(
                f"The trees have {forest.n_columns} columns, but the circuit has {bins.columns}."
            )
        self.forest = forest
        order = np.argsort(forest.column, kind="stable")
        splits = np.split(order, np.searchsorted(forest.column[order], np.arange(bins.columns)))[1:]
        columns = [_cut(forest, bins, column, nodes) for column, nodes in enumerate(splits)]
        self.value, self.bin, self.share = (np.concatenate(part) for part in zip(*columns, strict=True))
        self.starts = np.cumsum([0, *(len(value) for value, _, _ in columns)])
        go_left: dict[int, int] = {}
        for column, nodes in enumerate(splits):
            go_left.update(_going_left(forest, column, nodes, columns[column][0][:-1]))
        self.event, events = self._events(go_left)
        runs = [_runs(atoms) for _, atoms in events]
        self.event_column = np.array([column for column, _ in events], dtype=np.int64)
        self.run_starts = np.cumsum([0, *(len(bounds) // 2 for bounds in runs)])
        self.runs = np.array([bound for bounds in runs for bound in bounds], dtype=np.int64).reshape(-1, 2)
        self.runs += np.repeat(self.starts[self.event_column], np.diff(self.run_starts))[:, None]

    def __len__(self) -> int:
        return len(self.value)

    @property
    def events(self) -> tuple[Any, ...]:
        """The arrays that a kernel needs to read events."""
        return self.event_column, self.run_starts, self.runs, self.starts

    def _events(self, go_left: dict[int, int]) -> tuple[Ints, list[tuple[int, int]]]:
        """Follow every path, with each set of atoms as the bits of an integer."""
        forest = self.forest
        columns, lefts, rights = forest.column.tolist(), forest.left.tolist(), forest.right.tolist()
        everything = [(1 << size - 1) - 1 for size in np.diff(self.starts).tolist()]
        event, numbers = np.full(len(columns), NONE, dtype=np.int64), dict[tuple[int, int], int]()
        stack: list[tuple[int, dict[int, int]]] = [(root, {}) for root in forest.roots.tolist()]
        while stack:
            node, path = stack.pop()
            if (column := columns[node]) == LEAF:
                continue
            arriving = path.get(column, everything[column])
            for child, atoms in (
                (lefts[node], arriving & go_left[node]),
                (rights[node], arriving & ~go_left[node]),
            ):
                if atoms:
                    event[child] = numbers.setdefault((column, atoms), len(numbers))
                # Even with no atoms: a missing value, or one beyond the circuit's points, can come this way.
                stack.append((child, path | {column: atoms}))
        return event, list(numbers)

    def open_trees(self, values: Floats, unknown: Bools) -> OpenTrees:
        """Follow one case's known cells down the trees. A known NaN takes the missing branch."""
        forest = self.forest
        return OpenTrees(*_open(forest.prepare(values), unknown, forest.roots, forest.splits, self.event))

    def boxes(self, trees: OpenTrees) -> tuple[Ints, Floats]:
        """Write the open trees as a sum: boxes (events padded with `NONE`), and what each adds per output."""
        forest, splits = self.forest, np.flatnonzero(trees.child != NONE)
        parent = np.arange(len(trees.node))
        parent[trees.child[splits]] = parent[trees.child[splits] + 1] = splits
        entries = leaves = np.flatnonzero(trees.child == NONE)
        boxes, column = np.full((len(leaves), 1), NONE), np.append(self.event_column, NONE)
        while (trees.event[entries] != NONE).any():
            # An event lies within every event above it on the same column.
            implied = (column[boxes] == column[trees.event[entries], None]).any(axis=1)
            boxes = np.column_stack([boxes, np.where(implied, NONE, trees.event[entries])])
            entries = parent[entries]
        boxes = -np.sort(-boxes, axis=1)
        boxes, index = np.unique(
            boxes[:, : max(1, (boxes != NONE).any(axis=0).sum())], axis=0, return_inverse=True
        )
        outputs = forest.outputs[np.searchsorted(trees.starts, leaves, side="right") - 1]
        amounts = np.zeros((len(boxes), len(forest.base)))
        cells = index.reshape(-1, 1), outputs[:, None] + np.arange(forest.values.shape[1])
        np.add.at(amounts, cells, forest.values[trees.node[leaves]])
        return boxes, amounts


def _cut(forest: Forest, bins: Bins, column: int, nodes: Ints) -> tuple[Floats, Ints, Floats]:
    span = slice(bins.point_starts[column], bins.point_starts[column + 1])
    points, point_bins, thresholds = bins.points[span], bins.point_bins[span], forest.threshold[nodes]
    special = np.abs(points - forest.blanks[column]) <= ZERO
    if np.isnan(thresholds).any():
        special |= np.isin(points, np.concatenate([_members(forest, node) for node in nodes]))
    changes = np.diff(np.searchsorted(np.sort(thresholds), points)) | np.diff(point_bins)
    firsts = np.flatnonzero(np.append(True, (changes != 0) | special[1:] | special[:-1]))
    shares = np.add.reduceat(bins.point_shares[span], firsts)
    return np.append(points[firsts], np.nan), point_bins[np.append(firsts, 0)], np.append(shares, 0.0)


def _members(forest: Forest, node: int) -> Floats:
    return forest.members[forest.member_starts[node] : forest.member_starts[node + 1]]


def _going_left(forest: Forest, column: int, nodes: Ints, values: Floats) -> dict[int, int]:
    """For each node that tests a column, a bit for each of its atoms that goes left."""
    left = values <= forest.threshold[nodes, None]
    for index in np.flatnonzero(np.isnan(forest.threshold[nodes])):
        left[index] = np.isin(values, _members(forest, nodes[index]))
    left[:, np.abs(values - forest.blanks[column]) <= ZERO] = forest.missing_left[nodes, None]
    packed = np.packbits(left, axis=1, bitorder="little")
    return {
        node: int.from_bytes(row.tobytes(), "little")
        for node, row in zip(nodes.tolist(), packed, strict=True)
    }


def _runs(bits: int) -> list[int]:
    """The positions at which runs of set bits start and stop."""
    edges, bounds = bits ^ (bits << 1), []
    while edges:
        bounds.append((edges & -edges).bit_length() - 1)
        edges &= edges - 1
    return bounds


@kernel
def _open(
    row: Floats, unknown: Bools, roots: Ints, splits: tuple[Any, ...], event_of: Ints
) -> tuple[Ints, Ints, Ints, Ints, Bools]:
    column, threshold, members, member_starts, left, right, missing_left = splits
    starts = np.zeros(len(roots) + 1, dtype=np.int64)
    nodes = np.empty(len(column), dtype=np.int64)
    children, events = np.empty_like(nodes), np.empty_like(nodes)
    tested = np.zeros(len(row), dtype=np.bool_)
    for tree in range(len(roots)):
        entry, count = starts[tree], starts[tree] + 1
        nodes[entry], events[entry] = roots[tree], NONE
        while entry < count:
            node, children[entry] = nodes[entry], NONE
            while column[node] != LEAF:
                value = row[column[node]]
                if unknown[column[node]]:
                    tested[column[node]] = True
                    goes_left = event_of[left[node]] != NONE
                    if goes_left and event_of[right[node]] != NONE:
                        nodes[count], events[count] = left[node], event_of[left[node]]
                        nodes[count + 1], events[count + 1] = right[node], event_of[right[node]]
                        children[entry] = count
                        count += 2
                        break
                else:
                    goes_left = (value <= threshold[node]) | (np.isnan(value) & missing_left[node])
                    for member in range(member_starts[node], member_starts[node + 1]):
                        goes_left |= members[member] == value
                node = left[node] if goes_left else right[node]
            nodes[entry] = node
            entry += 1
        starts[tree + 1] = count
    return starts, nodes[: starts[-1]], children[: starts[-1]], events[: starts[-1]], tested

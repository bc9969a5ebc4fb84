"""Exact expectations of a forest under a circuit, as finite sums over ranges of each column's values.

An *atom* is a run of a column's values that neither a split nor a bin tells apart. An *event* is a set of
one column's atoms: those that can reach some node. A *box* is an event on each of a few columns.

Each kernel works on one case, with the circuit's units innermost.
`below[atom, unit]` is the probability of the earlier atoms of the same column, so that a run of atoms has its
probability as one difference. Likewise `steps[atom, unit]` holds a function of the atom as its differences,
so that adding to it on a run takes two entries.
"""

from typing import NamedTuple

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import kernel
from askless.models.circuits.bins import Bins
from askless.models.trees.forest import LEAF, ZERO, Arrays, Forest

NONE = -1
TINY = 1e-150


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
            raise ValueError(f"The trees have {forest.n_columns} columns, and the circuit {bins.columns}.")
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
    def events(self) -> Arrays:
        """The arrays that a kernel needs to read events."""
        return self.event_column, self.run_starts, self.runs, self.starts

    def _events(self, go_left: dict[int, int]) -> tuple[Ints, list[tuple[int, int]]]:
        """Follow every path, with each set of atoms as the bits of an integer."""
        forest = self.forest
        columns = forest.column.tolist()
        lefts = forest.left.tolist()
        rights = forest.right.tolist()
        everything = [(1 << size - 1) - 1 for size in np.diff(self.starts).tolist()]
        event = np.full(len(columns), NONE, dtype=np.int64)
        numbers = dict[tuple[int, int], int]()
        stack: list[tuple[int, dict[int, int]]] = [(root, {}) for root in forest.roots.tolist()]
        while stack:
            node, path = stack.pop()
            if (column := columns[node]) == LEAF:
                continue
            arriving = path.get(column, everything[column])
            to_left = arriving & go_left[node]
            to_right = arriving & ~go_left[node]
            for child, atoms in ((lefts[node], to_left), (rights[node], to_right)):
                if atoms:
                    event[child] = numbers.setdefault((column, atoms), len(numbers))
                # Even with no atoms: a missing value, or one beyond the circuit's points, can come this way.
                stack.append((child, path | {column: atoms}))
        return event, list(numbers)

    def open_trees(self, values: Floats, unknown: Bools) -> OpenTrees:
        """Follow one case's known cells down the trees. A known NaN takes the missing branch."""
        forest = self.forest
        return OpenTrees(*_open(forest.prepare(values), unknown, forest.structure, self.event))

    def boxes(self, trees: OpenTrees) -> tuple[Ints, Floats]:
        """Write the open trees as a sum: boxes (events padded with `NONE`), and what each adds per output."""
        forest = self.forest
        splits = np.flatnonzero(trees.child != NONE)
        parent = np.arange(len(trees.node))
        parent[trees.child[splits]] = parent[trees.child[splits] + 1] = splits
        entries = leaves = np.flatnonzero(trees.child == NONE)
        boxes = np.full((len(leaves), 1), NONE)
        column = np.append(self.event_column, NONE)
        while (trees.event[entries] != NONE).any():
            # An event lies within every event above it on the same column.
            implied = (column[boxes] == column[trees.event[entries], None]).any(axis=1)
            boxes = np.column_stack([boxes, np.where(implied, NONE, trees.event[entries])])
            entries = parent[entries]
        boxes = -np.sort(-boxes, axis=1)
        depth = max(1, (boxes != NONE).any(axis=0).sum())
        boxes, index = np.unique(boxes[:, :depth], axis=0, return_inverse=True)
        outputs = forest.outputs[np.searchsorted(trees.starts, leaves, side="right") - 1]
        amounts = np.zeros((len(boxes), len(forest.base)))
        cells = index.reshape(-1, 1), outputs[:, None] + np.arange(forest.values.shape[1])
        np.add.at(amounts, cells, forest.values[trees.node[leaves]])
        return boxes, amounts


def _cut(forest: Forest, bins: Bins, column: int, nodes: Ints) -> tuple[Floats, Ints, Floats]:
    """Cut a column into atoms, given the `nodes` that split on it.

    Return a value, the bin and the share of that bin for each atom, and for a last, empty one.
    """
    span = slice(bins.point_starts[column], bins.point_starts[column + 1])
    points = bins.points[span]
    point_bins = bins.point_bins[span]
    thresholds = forest.threshold[nodes]
    special = np.abs(points - forest.blanks[column]) <= ZERO
    if np.isnan(thresholds).any():
        special |= np.isin(points, np.concatenate([forest.members_of(node) for node in nodes]))
    changes = np.diff(np.searchsorted(np.sort(thresholds), points)) | np.diff(point_bins)
    firsts = np.flatnonzero(np.append(True, (changes != 0) | special[1:] | special[:-1]))
    shares = np.add.reduceat(bins.point_shares[span], firsts)
    return np.append(points[firsts], np.nan), point_bins[np.append(firsts, 0)], np.append(shares, 0.0)


def _going_left(forest: Forest, column: int, nodes: Ints, values: Floats) -> dict[int, int]:
    """For each node that tests a column, a bit for each of its atoms that goes left."""
    left = values <= forest.threshold[nodes, None]
    for index in np.flatnonzero(np.isnan(forest.threshold[nodes])):
        left[index] = np.isin(values, forest.members_of(nodes[index]))
    left[:, np.abs(values - forest.blanks[column]) <= ZERO] = forest.missing_left[nodes, None]
    packed = np.packbits(left, axis=1, bitorder="little")
    bits = (int.from_bytes(row.tobytes(), "little") for row in packed)
    return dict(zip(nodes.tolist(), bits, strict=True))


def _runs(bits: int) -> list[int]:
    """The positions at which runs of set bits start and stop."""
    edges = bits ^ (bits << 1)
    bounds = []
    while edges:
        bounds.append((edges & -edges).bit_length() - 1)
        edges &= edges - 1
    return bounds


@kernel
def _open(
    row: Floats, unknown: Bools, structure: Arrays, event_of: Ints
) -> tuple[Ints, Ints, Ints, Ints, Bools]:
    """Return the fields of `OpenTrees`: follow known values, and keep each split that can go either way."""
    roots, _, column, threshold, members, member_starts, left, right, missing_left = structure
    starts = np.zeros(len(roots) + 1, dtype=np.int64)
    nodes = np.empty(len(column), dtype=np.int64)
    children = np.empty_like(nodes)
    events = np.empty_like(nodes)
    tested = np.zeros(len(row), dtype=np.bool_)
    for tree in range(len(roots)):
        entry = starts[tree]
        count = starts[tree] + 1
        nodes[entry] = roots[tree]
        events[entry] = NONE
        while entry < count:
            node = nodes[entry]
            children[entry] = NONE
            while column[node] != LEAF:
                value = row[column[node]]
                if unknown[column[node]]:
                    tested[column[node]] = True
                    goes_left = event_of[left[node]] != NONE
                    if goes_left and event_of[right[node]] != NONE:
                        nodes[count] = left[node]
                        events[count] = event_of[left[node]]
                        nodes[count + 1] = right[node]
                        events[count + 1] = event_of[right[node]]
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


@kernel
def cumulate(leaves: Floats, units: Ints, columns: Bools, starts: Ints, bins: Ints, shares: Floats) -> Floats:
    """Return `below` (atoms, units), each unit's cumulative probability, for the marked `columns`."""
    below = np.empty((len(bins), len(units)))
    for column in range(len(columns)):
        if not columns[column]:
            continue
        first = starts[column]
        last = starts[column + 1] - 1
        for unit in range(len(units)):
            below[first, unit] = 0.0
        for atom in range(first, last):
            for unit in range(len(units)):
                below[atom + 1, unit] = below[atom, unit] + shares[atom] * leaves[units[unit], bins[atom]]
    return below


@kernel
def mixture_pass(
    trees: Arrays, leaves: Arrays, output: int, events: Arrays, below: Floats, weights: Floats, steps: Floats
) -> tuple[Floats, Bools]:
    """Return weight * E[output] per component, and the columns where `steps` say how an atom changes it.

    Knowing an atom turns the chances at each split on its column into certainties. The change is the chance
    of reaching the split (passed down) times the gap between its children's means (passed up).
    """
    starts, nodes, children, event_of = trees
    outputs, values = leaves
    event_column, run_starts, runs, column_starts = events
    units = len(weights)
    room = _largest(starts)
    reach = np.empty((room, units))
    chance = np.empty((room, units))
    mean = np.empty((room, units))
    total = np.zeros(units)
    touched = np.zeros(len(column_starts) - 1, dtype=np.bool_)
    for tree in range(len(outputs)):
        offset = output - outputs[tree]
        first = starts[tree]
        size = starts[tree + 1] - starts[tree]
        if not 0 <= offset < values.shape[1]:
            continue
        for unit in range(units):
            reach[0, unit] = weights[unit]
        for entry in range(size):
            if children[first + entry] == NONE:
                for unit in range(units):
                    mean[entry, unit] = values[nodes[first + entry], offset]
                continue
            left = children[first + entry] - first
            for child in range(left, left + 2):
                event = event_of[first + child]
                for unit in range(units):
                    chance[child, unit] = TINY
                for run in range(run_starts[event], run_starts[event + 1]):
                    low = runs[run, 0]
                    high = runs[run, 1]
                    for unit in range(units):
                        chance[child, unit] += max(below[high, unit] - below[low, unit], 0.0)
            for unit in range(units):
                # From here on, `reach` is the chance of reaching the split given any atom that can.
                scale = 1 / (chance[left, unit] + chance[left + 1, unit])
                chance[left, unit] *= scale
                chance[left + 1, unit] *= scale
                reach[left, unit] = reach[entry, unit] * chance[left, unit]
                reach[left + 1, unit] = reach[entry, unit] * chance[left + 1, unit]
                reach[entry, unit] *= scale
        for entry in range(size - 1, -1, -1):
            if children[first + entry] == NONE:
                continue
            left = children[first + entry] - first
            touched[event_column[event_of[first + left]]] = True
            for unit in range(units):
                from_left = chance[left, unit] * mean[left, unit]
                mean[entry, unit] = from_left + chance[left + 1, unit] * mean[left + 1, unit]
            for child in range(left, left + 2):
                event = event_of[first + child]
                for run in range(run_starts[event], run_starts[event + 1]):
                    low = runs[run, 0]
                    high = runs[run, 1]
                    for unit in range(units):
                        change = reach[entry, unit] * (mean[child, unit] - mean[entry, unit])
                        steps[low, unit] += change
                        steps[high, unit] -= change
        for unit in range(units):
            total[unit] += weights[unit] * mean[0, unit]
    return total, touched


@kernel
def panel_pass(
    trees: Arrays,
    structure: Arrays,
    values: Floats,
    events: Arrays,
    below: Floats,
    panel: Bools,
    by_column: Floats,
    weights: Floats,
    means: Floats,
) -> None:
    """Add E[trees | the panel's values] to `means`, for several outcomes of the panel at once.

    `by_column` (columns, outcomes) has the values, and `weights` (outcomes, components) the posterior after
    each. A component's chance of passing the other splits is the same under every outcome, so it is
    worked out once.
    """
    starts, nodes, children, event_of = trees
    outputs = structure[1]
    column = structure[2]
    _, run_starts, runs, _ = events
    outcomes, units = weights.shape
    room = _largest(starts)
    reach = np.ones((room, units))
    # Below a split on the panel, a child has its parent's row of `reach`. Row 0 is certainty.
    row_of = np.zeros(room, dtype=np.int64)
    arrives = np.ones((room, outcomes), dtype=np.bool_)
    goes_left = np.empty(outcomes, dtype=np.bool_)
    for tree in range(len(outputs)):
        first = starts[tree]
        for entry in range(starts[tree + 1] - first):
            node = nodes[first + entry]
            row = row_of[entry]
            left = children[first + entry] - first
            if children[first + entry] == NONE:
                for outcome in range(outcomes):
                    if not arrives[entry, outcome]:
                        continue
                    chance = 0.0 if row else 1.0
                    for unit in range(units if row else 0):
                        chance += weights[outcome, unit] * reach[row, unit]
                    for offset in range(values.shape[1]):
                        means[outcome, outputs[tree] + offset] += chance * values[node, offset]
            elif panel[column[node]]:
                _test_split(structure, node, by_column, goes_left)
                row_of[left] = row_of[left + 1] = row
                for outcome in range(outcomes):
                    arrives[left, outcome] = arrives[entry, outcome] & goes_left[outcome]
                    arrives[left + 1, outcome] = arrives[entry, outcome] & ~goes_left[outcome]
            else:
                for child in range(left, left + 2):
                    row_of[child] = child
                    for outcome in range(outcomes):
                        arrives[child, outcome] = arrives[entry, outcome]
                    _event_chances(event_of[first + child], run_starts, runs, below, reach, child)
                for unit in range(units):
                    scale = reach[row, unit] / (reach[left, unit] + reach[left + 1, unit])
                    reach[left, unit] *= scale
                    reach[left + 1, unit] *= scale


@kernel
def add_open_trees(
    trees: Arrays, structure: Arrays, values: Floats, by_column: Floats, margins: Floats
) -> None:
    """Add the trees to `margins` (outputs, draws), for completions `by_column` (columns, draws) of one case.

    Every split is tested on all the draws, from the leaves up. That has no branch to mispredict, so on small
    trees it is far faster than a walk for each draw.
    """
    starts, nodes, children, _ = trees
    outputs = structure[1]
    draws = by_column.shape[1]
    reached = np.empty((_largest(starts), draws))
    goes_left = np.empty(draws, dtype=np.bool_)
    for tree in range(len(outputs)):
        first = starts[tree]
        for offset in range(values.shape[1]):
            for entry in range(starts[tree + 1] - first - 1, -1, -1):
                node = nodes[first + entry]
                if children[first + entry] == NONE:
                    value = values[node, offset]
                    for draw in range(draws):
                        reached[entry, draw] = value
                    continue
                left = children[first + entry] - first
                _test_split(structure, node, by_column, goes_left)
                for draw in range(draws):
                    if_left = reached[left, draw]
                    if_right = reached[left + 1, draw]
                    reached[entry, draw] = if_left if goes_left[draw] else if_right
            output = outputs[tree] + offset
            for draw in range(draws):
                margins[output, draw] += reached[0, draw]


@kernel
def _test_split(structure: Arrays, node: int, by_column: Floats, goes_left: Bools) -> None:
    """Fill in which of the rows in `by_column` (columns, rows) go left at a node."""
    _, _, columns, thresholds, members, member_starts, _, _, missing_left = structure
    column = columns[node]
    threshold = thresholds[node]
    takes_missing = missing_left[node]
    for row in range(len(goes_left)):
        value = by_column[column, row]
        goes_left[row] = (value <= threshold) | (np.isnan(value) & takes_missing)
    for place in range(member_starts[node], member_starts[node + 1]):
        member = members[place]
        for row in range(len(goes_left)):
            goes_left[row] |= by_column[column, row] == member


@kernel
def _event_chances(
    event: int, run_starts: Ints, runs: Ints, below: Floats, chances: Floats, row: int
) -> None:
    """Fill a row of `chances` with each unit's probability of an event, which is kept above zero."""
    for unit in range(below.shape[1]):
        chances[row, unit] = TINY
    for run in range(run_starts[event], run_starts[event + 1]):
        low = runs[run, 0]
        high = runs[run, 1]
        for unit in range(below.shape[1]):
            chances[row, unit] += max(below[high, unit] - below[low, unit], 0.0)


@kernel
def _largest(starts: Ints) -> int:
    """The number of entries in the largest open tree."""
    room = 1
    for tree in range(len(starts) - 1):
        room = max(room, starts[tree + 1] - starts[tree])
    return room


@kernel
def integrate(steps: Floats, below: Floats, columns: Bools, starts: Ints, within: Floats) -> None:
    """Add to `within[atom]` its probability times the steps so far, over all units, and clear the steps."""
    running = np.empty(below.shape[1])
    for column in range(len(columns)):
        if not columns[column]:
            continue
        running[:] = 0.0
        last = starts[column + 1] - 1
        for atom in range(starts[column], last):
            total = 0.0
            for unit in range(len(running)):
                running[unit] += steps[atom, unit]
                steps[atom, unit] = 0.0
                total += running[unit] * (below[atom + 1, unit] - below[atom, unit])
            within[atom] += total
        steps[last] = 0.0


@kernel
def variance_drops(
    mean: Floats, by_bin: Floats, within: Floats, unknown: Bools, starts: Ints, bins: Ints, shares: Floats
) -> Floats:
    """Per unknown column, the variance over its atoms of E[trees | atom], summed over the outputs."""
    drops = np.zeros(len(unknown))
    for column in range(len(unknown)):
        if not unknown[column]:
            continue
        for atom in range(starts[column], starts[column + 1] - 1):
            chance = shares[atom] * by_bin[0, bins[atom]]
            squares = 0.0
            for output in range(len(mean)):
                joint = shares[atom] * by_bin[1 + output, bins[atom]] + within[output, atom]
                news = joint - mean[output] * chance
                squares += news * news
            drops[column] += squares / max(chance, 1e-12)
    return drops


@kernel
def confine(boxes: Ints, events: Arrays, below: Floats, region_of: Ints, regions: int) -> Floats:
    """Each unit's probability of each box's events within each region: (boxes, regions, units).

    A box may hold several events on one column. `region_of` has shape (columns, units).
    """
    event_column, run_starts, runs, starts = events
    factors = np.ones((len(boxes), regions, below.shape[1]))
    mass = np.empty(below.shape[1])
    cover = np.zeros(len(below), dtype=np.int64)
    for box in range(len(boxes)):
        for place in range(boxes.shape[1]):
            if boxes[box, place] == NONE:
                continue
            column = event_column[boxes[box, place]]
            sharing = 0
            is_first = True
            for other in range(boxes.shape[1]):
                if boxes[box, other] != NONE and event_column[boxes[box, other]] == column:
                    sharing += 1
                    is_first &= other >= place
            if not is_first:
                continue
            for other in range(place, boxes.shape[1]):
                event = boxes[box, other]
                if event != NONE and event_column[event] == column:
                    for run in range(run_starts[event], run_starts[event + 1]):
                        cover[runs[run, 0]] += 1
                        cover[runs[run, 1]] -= 1
            mass[:] = 0.0
            depth = 0
            low = 0
            for atom in range(starts[column], starts[column + 1]):
                if cover[atom]:
                    if depth == sharing:  # a run that lies in all the column's events ends here
                        for unit in range(len(mass)):
                            mass[unit] += below[atom, unit] - below[low, unit]
                    depth = depth + cover[atom]
                    low = atom
                    cover[atom] = 0
            for unit in range(len(mass)):
                factors[box, region_of[column, unit], unit] *= mass[unit]
    return factors


@kernel
def box_steps(
    boxes: Ints, amounts: Floats, events: Arrays, below: Floats, flows: Floats, region_of: Ints, steps: Floats
) -> None:
    """Add to `steps` how each box gathers its flow, on each of its columns, onto the atoms of its event."""
    event_column, run_starts, runs, starts = events
    for box in range(len(boxes)):
        for event in boxes[box]:
            if event == NONE or amounts[box] == 0:
                continue
            column = event_column[event]
            for unit in range(below.shape[1]):
                flow = amounts[box] * flows[box, region_of[column, unit], unit]
                mass = TINY
                for run in range(run_starts[event], run_starts[event + 1]):
                    mass += max(below[runs[run, 1], unit] - below[runs[run, 0], unit], 0.0)
                steps[starts[column], unit] -= flow
                for run in range(run_starts[event], run_starts[event + 1]):
                    steps[runs[run, 0], unit] += flow / mass
                    steps[runs[run, 1], unit] -= flow / mass

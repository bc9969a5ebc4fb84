"""Take all the masks of a row through one walk of each tree.

Showing a value matters at a node only if it goes the other way than a missing one. Call that a *detour*.
A tree's output under a mask is the leaf that missing values reach, plus a fixed change for each detour
taken. One walk lists a row's detours; bit operations then find, 64 masks at a time, which masks take each.

Sums are in fixed point, so that a mask's result does not depend on which other masks came with it.
"""

from typing import Any

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import kernel
from askless.trees.forest import LEAF, Forest

WORD = 64


class MaskedWalk:
    """A forest with one number per leaf, laid out for `margins`."""

    def __init__(self, forest: Forest) -> None:
        if forest.values.shape[1] != 1:
            raise ValueError("Masked trees have one number in each leaf.")
        self.forest = forest
        usual = np.where(forest.missing_left, forest.left, forest.right)
        other = np.where(forest.missing_left, forest.right, forest.left)
        end = np.where(forest.column == LEAF, np.arange(len(usual)), usual)
        while np.any(end != end[end]):
            end = end[end]
        sizes = np.diff(forest.roots, append=len(usual))
        largest = np.maximum.reduceat(np.abs(forest.values[:, 0]), forest.roots) if len(sizes) else sizes
        bound = np.bincount(forest.outputs, largest, minlength=len(forest.base))
        self.unit = np.maximum(bound, 1e-300) / 2**29
        unseen = np.rint(forest.values[end, 0] / np.repeat(self.unit[forest.outputs], sizes)).astype(np.int32)
        self.nodes = (usual, other, unseen)

    def margins(self, rows: Floats, masks: Bools, dtype: type = np.float64) -> Floats:
        """For rows (cases, draws, columns) and masks (cases, subsets, columns), hiding what masks leave out.

        The result has shape (cases, draws, outputs, subsets).
        """
        forest, subsets = self.forest, masks.shape[1]
        if (len(masks), masks.shape[2]) != (len(rows), forest.n_columns):
            raise ValueError(f"Masks of shape {masks.shape} do not fit rows of shape {rows.shape}.")
        rows = forest.prepare(rows)
        words = -(-subsets // WORD)
        sums = np.zeros((*rows.shape[:2], len(forest.base), words * WORD), dtype=np.int32)
        if subsets:
            shown = np.ascontiguousarray(masks, dtype=bool).view(np.uint8)
            _sum_trees(rows, shown, forest.roots, forest.outputs, forest.splits, self.nodes, sums)
        margins: Floats = sums[..., :subsets].astype(dtype)
        margins *= self.unit.astype(dtype)[:, None]
        margins += forest.base.astype(dtype)[:, None]
        return margins


@kernel
def _sum_trees(
    rows: Floats,
    masks: Ints,
    roots: Ints,
    outputs: Ints,
    splits: tuple[Any, ...],
    nodes: tuple[Any, ...],
    sums: Ints,
) -> None:
    subsets, columns = masks.shape[1:]
    words, room = sums.shape[3] // WORD, len(splits[0]) + 1
    bits = np.empty((words, columns), dtype=np.uint64)
    shown = np.empty(columns, dtype=np.int64)
    detours = np.empty((room, 5), dtype=np.int32)
    reach = np.empty(room, dtype=np.uint64)
    taken = np.empty(room, dtype=np.int32)
    takers = np.empty(room, dtype=np.uint64)
    for case in range(len(rows)):
        bits[:] = 0
        shown[:] = 0
        for subset in range(subsets):
            for column in range(columns):
                bits[subset // WORD, column] |= np.uint64(masks[case, subset, column]) << np.uint64(
                    subset % WORD
                )
                shown[column] += masks[case, subset, column]
        for draw in range(rows.shape[1]):
            count = _list_detours(rows[case, draw], shown, subsets, roots, outputs, splits, nodes, detours)
            total = sums[case, draw]
            start = np.zeros(len(total), dtype=np.int32)
            for tree in range(len(roots)):
                start[outputs[tree]] += detours[tree, CHANGE]
            for word in range(words):
                found = _find_takers(bits[word], detours, len(roots), count, reach, taken, takers)
                _add_changes(detours, taken, takers, found, start, total, word * WORD)


NODE, SOURCE, COLUMN, OUTPUT, CHANGE = range(5)


@kernel
def _list_detours(
    row: Floats,
    shown: Ints,
    subsets: int,
    roots: Ints,
    outputs: Ints,
    splits: tuple[Any, ...],
    nodes: tuple[Any, ...],
    detours: Ints,
) -> int:
    """Fill `detours`, in which the roots come first and each detour follows the one it branches from."""
    column, threshold, members, member_starts, _, _, missing_left = splits
    usual, other, unseen = nodes
    for tree in range(len(roots)):
        detours[tree, NODE], detours[tree, OUTPUT] = roots[tree], outputs[tree]
        detours[tree, CHANGE] = unseen[roots[tree]]
    current, count = 0, len(roots)
    while current < count:
        node = detours[current, NODE]
        while column[node] != LEAF:
            tested = column[node]
            value = row[tested]
            goes_left = value <= threshold[node]
            if np.isnan(threshold[node]):
                for member in range(member_starts[node], member_starts[node + 1]):
                    goes_left |= members[member] == value
            turns = (goes_left != missing_left[node]) & (shown[tested] > 0) & (not np.isnan(value))
            change = unseen[other[node]] - unseen[node]
            # Written whether or not the value turns off: a branch here would be mispredicted half the time.
            detours[count, NODE], detours[count, SOURCE], detours[count, COLUMN] = (
                other[node],
                current,
                tested,
            )
            detours[count, OUTPUT], detours[count, CHANGE] = detours[current, OUTPUT], change
            count += turns
            if turns & (shown[tested] == subsets):
                break  # no mask stays on this path
            node = usual[node]
        current += 1
    return count


@kernel
def _find_takers(
    bits: Ints, detours: Ints, trees: int, count: int, reach: Ints, taken: Ints, takers: Ints
) -> int:
    """List the detours that some of 64 masks take, each with a bit for every mask that does."""
    reach[:trees] = ~np.uint64(0)
    found = 0
    for detour in range(trees, count):
        source = np.uint32(detours[detour, SOURCE])
        turning = reach[source] & bits[np.uint32(detours[detour, COLUMN])]
        reach[source] ^= turning
        reach[detour] = turning
        taken[found], takers[found] = detour, turning
        found += turning != 0
    return found


@kernel
def _add_changes(
    detours: Ints, taken: Ints, takers: Ints, found: int, start: Ints, total: Ints, first: int
) -> None:
    block = np.empty((len(start), WORD), dtype=np.int32)
    for output in range(len(start)):
        block[output] = start[output]
    for index in range(found):
        detour = np.uint32(taken[index])
        output, change = np.uint32(detours[detour, OUTPUT]), detours[detour, CHANGE]
        low, high = np.int32(takers[index]), np.int32(takers[index] >> np.uint64(32))
        for bit in range(32):
            block[output, bit] += change & (np.int32(low << (31 - bit)) >> 31)
        for bit in range(32):
            block[output, 32 + bit] += change & (np.int32(high << (31 - bit)) >> 31)
    for output in range(len(start)):
        for bit in range(WORD):
            total[output, first + bit] = block[output, bit]

"""Boosted trees that were trained with features hidden at random, and so predict from any subset.

All the masks of a row go through one walk of each tree.

Showing a value matters at a node only if it goes the other way than a missing one. Call that a *detour*.
A tree's output under a mask is the leaf that missing values reach, plus a fixed change for each detour
taken. One walk lists a row's detours; bit operations then find, 64 masks at a time, which masks take each.

Sums are in fixed point, so that a mask's result does not depend on which other masks came with it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.kernels import kernel
from askless.core.sample import MaskSource, Sample, random_masks
from askless.models.trees import training
from askless.models.trees.forest import LEAF, Arrays, Forest

CELLS_PER_ROUND = 16_000_000
"""Rows times columns times trees, which sets the time that a round of boosting takes."""
MOST_COPIES = 30
WORD = 64
SOURCE, COLUMN, OUTPUT, CHANGE = range(4)
"""The fields of a detour: which one it leaves, what it tests, and what it adds to which output."""


@dataclass(frozen=True, eq=False)
class MaskedTrees:
    """A forest in which every cell that is not observed takes the missing branch."""

    forest: Forest

    @cached_property
    def _layout(self) -> tuple[Floats, tuple[Ints, Ints, Ints]]:
        """Return the fixed-point unit of each output, and three arrays over the nodes.

        The arrays hold the child that a missing value takes, the other child, and the value (in those units)
        of the leaf that is reached from the node if every value is missing.
        """
        forest = self.forest
        if forest.values.shape[1] != 1:
            raise ValueError("Masked trees have one number in each leaf.")
        usual = np.where(forest.missing_left, forest.left, forest.right)
        other = np.where(forest.missing_left, forest.right, forest.left)
        end = np.where(forest.column == LEAF, np.arange(len(usual)), usual)
        while np.any(end != end[end]):
            end = end[end]
        sizes = np.diff(forest.roots, append=len(usual))
        largest = np.maximum.reduceat(np.abs(forest.values[:, 0]), forest.roots) if len(sizes) else sizes
        bound = np.bincount(forest.outputs, largest, minlength=len(forest.base))
        unit = np.maximum(bound, 1e-300) / 2**29
        unseen = np.rint(forest.values[end, 0] / np.repeat(unit[forest.outputs], sizes)).astype(np.int32)
        return unit, (usual, other, unseen)

    def predict(self, evidence: Evidence) -> Floats:
        return self.forest.predict(evidence.values)

    def predict_masked(self, rows: Floats, masks: Bools) -> Floats:
        """As `core.interfaces.predict_masked`. Probabilities are in single precision."""
        if self.forest.link != "softmax":
            return self.forest.linked(self.margins(rows, masks).swapaxes(2, 3))
        # In place and with the subsets innermost, or the softmax would take longer than the trees.
        shares = self.margins(rows, masks, np.float32)
        shares -= shares.max(axis=2, keepdims=True)
        np.exp(shares, out=shares)
        shares /= sum(shares[:, :, [output]] for output in range(shares.shape[2]))
        return shares.swapaxes(2, 3)

    def margins(self, rows: Floats, masks: Bools, dtype: type = np.float64) -> Floats:
        """As `predict_masked`, but before the link and of shape (cases, draws, outputs, subsets)."""
        forest = self.forest
        subsets = masks.shape[1]
        unit, nodes = self._layout
        rows = forest.prepare(rows)
        words = -(-subsets // WORD)
        sums = np.zeros((*rows.shape[:2], len(forest.base), words * WORD), dtype=np.int32)
        if subsets:
            shown = np.ascontiguousarray(masks, dtype=bool).view(np.uint8)
            _sum_trees(rows, shown, forest.structure, nodes, sums)
        margins: Floats = sums[..., :subsets].astype(dtype)
        margins *= unit.astype(dtype)[:, None]
        margins += forest.base.astype(dtype)[:, None]
        return margins


def fit_masked_trees(
    sample: Sample, seed: int, masks: MaskSource | None = None, effort: float = 1.0
) -> MaskedTrees:
    """Train on copies of the rows under `masks` (random ones by default). `effort` scales the work."""
    forest = boost_masked(sample, seed, masks, effort).forest()
    return MaskedTrees(training.cutting_between_rows(forest, sample.values))


def boost_masked(
    sample: Sample, seed: int, masks: MaskSource | None = None, effort: float = 1.0
) -> training.Boosters:
    """Fit the scikit-learn models behind `fit_masked_trees`."""
    rng = np.random.default_rng(seed)
    columns = sample.values.shape[1]
    outputs = training.tree_outputs(sample)
    draw = masks or random_masks(columns)
    train_rows, check_rows = training.split_rows(sample, rng, effort * training.MOST_CELLS)
    wanted = effort * CELLS_PER_ROUND / (max(columns, 20) * max(outputs, 4))
    copies = int(np.clip(round(wanted / len(train_rows)), 1, max(2, effort * MOST_COPIES)))

    def masked(rows: Ints) -> Sample:
        rows = np.tile(rows, copies)
        part = sample[rows]
        return replace(part, values=np.where(draw(rows, rng), part.values, np.nan)) if len(rows) else part

    rounds = max(10, round(min(effort, 1.0) ** 0.5 * min(200, 640 / outputs)))
    train = masked(train_rows)
    check = masked(check_rows)
    settings = training.booster_settings(train, check, seed, rounds, leaves=20, copies=copies)
    return training.boost(train, check, settings, copies)


@kernel
def _sum_trees(rows: Floats, masks: Ints, structure: Arrays, nodes: Arrays, sums: Ints) -> None:
    """Fill `sums` (cases, draws, outputs, masks) with the trees' fixed-point sum under each mask."""
    roots, outputs = structure[:2]
    subsets, columns = masks.shape[1:]
    words = sums.shape[3] // WORD
    room = len(nodes[0]) + 1
    bits = np.empty((words, columns), dtype=np.uint64)
    shown = np.empty(columns, dtype=np.int64)
    detours = np.empty((room, 4), dtype=np.int32)
    queue = np.empty((room, 2), dtype=np.int32)
    reach = np.empty(room, dtype=np.uint64)
    taken = np.empty(room, dtype=np.int32)
    takers = np.empty(room, dtype=np.uint64)
    start = np.empty(sums.shape[2], dtype=np.int32)
    block = np.empty((len(start), WORD), dtype=np.int32)
    for case in range(len(rows)):
        bits[:] = 0
        shown[:] = 0
        for subset in range(subsets):
            for column in range(columns):
                is_shown = np.uint64(masks[case, subset, column])
                bits[subset // WORD, column] |= is_shown << np.uint64(subset % WORD)
                shown[column] += masks[case, subset, column]
        for draw in range(rows.shape[1]):
            count = _list_detours(rows[case, draw], shown, subsets, structure, nodes, queue, detours)
            start[:] = 0
            for tree in range(len(roots)):
                start[outputs[tree]] += detours[tree, CHANGE]
            for word in range(words):
                block[:] = 0
                found = _find_takers(bits[word], detours, len(roots), count, reach, taken, takers)
                for index in range(found):
                    detour = np.uint32(taken[index])
                    _add_where(block, detours[detour, OUTPUT], detours[detour, CHANGE], takers[index])
                for output in range(len(start)):
                    total = sums[case, draw, output, word * WORD :]
                    for bit in range(WORD):
                        total[bit] = start[output] + block[output, bit]


@kernel
def _list_detours(
    row: Floats, shown: Ints, subsets: int, structure: Arrays, nodes: Arrays, queue: Ints, detours: Ints
) -> int:
    """Fill `detours`, in which the roots come first and each detour follows the one it branches from."""
    roots, outputs, column, threshold, members, member_starts, _, _, missing_left = structure
    usual, other, unseen = nodes
    queued = 0
    for tree in range(len(roots)):
        detours[tree, OUTPUT] = outputs[tree]
        detours[tree, CHANGE] = unseen[roots[tree]]
        queue[queued, 0] = roots[tree]
        queue[queued, 1] = tree
        queued += column[roots[tree]] != LEAF
    done = 0
    count = len(roots)
    # Entries are written whether or not they count: branches here would be mispredicted half the time.
    while done < queued:
        node = np.uint32(queue[done, 0])
        source = np.uint32(queue[done, 1])
        tested = np.uint32(column[node])
        ahead = np.uint32(usual[node])
        aside = np.uint32(other[node])
        value = row[tested]
        goes_left = value <= threshold[node]
        if np.isnan(threshold[node]):
            for member in range(member_starts[node], member_starts[node + 1]):
                goes_left |= members[member] == value
        turns = (goes_left != missing_left[node]) & (shown[tested] > 0) & (value == value)
        detour = detours[np.uint32(count)]
        detour[SOURCE] = source
        detour[COLUMN] = tested
        detour[OUTPUT] = detours[source, OUTPUT]
        detour[CHANGE] = unseen[aside] - unseen[node]
        queue[np.uint32(queued), 0] = aside
        queue[np.uint32(queued), 1] = count
        queued += turns & (column[aside] != LEAF)
        queue[np.uint32(queued), 0] = ahead
        queue[np.uint32(queued), 1] = source
        queued += ((not turns) | (shown[tested] < subsets)) & (column[ahead] != LEAF)
        count += turns
        done += 1
    return count


@kernel
def _find_takers(
    bits: Ints, detours: Ints, trees: int, count: int, reach: Ints, taken: Ints, takers: Ints
) -> int:
    """List the detours that some of 64 masks take, each with a bit for every mask that does."""
    reach[:trees] = ~np.uint64(0)
    found = 0
    for detour in range(np.uint32(trees), np.uint32(count)):
        source = np.uint32(detours[detour, SOURCE])
        turning = reach[source] & bits[np.uint32(detours[detour, COLUMN])]
        reach[source] ^= turning
        reach[detour] = turning
        taken[np.uint32(found)] = detour
        takers[np.uint32(found)] = turning
        found += turning != 0
    return found


@intrinsic  # type: ignore[untyped-decorator]
def _add_where(_: Any, block: Any, row: Any, change: Any, bits: Any) -> tuple[Any, Any]:
    """`_add_where(block, row, change, bits)` adds `change` to `block[row, k]` for each bit k that is set.

    Written as vector instructions, because Numba unrolls so short a loop into scalar ones.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        block, row, change, bits = arguments
        lanes = ir.VectorType(ir.IntType(32), WORD // 2)
        zeros = lanes([0] * lanes.count)
        flags = lanes([1 << lane for lane in range(lanes.count)])

        def spread(scalar: Any) -> Any:
            in_first_lane = builder.insert_element(zeros, scalar, lanes.element(0))
            return builder.shuffle_vector(in_first_lane, zeros, zeros)

        cells = context.make_array(signature.args[0])(context, builder, block).data
        for half in range(2):
            offset = builder.add(builder.mul(row, row.type(WORD)), row.type(half * lanes.count))
            address = builder.bitcast(builder.gep(cells, [offset]), lanes.as_pointer())
            part = spread(builder.trunc(builder.lshr(bits, bits.type(half * lanes.count)), lanes.element))
            is_set = builder.icmp_unsigned("==", builder.and_(part, flags), flags)
            total = builder.add(builder.load(address, align=4), builder.select(is_set, spread(change), zeros))
            builder.store(total, address, align=4)

    return numba.void(numba.int32[:, ::1], numba.int64, numba.int32, numba.uint64), emit

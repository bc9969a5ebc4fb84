"""Gradient boosting for the hundreds of small models that a staged policy needs.

A library spends longer on setting up and exporting such a model than on growing it. Here the table is binned
once for all of them, and one tree serves all classes, as its leaves hold a value for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import kernel, softmax
from askless.core.sample import Sample
from askless.models.trees.forest import LEAF, Forest

EMPTY = 0
"""The bin of an empty cell."""
MOST_BINS = 255
CATEGORY_ROWS = 10.0
"""Categories are ranked as if each had this many more rows without any effect."""


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """Training rows with each value replaced by the number of its bin."""

    bins: Ints
    """uint8 of shape (columns, rows)."""
    edges: tuple[Floats, ...]
    """Per column: the largest number in each bin but the last, or the category code of each bin."""
    is_category: Bools
    columns: Ints
    """Where each column is in the whole table."""
    width: int
    """The number of columns in the whole table."""

    @classmethod
    def of(cls, values: Floats, n_codes: Ints) -> "BinnedTable":
        most = int(np.clip(len(values) ** 0.6 / 1.5, 8, MOST_BINS))
        bins = np.full(values.shape[::-1], EMPTY, np.uint8)
        edges = []
        for column, cells in enumerate(values.T):
            known = ~np.isnan(cells)
            binner = _bin_categories if n_codes[column] else _bin_numbers
            own_edges, bins[column, known] = binner(cells[known], most)
            edges.append(own_edges)
        return cls(bins, tuple(edges), n_codes > 0, np.arange(len(n_codes)), len(n_codes))

    def only(self, columns: Ints) -> "BinnedTable":
        edges = tuple(self.edges[column] for column in columns)
        is_category = self.is_category[columns]
        return BinnedTable(self.bins[columns], edges, is_category, self.columns[columns], self.width)

    @property
    def sizes(self) -> Ints:
        """Per column, the number of bins, with that of the empty cells."""
        return np.array([len(edges) + 2 for edges in self.edges], dtype=np.int64)


def _bin_numbers(numbers: Floats, most: int) -> tuple[Floats, Ints]:
    """Return edges at quantiles, each halfway between two values, and each number's bin, from 1 up."""
    points = np.unique(numbers)
    below = points[:-1]
    if len(points) >= most:
        below = np.unique(np.quantile(numbers, np.arange(1, most - 1) / (most - 1), method="inverted_cdf"))
        below = below[below < points[-1]]
    edges = below / 2 + points[np.searchsorted(points, below) + 1] / 2
    return edges, 1 + np.searchsorted(edges, numbers)


def _bin_categories(codes: Floats, most: int) -> tuple[Floats, Ints]:
    """The commonest categories get a bin each. The rest share the last one with any that are new."""
    present, index, counts = np.unique(codes, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: most - 1]
    bin_of = np.full(len(present), len(commonest))
    bin_of[commonest] = np.arange(len(commonest))
    return present[commonest], 1 + bin_of[index]


class Growth(NamedTuple):
    """How trees are grown."""

    rounds: int
    rate: float
    leaves: int
    patience: int = 12
    """Boosting ends after this many rounds in which the check rows have not improved."""
    least_rows: int = 5
    penalty: float = 15.0
    """A leaf is shrunk as if it had this many more rows without any effect."""
    columns: int = 16
    """The most columns that one tree chooses from."""
    cut_share: float = 0.2
    """The share of a number's cuts that a split may choose from. Fewer make the sum of trees smoother."""


class Trees(NamedTuple):
    """Grown trees. Arrays are per tree and node."""

    column: Ints
    first_child: Ints
    """The left child. The right one follows it."""
    goes_left: Bools
    """(trees, nodes, bins): whether each bin goes to the left child."""
    values: Floats
    """(trees, nodes, outputs): what each leaf adds to each output."""
    gains: Floats
    """By how much each split lowered the training loss."""

    def importance(self, columns: int) -> Floats:
        """Per column, the gains of all its splits."""
        is_split = self.column != LEAF
        return np.bincount(self.column[is_split], self.gains[is_split], columns).astype(float)


class Boosted(NamedTuple):
    trees: Trees
    base: Floats
    check_margins: Floats
    """The base plus the trees for each check row: (rows, outputs)."""


def boost(table: BinnedTable, sample: Sample, train: Ints, check: Ints, growth: Growth, seed: int) -> Boosted:
    """Fit the targets of the `train` rows, for as long as the `check` rows improve.

    Two classes have one output, the log odds of the second.
    """
    weights = sample.sampling.row_weights(len(sample))
    weights = weights / weights[train].mean()
    mean = np.average(sample.targets[train], axis=0, weights=weights[train])
    base = mean
    targets = sample.targets
    if sample.classify:
        base = np.log(mean + 0.5 / len(train))
        if len(base) == 2:
            base = np.diff(base)
            targets = targets[:, 1:]
    rows = np.concatenate([train, check])
    margins = np.tile(base, (len(rows), 1))
    columns = (np.ascontiguousarray(table.bins[:, rows]), table.sizes, table.is_category)
    # The types are fixed here, as each other combination would be compiled again.
    field_types = Growth.__annotations__.values()
    growth = Growth(*(kind(value) for kind, value in zip(field_types, growth, strict=True)))
    arrays = _boost(columns, targets[rows], weights[rows], len(train), sample.classify, growth, seed, margins)
    return Boosted(Trees(*arrays), base, margins[len(train) :])


def beliefs_of(margins: Floats, classify: bool) -> Floats:
    """Turn the margins of `boost` into class probabilities or numbers."""
    if not classify:
        return margins
    return softmax(np.column_stack([np.zeros(len(margins)), margins]) if margins.shape[1] == 1 else margins)


def averaged_forest(table: BinnedTable, runs: Sequence[Boosted], classify: bool) -> Forest:
    """The mean of several runs on the columns of `table`, as trees that read values and not bins."""
    trees = Trees(*(np.concatenate(arrays) for arrays in zip(*(run.trees for run in runs), strict=True)))
    base = np.mean([run.base for run in runs], axis=0)
    is_binary = classify and len(base) == 1
    sizes = 2 * (trees.column != LEAF).sum(axis=1) + 1
    roots = np.cumsum(sizes) - sizes
    is_node = np.arange(trees.column.shape[1]) < sizes[:, None]
    column = trees.column[is_node]
    goes_left = trees.goes_left[is_node]
    left = (trees.first_child + roots[:, None])[is_node]

    edges = np.full((len(table.edges), goes_left.shape[1] - 1), np.inf)
    for row, own in zip(edges, table.edges, strict=True):
        row[: len(own)] = own
    is_split = column != LEAF
    by_category = is_split & table.is_category[column]
    threshold = np.where(is_split, edges[column, goes_left[:, 1:].sum(axis=1) - 1], 0.0)
    members = np.sort(np.where(goes_left[by_category, 1:], edges[column[by_category]], np.inf), axis=1)
    counts = np.zeros(len(column), dtype=np.int64)
    counts[by_category] = np.isfinite(members).sum(axis=1)
    return Forest(
        roots=roots,
        outputs=np.full(len(roots), int(is_binary)),
        column=np.where(is_split, table.columns[column], LEAF).astype(np.int32),
        threshold=np.where(by_category, np.nan, threshold),
        left=np.where(is_split, left, LEAF).astype(np.int32),
        right=np.where(is_split, left + 1, LEAF).astype(np.int32),
        missing_left=goes_left[:, EMPTY] & is_split,
        members=members[np.isfinite(members)],
        member_starts=np.append(0, counts.cumsum()),
        values=np.where(is_split[:, None], 0.0, trees.values[is_node] / len(runs)),
        base=np.append(0.0, base) if is_binary else base,
        blanks=np.full(table.width, np.nan),
        link="softmax" if classify else "identity",
        classify=classify,
    )


@kernel
def _boost(
    columns: tuple[Ints, Ints, Bools],
    targets: Floats,
    weights: Floats,
    count: int,
    classify: bool,
    growth: Growth,
    seed: int,
    margins: Floats,
) -> tuple[Ints, Ints, Bools, Floats, Floats]:
    """Boost on the first `count` rows, stop early on the others, and return the fields of `Trees`.

    `margins` is updated in place. For the check rows, it ends as it was after the best round.
    """
    np.random.seed(seed)  # noqa: NPY002  Numba keeps one such generator for each thread.
    bins, sizes, _ = columns
    outputs = targets.shape[1]
    nodes = 2 * growth.leaves - 1
    column = np.full((growth.rounds, nodes), LEAF, np.int32)
    first_child = np.zeros((growth.rounds, nodes), np.int32)
    goes_left = np.zeros((growth.rounds, nodes, sizes.max()), np.bool_)
    values = np.zeros((growth.rounds, nodes, outputs))
    gains = np.zeros((growth.rounds, nodes))
    slopes = np.empty((len(targets), 2 * outputs + 1), np.float32)
    histograms = np.empty((nodes, min(growth.columns, len(bins)), sizes.max(), 2 * outputs + 1), np.float32)
    best_margins = margins[count:].copy()
    least_loss = _slopes(margins, targets, weights, count, classify, slopes)
    penalty = growth.penalty * slopes[:count, outputs:-1].mean()
    kept = 0
    for tree in range(growth.rounds):
        own = (column[tree], first_child[tree], goes_left[tree], values[tree], gains[tree])
        _grow(columns, slopes[:count], growth, penalty, histograms, own, margins)
        loss = _slopes(margins, targets, weights, count, classify, slopes)
        if loss < least_loss or count == len(targets):
            least_loss = loss
            kept = tree + 1
            best_margins[:] = margins[count:]
        elif tree + 1 - kept >= growth.patience:
            break
    margins[count:] = best_margins
    return column[:kept], first_child[:kept], goes_left[:kept], values[:kept], gains[:kept]


@kernel
def _slopes(
    margins: Floats, targets: Floats, weights: Floats, count: int, classify: bool, slopes: Floats
) -> float:
    """Write each row's gradients, its curvatures and a 1. Return the loss of the rows from `count` on."""
    outputs = targets.shape[1]
    beliefs = np.empty(outputs)
    loss = 0.0
    for row in range(len(targets)):
        total = 1.0 if outputs == 1 else 0.0
        for output in range(outputs):
            beliefs[output] = np.exp(np.float32(margins[row, output])) if classify else margins[row, output]
            total += beliefs[output]
        for output in range(outputs):
            belief = beliefs[output] / total if classify else beliefs[output]
            error = belief - targets[row, output]
            slopes[row, output] = weights[row] * error
            slopes[row, outputs + output] = weights[row] * (belief * (1 - belief) if classify else 1.0)
            if row >= count:
                loss += weights[row] * (
                    -targets[row, output] * margins[row, output] if classify else error**2
                )
        slopes[row, -1] = 1
        if classify and row >= count:
            loss += weights[row] * np.log(total)
    return loss


@kernel
def _grow(
    columns: tuple[Ints, Ints, Bools],
    slopes: Floats,
    growth: Growth,
    penalty: float,
    histograms: Floats,
    tree: tuple[Ints, Ints, Bools, Floats, Floats],
    margins: Floats,
) -> None:
    """Grow one tree by splitting the leaf that gains most, again and again, and add it to all `margins`."""
    bins, sizes, is_category = columns
    column, first_child, goes_left, values, realised = tree
    outputs = values.shape[1]
    offered = np.argsort(np.random.random(len(bins)))[: histograms.shape[1]].astype(np.uint32)  # noqa: NPY002
    # A node's rows are order[starts[node] : ends[node]], the training rows first.
    order = np.arange(len(margins)).astype(np.uint32)
    spare = np.empty_like(order)
    starts = np.zeros(len(column), np.int64)
    ends = np.full(len(column), len(order))
    gains = np.zeros(len(column))
    favourite = np.zeros(len(column), np.int32)
    scratch = (np.empty((2, slopes.shape[1])), np.arange(1, histograms.shape[2]))
    _tally(bins, offered, order[: len(slopes)], slopes, histograms[0])
    scored = 0
    grown = 1
    while grown < len(column):
        for node in range(scored, grown):
            for place, own in enumerate(offered):
                sums = histograms[node, place, : sizes[own]]
                gain = _best_split(
                    sums, is_category[own], growth, penalty, gains[node], goes_left[node], scratch
                )
                if gain > gains[node]:
                    gains[node] = gain
                    favourite[node] = own
        scored = grown
        node = int(gains.argmax())
        if gains[node] <= 0:
            break
        realised[node] = gains[node]
        gains[node] = 0
        column[node] = favourite[node]
        first_child[node] = grown
        rows = order[starts[node] : ends[node]]
        middle = starts[node] + _partition(rows, bins[column[node]], goes_left[node], spare)
        starts[grown] = starts[node]
        ends[grown] = middle
        starts[grown + 1] = middle
        ends[grown + 1] = ends[node]
        # Only the smaller child is counted. The other has the rest.
        small = grown if 2 * middle < starts[node] + ends[node] else grown + 1
        rows = order[starts[small] : ends[small]]
        _tally(bins, offered, rows[: np.searchsorted(rows, len(slopes))], slopes, histograms[small])
        whole = histograms[node].ravel()
        part = histograms[small].ravel()
        rest = histograms[2 * grown + 1 - small].ravel()
        for cell in range(len(whole)):
            rest[cell] = whole[cell] - part[cell]
        grown += 2
    for node in range(grown):
        if column[node] == LEAF:
            for output in range(outputs):
                gradient = histograms[node, 0, :, output].sum()
                curvature = histograms[node, 0, :, outputs + output].sum()
                value = -growth.rate * gradient / (curvature + penalty)
                values[node, output] = value
                for row in order[starts[node] : ends[node]]:
                    margins[row, output] += value


@kernel
def _partition(rows: Ints, bins: Ints, goes_left: Bools, spare: Ints) -> int:
    """Move the rows that go left to the front, keeping the order on each side. Return their number."""
    left = right = 0
    for row in rows:
        rows[np.uint32(left)] = spare[np.uint32(right)] = row
        left += goes_left[bins[row]]
        right += not goes_left[bins[row]]
    for place in range(right):
        rows[left + place] = spare[place]
    return left


@kernel
def _tally(bins: Ints, offered: Ints, rows: Ints, slopes: Floats, histogram: Floats) -> None:
    """Sum the rows' slopes per offered column and bin."""
    histogram[:] = 0
    # The columns are the inner loop, so that no sum waits for the one before it in the same bin.
    for row in rows:
        if slopes.shape[1] == 3:  # one output, for which a loop would take longer than its sums
            gradient = slopes[row, 0]
            curvature = slopes[row, 1]
            for place in range(len(offered)):
                cell = bins[offered[place], row]
                histogram[place, cell, 0] += gradient
                histogram[place, cell, 1] += curvature
                histogram[place, cell, 2] += 1
        else:
            for place in range(len(offered)):
                cell = bins[offered[place], row]
                for kind in range(slopes.shape[1]):
                    histogram[place, cell, kind] += slopes[row, kind]


@kernel
def _best_split(
    sums: Floats,
    is_category: bool,
    growth: Growth,
    penalty: float,
    to_beat: float,
    goes_left: Bools,
    scratch: tuple[Floats, Ints],
) -> float:
    """The gain of the best split of one column's bins. If that beats `to_beat`, write it to `goes_left`."""
    outputs = sums.shape[1] // 2
    total = scratch[0][0]
    left = scratch[0][1]
    for kind in range(len(total)):
        running = 0.0
        for cell in range(len(sums)):
            running += sums[cell, kind]
        total[kind] = running
    if total[-1] < 2 * growth.least_rows:
        return 0.0
    order = scratch[1][: len(sums) - 1]
    if is_category and len(sums) > 4:
        order = _category_order(sums, total, penalty / growth.penalty)
    elif is_category:  # two categories need no ranking
        order = order[:-1]
    before = 0.0
    for output in range(outputs):
        before += total[output] ** 2 / (total[outputs + output] + penalty)
    stride = 1 if is_category else max(1, int(min(1 / growth.cut_share, len(sums) / 4)))
    offset = np.random.randint(stride)  # noqa: NPY002
    best = to_beat + before
    best_length = 0
    empty_left = False
    for with_empty in range(1 + (sums[EMPTY, -1] > 0)):
        for kind in range(len(total)):
            left[kind] = with_empty * sums[EMPTY, kind]
        wait = offset
        for place, cell in enumerate(order):
            if outputs == 1:
                left[0] += sums[cell, 0]
                left[1] += sums[cell, 1]
                left[2] += sums[cell, 2]
            else:
                for kind in range(len(total)):
                    left[kind] += sums[cell, kind]
            wait -= 1
            if wait >= 0 or min(left[-1], total[-1] - left[-1]) < growth.least_rows:
                continue
            wait = stride - 1
            after = 0.0
            for output in range(outputs):
                gradient = left[output]
                curvature = left[outputs + output]
                after += gradient**2 / (curvature + penalty)
                after += (total[output] - gradient) ** 2 / (total[outputs + output] - curvature + penalty)
            if after > best:
                best = after
                best_length = place + 1
                # Where no row is empty, a later empty cell follows the majority.
                empty_left = with_empty == 1 if sums[EMPTY, -1] > 0 else 2 * left[-1] > total[-1]
    if not best_length:
        return 0.0
    goes_left[:] = False
    goes_left[EMPTY] = empty_left
    for cell in order[:best_length]:
        goes_left[cell] = True
    return best - before


@kernel
def _category_order(sums: Floats, total: Floats, row_curvature: float) -> Ints:
    """The named categories that occur, by their effect on the output that they tell most about."""
    outputs = len(total) // 2
    cells = 1 + np.flatnonzero(sums[1:-1, -1])
    effects = np.zeros(len(cells))
    best_effects = np.zeros(len(cells))
    best = -1.0
    for output in range(outputs):
        usual = total[output] / (total[outputs + output] + 1e-12)
        news = 0.0
        for place, cell in enumerate(cells):
            excess = sums[cell, output] - usual * sums[cell, outputs + output]
            effects[place] = excess / (sums[cell, outputs + output] + CATEGORY_ROWS * row_curvature)
            news += excess * effects[place]
        if news > best:
            best = news
            best_effects[:] = effects
    return cells[np.argsort(best_effects)]

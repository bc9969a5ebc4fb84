"""The boosting kernels against slow and obvious twins."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.models.trees import boosting
from askless.models.trees.boosting import EMPTY, BinnedTable, Growth, averaged_forest, beliefs_of, boost
from askless.models.trees.forest import LEAF

SEEDS = st.integers(0, 10**6)
CLASSES = st.sampled_from([0, 2, 3])
"""With none, the targets are numbers."""
EXHAUSTIVE = Growth(1, 0.5, 6, least_rows=4, penalty=2.0, columns=9, cut_share=1.0)


def table_of(rng, classes, rows=150, codes=5):
    """Two numbers and two categories with gaps, and weighted rows whose targets depend on them all."""
    numbers = np.column_stack([rng.normal(size=rows), rng.integers(4, size=rows)])
    values = np.column_stack([numbers, rng.integers(codes, size=rows), rng.integers(2, size=rows)])
    values[rng.random(values.shape) < [0.15, 0, 0.1, 0.1]] = np.nan
    filled = np.nan_to_num(values, nan=2)
    signal = filled[:, 0] + np.sin(2 * filled[:, 1:]).sum(axis=1) + 0.3 * rng.normal(size=rows)
    targets = np.column_stack([signal, signal**2])[:, : rng.integers(1, 3)]
    if classes:
        targets = np.eye(classes)[signal.argsort().argsort() * classes // rows]
    sampling = Sampling(rng.uniform(0.2, 3, rows))
    return Sample(values, targets, np.array([0, 0, codes + 2, 3]), bool(classes), sampling)


def merit(gradients, curvatures, penalty):
    return (gradients.sum(axis=0) ** 2 / (curvatures.sum(axis=0) + penalty)).sum()


def gain_of(left, gradients, curvatures, penalty):
    sides = (merit(gradients[side], curvatures[side], penalty) for side in (left, ~left))
    return sum(sides) - merit(gradients, curvatures, penalty)


def best_split(bins, subsets, gradients, curvatures, penalty, least_rows):
    """The best gain from sending one of the `subsets` of bins left, with or without gaps; and its rows."""
    sides = (np.isin(bins, [*subset, *gaps]) for subset in subsets for gaps in ([], [EMPTY]))
    allowed = [left for left in sides if min(left.sum(), (~left).sum()) >= least_rows]
    options = [(gain_of(left, gradients, curvatures, penalty), left) for left in allowed]
    return max([(0.0, None), *options], key=lambda option: option[0])


def cuts(size):
    return [range(1, end) for end in range(2, size + 1)]


def kernel_split(bins, size, is_category, gradients, curvatures, penalty, least_rows, to_beat=0.0):
    sums = np.zeros((size, 2 * gradients.shape[1] + 1), np.float32)
    np.add.at(sums, bins, np.column_stack([gradients, curvatures, np.ones(len(bins))]))
    goes_left, scratch = np.zeros(size, bool), (np.empty((2, sums.shape[1])), np.arange(1, size))
    growth = EXHAUSTIVE._replace(least_rows=least_rows, penalty=penalty)
    return boosting._best_split(sums, is_category, growth, penalty, to_beat, goes_left, scratch), goes_left


@given(seed=SEEDS, outputs=st.integers(1, 3), has_gaps=st.booleans(), least_rows=st.sampled_from([1, 12, 40]))
def test_the_split_of_a_number_is_the_best_of_all_cuts(seed, outputs, has_gaps, least_rows):
    rng = np.random.default_rng(seed)
    bins = rng.integers(1 - has_gaps, 7, 60)
    slopes = (rng.normal(size=(7, outputs))[bins] + rng.normal(size=(60, outputs)), rng.random((60, outputs)))
    gain, goes_left = kernel_split(bins, 7, False, *slopes, 2.0, least_rows)
    assert gain == pytest.approx(best_split(bins, cuts(7), *slopes, 2.0, least_rows)[0], rel=1e-4, abs=1e-4)
    if gain:
        assert gain_of(goes_left[bins], *slopes, 2.0) == pytest.approx(gain, rel=1e-4, abs=1e-4)
        assert has_gaps or goes_left[EMPTY] == (goes_left[bins].mean() > 0.5)
        beaten, untouched = kernel_split(bins, 7, False, *slopes, 2.0, least_rows, to_beat=gain + 0.01)
        assert (beaten, untouched.any()) == (0, False)


@given(seed=SEEDS, named=st.integers(1, 5), has_gaps=st.booleans(), is_mirrored=st.booleans())
def test_the_split_of_categories_is_the_best_of_all_subsets(seed, named, has_gaps, is_mirrored):
    """Ranking them is exact for categories of one size, one output that matters, and no penalty."""
    rng = np.random.default_rng(seed)
    bins = np.arange(1 - has_gaps, named + 1).repeat(10)
    gradients = rng.normal(size=(named + 1, 1))[bins] + rng.normal(size=(len(bins), 1))
    gradients = np.hstack([0 * gradients, gradients, -gradients]) if is_mirrored else gradients
    slopes = gradients, np.ones_like(gradients)
    subsets = [subset for size in range(named + 1) for subset in combinations(range(1, named + 1), size)]
    gain, goes_left = kernel_split(bins, named + 2, True, *slopes, 1e-9, 1)
    assert gain == pytest.approx(best_split(bins, subsets, *slopes, 1e-9, 1)[0], rel=1e-4, abs=1e-4)
    assert gain_of(goes_left[bins], *slopes, 1e-9) == pytest.approx(gain, rel=1e-4, abs=1e-4)
    assert not goes_left[-1], "new categories go right"


def loss_of(margins, targets, classify):
    """Per row. For numbers it is half the squared error, whose gradient is the error."""
    if not classify:
        return np.square(margins - targets).sum(axis=1) / 2
    if margins.shape[1] == 1:
        margins, targets = np.hstack([0 * margins, margins]), np.hstack([1 - targets, targets])
    return -(targets * np.log(softmax(margins, axis=1))).sum(axis=1)


def slopes_of(margins, targets, weights, classify):
    """The gradients and curvatures, by finite differences."""
    steps = 1e-3 * np.eye(margins.shape[1])
    up, down = (
        np.column_stack([loss_of(margins + sign * step, targets, classify) for step in steps])
        for sign in (1, -1)
    )
    here = loss_of(margins, targets, classify)[:, None]
    return weights[:, None] * (up - down) / 2e-3, weights[:, None] * (up + down - 2 * here) / 1e-6


def outputs_of(sample):
    return sample.targets[:, 1:] if sample.classify and sample.targets.shape[1] == 2 else sample.targets


@given(seed=SEEDS, classes=CLASSES)
def test_the_slopes_are_the_derivatives_of_the_loss_and_only_check_rows_are_scored(seed, classes):
    rng = np.random.default_rng(seed)
    sample = table_of(rng, classes, rows=30)
    targets, weights = np.ascontiguousarray(outputs_of(sample)), sample.sampling.weights
    margins = rng.normal(0, 2, targets.shape)
    slopes = np.empty((30, 2 * targets.shape[1] + 1), np.float32)
    loss = boosting._slopes(margins, targets, weights, 20, sample.classify, slopes)
    expected = np.column_stack([*slopes_of(margins, targets, weights, sample.classify), np.ones(30)])
    assert_allclose(slopes, expected, rtol=1e-4, atol=1e-5)
    losses = weights * loss_of(margins, targets, sample.classify) * (1 if classes else 2)
    assert loss == pytest.approx(losses[20:].sum(), rel=1e-5)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_each_tree_keeps_splitting_the_leaf_that_gains_most(seed, classes):
    sample = table_of(np.random.default_rng(seed), classes, codes=2)
    table, growth, rows = BinnedTable.of(sample.values, sample.n_codes), EXHAUSTIVE._replace(rounds=3), 150
    run = boost(table, sample, np.arange(rows), np.arange(0), growth, seed)
    weights = sample.sampling.weights / sample.sampling.weights.mean()
    margins, importance = np.tile(run.base, (rows, 1)), np.zeros(4)
    assert_allclose(beliefs_of(margins, sample.classify)[0], sample.sampling.mean(sample.targets), atol=0.01)
    penalty = growth.penalty * slopes_of(margins, outputs_of(sample), weights, sample.classify)[1].mean()
    ways = [[[1], [2], [1, 2]] if column >= 2 else cuts(size) for column, size in enumerate(table.sizes)]
    for _ in range(growth.rounds):
        gradients, curvatures = slopes_of(margins, outputs_of(sample), weights, sample.classify)
        leaves = [np.arange(rows)]
        while len(leaves) < growth.leaves:
            options = [
                (*best_split(bins[own], subsets, gradients[own], curvatures[own], penalty, 4), place, column)
                for place, own in enumerate(leaves)
                for column, (bins, subsets) in enumerate(zip(table.bins, ways, strict=True))
            ]
            gain, left, place, column = max(options, key=lambda option: option[0])
            importance[column] += gain
            leaves[place : place + 1] = leaves[place][left], leaves[place][~left]
        for own in leaves:
            margins[own] -= growth.rate * gradients[own].sum(axis=0) / (curvatures[own].sum(axis=0) + penalty)
    found = averaged_forest(table, [run], sample.classify).predict(sample.values)
    assert_allclose(found, beliefs_of(margins, sample.classify), atol=1e-4)
    assert_allclose(run.trees.importance(4), importance, rtol=1e-3)


def bins_of(table, values):
    """Look each value up among the edges: (rows, columns)."""

    def bin_of(value, edges, is_category):
        if np.isnan(value):
            return EMPTY
        return 1 + ([*edges, value].index(value) if is_category else sum(edges < value))

    return np.array([list(map(bin_of, row[table.columns], table.edges, table.is_category)) for row in values])


def margins_on_bins(run, bins):
    margins, trees = np.tile(run.base, (len(bins), 1)), run.trees
    for tree, columns in enumerate(trees.column):
        for row, own in enumerate(bins):
            node = 0
            while columns[node] != LEAF:
                node = trees.first_child[tree, node] + (not trees.goes_left[tree, node, own[columns[node]]])
            margins[row] += trees.values[tree, node]
    return margins


@given(seed=SEEDS, classes=CLASSES, codes=st.sampled_from([1, 2, 5, 30]), width=st.integers(1, 4))
def test_the_averaged_forest_reads_values_as_the_runs_read_bins(seed, classes, codes, width):
    rng = np.random.default_rng(seed)
    sample = table_of(rng, classes, codes=codes)
    table = BinnedTable.of(sample.values, sample.n_codes).only(rng.permutation(4)[:width])
    bins, parts = bins_of(table, sample.values), np.split(rng.permutation(150), 3)
    assert_array_equal(table.bins.T, bins)
    growth = Growth(4, 0.4, 5, columns=3, cut_share=0.5)
    runs = [boost(table, sample, np.setdiff1d(np.arange(150), part), part, growth, seed) for part in parts]
    for run, part in zip(runs, parts, strict=True):
        assert_allclose(run.check_margins, margins_on_bins(run, bins[part]), atol=1e-9)

    # New rows have wider numbers, values on the very edges, unseen categories, and new gaps.
    new = np.column_stack(
        [rng.normal(0, 3, 40), rng.integers(-2, 9, 40) / 2, rng.integers([codes + 2, 3], size=(40, 2))]
    )
    new[rng.random(new.shape) < 0.15] = np.nan
    margins = np.mean([margins_on_bins(run, bins_of(table, new)) for run in runs], axis=0)
    found = averaged_forest(table, runs, sample.classify).predict(new)
    assert_allclose(found, beliefs_of(margins, sample.classify), atol=1e-6)


def test_boosting_keeps_the_round_at_which_the_check_rows_did_best():
    sample = table_of(np.random.default_rng(0), 2)
    table, train, check = BinnedTable.of(sample.values, sample.n_codes), np.arange(60), np.arange(60, 150)
    growth = EXHAUSTIVE._replace(rounds=30, rate=1.0, patience=30, penalty=0.5)
    whole = boost(table, sample, train, check[:0], growth, 0)

    def loss_after(rounds):
        run = whole._replace(trees=boosting.Trees(*(array[:rounds] for array in whole.trees)))
        margins = margins_on_bins(run, table.bins.T[check])
        return sample.sampling.weights[check] @ loss_of(margins, outputs_of(sample)[check], True)

    best = np.argmin([loss_after(rounds) for rounds in range(31)])
    assert 0 < len(boost(table, sample, train, check, growth, 0).trees.column) == best < 30


def test_the_unit_of_a_target_changes_no_tree():
    sample = table_of(np.random.default_rng(0), 0)
    table, everyone = BinnedTable.of(sample.values, sample.n_codes), np.arange(150)

    def predictions(scale, shift):
        moved = Sample(sample.values, scale * sample.targets + shift, sample.n_codes, False, sample.sampling)
        run = boost(table, moved, everyone[:100], everyone[100:], EXHAUSTIVE._replace(rounds=3), 0)
        return (averaged_forest(table, [run], False).predict(sample.values) - shift) / scale

    for scale, shift in [(1e-6, 0), (1e9, 0), (1, 1e7)]:
        assert_allclose(predictions(scale, shift), predictions(1, 0), atol=1e-4)

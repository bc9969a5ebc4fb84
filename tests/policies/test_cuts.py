from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.core.objectives import SquaredError
from askless.core.sample import Sample
from askless.core.schema import Column, Schema
from askless.policies.protocols.cuts import BinnedRows, roundest
from askless.policies.protocols.tree import LEAF, Protocol
from askless.tables.price_lists import build_market

CODES = 5


def gain(cells, targets, passes):
    empty = np.isnan(cells)
    parts = [targets[part] for part in (empty, passes & ~empty, ~passes & ~empty) if part.any()]
    return len(targets) * targets.var() - sum(len(part) * part.var() for part in parts)


@given(st.integers(0, 999))
def test_the_best_cuts_equal_trying_every_test(seed):
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.integers(1, 9, 80), rng.integers(0, CODES, 80)]).astype(float)
    targets = rng.normal(size=80) + (values[:, 0] > 4) + rng.normal(size=CODES)[values[:, 1].astype(int)]
    values[rng.random(values.shape) < 0.1] = np.nan
    sample, rows = Sample(values, targets[:, None], np.array([0, CODES + 1]), False), np.arange(10, 80)
    binned = BinnedRows.of(sample, sample)
    found = binned.best_cuts(rows, SquaredError(), 1, targets.var())

    (numbers, codes), own = values[rows].T, targets[rows]
    subsets = [subset for size in range(1, CODES) for subset in combinations(range(CODES), size)]
    best = [
        max(gain(numbers, own, numbers <= top) for top in range(1, 8)),
        max(gain(codes, own, np.isin(codes, subset)) for subset in subsets),
    ]
    np.testing.assert_allclose(found.gains, best, rtol=0.01)
    for column, cells in enumerate((numbers, codes)):
        passes = np.append(found.yes[column], False)[binned.bins[rows, column]]
        assert gain(cells, own, passes) == pytest.approx(best[column], rel=0.01)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0.0059, 0.0061, 0.006), (61, 68, 65), (-0.3, 0.2, 0), (87, 140, 100), (2.51, 2.52, 2.51)],
)
def test_a_threshold_has_the_fewest_digits(low, high, expected):
    assert roundest(low, high) == expected


@given(st.integers(0, 999), st.integers(1, 4), st.sampled_from([6, 30, 300]))
def test_every_cut_parts_the_values_alike_in_single_precision(seed, decimals, steps):
    rng = np.random.default_rng(seed)
    values = (rng.integers(-steps, steps, (400, 1)) / 10**decimals).round(decimals)
    sample = Sample(values, values + rng.normal(size=(400, 1)), np.array([0]), False)
    (cuts,) = BinnedRows.of(sample, sample).edges
    assert len(cuts) >= min(30, len(np.unique(values)) - 1)
    np.testing.assert_array_equal(values.astype(np.float32).astype(float) <= cuts, values <= cuts)


def test_a_cut_leaves_a_value_only_if_single_precision_holds_that_too_high():
    values = np.array([[0.7], [0.8], [1.2], [1.3], [1.4]])
    sample = Sample(values, values, np.array([0]), False)
    assert BinnedRows.of(sample, sample).edges[0].tolist() == [0.7, 1, 1.25, 1.3]


def test_a_round_orders_nothing_that_only_a_fallback_tests():
    tests = np.array([0, LEAF, 1, LEAF, LEAF, LEAF, 2, LEAF, LEAF, LEAF])
    children, orders = np.full((10, 3), LEAF), tests[:, None] == np.arange(3)
    children[[0, 2, 6]], orders[0] = [[1, 2, 6], [3, 4, 5], [7, 8, 9]], True
    zeros = np.zeros(10)
    tree = Protocol(
        orders, tests, zeros, np.zeros((10, 1), bool), children, zeros[:, None], zeros, zeros, zeros
    )
    trimmed = tree.trimmed(build_market(Schema(tuple(map(Column, "abc")))))
    assert trimmed.orders[0].tolist() == [True, True, False]
    assert trimmed.column.tolist() == [0, LEAF, 1, LEAF, LEAF, LEAF, LEAF]

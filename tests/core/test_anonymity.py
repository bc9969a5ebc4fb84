import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from askless.core.anonymity import cuts_between, outer_bounds, pooled

columns = st.lists(st.integers(-5000, 5000) | st.integers(20, 25), min_size=2).map(
    lambda cells: np.array(cells) / 4
)


def lone(numbers):
    values, counts = np.unique(numbers, return_counts=True)
    return set(values[counts == 1])


@given(columns)
def test_pooling_hides_lone_numbers_and_keeps_the_others_and_the_order(numbers):
    moved, is_shared = pooled(numbers), ~np.isin(numbers, list(lone(numbers)))
    assert not lone(numbers) & set(moved)
    assert (moved == numbers)[is_shared].all()
    assert (np.diff(moved[np.argsort(numbers)]) >= 0).all()


@given(columns)
def test_bounds_hold_every_number_and_are_nobodys_own(numbers):
    low, high = outer_bounds(numbers)
    assert low <= numbers.min() and numbers.max() <= high <= low + 2 * np.ptp(numbers)
    assert {low, high} & lone(numbers) <= set(range(-10, 11))


def test_bounds_are_round_and_near():
    assert outer_bounds(np.array([12345.67, 40000, 250000])) == (10000, 300000)
    assert outer_bounds(np.array([0, 0, 1.0])) == (0, 1)


@given(columns)
def test_moved_cuts_part_the_rows_alike(numbers):
    cuts = numbers[numbers < numbers.max()]
    moved = cuts_between(cuts, numbers)
    assert not set(moved) & set(numbers)
    np.testing.assert_array_equal(numbers[:, None] <= moved, numbers[:, None] <= cuts)

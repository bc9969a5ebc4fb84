from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.models.trees.masked_trees import MaskedTrees
from tests.models.trees.worlds import random_forest, slow_margins

seeds = st.integers(0, 2**32)
VALUES = [np.nan, -1, 0, 0.25, 0.5, 1, 2, 3]


@given(seed=seeds, width=st.integers(1, 3))
def test_margins_equal_a_plain_walk(seed, width):
    rng = np.random.default_rng(seed)
    forest, rows = random_forest(rng, 3, width), rng.choice(VALUES, (70, 4))
    np.testing.assert_allclose(forest.margins(rows), [slow_margins(forest, row) for row in rows])


@given(seed=seeds, subsets=st.sampled_from([0, 1, 5, 64, 65, 200]))
def test_masked_walk_equals_hiding_the_cells(seed, subsets):
    rng = np.random.default_rng(seed)
    forest, rows = random_forest(rng, 3, depth=4), rng.choice(VALUES, (3, 2, 4))
    masks = rng.random((3, subsets, 4)) < rng.choice([0, 0.3, 0.7, 1], (3, 1, 4))
    hidden = np.where(masks[:, None], rows[:, :, None], np.nan)
    expected = forest.margins(hidden.reshape(-1, 4)).reshape(3, 2, subsets, 3)
    margins = MaskedTrees(forest).margins(rows, masks)
    np.testing.assert_allclose(margins.swapaxes(2, 3), expected, atol=1e-6)
    alone = MaskedTrees(forest).margins(rows[1:], masks[1:, -1:])
    np.testing.assert_array_equal(alone, margins[1:, ..., -1:])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("left", lambda left: left * 0),
        ("right", lambda right: right + 1),
        ("right", lambda right: right.astype(float)),
        ("column", lambda column: column * 4),
        ("roots", lambda roots: roots - 1),
        ("outputs", lambda outputs: outputs + 2),
        ("member_starts", lambda starts: starts + 1000),
        ("threshold", lambda threshold: threshold[1:]),
        ("values", np.ravel),
        ("link", str.upper),
    ],
)
def test_damaged_arrays_are_refused(name, damage):
    forest = random_forest(np.random.default_rng(0))
    with pytest.raises(ValueError, match="do not fit"):
        replace(forest, **{name: damage(getattr(forest, name))})


def test_rows_of_another_width_are_refused():
    forest = random_forest(np.random.default_rng(0))
    with pytest.raises(ValueError, match="4 columns, not 3"):
        forest.margins(np.zeros((1, 3)))

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.core.objectives import (
    ErrorCosts,
    LogLoss,
    Regret,
    SphericalLoss,
    SquaredError,
    total_uncertainty,
)

TABLE = np.array([[0.0, 1, 2], [30, 0, 4], [5, 6, 0]])
WITH_MISTAKES = [SphericalLoss(None, 0.4), SphericalLoss(TABLE.sum(1), 0.4)]


@pytest.mark.parametrize(
    "objective",
    [LogLoss(), ErrorCosts(TABLE), ErrorCosts(TABLE).smoothed(), SquaredError(), Regret(), *WITH_MISTAKES],
)
@given(seed=st.integers(0, 999))
def test_the_expected_gain_from_news_is_the_expected_drop_in_uncertainty(objective, seed):
    rng = np.random.default_rng(seed)
    chances, after = rng.dirichlet(np.ones(4)), rng.dirichlet(np.ones(3), 4)
    before = chances @ after
    gain = chances @ (objective.loss(before, after) - objective.loss(after, after))
    assert gain == pytest.approx(
        objective.uncertainty(before) - chances @ objective.uncertainty(after), abs=1e-9
    )
    assert gain >= -1e-12


def test_error_costs_favour_the_rare_costly_class():
    belief = np.array([0.9, 0.1, 0.0])
    assert ErrorCosts(TABLE).answer(belief) == 1
    assert ErrorCosts(TABLE).loss(belief, np.eye(3)).tolist() == [1, 0, 6]


@pytest.mark.parametrize(
    "objective",
    [
        LogLoss(),
        ErrorCosts(TABLE).smoothed(),
        SphericalLoss(),
        SphericalLoss(TABLE.sum(1)),
        SquaredError(),
        *WITH_MISTAKES,
    ],
)
@given(seed=st.integers(0, 999))
def test_the_total_uncertainty_is_each_beliefs_own_times_its_chance(objective, seed):
    rng = np.random.default_rng(seed)
    chances, beliefs = rng.random((2, 5)), rng.dirichlet(np.full(3, 0.2), (2, 5))
    found = total_uncertainty(objective, chances, (chances[..., None] * beliefs).swapaxes(1, 2))
    np.testing.assert_allclose(found, chances * objective.uncertainty(beliefs), atol=1e-10)

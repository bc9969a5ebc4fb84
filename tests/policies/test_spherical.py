import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from askless.core.objectives import LogLoss, SphericalLoss


@given(seed=st.integers(0, 10**6), weighted=st.booleans())
def test_the_true_belief_loses_least(seed, weighted):
    rng = np.random.default_rng(seed)
    objective = SphericalLoss(rng.uniform(0.2, 5, 3) if weighted else None)
    truth, others = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), 20)
    assert (objective.loss(others, truth) > objective.uncertainty(truth)).all()


@pytest.mark.parametrize(("weights", "tie"), [(None, [0.5, 0.5]), (np.array([1.0, 3.0]), [0.75, 0.25])])
def test_equals_log_loss_at_a_tie_and_at_certainty(weights, tie):
    beliefs = np.array([tie, [0.0, 1.0]])
    assert_allclose(SphericalLoss(weights).uncertainty(beliefs), LogLoss(weights).uncertainty(beliefs))

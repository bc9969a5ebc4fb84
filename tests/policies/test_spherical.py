import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from askless.core.objectives import LogLoss, SphericalLoss


@given(seed=st.integers(0, 10**6), weighted=st.booleans(), mistake_share=st.floats(0, 0.9))
def test_the_true_belief_loses_least(seed, weighted, mistake_share):
    rng = np.random.default_rng(seed)
    objective = SphericalLoss(rng.uniform(0.2, 5, 3) if weighted else None, mistake_share)
    truth, others = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), 20)
    assert (objective.loss(others, truth) > objective.uncertainty(truth)).all()


@pytest.mark.parametrize("mistake_share", [0, 0.3, 1])
@pytest.mark.parametrize(("weights", "tie"), [(None, [0.5, 0.5]), (np.array([1.0, 3.0]), [0.75, 0.25])])
def test_equals_log_loss_at_a_tie_and_at_certainty(weights, tie, mistake_share):
    beliefs = np.array([tie, [0.0, 1.0]])
    objective = SphericalLoss(weights, mistake_share)
    assert_allclose(objective.uncertainty(beliefs), LogLoss(weights).uncertainty(beliefs))


def test_the_share_of_mistakes_charges_each_wrong_answer_by_the_weight_of_its_class():
    rng, weights = np.random.default_rng(0), np.array([1.0, 4, 2])
    beliefs, classes = rng.dirichlet(np.ones(3), 50), rng.integers(3, size=50)
    smooth, mixed = (SphericalLoss(weights, share).loss(beliefs, np.eye(3)[classes]) for share in (0, 0.3))
    mistakes = weights[classes] * ((beliefs * weights).argmax(axis=1) != classes)
    assert_allclose(mixed, 0.7 * smooth + 0.3 * 2 * np.log(2) * mistakes)

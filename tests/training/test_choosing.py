import numpy as np
import pytest

from askless.core.sampling import Sampling
from askless.fitted.spending import Curve
from askless.training.choosing import Result, choose

NOISE = np.tile([1.0, -1.0], 50)  # a mean of 0 and a standard error of 0.1


def result(name, loss, objective_loss):
    curve = Curve.of(np.ones(1), np.ones((1, 1)), Sampling())
    return Result(name, curve, loss[None], Sampling(), objective_loss[None])


@pytest.mark.parametrize(
    ("gap", "objective_gap", "winner"),
    [(0.05, 0.15, "simple"), (0.15, 0.0, "best"), (0.05, 0.25, "best"), (-0.01, 0.25, "simple")],
)
def test_a_simple_candidate_wins_if_it_is_best_or_close_on_both_losses(gap, objective_gap, winner):
    results = [result("simple", NOISE + gap, NOISE + objective_gap), result("best", 0 * NOISE, 0 * NOISE)]
    assert choose(results, 1.0).winners[-1] == winner


@pytest.mark.parametrize(("gap", "winner"), [(0.05, "other"), (-0.01, "protocol")])
def test_a_protocol_gets_no_benefit_of_the_doubt(gap, winner):
    results = [result("protocol", NOISE + gap, NOISE + gap), result("other", 0 * NOISE, 0 * NOISE)]
    assert choose(results, 1.0).winners[-1] == winner

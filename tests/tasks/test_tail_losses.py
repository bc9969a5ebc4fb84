"""The loss by which candidates are compared under a sensitivity or a specificity."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.core.sampling import Sampling
from askless.tasks.decision_rule import SENSITIVITY, SPECIFICITY, Requirement, Rule


def tail_losses(chances, ill, measure=SENSITIVITY, share=0.9, weights=None):
    """Two of three classes are findings."""
    beliefs = np.column_stack([1 - chances, chances / 2, chances / 2])
    truth = np.eye(3)[ill * (1 + np.arange(len(ill)) % 2)]
    return Rule((1, 2), requirement=Requirement(measure, share)).tail_losses(
        beliefs, truth, Sampling(weights)
    )


@given(
    seed=st.integers(0, 10**6),
    measure=st.sampled_from([SENSITIVITY, SPECIFICITY]),
    share=st.sampled_from([0.5, 0.83, 0.95]),
    is_weighted=st.booleans(),
)
def test_the_mean_is_the_share_of_the_others_that_pass_the_worst_of_the_owed(
    seed, measure, share, is_weighted
):
    rng = np.random.default_rng(seed)
    ill = rng.permutation(60) < 25
    chances = (0.3 * ill + 0.7 * rng.random(60)).round(1)  # with ties
    weights = rng.uniform(0.2, 3, 60) if is_weighted else np.ones(60)
    owed, scores = (ill, chances) if measure == SENSITIVITY else (~ill, -chances)
    left, total = 1 - share, 0.0
    for case in sorted(np.flatnonzero(owed), key=scores.__getitem__):
        part = min(left, weights[case] / weights[owed].sum())
        total += part * np.average(scores[~owed] >= scores[case], weights=weights[~owed])
        left -= part
    losses = tail_losses(chances, ill, measure, share, weights if is_weighted else None)
    assert np.average(losses, weights=weights) == pytest.approx(total / (1 - share))


def test_a_perfect_ranking_loses_nothing_and_one_answer_for_all_loses_everything():
    ill = np.arange(40) < 10
    assert tail_losses(0.1 + 0.5 * ill, ill).tolist() == [0] * 40
    assert tail_losses(np.full(40, 0.25), ill).tolist() == [1] * 40


@pytest.mark.parametrize("is_ill", [False, True])
def test_rows_of_one_kind_lose_everything(is_ill):
    assert tail_losses(np.linspace(0, 1, 5), np.full(5, is_ill)).tolist() == [1] * 5


def test_the_standard_error_is_about_the_spread_between_samples():
    rng, ill = np.random.default_rng(0), np.arange(2000) < 300
    losses = np.array([tail_losses(0.3 * ill + 0.7 * rng.beta(3, 3, 2000), ill) for _ in range(200)])
    assert Sampling().error(losses).mean() == pytest.approx(losses.mean(axis=1).std(), rel=0.25)

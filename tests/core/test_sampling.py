import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from askless.core.objectives import LogLoss, SquaredError
from askless.core.sampling import Sampling
from askless.tasks.class_scores import AUROC
from askless.tasks.classify import Classify
from askless.tasks.metrics import Cases, Run
from askless.tasks.regress import RMSE, Regress


def mean_of(scores, groups=None, weights=None):
    return Sampling(weights, groups).estimate_mean(scores)


def share_of(hits, groups=None, weights=None):
    return Sampling(weights, groups).estimate_share(hits)


def measure(task, metric, beliefs, truth, weights=None):
    nothing = np.zeros(len(truth))
    cases = Cases(nothing[:, None], truth, Sampling(weights))
    run = Run(nothing, nothing, beliefs, task.choices(beliefs))
    return metric.estimate(task.score(run, truth, cases)[metric], cases.sampling)


def auroc(chances, positive, weights=None):
    task = Classify("y", LogLoss(), ("a", "b"))
    return measure(task, AUROC, np.column_stack([1 - chances, chances]), np.eye(2)[positive], weights)


def test_means_have_students_interval():
    scores = np.random.default_rng(0).normal(size=12)
    found = mean_of(np.append(scores, np.nan))
    assert found[1:] == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval())


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_shares_have_wilsons_interval(hits):
    found = share_of((np.arange(20) < hits) * 1.0)
    assert found[1:] == pytest.approx(stats.binomtest(hits, 20).proportion_ci(method="wilson"), abs=1e-12)


def test_copies_within_a_group_add_no_certainty():
    scores = np.random.default_rng(0).normal(size=30)
    groups = np.repeat(np.arange(30), 10)
    assert mean_of(scores[groups], groups) == pytest.approx(mean_of(scores))
    assert share_of((scores[groups] > 0) * 1.0, groups) == pytest.approx(
        share_of((scores > 0) * 1.0), abs=0.02
    )


def test_what_cannot_be_known_is_none():
    assert mean_of(np.array([2.0])).record("x") == {"x": 2.0, "x_low": None, "x_high": None}
    assert set(share_of(np.array([])).record("x").values()) == {None}
    assert auroc(np.array([0.2, 0.4]), np.array([1, 1])).record("x")["x"] is None


def test_auroc_counts_ties_as_halves():
    rng = np.random.default_rng(0)
    chances, positive = rng.random(200).round(1), rng.integers(0, 2, 200)
    assert auroc(chances, positive).value == pytest.approx(roc_auc_score(positive, chances))
    weights = rng.exponential(size=200)
    expected = roc_auc_score(positive, chances, sample_weight=weights)
    assert auroc(chances, positive, weights).value == pytest.approx(expected)


def test_intervals_of_auroc_and_rmse_cover_95_times_in_100():
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        positive, noise = (rng.random(300) < 0.3).astype(int), rng.normal(size=300)
        area = auroc(stats.norm.cdf(noise + positive), positive)
        error = measure(Regress("y", SquaredError()), RMSE, 2 * noise[:, None], np.zeros((300, 1)))
        covered.append([area.low < stats.norm.cdf(2**-0.5) < area.high, error.low < 2 < error.high])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.025)


@given(st.integers(0, 10_000))
def test_the_error_is_that_of_leaving_out_each_group(seed):
    rng = np.random.default_rng(seed)
    values, weights, groups = rng.normal(size=(2, 30)), rng.exponential(size=30), 7 * rng.integers(6, size=30)
    means = np.array([np.average(values, 1, weights * (groups != group)) for group in np.unique(groups)])
    squares = np.square(means - np.average(values, 1, weights)).sum(axis=0)
    assert Sampling(weights, groups).error(values) == pytest.approx(np.sqrt(squares * (1 - 1 / len(means))))


def test_weighted_intervals_cover_the_population_95_times_in_100():
    """Half of the sample comes from a tenth of the population."""
    rng, covered = np.random.default_rng(0), []
    rare = np.arange(400) < 200
    weights = np.where(rare, 0.2, 1.8)
    for _ in range(800):
        mean = mean_of(rng.normal(5 * rare), weights=weights)
        share = share_of((rng.random(400) < np.where(rare, 0.9, 0.5)) * 1.0, weights=weights)
        covered.append([mean.low < 0.5 < mean.high, share.low < 0.54 < share.high])
    assert np.all((np.mean(covered, axis=0) > 0.93) & (np.mean(covered, axis=0) < 0.995))


def test_a_row_without_weight_counts_for_nothing():
    scores, weights = np.array([1.0, 2, 4, 100]), np.array([1.0, 1, 1, 0])
    assert mean_of(scores, weights=weights) == pytest.approx(mean_of(scores[:3]))


@given(st.integers(0, 10_000), st.integers(1, 60), st.integers(1, 12), st.integers(0, 30))
def test_held_out_rows_leave_groups_whole_and_every_class_in_training(seed, rows, groups, count):
    rng = np.random.default_rng(seed)
    classes, sampling = rng.integers(3, size=rows), Sampling(groups=rng.integers(groups, size=rows))
    train, held = sampling.hold_out(classes, count, rng)
    assert sorted([*train, *held]) == list(range(rows))
    assert not set(sampling.groups[train]) & set(sampling.groups[held])
    assert set(classes[train]) == set(classes)


def test_a_dominant_group_is_not_held_out():
    groups = np.maximum(np.arange(1000), 799)
    for seed in range(20):
        _, held = Sampling(groups=groups).hold_out(np.zeros(1000, int), 100, np.random.default_rng(seed))
        assert 0 < len(held) <= 100

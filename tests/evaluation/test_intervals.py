import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from askless.core.objectives import LogLoss, SquaredError
from askless.evaluation.cases import Cases
from askless.evaluation.intervals import mean_of, share_of
from askless.evaluation.metrics import AUROC, RMSE, Run, estimates
from askless.fitted.task import Task


def measure(task, beliefs, truth):
    nothing = np.zeros(len(truth))
    return estimates(task, Run(nothing, nothing, beliefs), Cases(nothing[:, None], truth))


def auroc(chances, positive):
    task = Task("classify", "y", LogLoss(), ("a", "b"))
    return measure(task, np.column_stack([1 - chances, chances]), np.eye(2)[positive])[AUROC]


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


def test_intervals_of_auroc_and_rmse_cover_95_times_in_100():
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        positive, noise = (rng.random(300) < 0.3).astype(int), rng.normal(size=300)
        area = auroc(stats.norm.cdf(noise + positive), positive)
        error = measure(Task("regress", "y", SquaredError()), 2 * noise[:, None], np.zeros((300, 1)))[RMSE]
        covered.append([area.low < stats.norm.cdf(2**-0.5) < area.high, error.low < 2 < error.high])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.025)

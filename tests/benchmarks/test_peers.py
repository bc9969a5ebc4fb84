from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from askless import Price
from askless.core.sampling import Sampling
from benchmarks import peers
from benchmarks.datasets import Dataset
from benchmarks.peers import adaptive_test, boosting, tree
from benchmarks.peers.problem import Trial
from benchmarks.scoring import paired_gap

PRICES = [
    Price("gate", 1),
    Price("left", 5, group="blood", cost_in_group=3),
    Price("right", 7, group="blood", cost_in_group=5),
    Price("noise", 20),
]
GENERAL = [peer for peer in peers.PEERS if peer != peers.MIRT]


def gated(rows=400):
    """The gate says which of two tests holds the label. They share a fee of 2."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.random((rows + 100, 4)), columns=[price.feature for price in PRICES]).round()
    x["gate"] = rng.random(len(x)) < 0.5
    y = (2 * x.gate + np.where(x.gate, x.right, x.left)).to_numpy(int)
    return Dataset(x[:rows], y[:rows], x[rows:], y[rows:], PRICES)


def summed(rows=300):
    """Six graded answers about one trait, and their sum."""
    rng = np.random.default_rng(0)
    levels = rng.normal(size=(rows + 100, 1)) + rng.normal(0, 0.6, (rows + 100, 6))
    x = pd.DataFrame(np.digitize(levels, [-0.8, 0, 0.8]) + 1).add_prefix("item")
    y = x.sum(axis=1).to_numpy()
    return Dataset(x[:rows], y[:rows], x[rows:], y[rows:], regression=True)


def run(peer, data, **spending):
    return peers.run(peer, *peers.pose(data, "rmse" if data.regression else "accuracy", spending))


def test_a_subset_pays_a_shared_fee_once_and_nothing_for_an_empty_cell():
    data = gated()
    x_test = data.x_test[:3].assign(left=[1, np.nan, np.nan], right=[1, 1, np.nan])
    outcome = run("forward LightGBM", replace(data, x_test=x_test), mean_cost=11)
    assert outcome.setting == "gate, left, right"
    assert outcome.bills.tolist() == [1 + 2 + 3 + 5, 1 + 7, 1]


def test_a_tree_pays_for_its_path():
    data = gated()
    outcome = run("pruned tree", data, mean_cost=8)
    assert outcome.bills.tolist() == np.where(data.x_test.gate, 1 + 7, 1 + 5).tolist()
    assert outcome.beliefs.argmax(axis=1).tolist() == data.y_test.tolist()


def test_a_tree_answers_early_where_it_cannot_pay():
    data = gated()
    problem, rows = peers.pose(data, "accuracy", {})
    asked = tree.Tree(problem, 0.01, np.inf, problem.train).answer(rows, limit=6).asked
    assert problem.bills(rows, asked).tolist() == np.where(data.x_test.gate, 1, 1 + 5).tolist()


@pytest.mark.parametrize(("data", "metric"), [(gated(), "accuracy"), (summed(), "rmse")])
def test_boosting_answers_as_lightgbm_does_from_only_the_cells_that_it_pays_for(data, metric):
    problem, rows = peers.pose(data, metric, {})
    model = boosting.CostEfficient(problem, 0.02, 10, problem.train)
    beliefs, asked = model.answer(rows, np.inf)
    assert 0 < asked.mean() < 1
    scrambled = np.where(asked, rows, rows[::-1])
    assert beliefs == pytest.approx(model.booster.predict(scrambled).reshape(beliefs.shape))


@pytest.mark.parametrize("peer", GENERAL)
def test_no_test_case_goes_over_a_cap(peer):
    assert 0 < run(peer, gated(), max_cost=7).bills.max() <= 7


@pytest.mark.parametrize("peer", GENERAL)
def test_a_peer_keeps_to_the_mean_cost_and_learns_nothing_from_test_rows(peer):
    data = summed()
    alone = run(peer, replace(data, x_test=data.x_train, y_test=None), mean_cost=2.5)
    mixed = run(peer, replace(data, x_test=pd.concat([data.x_train, 5 - data.x_test])), mean_cost=2.5)
    assert 0 < alone.bills.mean() <= 2.5
    assert mixed.beliefs[: len(data.x_train)] == pytest.approx(alone.beliefs)


def test_validation_holds_out_whole_groups():
    problem, _ = peers.pose(replace(gated(), groups=np.arange(400) // 20), "accuracy", {})
    validation = problem.validation(300)
    groups = validation.rows.sampling.groups
    shared = [set(groups[train]) & set(groups[held]) for train, held in validation.folds]
    assert shared == [set()] * 4


@pytest.mark.parametrize(
    ("spending", "chosen"), [({}, "near"), ({"mean_cost": 9}, "best"), ({"mean_cost": 2}, "poor")]
)
def test_the_best_setting_within_a_budget_or_else_the_cheapest_within_noise(spending, chosen):
    trials = [Trial("poor", 0.5, 0.02, 1), Trial("near", 0.31, 0.02, 3), Trial("best", 0.3, 0.02, 9)]
    assert peers.pose(gated(), "accuracy", spending)[0].best(trials).setting == chosen


def test_a_wide_table_is_shortlisted_with_its_prices(monkeypatch):
    monkeypatch.setattr(peers, "MOST_COLUMNS", 3)
    problem, rows = peers.pose(gated(), "accuracy", {})
    assert problem.prices.tolist() == [1, 5, 7]
    assert rows.shape == (100, 3)


def test_peers_are_tuned_by_a_smooth_loss_that_charges_a_mistake_and_no_row_without_bound():
    scorer = peers.pose(gated(), "accuracy", {})[0].scorer
    chances = np.array([1, 0.8, 0.501, 0.499, 1e-3, 1e-9])
    beliefs = np.column_stack([chances, 1 - chances, np.zeros((6, 2))])
    sure, right, wrong, far, further = np.diff(scorer.losses(beliefs, np.eye(4)[[0] * 6], Sampling()))
    assert min(sure, right, far) > 0
    assert wrong > 0.1 > further


def test_a_paired_gap_counts_each_group_once():
    gaps = np.array([1.0, 0, 0, 1, 1])
    copies = paired_gap(gaps.repeat(10), np.zeros(50), Sampling(groups=np.arange(50) // 10))
    assert copies == pytest.approx(paired_gap(gaps, np.zeros(5), Sampling()))
    assert copies[3] == pytest.approx(gaps.std(ddof=1) / 5**0.5)


def test_the_adaptive_test_beats_a_guess_within_its_length():
    if not adaptive_test.has_mirt():
        pytest.skip("needs R and its package mirt")
    data = summed()
    outcome = run(peers.MIRT, data, max_cost=3)
    assert outcome.bills.max() == 3
    assert (outcome.beliefs[:, 0] - data.y_test).std() < 0.4 * data.y_test.std()

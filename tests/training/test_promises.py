"""What a user can count on from a fit, in worlds where the right behaviour is known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessError, Scores
from askless.evaluation.monitoring import Watch

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")

POLICIES = ["auto", "staged", "static", "information", "protocol"]
BUDGETS = {"none": {}, "cap": {"max_cost": 600}, "mean": {"mean_cost": 520}}
PRICES = {"scan": 500, "sign": 1, "noise": 1}


def screening(rows, has_company, seed=0):
    """The scan tells a risk of 2% from one of 30%. In company, a rare and cheap sign means 95%."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(1.0 * (rng.random((rows, 3)) < [0.3, 0.06, 0.5]), columns=list(PRICES))
    risk = np.where(has_company * X.sign, 0.95, np.where(X.scan, 0.3, 0.02))
    return X if has_company else X[["scan"]], np.where(rng.random(rows) < risk, "ill", "well")


@cache
def screener(policy, has_company, scoring, **budget):
    X, y = screening(8000, has_company)
    costs = {name: PRICES[name] for name in X}
    return AcquisitionClassifier(policy, scoring=scoring, costs=costs, effort=0.01, **budget).fit(X, y)


def shares_bought(model, has_company):
    acquired = model.simulate(screening(500, has_company, seed=1)[0]).acquired
    return {name: np.mean([name in case for case in acquired]) for name in PRICES}


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("has_company", [False, True], ids=["alone", "in company"])
@pytest.mark.parametrize("policy", POLICIES)
def test_under_accuracy_a_scan_that_changes_no_answer_is_never_bought(policy, has_company, budget):
    at_the_fit = screener(policy, has_company, "accuracy", **BUDGETS[budget])
    later = screener(policy, has_company, "accuracy").adjust(**BUDGETS[budget])
    for model in (at_the_fit, later):
        shares = shares_bought(model, has_company)
        assert (shares["scan"], shares["sign"]) == (0, has_company)


@pytest.mark.parametrize("has_company", [False, True], ids=["alone", "in company"])
@pytest.mark.parametrize("policy", POLICIES)
def test_by_default_the_same_scan_is_bought_for_the_risk(policy, has_company):
    model = screener(policy, has_company, None)
    assert model.scoring_ == "auroc"
    assert shares_bought(model, has_company)["scan"] > 0.9


def test_a_cap_that_is_set_after_the_fit_is_planned_for():
    """The last column says which pair of twelve bits gives the label by its parity."""
    rng = np.random.default_rng(0)
    bits, pair = rng.integers(2, size=(5000, 12)), rng.integers(3, size=5000)
    y = bits[np.arange(5000), 2 * pair] ^ bits[np.arange(5000), 2 * pair + 1]
    X = np.column_stack([bits, pair])
    model = AcquisitionClassifier(effort=0.05).fit(X[:4000], y[:4000])
    assert model.adjust(max_cost=3).score(X[4000:], y[4000:]) >= 0.97


def test_labels_that_follow_a_rule_are_met_at_its_edges():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(5000, 5))
    y = (X[:, 0] > 2.3) & ((X[:, 1] < 0.9) | (X[:, 2] > 3.1))
    model = AcquisitionClassifier(mean_cost=1.5, effort=0.2).fit(X[:2000], y[:2000])
    assert "protocol" in {score.name for score in model._model.history.scores}
    assert model.score(X[2000:], y[2000:]) >= 0.995


def test_no_protocol_is_tried_on_a_smooth_table():
    X = np.random.default_rng(0).normal(size=(1000, 5))
    model = AcquisitionClassifier(mean_cost=2, effort=0.05).fit(X, X.sum(axis=1) > 0)
    assert "protocol" not in {score.name for score in model._model.history.scores}


class Learner:
    """Notes the rows that each fitted copy learns from and is run on. The first column tells them apart."""

    def __init__(self, copies, learned=None):
        self.copies, self.learned, self.met = copies, learned, set()

    def fitted_to(self, evidence, targets):
        self.copies.append(copy := Learner(self.copies, np.column_stack([evidence.values, targets])))
        return copy

    def score(self, evidence, offer):
        assert self.learned is not None, "only a fitted copy may be run"
        self.met.update(evidence.values[evidence.observed[:, 0], 0].tolist())
        gains = np.tile([0.0, 2.0, 1.0], (len(evidence), 1))
        return Scores(gains - offer.cost_weight[:, None] * offer.prices, gains)


def test_a_users_policy_is_fitted_in_each_fold_and_then_on_all_rows():
    X, copies = np.random.default_rng(0).normal(size=(200, 3)), []
    y = X[:, 1] + X[:, 2]
    model = AcquisitionRegressor(Learner(copies), given=[0], max_cost=1, effort=0.02).fit(X, y)._model
    *of_folds, final = copies
    assert len(of_folds) == model.history.folds > 1
    assert model.policy is final
    assert sorted(final.learned[:, 0]) == sorted(X[:, 0])
    held_out = [copy.met - set(copy.learned[:, 0]) for copy in of_folds]
    assert sorted(row for rows in held_out for row in rows) == sorted(X[:, 0])
    for copy, rows in zip(of_folds, held_out, strict=True):
        assert len(copy.learned) + len(rows) == len(X)
        assert np.corrcoef(copy.learned[:, 1:3].sum(axis=1), copy.learned[:, 3])[0, 1] == pytest.approx(1)


def test_a_users_policy_must_return_the_trained_one():
    class Forgetful(Learner):
        def fitted_to(self, evidence, targets):
            pass

    X = np.random.default_rng(0).normal(size=(40, 3))
    with pytest.raises(AsklessError, match=r"Forgetful\.fitted_to returned a NoneType"):
        AcquisitionRegressor(Forgetful([]), effort=0.01).fit(X, X.sum(axis=1))


def noisy_sum(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8))
    return X, X @ np.linspace(1, 0.2, 8) + 0.7 * rng.normal(size=rows) > 0


@pytest.mark.parametrize("policy", ["auto", "information"])
@pytest.mark.parametrize("rows", [300, 1200])
def test_after_a_small_table_new_cases_meet_the_mean_cost_and_raise_no_alarm(rows, policy):
    estimator = AcquisitionClassifier(policy, mean_cost=3.5, effort=0.05).fit(*noisy_sum(rows, seed=0))
    X, y = noisy_sum(3000, seed=1)

    def alarms(cases):
        watch = Watch(estimator.simulate(cases, y)._assessment, estimator._model.expectation)
        return [alarm.text for alarm in watch.alarms]

    assert 0.85 * 3.5 < estimator.simulate(X).costs.mean() < 1.03 * 3.5
    assert alarms(X) == []
    assert alarms(X + 1)

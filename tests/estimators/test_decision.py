import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import askless
from askless import AcquisitionDecider, AsklessError, AsklessWarning
from tests.treatment_worlds import QUICK, parts, trap, trap_decider

TEST = trap(1000, 1)
RIGHT = np.where(TEST.young, "drug", "rest")


def test_it_picks_rightly_where_the_naive_partial_regression_does_not():
    naive = trap(2500, 0).groupby(["young", "care"]).health.mean()
    assert naive[1, "drug"] < naive[1, "rest"]
    simulation = trap_decider().simulate(*parts(TEST))
    assert set(simulation.acquired) == {("young",)}
    assert (simulation.predictions == RIGHT).all()
    stop = trap_decider().next({"young": 1})
    assert stop.benefits["drug"] - stop.benefits["rest"] == pytest.approx(1, abs=0.25)


def test_the_three_estimates_and_the_baselines():
    simulation = trap_decider().simulate(*parts(TEST))
    found, others = simulation.metrics, {other["baseline"]: other for other in simulation.compare()}
    assert found["value_low"] < -1.5 < found["value_high"]
    assert [found["value_direct"], found["value_ipw"]] == pytest.approx([-1.5, -1.5], abs=0.3)
    assert found["agreement"] == 1 and found["personalising_helps"]
    assert others["single_treatment"]["value_gap_low"] < 0.5 < others["single_treatment"]["value_gap_high"]
    assert trap_decider().score(*parts(TEST)) == found["value"]


@pytest.mark.parametrize("policy", ["auto", "aaco", "learned", "random"])
def test_with_no_real_effect_every_policy_buys_nothing(policy):
    X, y, care = parts(trap(150, 4))
    decider = AcquisitionDecider(policy, effort=0.01, predictor="network", n_jobs=1)
    with pytest.warns(AsklessWarning) as caught:
        decider.fit(X, y - (care == "drug") * (2 * X.young - 1), care)
    assert any("do not show that personalising" in str(warning.message) for warning in caught)
    found = decider.simulate(*parts(TEST[:150])).metrics
    assert found["mean_cost"] == 0 and not found["personalising_helps"]


def test_three_numbered_treatments_with_costs_where_lower_is_better(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(["a", "b"], 2500), "noise": rng.normal(size=2500)})
    dose = rng.choice([0, 5, 10], 2500)
    days = 6 - (dose == 5) * np.where(X.kind == "a", 2, -1) - 3 * (dose == 10) + rng.normal(size=2500)
    decider = AcquisitionDecider(lower_is_better=True, treatment_costs={10: 4, 5: 0.5}, **QUICK)
    clone(decider).fit(X, days, dose, propensity=np.full(2500, 1 / 3)).save(tmp_path / "model")
    loaded = askless.load(tmp_path / "model")
    assert loaded.lower_is_better and loaded.treatment_costs == {0: 0, 5: 0.5, 10: 4}
    assert (loaded.predict(X) == np.where(X.kind == "a", 5, 0)).all()
    simulation = loaded.simulate(X, days, dose)
    assert simulation.metrics["value"] == pytest.approx(5.25, abs=0.1)
    assert simulation.metrics["personalising_helps"]
    assert loaded.score(X, days, dose) == -simulation.metrics["value"]


@pytest.mark.parametrize(
    ("options", "changes", "words"),
    [
        ({"policy": "information"}, {}, "cannot choose treatments"),
        ({"policy": "measures"}, {}, "cannot choose treatments"),
        ({"options": {"teacher": "information"}}, {}, "cannot choose treatments, or teach that"),
        ({"treatment_costs": {"durg": 1}}, {}, "Did you mean 'drug'"),
        ({"treatment_costs": {"drug": -1}}, {}, "zero or more"),
        ({"treatment_costs": [1, 2]}, {}, "map each treatment"),
        ({}, {"treatment": None}, "pass treatment="),
        ({}, {"treatment": ["drug"] * 1000}, "only one treatment"),
        ({}, {"treatment": np.arange(1000) // 2}, "500"),
        ({}, {"propensity": np.zeros(1000)}, "above 0"),
        ({}, {"y": np.ones(1000)}, "same in every row"),
        ({}, {"X": TEST}, "Drop it from X"),
    ],
)
def test_bad_input_is_refused_before_any_training(monkeypatch, options, changes, words):
    monkeypatch.delattr("askless.estimators.base.fit_model")
    arguments = dict(zip(("X", "y", "treatment"), parts(TEST), strict=True))
    with pytest.raises(AsklessError, match=words):
        AcquisitionDecider(**options).fit(**arguments | changes)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TEST[:1], "effective sample is small"),
        (TEST[:40], "effective sample is small"),
        (TEST[TEST.care == "rest"][:150], "No row here was given 'drug'"),
        (TEST[:150].assign(health=TEST.health > 2), "outcome is rare"),
        (TEST[:150].assign(care=TEST.care.where(TEST.index > 4, "wine")), "training never saw .'wine'"),
        (TEST.assign(chance=TEST.chance / 3), "do not fit how often"),
    ],
)
def test_weak_test_rows_are_flagged(table, words):
    with pytest.warns(AsklessWarning) as caught:
        simulation = trap_decider().simulate(*parts(table), propensity=table.chance)
    assert any(pd.Series([str(warning.message) for warning in caught]).str.contains(words))
    assert np.isfinite(simulation.metrics["value"])

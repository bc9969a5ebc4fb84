"""Row weights undo a biased sample, in fitting, in calibration and in evaluation."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, log_loss, mean_squared_error, recall_score, roc_auc_score

from askless import (
    AcquisitionClassifier,
    AcquisitionDecider,
    AcquisitionRegressor,
    AsklessError,
    load,
    write_report,
)
from tests.released.models import command

QUICK = {"predictor": "circuit", "effort": 0.05}
FLAGS = ["--policy", "information", "--predictor", "circuit", "--effort", 0.05]


def patients(rows, seed, ill_share=0.1):
    """A tenth of the population is ill. Return a sample with another share, and weights that undo it."""
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < ill_share
    X = pd.DataFrame(rng.normal(size=(rows, 6)) + 0.9 * ill[:, None], columns=list("abcdef"))
    return X, ill, np.where(ill, 0.1 / ill_share, 0.9 / (1 - ill_share))


POPULATION, ILL, _ = patients(4000, 1)
X, Y, WEIGHTS = patients(4000, 0, ill_share=0.5)


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"effort": 0.05}, 4000),
        ({"policy": "information", **QUICK}, 1500),
        ({"policy": "measures", "effort": 0.05}, 2600),
    ],
)
def test_a_case_control_sample_gives_the_populations_chances_and_mean_cost(settings, rows):
    model = AcquisitionClassifier(**settings, mean_cost=3).fit(
        X[:rows], Y[:rows], sample_weight=WEIGHTS[:rows]
    )
    run = model.simulate(POPULATION[:1500], ILL[:1500])
    assert run.probabilities[:, 1].mean() == pytest.approx(ILL[:1500].mean(), abs=0.025)
    assert 2.4 < run.costs.mean() < 3.15


def test_the_feature_that_matters_to_the_population_is_bought():
    rng = np.random.default_rng(0)
    table, in_town = (
        pd.DataFrame(rng.normal(size=(1500, 2)), columns=["town", "country"]),
        rng.random(1500) < 0.8,
    )
    y, model = (
        np.where(in_town, table.town, table.country),
        AcquisitionRegressor("static", max_cost=1, **QUICK),
    )
    assert model.fit(table, y).next({}).feature == "town"
    assert model.fit(table, y, sample_weight=np.where(in_town, 1, 16)).next({}).feature == "country"


def test_calibration_on_weighted_rows_meets_the_populations_mean():
    model = AcquisitionClassifier("information", **QUICK).fit(POPULATION, ILL)
    weighted, plain = (model.adjust(mean_cost=3, calibrate=X, sample_weight=w) for w in (WEIGHTS, None))
    assert weighted.simulate(POPULATION).costs.mean() == pytest.approx(3, rel=0.06)
    assert plain.simulate(POPULATION).costs.mean() < 2.7


def test_coverage_holds_in_the_population():
    def sample(rows, seed, noisy_share):
        rng = np.random.default_rng(seed)
        noisy, values = rng.random(rows) < noisy_share, rng.normal(size=(rows, 2))
        return values, values[:, 0] + rng.normal(size=rows) * np.where(noisy, 3, 0.3), noisy

    values, y, noisy = sample(10_000, 0, 0.2)
    model = AcquisitionRegressor("static", coverage=0.8, **QUICK).fit(
        values, y, sample_weight=np.where(noisy, 4, 1)
    )
    assert model.simulate(*sample(5000, 1, 0.5)[:2]).metrics["coverage"] == pytest.approx(0.8, abs=0.05)


def test_metrics_are_scikit_learns_weighted_ones(tmp_path):
    model = AcquisitionClassifier("information", mean_cost=3, **QUICK).fit(POPULATION[:600], ILL[:600])
    weights = np.random.default_rng(0).exponential(size=500) * (np.arange(500) % 9 > 0)
    run, y, given = (
        model.simulate(X[:500], Y[:500], sample_weight=weights),
        Y[:500],
        {"sample_weight": weights},
    )
    expected = {
        "accuracy": accuracy_score(y, run.predictions, **given),
        "log_loss": log_loss(y, run.probabilities, **given),
        "auroc": roc_auc_score(y, run.probabilities[:, 1], **given),
        "mean_cost": np.average(run.costs, weights=weights),
    }
    assert {name: run.metrics[name] for name in expected} == pytest.approx(expected)
    assert run.metrics["classes"]["1"]["recall"] == pytest.approx(recall_score(y, run.predictions, **given))
    assert run.compare()[1]["mean_cost"] == pytest.approx(expected["mean_cost"], rel=0.05)
    assert run.by(weights > 0)[1]["accuracy"] == pytest.approx(expected["accuracy"])
    write_report(run, tmp_path / "report.html")
    assert "Means and shares are weighted" in (tmp_path / "report.html").read_text()

    regressor = AcquisitionRegressor("static", **QUICK).fit(X[:300], X.sum(axis=1)[:300])
    run = regressor.simulate(X[:500], y, sample_weight=weights)
    assert run.metrics["rmse"] ** 2 == pytest.approx(mean_squared_error(y, run.predictions, **given))


def test_the_treatment_that_is_best_for_the_population_is_chosen_and_valued():
    """The drug helps a hidden fifth of the population, who are most of the trial, and harms the rest."""
    rng = np.random.default_rng(0)
    responds, drug, table = rng.random(3000) < 0.8, rng.random(3000) < 0.5, rng.normal(size=(3000, 2))
    y, weights = (
        drug * np.where(responds, 1, -1) + responds + rng.normal(size=3000),
        np.where(responds, 1, 16),
    )
    model = AcquisitionDecider("static", **QUICK)
    with pytest.warns(UserWarning, match="seems to be '1'"):
        model.fit(table, y, drug)
    with pytest.warns(UserWarning, match="seems to be '0'"):
        model.fit(table, y, drug, sample_weight=weights)
    assert model.score(table, y, drug, sample_weight=weights) == pytest.approx(0.2, abs=0.12)


def test_only_ratios_matter_and_rows_without_weight_are_left_out(tmp_path):
    def saved(rows, weights):
        AcquisitionClassifier("information", **QUICK).fit(X[:rows], Y[:rows], sample_weight=weights).save(
            tmp_path / "m"
        )
        return load(tmp_path / "m").predict_proba(POPULATION[:50])

    np.testing.assert_allclose(saved(300, WEIGHTS[:300]), saved(300, 1024 * WEIGHTS[:300]))
    np.testing.assert_array_equal(saved(300, None), saved(300, np.full(300, 7.0)))
    np.testing.assert_array_equal(saved(300, None), saved(400, np.arange(400) < 300))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2, -1], "row 2: column 'sample_weight' holds '-1'. Give every row a weight"),
        ([1, None, 1], "row 1: column 'sample_weight' holds ''"),
        ([0, 0, 0], "Every weight in 'sample_weight' is zero"),
        ([1, "heavy", 1], "'heavy', which is not a finite number"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(AsklessError, match=message):
        AcquisitionClassifier().fit(X[:60], Y[:60], sample_weight=weights * 20)


def test_the_command_weighs_as_python_does(tmp_path):
    X[:500].assign(ill=Y[:500], stands_for=WEIGHTS[:500]).to_csv(table := tmp_path / "table.csv", index=False)
    options = ["--target", "ill", "--weight", "stands_for", "--mean-cost", 3, *FLAGS]
    assert "set aside: the weight" in command("fit", table, "-o", tmp_path / "model", *options)
    model = AcquisitionClassifier("information", mean_cost=3, **QUICK).fit(
        X[:500], Y[:500], sample_weight=WEIGHTS[:500]
    )
    expected = model.simulate(X[:500], Y[:500], sample_weight=WEIGHTS[:500]).metrics
    found = json.loads(command("evaluate", tmp_path / "model", table, "--weight", "stands_for", "--json"))
    assert (found["accuracy"], found["mean_cost"]) == pytest.approx(
        (expected["accuracy"], expected["mean_cost"])
    )
    unasked = json.loads(command("evaluate", tmp_path / "model", table, "--json"))
    assert unasked["accuracy"] == found["accuracy"]
    estimated = json.loads(command("estimate", table, *options, "--folds", 2, "--json"))
    assert estimated["accuracy"] == pytest.approx(found["accuracy"], abs=0.04)
    assert estimated["accuracy"] > 0.88


def test_a_model_remembers_that_it_had_weights(tmp_path):
    model = AcquisitionClassifier("information", **QUICK).fit(X[:300], Y[:300], sample_weight=WEIGHTS[:300])
    model.save(tmp_path / "model")
    with pytest.warns(UserWarning, match="The fit had the weight column 'sample_weight'"):
        load(tmp_path / "model").adjust(mean_cost=2, calibrate=X[:300])


def test_a_class_without_weight_is_no_class():
    with pytest.raises(AsklessError, match="only one class"):
        AcquisitionClassifier().fit(X[:60], Y[:60], sample_weight=Y[:60])

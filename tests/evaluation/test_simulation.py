import json

import numpy as np
import pytest
from sklearn import metrics

from askless import AsklessError, AsklessWarning
from tests.evaluation.worlds import cautious_classifier, classifier, clinic, regressor

X, STATE, LEVEL = clinic(300, 1)


def test_metrics_equal_scikit_learns():
    model = classifier()
    simulation = model.simulate(X, STATE)
    found, chances = simulation.metrics, model.predict_proba(X)
    np.testing.assert_array_equal(simulation.predictions, model.predict(X))
    np.testing.assert_array_equal(simulation.probabilities, chances)
    assert found["accuracy"] == pytest.approx(model.score(X, STATE))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(STATE, chances), rel=1e-4)
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(STATE, chances[:, 1]))
    recalls = metrics.recall_score(STATE, simulation.predictions, average=None)
    assert [own["recall"] for own in found["classes"].values()] == pytest.approx(recalls)
    sets = simulation.prediction_sets
    assert found["coverage"] == pytest.approx(
        np.mean([s in held for s, held in zip(STATE, sets, strict=True)])
    )
    assert found["mean_set_size"] == pytest.approx(np.mean([len(held) for held in sets]))


def test_regression_has_errors_and_intervals():
    simulation = regressor().simulate(X, LEVEL)
    found, (low, high) = simulation.metrics, simulation.intervals.T
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(LEVEL, simulation.predictions))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(LEVEL, simulation.predictions))
    assert found["coverage"] == pytest.approx(LEVEL.between(low, high).mean())
    assert simulation.probabilities is simulation.prediction_sets is None


def test_error_costs_are_added_to_the_bill():
    simulation = cautious_classifier().simulate(X, STATE)
    errors = (metrics.confusion_matrix(STATE, simulation.predictions) * [[0, 100], [10, 0]]).sum() / len(X)
    assert errors > 0
    assert simulation.metrics["mean_error_cost"] == pytest.approx(errors)
    assert simulation.metrics["mean_total_cost"] == pytest.approx(errors + simulation.costs.mean())


def test_purchases_are_those_of_live_cases_with_empty_cells():
    model, rows = classifier(), X[:40].copy()
    rows.loc[::2, ["left", "right"]] = np.nan
    with pytest.warns(AsklessWarning, match="Empty cells count as not asked"):
        simulation = model.simulate(rows)
    for case, row in enumerate(rows.to_dict("records")):
        known, asked = {"age": row["age"]}, []
        while (step := model.next(known)).action == "ask":
            known |= {name: row[name] for name in step.columns}
            asked.append(step.feature)
        empty = [name for name in asked if case % 2 == 0 and name in ("left", "right")]
        assert simulation.unavailable[case] == tuple(empty)
        assert simulation.acquired[case] == tuple(name for name in asked if name not in empty)
        assert simulation.costs[case] == pytest.approx(step.cost)
        assert simulation._cases.run.features[case] == len(known) - 1 - len(empty)
    refused, bought = (sum(map(len, lists)) for lists in (simulation.unavailable, simulation.acquired))
    assert model.simulate(rows, as_recorded=True).metrics["unavailable_share"] == refused / (refused + bought)
    assert "accuracy" not in simulation.metrics


def test_odd_labels_are_each_handled_and_reported():
    labels = [None] * 10 + ["odd"] * 5 + [f"{state}." for state in STATE[15:]]
    with pytest.warns(AsklessWarning) as caught:
        found = classifier().simulate(X, labels).metrics
    plain = classifier().simulate(X[15:], STATE[15:]).metrics
    assert len(caught) == 3
    assert (found["n"], found["n_scored"], found["unseen_labels"]) == (300, 290, {"odd": 5})
    assert found["respelled_labels"] == {"ill.": "ill", "well.": "well"}
    for key in ("accuracy", "coverage"):
        assert found[key] == pytest.approx(plain[key] * 285 / 290)
    for key in ("log_loss", "auroc"):
        assert found[key] == pytest.approx(plain[key])


def test_labels_of_another_task_are_refused():
    with pytest.raises(AsklessError, match="the model's classes are 'ill', 'well'"):
        classifier().simulate(X, np.arange(300) % 2)


def test_unseen_categories_are_counted():
    with pytest.warns(AsklessWarning, match="north"):
        found = classifier().simulate(X[:3].assign(ward=["north", "east", "north"])).metrics
    assert found["unseen_categories"] == {"ward": 2}


@pytest.mark.parametrize(("model", "y"), [(classifier, STATE), (regressor, LEVEL)])
def test_a_single_case_gives_strict_json(model, y):
    simulation = model().simulate(X[:1], y[:1])
    found = json.loads(json.dumps([simulation.metrics, simulation.compare()], allow_nan=False))
    assert found[0]["mean_cost_low"] is None


def test_a_breakdown_equals_separate_simulations():
    simulation = classifier().simulate(X, STATE)
    east, _ = simulation.by(X.ward)
    alone = classifier().simulate(X[X.ward == "east"], STATE[X.ward == "east"]).metrics
    assert east.pop("value") == "east"
    metrics = {key: value for key, value in east.items() if not key.startswith("finding_")}
    assert metrics == pytest.approx({key: alone[key] for key in metrics})
    assert [part["n"] for part in simulation.by(np.arange(300.0))] == [75] * 4
    assert [part["value"] for part in simulation.by([None, "east", "East "] * 100)] == ["East", "(empty)"]
    with pytest.raises(AsklessError, match="one value for each"):
        simulation.by([1, 2])

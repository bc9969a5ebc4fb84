"""What a scikit-learn user takes for granted."""

import warnings

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold, cross_validate

import askless
from askless import (
    AcquisitionClassifier,
    AcquisitionDecider,
    AcquisitionRegressor,
    AsklessError,
    AsklessWarning,
)
from tests.clinic import clinic
from tests.released.models import HERE

QUICK = {"predictor": "circuit", "effort": 0.02}
X, RISK = clinic(200)


def test_a_clone_keeps_its_requests_for_metadata():
    groups = np.minimum(np.arange(200), 60)
    with sklearn.config_context(enable_metadata_routing=True):
        model = AcquisitionRegressor("static", **QUICK).set_fit_request(groups=True)
        assert clone(model).get_metadata_routing().fit.requests["groups"] is True
        with pytest.warns(AsklessWarning, match="groups, the largest holds"):
            cross_validate(
                model,
                X,
                RISK,
                cv=KFold(2, shuffle=True, random_state=0),
                params={"groups": groups},
                error_score="raise",
            )


def test_a_clone_of_a_loaded_model_keeps_its_trees(tmp_path):
    table = X.astype({"sex": "category", "postcode": "category"})
    trees = HistGradientBoostingClassifier(max_iter=10).fit(table, RISK > 1)
    AcquisitionClassifier(trees=trees, cost_weight=0, effort=0.02).fit(table, RISK > 1).save(
        tmp_path / "model"
    )
    others, risk = clinic(150, seed=5)
    twin = clone(askless.load(tmp_path / "model")).fit(others[others.columns[::-1]], risk > 1)
    np.testing.assert_allclose(twin.predict_proba(table[:40]), trees.predict_proba(table[:40]), atol=1e-9)


def test_a_clone_of_a_released_model_keeps_its_trees():
    model = askless.load(HERE / "format1" / "xgboost.askless").adjust(cost_weight=0, max_cost=np.inf)
    complete = X.dropna()[:20].to_dict("records")
    twin = clone(model).set_params(effort=0.01).fit(X[:80], (RISK[:80] > 1) * 1)
    assert [twin.next(row).probabilities for row in complete] == [
        model.next(row).probabilities for row in complete
    ]


def test_a_clone_of_a_loaded_model_reads_its_columns_alike(tmp_path):
    table = X.assign(row=np.arange(200))
    model = AcquisitionRegressor("static", categorical=["pregnant"], keep=["row"], **QUICK).fit(table, RISK)
    model.save(tmp_path / "model")
    assert clone(askless.load(tmp_path / "model")).fit(table, RISK)._model.schema == model._model.schema


@pytest.mark.parametrize(
    "settings",
    [
        {"policy": "auto"},
        {"policy": "information", "options": {"lookahead": True}},
        {"policy": "learned", "options": {"training": "planning"}},
    ],
)
def test_the_policy_in_use_can_be_asked_for(settings):
    model = AcquisitionRegressor(**settings, **QUICK, max_cost=3).fit(X[:60], RISK[:60])
    again = AcquisitionRegressor(**settings | {"policy": model.policy_}, **QUICK, max_cost=3).fit(
        X[:60], RISK[:60]
    )
    assert again.policy_ == model.policy_
    assert again.simulate(X).acquired == model.simulate(X).acquired


def test_columns_that_are_set_aside_are_named():
    table = X.assign(patient_id=np.arange(200), unit="mg")
    with pytest.warns(AsklessWarning, match="'patient_id': identifier; 'unit': constant.*keep="):
        model = AcquisitionRegressor("static", **QUICK).fit(table, RISK)
    assert model.set_aside_ == {"patient_id": "identifier", "unit": "constant"}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: AcquisitionRegressor().fit(X[["age"]] * 0, RISK),
        lambda: AcquisitionRegressor("static", **QUICK).fit(X.assign(twin=RISK), RISK),
        lambda: AcquisitionRegressor("static", **QUICK).fit(X, RISK).adjust(max_cost=3, mean_cost=2),
    ],
)
def test_messages_in_python_name_no_flag(mistake):
    with warnings.catch_warnings():
        warnings.simplefilter("error", AsklessWarning)
        with pytest.raises((AsklessError, AsklessWarning)) as raised:
            mistake()
    assert "--" not in str(raised.value)


@pytest.mark.parametrize("kind", [AcquisitionClassifier, AcquisitionRegressor, AcquisitionDecider])
def test_the_docstring_gives_every_parameter(kind):
    named = {
        name.strip()
        for line in kind.__doc__.splitlines()
        if " : " in line
        for name in line.split(" : ")[0].split(",")
    }
    assert named == set(kind().get_params())


def test_boosting_stops_early_on_other_groups_than_it_learns_from(monkeypatch):
    groups, fit, shared = np.arange(200) // 5, HistGradientBoostingClassifier.fit, []

    def watched(self, values, *arguments, X_val, **others):
        shared.append(set(values[:, 0]) & set(X_val[:, 0]))
        return fit(self, values, *arguments, X_val=X_val, **others)

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", watched)
    table = np.column_stack([groups + 0.5, X.scan])
    AcquisitionClassifier("measures", effort=0.02).fit(table, RISK > 1, groups)
    assert shared == [set()] * 5


def test_a_prerequisite_on_a_yes_or_no_column_may_be_written_as_a_number():
    table = X[["scan"]].assign(smoker=np.where(X.age > 50, "yes", "no"))
    costs = [askless.Price("smoker"), askless.Price("scan", requires="smoker=1")]
    model = AcquisitionRegressor("information", costs=costs, cost_weight=0, **QUICK).fit(table, RISK)
    assert [model.next({"smoker": answer}).action for answer in ("yes", "no")] == ["ask", "stop"]

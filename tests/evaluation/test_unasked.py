"""An empty cell of the history was not asked, so live it is bought and billed."""

import json
import warnings
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import askless
from askless import AcquisitionClassifier, AsklessError, AsklessWarning, Price
from askless.evaluation.gaps import Completer
from tests.released.models import command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
PRICES = {"q0": 0.1, "q1": 0.1, "q2": 0.1, "mri": 500}
QUICK = {"policy": "information", "predictor": "circuit", "effort": 0.05}


def world(rows, seed):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.4
    values = rng.normal(size=(rows, 4)) + np.outer(ill, [0.6, 0.6, 0.6, 3])
    return pd.DataFrame(values.round(3), columns=list(PRICES)), pd.Series(ill.astype(int), name="ill")


def without(X, column, share=0.7, mark=np.nan):
    cells = X[column].astype(float if isinstance(mark, float) else object)
    return X.assign(**{column: cells.mask(np.random.default_rng(7).random(len(X)) < share, mark)})


(X, Y), (NEW, TRUTH) = world(2000, seed=0), world(3000, seed=1)


@cache
def fitted(share=0.7, mark=np.nan, **settings):
    model = AcquisitionClassifier(**QUICK, costs=PRICES, **{"mean_cost": 100} | settings)
    return model.fit(without(X, "mri", share, mark), Y)


def live_bill(model):
    """With so dear a test, the bill of 3,000 cases and the fit to 2,000 have an error of about 6 together."""
    return model.simulate(NEW).costs.mean()


@pytest.mark.parametrize(("share", "mark"), [(0.7, np.nan), (0.7, "NA"), (0.09, np.nan)])
def test_the_mean_cost_holds_live(share, mark):
    assert 80 < live_bill(fitted(share, mark)) < 112


@pytest.mark.parametrize("settings", [{"mean_cost": None}, {"mean_cost": 0.2}])
def test_a_mean_cost_that_is_set_later_holds_live(settings):
    assert 80 < live_bill(fitted(0.09, **settings).adjust(mean_cost=100)) < 112


def test_a_mean_cost_holds_live_if_it_is_calibrated_on_rows_with_gaps():
    model = fitted(0.0).adjust(costs=PRICES | {"mri": 400}, mean_cost=100, calibrate=without(X, "mri"))
    assert 90 < model.simulate(X).costs.mean() < 102


def test_a_cheap_gap_matters_if_its_value_would_lead_to_a_dear_purchase():
    prices = [Price("q0", 0.1), Price("q1", 0.1), Price("q2", 0.1), Price("mri", 500, requires="q0>0")]
    model = AcquisitionClassifier(**QUICK, costs=prices, mean_cost=100).fit(without(X, "q0", 0.5), Y)
    assert 70 < live_bill(model) < 108


@pytest.mark.parametrize("real", [{"as_recorded": True}, {"mark": "unavailable"}, {"mark": " ? "}])
def test_real_gaps_are_neither_filled_nor_billed(real):
    with patch.object(Completer, "of", side_effect=AssertionError), warnings.catch_warnings():
        warnings.simplefilter("error")
        model = fitted(**real)
        run = model.simulate(without(NEW, "mri", mark=real.get("mark", np.nan)), TRUTH)
    assert 80 < run.metrics["mean_cost"] == pytest.approx(run.costs.mean())
    assert run.metrics["mean_cost"] < 112
    assert live_bill(model) > 250


def test_marked_cells_stay_unavailable_beside_empty_ones():
    def marked(table):
        return table.assign(mri=table.mri.astype(object).mask(table.index % 2 == 0, "?"))

    model = AcquisitionClassifier(**QUICK, costs=PRICES, mean_cost=100).fit(marked(without(X, "mri", 0.5)), Y)
    assert 80 < model.simulate(marked(NEW)).costs.mean() < 110


@pytest.mark.parametrize(("column", "share"), [("q0", 0.1), ("mri", 0.02)])
def test_gaps_that_leave_the_bill_alone_change_nothing(column, share):
    model = AcquisitionClassifier(**QUICK, costs=PRICES, mean_cost=100)
    rows = without(NEW, column, share)
    with patch.object(Completer, "of", side_effect=AssertionError):
        runs = [
            model.set_params(as_recorded=way).fit(without(X, column, share), Y).simulate(rows, TRUTH)
            for way in (False, True)
        ]
    assert np.array_equal(runs[0].probabilities, runs[1].probabilities)
    assert runs[0].metrics["mean_cost"] == runs[1].metrics["mean_cost"]


def test_a_gap_behind_an_unmet_prerequisite_is_as_it_should_be():
    prices = [Price("q0", 0.1), Price("q1", 0.1), Price("q2", 0.1), Price("mri", 500, requires="q0>0.5")]
    rows = X.assign(mri=X.mri.where(X.q0 > 0.5))
    with patch.object(Completer, "of", side_effect=AssertionError):
        run = AcquisitionClassifier(**QUICK, costs=prices, mean_cost=100).fit(rows, Y).simulate(rows)
    assert 80 < run.metrics["mean_cost"] < 108


def test_evaluate_leads_with_the_live_bill_and_tells_single_cases_as_recorded(tmp_path):
    fitted().save(model := tmp_path / "model")
    rows = without(NEW[:600], "mri")
    rows.assign(ill=TRUTH).to_csv(test := tmp_path / "test.csv", index=False)
    live = fitted().simulate(NEW[:600]).costs.mean()
    figures = json.loads(
        command("evaluate", model, test, "--json", "--cases", cases := tmp_path / "cases.csv")
    )
    assert figures["mean_cost"] == pytest.approx(live, rel=0.05)
    recorded = json.loads(command("evaluate", model, test, "--json", "--as-recorded"))["mean_cost"]
    assert recorded == pytest.approx(0.3 * live, rel=0.35)
    assert pd.read_csv(cases).cost.mean() == pytest.approx(recorded)
    assert list(pd.read_csv(cases).prediction) == list(fitted().predict(rows))


@pytest.mark.parametrize("rows", [30, 200])
def test_a_test_that_never_has_the_dear_feature_still_bills_it(rows):
    with pytest.warns(AsklessWarning, match="'mri' was almost never recorded"):
        figures = fitted().simulate(NEW[:rows].assign(mri=np.nan), TRUTH[:rows]).metrics
    assert figures["mean_cost"] == pytest.approx(fitted().simulate(NEW[:rows]).costs.mean(), rel=0.1)


def test_a_few_rows_are_tested_as_recorded_and_the_full_bill_is_named():
    live = fitted().simulate(NEW[:20]).costs.mean()
    with pytest.warns(AsklessWarning, match=f"would have cost {live:.2f}"):
        assert fitted().simulate(NEW[:20].assign(mri=np.nan)).metrics["mean_cost"] < 1


def test_a_stored_model_remembers_that_gaps_are_real(tmp_path):
    without(X[:400], "mri").assign(ill=Y).to_csv(train := tmp_path / "train.csv", index=False)
    quick = ["--policy", "static", "--predictor", "circuit", "--effort", 0.02]
    command("fit", train, "--target", "ill", "--as-recorded", *quick, "-o", model := tmp_path / "model")
    assert askless.load(model).get_params()["as_recorded"]
    assert "imputed_share" not in json.loads(command("evaluate", model, train, "--json"))


def test_the_two_readings_exclude_each_other():
    with pytest.raises(AsklessError, match="opposites"):
        fitted(as_live=True, as_recorded=True)
    with pytest.raises(AsklessError, match="opposites"):
        fitted().simulate(NEW, as_live=True, as_recorded=True)

"""A requirement governs the cases for which tests are unavailable."""

import csv
import io
import sqlite3
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import askless
from askless import AcquisitionClassifier, AsklessWarning
from tests.released.models import command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
PRICES = {"screen": 2, "confirm": 5, "hint": 1}
OUTAGES = [names for size in range(4) for names in combinations(PRICES, size)]
AIMS = {
    "sensitivity": {"positive": "ill", "sensitivity": 0.9},
    "specificity": {"positive": "well", "specificity": 0.9},
}
"""Two ways to say that nine in ten of the ill must be called ill."""


def world(rows, seed):
    """A positive screen means a risk of about 60%, and with the second test it is all but certain."""
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.15
    chances = np.where(ill[:, None], [0.99, 0.99, 0.7], [0.12, 0.02, 0.3])
    X = pd.DataFrame(1.0 * (rng.random((rows, 3)) < chances), columns=list(PRICES))
    return X, np.where(ill, "ill", "well")


@cache
def fitted(policy, aim="sensitivity", seed=0):
    settings = {"costs": PRICES, "mean_cost": 4, "effort": 0.02, "random_state": seed}
    return AcquisitionClassifier(policy, **AIMS[aim], **settings).fit(*world(3000, seed))


def share_called_ill(model, outage, truth):
    X, y = world(6000, seed=1000)
    return np.mean(model.predict(X[y == truth].assign(**dict.fromkeys(outage, np.nan))) == "ill")


@pytest.mark.parametrize("aim", AIMS)
@pytest.mark.parametrize("policy", ["protocol", "auto", "static"])
def test_the_share_holds_whatever_is_unavailable(policy, aim):
    model = fitted(policy, aim)
    assert min(share_called_ill(model, outage, "ill") for outage in OUTAGES) >= 0.9
    assert model.acquire(lambda _: None).prediction == model.next({}).prediction == "ill"
    # A fixed subset cannot afford the second test.
    assert share_called_ill(model, (), "well") < (0.15 if policy == "static" else 0.05)


@pytest.mark.parametrize("policy", ["protocol", "auto"])
def test_what_is_left_still_clears_a_case_if_it_can(policy):
    assert share_called_ill(fitted(policy), ["confirm"], "well") < 0.2


@pytest.mark.thorough
@pytest.mark.parametrize("policy", ["protocol", "auto"])
def test_over_repeated_fits_no_outage_breaks_the_promise(policy):
    models = [fitted(policy, seed=seed) for seed in range(10)]
    kept = [[share_called_ill(model, outage, "ill") >= 0.9 for outage in OUTAGES] for model in models]
    assert np.mean(kept, axis=0).min() >= 0.9


@pytest.mark.parametrize("policy", ["protocol", "auto"])
def test_a_stored_model_gives_the_same_answers_in_every_use(policy, tmp_path):
    fitted(policy).save(path := tmp_path / "model")
    model = askless.load(path)
    X = pd.MultiIndex.from_product([[0, 1, np.nan]] * 3, names=list(PRICES)).to_frame(index=False)
    answers = [model.acquire(case.get).prediction for case in X.to_dict("records")]
    assert answers == list(model.predict(X)) == list(model.simulate(X).predictions)
    assert answers == list(fitted(policy).predict(X))
    X.to_csv(cases := tmp_path / "cases.csv", index=False, na_rep="unavailable")
    steps = list(csv.DictReader(io.StringIO(command("next", path, cases))))
    assert {step["prediction"] for step in steps} == {"ill", "well"}
    assert steps[-1]["prediction"] == "ill"
    if policy == "protocol":
        lacking = [";".join(X.columns[row]) for row in X.isna().to_numpy()]
        X.assign(askless_unavailable=lacking).to_sql("cases", database := sqlite3.connect(":memory:"))
        rows = pd.read_sql(model.export(format="sql"), database).sort_values("index")
        database.close()
        assert list(rows.prediction) == [step["prediction"] for step in steps] == answers


@pytest.mark.parametrize("policy", ["protocol", "auto"])
@pytest.mark.parametrize("cap", [0, 2])
def test_a_later_cap_that_takes_tests_away_does_not_clear_the_ill(policy, cap):
    with pytest.warns(AsklessWarning, match="cautious threshold"):
        model = fitted(policy).adjust(max_cost=cap)
    assert share_called_ill(model, (), "ill") >= 0.9


def test_the_thyroid_protocol_clears_no_more_ill_patients_without_a_test(real_data):
    train, test = (pd.read_csv(real_data / "thyroid" / f"{part}.csv") for part in ("train", "test"))
    model = AcquisitionClassifier(
        "protocol", costs=real_data / "thyroid" / "costs.csv", positive=[1, 2], sensitivity=0.95, effort=0.1
    ).fit(train.drop(columns=["FTI", "class"]), train["class"])
    ill = test[test["class"] < 3].drop(columns=["FTI", "class"])
    for outage in (["TT4"], ["TSH"], ["TSH", "TT4"], list(ill)):
        assert np.mean(model.predict(ill.assign(**dict.fromkeys(outage, np.nan))) < 3) >= 0.95

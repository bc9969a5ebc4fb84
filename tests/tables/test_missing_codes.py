import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless import AcquisitionRegressor, AsklessError, AsklessWarning, load
from askless.tables.missing_codes import find_codes
from askless.tables.reading import read_table
from askless.tables.table import as_table
from tests.released.models import command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
RNG, ROWS = np.random.default_rng(0), 1000
BMI, AGE = RNG.normal(27, 4, ROWS).round(1), RNG.integers(18, 66, ROWS)
INCOME, LIKERT = RNG.lognormal(10.5, 0.6, ROWS).round(), RNG.integers(1, 6, ROWS)


def spiked(cells, *values, count=50):
    return np.append(cells, np.repeat(values, count))


def codes_in(cells, **options):
    return [float(code) for code in find_codes(as_table({"x": cells}), **options).get("x", [])]


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        (BMI, [-99]),
        (BMI, [99.9]),
        (BMI, [-999, -9, 888, 9999]),
        (np.append(BMI, [270, 2500]), [999]),
        (BMI - 27, [-99]),
        (AGE, [-1]),
        (AGE, [97, 98, 99]),
        (INCOME, [-9, -8, 9_999_999]),
        (LIKERT, [8, 9]),
        (LIKERT % 2, [-9, 9]),
        (np.array([0.5, 1, 2.5])[LIKERT % 3], [999]),
    ],
)
def test_codes_are_found(cells, codes):
    assert codes_in(spiked(cells, *codes)) == codes


@pytest.mark.parametrize(
    "cells",
    [
        spiked(BMI + 100, 0),
        np.minimum(INCOME, 99_999),
        np.minimum(INCOME, 50_000),
        np.clip(RNG.normal(0.6, 0.6, ROWS), -1, 1),
        np.minimum(RNG.integers(18, 110, ROWS), 99),
        RNG.integers(1, 10, ROWS),
        LIKERT - 2,
        2 * LIKERT - 6,
        np.array([-4, -2, 2, 4, 4])[LIKERT - 1],
        np.array([-100, 0, 1, 1, 2])[LIKERT - 1],
        spiked(np.where(RNG.random(ROWS) < 0.9, 0, INCOME / 5), 99_999, count=5),
        np.array([3, 4, 5, 6, 8])[LIKERT - 1],
        np.array([0, 1, 3, 9, 9])[LIKERT - 1],
        np.array([9.99, 19.99, 29.99, 39.99, 99.99])[LIKERT - 1],
    ],
)
def test_zeros_caps_and_steps_stay_values(cells):
    assert codes_in(cells) == []


@given(st.integers(0, 10_000), st.sampled_from(["normal", "lognormal", "exponential", "poisson"]))
def test_plain_draws_hold_no_code(seed, kind):
    rng = np.random.default_rng(seed)
    cells = getattr(rng, kind)(size=rng.integers(50, 2000)) * rng.choice([1, 3, 10, 100])
    assert codes_in(cells.round()) == []


def test_an_odd_number_far_out_stops_the_fit_unless_the_column_is_kept():
    X = pd.DataFrame({"bmi": spiked(BMI, 500)})
    y = np.arange(len(X)) % 7
    with pytest.raises(AsklessError, match=r"column 'bmi' holds '500', as do 49 more rows.*keep="):
        AcquisitionRegressor().fit(X, y)
    model = AcquisitionRegressor("static", keep=["bmi"], predictor="circuit", effort=0.01).fit(X, y)
    assert model._model.schema.columns[0].high == 500


def test_classes_may_be_numbered_with_any_digit():
    assert codes_in(spiked(LIKERT % 2, 9, 999), are_classes=True) == [999]


def test_codes_in_the_target_and_a_feature_are_missing_in_fit_test_and_live(tmp_path):
    rng = np.random.default_rng(1)
    pressure = (60 + 2.5 * BMI + rng.normal(0, 3, ROWS)).round()
    table = pd.DataFrame({"bmi": BMI, "age": AGE, "bp": pressure})
    table.loc[::20, "bp"], table.loc[1::20, "bmi"] = 999, -99
    table.to_csv(train := tmp_path / "train.csv", index=False)
    table[:15].rename(columns={"bp": "sbp"}).to_csv(test := tmp_path / "test.csv", index=False)
    quick = ["--policy", "static", "--max-cost", 2, "--effort", 0.02]
    command("fit", train, "--target", "bp", *quick, "-o", path := tmp_path / "m.askless")
    model = load(path)
    assert model.next({"bmi": 27, "age": 40}).prediction == pytest.approx(127.5, abs=2)
    assert model.next({"bmi": -99, "age": 40}) == model.next({"bmi": None, "age": 40})
    found = json.loads(command("evaluate", path, test, "--target", "sbp", "--json"))
    assert found["n_scored"] == 14 and found["rmse"] < 10


def test_python_is_told_and_can_keep_a_targets_value():
    X, y = pd.DataFrame({"age": spiked(AGE, 40)}), pd.Series(spiked(BMI, 999), name="bmi")
    model = AcquisitionRegressor("static", predictor="circuit", effort=0.01, max_cost=0)
    with pytest.warns(AsklessWarning, match="'bmi' holds 999 in 50 rows"):
        assert model.fit(X, y).predict(X[:1]) == pytest.approx(27, abs=1)
    assert model.set_params(keep=["bmi"]).fit(X, y).predict(X[:1]) > 50


@pytest.mark.parametrize(
    "name", ["adult/test.csv.gz", "bank/test.parquet", "pima/data.csv", "spam/test.csv.gz"]
)
def test_real_tables_lose_no_value(name, real_data):
    assert find_codes(read_table(real_data / name)) == {}

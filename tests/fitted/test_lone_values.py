"""A model file holds nothing that belongs to one training row alone."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessWarning, Price
from askless.tables.questions import _labels

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
QUICK = {"predictor": "circuit", "effort": 0.01}


def people(rows):
    rng = np.random.default_rng(rows)
    X = pd.DataFrame({"income": rng.lognormal(13, 0.5, rows).round(2), "age": rng.integers(20, 60, rows)})
    X["debt"] = np.where(np.arange(rows) % 3, 0, rng.lognormal(12, 1, rows).round(2))
    X["grant"] = np.append([31415.92, 27182.81], rng.choice([0, 500], rows - 2))
    X["bonus"] = np.append(161803.39, np.full(rows - 1, np.nan))
    X["doctor"] = ["Quentin Quill", *rng.choice(["north", "south"], rows - 1)]
    X["aid_other"] = ["Quill's aunt"] + [""] * (rows - 1)
    X["aid_stick"] = rng.choice(["stick", ""], rows)
    spending = X.income + X.debt + 2e5 * (X.doctor == "north") + rng.normal(0, 1e5, rows)
    return X, spending.round(2)


def contents(path):
    """Every number of a model file, and all its text."""
    with zipfile.ZipFile(path) as archive:
        text = archive.read("manifest.json").decode()
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if ".npy" in name]
    written = np.array(re.findall(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", text), dtype=float)
    return [written, *(array.ravel() for array in arrays if array.dtype.kind == "f")], text


@pytest.mark.parametrize(
    ("is_number", "rows", "settings"),
    [
        (False, 200, {}),
        (True, 200, {}),
        (True, 1200, {"policy": "information", "predictor": "trees", "coverage": 0.9}),
        (False, 600, {"policy": "measures"}),
        (True, 200, {"policy": "protocol"}),
    ],
)
def test_no_number_or_text_of_one_row_is_stored(is_number, rows, settings, tmp_path):
    X, spending = people(rows)
    kind = AcquisitionRegressor if is_number else AcquisitionClassifier
    model = kind(mean_cost=2, effort=0.02, keep=["bonus"], **settings)
    model.fit(X, spending if is_number else spending > spending.median()).save(tmp_path / "model")
    arrays, text = contents(tmp_path / "model")
    values, counts = np.unique(
        np.append(X[["income", "debt", "grant", "bonus"]], spending), return_counts=True
    )
    lone = values[counts == 1]
    for array in arrays:
        own = lone.astype(array.dtype)
        near = np.concatenate([own, np.nextafter(own, -np.inf), np.nextafter(own, np.inf)])
        assert np.intersect1d(array, near).tolist() == []
    assert "Quill" not in text and "north" in text


def test_a_category_of_one_row_is_other_unless_the_price_list_names_it():
    X, spending = people(100)
    X = X[["doctor", "income"]]
    model = AcquisitionRegressor("static", **QUICK).fit(X, spending)
    assert model.next({"doctor": "Quentin Quill"}) == model.next({"doctor": "someone new"})
    assert _labels("north=N;Quentin Quill=Q", model._model.schema.columns[0]) == {0: "N"}
    prices = [Price("doctor"), Price("income", requires="doctor=Quentin Quill")]
    model.set_params(costs=prices).fit(X, spending)
    assert "Quentin Quill" in model._model.schema.columns[0].levels


def test_the_fit_says_when_the_model_holds_rows_or_names():
    X, spending = people(100)
    with pytest.warns(AsklessWarning, match="holds training rows"):
        AcquisitionRegressor("aaco", **QUICK).fit(X[["income", "age"]], spending)
    named = X[["income"]].assign(name=[f"person {n}" for n in range(100)])
    with pytest.warns(AsklessWarning, match="categories of 'name' that only one row has"):
        AcquisitionRegressor("static", keep=["name"], **QUICK).fit(named, spending)

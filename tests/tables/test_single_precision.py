import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier

from askless import AcquisitionClassifier
from askless.core.schema import Column
from askless.tables.encoding import encode_value
from askless.tables.price_lists import as_prices
from askless.tables.reading import read_table
from askless.tables.table import as_table

DECIMALS = [1.2, 0.7, -36.6, 12345.6, 1e-7, 3.0, np.nan]
SINGLES = np.float32(DECIMALS)
FRAME = pd.DataFrame({"x0": SINGLES})


@pytest.mark.parametrize(
    "data",
    [
        SINGLES[:, None],
        SINGLES[:, None].tolist(),
        {"x0": SINGLES},
        FRAME,
        FRAME.astype("Float32"),
        FRAME.astype(float),
        FRAME.astype("category"),
        FRAME.to_dict("records"),
        pl.DataFrame({"x0": SINGLES}),
        pa.table({"x0": SINGLES}),
    ],
)
def test_frames_and_arrays_give_the_decimals(data):
    table = as_table(data)
    np.testing.assert_array_equal(table.numbers("x0"), DECIMALS)
    assert table.text("x0")[:2] == ["1.2", "0.7"]


@pytest.mark.parametrize("name", ["a.parquet", "a.dta", "a.csv"])
def test_files_give_the_decimals(name, tmp_path):
    writers = {"a.parquet": FRAME.to_parquet, "a.dta": FRAME.to_stata, "a.csv": FRAME.astype(float).to_csv}
    writers[name](tmp_path / name)
    np.testing.assert_array_equal(read_table(tmp_path / name).numbers("x0")[:6], DECIMALS[:6])


def test_half_precision_and_prices_too():
    assert as_table(np.float16([[1.2]])).numbers("x0") == [1.2]
    assert as_prices(SINGLES[:2], ["a", "b"])[0].cost == 1.2


@given(st.integers(-999_999, 999_999), st.integers(0, 12))
def test_six_digits_survive_in_a_column_and_live(digits, places):
    decimal = float(f"{digits}e-{places}")
    single = np.float32(decimal)
    assert set(as_table(np.full((1000, 1), single)).numbers("x0")) == {decimal}
    assert encode_value(single, Column("x")) == encode_value(float(single), Column("x")) == decimal


def test_doubles_keep_every_digit():
    doubles = [2000000.25, 1234567936.0, 0.00390625, *np.random.default_rng(0).normal(size=2000)]
    assert as_table({"x": doubles}).numbers("x").tolist() == doubles


def test_a_typed_value_gets_the_answer_of_its_rows():
    creat = np.random.default_rng(0).integers(5, 21, 400) / 10
    model = AcquisitionClassifier("protocol", effort=0.02, max_cost=1)
    model.fit(pd.DataFrame({"creat": np.float32(creat)}), np.where(creat >= 1.2, "high", "low"))
    answers = [model.next({"creat": value}).prediction for value in (1.1, 1.2, np.float32(1.2))]
    assert answers == ["low", "high", "high"]


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
def test_trees_that_cut_exactly_at_singles_keep_their_answers():
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal(size=(3000, 2)).round(2))
    y = X.sum(axis=1) + rng.normal(size=len(X)) > 0
    trees = HistGradientBoostingClassifier(max_iter=10).fit(X, y)
    model = AcquisitionClassifier("static", trees=trees, given=["x0", "x1"], effort=0.02).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), trees.predict_proba(X), atol=1e-6)

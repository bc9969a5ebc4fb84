import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from askless.core.errors import AsklessError
from askless.tables.table import as_table

DATA = {
    "n": [1, None, 3],
    "id": [2**60 + 1, None, 7],
    "word": ["007", None, "b"],
    "flag": [True, None, False],
    "day": [datetime.datetime(2024, 1, 2), None, datetime.datetime(2024, 1, 2, 3, 4)],
}


def nullable(data):
    return pd.DataFrame({name: pd.array(cells) for name, cells in data.items()})


def records(data):
    return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]


@pytest.mark.parametrize("make", [nullable, pl.DataFrame, pl.LazyFrame, pa.table, records, dict])
def test_every_kind_of_frame_gives_the_same_cells(make):
    table = as_table(make(DATA))
    assert_array_equal([table.numbers("n"), table.numbers("flag")], [[1, np.nan, 3], [1, np.nan, 0]])
    assert table.text("id") == [str(2**60 + 1), "", "7"]
    assert table.text("word") == ["007", "", "b"]
    assert table.text("day") == ["2024-01-02", "", "2024-01-02 03:04:00"]


@pytest.mark.parametrize("make", [list, lambda rows: np.array(rows, dtype=object), pd.DataFrame])
def test_rows_without_names(make):
    table = as_table(make([[1.5, "a"], [None, "b"]]))
    assert (table.names, table.named, table.text("x1")) == (("x0", "x1"), False, ["a", "b"])
    assert_array_equal(table.numbers("x0"), [1.5, np.nan])


def test_names_need_not_be_strings():
    assert as_table(pd.DataFrame({2020: [1], ("a", "b"): [2]})).names == ("2020", "a b")


def test_masked_cells_are_missing():
    assert_array_equal(as_table(np.ma.masked_equal([[1], [9]], 9)).numbers("x0"), [1, np.nan])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (sparse.eye(2), "sparse"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (None, "2D"),
        (np.ones((0, 2)), r"0 sample\(s\)"),
        (np.ones((2, 0)), r"0 feature\(s\) \(shape=\(2, 0\)\) while a minimum of 1 is required"),
        ([[1.0], [np.inf]], "row 1.*infinity"),
        ([[1, 2], [3]], "differ in length"),
        (np.array([[{}, 1]]), "must be a string or a number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(AsklessError, match=message):
        as_table(data)


def test_finding_names():
    table = as_table([{"Blood Pressure": 1, "t": 2, "T": 3, "Q1_1": 4}])
    assert table.find(" blood_pressure", "--target") == "Blood Pressure"
    assert (table.find("T", ""), table.has("q1.1"), table.has("Q11")) == ("T", True, False)
    with pytest.raises(AsklessError, match=r"--target names.*Did you mean 'Blood Pressure'"):
        table.find("blod pressure", "--target")


def test_take_and_drop_keep_the_row_numbers_of_messages():
    table = as_table([{"a": 1, "b": "2"}, {"a": 3, "b": "4"}, {"a": 5, "b": "<5"}])
    part = table.take(np.array([False, True, True])).drop(["A"])
    assert (part.names, part.text("b"), len(table.take([]))) == (("b",), ["4", "<5"], 0)
    with pytest.raises(AsklessError, match="row 2: column 'b' holds '<5'"):
        part.numbers("b")

import numpy as np
import pandas as pd
import pytest

from askless.core.errors import AsklessError
from askless.core.schema import Column
from askless.tables.columns import MOST_LEVELS, describe, infer_schema
from askless.tables.table import as_table

pytestmark = pytest.mark.filterwarnings("error::askless.core.errors.AsklessWarning")

N = 120
RANDOM = np.random.default_rng(0)
INCOMES = RANDOM.choice(100_000, N, replace=False)


def infer(name, cells, **options):
    return infer_schema(as_table(pd.DataFrame({name: cells})), **options)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("a", np.arange(N), "identifier"),
        ("a", RANDOM.permutation(N), "identifier"),
        ("PatientID", INCOMES, "identifier"),
        ("a", [f"P{i}" for i in range(N)], "identifier"),
        ("ticket", [f"PC {i}" if i % 3 == 0 else str(i * 77) for i in range(N)], "identifier"),
        ("a", [f"seen on ward {i} today" for i in range(N)], "free text"),
        ("a", pd.date_range("2024-01-01", periods=N, freq="7h"), "date"),
        ("a", ["01/02/2024", "3.4.24", "5 March 2024"], "date"),
        ("visit date", [45316, 45320, 45316], "date"),
        ("a", [1, None, 1], "constant"),
        ("a", ["x", " x", "?"], "constant"),
        ("a", ["", "NA", None], "empty"),
    ],
)
def test_what_is_set_aside_unless_kept(name, cells, reason):
    assert infer(name, cells).set_aside == {name: reason}
    assert infer(name, cells, categorical=[name]).names == (name,)


@pytest.mark.parametrize("cells", [RANDOM.normal(size=N), INCOMES, np.sort(INCOMES)])
def test_distinct_measurements_are_features(cells):
    assert infer("paid to date", cells).names == ("paid to date",)


def test_arrays_lose_only_constant_and_empty_columns():
    schema = infer_schema(as_table(np.c_[np.arange(N), np.ones(N), np.full(N, np.nan)]))
    assert describe(schema) == [
        ("x0", "whole numbers from 0 to 119"),
        ("x1", "set aside: constant"),
        ("x2", "set aside: empty"),
    ]


def test_a_numeric_column():
    assert infer("a", ["3", "?", "2.0", "None"]).columns == (Column("a", None, 2, 3, True, (2, 3)),)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Male", " Male ", "female", "NA", "?"], ("female", "Male")),
        (["US", "GB", "NA", "DE", ""], ("DE", "GB", "NA", "US")),
        (["none", "mild", "n/a"], ("mild", "none")),
        ([True, False], ("False", "True")),
        (pd.Categorical([10.0, 9.0, None]), ("9", "10")),
        (["6 months", "2 years"] * 5, ("2 years", "6 months")),
    ],
)
def test_levels(cells, levels):
    assert infer("a", cells).columns[0].levels == levels


@pytest.mark.parametrize(
    "cells",
    [
        ["haemolysed", *map(str, INCOMES)],
        ["12 mg", *map(str, INCOMES)],
        ["refused"] * 2 * N + list(map(str, INCOMES)),
        ["inf", "1.5", "2.5"],
    ],
)
def test_a_measurement_with_stray_texts_is_an_error(cells):
    with pytest.raises(AsklessError, match=r"row 0: column 'a'.*leave the cell empty.*categorical="):
        infer("a", cells)


def test_a_scale_with_an_open_end_stays_ordered():
    column = infer("a", ["0", "1", "2", "3+"] * 5).columns[0]
    assert (column.levels, column.choices, column.show(3)) == (None, (0, 1, 2, 3), "3+")


def test_only_the_commonest_levels_are_kept():
    common = [f"c{i}" for i in range(MOST_LEVELS)]
    assert set(infer("a", ["a rare one", *common * 3]).columns[0].levels) == set(common)


def test_options_are_checked():
    with pytest.raises(AsklessError, match=r"keep= names 'agee'.*'age'"):
        infer("age", [1, 2], keep=["agee"])
    with pytest.raises(AsklessError, match="both"):
        infer("age", [1, 2], categorical=["age"], numeric=["AGE"])

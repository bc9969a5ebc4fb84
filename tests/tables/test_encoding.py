import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from askless.core.errors import AsklessError, AsklessWarning
from askless.core.schema import Column, Schema
from askless.tables.columns import infer_schema
from askless.tables.encoding import encode, encode_value
from askless.tables.reading import read_table
from askless.tables.table import as_table

AGE = Column("age", None, 18, 90, True)
SHARE = Column("share", None, 0, 1)
COUNTRY = Column("country", ("DE", "NA", "US"))
CODE = Column("code", ("1", "2.5", "007"))
SMOKER = Column("smoker", ("False", "True"))
NAN = np.nan


@pytest.mark.parametrize(
    ("column", "values", "code"),
    [
        (AGE, [61, 61.0, "61", " 61,0 ", "6.1e1", np.int8(61)], 61),
        (AGE, [None, NAN, "", "NA", "?", pd.NA], NAN),
        (SHARE, [True, "yes", "100%"], 1),
        (COUNTRY, ["NA", " na"], 1),
        (COUNTRY, [None, NAN, "n/a"], NAN),
        (COUNTRY, ["FR", 3], 3),
        (CODE, [1, 1.0, "1.0", "01"], 0),
        (CODE, [7, "007"], 2),
        (SMOKER, [True, "TRUE", 1, "1.0", "yes"], 1),
        (SMOKER, ["NA"], NAN),
    ],
)
def test_spellings_of_one_value(column, values, code):
    assert_array_equal([encode_value(value, column) for value in values], code)
    assert_array_equal(encode(as_table([{column.name: v} for v in values]), Schema((column,))).values, code)


@pytest.mark.parametrize("value", ["old", "inf", np.inf, 1e300, 10**400, True, [61], "1,234", "61%", "6_1"])
def test_junk_names_the_column(value):
    with pytest.raises(AsklessError, match="'age'"):
        encode_value(value, AGE)


@given(
    st.sampled_from([AGE, SHARE, COUNTRY, CODE, SMOKER]),
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("01.,e-+% ()NAtrue$", max_size=6),
)
def test_a_value_and_a_table_agree(column, value):
    def outcome(work):
        try:
            return repr(float(work()))
        except AsklessError:
            return "error"

    def in_table():
        return encode(as_table([{column.name: value}]), Schema((column,))).values[0, 0]

    if not (column.levels and value in (np.inf, -np.inf)):
        assert outcome(lambda: encode_value(value, column)) == outcome(in_table)


def test_columns_match_by_name_and_unseen_categories_are_counted():
    table = as_table([{"extra": 0, "Country ": "FR", "AGE": 20}, {"Country ": "us", "AGE": 30}])
    encoded = encode(table, Schema((AGE, COUNTRY, SHARE)), is_open=True)
    assert_array_equal(encoded.values, [[20, 3, NAN], [30, 2, NAN]])
    assert encoded.unseen == {"country": {"FR": 1}}
    with pytest.raises(AsklessError, match="no column 'share'"):
        encode(table, Schema((AGE, SHARE)))


def test_a_misspelt_column_is_not_silently_absent():
    with pytest.warns(AsklessWarning, match="'contry'.*'country'"):
        encode(as_table({"contry": ["US"]}), Schema((COUNTRY,)), is_open=True)


def test_one_column_never_serves_two_features():
    schema = Schema((Column("t"), Column("T")))
    assert_array_equal(encode(as_table([{"T": 5}]), schema, is_open=True).values, [[NAN, 5]])


def test_arrays_match_by_position():
    rows = np.array([[1, 0, 5], [2, 0, 6]])
    schema = infer_schema(as_table(rows))
    assert_array_equal(encode(as_table(rows), schema).values, rows[:, [0, 2]])
    with pytest.warns(AsklessWarning, match="taken in order"):
        assert_array_equal(
            encode(as_table(pd.DataFrame(rows, columns=[*"abc"])), schema).values, rows[:, [0, 2]]
        )
    with pytest.raises(AsklessError, match=r"X has 2 features, but .* is expecting 3 features"):
        encode(as_table(rows[:, :2]), schema)
    assert_array_equal(encode(as_table([[1, 2]]), Schema((Column("x1"), Column("x0")))).values, [[1, 2]])


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ",", "na_rep": "NA"}])
def test_a_frame_and_its_file_are_interchangeable(tmp_path, style):
    frame = pd.DataFrame(
        {
            "dose": [1 / 3, NAN, 1234.5, -2e-9],
            "count": pd.array([1, None, 3, 3]),
            "flag": [True, False, True, False],
            "word": ["a, b", None, "c;d", "É"],
            "code": pd.Categorical([1.0, 2.5, None, 1.0]),
        }
    )
    frame.to_csv(path := tmp_path / "frame.csv", index=False, **style)
    tables = as_table(frame), read_table(path)
    schemas = [infer_schema(table, categorical=["code"]) for table in tables]
    assert schemas[0] == schemas[1]
    assert_array_equal(*(encode(table, schemas[0]).values for table in tables))

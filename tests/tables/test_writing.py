import csv
import gzip
import io
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.tables.cells import cell_text
from askless.tables.reading import read_table
from askless.tables.writing import csv_file, csv_rows, guard_cell

cells = st.text("=+-@ \t\r\n\",;'1.ea(", max_size=8)


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "-1+2", " =1", "\t=1", "\uff1d1", "-1;=2"]
)
def test_formulas_are_guarded(text):
    assert guard_cell(text).lstrip().startswith("'")
    assert guard_cell(text).replace("'", "", 1) == text


@pytest.mark.parametrize(
    "text", ["-3", "-3.5", "-3,5", "-.5", "+2", "-1e-05", "-5%", "-1,234.5", "-", "a=b", ""]
)
def test_numbers_and_words_survive(text):
    assert guard_cell(text) == text


@given(cells)
def test_guarding_twice_changes_nothing(text):
    guarded = guard_cell(text)
    assert guard_cell(guarded) == guarded


@given(st.lists(st.tuples(cells, cells), max_size=4), st.sampled_from(",;\t"))
def test_any_text_stays_in_its_cell(rows, separator):
    stream = io.StringIO(newline="")
    csv_rows(stream, separator)(rows)
    stream.seek(0)
    assert list(csv.reader(stream, delimiter=separator)) == [list(map(guard_cell, row)) for row in rows]


def cell_by_cell(row, separator, decimal):
    texts = [
        cell_text(cell).replace(".", decimal if isinstance(cell, float | np.floating) else ".")
        for cell in row
    ]
    line = io.StringIO()
    # Only with this line end does the csv module quote a cell that holds either of its characters.
    csv.writer(line, delimiter=separator, lineterminator="\r\n").writerow(map(guard_cell, texts))
    return line.getvalue().removesuffix("\r\n") + "\n"


@st.composite
def tables(draw):
    texts = cells | st.text("a1^]\\|\0\ufeff\uff1d\uff20", max_size=3)
    equals = st.sampled_from([None, 1, 1.0, True, np.float32(0.1), float(np.float32(0.1))])
    columns = draw(st.lists(st.sampled_from([texts, texts | equals | st.floats()]), min_size=1, max_size=3))
    return draw(st.lists(st.tuples(*columns), max_size=6))


@given(tables(), st.sampled_from(",;\t |^]\\-.1"), st.sampled_from(".,"))
def test_writing_by_column_equals_writing_cell_by_cell(rows, separator, decimal):
    stream = io.StringIO(newline="")
    with patch("askless.tables.writing._ROWS_AT_ONCE", 4):
        csv_rows(stream, separator, decimal)(iter(rows))
    assert stream.getvalue() == "".join(cell_by_cell(row, separator, decimal) for row in rows)


def test_decimal_commas_round_trip(tmp_path):
    with csv_file(tmp_path / "out.csv.gz", ";", ",") as write:
        write([["id", "x"], ["1.10", -0.25]])
        write([["b", np.nan], [None, np.float32(2.5)]])
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == b"id;x\n1.10;-0,25\nb;\n;2,5\n"
    np.testing.assert_array_equal(read_table(tmp_path / "out.csv.gz").numbers("x"), [-0.25, np.nan, 2.5])


def test_a_failure_keeps_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyError), csv_file(path) as write:
        write([["new"]])
        raise KeyError
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]

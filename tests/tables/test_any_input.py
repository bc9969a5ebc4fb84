"""Whatever a file holds, the readers give a result or an AsklessError."""

import csv
import gzip
import io
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from askless.core.errors import AsklessError
from askless.tables.categories import find_classes, guess_task, match_labels, read_labels
from askless.tables.cells import read_number
from askless.tables.columns import describe, infer_schema
from askless.tables.encoding import encode
from askless.tables.error_costs import as_error_costs
from askless.tables.options import ReadOptions
from askless.tables.price_lists import as_prices
from askless.tables.reading import read_chunks, read_table
from askless.tables.table import as_table
from tests.tables.test_reading import CLEAN, ROWS, workbook, zipped

pytestmark = pytest.mark.filterwarnings("ignore::askless.core.errors.AsklessWarning")
many = settings(max_examples=200)

HEADERS = [
    "feature",
    "cost",
    "group",
    "cost_in_group",
    "requires",
    "mandatory",
    "truth",
    "answer",
    "a",
    "b",
    "",
]
WORDS = ["a", "b", "", "NA", "1", "0", "-2", "1,234", "1.5", "1e999", "<5", "yes", "Total", '"', "5%", "a."]
cells = st.sampled_from(WORDS) | st.text(max_size=4) | st.text("019.,-e$( )", max_size=6)


@st.composite
def texts(draw):
    header = draw(st.lists(st.sampled_from(HEADERS), max_size=3, unique=True))
    header = draw(st.sampled_from([[], ["feature", "cost"], ["truth", "a", "b"]])) + header
    rows = draw(st.lists(st.lists(cells, min_size=len(header), max_size=len(header)), max_size=5))
    separator = draw(st.sampled_from(",;\t"))
    return "\n".join(map(separator.join, [header, *rows])).encode(draw(st.sampled_from(["utf-8", "utf-16"])))


def parquet():
    pq.write_table(pa.table({"a": [1.5, None], "b": ["x", "y"]}), file := io.BytesIO())
    return file.getvalue()


SOUND = [
    CLEAN.encode(),
    gzip.compress(CLEAN.encode(), mtime=0),
    zipped(CLEAN),
    workbook(Data=ROWS),
    parquet(),
]


@st.composite
def damaged(draw):
    content = draw(st.sampled_from(SOUND))
    start = draw(st.integers(0, len(content)))
    patch = draw(st.binary(max_size=4))
    return content[:start] + patch + content[start + draw(st.sampled_from([len(patch), 9, 10**6])) :]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("any") / "file"


def use(table):
    with suppress(AsklessError):
        guess_task(table, table.names[0])
        labels = read_labels(table, table.names[0])
        assert not match_labels(labels, find_classes(labels)).unseen
    try:
        schema = infer_schema(table)
    except AsklessError:
        return
    assert len(describe(schema)) == len(table.names)
    with suppress(AsklessError):
        encoded = encode(table, schema)
        assert not encoded.unseen
        assert not np.isinf(encoded.values).any()


@many
@given(texts() | damaged() | st.binary(max_size=40))
def test_any_file(path, content):
    path.write_bytes(content)
    with suppress(AsklessError):
        use(read_table(path))
    with suppress(AsklessError):
        assert all(price.cost >= 0 for price in as_prices(path, ["a", "b"]))
    with suppress(AsklessError):
        assert (as_error_costs(path, ["a", "b"]) >= 0).all()


@many
@given(
    st.lists(st.lists(cells | st.none() | st.floats() | st.integers() | st.dates(), min_size=2, max_size=2))
)
def test_any_rows(rows):
    with suppress(AsklessError):
        use(as_table(rows))


@given(st.lists(st.text('ab ,;\t"\n', max_size=5).map("x".__add__), min_size=1), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_comes_back_in_any_chunks(path, words, separator):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("n", "word"), *enumerate(words)])
    try:
        assert [
            word for chunk in read_chunks(path, expected=["word"], rows=2) for word in chunk.text("word")
        ] == words
    except AsklessError as error:  # two stray quotes would look just like this
        assert "a quote" in str(error)
        assert any(separator in word.rpartition("\n")[2] for word in words if "\n" in word)


@many
@given(st.lists(st.text("0123.,e+-", max_size=7), min_size=1, max_size=3), st.sampled_from([None, ".", ","]))
def test_the_fast_path_agrees_with_reading_each_cell(path, texts, decimal):
    path.write_text("a;b\n" + "".join(f"{text};1\n" for text in texts))
    table = read_table(path, ReadOptions(decimal=decimal), ["a"])
    if (fast := table.plain_numbers("a")) is not None:
        assert_array_equal(fast, [read_number(text, table.notation, flags=False) for text in texts])

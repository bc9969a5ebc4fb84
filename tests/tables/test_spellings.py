"""Distinct values stay distinct, and spellings are folded only where the column shows that they are one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from askless.core.errors import AsklessWarning
from askless.tables.categories import find_classes, guess_task, match_labels, read_labels
from askless.tables.columns import infer_schema
from askless.tables.encoding import encode, encode_value
from askless.tables.table import as_table

pytestmark = pytest.mark.filterwarnings("ignore:.*read as codes")


def column_of(cells):
    return as_table({"a": list(cells) * 20})


@pytest.mark.parametrize(
    "cells",
    [
        ["AA", "Aa", "aa"],
        ["AABB", "AaBb", "Aabb", "aabb"],
        ["CcDEe", "ccDEE", "ccDEe", "ccdEe"],
        ["a", "A", "b"],
        ["type Aa", "type aa"],
        ["0420", "420", "V103"],
        ["0420", "420", "421"],
        ["1.1", "1.10", "1.2"],
        ["250", "250.0", "250.00", "E880"],
    ],
)
def test_codes_stay_apart_as_features_and_as_classes(cells):
    table = column_of(cells)
    (column,) = infer_schema(table).columns
    assert [column.show(encode_value(cell, column)) for cell in cells] == cells
    assert guess_task(table, "a") == "classify"
    assert sorted(find_classes(read_labels(table, "a"))) == sorted(cells)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Male", "Male", "MALE", "female"], ("female", "Male")),
        (["A lot", "A lot", "a lot", "Never", "Never", "never"], ("A lot", "Never")),
        (["Y", "Y", "y", "N"], ("N", "Y")),
        (["AA", "Aa", "Failed", "Failed", "failed"], ("AA", "Aa", "Failed")),
        (["1", "1.0", "2.0"], ("1", "2")),
    ],
)
def test_what_is_folded_is_said(cells, levels):
    with pytest.warns(AsklessWarning, match="Column 'a' has several spellings of one thing. It reads '"):
        schema = infer_schema(column_of(cells), categorical=["a"])
    assert schema.columns[0].levels == levels
    assert not encode(column_of(cells), schema).unseen


def test_what_a_column_differs_by_is_not_forgiven_later():
    assert match_labels(["0421", "421", "v1"], ("0420", "420", "421", "V1")).index.tolist() == [-2, 2, 3]
    assert match_labels(["bb", "Bb"], ("AA", "Aa", "Bb")).index.tolist() == [-2, 2]


@pytest.mark.parametrize(
    "cells", [["1", "1.0", "2"], ["01", "02", "10"], [*map(str, range(70)), "1.5", "1.50"]]
)
def test_amounts_stay_numbers_however_they_are_padded(cells):
    assert infer_schema(column_of(cells)).columns[0].levels is None


@pytest.mark.filterwarnings("ignore::askless.core.errors.AsklessWarning")
@settings(max_examples=200)
@given(st.lists(st.text("aAbBnN01. ", max_size=4) | st.sampled_from(["None", "none", "Bad", "bad."])))
def test_every_training_label_finds_its_class(cells):
    labels = read_labels(column_of([*cells, "x"]), "a")
    match = match_labels(labels, classes := find_classes(labels))
    assert not match.unseen
    assert set(match.index.tolist()) - {-1} == set(range(len(classes)))

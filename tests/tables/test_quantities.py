"""Numbers with something around them give the result of the bare numbers, in training and live."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessError
from askless.tables.cells import PLAIN
from askless.tables.columns import infer_schema
from askless.tables.encoding import encode, encode_value
from askless.tables.quantities import read_quantity
from askless.tables.reading import read_table
from askless.tables.table import as_table

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
QUICK = {"policy": "static", "predictor": "circuit", "effort": 0.02}
RNG = np.random.default_rng(0)
VALUES = RNG.uniform(1, 200, 60).round(1)
AGREEMENT = ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"]


def read(cells, name="a", **options):
    table = as_table({name: list(cells)})
    schema = infer_schema(table, **options)
    return schema, encode(table, schema).values


@given(
    st.decimals(0, 900, places=1),
    st.sampled_from(["", "mg", "mmol/L", "µg/dL", "°C", "kg/m2", "x10^9/L"]),
    st.sampled_from(["", " H", " L", " (L)*", "*", " HH", " [H]", " high", " ↑"]),
    st.sampled_from(["", " "]),
)
def test_a_number_its_unit_and_its_flag_are_told_apart(number, unit, flag, space):
    found = read_quantity(f"{number}{space * bool(unit)}{unit}{flag}", PLAIN)
    assert (found.value, found.unit, bool(found.flag)) == (float(number), unit.casefold(), bool(flag))


@pytest.mark.parametrize("form", ["{} mg", "{}mg", "{} mmol/L H", "{} (L)*", "{} tablets"])
def test_a_unit_or_a_flag_throughout(form):
    schema, values = read(map(form.format, VALUES))
    assert_array_equal(values[:, 0], VALUES)
    assert encode_value(form.format(7.5), schema.columns[0]) == 7.5


@pytest.mark.parametrize("units", [("mg", "g"), ("mL", "L"), ("min", "h")])
def test_two_units_stop_the_fit_and_a_live_case(units):
    with pytest.raises(AsklessError, match=rf"row \d+: column 'a' holds '[\d.]+ {units[1]}'.+one unit"):
        read(f"{value} {units[place % 5 == 0]}" for place, value in enumerate(VALUES))
    (column,) = read(f"{value} {units[0]}" for value in VALUES)[0].columns
    with pytest.raises(AsklessError, match=f"use a number in {units[0]}"):
        encode_value(f"2 {units[1]}", column)


@pytest.mark.parametrize(
    ("bands", "middles"),
    [
        (["735-739", "740 - 744", "745 to 749"], [737, 742, 747]),
        (["Under $5,000", "$5,000-$9,999", "$10,000 or more"], [4995, 7499.5, 10000]),
        (["<18", "18\u201324 years", "25-64 years", "65+ years"], [17.982, 21, 44.5, 65]),
        (["0", "1-2", "2025-03-05", "2025-10-06", "21-50"], [0, 1.5, 4, 8, 35.5]),
        (["0-10%", "11-50%", ">50%"], [0.05, 0.305, 0.5005]),
    ],
)
def test_bands_have_their_order(bands, middles):
    schema, values = read(bands * 10)
    assert_allclose(values[: len(bands), 0], middles)
    assert [encode_value(band, schema.columns[0]) for band in bands] == values[: len(bands), 0].tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["1", "2", "2a", "3"],
        ["6 months", "1 year", "2 years"],
        ["2-1", "0-3", "1-1"],
        ["00501", "02134", "90210", "10001"],
        ["20/20", "20/40", "6/12"],
    ],
)
def test_what_only_looks_like_a_number_stays_a_category(cells):
    assert set(read(cells * 10)[0].columns[0].levels) == set(cells)


@pytest.mark.parametrize(
    "answers",
    [
        ["1. Never", "2. Seldom", "3. Often", "4. Always"],
        ["1 - Not at all", "2", "3", "4 - Extremely"],
        ["Bad (1)", "Fair (2)", "Good (3)", "Fine (4)"],
        ["1 Bad", "2 Fair", "3 Good", "4 Fine"],
    ],
)
def test_a_code_with_its_wording(answers):
    schema, values = read(answers * 10)
    assert values[:4, 0].tolist() == [1, 2, 3, 4]
    assert schema.columns[0].show(4) == answers[3]


def test_a_worded_code_for_no_answer_is_missing():
    answers = np.array(["1. Never", "2. Seldom", "3. Often", "4. Always", "99. Refused"])[np.arange(200) % 5]
    model = AcquisitionRegressor(**QUICK).fit({"a": answers, "b": RNG.normal(size=200)}, RNG.normal(size=200))
    assert np.isnan(encode_value("99. Refused", model._model.schema.columns[0]))


def test_a_pair_is_one_purchase_of_two_columns():
    upper, lower = RNG.integers(90, 190, 300), RNG.integers(50, 110, 300)
    table = pd.DataFrame({"bp": [f"{a}/{b}" for a, b in zip(upper, lower, strict=True)], "age": upper[::-1]})
    model = AcquisitionClassifier(**QUICK, costs={"bp": 3, "age": 9}, max_cost=3).fit(table, upper > 140)
    assert_array_equal(encode(as_table(table), model._model.schema).values[:, :2].T, [upper, lower])
    assert (model.next({}).feature, model.next({}).price) == ("bp", 3)
    assert [model.next({"bp": text}).prediction for text in ("185/80", "95 / 80", "185/?")] == [
        True,
        False,
        True,
    ]
    assert model.acquire(lambda _: "185/80").prediction
    with pytest.raises(AsklessError, match="two numbers"):
        model.next({"bp": "185"})


@pytest.mark.parametrize("unused", [None, 0])
def test_the_words_of_a_rating_are_summed_in_a_scale(unused):
    codes = RNG.integers(1 if unused == 0 else 0, 5, size=(120, 3))
    table = pd.DataFrame(np.array(AGREEMENT)[codes], columns=["a", "b", "c"]).assign(d="Agree")
    key = {"total": {"a": 1, "b": -1, "c": 1, "d": 1}}
    model = AcquisitionRegressor(scales=key, effort=0.02, cost_weight=0).fit(table)
    answers = {"a": "Agree", "b": "strongly agree", "c": "Disagree", "d": "Agree"}
    assert model.next(answers).prediction["total"] == pytest.approx(4 + 1 + 2 + 4, abs=0.01)


def test_a_zero_from_sas_is_zero(save):
    zero = 5.397605346934028e-79
    assert read([1.0, zero, 2.0])[1].ravel().tolist() == [1, 0, 2]
    assert read_table(save(f"a,y\n1.0,{zero}\n2.0,1.0\n")).text("y") == ["0", "1.0"]


def test_a_target_that_is_the_mean_of_the_columns_is_exact_once_all_are_known():
    items = (RNG.normal(size=(150, 1)) + RNG.normal(size=(150, 40)) > 0) * 1
    model = AcquisitionRegressor("static", effort=0.02, max_cost=40).fit(items[:60], items[:60].mean(axis=1))
    assert model.simulate(items[60:], items[60:].mean(axis=1)).metrics["rmse"] < 1e-6

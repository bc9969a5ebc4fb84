"""Files in the shapes that laboratories, survey tools and statistics packages export."""

import csv
import datetime
import io
import warnings
from dataclasses import replace
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessError, AsklessWarning, load
from askless.tables.columns import infer_schema
from askless.tables.encoding import encode, encode_value
from askless.tables.options import ReadOptions
from askless.tables.reading import read_table
from askless.tables.table import as_table
from tests.released.models import command

NAN, RNG = np.nan, np.random.default_rng(0)
NUMBERS = [f"{number:.2f}" for number in np.linspace(0.5, 90, 60)]
QUICK = {"policy": "static", "predictor": "circuit", "effort": 0.02}


def read(cells):
    table = as_table({"a": list(cells)})
    schema = infer_schema(table)
    return schema.columns, encode(table, schema).values


@pytest.mark.parametrize(
    ("below", "above"), [("<0.01", ">100"), ("< 0.01", "> 100"), ("≤0.01", "≥100"), ("<=0.01", ">=100")]
)
def test_a_result_beyond_a_limit_is_a_number_with_a_side(below, above):
    (column,), values = read([below, above, *NUMBERS])
    assert column.levels is None
    assert values[0, 0] <= 0.01 < 0.5 == values[2, 0] < 100 <= values[1, 0]
    assert [encode_value(text, column) for text in (below, above)] == values[:2, 0].tolist()
    assert encode_value("<0.01", column) < encode_value("0.01", column)


@pytest.mark.parametrize(
    "grades",
    [
        ["-", "1+", "2+", "3+"],
        ["neg", "trace", "+", "++", "+++"],
        ["<1:40", "1:40", "1:80", "1:160", "1:1280"],
    ],
)
def test_grades_are_ordered_and_never_gaps(grades):
    (column,), values = read(grades * 6)
    assert column.levels is None
    assert (np.diff(values[: len(grades), 0]) > 0).all()
    assert [column.show(encode_value(grade, column)) for grade in grades] == grades


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
@pytest.mark.parametrize("codes", [["0420", "420", "0421"], ["AA", "Aa", "aa"], ["250.1", "250.10", "V10"]])
def test_distinct_codes_stay_distinct(codes):
    (column,), values = read(codes * 20)
    assert sorted(column.levels) == sorted(codes)
    assert len(set(values[:, 0])) == 3


def ticks(rows=300):
    return np.random.default_rng(1).random((rows, 4)) < 0.45


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
@pytest.mark.parametrize(
    ("choices", "joint"), [(["Chat", "Email", "Phone", "Post"], ";"), (["1", "2", "3", "4"], ",")]
)
def test_a_list_of_ticks_is_one_purchase_of_several_columns(choices, joint):
    boxes = ticks()[ticks().any(axis=1)]
    X = pd.DataFrame(
        {"how": [joint.join(np.array(choices)[row]) for row in boxes], "x": RNG.normal(size=len(boxes))}
    )
    assert_array_equal(read(X.how)[1], boxes)
    model = AcquisitionClassifier(**QUICK, max_cost=1).fit(X, boxes[:, 0] & boxes[:, 3])
    step = model.next()
    assert (step.feature, len(step.columns), step.price) == ("how", 4, 1)
    for answer in ([choices[0], choices[3]], choices[0] + joint + choices[3]):
        assert model.next({"how": answer}).prediction is True
    assert model.acquire(lambda _: choices[3]).prediction is False


def test_three_header_rows_give_the_wording(save):
    rows = "".join(f"{n % 5 + 1},{n * 1.5}\n" for n in range(40))
    header = (
        'Q1,Q2\nHow calm are you?,Your weight in kg\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'
    )
    table = read_table(save(header + rows))
    schema = infer_schema(table)
    assert [column.wording for column in schema.columns] == ["How calm are you?", "Your weight in kg"]
    assert encode(table, schema).values[:2].tolist() == [[1, 0], [2, 1.5]]


def test_a_column_for_each_box_is_one_question(save):
    rows = "".join(
        f"{n / 7},{'Chat' * int(a)},{'Email' * int(b)}\n" for n, (a, b, _, _) in enumerate(ticks(60))
    )
    table = read_table(save("Your age,How do you reach us?,\nResponse,Chat,Email\n" + rows))
    schema = infer_schema(table)
    assert [[box.choice for box in boxes] for boxes in schema.boxes.values()] == [["Chat", "Email"]]
    assert_array_equal(encode(table, schema).values[:, 1:], ticks(60)[:, :2])


@pytest.mark.parametrize("with_identifier", [True, False])
def test_repeated_records_and_copies_stay_together(with_identifier):
    X = pd.DataFrame(np.random.default_rng(2).normal(size=(100, 3)), columns=list("abc"))
    X, y = (
        (X.assign(record_id=range(100)) if with_identifier else X).loc[np.repeat(range(100), 5)],
        np.repeat(RNG.random(100) < 0.5, 5),
    )
    with pytest.warns(AsklessWarning) as caught:
        model = AcquisitionClassifier(effort=0.05, max_cost=3).fit(X, y)
    assert any("stay together" in str(warning.message) for warning in caught)
    assert model._model.schema.names == ("a", "b", "c")
    assert model._model.history.scores[0].accuracy < 0.7


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_statistical_files_bring_labels_wording_and_missing_values(tmp_path, kind):
    frame = pd.DataFrame({"calm": [1, 2, 3, 9 if kind == "sav" else "a"] * 10, "mass": np.arange(40.5, 80)})
    labels = {
        "column_labels": ["Are you calm?", "Mass"],
        "variable_value_labels": {"calm": {1: "No", 2: "A bit", 3: "Yes"}},
    }
    missing = {"missing_ranges": {"calm": [9]}} if kind == "sav" else {"missing_user_values": {"calm": ["a"]}}
    getattr(pyreadstat, f"write_{kind}")(frame, str(path := tmp_path / f"data.{kind}"), **labels, **missing)
    table = read_table(path)
    schema = infer_schema(table)
    assert_array_equal(encode(table, schema).values[:4, 0], [1, 2, 3, NAN])
    assert (schema.columns[0].wording, encode_value("A bit", schema.columns[0])) == ("Are you calm?", 2)


def test_typed_cells_are_not_read_as_text(tmp_path):
    hours = [datetime.timedelta(hours=1.5), datetime.timedelta(days=2)]
    pq.write_table(
        pa.table({"a": [Decimal("2.934"), Decimal("1.500")], "b": hours}), path := tmp_path / "t.parquet"
    )
    table = read_table(path, ReadOptions(decimal=","))
    assert encode(table, infer_schema(table)).values.tolist() == [[2.934, 1.5], [1.5, 48]]
    assert as_table(pl.DataFrame({"a": pl.Series([1, 2], dtype=pl.Int128)})).numbers("a").tolist() == [1, 2]
    assert as_table(pa.record_batch({"a": [1], "b": [2]})).names == ("a", "b")


def test_a_frame_of_an_array_is_that_array():
    X = RNG.normal(size=(80, 3))
    model = AcquisitionRegressor(**QUICK).fit(X, X[:, 0] + RNG.normal(size=80))
    assert_array_equal(model.predict(pd.DataFrame(X)), model.predict(X))


def test_an_error_cell_in_a_worklist_is_unavailable(tmp_path):
    X = pd.DataFrame(RNG.normal(size=(80, 2)), columns=["a", "b"])
    AcquisitionRegressor(**QUICK, max_cost=2).fit(X, 2 * X.a + X.b + RNG.normal(size=80)).save(
        model := tmp_path / "m"
    )
    book = openpyxl.Workbook()
    for row in (["case", "a", "b"], ["x", "#N/A", None], ["y", None, None]):
        book.active.append(row)
    book.save(cases := tmp_path / "cases.xlsx")
    assert [row["feature"] for row in csv.DictReader(io.StringIO(command("next", model, cases)))] == [
        "b",
        "a",
    ]
    assert load(model).next({"a": "#N/A"}).feature == "b"


@pytest.mark.parametrize(("first", "second"), [('"feels dizzy', "height 5'10\""), ('"', '"')])
def test_stray_quotes_swallow_no_rows(save, first, second):
    notes = {3: first, 12: second}
    path = save("age\tnote\tpulse\n" + "".join(f"{n}\t{notes.get(n, 'fine')}\t70\n" for n in range(20)))
    with pytest.raises(AsklessError, match=r"row 5: a quote .* row 14"):
        read_table(path)


def test_too_many_rows_are_refused_before_they_are_read(tmp_path):
    (path := tmp_path / "long.csv").write_bytes(b"a,b\n" + b"1,2\n" * 20_000_001)
    with pytest.raises(AsklessError, match="20,000,000"):
        read_table(path)


@pytest.mark.parametrize(
    ("spread", "cap", "words"), [(0, 2, "same in every row|constant"), (1, 0.5, "below the cheapest")]
)
def test_a_useless_model_comes_with_a_warning(spread, cap, words):
    X = RNG.normal(size=(60, 2))
    with warnings.catch_warnings(), pytest.raises(AsklessWarning, match=words):
        warnings.simplefilter("error")
        AcquisitionRegressor(**QUICK, max_cost=cap).fit(X, spread * RNG.normal(size=60))


def test_a_labelled_missing_code_is_no_answer_and_labels_give_a_scale_its_range(tmp_path):
    frame = pd.DataFrame(RNG.integers(1, 5, (80, 2)), columns=["a", "b"]).assign(a=[1, 2, 3, 4, 9] * 16)
    labels = {"a": {1: "Never", 5: "Always", 9: "Refused"}}
    path = tmp_path / "data.sav"
    pyreadstat.write_sav(frame, str(path), variable_value_labels=labels, missing_ranges={"a": [9]})
    (key := tmp_path / "key.csv").write_text("scale,item,sign\ncalm,a,1\ncalm,b,-1\n")
    printed = command("fit", path, "--scales", key, "--effort", 0.02, "-o", tmp_path / "m")
    assert "reversed is 6 less" in " ".join(printed.split())
    model = load(tmp_path / "m")
    assert model.next({"a": 4, "b": 1}).prediction["calm"] == pytest.approx(9)
    assert model.next({"a": "Refused"}) == model.next({"a": 9}) == model.next({"a": None})


def test_a_marker_of_missing_may_hold_an_equals_sign():
    table = replace(as_table({"a=b": ["1", "9=Refused"], "c": ["1", "2"]}), missing=("a=b=9=Refused",))
    assert np.array_equal(table.numbers("a=b"), [1, np.nan], equal_nan=True)


def test_a_choice_may_hold_a_comma():
    choices = ["Online", "Work", "Work, unpaid", "Yes, at home"]
    columns, values = read(", ".join(np.array(choices)[row > 0]) for row in ticks(200))
    assert [box.choice for box in columns] == choices
    assert_array_equal(values, ticks(200))


@pytest.mark.parametrize(
    "answers",
    [
        ("Strongly disagree", "Disagree", "Neither agree nor disagree", "Somewhat agree", "Don't know"),
        ("Never", "Sometimes", "Often", "Always"),
        ("Poor", "Fair", "Good", "Very good", "Excellent"),
        ("Under 18", "18-64", "65 or older", "Prefer not to say"),
        ("apple", "never", "pear"),
    ],
)
def test_the_answers_of_a_rating_scale_are_in_order(answers):
    assert read(answers[::-1] * 8)[0][0].levels == answers


def test_none_among_counts_is_zero():
    (column,) = read(["None", "1", "2", "3"] * 8)[0]
    assert (column.choices, column.marks) == ((0, 1, 2, 3), (("None", 0),))


def test_a_survey_tools_own_columns_are_no_questions():
    own = {"Duration (in seconds)": NUMBERS, "Status": ["a", "b"] * 30}
    assert infer_schema(as_table(own)).names == tuple(own)
    assert infer_schema(
        as_table(own | {"ResponseId": [f"R_{n}" for n in range(60)], "Q": NUMBERS})
    ).names == ("Q",)

"""Nothing that matters is dropped in silence, and nothing that a tool added becomes a question."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import askless
from askless import AcquisitionClassifier, AsklessError
from askless.tables.columns import infer_schema
from askless.tables.encoding import encode, encode_value
from askless.tables.options import ReadOptions
from askless.tables.reading import read_table
from askless.tables.table import as_table
from tests.released.models import command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
QUICK = {"policy": "static", "predictor": "circuit", "effort": 0.02}
FLAGS = ["--policy", "static", "--predictor", "circuit", "--effort", 0.02]
RNG, ROWS = np.random.default_rng(0), 300
ILL = RNG.random(ROWS) < 0.5
OTHERS = pd.DataFrame({"age": RNG.integers(20, 80, ROWS), "noise": RNG.normal(size=ROWS).round(2)})
SIGNS = np.array(["fever", "cough", "rash", "itch", "cramp"])
TICKS = RNG.random((ROWS, 5)) < 0.4
BORN = pd.to_datetime("1990-01-01") - pd.to_timedelta(RNG.integers(0, 9000, ROWS) + 9000 * ILL, "D")
TELLING = {
    "keep": BORN.strftime("%Y-%m-%d"),
    "tick_all": [f"note {row} says {'pain' if ill else 'fine'} today" for row, ill in enumerate(ILL)],
}


@pytest.mark.parametrize(("remedy", "cells"), [*TELLING.items(), ("tick_all", np.where(ILL, "Yes", ""))])
def test_a_column_that_predicts_the_target_stops_the_fit_and_the_remedy_works(remedy, cells):
    table = OTHERS.assign(odd=cells)
    with pytest.raises(AsklessError, match=rf"row \d+: column 'odd' holds '.+predicts 'y'.+{remedy}="):
        AcquisitionClassifier(**QUICK).fit(table, ILL)
    model = AcquisitionClassifier(**QUICK, max_cost=1, **{remedy: ["odd"]}).fit(table[:200], ILL[:200])
    assert model.score(table[200:], ILL[200:]) > 0.9


@pytest.mark.parametrize("cells", [*TELLING.values(), [f"P{row:04}" for row in range(ROWS)]])
def test_one_that_does_not_is_set_aside_unless_it_has_a_price(cells):
    table, target = OTHERS.assign(odd=cells), OTHERS.noise > 0
    assert "odd" in AcquisitionClassifier(**QUICK).fit(table, target).set_aside_
    with pytest.raises(AsklessError, match=r"column 'odd' holds .+ has a price"):
        AcquisitionClassifier(**QUICK, costs={"age": 1, "noise": 1, "odd": 5}).fit(table, target)


def test_a_priced_column_that_happens_to_be_constant_stays_a_feature():
    model = AcquisitionClassifier(**QUICK, costs={"age": 1, "noise": 1, "rare": 5})
    assert not model.fit(OTHERS.assign(rare=0), ILL).set_aside_


def test_a_column_that_is_empty_only_beside_the_target_stops_the_fit():
    table = OTHERS.assign(crp=np.where(np.arange(ROWS) % 2, OTHERS.noise, np.nan))
    with pytest.raises(
        AsklessError, match=r"row 1: column 'crp' holds .+ empty in every row that has a target"
    ):
        AcquisitionClassifier(**QUICK).fit(table, np.where(np.arange(ROWS) % 2, None, ILL.astype(str)))


def test_a_column_of_spreadsheet_errors_stops_the_fit():
    table = OTHERS.assign(bmi=np.where(np.arange(ROWS) % 4, "#REF!", OTHERS.age.astype(str)))
    with pytest.raises(AsklessError, match=r"'bmi' holds '#REF!', and 75% .+ keep="):
        AcquisitionClassifier(**QUICK).fit(table, ILL)
    assert not AcquisitionClassifier(**QUICK, keep=["bmi"], as_recorded=True).fit(table, ILL).set_aside_


@pytest.mark.parametrize(
    "names",
    [
        ["redcap_event_name", "labs_complete"],
        ["_validation_status", "__version__", "_status", "start"],
        ["SubmitterID", "ReviewState", "Edits"],
        ["seed", "lastpage", "startlanguage", "ageTime"],
        ["Q5_First Click", "Q5_Page Submit", "FL_3_DO", "Q2_DO_1", "Progress"],
    ],
)
def test_the_columns_of_a_survey_tool_are_no_questions(names):
    answers = OTHERS.assign(waiting_time=OTHERS.age, course_complete=ILL * 1)
    table = answers.assign(**{name: RNG.integers(3, size=ROWS) for name in names})
    assert infer_schema(as_table(table)).names == tuple(answers)


def test_their_plain_names_are_features_elsewhere():
    table = pd.DataFrame(RNG.integers(3, size=(ROWS, 4)), columns=["seed", "status", "start", "key"])
    assert not infer_schema(as_table(table)).set_aside


@pytest.mark.parametrize("with_boxes", [False, True])
def test_ticks_joined_by_spaces_are_one_question(with_boxes):
    table = pd.DataFrame({"signs": [" ".join(SIGNS[row]) for row in TICKS]})
    if with_boxes:
        table[[f"signs/{sign}" for sign in SIGNS]] = TICKS * 1
    model = AcquisitionClassifier(**QUICK, costs={"signs": 2}, max_cost=2).fit(
        table, TICKS[:, 0] & TICKS[:, 2]
    )
    assert model._model.market.names == ("signs",)
    assert [model.next({"signs": text}).prediction for text in ("fever itch rash", "fever")] == [True, False]
    assert model.predict(table[["signs"]]).tolist() == model.predict(table).tolist()


@pytest.mark.parametrize(
    "answers",
    [
        ["agree", "strongly agree", "disagree", "strongly disagree", "not sure"],
        [
            f"{size} {colour}".strip()
            for size in ("", "small", "large")
            for colour in ("red", "blue", "green")
        ],
        ["good", "very good", "not good", "not very good"],
    ],
)
def test_other_words_are_no_ticks(answers):
    assert infer_schema(as_table({"a": answers * 20})).columns[0].levels


RECORDS = "record_id,redcap_repeat_instrument,age,crp,y\n1,,75,,ill\n1,labs,,25,\n2,,38,,well\n2,labs,,20,\n"


def test_a_record_over_several_rows_is_one_case_unless_they_disagree(save):
    table = read_table(save(RECORDS))
    assert [table.text(name) for name in ("age", "crp", "y")] == [["75", "38"], ["25", "20"], ["ill", "well"]]
    assert len(read_table(save(RECORDS + "2,labs,,21,\n"))) == 5


def test_rows_of_types_and_roles_are_no_cases(save):
    table = read_table(save("a,b,y\ndiscrete,continuous,discrete\n,,class\nx,1,ill\nz,2,well\n"))
    assert table.text("y") == ["ill", "well"]


def test_ascii_is_never_taken_for_a_code_page(save, recwarn):
    assert read_table(save("a,b\n~{x~},\\1\n+ADw-,2\n")).text("a") == ["~{x~}", "+ADw-"]
    assert not recwarn


def test_an_spss_target_keeps_its_labels_and_a_range_of_codes_is_missing(tmp_path):
    table = OTHERS.assign(pain=np.where(OTHERS.noise > 1, -5, ILL * 3 + 1), y=ILL + 1.0)
    labels, ranges = {"y": {1: "well", 2: "ill"}}, {"pain": [{"lo": -9, "hi": -1}]}
    pyreadstat.write_sav(
        table, path := tmp_path / "t.sav", variable_value_labels=labels, missing_ranges=ranges
    )
    command("fit", path, "--target", "y", "--positive", 2, "--keep", "pain", *FLAGS, "-o", tmp_path / "model")
    model = askless.load(tmp_path / "model")._model
    assert (model.task.labels, model.task.rule.positive) == (("well", "ill"), (1,))
    assert np.isnan([encode_value(code, model.schema.columns[2]) for code in (-9, -5, -3)]).all()
    table.to_csv(codes := tmp_path / "t.csv", index=False)
    assert np.isnan(encode(read_table(codes), model.schema).values[:, 2]).sum() == (OTHERS.noise > 1).sum()
    for test in (path, codes):
        assert '"n_scored": 300' in command("evaluate", tmp_path / "model", test, "--json")


def test_a_sas_transport_file_takes_its_encoding(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"town": ["K#ln", "Bonn"]}), path := tmp_path / "t.xpt")
    path.write_bytes(path.read_bytes().replace(b"K#ln", b"K\xf6ln"))
    with pytest.raises(AsklessError, match=r"not UTF-8.+encoding"):
        read_table(path)
    assert read_table(path, ReadOptions(encoding="latin1")).text("town") == ["Köln", "Bonn"]

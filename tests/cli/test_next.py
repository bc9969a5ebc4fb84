import pickle
from functools import partial

import pandas as pd
import pytest

from askless.live.worklists import Requests, answer_chunk, lay_out
from askless.tables.reading import read_table
from tests.live import clinic


@pytest.fixture
def step(tmp_path):
    """Write a worklist, step it in place and return its rows."""

    def run(text=None, *options, model=None):
        path = tmp_path / "open.csv"
        if text is not None:
            path.write_text(text, encoding="utf-8")
        assert clinic.command("next", model or clinic.saved(), path, "-o", path, *options) == 0
        return clinic.read_csv(path, delimiter=";" if ";" in path.read_text().partition("\n")[0] else ",")

    return run


def test_cells_stay_as_typed_and_none_becomes_a_formula(step, tmp_path):
    rows = step('id,age,marker\n007,50.0,-1.50\n1e5,,\n=cmd(),,\n"a,\nb",,\n,,\n')
    assert [row["id"] for row in rows] == ["007", "1e5", "=cmd()", "a,\nb", ""]
    assert (rows[0]["age"], rows[0]["marker"], rows[0]["askless_cost"]) == ("50.0", "-1.50", "2")
    once = (tmp_path / "open.csv").read_bytes()
    step()
    assert (tmp_path / "open.csv").read_bytes() == once
    assert clinic.command("next", clinic.saved(), tmp_path / "open.csv", "-o", tmp_path / "new.csv") == 0
    assert clinic.read_csv(tmp_path / "new.csv")[2]["id"] == "'=cmd()"


def test_a_row_of_empty_cells_is_a_case_only_where_cases_have_no_identifier(step, capsys):
    assert [row["action"] for row in step("id,age\na,50\n,\nb,\n")] == ["ask", "", "ask"]
    assert "Cases: 2." in capsys.readouterr().err
    assert [row["action"] for row in step("age,pain\n50,\n,\n")] == ["ask", "ask"]


def test_without_an_output_it_prints_only_csv(tmp_path, capsys):
    path = clinic.write_csv(tmp_path / "open.csv", clinic.cases(3))
    assert clinic.command("next", clinic.saved(), path) == 0
    printed = capsys.readouterr().out
    assert clinic.command("next", clinic.saved(), path, "-o", tmp_path / "out.csv") == 0
    assert printed == (tmp_path / "out.csv").read_text()


def test_the_users_own_columns_are_never_taken_for_results(step, capsys):
    first = step("id,age,action,Prediction,price\na,50,call back,mine,9\n")
    assert "askless_action" in capsys.readouterr().err
    assert step() == first
    (row,) = first
    assert (row["action"], row["Prediction"], row["price"]) == ("call back", "mine", "9")
    assert (row["askless_action"], row["askless_prediction"] in ("ill", "well")) == ("ask", True)
    assert row["feature"] in clinic.fitted().market.names


def test_results_are_replaced_even_if_their_details_were_deleted(step):
    (row,) = step("id,age,action,feature,prediction\na,50,stop,old,old\n")
    assert row == step("id,age\na,50\n")[0]
    assert step("id,age,action,feature,prediction\na,50,go,old,old\n")[0]["feature"] == "old"


def test_only_an_empty_cell_is_not_asked(step, capsys):
    wanted = step("id,age\na,50\n")[0]["askless_columns"].split(";")
    cells = ["", " ", "unavailable", "?", "NA"]
    text = f"id,age,{','.join(wanted)}\n" + "".join(f"a,50{f',{cell}' * len(wanted)}\n" for cell in cells)

    def asks_again(*options):
        return [row["askless_columns"].split(";") == wanted for row in step(text, *options)]

    assert asks_again() == [True, True, False, False, False]
    assert "has 'NA' in" in capsys.readouterr().err
    assert asks_again("--not-asked", "NA") == [True, True, False, False, True]
    assert asks_again("--missing", "NA") == [True, True, False, False, False]
    assert "'NA'" not in capsys.readouterr().err


def test_an_unknown_category_is_reported_once(step, capsys):
    step(f"age,{clinic.MARKUP}\n50,haed\n51,haed\n")
    assert capsys.readouterr().err.count("never saw in 2 of its cells") == 1


def test_a_european_sheet_stays_european(step, tmp_path):
    (row,) = step("\ufeffid;age;marker;pain\nMüller;50;-1,5;2\n")
    assert (row["id"], row["marker"], row["askless_cost"]) == ("Müller", "-1,5", "2,5")
    assert (tmp_path / "open.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert step() == [row]


def test_sets_and_intervals_come_with_the_stop(step):
    text = f"age,marker,sodium,potassium,scan,pain,{clinic.MARKUP}\n50,3,2,2,2,5,back\n50,,,,,,\n"
    done, waiting = step(text, model=clinic.saved(coverage=0.8))
    assert (done["askless_set"], waiting["askless_set"]) == ("ill", "")
    done, waiting = step(text, model=clinic.saved(task="regress", coverage=0.8))
    assert float(done["askless_low"]) < float(done["prediction"]) < float(done["askless_high"])
    assert waiting["askless_low"] == ""


def test_chunks_and_threads_change_nothing(tmp_path, monkeypatch):
    path = clinic.write_csv(
        tmp_path / "open.csv", [{"age": c["age"], "pain": c["pain"]} for c in clinic.cases(40)]
    )
    assert clinic.command("next", clinic.saved(), path, "-o", tmp_path / "a.csv", "--batch", 3) == 0
    monkeypatch.setattr("askless.cli.next._CHUNK_ROWS", 3)
    assert clinic.command("next", clinic.saved(), path, "-o", path, "--batch", 3, "--jobs", 3) == 0
    assert path.read_text() == (tmp_path / "a.csv").read_text()
    assert any(";" in row["feature"] for row in clinic.read_csv(path))


def test_a_late_mistake_leaves_the_file_as_it_was(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("askless.cli.next._CHUNK_ROWS", 2)
    (path := tmp_path / "open.csv").write_text(text := "id,age\n" + "a,50\n" * 20 + "b,fifty\n")
    assert clinic.command("next", clinic.saved(), path, "-o", path, "--jobs", 1) == 2
    assert "row 22: column 'age' holds 'fifty'" in capsys.readouterr().err
    assert (path.read_text(), list(tmp_path.iterdir())) == (text, [path])


def test_the_model_is_not_overwritten(tmp_path):
    pd.DataFrame({"id": ["007"], "age": [50]}).to_excel(book := tmp_path / "open.xlsx", index=False)
    assert clinic.command("next", clinic.saved(), book, "-o", clinic.saved()) == 2
    assert clinic.command("next", clinic.saved(), book, "-o", tmp_path / "out.csv") == 0
    assert clinic.read_csv(tmp_path / "out.csv")[0]["id"] == "007"


def test_the_work_on_a_chunk_can_be_sent_to_another_process(tmp_path):
    model, chunk = clinic.fitted(), read_table(clinic.write_csv(tmp_path / "open.csv", clinic.cases(9)))
    work = partial(answer_chunk, model, lay_out(model, chunk, Requests(batch=2)), chunk)
    sent = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(work))()))
    assert (sent.totals, sent.results["prediction"].tolist()) == (
        work().totals,
        work().results["prediction"].tolist(),
    )

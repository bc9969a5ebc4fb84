"""Rows of a worklist that are no cases, and what a run must leave as it was."""

import os
from unittest.mock import patch

import openpyxl
import pytest
import xlsxwriter

from tests.live import clinic
from tests.released.models import command

CASES = "name,age,marker\nAnn,40,\nBob,55,1.5\n"


def served(path):
    command("next", clinic.saved(), path, "-o", out := path.with_name("out.csv"))
    return [row["name"] for row in clinic.read_csv(out)]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (CASES + "Total,95,1.5\n", ["Ann", "Bob"]),
        (CASES + "TOTAL:,,\n", ["Ann", "Bob"]),
        (CASES + "Sum,61,\n", ["Ann", "Bob", "Sum"]),
        ("name,age,marker\n,years,mg/dL\nAnn,,\nBob,,\n", ["Ann", "Bob"]),
    ],
)
def test_totals_and_units_are_no_cases(text, names, tmp_path):
    (path := tmp_path / "cases.csv").write_text(text)
    assert served(path) == names


def test_the_total_row_of_an_excel_table_is_no_case(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "cases.xlsx") as book:
        columns = [{"header": "name", "total_string": "Ergebnis"}, {"header": "age", "total_function": "max"}]
        table = {"data": [["Ann", 40], ["Bob", 55]], "total_row": True, "columns": columns}
        book.add_worksheet().add_table("A1:B4", table)
    assert served(path) == ["Ann", "Bob"]


def test_a_formula_without_a_result_is_not_ordered_again(tmp_path):
    book = openpyxl.Workbook()
    for row in (["name", "age", "marker", "note"], ["Ann", 40, 1.5, "=1+1"], ["Bob", 55, None]):
        book.active.append(row)
    book.save(path := tmp_path / "cases.xlsx")
    assert served(path) == ["Ann", "Bob"]
    book.active["C3"] = "=3/2"
    book.save(path)
    with pytest.raises(AssertionError, match="no saved result in C3"):
        served(path)


def test_the_marks_of_exploring_outlast_a_run_without_it(tmp_path):
    (path := tmp_path / "cases.csv").write_text("id,age\n" + "".join(f"p{row},50\n" for row in range(20)))
    command("next", clinic.saved(), path, "-o", path, "--explore", 0.5)
    marks = [row["askless_explored"] for row in clinic.read_csv(path)]
    command("next", clinic.saved(), path, "-o", path)
    assert [row["askless_explored"] for row in clinic.read_csv(path)] == marks
    assert set(marks) == {"", "0.5"}


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give a file away")
@pytest.mark.parametrize("refusal", [None, PermissionError])
def test_writing_in_place_keeps_the_owner(refusal, tmp_path):
    (path := tmp_path / "cases.csv").write_text(CASES)
    os.chown(path, 1234, 2345)
    with patch.object(os, "chown", side_effect=refusal or os.chown):
        command("next", clinic.saved(), path, "-o", path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 2345)
    assert [row["action"] for row in clinic.read_csv(path)] == ["ask", "ask"]

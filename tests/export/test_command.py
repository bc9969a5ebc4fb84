import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from askless import AcquisitionClassifier, AsklessError
from askless.export.formats import export
from tests.clinic import clinic
from tests.export.protocols import AWKWARD, one_test, trial
from tests.released.models import command


def test_only_a_protocol_is_exported_as_more_than_text():
    X, risk = clinic(80)
    model = AcquisitionClassifier("static", predictor="circuit", effort=0.01).fit(X, risk > 0)
    with pytest.raises(AsklessError, match="Fit one with: policy='protocol'"):
        model.export(format="sql")


def test_the_rule_has_the_wording_and_follows_the_spending(tmp_path):
    trial("clinic").estimator.save(model := tmp_path / "model")
    (wording := tmp_path / "features.csv").write_text("feature,text,unit\nscan,Chest scan,mm\n")
    rule = command("export", model, "--features", wording)
    assert 'Get scan "Chest scan" (cost 20)' in rule
    assert " mm:" in rule
    assert "If scan is unavailable" in rule
    assert "scan" not in command("export", model, "--max-cost", 10)


def test_a_test_that_changes_no_answer_is_explained():
    X = pd.DataFrame({"level": np.linspace(0, 10, 2000)})
    y = np.where((X.level > 5) & (X.index % 3 == 0), "ill", "well")
    model = AcquisitionClassifier("protocol", max_leaves=2, mean_cost=1, effort=0.02).fit(X, y)._model
    rule = export(replace(model, task=replace(model.task, scoring=None)))  # as a file of format 2 has it
    assert "Get level" in rule
    assert "Answer ill" not in rule
    assert "how sure" in rule
    assert "how sure" not in one_test().export()


def test_users_texts_are_no_formulas_or_markup(tmp_path):
    model = trial("awkward").estimator
    model.export(path := tmp_path / "form.xlsx")
    cells = [cell for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert AWKWARD["sugar"] in [cell.value for cell in cells]
    assert model.export(format="html").count("<script>") == 1
    assert "<script>" not in model.export(format="surveyjs")


@pytest.mark.parametrize("format", ["sql", "surveyjs", "html", "text"])
def test_a_redirected_export_is_the_file_itself_under_any_code_page(format, tmp_path):
    one_test("Возраст é").save(model := tmp_path / "model")
    command("export", model, "--format", format, "-o", written := tmp_path / "written")
    arguments = [sys.executable, "-m", "askless", "export", model, "--format", format]
    printed = subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert printed == written.read_bytes()
    assert "Возраст é" in printed.decode()

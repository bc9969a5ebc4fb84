import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from askless.live.interviews import Interviewer
from askless.server.app import create_app
from askless.tables.questions import read_questions
from tests.live.clinic import command
from tests.treatment_worlds import trap, trap_decider

QUICK = "--policy static --predictor network --effort 0.05 --jobs 1"
ROLES = "--target health --treatment care --propensity chance"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trap(400, 1).to_csv("log.csv", index=False)
    trap_decider().save("model")

    def line(text, status=0):
        assert command(*text.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return line


def test_fit_and_evaluate_with_costs_and_logged_propensities(run):
    fitted = run(f"fit log.csv {ROLES} --treatment-costs drug=0.2 {QUICK} -o priced").out
    assert "for the highest 'health'" in fitted and "'drug' 0.2" in fitted
    found = json.loads(run("evaluate priced log.csv --json --cases cases.csv --report priced.html").out)
    assert "Treatment costs" in Path("priced.html").read_text()
    assert found["value"] == pytest.approx(trap(400, 1).eval("0.8 * young - 4 * frail").mean(), abs=0.2)
    assert (pd.read_csv("cases.csv").prediction == np.where(trap(400, 1).young, "drug", "rest")).all()
    trap(400, 1).drop(columns="chance").to_csv("bare.csv", index=False)
    assert "propensities are estimated" in run("evaluate priced bare.csv --json").err


def test_the_tables_and_the_report_say_whether_personalising_helps(run, tmp_path):
    printed = run("evaluate model log.csv --report report.html --by young").out
    for text in (printed, (tmp_path / "report.html").read_text()):
        assert "Personalising beats giving" in text and "One for all" in text and "inverse" in text


def test_without_the_treatment_there_is_no_value(run):
    trap(20, 1).drop(columns="care").to_csv("bare.csv", index=False)
    printed = run("evaluate model bare.csv --json")
    assert "value" not in json.loads(printed.out) and "--treatment COL" in printed.err


def test_estimate_leaves_out_rows_without_a_treatment(run):
    table = trap(250, 1)
    table.assign(care=table.care.mask(table.index < 10)).to_csv("gaps.csv", index=False)
    found = json.loads(run(f"estimate gaps.csv {ROLES} {QUICK} --folds 2 --by young --json").out)
    assert found["n"] == sum(part["n"] for part in found["by"]["young"]) == 240
    single = next(other for other in found["baselines"] if other["baseline"] == "single_treatment")
    assert single["value_low"] < -4 * table.frail.mean() < single["value_high"]


def test_live_cases(run, monkeypatch, tmp_path):
    (tmp_path / "open.csv").write_text("young,frail\n1,\n,0\n")
    steps = pd.read_csv(io.StringIO(run("next model open.csv").out))
    assert (steps.prediction[0], steps.feature[1]) == ("drug", "young")
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n"))
    assert "drug" in run("ask model").out
    model = trap_decider()._model
    with TestClient(create_app(Interviewer(model, read_questions(model.schema)))) as client:
        assert client.post("/v1/next", json={"answers": {"young": 0}}).json()["prediction"] == "rest"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (f"{ROLES} --trees model", "tree model"),
        (f"{ROLES} --coverage 0.9", "coverage"),
        (f"{ROLES} --error-costs log.csv", "Error costs"),
        (f"{ROLES} --task regress", "leave out --task"),
        (f"{ROLES} --treatment-costs drug", "NAME=VALUE"),
        ("--target health --treatment health", "two columns"),
        ("--target health --lower-is-better", "need --treatment"),
    ],
)
def test_options_that_cannot_serve_are_refused(run, options, words):
    assert words in " ".join(run(f"fit log.csv {options} -o other", status=2).err.split())

"""Where the product is a risk, every output leads with it. Where the answer hardly varies, that is said."""

import csv
import io
import re
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier
from askless.tasks.decision_rule import Rule
from askless.tasks.risk import percent, risk_text
from tests.released.models import command
from tests.server.test_app import connect, post

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")

# The scan separates a risk of 2% from one of 30%, so the likeliest class is always "well".
PLACES = np.arange(1000)
X = pd.DataFrame({"scan": PLACES % 2 * 10 + PLACES % 7 / 7})
Y = pd.Series(np.where(np.where(PLACES % 2, 15, 1) > PLACES // 2 % 50, "ill", "well"), name="state")
HIGH = r"Risk of ill: (2[6-9]|3[0-4])%"


@cache
def fitted():
    return AcquisitionClassifier("protocol", max_leaves=2, max_cost=1, effort=0.02).fit(X, Y)


@pytest.fixture
def model(tmp_path):
    fitted().save(path := tmp_path / "model.askless")
    return path


@pytest.fixture
def table(tmp_path):
    X.assign(state=Y).to_csv(path := tmp_path / "table.csv", index=False)
    return path


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_risk_is_worded_by_its_classes_and_its_size():
    task = fitted()._model.task
    assert risk_text(task, np.array([0.023, 0.977])) == "Risk of ill: 2.3%"
    assert risk_text(replace(task, labels=("1", "2")), np.array([0.4, 0.6])) == "Risk of state = 1: 40%"
    assert risk_text(replace(task, scoring="accuracy"), np.array([0.4, 0.6])) == ""
    referring = replace(task, rule=Rule(refer_cost=1, mistake_cost=10))
    assert risk_text(referring, np.array([0.4, 0.6])) == "Risk of ill: 40%; refer"
    three = replace(task, labels=("low", "mid", "top"), scoring="log_loss")
    belief = np.array([0.2, 0.7, 0.1])
    assert risk_text(three, belief) == "Chances: mid 70%, low 20%, top 10%"
    assert risk_text(replace(three, rule=Rule((1, 2))), belief) == "Risk of mid or top: 80%"
    assert list(map(percent, (0.0004, 0.0999, 0.998))) == ["under 0.1%", "10%", "over 99%"]


@pytest.mark.parametrize("format", ["text", "html", "surveyjs"])
def test_a_protocol_tells_the_risk_and_no_answer(format):
    written = fitted().export(format=format)
    assert re.search(HIGH, written)
    assert not re.search(r"[Aa]nswer well|% right|how sure", written)


def test_steps_and_files_carry_the_risk(model, table, tmp_path):
    stop = fitted().next({"scan": 10})
    assert (stop.action, stop.prediction, stop.risk) == ("stop", "well", stop.probabilities["ill"])
    assert fitted().simulate(X).risks[1] == stop.risk
    command("evaluate", model, table, "--json", "--cases", cases := tmp_path / "cases.csv")
    assert float(rows_of(cases.read_text())[1]["risk"]) == stop.risk

    (worklist := tmp_path / "open.csv").write_text("id,risk,scan\n1,mine,10\n2,mine,sent\n")
    for _ in range(2):
        command("next", model, worklist, "-o", worklist, "--pending", "sent")
    done, waiting = rows_of(worklist.read_text())
    assert worklist.read_text().count("askless_risk") == 1
    assert (done["risk"], done["prediction"]) == ("mine", "well")
    assert float(done["askless_risk"]) == pytest.approx(stop.risk, rel=1e-3)
    assert float(waiting["askless_risk"]) == pytest.approx(Y.eq("ill").mean(), abs=0.02)


def test_the_terminal_tells_the_risk_unless_the_belief_is_hidden(model, tmp_path):
    with patch("sys.stdin", io.StringIO("10\n10\n")):
        shown = command("ask", model, "--log", log := tmp_path / "log.csv")
        hidden = command("ask", model, "--hide-belief")
    assert re.search(HIGH, shown)
    assert "well" not in shown
    assert "Risk" not in hidden
    assert float(rows_of(log.read_text())[0]["interview_risk"]) == fitted().next({"scan": 10}).risk


def test_the_service_tells_the_risk_unless_the_belief_is_hidden():
    shown = connect(fitted()._model)
    reply = post(shown, {"scan": 10})
    assert reply["risk"] == fitted().next({"scan": 10}).risk
    assert re.fullmatch(HIGH, reply["risk_text"])
    assert shown.get("/v1/model").json()["risk_of"] == "ill"
    hidden = connect(fitted()._model, hide_belief=True)
    reply = post(hidden, {"scan": 10})
    assert [reply["risk"], reply["risk_text"], hidden.get("/v1/model").json()["risk_of"]] == [None] * 3


def test_the_report_tells_risks_and_that_the_answer_is_always_the_same(model, table, tmp_path):
    printed = command("evaluate", model, table, "--examples", "--report", report := tmp_path / "report.html")
    page = report.read_text()
    assert "Each case gets its risk of ill." in page
    assert "mean risk of ill: " in page
    assert re.search(r"It stops, as [^.]+\. Risk of ill: \d", page)
    assert "answers well" not in page
    for text in (printed, page, command("info", model)):
        assert re.search(r"same for nearly everyone: .+ for all of .+--sensitivity.+--error-costs", text)


def test_nothing_is_said_where_the_answers_vary(table, tmp_path):
    options = "--target state --scoring balanced_accuracy --policy protocol --max-cost 1 --effort 0.02"
    printed = command("fit", table, "-o", model := tmp_path / "balanced.askless", *options.split())
    assert "Scoring: balanced_accuracy." in printed
    assert "Answer ill" in printed
    assert "nearly everyone" not in printed + command("evaluate", model, table)

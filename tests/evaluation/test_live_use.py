"""Selective history, monitoring, and learning from the log."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import askless
from askless import AcquisitionClassifier, AsklessWarning
from askless.live.exploration import is_explored
from tests.released.models import command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
QUICK = {"policy": "information", "predictor": "circuit", "effort": 0.1}


def world(rows, seed=0, useful="a"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(5, 1, size=(rows, 4)).round(2), columns=["age", "a", "b", "c"])
    risk = 2 * (X[useful] - 5) + 0.7 * (X.c - 5) + 0.3 * rng.normal(size=rows)
    return X, pd.Series(np.where(risk > 0, "ill", "well"), name="state")


def selective(X, seed=0):
    chances = np.where(X.age > 5, 0.2, 0.6)[:, None] * (X.columns != "age")
    return X.mask(np.random.default_rng(seed).random(X.shape) < chances)


def test_as_live_recovers_the_bill_and_the_accuracy():
    (X, y), (test, truth) = world(2500), world(2000, seed=1)
    model = AcquisitionClassifier(**QUICK, given=["age"], mean_cost=1.2, as_live=True).fit(selective(X), y)
    live = model.simulate(test, truth).metrics
    recorded = model.simulate(selective(test), truth, as_recorded=True).metrics
    mended = model.simulate(selective(test), truth, as_live=True).metrics
    assert live["mean_cost"] == pytest.approx(1.2, rel=0.1)
    for key in ("mean_cost", "accuracy"):
        assert recorded[f"{key}_high"] < mended[f"{key}_low"] < live[key] < mended[f"{key}_high"]


def test_the_policy_keeps_out_of_what_was_never_ordered():
    X, y = world(2000)
    X.loc[X.age < 4.5, "a"] = np.nan
    with pytest.warns(AsklessWarning, match="'a'.*age.*cannot tell"):
        model = AcquisitionClassifier(**QUICK, given=["age"], max_cost=1, as_live=True).fit(X, y)
    assert [model.next({"age": age}).feature for age in (3.5, 6)] == ["c", "a"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    AcquisitionClassifier(**QUICK, max_cost=4, mean_cost=1.4).fit(*world(3000)).save(path)
    return path


def worked_through(model, X, y, path, *options):
    """Run `next` on a worklist and fill in what it orders, until every case has stopped."""
    table = (X * np.nan).assign(case_id=[f"case {n}" for n in X.index], state=y)
    while "action" not in table or (table.action == "ask").any():
        for name in X if "action" in table else ():
            table[name] = table[name].mask([name in str(own).split(";") for own in table.feature], X[name])
        table.to_csv(path, index=False)
        command("next", model, path, "-o", path, *options)
        table = pd.read_csv(path)
    return table


def alarms(model, log, *options):
    return json.loads(command("monitor", model, log, "--json", *options))["alarms"]


def test_a_clean_log_is_quiet_and_a_new_unit_is_named_with_its_start(model, tmp_path):
    X, y = world(800, seed=1)
    table = worked_through(model, X, y, log := tmp_path / "log.csv")
    figures = json.loads(command("monitor", model, log, "--json"))
    assert (figures["n"], figures["alarms"]) == (800, [])
    assert figures["mean_cost"] == pytest.approx(table.askless_cost.mean())
    X.loc[500:, "a"] *= 10
    worked_through(model, X, y, log)
    first, *others = alarms(model, log, "--report", page := tmp_path / "page.html")
    assert (first["kind"], first["feature"]) == ("answers", "a")
    assert abs(first["since_case"] - 501) < 10
    assert "unit" in first["text"]
    assert "quality" in [alarm["kind"] for alarm in others]
    assert "<svg" in page.read_text()
    assert "Since row" in command("monitor", model, log)


def test_other_spending_needs_rows_to_expect_from(model, tmp_path):
    worked_through(model, *world(300, seed=1), log := tmp_path / "log.csv", "--cost-weight", 0.001)
    with pytest.raises(AssertionError, match="--baseline FILE"):
        alarms(model, log, "--cost-weight", 0.001)
    world(1000, seed=2)[0].to_csv(past := tmp_path / "past.csv", index=False)
    assert alarms(model, log, "--cost-weight", 0.001, "--baseline", past) == []


def test_a_model_refitted_on_its_explored_log_finds_the_feature_that_it_never_asked(model, tmp_path):
    year, (test, truth) = world(5000, seed=1, useful="b"), world(3000, seed=2, useful="b")
    table = worked_through(model, *year, log := tmp_path / "log.csv", "--explore", 0.05)
    explored = table.askless_explored == 0.05
    assert explored.tolist() == [is_explored(case, 0.05) for case in table.case_id]
    assert 0.04 < explored.mean() < 0.06
    assert table[explored][list(test)].notna().all(axis=None)
    command(
        "fit", log, "--target", "state", "--mean-cost", 1.4, "--effort", 0.1, "-o", refitted := tmp_path / "m"
    )
    before, stale = askless.load(model).score(*world(3000, seed=2)), askless.load(model).score(test, truth)
    assert askless.load(refitted).score(test, truth) > stale + 0.8 * (before - stale)


def test_exploring_keeps_to_the_cap(model, tmp_path):
    table = worked_through(model, *world(60, seed=1), tmp_path / "log.csv", "--explore", 1, "--max-cost", 3)
    assert set(table.askless_cost) == {3}
    assert table[["age", "b"]].notna().any().all()


def test_quality_is_watched_beside_a_baseline_and_the_real_bill_is_named(model, tmp_path):
    X, y = world(300, seed=1)
    table = X.assign(state=y[::-1].to_numpy(), askless_cost=9)
    table.astype({"b": object}).assign(b=["sent", *X.b[1:]]).to_csv(log := tmp_path / "log.csv", index=False)
    X.to_csv(past := tmp_path / "past.csv", index=False)
    assert [alarm["kind"] for alarm in alarms(model, log, "--baseline", past)] == ["quality"]
    run = [sys.executable, "-m", "askless", "monitor", model, log, "--report", tmp_path / "page.html"]
    said = " ".join(subprocess.run(run, capture_output=True, text=True, check=True).stderr.split())
    assert "own mean bill is 9" in said
    assert "own mean bill is 9" in (tmp_path / "page.html").read_text()
    assert "'sent'" in said


def test_a_broken_promise_is_an_alarm(tmp_path):
    fitted = AcquisitionClassifier(**QUICK, mean_cost=1.4, positive="ill", sensitivity=0.95).fit(*world(3000))
    fitted.save(model := tmp_path / "model")
    X, y = world(800, seed=1)
    for missed in (0, 60):
        y[np.flatnonzero(fitted.predict(X) == "well")[:missed]] = "ill"
        X.assign(state=y).to_csv(log := tmp_path / "log.csv", index=False)
        assert ["sensitivity" in alarm["text"] for alarm in alarms(model, log)] == [True] * bool(missed)


def test_only_each_persons_last_whole_interview_counts(model, tmp_path):
    reasons = ["nothing left"] * 3 + ["finished early, on request"]
    table = world(4, seed=1)[0].assign(
        interview_id=list("aabc"), interview_reason=reasons, interview_time="2026"
    )
    table.to_csv(log := tmp_path / "log.csv", index=False)
    assert json.loads(command("monitor", model, log, "--json"))["n"] == 2


def test_open_cases_raise_no_alarm_but_a_new_unit_still_does(model, tmp_path):
    table = worked_through(model, *world(800, seed=1), log := tmp_path / "log.csv")
    is_open = (table.askless_cost > 1) & (table.index > 400)
    table[~is_open].to_csv(log, index=False)
    assert alarms(model, log)  # the finished cases alone are a biased sample
    table["action"] = np.where(is_open, "ask", "stop")
    table.to_csv(log, index=False)
    assert f"No alarm in {800 - is_open.sum()} cases, with {is_open.sum()} more" in command(
        "monitor", model, log
    )
    table.assign(a=10 * table.a).to_csv(log, index=False)
    assert alarms(model, log)[0]["text"].startswith("'a' is over ")

"""Sensitivity, referral, rounds and what a case brings along."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import askless
from askless import AcquisitionClassifier, AsklessWarning
from tests.released.models import command

QUICK = {"policy": "information", "predictor": "circuit", "effort": 0.05}
SHIFTS = np.array([2.0, 1.5, 1.0, 0.5, 0.0])


def world(rows, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.3
    X = pd.DataFrame(rng.normal(size=(rows, 5)) + np.outer(ill, SHIFTS), columns=list("abcde"))
    return X, pd.Series(np.where(ill, "ill", "well"), name="state")


@pytest.fixture(scope="module")
def sensitive():
    return AcquisitionClassifier(**QUICK, positive="ill", sensitivity=0.95, mean_cost=2, max_rounds=2).fit(
        *world(3000)
    )


def test_the_figures_are_those_of_the_answers(sensitive):
    X, y = world(4000, seed=1)
    run = sensitive.simulate(X, y, practice=["a", "b", "c"])
    found, ill, figures = run.predictions == "ill", (y == "ill").to_numpy(), run.metrics
    expected = [found[ill].mean(), 1 - found[~ill].mean(), ill[found].mean(), 1 - ill[~found].mean()]
    assert [figures[key] for key in ("sensitivity", "specificity", "ppv", "npv")] == pytest.approx(expected)
    assert figures["sensitivity"] > 0.94
    assert figures["specificity"] > 0.55
    assert 1.6 < figures["mean_cost"] < 2.1
    assert figures["saving_per_thousand"] == pytest.approx(1000 * (3 - figures["mean_cost"]))


def test_a_case_takes_the_same_rounds_live_and_in_a_worklist(sensitive, tmp_path):
    X, _ = world(30, seed=2)
    run = sensitive.simulate(X)
    assert run.rounds.max() == 2
    for case, bought, count in zip(X.to_dict("records"), run.acquired, run.rounds, strict=True):
        answers, rounds = {}, 0
        while (step := sensitive.next(answers)).action == "ask":
            answers, rounds = answers | {name: case[name] for name in step.features}, rounds + 1
            assert step.price == len(step.features)
        assert (set(answers), rounds, sensitive.acquire(case.get)) == (set(bought), count, step)
    sensitive.save(model := tmp_path / "model")
    (cases := tmp_path / "cases.csv").write_text("id,a,b,c,d,e\nx,,,,,\ny,sent,,,,\n")
    new, waiting = csv.DictReader(io.StringIO(command("next", model, cases, "--pending", "sent")))
    assert (new["feature"], waiting["action"]) == (";".join(sensitive.next().features), "wait")
    assert askless.load(model).get_params()["sensitivity"] == 0.95


def test_too_few_positives_promise_nothing():
    with pytest.warns(
        AsklessWarning, match=r"cannot be promised from \d+ held-out positive cases. It needs 230"
    ):
        AcquisitionClassifier(**QUICK, positive="ill", sensitivity=0.99, max_cost=3).fit(*world(300))


def test_a_case_is_referred_exactly_when_that_is_cheaper_than_its_risk(tmp_path):
    model = AcquisitionClassifier(**QUICK, error_costs={"ill": 100, "well": 100}, refer_cost=10).fit(
        *world(1500)
    )
    X, y = world(500, seed=1)
    run = model.simulate(X, y)
    referred = run.predictions == "refer"
    assert 0 < referred.mean() < 0.5
    assert (referred == (100 * run.probabilities.min(axis=1) > 10)).all()
    model.save(path := tmp_path / "model")
    X.assign(state=y).to_csv(test := tmp_path / "test.csv", index=False)
    figures = json.loads(command("evaluate", path, test, "--json", "--report", tmp_path / "report.html"))
    assert figures["referred"] == referred.mean()


def test_what_is_volunteered_is_used_and_not_billed(tmp_path):
    X, y = world(800)
    X["said"] = np.where(np.arange(800) % 2, "a;b", "")
    model = AcquisitionClassifier(**QUICK, volunteered="said", max_cost=1).fit(X, y)
    run = model.simulate(X, y)
    assert not {"a", "b"} & {name for bought in run.acquired[1::2] for name in bought}
    assert run.by(X.said)[0]["accuracy"] > run.by(X.said)[1]["accuracy"]
    known = {"a": 1.0, "b": 0.7}
    assert (model.next(known).cost, model.next(known | {"said": ["a", "b"]}).cost) == (2, 0)
    model.save(path := tmp_path / "model")
    (cases := tmp_path / "cases.csv").write_text("said,a,b,c,d,e\na;b,1,0.7,,,\na,1,0.7,,,\n")
    assert [row["askless_cost"] for row in csv.DictReader(io.StringIO(command("next", path, cases)))] == [
        "0",
        "1",
    ]


def test_every_test_of_a_protocol_can_change_its_answer():
    fitted = AcquisitionClassifier("protocol", positive="ill", sensitivity=0.9, mean_cost=2, effort=0.05)
    model = fitted.fit(*world(3200))._model
    tree = model.protocol.protocol
    usual = model.task.choices(tree.beliefs)
    in_fallback = model.task.for_fallbacks.choices(tree.beliefs)
    below = [{answer} for answer in np.where(tree.is_fallback, in_fallback, usual)]
    for node in range(len(below) - 1, 0, -1):
        below[tree.parents[node]] |= below[node]
    assert {len(below[node]) for node in np.flatnonzero(tree.column >= 0)} == {2}
    figures = fitted.simulate(*world(4000, seed=1)).metrics
    assert figures["sensitivity"] > 0.89
    assert figures["mean_cost"] == pytest.approx(model.usual_cost, rel=0.06)
    assert "A sensitivity of 0.9 holds" in fitted.export()

import copy
import csv
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import askless
from askless import AsklessError, VisitPlanner
from askless.server.app import create_app
from askless.tables.table import as_table
from askless.tables.times import read_hours
from askless.visits.reading import read_for
from tests.released.models import command
from tests.stays import LAYOUT, RANGES, stays

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
OPTIONS = ("--long", "test,value", "--id", "stay", "--time", "hour", "--effort", 0.1)


@pytest.fixture(scope="module")
def skipper():
    return VisitPlanner(**LAYOUT, ranges=RANGES, skip_accuracy=0.95, effort=0.1).fit(stays(500)[0])


@pytest.fixture(scope="module")
def measurer():
    return VisitPlanner(**LAYOUT, mean_cost=0.25, effort=0.1).fit(*stays(500))


def orders(*rows):
    return pd.DataFrame(rows, columns=["stay", "hour", "test", "value"])


def test_it_skips_what_is_steady_and_keeps_its_promise(skipper):
    found = skipper.evaluate(stays(1500, seed=1)[0])
    assert found["repeats"] == 1500 * 4 * 3
    assert found["skipped_accuracy"] >= 0.95
    shares = {name: own["skipped"] for name, own in found["tests"].items()}
    assert shares["steady"] > 0.7
    assert shares["jumpy"] < 0.02
    assert shares["marker"] == 0
    assert all(rule["skipped_accuracy"] < 0.8 for rule in found["minimum_intervals"])


@pytest.mark.parametrize("planner", ["skipper", "measurer"])
def test_changing_the_skipped_results_changes_no_decision(planner, request):
    model = request.getfixturevalue(planner).model_
    visits = read_for(model, as_table(stays(200, seed=2)[0])).visits
    rows, run = model.run(visits)
    assert 0.05 < run.mean() < 0.95
    other_rows, other_run = model.run(replace(visits, results=np.where(run, visits.results, -1e3)))
    assert np.array_equal(run, other_run)
    assert np.array_equal(rows, other_rows, equal_nan=True)


def test_an_order_is_decided_from_the_results_before_it(skipper):
    table = orders(
        ("a", 0, "steady", 8.0), ("a", 8, "STEADY", None), ("a", 8, "jumpy", None), ("b", 8, "steady", None)
    )
    decisions = skipper.next(pd.concat([table, orders(("a", 8, "new test", None))]))
    assert [(one.row, one.action, one.prediction) for one in decisions] == [
        (1, "skip", "high"),
        (2, "ask", None),
        (3, "ask", None),
        (4, "ask", None),
    ]
    assert decisions[0].confidence > 0.95
    assert decisions[1].reason == "this is the first result"


def test_a_change_that_matters_and_a_greatest_age_each_stop_a_skip():
    def action(hour, **limits):
        ranges = pd.DataFrame([{"feature": "steady", "low": 4, "high": 6} | limits])
        planner = VisitPlanner(**LAYOUT, ranges=ranges, skip_accuracy=0.9, effort=0.05).fit(stays(200)[0])
        return planner.next(orders(("a", 0, "steady", 5.0), ("a", hour, "steady", None)))[0].action

    assert [action(8, max_age=8), action(9, max_age=8), action(8, change=0.02)] == ["skip", "ask", "ask"]


def test_a_missed_change_counts_as_told_wrongly(skipper):
    model = skipper.model_
    ranges = tuple(own and replace(own, change=2) for own in model.aim.ranges)
    planner = copy.copy(skipper)
    planner.model_ = replace(model, aim=replace(model.aim, ranges=ranges))
    found = planner.evaluate(orders(("a", 0, "steady", 8.0), ("a", 8, "steady", 12.0)))
    assert (found["skipped"], found["skipped_accuracy"], found["abnormal_told_normal"]) == (1, 0, 0)


@pytest.mark.parametrize(
    ("text", "hours"), [("90 mins", 1.5), ("2 days", 48), ("1wk", 168), ("2 decades", None)]
)
def test_a_greatest_age_is_read_in_its_unit(text, hours):
    assert read_hours(text) == hours


def test_a_broken_formula_is_not_taken_for_an_open_range():
    ranges = pd.DataFrame({"feature": ["steady"], "low": ["#REF!"], "high": [6]})
    with pytest.raises(AsklessError, match="Mend the formula"):
        VisitPlanner(**LAYOUT, ranges=ranges).fit(stays(60)[0])


def test_a_test_that_needs_no_draw_of_its_own_is_run_more_readily():
    X = stays(400)[0]
    costs = [
        askless.Price(name, 10.1, group="draw", cost_in_group=0.1) for name in ("steady", "jumpy", "marker")
    ]
    planner = VisitPlanner(**LAYOUT, ranges=RANGES, skip_accuracy=0.9, costs=costs, effort=0.05).fit(X)
    model = replace(planner.model_, cost_weight=0.02)

    def skipped(table):
        visits = read_for(model, as_table(table)).visits
        return 1 - model.run(visits)[1][:, model.tests.names.index("steady")].mean()

    assert skipped(X[X.test == "steady"]) > skipped(X) + 0.05


def test_for_an_outcome_it_measures_what_tells_and_beats_a_schedule(measurer):
    found = measurer.evaluate(*stays(1000, seed=1))
    assert found["mean_cost"] == pytest.approx(0.25, rel=0.15)
    assert found["tests"]["marker"]["skipped"] < found["tests"]["jumpy"]["skipped"] - 0.1
    schedule, everything = found["baselines"]
    assert schedule["mean_cost"] >= found["mean_cost"]
    assert found["last_visit"]["auroc"] > max(schedule["last_visit"]["auroc"] - 0.01, 0.9)
    assert everything["mean_cost"] == 3


def test_the_commands_go_from_an_export_with_dates_to_a_list_of_orders(tmp_path):
    X = stays(300)[0]
    X["hour"] = (pd.Timestamp("2026-03-20") + pd.to_timedelta(X.hour, "h")).dt.strftime("%d/%m/%Y %H:%M")
    X["flag"] = np.where(X.value > 6, "H", "")
    X.to_csv(export := tmp_path / "export.csv", index=False)
    (ranges := tmp_path / "ranges.csv").write_text("Test;Low;High;max_age\nsteady;4,0;6,0;2 d\n")
    printed = command(
        "fit", export, *OPTIONS, "--ranges", ranges, "--skip-accuracy", 0.9, "-o", model := tmp_path / "m"
    )
    assert "not used: not named in --given" in printed
    assert "max age 48" in command("info", model)

    report, cases = tmp_path / "report.html", tmp_path / "cases.csv"
    found = json.loads(command("evaluate", model, export, "--json", "--cases", cases, "--report", report))
    rows = pd.read_csv(cases)
    assert rows[["stay", "hour", "test"]].equals(X[["stay", "hour", "test"]])
    skipped = rows[rows.action == "skip"]
    levels = np.select([skipped.value < 4, skipped.value > 6], ["low", "high"], "normal")
    assert found["skipped"] == pytest.approx(len(skipped) / found["repeats"])
    assert found["skipped_accuracy"] == pytest.approx((levels == skipped.prediction).mean())
    assert "A made-up patient" in report.read_text()
    assert "normal from 4 to 6" in report.read_text()
    is_repeat = rows.duplicated(["stay", "test"]) & (rows.test == "steady")
    assert found["abnormal_repeats"] == (is_repeat & ~rows.value.between(4, 6)).sum()

    (today := tmp_path / "today.csv").write_text(
        "stay,hour,test,value\na,2026-04-01 06:00,steady,5\na,2026-04-01 14:00,steady,\na,2026-04-09 "
        "06:00,steady,\n"
    )
    for _ in range(2):
        command("next", model, today, "-o", today)
        written = list(csv.DictReader(io.StringIO(today.read_text())))
        assert [(row["action"], row["prediction"]) for row in written] == [
            ("", ""),
            ("skip", "normal"),
            ("ask", ""),
        ]
        assert len(written[0]) == 8


def test_the_service_takes_a_history(skipper):
    client = TestClient(create_app(skipper.model_))
    history = [{"time": 0, "test": "steady", "value": 2.5}, {"time": 7, "test": "steady", "value": None}]
    (order,) = client.post("/v1/next", json={"history": history}).json()["orders"]
    assert (order["row"], order["action"], order["prediction"]) == (1, "skip", "low")
    refused = client.post("/v1/next", json={"history": [{"time": "soon", "test": "steady"}]})
    assert (refused.status_code, refused.json()["field"]) == (422, "history")
    assert "$defs" not in client.get("/openapi.json").text


def test_a_saved_planner_decides_alike(measurer, tmp_path):
    measurer.save(tmp_path / "model")
    table = orders(("a", 0, "marker", 1.0), ("a", 8, "marker", None), ("a", 8, "jumpy", None))
    assert askless.load(tmp_path / "model").next(table) == measurer.next(table)


def test_a_long_table_without_the_option_is_refused_with_the_command(tmp_path):
    X, y = stays(60)
    X.assign(died=y).to_csv(export := tmp_path / "export.csv", index=False)
    with pytest.raises(AssertionError, match="add --long test,value --id stay --time hour"):
        command("fit", export, "--target", "died", "-o", tmp_path / "model")


def test_without_a_time_a_long_table_gives_what_its_wide_twin_does(tmp_path):
    X, y = stays(300, visits=1)
    long = X.drop(columns="hour").assign(died=y)
    wide = (
        long.pivot(index=["stay", "died"], columns="test", values="value")
        .loc[long.stay.unique()]
        .reset_index()
    )
    long.to_csv(tmp_path / "long.csv", index=False)
    wide[["stay", "died", "steady", "jumpy", "marker"]].to_csv(tmp_path / "wide.csv", index=False)
    fit = "--target", "died", "--id", "stay", "--policy", "static", "--effort", 0.05, "--max-cost", 1
    figures = []
    for name, options in {"long": ("--long", "test,value"), "wide": ()}.items():
        command("fit", table := tmp_path / f"{name}.csv", *fit, *options, "-o", tmp_path / name)
        figures.append(json.loads(command("evaluate", tmp_path / name, table, "--json"))["auroc"])
    assert figures[0] == figures[1] > 0.85
    (cases := tmp_path / "open.csv").write_text("stay,test,value\na,jumpy,\nb,marker,2\nb,steady,\n")
    steps = csv.DictReader(io.StringIO(command("next", tmp_path / "long", cases)))
    assert [(row["stay"], row["action"], row["feature"]) for row in steps] == [
        ("a", "ask", "marker"),
        ("b", "stop", ""),
    ]

    settings = {"long": ("test", "value"), "id": "stay", "max_cost": 1, "effort": 0.05}
    model = askless.AcquisitionClassifier("static", **settings).fit(long.drop(columns="died"), y)
    assert model.simulate(long.drop(columns="died"), y).metrics["auroc"] == figures[0]
    with pytest.raises(AsklessError, match="that case has another result of this test"):
        model.predict(stays(20)[0].drop(columns="hour"))

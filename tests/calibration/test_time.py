"""Tables that drift, and the column that says when each row happened."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier, AsklessError, AsklessWarning
from askless.tables.table import as_table
from askless.tables.times import read_times
from tests.released.models import command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
QUICK = {"policy": "static", "effort": 0.05, "max_cost": 1, "positive": 1, "sensitivity": 0.9}


def rows(periods, shift, seed=0, count=3000):
    """`shift` says how far the marker of the ill lies from that of the others, by period."""
    rng = np.random.default_rng(seed)
    when = rng.uniform(*periods, count)
    ill = (rng.random(count) < 0.4) * 1
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta((365 * when).round(), "D")
    marker = rng.normal(ill * shift(when), 1).round(3)
    return pd.DataFrame({"day": days.strftime("%Y-%m-%d"), "marker": marker}), ill


def sensitivity(model, shift):
    return model.simulate(*rows((1, 1.2), shift, seed=1)).metrics["sensitivity"]


def sliding(when):
    return 3.5 - 2 * when


def test_a_promise_rests_on_the_latest_rows():
    def new_assay(when):
        return np.where(when < 0.6, 3.5, 2)

    model = AcquisitionClassifier(**QUICK, time="day").fit(*rows((0, 1), new_assay))
    assert sensitivity(model, new_assay) >= 0.88
    assert model._model.task.rule.requirement.is_promised


@pytest.mark.parametrize("time", ["day", None])
def test_a_table_that_goes_on_drifting_keeps_its_sensitivity_in_the_next_period(time):
    with pytest.warns(AsklessWarning, match="later rows|falls over time"):
        model = AcquisitionClassifier(**QUICK, time=time).fit(*rows((0, 1), sliding, count=12_000))
    assert sensitivity(model, sliding) >= 0.88
    assert not model._model.task.rule.requirement.is_promised


def test_dates_change_nothing_where_nothing_drifts():
    X, y = rows((0, 1), lambda _: 2.5)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dated = AcquisitionClassifier(**QUICK).fit(X, y)
    assert not any("later rows" in str(one.message) for one in caught)
    assert dated._model.task.rule == AcquisitionClassifier(**QUICK).fit(X[["marker"]], y)._model.task.rule


def test_the_spending_is_met_on_the_latest_rows():
    def patients(periods, seed):
        rng = np.random.default_rng(seed)
        when = rng.uniform(*periods, 3000)
        doubt = rng.random(3000) * np.where(when < 0.7, 0.5, 1)
        scan = rng.normal(size=3000)
        return pd.DataFrame({"when": when, "doubt": doubt, "scan": scan}), (scan > 2.5 - 2.5 * doubt) * 1

    settings = {"given": ["doubt"], "mean_cost": 0.3, "time": "when", "effort": 0.1, "scoring": "log_loss"}
    model = AcquisitionClassifier("staged", **settings).fit(*patients((0, 1), 0))
    assert model.simulate(patients((1, 1.2), 1)[0]).costs.mean() == pytest.approx(0.3, rel=0.2)


def test_estimate_tests_forward_in_time(tmp_path):
    X, y = rows((0, 1), lambda when: np.where(when < 0.75, 3, -3), count=900)
    X.assign(ill=y).to_csv(table := tmp_path / "past.csv", index=False)
    options = "--target", "ill", "--time", "day", "--folds", 2, "--policy", "static", "--effort", 0.05
    command("estimate", table, *options, "--id", "day", "--cases", cases := tmp_path / "cases.csv")
    tested = pd.read_csv(cases).sort_values("day")
    is_right = tested.prediction == tested.truth
    assert len(tested) == 600
    assert tested.day.min() >= X.day.sort_values().iloc[299]
    assert is_right[:250].mean() > 0.85 > 0.7 > is_right[-180:].mean()


def test_monitor_orders_by_time_and_gives_the_date(tmp_path):
    AcquisitionClassifier("static", effort=0.05, time="day").fit(*rows((0, 1), lambda _: 2)).save(
        tmp_path / "m"
    )
    X = rows((1, 2), lambda _: 2, seed=1, count=600)[0].sort_values("day", ascending=False)
    X.assign(marker=X.marker + 40 * (X.day >= "2025-09-01")).to_csv(tmp_path / "log.csv", index=False)
    alarm = json.loads(command("monitor", tmp_path / "m", tmp_path / "log.csv", "--json"))["alarms"][0]
    assert "2025-08-25" < alarm["since"][:10] < "2025-09-08"


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-13 06:00", "2024-02-01T18:00"],
        ["13/01/2024 06:00", "01/02/2024 18:00"],
        ["1/13/2024 6:00 AM", "2/1/2024 6:00 PM"],
        ["13.01.24 06:00", "01.02.24 18:00"],
        ["13 Jan 2024 06:00", "Feb 1, 2024 19:00 +01:00"],
        ["202401130600", "202402011800"],
    ],
)
def test_dates_are_read_as_people_write_them(cells):
    times = read_times(as_table({"when": cells}), "when")
    assert (times.is_dated, np.diff(times.values).tolist()) == (True, [19.5 * 24])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024", "03/02/2024"], "day or the month"),
        (["2024-01-01", ""], "row 1"),
        (["08:30"], "no date"),
    ],
)
def test_a_doubtful_time_is_refused(cells, cause):
    with pytest.raises(AsklessError, match=cause):
        read_times(as_table({"when": cells}), "when")

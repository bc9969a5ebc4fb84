import json
import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from askless import load
from askless.cli.main import run
from tests.clinic import clinic, diagnosis

QUICK = ["--policy", "information", "--predictor", "circuit", "--effort", "0.02"]


@pytest.fixture
def askless(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, risk = clinic(200)
    X.assign(id=[f"P{n}" for n in range(200)], y=diagnosis(risk)).to_csv("train.csv", index=False)

    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            run(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed.err if status else printed.out

    return call


def test_fit_and_info_say_how_columns_were_read_and_what_won(askless):
    fitted = askless("fit", "train.csv", "--target", "Y", "-o", "m", "--effort", "0.02", "--given", "age,id")
    for printed in (fitted, askless("info", "m")):
        assert "classify 'y' into 3 classes" in printed
        assert "2 categories: 'female', 'male'" in printed
        assert "set aside: " in printed
        assert "Policy: auto, won by " in printed
        assert "static (fixed subset)" in printed
    assert "cheapest within noise" in fitted
    assert re.search(r"with nothing optional, and [\d.]+ at its best, with --mean-cost", fitted)
    assert "holds no training rows" in printed


def test_info_says_when_a_file_holds_training_rows(askless):
    askless(
        "fit", "train.csv", "--target", "y", "-o", "m", *QUICK, "--policy", "aaco", "--option", "neighbours=2"
    )
    assert "This file holds training rows" in askless("info", "m")


def test_a_column_name_cannot_steer_the_terminal(askless):
    pd.read_csv("train.csv").rename(columns={"scan": "[red]\x1b[2J"}).to_csv("train.csv", index=False)
    printed = askless("fit", "train.csv", "--target", "y", "-o", "m", *QUICK)
    assert "[red]" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "sugr"], "Did you mean 'sugar'"),
        (["--mean-cost", "2", "--cost-weight", "1"], "give only one"),
        (["--max-cost", "-1"], "zero or more"),
        (["--option", "search"], "NAME=VALUE"),
        (["--task", "regress"], "not a finite number"),
        (["--jobs", "0"], "use 1 or more"),
        (["-o", "train.csv"], "overwrite an input"),
        (["--costs", "absent.csv"], "absent.csv"),
    ],
)
def test_mistakes_exit_with_2_and_one_message(askless, tmp_path, options, message):
    complaint = askless("fit", "train.csv", "--target", "y", "-o", "m", *options, status=2)
    assert message in complaint
    assert complaint.count("\n") == 1
    assert not (tmp_path / "m").exists()


def test_help_loads_no_heavy_library():
    code = "import sys, askless.cli.main; print({'numpy', 'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_ctrl_c_leaves_no_file_and_no_traceback(askless, tmp_path):
    command = [sys.executable, "-u", "-m", "askless", "fit", "train.csv", "--target", "y", "-o", "m"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test runner in the background may pass on that it ignores the signal.
    with subprocess.Popen(
        command, **pipes, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as fit:
        next(line for line in fit.stdout if line.startswith("id"))
        fit.send_signal(signal.SIGINT)
        complaints = fit.communicate()[1]
    assert fit.returncode == 130
    assert "Traceback" not in complaints
    assert [path.name for path in tmp_path.iterdir()] == ["train.csv"]


@pytest.mark.parametrize(
    ("file", "options", "metric", "low", "high"),
    [
        ("heart/data.csv", "--target num --costs {}/heart/costs.csv --mean-cost 60", "accuracy", 0.5, 1),
        ("adult/train.csv.gz", "--target income --weight fnlwgt --mean-cost 4", "accuracy", 0.82, 1),
        ("physionet/data.csv.gz", "--target Outcome --mean-cost 8 --as-recorded", "auroc", 0.78, 1),
        ("big5/data.csv.gz", "--target N1 --mean-cost 4", "accuracy", 0.38, 1),
        ("wine_quality/red.csv", "--target quality --task regress --mean-cost 4", "rmse", 0, 0.72),
        ("gas/data.csv", "--target class --group recording --drop minute --mean-cost 3", "accuracy", 0.5, 1),
    ],
)
def test_real_files_run_as_they_are(askless, real_data, file, options, metric, low, high):
    """Each row is scored by a model that never saw it, or its recording."""
    words = [word.format(real_data) for word in options.split()]
    assert (
        low
        < json.loads(askless("estimate", real_data / file, *QUICK, *words, "--folds", 2, "--json"))[metric]
        < high
    )


def test_thyroid_bills_equal_a_hand_calculation(askless, real_data):
    folder = real_data / "thyroid"
    terms = ["--target", "class", "--drop", "FTI", "--costs", folder / "costs.csv", "--mean-cost", 28]
    askless("fit", folder / "train.csv", "-o", "m", *terms, *QUICK)
    askless("evaluate", "m", folder / "test.csv", "--json", "--cases", "cases.csv")
    assays, bills = {"TSH": 22.78, "T3": 11.41, "TT4": 14.51, "T4U": 11.41}, pd.read_csv("cases.csv")
    bought = bills.acquired.str.split(";")
    draws = bought.map(lambda names: len(assays.keys() & names))
    by_hand = bought.map(lambda names: sum(assays.get(name, 1) for name in names)) - 2.10 * (draws - 1).clip(
        0
    )
    assert draws.max() > 1
    assert bills.cost.tolist() == pytest.approx(by_hand.tolist())


def test_missing_markers_stay_with_the_model(askless):
    pd.read_csv("train.csv").fillna({"sugar": -999}).to_csv("train.csv", index=False)
    askless("fit", "train.csv", "--target", "y", "-o", "m", *QUICK, "--missing", "sugar=-999")
    model, marked = load("m"), pd.read_csv("train.csv")
    assert model.next({"sugar": -999.0}) == model.next({"sugar": None})
    assert (model.predict_proba(marked) == model.predict_proba(marked.replace(-999, float("nan")))).all()


def test_a_fit_speaks_in_the_targets_units_and_offers_the_knee_if_it_saves_little(askless):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.normal(size=(300, 12)) + rng.normal(size=(300, 1))).add_prefix("item")
    items.assign(total=5000 * items.sum(axis=1)).to_csv("sum.csv", index=False)
    printed = " ".join(askless("fit", "sum.csv", "--target", "total", "-o", "m", "--effort", "0.05").split())
    cost, error = re.search(r"--mean-cost ([\d.]+) keeps \d\d% of .*?: RMSE ([\d,]+00)\.", printed).groups()
    assert 2 <= float(cost) <= 5
    fresh = pd.DataFrame(rng.normal(size=(2000, 12)) + rng.normal(size=(2000, 1)), columns=items.columns)
    measured = (
        load("m").adjust(mean_cost=float(cost)).simulate(fresh, 5000 * fresh.sum(axis=1)).metrics["rmse"]
    )
    assert float(error.replace(",", "")) == pytest.approx(measured, rel=0.15)
    assert "e+" not in printed

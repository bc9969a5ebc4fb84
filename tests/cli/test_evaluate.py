import json

import numpy as np
import pandas as pd
import pytest

from askless.cli.main import run
from askless.evaluation.baselines import Baselines
from tests.evaluation.worlds import classifier, clinic, regressor

X, STATE, LEVEL = clinic(120, 1)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    classifier().save("state.askless")
    X.assign(state=STATE, level=LEVEL).to_csv("test.csv", index=False)

    def call(line, status=0):
        with pytest.raises(SystemExit) as ended:
            run(line.split())
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return call


def test_json_equals_simulate_and_runs_no_baseline(command, monkeypatch):
    monkeypatch.delattr(Baselines, "_answered")
    found = json.loads(command("evaluate state.askless test.csv --json --by ward --cases out.csv").out)
    simulation = classifier().simulate(X, STATE)
    assert {"n", "mean_cost", "max_cost", "mean_features", "accuracy", "log_loss", "auroc"} < found.keys()
    assert found.pop("by") == {"ward": simulation.by(X.ward)}
    assert found | {"seconds": 0} == simulation.metrics | {"seconds": 0}
    cases = pd.read_csv("out.csv", keep_default_na=False)
    assert cases.prediction.tolist() == simulation.predictions.tolist()
    assert cases.acquired.tolist() == [";".join(names) for names in simulation.acquired]
    np.testing.assert_allclose(cases.cost, simulation.costs)


def test_negative_predictions_survive(command):
    regressor().save("level.askless")
    command("evaluate level.askless test.csv --json --cases out.csv")
    cases, simulation = pd.read_csv("out.csv"), regressor().simulate(X)
    assert cases.prediction.min() < 0
    np.testing.assert_allclose(cases.prediction, simulation.predictions)
    np.testing.assert_allclose(cases[["interval_low", "interval_high"]], simulation.intervals)


def test_the_tables_fit_80_columns(command):
    printed = command("evaluate state.askless test.csv --by age").out
    assert f"{classifier().score(X, STATE):.1%}" in printed
    assert all(words in printed for words in ("Fixed subset", "Random", "All features", "Recall", "By age"))
    assert max(len(line) for line in printed.splitlines() if line.startswith("\u2500")) <= 80


def test_spending_can_be_overridden(command):
    found = json.loads(
        command("evaluate state.askless test.csv --json --compare --max-cost 3 --given ward,age").out
    )
    assert found["max_cost"] == 3
    assert [one["baseline"] for one in found["baselines"]] == ["fixed_subset", "random", "all_features"]


def test_a_file_without_the_target_gives_costs(command):
    X.assign(status=STATE).to_csv("bare.csv", index=False)
    printed = command("evaluate state.askless bare.csv")
    assert "Mean cost" in printed.out and "Accuracy" not in printed.out
    assert "Did you mean 'status'" in printed.err
    assert "Accuracy" in command("evaluate state.askless bare.csv --target status").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by wart", "Did you mean 'ward'"),
        ("--group nobody", "--group names"),
        ("--cases test.csv", "overwrite an input"),
        ("--cases out.xlsx", "written as CSV"),
        ("--report nowhere/out.html", "does not exist"),
        ("--target ward", "the model's classes"),
    ],
)
def test_mistakes_exit_with_2(command, options, message):
    assert message in command(f"evaluate state.askless test.csv {options}", status=2).err

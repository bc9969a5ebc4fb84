import re

import pytest

from benchmarks import accuracy, peers, speed


def test_the_accuracy_table_runs_and_marks_missing_seeds(capsys):
    accuracy.main(["--quick", "--policies", "auto", "static", "--processes", "1"])
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| context, cap 5")]
    assert len(rows) == 3
    assert all("(1 of 3 seeds)" in row for row in rows)
    assert re.search(r"[-+]\d+\.\d, `static` \|$", rows[-1])


def test_a_peer_is_fitted_once_and_then_read_back(tmp_path, monkeypatch):
    row = accuracy.Row("triples", {"max_cost": 3})
    first = accuracy.measure_peers(row, ["pruned tree"], tmp_path, quick=True)
    monkeypatch.delattr(peers, "run")
    assert accuracy.measure_peers(row, ["pruned tree"], tmp_path, quick=True) == first
    assert list(first) == ["triples, cap 3/pruned tree"]


def test_mirt_is_skipped_aloud_without_r(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    row = accuracy.Row("triples", {"max_cost": 3}, questionnaire=True)
    assert accuracy.measure_peers(row, [peers.MIRT], tmp_path, quick=True) == {}
    assert "mirt is skipped" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("metric", "best", "lead", "least"),
    [
        ("accuracy", "pruned tree 0.600 at 3.0", "-2.0", "-2.0, pruned tree"),
        ("rmse", "forward linear 0.400 at 2.0", "-1.0", "-1.0, forward linear"),
    ],
)
def test_the_best_peer_and_the_lead_follow_the_metric(metric, best, lead, least):
    row = accuracy.Row("toy", {}, metric=metric, seeds=1)
    against = {
        "forward linear": {"score": 0.5, "cost": 2, "gap": [0.1, -0.1, 0.3, 0.1]},
        "pruned tree": {"score": 0.5, "cost": 3, "gap": [-0.1, -0.2, 0, 0.05]},
    }
    records = {
        "toy, default/forward linear": {"score": 0.4, "cost": 2},
        "toy, default/pruned tree": {"score": 0.6, "cost": 3},
        "toy, default/auto/0": {
            "score": 0.5,
            "cost": 4,
            "winner": "static",
            "fit_seconds": 1,
            "against": against,
        },
    }
    cells = accuracy.tables(records, [row]).splitlines()[2].split(" | ")
    assert (cells[3], cells[6], cells[7]) == (best, lead, least)


def test_the_speed_benchmark_measures_a_fit():
    fit_seconds, case_seconds, peak, accuracy = speed.measure(300, 1, 0.01)
    assert fit_seconds > case_seconds > 0
    assert peak > 2**20
    assert accuracy > 0.2

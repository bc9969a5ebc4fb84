import pandas as pd
import pytest

import askless
from askless.cli.main import run


def test_the_demo_leaves_files_that_work(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        run(["demo", "--out", str(tmp_path), "--jobs", "1"])
    printed = capsys.readouterr().out
    assert "A hard case" in printed
    assert (tmp_path / "report.html").as_uri() in printed
    assert "askless serve" in printed.splitlines()[-1]
    assert "of the cost" in (tmp_path / "report.html").read_text(encoding="utf-8")

    model, cases = (
        askless.load(tmp_path / "model.askless"),
        pd.read_csv(tmp_path / "worklist.csv", index_col=0),
    )
    assert {model.next(row.dropna().to_dict()).action for _, row in cases.iterrows()} == {"ask", "stop"}


def test_the_demo_spares_a_users_files(tmp_path, capsys):
    (tmp_path / "train.csv").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        run(["demo", "--out", str(tmp_path)])
    assert "would overwrite" in capsys.readouterr().err
    assert (tmp_path / "train.csv").read_text() == "mine"

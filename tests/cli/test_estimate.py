import json

import numpy as np
import pytest

from askless.cli.main import run
from askless.training import cross_validation as crossing
from tests.evaluation.worlds import clinic


def estimate(capsys, path, options):
    with pytest.raises(SystemExit) as ended:
        run(f"estimate {path} --policy static --predictor circuit --effort 0.01 --jobs 1 {options}".split())
    return ended.value.code, capsys.readouterr()


def test_each_row_is_tested_by_a_model_that_never_saw_its_group(tmp_path, capsys, monkeypatch):
    X, state, _ = clinic(150, 2)
    X.assign(state=state.mask(X.index < 6), site=X.index // 6).to_csv(tmp_path / "data.csv", index=False)
    trained, tested = [], []
    fit_model, simulate = crossing.fit_model, crossing.Assessment.of
    monkeypatch.setattr(
        crossing, "fit_model", lambda p: trained.append(set(p.recorded.sampling.groups)) or fit_model(p)
    )
    monkeypatch.setattr(
        crossing.Assessment, "of", lambda *parts: tested.append(simulate(*parts)) or tested[-1]
    )

    options = "--target state --group site --folds 2 --mean-cost 3 --by state --json"
    found = json.loads(estimate(capsys, tmp_path / "data.csv", options)[1].out)

    assert [set(fold.cases.sampling.groups) for fold in tested] == trained[::-1]
    assert not trained[0] & trained[1]
    assert found["n"] == 144
    for key, folds in {
        found["accuracy"]: [fold.metrics["accuracy"] for fold in tested],
        found["baselines"][2]["log_loss"]: [fold.compare()[2]["log_loss"] for fold in tested],
    }.items():
        assert key == pytest.approx(np.average(folds, weights=list(map(len, tested))))
    recalls = [own["recall"] for own in found["classes"].values()]
    assert [part["accuracy"] for part in found["by"]["state"]] == pytest.approx(recalls)


def test_regression_prints_the_tables(tmp_path, capsys):
    X, _, level = clinic(80, 2)
    X[["left", "ward"]].assign(level=level).to_csv(tmp_path / "data.csv", index=False)
    status, printed = estimate(capsys, tmp_path / "data.csv", "--target level --folds 2 --coverage 0.8")
    assert status == 0
    assert all(
        words in printed.out
        for words in ("in 2 folds", "RMSE", "All features", "fixed subset", "conformal intervals")
    )
    status, printed = estimate(capsys, tmp_path / "data.csv", "--target level --folds 1")
    assert status == 2 and "use 2 or more" in printed.err

"""Several targets, and scales from a key."""

import csv
import io
import json
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import askless
from askless import AcquisitionRegressor, AsklessError
from askless.core.evidence import Evidence
from tests.released.models import command

KEY = {trait: {f"{trait}{n}": -1 if n == 0 else 1 for n in range(6)} for trait in ("calm", "warm")}


def answers(rows, seed=0):
    rng = np.random.default_rng(seed)
    traits = {trait: rng.normal(size=rows) for trait in KEY}
    items = {item: sign * traits[trait] for trait, signs in KEY.items() for item, sign in signs.items()}
    return (pd.DataFrame(items) + rng.normal(3, 0.7, (rows, 12))).round().clip(1, 5)


def scores(X):
    return np.column_stack(
        [sum(X[item] if sign > 0 else 6 - X[item] for item, sign in own.items()) for own in KEY.values()]
    )


@pytest.fixture(scope="module")
def model():
    return AcquisitionRegressor(scales=KEY, max_error=0.35, effort=0.1).fit(answers(1200))


def test_asking_everything_gives_the_true_score(model):
    X = answers(1, seed=1)
    step = model.next(X.iloc[0].to_dict())
    assert list(step.prediction.values()) == pytest.approx(scores(X)[0], abs=1e-3)
    assert step.errors == {"calm": 0, "warm": 0}


def test_each_person_stops_at_the_precision_and_the_errors_are_honest(model):
    X = answers(1500, seed=1)
    run = model.simulate(X)
    errors = np.column_stack(list(run.errors.values()))
    assert (errors <= 0.35 * scores(answers(1200)).std(axis=0) + 1e-6).all()
    assert 4 < run.costs.mean() < 9
    assert 0.92 < (np.abs(run.predictions - scores(X)) <= 1.96 * errors).mean() < 0.98
    assert run.metrics["targets"]["calm"]["rmse"] == pytest.approx(
        np.std(run.predictions[:, 0] - scores(X)[:, 0]), rel=0.02
    )


def test_content_is_balanced(model):
    for bought in model.adjust(max_error=0.9, min_items=2).simulate(answers(50, seed=1)).acquired:
        assert sorted(name[:4] for name in bought) == ["calm", "calm", "warm", "warm"]


def test_conditionals_equal_those_of_the_textbook(model):
    mixture, row = model._model.gaussians, answers(1, seed=2).to_numpy()
    asked = np.isin(np.arange(12), [0, 3, 7])[None]
    seen, outputs = np.flatnonzero(asked[0, mixture.column_of]), slice(len(mixture.column_of), None)
    x, weights, means, seconds = mixture.inputs(row)[0, seen], [], [], []
    for prior, mean, spread in zip(mixture.log_priors, mixture.means, mixture.covariances, strict=True):
        slopes = spread[outputs, seen] @ np.linalg.inv(own := spread[np.ix_(seen, seen)])
        weights.append(np.exp(prior) * multivariate_normal(mean[seen], own).pdf(x))
        means.append(mean[outputs] + slopes @ (x - mean[seen]))
        seconds.append(np.diag(spread[outputs, outputs] - slopes @ spread[seen, outputs]) + means[-1] ** 2)
    found, expected = mixture.moments(Evidence.reveal(row, asked)), np.average(means, 0, weights)
    assert_allclose(found[0][0], expected, atol=1e-5)
    assert_allclose(found[1][0], np.average(seconds, 0, weights) - expected**2, atol=1e-5)


def test_the_unexplained_variance_is_that_of_least_squares_on_draws(model):
    mixture, rng = model._model.gaussians, np.random.default_rng(0)
    parts = zip(mixture.means, mixture.covariances, 100_000 * np.exp(mixture.log_priors), strict=True)
    draws = np.vstack([rng.multivariate_normal(mean, spread, round(count)) for mean, spread, count in parts])
    draws, asked = draws - draws.mean(axis=0), np.isin(np.arange(12), [0, 3, 7])
    residuals = np.linalg.lstsq(draws[:, np.flatnonzero(asked[mixture.column_of])], draws[:, -2:])[1]
    assert mixture.unexplained(asked[None])[0] == pytest.approx(residuals.sum() / len(draws), rel=0.02)


def test_no_exchange_of_one_item_improves_the_fixed_form():
    fitted = AcquisitionRegressor("static", scales=KEY, max_cost=4, effort=0.1).fit(answers(600))
    chosen = np.isin(list(answers(1)), fitted.simulate(answers(1)).acquired[0])
    singles, unexplained = np.eye(12, dtype=bool), fitted._model.gaussians.unexplained
    others = np.array([chosen ^ out ^ into for out in singles[chosen] for into in singles[~chosen]])
    assert chosen.sum() == 4
    assert unexplained(chosen[None])[0] <= unexplained(others).min() * 1.01


def test_mixed_targets_with_gaps_work_in_every_command(tmp_path):
    X = answers(500)
    calm, warm = scores(X).T
    table = X.assign(calm=np.where(X.index % 5, calm + 0.5, np.nan), kind=np.where(warm > 18, "warm", "cool"))
    table.to_csv(data := tmp_path / "data.csv", index=False)
    command(
        "fit",
        data,
        "--target",
        "calm",
        "--target",
        "kind",
        "--mean-cost",
        5,
        "--effort",
        0.05,
        "-o",
        path := tmp_path / "m",
    )
    files = ["--cases", cases := tmp_path / "cases.csv", "--report", tmp_path / "report.html"]
    figures = json.loads(command("evaluate", path, data, "--json", *files))["targets"]
    assert figures["kind"]["accuracy"] > 0.85
    assert figures["calm"]["rmse"] < 0.5 * calm.std()
    columns = {"prediction_calm", "error_calm", "prediction_kind"}
    assert columns < set(pd.read_csv(cases))
    X[:2].to_csv(worklist := tmp_path / "list.csv", index=False)
    for _ in range(2):
        command("next", path, worklist, "-o", worklist)
    row = next(csv.DictReader(io.StringIO(worklist.read_text())))
    assert row["prediction_kind"] == askless.load(path).next(X.iloc[0].to_dict()).prediction["kind"]
    assert [name for name in row if "prediction" in name] == ["prediction_calm", "prediction_kind"]
    with patch("sys.stdin", io.StringIO("3\n" * 12)):
        assert "±" in command("ask", path, "--log", log := tmp_path / "log.csv")
    assert {f"interview_{name}" for name in columns} < set(pd.read_csv(log).dropna(axis=1))


def test_a_key_that_names_no_column_is_refused():
    with pytest.raises(AsklessError, match="calm9"):
        AcquisitionRegressor(scales={"calm": {"calm1": 1, "calm9": 1}}).fit(answers(60))


def test_a_loaded_model_keeps_its_key(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = askless.load(tmp_path / "model")
    assert (loaded.scales, loaded.max_error) == (KEY, 0.35)
    assert loaded.next({"calm0": 2}) == model.next({"calm0": 2})


def test_beside_other_targets_a_scale_is_exact_and_outcomes_are_watched(tmp_path):
    X = answers(3000)
    y = pd.DataFrame({"age": 40 + 5 * X.calm1 + np.random.default_rng(1).normal(size=3000)})
    model = AcquisitionRegressor("static", scales=KEY, max_cost=4, effort=0.03).fit(X[:2600], y[:2600])
    assert list(model.next(X.iloc[0].to_dict()).prediction.values())[1:] == pytest.approx(scores(X)[0])
    model.save(path := tmp_path / "model")
    for shift in (0, 20):
        X.join(y + shift)[2600:].to_csv(log := tmp_path / "log.csv", index=False)
        alarms = json.loads(command("monitor", path, log, "--json"))["alarms"]
        assert [alarm["kind"] for alarm in alarms] == ["quality"] * bool(shift)


def test_a_mean_cost_that_the_precision_undercuts_is_named(model):
    with pytest.warns(askless.AsklessWarning, match="lower max_error"):
        model.adjust(mean_cost=11)

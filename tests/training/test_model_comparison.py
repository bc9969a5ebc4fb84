"""Which models a table repays, and what the default then makes of it."""

import numpy as np
import pytest

from askless import AcquisitionRegressor
from askless.estimators.base import as_columns
from askless.tables.table import as_table
from askless.tasks.regress import Regress
from askless.training.candidates import candidates_for
from askless.training.folds import make_folds
from askless.training.model_comparison import compare_models
from askless.training.prepare import prepare
from askless.training.settings import Settings


def models_of(X, y, **settings):
    problem = prepare(as_table(X), as_columns(len(y), target=y), Regress, Settings(effort=0.05, **settings))
    return compare_models(problem, make_folds(problem), candidates_for(problem))[0].models


def linear_world(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8)) + rng.normal(size=(rows, 1))
    return X, X @ [3, 2, 1.5, 1, 0.7, 0.5, 0.3, 0] + rng.normal(size=rows)


def test_a_linear_table_needs_nothing_slow():
    findings = models_of(*linear_world(300)).findings
    assert not findings.network_repays
    assert not findings.network_is_needed


def test_the_stages_find_sharp_thresholds():
    X, noise = linear_world(3000)
    y = (X[:, 0] > 1.3) * (X[:, 1] < 2.1) * 5 + (np.abs(X[:, 2]) < 0.2) * 5 + 0.01 * noise
    stages = models_of(X, y).stages
    assert np.std(stages.beliefs[-1] - stages.rows.targets) < 0.35 * y.std()


@pytest.mark.parametrize("settings", [{"policy": "learned"}, {"policy": "aaco"}, {"predictor": "network"}])
def test_what_acts_through_the_network_gets_it_in_full(settings):
    assert models_of(*linear_world(100), **settings).has_full_network


def test_on_a_small_linear_table_the_default_matches_least_squares_on_the_best_columns():
    (X, y), (x_test, y_test) = linear_world(300), linear_world(3000, seed=1)
    error = AcquisitionRegressor(max_cost=3, effort=0.05).fit(X, y).simulate(x_test, y_test).metrics["rmse"]
    assert error < 1.02 * np.std(y_test - x_test[:, :3] @ np.linalg.lstsq(X[:, :3], y)[0])

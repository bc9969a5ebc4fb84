import numpy as np
import pytest

from askless import AcquisitionRegressor
from askless.estimators.base import as_columns
from askless.tables.table import as_table
from askless.tasks.regress import Regress
from askless.training.prepare import prepare
from askless.training.probing import Needs, QuickModels, probe
from askless.training.settings import Settings
from askless.training.splits import split


def needs_of(X, y, **settings):
    problem = prepare(as_table(X), as_columns(len(y), target=y), Regress, Settings(effort=0.3, **settings))
    return probe(problem, [QuickModels.of(problem, rows.train, rows.held) for rows in split(problem)])


def linear_world(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8)) + rng.normal(size=(rows, 1))
    return X, X @ [3, 2, 1.5, 1, 0.7, 0.5, 0.3, 0] + rng.normal(size=rows)


def test_a_linear_table_needs_nothing_slow():
    assert needs_of(*linear_world(300)) == Needs(network=False, trees=False, ranker="linear", protocol=False)


def test_sharp_thresholds_need_trees():
    X, noise = linear_world(3000)
    y = (X[:, 0] > 1.3) * (X[:, 1] < 2.1) * 5 + (np.abs(X[:, 2]) < 0.2) * 5 + 0.01 * noise
    assert needs_of(X, y) == Needs(network=False, trees=True, ranker="trees")


@pytest.mark.parametrize("settings", [{"policy": "learned"}, {"policy": "aaco"}, {"predictor": "network"}])
def test_what_acts_through_the_network_gets_it_in_full(settings):
    assert needs_of(*linear_world(100), **settings).network


def test_on_a_small_linear_table_the_default_matches_least_squares_on_the_best_columns():
    (X, y), (x_test, y_test) = linear_world(300), linear_world(3000, seed=1)
    error = AcquisitionRegressor(max_cost=3, effort=0.3).fit(X, y).simulate(x_test, y_test).metrics["rmse"]
    assert error < 1.02 * np.std(y_test - x_test[:, :3] @ np.linalg.lstsq(X[:, :3], y)[0])

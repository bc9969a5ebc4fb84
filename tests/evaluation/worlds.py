"""A small clinic, and models of it that are fitted once per process."""

from functools import cache

import numpy as np
import pandas as pd

from askless import AcquisitionClassifier, AcquisitionRegressor, Price

QUICK = {"predictor": "circuit", "effort": 0.01, "n_jobs": 1}
PRICES = (
    Price("ward", 1),
    Price("left", 3, group="blood", cost_in_group=1),
    Price("right", 3, group="blood", cost_in_group=1),
    Price("scan", 6, requires="ward=east"),
    Price("pair", 2, columns=("noise", "hum")),
)


def clinic(rows, seed):
    """The ward says which of two assays shows the illness."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        rng.normal(size=(rows, 6)).round(2), columns=["age", "left", "right", "scan", "noise", "hum"]
    )
    X["ward"] = rng.choice(["east", "west"], rows)
    level = np.where(X.ward == "east", X.left, X.right) + 0.2 * rng.normal(size=rows)
    return X, pd.Series(np.where(level > 0.3, "ill", "well"), name="state"), pd.Series(level, name="level")


@cache
def classifier():
    X, state, _ = clinic(400, 0)
    settings = {"costs": PRICES, "given": ["age"], "mean_cost": 4.5, "coverage": 0.9}
    return AcquisitionClassifier("information", **settings, **QUICK).fit(X, state)


@cache
def regressor():
    X, _, level = clinic(300, 0)
    return AcquisitionRegressor("static", mean_cost=3, coverage=0.8, **QUICK).fit(X, level)


@cache
def cautious_classifier():
    X, state, _ = clinic(200, 0)
    return AcquisitionClassifier("static", error_costs=[[0, 100], [10, 0]], **QUICK).fit(X, state)


def signals(rows, seed):
    """Twelve columns that each say less about the class than the one before."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 12)).round(2)).add_prefix("s")
    return X, pd.Series(np.where(X @ 0.7 ** np.arange(12) > 0, "ill", "well"), name="state")


@cache
def fitted_by_stages(policy="information", **settings):
    """With the default predictor, which gives the model a staged order."""
    return AcquisitionClassifier(policy, mean_cost=4, effort=0.02, **settings).fit(*signals(400, 0))

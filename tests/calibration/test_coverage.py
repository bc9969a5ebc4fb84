"""The coverage over repeated draws from worlds where the chance of any miss is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessWarning
from askless.calibration.coverage import radius_for, share_for_coverage
from askless.core.sample import Sample
from askless.core.sampling import Sampling

QUICK = {"policy": "static", "predictor": "circuit", "effort": 0.02}
DRAWS = 1000


def rows_with(count, weights=None, groups=None):
    empty = np.zeros((count, 1))
    return Sample(empty, empty, np.zeros(1, int), False, Sampling(weights, groups))


def test_for_plain_rows_the_radius_is_the_finite_sample_quantile():
    assert radius_for(np.arange(1.0, 20), rows_with(19), rows_with(95), 0.9) == 18
    assert radius_for(np.arange(1.0, 10), rows_with(9), rows_with(45), 0.9) == 9
    assert radius_for(np.arange(1.0, 9), rows_with(8), rows_with(40), 0.9) == np.inf


@pytest.mark.parametrize("between", [0.0, 0.5, 0.95])
@pytest.mark.parametrize(
    ("sites", "fewest", "most", "at_most"), [(20, 25, 25, 0.995), (20, 5, 60, 0.999), (200, 1, 8, 0.95)]
)
def test_new_sites_are_covered(sites, fewest, most, at_most, between):
    """Errors are standard normal, and the share `between` of their variance belongs to the site."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(DRAWS):
        groups = np.repeat(np.arange(sites), rng.integers(fewest, most + 1, sites))
        whole = rows_with(len(groups), groups=groups)
        kept = whole[groups < sites * np.clip(share_for_coverage(whole, 0.9), 0.2, 0.5)]
        of_site = between**0.5 * rng.normal(size=sites)[kept.sampling.groups]
        errors = of_site + (1 - between) ** 0.5 * rng.normal(size=len(kept))
        covered.append(2 * ndtr(radius_for(np.abs(errors), kept, whole, 0.9)) - 1)
    assert 0.897 < np.mean(covered) < at_most
    assert max(covered) < 1


def test_a_heavy_kind_of_case_counts_even_if_none_was_kept_back():
    """A fifth of the population has five times the error, and is sampled at a tenth of the rate."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(DRAWS):
        is_hard = rng.random(250) < 0.02 / 0.82
        whole = rows_with(250, weights=np.where(is_hard, 10.0, 1.0))
        count = round(250 * np.clip(share_for_coverage(whole, 0.9), 0.2, 0.5))
        misses = np.abs(rng.normal(size=250) * np.where(is_hard, 5, 1))
        radius = radius_for(misses[:count], whole[:count], whole, 0.9)
        covered.append(2 * (0.8 * ndtr(radius) + 0.2 * ndtr(radius / 5)) - 1)
    assert np.mean(covered) > 0.897


def sites(count, seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), 25)
    X = rng.normal(size=(len(groups), 2))
    return X, X[:, 0] + rng.normal(size=count)[groups] + 0.3 * rng.normal(size=len(groups)), groups


def test_fits_on_twenty_sites_cover_new_sites_with_finite_intervals():
    runs = [
        AcquisitionRegressor(**QUICK, coverage=0.9, random_state=seed)
        .fit(*sites(20, seed))
        .simulate(*sites(200, seed=100)[:2])
        for seed in range(10)
    ]
    assert np.mean([run.metrics["coverage"] for run in runs]) > 0.9
    assert all(np.isfinite(run.intervals).all() for run in runs)


def test_too_few_sites_rule_out_no_answer():
    X, y, groups = sites(10, 0)
    with pytest.warns(AsklessWarning, match="2 calibration groups are too few.*at least 18 groups"):
        model = AcquisitionRegressor(**QUICK, coverage=0.9).fit(X, y, groups)
    assert np.isinf(model.simulate(X).intervals).all()


@pytest.mark.parametrize(
    "aim",
    [
        {"positive": "sick", "sensitivity": 0.95},
        {"positive": "well", "specificity": 0.95},
        {"error_costs": {"sick": 30, "well": 1}},
        {"scoring": "balanced_accuracy"},
    ],
    ids=lambda aim: list(aim)[-1],
)
def test_a_set_contains_its_answer(aim):
    rng = np.random.default_rng(0)
    sick = rng.random(2500) < 0.08
    X = pd.DataFrame(rng.normal(size=(2500, 2)) + sick[:, None], columns=["a", "b"])
    model = AcquisitionClassifier(**QUICK, **aim, max_cost=2, cost_weight=0, coverage=0.8)
    model.fit(X, np.where(sick, "sick", "well"))
    X = X[:400].mask(rng.random((400, 2)) < 0.02)
    run = model.simulate(X)
    assert ((run.predictions == "sick") & (run.probabilities[:, 0] < 0.2)).sum() > 20
    assert all(answer in own for answer, own in zip(run.predictions, run.prediction_sets, strict=True))
    stops = [model.acquire(case.get) for case in X[:30].to_dict("records")]
    assert all(stop.prediction in stop.prediction_set for stop in stops)

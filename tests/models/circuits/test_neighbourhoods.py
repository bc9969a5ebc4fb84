from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from askless.core.sample import Sample
from askless.models.circuits import fitting
from askless.models.circuits.fitting import NEIGHBOURHOODS, fit_circuit
from askless.models.circuits.mixture_runs import FALL, Neighbourhoods


@given(st.integers(0, 999), st.integers(1, 6))
def test_shares_equal_their_plain_twin(seed, overlap):
    rng = np.random.default_rng(seed)
    points, centres = rng.normal(size=(9, 3)), rng.normal(size=(6, 3))
    for point, shares in zip(
        points, Neighbourhoods(points, centres, overlap).shares(slice(None)), strict=True
    ):
        distances = ((centres - point) ** 2).sum(axis=1)
        nearest, farthest = np.sort(distances)[[0, overlap - 1]]
        weights = np.exp(-FALL * (distances - nearest) / (farthest - nearest or 1)) * (distances <= farthest)
        assert_allclose(shares, weights / weights.sum(), atol=1e-8)


def test_identical_rows_still_get_whole_shares():
    found = Neighbourhoods.fit(
        np.zeros((9, 5), np.float32), np.ones((9, 1), np.float32), 3, 4, np.random.default_rng(0)
    )
    assert_allclose(found.shares(slice(None)), 1 / 3, rtol=1e-6)


def bumps(rows, seed):
    """Two bumps at any place on a wide ring, and the label says how far apart: no column tells alone."""
    rng = np.random.default_rng(seed)
    labels, place = rng.integers(2, size=(rows, 1)), rng.uniform(0, 120, (rows, 1))
    bright = sum((np.arange(120) - place - shift) % 120 < 12 for shift in (0, 25 + 20 * labels))
    values = np.where(rng.random(bright.shape) < 0.05, np.nan, bright)
    return Sample(values, np.eye(2)[labels[:, 0]], np.repeat([0, 2], 60), True)


def test_neighbourhoods_learn_from_numbers_categories_and_gaps(monkeypatch):
    monkeypatch.setattr(fitting, "pick_recipes", lambda *_: [NEIGHBOURHOODS])
    circuit, test = fit_circuit(bumps(1000, 0), 0), bumps(300, 1)
    assert_allclose(circuit.bins.totals(circuit.leaves), 1, rtol=1e-5)
    assert (circuit.expect(circuit.bins.encode(test.values)) * test.targets).sum(axis=1).mean() > 0.95


@pytest.fixture
def picks(monkeypatch):
    found, fit_picks = [], fitting._fit_picks

    def watched(runs, recipes, *rest):
        found[:] = recipes
        return fit_picks(runs, recipes, *rest)

    monkeypatch.setattr(fitting, "_fit_picks", watched)
    return found


def test_neighbourhoods_take_every_run_or_none(picks, monkeypatch):
    monkeypatch.setattr(fitting, "RECIPES", fitting.RECIPES[:2])
    wide = bumps(800, 0)
    fit_circuit(wide, 0, effort=0.25)
    assert [pick.overlap for pick in picks] == [NEIGHBOURHOODS.overlap] * 3

    noise = np.random.default_rng(0).normal(size=wide.values.shape) + wide.targets[:, :1] / 2
    fit_circuit(replace(wide, values=noise, n_codes=0 * wide.n_codes), 0, effort=0.25)
    assert [pick.overlap for pick in picks] == [0] * 3

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.models.trees import frozen_model
from askless.models.trees.forest import Forest
from askless.models.trees.frozen_model import Expectations, thin, thin_rows
from tests.models.trees.worlds import (
    Enumeration,
    random_circuit,
    random_evidence,
    random_forest,
    slow_margins,
)

seeds = st.integers(0, 2**32)


def world(seed, deep, units=6):
    rng = np.random.default_rng(seed)
    forest = random_forest(rng, outputs=3, width=int(rng.choice([1, 1, 2, 3])))
    forest = replace(forest, takes_missing=rng.random() < 0.8)
    circuit, evidence = random_circuit(rng, deep, units), random_evidence(rng)
    return next(Expectations(forest, circuit).cases(evidence)), Enumeration(forest, circuit, evidence)


def assert_outlook(case, truth):
    mean, drops = case.outlook()
    np.testing.assert_allclose(mean, truth.chances @ truth.margins, atol=1e-5)
    expected = [truth.drop([column]) if case.unknown[column] else 0.0 for column in range(4)]
    np.testing.assert_allclose(drops, expected, atol=1e-5)


@pytest.mark.parametrize("deep", [0, 1, 2])
@given(seed=seeds)
def test_drops_in_expected_variance_equal_enumeration(deep, seed):
    assert_outlook(*world(seed, deep))


@pytest.mark.parametrize("deep", [0, 2])
@given(seed=seeds)
def test_moments_equal_enumeration(deep, seed):
    case, truth = world(seed, deep)
    np.testing.assert_allclose(case.mean(), truth.chances @ truth.margins, atol=1e-5)
    np.testing.assert_allclose(case.moment(2, central=True), truth.variance(), atol=1e-5)
    for order in (1, 2, 3):
        np.testing.assert_allclose(case.moment(order), truth.chances @ truth.margins**order, 1e-5, 1e-4)


@pytest.mark.parametrize(("deep", "units"), [(0, 150), (2, 6)])
def test_working_in_blocks_changes_nothing(deep, units, monkeypatch):
    monkeypatch.setattr(frozen_model, "CHUNK_NUMBERS", 60)
    case, truth = world(3, deep, units)
    assert not case.settled
    assert_outlook(case, truth)
    np.testing.assert_allclose(case.moment(4), truth.chances @ truth.margins**4, rtol=1e-4)


@pytest.mark.parametrize("deep", [0, 2])
def test_completions_follow_the_circuit(deep):
    case, truth = world(3, deep)
    rows = case.complete(0, 20_000)
    np.testing.assert_array_equal(rows[0, ~case.unknown], case.values[~case.unknown])
    margins = case.model.forest.margins(rows)
    np.testing.assert_allclose(margins.mean(axis=0), truth.chances @ truth.margins, atol=0.05)
    np.testing.assert_allclose(margins.var(axis=0), truth.variance(), rtol=0.06)


def test_too_much_work_is_refused():
    case, _ = world(3, deep=0)
    with pytest.raises(AsklessError, match="order 40 would take"):
        case.moment(40)


@pytest.mark.parametrize("deep", [0, 1])
def test_a_forest_without_trees(deep):
    forest = Forest.of([], np.array([2.0]), 4, "identity", False)
    model = Expectations(forest, random_circuit(np.random.default_rng(0), deep))
    case = next(model.cases(Evidence.blank(1, 4)))
    assert case.settled
    np.testing.assert_allclose([*case.mean(), *case.moment(3), *case.outlook()[1]], [2, 8, 0, 0, 0, 0])


@given(seed=seeds, keep=st.integers(1, 30))
def test_thinning_keeps_the_total_weight_and_the_heaviest_components(seed, keep):
    weights = np.random.default_rng(seed).dirichlet(np.full(20, 0.3))
    units, shares = thin(np.arange(20), weights, keep)
    assert len(units) <= keep
    assert shares.sum() == pytest.approx(1)
    heaviest = np.argsort(-weights)[: keep // 2]
    np.testing.assert_allclose(np.bincount(units, shares, 20)[heaviest], weights[heaviest])


def slow_thin(weights, keep):
    if np.count_nonzero(weights) <= keep:
        return weights
    order = np.argsort(-weights, kind="stable")
    light = order[keep // 2 :]
    picks = keep - keep // 2
    spacing = weights[light].sum() / picks
    thinned = weights.copy()
    thinned[light] = 0
    for pick in range(picks):
        thinned[light[np.searchsorted(weights[light].cumsum(), (pick + 0.5) * spacing)]] += spacing
    return thinned


@given(seed=seeds, keep=st.integers(1, 30))
def test_rows_are_thinned_each_by_itself(seed, keep):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(20), 5) * (rng.random((5, 20)) < 0.7)
    np.testing.assert_allclose(thin_rows(weights, keep), [slow_thin(row, keep) for row in weights])


@pytest.mark.parametrize(("deep", "units", "keep"), [(0, 6, None), (0, 30, 8), (0, 150, 1), (2, 6, None)])
@given(seed=seeds)
def test_the_outcomes_of_a_panel_have_the_means_that_each_has_alone(deep, units, keep, seed):
    case, _ = world(seed, deep, units)
    columns = np.flatnonzero(case.unknown & (np.random.default_rng(seed).random(4) < 0.6))
    seen = case.complete(0, 40)[:, columns]
    alone = [case.given(columns, values).mean(keep) for values in seen]
    np.testing.assert_allclose(case.means_given(columns, seen, keep), alone, atol=1e-5)


@given(seed=seeds)
def test_completions_have_the_margins_of_a_walk_down_each_tree(seed):
    case, _ = world(seed, deep=0)
    rows = case.complete(0, 20)
    np.testing.assert_allclose(case.margins(rows), [slow_margins(case.model.forest, row) for row in rows])

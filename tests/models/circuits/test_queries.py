from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.models.circuits.bins import UNSEEN, fit_bins
from askless.models.circuits.circuit import CircuitPredictor
from askless.models.scenarios import CircuitScenarios
from tests.models.circuits.worlds import BINS, KINDS, World, random_circuit

both_kinds = pytest.mark.parametrize("kind", KINDS)


def per_bin(world, amounts):
    return np.array([amounts[(world.cells == cell).any(axis=1)].sum(axis=0) for cell in range(len(BINS))])


@both_kinds
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), classify=st.booleans())
def test_marginals_and_conditionals_equal_enumeration(kind, seed, classify):
    circuit = random_circuit(kind, seed, classify)
    world = World(circuit)
    assert_allclose(world.chances.sum(), 1, atol=1e-6)
    rows = world.partial_rows(seed)
    cells = BINS.encode(rows)
    beliefs = CircuitPredictor(circuit).predict(Evidence.reveal(rows))
    results = zip(rows, cells, circuit.log_probability(cells), beliefs, circuit.joint(cells), strict=True)
    for row, known, log_probability, belief, joint in results:
        matching = ((world.cells == known) | (known == UNSEEN)).all(axis=1)
        assert_allclose(np.exp(log_probability), world.chances[matching].sum(), rtol=1e-5)
        weights, unknown = world.given(row), np.isnan(row)[BINS.column_of]
        assert_allclose(belief, weights @ world.targets, atol=1e-5)
        assert_allclose(joint[0, unknown], per_bin(world, weights)[unknown], atol=1e-6)
        expected = per_bin(world, weights[:, None] * world.targets)[unknown]
        assert_allclose(joint[1:, unknown].T, expected, atol=1e-5)


def test_entanglement_is_the_information_about_the_component():
    circuit = random_circuit("mixture", 2)
    cells = BINS.encode(np.array([[np.nan, 4, np.nan, np.nan]]))
    posterior = circuit.priors * circuit.leaves[:, cells[0, 1]]
    joint = posterior[:, None] / posterior.sum() * circuit.leaves
    expected = BINS.totals((joint * np.log(circuit.leaves / joint.sum(axis=0))).sum(axis=0))
    assert_allclose(circuit.entanglement(cells)[0, [0, 2, 3]], expected[[0, 2, 3]], atol=1e-6)


@both_kinds
@pytest.mark.parametrize("row", [[np.nan] * 4, [np.nan, 1, np.nan, 2]])
def test_scenarios_follow_the_conditional_distribution(kind, row):
    circuit, row, count = random_circuit(kind, 3), np.array(row), 40_000
    world = World(circuit)
    draws = CircuitScenarios(circuit, seed=1).draw(Evidence.reveal(row[None], ~np.isnan(row[None])), count)
    matches = (draws.values[0, :, None] == world.values).all(axis=2)
    expected = world.given(row)
    assert (np.abs(matches.mean(axis=0) - expected) <= 4.5 * np.sqrt(expected / count)).all()
    assert_allclose(draws.targets[0], matches @ world.targets, atol=1e-5)
    assert_allclose(draws.weights.sum(), 1)


@both_kinds
def test_answers_do_not_depend_on_the_batch(kind):
    circuit = random_circuit(kind, 4, units=22)
    rows = World(random_circuit("mixture", 4)).partial_rows(4)
    evidence = Evidence.reveal(rows, ~np.isnan(rows))
    queries = [
        CircuitPredictor(circuit).predict,
        lambda e: circuit.joint(BINS.encode(e.values), keep=4),
        lambda e: CircuitScenarios(circuit).draw(e, 5).values,
    ]
    for query in queries:
        alone = [query(evidence[case : case + 1])[0] for case in range(len(evidence))]
        assert_array_equal(query(evidence), alone)
        assert len(query(evidence[:0])) == 0


def test_masked_predictions_equal_plain_ones():
    circuit = random_circuit("mixture", 6)
    predictor, rows = CircuitPredictor(circuit), World(circuit).partial_rows(6).reshape(2, 8, 4)
    masks = np.random.default_rng(0).random((2, 5, 4)) < 0.6
    shown = np.where(masks[:, None], rows[:, :, None], np.nan).reshape(-1, 4)
    expected = predictor.predict(Evidence.reveal(shown)).reshape(2, 8, 5, 3)
    assert_array_equal(predictor.predict_masked(rows, masks), expected)


def test_thinning_keeps_close_to_the_exact_joint():
    circuit, cells = random_circuit("mixture", 5, units=3000), np.full((1, 4), UNSEEN, dtype=np.int32)
    assert 0 < np.abs(circuit.joint(cells, keep=512) - circuit.joint(cells)).max() < 0.04


def test_numbers_count_as_the_nearest_point():
    rows = np.array([[-np.inf, -0.6, 0, 2], [0.24, 2.4, 1, 1], [0.26, 2.6, np.nan, 0], [np.inf, 1e300, 0, 0]])
    assert BINS.encode(rows).tolist() == [[0, 2, 5, 7], [0, 3, 6, 8], [1, 4, UNSEEN, 7], [1, 4, 5, 7]]


def test_damaged_fields_are_refused():
    network = random_circuit("einsum", 0)
    for whole, damage in [
        (BINS, {"point_bins": BINS.point_bins[::-1]}),
        (BINS, {"point_bins": BINS.point_bins + 100}),
        (BINS, {"point_starts": BINS.point_starts * 2}),
        (network, {"leaves": network.leaves[:, 1:]}),
        (network, {"means": network.means[1:]}),
        (network, {"partition": network.partition + 1}),
        (network, {"layers": network.layers[::-1]}),
    ]:
        with pytest.raises(ValueError, match="circuit"):
            replace(whole, **damage)


@given(st.integers(0, 999))
def test_the_kernels_of_bins_equal_their_plain_twins(seed):
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.normal(size=80).round(1), rng.integers(5, size=80), np.zeros(80)])
    bins = fit_bins(Sample(values, values, np.array([0, 7, 0]), False), rng.integers(2, size=80), 4)
    amounts = rng.random((2, 3, len(bins)))
    assert_allclose(bins.totals(amounts), amounts @ np.eye(3)[bins.column_of])

    cells, levels = rng.integers(len(bins), size=40), rng.random(40)
    for cell, level, value in zip(cells, levels, bins.values_at(cells, levels), strict=True):
        inside = bins.point_bins == cell
        assert value == bins.points[inside][np.argmax(bins.point_shares[inside].cumsum() >= level)]


def test_totals_count_booleans():
    assert_array_equal(BINS.totals(np.ones(len(BINS), bool)), BINS.sizes)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from askless.core.evidence import Evidence
from askless.core.objectives import LogLoss, SquaredError
from askless.core.schema import Column, Price, Schema
from askless.policies.gains import CircuitGains
from askless.policies.information import Information
from askless.tables.price_lists import build_market
from tests.models.circuits.worlds import KINDS, World, random_circuit

pytestmark = pytest.mark.parametrize("kind", KINDS)

SCHEMA = Schema(tuple(Column(name) for name in "abcd"))
PANEL = build_market(SCHEMA, [Price("panel", 2, columns=("a", "b", "d")), Price("c")])


@pytest.mark.parametrize("objective", [LogLoss(), LogLoss(np.array([1, 5, 0.5])), SquaredError()])
def test_gains_equal_enumeration(kind, objective):
    circuit = random_circuit(kind, 0, classify=isinstance(objective, LogLoss))
    world, market = World(circuit), build_market(SCHEMA, [Price(n, c + 1) for c, n in enumerate("abcd")])
    evidence = Evidence.reveal(rows := world.partial_rows(0), ~np.isnan(rows))
    offer = market.offer(evidence, 0.01, np.inf)
    scores = Information(CircuitGains(circuit, objective)).score(evidence, offer)
    expected = np.array([[world.gain(row, [column], objective) for column in range(4)] for row in rows])
    assert_allclose(scores.gain, expected, atol=1e-6)
    assert_allclose(scores.priority[offer.available], (expected / [1, 2, 3, 4])[offer.available] - 0.01, 1e-3)


def test_a_panel_is_scored_jointly_without_its_unavailable_cells(kind):
    circuit = random_circuit(kind, 1)
    world, scorer = World(circuit), CircuitGains(circuit, LogLoss())
    rows = world.partial_rows(1)
    for empty, columns in [(False, [0, 1, 3]), (True, [1, 3])]:
        gains = scorer.of_items(Evidence(rows, np.isnan(rows) & [empty, False, False, False]), PANEL)
        assert_allclose(gains[:, 0], [world.gain(row, columns, LogLoss()) for row in rows], atol=1e-6)


def test_sampled_panel_gains_average_near_the_exact_one(kind):
    circuit, blank = random_circuit(kind, 2), Evidence.blank(1, 4)
    exact = CircuitGains(circuit, LogLoss()).of_items(blank, PANEL)[0, 0]
    sampled = [
        CircuitGains(circuit, LogLoss(), seed=seed, panel_outcomes=11).of_items(blank, PANEL)[0, 0]
        for seed in range(200)
    ]
    assert np.std(sampled) > 0
    assert_allclose(np.mean(sampled), exact, rtol=0.15)


def test_gains_do_not_depend_on_the_batch(kind):
    circuit = random_circuit(kind, 3)
    rows, scorer = World(circuit).partial_rows(3), CircuitGains(circuit, LogLoss(), keep=4, panel_outcomes=5)
    evidence = Evidence.reveal(rows, ~np.isnan(rows))
    alone = [scorer.of_items(evidence[case : case + 1], PANEL)[0] for case in range(len(rows))]
    assert_array_equal(scorer.of_items(evidence, PANEL), alone)

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from askless.core.evidence import Evidence
from askless.core.loop import replay, step
from askless.core.objectives import LogLoss
from askless.core.sample import Sample
from askless.core.schema import Column, Price, Schema
from askless.models.circuits.circuit import CircuitPredictor
from askless.models.circuits.fitting import fit_circuit
from askless.policies.gains import CircuitGains
from askless.policies.information import Information
from askless.tables.price_lists import build_market
from tests.models.circuits.worlds import KINDS, World, random_circuit

SCHEMA = Schema(tuple(Column(name) for name in "abcd"))
UNIT = build_market(SCHEMA)
GROUP = [Price(name, 3, group="g", cost_in_group=cost) for name, cost in [("a", 0.2), ("b", 0.4)]]
FEES = build_market(SCHEMA, [*GROUP, Price("c", 2), Price("d", 1)])
RNG = np.random.default_rng(0)
LABELS, BITS = RNG.integers(2, size=2000), RNG.integers(2, size=(2000, 4))


def noisy_label(error, seed):
    return LABELS ^ (np.random.default_rng(seed).random(len(LABELS)) < error)


def fitted(*columns):
    rows = np.column_stack(columns).astype(float)
    return fit_circuit(Sample(rows, np.eye(2)[LABELS], np.zeros(4, int), True), 0), rows


def greedy(circuit):
    return Information(CircuitGains(circuit, LogLoss()))


def looking_ahead(circuit, widths=(4, 3)):
    return replace(greedy(circuit), widths=widths)


class Fixed:
    def __init__(self, belief):
        self.belief = belief

    def predict(self, evidence):
        return np.tile(self.belief, (len(evidence), 1))


@pytest.mark.parametrize("kind", KINDS)
def test_a_guide_scales_the_rates_by_its_share_of_the_doubt(kind):
    circuit, blank = random_circuit(kind, 1), Evidence.blank(1, 4)
    policy, own = looking_ahead(circuit), CircuitPredictor(circuit).predict(blank)
    surer = 0.1 * own + 0.9 * np.eye(own.shape[1])[0]
    share = LogLoss().uncertainty(surer) / LogLoss().uncertainty(own)
    rates = step(policy, UNIT, blank, 0.0, np.inf).priority
    weight = rates.max() * (1 + share[0]) / 2  # the circuit alone would go on
    guided = step(replace(policy, guide=Fixed(surer[0])), UNIT, blank, weight, np.inf).priority
    assert_allclose(guided, share * rates - weight, atol=1e-8)
    assert guided.max() < 0 < rates.max() - weight


def accuracy(policy, rows, market=UNIT, cost_weight=0.0, max_cost=np.inf):
    trace = replay(policy, market, Evidence.reveal(rows), cost_weight, max_cost)
    circuit = policy.gains.circuit
    beliefs = circuit.expect(circuit.bins.encode(np.where(trace.asked, rows, np.nan)))
    return (beliefs.argmax(axis=1) == LABELS).mean()


def best_rate(world, market, first, cap):
    """Try every way to follow each value of column `first` with one more purchase, or none."""
    blank, objective = np.full(4, np.nan), LogLoss()
    price = market.prices[first] + market.fees[first]
    plans = np.array([[world.gain(blank, [first], objective), price]])
    for value in np.unique(world.values[:, first]):
        row, options = np.where(np.arange(4) == first, value, np.nan), [(0, 0)]
        prices = market.next_prices(~np.isnan(row)[None])[0]
        for second in np.flatnonzero(np.isnan(row) & (price + prices <= cap)):
            options.append((world.gain(row, [second], objective), prices[second]))
        chance = world.chances[world.values[:, first] == value].sum()
        plans = (plans[:, None] + chance * np.array(options)).reshape(-1, 2)
    return (plans[:, 0] / plans[:, 1]).max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("market", "cap"), [(UNIT, np.inf), (UNIT, 1), (FEES, np.inf), (FEES, 9)])
def test_priority_is_the_best_rate_of_all_two_step_plans(kind, market, cap):
    circuit = random_circuit(kind, 0)
    moves = step(looking_ahead(circuit), market, Evidence.blank(1, 4), 0.0, cap)
    expected = [best_rate(World(circuit), market, first, cap) for first in range(4)]
    assert_allclose(moves.priority[0], expected, atol=1e-6)


def test_buys_a_column_that_only_says_where_to_look():
    where = BITS[:, 0]
    circuit, rows = fitted(
        noisy_label(0.2, 1), np.where(where, LABELS, BITS[:, 1]), np.where(where, BITS[:, 2], LABELS), where
    )
    assert accuracy(greedy(circuit), rows, max_cost=2) < 0.85
    assert accuracy(looking_ahead(circuit), rows, max_cost=2) == 1


def test_finds_a_pair_that_only_helps_together():
    circuit, rows = fitted(BITS[:, 0], BITS[:, 1], BITS[:, 2], BITS[:, 2] ^ LABELS)
    assert accuracy(greedy(circuit), rows, cost_weight=0.05) < 0.55
    assert accuracy(looking_ahead(circuit), rows, cost_weight=0.05) == 1


def test_finds_such_a_pair_after_a_better_single_purchase():
    circuit, rows = fitted(noisy_label(0.1, 1), BITS[:, 1], BITS[:, 2], BITS[:, 2] ^ LABELS)
    terms = {"market": build_market(SCHEMA, [Price("a", 0.1), *map(Price, "bcd")]), "cost_weight": 0.05}
    assert accuracy(looking_ahead(circuit, widths=(4,)), rows, **terms) < 0.95
    assert accuracy(looking_ahead(circuit), rows, **terms) == 1


def test_keeps_room_under_the_cap_for_a_dear_decisive_item():
    circuit, rows = fitted(noisy_label(0.25, 1), BITS[:, 1], BITS[:, 2], LABELS)
    market = build_market(SCHEMA, [Price("a"), Price("b"), Price("c"), Price("d", 10)])
    assert accuracy(replace(greedy(circuit), packed_items=0), rows, market, max_cost=10) < 0.8
    assert accuracy(greedy(circuit), rows, market, max_cost=10) == 1
    assert accuracy(looking_ahead(circuit), rows, market, max_cost=10) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "prices",
    [
        [Price("a"), Price("b", 2), Price("c", requires=("b>=1",)), Price("d", 0.5)],
        [Price("panel", 2, columns=("a", "c")), Price("b"), Price("d")],
    ],
)
def test_steps_do_not_depend_on_the_batch(kind, prices):
    circuit, market = random_circuit(kind, 1), build_market(SCHEMA, prices)
    rows = np.vstack([World(circuit).partial_rows(seed) for seed in range(4)])
    evidence, policy = (
        Evidence.reveal(rows, ~np.isnan(rows)),
        looking_ahead(circuit, widths=(3, 2, 1)),
    )
    caps, weights = np.resize([3, np.inf, 4], len(rows)), np.resize([0, 0.01], len(rows))
    alone = [step(policy, market, evidence[i : i + 1], weights[i], caps[i]).priority[0] for i in range(64)]
    assert_array_equal(step(policy, market, evidence, weights, caps).priority, alone)

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.loop import STOP, Reason, replay, step
from askless.core.objectives import ErrorCosts
from askless.core.schema import Column, Price, Schema
from askless.models.circuits.circuit import Mixture
from askless.models.trees.forest import LEAF, Forest, Tree
from askless.policies import recent_results
from askless.policies.measures import Measures
from askless.tables.price_lists import build_market
from tests.models.trees.worlds import BINS, Enumeration, random_circuit, random_evidence, random_forest

SCHEMA = Schema(tuple(map(Column, "abcd")))
MARKET = build_market(SCHEMA)
BLANK = Evidence.blank(1, 4)
EVEN = Mixture(BINS, BINS.normalised(np.ones((1, len(BINS)), dtype=np.float32)), np.ones(1), np.ones((1, 1)))
seeds = st.integers(0, 2**32)


def two_level_forest(leaves):
    """Tests a <= 1 and then c <= 0.5, both of which are even bets under `EVEN`."""
    nodes = np.arange(7)
    column, threshold = np.array([0, 2, 2, *[LEAF] * 4]), np.array([1, 0.5, 0.5, 0, 0, 0, 0])
    values = np.array([0, 0, 0, *leaves], dtype=float)[:, None]
    tree = Tree(column, threshold, 2 * nodes + 1, 2 * nodes + 2, nodes < 0, values, output=1)
    return Forest.of([tree], np.zeros(2), 4, "softmax", True)


@pytest.mark.parametrize("deep", [0, 2])
@given(seed=seeds)
def test_it_buys_the_best_drop_per_price_with_panels_taken_jointly(deep, seed):
    rng = np.random.default_rng(seed)
    forest, circuit, evidence = random_forest(rng), random_circuit(rng, deep), random_evidence(rng)
    market = build_market(SCHEMA, [Price("a", 0.5), Price("bd", 3.0, columns=("b", "d")), Price("c", 1.0)])
    truth = Enumeration(forest, circuit, evidence)
    unasked = [[c for c in item if not evidence.asked[0, c]] for item in ([0], [1, 3], [2])]
    drops = np.array([truth.drop(columns) if columns else 0.0 for columns in unasked])
    scores = Measures(forest, circuit, 0).score(evidence, market.offer(evidence, 0.01, np.inf))
    np.testing.assert_allclose(scores.gain[0], drops, atol=1e-5)
    moves = step(Measures(forest, circuit, 0), market, evidence, 0.01, np.inf)
    rates = drops / market.prices
    if moves.reason[0] != Reason.FREE:  # the rest of a panel that is already paid for
        assert moves.item[0] == (rates.argmax() if rates.max() > 0.01 else STOP)


def test_a_case_with_panels_is_worked_out_once_for_each_way_of_selling_its_columns(monkeypatch):
    rng = np.random.default_rng(0)
    policy = Measures(random_forest(rng), random_circuit(rng, 0), 0)
    evidence = random_evidence(rng, 6)
    worked_out = []
    gains_of = Measures._gains
    monkeypatch.setattr(Measures, "_gains", lambda *given: worked_out.append(1) or gains_of(*given))

    def market_of(panel):
        return build_market(
            SCHEMA, [Price("panel", columns=tuple(panel)), *(Price(c) for c in "abcd" if c not in panel)]
        )

    def gains(policy, market, weight=1.0):
        worked_out.clear()
        return policy.score(evidence, market.offer(evidence, weight, np.inf)).gain

    market, other = market_of("ab"), market_of("cd")
    first = gains(policy, market)
    np.testing.assert_array_equal(gains(policy, market, weight=9.0), first)
    assert not worked_out
    gains(pickle.loads(pickle.dumps(policy)), market)
    assert worked_out
    np.testing.assert_array_equal(gains(policy, other), gains(replace(policy), other))
    monkeypatch.setattr(recent_results, "MOST_NUMBERS", 1)
    gains(policy, other)
    assert worked_out


def test_a_large_panel_is_sampled():
    rng = np.random.default_rng(0)
    forest, circuit = random_forest(rng), random_circuit(rng, 0)
    market = build_market(SCHEMA, [Price("all", columns=tuple("abcd"))])
    gain = (
        Measures(forest, circuit, 0, panel_outcomes=80)
        .score(BLANK, market.offer(BLANK, 0.0, np.inf))
        .gain[0, 0]
    )
    assert 1e-4 < abs(gain / Enumeration(forest, circuit, BLANK).variance().sum() - 1) < 0.3


@pytest.mark.parametrize("deep", [0, 2])
@given(seed=seeds)
def test_with_nothing_to_save_it_ends_at_the_forests_own_prediction(deep, seed):
    rng = np.random.default_rng(seed)
    policy = Measures(random_forest(rng, trees=2, link="softmax"), random_circuit(rng, deep), 0)
    rows = rng.choice([np.nan, -7, 0, 0.3, 1, 2, 9], (3, 4))
    evidence = Evidence.reveal(rows, replay(policy, MARKET, Evidence.reveal(rows), 0.0).asked)
    np.testing.assert_array_equal(policy.model.predict(evidence), policy.forest.predict(rows))


def test_it_buys_features_that_only_matter_together_and_no_others():
    policy = Measures(two_level_forest([1, -1, -1, 1]), EVEN, 0)
    assert replay(policy, MARKET, Evidence.reveal(np.zeros((1, 4))), 0.0).requests.tolist() == [[0, 2]]


def test_it_stops_once_the_answer_is_unlikely_to_flip():
    policy = Measures(two_level_forest([-4, -9, -1, 3]), EVEN, 0, flip_risk=0.05)
    rows = np.array([[0.0, 0, 0, 0], [2, 0, 0, 0]])
    assert replay(policy, MARKET, Evidence.reveal(rows), 0.0).cost.tolist() == [1, 2]
    assert replay(replace(policy, flip_risk=None), MARKET, Evidence.reveal(rows), 0.0).cost.tolist() == [2, 2]
    assert replay(replace(policy, flip_risk=0.4), MARKET, Evidence.reveal(rows), 0.0).cost.tolist() == [0, 0]
    # When a miss costs 100 false alarms, the answer flips at a margin of -4.6 instead.
    wary = replace(policy, objective=ErrorCosts(np.array([[0.0, 1], [100, 0]])))
    assert replay(wary, MARKET, Evidence.reveal(rows), 0.0).cost.tolist() == [2, 1]


def test_fewer_components_are_less_work_and_close():
    rng = np.random.default_rng(0)
    policy = Measures(random_forest(rng), random_circuit(rng, 0, units=200), 0)
    thinned, offer = replace(policy, components=64), MARKET.offer(BLANK, 0.0, np.inf)
    assert (policy.kept, thinned.kept) == (200, 64)
    assert thinned.work < policy.work / 2
    exact = policy.score(BLANK, offer).gain
    np.testing.assert_allclose(thinned.score(BLANK, offer).gain, exact, atol=0.15 * exact.max())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"flip_risk": 1.5}, "between 0 and 1"),
        ({"flip_risk": 0.1}, "needs classes"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(AsklessError, match=message):
        Measures(random_forest(np.random.default_rng(0)), EVEN, 0, **settings)

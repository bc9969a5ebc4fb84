import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless import Price
from askless.core.evidence import Evidence
from askless.core.loop import replay
from askless.core.objectives import SquaredError
from askless.core.sample import Sample
from askless.policies.baselines import FeatureRanker, falling_rates
from askless.tables.price_lists import build_market
from tests.tiny_worlds import numbered_schema

SLOPES = np.array([1.0, 0.0, 3.0, 2.0])


class Linear:
    def predict(self, evidence):
        return np.nan_to_num(evidence.values) @ SLOPES[:, None]


def selector(*costs):
    values = np.random.default_rng(0).normal(size=(3000, 4))
    market = build_market(numbered_schema(4), [Price(f"x{j}", cost) for j, cost in enumerate(costs)])
    return FeatureRanker(
        Sample(values, values @ SLOPES[:, None], np.zeros(4, int), False), Linear(), SquaredError(), market
    )


@pytest.mark.parametrize("order", [FeatureRanker.forward_selection, lambda chooser: chooser.by_importance(0)])
def test_features_are_ordered_by_gain_per_price(order):
    assert order(selector(1, 1, 1, 1)).order.tolist() == [2, 3, 0, 1]
    policy = order(selector(1, 1, 30, 1))
    assert policy.order.tolist() == [3, 0, 2, 1]
    np.testing.assert_allclose(policy.gains, [4, 1, 9, 0], atol=0.6)


def test_every_case_buys_the_prefix_that_is_worth_its_price():
    chooser = selector(1, 1, 1, 1)
    trace = replay(
        chooser.forward_selection(), chooser.market, Evidence.reveal(chooser.sample.values[:5]), 2.0
    )
    assert trace.requests.tolist() == [[2, 3]] * 5


@given(st.integers(0, 999), st.floats(0.01, 2))
def test_pooled_rates_pick_the_best_prefix(seed, weight):
    rng = np.random.default_rng(seed)
    gains, prices = rng.normal(0.5, 0.7, 8), rng.uniform(0.2, 2, 8)
    assert (falling_rates(gains, prices) > weight).sum() == np.cumsum(
        [0, *(gains - weight * prices)]
    ).argmax()

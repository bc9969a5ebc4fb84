"""A sweep against a replay at each of its weights."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from askless import Price, Scores
from askless.core.evidence import Evidence
from askless.core.loop import replay
from askless.core.sampling import Sampling
from askless.core.stakes import Stake
from askless.fitted.sweeps import Sweeper
from askless.tables.price_lists import build_market
from tests.tiny_worlds import numbered_schema

ROWS = 25


@dataclass
class Erratic:
    """Its rates rise and fall with what it has seen, and some are under zero."""

    slopes: np.ndarray
    takes_one_path: bool = True
    work = 100

    def stops_by_threshold(self, packs_budget):
        return self.takes_one_path

    def score(self, evidence, offer):
        seen = np.where(evidence.unavailable, 0.7, np.nan_to_num(evidence.values))
        gains = np.exp(np.einsum("rc,ci->ri", seen, self.slopes[1:]) + self.slopes[0]) - 0.3
        return Scores(gains / np.maximum(offer.prices, 1e-9) - offer.cost_weight[:, None], gains)


def assert_equals_replays(sweeper, sampling, mean_cost=None):
    sweep = sweeper.sweep(sampling, mean_cost, points=8)
    curve, terms = sweep.curve, (sweeper.policy, sweeper.market)
    assert (np.diff(curve.weights) < 0).all()
    # All weights are replayed in one batch.
    point, row = np.indices((len(curve.weights), ROWS)).reshape(2, -1)
    trace = replay(*terms, sweeper.records[row], curve.weights[point], sweeper.max_cost)
    asked, bills = trace.asked.reshape(len(curve.weights), ROWS, -1), trace.cost.reshape(-1, ROWS)
    assert_array_equal([sweep.asked_at(points) for points in point.reshape(-1, ROWS)], asked)
    mixed = np.arange(ROWS) % len(asked)
    assert_array_equal(sweep.asked_at(mixed), asked[mixed, np.arange(ROWS)])
    assert curve.costs == pytest.approx(sampling.mean(bills, axis=1))
    assert curve.cost_errors == pytest.approx(sampling.error(bills))
    return sweep


def clinic_sweeper(
    rng, cap, is_mandatory=False, charges_gaps=False, volunteers=False, has_stakes=False, takes_one_path=True
):
    prices = [
        Price("x0", rng.choice([0, 0.5])),
        Price("x1", 1, mandatory=is_mandatory),
        Price("x2", rng.choice([0, 1]), requires=("x1>0",)),
        Price("x3", 3, group="blood", cost_in_group=rng.choice([0, 1])),
        Price("panel", 4, columns=("x4", "x5"), group="blood", cost_in_group=2),
        Price("x6", 2.5, requires=("x3",)),
        Price("x7", forbidden=True),
    ]
    market = build_market(numbered_schema(9), [*prices, Price("x8")], ["x8"], charges_gaps)
    rows = np.where(rng.random((ROWS, 9)) < 0.2, np.nan, rng.normal(size=(ROWS, 9)))
    brought = (rng.random(rows.shape) < 0.15) & ~np.isnan(rows) if volunteers else None
    if has_stakes:
        rows[:, 8] = rng.lognormal(size=ROWS)
        market = replace(market, stake=Stake("x8", 8, 1.5))
    policy = Erratic(rng.normal(0, 0.6, (10, len(market))), takes_one_path)
    return Sweeper(policy, market, Evidence.reveal(rows, volunteered=brought), cap)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    cap=st.sampled_from([np.inf, 7, 4]),
    terms=st.tuples(*[st.booleans()] * 4),
    is_weighted=st.booleans(),
    mean_cost=st.sampled_from([None, 3.0]),
)
def test_one_path_gives_what_a_replay_at_each_weight_does(seed, cap, terms, is_weighted, mean_cost):
    rng = np.random.default_rng(seed)
    sweeper = clinic_sweeper(rng, cap, *terms)
    sweep = assert_equals_replays(
        sweeper, Sampling(rng.uniform(0.2, 3, ROWS) if is_weighted else None), mean_cost
    )
    assert sweep.longest is not None
    most = replay(sweeper.policy, sweeper.market, sweeper.records, 0.0, cap)
    assert_array_equal(sweep.longest.asked, most.asked)


@pytest.mark.parametrize("cap", [np.inf, 7])
def test_many_runs_give_what_a_replay_at_each_weight_does(cap):
    rng = np.random.default_rng(0)
    sweeper = clinic_sweeper(rng, cap, volunteers=True, takes_one_path=False)
    sweep = assert_equals_replays(sweeper, Sampling(rng.uniform(0.2, 3, ROWS)), mean_cost=3.0)
    assert sweep.longest is None
    assert np.ptp(sweep.curve.costs) > 3


def test_on_a_wide_table_the_one_path_ends_early_but_past_the_mean_cost():
    rng = np.random.default_rng(0)
    policy, market = Erratic(rng.normal(0, 0.05, (121, 120))), build_market(numbered_schema(120))
    sweeper = Sweeper(policy, market, Evidence.reveal(rng.normal(size=(ROWS, 120))), np.inf)
    sweep = sweeper.sweep(Sampling(), 20.0, points=8)
    assert 20 <= sweep.curve.costs[-1] < 100
    for point in (len(sweep.curve.weights) // 2, len(sweep.curve.weights) - 1):
        trace = replay(policy, market, sweeper.records, sweep.curve.weights[point])
        assert_array_equal(sweep.asked_at(np.full(ROWS, point)), trace.asked)
        assert sweep.curve.costs[point] == pytest.approx(trace.cost.mean())

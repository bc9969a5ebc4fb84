"""The stop of a cascade whose beliefs are exact, against the best one."""

import numpy as np
import pytest

from askless import Evidence, Price
from askless.core.loop import STOP, replay
from askless.core.objectives import LogLoss, SphericalLoss
from askless.core.sample import Sample
from askless.policies.staged import fit_staged
from askless.tables.price_lists import build_market
from tests.tiny_worlds import World, numbered_schema

SCREENED = World.of_rule(3, lambda screen, test, noise: screen & test)
"""A screen of 0 settles the case. After a 1, the test does, and the last column never matters."""
PAIRED = World.of_rule(3, lambda screen, first, second: screen & (first ^ second))


def risks(*chances):
    """Two fair bits, with the chance of the second class for each of their four values."""
    return World(np.column_stack([1 - np.array(chances), chances]).reshape(2, 2, 2) / 4)


def staged(world, objective=None, market=None, blocks=None):
    values = world.rows.repeat(100, axis=0)
    blocks = tuple(np.array(own, int) for own in blocks or [[], *np.arange(world.width)[:, None]])
    known = [np.isin(np.arange(world.width), np.concatenate(blocks[: end + 1])) for end in range(len(blocks))]
    beliefs = np.array([world.predict(Evidence.reveal(values, own)) for own in known])
    rows = Sample(values, beliefs[-1], np.zeros(world.width, int), True)
    return fit_staged(blocks, world, rows, beliefs, objective or LogLoss(), market or world.market, seed=0)


def lengths(policy, world, weight, market=None, cap=np.inf):
    """How many items each row of the world buys."""
    requests = replay(policy, market or world.market, Evidence.reveal(world.rows), weight, cap).requests
    assert ((requests == np.arange(requests.shape[1])) | (requests == STOP)).all()
    return (requests != STOP).sum(axis=1).tolist()


def priced(*prices):
    return build_market(numbered_schema(3), [Price(f"x{item}", price) for item, price in enumerate(prices)])


@pytest.mark.parametrize("world", [SCREENED, PAIRED], ids=["screened", "paired"])
@pytest.mark.parametrize("weight", [0.01, 0.05, 0.15, 2.0])
def test_it_does_as_well_as_the_best_policy_of_all(world, weight):
    trace = replay(staged(world), world.market, Evidence.reveal(world.rows), weight)
    assert world.value_of(trace, weight) == pytest.approx(world.optimum(weight))


def test_a_stage_is_bought_for_the_sake_of_the_next_only_if_that_fits_under_the_cap():
    policy = staged(PAIRED)
    assert lengths(policy, PAIRED, 0.05, cap=3) == [1] * 4 + [3] * 4
    assert lengths(policy, PAIRED, 0.05, cap=2) == [1] * 8


def test_the_stop_follows_the_prices_on_offer():
    policy, worth = staged(SCREENED), np.log(2) - LogLoss().uncertainty(np.array([0.01, 0.99]))
    assert lengths(policy, SCREENED, 0.05, priced(1, 0.8 * worth / 0.05, 1)) == [1] * 4 + [2] * 4
    assert lengths(policy, SCREENED, 0.05, priced(1, 1.2 * worth / 0.05, 1)) == [1] * 8


def test_a_stage_of_several_items_is_bought_whole():
    policy = staged(SCREENED, blocks=[[], [0], [1, 2]])
    assert lengths(policy, SCREENED, 0.05) == [1] * 4 + [3] * 4


def test_where_only_answers_count_a_case_goes_on_only_if_its_answer_can_turn():
    world = risks(0.02, 0.3, 0.2, 0.9)
    assert lengths(staged(world, SphericalLoss(None, 0.5)), world, 0.0) == [1, 1, 2, 2]
    assert lengths(staged(world, LogLoss()), world, 0.01) == [2, 2, 2, 2]


def test_where_no_answer_can_turn_nothing_is_bought_at_any_weight():
    world = risks(0.02, 0.3, 0.1, 0.4)
    assert lengths(staged(world, SphericalLoss(None, 0.5)), world, 0.0) == [0] * 4
    assert max(lengths(staged(world, SphericalLoss(np.array([1.0, 3]), 0.5)), world, 0.0)) == 2

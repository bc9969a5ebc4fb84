import itertools
from dataclasses import replace

import numpy as np
import pytest

from askless import AcquisitionClassifier, Evidence, Price
from askless.core.interfaces import gain_per_price
from askless.core.loop import STOP, replay, step
from askless.core.objectives import LogLoss
from askless.policies.aaco import Aaco, LocalSearch, SampledSearch, View
from askless.tables.price_lists import build_market
from tests.tiny_worlds import World, numbered_schema


def exact_aco(world, search=None):
    return Aaco((View(world, world),), LogLoss(), search or SampledSearch(10_000, 0), 1, world.width)


class Greedy:
    def __init__(self, world):
        self.world = world

    def score(self, evidence, offer):
        after = self.world.loss_after
        gains = [[after(v, ()) - after(v, (j,)) for j in range(len(v))] for v in evidence.values]
        return gain_per_price(np.array(gains), offer)


def all_states(width):
    return np.array(list(itertools.product((np.nan, 0.0, 1.0), repeat=width)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weight", [0.005, 0.04, 0.12])
def test_the_exact_oracle_chooses_as_brute_force_does(seed, weight):
    world, prices = World.random(seed, 4, 3), np.array([1.0, 0.5, 2.0, 1.2])
    market = build_market(numbered_schema(4), [Price(f"x{j}", price) for j, price in enumerate(prices)])
    states, expected = all_states(4), []
    for known in states:
        best = min(
            world.subsets(known), key=lambda s: world.loss_after(known, s) + weight * prices[[*s]].sum()
        )
        expected.append(min(best, key=lambda j: world.loss_after(known, (j,)), default=STOP))
    evidence = Evidence.reveal(states, ~np.isnan(states))
    assert step(exact_aco(world), market, evidence, weight, np.inf).item.tolist() == expected


def test_its_value_lies_between_the_best_fixed_subset_and_the_optimal_policy():
    margins = []
    for seed, weight in itertools.product(range(12), (0.03, 0.08)):
        world = World.random(seed, 4)
        value = world.value_of(
            replay(exact_aco(world), world.market, Evidence.reveal(world.rows), weight), weight
        )
        margins.append((world.best_fixed(weight) - value, value - world.optimum(weight)))
    assert np.min(margins) > -1e-9
    assert np.min(margins, axis=1).max() > 1e-3


@pytest.mark.parametrize("weight", [0.0, 1e-4, 0.05])
@pytest.mark.parametrize("search", [SampledSearch(10_000, 0), LocalSearch(np.ones(4, bool))])
def test_it_never_buys_an_irrelevant_feature(weight, search):
    for seed in range(5):
        world = World(np.multiply.outer([0.3, 0.7], World.random(seed).joint))
        trace = replay(exact_aco(world, search), world.market, Evidence.reveal(world.rows), weight)
        assert not trace.asked[:, 0].any()
        assert weight > 0.01 or trace.asked.any()


@pytest.mark.parametrize("search", [SampledSearch(10_000, 0), LocalSearch(np.ones(6, bool), 3)])
def test_it_solves_a_parity_that_greedy_search_gives_up_on(search):
    world = World.of_rule(6, lambda a, b, c, d, e, f: d ^ f)
    assert not replay(Greedy(world), world.market, Evidence.reveal(world.rows), 0.05).asked.any()
    assert (
        replay(exact_aco(world, search), world.market, Evidence.reveal(world.rows), 0.05).asked
        == [0, 0, 0, 1, 0, 1]
    ).all()


def test_it_plans_for_the_cap():
    # The parity needs two features, so under a cap of one only the weak hint is of use.
    joint = World.of_rule(2, lambda a, b: a ^ b).joint[..., None, :] * [[0.7, 0.3], [0.3, 0.7]]
    world = World(joint)
    bought = {
        cap: replay(exact_aco(world), world.market, Evidence.reveal(world.rows), 0.0, cap).asked[0]
        for cap in (1, 2)
    }
    assert bought[1].tolist() == [False, False, True]
    assert bought[2].tolist() == [True, True, False]


def test_pruning_changes_no_choice():
    world, states = World.random(1, 5), all_states(5)
    evidence, policy = Evidence.reveal(states, ~np.isnan(states)), exact_aco(world)
    pruned = step(policy, world.market, evidence, 0.1, np.inf).item
    # A twin at weight zero makes each search keep every subset.
    twice = evidence[np.tile(np.arange(len(states)), 2)]
    whole = step(replace(policy), world.market, twice, np.repeat([0.1, 0.0], len(states)), np.inf).item
    assert (pruned == whole[: len(states)]).all()
    assert (pruned != STOP).any()


def test_scenarios_lend_only_what_the_case_has_not_seen():
    world, seen = World.random(0), []

    class Spy:
        def predict(self, evidence):
            seen.append(evidence.values[:, 0])
            return world.predict(evidence)

    policy = Aaco((View(world, Spy()),), LogLoss(), SampledSearch(100, 0), 1, 3)
    step(policy, world.market, Evidence.reveal(np.ones((1, 3)), np.arange(3) == 0), 0.01, np.inf)
    assert (np.concatenate(seen) == 1).all()


def test_a_user_can_supply_the_distribution_and_the_predictor():
    world = World.of_rule(3, lambda a, b, c: a ^ c)
    X = np.tile(world.rows, (10, 1))
    y = (X[:, 0] != X[:, 2]).astype(int)
    model = AcquisitionClassifier(
        "aaco", predictor=world, options={"scenarios": world}, cost_weight=0.05
    ).fit(X, y)
    assert model.next({}).feature == "x0"
    assert model.next({"x0": 1}).feature == "x2"
    assert (model.predict(X) == y).all()


def test_local_search_finds_a_pair_among_many_columns():
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], size=(4000, 70))
    y = X[:, 66] * X[:, 13] > 0
    model = AcquisitionClassifier(
        "aaco", predictor=Parity(), max_cost=2, effort=0.1, options={"neighbours": 8}
    )
    assert (model.fit(X, y).predict(X[:50]) == y[:50]).all()


class Parity:
    def predict(self, evidence):
        chance = 0.5 + 0.49 * np.nan_to_num(evidence.values[:, 66] * evidence.values[:, 13])
        return np.column_stack([1 - chance, chance])

from dataclasses import dataclass, replace

import numpy as np
import pytest

from askless import Evidence, Scores
from askless.core.loop import replay
from askless.evaluation.baselines import Baselines
from askless.fitted.spending import Spending
from askless.tasks.metrics import Cases
from tests.evaluation.worlds import classifier, clinic

X, STATE, _ = clinic(300, 1)


@dataclass
class InOrder:
    items: list

    def score(self, evidence, offer):
        priority = np.zeros(offer.prices.shape)
        priority[:, self.items] = np.arange(len(self.items), 0, -1)
        return Scores(priority, priority)


@pytest.fixture(scope="module")
def baselines():
    assessment = classifier().simulate(X)._assessment
    rows = assessment.cases.rows
    holes = np.random.default_rng(0).random(rows.shape) < 0.15
    return Baselines(replace(assessment.model, conformal=None), Cases(np.where(holes, np.nan, rows)))


def prefixes(model):
    order = model.baseline.policy.items(model.market)[0]
    return [order[:length] for length in range(len(order) + 1)]


def test_a_fixed_subset_equals_its_replay(baselines):
    model, rows = baselines.model, baselines.cases.rows
    for items in prefixes(model):
        trace, run = replay(InOrder(items), model.market, Evidence.reveal(rows), 0.0), baselines.fixed(items)
        np.testing.assert_allclose(run.cost, trace.cost)
        np.testing.assert_array_equal(
            run.beliefs, model.baseline.predictor.predict(Evidence.reveal(rows, trace.asked))
        )


@pytest.mark.parametrize("mean_cost", [0, 1.2, 3, 4.5, 6, 8, 50])
def test_the_nearest_prefix_is_the_nearest(baselines, mean_cost):
    def miss(items):
        return abs(baselines.fixed(items).cost.mean() - mean_cost)

    assert miss(baselines.nearest_prefix(mean_cost)) == min(map(miss, prefixes(baselines.model)))


@pytest.mark.parametrize("mean_cost", [0, 2, 5])
def test_random_purchases_spend_the_mean_cost(baselines, mean_cost):
    assert baselines.random(baselines.random_budget(mean_cost)).cost.mean() == pytest.approx(
        mean_cost, rel=0.06
    )


def test_cases_that_start_alike_draw_differently(baselines):
    assert len(set(Baselines(baselines.model, baselines.cases[[0] * 100]).random(3).cost)) > 2


def test_only_all_features_pass_the_cap(baselines):
    capped = Baselines(baselines.model.adjusted(Spending(max_cost=3.5)), baselines.cases)
    assert 0 < capped.fixed(capped.nearest_prefix(3.5)).cost.max() <= 3.5
    assert 0 < capped.random(capped.random_budget(3.5)).cost.max() <= 3.5
    assert capped.everything().cost.max() == 1 + 3 + 1 + 6 + 2


def test_gaps_are_paired():
    simulation = classifier().simulate(X, STATE)
    _, random, everything = simulation.compare()
    assert random["accuracy_gap"] == pytest.approx(simulation.metrics["accuracy"] - random["accuracy"])
    assert random["accuracy_gap_low"] > 0
    assert everything["mean_cost_gap_high"] < 0

from dataclasses import dataclass, replace

import numpy as np
import pytest

from askless import AcquisitionClassifier, Evidence, Price, Scores
from askless.core.loop import STOP
from askless.fitted.spending import Spending
from askless.live.batches import extend_to_batches
from askless.live.steps import take_steps
from askless.tables.encoding import read_rows
from askless.tables.table import as_table
from tests.live import clinic


def batches(model, evidence, size):
    items, totals = extend_to_batches(model, evidence, model.step(evidence), size)
    return [[model.market.names[item] for item in row if item != STOP] for row in items], totals.tolist()


@pytest.mark.parametrize(
    ("policy", "predictor"),
    [("information", "circuit"), ("measures", "auto"), ("aaco", "circuit"), ("static", "circuit")],
)
def test_a_near_copy_of_a_chosen_feature_is_not_proposed(policy, predictor):
    rng = np.random.default_rng(0)
    strong, weak, noise = rng.integers(2, size=(3, 1500))
    copy = np.where(rng.random(1500) < 0.01, 1 - strong, strong)
    label = rng.random(1500) < 0.05 + 0.55 * strong + 0.35 * weak
    estimator = AcquisitionClassifier(
        policy, predictor=predictor, scoring="log_loss", cost_weight=0.02, effort=0.1, n_jobs=1
    )
    model = estimator.fit({"strong": strong, "copy": copy, "weak": weak, "noise": noise}, label)._model
    blank = Evidence.blank(1, 4)
    if policy == "information":  # the top of the ranking is just what a batch must not be
        step = take_steps(model, blank)[0]
        assert {step.feature, step.runners_up[0].feature} == {"strong", "copy"}
    assert set(batches(model, blank, 4)[0][0]) in ({"strong", "weak"}, {"copy", "weak"})


@pytest.mark.parametrize("policy", ["information", "aaco", "measures", "learned", "static", "random"])
def test_batches_keep_the_rules_whatever_the_other_cases(policy):
    model = clinic.fitted(policy)
    market, rows = model.market, read_rows(as_table(clinic.cases(16)), model.schema)
    evidence = Evidence.reveal(rows, market.columns_of(np.random.default_rng(0).random((16, 6)) < 0.2))
    names, totals = batches(model, evidence, 4)
    assert max(map(len, names)) > 1
    for case, (batch, step) in enumerate(zip(names, take_steps(model, evidence), strict=True)):
        ordered = np.isin(market.names, batch)
        assert batch[:1] == ([step.feature] if step.action == "ask" else [])
        assert len(set(batch)) == len(batch) <= 4
        assert not (market.columns_of(ordered) & evidence.asked[case]).any()
        assert totals[case] == pytest.approx(market.subset_prices(ordered, market.paid(evidence)[case]))
        assert not batch or step.cost + totals[case] <= clinic.CAP
        assert "scan" not in batch or evidence.values[case, 0] >= 40
        assert batches(model, evidence[case : case + 1], 4)[0] == [batch]


@dataclass(frozen=True)
class FirstColumnsFirst:
    def score(self, evidence, offer):
        return Scores(offer.available / np.arange(1, len(offer.market) + 1), offer.prices * np.nan)


def test_an_item_that_waits_for_a_result_leaves_its_place_to_another():
    model = clinic.fitted("random")
    prices = [Price(name, requires=("age",) * (name == clinic.MARKUP)) for name in model.schema.names]
    model = model.adjusted(Spending(max_cost=3), tuple(prices), ())
    model = replace(model, plans=(replace(model.plan, policy=FirstColumnsFirst()),), chosen=0)
    assert batches(model, Evidence.blank(1, 7), 99) == ([["age", "marker", "sodium"]], [3.0])


@dataclass(frozen=True)
class MarkerIfItHurts:
    threshold: int

    def score(self, evidence, offer):
        priority = np.zeros(offer.prices.shape)
        priority[:, -1], priority[:, 2] = 1, evidence.values[:, -1] >= self.threshold
        return Scores(priority, priority)


@pytest.mark.parametrize(("threshold", "expected"), [(2, ["pain", "marker"]), (5, ["pain"])])
def test_only_what_most_results_would_lead_to_is_ordered_ahead(threshold, expected):
    """This model has no scenarios, so the results are spread over the scale of 1 to 5."""
    model = clinic.fitted("random").adjusted(Spending(), tuple(map(Price, clinic.cases(1)[0])), ())
    plan = replace(model.plan, policy=MarkerIfItHurts(threshold), predictor=None)
    model = replace(model, plans=(plan,), baseline=plan, chosen=0)
    assert batches(model, Evidence.blank(1, 7), 3)[0] == [expected]

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless import Evidence, Price
from askless.core.history import Visits, closed_loop, facts_of
from askless.core.loop import step
from askless.core.schema import Column, Schema
from askless.policies.best_set import BestSet
from askless.tables.price_lists import build_market


def facts_one_by_one(visits, is_run, visit, test):
    earlier = [
        own
        for own in range(visit)
        if visits.patient[own] == visits.patient[visit] and is_run[own, test] and visits.ordered[own, test]
    ]
    if not earlier:
        return [np.nan] * 7
    values = visits.results[earlier, test]
    age = visits.times[visit] - visits.times[earlier[-1]]
    change = values[-1] - values[-2] if len(values) > 1 else np.nan
    return [values[-1], age, change, values.mean(), values.min(), values.max(), len(values)]


@given(st.integers(0, 10**6))
def test_a_history_holds_just_the_earlier_results_that_were_run(seed):
    rng = np.random.default_rng(seed)
    results = np.where(rng.random((20, 3)) < 0.3, np.nan, rng.normal(size=(20, 3)))
    patients = np.sort(rng.integers(5, size=20))
    visits = Visits(patients, rng.random(20).cumsum(), results, ~np.isnan(results), np.zeros((20, 0)))
    is_run = rng.random(results.shape) < 0.6
    facts = facts_of(closed_loop(visits, lambda now, _: is_run[now]), 3)
    expected = [[facts_one_by_one(visits, is_run, visit, test) for test in range(3)] for visit in range(20)]
    assert facts.swapaxes(1, 2) == pytest.approx(np.array(expected), nan_ok=True)


class Stated:
    def __init__(self, gains):
        self.gains = gains

    def predict(self, evidence):
        return self.gains


@given(st.integers(0, 10**6))
def test_the_set_that_is_ordered_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    own = rng.uniform(0.1, 2, 5)
    prices = [Price(f"t{k}", own[k] + 3, group="draw", cost_in_group=own[k]) for k in range(3)]
    schema = Schema(tuple(Column(f"t{k}") for k in range(5)))
    market = build_market(schema, [*prices, Price("t3", own[3]), Price("t4", own[4])])
    gains = rng.uniform(0, 3, (1, 5))
    subsets = (np.arange(32)[:, None] >> np.arange(5) & 1).astype(bool)
    best = subsets[(subsets @ gains[0] - market.subset_prices(subsets)).argmax()]
    assert (
        step(BestSet(Stated(gains)), market, Evidence.blank(1, 5), 1.0, np.inf).order[0].tolist()
        == best.tolist()
    )
    capped = step(BestSet(Stated(gains)), market, Evidence.blank(1, 5), 0.0, 4.5).order[0]
    assert 0 < market.subset_prices(capped) <= 4.5

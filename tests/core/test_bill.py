"""One bill: a simulation, a live case, a worklist and a batch agree on it, and it never passes the cap."""

import csv
import io
import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from askless import AcquisitionRegressor, AsklessWarning, Price
from askless.tables.price_lists import build_market
from tests.released.models import command
from tests.tiny_worlds import numbered_schema

NAMES = [f"x{column}" for column in range(6)]
pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")


@cache
def fitted(policy, charge_unavailable=False):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 6)), columns=NAMES)
    model = AcquisitionRegressor(
        policy, predictor="circuit", charge_unavailable=charge_unavailable, effort=0.02
    )
    return model.fit(X, X @ np.linspace(2, 1, 6))


def random_prices(rng):
    """Uneven shared fees, free items, prerequisites and perhaps a panel."""
    parts = [NAMES[:2], *zip(NAMES[2:])] if rng.random() < 0.5 else list(zip(NAMES))
    prices = []
    for place, columns in enumerate(parts):
        cost, group = round(rng.uniform(0, 9), 1) * (rng.random() > 0.1), rng.choice(["", "A", "A", "B"])
        later = round(cost * rng.random(), 1) if group else cost
        needs = (parts[rng.integers(place)][0],) if place and rng.random() < 0.3 else ()
        name, panel = ("panel", tuple(columns)) if len(columns) > 1 else (columns[0], ())
        prices.append(Price(name, cost, panel, group, later, needs))
    return prices


def in_the_dearest_order(prices):
    """By the list's own words: the first of a group has its cost, and the others their cost in the group."""
    by_group = itertools.groupby(sorted(prices, key=lambda price: price.group), lambda price: price.group)
    fees = [max(price.cost - price.cost_in_group for price in members) for _, members in by_group]
    return sum(price.cost_in_group for price in prices) + sum(fees)


def test_uneven_fees_cannot_take_a_live_case_past_the_cap():
    prices = [Price("x0", 3, group="A", cost_in_group=1), Price("x1", 10, group="A", cost_in_group=1)]
    prices += [Price(name, forbidden=True) for name in NAMES[2:]]
    row = dict.fromkeys(NAMES, 0.5)
    for cap, bill in ((4, 3), (11, 11)):
        with pytest.warns(AsklessWarning, match="is 2 for 'x0' but 9 for 'x1'"):
            model = fitted("information").adjust(costs=prices, max_cost=cap)
        assert model.acquire(row.get).cost == model.simulate([row]).costs[0] == bill


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 10_000),
    st.integers(0, 250),
    st.sampled_from(["information", "static", "random"]),
    st.booleans(),
)
def test_live_and_simulated_bills_are_equal_and_under_the_cap(tmp_path, seed, tenths, policy, charged):
    rng, cap = np.random.default_rng(seed), tenths / 10
    prices = random_prices(rng)
    model = fitted(policy, charged).adjust(costs=prices, max_cost=cap)
    rows = pd.DataFrame(np.where(rng.random((4, 6)) < 0.2, np.nan, rng.normal(size=(4, 6))), columns=NAMES)
    simulation, finished = model.simulate(rows), []
    for case, row in enumerate(rows.to_dict("records")):
        answers, quoted = {}, 0.0
        while (step := model.next(answers)).action == "ask":
            answers |= {name: row[name] for name in step.columns}
            quoted += step.price * (charged or not all(np.isnan(row[name]) for name in step.columns))
        paid = simulation.acquired[case] + simulation.unavailable[case] * charged
        assert step.cost == simulation.costs[case] <= cap
        assert step.cost == pytest.approx(quoted)
        assert step.cost == pytest.approx(in_the_dearest_order([p for p in prices if p.feature in paid]))
        finished.append({name: "?" if np.isnan(value) else value for name, value in answers.items()})

    model.save(tmp_path / "model")
    worklist = pd.DataFrame([*finished, {}], columns=NAMES).assign(case=list("abcde"))
    worklist.to_csv(tmp_path / "open.csv", index=False)
    *stopped, blank = csv.DictReader(
        io.StringIO(command("next", tmp_path / "model", tmp_path / "open.csv", "--batch", 6))
    )
    assert [float(row["askless_cost"]) for row in stopped] == simulation.costs.tolist()
    ordered = [price for price in prices if price.feature in blank["feature"].split(";")]
    assert float(blank["askless_price"] or 0) == pytest.approx(in_the_dearest_order(ordered))
    assert float(blank["askless_price"] or 0) <= cap


@given(st.integers(0, 10_000))
def test_every_quoted_price_is_a_rise_in_the_bill(seed):
    rng = np.random.default_rng(seed)
    market = build_market(numbered_schema(6), random_prices(rng))
    order, singles = rng.permutation(len(market)), np.eye(len(market), dtype=bool)
    paid = np.vstack([np.zeros(len(market), bool), singles[order].cumsum(axis=0) > 0])
    rises = market.subset_prices(paid[:, None] | singles) - market.subset_prices(paid)[:, None]
    np.testing.assert_allclose(market.next_prices(paid), rises, atol=1e-12)
    np.testing.assert_allclose(market.subset_prices(singles, paid[:, None]), rises, atol=1e-12)
    np.testing.assert_allclose(market.prices_in_turn(order), np.diff(market.subset_prices(paid)), atol=1e-12)

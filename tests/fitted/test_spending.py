import numpy as np
import pytest

from askless import AcquisitionClassifier, AsklessError, AsklessWarning
from askless.core.evidence import Evidence
from askless.core.loop import replay
from askless.core.sampling import Sampling
from askless.fitted.spending import Curve, Spending
from askless.fitted.sweeps import Sweeper
from tests.clinic import PRICES, clinic, diagnosis


def made_up(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 10))
    return X, X @ np.linspace(1, 0.3, 10) + 0.3 * rng.normal(size=rows) > 0


@pytest.fixture(scope="module")
def model():
    return AcquisitionClassifier("information", predictor="circuit", mean_cost=4, effort=0.1).fit(
        *made_up(6000, 0)
    )


@pytest.fixture(scope="module")
def fresh():
    return made_up(4000, 1)[0]


@pytest.mark.parametrize("budget", [None, 3.3, 6])
def test_the_mean_cost_is_met_on_fresh_rows(model, fresh, budget):
    spent = (model.adjust(mean_cost=budget) if budget else model).simulate(fresh).costs.mean()
    assert 0.9 * (budget or 4) < spent < 1.03 * (budget or 4)


def test_a_cap_stays_and_a_weight_gives_way(model, fresh):
    capped = model.adjust(max_cost=3)
    assert capped.cost_weight_ == 0
    assert capped.adjust(cost_weight=1e-4).simulate(fresh).costs.max() == 3
    assert capped.adjust(max_cost=5).simulate(fresh).costs.max() == 5
    assert model.cost_weight_ > 0


@pytest.mark.parametrize("change", [{"max_cost": 4}, {"given": [0]}, {"costs": np.linspace(0.5, 2, 10)}])
def test_a_mean_cost_under_new_conditions_needs_rows(model, fresh, change):
    with pytest.raises(AsklessError, match="calibrate="):
        model.adjust(mean_cost=3, **change)
    adjusted = model.adjust(mean_cost=3, calibrate=made_up(2000, 2)[0], **change)
    assert 2.7 < adjusted.simulate(fresh).costs.mean() < 3.08
    assert adjusted._model.plan.predictor is model._model.plan.predictor


def test_new_prices_change_the_first_purchase(model):
    first = model.next({}).feature
    assert (
        model.adjust(costs={f"x{j}": 100 if f"x{j}" == first else 1 for j in range(10)}).next({}).feature
        != first
    )


def test_a_leap_over_the_mean_cost_is_bridged_by_a_cap_that_gives_way(fresh):
    greedy = {"options": {"lookahead": False}, "scoring": "log_loss", "predictor": "circuit"}
    model = AcquisitionClassifier("information", **greedy, mean_cost=4, effort=0.05).fit(*made_up(6000, 0))
    # At these prices the first purchase is the worst bargain: once it pays, so do the next few.
    terms = {"costs": np.linspace(3, 0.3, 10), "calibrate": fresh}
    with pytest.warns(AsklessWarning, match="leaps from 0 to"):
        bridged = model.adjust(mean_cost=3, **terms)
    assert 2 <= bridged.simulate(fresh).costs.mean() <= 3
    assert (bridged.simulate(fresh).costs == model.adjust(max_cost=3, **terms).simulate(fresh).costs).all()
    assert bridged.adjust(cost_weight=1e-3).simulate(fresh).costs.mean() > 3


def test_at_a_leap_the_cap_alone_holds_the_mean_cost():
    # At the weight of the leap, cheap items would go first and leave no room for the dear one.
    curve = Curve(np.array([1e30, 0.1, 0.01]), np.array([0, 2.0, 26.0]), np.zeros(3), np.zeros(2, bool))
    with pytest.warns(AsklessWarning, match="leaps from 2 to 26"):
        assert curve.setting_for(24, most_useful=26) == (0.0, 24)


@pytest.mark.parametrize(
    "bad", [{"max_cost": -1}, {"mean_cost": np.nan}, {"cost_weight": "1"}, {"mean_cost": 1, "cost_weight": 1}]
)
def test_bad_spending_is_refused(bad):
    with pytest.raises(AsklessError):
        Spending(**bad)


def test_a_curve_interpolates_gradual_growth_but_not_a_leap():
    weights, some = np.array([4.0, 1.0]), np.arange(10_000) < 3000
    assert 1 < Curve.of(weights, np.array([5 + 0 * some, 5 + some]), Sampling()).weight_for(5.15) < 4
    assert Curve.of(weights, np.array([[5.0] * 9, [5.3] * 9]), Sampling()).weight_for(5.15) == 4


def test_copies_of_a_row_do_not_shrink_the_allowance_for_noise():
    weights, bills = np.array([4.0, 1.0]), np.random.default_rng(0).exponential(size=(2, 30))
    copied = Curve.of(weights, np.repeat(bills, 9, axis=1), Sampling(groups=np.repeat(7 * np.arange(30), 9)))
    for curve in (copied, Curve.of(weights, bills, Sampling())):
        assert curve.cost_errors == pytest.approx(bills.std(axis=1) / np.sqrt(30), rel=0.04)


def test_a_dominant_group_counts_as_about_one_draw():
    bills = np.repeat(np.random.default_rng(0).normal(size=(2000, 41)), [400] + [1] * 40, axis=1)
    curve = Curve.of(np.arange(2000.0, 0, -1), bills, Sampling(groups=np.maximum(np.arange(440), 399)))
    assert np.sqrt(np.mean(curve.cost_errors**2)) == pytest.approx(curve.costs.std(), rel=0.1)


@pytest.mark.parametrize("policy", ["static", "information"])
@pytest.mark.parametrize("cap", [np.inf, 12])
def test_the_sweep_of_a_fitted_policy_equals_a_replay_at_each_weight(policy, cap):
    X, risk = clinic(300)
    fitted = AcquisitionClassifier(policy, costs=PRICES, predictor="circuit", effort=0.05).fit(
        X, diagnosis(risk)
    )
    plan, market, rows = fitted._model.plan, fitted._model.market, fitted._rows(X)
    sweep = Sweeper(plan.policy, market, Evidence.reveal(rows), cap).sweep(Sampling(), None, points=8)
    assert len(sweep.curve.weights) > 3
    for point in range(0, len(sweep.curve.weights), 1 + len(sweep.curve.weights) // 20):
        trace = replay(plan.policy, market, Evidence.reveal(rows), sweep.curve.weights[point], cap)
        assert np.array_equal(trace.asked, sweep.asked_at(np.full(len(rows), point)))
        assert trace.cost.mean() == pytest.approx(sweep.curve.costs[point])


def test_spending_is_set_between_points_only_where_it_grows_case_by_case():
    curve = Curve(np.array([64.0, 16, 1]), np.array([0.0, 4, 8]), np.zeros(3), np.array([False, True]))
    assert [curve.weight_near(cost) for cost in (1, 3, 5, 6.1, 9)] == pytest.approx([64, 16, 8, 4, 1])


@pytest.mark.parametrize("policy", ["static", "information"])
def test_a_model_fitted_without_a_budget_meets_any_later_one(policy, fresh):
    model = AcquisitionClassifier(policy, predictor="circuit", effort=0.1).fit(*made_up(6000, 0))
    budgets = np.arange(2, 8)
    spent = [model.adjust(mean_cost=budget).simulate(fresh).costs.mean() for budget in budgets]
    np.testing.assert_allclose(spent, budgets, rtol=0.05)

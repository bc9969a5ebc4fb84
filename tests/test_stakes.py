"""Error costs per unit of a column: who gets a purchase, who is referred, and what it all comes to."""

import csv
import io
import json
import sqlite3

import numpy as np
import pandas as pd
import pytest

import askless
from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessError
from tests.released.models import command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
ERROR_COSTS = np.array([[0, 0.2], [0.5, 0]])
"""Per unit lent: refusing a good loan, and granting a bad one."""
RISKS = np.array([0.05, 0.6])
"""Of a bad loan, after a clean check and after a flagged one."""
FLAGGED = 0.3
PRICE = 45.0


def loans(count, seed):
    rng = np.random.default_rng(seed)
    flag = (rng.random(count) < FLAGGED) * 1
    amounts = (1000 * rng.lognormal(0, 1, count)).round()
    X = pd.DataFrame({"amount": amounts, "check": flag, "noise": rng.normal(size=count).round(2)})
    return X, (rng.random(count) < RISKS[flag]) * 1


def least_loss(risk):
    return np.minimum(0.5 * risk, 0.2 * (1 - risk))


def best_totals(X):
    """The expected total of each case under the best rule. The check pays from an amount of about 1,000."""
    unchecked = least_loss(FLAGGED * RISKS[1] + (1 - FLAGGED) * RISKS[0])
    checked = FLAGGED * least_loss(RISKS[1]) + (1 - FLAGGED) * least_loss(RISKS[0])
    return np.minimum(X.amount * unchecked, PRICE * 1.5 + X.amount * checked)


def fit(policy="auto", rows=4000, **settings):
    prices = {"check": PRICE * 1.5, "noise": 30}
    model = AcquisitionClassifier(policy, costs=prices, error_costs=ERROR_COSTS, stake="amount", **settings)
    return model.fit(*loans(rows, 0))


@pytest.fixture(scope="module")
def default():
    return fit(effort=0.3)


@pytest.fixture(scope="module")
def protocol():
    return fit("protocol", effort=0.1, refer_cost=300)


def expected_totals(model, X):
    run = model.simulate(X)
    risks = RISKS[X.check]
    return run.costs + X.amount * np.where(run.predictions == 1, 0.2 * (1 - risks), 0.5 * risks)


def test_the_default_comes_within_three_percent_of_the_best_rule(default):
    X, _ = loans(20_000, 1)
    assert 0.35 < (default.simulate(X).costs > 0).mean() < 0.65
    assert expected_totals(default, X).mean() < 1.03 * best_totals(X).mean()


@pytest.mark.parametrize("policy", ["static", "information", "protocol"])
def test_other_policies_buy_for_large_stakes_alone(policy):
    model = fit(policy, effort=0.1)
    X, _ = loans(4000, 1)
    is_checked = np.array(["check" in bought for bought in model.simulate(X).acquired])
    assert is_checked[X.amount > 4000].mean() > 0.9
    assert is_checked[X.amount < 250].mean() < 0.1
    assert expected_totals(model, X).mean() < 1.08 * best_totals(X).mean()


def test_totals_are_in_money(default):
    X, y = loans(500, 2)
    run = default.simulate(X, y)
    mistakes = X.amount * ERROR_COSTS[y, run.predictions]
    assert run.metrics["mean_error_cost"] == pytest.approx(mistakes.mean())
    assert run.metrics["mean_total_cost"] == pytest.approx((mistakes + run.costs).mean())


def test_a_budget_goes_to_the_largest_stakes(default):
    X, _ = loans(4000, 2)
    costs = default.adjust(mean_cost=15).simulate(X).costs
    assert costs.mean() == pytest.approx(15, rel=0.2)
    assert X.amount[costs > 0].quantile(0.05) > X.amount.median()


def test_only_a_large_stake_is_worth_a_referral():
    model = fit("staged", effort=0.1, refer_cost=300)
    answers = [model.next({"amount": amount, "check": 1, "noise": 0}).prediction for amount in (2000, 40_000)]
    assert answers == [1, "refer"]


def test_a_saved_model_and_its_clone_keep_the_stake(default, tmp_path):
    default.save(tmp_path / "model")
    loaded = askless.load(tmp_path / "model")
    assert loaded.stake == "amount"
    assert loaded.error_costs == pytest.approx(ERROR_COSTS)
    assert loaded.adjust(given=[]).next({}).feature == "amount"
    assert loaded.next({"amount": 9000}) == default.next({"amount": 9000})


@pytest.mark.parametrize("amount", [None, -5.0])
def test_a_missing_or_negative_stake_is_refused(default, amount, tmp_path):
    X, y = loans(200, 3)
    X.loc[7, "amount"] = amount
    with pytest.raises(AsklessError, match="row 7: the stake 'amount' is"):
        AcquisitionClassifier(error_costs=ERROR_COSTS, stake="amount").fit(X, y)
    with pytest.raises(AsklessError, match="row 7: the stake 'amount' is"):
        default.simulate(X, y)
    with pytest.raises(AsklessError, match="The stake 'amount' is"):
        default.next({"amount": amount})
    default.save(tmp_path / "model")
    X.to_csv(tmp_path / "open.csv", index=False)
    written = command("next", tmp_path / "model", tmp_path / "open.csv", "--keep-going")
    actions = [row["action"] for row in csv.DictReader(io.StringIO(written))]
    assert [place for place, action in enumerate(actions) if action == "check"] == [7]


def test_a_stake_needs_error_costs():
    X, y = loans(100, 0)
    with pytest.raises(AsklessError, match="needs error_costs="):
        AcquisitionClassifier(stake="amount").fit(X, y)
    assert "stake" not in AcquisitionRegressor().get_params()


def test_the_query_of_a_protocol_does_what_next_does(protocol):
    assert "If amount <=" in protocol.export()
    assert "amount is unavailable" not in protocol.export()
    X, _ = loans(300, 4)
    X = X.assign(check=X.check.where(X.noise > 0), askless_unavailable=None)
    X.loc[0, "amount"] = None
    with sqlite3.connect(":memory:") as database:
        X.to_sql("cases", database)
        found = pd.read_sql(protocol.export(format="sql"), database)
    steps = [protocol.next(row.dropna().to_dict()) for _, row in X[1:].iterrows()]
    assert found.action.tolist() == ["check", *(step.action for step in steps)]
    assert found.prediction[1:].tolist() == [str(step.prediction) for step in steps]
    assert "refer" in found.prediction.tolist()


def test_the_ledger_equals_a_run_without_the_purchase(default):
    X, y = loans(1500, 5)
    run = default.simulate(X, y)
    entry = run.ledger()[0]
    prices = [askless.Price("check", forbidden=True), askless.Price("noise", 30)]
    without = default.adjust(costs=prices).simulate(X, y)
    bought = np.array(["check" in own for own in run.acquired])
    assert (entry["purchase"], entry["bought"]) == ("check", pytest.approx(bought.mean()))
    assert entry["total_cost"] == pytest.approx(1.5 * PRICE * bought.sum())
    assert entry["changed"] == pytest.approx((run.predictions != without.predictions).mean())
    assert entry["loss"] == pytest.approx(without.metrics["mean_total_cost"] - run.metrics["mean_total_cost"])
    assert entry["loss_low"] > 0


def test_evaluate_and_monitor_count_in_money_and_compare_groups(default, tmp_path):
    X, y = loans(600, 6)
    default.save(model := tmp_path / "model")
    X.assign(y=y, side=np.where(X.check + X.noise > 0.5, "north", "south")).to_csv(
        test := tmp_path / "test.csv"
    )
    found = json.loads(command("evaluate", model, test, "--json", "--by", "side"))
    total = default.simulate(X, y).metrics["mean_total_cost"]
    assert found["mean_total_cost"] == pytest.approx(total)
    north, south = sorted(found["by"]["side"], key=lambda group: group["value"])
    assert north["finding_ratio"] == 1
    assert south["finding_ratio"] == pytest.approx(south["finding_share"] / north["finding_share"])
    assert south["finding_ratio_low"] < south["finding_ratio"] < south["finding_ratio_high"] < 1
    watched = json.loads(command("monitor", model, test, "--json"))
    assert (watched["mean_total_cost"], watched["alarms"]) == (pytest.approx(total), [])

import numpy as np
import pytest

from askless import AsklessError, Evidence, Price, Scores
from askless.core.loop import STOP, Reason, replay, step
from askless.core.schema import Column, Schema
from askless.fitted.model import Terms
from askless.tables.price_lists import build_market

SCHEMA = Schema(
    (Column("sex", ("female", "male")), Column("pregnant"), Column("age"), Column("a"), Column("b")),
    set_aside={"id": "an identifier"},
)
ROW = np.array([[0.0, 1, 30, 2, 3]])


class Wants:
    def __init__(self, *priority):
        self.priority = np.array(priority, dtype=float)

    def score(self, evidence, offer):
        priority = np.tile(self.priority, (len(evidence), 1))
        return Scores(priority, priority)


def market(*prices, **options):
    priced = {name for price in prices for name in price.columns or (price.feature,)}
    return build_market(
        SCHEMA, [*prices, *(Price(name) for name in SCHEMA.names if name not in priced)], **options
    )


def bought(policy, shop, rows=ROW, cap=np.inf):
    trace = replay(policy, shop, Evidence.reveal(rows), 0.0, cap)
    return [shop.names[item] for item in trace.requests[0] if item != STOP], trace.cost[0]


def test_a_shared_fee_is_paid_once():
    shop = market(
        Price("a", 22.78, group="A", cost_in_group=20.68), Price("b", 11.41, group="a", cost_in_group=9.31)
    )
    assert bought(Wants(0, 0, 0, 2, 1), shop) == (["a", "b"], 32.09)
    assert bought(Wants(0, 0, 0, 1, 2), shop) == (["b", "a"], 32.09)


def test_an_unavailable_request_is_free_opens_no_group_and_is_not_repeated():
    prices = (Price("a", 10, group="A", cost_in_group=4), Price("b", 7, group="A", cost_in_group=1))
    row = np.array([[0, 1, 30, np.nan, 3]])
    assert bought(Wants(0, 0, 0, 2, 1), market(*prices), row) == (["a", "b"], 7)
    assert bought(Wants(0, 0, 0, 2, 1), market(*prices, charge_unavailable=True), row) == (["a", "b"], 11)


def test_a_panel_reveals_its_columns_for_one_price():
    trace = replay(
        Wants(0, 0, 0, 1), market(Price("bloods", 9, columns=("a", "b"))), Evidence.reveal(ROW), 0.0
    )
    assert trace.asked.tolist() == [[False, False, False, True, True]]
    assert trace.cost[0] == 9


@pytest.mark.parametrize(
    ("sex", "names"), [(0, ["age", "sex", "pregnant"]), (1, ["age", "sex"]), (np.nan, ["age", "sex"])]
)
def test_prerequisites_are_bought_first_and_can_rule_a_feature_out(sex, names):
    shop = market(Price("pregnant", requires="Sex = Female"), Price("sex", requires="age>=18"))
    assert bought(Wants(0, 1, 0, 0, 0), shop, np.array([[sex, 1, 30, 2, 3]]))[0] == names
    assert bought(Wants(0, 1, 0, 0, 0), shop, cap=2.5)[0] == []


def test_free_then_mandatory_features_come_first_and_forbidden_ones_never():
    shop = market(Price("b", 0), Price("a", 3, mandatory=True), Price("age", forbidden=True))
    assert bought(Wants(1, 0, 9, 0, 0), shop) == (["b", "a", "sex"], 4)


def test_given_columns_cost_nothing_and_are_not_requests():
    assert bought(Wants(1, 0, 9, 0, 0), market(given=["AGE", "id"])) == (["sex"], 1)


def test_a_cheaper_feature_is_bought_when_the_favourite_is_unaffordable():
    shop = market(Price("a", 50), Price("b", 0.2), Price("age", 0.1))
    assert bought(Wants(0, 0, 1, 9, 2), shop, cap=0.3) == (["b", "age"], 0.3)


def test_ties_go_by_column_order_and_undefined_scores_stop():
    blank = Evidence.blank(1, 5)
    assert step(Wants(0, 1, 1 + 1e-9, np.nan, 1), market(), blank, 0.0, np.inf).item[0] == 1
    assert step(Wants(0, 0, np.inf, np.inf, 1), market(), blank, 0.0, np.inf).item[0] == 2
    moves = step(Wants(*[np.nan] * 5), market(), blank, 0.0, np.inf)
    assert (moves.item[0], moves.reason[0]) == (STOP, Reason.NOT_WORTH_IT)
    assert step(Wants(1, 1, 1, 1, 1), market(), blank, 0.0, 0.5).reason[0] == Reason.CAP_REACHED


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: build_market(SCHEMA, [Price("sex")]), "no price for 'pregnant', 'age'"),
        (lambda: market(Price("agee")), "'agee'.*Did you mean 'age'"),
        (lambda: Price("mri", -5), "Cost of 'mri' is -5; use zero or more"),
        (lambda: Price("mri", 1, cost_in_group=2, group="A"), "cannot be higher"),
        (lambda: market(Price("a", requires="b"), Price("b", requires="a")), "circular: '.' needs '.' needs"),
        (lambda: market(Price("a", requires="sex=f")), "'female', 'male'"),
        (lambda: market(Price("a"), Price("bloods", columns=("a", "b"))), "prices 'a' twice"),
        (lambda: market(given=["ag"]), "given columns names 'ag'"),
        (
            lambda: Terms(tuple(Price(n, mandatory=True) for n in SCHEMA.names), (), 3).market(SCHEMA),
            "cost 5",
        ),
        (lambda: step(Wants(1, 1), market(), Evidence.blank(1, 5), 0.0, 9), r"shape \(1, 5\)"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(AsklessError, match=message):
        make()


def test_keys_tell_the_three_states_apart_and_ignore_the_batch():
    values = np.array([[np.nan, 1], [np.nan, 1], [0.0, 1], [-0.0, 1], [1, 0]])
    evidence = Evidence(values, np.array([[False, False], [True, False]] + [[False, False]] * 3))
    keys = evidence.keys()
    assert keys[2] == keys[3] == evidence[2:3].keys()[0]
    assert len(set(keys)) == 4
    assert not set(keys) & set(evidence.keys(seed=1))

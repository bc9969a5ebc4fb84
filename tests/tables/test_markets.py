import pytest

from askless import AsklessError, Price
from askless.core.schema import Column, Schema
from askless.tables.price_lists import build_market, parse_prerequisite


def test_giving_a_panel_gives_its_columns():
    schema = Schema(tuple(map(Column, "abc")))
    market = build_market(schema, [Price("a", 2), Price("Salts", 5, columns=("b", "c"))], given=["salts"])
    assert market.columns_of(market.given).tolist() == [False, True, True]
    assert market.full_price == 2


YES_NO = Column("x", ("No", "Yes"))
ZERO_ONE = Column("x", None, 0, 1, True, (0.0, 1.0))
DOSE = Column("x", None, 1, 5000, missing=("0",))


@pytest.mark.parametrize(
    ("column", "rule", "values"),
    [
        (YES_NO, "x=1|1.0|yes|TRUE|y", (1,) * 5),
        (ZERO_ONE, "x=1|1.0|yes|TRUE|y", (1,) * 5),
        (YES_NO, "x != 0 | true", (0, 1)),
        (Column("x", ("False", "True")), "x=no", (0,)),
        (Column("x", ("1", "2", "3+")), "x=2.0|01", (1, 0)),
        (Column("x", ("<=50K.", "none")), "x=<=50k|None", (0, 1)),
        (Column("x", ("f", "m")), "x=F", (0,)),
        (DOSE, "x>=1,5", (1.5,)),
        (DOSE, "x>0", (0,)),
        (DOSE, "x<inf", (float("inf"),)),
    ],
)
def test_a_prerequisite_reads_values_as_its_column_does(column, rule, values):
    assert parse_prerequisite(rule, "scan", Schema((column,))).values == values


@pytest.mark.parametrize(
    ("column", "value", "remedy"),
    [
        (YES_NO, "2", "one of 'No', 'Yes'"),
        (YES_NO, "NA", "one of"),
        (Column("x", ("f", "m")), "0", "one of"),
        (ZERO_ONE, "?", "a number"),
        (DOSE, "yes", "a number"),
        (DOSE, "1,234", "a number"),
    ],
)
def test_a_value_that_no_cell_can_have_is_refused(column, value, remedy):
    with pytest.raises(AsklessError, match=f"of 'scan' compares 'x' with .*; use {remedy}"):
        parse_prerequisite(f"x={value}", "scan", Schema((column,)))


def test_equal_fees_compare_equal():
    costs = {"a": (22.78, 20.68), "b": (11.41, 9.31), "c": (2.1, 0), "d": (123456.78, 123454.68), "e": (0, 0)}
    prices = [Price(name, alone, group="blood", cost_in_group=less) for name, (alone, less) in costs.items()]
    assert build_market(Schema(tuple(map(Column, costs))), prices).fees.tolist() == [2.1, 2.1, 2.1, 2.1, 0]

from askless import Price
from askless.core.schema import Column, Schema
from askless.tables.markets import build_market


def test_giving_a_panel_gives_its_columns():
    schema = Schema(tuple(map(Column, "abc")))
    market = build_market(schema, [Price("a", 2), Price("Salts", 5, columns=("b", "c"))], given=["salts"])
    assert market.columns_of(market.given).tolist() == [False, True, True]
    assert market.full_price == 2

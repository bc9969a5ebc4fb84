import numpy as np
import pandas as pd
import polars as pl
import pytest

from askless.core.errors import AsklessError, AsklessWarning
from askless.core.schema import Price
from askless.tables.options import ReadOptions
from askless.tables.price_lists import as_prices

NAMES = ["age", "free_t4"]
PRICES = (Price("age", 0), Price("free_t4", 2.5))


@pytest.mark.parametrize(
    "costs",
    [
        {"age": 0, "free_t4": 2.5},
        [0, 2.5],
        np.array([0, 2.5]),
        list(PRICES),
        pd.Series([0, 2.5]),
        pd.Series({"age": 0, "free_t4": 2.5}),
        pd.DataFrame({"cost": [0, 2.5]}, index=NAMES),
        pl.DataFrame({"feature": NAMES, "cost": [0.0, 2.5]}),
        [{"feature": "age", "cost": 0}, {"feature": "free_t4", "cost": 2.5}],
    ],
)
def test_python_forms(costs):
    assert as_prices(costs, NAMES) == PRICES


@pytest.mark.parametrize(
    "content",
    [
        "Our fees\nName,Price ($),Notes\nAGE,free,\nFree T4,$2.50,by post\n",
        "cost;test\n0;age\n2,50 €;free_t4\n",
    ],
)
def test_files(save, content):
    assert as_prices(save(content), NAMES) == PRICES


def test_the_layout_of_the_training_file_does_not_apply(save):
    options = ReadOptions(separator=",", decimal=",", header_row=3, missing=("0",))
    assert as_prices(save("feature;cost\nage;0\nfree_t4;2,500\n"), NAMES, options) == PRICES


def test_every_rule(save):
    content = """feature,cost,group,cost in group,columns,prerequisites,Mandatory,forbidden
        salts,9,blood,7,Na; K,sex=f;age>=50,Yes,
        TSH,5,Blood.,3,,Na,0,no
        race,,-,,,none,,x
        total,1,,,,,,
    """
    assert as_prices(save(content), ["total"]) == (
        Price("salts", 9, ("Na", "K"), "Blood.", 7, ("sex=f", "age>=50"), mandatory=True),
        Price("TSH", 5, (), "Blood.", 3, ("Na",)),
        Price("race", 0, forbidden=True),
        Price("total", 1),
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("feature,cost,forbiden\na,1,yes\n", "Did you mean 'forbidden'"),
        ("feature,cost,required\na,1,yes\n", "Did you mean 'requires'"),
        ("feature,cost,price\na,1,2\n", "cost twice"),
        ("feature,dollars\na,1\n", "no column 'cost'"),
        ("feature,cost\na,1\nb,\n", "row 3: 'b' has no cost"),
        ("feature,cost\na,-1\n", "row 2: Cost of 'a' is -1"),
        ("feature,cost\na,cheap\n", "row 2.*'cheap'"),
        ("feature;cost\na;1.250\n", "could group thousands"),
        ("feature,cost,mandatory\na,1,maybe\n", "'maybe'; use yes or no"),
    ],
)
def test_mistakes_are_named(save, content, message):
    with pytest.raises(AsklessError, match=message):
        as_prices(save(content), NAMES)


def test_an_unknown_column_is_reported(save):
    with pytest.warns(AsklessWarning, match="ignored 'off limits'"):
        as_prices(save("feature,cost,off limits\nage,1,yes\n"), NAMES)


@pytest.mark.parametrize("costs", [3, [1], [1, "x"], {"age": None}, np.ones((2, 2))])
def test_bad_python_forms(costs):
    with pytest.raises(AsklessError):
        as_prices(costs, NAMES)

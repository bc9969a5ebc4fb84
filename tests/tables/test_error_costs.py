import pandas as pd
import polars as pl
import pytest

from askless.core.errors import AsklessError
from askless.tables.error_costs import as_error_costs

CLASSES = ("0", "1")
TABLE = [[0, 1], [50, 0]]


@pytest.mark.parametrize(
    "costs",
    [
        TABLE,
        {(0, 1): 1, ("1", 0.0): 50},
        {0: 1, 1: 50},
        {0: {1: 1}, 1: {0: 50}},
        pd.DataFrame(TABLE),
        pd.DataFrame([[0, 50], [1, 0]], index=[1, 0], columns=[1, 0]),
        pd.DataFrame(TABLE).iloc[::-1],
        pl.DataFrame({"truth": [1, 0], "answer": [0, 1], "cost": [50, 1]}),
    ],
)
def test_python_forms(costs):
    assert as_error_costs(costs, CLASSES).tolist() == TABLE


@pytest.mark.parametrize(
    "content",
    [
        ",0,1\n0,0,1\n1,50,0\n",
        "truth;1;0\n1;-;50,0 €\n0;1;\n",
        "Predicted,Actual,Cost\n0,1,$50\n1,0,1\n",
        "class,cost\n0,1\n1,50\n",
    ],
)
def test_files(save, content):
    assert as_error_costs(save(content), CLASSES).tolist() == TABLE


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({1: 50}, "no cost for answering '1' when the truth is '0'"),
        ({0: 1, 2: 1}, "'2', which is not a class"),
        ({0: 1, 1: -1}, "zero or more"),
        ({0: 1, 1: "high"}, "zero or more"),
        ({0: 1, 1: 2, (1, 0): 3}, "twice"),
        ([[1, 0], [0, 1]], "not gains"),
        ([[0, 0], [0, 0]], "no mistake"),
        ([1, 2], "2 by 2"),
        (pd.DataFrame({"predicted": [0, 1], "0": [0, 1], "1": [5, 0]}), "answers in its rows"),
    ],
)
def test_mistakes_are_named(costs, message):
    with pytest.raises(AsklessError, match=message):
        as_error_costs(costs, CLASSES)

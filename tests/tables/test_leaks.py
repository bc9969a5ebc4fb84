import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier, AsklessWarning, Price
from askless.tables.columns import infer_schema
from askless.tables.encoding import encode
from askless.tables.leaks import find_leaks
from askless.tables.table import as_table

RNG, ROWS = np.random.default_rng(0), 600
LEVEL = RNG.normal(size=ROWS)
CLASSES = np.digitize(LEVEL, [-0.5, 0.8])
ILL = (CLASSES == 2) * 1
RANK = np.argsort(np.argsort(CLASSES, kind="stable"))
QUICK = {"predictor": "circuit", "effort": 0.01, "max_cost": 1}


def is_leak(cells, target):
    table = as_table({"x": cells})
    schema = infer_schema(table, keep=["x"])
    return "x" in find_leaks(encode(table, schema).values, schema, as_table({"y": target}))


@pytest.mark.parametrize(
    ("cells", "target"),
    [
        (np.array(["b", "c", "a"])[CLASSES], CLASSES),
        (np.array([30, 10, 20])[CLASSES], np.array(["low", "mid", "high"])[CLASSES]),
        (ILL ^ (np.arange(ROWS) < 3), ILL),
        (np.where(RNG.random(ROWS) < 0.3, np.nan, 1 - ILL), ILL),
        (np.where(ILL, RNG.normal(size=ROWS), np.nan), ILL),
        (32 - 1.8 * LEVEL, LEVEL),
        (np.array(["low", "mid", "high"])[CLASSES], LEVEL),
        (np.exp(LEVEL).round(1), LEVEL),
        (1000 + 7 * RANK, CLASSES),
        (10_000 * CLASSES + RANK, CLASSES),
        (np.cumsum(RNG.integers(1, 900, ROWS)), np.sort(CLASSES)),
        (3 * np.argsort(np.argsort(LEVEL.round(1))), LEVEL),
    ],
)
def test_copies_and_serial_numbers_are_leaks(cells, target):
    assert is_leak(cells, target)


@pytest.mark.parametrize(
    ("cells", "target"),
    [
        (LEVEL, CLASSES),
        (LEVEL.round(1), LEVEL.round(1) > 1.2),
        (np.array(["AA", "Aa", "aa"])[CLASSES], ILL),
        (ILL ^ (RNG.random(ROWS) < 0.05), ILL),
        (LEVEL, LEVEL + RNG.normal(0, 0.05, ROWS)),
        (CLASSES, 10 * CLASSES + RNG.normal(0, 0.1, ROWS)),
        ((1e7 + 1e6 * LEVEL).round(), CLASSES),
        (7 * np.arange(ROWS), CLASSES),
    ],
)
def test_a_feature_that_predicts_well_is_none(cells, target):
    assert not is_leak(cells, target)


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
def test_a_leak_is_not_bought_unless_it_is_named():
    X = pd.DataFrame({"outcome": np.where(ILL, "dead", "alive"), "test": LEVEL + RNG.normal(size=ROWS)})
    with pytest.warns(AsklessWarning, match="'outcome' is a copy of 'y', so it is set aside"):
        model = AcquisitionClassifier("static", **QUICK).fit(X, ILL)
    assert model.set_aside_ == {"outcome": "a copy of 'y'"}
    assert model.next().feature == "test"
    for naming in ({"keep": ["Outcome"]}, {"costs": [Price("outcome"), Price("test")]}):
        assert AcquisitionClassifier("static", **QUICK, **naming).fit(X, ILL).next().feature == "outcome"

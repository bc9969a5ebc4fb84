"""A small made-up clinic table with every kind of column and of price."""

import numpy as np
import pandas as pd

from askless import Price

PRICES = [
    Price("age", 0),
    Price("sex", 1),
    Price("pregnant", 1, requires="sex=female"),
    Price("sugar", 5, group="blood", cost_in_group=2),
    Price("lipids", 6, columns=("ldl", "hdl"), group="blood", cost_in_group=3),
    Price("scan", 20),
    Price("noise", 0.5),
    Price("postcode", 1, forbidden=True),
]


def clinic(rows, seed=0):
    """Return the features, and a numeric risk that depends on most of them."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        rng.normal(size=(rows, 5)).round(2), columns=["sugar", "ldl", "hdl", "scan", "noise"]
    )
    table.insert(0, "age", rng.integers(20, 80, rows))
    table.insert(1, "sex", rng.choice(["female", "male"], rows))
    table.insert(2, "pregnant", (table.sex == "female") * rng.integers(2, size=rows))
    table["postcode"] = rng.choice(["north", "south", "east"], rows)
    risk = (
        1.5 * table.sugar
        + table.ldl
        - table.hdl
        + 2 * table.scan
        + 2 * table.pregnant
        + (table.age - 50) / 30
    )
    table.loc[rng.random(rows) < 0.15, "sugar"] = np.nan
    table.loc[rng.random(rows) < 0.1, "hdl"] = np.nan
    return table, risk.to_numpy() + 0.3 * rng.normal(size=rows)


def diagnosis(risk):
    return np.array(["well", "watch", "ill"])[np.digitize(risk, [0, 2.5])]

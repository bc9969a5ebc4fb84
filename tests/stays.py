"""A made-up ward, as a table with a row per result."""

import numpy as np
import pandas as pd

LAYOUT = {"long": ("test", "value"), "id": "stay", "time": "hour"}
RANGES = {"steady": (4, 6), "jumpy": (4, 6)}


def stays(count, seed=0, visits=5):
    """`steady` hardly moves, `jumpy` is fresh noise, and only `marker` tells of the outcome."""
    rng = np.random.default_rng(seed)
    shape = count, visits
    hours = rng.integers(4, 12, shape).cumsum(axis=1)
    severity = rng.normal(size=(count, 1))
    values = {
        "steady": rng.normal(5, 1.5, (count, 1)) + rng.normal(0, 0.08, shape).cumsum(axis=1),
        "jumpy": rng.normal(5, 1.5, shape),
        "marker": severity + rng.normal(0, 0.3, shape),
    }
    stay = np.repeat(np.arange(count), visits)
    parts = (
        pd.DataFrame(
            {
                "stay": [f"s{own}" for own in stay],
                "hour": hours.ravel(),
                "test": test,
                "value": cells.ravel().round(2),
            }
        )
        for test, cells in values.items()
    )
    died = (severity[:, 0] + rng.normal(0, 0.5, count) > 1.1) * 1
    return pd.concat(parts, ignore_index=True), pd.Series(np.tile(died[stay], len(values)), name="died")

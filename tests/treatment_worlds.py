"""Small worlds in which the effect of each treatment is known."""

from functools import cache

import numpy as np
import pandas as pd

from askless import AcquisitionDecider

QUICK = {"policy": "static", "predictor": "network", "effort": 0.1, "n_jobs": 1}


def trap(rows, seed):
    """The drug adds 1 for the young and takes 1 from the old. But the frail, who do far worse, mostly get it.

    So without `frail`, the outcome regressed on `young` and the treatment says: never give the drug.
    """
    rng = np.random.default_rng(seed)
    young, frail = rng.integers(2, size=(2, rows))
    chance = np.where(frail, 0.8, 0.2)
    drug = rng.random(rows) < chance
    return pd.DataFrame(
        {
            "young": young,
            "frail": frail,
            "noise": rng.normal(size=rows),
            "care": np.where(drug, "drug", "rest"),
            "chance": np.where(drug, chance, 1 - chance),
            "health": drug * (2 * young - 1) - 4 * frail + rng.normal(size=rows),
        }
    )


def parts(table):
    return table[["young", "frail", "noise"]], table.health, table.care


@cache
def trap_decider():
    return AcquisitionDecider(**QUICK).fit(*parts(trap(2500, 0)))

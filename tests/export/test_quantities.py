"""A query reads flags, units, bands and pairs as `next` does."""

import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier
from tests.export.engines import results

RNG = np.random.default_rng(0)
VALUES = RNG.integers(10, 200, 200)
FORMS = {
    "flag": [f"{value}.5{RNG.choice(['', ' H', 'L', ' (L)*'])}" for value in VALUES],
    "unit": [f"{value} mmol/L{RNG.choice(['', ' H'])}" for value in VALUES],
    "band": [f"{value // 20 * 20}-{value // 20 * 20 + 19}" for value in VALUES],
    "upper": [f"{value}/{RNG.integers(10, 99)}" for value in VALUES],
    "lower": [f"{RNG.integers(10, 99)} / {value} mmHg" for value in VALUES],
}


@pytest.mark.parametrize("form", FORMS)
def test_the_query_answers_as_the_model_does(form, database):
    table = pd.DataFrame({"cell": FORMS[form]})
    settings = {"max_leaves": 2, "max_cost": 1, "effort": 0.02, "predictor": "circuit", "keep": ["cell"]}
    model = AcquisitionClassifier("protocol", **settings).fit(table, np.where(VALUES < 100, "low", "high"))
    cases = pd.concat([table, pd.DataFrame({"cell": [None, "junk"]})], ignore_index=True).astype("string")
    cases["askless_unavailable"] = pd.Series([None] * len(cases), dtype="string")
    *found, empty, junk = results(database, cases, model.export(format="sql"))
    assert [(row[0], row[-1]) for row in found] == [("stop", answer) for answer in model.predict(table)]
    assert (empty[:2], junk[0]) == (("ask", "cell"), "check")
    assert len(set(model.predict(table))) == 2

import csv
import io
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier, AcquisitionRegressor, Evidence
from askless.live.reasons import shapley_values
from tests.released.models import command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")


@dataclass(frozen=True)
class Formula:
    of_values: object

    def predict(self, evidence):
        return self.of_values(np.nan_to_num(evidence.values))[:, None]


@pytest.fixture(scope="module")
def regressor():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(1500, 7)), columns=list("abcdefg"))
    y = 4 * X.a - 2 * X.b + X.c + rng.normal(0, 0.05, len(X))
    return AcquisitionRegressor("static", max_cost=3, effort=0.1).fit(X, y)


def by_enumeration(formula, row, columns, usual_rows):
    """The mean over all orders and usual rows of what each value adds when its turn comes."""
    totals = dict.fromkeys(columns, 0.0)
    orders = list(permutations(columns))
    for usual in usual_rows:
        for order in orders:
            now = np.where(np.isnan(row), 0, usual)
            for column in order:
                before = formula(now[None])[0]
                now[column] = row[column]
                totals[column] += (formula(now[None])[0] - before) / len(orders) / len(usual_rows)
    return list(totals.values())


def explained(regressor, formula, row, usual_rows):
    model = regressor._model
    model = replace(
        model, plans=(replace(model.plan, predictor=Formula(formula)),), chosen=0, usual_rows=usual_rows
    )
    ((_, columns, shares),) = shapley_values(model, Evidence.reveal(row[None], ~np.isnan(row[None])))
    return columns.tolist(), shares[:, 0]


@pytest.mark.parametrize("known", [1, 2, 3, 5])
def test_few_features_get_their_exact_shapley_values(regressor, known):
    rng = np.random.default_rng(known)
    row = np.where(rng.permutation(7) < known, rng.normal(size=7), np.nan)
    usual_rows = rng.normal(size=(8, 7))

    def tangled(values):
        return np.tanh(values @ np.arange(1, 8) / 5) + values.max(axis=1)

    columns, shares = explained(regressor, tangled, row, usual_rows)
    assert shares == pytest.approx(by_enumeration(tangled, row, columns, usual_rows))


def test_many_features_get_them_where_they_interact_in_pairs(regressor):
    rng = np.random.default_rng(0)
    row = np.append(rng.normal(size=6), np.nan)
    usual_rows = np.repeat(rng.normal(size=(1, 7)), 2, axis=0)
    pairs = rng.normal(size=(7, 7))

    def quadratic(values):
        return np.einsum("ri,ij,rj->r", values, pairs, values)

    columns, shares = explained(regressor, quadratic, row, usual_rows)
    assert shares == pytest.approx(by_enumeration(quadratic, row, columns, usual_rows))


def test_a_stop_names_the_strongest_first_with_value_and_direction(regressor):
    assert not hasattr(regressor.next({"a": 1}), "because")
    because = regressor.next({"a": 0, "b": 0, "c": 1}).because
    assert [one.text for one in because] == [
        "a = 0 lowers the predicted y",
        "b = 0 raises the predicted y",
        "c = 1 raises the predicted y",
    ]
    assert [one.effect for one in because] == pytest.approx([-2, 1, 0.5], abs=0.1)


def test_a_worklist_has_the_reasons_of_the_cases_that_stop(regressor, tmp_path):
    regressor.save(tmp_path / "model")
    (tmp_path / "open.csv").write_text("id,a,b,c\np,1,,\nq,1,1,unavailable\n")
    written = command("next", tmp_path / "model", tmp_path / "open.csv", "--max-cost", 2)
    still_open, stopped = (row["askless_because"] for row in csv.DictReader(io.StringIO(written)))
    assert (still_open, stopped) == ("", "a = 1 raises the predicted y;b = 1 lowers the predicted y")


def test_the_reasons_of_a_protocol_are_its_path():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.integers(100, size=2000), "kind": rng.choice(["p;q", "r"], 2000)})
    y = np.where((X.level > 80) & (X.kind != "r"), "ill", "well")
    model = AcquisitionClassifier("protocol", scoring="accuracy", effort=0.05).fit(X, y)
    assert [one.text for one in model.next({"level": 93, "kind": "p;q"}).because] == [
        "level = 93 (over 80) raises the chance of ill",
        "kind = p,q raises the chance of ill",
    ]

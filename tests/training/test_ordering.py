import numpy as np
import pytest
from numpy.testing import assert_allclose

from askless import Price
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.tables.price_lists import build_market
from askless.training.inner_rows import InnerRows
from askless.training.ordering import PENALTY, _LinearGains, find_order
from tests.tiny_worlds import numbered_schema


@pytest.mark.parametrize("is_weighted", [False, True])
def test_linear_gains_equal_those_of_a_ridge_fit_for_each_item(is_weighted):
    """The columns are a panel of two numbers, a category, a number with gaps, a constant and a bit."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 6)) + rng.normal(size=(200, 1))
    targets = values @ rng.normal(size=(6, 2)) + rng.normal(size=(200, 2))
    values[:, 2], values[:, 4], values[:, 5] = np.digitize(values[:, 2], [-1, 0, 1]), 1, values[:, 5] > 0
    values[rng.random(200) < 0.2, 3] = np.nan
    sampling = Sampling(rng.uniform(0.2, 3, 200) if is_weighted else None)
    rows = InnerRows.of(Sample(values, targets, np.array([0, 0, 4, 0, 0, 0]), False, sampling), 0)
    prices = [Price("panel", columns=("x0", "x1")), *map(Price, ["x2", "x3", "x4", "x5"])]
    market = build_market(numbered_schema(6), prices)

    def centred(columns):
        return (columns - np.average(columns, axis=0, weights=rows.weights)) * np.sqrt(rows.weights)[:, None]

    def fit(items):
        """The least penalised squared error, and the degrees of freedom of the last item's slopes."""
        inputs = [rows.inputs_of(np.flatnonzero(market.item_of == item)) for item in items]
        terms = centred(rows.terms(np.concatenate([np.zeros(0, int), *inputs])).astype(float))
        aims = centred(rows.sample.targets)
        inverse = np.linalg.inv(terms.T @ terms + PENALTY * np.eye(terms.shape[1]))
        slopes = inverse @ terms.T @ aims
        loss = np.square(aims - terms @ slopes).sum() + PENALTY * np.square(slopes).sum()
        return loss, np.diag(inverse @ terms.T @ terms)[sum(map(len, inputs[:-1])) :].sum()

    gains, order = _LinearGains(rows, market), [2, 3, 0, 1, 4]
    for step, added in enumerate(order):
        before = fit(order[:step])[0]
        after, freedom = np.transpose([fit([*order[:step], item]) for item in order[step:]])
        expected = (before - after - 2 * freedom * before / 200) / 200
        assert_allclose(gains.gains()[order[step:]], expected, rtol=1e-3, atol=1e-4)
        gains.add(added)


@pytest.mark.parametrize(
    ("changed", "cap", "expected"),
    [
        (Price("x0"), np.inf, [[], [2], [0], [1]]),
        (Price("x2", 100), np.inf, [[], [0], [1], [2]]),
        (Price("x0", 1.5), 2, [[], [2], [1], [0]]),
        (Price("x1", 0), np.inf, [[1], [2], [0]]),
        (Price("x1", mandatory=True), np.inf, [[1], [2], [0]]),
        (Price("x2", forbidden=True), np.inf, [[], [0], [1]]),
        (Price("x2", requires=("x1",)), np.inf, [[], [1, 2], [0]]),
    ],
)
def test_the_order_goes_by_gain_per_price_within_the_rules(changed, cap, expected):
    values = np.random.default_rng(0).normal(size=(400, 3))
    sample = Sample(values, values @ [[2.0], [1], [4]], np.zeros(3, int), False)
    prices = [changed if changed.feature == name else Price(name) for name in ("x0", "x1", "x2")]
    order = find_order(sample, build_market(numbered_schema(3), prices), cap, length=3, effort=0.05, seed=0)
    assert [step.tolist() for step in order.steps] == expected

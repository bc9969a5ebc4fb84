"""Whether anything that is left to buy can change an answer."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.core.evidence import Evidence
from askless.core.objectives import SphericalLoss
from askless.core.schema import Price
from askless.models.circuits.bins import UNSEEN
from askless.models.circuits.circuit import Mixture
from askless.policies.gains import CircuitGains, _may_change
from askless.tables.price_lists import build_market
from tests.models.circuits.worlds import BINS, World
from tests.tiny_worlds import numbered_schema


def naive_bayes(rng, classes):
    """Each class is one component, so the columns are independent given the class."""
    leaves = BINS.normalised(rng.uniform(0.3, 1, (classes, len(BINS)))).astype(np.float32)
    return Mixture(BINS, leaves, rng.dirichlet(np.full(classes, 2.0)), np.eye(classes))


def can_change(circuit, weights, cells, unasked):
    """Try every way in which some or all of the unasked columns may come out."""

    def answer(cells):
        known = [cell for cell in cells if cell != UNSEEN]
        return (weights * circuit.priors * circuit.leaves[:, known].prod(axis=1)).argmax()

    ways = [
        [cell, *range(*BINS.starts[column : column + 2])] if unasked[column] else [cell]
        for column, cell in enumerate(cells)
    ]
    return any(answer(outcome) != answer(cells) for outcome in product(*ways))


@given(seed=st.integers(0, 10**6), classes=st.integers(2, 4))
def test_an_answer_is_open_exactly_if_some_outcome_changes_it(seed, classes):
    rng = np.random.default_rng(seed)
    circuit, weights = naive_bayes(rng, classes), rng.uniform(0.5, 2, classes)
    cells = BINS.starts[:-1] + rng.integers(BINS.sizes, size=(12, 4))
    cells[rng.random(cells.shape) < 0.6] = UNSEEN
    unasked = (cells == UNSEEN) & (rng.random(cells.shape) < 0.8)
    found = _may_change(circuit.joint(cells, None), weights, BINS.starts, unasked)
    assert found.tolist() == [
        can_change(circuit, weights, *case) for case in zip(cells, unasked, strict=True)
    ]


@pytest.mark.parametrize(
    "prices",
    [
        None,
        [Price("x0", forbidden=True), Price("x1"), Price("x2"), Price("x3")],
        [Price("panel", columns=("x0", "x1")), Price("x2"), Price("x3")],
    ],
)
def test_where_only_answers_count_a_settled_case_gains_nothing(prices):
    circuit, market = naive_bayes(np.random.default_rng(1), 2), build_market(numbered_schema(4), prices)
    rows = np.vstack([World(circuit).partial_rows(seed)[:-1] for seed in range(4)])
    evidence = Evidence.reveal(rows, ~np.isnan(rows))
    for_sale = np.isnan(rows) & market.columns_of(market.for_sale)
    cases = zip(BINS.encode(rows), for_sale, strict=True)
    is_open = np.array([can_change(circuit, 1.0, *case) for case in cases])
    smooth, strict = (
        CircuitGains(circuit, SphericalLoss(), only_answers_count=way).of_items(evidence, market).any(axis=1)
        for way in (False, True)
    )
    assert is_open.any()
    assert (smooth & ~is_open).any()
    assert strict.tolist() == is_open.tolist()

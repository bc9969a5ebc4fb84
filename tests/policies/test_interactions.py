from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier
from askless.policies.protocols import interactions
from askless.policies.protocols.interactions import interacting_sets


def test_the_scan_equals_grouping_the_rows():
    rng = np.random.default_rng(0)
    levels, found = rng.integers(5, size=(4, 300)).astype(np.uint8), np.zeros((4, 4, 4))
    targets = rng.normal(size=(300, 2)) + (levels[0] * levels[2] % 3)[:, None] - 0.7
    interactions._explain(levels, targets, found)
    for columns in combinations_with_replacement(range(4), 3):
        cells = pd.DataFrame(targets).groupby([levels[column] for column in columns])
        total = (
            ((cells.sum() ** 2).sum(axis=1) - cells.size()) / (cells.size() + interactions.SHRINKAGE)
        ).sum()
        assert found[columns] == pytest.approx(max(total, 0))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda x: x[1] + x[2] + x[5], ()),
        (lambda x: 0 * x[1], ()),
        (lambda x: x[1] ^ x[4], ((1, 4),)),
        (lambda x: (x[0] ^ x[3] ^ x[7]) + x[2], ((0, 3, 7),)),
    ],
    ids=["a sum", "noise", "a pair", "a triple beside a main effect"],
)
def test_only_what_helps_together_is_found(rule, expected):
    rng = np.random.default_rng(0)
    levels = rng.integers(4, size=(2000, 20)).astype(np.uint8)
    targets = rule(levels.T // 2) + rng.normal(0, 0.5, 2000)
    assert interacting_sets(levels, targets[:, None]) == expected


def test_a_protocol_follows_a_column_that_says_which_pair_to_look_at():
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(5000, 12)), np.arange(5000)
    X[:, 5] = pair = rng.integers(3, size=5000)
    y = X[rows, pair] * X[rows, 8 + pair] > 0
    model = AcquisitionClassifier("protocol", max_cost=3, effort=0.05).fit(X[:4000], y[:4000])
    assert model.simulate(X[4000:], y[4000:]).metrics["accuracy"] > 0.95

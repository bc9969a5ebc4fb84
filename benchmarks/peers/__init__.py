"""What a competent user would write in place of askless, tuned on training rows and billed as askless is."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askless.core.files import atomic_write
from askless.core.sample import Sample
from askless.tables.columns import infer_schema
from askless.tables.encoding import read_rows
from askless.tables.price_lists import as_prices, build_market
from askless.tables.table import as_table
from benchmarks.peers import adaptive_test, boosting, forward, tree
from benchmarks.peers.problem import Problem, keep_columns
from benchmarks.scoring import Scorer, sampling_of

MIRT = "mirt"
PEERS = {
    "forward LightGBM": forward.with_lightgbm,
    "forward linear": forward.with_linear_model,
    "cost-efficient boosting": boosting.cost_efficient_boosting,
    "pruned tree": tree.pruned_tree,
    MIRT: adaptive_test.adaptive_test,
}
MOST_COLUMNS = 60
"""A wider table is cut to this many columns before any peer sees it."""


class Outcome(NamedTuple):
    """What a peer did on each test row."""

    beliefs: np.ndarray
    bills: np.ndarray
    setting: str
    seconds: float

    @classmethod
    def read(cls, path):
        with np.load(path) as file:
            return cls(file["beliefs"], file["bills"], str(file["setting"]), float(file["seconds"]))

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            np.savez_compressed(file, **self._asdict())


def pose(data, metric, spending):
    """Return the problem, which holds nothing of the test rows, and those rows without their targets."""
    table = as_table(data.x_train)
    scorer = Scorer.of(data, metric)
    schema = infer_schema(table)
    prices = as_prices(data.costs, table.names)
    values = read_rows(table, schema)
    test_rows = read_rows(as_table(data.x_test), schema)
    targets = scorer.targets(data.y_train)
    train = Sample(values, targets, schema.n_codes, not data.regression, sampling_of(data.groups))
    problem = Problem(train, build_market(schema, prices), scorer, **spending)
    if len(schema.columns) <= MOST_COLUMNS:
        return problem, test_rows
    kept = np.sort(boosting.ranked_columns(problem)[:MOST_COLUMNS])
    dropped = dict.fromkeys(np.delete(schema.names, kept).tolist(), "not on the shortlist")
    columns = tuple(schema.columns[column] for column in kept)
    market = build_market(replace(schema, columns=columns, set_aside=schema.set_aside | dropped), prices)
    return replace(problem, train=keep_columns(train, kept), market=market), test_rows[:, kept]


def run(peer, problem, test_rows):
    start = time.process_time()
    fitted = PEERS[peer](problem)
    seconds = time.process_time() - start
    beliefs, asked = fitted.answer(test_rows)
    return Outcome(beliefs, problem.bills(test_rows, asked), fitted.setting, seconds)

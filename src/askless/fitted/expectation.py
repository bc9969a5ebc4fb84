"""The baseline for monitoring: summaries of what a policy does with a population, without any rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askless.core.anonymity import pooled
from askless.core.arrays import Floats
from askless.core.loop import Trace
from askless.core.market import Market
from askless.core.schema import Schema
from askless.tasks.base import Task

DECILES = np.arange(1, 10) / 10
OPENING = 3
"""Paths are compared by this many of their first requests."""
MOST_LABELS = 20
"""A series of labels is counted for this many of its commonest values, and the rest together."""


class Series(NamedTuple):
    """One figure for each case; NaN where it does not apply."""

    kind: str
    feature: str
    values: Floats
    is_ordered: bool


def observe(
    schema: Schema, market: Market, task: Task, rows: Floats, trace: Trace, beliefs: Floats
) -> Iterator[Series]:
    """Yield each monitored series: bill, path and prediction, and three series for every column."""
    yield Series("bill", "", trace.cost, True)
    # Encode the first requests of a path as the digits of one number.
    openings = np.pad(trace.requests + 1, ((0, 0), (0, OPENING)))[:, :OPENING]
    yield Series("path", "", openings @ (len(market) + 1.0) ** np.arange(OPENING), False)
    for name, (own, part) in (task.parts(beliefs) or {"": (task, beliefs)}).items():
        yield Series("prediction", name, own.choices(part, market.stakes(rows)) * 1.0, not own.labels)
    for index, column in enumerate(schema.columns):
        asked = trace.asked[:, index]
        cells = rows[:, index]
        yield Series("asked", column.name, asked * 1.0, False)
        yield Series("unavailable", column.name, np.where(asked, np.isnan(cells), np.nan), False)
        yield Series("answers", column.name, np.where(asked, cells, np.nan), column.levels is None)


@dataclass(frozen=True, eq=False)
class Tally:
    """The distribution of one series, as the share of the cases at each cut.

    For ordered values a share counts the cases up to the cut, and for labels those equal to it. `cases` is
    the effective sample size.
    """

    cuts: tuple[float, ...]
    shares: tuple[float, ...]
    cases: int
    mean: float


@dataclass(frozen=True, eq=False)
class Expectation:
    tallies: dict[str, Tally]
    """The key is the kind and the feature of a series, such as "asked age"."""

    @classmethod
    def of(cls, observed: Iterator[Series], weights: Floats) -> "Expectation":
        tallies = {}
        for series in observed:
            known = ~np.isnan(series.values)
            values = series.values[known]
            known_weights = weights[known]
            if len(values) < (2 if series.kind == "answers" else 1):  # the mean of one answer is that answer
                continue
            cuts, counts = np.unique(values, return_counts=True)
            cuts = cuts[np.argsort(-counts, kind="stable")[:MOST_LABELS]]
            if series.is_ordered:
                cuts = np.unique(np.quantile(pooled(values), [0.02, *DECILES, 0.98], method="inverted_cdf"))
                cuts = np.append(np.nextafter(cuts[0], -np.inf), cuts)
            shares = np.average(hits(values, cuts, series.is_ordered), axis=0, weights=known_weights)
            effective_size = int(known_weights.sum() ** 2 / (known_weights**2).sum() + 0.5)
            mean = float(np.average(values, weights=known_weights))
            tallies[f"{series.kind} {series.feature}"] = Tally(
                tuple(cuts), tuple(shares), effective_size, mean
            )
        return cls(tallies)


def hits(values: Floats, cuts: Floats, is_ordered: bool) -> Floats:
    """Per case and cut, 1 if the value is up to the cut or, for labels, equal to it.

    Labels get one more column, for values that equal no cut.
    """
    if is_ordered:
        return np.less_equal.outer(values, cuts).astype(float)
    equal = values[:, None] == cuts
    return np.column_stack([equal, ~equal.any(axis=1)]).astype(float)

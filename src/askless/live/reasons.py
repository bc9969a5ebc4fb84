"""Why a finished case got its answer: the known values that moved it most.

A protocol's reasons are the tests along the case's path. Any other model is asked again, with some of the
case's values replaced by usual ones, and each feature gets its Shapley value in that game. Which features are
known stays the same throughout, so the predictor that really answered gives every one of those answers.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.parallel import chunks
from askless.core.schema import Column
from askless.fitted.model import Model
from askless.policies.protocols.tree import YES, Protocol

MOST_REASONS = 4
SLIGHT = 0.05
"""A feature that moves the answer by less than this share of what the strongest does is not named."""
MOST_FOR_EXACT = 5
"""With more known features than this, Shapley values are estimated from a sample of feature orders."""
CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Influence:
    """One reason for an answer.

    Attributes
    ----------
    feature : str
    value : str
        As a person would write it.
    effect : float
        How far it moved the chance, the number or the benefit that `text` names. With several targets, that
        is in standard deviations.
    text : str
        Such as "income = 12000 raises the chance of default".
    """

    feature: str
    value: str
    effect: float
    text: str


def explain(
    model: Model, evidence: Evidence, beliefs: Floats, choices: NDArray[Any]
) -> list[tuple[Influence, ...]]:
    """The reasons of each case, the strongest first. Those of a protocol are in the order of its tests."""
    subjects = list(map(model.task.subjects, beliefs, choices))
    if model.protocol is not None:
        ends = model.protocol.walk(evidence)[0].tolist()
        cases = zip(ends, evidence.values, subjects, strict=True)
        return [tuple(_along_path(model, model.protocol.protocol, *case)) for case in cases]
    reasons: list[tuple[Influence, ...]] = [()] * len(evidence)
    for case, columns, changes in shapley_values(model, evidence):
        reasons[case] = _strongest(model, columns, evidence.values[case], changes, subjects[case])
    return reasons


def shapley_values(model: Model, evidence: Evidence) -> Iterator[tuple[int, Ints, Floats]]:
    """For each case that has a value, yield its index, its observed columns and their Shapley values.

    The Shapley values have the shape (observed columns, outputs of the predictor).
    """
    counts = evidence.observed.sum(axis=1)
    width = evidence.values.shape[1]
    for count in np.unique(counts[counts > 0]).tolist():
        game = _game(count, len(model.usual_rows))
        alike = np.flatnonzero(counts == count)
        for part in chunks(len(alike), max(1, CELLS_AT_ONCE // (len(game.kept) * width))):
            cases = alike[part]
            columns = np.nonzero(evidence.observed[cases])[1].reshape(len(cases), count)
            beliefs = _play(model, evidence[cases], columns, game)
            shares = np.einsum("fv,cvo->cfo", game.coefficients, beliefs)
            yield from zip(cases.tolist(), columns, shares, strict=True)


class _Game(NamedTuple):
    """The variants of a case that the model answers, and how their answers add up to Shapley values."""

    kept: Bools
    """(variants, features): the values that stay the case's own."""
    usual_row: Ints
    """Per variant, the usual row that gives the other values."""
    coefficients: Floats
    """(features, variants): the weight of each variant's answer in each feature's Shapley value."""


@cache
def _game(features: int, usual_rows: int) -> _Game:
    """The variants for a case with this many known features, repeated for each of the model's usual rows."""
    if features <= MOST_FOR_EXACT:
        kept, coefficients = _all_subsets(features)
        parts = [(kept, coefficients)] * usual_rows
    else:
        # An order and its reverse together are exact where features interact only in pairs.
        orders = [np.random.default_rng(row // 2).permutation(features) for row in range(usual_rows)]
        parts = [_starts_of(order[:: -1 if row % 2 else 1]) for row, order in enumerate(orders)]
    return _Game(
        np.vstack([kept for kept, _ in parts]),
        np.repeat(np.arange(usual_rows), len(parts[0][0])),
        np.hstack([coefficients for _, coefficients in parts]) / usual_rows,
    )


def _all_subsets(features: int) -> tuple[Bools, Floats]:
    """Every subset of the features as a mask, and the exact Shapley coefficients (features, subsets)."""
    kept = (np.arange(2**features)[:, None] >> np.arange(features) & 1).astype(bool)
    others = kept.sum(axis=1, keepdims=True) - kept
    shares = np.array([1 / (features * math.comb(features - 1, size)) for size in range(features)])
    return kept, (np.where(kept, 1, -1) * shares[others]).T


def _starts_of(order: Ints) -> tuple[Bools, Floats]:
    """The prefixes of one order of the features as masks, and their coefficients (features, prefixes).

    Each feature is credited with the answer for the prefix that ends with it, minus that for the one before.
    """
    places = order.argsort()
    lengths = np.arange(len(order) + 1)
    coefficients = (lengths == places[:, None] + 1) * 1.0 - (lengths == places[:, None])
    return places < lengths[:, None], coefficients


def _play(model: Model, evidence: Evidence, columns: Ints, game: _Game) -> Floats:
    """The belief about each variant of each case: (cases, variants, outputs)."""
    case, variant = np.indices((len(evidence), len(game.kept))).reshape(2, -1)
    variants = evidence[case]
    own = np.take_along_axis(variants.values, columns[case], axis=1)
    usual = model.usual_rows[game.usual_row[variant, None], columns[case]]
    np.put_along_axis(variants.values, columns[case], np.where(game.kept[variant], own, usual), axis=1)
    distinct, index = replace(variants, volunteered=None).distinct()
    return model.predictor.predict(distinct)[index].reshape(len(evidence), len(game.kept), -1)


def _strongest(
    model: Model, columns: Ints, row: Floats, changes: Floats, subjects: dict[str, Floats]
) -> tuple[Influence, ...]:
    """The features that move the answer most. `subjects` maps what can be moved to weights on the outputs."""
    strengths = np.abs(changes @ np.array(list(subjects.values())).T).max(axis=1)
    # Ranking in single precision keeps ties tied, however a processor rounds the last digits.
    ranking = np.argsort(-strengths.astype(np.float32), kind="stable")[:MOST_REASONS]
    return tuple(
        _influence(model.schema.columns[columns[place]], row[columns[place]], changes[place], subjects)
        for place in ranking.tolist()
        if strengths[place] > max(SLIGHT * strengths.max(), 1e-9)
    )


def _along_path(
    model: Model, tree: Protocol, end: int, row: Floats, subjects: dict[str, Floats]
) -> Iterator[Influence]:
    """The reasons along a protocol's path to the node `end`.

    A feature that is tested twice is named once, with its tightest limits.
    """
    path = [end]
    while path[0]:
        path.insert(0, int(tree.parents[path[0]]))
    changes: dict[int, Floats] = {}
    limits: dict[int, dict[str, float]] = {}
    for node, child in pairwise(path):
        column = int(tree.column[node])
        changes[column] = changes.get(column, 0) + tree.beliefs[child] - tree.beliefs[node]
        column_limits = limits.setdefault(column, {})
        if not np.isnan(tree.threshold[node] + row[column]):
            column_limits["at most" if child == tree.children[node, YES] else "over"] = float(
                tree.threshold[node]
            )
    for column, change in changes.items():
        sides = " and ".join(f"{side} {limit:.10g}" for side, limit in sorted(limits[column].items())[::-1])
        yield _influence(model.schema.columns[column], row[column], change, subjects, sides)


def _influence(
    column: Column, value: float, change: Floats, subjects: dict[str, Floats], limits: str = ""
) -> Influence:
    """Word one reason. Of the `subjects`, such as the chance of a class, it names the one that moved most."""
    effects = {subject: float(change @ weights) for subject, weights in subjects.items()}
    subject = max(effects, key=lambda name: abs(effects[name]))
    shown = "unavailable" if np.isnan(value) else column.show(value)
    verb = "raises" if effects[subject] > 0 else "lowers" if effects[subject] < 0 else "does not change"
    remark = f" ({limits})" if limits else ""
    # Semicolons separate the reasons in a worklist and a log.
    text = f"{column.name} = {shown}{remark} {verb} {subject}".replace(";", ",")
    return Influence(column.name, shown, effects[subject], text)

"""The exact probability of boxes: events that confine a few columns, each to an interval or a set."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.models.circuits.circuit import Circuit

Condition: TypeAlias = tuple[float, float] | frozenset[int]
"""`(low, high)` for low <= value < high, or a set of category codes."""
Box: TypeAlias = Mapping[int, Condition]
"""The condition on each confined column."""

IMPOSSIBLE = 1e-300


def box_probabilities(circuit: Circuit, values: Floats, boxes: Sequence[Box]) -> Floats:
    """P(box | values), of shape (cases, boxes). NaN marks an unknown value."""
    logs = circuit.region_logs(circuit.bins.encode(values))
    evidence = circuit.log_mass(logs)
    result = np.empty((len(values), len(boxes)))
    for index, box in enumerate(boxes):
        confined, possible = _confine(circuit, values, logs, box)
        result[:, index] = possible * np.exp(circuit.log_mass(confined) - evidence)
    return result


def _confine(circuit: Circuit, values: Floats, logs: Floats, box: Box) -> tuple[Floats, Bools]:
    """Return region logs that include the box, and the cases that it allows."""
    bins, units = circuit.bins, np.arange(len(circuit.priors))
    confined, possible = logs.copy(), np.ones(len(values), dtype=bool)
    for column, condition in box.items():
        shares = bins.shares(column, _meets(bins.points_of(column), condition))
        leaves = circuit.leaves[:, bins.starts[column] : bins.starts[column + 1]] * shares
        masses = np.maximum(leaves.sum(axis=1), IMPOSSIBLE)
        unknown = np.isnan(values[:, column])
        confined[:, circuit.unit_regions[column], units] += unknown[:, None] * np.log(masses)
        possible &= np.where(unknown, shares.any(), _meets(values[:, column], condition))
    return confined, possible


def _meets(values: Floats, condition: Condition) -> Bools:
    if isinstance(condition, tuple):
        return (values >= condition[0]) & (values < condition[1])
    return np.isin(values, list(condition))

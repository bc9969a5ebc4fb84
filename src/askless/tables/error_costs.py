"""Read what each mistake costs."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing
from askless.tables.categories import matcher
from askless.tables.cells import LARGEST, PLAIN, cell_text
from askless.tables.names import find_fields, spellings
from askless.tables.options import DETECT, ReadOptions
from askless.tables.reading import read_table
from askless.tables.table import Table, as_table, is_frame

_SOURCE = "The table of error costs"
_HEADERS = {
    "truth": ("truth", "true", "actual", "true class", "actual class", "class", "label"),
    "answer": ("answer", "predicted", "prediction", "predicted class", "decision"),
    "cost": ("cost", "price", "loss", "penalty"),
}
_Entry: TypeAlias = tuple[object, object, object]
"""The truth, the answer and the cost."""


def as_error_costs(
    costs: Any, classes: Sequence[str], options: ReadOptions = DETECT, codes: Sequence[object] = ()
) -> Floats:
    """Return `table[truth, answer]`. Every mistake must be priced; a right answer is free unless stated.

    The classes may also be named by their `codes`, if they have any.
    """
    if codes and tuple(map(cell_text, codes)) != tuple(classes):
        with suppress(AsklessError):
            return as_error_costs(costs, list(map(cell_text, codes)), options)
    known = tuple(map(cell_text, classes))
    source = _SOURCE
    if isinstance(costs, str | os.PathLike):
        source = str(costs)
        table = read_table(costs, options.for_prices(), [*known, *spellings(_HEADERS)])
        entries = _from_table(table, known)
    elif is_frame(costs):
        entries = _from_frame(costs, known)
    elif hasattr(costs, "items"):
        entries = _from_mapping(dict(costs.items()), known)
    else:
        entries = _from_array(costs, known)
    return _fill(entries, known, source)


def _fill(entries: Iterator[_Entry], classes: tuple[str, ...], source: str) -> Floats:
    """Build the matrix of costs from its entries, and check that it is complete and makes sense."""
    table = np.full((len(classes), len(classes)), np.nan)
    for truth, answer, cost in entries:
        cell = _class_index(truth, classes, source), _class_index(answer, classes, source)
        mistake = f"answering {classes[cell[1]]!r} when the truth is {classes[cell[0]]!r}"
        if not isinstance(cost, Real | Decimal) or (cost == cost and not 0 <= cost <= LARGEST):  # type: ignore[operator]
            raise AsklessError(f"{source} gives {cost} as the cost of {mistake}; use a number, zero or more.")
        if not math.isnan(table[cell]):
            raise AsklessError(f"{source} gives the cost of {mistake} twice. Keep one.")
        table[cell] = float(cost)
    np.fill_diagonal(table, np.nan_to_num(table.diagonal()))
    for row, column in np.argwhere(np.isnan(table))[:1]:
        raise AsklessError(
            f"{source} has no cost for answering {classes[column]!r} when the truth is {classes[row]!r}. "
            "State the cost of every mistake; 0 if it is harmless."
        )
    for row, column in np.argwhere(table < table.diagonal()[:, None])[:1]:
        raise AsklessError(
            f"{source} makes the wrong answer {classes[column]!r} cheaper than the right answer "
            f"{classes[row]!r}. State costs, not gains, with a row for each true class."
        )
    if (table == table[:, :1]).all():
        raise AsklessError(f"{source} makes no mistake cost anything. Give at least one a cost.")
    return table


def _class_index(label: object, classes: tuple[str, ...], source: str) -> int:
    text = cell_text(label)
    index = matcher(classes).code(PLAIN.spell(text))
    if index < 0:
        raise AsklessError(
            f"{source} names {text!r}, which is not a class. The classes are {listing(classes)}."
        )
    return index


def _misses(truth: object, cost: object, classes: tuple[str, ...], source: str) -> Iterator[_Entry]:
    """Entries that give the same cost to every wrong answer about one true class."""
    index = _class_index(truth, classes, source)
    return ((truth, answer, cost) for other, answer in enumerate(classes) if other != index)


def _from_mapping(costs: Mapping[Any, Any], classes: tuple[str, ...]) -> Iterator[_Entry]:
    for key, value in costs.items():
        if isinstance(key, tuple) and len(key) == 2:
            yield key[0], key[1], value
        elif isinstance(value, Mapping):
            yield from ((key, answer, cost) for answer, cost in value.items())
        else:
            yield from _misses(key, value, classes, _SOURCE)


def _from_array(costs: Any, classes: tuple[str, ...]) -> Iterator[_Entry]:
    try:
        array = np.asarray(costs, dtype=float)
    except (TypeError, ValueError, OverflowError):
        array = np.empty(0)
    if array.shape != (len(classes), len(classes)):
        raise AsklessError(
            f"{_SOURCE} must be {len(classes)} by {len(classes)} numbers: a row for each true class and a "
            f"column for each answer, in the order {listing(classes)}."
        )
    return ((classes[row], classes[column], float(cost)) for (row, column), cost in np.ndenumerate(array))


def _from_frame(frame: Any, classes: tuple[str, ...]) -> Iterator[_Entry]:
    """The entries of a data frame. A square pandas frame may hold the true classes in its index."""
    table = as_table(frame, _SOURCE)

    def are_classes(labels: Any) -> bool:
        return all(matcher(classes).code(cell_text(label)) >= 0 for label in labels)

    if hasattr(frame, "index") and frame.shape == (len(classes),) * 2 and are_classes(frame.columns):
        unlabelled = list(frame.index) == list(range(len(classes))) and not are_classes(frame.index)
        truths = list(frame.columns if unlabelled else frame.index)
        return _square(table, truths, dict(zip(table.names, frame.columns, strict=True)))
    return _from_table(table, classes) if table.named else _from_array(frame, classes)


def _square(table: Table, truths: Sequence[object], answers: Mapping[str, object]) -> Iterator[_Entry]:
    """The entries of a table with a row for each true class. `answers` maps its columns to classes."""
    for name, answer in answers.items():
        costs = table.numbers(name, flags=False).tolist()
        yield from ((truth, answer, cost) for truth, cost in zip(truths, costs, strict=True))


def _from_table(table: Table, classes: tuple[str, ...]) -> Iterator[_Entry]:
    """The entries of a table with the columns truth,answer,cost or truth,cost, or one for each answer."""

    def labels(name: str) -> list[str]:
        return list(map(table.notation.spell, table.text(name)))

    fields = find_fields(table.names, _HEADERS)
    truth, answer, cost = (next(iter(fields.get(field, ())), None) for field in _HEADERS)
    if truth and cost and matcher(classes).code(cost) < 0:
        costs = table.numbers(cost, flags=False).tolist()
        if answer:
            yield from zip(labels(truth), labels(answer), costs, strict=True)
            return
        if len(table.names) > 2:
            raise AsklessError(f"{table.source} has no column 'answer'. Use the header: truth,answer,cost")
        for label, amount in zip(labels(truth), costs, strict=True):
            yield from _misses(label, amount, classes, table.source)
        return
    used = [name for name in table.names if not name.startswith("Unnamed: ") or any(table.text(name))]
    first = truth if truth and matcher(classes).code(truth) < 0 else used[0]
    if first in fields.get("answer", ()):
        raise AsklessError(f"{table.source} has answers in its rows. Give each true class a row instead.")
    yield from _square(table, labels(first), {name: name for name in used if name != first})

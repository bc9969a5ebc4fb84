"""The evidence of one live case, from its answers by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from askless.core.errors import AsklessError, listing, warn
from askless.core.evidence import Evidence
from askless.core.market import Market
from askless.core.schema import Column, Schema
from askless.tables.encoding import encode_value

LONGEST_ANSWER = 1000
"""Normalising Unicode can take quadratic time, so one long text could hold up a server."""


class AnswerError(AsklessError):
    """One answer cannot be used. `name` is its key, as the caller spelled it."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


def read_answers(answers: Mapping[str, Any], schema: Schema) -> Evidence:
    """A column that is absent has not been asked. One that is None, NaN or empty is unavailable."""
    if not hasattr(answers, "items"):
        raise AsklessError(
            f"The answers are a {type(answers).__name__}; use a mapping of column names to values."
        )
    row, asked = np.full((1, len(schema.columns)), np.nan), np.zeros((1, len(schema.columns)), dtype=bool)
    for name, value in answers.items():
        try:
            column = schema.find(str(name), "An answer")
            if column is None:
                continue
            if asked[0, column]:
                raise AsklessError(f"There are two answers for {schema.names[column]!r}; keep one.")
            _check_length(value, schema.columns[column])
            row[0, column], asked[0, column] = encode_value(value, schema.columns[column]), True
        except AsklessError as error:
            raise AnswerError(str(error), str(name)) from None
    return Evidence.reveal(row, asked)


def _check_length(value: Any, column: Column) -> None:
    if isinstance(value, str) and len(value) > LONGEST_ANSWER and value not in (column.levels or ()):
        raise AsklessError(f"{column.name!r} has over {LONGEST_ANSWER:,} characters; give just the value.")


def by_column(answers: Mapping[str, Any], market: Market, schema: Schema) -> Mapping[str, Any]:
    """Spell out the answers that name a panel: a mapping of its columns, or None if it is unavailable."""
    if not market.has_panels or not hasattr(answers, "items"):
        return answers
    spelled = dict(answers.items())
    for item, panel in enumerate(market.names):
        if panel in spelled and panel not in schema.names:
            columns = [schema.names[column] for column in np.flatnonzero(market.item_of == item)]
            if not isinstance(values := spelled.pop(panel), Mapping | None):
                raise AnswerError(f"{panel!r} is a panel; answer its columns {listing(columns)}.", panel)
            spelled = {**(dict.fromkeys(columns) if values is None else values), **spelled}
    return spelled


def evidence_from(answers: Mapping[str, Any], schema: Schema) -> Evidence:
    """Like `read_answers`, with a warning for each category that training never saw."""
    evidence = read_answers(answers, schema)
    for index in np.flatnonzero(evidence.observed[0] & (schema.n_codes > 0)):
        if remark := doubt(evidence.values[0, index], schema.columns[index]):
            warn(remark)
    return evidence


def doubt(value: float, column: Column) -> str | None:
    """Say so if an encoded value is unlike anything in training, as a slip of the finger would be."""
    if column.levels is not None and value == len(column.levels):
        return f"{column.name!r} is none of {listing(column.levels)}, so it counts as 'other'."
    if column.levels is None and (value < column.low or value > column.high):
        return f"{column.name!r} is {value:g}, but training had only {column.low:g} to {column.high:g}."
    return None

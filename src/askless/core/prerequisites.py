"""Conditions that must hold before a feature may be bought."""

import operator
import re
from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import AsklessError, listing
from askless.core.schema import Column, Schema, fold_name

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|==|=|<|>)\s*(.+)")


@dataclass(frozen=True)
class Prerequisite:
    """`column` must be observed and, if there is a `relation`, stand in it to `values`."""

    column: int
    relation: str = ""
    values: tuple[float, ...] = ()

    def holds(self, rows: Floats) -> Bools:
        cells = rows[:, self.column]
        holds: Bools = ~np.isnan(cells)
        if self.relation in _ORDERINGS:
            holds &= _ORDERINGS[self.relation](cells, self.values[0])
        elif self.relation:
            holds &= np.isin(cells, self.values, invert=self.relation == "!=")
        return holds


def parse_prerequisite(text: str, feature: str, schema: Schema) -> Prerequisite:
    """Read "sex", "sex=female", "ward=a|b" or "age>=50", as a prerequisite of `feature`."""
    where = f"The prerequisite of {feature!r}"
    match = None if text in schema.names else _CONDITION.fullmatch(text.strip())
    name, relation, wanted = match.groups() if match else (text, "", "")
    index = schema.find(name, where)
    if index is None:
        raise AsklessError(f"{where} names {name!r}, which was set aside; keep that column or drop the rule.")
    column = schema.columns[index]
    if relation in _ORDERINGS and (column.levels is not None or "|" in wanted):
        raise AsklessError(f"{where} is {text!r}; {relation} compares a numeric column with one number.")
    values = tuple(_encode(part, column, where) for part in wanted.split("|")) if relation else ()
    return Prerequisite(index, relation, values)


def _encode(text: str, column: Column, where: str) -> float:
    if column.levels is None:
        try:
            return float(text)
        except ValueError:
            raise AsklessError(f"{where} compares {column.name!r} with {text!r}; use a number.") from None
    levels = [fold_name(level) for level in column.levels]
    if fold_name(text) not in levels:
        raise AsklessError(
            f"{where} wants {column.name!r} to be {text!r}; use one of {listing(column.levels)}."
        )
    return float(levels.index(fold_name(text)))

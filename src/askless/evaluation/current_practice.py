"""What is done today, as the user names it: the panel that is ordered, and the model in use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Rows
from askless.core.errors import AsklessError, option
from askless.core.market import Market
from askless.core.schema import Schema, fold_name
from askless.tables.categories import read_labels
from askless.tables.table import Table
from askless.tasks.base import Task


@dataclass(frozen=True, eq=False)
class Today:
    panel: Bools | None = None
    """The items that are ordered. By default, practice is whatever each row has on record."""
    answers: tuple[Floats, NDArray[Any]] | None = None
    """Per case, the beliefs and the choice of the model in use. By default that is an imported model."""
    threshold: float | None = None
    """The score from which the model in use reports a finding."""

    def __getitem__(self, cases: Rows) -> "Today":
        return replace(self, answers=self.answers and (self.answers[0][cases], self.answers[1][cases]))

    def ordered(self, market: Market) -> list[str]:
        return [] if self.panel is None else list(compress(market.names, self.panel))


def read_panel(names: Sequence[str], schema: Schema, market: Market) -> Bools | None:
    """The items that bring the named columns or panels."""
    items = {fold_name(name): k for k, name in enumerate(market.names)}
    panel = np.zeros(len(market), bool)
    for name in names:
        if fold_name(name) in items:
            panel[items[fold_name(name)]] = True
        elif (column := schema.find(name, option("practice"))) is not None:
            panel[market.item_of[column]] = True
        else:
            raise AsklessError(
                f"{option('practice')} names {name!r}, which is no feature of the model. Leave it out."
            )
    return panel if names else None


def read_reference(
    task: Task, column: Table | None, threshold: float | None, is_imported: bool
) -> tuple[Floats, NDArray[Any]] | None:
    """Read the answers of the model in use, and check that its threshold can be used."""
    if threshold is not None:
        if not isinstance(threshold, Real) or not math.isfinite(threshold):
            raise AsklessError(f"The threshold is {threshold!r}; use a number.")
        if column is None and not is_imported:
            raise AsklessError(
                f"{option('threshold')} is that of an imported model, or of the scores in "
                f"{option('reference')}. For this model's own, fit with {option('sensitivity')}."
            )
        if column is None and not 0 < threshold < 1:
            raise AsklessError(f"The threshold is {threshold:g}; use a chance between 0 and 1.")
        task.plain(threshold)
    if column is None:
        return None
    if None in (labels := read_labels(column, column.names[0])):
        raise AsklessError(
            f"{column.cite(column.names[0], labels.index(None))}. The reference needs a prediction in every "
            "row; fill it in, or leave out such rows."
        )
    return task.read_answers(column, threshold)

"""The bodies of the service for visits over time, and its answer to a patient's history."""

from dataclasses import asdict
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from askless.core.errors import AsklessError
from askless.core.schema import fold_name
from askless.fitted.visit_model import VisitModel
from askless.tables.cells import cell_text
from askless.tables.table import Table, pack
from askless.visits.decisions import as_decisions
from askless.visits.reading import read_for

LONGEST_TEXT = 200
MOST_ROWS = 5000


class Result(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, str_max_length=LONGEST_TEXT, allow_inf_nan=False)

    time: float | str = Field(description="A number or a date, as in training.")
    test: str
    value: float | str | None = Field(None, description="Null for an order.")


class History(BaseModel):
    """All that is known of one patient. The service keeps nothing between requests."""

    model_config = ConfigDict(extra="forbid", strict=True, str_max_length=LONGEST_TEXT, allow_inf_nan=False)

    history: list[Result] = Field(min_length=1, max_length=MOST_ROWS, description="Results and orders.")
    answers: dict[str, float | str | bool | None] = Field({}, description="The model's given columns.")


class Order(BaseModel):
    row: int = Field(description="The order's place in the history, from 0.")
    test: str
    action: Literal["ask", "skip"]
    reason: str
    prediction: str | None = Field(description="The level of a skipped repeat, or the outcome so far.")
    confidence: float | None = Field(description="The chance that the level is right.")
    risk: float | None = Field(description="If the outcome is a rare class: its chance so far.")


class Orders(BaseModel):
    orders: list[Order]


class VisitDescription(BaseModel):
    task: str
    tests: list[str]
    given: list[str]
    times_are_dates: bool


def describe(model: VisitModel) -> VisitDescription:
    return VisitDescription(
        task=model.goal(),
        tests=list(model.tests.names),
        given=list(model.given.sources),
        times_are_dates=model.is_dated,
    )


def answer(model: VisitModel, case: History) -> Orders:
    """Decide on each order in a patient's history, which is read as a long table of one patient."""
    layout = model.layout
    count = len(case.history)
    answers = {fold_name(name): value for name, value in case.answers.items()}
    if unknown_names := answers.keys() - set(map(fold_name, model.given.sources)):
        raise AsklessError(f"The model has no given column {min(unknown_names)!r}. GET /v1/model lists them.")
    cells: dict[str, list[object]] = {
        layout.id: ["patient"] * count,
        str(layout.time): [row.time for row in case.history],
        layout.test: [row.test for row in case.history],
        layout.value: [row.value for row in case.history],
        **{name: [answers.get(fold_name(name))] * count for name in model.given.sources},
    }
    columns = tuple(pack(list(map(cell_text, own))) for own in cells.values())
    table = Table(tuple(cells), columns, np.arange(count), source="The history")
    return Orders(
        orders=[Order(**asdict(one)) for one in as_decisions(model, read_for(model, table, is_live=True))]
    )

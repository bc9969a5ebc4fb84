"""What a model for visits says about each row of a long table: run the test, or skip it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools
from askless.fitted.visit_model import Outcome, Repeats, VisitModel
from askless.tables.ranges import LEVELS
from askless.tasks.risk import RISK, rounded
from askless.visits.reading import UNKNOWN, Results
from askless.visits.repeats import Skips

ASK = "ask"
SKIP = "skip"
NOT_MODELLED = "the model cannot judge this test"


@dataclass(frozen=True)
class Decision:
    """What to do about one order.

    Attributes
    ----------
    row : int
        The order's place in the table, from 0.
    test : str
    action : {"ask", "skip"}
    reason : str
    prediction : str or None
        For a skipped repeat: "low", "normal" or "high". For an outcome: the answer on what is known so far.
    confidence : float or None
        For a skipped repeat, the chance that this is right.
    risk : float or None
        For an outcome that is a rare class, its chance on what is known so far.
    """

    row: int
    test: str
    action: str
    reason: str
    prediction: str | None
    confidence: float | None = None
    risk: float | None = None


def decide(model: VisitModel, results: Results, done: Bools | None = None) -> dict[str, NDArray[Any]]:
    """By heading, a text or a number for each row. `done` marks the results that are back already."""
    if isinstance(model.aim, Repeats):
        return _for_repeats(model, model.aim, results, done)
    return _for_outcome(model, model.aim, results, done)


def decide_orders(model: VisitModel, results: Results) -> dict[str, NDArray[Any]]:
    """Like `decide`, for a live table. Rows that have a value are history, and get empty cells."""
    columns = decide(model, results, done=~np.isnan(results.visits.results))
    for cells in columns.values():
        cells[~results.is_order] = "" if cells.dtype == object else np.nan
    return columns


def as_decisions(model: VisitModel, results: Results) -> list[Decision]:
    columns = decide_orders(model, results)
    tests = results.source.table.text(results.source.layout.test)
    decisions = []
    for row in np.flatnonzero(results.is_order).tolist():
        cells = {heading: own[row : row + 1].tolist()[0] for heading, own in columns.items()}
        cells = {heading: None if cell == "" or cell != cell else cell for heading, cell in cells.items()}
        decisions.append(Decision(row, tests[row], **cells))
    return decisions


def _for_repeats(
    model: VisitModel, aim: Repeats, results: Results, done: Bools | None
) -> dict[str, NDArray[Any]]:
    skips = Skips.of(model, results.visits, done)
    max_ages = np.array([own.max_age if own else np.inf for own in aim.ranges])
    causes = {
        "the result can be told": skips.is_skipped,
        "this is the first result": np.isnan(skips.last),
        NOT_MODELLED: np.array([[forecast is None for forecast in aim.forecasts]]),
        "the last result is too old": skips.ages > max_ages,
    }
    reasons = np.select(list(np.broadcast_arrays(*causes.values())), list(causes), "too uncertain to skip")
    levels = np.where(skips.is_skipped, np.array(LEVELS)[skips.levels], "")
    return {
        "action": results.of_rows(np.where(skips.is_skipped, SKIP, ASK).astype(object), ASK),
        "prediction": results.of_rows(levels.astype(object), ""),
        "confidence": results.of_rows(np.where(skips.is_skipped, skips.chances.round(4), np.nan), np.nan),
        "reason": results.of_rows(reasons.astype(object), NOT_MODELLED),
    }


def _for_outcome(
    model: VisitModel, aim: Outcome, results: Results, done: Bools | None
) -> dict[str, NDArray[Any]]:
    rows, orders = model.run(results.visits, done)
    beliefs = aim.beliefs(rows, model.width)
    visit_of = results.source.visit_of
    is_asked = results.of_rows(orders, True)
    reasons = np.where(is_asked, "worth its price", "not worth its price").astype(object)
    reasons[results.test_of == UNKNOWN] = NOT_MODELLED
    answers = [aim.task.answer_text(answer, digits=6) for answer in aim.task.answers(beliefs).tolist()]
    columns = {
        "action": np.where(is_asked, ASK, SKIP).astype(object),
        "prediction": np.array(answers, dtype=object)[visit_of],
    }
    if (risks := aim.task.risks(beliefs)) is not None:
        columns[RISK] = rounded(risks)[visit_of]
    return columns | {"reason": reasons}

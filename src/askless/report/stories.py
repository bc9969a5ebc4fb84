"""Single cases, told purchase by purchase."""

from dataclasses import dataclass

import numpy as np

from askless.core.evidence import Evidence
from askless.core.loop import STOP
from askless.core.schema import Column
from askless.evaluation.assessment import Assessment
from askless.live.steps import Ask, Stop, take_steps
from askless.report.figures import amount, number
from askless.report.grids import Grid

MOST_STEPS = 12
MOST_VALUES = 3


@dataclass(frozen=True)
class Story:
    title: str
    steps: Grid
    ending: str


def examples(assessment: Assessment) -> list[Story]:
    """A cheap, a typical and a dear case, picked by cost alone, and a bad answer."""
    by_cost = np.argsort(assessment.costs, kind="stable")
    picks = {
        "A typical case": by_cost[len(by_cost) // 2],
        "The cheapest": by_cost[0],
        "The dearest": by_cost[-1],
    }
    by_bill = {assessment.costs[case]: (title, int(case)) for title, case in reversed(picks.items())}
    chosen = [(title, int(case)) for title, case in picks.items() if (title, case) in by_bill.values()]
    if (mistake := _mistake(assessment)) is not None:
        chosen.append(mistake)
    return [tell(assessment, case, title) for title, case in chosen]


def _mistake(assessment: Assessment) -> tuple[str, int] | None:
    task, truth = assessment.model.task, assessment.cases.truth
    if truth is None or task.kind not in ("classify", "regress"):
        return None
    answers = task.objective.answer(assessment.beliefs)
    if task.kind == "regress":
        return "The largest error", int(np.nanargmax(np.abs(answers - truth[:, 0])))
    wrong = np.flatnonzero(truth[np.arange(len(truth)), answers] == 0)
    return ("The first mistake", int(wrong[0])) if len(wrong) else None


def tell(assessment: Assessment, case: int, title: str) -> Story:
    """Retrace one case. Of a long one, only the first purchases and the last are shown."""
    market, row = assessment.model.market, assessment.cases.rows[case]
    requests = [item for item in assessment.trace.requests[case].tolist() if item != STOP]
    lengths = list(range(len(requests) + 1))
    if len(requests) > MOST_STEPS:
        lengths = [*lengths[: MOST_STEPS - 1], len(requests)]
    asked = np.array(
        [np.isin(np.arange(len(market)), requests[:length]) | market.given for length in lengths]
    )
    evidence = Evidence.reveal(np.tile(row, (len(lengths), 1)), market.columns_of(asked))
    steps = take_steps(assessment.model, evidence)
    rows = [["(at the start)", "", amount(steps[0].cost), _belief(assessment, steps[0])]]
    for before, length, step in zip(lengths, lengths[1:], steps[1:], strict=False):
        if length > before + 1:
            rows.append([f"({length - before - 1} more)", "", "", ""])
        item = requests[length - 1]
        bill = assessment.costs[case] if step is steps[-1] else step.cost
        rows.append(
            [market.names[item], _values(assessment, case, item), amount(bill), _belief(assessment, step)]
        )
    grid = Grid("", ["Asks for", "Result", "Bill", "Best answer"], rows)
    ending = f"It stops, as {steps[-1].reason}, and answers {_answer(assessment, steps[-1])}."
    return Story(title, grid, ending + _truth(assessment, case))


def _values(assessment: Assessment, case: int, item: int) -> str:
    model, row = assessment.model, assessment.cases.rows[case]
    texts = [_value(model.schema.columns[c], row[c]) for c in np.flatnonzero(model.market.item_of == item)]
    return ", ".join(texts[:MOST_VALUES]) + ", \u2026" * (len(texts) > MOST_VALUES)


def _value(column: Column, value: float) -> str:
    if np.isnan(value):
        return "unavailable"
    return column.show(value if abs(value) >= 1e6 else float(f"{value:.6g}"))


def _answer(assessment: Assessment, step: Ask | Stop) -> str:
    task = assessment.model.task
    return (
        task.labels[task.originals.index(step.prediction)]
        if task.labels
        else number(step.prediction, digits=4)
    )


def _belief(assessment: Assessment, step: Ask | Stop) -> str:
    if step.probabilities is None:
        return _answer(assessment, step)
    chance = step.probabilities[step.prediction]
    return f"{_answer(assessment, step)} ({'over 99%' if chance > 0.99 else f'{chance:.0%}'})"


def _truth(assessment: Assessment, case: int) -> str:
    task, truth = assessment.model.task, assessment.cases.truth
    if truth is None or not assessment.cases.scored[case]:
        return ""
    if task.kind == "classify":
        label = task.labels[truth[case].argmax()] if truth[case].any() else "a class that training never saw"
        return f" The truth was {label}."
    return f" The truth was {truth[case, 0]:,.10g}." if task.kind == "regress" else ""

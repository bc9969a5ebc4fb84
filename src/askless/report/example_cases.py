"""Single cases, told purchase by purchase."""

import textwrap
from dataclasses import dataclass

import numpy as np

from askless.core.loop import STOP
from askless.core.schema import Column
from askless.evaluation.assessment import Assessment
from askless.live.steps import Ask, Stop, risk_in_words, take_steps
from askless.tasks.metrics import Grid, amount, number

MOST_STEPS = 12
MOST_VALUES = 3


@dataclass(frozen=True)
class Story:
    title: str
    steps: Grid
    ending: str


def examples(assessment: Assessment) -> list[Story]:
    """A typical, a cheap and a dear case, each bill only once, and a bad answer."""
    bills = assessment.trace.cost
    truth = assessment.cases.truth
    order = np.argsort(bills, kind="stable")
    by_bill = dict[float, tuple[str, int]]()
    for title, place in (("A typical case", len(order) // 2), ("The cheapest", 0), ("The dearest", -1)):
        by_bill.setdefault(bills[order[place]], (title, int(order[place])))
    mistake = None if truth is None else assessment.model.task.bad_case(assessment.beliefs, truth)
    return [tell(assessment, case, title) for title, case in filter(None, [*by_bill.values(), mistake])]


def tell(assessment: Assessment, case: int, title: str) -> Story:
    """Retrace one case. Of a long one, only the first purchases and the last are shown."""
    market = assessment.model.market
    requests = [item for item in assessment.trace.requests[case].tolist() if item != STOP]
    lengths = list(range(len(requests) + 1))
    if len(requests) > MOST_STEPS:
        lengths = [*lengths[: MOST_STEPS - 1], len(requests)]
    items = np.arange(len(market))
    asked = np.array([np.isin(items, requests[:length]) for length in lengths])
    copies = assessment.cases[np.full(len(lengths), case)]
    evidence = copies.reveal(market.columns_of(asked) | market.known_at_start(copies.records))
    steps = take_steps(assessment.model, evidence)
    rows = [["(at the start)", "", amount(steps[0].cost), _belief(assessment, steps[0])]]
    for before, length, step in zip(lengths, lengths[1:], steps[1:], strict=False):
        if length > before + 1:
            rows.append([f"({length - before - 1} more)", "", "", ""])
        item = requests[length - 1]
        result = _values(assessment, case, item)
        rows.append([market.names[item], result, amount(step.cost), _belief(assessment, step)])
    risk = risk_in_words(assessment.model.task, steps[-1])
    grid = Grid("", ["Asks for", "Result", "Bill", "So far" if risk else "Answer so far"], rows)
    outcome = f". {risk}" if risk else f", and answers {_answer(assessment, steps[-1])}"
    ending = f"It stops, as {steps[-1].reason}{outcome}."
    cases = assessment.cases
    if (
        cases.truth is not None
        and cases.scored[case]
        and (truth := assessment.model.task.truth_text(cases.truth[case]))
    ):
        ending += f" The truth was {truth}."
    explanation = assessment.model.task.explanation(assessment.model.predictor.predict(evidence))
    return Story(title, grid, f"{ending} {explanation}".strip())


def _values(assessment: Assessment, case: int, item: int) -> str:
    model = assessment.model
    row = assessment.cases.rows[case]
    texts = [_value(model.schema.columns[c], row[c]) for c in np.flatnonzero(model.market.item_of == item)]
    return ", ".join(texts[:MOST_VALUES]) + ", \u2026" * (len(texts) > MOST_VALUES)


def _value(column: Column, value: float) -> str:
    if np.isnan(value):
        return "unavailable"
    return column.show(value if abs(value) >= 1e6 else float(f"{value:.6g}"))


def _answer(assessment: Assessment, step: Ask | Stop) -> str:
    task = assessment.model.task
    if isinstance(step.prediction, dict):
        return textwrap.shorten(task.answer_text(step.prediction, digits=3), 90, placeholder=" \u2026")
    return task.answer_text(step.prediction) if task.labels else number(step.prediction, digits=4)


def _belief(assessment: Assessment, step: Ask | Stop) -> str:
    """The risk or the answer at one step, with the answer's probability if it is a class."""
    if risk := risk_in_words(assessment.model.task, step):
        return risk
    if (
        isinstance(step.prediction, dict)
        or (chance := (step.probabilities or {}).get(step.prediction)) is None
    ):
        return _answer(assessment, step)
    return f"{_answer(assessment, step)} ({'over 99%' if chance > 0.99 else f'{chance:.0%}'})"

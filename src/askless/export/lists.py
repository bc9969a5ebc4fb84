"""A policy that keeps to one order, as a numbered list."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.loop import STOP, replay
from askless.export.chart import Order
from askless.export.conditions import Comparison, all_of
from askless.export.words import OrderWords, amount, promises, share_text
from askless.fitted.model import Model
from askless.policies.baselines import Static
from askless.tables.questions import Question, read_questions

EVERYONE = 0.995
"""From this share of the cases, an item's share is not worth telling."""


def listed_items(model: Model) -> Ints | None:
    """The items that are bought at the present setting, in order. None if the policy has no one order."""
    if isinstance(model.plan.policy, Static):
        return _requested(model)
    return None


def list_lines(model: Model, questions: dict[str, Question] | None = None) -> list[str]:
    """A line for each item, with its price and who gets it. There are none if the policy has no one order."""
    if (items := listed_items(model)) is None:
        return []
    market = model.market
    words = OrderWords(tuple((questions or read_questions(model.schema)).values()))
    lines: list[str] = []
    for item, price in zip(items.tolist(), market.prices_in_turn(items).tolist(), strict=True):
        columns = tuple(np.flatnonzero(market.item_of == item).tolist())
        when = all_of(*(rule for dependent, rule in market.prerequisites if dependent == item))
        request = words.order(Order(item, market.names[item], columns, when, price))
        lines.append(f"{len(lines) + 1}. {request}.{_who_gets(model, columns[0])}")
    return lines or ["Get nothing."]


def write_list(model: Model, questions: dict[str, Question]) -> str:
    title = f"List for {model.task.target}"
    return "\n".join([title, *_terms(model), "", *list_lines(model, questions), ""])


def _terms(model: Model) -> Iterator[str]:
    if model.terms.given:
        yield f"Known at the start: {'; '.join(model.terms.given)}."
    if model.usual_cost is not None:
        yield f"The mean cost is about {amount(float(f'{model.usual_cost:.3g}'))}."
    if math.isfinite(model.cap):
        yield f"No case costs more than {amount(model.cap)}. An unlisted item may replace a skipped one."
    yield from promises(model)
    yield f"It was learned from {model.history.rows:,} past cases."
    product = "risk" if model.task.gives_risk else "answer"
    yield f"Skip what is unavailable. The {product} comes from the model, as `askless next` gives it."


def _who_gets(model: Model, column: int) -> str:
    """The share of the held-out cases that asked for a column, if that is known and is not all of them."""
    tallies = model.expectation.tallies if model.expectation else {}
    tally = tallies.get(f"asked {model.schema.names[column]}")
    return f"  [{share_text(tally.mean)} of cases]" if tally and tally.mean < EVERYONE else ""


def _requested(model: Model) -> Ints:
    """What made-up cases ask for. So the step itself settles the cap, prerequisites and mandatory items."""
    trace = replay(model.policy, model.market, _eligible_rows(model), model.cost_weight, model.cap)
    requests = dict.fromkeys(trace.requests[trace.requests != STOP].tolist())
    return np.array(list(requests), dtype=np.int64)


def _eligible_rows(model: Model) -> Floats:
    """Complete rows that meet the prerequisites. Two on one column may clash, so each has its own row."""
    meeting = [(rule.column, _value_meeting(rule)) for _, rule in model.market.prerequisites]
    rows = np.zeros((max(len(meeting), 1), len(model.schema.columns)))
    for column, value in meeting:
        rows[:, column] = value
    for row, (column, value) in enumerate(meeting):
        rows[row, column] = value
    return rows


def _value_meeting(rule: Comparison) -> float:
    """Zero is a number and a category alike, so it is tried first."""
    values = np.array([0, *(value + step for value in rule.values for step in (0, 1, -1))], dtype=float)
    return float(values[replace(rule, column=0).holds(values[:, None]).argmax()])

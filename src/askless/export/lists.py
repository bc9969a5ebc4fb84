"""Write a policy that always buys in the same order as a numbered list.

The policy is either a fixed list, or a staged order in which each case stops at its own point.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import listing
from askless.core.evidence import Evidence
from askless.core.interfaces import Policy
from askless.core.loop import STOP, replay
from askless.evaluation.orders import order_of
from askless.export.chart import Order
from askless.export.conditions import Comparison, all_of
from askless.export.words import OrderWords, amount, promises, share_text
from askless.fitted.model import Model
from askless.fitted.spending import NEVER
from askless.policies.baselines import Static
from askless.policies.staged import Staged
from askless.tables.questions import Question, read_questions

EVERYONE = 0.995
"""An item of a fixed list is shown without its share of cases if at least this share gets it."""


def listed_items(model: Model) -> Ints | None:
    """The items that are bought at the present setting, in order. None if the policy has no one order."""
    order = order_of(model.plan)
    if order is None:
        return None
    if not isinstance(order, Staged):
        return _requested(model, model.policy, model.cost_weight, model.cap)
    if model.expectation is None:
        return _staged_items(model, order, model.cap)
    # A case that skips an item has room under the cap for another, so the shares decide and not the cap.
    items = _staged_items(model, order, math.inf)
    return np.array([item for item in items.tolist() if _share(model, item)], dtype=np.int64)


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
        lines.append(f"{len(lines) + 1}. {request}.{_who_gets(model, item)}")
    return lines or ["Get nothing."]


def stopping_notes(model: Model) -> list[str]:
    """What to know about where the cases of a staged order stop. Other policies have none."""
    order = order_of(model.plan)
    if isinstance(order, Static) and model.terms.stake:
        return [f"How far down the list a case goes depends on its {model.terms.stake.name}."]
    listed = listed_items(model)
    if not isinstance(order, Staged) or listed is None or not len(listed) or model.cost_weight >= NEVER:
        return []
    notes = ["Each case stops on its own, when the model expects too little from going on."]
    if model.expectation is None:
        notes.append("How far the cases go is known only for the spending and prices of the fit.")
    elif rest := [item for item in _staged_items(model, order, model.cap).tolist() if item not in listed]:
        names = listing([model.market.names[item] for item in rest])
        notes.append(f"No case of the fit got more than these. A new one may go on to {names}.")
    return notes


def write_list(model: Model, questions: dict[str, Question]) -> str:
    title = f"List for {model.task.target}"
    return "\n".join([title, *_terms(model), "", *list_lines(model, questions), ""])


def _terms(model: Model) -> Iterator[str]:
    """The sentences above the list: what is known at the start, the costs, and how to use it."""
    if model.terms.given:
        yield f"Known at the start: {'; '.join(model.terms.given)}."
    if model.usual_cost is not None:
        yield f"The mean cost is about {amount(float(f'{model.usual_cost:.3g}'))}."
    if math.isfinite(model.cap):
        yield f"No case costs more than {amount(model.cap)}. An unlisted item may replace a skipped one."
    yield from promises(model)
    yield f"It was learned from {model.history.rows:,} past cases."
    yield from (notes := stopping_notes(model))
    product = "risk" if model.task.gives_risk else "answer"
    if notes:
        yield f"Skip what is unavailable. `askless next` says when to stop, and gives the {product}."
    else:
        yield f"Skip what is unavailable. The {product} comes from the model, as `askless next` gives it."


def _share(model: Model, item: int) -> float | None:
    """The share of the fit's cases that asked for an item, while the setting is that of the fit."""
    tallies = model.expectation.tallies if model.expectation else {}
    column = int((model.market.item_of == item).argmax())
    tally = tallies.get(f"asked {model.schema.names[column]}")
    return tally.mean if tally else None


def _who_gets(model: Model, item: int) -> str:
    share = _share(model, item)
    if share is None or (share >= EVERYONE and not isinstance(order_of(model.plan), Staged)):
        return ""
    return f"  [{share_text(share)} of cases]"


def _staged_items(model: Model, staged: Staged, cap: float) -> Ints:
    """The items of a staged order that a case would get if it never stopped early."""
    unstopped = Static(staged.order, np.ones(len(staged.order)))
    return _requested(model, unstopped, NEVER if model.cost_weight >= NEVER else 0.0, cap)


def _requested(model: Model, policy: Policy, cost_weight: float, cap: float) -> Ints:
    """The items that a policy asks for on made-up cases, in order.

    Running the real step applies the cap, the prerequisites and the mandatory items without restating them.
    """
    trace = replay(policy, model.market, Evidence.reveal(_eligible_rows(model)), cost_weight, cap)
    requests = dict.fromkeys(trace.requests[trace.requests != STOP].tolist())
    return np.array(list(requests), dtype=np.int64)


def _eligible_rows(model: Model) -> Floats:
    """Complete rows that meet the prerequisites. Two rules may clash, so each gets its own row."""
    meeting = [(rule.column, _value_meeting(rule)) for _, rule in model.market.prerequisites]
    rows = np.zeros((max(len(meeting), 1), len(model.schema.columns)))
    for column, value in meeting:
        rows[:, column] = value
    for row, (column, value) in enumerate(meeting):
        rows[row, column] = value
    if stake := model.terms.stake:  # the case with most at stake goes furthest
        rows[:, stake.column] = model.schema.columns[stake.column].high
    return rows


def _value_meeting(rule: Comparison) -> float:
    """A value that meets a prerequisite. Zero is tried first, as it is valid for numbers and categories."""
    values = np.array([0, *(value + step for value in rule.values for step in (0, 1, -1))], dtype=float)
    return float(values[replace(rule, column=0).holds(values[:, None]).argmax()])

"""A protocol as one page that needs no server: a flow chart to print, and an interview to click through."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import jinja2

from askless.export.chart import Chart, Node
from askless.export.conditions import Condition
from askless.export.text import lines
from askless.export.words import Words, amount, choices, hint
from askless.tables.cells import PLAIN


@dataclass(frozen=True)
class Box:
    """A box of the flow chart. "Yes" leads to the column on its right, and "no" to the box below."""

    node: Node
    test: Condition | None = None
    if_yes: list["Box"] = field(default_factory=list)
    fallback: Node | None = None


def write_html(chart: Chart) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("askless.export"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words, fallbacks = Words(chart), list[Node]()
    boxes = _column(chart.root, fallbacks)
    notes = [" ".join(lines(words, fallback, figures=False)) for fallback in fallbacks]
    return environment.get_template("protocol.html").render(
        words=words, boxes=boxes, notes=notes, fallbacks=fallbacks, interview=_interview(chart, words)
    )


def _column(node: Node, fallbacks: list[Node]) -> list[Box]:
    """The smaller branch goes to the right, so n leaves never take more than log2(n) + 1 columns."""
    if not node.branches:
        return [Box(node)]
    ways = sorted(node.branches[:2], key=lambda way: (not way[1].is_fallback, _size(way[1])))
    fallback = node.branches[2][1] if len(node.branches) > 2 else None
    if fallback and (fallback.orders or fallback.branches):
        fallbacks.append(fallback)
    (test, aside), (_, below) = ways
    return [Box(node, test, _column(aside, fallbacks), fallback), *_column(below, fallbacks)]


def _size(node: Node) -> int:
    return sum(_size(child) for _, child in node.branches[:2]) or 1


def _interview(chart: Chart, words: Words) -> dict[str, Any]:
    """What the page's script needs."""

    def step(node: Node) -> dict[str, Any]:
        orders = (*chart.given, *node.orders) if node is chart.root else node.orders
        return {
            "orders": [asdict(order) | {"price": order.price and amount(order.price)} for order in orders],
            "branches": [{"when": asdict(test), "next": step(child)} for test, child in node.branches],
            "result": None
            if node.branches
            else {"answer": words.answer(node), "figures": words.figures(node)},
        }

    asked = {
        column
        for node in chart.root.walk()
        for order in (*chart.given, *node.orders)
        for column in order.columns
    }
    questions = {
        column: {
            "name": question.column.name,
            "text": question.text,
            "hint": hint(question),
            "choices": list(choices(question).items()),
            "limits": [
                limit if math.isfinite(limit) else None for limit in (question.minimum, question.maximum)
            ],
            "markers": [] if question.column.levels else list(map(PLAIN.number, question.column.missing)),
        }
        for column, question in enumerate(chart.questions)
        if column in asked
    }
    return {"questions": questions, "root": step(chart.root)}

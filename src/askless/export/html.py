"""A protocol as one page that needs no server: a flow chart to print, and an interview to click through."""

import hashlib
import math
from dataclasses import asdict, dataclass, field
from datetime import date
from importlib.resources import files
from typing import Any

import jinja2

import askless
from askless.export.chart import Chart, Node
from askless.export.conditions import Comparison, Condition
from askless.export.text import lines
from askless.export.words import Words, amount, choices, hint
from askless.tables.cells import PLAIN
from askless.tables.questions import usual_range


@dataclass(frozen=True)
class Box:
    """A box of the flow chart.

    One answer leads to the column on its right, and the other to the box below.
    """

    node: Node
    test: Condition | None = None
    aside: list["Box"] = field(default_factory=list)
    fallback: Node | None = None
    yes_is_aside: bool = True


def write_html(chart: Chart) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("askless.export"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words = Words(chart)
    fallbacks = list[Node]()
    boxes = _column(chart.root, fallbacks)
    notes = [" ".join(lines(words, fallback, figures=False)) for fallback in fallbacks]
    return environment.get_template("protocol.html").render(
        words=words,
        boxes=boxes,
        notes=notes,
        fallbacks=fallbacks,
        interview=_interview(chart, words),
        columns=_width(boxes),
        provenance=_provenance(chart, words),
        taps=(files("askless.export") / "templates" / "taps.js").read_text(encoding="utf-8"),
    )


def _column(node: Node, fallbacks: list[Node]) -> list[Box]:
    """Lay out a node and those below it as a column of boxes. Long "unavailable" branches go to `fallbacks`.

    The smaller branch goes to the right, so n leaves never take more than log2(n) + 1 columns.
    """
    if not node.branches:
        return [Box(node)]
    ways = sorted(node.branches[:2], key=lambda way: (not way[1].is_fallback, _size(way[1])))
    fallback = node.branches[2][1] if len(node.branches) > 2 else None
    if fallback and (fallback.orders or fallback.branches):
        fallbacks.append(fallback)
    (test, aside), (opposite, below) = ways
    # "Is it not A?" is hard to answer, so the box then asks the opposite.
    is_plain = isinstance(test, Comparison) and test.relation != "!="
    box = Box(node, test if is_plain else opposite, _column(aside, fallbacks), fallback, is_plain)
    return [box, *_column(below, fallbacks)]


def _width(boxes: list[Box]) -> int:
    return 1 + max((_width(box.aside) for box in boxes if box.aside), default=0)


def _provenance(chart: Chart, words: Words) -> dict[str, str]:
    """The facts that identify a printed protocol. The version changes with any test, answer or figure."""
    rule = "\n".join(lines(words, chart.root))
    facts = {
        "Model": chart.presentation.model_name,
        "Version": hashlib.sha256(rule.encode(errors="replace")).hexdigest()[:8],
        "Written": f"{date.today():%Y-%m-%d}, by askless {askless.__version__}",
    }
    return {title: fact for title, fact in facts.items() if fact}


def _size(node: Node) -> int:
    """The number of leaves under a node, counting only the first two branches of each test."""
    return sum(_size(child) for _, child in node.branches[:2]) or 1


def _interview(chart: Chart, words: Words) -> dict[str, Any]:
    """The questions and the tree as plain data, for the page's script."""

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
            "required": question.is_required,
            "usual": None if question.column.levels else [question.column.low, question.column.high],
            "usual_text": usual_range(question.column),
            "other": question.column.levels and len(question.column.levels),
            "markers": [] if question.column.levels else list(map(PLAIN.number, question.column.missing)),
        }
        for column, question in enumerate(chart.questions)
        if column in asked
    }
    return {"questions": questions, "root": step(chart.root)}

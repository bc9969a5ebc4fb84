"""A protocol as an indented rule, to paste into a procedure."""

from collections.abc import Iterator

from askless.export.chart import Chart, Node
from askless.export.words import Words
from askless.fitted.model import Model

INDENT = "    "


def as_text(model: Model, fallbacks: bool = True) -> str:
    """The rule alone, in the columns' own names, with or without the branches for "unavailable"."""
    chart = Chart.of(model)
    return "\n".join(lines(Words(chart), chart.root, fallbacks))


def write_text(chart: Chart) -> str:
    words = Words(chart)
    return "\n".join([words.title(), *words.terms(), "", *lines(words, chart.root, fallbacks=True), ""])


def lines(words: Words, node: Node, fallbacks: bool = True, figures: bool = True) -> Iterator[str]:
    """Yield the lines of the rule from a node down. With `figures`, each answer shows its share and cost."""
    for order in node.orders:
        yield f"{words.order(order)}."
    if not node.branches:
        yield words.ending(node) + (f"  [{'; '.join(words.figures(node))}]" if figures else ".")
    for test, child in node.branches:
        if fallbacks or not child.is_fallback:
            below = list(lines(words, child, fallbacks, figures))
            if len(below) == 1:
                yield f"If {words.test(test)}: {below[0]}"
            else:
                yield f"If {words.test(test)}:"
                yield from (INDENT + line for line in below)

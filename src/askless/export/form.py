"""A chart as a list of questions with skip logic, which can only refer to earlier questions.

Where two paths ask the same questions in different orders, one of the questions stands in the list twice.
No case meets both.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from askless.export.chart import Chart, Node, Order
from askless.export.conditions import (
    ALWAYS,
    Atom,
    Comparison,
    Condition,
    all_of,
    any_of,
    negated,
    substituted,
    written,
)
from askless.export.names import distinct, identifiers
from askless.export.words import choices, shown
from askless.tables.cells import PLAIN
from askless.tables.questions import Question

JOINER = "\u2060"
"""An invisible character. Put between two others, it keeps a form from reading a reference or markup."""
SHOWN = "askless_shown_"
"""The prefix of the calculated fields that the last page shows."""
NO_ANSWER = ("undefined",)
"""Texts that no category may be stored as, since SurveyJS finds them equal to a skipped question."""


@dataclass(frozen=True)
class Language:
    """How a kind of form writes its logic."""

    reference: str
    """A template for the value of a name."""
    verbatim: str
    """A template for the value of a category, which must not be taken for a number or a truth value."""
    has_value: str
    negation: str
    if_: str
    text: Callable[[str], str]
    """Writes a text as a quoted literal."""
    unsafe: str
    """A pattern for what a name cannot hold."""
    reserved: tuple[str, ...]
    shares_values: bool
    """Whether several questions can keep their answers under one name."""


@dataclass(frozen=True)
class Field:
    """One question of the form."""

    name: str
    kept_as: str
    """The name under which the answer is stored. Several fields may share it."""
    question: Question
    choices: dict[str | float, str]
    """From the value that is kept to its label."""
    shown_if: str
    """The condition for showing the question, or an empty text if it is always shown."""


@dataclass(frozen=True)
class Result:
    name: str
    title: str
    expression: str


@dataclass(frozen=True)
class _Request:
    """One column at one place in the chart. In conditions, its index stands in for the column."""

    column: int
    when: Condition
    earlier: tuple[int, ...]
    """The indices of the requests that come before this one on its path."""


class Form:
    """The fields and calculations of a chart, written in the language of one kind of form."""

    def __init__(self, chart: Chart, language: Language) -> None:
        self._chart = chart
        self._language = language
        self._requests: list[_Request] = []
        self._own: dict[Node, tuple[int, ...]] = {}
        self._ways: dict[Node, list[tuple[Condition, Node]]] = {}
        self._collect(chart.root, (*chart.given, *chart.root.orders), ())
        lined_up = self._line_up()
        columns = [self._requests[requests[0]].column for requests in lined_up]
        taken = [*language.reserved, *(answer.heading for answer in chart.root.answers)]
        taken += [f"{SHOWN}{place + 1}" for place in range(len(chart.root.answers))]
        self._outputs = identifiers(chart.model.schema.names, language.unsafe, taken)
        names, kept_as = self._names(columns, taken)
        self._kept_as = {
            request: own for requests, own in zip(lined_up, kept_as, strict=True) for request in requests
        }
        self.fields = list(map(self._field, names, kept_as, columns, lined_up))

    def calculations(self) -> dict[str, str]:
        """By name, the expressions for each feature that has several fields, and for each answer."""
        language = self._language
        merged = dict[str, str]()
        outputs = dict(zip(self._chart.model.schema.names, self._outputs, strict=True))
        for field in reversed(self.fields):
            output = outputs[field.question.column.name]
            value = self._reference(field.question, field.kept_as)
            if output != field.kept_as:
                has_value = language.has_value.format(value)
                merged[output] = (
                    f"{language.if_}({has_value}, {value}, {merged[output]})" if output in merged else value
                )
        root = self._chart.root
        for place, answer in enumerate(root.answers):
            merged[answer.heading] = self._if_answered(self._at_leaf(root, partial(_answer_at, place)))
        return merged

    def results(self) -> list[Result]:
        """What the last page shows: a line for each target, with its figure rounded for people."""
        root = self._chart.root
        if self._chart.presentation.hide_belief:
            return []
        if root.risk:
            return [Result(f"{SHOWN}1", "Result", self._at_leaf(root, lambda leaf: leaf.risk))]
        texts = (self._at_leaf(root, partial(_shown_at, place)) for place in range(len(root.answers)))
        return [
            Result(f"{SHOWN}{place}", answer.target, self._if_answered(text, "no score"))
            for place, (answer, text) in enumerate(zip(root.answers, texts, strict=True), 1)
        ]

    def has_answers(self) -> str:
        """The condition that the respondent has answered anything."""
        values = dict.fromkeys(self._reference(field.question, field.kept_as) for field in self.fields)
        return " or ".join(map(self._language.has_value.format, values))

    def _if_answered(self, score: str, otherwise: str = "") -> str:
        """Wrap a numeric result so that someone who skipped every question gets `otherwise` instead.

        A class is given regardless, since it may be the cautious one.
        """
        if self._chart.model.task.labels or not self.fields:
            return score
        nothing = self._literal(otherwise) if otherwise else "''"
        return f"{self._language.if_}({self.has_answers()}, {score}, {nothing})"

    def _collect(self, node: Node, orders: tuple[Order, ...], earlier: tuple[int, ...]) -> None:
        """Walk the chart, and record each node's requests and its branch conditions in terms of requests."""
        first = len(earlier)
        for order in orders:
            when = self._bound(order.when, earlier)
            for column in order.columns:
                self._requests.append(_Request(column, when, earlier))
                earlier = (*earlier, len(self._requests) - 1)
        self._own[node] = earlier[first:]
        self._ways[node] = [(self._bound(test, earlier), child) for test, child in node.branches]
        for _, child in node.branches:
            self._collect(child, child.orders, earlier)

    def _bound(self, condition: Condition, earlier: tuple[int, ...]) -> Condition:
        """Restate a condition on columns as one on earlier requests, by single comparisons."""

        def meaning(atom: Atom) -> Condition:
            requests = [request for request in earlier if self._requests[request].column == atom.column]
            if not isinstance(atom, Comparison):
                return any_of(*(self._requests[request].when for request in requests))
            column = self._chart.model.schema.columns[atom.column]
            markers = [] if column.levels else [PLAIN.number(text) for text in column.missing]
            numbers = [marker for marker in markers if marker is not None]
            return any_of(*(_spelled_out(replace(atom, column=request), numbers) for request in requests))

        return substituted(condition, meaning)

    def _line_up(self) -> list[list[int]]:
        """Put the requests in one order, merging requests for the same column into one field where possible.

        A request is ready once all before it on its path are placed. The next field is for the column that
        has the largest share of its remaining requests ready.
        """
        waiting = dict(enumerate(self._requests))
        fields = []
        while waiting:
            ready = [
                index
                for index, request in waiting.items()
                if not request.earlier or request.earlier[-1] not in waiting
            ]
            ready_counts = Counter(waiting[index].column for index in ready)
            all_counts = Counter(request.column for request in waiting.values())
            column = max(ready_counts, key=lambda column: ready_counts[column] / all_counts[column])
            fields.append([index for index in ready if waiting[index].column == column])
            waiting = {index: request for index, request in waiting.items() if index not in fields[-1]}
        return fields

    def _names(self, columns: list[int], taken: list[str]) -> tuple[list[str], list[str]]:
        """Each field's name, and the name under which it keeps its answer."""
        apart = {column for column, count in Counter(columns).items() if count > 1}
        if self._language.shares_values:  # then only a column asked twice on one path needs two names
            apart = {
                request.column
                for request in self._requests
                if any(self._requests[index].column == request.column for index in request.earlier)
            }
        outputs = [self._outputs[column] for column in columns]
        calculated = [
            name for column, name in enumerate(self._outputs) if column in apart or column not in columns
        ]
        names = distinct(outputs, [*taken, *calculated])
        return names, [
            names[index] if column in apart else outputs[index] for index, column in enumerate(columns)
        ]

    def _field(self, name: str, kept_as: str, column: int, requests: list[int]) -> Field:
        question = self._chart.questions[column]
        when = self._reaches(self._chart.root, set(requests))
        offered = {_kept(question, value): label for value, label in choices(question).items()}
        return Field(name, kept_as, question, offered, "" if when == ALWAYS else self._written(when))

    def _reaches(self, node: Node, requests: set[int]) -> Condition:
        """The condition that a case at a node comes to one of some requests."""
        here = [self._requests[request].when for request in self._own[node] if request in requests]
        below = [(test, self._reaches(child, requests)) for test, child in self._ways[node]]
        if len({reaches for _, reaches in below}) == 1:
            return any_of(*here, below[0][1])
        return any_of(*here, *(all_of(test, reaches) for test, reaches in below))

    def _at_leaf(self, node: Node, value: Callable[[Node], str | float]) -> str:
        """The expression for a value of the leaf at which a case ends."""
        if not node.branches:
            return self._literal(value(node))
        *others, (_, answer) = [(test, self._at_leaf(child, value)) for test, child in self._ways[node]]
        for test, other in reversed(others):
            if other != answer:
                answer = f"{self._language.if_}({self._written(test)}, {other}, {answer})"
        return answer

    def _written(self, condition: Condition) -> str:
        return written(condition, self._atom, ("and", "or", self._language.negation))

    def _atom(self, atom: Atom) -> str:
        assert isinstance(atom, Comparison)
        question = self._chart.questions[self._requests[atom.column].column]
        value = self._reference(question, self._kept_as[atom.column])
        if not atom.relation:
            return self._language.has_value.format(value)
        return f"{value} {atom.relation} {self._literal(_kept(question, atom.values[0]))}"

    def _reference(self, question: Question, name: str) -> str:
        return (self._language.verbatim if question.column.levels else self._language.reference).format(name)

    def _literal(self, value: str | float) -> str:
        return self._language.text(value) if isinstance(value, str) else number_text(value)


def _answer_at(place: int, leaf: Node) -> str | float:
    return leaf.answers[place].value


def _shown_at(place: int, leaf: Node) -> str:
    return shown(leaf.answers[place])


def number_text(number: float) -> str:
    """Exact, and without an exponent, which XPath cannot read."""
    return np.format_float_positional(number, trim="-")


def _kept(question: Question, value: float) -> str | float:
    """What a form stores for an answer: a number, or a category with signs that logic reads replaced."""
    if question.column.levels is None:
        return value
    texts = [question.column.show(code) for code in range(len(question.column.levels) + 1)]
    return distinct([re.sub(r'["\u201c\u201d{}\\]', "_", text) for text in texts], NO_ANSWER)[int(value)]


def _spelled_out(test: Comparison, markers: list[float]) -> Condition:
    """Rewrite a comparison with only "=", "<" and the like, and make it false for `markers` of missing."""

    def among(values: list[float] | tuple[float, ...]) -> Condition:
        return any_of(*(Comparison(test.column, "=", (value,)) for value in values))

    listed = {"=": among(test.values), "!=": all_of(Comparison(test.column), negated(among(test.values)))}
    return all_of(listed.get(test.relation, test), negated(among(markers)))

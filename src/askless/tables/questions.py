"""How each feature is put to a person: from its type, and from an optional feature table."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from askless.core.errors import AsklessError, listing, warn
from askless.core.files import PathLike
from askless.core.schema import Column, Schema
from askless.tables.cells import FLAGS, PLAIN, fold, tidy, write_number
from askless.tables.encoding import encode_value
from askless.tables.names import FEATURE_HEADERS, find_fields, spellings
from askless.tables.options import DETECT, ReadOptions
from askless.tables.quantities import beyond_limit
from askless.tables.reading import read_table
from askless.tables.table import Table

MOST_BUTTONS = 11
"""A column of whole numbers with at most this many values is offered as a scale."""
_HEADERS = {
    "feature": FEATURE_HEADERS,
    "text": ("text", "question", "wording", "label", "prompt"),
    "help": ("help", "hint", "description"),
    "unit": ("unit", "units"),
    "labels": ("labels", "answers", "answer labels", "value labels", "choices"),
    "min": ("min", "minimum"),
    "max": ("max", "maximum"),
    "required": ("required",),
}


@dataclass(frozen=True)
class Question:
    column: Column
    text: str
    options: dict[float, str]
    """The answers on offer, from encoded value to label. Others are accepted too, unless `is_closed`."""
    help: str = ""
    unit: str = ""
    minimum: float = -math.inf
    maximum: float = math.inf
    is_closed: bool = False
    """Whether every answer that training had is labelled, so that there are no others."""
    is_required: bool = False

    @property
    def is_yes_or_no(self) -> bool:
        """Whether yes and no are the only answers, so that "other" need not be offered."""
        if self.column.levels is None:
            return self.column.choices == (0, 1) and len(self.options) == 2
        return sorted(FLAGS.get(fold(level), -1) for level in self.column.levels) == [0, 1]

    @classmethod
    def plain(cls, column: Column) -> "Question":
        """The question for a column of which only the type is known."""
        if column.question:
            return cls(column, column.choice, {0.0: "no", 1.0: "yes"}, is_closed=True)
        has_steps = column.whole or column.reading in ("grade", "band")
        is_scale = has_steps and len(column.choices) <= MOST_BUTTONS
        values = range(len(column.levels)) if column.levels else column.choices * is_scale
        labelled = {value for _, value in column.marks} if is_scale and not column.reading else set()
        options = {float(value): column.show(value) for value in sorted({*values, *labelled})}
        is_closed = bool(column.choices) and labelled >= set(column.choices)
        text = f"{column.wording}: {column.reading}" if column.pair and column.wording else column.wording
        return cls(column, text or column.name, options, unit=column.unit, is_closed=is_closed)

    def check(self, value: float) -> None:
        """Refuse an encoded value beyond the feature table's limits or labels."""
        if self.is_closed and value not in self.options:
            known = listing((value_text(own, self.column) for own in self.options), MOST_BUTTONS)
            raise AsklessError(f"{self.column.name!r} is {self.column.show(value)}; use one of {known}.")
        if value < self.minimum:
            raise AsklessError(f"{self.column.name!r} is {value:g}; use {self.minimum:g} or more.")
        if value > self.maximum:
            raise AsklessError(f"{self.column.name!r} is {value:g}; use {self.maximum:g} or less.")


def read_questions(
    schema: Schema, path: PathLike | None = None, options: ReadOptions = DETECT
) -> dict[str, Question]:
    """One question per feature, by name and in the schema's order."""
    questions = {column.name: Question.plain(column) for column in schema.columns}
    if path is None:
        return questions
    table = read_table(path, options, spellings(_HEADERS))
    headers = _find_headers(table)
    strangers = []
    seen = set()
    cells = {field: [tidy(text) for text in table.text(name)] for field, name in headers.items()}
    for row, name in enumerate(cells["feature"]):
        if name in schema.compounds:
            seen.add(name)
            entry = {field: texts[row] for field, texts in cells.items()}
            for part in schema.compounds[name]:
                questions[part.name] = _part_worded(questions[part.name], entry)
            continue
        try:
            index = schema.find(name, "The feature table")
        except AsklessError:
            strangers.append(name)
            continue
        if index is None:
            continue
        name = schema.names[index]
        entry = {field: texts[row] for field, texts in cells.items()}
        try:
            if name in seen:
                raise AsklessError(f"{name!r} is listed twice; keep one row.")
            questions[name] = _worded(questions[name], entry, table)
        except AsklessError as error:
            raise AsklessError(f"{table.source}, row {table.row_numbers[row]}: {error}") from None
        seen.add(name)
    if not seen:
        raise AsklessError(f"{table.source} names none of the features, which are {listing(schema.names)}.")
    if strangers:
        warn(f"{table.source} names {listing(strangers)}, which the model does not have. Check the spelling.")
    return questions


def _find_headers(table: Table) -> dict[str, str]:
    """Map each field of a feature table to its column, preferring the earliest spelling in `_HEADERS`."""
    headers = {}
    for field, columns in find_fields(table.names, _HEADERS).items():
        by_words = {words: name for name, words in columns.items()}
        headers[field] = by_words[min(by_words, key=_HEADERS[field].index)]
    if "feature" not in headers or len(headers) == 1:
        raise AsklessError(
            f"{table.source} has the columns {listing(table.names)}. A feature table needs 'feature', and "
            f"one or more of {listing(list(_HEADERS)[1:])}."
        )
    return headers


def _worded(question: Question, entry: dict[str, str], table: Table) -> Question:
    """Apply a row of the feature table, `entry`, to a question: its text, labels, unit and limits."""
    column = question.column
    limits = {"min": -math.inf, "max": math.inf}
    for field in limits:
        if text := entry.get(field):
            number = table.notation.number(text)
            if number is None or column.levels is not None:
                raise AsklessError(f"{field} is {text!r}; a limit is a number, for a numeric feature.")
            limits[field] = number
    if limits["min"] > limits["max"]:
        raise AsklessError("min is above max; swap them.")
    labels = _labels(entry.get("labels", ""), column)
    options = sorted((question.options | labels).items())
    seen = column.choices or question.options
    if column.levels:  # categories come in the order of their labels
        options = list((labels | question.options | labels).items())
    return replace(
        question,
        text=entry.get("text") or question.text,
        options={value: label for value, label in options if limits["min"] <= value <= limits["max"]},
        help=entry.get("help", ""),
        is_required=_is_required(entry),
        unit=entry.get("unit") or question.unit,
        minimum=limits["min"],
        maximum=limits["max"],
        is_closed=question.is_closed or (bool(seen) and labels.keys() >= set(seen)),
    )


def _part_worded(question: Question, entry: dict[str, str]) -> Question:
    """Apply the feature table's row for a whole question to one of its tick boxes, or to half of its pair."""
    column = replace(question.column, wording=entry.get("text") or question.column.wording)
    text = Question.plain(column).text if column.pair else question.text
    return replace(
        question, column=column, text=text, help=entry.get("help", ""), is_required=_is_required(entry)
    )


def requiring(questions: dict[str, Question], names: Iterable[str]) -> dict[str, Question]:
    return questions | {name: replace(questions[name], is_required=True) for name in names}


def _is_required(entry: dict[str, str]) -> bool:
    text = entry.get("required", "")
    if (flag := (FLAGS | {"": 0, "0": 0, "1": 1}).get(fold(text))) is None:
        raise AsklessError(f"required is {text!r}; write yes or no.")
    return bool(flag)


def _labels(text: str, column: Column) -> dict[float, str]:
    """Read answer labels such as "1=Disagree;5=Agree" into a mapping from encoded value to label."""
    labels: dict[float, str] = {}
    for pair in filter(str.strip, text.split(";")):
        # A category may itself hold an equals sign, as "<=50K" does.
        matching_levels = [level for level in column.levels or () if pair.strip().startswith(level + "=")]
        value = max(matching_levels, key=len, default=pair.partition("=")[0].strip())
        label = pair.strip()[len(value) :].strip().removeprefix("=").strip()
        if not label:
            raise AsklessError(f"the label {pair.strip()!r} needs a value, as in 1=Disagree;5=Agree.")
        code = encode_value(value, column)
        if column.pools_rare and code == len(column.levels or ()):
            continue
        if math.isnan(code) or (column.levels is not None and code == len(column.levels)):
            known = listing(column.levels) if column.levels else "a number"
            raise AsklessError(f"{value!r} is no value of {column.name!r}; use {known}.")
        if code in labels or fold(label) in map(fold, labels.values()):
            raise AsklessError(f"the labels of {column.name!r} repeat {pair.strip()!r}; keep one.")
        labels[code] = label
    return labels


def value_text(value: float, column: Column) -> str:
    """An encoded value as text that reads back as exactly that value."""
    return write_number(float(value)) if column.levels is None else column.show(value)


def cell_for(value: float, column: Column, typed: str | None = None) -> str:
    """A value as a table of past cases would hold it, so that a fit reads it as the first fit did.

    A result beyond a limit stays as it was `typed`, since nobody measured the number that stands for it.
    """
    if column.levels is not None or column.question:
        return value_text(value, column)
    if typed is not None and beyond_limit(typed, PLAIN) == value:
        return tidy(typed)
    shown = column.show(value)
    is_marked = value in dict(column.marks).values()
    if is_marked and (column.reading or beyond_limit(shown, PLAIN) is not None):
        return shown
    return f"{value_text(value, column)} {'' if column.pair else column.unit}".rstrip()


def usual_range(column: Column) -> str:
    """The range of a column in training, as a text such as "<0.01 to 530" for messages."""
    marked = {value: text for text, value in column.marks if beyond_limit(text, PLAIN) is not None}
    return " to ".join(marked.get(end, f"{end:g}") for end in (column.low, column.high))

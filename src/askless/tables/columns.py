"""Decide what each column of a training table is."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, option, warn, worded
from askless.core.schema import Column, Schema
from askless.tables import categories, tick_boxes
from askless.tables.cells import PLAIN, fold, read_number
from askless.tables.names import name_words
from askless.tables.ordered import beyond_limit, in_answer_order, read_results
from askless.tables.table import NotANumberError, Table

MOST_LEVELS = 250
"""Rarer categories share the "other" code."""
MOST_CHOICES = 12
"""A column with no more distinct numbers than this may be a scale or a set of codes."""

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[-+]\d\d(?::?\d\d)?)?"
_DAY = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d)|(?:19|20)\d\d-[01]\d"
    rf"|\d\d?[-. ]*{_MONTH}[-, ]*\d{{2,4}}|{_MONTH}[- ](?:\d\d?,? )?\d{{2,4}}"
)
_DATE = re.compile(rf"(?:{_DAY})(?:[t, ]+{_TIME})?|{_TIME}")
_QUANTITY = re.compile(
    r"[<>~≤≥]?=? ?[-+]?\d[\d.,]* ?(?:[^\W\d]|[°/%+])[^\d]{0,11}|[<>~≤≥]=? ?[-+]?[\d.,]+|-?inf(?:inity)?"
)
_DATE_NAME = re.compile(r"^date(?: |$)|(?<!to )\b(?:date|datetime|timestamp|dob|birthdate)$")
_ID_NAME = re.compile(
    r"(?:^| )(?:id|pid|uid|uuid|guid|mrn|identifier)(?:$| |num|no)|(?:patient|record|user|case)id$"
)
_RECORD_NAME = re.compile(
    r"^(?:id|pid|mrn|identifier)$|\b(?:record|patient|subject|participant|respondent|person|user|case|"
    r"customer|client|pat|pt|subj|usubj) ?(?:id|no|nr|number)$"
)
_SERIAL_NAME = re.compile(
    r"(?:^| )(?:no|nr|number|index|key|code|ref|row|record|patient|subject|case|unnamed \d+)$"
)
_RESPONSE_IDS = ("ResponseId", "Collector ID")
_BOOKKEEPING = re.compile(
    r"status|progress|duration in seconds|finished|location (?:latitude|longitude)|distribution channel|"
    r"user language|collector id|ip ?address"
)
"""The columns that Qualtrics and SurveyMonkey add, which no respondent can be asked."""


def infer_schema(
    table: Table,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    keep: Iterable[str] = (),
    tick_all: Iterable[str] = (),
) -> Schema:
    """Type every column, and set aside those that cannot be features, unless an option names them."""
    as_categories = {table.find(name, option("categorical")) for name in categorical}
    as_numbers = {table.find(name, option("numeric")) for name in numeric}
    kept = {table.find(name, option("keep")) for name in keep} | as_categories | as_numbers
    if both := sorted(as_categories & as_numbers):
        raise AsklessError(
            f"{listing(both)} cannot be in both {option('categorical')} and {option('numeric')}. Choose one."
        )
    as_lists = {table.find(name, option("tick_all")) for name in tick_all}
    boxes = tick_boxes.of_columns(table.drop(kept))
    columns, set_aside = list[Column](), {}
    for name in table.names:
        if name in boxes:
            found: Column | str = boxes[name]
        elif name in as_numbers:
            found = _ordered(table, name, keep=True) or _numeric(table, name, table.numbers(name), keep=True)
        elif name in as_lists or name not in kept:
            if listed := tick_boxes.of_lists(table, name, is_named=name in as_lists):
                columns += listed
                continue
            found = _infer(table, name, keep=False)
        else:
            found = _infer(table, name, keep=True, is_category=name in as_categories)
        if isinstance(found, str):
            set_aside[name] = found
            continue
        columns.append(replace(found, wording=table.wording.get(name, "")))
        if found.levels is not None:
            categories.merge_spellings(categories.count_words(table, name), f"Column {name!r}")
    return Schema(tuple(columns), set_aside)


def describe(schema: Schema) -> list[tuple[str, str]]:
    """Say how each column was read."""

    def reading(column: Column) -> str:
        if column.question:
            return "a tick box"
        if column.reading == "grade":
            return f"grades from {column.show(column.low)} to {column.show(column.high)}"
        if column.levels is not None:
            return f"{len(column.levels)} categories: {listing(column.levels, most=4)}"
        ends = (column.show(float(f"{end:.6g}")) for end in (column.low, column.high))
        return f"{column.reading or 'whole ' * column.whole + 'numbers'} from {' to '.join(ends)}"

    features = [(column.name, reading(column)) for column in schema.columns]
    return features + [(name, f"set aside: {reason}") for name, reason in schema.set_aside.items()]


def _infer(table: Table, name: str, keep: bool, is_category: bool = False) -> Column | str:
    """A feature, or the reason why the column is none."""
    if not keep and _is_repeated_identifier(table, name):
        return "identifier"
    if not keep and _BOOKKEEPING.fullmatch(name_words(name)) and any(map(table.has, _RESPONSE_IDS)):
        return "written by the survey tool"
    if is_category or name in table.categorical:
        return _categorical(name, _count_categories(table, name), keep)
    if ordered := _ordered(table, name, keep):
        return ordered
    try:
        numbers = table.numbers(name, flags=False)
    except NotANumberError:
        return _with_text(table, name, keep)
    if np.isnan(numbers).all() and len(counts := _count_categories(table, name)) > 1:
        return _categorical(name, counts, keep)
    found = _numeric(table, name, numbers, keep)
    is_count = isinstance(found, Column) and found.whole and found.low == 1
    if is_count and (nones := [word for word in table.words(name)[0] if fold(word) in ("none", "nil")]):
        warn(f"Column {name!r} has {nones[0]!r}, which counts as missing. If it means zero, write 0.")
    if found != "identifier" and categories.holds_codes(table, name):
        warn(
            f"Column {name!r} has values that differ only by a leading or trailing zero, so it was read as "
            f"codes. If they are amounts, use {option('numeric')}."
        )
        return _categorical(name, _count_categories(table, name), keep)
    return found


def _is_repeated_identifier(table: Table, name: str) -> bool:
    """A few values under such a name, as in "site id", are categories."""
    words = name_words(name)
    fewest = 10 if _RECORD_NAME.search(words) else 50 if _ID_NAME.search(words) else None
    return fewest is not None and len(table.words(name)[0]) >= fewest


def _ordered(table: Table, name: str, keep: bool) -> Column | str | None:
    """A column of grades, durations or results beyond a limit; None if it is no such column."""
    if table.plain_numbers(name) is not None:
        return None
    words, codes = table.words(name)
    if (results := read_results(words, table.notation)) is None:
        return None
    found = _numeric(table, name, results.values[codes], keep)
    return found if isinstance(found, str) else replace(found, reading=results.reading, marks=results.marks)


def _numeric(table: Table, name: str, numbers: Floats, keep: bool) -> Column | str:
    present = numbers[~np.isnan(numbers)]
    distinct = np.unique(present)
    whole = bool(len(distinct) and (distinct == distinct.round()).all())
    if not keep:
        if len(distinct) < 2:
            return "constant" if len(distinct) else "empty"
        if _DATE_NAME.search(name_words(name)) and distinct[0] > 3000:  # serial days, 20240131 or an epoch
            return "date"
        if table.named and whole and _is_serial(name, present, distinct):
            return "identifier"
    if not len(distinct):
        return Column(name)
    marks = tuple((label, code) for code, label in table.labels.get(name, {}).items())
    return _spanning(Column(name, marks=marks), distinct)


def _spanning(column: Column, distinct: Floats) -> Column:
    choices = tuple(distinct.tolist()) if len(distinct) <= MOST_CHOICES else ()
    whole = bool((distinct == distinct.round()).all())
    return replace(column, low=float(distinct[0]), high=float(distinct[-1]), whole=whole, choices=choices)


def with_missing(
    schema: Schema, values: Floats, markers: Mapping[str, Iterable[str]]
) -> tuple[Schema, Floats]:
    """A schema and its encoded rows, once these further markers of some numeric columns mean missing."""
    columns, values = list(schema.columns), values.copy() if markers else values
    for name, texts in markers.items():
        index = schema.names.index(name)
        column, cells = columns[index], values[:, index]
        missing = tuple(sorted({*column.missing, *map(PLAIN.key, texts)}))
        numbers = [number for number in map(PLAIN.number, missing) if number is not None]
        cells[np.isin(cells, numbers)] = np.nan
        marks = tuple(mark for mark in column.marks if mark[1] not in numbers)
        columns[index] = replace(column, missing=missing, marks=marks)
        if len(distinct := np.unique(cells[~np.isnan(cells)])):
            columns[index] = _spanning(columns[index], distinct)
    return replace(schema, columns=tuple(columns)), values


def _is_serial(name: str, present: Floats, distinct: Floats) -> bool:
    """Whether whole numbers label the rows. Being distinct is not enough: so are incomes."""
    count, words = len(present), name_words(name)
    if _ID_NAME.search(words):
        return len(distinct) > count / 2 or len(distinct) > MOST_LEVELS
    if len(distinct) < count:
        return False
    is_counter = count >= 10 and bool((np.diff(present) == 1).all())
    is_shuffled_counter = count >= 50 and distinct[-1] - distinct[0] < 2 * count
    return is_counter or bool(is_shuffled_counter) or bool(_SERIAL_NAME.search(words))


def _count_categories(table: Table, name: str) -> Counter[str]:
    return categories.merge_spellings(categories.count_words(table, name))


def _categorical(name: str, counts: Counter[str], keep: bool) -> Column | str:
    if len(counts) < 2 and not keep:
        return "constant" if counts else "empty"
    commonest = sorted(counts, key=lambda text: (-counts[text], text))[:MOST_LEVELS]
    return Column(name, in_answer_order(categories.in_order(commonest)))


def _with_text(table: Table, name: str, keep: bool) -> Column | str:
    counts = _count_categories(table, name)
    reason = None if keep else _unusable(name, counts)
    if reason != "date" and not (reason and _ID_NAME.search(name_words(name))):
        _check_for_numbers(table, name, counts, mostly_distinct=reason is not None)
    return reason or _categorical(name, counts, keep)


def _check_for_numbers(table: Table, name: str, counts: Counter[str], mostly_distinct: bool) -> None:
    """Do not let a measurement pass for categories because of "failed" or "12 mg"."""
    words, codes = table.words(name)
    read = [read_number(word, table.notation, flags=False) for word in words]
    values = np.array(read, dtype=float)
    is_number, is_stray = ~np.isnan(values), np.array([number is None for number in read])
    is_quantity = is_stray & [bool(_QUANTITY.fullmatch(fold(word))) for word in words]
    is_doubtful = is_stray & [table.notation.is_doubtful(word) for word in words]
    numbers, strays = is_number[codes].sum(), is_stray[codes].sum()
    if is_doubtful.any() and (is_number | is_doubtful)[codes].sum() > counts.total() / 2:
        raise table.not_a_number(name, int(is_doubtful[codes].argmax()))
    if mostly_distinct and (is_stray & ~is_quantity).sum() > max(20, is_number.sum() / 10):
        return  # ticket numbers, some with letters
    mostly_numbers = numbers > strays or (is_number.sum() > MOST_CHOICES and is_stray.sum() <= 3)
    is_whole = (values == values.round())[is_number].all()
    is_scale = is_whole and len(counts) <= min(MOST_CHOICES, counts.total() / 3)
    is_scale = is_scale or categories.holds_codes(table, name)
    with_units = (is_number | is_quantity)[codes].sum() > 0.9 * counts.total()
    is_odd = is_stray & [beyond_limit(word, table.notation) is None for word in words]
    row = int((is_odd if is_odd.any() else is_stray)[codes].argmax())
    if (mostly_numbers and not is_scale) or (with_units and (len(counts) > MOST_CHOICES or mostly_distinct)):
        remedy = worded("with --categorical or --drop", "in categorical=, or leave it out of X")
        raise table.not_a_number(name, row, f"; or name the column {remedy}")
    if mostly_numbers:
        warn(
            f"{table.cite(name, row)} among numbers, so the column was read as categories. "
            f"Confirm that with {option('categorical')}, or correct the cell, "
            f"or {worded('name it with --missing', 'leave it empty')}."
        )


def _unusable(name: str, counts: Counter[str]) -> str | None:
    """Why a column of texts cannot be categories, if it cannot."""
    total = counts.total()
    if sum(count for text, count in counts.items() if _DATE.fullmatch(fold(text))) > 0.8 * total:
        return "date"
    words_per_text = sum(len(text.split()) for text in counts) / max(1, len(counts))
    all_distinct = len(counts) == total and (total >= 8 or _ID_NAME.search(name_words(name)))
    mostly_distinct = len(counts) > max(20, total / 2)
    if all_distinct or mostly_distinct or (words_per_text >= 6 and len(counts) > MOST_LEVELS):
        return "free text" if words_per_text >= 3 else "identifier"
    return "identifier" if len(counts) > MOST_LEVELS and _ID_NAME.search(name_words(name)) else None

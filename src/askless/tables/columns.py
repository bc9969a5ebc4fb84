"""Decide what each column of a training table is."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, option, warn, worded
from askless.core.schema import Column, Schema
from askless.tables import categories, survey_tools, tick_boxes
from askless.tables.cells import MISSING, PLAIN, fold, read_number, real_categories
from askless.tables.names import name_words
from askless.tables.numeric_texts import MOST_CHOICES, find_readings, read_ordered
from askless.tables.quantities import beyond_limit, read_quantity, singular
from askless.tables.ratings import NO_ANSWER, in_answer_order, rating_codes
from askless.tables.table import NotANumberError, Table

MOST_LEVELS = 250
"""A column keeps this many of its commonest categories. The rarer ones share the code for "other"."""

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
"""A number with a unit or a limit, such as "12 mg" or "<5", or a spelling of infinity."""
_DATE_NAME = re.compile(r"^date(?: |$)|(?<!to )\b(?:date|datetime|timestamp|dob|birthdate)$")
_ID_NAME = re.compile(
    r"(?:^| )(?:id|pid|uid|uuid|guid|mrn|identifier)(?:$| |num|no)|(?:patient|record|user|case)id$"
)
_RECORD_NAME = re.compile(
    r"^(?:id|pid|mrn|identifier)$|\b(?:record|patient|subject|participant|respondent|person|user|case|"
    r"customer|client|pat|pt|subj|usubj) ?(?:id|no|nr|number)$"
)
"""A column name that clearly identifies a person or a record, such as "patient id" or "case no"."""
_SERIAL_NAME = re.compile(
    r"(?:^| )(?:no|nr|number|index|key|code|ref|row|record|patient|subject|case|unnamed \d+)$"
)
"""A column name that suggests an identifier only if all of the column's values differ."""
_POSTCODE_NAME = re.compile(r"\b(?:zip|zipcode|postcode|postal|plz|fips)\b")
_KINDS = {"grade": "grades", "band": "bands", "worded": "answers", "hours": "hours", "year": "years"}
_PADDED = re.compile(r"\0 *0[0-9]{2}")
"""A cell such as 00501, in a column whose cells are joined by NUL characters."""


def infer_schema(
    table: Table,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    keep: Iterable[str] = (),
    tick_all: Iterable[str] = (),
    dropped: Collection[str] = (),
) -> Schema:
    """Type every column, and set aside those that cannot be features, unless an option names them."""
    boxes = tick_boxes.of_columns(
        table.drop(name for name in (*keep, *categorical, *numeric) if table.has(name))
    )
    questions = {fold(box.question) for box in boxes.values()}

    def named(names: Iterable[str], setting: str) -> set[str]:
        return {table.find(name, option(setting)) for name in names if fold(name) not in questions}

    as_categories = named(categorical, "categorical")
    as_numbers = named(numeric, "numeric")
    as_lists = named(tick_all, "tick_all")
    kept = named(keep, "keep") | as_categories | as_numbers
    if both := sorted(as_categories & as_numbers):
        raise AsklessError(
            f"{listing(both)} cannot be in both {option('categorical')} and {option('numeric')}. Choose one."
        )
    of_the_tool = survey_tools.tool_columns(table) - kept - as_lists

    def read(name: str) -> list[Column] | str:
        """The features in a column, or the reason why there are none."""
        if name in boxes:
            return [boxes[name]]
        if fold(name) in questions:
            return "its boxes say the same"
        if name in of_the_tool:
            return "identifier" if _is_repeated_identifier(table, name) else survey_tools.REASON
        if name in as_categories or (name in table.categorical and name not in as_numbers | as_lists):
            is_identifier = name not in kept and _is_repeated_identifier(table, name)
            return "identifier" if is_identifier else _categorical(table, name, name in kept)
        if name in as_lists:
            return tick_boxes.of_lists(table, name, is_named=True) or "empty"
        if name not in kept and _is_repeated_identifier(table, name):
            return "identifier"
        if found := _with_texts_as_numbers(table, name, name in kept):
            return found
        if name in as_numbers:
            return _dates(table, name) or _numeric(table, name, table.numbers(name), keep=True)
        return tick_boxes.of_lists(table, name, is_named=False) or _infer(table, name, name in kept)

    columns = list[Column]()
    set_aside = {}
    for name in (name for name in table.names if name not in dropped):
        if isinstance(found := read(name), str):
            set_aside[name] = found
            continue
        columns += [replace(column, wording=table.wording.get(name, "")) for column in found]
        if found[0].levels is not None:
            categories.merge_spellings(categories.count_words(table, name), f"Column {name!r}")
    return Schema(tuple(columns), set_aside)


def with_ratings(schema: Schema, items: Iterable[str], lowest: float | None) -> Schema:
    """Read the items of one scale as numbers, if their answers are the words of a rating."""
    worded_items = [
        column for column in schema.columns if column.levels and fold(column.name) in map(fold, items)
    ]
    answers = {fold(level): level for column in worded_items for level in column.levels or ()}
    if (codes := rating_codes(answers)) is None:
        return schema
    shift = 0 if lowest is None else lowest - min(codes.values())
    marks = tuple((answers.get(word, word), code + float(shift)) for word, code in codes.items())
    others = {word for word in answers if NO_ANSWER.fullmatch(word)}

    def as_rating(column: Column) -> Column:
        missing = tuple(sorted({*column.missing, *others}))
        rating = replace(column, levels=None, reading="worded", marks=marks, missing=missing)
        return _spanning(rating, np.unique([code for _, code in marks]))

    return replace(schema, columns=tuple(as_rating(c) if c in worded_items else c for c in schema.columns))


def describe(schema: Schema) -> list[tuple[str, str]]:
    """Say how each column was read."""

    def reading(column: Column) -> str:
        if column.question:
            return "a tick box"
        if column.levels is not None:
            return f"{len(column.levels)} categories: {listing(column.levels, most=4)}"
        ends = (column.show(float(f"{end:.6g}")) for end in (column.low, column.high))
        kind = _KINDS.get(column.reading) or "whole " * column.whole + "numbers"
        return f"{kind} from {' to '.join(ends)}" + f", in {column.unit}" * bool(column.unit)

    features = [(column.name, reading(column)) for column in schema.columns]
    return features + [(name, f"set aside: {reason}") for name, reason in schema.set_aside.items()]


def _infer(table: Table, name: str, keep: bool) -> list[Column] | str:
    """The features in a column that may hold numbers or categories, or the reason to set it aside."""
    try:
        numbers = table.numbers(name, flags=False)
    except NotANumberError:
        return _with_text(table, name, keep)
    if np.isnan(numbers).all() and len(_count_categories(table, name)) > 1:
        return _categorical(table, name, keep)
    if _are_postcodes(table, name):
        reason = None if keep else _unusable(name, _count_categories(table, name))
        return reason or _categorical(table, name, keep)
    found = _numeric(table, name, numbers, keep)
    if found != "identifier" and categories.holds_codes(table, name):
        warn(
            f"Column {name!r} has values that differ only by a leading or trailing zero, so it was read as "
            f"codes. If they are amounts, use {option('numeric')}."
        )
        return _categorical(table, name, keep)
    if not isinstance(found, str) and found[0].whole and found[0].low == 1 and found[0].high > 2:
        # Among counts that start at 1, "none" is the zero that they lack.
        nones = tuple((word, 0.0) for word in table.words(name)[0] if fold(word) in ("none", "nil"))
        return _read_as(table, name, [Column(name, marks=nones)], keep) if nones else found
    return found


def _are_postcodes(table: Table, name: str) -> bool:
    """Digits of one length, of which some start with a zero, are labels: 00501 is not 501."""
    if not table.matches(name, _PADDED):
        return False
    texts = [text for text in map(fold, table.words(name)[0]) if text not in MISSING]
    lengths = set(map(len, texts))
    is_named_so = bool(_POSTCODE_NAME.search(name_words(name)))
    return all(map(str.isdecimal, texts)) and (is_named_so or (len(lengths) == 1 and min(lengths) >= 5))


def has_identifying_name(name: str) -> bool:
    words = name_words(name)
    return bool(_RECORD_NAME.search(words) or _ID_NAME.search(words))


def _is_repeated_identifier(table: Table, name: str) -> bool:
    """Whether a column has an identifier's name and many distinct values, which may repeat.

    A few values under such a name, as in "site id", are categories.
    """
    fewest = 10 if _RECORD_NAME.search(name_words(name)) else 50
    return has_identifying_name(name) and len(table.words(name)[0]) >= fewest


def _with_texts_as_numbers(table: Table, name: str, keep: bool) -> list[Column] | str | None:
    """Read a column as numeric if all its texts stand for numbers, as "<5" does. Else return None."""
    if table.plain_numbers(name) is not None:
        return None
    words, codes = table.words(name)
    gaps = MISSING - (real_categories(words) & {"-", "--"})
    pairs = zip(words, np.bincount(codes).tolist(), strict=True)
    counts = Counter({word: count for word, count in pairs if fold(word) not in gaps})
    if all(table.notation.number(word) is not None for word in counts):
        return None
    columns = find_readings(name, counts, table.notation)
    return _read_as(table, name, columns, keep) if columns else None


def holds_dates(table: Table, name: str) -> bool:
    return table.plain_numbers(name) is None and _unusable(name, _count_categories(table, name)) == "date"


def _dates(table: Table, name: str) -> list[Column] | str | None:
    """Read a column of dates as years. Return None if it does not hold dates."""
    return (
        _read_as(table, name, [Column(name, reading="year")], keep=True) if holds_dates(table, name) else None
    )


def _read_as(table: Table, name: str, columns: list[Column], keep: bool) -> list[Column] | str:
    """Read a column's cells as each feature in `columns`, and fill in the ranges of those features.

    Return the reason instead if the column must be set aside.
    """
    words, codes = table.words(name)
    spanned = []
    for column in columns:
        values = [read_ordered(word, replace(column, high=np.inf), table.notation) for word in words]
        if None in values:
            raise table.not_a_number(name, int(np.argmax(codes == values.index(None))))
        found = _numeric(table, name, np.array(values, dtype=float)[codes], keep)
        if isinstance(found, str):
            return found
        (span,) = found
        spanned.append(replace(column, low=span.low, high=span.high, whole=span.whole, choices=span.choices))
    return spanned


def _numeric(table: Table, name: str, numbers: Floats, keep: bool) -> list[Column] | str:
    """The numeric feature for a column or, unless `keep` is set, a reason to set the column aside."""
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
        return [Column(name)]
    marks = tuple((label, code) for code, label in table.labels.get(name, {}).items())
    return [_spanning(Column(name, marks=marks), distinct)]


def _spanning(column: Column, distinct: Floats) -> Column:
    """The column with its range and choices set from its sorted, distinct values."""
    choices = tuple(distinct.tolist()) if len(distinct) <= MOST_CHOICES else ()
    whole = bool((distinct == distinct.round()).all())
    return replace(column, low=float(distinct[0]), high=float(distinct[-1]), whole=whole, choices=choices)


def with_missing(
    schema: Schema, values: Floats, markers: Mapping[str, Iterable[str]]
) -> tuple[Schema, Floats]:
    """Update a schema and its encoded rows so that `markers`, such as {"age": ["999"]}, mean missing."""
    columns = list(schema.columns)
    values = values.copy() if markers else values
    for name, texts in markers.items():
        index = schema.names.index(name)
        column = columns[index]
        cells = values[:, index]
        missing = tuple(sorted({*column.missing, *map(PLAIN.key, texts)}))
        numbers = [number for number in map(PLAIN.number, missing) if number is not None]
        cells[np.isin(cells, numbers)] = np.nan
        marks = tuple(mark for mark in column.marks if mark[1] not in numbers)
        columns[index] = replace(column, missing=missing, marks=marks)
        if len(distinct := np.unique(cells[~np.isnan(cells)])):
            columns[index] = _spanning(columns[index], distinct)
    return replace(schema, columns=tuple(columns)), values


def _is_serial(name: str, present: Floats, distinct: Floats) -> bool:
    """Whether a column of whole numbers only labels the rows.

    Distinct values are not enough evidence, since incomes are distinct too.
    """
    count = len(present)
    words = name_words(name)
    if _ID_NAME.search(words):
        return len(distinct) > count / 2 or len(distinct) > MOST_LEVELS
    if len(distinct) < count:
        return False
    is_counter = count >= 10 and bool((np.diff(present) == 1).all())
    is_shuffled_counter = count >= 50 and distinct[-1] - distinct[0] < 2 * count
    return is_counter or bool(is_shuffled_counter) or bool(_SERIAL_NAME.search(words))


def _count_categories(table: Table, name: str) -> Counter[str]:
    return categories.merge_spellings(categories.count_words(table, name))


def _categorical(table: Table, name: str, keep: bool) -> list[Column] | str:
    counts = _count_categories(table, name)
    if len(counts) < 2 and not keep:
        return "constant" if counts else "empty"
    commonest = sorted(counts, key=lambda text: (-counts[text], text))[:MOST_LEVELS]
    return [Column(name, in_answer_order(categories.in_order(commonest)))]


def _with_text(table: Table, name: str, keep: bool) -> list[Column] | str:
    """Type a column that holds some text, after checking that it is not a mistyped measurement."""
    counts = _count_categories(table, name)
    if keep and len(counts) > MOST_CHOICES and (dates := _dates(table, name)):
        return dates
    reason = None if keep else _unusable(name, counts)
    if reason != "date" and not (reason and _ID_NAME.search(name_words(name))):
        _check_units(table, name)
        _check_for_numbers(table, name, counts, mostly_distinct=reason is not None)
    return reason or _categorical(table, name, keep)


def _check_units(table: Table, name: str) -> None:
    """Refuse a measurement in mixed units. A few texts such as "6 months" and "2 years" are categories."""
    words, codes = table.words(name)
    quantities = [read_quantity(word, table.notation) for word in words]
    units = [singular(quantity.unit or quantity.flag) if quantity else "" for quantity in quantities]
    in_use = Counter(filter(None, units))
    if len(in_use) not in (2, 3) or in_use.total() <= max(MOST_CHOICES, len(words) / 2):
        return
    (usual, _), (other, _) = in_use.most_common(2)
    raise AsklessError(
        f"{table.cite(name, int(np.argmax(codes == units.index(other))))}, but other cells are like "
        f"{words[units.index(usual)]!r}. Convert them to one unit, "
        f"or name the column in {option('categorical')}."
    )


def _check_for_numbers(table: Table, name: str, counts: Counter[str], mostly_distinct: bool) -> None:
    """Do not let a measurement pass for categories because of "failed" or a lone "12 mg"."""
    words, codes = table.words(name)
    read = [read_number(word, table.notation, flags=False) for word in words]
    values = np.array(read, dtype=float)
    is_number = ~np.isnan(values)
    is_stray = np.array([number is None for number in read])
    is_quantity = is_stray & [bool(_QUANTITY.fullmatch(fold(word))) for word in words]
    is_ambiguous = is_stray & [table.notation.is_ambiguous(word) for word in words]
    number_rows = is_number[codes].sum()
    stray_rows = is_stray[codes].sum()
    if is_ambiguous.any() and (is_number | is_ambiguous)[codes].sum() > counts.total() / 2:
        raise table.not_a_number(name, int(is_ambiguous[codes].argmax()))
    if mostly_distinct and (is_stray & ~is_quantity).sum() > max(20, is_number.sum() / 10):
        return  # ticket numbers, some with letters
    mostly_numbers = number_rows > stray_rows or (is_number.sum() > MOST_CHOICES and is_stray.sum() <= 3)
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

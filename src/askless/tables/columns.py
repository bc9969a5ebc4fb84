"""Decide what each column of a training table is, and turn its cells into a model's numbers."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, option, suggest, warn, worded
from askless.core.schema import Column, Schema
from askless.tables import categories
from askless.tables.categories import MISSING_CODE, UNSEEN_CODE, matcher
from askless.tables.cells import LARGEST, PLAIN, cell_text, fold, read_number
from askless.tables.names import name_words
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
_SERIAL_NAME = re.compile(
    r"(?:^| )(?:no|nr|number|index|key|code|ref|row|record|patient|subject|case|unnamed \d+)$"
)
_STRIP = 64
"""Columns are copied into rows this many at a time, which is kind to the cache."""


def infer_schema(
    table: Table, categorical: Iterable[str] = (), numeric: Iterable[str] = (), keep: Iterable[str] = ()
) -> Schema:
    """Type every column, and set aside those that cannot be features, unless an option names them."""
    as_categories = {table.find(name, option("categorical")) for name in categorical}
    as_numbers = {table.find(name, option("numeric")) for name in numeric}
    kept = {table.find(name, option("keep")) for name in keep} | as_categories | as_numbers
    if both := sorted(as_categories & as_numbers):
        raise AsklessError(
            f"{listing(both)} cannot be in both {option('categorical')} and {option('numeric')}. Choose one."
        )
    columns, set_aside = [], {}
    for name in table.names:
        if name in as_numbers:
            found = _numeric(table, name, table.numbers(name), keep=True)
        elif name in as_categories or name in table.categorical:
            found = _categorical(name, _count_categories(table, name), name in kept)
        else:
            found = _infer(table, name, name in kept)
        if isinstance(found, str):
            set_aside[name] = found
        else:
            columns.append(found)
            if found.levels is not None:
                categories.merge_spellings(categories.count_words(table, name), f"Column {name!r}")
    return Schema(tuple(columns), set_aside)


def describe(schema: Schema) -> list[tuple[str, str]]:
    """Say how each column was read."""

    def reading(column: Column) -> str:
        if column.levels is not None:
            return f"{len(column.levels)} categories: {listing(column.levels, most=4)}"
        return f"{'whole numbers' if column.whole else 'numbers'} from {column.low:.6g} to {column.high:.6g}"

    features = [(column.name, reading(column)) for column in schema.columns]
    return features + [(name, f"set aside: {reason}") for name, reason in schema.set_aside.items()]


def _infer(table: Table, name: str, keep: bool) -> Column | str:
    """A feature, or the reason why the column is none."""
    try:
        numbers = table.numbers(name, flags=False)
    except NotANumberError:
        return _with_text(table, name, keep)
    if np.isnan(numbers).all() and len(counts := _count_categories(table, name)) > 1:
        return _categorical(name, counts, keep)
    found = _numeric(table, name, numbers, keep)
    if found != "identifier" and categories.holds_codes(table, name):
        warn(
            f"Column {name!r} has values that differ only by a leading or trailing zero, so it was read as "
            f"codes. If they are amounts, use {option('numeric')}."
        )
        return _categorical(name, _count_categories(table, name), keep)
    return found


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
    choices = tuple(distinct.tolist()) if len(distinct) <= MOST_CHOICES else ()
    return Column(name, None, float(distinct[0]), float(distinct[-1]), whole, choices)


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
    return Column(name, categories.in_order(commonest))


def _with_text(table: Table, name: str, keep: bool) -> Column | str:
    counts = _count_categories(table, name)
    reason = None if keep else _unusable(name, counts)
    if reason != "date" and not (reason and _ID_NAME.search(name_words(name))):
        _check_for_numbers(table, name, counts, mostly_distinct=reason is not None)
    return reason or _categorical(name, counts, keep)


def _check_for_numbers(table: Table, name: str, counts: Counter[str], mostly_distinct: bool) -> None:
    """Do not let a measurement pass for categories because of "<5" or "12 mg"."""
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
    with_units = (is_number | is_quantity)[codes].sum() > 0.9 * counts.total()
    row = int(is_stray[codes].argmax())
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


@dataclass(frozen=True, eq=False)
class Encoded:
    values: Floats
    """Shape (rows, features); NaN where missing."""
    unseen: dict[str, dict[str, int]]
    """Per column, how often each category occurred that is not among its levels."""


def encode(table: Table, schema: Schema, absent_ok: bool = False) -> Encoded:
    """Encode the schema's columns. With `absent_ok`, a column that the table lacks is all missing."""
    names = _find_columns(table, schema, absent_ok)
    found = [(name, column) for name, column in zip(names, schema.columns, strict=True) if name]
    stored = [f"{name}={marker}" for name, column in found for marker in column.missing]
    table = replace(table, missing=(*table.missing, *stored))
    values = np.empty((len(table), len(names)))
    unseen: dict[str, dict[str, int]] = {}

    def column_values(name: str | None, column: Column) -> Floats:
        if name is None:
            return np.full(len(table), np.nan)
        if column.levels is None:
            return _encode_numbers(table, name, column)
        codes, strangers = _encode_categories(table, name, column.levels)
        if strangers:
            unseen[column.name] = strangers
        return codes

    for start in range(0, len(names), _STRIP):
        strip = slice(start, start + _STRIP)
        values[:, strip] = np.array(list(map(column_values, names[strip], schema.columns[strip]))).T
    return Encoded(values, unseen)


def encode_value(value: object, column: Column) -> float:
    """Encode one Python or JSON value as `encode` would. Missing is NaN."""
    if isinstance(value, dict | list | tuple | set) or np.ndim(value):  # type: ignore[arg-type]
        raise AsklessError(f"{column.name!r} takes one number or text, not a {type(value).__name__}.")
    if isinstance(value, int) and abs(value) > LARGEST:
        raise AsklessError(f"The value of {column.name!r} is too large.")
    text = cell_text(value)
    if column.missing and PLAIN.key(text) in column.missing:
        return math.nan
    if column.levels is not None:
        return _level(matcher(column.levels).code(PLAIN.spell(text)), column.levels)
    is_float = isinstance(value, float | np.floating)
    number = float(value) if is_float else read_number(text, PLAIN, _takes_flags(column))  # type: ignore[arg-type]
    if number is None or abs(number) > LARGEST:
        advice = "write it without the comma" if PLAIN.is_doubtful(text) else "use a finite number"
        raise AsklessError(f"{column.name!r} is {text[:60]!r}; {advice}.")
    if "%" in text and _wants_points(number, column):
        raise AsklessError(f"{column.name!r} is {text[:60]!r}; {_without_percent(column)}")
    return number + 0.0


def _find_columns(table: Table, schema: Schema, absent_ok: bool) -> list[str | None]:
    """The table's column for each feature."""
    if not table.named:
        return _match_by_position(table, schema)
    if _had_no_names(schema) and len(table.names) == _width(schema) and not any(map(table.has, schema.names)):
        warn(
            f"The model was fitted without column names, so the columns of {table.source} are taken in order."
        )
        return _match_by_position(table, schema)
    return _match_by_name(table, schema, absent_ok)


def _width(schema: Schema) -> int:
    return len(schema.columns) + len(schema.set_aside)


def _had_no_names(schema: Schema) -> bool:
    stand_ins = [f"x{index}" for index in range(_width(schema))]
    return tuple(name for name in stand_ins if name not in schema.set_aside) == schema.names


def _match_by_name(table: Table, schema: Schema, absent_ok: bool) -> list[str | None]:
    claimed = {*schema.names, *schema.set_aside}
    found = [table.find(name, "The model") if table.has(name) else None for name in schema.names]
    # Where a model has both "t" and "T", a file's "t" is only the first.
    names = [
        None if name in claimed and name != own else name
        for name, own in zip(found, schema.names, strict=True)
    ]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise AsklessError(
            f"Column {twice[0]!r} of {table.source} fits two features. Spell it as in training."
        )
    absent = [own for name, own in zip(names, schema.names, strict=True) if name is None]
    spare = sorted(set(table.names) - set(names) - claimed)
    if absent and not absent_ok:
        hint = suggest(absent[0], spare)
        raise AsklessError(
            f"{table.source} has no column {listing(absent)}, which the model was fitted with.{hint} "
            "Add or rename it; its cells may be empty."
        )
    folded = {fold(name): name for name in absent}
    for name in spare:
        if near := difflib.get_close_matches(fold(name), folded, n=1, cutoff=0.8):
            warn(f"Column {name!r} of {table.source} is ignored. If it is {folded[near[0]]!r}, rename it.")
    return names


def _match_by_position(table: Table, schema: Schema) -> list[str | None]:
    """An array holds all the columns of a training array, or just the features of a named training table."""
    had_names = not _had_no_names(schema)
    width = len(schema.columns) if had_names else _width(schema)
    if len(table.names) == width:
        return [*table.names] if had_names else [table.names[int(name[1:])] for name in schema.names]
    raise AsklessError(
        f"{table.source} has {len(table.names)} features, but the model is expecting {width} features as "
        "input. Pass the columns of the training data, in their order or as a data frame with names."
    )


def _encode_numbers(table: Table, name: str, column: Column) -> Floats:
    numbers = table.numbers(name, _takes_flags(column))
    if table.contains(name, "%"):
        for row, text in enumerate(table.text(name)):
            if "%" in text and _wants_points(float(numbers[row]), column):
                raise AsklessError(f"{table.cite(name, row)}; {_without_percent(column)}")
    return numbers


def _takes_flags(column: Column) -> bool:
    return column.low >= 0 and column.high <= 1


def _wants_points(fraction: float, column: Column) -> bool:
    """Whether the column was trained on the likes of 45, so that 45% must not be read as 0.45."""
    return column.high > 2 and (fraction < column.low or (column.whole and not fraction.is_integer()))


def _without_percent(column: Column) -> str:
    return f"training had numbers from {column.low:g} to {column.high:g}, so write it without the % sign."


def _encode_categories(table: Table, name: str, levels: tuple[str, ...]) -> tuple[Floats, dict[str, int]]:
    words, rows = table.words(name)
    texts = [table.notation.spell(word) for word in words]
    codes = list(map(matcher(levels).code, texts))
    strangers: Counter[str] = Counter()
    for text, code, count in zip(texts, codes, np.bincount(rows).tolist(), strict=True):
        if code == UNSEEN_CODE:
            strangers[text] += count
    return np.array([_level(code, levels) for code in codes])[rows], dict(strangers)


def _level(code: int, levels: tuple[str, ...]) -> float:
    return math.nan if code == MISSING_CODE else float(len(levels) if code == UNSEEN_CODE else code)


def read_rows(table: Table, schema: Schema) -> Floats:
    """Encode a table, and report the categories that training never saw."""
    encoded = encode(table, schema)
    for name, counts in encoded.unseen.items():
        warn(
            f"Column {name!r} of {table.source} has {sum(counts.values())} cells with a category that "
            f"training never saw ({listing(counts, 3)}). They count as one category, 'other'."
        )
    return encoded.values

"""Turn cells into the numbers that a model works on."""

import difflib
import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, suggest, warn
from askless.core.schema import Column, Schema
from askless.tables.categories import MISSING_CODE, UNSEEN_CODE, matcher
from askless.tables.cells import LARGEST, PLAIN, fold
from askless.tables.frames import cell_text
from askless.tables.table import Table, read_number

_STRIP = 64
"""Columns are copied into rows this many at a time, which is kind to the cache."""


@dataclass(frozen=True, eq=False)
class Encoded:
    values: Floats
    """Shape (rows, features); NaN where missing."""
    unseen: dict[str, dict[str, int]]
    """Per column, how often each category occurred that is not among its levels."""


def encode(table: Table, schema: Schema, absent_ok: bool = False) -> Encoded:
    """Encode the schema's columns. With `absent_ok`, a column that the table lacks is all missing."""
    names = _match(table, schema, absent_ok)
    stored = (
        f"{name}={text}" for name, c in zip(names, schema.columns, strict=True) for text in c.missing if name
    )
    table = replace(table, missing=(*table.missing, *stored))
    values = np.empty((len(table), len(names)))
    unseen: dict[str, dict[str, int]] = {}

    def column_values(name: str | None, column: Column) -> Floats:
        if name is None:
            return np.full(len(table), np.nan)
        if column.levels is None:
            return _numbers(table, name, column)
        codes, strangers = _categories(table, name, column.levels)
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


def _match(table: Table, schema: Schema, absent_ok: bool) -> list[str | None]:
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
    width = _width(schema) if _had_no_names(schema) else len(schema.columns)
    if len(table.names) == width:
        return (
            [table.names[int(name[1:])] for name in schema.names] if _had_no_names(schema) else [*table.names]
        )
    raise AsklessError(
        f"{table.source} has {len(table.names)} features, but the model is expecting {width} features as "
        "input. Pass the columns of the training data, in their order or as a data frame with names."
    )


def _numbers(table: Table, name: str, column: Column) -> Floats:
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


def _categories(table: Table, name: str, levels: tuple[str, ...]) -> tuple[Floats, dict[str, int]]:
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

"""Turn the cells of a table, or one live value, into a model's numbers."""

import difflib
import math
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, suggest, warn
from askless.core.schema import Column, Schema
from askless.tables.categories import MISSING_CODE, UNSEEN_CODE, matcher
from askless.tables.cells import LARGEST, PLAIN, Notation, cell_text, fold
from askless.tables.names import name_key
from askless.tables.numeric_texts import read_ordered
from askless.tables.quantities import read_quantity
from askless.tables.single_precision import as_decimal, as_decimals
from askless.tables.table import Table
from askless.tables.tick_boxes import read_box, unknown_choices

_STRIP = 64
"""Columns are copied into rows this many at a time, which is kind to the cache."""


@dataclass(frozen=True, eq=False)
class Encoded:
    values: Floats
    """Shape (rows, features); NaN where missing."""
    unseen: dict[str, dict[str, int]] = field(default_factory=dict)
    """Per column, how often each category occurred that is not among its levels."""
    unreadable: dict[tuple[int, int], str] = field(default_factory=dict)
    """By row and feature, why a cell could not be read."""


def encode(table: Table, schema: Schema, is_open: bool = False) -> Encoded:
    """Encode the schema's columns.

    In a table of open cases a column may be absent, an empty tick box is not asked yet, and a cell that
    cannot be read is noted rather than refused.
    """
    names = find_columns(table, schema, absent_ok=is_open)
    found = [(name, column) for name, column in zip(names, schema.columns, strict=True) if name]
    table = table.with_markers({name: column.missing for name, column in found})
    encoded = Encoded(np.empty((len(table), len(names))))

    def column_values(index: int) -> Floats:
        name = names[index]
        column = schema.columns[index]
        if name is None:
            return np.full(len(table), np.nan)
        column = (
            _as_found(column, has_own_column=name_key(name) == name_key(column.name))
            if table.named
            else column
        )
        is_plain = column.levels is None and not column.question and not column.pair
        numbers = table.plain_numbers(name) if is_plain else None
        if numbers is not None and not (np.abs(numbers) > LARGEST).any():
            return numbers + 0.0  # -0.0 must hash as 0.0 does
        words, codes = table.words(name)
        values, faults = _encode_words(words, column, table.notation, is_open)
        if strangers := _strangers(words, values, column, schema, table.notation):
            counts = np.bincount(codes)
            unseen = Counter[str]()
            for word, text in strangers:
                unseen[text] += int(counts[word])
            encoded.unseen[column.source] = dict(unseen)
        for row in np.flatnonzero(np.isin(codes, list(faults))).tolist():
            if not is_open:
                raise AsklessError(f"{table.cite(name, row)}{faults[codes[row]]}")
            encoded.unreadable[row, index] = f"{table.cite(name, row)}{faults[codes[row]]}"
        return values[codes]

    for start in range(0, len(names), _STRIP):
        strip = range(len(names))[start : start + _STRIP]
        encoded.values[:, start : start + _STRIP] = np.array(list(map(column_values, strip))).T
    if is_open:
        _untick_the_rest(encoded.values, schema)
    return encoded


def _as_found(column: Column, has_own_column: bool) -> Column:
    """Adapt how a feature is read to the layout of the table at hand.

    A tick box, or one number of a pair such as 128/84, may have its own column, as in a log, or may share a
    cell with the other parts.
    """
    if not has_own_column:
        return replace(column, reading="choice") if column.question else column
    if column.pair:
        return replace(column, pair="", reading="")
    return replace(column, reading="flag") if column.reading == "choice" else column


def _encode_words(
    words: list[str], column: Column, notation: Notation, is_open: bool
) -> tuple[Floats, dict[int, str]]:
    """The value of each word and, by index, the end of an error message for each word that cannot be read."""
    if column.levels is not None:
        codes = np.array([matcher(column.levels).code(notation.spell(word)) for word in words], dtype=int)
        return np.select(
            [codes == MISSING_CODE, codes == UNSEEN_CODE], [np.nan, len(column.levels)], codes
        ), {}
    values = np.full(len(words), np.nan)
    faults = {}
    for index, word in enumerate(words):
        if column.question:
            number = np.nan if is_open and not word.strip() else read_box(word, column)
        else:
            number = read_ordered(word, column, notation)
        if number is None:
            faults[index] = _complaint(word, column, notation)
        elif abs(number) > LARGEST:
            faults[index] = ", which is infinity or too large. Correct it, or leave it empty."
        elif "%" in word and _wants_points(number, column):
            usual = f"{column.low:g} to {column.high:g}"
            faults[index] = f"; training had numbers from {usual}, so write it without the % sign."
        else:
            values[index] = number + 0.0
    return as_decimals(values), faults


def _complaint(word: str, column: Column, notation: Notation) -> str:
    """The end of an error message about a word that cannot be read, with advice to suit the column."""
    if column.question:
        return ". Write yes or no."
    if column.pair:
        return ". Write two numbers with a stroke between them, such as 128/84."
    if column.unit and read_quantity(word, notation):
        return f", but training had it in {column.unit}. Convert it."
    return notation.complaint(word)


def _strangers(
    words: list[str], values: Floats, column: Column, schema: Schema, notation: Notation
) -> list[tuple[int, str]]:
    """The categories and ticked choices that training never saw, each as (index of the word, text)."""
    if column.levels is not None:
        return [(k, notation.spell(words[k])) for k in np.flatnonzero(values == len(column.levels)).tolist()]
    if column.reading != "choice":
        return []
    boxes = schema.boxes[column.question]
    return [(k, text) for k, word in enumerate(words) for text in unknown_choices(word, boxes)]


def _untick_the_rest(values: Floats, schema: Schema) -> None:
    """Once one box of a question has an answer, its empty boxes were left unticked."""
    for boxes in schema.boxes.values():
        own = [schema.names.index(box.name) for box in boxes]
        cells = values[:, own]
        values[:, own] = np.where(np.isnan(cells).all(axis=1, keepdims=True), np.nan, np.nan_to_num(cells))


def _wants_points(fraction: float, column: Column) -> bool:
    """Whether the column was trained on percentage points such as 45, so that 45% must not become 0.45."""
    return column.high > 2 and (fraction < column.low or (column.whole and not fraction.is_integer()))


def encode_value(value: object, column: Column) -> float:
    """Encode one Python or JSON value as `encode` would. Missing is NaN."""
    if isinstance(value, dict | list | tuple | set) or np.ndim(value):  # type: ignore[arg-type]
        raise AsklessError(f"{column.name!r} takes one number or text, not a {type(value).__name__}.")
    if isinstance(value, int) and abs(value) > LARGEST:
        raise AsklessError(f"The value of {column.name!r} is too large.")
    text = cell_text(value if column.levels is None else as_decimal(value))
    if column.missing and PLAIN.key(text) in column.missing:
        return math.nan
    values, faults = _encode_words([text], _as_found(column, has_own_column=True), PLAIN, is_open=True)
    if faults:
        advice = "write it without the comma" if PLAIN.is_ambiguous(text) else "use a number"
        advice += f" in {column.unit}" * bool(column.unit)
        ending = faults[0] if "%" in faults[0] or column.question else f"; {advice}."
        raise AsklessError(f"{column.name!r} is {text[:60]!r}{ending}")
    return float(values[0])


def find_columns(table: Table, schema: Schema, absent_ok: bool) -> list[str | None]:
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
    """The number of columns in the training table, including those that were set aside."""
    return len(schema.sources) + len(schema.set_aside)


def _had_no_names(schema: Schema) -> bool:
    """Whether the model was fitted on a plain array, whose columns are called x0, x1, ..."""
    stand_ins = [f"x{index}" for index in range(_width(schema))]
    return tuple(name for name in stand_ins if name not in schema.set_aside) == schema.sources


def _match_by_name(table: Table, schema: Schema, absent_ok: bool) -> list[str | None]:
    def heading(column: Column) -> str:
        return next(filter(table.has, (column.name, column.purchase)), column.source)

    wanted = list(map(heading, schema.columns))
    claimed = {*wanted, *schema.set_aside}
    found = [table.find(name, "The model") if table.has(name) else None for name in wanted]
    # Where a model has both "t" and "T", a file's "t" is only the first.
    names = [
        None if name in claimed and name != wanted_name else name
        for name, wanted_name in zip(found, wanted, strict=True)
    ]
    by_source = dict(zip(wanted, names, strict=True))
    if twice := [name for name, count in Counter(by_source.values()).items() if name and count > 1]:
        raise AsklessError(
            f"Column {twice[0]!r} of {table.source} fits two features. Spell it as in training."
        )
    absent = [wanted_name for wanted_name, name in by_source.items() if name is None]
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
    width = len(schema.sources) if had_names else _width(schema)
    if len(table.names) == width:
        places = {name: k if had_names else int(name[1:]) for k, name in enumerate(schema.sources)}
        return [table.names[places[column.source]] for column in schema.columns]
    raise AsklessError(
        f"{table.source} has {len(table.names)} features, but the model is expecting {width} features as "
        "input. Pass the columns of the training data, in their order or as a data frame with names."
    )


def read_rows(table: Table, schema: Schema) -> Floats:
    """Encode a table, and report the categories that training never saw."""
    encoded = encode(table, schema)
    for name, counts in encoded.unseen.items():
        warn(
            f"Column {name!r} of {table.source} has {sum(counts.values())} cells with a category that "
            f"training never saw, or only once ({listing(counts, 3)}). They count as one category, 'other'."
        )
    return encoded.values

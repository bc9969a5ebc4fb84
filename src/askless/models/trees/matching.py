"""Match an imported model's features, categories and classes with those of a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, suggest, warn
from askless.core.schema import Column, Schema, fold_name
from askless.tables.names import Lookup


def match_columns(
    names: Sequence[str] | None, count: int, used: Sequence[int], schema: Schema, order: Sequence[str] | None
) -> dict[int, int]:
    """Return the column of each used feature. Without `names`, features follow the table's `order`."""
    if names is None:
        names = next((n for n in (order, schema.names) if n is not None and len(n) == count), None)
    if names is None:
        raise AsklessError(
            f"The model has no feature names, so its {count} features are matched by position, but the table "
            f"has {len(schema.names)} feature columns. Give exactly the model's columns, in its order."
        )
    known = [*schema.names, *schema.set_aside]
    # LightGBM writes the spaces of a name as underscores.
    lookup = Lookup(known, (str, fold_name, lambda name: fold_name(name.replace("_", " "))))
    found = list(map(lookup.find, names))
    if absent := [names[feature] for feature in used if found[feature] is None]:
        raise AsklessError(
            f"The model splits on {listing(absent)}, which the table does not have."
            f"{suggest(absent[0], known)} Give the model's own columns, under the same names."
        )
    columns = {feature: column for feature in used if (column := found[feature]) is not None}
    for column, claims in Counter(columns.values()).items():
        if column >= len(schema.names):
            raise AsklessError(
                f"The model splits on {known[column]!r}, which was set aside "
                f"({schema.set_aside[known[column]]}). Keep it as a feature, on rows where it varies."
            )
        if claims > 1:
            rivals = listing(names[feature] for feature in used if columns[feature] == column)
            raise AsklessError(
                f"The model's features {rivals} all match the column {known[column]!r}; rename it."
            )
    return columns


@dataclass(frozen=True, eq=False)
class Recoding:
    """What the model receives for each of a column's encoded values, and for any other."""

    known: Floats
    received: Floats
    other: float = np.nan

    def __call__(self, values: Floats) -> Floats:
        lookup = dict(zip(self.known.tolist(), self.received.tolist(), strict=True))
        return np.where(
            np.isnan(values), np.nan, [lookup.get(value, self.other) for value in values.tolist()]
        )


def match_values(column: Column, categories: Sequence[object] | None, cells: Floats) -> Recoding | None:
    """Recode a column for a feature with these `categories`, or None if the model takes it as it is."""
    if categories is None:
        if column.levels is None:
            return None
        numbers = np.array([_number(level) for level in column.levels])
        if np.isnan(numbers).any():
            words = listing(level for level in column.levels if np.isnan(_number(level)))
            raise AsklessError(
                f"The model takes {column.name!r} as numbers or category codes, but the column holds "
                f"{words}. Encode the column as it was for training."
            )
        return Recoding(np.arange(len(numbers), dtype=float), numbers)
    if column.levels is None:
        known = np.array([_number(name) for name in categories])
        recoding = Recoding(known[~np.isnan(known)], np.flatnonzero(~np.isnan(known)).astype(float))
        seen = np.unique(cells[~np.isnan(cells)])
        _report(column, categories, [column.show(v) for v in np.setdiff1d(seen, known)], len(seen))
        return recoding
    codes = match_labels(column.levels, categories)
    strangers = [level for level, code in zip(column.levels, codes, strict=True) if code is None]
    _report(column, categories, strangers, len(codes))
    if lost := [name for code, name in enumerate(categories) if code not in codes]:
        warn(
            f"The model knows the categories {listing(lost)} of {column.name!r}, but the table has none of "
            "them, so they will count as missing. Fit on rows that include them."
        )
    return Recoding(np.arange(len(codes), dtype=float), np.array(codes, dtype=float))


def check_codes(name: str, received: Floats, highest_split: float) -> None:
    """Refuse numbers that look like the categories of a feature whose model knows only their codes."""
    held = np.unique(received[~np.isnan(received)])
    if len(held) and (held[0] != 0 or held[-1] > max(len(held) - 1, highest_split)):
        raise AsklessError(
            f"The model stores no names for the categories of {name!r}, as XGBoost before 3.1 does not, and "
            f"the column holds {listing(f'{value:g}' for value in held)}, which are not codes from 0. "
            "Write each category's position, or in Python give the pandas category of training."
        )


def with_categories(column: Column, categories: Sequence[object] | None) -> Column:
    """Add to a categorical column the model's categories that it lacks, so that later cases can have them."""
    if column.levels is None or categories is None:
        return column
    codes = set(match_labels(column.levels, categories))
    if codes <= {None}:  # nothing matches, which `match_values` refuses
        return column
    taken = set(map(fold_name, column.levels))
    lacking = {fold_name(str(name)): str(name) for code, name in enumerate(categories) if code not in codes}
    return replace(column, levels=(*column.levels, *(n for key, n in lacking.items() if key not in taken)))


def _report(column: Column, categories: Sequence[object], strangers: Sequence[str], count: int) -> None:
    """Warn of the values that the model does not know, or refuse the column if all `count` are such."""
    if strangers and len(strangers) == count:
        raise AsklessError(
            f"The model knows {column.name!r} as the categories {listing(categories)}, but the column holds "
            f"{listing(strangers)}. Write the column as it was for training."
        )
    if strangers:
        warn(f"The model has never seen {listing(strangers)} in {column.name!r}, and reads them as missing.")


def match_classes(own: Sequence[object] | None, count: int, classes: Sequence[object]) -> list[int]:
    """Return the model's output for each of the table's classes."""
    if len(classes) != count:
        named = f" ({listing(own)})" if own else ""
        raise AsklessError(
            f"The model has {count} classes{named}, but the target has {len(classes)} ({listing(classes)}). "
            "Give the target that the model was trained on, with rows of every class."
        )
    labels = own or range(count)
    found = match_labels(classes, labels)
    if set(found) == set(range(count)):
        return [output for output in found if output is not None]
    if list(labels) != list(range(count)):
        raise AsklessError(
            f"The model's classes are {listing(labels)}, but the target's are {listing(classes)}. "
            "Write the target as it was for training."
        )
    numbers = [_number(name) for name in classes]
    order = np.argsort([str(name) for name in classes] if np.isnan(numbers).any() else numbers)
    warn(
        f"The model only numbers its classes from 0, so askless takes them to be "
        f"{listing(classes[index] for index in order)}, in sorted order. "
        "If not, write the target as its numbers."
    )
    return [int(output) for output in np.argsort(order)]


def match_labels(wanted: Sequence[object], known: Sequence[object]) -> list[int | None]:
    """Categories and classes match as written, then whatever their case and spacing, then as numbers."""
    return list(map(Lookup(known, (str, fold_name, _number)).find, wanted))


def _number(name: object) -> float:
    """Read a label as a number, with false and true as 0 and 1. Return NaN if it is none."""
    text = fold_name(str(name))
    try:
        return float({"false": "0", "true": "1"}.get(text, text))
    except ValueError:
        return np.nan

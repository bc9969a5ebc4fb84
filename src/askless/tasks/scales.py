"""Questionnaire scales: scores that are sums of items, some of them reversed.

The user's scoring key says which items belong to each scale, and with which sign.
"""

import os
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError, listing, option, warn
from askless.core.schema import Schema
from askless.tables.cells import fold, tidy, write_number
from askless.tables.names import FEATURE_HEADERS, find_fields, spellings
from askless.tables.options import ReadOptions
from askless.tables.reading import read_table
from askless.tables.table import Table, as_table
from askless.tasks.answer_range import answer_range
from askless.tasks.metrics import counted

_HEADERS = {
    "scale": ("scale", "trait", "factor", "subscale", "score"),
    "item": FEATURE_HEADERS,
    "sign": ("sign", "key", "keyed", "direction"),
}
_END_HEADERS = {"low": ("low", "lowest", "min", "minimum"), "high": ("high", "highest", "max", "maximum")}
_SIGNS = dict.fromkeys(("1", "+1", "+"), 1) | dict.fromkeys(("-1", "-", "r", "reversed"), -1)


class Item(NamedTuple):
    """One item of a scale. Its sign is 1, or -1 if it is reversed."""

    sign: int
    ends: tuple[float, float] | None = None
    """The lowest and the highest answer, if the key states them."""


class Key(dict[str, dict[str, Item]]):
    """By name, the items of each scale."""

    def items_with_ends(self) -> list[str]:
        return [name for items in self.values() for name, item in items.items() if item.ends]


@dataclass(frozen=True, eq=False)
class Scale:
    """The columns that one scale adds up, and their signs.

    A reversed item counts as `mirror` less its answer. For answers from 1 to 5, `mirror` is 6.
    """

    columns: Ints
    signs: Ints
    mirror: float

    @classmethod
    def of(cls, name: str, items: dict[str, Item], schema: Schema, values: Floats) -> "Scale":
        """Build a scale from its key. The cells that `stray_answers` finds must be missing in `values`."""
        columns = _columns_of(name, items, schema)
        offered = np.append(values[:, columns], _labelled(columns, schema))
        usual = float(np.nanmin(offered) + np.nanmax(offered))
        mirrors = {sum(item.ends) if item.ends else usual for item in items.values() if item.sign < 0}
        if len(mirrors) > 1:
            raise AsklessError(
                f"The reversed items of the scale {name!r} differ in their ranges. Give them one low and one "
                "high, or reverse them in the table."
            )
        return cls(columns, np.array([item.sign for item in items.values()]), min(mirrors, default=usual))

    @property
    def description(self) -> str:
        if (self.signs < 0).any():
            return f"a scale; reversed is {self.mirror:g} less the answer"
        return "a scale"

    @property
    def offset(self) -> float:
        return self.mirror * np.count_nonzero(self.signs < 0)

    def scores(self, values: Floats) -> Floats:
        """Each row's score. A skipped item counts as the mean of the others; over half skipped gives NaN."""
        keyed = values[:, self.columns] * self.signs + self.mirror * (self.signs < 0)
        answered = np.count_nonzero(~np.isnan(keyed), axis=1)
        shares = np.where(2 * answered >= len(self.signs), answered / len(self.signs), np.nan)
        return np.asarray(np.nansum(keyed, axis=1) / shares)


def _columns_of(scale: str, items: dict[str, Item], schema: Schema) -> Ints:
    found = {item: schema.find(item, f"The scale {scale!r}") for item in items}
    columns = [k for k in found.values() if k is not None and schema.columns[k].levels is None]
    if odd := [item for item, column in found.items() if column not in columns]:
        raise AsklessError(
            f"The scale {scale!r} adds up {listing(odd)}, which must be features that hold numbers. "
            f"Write the answers as numbers, or use {option('keep')} if they were set aside."
        )
    return np.array(columns)


def _labelled(columns: Ints, schema: Schema) -> Floats:
    """The answers that the file has labels for, even if nobody gave them."""
    return np.array([code for column in columns for _, code in schema.columns[column].marks])


def stray_answers(key: Key, schema: Schema, values: Floats) -> dict[str, set[str]]:
    """By item, the numbers of its scale that lie outside the range of answers, and so count as missing."""
    strays = defaultdict[str, set[str]](set)
    for name, items in key.items():
        columns = _columns_of(name, items, schema)
        cells = values[:, columns]
        labelled = _labelled(columns, schema)
        ends = [item.ends for item in items.values()]
        if None in ends:
            found = answer_range(cells, np.array([item.sign for item in items.values()]), labelled)
            ends = [own or found for own in ends]
        lows, highs = np.array(ends).T
        is_stray = (cells < lows) | (cells > highs)
        if 2 * is_stray.sum() > np.count_nonzero(~np.isnan(cells)):
            raise AsklessError(
                f"Most answers of the scale {name!r} lie outside {lows.min():g} to {highs.max():g}. "
                "Give its low and high in the key."
            )
        numbers = np.union1d(cells[is_stray], labelled)
        for column, low, high in zip(columns, lows, highs, strict=True):
            outside = numbers[(numbers < low) | (numbers > high)]
            strays[schema.names[column]].update(map(write_number, outside.tolist()))
        if is_stray.any():
            shown = listing(map(write_number, np.unique(cells[is_stray]).tolist()))
            warn(
                f"The scale {name!r} runs from {lows.min():g} to {highs.max():g}, so {shown} counts as no "
                f"answer, in {counted(int(is_stray.sum()), 'cell')}. The key can state another low and high."
            )
    return strays


def read_key(key: Any, options: ReadOptions) -> Key:
    """Read a scoring key from a path, a data frame, or a mapping such as {scale: {item: sign}}."""
    if isinstance(key, Key):
        return key
    if isinstance(key, dict) and all(isinstance(own, dict) for own in key.values()):
        key = [
            {"scale": name, "item": item, "sign": sign} for name in key for item, sign in key[name].items()
        ]
    is_path = isinstance(key, str | os.PathLike)
    headers = _HEADERS | _END_HEADERS
    table = read_table(key, options, spellings(headers)) if is_path else as_table(key, "The key")
    fields = {field: next(iter(own)) for field, own in find_fields(table.names, headers).items()}
    if absent := [field for field in _HEADERS if field not in fields]:
        raise AsklessError(
            f"{table.source} has no column {listing(absent)}. A key has the header scale,item,sign."
        )
    scales = Key()
    ends = _read_ends(table, fields)
    spelled: dict[str, str] = {}
    for row, (scale, item, sign) in enumerate(zip(*(table.text(fields[f]) for f in _HEADERS), strict=True)):
        own = scales.setdefault(spelled.setdefault(fold(scale), tidy(scale)), {})
        if not tidy(scale) or not tidy(item) or fold(item) in map(fold, own):
            raise AsklessError(
                f"{table.cite(fields['item'], row)}. Give each row a scale, and an item new to it."
            )
        if (word := table.notation.key(sign).lstrip("'")) not in _SIGNS:
            raise AsklessError(f"{table.cite(fields['sign'], row)}; use 1, or -1 for a reversed item.")
        own[tidy(item)] = Item(_SIGNS[word], ends[row])
    return Key({name: _sharing_a_range(items) for name, items in scales.items()})


def _read_ends(table: Table, fields: dict[str, str]) -> list[tuple[float, float] | None]:
    """Per row of a key, the lowest and the highest answer if it states them."""
    lows, highs = (
        table.numbers(fields[end], flags=False) if end in fields else np.full(len(table), np.nan)
        for end in _END_HEADERS
    )
    is_stated = ~np.isnan(lows) | ~np.isnan(highs)
    if (is_wrong := is_stated & ~(lows < highs)).any():
        raise AsklessError(
            f"{table.cite(fields['item'], int(is_wrong.argmax()))}. Give it both a low and a greater high, "
            "or neither."
        )
    return [(low, high) if low < high else None for low, high in zip(lows, highs, strict=True)]


def _sharing_a_range(items: dict[str, Item]) -> dict[str, Item]:
    """If a scale's items state only one range, apply it to all of them."""
    stated = {item.ends for item in items.values() if item.ends}
    return {name: Item(item.sign, *stated) for name, item in items.items()} if len(stated) == 1 else items

"""Scores that are sums of items, as a key defines them."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError, listing, option, warn, worded
from askless.core.schema import Schema
from askless.tables.cells import fold, tidy
from askless.tables.names import FEATURE_HEADERS, find_fields, spellings
from askless.tables.options import ReadOptions
from askless.tables.reading import read_table
from askless.tables.table import as_table

_HEADERS = {
    "scale": ("scale", "trait", "factor", "subscale", "score"),
    "item": FEATURE_HEADERS,
    "sign": ("sign", "key", "keyed", "direction"),
}
_SIGNS = dict.fromkeys(("1", "+1", "+"), 1) | dict.fromkeys(("-1", "-", "r", "reversed"), -1)


@dataclass(frozen=True, eq=False)
class Scale:
    """A reversed item counts as the lowest plus the highest answer of the scale, less its own."""

    columns: Ints
    signs: Ints
    mirror: float

    @classmethod
    def of(cls, name: str, signs: dict[str, int], schema: Schema, values: Floats) -> "Scale":
        found = {item: schema.find(item, f"The scale {name!r}") for item in signs}
        columns = [k for k in found.values() if k is not None and schema.columns[k].levels is None]
        if odd := [item for item, column in found.items() if column not in columns]:
            raise AsklessError(
                f"The scale {name!r} adds up {listing(odd)}, which must be features that hold numbers. "
                f"Write the answers as numbers, or use {option('keep')} if they were set aside."
            )
        answers, counts = np.unique(values[:, columns][~np.isnan(values[:, columns])], return_counts=True)
        for end, inner in ((0, 1), (-1, -2)) if 2 < len(answers) < 15 else ():
            is_apart = abs(answers[end] - answers[inner]) > 1.5 * np.median(np.diff(answers))
            if is_apart or (answers[end] <= 0 and counts[end] < counts[inner] / 20):
                remedy = worded(f"name it with --missing {answers[end]:g}", "make it NaN")
                warn(f"The scale {name!r} counts {answers[end]:g} as an answer. If it means none, {remedy}.")
        offered = [*answers, *(code for column in columns for _, code in schema.columns[column].marks)]
        return cls(np.array(columns), np.array(list(signs.values())), float(min(offered) + max(offered)))

    @property
    def description(self) -> str:
        return "a scale" + f"; reversed is {self.mirror:g} less the answer" * bool((self.signs < 0).any())

    @property
    def offset(self) -> float:
        return self.mirror * np.count_nonzero(self.signs < 0)

    def scores(self, values: Floats) -> Floats:
        """A skipped item counts as the mean of the others. With over half skipped there is no score."""
        keyed = values[:, self.columns] * self.signs + self.mirror * (self.signs < 0)
        answered = np.count_nonzero(~np.isnan(keyed), axis=1)
        shares = np.where(2 * answered >= len(self.signs), answered / len(self.signs), np.nan)
        return np.asarray(np.nansum(keyed, axis=1) / shares)


def read_key(key: Any, options: ReadOptions) -> dict[str, dict[str, int]]:
    """Per scale, the sign of each item. `key` is a path, a data frame, or a mapping of that same form."""
    if isinstance(key, dict) and all(isinstance(own, dict) for own in key.values()):
        key = [
            {"scale": name, "item": item, "sign": sign} for name in key for item, sign in key[name].items()
        ]
    is_path = isinstance(key, str | os.PathLike)
    table = read_table(key, options, spellings(_HEADERS)) if is_path else as_table(key, "The key")
    fields = {field: next(iter(own)) for field, own in find_fields(table.names, _HEADERS).items()}
    if absent := [field for field in _HEADERS if field not in fields]:
        raise AsklessError(
            f"{table.source} has no column {listing(absent)}. A key has the header scale,item,sign."
        )
    scales: dict[str, dict[str, int]] = {}
    spelled: dict[str, str] = {}
    for row, (scale, item, sign) in enumerate(zip(*(table.text(fields[f]) for f in _HEADERS), strict=True)):
        own = scales.setdefault(spelled.setdefault(fold(scale), tidy(scale)), {})
        if not tidy(scale) or not tidy(item) or fold(item) in map(fold, own):
            raise AsklessError(
                f"{table.cite(fields['item'], row)}. Give each row a scale, and an item new to it."
            )
        if (word := table.notation.key(sign).lstrip("'")) not in _SIGNS:
            raise AsklessError(f"{table.cite(fields['sign'], row)}; use 1, or -1 for a reversed item.")
        own[tidy(item)] = _SIGNS[word]
    return scales

"""Read a price list from a file, a data frame or plain Python values."""

import difflib
import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from askless.core.errors import AsklessError, listing, warn
from askless.core.prices import Price
from askless.tables.categories import matcher, merge_spellings
from askless.tables.cells import FLAGS, MISSING, fold, real_categories, tidy
from askless.tables.frames import is_frame
from askless.tables.options import DETECT, ReadOptions
from askless.tables.reading import read_table
from askless.tables.table import Table, as_table, name_key

_HEADERS = {
    "feature": (
        "feature",
        "features",
        "feature name",
        "name",
        "column",
        "variable",
        "test",
        "item",
        "question",
    ),
    "cost": ("cost", "costs", "price", "prices", "unit cost", "unit price", "fee", "amount"),
    "group": ("group", "groups", "cost group", "fee group", "group name"),
    "cost_in_group": ("cost in group", "price in group", "group cost", "group price", "discounted cost"),
    "columns": ("columns", "reveals", "panel columns", "includes"),
    "requires": ("requires", "prerequisite", "prerequisites", "depends on", "needs", "only if"),
    "mandatory": ("mandatory", "compulsory", "always"),
    "forbidden": ("forbidden", "banned", "prohibited", "excluded", "never"),
}
_FIELD_OF = {spelling: field for field, spellings in _HEADERS.items() for spelling in spellings}
_REMARKS = re.compile(
    r"notes?|comments?|remarks?|description|label|text|source|units?|currency|id|unnamed \d+"
)
_TICKS = FLAGS | dict.fromkeys(("1", "x", "✓", "✔"), 1.0) | {"0": 0.0}


def as_prices(costs: Any, names: Sequence[str], options: ReadOptions = DETECT) -> tuple[Price, ...] | None:
    """Read prices from a path, a frame, a mapping, `Price` objects, or numbers in the order of `names`."""
    if costs is None:
        return None
    if isinstance(costs, str | os.PathLike):
        # A feature called "total" must not be taken for a sum.
        expected = [*_FIELD_OF, *(name for name in names if "total" in fold(name) or fold(name) == "sum")]
        return _from_table(read_table(costs, options.for_prices(), expected), names)
    if is_frame(costs):
        is_indexed = hasattr(costs, "reset_index") and costs.index.inferred_type == "string"
        frame = (
            costs.rename_axis(costs.index.name or "name").reset_index(allow_duplicates=True)
            if is_indexed
            else costs
        )
        return _from_table(as_table(frame, "The price list"), names)
    if hasattr(costs, "items") and (
        isinstance(costs, Mapping) or list(costs.keys()) != list(range(len(costs)))
    ):
        return tuple(_price(str(name), cost) for name, cost in costs.items())
    if isinstance(costs, bytes | set) or not np.iterable(costs):
        raise AsklessError(
            f"costs is a {type(costs).__name__}; use a file, a data frame, a mapping of names to prices, "
            "a list of Price, or one number for each column."
        )
    entries = list(costs)
    if entries and all(isinstance(entry, Price) for entry in entries):
        return tuple(entries)
    if entries and all(isinstance(entry, Mapping) for entry in entries):
        return _from_table(as_table(entries, "The price list"), names)
    if len(entries) != len(names):
        raise AsklessError(f"costs has {len(entries)} prices for {len(names)} columns. Give one for each.")
    return tuple(map(_price, names, entries))


def _price(name: str, cost: Any) -> Price:
    return Price(name, float(cost) if isinstance(cost, Decimal) else cost)


def header_words(name: str) -> str:
    """A header without its punctuation or a remark in brackets: "Cost_in_group ($)" is "cost in group"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(
        re.findall(r"[^\W_]+", re.sub(r"[(\[].*|\b(usd|cad|eur|gbp)$", "", fold(spaced.replace("_", " "))))
    )


def _find_fields(table: Table) -> dict[str, str]:
    """Map each field to its column. A field's own name beats a synonym."""
    fields: dict[str, str] = {}
    others = []
    words = {name: header_words(name) for name in table.names}
    for name in sorted(table.names, key=lambda name: words[name].replace(" ", "_") not in _HEADERS):
        field = _FIELD_OF.get(words[name])
        if field is None or (field == "feature" and field in fields):
            others.append(name)
        elif fields.setdefault(field, name) != name:
            raise AsklessError(
                f"{table.source} gives {field} twice, as {fields[field]!r} and {name!r}. Keep one."
            )
    ignored = [name for name in others if any(table.text(name)) and not _REMARKS.fullmatch(words[name])]
    for name in ignored:
        unused = [spelling for spelling, field in _FIELD_OF.items() if field not in fields]
        if near := difflib.get_close_matches(words[name], unused, n=1, cutoff=0.75):
            raise AsklessError(
                f"{table.source} has a column {name!r}. Did you mean {_FIELD_OF[near[0]]!r}? "
                "Rename it so, or call it 'notes' if it is no rule."
            )
    if absent := [field for field in ("feature", "cost") if field not in fields]:
        raise AsklessError(
            f"{table.source} has no column {listing(absent)}, only {listing(table.names)}. "
            "A price list starts with the header: feature,cost"
        )
    if ignored:
        warn(f"{table.source}: ignored {listing(ignored)}. A price list uses {listing(_HEADERS, most=8)}.")
    return fields


def _from_table(table: Table, names: Sequence[str]) -> tuple[Price, ...]:
    keys = Counter(map(name_key, names))
    spellings = {name_key(name): name for name in names if keys[name_key(name)] == 1}

    def respell(text: str) -> str:
        return spellings.get(name_key(text), tidy(text))

    terms: dict[str, list[Any]] = {}
    for field, name in _find_fields(table).items():
        if field in ("cost", "cost_in_group"):
            terms[field] = _amounts(table, name)
        elif field in ("mandatory", "forbidden"):
            terms[field] = _ticks(table, name)
        elif field == "feature":
            terms[field] = list(map(respell, table.text(name)))
        elif field == "group":
            terms[field] = _groups(table, name)
        else:
            terms[field] = [
                tuple(filter(None, map(respell, text.split(";")))) for text in _stated(table, name)
            ]
    prices = []
    for row, number in enumerate(table.row_numbers):
        try:
            prices.append(_from_row({field: column[row] for field, column in terms.items()}))
        except AsklessError as error:
            raise AsklessError(f"{table.source}, row {number}: {error}") from None
    return tuple(prices)


def _from_row(terms: dict[str, Any]) -> Price:
    if not terms["feature"]:
        raise AsklessError("The feature has no name. Name it, or remove the row.")
    if terms["cost"] is None:
        if not terms.get("forbidden"):
            raise AsklessError(f"{terms['feature']!r} has no cost. Give one; 0 if it is free.")
        terms["cost"] = 0.0
    return Price(**terms)


def _stated(table: Table, name: str) -> list[str]:
    """A column's texts, blank where they say "none". Na is sodium, though NA is nothing."""
    texts = table.text(name)
    blank = MISSING - (real_categories(texts) & {"na"})
    return ["" if fold(text) in blank and text.strip() != "Na" else text for text in texts]


def _groups(table: Table, name: str) -> list[str | None]:
    texts = list(map(table.notation.spell, _stated(table, name)))
    groups = tuple(merge_spellings(Counter(filter(None, texts))))
    codes = map(matcher(groups).code, texts)
    return [groups[code] if code >= 0 else None for code in codes]


def _amounts(table: Table, name: str) -> list[float | None]:
    amounts: list[float | None] = []
    for row, text in enumerate(table.text(name)):
        amount = 0.0 if fold(text) == "free" else table.notation.number(text)
        if table.notation.is_doubtful(text):
            raise table.not_a_number(name, row)
        if "%" in text or (fold(text) not in MISSING if amount is None else math.isinf(amount)):
            raise AsklessError(f"{table.cite(name, row)}; use a number, zero or more.")
        amounts.append(amount)
    return amounts


def _ticks(table: Table, name: str) -> list[bool]:
    keys = [table.notation.key(text).removesuffix(".") for text in _stated(table, name)]
    for row, key in enumerate(keys):
        if key and key not in _TICKS:
            raise AsklessError(f"{table.cite(name, row)}; use yes or no, or leave it empty.")
    return [bool(_TICKS.get(key)) for key in keys]

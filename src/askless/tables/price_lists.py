"""Read a price list from a file, a data frame or Python values, and match it to a model's columns."""

import difflib
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from askless.core.arrays import Ints
from askless.core.errors import AsklessError, listing, warn
from askless.core.market import ORDERINGS, Market, Prerequisite
from askless.core.schema import Column, Price, Schema, fold_name
from askless.tables.categories import matcher, merge_spellings
from askless.tables.cells import FLAGS, MISSING, fold, real_categories, tidy
from askless.tables.encoding import encode_value
from askless.tables.names import (
    COLUMN_FORMS,
    FEATURE_HEADERS,
    HEADER_REMARK,
    Lookup,
    find_fields,
    name_words,
    spellings,
)
from askless.tables.options import DETECT, ReadOptions
from askless.tables.reading import read_table
from askless.tables.single_precision import as_decimal
from askless.tables.table import Table, as_table, is_frame

_HEADERS = {
    "feature": (*FEATURE_HEADERS, "question"),
    "cost": ("cost", "costs", "price", "prices", "unit cost", "unit price", "fee", "amount"),
    "group": ("group", "groups", "cost group", "fee group", "group name"),
    "cost_in_group": ("cost in group", "price in group", "group cost", "group price", "discounted cost"),
    "columns": ("columns", "reveals", "panel columns", "includes"),
    "requires": ("requires", "prerequisite", "prerequisites", "depends on", "needs", "only if"),
    "mandatory": ("mandatory", "compulsory", "always"),
    "forbidden": ("forbidden", "banned", "prohibited", "excluded", "never"),
}
_REMARKS = re.compile(
    r"notes?|comments?|remarks?|description|label|text|source|units?|currency|id|unnamed \d+"
)
"""The headers of columns that are only for people, and are ignored without a warning."""
_TICKS = FLAGS | dict.fromkeys(("1", "x", "✓", "✔"), 1.0) | {"0": 0.0}
_CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|==|=|<|>)\s*(.+)")
"""A prerequisite such as "age>=50": a name, a relation and a value."""


def as_prices(costs: Any, names: Sequence[str], options: ReadOptions = DETECT) -> tuple[Price, ...] | None:
    """Read prices from a path, a frame, a mapping, `Price` objects, or numbers in the order of `names`."""
    if costs is None:
        return None
    if isinstance(costs, str | os.PathLike):
        # A feature called "total" must not be taken for a sum.
        totals = [name for name in names if "total" in fold(name) or fold(name) == "sum"]
        table = read_table(costs, options.for_prices(), spellings(_HEADERS) + totals)
        return _from_table(table, names)
    if is_frame(costs):
        if hasattr(costs, "reset_index") and costs.index.inferred_type == "string":
            costs = costs.rename_axis(costs.index.name or "name").reset_index(allow_duplicates=True)
        return _from_table(as_table(costs, "The price list"), names)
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


def priced_names(prices: Iterable[Price] | None) -> list[str]:
    """The columns that a price list names. A number such as "3" also stands for a plain array's column x3."""
    names = [name for price in prices or () for name in price.columns or (price.feature,)]
    return names + [f"x{name}" for name in names if name.isdigit()]


def required_values(prices: Sequence[Price] | None) -> set[str]:
    """The values that a price list's prerequisites name, folded: "sex=Female" gives {"female"}."""
    conditions = (_CONDITION.fullmatch(text.strip()) for price in prices or () for text in price.requires)
    return {fold(value) for condition in conditions if condition for value in condition[3].split("|")}


def _price(name: str, cost: Any) -> Price:
    amount: Any = float(cost) if isinstance(cost, Decimal) else as_decimal(cost)
    return Price(name, amount)


def _find_fields(table: Table) -> dict[str, str]:
    """Map each field to its column. Of several that could name the feature, "feature" wins, or the first."""
    fields = {}
    for field, columns in find_fields(table.names, _HEADERS).items():
        if len(columns) > 1 and field != "feature":
            raise AsklessError(f"{table.source} gives {field} twice, as {listing(columns)}. Keep one.")
        fields[field] = min(columns, key=lambda name: columns[name] != field)
    others = {name: name_words(name, HEADER_REMARK) for name in table.names if name not in fields.values()}
    ignored = [name for name in others if any(table.text(name)) and not _REMARKS.fullmatch(others[name])]
    unused = {spelling: field for field in _HEADERS if field not in fields for spelling in _HEADERS[field]}
    for name in ignored:
        if near := difflib.get_close_matches(others[name], unused, n=1, cutoff=0.75):
            raise AsklessError(
                f"{table.source} has a column {name!r}. Did you mean {unused[near[0]]!r}? "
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
    features = Lookup(names, COLUMN_FORMS)

    def respell(text: str) -> str:
        index = features.find(text)
        return tidy(text) if index is None else names[index]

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
    """A column's texts, with spellings of missing made blank. Na is kept, since it means sodium."""
    texts = table.text(name)
    blank = MISSING - (real_categories(texts) & {"na"})
    return ["" if fold(text) in blank and text.strip() != "Na" else text for text in texts]


def _groups(table: Table, name: str) -> list[str | None]:
    """Each row's fee group in its commonest spelling, or None if it has no group."""
    texts = list(map(table.notation.spell, _stated(table, name)))
    groups = tuple(merge_spellings(Counter(filter(None, texts))))
    codes = map(matcher(groups).code, texts)
    return [groups[code] if code >= 0 else None for code in codes]


def _amounts(table: Table, name: str) -> list[float | None]:
    amounts: list[float | None] = []
    for row, text in enumerate(table.text(name)):
        amount = 0.0 if fold(text) == "free" else table.notation.number(text)
        if table.notation.is_ambiguous(text):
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


def build_market(
    schema: Schema,
    prices: Sequence[Price] | None = None,
    given: Iterable[str] = (),
    charge_unavailable: bool = False,
    further_rules: Sequence[Price] = (),
) -> Market:
    """Build the market that prices the schema's columns.

    Without `prices`, each feature or tick-all question costs 1. Of `further_rules`, only the prerequisites
    and the bans are used.
    """
    if prices is None:
        prices = list(map(Price, dict.fromkeys(column.purchase for column in schema.columns)))
    boxes = {fold_name(name): tuple(box.name for box in own) for name, own in schema.compounds.items()}

    def spelled_out(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(column for name in names for column in boxes.get(fold_name(name), [name]))

    prices = [
        replace(price, columns=spelled_out(price.columns or [price.feature]))
        if price.columns or fold_name(price.feature) in boxes
        else price
        for price in prices
    ]
    terms = _terms_by_column(schema, prices)
    free = _given_columns(schema, prices, spelled_out(given))
    for rule in further_rules:
        if (old := terms.get(schema.names.index(rule.feature))) and not old.mandatory:
            new = replace(
                old, requires=old.requires + rule.requires, forbidden=old.forbidden or rule.forbidden
            )
            terms = {index: new if own is old else own for index, own in terms.items()}
    terms |= {index: Price(schema.names[index], 0.0) for index in free}
    if unpriced := [name for index, name in enumerate(schema.names) if index not in terms]:
        raise AsklessError(
            f"The price list has no price for {listing(unpriced)}. "
            "Add a price (0 if it is free), or drop the column, or name it as given."
        )
    by_column = [terms[index] for index in range(len(schema.names))]
    names: dict[Price, str] = {}
    for item, column in zip(by_column, schema.names, strict=True):
        names.setdefault(item, item.feature if item.columns else column)
    items = list(names)
    positions = {item: position for position, item in enumerate(items)}
    item_of = np.array([positions[item] for item in by_column])
    group_of = np.array([fold_name(str(item.group or "")) for item in items])
    return Market(
        names=tuple(names.values()),
        item_of=item_of,
        prices=np.array([item.cost if item.cost_in_group is None else item.cost_in_group for item in items]),
        fees=np.array([_shared_fee(item) for item in items]),
        groups=tuple(np.flatnonzero(group_of == name) for name in sorted(set(group_of) - {""})),
        mandatory=np.array([item.mandatory for item in items]),
        forbidden=np.array([item.forbidden for item in items]),
        given=np.isin(np.arange(len(items)), item_of[free]),
        prerequisites=_ordered_prerequisites(schema, items, item_of),
        charge_unavailable=charge_unavailable,
    )


def _given_columns(schema: Schema, prices: Sequence[Price], given: Iterable[str]) -> list[int]:
    """The indices of the given columns. A panel's name stands for its columns, unless one has that name."""
    panels = {fold_name(price.feature): price.columns for price in prices if price.columns}
    panels = {name: columns for name, columns in panels.items() if name not in map(fold_name, columns)}
    names = [column for name in given for column in panels.get(fold_name(name), [name])]
    found = [schema.find(name, "The list of given columns") for name in names]
    return [index for index in found if index is not None]


def _shared_fee(item: Price) -> float:
    """The part of an item's cost that its group pays only once.

    It is rounded to 12 digits of the cost, so that 22.78 - 20.68 equals 11.41 - 9.31.
    """
    if item.cost_in_group is None or item.cost == 0:
        return 0.0
    decimals = 11 - math.floor(math.log10(item.cost))
    return round(item.cost - item.cost_in_group, decimals)


def _terms_by_column(schema: Schema, prices: Sequence[Price]) -> dict[int, Price]:
    """By column index, the entry of the price list that covers the column: its own, or its panel's."""
    terms: dict[int, Price] = {}
    taken = {fold_name(name) for name in schema.names}
    for price in prices:
        if price.columns:
            name = fold_name(price.feature)
            if name in taken and name not in map(fold_name, price.columns):
                raise AsklessError(
                    f"The panel {price.feature!r} shares its name with another item; rename it."
                )
            taken.add(name)
        for name in price.columns or (price.feature,):
            index = schema.find(name, "The price list")
            if index in terms:
                raise AsklessError(
                    f"The price list prices {name!r} twice. Keep one price: its own, or its panel's."
                )
            if index is not None:
                terms[index] = price
    return terms


def _ordered_prerequisites(
    schema: Schema, items: list[Price], item_of: Ints
) -> tuple[tuple[int, Prerequisite], ...]:
    """Each (item, prerequisite), ordered so that an item comes after the items that it depends on."""
    conditions = [
        [parse_prerequisite(text, item.feature, schema) for text in item.requires] for item in items
    ]
    needs = {item: [int(item_of[rule.column]) for rule in rules] for item, rules in enumerate(conditions)}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = " needs ".join(repr(items[item].feature) for item in reversed(error.args[1]))
        raise AsklessError(f"The prerequisites are circular: {circle}. Remove one of them.") from None
    return tuple((item, rule) for item in order for rule in conditions[item])


def parse_prerequisite(text: str, feature: str, schema: Schema) -> Prerequisite:
    """Read "sex", "sex=female", "ward=a|b" or "age>=50", as a prerequisite of `feature`."""
    where = f"The prerequisite of {feature!r}"
    match = None if text in schema.names else _CONDITION.fullmatch(text.strip())
    name, relation, wanted = match.groups() if match else (text, "", "")
    index = schema.find(name, where)
    if index is None:
        raise AsklessError(f"{where} names {name!r}, which was set aside; keep that column or drop the rule.")
    column = schema.columns[index]
    if relation in ORDERINGS and (column.levels is not None or "|" in wanted):
        raise AsklessError(f"{where} is {text!r}; {relation} compares a numeric column with one number.")
    values = tuple(_encode(part, column, where) for part in wanted.split("|")) if relation else ()
    return Prerequisite(index, relation, values)


def _encode(text: str, column: Column, where: str) -> float:
    """Read a value as a cell of its column. A marker of missing is a value here, as in "glucose>0"."""
    if column.levels is None:
        with suppress(ValueError):
            return float(text)
    with suppress(AsklessError):
        value = encode_value(text, replace(column, missing=()))
        if value < (math.inf if column.levels is None else len(column.levels)):  # neither NaN nor "other"
            return value
    wanted = "a number" if column.levels is None else f"one of {listing(column.levels)}"
    raise AsklessError(f"{where} compares {column.name!r} with {text!r}; use {wanted}.")

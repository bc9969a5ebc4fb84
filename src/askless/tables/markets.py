"""Check a price list against a model's columns, and build its market."""

import re
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from askless.core.arrays import Ints
from askless.core.errors import AsklessError, listing
from askless.core.market import ORDERINGS, Market, Prerequisite
from askless.core.prices import Price
from askless.core.schema import Column, Schema, fold_name

_CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|==|=|<|>)\s*(.+)")


def build_market(
    schema: Schema,
    prices: Sequence[Price] | None = None,
    given: Iterable[str] = (),
    charge_unavailable: bool = False,
) -> Market:
    """Lay `prices` over the schema's columns. Without prices, every feature costs 1."""
    terms = _terms_by_column(schema, [Price(name) for name in schema.names] if prices is None else prices)
    panels = {fold_name(price.feature): price.columns for price in prices or () if price.columns}
    panels = {name: columns for name, columns in panels.items() if name not in map(fold_name, columns)}
    known = [column for name in given for column in panels.get(fold_name(name), [name])]
    free = {index for name in known if (index := schema.find(name, "The list of given columns")) is not None}
    terms.update({index: Price(schema.names[index], 0.0) for index in free})
    if unpriced := [name for index, name in enumerate(schema.names) if index not in terms]:
        raise AsklessError(
            f"The price list has no price for {listing(unpriced)}. "
            "Add a price (0 if it is free), or drop the column, or name it as given."
        )
    positions: dict[Price, int] = {}
    item_of = np.array([positions.setdefault(terms[c], len(positions)) for c in range(len(schema.names))])
    items = list(positions)
    alone = np.array([item.cost for item in items])
    in_group = np.array([item.cost if item.cost_in_group is None else item.cost_in_group for item in items])
    group_of = [fold_name(str(item.group or "")) for item in items]
    return Market(
        names=tuple(item.feature if item.columns else schema.names[c] for item, c in _firsts(items, item_of)),
        item_of=item_of,
        prices=in_group,
        fees=alone - in_group,
        groups=tuple(np.flatnonzero(np.array(group_of) == name) for name in sorted(set(group_of) - {""})),
        mandatory=np.array([item.mandatory for item in items]),
        forbidden=np.array([item.forbidden for item in items]),
        given=np.isin(np.arange(len(items)), item_of[sorted(free)]),
        prerequisites=_ordered_prerequisites(schema, items, item_of),
        charge_unavailable=charge_unavailable,
    )


def _firsts(items: list[Price], item_of: Ints) -> Iterable[tuple[Price, int]]:
    return zip(items, np.unique(item_of, return_index=True)[1].tolist(), strict=True)


def _terms_by_column(schema: Schema, prices: Sequence[Price]) -> dict[int, Price]:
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
    if column.levels is None:
        try:
            return float(text)
        except ValueError:
            raise AsklessError(f"{where} compares {column.name!r} with {text!r}; use a number.") from None
    levels = [fold_name(level) for level in column.levels]
    if fold_name(text) not in levels:
        raise AsklessError(
            f"{where} wants {column.name!r} to be {text!r}; use one of {listing(column.levels)}."
        )
    return float(levels.index(fold_name(text)))

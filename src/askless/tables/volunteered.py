"""The column that lists, per case, the features that it brings along for free."""

from collections.abc import Iterable

import numpy as np

from askless.core.arrays import Bools
from askless.core.errors import option
from askless.core.market import Market
from askless.core.schema import Schema, fold_name
from askless.tables.table import Table

SEPARATOR = ";"


def read_volunteered(table: Table, name: str, schema: Schema, market: Market) -> Bools:
    """Mark the features that each row lists in the column `name`. The shape is (rows, features)."""
    name = table.find(name, option("volunteered"))
    lists, codes = table.words(name)
    first_rows = np.unique(codes, return_index=True)[1]
    cells = np.zeros((len(lists), len(schema.columns)), dtype=bool)
    for code, (text, row) in enumerate(zip(lists, first_rows, strict=True)):
        where = f"In {table.source}, row {table.row_numbers[row]} of the column {name!r}"
        cells[code] = named_cells(text.split(SEPARATOR), schema, market, where)
    return cells[codes]


def named_cells(names: Iterable[str], schema: Schema, market: Market, where: str) -> Bools:
    """Mark the columns of the named features or panels, except forbidden ones. `where` starts any error."""
    cells = np.zeros(len(schema.columns), dtype=bool)
    panels = np.flatnonzero(np.bincount(market.item_of) > 1)
    panel_of = {fold_name(market.names[item]): item for item in panels}
    for name in filter(None, map(str.strip, names)):
        if fold_name(name) in panel_of:
            cells |= market.item_of == panel_of[fold_name(name)]
        elif (column := schema.find(name, where)) is not None:
            cells[column] = True
    return cells & ~market.columns_of(market.forbidden)

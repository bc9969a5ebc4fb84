"""Take out of a schema the numbers, categories and tick boxes that belong to one training row alone."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from askless.core.anonymity import is_personal, outer_bounds
from askless.core.arrays import Floats
from askless.core.errors import listing, warn
from askless.core.schema import Column, Schema
from askless.tables.cells import fold


def without_lone_values(
    schema: Schema, values: Floats, needed: Collection[str], known_anyway: Collection[str]
) -> Schema:
    """The schema without values that would reveal one training row. `values` are the encoded training rows.

    The columns in `needed` keep all their categories. Any column keeps the categories whose folded text is in
    `known_anyway`.
    """
    columns = []
    set_aside = dict(schema.set_aside)
    revealing = []
    for column, cells in zip(schema.columns, values.T, strict=True):
        known = cells[~np.isnan(cells)]
        if column.levels is not None:
            counts = np.bincount(known.astype(np.int64), minlength=len(column.levels))
            pairs = zip(column.levels, counts, strict=False)
            shared = tuple(level for level, count in pairs if count != 1 or fold(level) in known_anyway)
            if shared != column.levels and (column.source in needed or not shared):
                revealing.append(column.name)
            elif shared != column.levels:
                column = replace(column, levels=shared, pools_rare=True)
        elif _is_lone_box(column, known) and column.name not in needed:
            set_aside[column.source] = "ticked in one row"
            continue
        elif len(known) and not column.question:
            low, high = outer_bounds(known)
            choices = tuple(choice for choice in column.choices if not is_personal(choice, known))
            column = replace(column, low=low, high=high, choices=choices)
        columns.append(column)
    if revealing:
        warn(
            f"The model will hold categories of {listing(revealing)} that only one row has. "
            "Share it only as you would share the data."
        )
    for column in columns:
        set_aside.pop(column.source, None)
    return replace(schema, columns=tuple(columns), set_aside=set_aside)


def _is_lone_box(column: Column, cells: Floats) -> bool:
    """Whether a tick box is ticked in just one row, so that its label may reveal that row's text."""
    return column.reading in ("choice", "box") and np.count_nonzero(cells) == 1

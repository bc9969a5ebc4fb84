"""Recorded rows, encoded for a fitted model."""

from askless.core.arrays import Floats
from askless.core.errors import listing, warn
from askless.core.schema import Schema
from askless.tables.encoding import encode
from askless.tables.table import Table


def read_rows(table: Table, schema: Schema) -> Floats:
    """Encode a table, and report the categories that training never saw."""
    encoded = encode(table, schema)
    for name, counts in encoded.unseen.items():
        warn(
            f"Column {name!r} of {table.source} has {sum(counts.values())} cells with a category that "
            f"training never saw ({listing(counts, 3)}). They count as one category, 'other'."
        )
    return encoded.values

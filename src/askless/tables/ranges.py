"""The table of reference ranges: what counts as low, normal or high for each test."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing
from askless.core.market import ROUNDING
from askless.core.schema import fold_name
from askless.tables.cells import MISSING, SPREADSHEET_ERRORS, fold, tidy
from askless.tables.names import FEATURE_HEADERS, find_fields, spellings
from askless.tables.options import ReadOptions
from askless.tables.reading import read_table
from askless.tables.table import Table, as_table
from askless.tables.times import read_hours

LEVELS = ("low", "normal", "high")
_HEADERS = {
    "feature": (*FEATURE_HEADERS, "analyte"),
    "low": ("low", "lower", "min", "minimum", "lower limit"),
    "high": ("high", "upper", "max", "maximum", "upper limit"),
    "change": ("change", "delta"),
    "max_age": ("max age", "maximum age"),
}


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf
    change: float = math.inf
    """A result that has moved by this much since the last one matters, whatever its level."""
    max_age: float = math.inf
    """A test is always run if its last result is older than this."""

    def levels(self, values: Floats) -> Ints:
        """Each value's place among the `LEVELS`. A value on a limit is normal."""
        return np.asarray(1 - (values < self.low) + (values > self.high))

    def has_changed(self, values: Floats, last: Floats) -> Bools:
        return np.asarray(np.abs(values - last) >= self.change * (1 - ROUNDING))

    def intervals(self, last: Floats) -> tuple[Floats, Floats]:
        """For each level, the bounds of its values that are within `change` of the `last` result.

        Both arrays, the lower and the upper bounds, have the shape (cases, levels).
        """
        lows = np.array([-math.inf, self.low, np.nextafter(self.high, math.inf)])
        highs = np.array([np.nextafter(self.low, -math.inf), self.high, math.inf])
        most = self.change * (1 - ROUNDING)
        return np.maximum(lows, last[:, None] - most), np.minimum(highs, last[:, None] + most)

    def distances(self, values: Floats, levels: Ints) -> Floats:
        """How far each value lies outside the level that `levels` gives for it; zero if it is inside."""
        bounds = np.array([-math.inf, self.low, self.high, math.inf])
        return np.abs(values - np.clip(values, bounds[levels], bounds[levels + 1]))


def read_ranges(ranges: Any, is_dated: bool, options: ReadOptions) -> dict[str, Range]:
    """Read each test's range from a path, a data frame, or a mapping of each test to its (low, high)."""
    if isinstance(ranges, Mapping):
        if all(isinstance(own, Range) for own in ranges.values()):  # as a loaded model has them
            return dict(ranges)
        lows, highs = zip(*ranges.values(), strict=True)
        ranges = {"feature": list(ranges), "low": list(lows), "high": list(highs)}
    is_path = isinstance(ranges, str | os.PathLike)
    table = read_table(ranges, options, spellings(_HEADERS)) if is_path else as_table(ranges, "The ranges")
    fields = {field: next(iter(own)) for field, own in find_fields(table.names, _HEADERS).items()}
    if absent := [field for field in ("feature", "low", "high") if field not in fields]:
        raise AsklessError(
            f"{table.source} has no column {listing(absent)}. Ranges have the header feature,low,high."
        )
    # An empty cell means that there is no limit, and a broken formula must not pass for that.
    for heading in fields.values():
        for row, text in enumerate(table.text(heading)):
            if fold(text) in SPREADSHEET_ERRORS:
                raise AsklessError(f"{table.cite(heading, row)}. Mend the formula, or leave the cell empty.")
    numbers: dict[str, Floats] = {
        field: table.numbers(fields[field]) for field in ("low", "high", "change") if field in fields
    }
    if "max_age" in fields:
        numbers["max_age"] = _ages(table, fields["max_age"], is_dated)
    found: dict[str, Range] = {}
    for row, name in enumerate(map(tidy, table.text(fields["feature"]))):
        own = Range(
            **{field: float(cells[row]) for field, cells in numbers.items() if not np.isnan(cells[row])}
        )
        if fault := _fault(own, is_repeated=fold_name(name) in map(fold_name, found)):
            raise AsklessError(f"{table.source}, row {table.row_numbers[row]}: {name!r} {fault}")
        found[name] = own
    return found


def _fault(limits: Range, is_repeated: bool) -> str:
    """The end of an error message about a range, or an empty text if the range is valid."""
    if is_repeated:
        return "is listed twice. Keep one range."
    if limits.low > limits.high:
        return "has its low limit above its high one. Swap them."
    if math.isinf(limits.low) and math.isinf(limits.high):
        return "has no limit. Give a low one, a high one or both."
    return (
        "needs a change and a max_age that are above zero." if min(limits.change, limits.max_age) <= 0 else ""
    )


def _ages(table: Table, name: str, is_dated: bool) -> Floats:
    """Read the maximum ages. If the times are dates, each needs a unit and is converted to hours.

    Otherwise the ages are plain numbers, in the unit of the time column.
    """
    if not is_dated:
        return table.numbers(name)
    hours = [math.nan if fold(text) in MISSING else read_hours(text) for text in table.text(name)]
    if None in hours:
        raise AsklessError(
            f"{table.cite(name, hours.index(None))}. The times are dates, so add a unit, "
            "as in '48 h' or '2 d'."
        )
    return np.array(hours, dtype=float)

"""Cut cases into segments by the values of one column."""

from collections import Counter

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.tables.categories import in_order, merge_spellings
from askless.tables.cells import write_number
from askless.tables.table import NotANumberError, Table
from askless.tables.targets import guess_task, match_labels, read_labels

MOST_SEGMENTS = 50
MOST_NUMBERS = 8
EMPTY = "(empty)"


def segments(table: Table, name: str) -> dict[str, Bools]:
    """The rows of each category; or of each quartile, if the column holds many different numbers."""
    try:
        numbers = table.numbers(name) if guess_task(table, name) == "regress" else None
    except NotANumberError:
        numbers = None
    found = _categories(read_labels(table, name)) if numbers is None else bands(numbers)
    return {label: rows for label, rows in found.items() if rows.any()}


def _categories(labels: list[str | None]) -> dict[str, Bools]:
    counts = merge_spellings(Counter(label for label in labels if label is not None))
    shown = in_order(label for label, _ in counts.most_common(MOST_SEGMENTS))
    index = match_labels(labels, shown).index
    empty = np.array([label is None for label in labels])
    rest = {f"({len(counts) - len(shown):,} others)": (index < 0) & ~empty, EMPTY: empty}
    return {label: index == code for code, label in enumerate(shown)} | rest


def bands(numbers: Floats, digits: int = 12) -> dict[str, Bools]:
    """The rows of each number if there are few, and else of each quartile. Labels show at least `digits`."""
    known = ~np.isnan(numbers)
    edges = np.unique(numbers[known])
    if len(edges) > MOST_NUMBERS:
        edges = np.unique(np.quantile(numbers[known], [0.25, 0.5, 0.75], method="inverted_cdf"))
    band = np.where(known, np.searchsorted(edges, numbers), -1)
    members = [band == code for code in np.unique(band[known])]

    def label(rows: Bools, shown: int) -> str:
        ends = numbers[rows].min(), numbers[rows].max()
        return " to ".join(dict.fromkeys(write_number(float(f"{end:.{shown}g}")) for end in ends))

    while len(found := {label(rows, digits): rows for rows in members}) < len(members):
        digits += 1
    return found | {EMPTY: ~known}

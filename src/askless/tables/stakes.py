"""Check that every case has a stake: the amount to which the cost of its mistakes is proportional."""

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.core.stakes import REMEDY
from askless.tables.table import Table


def stake_faults(table: Table, name: str, stakes: Floats) -> dict[int, str]:
    """By row, a message about each stake that is missing or negative."""
    if not table.has(name):
        raise AsklessError(f"{table.source} has no column {name!r}. {REMEDY}")
    rows = np.flatnonzero(~(stakes >= 0))
    faulty = table.only([name]).take(rows)
    faults = {}
    for row, number, text in zip(rows.tolist(), faulty.row_numbers, faulty.text(name), strict=True):
        shown = repr(text[:60]) if text else "missing"
        faults[row] = f"{table.source}, row {number}: the stake {name!r} is {shown}. {REMEDY}"
    return faults


def check_stakes(table: Table, name: str, stakes: Floats) -> None:
    for fault in stake_faults(table, name, stakes).values():
        raise AsklessError(fault)

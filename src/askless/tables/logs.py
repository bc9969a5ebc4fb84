"""Recognize the columns that askless writes in logs and worklists, and read such a file as past cases."""

import re
from pathlib import Path

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import option, warn
from askless.tables.cells import tidy
from askless.tables.table import Table

LOG = "interview_"
"""How the names of a log's own columns start."""
RESULT = "askless_"
"""How the names of the columns that `next` adds to a worklist start."""
LOGGED = "written by askless"
ESSENTIAL = ("id", "time", "prediction", "cost", "reason")
"""The columns that every log has besides the features, without their prefix."""
ATTEMPT = "attempt"
EXPLORED = "explored"
FEWEST_EXPLORED = 20
UNAVAILABLE = "unavailable"
"""What to write in a cell whose value was asked for and cannot be had. A question mark means the same."""
STEPS = ("interview_id", "interview_time", "answered", "asking")
"""The columns of the steps file, which lies beside a log and has a line for each question asked."""
_OF_A_LOG = re.compile(
    rf"{LOG}(?:{'|'.join(ESSENTIAL)}|{ATTEMPT}|{EXPLORED}|risk|set|low|high|order|model|because|(?:prediction|error)_.+)"
)


def steps_path(log: Path) -> Path:
    return log.with_name(f"{log.stem}.steps.csv")


def is_log(table: Table) -> bool:
    """Whether a table has most of a log's own columns. A user may have removed some, or reused one name."""
    return sum(LOG + name in table.names for name in ESSENTIAL) > len(ESSENTIAL) / 2


def own_columns(table: Table) -> list[str]:
    """The columns of a log or a worklist that askless wrote, rather than the user."""
    own = set(filter(_OF_A_LOG.fullmatch, table.names)) if is_log(table) else set()
    if RESULT + "reason" in table.names:
        answers = () if "prediction" in table.names else ("prediction_", "error_")
        own |= {name for name in table.names if name.startswith((RESULT, *answers))}
        own |= {name for name in ("action", "feature", "prediction") if RESULT + name not in table.names}
    return [name for name in table.names if name in own]


def logged_purchases(table: Table) -> set[str] | None:
    """The names of the features, panels and questions that a log says were asked. None if it is no log."""
    if not is_log(table):
        return None
    orders = table.words(LOG + "order")[0] if LOG + "order" in table.names else []
    return {tidy(name) for order in orders for name in order.split(";")} - {""}


def replaced_rows(table: Table) -> Bools:
    """Mark the rows of a log that a later row of the same attempt corrects or repeats.

    In a log without a column of attempts, the identifier alone tells which rows belong together.
    """
    is_replaced = np.zeros(len(table), dtype=bool)
    if is_log(table) and LOG + "id" in table.names:
        attempts = table.text(LOG + ATTEMPT) if LOG + ATTEMPT in table.names else [""] * len(table)
        keys = list(zip(map(tidy, table.text(LOG + "id")), map(tidy, attempts), strict=True))
        last = {key: row for row, key in enumerate(keys)}
        is_replaced[:] = [any(key) and last[key] != row for row, key in enumerate(keys)]
    return is_replaced


def without_replaced_rows(table: Table) -> Table:
    if not (is_replaced := replaced_rows(table)).any():
        return table
    warn(f"{table.source}: left out {is_replaced.sum():,} rows that were later corrected or repeated.")
    return table.take(~is_replaced)


def log_weights(table: Table, as_live: bool) -> Floats | None:
    """The weight of each row of a log or a worklist, or None if all weights are 1.

    An explored case was picked at random to have its whole record completed. Only such cases show what the
    policy would not ask for. If there are enough of them, each is weighted by the inverse of its chance of
    being picked, and all other rows get zero.
    """
    is_current = ~replaced_rows(table)
    name = next((name for name in own_columns(table) if name.endswith(EXPLORED)), None)
    chances = np.zeros(1) if name is None or as_live else np.nan_to_num(table.numbers(name)) * is_current
    if (explored := np.count_nonzero(chances)) < FEWEST_EXPLORED:
        return None if is_current.all() else is_current * 1.0
    warn(
        f"Of the {len(table):,} cases of {table.source}, only the {explored:,} explored ones count, as the "
        f"others hold just what the policy asked. {option('as_live')} uses all."
    )
    return np.asarray(1 / np.where(chances > 0, chances, np.inf))

"""The columns that askless itself writes in logs and worklists, and such a file as a table of past cases."""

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
"""What a log of any release has, besides the features."""
ATTEMPT = "attempt"
EXPLORED = "explored"
FEWEST_EXPLORED = 20
UNAVAILABLE = "unavailable"
"""What to write in a cell that was asked for and cannot be had. "?" is short for it."""
STEPS = ("interview_id", "interview_time", "answered", "asking")
"""The columns of the file beside a log that has a line for each question put."""
_OF_A_LOG = re.compile(
    rf"{LOG}(?:{'|'.join(ESSENTIAL)}|{ATTEMPT}|{EXPLORED}|risk|set|low|high|order|model|because|(?:prediction|error)_.+)"
)


def steps_path(log: Path) -> Path:
    return log.with_name(f"{log.stem}.steps.csv")


def is_log(table: Table) -> bool:
    """A user may have removed some of its columns, or have one of their own with such a name."""
    return sum(LOG + name in table.names for name in ESSENTIAL) > len(ESSENTIAL) / 2


def own_columns(table: Table) -> list[str]:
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
    """The rows of a log that a later row of the same attempt corrects or repeats.

    Before logs had a key for each attempt, the identifier stood for it.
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
    """How many cases each row of a log or a worklist stands for, if that is not 1 throughout.

    Only explored cases show what the policy would not ask for, so where there are enough, they alone count.
    """
    counts = ~replaced_rows(table)
    name = next((name for name in own_columns(table) if name.endswith(EXPLORED)), None)
    chances = np.zeros(1) if name is None or as_live else np.nan_to_num(table.numbers(name)) * counts
    if (explored := np.count_nonzero(chances)) < FEWEST_EXPLORED:
        return None if counts.all() else counts * 1.0
    warn(
        f"Of the {len(table):,} cases of {table.source}, only the {explored:,} explored ones count, as the "
        f"others hold just what the policy asked. {option('as_live')} uses all."
    )
    return np.asarray(1 / np.where(chances > 0, chances, np.inf))

"""The columns that askless itself writes in logs and worklists, and such a file as a table of past cases."""

from pathlib import Path

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import option, warn
from askless.tables.table import Table

LOG, RESULT = "interview_", "askless_"
"""How those columns' names start."""
EXPLORED = "explored"
FEWEST_EXPLORED = 20
UNAVAILABLE = "unavailable"
"""What to write in a cell that was asked for and cannot be had. "?" is short for it."""
STEPS = ("interview_id", "interview_time", "answered", "asking")
"""The columns of the file beside a log that has a line for each question put."""


def steps_path(log: Path) -> Path:
    return log.with_name(f"{log.stem}.steps.csv")


def own_columns(table: Table) -> list[str]:
    prefixes = tuple(prefix for prefix in (LOG, RESULT) if f"{prefix}reason" in table.names)
    main = ("action", "feature", "prediction") if RESULT in prefixes else ()
    answers = ("prediction_", "error_") if main and "prediction" not in table.names else ()
    plain = [name for name in main if RESULT + name not in table.names]
    return [name for name in table.names if name.startswith(prefixes + answers) or name in plain]


def explored_weights(table: Table) -> Floats | None:
    """For a log with explored cases: how many cases each stands for, and zero for the others.

    Only those show what the policy would not ask for.
    """
    name = next((name for name in own_columns(table) if name.endswith(EXPLORED)), None)
    chances = np.zeros(1) if name is None else np.nan_to_num(table.numbers(name))
    if (count := np.count_nonzero(chances)) < FEWEST_EXPLORED:
        return None
    warn(
        f"Of the {len(table):,} cases of {table.source}, only the {count:,} explored ones count, as the "
        f"others hold just what the policy asked. {option('as_live')} uses all."
    )
    return np.asarray(1 / np.where(chances > 0, chances, np.inf))

"""Python arguments in the forms that fitting takes."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from askless.core.errors import AsklessError
from askless.tables.table import Table, as_table


def as_names(names: Iterable[str | int] | None) -> tuple[str, ...]:
    """One name or many. The columns of a plain array are x0, x1, ..., or their positions."""
    if names is None or isinstance(names, str):
        return () if names is None else (names,)
    return tuple(f"x{name}" if isinstance(name, Integral) else str(name) for name in names)


def as_column(values: Any, name: str, rows: int) -> Table:
    """A vector with one entry per row of X, as a table of one column. A series keeps its own name."""
    if values is None:
        raise AsklessError(f"This estimator requires {name} to be passed, but the target y is None.")
    own = getattr(values, "name", None)
    cells = flat(values)
    if len(cells) != rows:
        raise AsklessError(f"X has {rows} rows but {name} has {len(cells)}: inconsistent numbers of samples.")
    return replace(as_table(cells[:, None], name), names=(own if isinstance(own, str) and own else name,))


def flat(values: Any) -> np.ndarray:
    """A vector from a list, series, or single column."""
    cells = np.asarray(values)
    if cells.dtype.kind == "U" and isinstance(values, list | tuple):  # or NaN among texts would become "nan"
        cells = np.asarray(values, dtype=object)
    try:
        return cells if cells.ndim == 1 else np.asarray(column_or_1d(cells, warn=True))
    except ValueError as error:
        raise AsklessError(str(error)) from None

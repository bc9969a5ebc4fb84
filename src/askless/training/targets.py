"""Read the target column into a task and its matrix of targets."""

from typing import Any, Literal

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError, listing, warn
from askless.core.objectives import ErrorCosts, LogLoss, Objective, SquaredError
from askless.fitted.task import Task
from askless.tables.error_costs import as_error_costs
from askless.tables.table import Table
from askless.tables.targets import find_classes, guess_task, match_labels, read_labels
from askless.training.settings import Settings

TINY_CLASS = 5


def read_targets(
    column: Table, kind: Literal["classify", "regress"] | None, settings: Settings, spelled: Any = None
) -> tuple[Task, Floats, Ints]:
    """Return the task, the targets, and the rows that have one. `spelled` is the column as Python gave it."""
    name = column.names[0]
    if (kind or guess_task(column, name)) == "regress":
        if settings.error_costs is not None:
            raise AsklessError(
                f"Error costs need classes, but {name!r} is read as a number. Use --task classify."
            )
        numbers = column.numbers(name)
        usable = rows_with(~np.isnan(numbers), name)
        return (
            Task("regress", name, SquaredError(float(numbers[usable].mean()))),
            numbers[usable, None],
            usable,
        )

    classes, index = read_classes(column)
    usable = rows_with(index >= 0, name)
    if len(classes) < 2:
        raise AsklessError(f"{name!r} has only one class, {listing(classes)}; there is nothing to predict.")
    originals = typed(classes) if spelled is None else original_labels(spelled, index)
    # scikit-learn's scorers assume the order of np.unique.
    order = np.argsort(np.array(originals), kind="stable")
    classes, originals = tuple(classes[c] for c in order), tuple(originals[c] for c in order)
    index = np.argsort(order)[index]
    counts = np.bincount(index[usable])
    if tiny := [label for label, count in zip(classes, counts, strict=True) if count < TINY_CLASS]:
        warn(f"Fewer than {TINY_CLASS} rows have {name!r} equal to {listing(tiny)}, too few to learn.")
    objective: Objective = LogLoss()
    if settings.error_costs is not None:
        objective = ErrorCosts(as_error_costs(settings.error_costs, classes, settings.read_options))
    task = Task("classify", name, objective, classes, originals)
    return task, np.eye(len(classes))[index[usable]], usable


def read_classes(column: Table) -> tuple[tuple[str, ...], Ints]:
    """The distinct labels of a one-column table, and each row's index among them; negative if missing."""
    labels = read_labels(column, column.names[0])
    classes = find_classes(labels)
    return classes, match_labels(labels, classes).index


def rows_with(present: np.ndarray, name: str) -> Ints:
    """The rows in which a column has a value. The others are reported."""
    if not present.any():
        raise AsklessError(f"No row has a value for {name!r}. Check that it is the right column.")
    if not present.all():
        warn(f"{np.count_nonzero(~present)} of {len(present)} rows have no {name!r} and are left out.")
    return np.flatnonzero(present)


def typed(labels: tuple[str, ...]) -> tuple[Any, ...]:
    """Labels that are all whole numbers as numbers; others as they are."""
    try:
        numbers = tuple(map(int, labels))
    except ValueError:
        return labels
    return numbers if tuple(map(str, numbers)) == labels else labels


def original_labels(values: Any, index: np.ndarray) -> tuple[Any, ...]:
    """Each class as the user first gave it. `index` holds the class of each row; negative if none."""
    classes, first = np.unique(index, return_index=True)
    cells = np.asarray(values).ravel()[first[classes >= 0]].tolist()
    plain = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    return tuple(cell if isinstance(cell, bool | int | float | str) else str(cell) for cell in plain)

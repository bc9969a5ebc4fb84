"""Recorded cases in and out: their weights, groups and truth, and the file of their results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, warn
from askless.core.evidence import Evidence
from askless.core.files import PathLike
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.evaluation.assessment import Assessment
from askless.fitted.model import Model
from askless.tables.encoding import read_rows
from askless.tables.logs import log_weights, own_columns
from askless.tables.stakes import check_stakes
from askless.tables.table import Table
from askless.tables.volunteered import read_volunteered
from askless.tables.writing import csv_file, guard_cell
from askless.tasks.base import Columns
from askless.tasks.metrics import Cases
from askless.tasks.risk import RISK


def read_sampling(columns: Columns) -> Sampling:
    """Read the columns of the roles "weight" and "group", if there are any."""
    weights = _read_weights(columns["weight"]) if "weight" in columns else None
    if "group" not in columns:
        return Sampling(weights)
    names = np.array([name.strip() for name in columns["group"].text(columns["group"].names[0])])
    alone = -1 - np.arange(len(names))  # a row without a group is a group of its own
    return Sampling(weights, np.where(names == "", alone, np.unique(names, return_inverse=True)[1]))


def with_log_weights(columns: Columns, table: Table, as_live: bool) -> Columns:
    """Weight the rows of a log by their chance of being explored. A corrected row has no weight."""
    if (weights := log_weights(table, as_live)) is None:
        return columns
    own = read_sampling(columns).row_weights(len(table))
    return {
        **columns,
        "weight": replace(table, names=(own_columns(table)[0],), columns=(weights * own,), missing=()),
    }


def _read_weights(column: Table) -> Floats | None:
    weights = column.numbers(name := column.names[0])
    if (wrong := ~(weights >= 0)).any():
        raise AsklessError(
            f"{column.cite(name, int(wrong.argmax()))}. Give every row a weight, zero or more."
        )
    if not weights.any():
        raise AsklessError(f"Every weight in {name!r} is zero. Give some rows a weight above zero.")
    return weights / weights[weights > 0].mean() if np.ptp(weights) else None


def read_records(model: Model, table: Table, rows: Floats | None = None) -> Evidence:
    """All the recorded values of a table's cases, and which of them each case brings along for free.

    Pass `rows` if the table has been encoded already.
    """
    rows = read_rows(table, model.schema) if rows is None else rows
    if stake := model.terms.stake:
        check_stakes(table, stake.name, rows[:, stake.column])
    volunteered = None
    if (name := model.terms.volunteered) and table.has(name):
        volunteered = read_volunteered(table, name, model.schema, model.market)
    elif name:
        warn(
            f"{table.source} has no column {name!r}, so no case brings anything along. Add it, "
            "as in training."
        )
    return Evidence(rows, np.isnan(rows), volunteered)


def read_cases(model: Model, recorded: Evidence, columns: Columns) -> Cases:
    """Join cases with the columns that weight, group and score them, and report what is irregular."""
    task = model.task
    sampling = read_sampling(columns)
    unscored = Cases(recorded.values, None, sampling, volunteered=recorded.volunteered)
    needed = [role for role in task.columns if role not in task.optional_roles]
    if not all(role in columns for role in needed):
        return unscored
    columns = {**columns, "target": _with_training_markers(columns["target"], model)}
    records = task.read(columns)
    names = [listing(columns[role].names) for role in needed]
    absent = np.isnan(records.values[:, 0])
    weightless = sampling.row_weights(len(recorded)) == 0
    if (absent | weightless).all():
        warn(
            f"No row of {columns['target'].source} has a value for {' and '.join(names)}, so there are only "
            "costs and predictions."
        )
        return unscored
    if absent.any():
        warn(
            f"{absent.sum():,} of {len(recorded):,} rows have no {' or no '.join(names)}. They count towards "
            "the costs only."
        )
    values = np.where(weightless[:, None], np.nan, records.values)
    sample = Sample(recorded.values, values, model.schema.n_codes, task.has_classes, sampling)
    cases = task.cases(sample, model.history.seed)
    return replace(
        cases, respelled=records.respelled, unseen=records.unseen, volunteered=recorded.volunteered
    )


def _with_training_markers(targets: Table, model: Model) -> Table:
    """Read the same markers as missing targets as in training. A single target may have another name now."""
    markers = model.schema.target_missing
    if model.task.columns["target"] is not None:
        return targets.with_markers({targets.names[0]: markers.get(model.task.target, ())})
    return targets.with_markers({name: own for name, own in markers.items() if targets.has(name)})


def check_name(path: PathLike) -> None:
    """Refuse a file name such as cases.xlsx, since the cases are always written as text."""
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".json"):
        raise AsklessError(f"The cases are written as CSV; use a name like {Path(path).with_suffix('.csv')}.")


def write_cases(assessment: Assessment, path: PathLike, first: Columns, last: Columns) -> None:
    """Write a row per case, with its answer, bill and purchases.

    `first` and `last` are columns of the input by heading. They are copied unchanged to the start and the end
    of each row.
    """
    task = assessment.model.task
    beliefs = assessment.beliefs
    answers = task.answer_columns(assessment.run.choices, beliefs, assessment.errors)
    columns: dict[str, Iterable[object]] = {name: cells.tolist() for name, cells in answers.items()}
    if (risks := task.risks(beliefs)) is not None:
        columns[RISK] = risks.tolist()
    columns |= {
        "cost": assessment.trace.cost.tolist(),
        "acquired": map(_joined, assessment.acquired),
        "unavailable": map(_joined, assessment.unavailable),
    }
    if assessment.model.terms.max_rounds:
        columns["rounds"] = assessment.trace.rounds.tolist()
    columns |= {f"{task.wording.case_column}_{label}": beliefs[:, k] for k, label in enumerate(task.labels)}
    if assessment.regions is not None and task.regions:
        cells = (task.regions.cells(region, task.labels) for region in assessment.regions)
        columns.update(zip(task.regions.case_columns, zip(*cells, strict=True), strict=True))
    if taken := [name for name in first if name in columns or name in last]:
        raise AsklessError(f"The file of cases has its own column {listing(taken)}. Rename the identifier.")
    columns = {name: column.text(column.names[0]) for name, column in first.items()} | columns
    for name, column in last.items():
        columns.setdefault(name, column.text(column.names[0]))
    write_columns(path, columns)


def write_columns(path: PathLike, columns: Mapping[str, Iterable[object]]) -> None:
    with csv_file(path, "\t" if ".tsv" in Path(str(path).lower()).suffixes else ",") as write:
        write([list(columns)])
        write(zip(*columns.values(), strict=True))


def _joined(names: Sequence[str]) -> str:
    # Each is guarded, since a spreadsheet that splits at semicolons starts a cell with each.
    return ";".join(map(guard_cell, names))

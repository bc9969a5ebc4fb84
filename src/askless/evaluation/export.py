"""The file of `evaluate --cases`: one row per case."""

from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

from askless.core.errors import AsklessError
from askless.core.files import PathLike
from askless.evaluation.simulation import Simulation
from askless.tables.writing import csv_file, guard_cell


def check_name(path: PathLike) -> None:
    """Refuse a name that promises another format."""
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".json"):
        raise AsklessError(f"The cases are written as CSV; use a name like {Path(path).with_suffix('.csv')}.")


def write_cases(simulation: Simulation, path: PathLike) -> None:
    task = simulation.model.task
    columns: dict[str, Iterable[object]] = {
        "prediction": task.answer_texts(simulation.beliefs),
        "cost": simulation.costs.tolist(),
        "acquired": map(_joined, simulation.acquired),
        "unavailable": map(_joined, simulation.unavailable),
    }
    if simulation.probabilities is not None:
        columns |= {f"probability_{label}": simulation.beliefs[:, k] for k, label in enumerate(task.labels)}
    if task.kind == "decide":
        columns |= {f"benefit_{label}": simulation.beliefs[:, k] for k, label in enumerate(task.labels)}
    if simulation.intervals is not None:
        columns["interval_low"], columns["interval_high"] = simulation.intervals.T
    elif simulation.conformal is not None:
        columns["prediction_set"] = (_joined([*compress(task.labels, held)]) for held in simulation.conformal)
    with csv_file(path, "\t" if ".tsv" in Path(str(path).lower()).suffixes else ",") as write:
        write([list(columns)])
        write(zip(*columns.values(), strict=True))


def _joined(names: Sequence[str]) -> str:
    # Each is guarded, since a spreadsheet that splits at semicolons starts a cell with each.
    return ";".join(map(guard_cell, names))

"""The file of `evaluate --cases`: one row per case."""

from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

from askless.core.errors import AsklessError
from askless.core.files import PathLike
from askless.evaluation.assessment import Assessment
from askless.tables.writing import csv_file, guard_cell


def check_name(path: PathLike) -> None:
    """Refuse a name that promises another format."""
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".json"):
        raise AsklessError(f"The cases are written as CSV; use a name like {Path(path).with_suffix('.csv')}.")


def write_cases(assessment: Assessment, path: PathLike) -> None:
    task = assessment.model.task
    columns: dict[str, Iterable[object]] = {
        "prediction": task.answer_texts(assessment.beliefs),
        "cost": assessment.costs.tolist(),
        "acquired": map(_joined, assessment.acquired),
        "unavailable": map(_joined, assessment.unavailable),
    }
    if assessment.probabilities is not None:
        columns |= {f"probability_{label}": assessment.beliefs[:, k] for k, label in enumerate(task.labels)}
    if task.kind == "decide":
        columns |= {f"benefit_{label}": assessment.beliefs[:, k] for k, label in enumerate(task.labels)}
    if assessment.intervals is not None:
        columns["interval_low"], columns["interval_high"] = assessment.intervals.T
    elif assessment.conformal is not None:
        columns["prediction_set"] = (_joined([*compress(task.labels, held)]) for held in assessment.conformal)
    with csv_file(path, "\t" if ".tsv" in Path(str(path).lower()).suffixes else ",") as write:
        write([list(columns)])
        write(zip(*columns.values(), strict=True))


def _joined(names: Sequence[str]) -> str:
    # Each is guarded, since a spreadsheet that splits at semicolons starts a cell with each.
    return ";".join(map(guard_cell, names))

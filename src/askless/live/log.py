"""The log of finished interviews, and a second file of steps that shows where others were abandoned."""

import io
import os
import re
import secrets
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import compress
from pathlib import Path

from askless.core.errors import AsklessError, listing, option, warn
from askless.core.evidence import Evidence
from askless.core.files import PathLike, check_writable, sync_folder, taking_turns, write_all
from askless.core.schema import Column
from askless.fitted.model import Model
from askless.live.steps import Ask, Stop
from askless.tables.formats import cells_of_line
from askless.tables.logs import ATTEMPT, ESSENTIAL, EXPLORED, LOG, STEPS, UNAVAILABLE, steps_path
from askless.tables.questions import cell_for
from askless.tables.writing import Verbatim, csv_rows, guard_cell
from askless.tasks.risk import RISK

_BLOCK = 2**16
_SEARCHED_BYTES = 2**20
"""How much of the log's end is searched for a row that a retry repeats. A miss only adds a harmless copy."""
_RETRY_TIME = timedelta(minutes=10)
"""Without an attempt key, a repeated row counts as a retry only within this time."""
_INERT = re.compile(r"[-+][\w-]+")
"""An identifier such as "-Ab3_x", which a spreadsheet takes for a formula, though it calls no function."""


@dataclass(frozen=True)
class Interview:
    """What is logged besides the evidence and the result."""

    identifier: str | None = None
    attempt: str | None = None
    """A row with the same identifier and attempt as an earlier one corrects it."""
    order: Sequence[str] = ()
    """The names of the purchases, in the order of their answers."""
    explored: float = 0.0
    """The chance with which the case was picked to have its record completed, or 0 if it was not picked."""
    typed: Mapping[str, str] = field(default_factory=dict)
    """By column, the answers that came as text."""


class InterviewLog:
    """Appends one line per interview, and syncs it to the disk before returning. Threads may share it."""

    def __init__(self, path: PathLike, model: Model, model_name: str = "", explore: float = 0.0) -> None:
        regions = model.task.regions.worklist_columns if model.task.regions else ()
        risk = [RISK] if model.task.risk_classes else []
        self._own = [
            LOG + name
            for name in (*ESSENTIAL, *risk, *regions, "order", "model", EXPLORED, ATTEMPT, "because")
        ]
        if taken := set(self._own).intersection(model.schema.names):
            raise AsklessError(f"The log has a column {listing(taken)} of its own. Rename that feature.")
        check_writable(path)
        self._path = Path(path)
        self._model = model
        self._lock = threading.Lock()
        self._model_name = model_name
        lists = [model.terms.volunteered] if model.terms.volunteered else []
        answers = [LOG + name for name in model.task.answer_headings if name != "prediction"]
        self._features = list(dict.fromkeys(column.pair or column.name for column in model.schema.columns))
        self._headings = [*self._own[:2], *self._features, *lists, *self._own[2:], *answers]
        try:
            with taking_turns(self._path):
                self._resume(explore)
        except OSError as error:
            raise AsklessError(f"Cannot open the log {path}: {error.strerror}.") from error

    def add(self, evidence: Evidence, stop: Stop, interview: Interview) -> None:
        """Record an interview, unless the latest row of that attempt says the same, as after a retry."""
        own = {
            "id": _identifier(interview.identifier),
            "time": _now(),
            "cost": stop.cost,
            "reason": stop.reason,
            "because": _joined([influence.text for influence in stop.because]),
            "order": _joined(interview.order),
            "model": self._model_name,
            EXPLORED: interview.explored or None,
            ATTEMPT: interview.attempt or new_attempt(),
        }
        cells = {LOG + name: cell for name, cell in (own | self._result(stop)).items()}
        cells |= self._answers(evidence, interview.typed)
        with self._lock, taking_turns(self._path):
            if not self._is_retry(cells, interview):
                self._append(cells)

    def add_step(self, identifier: str, answered: int, ask: Ask) -> None:
        """Note in the steps file that a question was asked. The line holds no answer, so it is not synced."""
        line = _line([_identifier(identifier), _now(), answered, ask.feature])
        with self._lock, steps_path(self._path).open("a+b", buffering=0) as file:
            write_all(file, _opening(file, STEPS) + line)

    def _is_retry(self, cells: Mapping[str, object], interview: Interview) -> bool:
        """Whether the latest row of this interview already has the same answers and reason.

        The file is searched, rather than memory, so that several servers agree. Without an attempt key, only
        a recent row counts.
        """
        if not (interview.attempt or interview.identifier) or not self._path.exists():
            return False
        with self._path.open("rb") as file:
            if not (size := file.seek(0, os.SEEK_END)):
                return False
            file.seek(max(0, size - _SEARCHED_BYTES))
            lines = file.read().splitlines()[1:]
        headings = self._found_headings()
        new = dict(zip(headings, _cells(_row(cells, headings)), strict=True))
        keys = [LOG + "id"] + [LOG + ATTEMPT] * (bool(interview.attempt) and LOG + ATTEMPT in headings)
        sought = new[keys[-1]].replace('"', '""').encode()
        rows = (dict(zip(headings, _cells(line), strict=False)) for line in reversed(lines) if sought in line)
        last = next((row for row in rows if all(row.get(key) == new[key] for key in keys)), None)
        if last is None or not sought or (len(keys) == 1 and last.get(LOG + "time", "") < _now(_RETRY_TIME)):
            return False
        return all(last.get(name) == new[name] for name in _cells(_line([*self._features, LOG + "reason"])))

    def _answers(self, evidence: Evidence, typed: Mapping[str, str]) -> dict[str, object]:
        """The cells of the features that were asked, written so that a later fit can read them."""
        schema = self._model.schema
        cells = dict[str, object]()

        def text(column: Column) -> str:
            index = schema.names.index(column.name)
            return (
                cell_for(evidence.values[0, index], column, typed.get(column.name))
                if evidence.observed[0, index]
                else ""
            )

        for column in compress(schema.columns, evidence.asked[0]):
            parts = list(map(text, schema.compounds[column.pair] if column.pair else [column]))
            cell = "/".join(part or "?" for part in parts) if any(parts) else UNAVAILABLE
            is_measured = column.pair and column.unit and all(parts)
            cells[column.pair or column.name] = f"{cell} {column.unit}" if is_measured else cell
        if evidence.volunteered is not None and (name := self._model.terms.volunteered):
            cells[name] = _joined(list(compress(schema.names, evidence.volunteered[0])))
        return cells

    def _result(self, stop: Stop) -> dict[str, object]:
        task = self._model.task
        if stop.prediction is None:
            return {}
        cells: dict[str, object] = {"prediction": task.answer_text(stop.prediction), RISK: stop.risk}
        if isinstance(stop.prediction, dict):
            cells |= {f"prediction_{name}": answer for name, answer in stop.prediction.items()}
            cells |= {f"error_{name}": error for name, error in (stop.errors or {}).items()}
        if stop.prediction_set:
            cells["set"] = _joined([task.answer_text(member) for member in stop.prediction_set])
        return cells | dict(zip(("low", "high"), stop.interval or (), strict=False))

    def _append(self, cells: Mapping[str, object] | None) -> None:
        """Append a row, after the header if the file is empty. With None, no row is written."""
        # Opened anew each time, so that the file may be moved away, or given a column, while the server runs.
        with self._path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            headings = self._found_headings() if size else _cells(_line(self._headings))
            try:
                write_all(file, _opening(file, self._headings) + (_row(cells, headings) if cells else b""))
                os.fsync(file.fileno())
                if not size:
                    sync_folder(self._path.parent)
            except OSError:
                file.truncate(size)  # a full disk must not leave half a line for the next to run into
                raise

    def _found_headings(self) -> list[str]:
        """The header that the file has now. Raise `OSError` if it is not a log of this model's features."""
        with self._path.open("rb") as file:
            found = _cells(file.readline(_BLOCK + 2 * len(_line(self._headings))))
        if not set(found) >= set(_cells(_line([*self._own[: len(ESSENTIAL)], *self._features]))):
            raise OSError(0, "it is not a log of this model's features. Choose another file")
        return found

    def _resume(self, explore: float) -> None:
        """Check that the file is this model's log, and set aside a last line that a crash cut short."""
        if not self._path.exists() or not self._path.stat().st_size:
            self._append(None)
            return
        found = self._found_headings()
        if explore and LOG + EXPLORED not in found:
            raise AsklessError(f"{self._path} has no column to record {option('explore')}. Start a new log.")
        if lacking := [name for name in _cells(_line(self._headings)) if name not in found]:
            warn(f"{self._path} keeps its columns, which lack {listing(lacking)}. A new log has those.")
        with self._path.open("r+b") as file:
            end = file.seek(0, os.SEEK_END)
            torn = b""
            while end and b"\n" not in torn:
                start = file.seek(max(0, end - _BLOCK))
                end, torn = start, file.read(end - start) + torn
            torn = torn.rpartition(b"\n")[2]
            if torn and (len(_cells(torn)) < len(found) or torn.count(b'"') % 2):
                aside = self._path.with_name(self._path.name + ".torn")
                with aside.open("ab") as other:
                    other.write(torn + b"\n")
                file.truncate(file.seek(-len(torn), os.SEEK_END))
                warn(f"The last line of {self._path} was unfinished, and has been moved to {aside}.")


def new_attempt() -> str:
    """A random key for one attempt. It starts with a letter, so that no spreadsheet takes it for a number."""
    return f"a{secrets.token_hex(10)}"


def _now(ago: timedelta = timedelta()) -> str:
    return (datetime.now(UTC) - ago).isoformat(timespec="seconds")


def _opening(file: io.FileIO, headings: Sequence[str]) -> bytes:
    """What must come before a new line: the header, or a line end that an editor or a full disk left off."""
    if not (size := file.seek(0, os.SEEK_END)):
        return _line(headings)
    file.seek(size - 1)
    return b"" if file.read(1) == b"\n" else b"\n"


def _identifier(text: str | None) -> str | Verbatim | None:
    """Protect an identifier such as "-Ab3_x" from spreadsheets with a leading space.

    Unlike the usual apostrophe, a space is trimmed when the log is read.
    """
    return Verbatim(f" {text}") if text and _INERT.fullmatch(text) and guard_cell(text) != text else text


def _row(cells: Mapping[str, object], headings: list[str]) -> bytes:
    """The CSV line of some cells, in the order of the file's `headings`."""
    # The names are written and read back, so that they are spelled as the file's headings are.
    known = dict(zip(_cells(_line(list(cells))), cells.values(), strict=False))
    return _line(list(map(known.get, headings)))


def _joined(names: Sequence[str]) -> str:
    return ";".join(map(guard_cell, names))


def _line(cells: Sequence[object]) -> bytes:
    """One CSV row as bytes. Line breaks within cells become spaces, so that a row is always one line."""
    csv_rows(text := io.StringIO())([cells])
    return " ".join(text.getvalue().splitlines()).encode(errors="backslashreplace") + b"\n"


def _cells(line: bytes) -> list[str]:
    return cells_of_line(line.decode("utf-8-sig", errors="replace"))

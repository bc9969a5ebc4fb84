"""The log of finished interviews, and beside it the steps that show where others were abandoned."""

import csv
import io
import os
import threading
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path

from askless.core.errors import AsklessError, listing, option, warn
from askless.core.evidence import Evidence
from askless.core.files import PathLike, check_writable, sync_folder, taking_turns
from askless.fitted.model import Model
from askless.live.steps import Ask, Stop
from askless.tables.logs import EXPLORED, LOG, STEPS, UNAVAILABLE, steps_path
from askless.tables.questions import value_text
from askless.tables.writing import csv_rows, guard_cell
from askless.tasks.risk import RISK

_ESSENTIAL = ("id", "time", "prediction", "cost", "reason")
"""What a log of any release has, besides the features."""
_REMEMBERED = 1024
_BLOCK = 2**16


class InterviewLog:
    """Appends one line per interview, and has it on the disk before saying so. Threads may share it."""

    def __init__(self, path: PathLike, model: Model, model_name: str = "", explore: float = 0.0) -> None:
        regions = model.task.regions.worklist_columns if model.task.regions else ()
        risk = [RISK] if model.task.risk_classes else []
        self._own = [LOG + name for name in (*_ESSENTIAL, *risk, *regions, "order", "model", EXPLORED)]
        if taken := set(self._own).intersection(model.schema.names):
            raise AsklessError(f"The log has a column {listing(taken)} of its own. Rename that feature.")
        check_writable(path)
        self._path, self._model, self._lock = Path(path), model, threading.Lock()
        self._model_name = model_name
        lists = [model.terms.volunteered] if model.terms.volunteered else []
        answers = [LOG + name for name in model.task.answer_headings if name != "prediction"]
        self._headings = [*self._own[:2], *model.schema.names, *lists, *self._own[2:], *answers]
        self._latest: dict[str, int] = {}
        try:
            with taking_turns(self._path):
                self._resume(explore)
        except OSError as error:
            raise AsklessError(f"Cannot open the log {path}: {error.strerror}.") from error

    def add(
        self,
        evidence: Evidence,
        stop: Stop,
        identifier: str | None = None,
        order: Sequence[str] = (),
        explored: float = 0.0,
    ) -> None:
        """Record an interview, unless it repeats the last record under its identifier, as a retry does."""
        key = int(evidence.keys()[0])
        own = {"id": identifier, "time": _now(), "cost": stop.cost, "reason": stop.reason} | self._result(
            stop
        )
        own |= {"order": _joined(order), "model": self._model_name, EXPLORED: explored or None}
        cells = {LOG + name: cell for name, cell in own.items()} | self._answers(evidence)
        with self._lock, taking_turns(self._path):
            if identifier and self._latest.get(identifier) == key:
                return
            self._append(cells)
            if identifier:
                self._latest[identifier] = key
                if len(self._latest) > _REMEMBERED:
                    del self._latest[next(iter(self._latest))]

    def add_step(self, identifier: str, answered: int, ask: Ask) -> None:
        """Note that a question was put. It holds no answer, so it need not reach the disk at once."""
        with self._lock, steps_path(self._path).open("ab") as file:
            file.write(
                (b"" if file.tell() else _line(STEPS)) + _line([identifier, _now(), answered, ask.feature])
            )

    def _answers(self, evidence: Evidence) -> dict[str, object]:
        schema, cells = self._model.schema, dict[str, object]()
        for index in evidence.asked[0].nonzero()[0]:
            column, is_known = schema.columns[index], evidence.observed[0, index]
            cells[column.name] = value_text(evidence.values[0, index], column) if is_known else UNAVAILABLE
        if evidence.volunteered is not None and (name := self._model.terms.volunteered):
            cells[name] = _joined(list(compress(schema.names, evidence.volunteered[0])))
        return cells

    def _result(self, stop: Stop) -> dict[str, object]:
        task = self._model.task
        cells: dict[str, object] = {"prediction": task.answer_text(stop.prediction), RISK: stop.risk}
        if isinstance(stop.prediction, dict):
            cells |= {f"prediction_{name}": answer for name, answer in stop.prediction.items()}
            cells |= {f"error_{name}": error for name, error in (stop.errors or {}).items()}
        if stop.prediction_set:
            cells["set"] = _joined([task.answer_text(member) for member in stop.prediction_set])
        return cells | dict(zip(("low", "high"), stop.interval or (), strict=False))

    def _append(self, cells: Mapping[str, object] | None) -> None:
        # Opened anew each time, so that the file may be moved away, or given a column, while the server runs.
        with self._path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            headings = self._found_headings() if size else _cells(_line(self._headings))
            known = dict(zip(_cells(_line(list(cells or ()))), (cells or {}).values(), strict=False))
            file.seek(max(size - 1, 0))
            # An editor may have saved the last line without its end.
            rest = b"\n" * (file.read(1) != b"\n") if size else _line(self._headings)
            rest += _line(list(map(known.get, headings))) if cells else b""
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
                if not size:
                    sync_folder(self._path.parent)
            except OSError:
                file.truncate(size)  # a full disk must not leave half a line for the next to run into
                raise

    def _found_headings(self) -> list[str]:
        with self._path.open("rb") as file:
            found = _cells(file.readline(_BLOCK + 2 * len(_line(self._headings))))
        if not set(found) >= set(_cells(_line([*self._own[: len(_ESSENTIAL)], *self._model.schema.names]))):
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
            end, torn = file.seek(0, os.SEEK_END), b""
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


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _joined(names: Sequence[str]) -> str:
    return ";".join(map(guard_cell, names))


def _line(cells: Sequence[object]) -> bytes:
    csv_rows(text := io.StringIO())([cells])
    return " ".join(text.getvalue().splitlines()).encode(errors="backslashreplace") + b"\n"


def _cells(line: bytes) -> list[str]:
    return next(csv.reader(line.decode("utf-8-sig", errors="replace").splitlines()[:1]), [])

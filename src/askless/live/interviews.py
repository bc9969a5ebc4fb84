"""What the terminal and the service share: checked answers in, a step out, and a log of those that end."""

import csv
import io
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from askless.core.errors import AsklessError, listing, warn
from askless.core.evidence import Evidence
from askless.core.files import PathLike, check_writable, sync_folder
from askless.fitted.model import Model
from askless.live.case import AnswerError, by_column, doubt, read_answers
from askless.live.steps import Ask, Stop, finish_early, take_steps
from askless.live.worklists import UNAVAILABLE
from askless.tables.questions import Question, value_text
from askless.tables.writing import csv_rows

_BEFORE = ("interview_id", "interview_time")
_AFTER = ("interview_prediction", "interview_cost", "interview_reason")
_REMEMBERED = 1024
_BLOCK = 2**16


class InterviewLog:
    """Appends one line per interview, and has it on the disk before saying so. Threads may share it."""

    def __init__(self, path: PathLike, model: Model) -> None:
        if taken := {*_BEFORE, *_AFTER}.intersection(model.schema.names):
            raise AsklessError(f"The log has a column {listing(taken)} of its own. Rename that feature.")
        check_writable(path)
        self._path, self._model, self._lock = Path(path), model, threading.Lock()
        self._headings = _line([*_BEFORE, *model.schema.names, *_AFTER])
        self._latest: dict[str, int] = {}
        try:
            self._resume()
        except OSError as error:
            raise AsklessError(f"Cannot open the log {path}: {error.strerror}.") from error

    def add(self, evidence: Evidence, stop: Stop, identifier: str | None = None) -> None:
        """Record an interview, unless it repeats the last record under its identifier, as a retry does."""
        model, key = self._model, int(evidence.keys()[0])
        cells = zip(evidence.values[0], evidence.unavailable[0], evidence.observed[0], strict=True)
        answers = [
            value_text(value, column) if observed else UNAVAILABLE if unavailable else ""
            for column, (value, unavailable, observed) in zip(model.schema.columns, cells, strict=True)
        ]
        now = datetime.now(UTC).isoformat(timespec="seconds")
        prediction = model.task.answer_text(stop.prediction)
        line = _line([identifier, now, *answers, prediction, stop.cost, stop.reason])
        with self._lock:
            if identifier and self._latest.get(identifier) == key:
                return
            self._append(line)
            if identifier:
                self._latest[identifier] = key
                if len(self._latest) > _REMEMBERED:
                    del self._latest[next(iter(self._latest))]

    def _append(self, line: bytes) -> None:
        # Opened anew each time, so that the file may be moved away while the server runs.
        with self._path.open("ab", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            rest = line if size else self._headings + line
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
                if not size:
                    sync_folder(self._path.parent)
            except OSError:
                file.truncate(size)  # a full disk must not leave half a line for the next to run into
                raise

    def _resume(self) -> None:
        """Check that the file is this model's log, and set aside a last line that a crash cut short."""
        if not self._path.exists() or not self._path.stat().st_size:
            self._append(b"")
            return
        with self._path.open("r+b") as file:
            if _cells(file.readline(2 * len(self._headings))) != _cells(self._headings):
                raise AsklessError(
                    f"{self._path} is not a log of this model's features. Choose another file."
                )
            end, torn = file.seek(0, os.SEEK_END), b""
            while end and b"\n" not in torn:
                start = file.seek(max(0, end - _BLOCK))
                end, torn = start, file.read(end - start) + torn
            if torn := torn.rpartition(b"\n")[2]:
                aside = self._path.with_name(self._path.name + ".torn")
                with aside.open("ab") as other:
                    other.write(torn + b"\n")
                file.truncate(file.seek(-len(torn), os.SEEK_END))
                warn(f"The last line of {self._path} was unfinished, and has been moved to {aside}.")


def _line(cells: list[object]) -> bytes:
    csv_rows(text := io.StringIO())([cells])
    return " ".join(text.getvalue().splitlines()).encode(errors="backslashreplace") + b"\n"


def _cells(line: bytes) -> list[str]:
    return next(csv.reader(line.decode("utf-8-sig", errors="replace").splitlines()[:1]), [])


@dataclass(frozen=True)
class Interviewer:
    model: Model
    questions: dict[str, Question]
    hide_belief: bool = False
    log: InterviewLog | None = None

    def read(self, answers: Mapping[str, Any]) -> tuple[Evidence, dict[str, str]]:
        """Check the answers. Also return, by column, a remark on each that is unlike the training rows."""
        schema = self.model.schema
        evidence, remarks = read_answers(by_column(answers, self.model.market, schema), schema), {}
        for index in np.flatnonzero(evidence.observed[0]):
            value, name = float(evidence.values[0, index]), schema.names[index]
            question = self.questions[name]
            try:
                question.check(value)
            except AsklessError as error:
                raise AnswerError(str(error), name) from None
            if value not in question.options and (remark := doubt(value, question.column)):
                remarks[name] = remark
        return evidence, remarks

    def step(self, evidence: Evidence, finish: bool = False, identifier: str | None = None) -> Ask | Stop:
        """Take one step, or with `finish` end the case now. A case that ends is logged."""
        step = take_steps(self.model, evidence)[0]
        if finish:
            step = finish_early(step)
        if self.log and isinstance(step, Stop):
            self.log.add(evidence, step, identifier)
        return step

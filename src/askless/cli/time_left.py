"""Where a long fit stands, and about how long it will still take. Only the display reads the clock."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from askless.core.progress import Stage

QUIET_SECONDS = 10
"""A log gets no line before this much time has passed, and no two lines that are closer together."""
REMINDER_SECONDS = 30
"""The least pause between two lines about one stage. The pauses grow with the length of the fit."""
MOST_OF_A_STAGE = 0.8
"""A stage that overruns its share is taken to be this far along."""


@dataclass
class Loop:
    """A task of several parts. Each part may be a whole fit, as in a cross-validation."""

    label: str
    total: int
    start: float
    finished: int = 0


class _Position(NamedTuple):
    stage: Stage
    """The present stage, with its shares rescaled to the whole job, which may hold several fits."""
    job_start: float
    stage_start: float


class TimeLeft:
    """Estimates the time left.

    The fitting thread reports its stages, and the display thread reads the status.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._loops: list[Loop] = []
        self._position: _Position | None = None
        self._paused_for = 0.0
        self._paused_at: float | None = None
        self._logged_at = -math.inf
        self._logged_stage: Stage | None = None

    def _now(self) -> float:
        paused_at = self._paused_at
        return (self._clock() if paused_at is None else paused_at) - self._paused_for

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out time that says nothing about the work to come, such as that of compiling."""
        self._paused_at = start = self._clock()
        try:
            yield
        finally:
            self._paused_for += self._clock() - start
            self._paused_at = None

    @contextmanager
    def loop(self, label: str, total: int) -> Iterator[Loop]:
        self._loops.append(loop := Loop(label, total, self._now()))
        try:
            yield loop
        finally:
            self._loops.remove(loop)

    def enter(self, stage: Stage | None) -> None:
        """Note that a stage begins, or with None that the fit has ended."""
        now = self._now()
        if stage is None:
            self._position = None
        elif self._loops:
            loop = self._loops[0]
            name = f"{loop.label}, {loop.finished + 1} of {loop.total}. {stage.name}"
            stage = Stage(name, (loop.finished + stage.done) / loop.total, stage.share / loop.total)
            self._position = _Position(stage, loop.start, now)
        else:
            self._position = _Position(stage, self._position.job_start if self._position else now, now)

    def status(self) -> str:
        """The present stage and what is left. It is empty outside a fit."""
        if (position := self._position) is None:
            return ""
        stage = position.stage
        elapsed = self._now() - position.job_start
        total_seconds = elapsed / (stage.done + MOST_OF_A_STAGE * stage.share)
        if not stage.done:
            # No stage has ended, so there is no pace to go by, only a lower bound.
            bound = f"; at least {_roughly(total_seconds - elapsed)} left" if elapsed >= QUIET_SECONDS else ""
            return f"{stage.name}{bound}"
        total_seconds = max(total_seconds, (position.stage_start - position.job_start) / stage.done)
        return f"{stage.name}; about {_roughly(total_seconds - elapsed)} left"

    def line_for_log(self) -> str:
        """The status if a log is due to get it, and otherwise nothing."""
        if (position := self._position) is None:
            return ""
        now = self._now()
        elapsed = now - position.job_start
        if position.stage == self._logged_stage:
            pause = max(REMINDER_SECONDS, elapsed / 2)
        else:
            pause = max(QUIET_SECONDS, elapsed / 5)
        if elapsed < QUIET_SECONDS or now - self._logged_at < pause:
            return ""
        self._logged_at = now
        self._logged_stage = position.stage
        return self.status()


def _roughly(seconds: float) -> str:
    if seconds <= 55:
        return f"{5 * max(1, math.ceil(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def every(seconds: float, act: Callable[[], None]) -> Iterator[None]:
    """Call `act` on another thread for the length of a block, as a stage may run for long without a sign."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            act()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

"""A long fit says where it stands."""

import time

from askless.cli import console, time_left
from askless.cli.time_left import TimeLeft
from askless.core import progress

SHARES = {"First": 0.2, "Second": 0.5, "Third": 0.3}


class Log:
    """Fits that take made-up time, with a look at each second for a line that is due."""

    def __init__(self):
        self.now = 0
        self.lines = {}
        self.left = TimeLeft(lambda: self.now)

    def wait(self, seconds):
        for _ in range(round(seconds)):
            self.now += 1
            if line := self.left.line_for_log():
                self.lines[self.now] = line

    def fit(self, seconds):
        with progress.stages_told_to(self.left.enter), progress.stages() as begin:
            for name, share in SHARES.items():
                begin(name, share)
                self.wait(share * seconds)


def test_a_short_fit_and_what_follows_it_are_silent():
    log = Log()
    log.fit(8)
    log.wait(100)
    assert not log.lines


def test_a_long_fit_names_each_stage_and_what_is_left():
    log = Log()
    log.fit(100)
    assert log.lines == {
        10: "First; at least 55 s left",
        21: "Second; about 1 min left",
        51: "Second; about 50 s left",
        71: "Third; about 30 s left",
    }


def test_a_fit_of_hours_has_few_lines():
    log = Log()
    log.fit(10_000)
    assert 5 < len(log.lines) < 16


def test_what_is_left_includes_the_later_folds():
    log = Log()
    with log.left.loop("Cross-validating", 5) as loop:
        for _ in range(5):
            log.fit(10)
            loop.finished += 1
    assert log.lines[20] == "Cross-validating, 2 of 5. Third; about 35 s left"


def test_compiling_does_not_count():
    log = Log()
    log.left.enter(progress.Stage("First", 0, 0.5))
    with log.left.paused():
        log.wait(60)
    log.wait(5)
    log.left.enter(progress.Stage("Second", 0.5, 0.5))
    assert not log.lines
    assert log.left.status() == "Second; about 5 s left"


def test_a_pipe_gets_plain_lines_on_standard_error(monkeypatch, capsys):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setattr(time_left, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(console, "REFRESH_SECONDS", 0.01)
    with console.working(1), progress.stages() as begin:
        begin("First", 0.5)
        begin("Second", 0.5)
        for _ in range(1000):
            time.sleep(0.01)
            if any(printed := capsys.readouterr()):
                break
    assert printed == ("", "Second; about 5 s left.\n")

import os

import pytest

from askless import AsklessError, AsklessWarning
from askless.live.case import read_answers
from askless.live.log import Interview, InterviewLog
from askless.live.steps import take_steps
from tests.live import clinic


def add(log, answers, identifier=None, attempt=None):
    evidence = read_answers(answers, clinic.fitted().schema)
    log.add(
        evidence,
        stop := take_steps(clinic.fitted(), evidence, finish=True)[0],
        Interview(identifier, attempt),
    )
    return stop


def test_askless_reads_the_log_back(tmp_path):
    path, answers = (
        tmp_path / "log.csv",
        {"age": 50, clinic.MARKUP: "=leg", "marker": -0.1234567890123, "pain": None},
    )
    stop = add(InterviewLog(path, clinic.fitted()), answers, "=a\nb")
    assert clinic.command("next", clinic.saved(), path, "-o", tmp_path / "out.csv") == 0
    (row,) = clinic.read_csv(tmp_path / "out.csv")
    cells = [row[name] for name in ("interview_id", clinic.MARKUP, "marker", "pain", "scan")]
    assert cells == ["'=a b", "'=leg", "-0.1234567890123", "unavailable", ""]
    assert row["prediction"] == row["interview_prediction"] == stop.prediction
    assert float(row["askless_confidence"]) == round(stop.probabilities[stop.prediction], 4)


def test_a_retry_is_logged_once_and_a_correction_again(tmp_path):
    log = InterviewLog(path := tmp_path / "log.csv", clinic.fitted())
    for age, identifier in [(30, "a"), (30, "a"), (31, "a"), (30, "a"), (30, None), (30, None)]:
        add(log, {"age": age}, identifier)
    assert [row["interview_id"] + row["age"] for row in clinic.read_csv(path)] == [
        "a30",
        "a31",
        "a30",
        "30",
        "30",
    ]


def test_a_line_cut_short_by_a_crash_is_set_aside(tmp_path):
    add(InterviewLog(path := tmp_path / "log.csv", clinic.fitted()), {"age": 30})
    path.write_bytes(path.read_bytes() + b'x,2024,"4')
    with pytest.warns(AsklessWarning, match="unfinished"):
        add(InterviewLog(path, clinic.fitted()), {"age": 31})
    assert [row["age"] for row in clinic.read_csv(path)] == ["30", "31"]
    assert (tmp_path / "log.csv.torn").read_bytes() == b'x,2024,"4\n'


def test_a_failed_write_leaves_nothing_and_can_be_retried(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    log = InterviewLog(path := tmp_path / "log.csv", clinic.fitted())
    with monkeypatch.context() as patch, pytest.raises(OSError, match="space"):
        patch.setattr(os, "fsync", full)
        add(log, {"age": 30}, "a")
    add(log, {"age": 30}, "a")
    assert len(clinic.read_csv(path)) == 1


def test_another_file_is_left_alone(tmp_path):
    (path := tmp_path / "train.csv").write_text("age,label\n1,2")
    with pytest.raises(AsklessError, match="not a log"):
        InterviewLog(path, clinic.fitted())
    assert path.read_text() == "age,label\n1,2"


def test_a_whole_last_row_stays_though_an_editor_dropped_its_line_end(tmp_path):
    add(InterviewLog(path := tmp_path / "log.csv", clinic.fitted()), {"age": 30})
    path.write_bytes(path.read_bytes().rstrip())
    add(InterviewLog(path, clinic.fitted()), {"age": 31})
    assert [row["age"] for row in clinic.read_csv(path)] == ["30", "31"]

import io

import pytest

from tests.live import clinic

ALL_GIVEN = ("--given", f"age,{clinic.MARKUP},pain")


@pytest.fixture
def talk(monkeypatch, capsys, tmp_path):
    """Type lines into an interview that starts with age, site and pain. Return the screen and the record."""

    def run(lines, *options):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(line + "\n" for line in lines)))
        assert clinic.command("ask", clinic.saved(), *ALL_GIVEN, "--log", tmp_path / "log.csv", *options) == 0
        return capsys.readouterr().out, clinic.read_csv(tmp_path / "log.csv")[-1]

    return run


def test_bad_answers_are_asked_again(talk):
    screen, record = talk(["old", "500", "/back", "50", "foot", "HEAD", "finish"])
    assert "'age' is 'old'" in screen
    assert "training had only 20 to" in screen
    assert "'foot' is not a known answer" in screen
    assert (record["age"], record[clinic.MARKUP], record["pain"]) == ("50", "head", "")
    assert record["interview_reason"].startswith("finished early")


def test_an_answer_called_back_is_an_answer(talk):
    screen, record = talk(["back", "40", "/back", "skip", "back", ""])
    assert "first question" in screen
    assert (record["age"], record[clinic.MARKUP], record["pain"]) == ("unavailable", "back", "unavailable")


def test_a_feature_table_words_and_limits_the_questions(talk, tmp_path):
    table = "feature,text,unit,labels,max\nage,How \x07old?,years,,120\npain,Pain?,,1=None;5=Awful,\n"
    (tmp_path / "features.csv").write_text(table)
    screen, record = talk(["121", "60", "other", "none"], "--features", tmp_path / "features.csv")
    assert "1. How old? (years)" in screen
    assert "use 120 or less" in screen
    assert (record["age"], record[clinic.MARKUP], record["pain"]) == ("60", "(other)", "1")


def test_the_belief_can_be_hidden(talk):
    shown, record = talk(["50"])
    hidden, same = talk(["50"], "--hide-belief")
    assert f"best guess {record['interview_prediction']}" in shown
    assert same["interview_prediction"] == record["interview_prediction"]
    assert not {"ill", "well", "guess"} & set(hidden.split())

"""What `fit` and `info` say of the candidates and the spending."""

import re
from dataclasses import replace

import pytest

from askless.cli import console, summary
from askless.fitted.model import CandidateScore
from tests.evaluation.worlds import fitted_by_stages

OWN = CandidateScore("protocol", 4, 0.5, 0.8, behind=0, error=0, score=0.812, work=100)
BETTER = CandidateScore("staged", 4, 0.4, 0.9, behind=-0.1, error=0.01, score=0.876, work=4.4e6)


@pytest.fixture
def shown(capsys):
    def show(model, chosen_for_user=False, **history):
        summary.show_choice(replace(model, history=replace(model.history, **history)), chosen_for_user)
        return capsys.readouterr().out

    return show


def of_risks():
    return fitted_by_stages("staged", scoring="auroc")._model


def test_the_table_has_the_scoring_and_an_estimated_time(shown):
    printed = shown(of_risks(), scores=(OWN, BETTER), policy="protocol")
    assert re.search(r"Mean cost +AUROC +Log loss +Time a case", printed)
    assert re.search(r"0\.812 +0\.500 +<0\.01 ms", printed)
    assert re.search(r"0\.876 +0\.400 +~0\.3 ms", printed)
    assert "Readability has a cost. AUROC: 0.812, against 0.876 with staged." in printed


def test_an_older_file_has_neither(shown):
    scores = tuple(replace(score, score=None, work=None) for score in (OWN, BETTER))
    printed = shown(of_risks(), scores=scores, policy="protocol")
    assert "AUROC" not in printed
    assert "Time" not in printed
    assert "Log loss: 0.500, against 0.400" in printed


def test_a_narrow_terminal_breaks_headings_and_no_figure(shown, monkeypatch):
    monkeypatch.setattr(console, "PIPED_WIDTH", 80)
    assert re.search(r"staged \(stops per case\) .* clearly ahead", shown(of_risks(), scores=(OWN, BETTER)))


@pytest.mark.parametrize(
    ("history", "is_said"),
    [
        ({"policy": "auto"}, True),
        ({"policy": "staged"}, False),
        ({"policy": "auto", "imported_trees": True}, False),
    ],
)
def test_the_simpler_candidate_wins_only_a_contest(shown, history, is_said):
    assert ("the simpler candidate wins" in shown(of_risks(), scores=(OWN, BETTER), **history)) == is_said


def test_an_unspent_budget_is_explained(shown):
    model = fitted_by_stages()._model
    plan = replace(model.plan, least_weight=model.cost_weight)
    at_least = replace(model, plans=(plan,), chosen=0)
    reason = "further purchases changed no held-out answer"
    printed = shown(replace(at_least, mean_cost=9))
    assert all(words in printed for words in (reason, "--scoring auroc", "--sensitivity", "--error-costs"))
    assert reason not in shown(replace(at_least, mean_cost=model.usual_cost))
    assert reason not in shown(replace(model, mean_cost=9))

"""The staged order as the main baseline."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import askless
from askless.evaluation.assessment import Assessment, Pooled
from askless.evaluation.baselines import Baselines
from askless.evaluation.current_practice import Today
from askless.fitted.spending import Spending
from askless.policies.baselines import Random
from askless.report import verdicts, words
from tests.evaluation.worlds import classifier, clinic, fitted_by_stages, signals

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")

X, Y = signals(600, 1)


def assessed(model):
    return Assessment.of(model, fitted_by_stages().simulate(X, Y)._assessment.cases)


def using(plan, mean_cost=4):
    """The model with one of its baselines as its only policy."""
    model = fitted_by_stages()._model
    always = np.zeros_like(model.winners)
    model = replace(model, plans=(plan(model),), winners=always, cap_winners=always, chosen=0)
    return model.adjusted(Spending(mean_cost=mean_cost))


@pytest.mark.parametrize(
    "terms",
    [{}, {"mean_cost": 2.5}, {"max_cost": 3}, {"costs": dict.fromkeys(X, 7), "cost_weight": 0.003}],
    ids=["of the fit", "less", "cap", "prices"],
)
def test_it_spends_what_the_policy_does(terms):
    # Under accuracy, a case whose answer is settled would stop even with budget left.
    simulation = fitted_by_stages(scoring="auroc").adjust(**terms).simulate(X, Y)
    staged = simulation._assessment.baseline("staged")
    assert staged.cost.mean() == pytest.approx(simulation.costs.mean(), rel=0.03)
    assert staged.cost.max() <= terms.get("max_cost", np.inf)


def test_it_stops_case_by_case_and_beats_buying_at_random():
    simulation = fitted_by_stages().simulate(X, Y)
    found = {one["baseline"]: one for one in simulation.compare()}
    assert list(found) == ["fixed_subset", "random", "all_features", "staged"]
    assert found["staged"]["accuracy"] > found["random"]["accuracy"] + 0.05
    assert len(set(simulation._assessment.baseline("staged").cost)) > 2


def test_it_keeps_to_the_rounds():
    model = askless.AcquisitionClassifier("static", mean_cost=3, max_rounds=1, effort=0.01)
    simulation = model.fit(X.iloc[:200, :5], Y[:200]).simulate(X.iloc[:, :5], Y)
    bills = simulation._assessment.baseline("staged").cost
    assert bills.min() == bills.max() > 0


def test_it_leads_the_tables_the_questions_and_the_curve():
    simulation = fitted_by_stages().simulate(X, Y)
    assessment = simulation._assessment
    assert words.overview(assessment).headings[3:5] == ["Staged order", "Fixed subset"]
    (question, answer), _ = verdicts.questions(assessment)
    assert question == "Would a staged order do as well?"
    assert f"accuracy is {simulation.compare()[-1]['accuracy']:.1%}" in answer
    lines = askless.plots.curve(simulation, Figure().subplots()).lines
    assert len(next(line for line in lines if line.get_label() == "Staged order").get_xdata()) > 3


def test_a_model_without_one_is_compared_as_far_as_it_can_be():
    assessment = classifier().simulate(*clinic(100, 1)[:2])._assessment
    assert list(assessment.rivals) == ["fixed_subset", "random", "all_features"]
    assert "staged" not in assessment.curves.points


@pytest.mark.parametrize(
    ("plan", "own", "other"),
    [
        (lambda model: model.cascade, "staged", "fixed_subset"),
        (lambda model: model.baseline, "fixed_subset", "staged"),
    ],
)
def test_a_policy_is_not_shown_beside_itself(plan, own, other):
    assessment = assessed(using(plan))
    assert list(assessment.rivals) == [other, "random", "all_features"]
    assert own not in assessment.curves.points
    answers = dict(zip(assessment.orders, dict(verdicts.questions(assessment)).values(), strict=True))
    assert "the policy is itself" in answers[own]
    assert "against the policy's" not in answers[own]
    assert "against the policy's" in answers[other]
    assert next(one for one in assessment.compare() if one["baseline"] == own)["log_loss_gap"] == 0


def test_folds_with_different_winners_are_compared_with_it():
    cases = assessed(fitted_by_stages()._model).cases
    folds = [
        Assessment.of(fitted_by_stages()._model, cases[:300]),
        Assessment.of(using(lambda model: model.cascade), cases[300:]),
    ]
    pooled = Pooled.join(folds, cases, Today(), np.arange(600))
    is_same = pooled.rivals["staged"].cost == pooled.run.cost
    assert is_same[300:].all()
    assert not is_same[:300].all()


def test_an_approver_is_warned_when_it_wins():
    caution = "A staged order does better on these cases"
    level = fitted_by_stages().adjust(max_cost=1)._model
    aimless = using(lambda model: replace(model.plan, policy=Random(4.0, 0)))
    assert any(
        line.startswith(caution) for line in verdicts.cautions(assessed(replace(aimless, cost_weight=1)))
    )
    assert not any(line.startswith(caution) for line in verdicts.cautions(assessed(level)))


def test_the_fixed_subset_ends_with_a_stage_if_one_is_near():
    assessment = assessed(fitted_by_stages()._model)
    model = assessment.model

    def length(mean_cost, stage_of):
        policy = replace(model.cascade.policy, stage_of=np.array(stage_of))
        staged = replace(model, cascade=replace(model.cascade, policy=policy))
        return len(Baselines(staged, assessment.cases).nearest_prefix(mean_cost))

    assert length(9.1, range(12)) == 9
    assert length(9.1, [0, 1, 2, 3, 4, 5, 6, 6, 6, 6, 7, 7]) == 10
    assert length(9.1, [0, 1, 2, 3, 4, 5, 6, 6, 6, 6, 6, 6]) == 9

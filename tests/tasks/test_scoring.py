"""Which scoring a model gets, what is refused, and how a test is judged."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score

import askless
from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessError
from askless.core.sampling import Sampling
from askless.estimators.base import as_columns
from askless.tables.table import as_table
from askless.tasks.class_scores import BALANCED_ACCURACY
from askless.tasks.classify import Classify
from askless.tasks.metrics import Cases, Run
from askless.tasks.regress import Regress
from askless.tasks.treat import Treat
from askless.training.prepare import prepare
from askless.training.settings import Settings
from tests.released.models import HERE, command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")

ROWS = 400
X = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["level", "noise"])
SIGNAL = X.level.to_numpy() + np.random.default_rng(1).normal(size=ROWS)
RARE = np.where(np.quantile(SIGNAL, 0.9) < SIGNAL, "ill", "well")
EVEN = np.where(np.median(SIGNAL) < SIGNAL, "ill", "well")
THREE = np.array(["a", "b", "c"])[np.digitize(SIGNAL, [0, 2])]
COSTS = [[0, 5], [1, 0]]
QUICK = {"policy": "static", "predictor": "circuit", "effort": 0.02, "max_cost": 1}


def task_for(y, weight=None, **parameters):
    kind = Regress if y.dtype.kind == "f" else Classify
    columns = as_columns(ROWS, target=y, weight=weight)
    return prepare(as_table(X), columns, kind, Settings(**parameters)).task


@cache
def fitted(scoring):
    return AcquisitionClassifier(scoring=scoring, **QUICK).fit(X, RARE)


@pytest.mark.parametrize(
    ("y", "parameters", "scoring", "risk_classes"),
    [
        (RARE, {}, "auroc", (0,)),
        (EVEN, {}, "accuracy", ()),
        (THREE, {"positive": "c"}, "accuracy", ()),
        (SIGNAL, {}, "rmse", ()),
        (RARE, {"weight": np.where(RARE == "ill", 9.0, 1.0)}, "accuracy", ()),
        (EVEN, {"weight": np.where(EVEN == "ill", 9.0, 1.0)}, "auroc", (1,)),
        (RARE, {"refer_cost": 1}, "accuracy", ()),
        (RARE, {"error_costs": COSTS}, None, ()),
        (RARE, {"positive": "ill", "specificity": 0.9}, None, ()),
        (RARE, {"scoring": "Accuracy"}, "accuracy", ()),
        (RARE, {"positive": "well"}, "auroc", (1,)),
        (EVEN, {"scoring": "LOG_LOSS"}, "log_loss", (1,)),
        (THREE, {"scoring": "log_loss"}, "log_loss", ()),
        (THREE, {"scoring": "auroc", "positive": ["b", "c"]}, "auroc", (1, 2)),
    ],
)
def test_the_scoring_and_its_risk_are_settled_on_the_training_rows(y, parameters, scoring, risk_classes):
    task = task_for(y, **parameters)
    assert (task.scoring, task.risk_classes) == (scoring, risk_classes)


@pytest.mark.parametrize(
    ("y", "parameters", "message"),
    [
        (RARE, {"scoring": "auc"}, "Did you mean 'auroc'"),
        (RARE, {"scoring": len}, "use one of 'accuracy'"),
        (RARE, {"scoring": "rmse"}, "is for a number"),
        (SIGNAL, {"scoring": "accuracy"}, "is for classes"),
        (THREE, {"scoring": "auroc"}, "with positive="),
        (RARE, {"scoring": "auroc", "error_costs": COSTS}, "Leave out scoring= or error_costs="),
        (RARE, {"scoring": "auroc", "positive": "ill", "sensitivity": 0.9}, "scoring= or sensitivity="),
    ],
)
def test_a_scoring_that_does_not_suit_is_refused_with_the_remedy(y, parameters, message):
    with pytest.raises(AsklessError, match=message):
        task_for(y, **parameters)


def test_treatments_take_no_scoring():
    columns = as_columns(ROWS, target=SIGNAL, treatment=np.arange(ROWS) % 2)
    settings = Settings(scoring="rmse", lower_is_better=False, treatment_costs=None)
    with pytest.raises(AsklessError, match="leave out scoring="):
        prepare(as_table(X), columns, Treat, settings)


def test_several_targets_take_rmse_only_if_all_are_numbers():
    model = AcquisitionRegressor("static", scoring="rmse", effort=0.02)
    assert model.fit(X, pd.DataFrame({"one": SIGNAL, "other": SIGNAL**2})).scoring_ is None
    with pytest.raises(AsklessError, match="Several targets are judged together"):
        model.fit(X, pd.DataFrame({"one": SIGNAL, "other": EVEN}))


def test_under_balanced_accuracy_the_answer_turns_at_the_share_of_the_class():
    task = task_for(RARE, scoring="balanced_accuracy")
    assert task.objective.weights @ [0.1, 0.9] == pytest.approx(1)
    assert task.answers(np.array([[0.11, 0.89], [0.09, 0.91]])).tolist() == ["ill", "well"]


def test_balanced_accuracy_has_the_value_and_the_standard_error_of_the_mean_recall():
    task, rng = task_for(THREE, scoring="balanced_accuracy"), np.random.default_rng(2)
    classes = np.unique(THREE, return_inverse=True)[1]
    choices = np.where(rng.random(ROWS) < 0.6, classes, rng.integers(3, size=ROWS))
    truth = np.eye(3)[classes]
    run = Run(np.zeros(ROWS), np.zeros(ROWS, int), np.eye(3)[choices], choices)

    def estimate(weights):
        cases = Cases(X.to_numpy(), truth, Sampling(weights=weights))
        return BALANCED_ACCURACY.estimate(task.score(run, truth, cases)[BALANCED_ACCURACY], cases.sampling)

    weights = rng.uniform(0.2, 3, ROWS)
    expected = balanced_accuracy_score(classes, choices, sample_weight=weights)
    assert estimate(weights).value == pytest.approx(expected)
    variance = sum(np.var(choices[classes == own] == own) / np.sum(classes == own) for own in range(3)) / 9
    assert estimate(None).high - estimate(None).value == pytest.approx(1.96 * variance**0.5, rel=0.02)


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "log_loss", "auroc"])
def test_a_test_and_its_curves_are_judged_by_the_scoring_whatever_its_class_shares(scoring):
    for y in (RARE, EVEN):
        assessment = fitted(scoring).simulate(X, y)._assessment
        assert assessment.main_metric.key == scoring
    assert assessment.curves.metric.key == scoring


def test_cases_of_one_class_are_judged_by_accuracy():
    assert fitted("auroc").simulate(X, np.full(ROWS, "well"))._assessment.main_metric.key == "accuracy"


def test_a_model_of_an_older_format_is_judged_by_the_shares_of_the_test():
    assert askless.load(HERE / "format2" / "static.askless").scoring_ is None
    model = fitted("auroc")._model
    old = AcquisitionClassifier()._adopt(replace(model, task=replace(model.task, scoring=None, rarest=None)))
    assert [old.simulate(X, y)._assessment.main_metric.key for y in (RARE, EVEN)] == ["auroc", "accuracy"]
    assert old.next({"level": 1}).risk is None


@pytest.mark.parametrize(("asked", "in_force"), [("log_loss", "log_loss"), (None, "auroc")])
def test_a_loaded_or_cloned_estimator_keeps_the_parameter(asked, in_force, tmp_path):
    fitted(asked).save(tmp_path / "model")
    loaded = askless.load(tmp_path / "model")
    assert (clone(loaded).scoring, loaded.scoring_) == (asked, in_force)
    assert loaded.next({"level": 1}).risk == fitted(asked).next({"level": 1}).risk > 0


def test_estimate_judges_by_the_scoring(tmp_path):
    X.assign(state=RARE).to_csv(table := tmp_path / "table.csv", index=False)
    options = "--target state --policy static --predictor circuit --effort 0.02 --folds 2 --max-cost 1 --json"
    found = json.loads(command("estimate", table, "--scoring", "Balanced_Accuracy", *options.split()))
    assert found["balanced_accuracy_low"] > 0.6

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score

from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessError, AsklessWarning, Scores, load
from askless.core.sampling import Sampling
from askless.estimators.base import as_columns
from askless.tables.table import as_table
from askless.tasks.classify import Classify
from askless.training.builders import MOST_PLANNED
from askless.training.candidates import PLANNER, candidates_for
from askless.training.folds import make_folds
from askless.training.prepare import prepare
from askless.training.selection import paired
from askless.training.settings import Settings
from tests.clinic import PRICES, clinic, diagnosis

QUICK = {"policy": "information", "predictor": "circuit", "effort": 0.05}


def test_the_model_depends_on_the_seed_and_not_on_threads_or_the_kind_of_frame(tmp_path):
    X, risk = clinic(2600)

    def saved(table, **settings):
        AcquisitionClassifier(costs=PRICES, effort=0.02, **settings).fit(table, diagnosis(risk)).save(
            tmp_path / "m"
        )
        return (tmp_path / "m").read_bytes()

    assert saved(X, n_jobs=1) == saved(pl.from_pandas(X), n_jobs=3) != saved(X, random_state=1)


def test_auto_buys_a_feature_whose_only_use_is_to_say_where_to_look():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([-1.0, 1.0], size=(5000, 6)), rng.integers(6, size=5000)])
    y = X[np.arange(5000), X[:, 6].astype(int)] > 0
    model = AcquisitionClassifier(max_cost=2, effort=0.3).fit(X[:4000], y[:4000])
    assert model.next({}).feature == "x6"
    assert model.score(X[4000:], y[4000:]) > 0.95


@pytest.mark.parametrize("training", ["cloning", "dagger", "planning"])
def test_a_student_learns_to_adapt_at_every_spending_level(training):
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], size=(4000, 5))
    y = np.where(X[:, 4] > 0, X[:, 1] + 3, X[:, 2] - 3)
    model = AcquisitionRegressor("learned", options={"training": training}, mean_cost=2.1, effort=0.3).fit(
        X, y
    )
    assert model.simulate(X[:200], y[:200]).metrics["rmse"] < 0.3
    assert [model.next(known).feature for known in ({}, {"x4": 1}, {"x4": -1})] == ["x4", "x1", "x2"]
    assert model.adjust(cost_weight=3).next({"x4": 1}).action == "stop"


def test_on_noise_auto_keeps_a_simple_policy_and_buys_next_to_nothing():
    rng = np.random.default_rng(0)
    model = AcquisitionClassifier(effort=0.05).fit(X := rng.normal(size=(3000, 6)), rng.random(3000) < 0.3)
    assert model.policy_ in ("staged", "static")
    assert model.simulate(X).costs.mean() <= 1


@pytest.mark.parametrize("policy", ["auto", "information", "aaco", "measures"])
def test_raising_the_cost_of_a_miss_raises_recall(policy):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    y = np.where(X.sum(axis=1) + rng.normal(size=4000) > 3.5, "rare", "common")
    recalls = []
    for miss in (20, 400):
        model = AcquisitionClassifier(policy, error_costs={"rare": miss, "common": 20}, effort=0.03)
        run = model.fit(X[:2600], y[:2600]).simulate(X[2600:])
        recalls.append(np.mean(run.predictions[y[2600:] == "rare"] == "rare"))
    assert recalls[1] > max(0.7, recalls[0] + 0.2)
    assert run.costs.mean() > 1


def test_probabilities_are_calibrated_where_the_policy_stops():
    class Overconfident:
        def predict(self, evidence):
            chance = 1 / (1 + np.exp(-6 * np.nansum(evidence.values, axis=1)))
            return np.column_stack([1 - chance, chance])

    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 4))
    y = X.sum(axis=1) + rng.normal(size=9000) > 0
    model = AcquisitionClassifier("static", predictor=Overconfident(), max_cost=2).fit(X[:5000], y[:5000])
    chances = model.predict_proba(X[5000:])
    assert chances.max(axis=1).mean() == pytest.approx(np.mean(chances.argmax(axis=1) == y[5000:]), abs=0.04)


def test_a_users_policy_runs_through_the_same_loop():
    class LastFirst:
        def score(self, evidence, offer):
            gains = np.tile(np.arange(1.0, len(offer.market) + 1), (len(evidence), 1))
            return Scores(gains - offer.cost_weight[:, None] * offer.prices, gains)

    X, risk = clinic(200)
    model = AcquisitionRegressor(LastFirst(), predictor="circuit", mean_cost=2, effort=0.02).fit(X, risk)
    assert set(map(tuple, model.simulate(X).acquired)) == {("postcode", "noise")}


def test_a_users_trees_stay_unchanged_and_survive_cloning():
    X, risk = clinic(300)
    X = X.select_dtypes("number").assign(row=np.arange(300))
    trees = HistGradientBoostingClassifier(max_iter=15).fit(X, risk > 1)
    with pytest.warns(AsklessWarning, match="uses 'row', which would be set aside"):
        model = AcquisitionClassifier(trees=trees, cost_weight=0, effort=0.05).fit(X, risk > 1)
        scores = cross_val_score(model, X[:120], risk[:120] > 1, cv=2)
    assert model.policy_ == "measures"
    np.testing.assert_allclose(model.predict_proba(X[:60]), trees.predict_proba(X[:60]), atol=1e-9)
    assert scores.min() > 0.8


def test_cheap_noise_does_not_go_before_a_dear_test_that_tells_the_class():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 10))).add_prefix("x")
    y = np.digitize(np.abs(X.x0) + 0.1 * rng.normal(size=1500), [0.5, 1.2])
    costs = dict.fromkeys(X, 1) | {"x0": 20}
    model = AcquisitionClassifier("static", costs=costs, max_cost=25, effort=0.1).fit(X, y)
    assert model.next({}).feature == "x0"


def test_groups_are_never_split():
    groups = np.repeat(np.arange(40), 25)
    X = np.column_stack([groups, np.arange(1000) + 0.5])
    columns = as_columns(1000, target=groups % 2, group=groups)
    folds = make_folds(prepare(as_table(X), columns, Classify, Settings()))
    assert all(not set(one.models.train.values[:, 0]) & set(one.held.values[:, 0]) for one in folds)
    assert sorted(np.concatenate([one.held.values[:, 1] for one in folds])) == list(X[:, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.assign(verdict=y), y), "'verdict' is a copy of"),
        (
            lambda X, y: (X.assign(dose=np.where(y == "ill", X.noise, np.nan)), y == "ill"),
            "'dose' is a copy of",
        ),
        (lambda X, y: (X, X.scan > 0), "'scan' alone all but gives"),
        (lambda X, y: (X, pd.Series(y).mask(np.arange(200) < 7)), "7 of 200 rows have no"),
        (lambda X, y: (X, np.where(np.arange(200) == 3, "odd", y)), "Fewer than 5 rows.*'odd'"),
    ],
)
def test_doubtful_training_data_is_reported(change, message):
    X, risk = clinic(200)
    with pytest.warns(AsklessWarning, match=message):
        AcquisitionClassifier(**QUICK).fit(*change(X, diagnosis(risk)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "aco"}, "use one of 'auto', .*'aaco'"),
        ({"options": {"neighbors": 3}}, "Did you mean 'neighbours'"),
        ({"options": {"subsets": 2.5}}, "a whole number"),
        ({"options": "search=local"}, "use a mapping"),
        ({"predictor": HistGradientBoostingClassifier()}, "as trees="),
        ({"effort": 0}, "from 0.01 to 100"),
        ({"policy": "measures", "predictor": "network"}, "leave out the predictor"),
        ({"costs": {"age": 1}}, "no price for 'sex'"),
    ],
)
def test_bad_settings_are_refused_before_training(settings, message):
    with pytest.raises(AsklessError, match=message):
        AcquisitionRegressor(**settings).fit(*clinic(50))


@pytest.mark.parametrize("policy", ["auto", "staged", "aaco", "learned", "measures", "random"])
@pytest.mark.parametrize("terms", [{"costs": [0, 0]}, {"given": [0, 1]}, {"max_cost": 0}])
def test_with_nothing_to_choose_every_policy_still_fits(policy, terms):
    X = np.random.default_rng(0).normal(size=(24, 2))
    model = AcquisitionRegressor(policy, effort=0.01, **terms).fit(X, X[:, 0])
    assert model.simulate(X).costs.max() == 0


@pytest.mark.parametrize("labels", [("absent", "Disease"), ("no", "Yes"), ("2", "10"), (10, 2)])
def test_classes_are_in_the_order_that_scorers_assume(labels):
    X, risk = clinic(200)
    y = np.array(labels)[(risk > 1) * 1]
    model = AcquisitionClassifier(**QUICK, max_cost=4).fit(X, y)
    assert model.classes_.tolist() == np.unique(y).tolist()
    assert get_scorer("roc_auc")(model, X, y) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_small_table_spends_what_its_curve_says(seed):
    X, risk = clinic(300, seed)
    model = AcquisitionClassifier(**QUICK, costs=PRICES, mean_cost=27, random_state=seed).fit(
        X, diagnosis(risk)
    )
    assert 22 < model.simulate(X).costs.mean() <= 27


def test_a_fixed_order_includes_columns_that_were_given_at_the_fit():
    X, risk = clinic(400)
    model = AcquisitionRegressor("static", predictor="circuit", given=["scan"], effort=0.05).fit(X, risk)
    with pytest.warns(AsklessWarning, match="adapts only in part"):
        assert model.adjust(given=[], max_cost=2).next({}).feature == "scan"


def test_with_error_costs_a_cap_means_the_same_at_the_fit_and_later(tmp_path):
    X, risk = clinic(300)
    settings = {
        "costs": PRICES,
        "error_costs": {True: 15, False: 15},
        "max_cost": 40,
        "coverage": 0.8,
        **QUICK,
    }
    model = AcquisitionClassifier(**settings).fit(X, risk > 1)
    assert model.adjust(max_cost=40).cost_weight_ == model.cost_weight_ > 0
    model.save(tmp_path / "model")
    restored = load(tmp_path / "model").get_params()
    assert restored["error_costs"].tolist() == [[0, 15], [15, 0]]
    assert [restored[name] for name in ("coverage", "predictor", "effort")] == [0.8, "circuit", 0.05]


def test_trees_laid_over_the_wrong_columns_are_reported():
    X = np.random.default_rng(0).normal(size=(200, 3))
    trees = HistGradientBoostingClassifier(max_iter=30).fit(X, X[:, 0] > 0)
    with (
        pytest.warns(AsklessWarning, match="no feature names"),
        pytest.warns(AsklessWarning, match="does worse"),
    ):
        AcquisitionClassifier(trees=trees, effort=0.01).fit(
            pd.DataFrame(X[:, ::-1], columns=[*"cba"]), X[:, 0] > 0
        )


def test_a_large_mean_does_not_hide_the_gains():
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = AcquisitionRegressor(**QUICK, max_cost=1, keep=["x1"]).fit(X, 1e7 + X[:, 1])
    assert model.next({}).feature == "x1"


def test_a_panel_can_be_answered_by_its_name():
    model = AcquisitionRegressor(**QUICK, costs=PRICES).fit(*clinic(200))
    assert model.next({"lipids": None}) == model.next({"ldl": None, "hdl": None})
    assert model.next({"lipids": {"ldl": 1, "hdl": 2}}).cost == 6
    with pytest.raises(AsklessError, match="answer its columns 'ldl', 'hdl'"):
        model.next({"lipids": 3})


def test_copies_within_a_group_add_no_evidence():
    losses, groups = np.random.default_rng(0).random((2, 30)), np.repeat(np.arange(30), 50)
    copied = paired(*losses[:, groups], Sampling(groups=groups))
    np.testing.assert_allclose(copied, paired(*losses, Sampling()))


@pytest.mark.filterwarnings("ignore:.*gives .y. away")
def test_positions_name_the_columns_of_a_plain_array():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = AcquisitionClassifier(costs={0: 1, 1: 7}, max_cost=8, **QUICK).fit(X, X[:, 1] > 0)
    assert model.next({1: 0.5}) == model.next({"x1": 0.5})
    assert model.next({1: 0.5}).cost == 7


@pytest.mark.filterwarnings("ignore:.*gives .y. away")
def test_options_that_the_policy_does_not_use_are_named():
    X = np.random.default_rng(0).normal(size=(200, 2))
    options = {"neighbours": 5, "lookahead": True, "flip_risk": 0.1}
    with pytest.warns(AsklessWarning, match="does not use 'neighbours', 'flip_risk' here"):
        AcquisitionClassifier(options=options, **QUICK).fit(X, X[:, 1] > 0)


@pytest.mark.filterwarnings("ignore:The mean cost leaps")
def test_after_cross_fitting_the_fixed_subset_is_judged_at_a_cost_that_it_can_spend():
    """At one weight, the folds buy different numbers of features."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5))
    y = np.where(X[:, 0] > 0, X[:, 1], X[:, 2]) > 0
    for mean_cost in (1.5, 2.5):
        model = AcquisitionClassifier("static", predictor="circuit", mean_cost=mean_cost, effort=0.05).fit(
            X, y
        )
        [score] = model._model.history.scores
        assert score.mean_cost == model.simulate(X).metrics["mean_cost"] == int(mean_cost)


def test_a_dominant_group_is_warned_of():
    X, risk = clinic(300)
    with pytest.warns(AsklessWarning, match="101 groups, the largest holds 67%.*about 2"):
        AcquisitionClassifier(**QUICK).fit(X, diagnosis(risk), groups=np.minimum(np.arange(300), 100))


def test_the_halves_that_judge_each_other_keep_groups_whole():
    groups = np.repeat(np.arange(12), 4)
    X = np.column_stack([groups, np.random.default_rng(0).normal(size=48)])
    model = AcquisitionRegressor("aaco", options={"labels": "drawn"}, predictor="circuit", effort=0.01)
    views = model.fit(X, X.sum(axis=1), groups)._model.plan.policy.views
    assert sorted(group for view in views for group in set(view.scenarios.sample.values[:, 0])) == [
        *range(12)
    ]


@pytest.mark.parametrize(("width", "plans"), [(MOST_PLANNED, True), (MOST_PLANNED + 1, False)])
def test_a_student_plans_only_on_a_narrow_table(width, plans):
    X = np.random.default_rng(0).normal(size=(20, width))
    problem = prepare(as_table(X), as_columns(20, target=X[:, 0]), None, Settings(policy="learned"))
    contenders = [candidate for candidate in candidates_for(problem) if candidate.can_win]
    assert len(contenders) == 1 + plans
    assert (PLANNER in contenders) == plans

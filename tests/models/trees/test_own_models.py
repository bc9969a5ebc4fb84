"""Models as users really build them answer as their own library does, or are refused with the reason."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn import ensemble as sk
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

import askless
from askless import AsklessError
from askless.models.trees.importing import read_ensemble
from askless.tables.table import as_table
from tests.models.trees.test_importing import TARGETS, encode, lightgbm_model, make_table, xgboost_model

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
TABLE, SCORE = make_table()
FRESH, FRESH_SCORE = make_table(300, seed=1)
NUMBERS = ["body mass", "visits", "pulse"]
TWO, FRESH_TWO = TARGETS["two"], (FRESH_SCORE > 1.5).astype(int)


def wrap(trees, X, y, **settings):
    kind = askless.AcquisitionRegressor if y.dtype == float else askless.AcquisitionClassifier
    return kind("static", trees=trees, cost_weight=0, effort=0.02, **settings).fit(X, y)


def assert_answers_alike(buyer, model, X, own=None):
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    expected = getattr(model, method)(X if own is None else own)
    np.testing.assert_allclose(getattr(buyer, method)(X), expected, atol=1e-4)


def graded(table):
    grades = pd.cut(table.visits, [-3, -1, 0, 4], labels=["low", "mid", "high"])
    return table.assign(visits=grades, floor=table.floor.astype(int) // 10)


@pytest.mark.parametrize("declared", ["auto", ["ward", "floor"], ["floor"]])
def test_lightgbm_with_ordered_and_declared_categories(declared, tmp_path):
    X, fresh = graded(TABLE), graded(FRESH)
    model = lightgbm_model("number").fit(X, SCORE, categorical_feature=declared)
    assert_answers_alike(wrap(model, X, SCORE), model, fresh)
    model.booster_.save_model(tmp_path / "model.txt")
    as_text = X.astype({"visits": object, "ward": object})
    assert_answers_alike(wrap(tmp_path / "model.txt", as_text, SCORE), model, fresh)


def test_xgboost_that_stores_no_category_names(tmp_path):
    X = TABLE[["body mass", "floor"]].assign(floor=pd.Categorical(TABLE.floor.astype(int) // 10))
    model = xgboost_model("number").fit(X, SCORE)
    saved = json.loads(model.get_booster().save_raw("json"))
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)  # as before 3.1
    (path := tmp_path / "old.json").write_text(json.dumps(saved))
    assert_answers_alike(wrap(path, X, SCORE), model, X)
    with pytest.raises(AsklessError, match="stores no names for the categories of 'floor'"):
        wrap(path, X.astype(float), SCORE)


def test_xgboost_trained_on_a_sparse_matrix():
    X, fresh = (table[NUMBERS].fillna(0).to_numpy() for table in (TABLE, FRESH))
    model = xgboost_model("number").fit(csr_matrix(X), SCORE)
    with pytest.raises(AsklessError, match=r"sparse matrix.*missing=0"):
        wrap(model, fresh, FRESH_SCORE)
    buyer = wrap(model.set_params(missing=0), fresh, FRESH_SCORE)
    assert_answers_alike(buyer, model.set_params(missing=np.nan), X, csr_matrix(X))


@pytest.mark.parametrize("make", [xgboost_model, lightgbm_model])
def test_categories_that_differ_by_case_or_are_empty(make):
    def renamed(*names):
        return TABLE.assign(ward=TABLE.ward.cat.rename_categories(names))

    X = renamed("a", "A", "01", "1")
    model = make("number").fit(X, SCORE)
    assert_answers_alike(wrap(model, X, SCORE), model, X)
    X = renamed("a", "A", "b", "")
    with pytest.raises(AsklessError, match="category ''"):
        wrap(make("number").fit(X, SCORE), X, SCORE)


def test_a_category_that_is_spelled_like_a_gap_stays_a_category():
    X = TABLE.assign(ward=TABLE.ward.cat.rename_categories(["north", "N/A", "south", "west"]))
    model = xgboost_model("number").fit(X, SCORE)
    assert_answers_alike(wrap(model, X, SCORE), model, X)


def one_hot(**settings):
    return make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler()), NUMBERS),
        (pre.OneHotEncoder(handle_unknown="ignore"), ["ward", "floor"]),
        **settings,
    )


ORDINAL = make_column_transformer(
    (pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["ward"]),
    (pre.FunctionTransformer(lambda cells: -np.log(cells + 9)), ["body mass"]),
    (pre.TargetEncoder(), ["floor"]),
    remainder="passthrough",
)


@pytest.mark.parametrize(
    ("steps", "trees"),
    [
        (one_hot(), sk.RandomForestClassifier(5, max_depth=5, random_state=0)),
        (one_hot(), sk.GradientBoostingClassifier(n_estimators=8)),
        (one_hot(sparse_threshold=1), xgboost_model("two")),
        (one_hot(sparse_threshold=1), lightgbm_model("two")),
        (ORDINAL, sk.HistGradientBoostingClassifier(max_iter=8, categorical_features=[0])),
        (ORDINAL, xgboost_model("two")),
    ],
)
def test_pipelines_of_column_wise_steps(steps, trees):
    model = make_pipeline(steps, trees).fit(TABLE, TWO)
    without_west = FRESH.ward != "west"
    buyer = wrap(model, FRESH[without_west], FRESH_TWO[without_west])
    assert_answers_alike(buyer, model, TABLE)


@pytest.mark.parametrize("step", [PCA(2), pre.Normalizer(), pre.FunctionTransformer(np.square)])
def test_pipelines_that_mix_or_fold_columns_are_refused(step):
    X = TABLE[NUMBERS].fillna(0)
    with pytest.raises(AsklessError, match="Cannot import this pipeline"):
        wrap(make_pipeline(step, xgboost_model("two")).fit(X, TWO), X, TWO)


CALIBRATED = {
    "xgboost": xgboost_model,
    "overfitted xgboost": lambda target: xgboost_model(
        target, n_estimators=28, learning_rate=1, reg_lambda=0, min_child_weight=0
    ),
    "lightgbm": lightgbm_model,
    "steep lightgbm": lambda target: lightgbm_model(
        target, sigmoid=2, objective="binary" if target == "two" else "multiclassova"
    ),
    "histograms": lambda _: sk.HistGradientBoostingClassifier(max_iter=5),
    "forest": lambda _: make_pipeline(one_hot(), sk.RandomForestClassifier(3, random_state=0)),
    "pipeline": lambda target: make_pipeline(
        one_hot(),
        sk.GradientBoostingClassifier(n_estimators=5, loss="exponential" if target == "two" else "log_loss"),
    ),
}


def calibrated(kind, method, target):
    if method == "temperature":
        pytest.importorskip("sklearn", minversion="1.8")
    trees = CALIBRATED[kind](target).fit(TABLE, TARGETS[target])
    held_out = FRESH_TWO if target == "two" else np.digitize(FRESH_SCORE, [0.5, 2.5])
    return CalibratedClassifierCV(FrozenEstimator(trees), method=method).fit(FRESH, held_out)


@pytest.mark.core
@pytest.mark.parametrize("target", ["two", "three"])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("kind", CALIBRATED)
def test_every_calibration_is_copied(kind, method, target):
    model, (schema, values) = calibrated(kind, method, target), encode(TABLE)
    imported = read_ensemble(model, as_table(TABLE))
    forest = imported.bind(schema, values, list(model.classes_), rows=np.arange(len(TABLE)))
    # XGBoost's own probabilities have single precision, which says little about odds of a million to one.
    tolerance = 0.02 if kind == "overfitted xgboost" else 1e-4
    np.testing.assert_allclose(forest.predict(values), model.predict_proba(TABLE), atol=tolerance)


@pytest.mark.core
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
def test_a_calibrated_model_answers_alike_from_its_file(method, tmp_path):
    model = calibrated("xgboost", method, "two")
    wrap(FrozenEstimator(model), TABLE, TWO).save(tmp_path / "model.askless")
    assert_answers_alike(askless.load(tmp_path / "model.askless"), model, FRESH)


@pytest.mark.core
@pytest.mark.parametrize("policy", ["static", "measures"])
def test_one_against_all_probabilities_are_the_models_own(policy, tmp_path):
    y = TARGETS["three"]
    model = lightgbm_model("three", objective="multiclassova").fit(TABLE, y)
    buyer = askless.AcquisitionClassifier(policy, trees=model, cost_weight=0, effort=0.02).fit(TABLE, y)
    buyer.save(tmp_path / "model.askless")
    assert np.abs(model.predict_proba(FRESH).sum(axis=1) - 1).max() > 0.05
    assert_answers_alike(askless.load(tmp_path / "model.askless"), model, FRESH)


@pytest.mark.core
@pytest.mark.parametrize("declared", ["from_dtype", ["ward"]])
@pytest.mark.parametrize(
    ("kind", "target"),
    [
        (DecisionTreeClassifier, "two"),
        (ExtraTreeRegressor, "number"),
        (partial(sk.RandomForestRegressor, 4), "number"),
        (partial(sk.ExtraTreesClassifier, 4), "three"),
    ],
)
def test_trees_and_forests_that_split_on_categories(kind, target, declared):
    pytest.importorskip("sklearn", minversion="1.10")
    y, without_west = TARGETS[target], (TABLE.ward != "west").to_numpy()
    model = kind(max_depth=6, categorical_features=declared, random_state=0).fit(TABLE, y)
    fresh = FRESH.assign(ward=FRESH.ward.cat.rename_categories({"north": "never seen"}))
    assert_answers_alike(wrap(model, TABLE[without_west], y[without_west]), model, fresh)


def test_a_calibration_of_several_models_is_refused():
    model = CalibratedClassifierCV(xgboost_model("two"), cv=2).fit(TABLE, TWO)
    with pytest.raises(AsklessError, match="ensemble=False"):
        wrap(model, TABLE, TWO)


@pytest.mark.parametrize(
    "model",
    [
        xgboost_model("number", n_estimators=60, max_depth=6),
        lightgbm_model("number", n_estimators=60),
        sk.RandomForestRegressor(20, random_state=0),
    ],
)
def test_a_coverage_needs_rows_that_the_trees_never_saw(model):
    model.fit(TABLE[NUMBERS], SCORE)
    with pytest.raises(AsklessError, match="trained on these rows"):
        wrap(model, TABLE[NUMBERS], SCORE, coverage=0.9)
    wrap(model, FRESH[NUMBERS], FRESH_SCORE, coverage=0.9)

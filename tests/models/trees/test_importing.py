import pickle
import sys
import warnings
from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble as sk
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from askless.core.errors import AsklessError, AsklessWarning
from askless.core.schema import Column, Schema
from askless.models.trees.importing import StoredTrees, read_ensemble
from askless.models.trees.sources.native import single_precision_limit

WARDS = ["north", "east", "south", "west"]


def make_table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "body mass": rng.normal(size=rows).round(1),
            "ward": pd.Categorical(rng.choice(WARDS, rows), categories=WARDS),
            "visits": rng.integers(-2, 4, rows).astype(float),
            "floor": pd.Categorical(rng.choice([30, 10, 20], rows)),
            "pulse": rng.normal(size=rows),
        }
    )
    score = table["body mass"] + 2 * table.ward.isin(["east", "west"]) + (table.visits == 0) - table.pulse
    score = (score + (table.floor == 20) + rng.normal(0, 0.3, rows)).to_numpy()
    table.loc[rng.random(rows) < 0.15, "pulse"] = np.nan
    table.loc[rng.random(rows) < 0.1, "ward"] = np.nan
    return table, score


TABLE, SCORE = make_table()
NUMBERS = TABLE[["body mass", "visits", "pulse"]]
TARGETS = {
    "number": SCORE,
    "positive": np.exp(SCORE / 3),
    "share": 1 / (1 + np.exp(-SCORE)),
    "two": (SCORE > 1.5).astype(int),
    "three": np.digitize(SCORE, [0.5, 2.5]),
}


def encode(table):
    """The table as askless holds it: columns reversed, text as sorted levels, other categories as numbers."""
    columns, cells = [], []
    for name in table.columns[::-1]:
        series = table[name].astype(object)
        if any(isinstance(value, str) for value in series):
            levels = sorted(series.dropna().unique())
            columns.append(Column(name, tuple(levels)))
            series = series.map({level: code for code, level in enumerate(levels)})
        else:
            columns.append(Column(name))
        cells.append(series.to_numpy(dtype=float))
    return Schema(tuple(columns)), np.column_stack(cells)


def assert_same(source, model, table):
    """Bind on the training rows, and compare on fresh ones through the model's public methods."""
    classes = list(model.classes_) if hasattr(model, "predict_proba") else None
    forest = read_ensemble(source).bind(*encode(table), classes)
    fresh = make_table(seed=1)[0][table.columns]
    fresh = (
        fresh.mask(np.random.default_rng(0).random(fresh.shape) < 0.1)
        if forest.takes_missing
        else fresh.dropna()
    )
    expected = model.predict_proba(fresh) if classes else model.predict(fresh)[:, None]
    np.testing.assert_allclose(forest.predict(encode(fresh)[1]), expected, atol=2e-5)
    return forest


def xgboost_model(target, **settings):
    kind = xgb.XGBClassifier if target in ("two", "three") else xgb.XGBRegressor
    return kind(**{"n_estimators": 8, "max_depth": 4, "enable_categorical": True, "n_jobs": 1} | settings)


def lightgbm_model(target, **settings):
    kind = lgb.LGBMClassifier if target in ("two", "three") else lgb.LGBMRegressor
    return kind(**{"n_estimators": 8, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1} | settings)


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("number", {}),
        ("number", {"booster": "dart", "rate_drop": 0.3}),
        ("number", {"num_parallel_tree": 3, "subsample": 0.7}),
        ("number", {"max_cat_to_onehot": 1}),
        ("positive", {"objective": "count:poisson"}),
        ("positive", {"objective": "reg:gamma"}),
        ("share", {"objective": "reg:logistic"}),
        ("two", {}),
        ("two", {"objective": "reg:logistic"}),
        ("three", {}),
        ("three", {"objective": "multi:softmax"}),
    ],
)
def test_xgboost_objects_and_files(target, settings, tmp_path):
    model = xgboost_model(target, **settings).fit(TABLE, TARGETS[target])
    assert_same(model, model, TABLE)
    for name in ("model.json", "model.ubj"):
        model.save_model(tmp_path / name)
        assert_same(tmp_path / name, model, TABLE)


@pytest.mark.parametrize(
    "settings",
    [{"missing": 0.0}, {"missing": -2.0}, {"tree_method": "exact", "gamma": 5, "enable_categorical": False}],
)
def test_xgboost_blanks_and_pruned_nodes(settings):
    model = xgboost_model("number", **settings).fit(NUMBERS, SCORE)
    assert_same(model, model, NUMBERS)


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("number", {}),
        ("number", {"zero_as_missing": True}),
        ("number", {"use_missing": False}),
        ("number", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("number", {"boosting_type": "dart"}),
        ("number", {"min_child_samples": 300}),
        ("positive", {"objective": "tweedie"}),
        ("share", {"objective": "cross_entropy"}),
        ("two", {"sigmoid": 1.7}),
        ("three", {}),
    ],
)
def test_lightgbm_objects_and_files(target, settings, tmp_path):
    model = lightgbm_model(target, **settings).fit(TABLE, TARGETS[target])
    model.booster_.save_model(tmp_path / "model.txt")
    (tmp_path / "windows.txt").write_bytes((tmp_path / "model.txt").read_bytes().replace(b"\n", b"\r\n"))
    for source in (model, model.booster_, str(tmp_path / "model.txt"), tmp_path / "windows.txt"):
        assert_same(source, model, TABLE)


@pytest.mark.parametrize(
    ("model", "target", "table"),
    [
        (sk.HistGradientBoostingClassifier(max_iter=5), "two", TABLE),
        (sk.HistGradientBoostingClassifier(max_iter=5), "three", TABLE),
        (sk.HistGradientBoostingRegressor(max_iter=5, loss="poisson"), "positive", TABLE),
        (sk.HistGradientBoostingRegressor(max_iter=5, categorical_features=["visits"]), "number", NUMBERS),
        (sk.GradientBoostingRegressor(n_estimators=5), "number", NUMBERS.fillna(0)),
        (sk.GradientBoostingClassifier(n_estimators=5, loss="exponential"), "two", NUMBERS.fillna(0)),
        (sk.GradientBoostingClassifier(n_estimators=5), "three", NUMBERS.fillna(0)),
        (sk.RandomForestClassifier(4, random_state=0), "three", NUMBERS),
        (sk.RandomForestRegressor(4, random_state=0), "number", NUMBERS),
        (sk.ExtraTreesClassifier(4, random_state=0), "two", NUMBERS),
        (DecisionTreeClassifier(random_state=0), "two", NUMBERS),
        (DecisionTreeRegressor(random_state=0), "number", NUMBERS),
    ],
)
def test_scikit_learn(model, target, table):
    assert_same(model.fit(table, TARGETS[target]), model, table)


def test_early_stopping_keeps_the_rounds_that_the_model_uses(tmp_path):
    checks = make_table(seed=2)
    model = xgboost_model("number", n_estimators=200, learning_rate=0.9, early_stopping_rounds=5)
    model.fit(TABLE, SCORE, eval_set=[checks], verbose=False).save_model(tmp_path / "m.json")
    for source in (model, tmp_path / "m.json"):
        assert len(assert_same(source, model, TABLE).roots) == model.best_iteration + 1
    with pytest.warns(AsklessWarning, match="all its rounds"):
        assert len(read_ensemble(model.get_booster()).trees) == model.best_iteration + 6
    model.get_booster().save_model(tmp_path / "bare.json")
    with pytest.warns(AsklessWarning, match="stopped early"):
        assert_same(tmp_path / "bare.json", model, TABLE)

    data = lgb.Dataset(TABLE, SCORE)
    booster = lgb.train(
        {"learning_rate": 0.9, "verbose": -1, "early_stopping_round": 5, "num_threads": 1},
        data,
        valid_sets=[data.create_valid(*checks)],
        keep_training_booster=True,
    )
    assert len(assert_same(booster, booster, TABLE).roots) == booster.best_iteration < booster.num_trees()


def test_a_model_describes_itself():
    table = TABLE.assign(constant=1.0)
    imported = read_ensemble(xgboost_model("two").fit(table, TARGETS["two"]))
    assert imported.feature_names == tuple(table.columns)
    assert imported.used == (0, 1, 2, 3, 4)
    assert imported.categories == {1: tuple(WARDS), 3: (10, 20, 30)}
    assert (imported.classify, imported.classes) == (True, None)
    assert imported.bind(*encode(TABLE), [0, 1]).n_columns == 5


@pytest.mark.parametrize("make", [xgboost_model, lightgbm_model])
def test_categories_beyond_ascii_and_a_constant_category(make):
    names = dict(zip(WARDS, ["Zürich", "Genève", "東京", "Bern"], strict=True))
    table = TABLE.assign(ward=TABLE.ward.cat.rename_categories(names))
    table.insert(0, "site", pd.Categorical(["main"] * len(table)))
    model = make("number").fit(table, SCORE)
    schema, values = encode(table)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        forest = read_ensemble(model).bind(schema, values, None)
    np.testing.assert_allclose(forest.predict(values)[:, 0], model.predict(table), atol=1e-5)


@pytest.mark.parametrize("make", [xgboost_model, lightgbm_model])
def test_nameless_models_match_by_position(make):
    schema, values = encode(NUMBERS)
    model = make("number").fit(values, SCORE)
    imported = read_ensemble(model)
    assert imported.feature_names is None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # LightGBM's wrapper makes up names and then misses them
        expected = model.predict(values)
    np.testing.assert_allclose(imported.bind(schema, values, None).predict(values)[:, 0], expected, atol=1e-5)
    with pytest.raises(AsklessError, match="3 features are matched by position"):
        imported.bind(*encode(TABLE), None)

    padded = read_ensemble(make("number").fit(np.column_stack([np.ones(len(values)), values]), SCORE))
    forest = padded.bind(replace(schema, set_aside={"one": "constant"}), values, None, ["one", *schema.names])
    np.testing.assert_allclose(forest.predict(values)[:, 0], expected, atol=1e-5)


def test_numbers_and_codes_held_as_categories():
    table = NUMBERS.assign(code=TABLE.ward.cat.codes.clip(0), flag=SCORE > 1)
    model = lightgbm_model("number").fit(table, SCORE, categorical_feature=["code"])
    columns = (*map(Column, NUMBERS), Column("code", ("3", "2", "1", "0")), Column("flag", ("True", "False")))
    values = table.assign(code=3 - table.code, flag=~table.flag).to_numpy(dtype=float)
    forest = read_ensemble(model).bind(Schema(columns), values, None)
    np.testing.assert_allclose(forest.predict(values)[:, 0], model.predict(table))


@pytest.mark.parametrize("model", [lightgbm_model("three"), sk.RandomForestClassifier(3, random_state=0)])
def test_classes_are_matched_by_name(model):
    model.fit(NUMBERS, np.array(["low", "mid", "high"])[TARGETS["three"]])
    schema, values = encode(NUMBERS)
    imported = read_ensemble(model)
    forest = imported.bind(schema, values, ["Low", "mid", "high"])
    np.testing.assert_allclose(forest.predict(values), model.predict_proba(NUMBERS)[:, [1, 2, 0]])
    with pytest.raises(AsklessError, match="'top'"):
        imported.bind(schema, values, ["low", "mid", "top"])
    with pytest.raises(AsklessError, match="3 classes"):
        imported.bind(schema, values, ["low", "mid"])
    with pytest.raises(AsklessError, match="classify"):
        imported.bind(schema, values, None)


def test_numbered_classes_are_taken_in_sorted_order_with_a_warning():
    model = xgboost_model("two").fit(NUMBERS, TARGETS["two"])
    schema, values = encode(NUMBERS)
    with pytest.warns(AsklessWarning, match="'no', 'yes', in sorted order"):
        forest = read_ensemble(model).bind(schema, values, ["yes", "no"])
    np.testing.assert_allclose(forest.predict(values), model.predict_proba(NUMBERS)[:, ::-1], atol=1e-6)


def test_columns_that_cannot_be_matched_are_named():
    imported = read_ensemble(lightgbm_model("number").fit(TABLE, SCORE))
    with pytest.raises(AsklessError, match=r"splits on 'pulse'.*Did you mean 'pulses'"):
        imported.bind(*encode(TABLE.rename(columns={"pulse": "pulses"})), None)
    schema, values = encode(TABLE.drop(columns="pulse"))
    with pytest.raises(AsklessError, match=r"'pulse', which was set aside \(dropped\)"):
        imported.bind(replace(schema, set_aside={"pulse": "dropped"}), values, None)
    with pytest.raises(AsklessError, match="'visits' as numbers"):
        imported.bind(*encode(TABLE.assign(visits="many")), None)
    with pytest.raises(AsklessError, match="'ward' as the categories"):
        imported.bind(*encode(TABLE.assign(ward=TABLE.ward.cat.codes)), None)
    with pytest.warns(AsklessWarning) as caught:
        imported.bind(*encode(TABLE.assign(ward=TABLE.ward.cat.rename_categories({"east": "annex"}))), None)
    assert ["'annex'" in str(caught[0].message), "'east'" in str(caught[1].message)] == [True, True]


def test_a_widened_schema_keeps_categories_that_the_rows_lack():
    model = lightgbm_model("number").fit(TABLE, SCORE)
    imported, (schema, values) = read_ensemble(model), encode(TABLE[TABLE.ward != "west"])
    schema = imported.widen(schema)
    assert schema.columns[3].levels == ("east", "north", "south", "west")
    forest = imported.bind(schema, values, None)
    np.testing.assert_allclose(forest.predict(encode(TABLE)[1])[:, 0], model.predict(TABLE))


@pytest.mark.parametrize(
    ("model", "target", "table"),
    [
        (xgboost_model("two"), "two", TABLE),
        (xgboost_model("number", missing=0.0), "number", NUMBERS),
        (lightgbm_model("three"), "three", TABLE),
        (lightgbm_model("number", zero_as_missing=True), "number", TABLE),
        (lightgbm_model("share", objective="cross_entropy"), "share", TABLE),
        (sk.HistGradientBoostingClassifier(max_iter=5), "three", TABLE),
        (sk.RandomForestClassifier(4, random_state=0), "three", NUMBERS),
        (sk.GradientBoostingRegressor(n_estimators=5), "number", NUMBERS.fillna(0)),
    ],
)
@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
def test_stored_trees_bind_to_another_table_as_their_source_does(model, target, table):
    source = read_ensemble(model.fit(table, TARGETS[target]))
    classes = tuple(map(str, model.classes_)) if source.classify else None
    schema, values = encode(table)
    stored = pickle.loads(pickle.dumps(StoredTrees(source.bind(schema, values, classes), schema, classes)))
    assert len(repr(stored)) < 50
    assert_same(stored, model, table)

    other = make_table(seed=3)[0]
    other["ward"] = other.ward.cat.rename_categories({"east": "annex"})
    other["floor"] = other.floor.astype(str)
    schema, values = encode(other[table.columns[::-1]].assign(extra=1.0))
    schema, classes = read_ensemble(stored).widen(schema), classes and classes[::-1]
    expected = source.bind(schema, values, classes)
    found = read_ensemble(stored).bind(schema, values, classes)
    if "ward" in table:
        assert schema.columns[2].levels == ("annex", "north", "south", "west", "east")
        values[:50, 2], values[50:60, 2] = 4, 5
    np.testing.assert_array_equal(found.predict(values), expected.predict(values))
    assert found.takes_missing == expected.takes_missing


def test_stored_trees_from_a_plain_array_match_by_position():
    schema, values = encode(NUMBERS)
    model = xgboost_model("number").fit(np.column_stack([np.ones(len(values)), values]), SCORE)
    first = replace(schema, set_aside={"one": "constant"}, inputs=("one", *schema.names), named=False)
    forest = read_ensemble(model).bind(first, values, None, first.inputs)
    second = Schema(tuple(map(Column, "abcd")))
    rows = np.column_stack([np.arange(len(values)), values])
    found = read_ensemble(StoredTrees(forest, first, None)).bind(second, rows, None)
    np.testing.assert_allclose(found.predict(rows)[:, 0], model.predict(rows), atol=1e-5)


@pytest.mark.parametrize("classify", [False, True])
def test_histogram_boosting_with_many_categories_and_splits_on_missing_alone(classify):
    rng = np.random.default_rng(0)
    codes, gap = rng.integers(100, size=3000), rng.random(3000) < 0.3
    table = pd.DataFrame({"x": np.where(gap, np.nan, rng.random(3000)), "town": pd.Categorical(codes)})
    table["town"] = table.town.cat.rename_categories(lambda code: f"t{code}").mask(codes == 7)
    targets = rng.integers(2, size=100)[codes] + gap
    kind = sk.HistGradientBoostingClassifier if classify else sk.HistGradientBoostingRegressor
    model = kind(max_iter=5).fit(table, targets)
    schema, values = encode(table)
    forest = read_ensemble(model).bind(schema, values, [0, 1, 2] if classify else None)
    expected = model.predict_proba(table) if classify else model.predict(table)[:, None]
    np.testing.assert_allclose(forest.predict(values), expected, atol=1e-12)


def test_a_copy_that_differs_from_its_source_is_refused():
    imported = read_ensemble(xgboost_model("number").fit(NUMBERS.fillna(0), SCORE))
    tree = imported.trees[0]
    tree.missing_left[0] = not tree.missing_left[0]
    with pytest.raises(AsklessError, match="differs from the model's own predictions"):
        imported.bind(*encode(NUMBERS.fillna(0)), None)


@pytest.mark.parametrize(
    ("model", "targets", "message"),
    [
        (xgb.XGBRegressor(booster="gblinear", n_estimators=2), SCORE, "linear"),
        (xgboost_model("two", objective="binary:hinge"), TARGETS["two"], "binary:hinge"),
        (xgboost_model("three", multi_strategy="multi_output_tree"), TARGETS["three"], "multi_output_tree"),
        (xgboost_model("number"), np.column_stack([SCORE, SCORE]), "several targets"),
        (lightgbm_model("number", linear_tree=True), SCORE, "linear_tree"),
        (lightgbm_model("number", reg_sqrt=True), SCORE, "sqrt"),
        (sk.GradientBoostingRegressor(init=LinearRegression(), n_estimators=2), SCORE, "another estimator"),
        (DecisionTreeRegressor(), np.column_stack([SCORE, SCORE]), "several targets"),
        (LinearRegression(), SCORE, "LinearRegression"),
    ],
)
def test_other_models_are_refused(model, targets, message):
    with pytest.raises(AsklessError, match="not fitted"):
        read_ensemble(model)
    with pytest.raises(AsklessError, match=message):
        read_ensemble(model.fit(NUMBERS.fillna(0), targets))


def test_bad_files_are_refused(tmp_path, monkeypatch):
    model = xgboost_model("number").fit(TABLE, SCORE)
    text = lightgbm_model("number").fit(TABLE, SCORE).booster_.model_to_string().encode()
    whole = bytes(model.get_booster().save_raw("json"))
    path = tmp_path / "model.json"
    with pytest.raises(AsklessError, match="Cannot read"):
        read_ensemble(path)
    for content, message in [
        (pickle.dumps(model), "pickle"),
        (b"", "not an XGBoost"),
        (b'{"a": 1}', "damaged"),
        (whole[:900], "damaged"),
        (bytes(model.get_booster().save_raw("ubj"))[:900], "damaged"),
        (text[:2000], "cut short"),
        (text[:-400], "cut short"),
        (text.replace(b"left_child=", b"left_child=7 "), "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(AsklessError, match=message):
            read_ensemble(path)
    path.write_bytes(whole)
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(AsklessError, match="pip install xgboost"):
        read_ensemble(path)


@given(st.floats(-1e30, 1e30))
def test_single_precision_limit_is_the_last_number_that_goes_left(threshold):
    limit = single_precision_limit(np.array([threshold]))[0]
    assert float(np.float32(limit)) <= threshold < float(np.float32(np.nextafter(limit, np.inf)))

"""Read scikit-learn's boosting, forests and single trees."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats
from askless.core.errors import AsklessError
from askless.models.trees.forest import LEAF, Tree
from askless.models.trees.sources.native import Native, single_precision_limit, unsupported


def read_object(model: Any) -> Native:
    """Read a fitted estimator."""
    from sklearn import ensemble, tree
    from sklearn.utils import get_tags

    readers = {
        (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor): _histogram,
        (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor): _boosting,
        (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor): _average,
        (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor): _average,
        (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor): _average,
    }
    reader = next((reader for kinds, reader in readers.items() if isinstance(model, kinds)), None)
    if reader is None:
        raise AsklessError(
            f"askless cannot import a {type(model).__name__}. Give an XGBoost or LightGBM model, or "
            "scikit-learn's gradient boosting, random forest, extra trees or decision tree, "
            "alone or at the end of a pipeline. From a search, take its best_estimator_."
        )
    if getattr(model, "n_outputs_", 1) > 1:
        raise unsupported(f"a {type(model).__name__} with several targets")
    classify = hasattr(model, "predict_proba")
    predict = partial(_unnamed, model.predict_proba if classify else model.predict)
    common = Native(
        trees=[],
        base=np.zeros(1),
        link="identity",
        classify=classify,
        n_features=model.n_features_in_,
        predict=predict,
        predict_frame=predict,
        feature_names=tuple(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None,
        classes=tuple(model.classes_.tolist()) if classify else None,
        takes_missing=get_tags(model).input_tags.allow_nan,
    )
    return reader(model, common)


def _unnamed(method: Any, rows: Any) -> Floats:
    """Call a model's method without its warning that the rows have no feature names."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return np.asarray(method(rows))


def _with_categories(native: Native, known: dict[int, NDArray[Any]]) -> Native:
    """Record the `known` categories, and make `predict` turn codes into the names that the model takes."""

    has_words = any(names.dtype.kind in "OU" for names in known.values())

    def predict(rows: Floats) -> Floats:
        table: Any = rows.astype(object if has_words else float)
        for feature, names in known.items():
            table[:, feature] = [np.nan if np.isnan(code) else names[int(code)] for code in rows[:, feature]]
        return native.predict(table)

    categories: Any = {feature: tuple(names.tolist()) for feature, names in known.items()}
    return replace(native, predict=predict, categories=categories)


def _histogram(model: Any, common: Native) -> Native:
    known = histogram_categories(model)
    codes = {feature: np.arange(len(names), dtype=float) for feature, names in known.items()}
    trees, base = histogram_trees(model, codes)
    number_link = "exp" if model.loss in ("poisson", "gamma") else "identity"
    link = _class_link(len(base)) if common.classify else number_link
    return _with_categories(replace(common, trees=trees, base=base, link=link), known)


def _boosting(model: Any, common: Native) -> Native:
    if model.init not in (None, "zero"):
        raise unsupported(f"a {type(model).__name__} that starts from another estimator")
    scale = 2.0 if model.loss == "exponential" else 1.0
    outputs = model.estimators_.shape[1]
    trees = [
        _tree(member, scale * model.learning_rate, output)
        for (_, output), member in np.ndenumerate(model.estimators_)
    ]
    link = _class_link(outputs) if common.classify else "identity"
    margins = model.decision_function if common.classify else model.predict
    native = replace(common, trees=trees, base=np.zeros(outputs), link=link, margin_scale=scale)
    return native.based_on(lambda rows: scale * _unnamed(margins, rows))


def _average(model: Any, common: Native) -> Native:
    """Read a random forest, extra trees or a single tree, whose prediction is the mean of the trees."""
    members = getattr(model, "estimators_", [model])
    trees = [_tree(member, 1 / len(members), 0) for member in members]
    known = _known_categories(model, "categorical")
    for tree, member in zip(trees, members, strict=True):
        for node in np.flatnonzero(np.isin(tree.column, list(known))).tolist():
            codes = np.arange(len(known[int(tree.column[node])]), dtype=float)
            go_left = _codes_that_go_left(member.tree_, node, len(codes))
            tree.split_on(node, codes, go_left, others_left=bool(tree.missing_left[node]))
    return _with_categories(replace(common, trees=trees, base=np.zeros(trees[0].values.shape[1])), known)


def _class_link(outputs: int) -> str:
    return "sigmoid" if outputs == 1 else "softmax"


def _tree(member: Any, scale: float, output: int) -> Tree:
    nodes = member.tree_
    return Tree(
        np.where(nodes.children_left == -1, LEAF, nodes.feature),
        single_precision_limit(nodes.threshold),
        nodes.children_left.copy(),
        nodes.children_right.copy(),
        nodes.missing_go_to_left.astype(bool),
        scale * nodes.value[:, 0],
        output,
    )


def _codes_that_go_left(nodes: Any, node: int, count: int) -> Bools:
    """Find which category codes go left at a node, by running a tree of just that split.

    scikit-learn stores some splits as sets and some as hashes, so they are not read directly.
    """
    kind, arguments, state = nodes.__reduce__()
    picked = np.array([node, nodes.node_count - 1, nodes.node_count - 1])  # the last node is a leaf
    split = state["nodes"][picked]
    split["feature"][0] = 0
    split["left_child"][0] = 1
    split["right_child"][0] = 2
    stump = kind(*arguments)
    stump.__setstate__({"max_depth": 1, "node_count": 3, "nodes": split, "values": state["values"][picked]})
    return np.asarray(stump.apply(np.arange(count, dtype=np.float32)[:, None]) == 1)


def _known_categories(model: Any, encoder: str) -> dict[int, NDArray[Any]]:
    """Per categorical feature, the categories that the model knows, in the order of its codes."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    known = model._preprocessor.named_transformers_[encoder].categories_
    features = np.flatnonzero(model.is_categorical_).tolist()
    return {feature: names[names == names] for feature, names in zip(features, known, strict=True)}


def histogram_categories(model: Any) -> dict[int, NDArray[Any]]:
    return _known_categories(model, "encoder")


def histogram_trees(model: Any, categories: dict[int, Floats]) -> tuple[list[Tree], Floats]:
    """Return the trees and the base margins. `categories` holds the value that stands for each code.

    The library has no public view of these trees, so tests hold the result against its `predict`.
    """
    # The model moves its categorical features to the front.
    features = np.array([*categories, *(f for f in range(model.n_features_in_) if f not in categories)])
    trees = []
    for predictors in model._predictors:
        for output, predictor in enumerate(predictors):
            nodes = predictor.nodes
            tree = Tree(
                np.where(nodes["is_leaf"], LEAF, features[nodes["feature_idx"]]),
                nodes["num_threshold"].copy(),
                nodes["left"].astype(int),
                nodes["right"].astype(int),
                nodes["missing_go_to_left"].astype(bool),
                nodes["value"][:, None].copy(),
                output,
            )
            for node in np.flatnonzero(nodes["is_categorical"] & (tree.column != LEAF)).tolist():
                known = categories[int(tree.column[node])]
                codes = np.arange(len(known))
                words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
                go_left = (words[codes // 32] >> (codes % 32)) & 1 == 1
                tree.split_on(node, known, go_left, others_left=bool(tree.missing_left[node]))
            trees.append(tree)
    return trees, np.ravel(model._baseline_prediction)

"""Read XGBoost models, through the JSON form that the library documents."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import warn
from askless.core.kernels import softmax
from askless.core.parallel import thread_count
from askless.models.trees.forest import LEAF, Tree
from askless.models.trees.sources.native import (
    Native,
    frame_categories,
    library,
    single_precision_limit,
    unsupported,
)
from askless.tables.table import Table

LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"), "identity"),
    **dict.fromkeys(("reg:absoluteerror", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("reg:logistic", "binary:logistic", "binary:logitraw"), "sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}


def read_file(path: Path, content: bytes, table: Table | None) -> Native:
    """Read a .json or .ubj file. A model that stopped early ends at its best round."""
    booster = library("xgboost", str(path)).Booster(model_file=bytearray(content))
    if _best_rounds(booster) < booster.num_boosted_rounds() and not booster.attr("scikit_learn"):
        warn(
            f"{path} stopped early, so askless uses its best {booster.best_iteration + 1} rounds of "
            f"{booster.num_boosted_rounds()}. To use them all, save it after set_attr(best_iteration=None)."
        )
    is_classifier = '"classifier"' in (booster.attr("scikit_learn") or "")
    return _read(booster, _best_rounds(booster), np.nan, is_classifier, table)


def read_object(model: Any, table: Table | None) -> Native:
    """Read a Booster or one of the scikit-learn wrappers, with the rounds that its `predict` uses."""
    if hasattr(model, "get_booster"):
        blank = np.nan if model.missing is None else model.missing
        booster = model.get_booster().copy()
        return _read(booster, _best_rounds(booster), blank, hasattr(model, "predict_proba"), table)
    if _best_rounds(model) < model.num_boosted_rounds():
        warn(
            "This Booster stopped early, but askless uses all its rounds, as its predict() does. "
            "For the best ones, save it to a file and give the path."
        )
    return _read(model.copy(), model.num_boosted_rounds(), np.nan, False, table)


def _best_rounds(booster: Any) -> int:
    best = booster.attr("best_iteration")
    rounds = int(booster.num_boosted_rounds())
    return rounds if best is None else min(int(best) + 1, rounds)


def _read(booster: Any, rounds: int, blank: float, is_classifier: bool, table: Table | None) -> Native:
    """Read the first `rounds` rounds of a Booster, in which the number `blank` marks a missing value."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective = learner["objective"]["name"]
    settings = learner["learner_model_param"]
    if objective not in LINKS:
        raise unsupported(f"an XGBoost model with the objective {objective!r}")
    if int(settings.get("num_target", 1)) > 1:
        raise unsupported("an XGBoost model with several targets")
    trees, stored = _trees(learner["gradient_booster"], rounds)
    kinds = booster.feature_types
    features = booster.num_features()
    booster.set_param("nthread", thread_count())

    def run(rows: Floats, raw: bool) -> Floats:
        matrix = library("xgboost", "this model").DMatrix(
            rows, missing=blank, feature_types=kinds, enable_categorical=True, nthread=thread_count()
        )
        answers = booster.predict(
            matrix, output_margin=raw, validate_features=False, iteration_range=(0, rounds)
        )
        return np.asarray(answers, dtype=float)

    def predict(rows: Floats) -> Floats:
        if objective == "multi:softmax":  # its own prediction is a label
            return softmax(run(rows, raw=True))
        answers = run(rows, raw=False)
        return 1 / (1 + np.exp(-answers)) if objective == "binary:logitraw" else answers

    names = tuple(booster.feature_names) if booster.feature_names else None
    categorical = [f for f, kind in enumerate(kinds or ()) if kind == "c"]
    # Before 3.1 XGBoost stored no category names, and took the codes of whatever frame it was given.
    given = frame_categories(table, names, features)
    return Native(
        trees,
        base=np.zeros(max(1, int(settings["num_class"]))),
        link=LINKS[objective],
        classify=objective.startswith(("binary", "multi")) or (is_classifier and objective == "reg:logistic"),
        n_features=features,
        predict=predict,
        # If the frame holds a category as plain numbers, XGBoost would mistake those for its codes.
        predict_frame=predict if given.keys() >= set(categorical) or not stored else None,
        feature_names=names,
        skips_sparse_zeros=bool(np.isnan(blank)),
        forgets_categories=names is not None,
        smallest_step=float(np.finfo(np.float32).eps),
        categories={f: _category_names(stored[f]) if stored else given.get(f) for f in categorical},
        respell=lambda feature, levels: _respelt(stored[feature], levels) if stored else None,
        blanks={} if np.isnan(blank) else dict.fromkeys(range(features), float(blank)),
    ).based_on(lambda rows: run(rows, raw=True))


def _trees(booster: dict[str, Any], rounds: int) -> tuple[list[Tree], list[dict[str, Any]]]:
    """Return the trees, and each feature's categories in the form in which they are stored."""
    if booster["name"] == "gblinear":
        raise unsupported("a linear XGBoost model")
    model = booster.get("gbtree", booster)["model"]
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * len(model["trees"])
    trees = [_tree(*parts) for parts in zip(model["trees"], model["tree_info"], weights, strict=True)]
    return trees[: model["iteration_indptr"][rounds]], model.get("cats", {}).get("enc", [])


def _tree(nodes: dict[str, Any], output: int, weight: float) -> Tree:
    if int(nodes["tree_param"]["size_leaf_vector"]) > 1:
        raise unsupported("an XGBoost model with multi_strategy='multi_output_tree'")
    left = np.array(nodes["left_children"])
    numbers = np.array(nodes["split_conditions"], dtype=np.float32)
    tree = Tree(
        np.where(left == -1, LEAF, nodes["split_indices"]),
        single_precision_limit(np.nextafter(numbers, np.float32(-np.inf))),  # XGBoost's test is strict
        left,
        np.array(nodes["right_children"]),
        np.array(nodes["default_left"], dtype=bool),
        weight * numbers[:, None].astype(float),
        output,
    )
    lists = (nodes.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*lists, strict=True):
        if left[node] != -1:
            go_right = np.array(nodes["categories"][start : start + size], dtype=float)
            tree.split_on(node, go_right, np.zeros(size, dtype=bool), others_left=True)
    return tree


def _category_names(stored: dict[str, Any]) -> tuple[object, ...] | None:
    if "offsets" not in stored:
        return tuple(stored["values"]) or None
    return tuple(_text(stored)[a:b].decode(errors="replace") for a, b in pairwise(stored["offsets"])) or None


def _text(stored: dict[str, Any]) -> bytes:
    return bytes(byte % 256 for byte in stored["values"])


def _respelt(stored: dict[str, Any], levels: tuple[str, ...]) -> tuple[object, ...] | None:
    """Recover names beyond ASCII, whose lengths XGBoost 3.2 counts in characters but stores as bytes.

    That shifts the names and cuts off the last ones. Each must fit exactly one level by what is left of it.
    """
    is_ascii = "offsets" not in stored or _text(stored).isascii()
    if is_ascii or set(_category_names(stored) or ()) <= set(levels):
        return None
    text = _text(stored).decode(errors="ignore")
    names: list[object] = []
    for start, stop in pairwise(stored["offsets"]):
        unused = (name for name in levels if name not in names)
        fits = [name for name in unused if len(name) == stop - start and name.startswith(text[start:stop])]
        if len(fits) != 1:
            return None
        names += fits
    return tuple(names)

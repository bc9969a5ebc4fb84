"""Read LightGBM models, through the text form in which the library saves them."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from askless.core.errors import AsklessError
from askless.core.parallel import thread_count
from askless.models.trees.forest import LEAF, Forest, Tree
from askless.models.trees.matching import match_labels
from askless.models.trees.sources.native import Native, frame_categories, library, unsupported
from askless.tables.cells import MISSING, fold
from askless.tables.table import Table

LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "cross_entropy", "multiclassova"), "sigmoid"),
    "multiclass": "softmax",
}
# The bits of a node's "decision_type".
CATEGORICAL = 1
MISSING_LEFT = 2
ZERO_IS_MISSING = 4
NAN_IS_MISSING = 8


def read_file(path: Path, content: bytes, table: Table | None) -> Native:
    """Read a .txt file."""
    text = content.decode().replace("\r\n", "\n")
    if "\nend of trees" not in text or text.count("\nparameters:") != text.count("\nend of parameters"):
        raise AsklessError(f"{path} is cut short. Save the LightGBM model again.")
    # The library ends the process on some damaged files, so it gets only what we could read ourselves.
    header, blocks = _sections(text)
    trees = [_tree(block, 0, 1.0) for block in blocks]
    Forest.of(trees, np.zeros(1), int(header["max_feature_idx"]) + 1, "exp", False)
    text = re.sub(r"\ntree_sizes=.*", "", text, count=1)
    return read_object(library("lightgbm", str(path)).Booster(model_str=text), table)


def read_object(model: Any, table: Table | None) -> Native:
    """Read a Booster or one of the scikit-learn wrappers, with the rounds that its `predict` uses."""
    booster = model if hasattr(model, "model_to_string") else model.booster_
    header, blocks = _sections(booster.model_to_string())
    objective, *options = header.get("objective", "custom").split()
    if objective not in LINKS or "sqrt" in options:
        raise unsupported(f"a LightGBM model with the objective {' '.join([objective, *options])!r}")
    outputs = int(header["num_tree_per_iteration"])
    names = tuple(booster.feature_name())
    slope = next((float(option[8:]) for option in options if option.startswith("sigmoid:")), 1.0)
    scale = slope / (len(blocks) // outputs if "average_output" in header else 1)
    trees = [_tree(block, index % outputs, scale) for index, block in enumerate(blocks)]
    classes = tuple(model.classes_.tolist()) if hasattr(model, "predict_proba") else None
    classify = objective.startswith(("binary", "multi")) or (bool(classes) and objective == "cross_entropy")

    def predict(rows: Any) -> Any:
        return booster.predict(rows, num_threads=thread_count())

    named = None if names == tuple(f"Column_{f}" for f in range(len(names))) else names
    return Native(
        trees,
        base=np.zeros(outputs),
        link=LINKS[objective],
        classify=classify,
        n_features=len(names),
        predict=predict,
        predict_frame=predict,
        feature_names=named,
        categories=_categories(booster, header, named, table),
        classes=classes,
        margin_scale=scale,
        blanks={feature: 0.0 for block in blocks for feature in _zero_is_missing(block)},
    )


def _zero_is_missing(block: dict[str, str]) -> list[int]:
    features, kinds = (np.array(block[name].split(), int) for name in ("split_feature", "decision_type"))
    return [int(feature) for feature in features[kinds & (ZERO_IS_MISSING | CATEGORICAL) == ZERO_IS_MISSING]]


def _sections(text: str) -> tuple[dict[str, str], list[dict[str, str]]]:
    """Parse the "key=value" lines of a saved model into its header and one block per tree."""
    sections = re.split(r"\nTree=\d+\n", text.partition("\nend of trees")[0])
    header, *blocks = (dict(line.partition("=")[::2] for line in part.split("\n")) for part in sections)
    return header, blocks


def _tree(block: dict[str, str], output: int, scale: float) -> Tree:
    """Build a tree from its block, with the splits first and the leaves, times `scale`, after them."""
    if block.get("is_linear", "0") != "0":
        raise unsupported("a LightGBM model with linear_tree=True")
    leaves = np.array(block["leaf_value"].split(), dtype=float)

    def per_node(name: str, kind: type, for_leaves: int = 0) -> Any:
        numbers: Any = np.array(block[name].split(), dtype=kind)
        if not len(numbers) + 1 == len(leaves) == int(block["num_leaves"]):
            raise ValueError(f"a tree has the wrong count of {name}")
        return np.concatenate([numbers, np.full(len(leaves), for_leaves)])

    threshold = per_node("threshold", float)
    kinds = per_node("decision_type", int)
    children = np.array([per_node("left_child", int), per_node("right_child", int)])
    # LightGBM writes a child that is leaf i as the negative number ~i.
    left, right = np.where(children < 0, len(leaves) - 1 + ~children, children)
    # A feature that was never missing in training reads NaN as zero.
    has_missing_branch = kinds & (ZERO_IS_MISSING | NAN_IS_MISSING)
    missing_left = np.where(has_missing_branch, kinds & MISSING_LEFT > 0, threshold >= 0)
    values = scale * np.concatenate([np.zeros(len(leaves) - 1), leaves])[:, None]
    tree = Tree(per_node("split_feature", int, LEAF), threshold, left, right, missing_left, values, output)
    bounds = np.array(block.get("cat_boundaries", "").split(), dtype=int)
    words = np.array(block.get("cat_threshold", "").split(), dtype="<u4")
    for node in np.flatnonzero(kinds & CATEGORICAL).tolist():
        bits = words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]].view(np.uint8)
        tree.members[node] = np.flatnonzero(np.unpackbits(bits, bitorder="little")).astype(float)
        tree.missing_left[node] = False
    return tree


def _categories(
    booster: Any, header: dict[str, str], names: tuple[str, ...] | None, table: Table | None
) -> dict[int, tuple[object, ...] | None]:
    """Return the category names of each categorical feature, or None where the model stores none.

    LightGBM stores the categories of each pandas category column, but not which columns those were, so that
    is inferred here. They need not be its categorical features: it takes an ordered one as a number, and
    others if told to.
    """
    ranges = header["feature_infos"].split()
    known = {feature for feature, span in enumerate(ranges) if span != "none" and not span.startswith("[")}
    stored = [tuple(levels) for levels in booster.pandas_categorical or ()]
    if not stored:
        return dict.fromkeys(sorted(known))
    if len(given := frame_categories(table, names, len(ranges))) == len(stored):
        return dict(zip(given, stored, strict=True))
    texts = [f for f, name in enumerate(names or ()) if table and table.has(name) and _is_text(table, name)]
    if len(texts) == len(stored):
        return dict(zip(texts, stored, strict=True))
    declared = booster.params.get("categorical_column", booster.params.get("categorical_feature"))
    if isinstance(declared, list):  # it includes constant columns, whose range is "none"
        known |= {feature for feature in declared if isinstance(feature, int)}
    for feature, (name, span) in enumerate(zip(names or (), ranges, strict=False)):
        if (
            table is not None
            and table.has(name)
            and span.startswith("[")
            and _was_coded(table, name, span, stored)
        ):
            known.add(feature)
    categories = dict(zip(sorted(known), stored, strict=False))
    highest = {f: max(map(float, re.findall(r"[^][:]+", ranges[f].replace("none", "0")))) for f in categories}
    if len(known) != len(stored) or any(highest[f] >= len(categories[f]) for f in categories):
        raise AsklessError(
            f"This LightGBM model stores the categories of {len(stored)} pandas columns, but not which "
            "those were, and its categorical features do not tell. Import it in Python, from a pandas frame "
            "with the types that it was trained on."
        )
    return {**categories}


def _is_text(table: Table, name: str) -> bool:
    words = table.words(table.find(name, "The tree model"))[0]
    return any(fold(word) not in MISSING and table.notation.number(word) is None for word in words)


def _was_coded(table: Table, name: str, span: str, stored: list[tuple[object, ...]]) -> bool:
    """Whether a numeric feature's range in training is that of the column's codes in some list."""
    words = [table.notation.spell(word) for word in table.words(name)[0] if fold(word) not in MISSING]
    for levels in stored:
        codes = match_labels(words, levels)
        found = [code for code in codes if code is not None]
        if (
            words
            and found == codes
            and list(map(str, codes)) != words
            and span == f"[{min(found)}:{max(found)}]"
        ):
            return True
    return False

"""Read the trees of scikit-learn's histogram boosting, which has no public view of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Floats
from askless.models.trees.forest import LEAF, Tree


def histogram_categories(model: Any) -> dict[int, NDArray[Any]]:
    """Per categorical feature, the categories that the model knows, in the order of its codes."""
    if model.is_categorical_ is None:
        return {}
    known = model._preprocessor.named_transformers_["encoder"].categories_
    features = np.flatnonzero(model.is_categorical_).tolist()
    return {feature: names[names == names] for feature, names in zip(features, known, strict=True)}


def histogram_trees(model: Any, categories: dict[int, Floats]) -> tuple[list[Tree], Floats]:
    """Return the trees and the base margins. `categories` holds the value that stands for each code."""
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

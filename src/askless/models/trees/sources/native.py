"""An ensemble in its own library's terms, as every reader returns it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.models.trees.forest import Forest, Tree


@dataclass(frozen=True, eq=False)
class Native:
    """Trees over the model's own features, in which a category is its code."""

    trees: list[Tree]
    base: Floats
    link: str
    classify: bool
    n_features: int
    predict: Callable[[Floats], Floats]
    """The library's own prediction: a number, the second class's probability, or that of every class."""
    feature_names: tuple[str, ...] | None
    categories: dict[int, tuple[object, ...] | None] = field(default_factory=dict)
    """For each categorical feature, the name of each code, or None if the model does not store them."""
    classes: tuple[object, ...] | None = None
    blanks: dict[int, float] = field(default_factory=dict)
    """For some features, a number that stands for a missing value."""
    takes_missing: bool = True
    respell: Callable[[int, tuple[str, ...]], tuple[object, ...] | None] = lambda feature, levels: None
    """Given a feature and the table's levels, its categories if the library stored them damaged."""

    def based_on(self, margins: Callable[[Floats], Floats]) -> "Native":
        """Take as the base what the library's `margins` add to the trees, however it stores that."""
        row = np.zeros((1, self.n_features))
        bare = Forest.of(self.trees, np.zeros(len(self.base)), self.n_features, "identity", False)
        blanks = np.array([self.blanks.get(feature, np.nan) for feature in range(self.n_features)])
        return replace(self, base=np.ravel(margins(row)) - replace(bare, blanks=blanks).margins(row)[0])


def library(name: str, purpose: str) -> Any:
    """Import the library that wrote a model file."""
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise AsklessError(
            f"Reading {purpose} needs {name}, to check the import against the model's own predictions. "
            f"Install it with: pip install {name}"
        ) from error


def unsupported(what: str) -> AsklessError:
    """The refusal of a model that is not a sum of trees with a known link."""
    return AsklessError(
        f"askless cannot import {what}. It reads sums of trees with constant leaves that predict one number "
        "or class probabilities. Give such a model, or let askless train the trees."
    )


def single_precision_limit(limits: Floats) -> Floats:
    """The largest numbers that are at most `limits` once rounded to float32, as some libraries do."""
    with np.errstate(over="ignore"):
        low = limits.astype(np.float32)
        low = np.where(low > limits, np.nextafter(low, np.float32(-np.inf)), low)
        middle = (low.astype(float) + np.nextafter(low, np.float32(np.inf))) / 2
        return np.asarray(np.where(middle.astype(np.float32) <= low, middle, np.nextafter(middle, -np.inf)))

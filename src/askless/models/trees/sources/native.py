"""An ensemble in its own library's terms, as every reader returns it."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.models.trees.forest import Curves, Forest, Tree
from askless.tables.table import Table

REFUSALS = (ValueError, TypeError, KeyError, AttributeError)
"""What libraries raise for rows that a model cannot take."""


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
    predict_frame: Callable[[Any], Floats] | None = None
    """Like `predict`, but from the user's own frame, and with any calibration."""
    curves: Curves | None = None
    margin_scale: float = 1.0
    """The sum of the trees, per unit of the library's `decision_function`."""
    smallest_step: float = float(np.finfo(float).eps)
    """The precision of the library's probabilities. A calibration keeps them this far from 0 and 1."""
    has_other: bool = False
    """Whether the code after a feature's last stands for any other category, which otherwise is missing."""
    skips_sparse_zeros: bool = False
    """Whether the zeros of a sparse matrix are missing values, which the model does not record."""
    forgets_categories: bool = False
    """Whether categories without names may have had some, rather than been given as codes."""

    @property
    def blank_row(self) -> Floats:
        return np.array([self.blanks.get(feature, np.nan) for feature in range(self.n_features)])

    def based_on(self, margins: Callable[[Floats], Floats]) -> "Native":
        """Set the base to the library's `margins` less the sum of the trees, on a row of zeros."""
        row = np.zeros((1, self.n_features))
        bare = Forest.of(self.trees, np.zeros(len(self.base)), self.n_features, "identity", False)
        return replace(
            self, base=np.ravel(margins(row)) - replace(bare, blanks=self.blank_row).margins(row)[0]
        )


def own_frame(table: Table | None, names: Sequence[str] | None, count: int) -> Any:
    """The pandas frame or array that `table` came from, with those of the model's columns that it has."""
    if table is None or (frame := table.origin) is None:
        return None
    if hasattr(frame, "to_pandas") and importlib.util.find_spec("pandas"):
        frame = frame.to_pandas()
    if names is None:
        is_whole = len(table.names) == count and (isinstance(frame, np.ndarray) or hasattr(frame, "iloc"))
        return frame if is_whole else None
    found = {name: table.names.index(table.find(name, "The model")) for name in names if table.has(name)}
    return (
        frame.iloc[:, list(found.values())].set_axis(list(found), axis=1) if hasattr(frame, "iloc") else None
    )


def frame_categories(
    table: Table | None, names: Sequence[str] | None, count: int
) -> dict[int, tuple[object, ...]]:
    """The categories of each feature that the user's frame holds as a pandas category."""
    frame = own_frame(table, names, count)
    kinds = enumerate(getattr(frame, "dtypes", ()))
    return {
        names.index(frame.columns[place]) if names else place: tuple(kind.categories.tolist())
        for place, kind in kinds
        if kind.name == "category"
    }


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

"""The feature columns of a model."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from askless.core.arrays import Ints
from askless.core.errors import AsklessError, suggest


def fold_name(text: str) -> str:
    """The form in which names and categories are compared: letter case and stray spaces do not count."""
    return " ".join(text.split()).casefold()


@dataclass(frozen=True)
class Column:
    """One feature.

    A category is held as its index in `levels`; the index `len(levels)` stands for any other category.
    """

    name: str
    levels: tuple[str, ...] | None = None
    """The categories, or None for a numeric column."""
    low: float = 0.0
    """The smallest number seen in training."""
    high: float = 0.0
    whole: bool = False
    """Whether every number seen in training was whole."""
    choices: tuple[float, ...] = ()
    """The distinct numbers seen in training, if they were few."""
    missing: tuple[str, ...] = ()
    """The user's own markers of a missing value, as given at the fit."""

    def show(self, value: float) -> str:
        """Write an encoded value as a person would."""
        if self.levels is None:
            return f"{value:.10g}"
        return self.levels[int(value)] if value < len(self.levels) else "(other)"


@dataclass(frozen=True)
class Schema:
    """The features in order, and the columns that were set aside."""

    columns: tuple[Column, ...]
    set_aside: dict[str, str] = field(default_factory=dict)
    """The reason why each other column of the training table is not a feature."""
    inputs: tuple[str, ...] = ()
    """The columns that were offered as features, in order: those of a plain array of cases."""
    named: bool = True
    """False if they came from a plain array."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def n_codes(self) -> Ints:
        """Per column, the number of category codes ("other" included), or 0 if it is numeric."""
        return np.array([0 if c.levels is None else len(c.levels) + 1 for c in self.columns], dtype=np.int64)

    @cached_property
    def _positions(self) -> dict[str, int | None]:
        exact: dict[str, int | None] = dict.fromkeys(self.set_aside)
        exact.update({name: index for index, name in enumerate(self.names)})
        return {fold_name(name): index for name, index in exact.items()} | exact

    def find(self, name: str, where: str) -> int | None:
        """Return the index of a feature, or None for a column that was set aside.

        An unknown name is an error, which `where` opens: "The price list".
        """
        by_position = () if self.named else (f"x{name}",)
        for key in (name, fold_name(name), *by_position):
            if key in self._positions:
                return self._positions[key]
        hint = suggest(name, self.names) or " Check its spelling, or remove it."
        raise AsklessError(f"{where} names {name!r}, which is not a feature column.{hint}")

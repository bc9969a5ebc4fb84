"""What a model is told of its features: their columns, and the price list as the user states it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real

import numpy as np

from askless.core.arrays import Ints
from askless.core.errors import AsklessError, suggest

PARTS = ("upper", "lower")
"""The two numbers of a pair such as 128/84."""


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
    """The smallest number seen in training, or a round one below it if only one row had that."""
    high: float = 0.0
    whole: bool = False
    """Whether every number seen in training was whole."""
    choices: tuple[float, ...] = ()
    """The distinct numbers seen in training, if they were few."""
    missing: tuple[str, ...] = ()
    """The markers of a missing value: the user's own, and the codes that the fit found."""
    reading: str = ""
    """How cells are read besides numbers: as a "grade", a "band", a "worded" code, a duration in "hours", a
    date as its "year", or one of the `PARTS` of a pair. A tick box is a "choice" if one cell lists all that
    is ticked, a "box" if its own cell is ticked or empty, and a "flag" if that says yes or no."""
    marks: tuple[tuple[str, float], ...] = ()
    """Texts that stand for encoded values, such as "<0.01", "2+" or the label of a code."""
    wording: str = ""
    """The question, if the training file gave its text."""
    question: str = ""
    """For a tick box, the name of the one purchase that reveals it and its fellows."""
    choice: str = ""
    """For a tick box, its label."""
    pools_rare: bool = False
    """Whether training had categories in one row only, which are not among the levels."""
    unit: str = ""
    """The unit that the cells of training had after their numbers."""
    pair: str = ""
    """For one number of a pair, the column that holds both."""
    splits_at_spaces: bool = False
    """For a tick box, whether a list of what is ticked may be joined by spaces."""

    @property
    def purchase(self) -> str:
        """The name under which it is bought, unless the price list puts it in a panel."""
        return self.question or self.pair or self.name

    @property
    def source(self) -> str:
        """The column of the training table that it was read from."""
        return self.question if self.reading == "choice" else self.pair or self.name

    def show(self, value: float) -> str:
        """Write an encoded value as a person would."""
        if self.levels is None:
            return next((text for text, marked in self.marks if marked == value), f"{value:.10g}")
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
    target_missing: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By target column, its markers of a missing value."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The columns of a table that the features are read from."""
        return tuple(dict.fromkeys(column.source for column in self.columns))

    @cached_property
    def boxes(self) -> dict[str, tuple[Column, ...]]:
        """The tick boxes of each question that has any."""
        questions = dict.fromkeys(column.question for column in self.columns if column.question)
        return {name: tuple(box for box in self.columns if box.question == name) for name in questions}

    @cached_property
    def compounds(self) -> dict[str, tuple[Column, ...]]:
        """The columns of each tick-all question and each pair."""
        names = dict.fromkeys(column.purchase for column in self.columns if column.question or column.pair)
        return {name: tuple(part for part in self.columns if part.purchase == name) for name in names}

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

        An unknown name raises an error whose message starts with `where`, such as "The price list".
        """
        by_position = () if self.named else (f"x{name}",)
        for key in (name, fold_name(name), *by_position):
            if key in self._positions:
                return self._positions[key]
        hint = suggest(name, self.names) or " Check its spelling, or remove it."
        raise AsklessError(f"{where} names {name!r}, which is not a feature column.{hint}")


@dataclass(frozen=True)
class Price:
    """The terms on which one feature, or one panel of features, can be bought.

    Parameters
    ----------
    feature : str
        A column's name, or the panel's own name if `columns` is given.
    cost : float
        What it costs, zero or more. Free features are taken first.
    columns : tuple of str
        For a panel: the columns that one purchase reveals.
    group : str, optional
        Features of one group share a fee, such as one blood draw.
    cost_in_group : float, optional
        What it costs once anything else of its group has been bought.
    requires : tuple of str
        What must be known first: ``"sex"``, ``"sex=female"``, ``"ward=a|b"`` or ``"age>=50"``.
    mandatory : bool
        Bought for every case that meets `requires`.
    forbidden : bool
        Never bought.
    """

    feature: str
    cost: float = 1.0
    columns: tuple[str, ...] = ()
    group: str | None = None
    cost_in_group: float | None = None
    requires: tuple[str, ...] = ()
    mandatory: bool = False
    forbidden: bool = False

    def __post_init__(self) -> None:
        for name in ("columns", "requires"):
            names = getattr(self, name)
            object.__setattr__(self, name, (names,) if isinstance(names, str) else tuple(map(str, names)))
        object.__setattr__(self, "cost", self._amount("Cost", self.cost))
        if self.cost_in_group is not None:
            object.__setattr__(self, "cost_in_group", self._amount("Cost in group", self.cost_in_group))
            self._check_discount(self.cost_in_group)
        if self.mandatory and self.forbidden:
            raise AsklessError(f"{self.feature!r} is both mandatory and forbidden; choose one.")

    def _amount(self, what: str, amount: object) -> float:
        if not isinstance(amount, Real) or not math.isfinite(amount):
            raise AsklessError(f"{what} of {self.feature!r} is {amount!r}; use a number, zero or more.")
        if amount < 0:
            raise AsklessError(f"{what} of {self.feature!r} is {float(amount):g}; use zero or more.")
        return float(amount)

    def _check_discount(self, in_group: float) -> None:
        if in_group > self.cost:
            raise AsklessError(
                f"{self.feature!r} costs {in_group:g} in its group but {self.cost:g} alone; "
                "the cost in a group leaves out the shared fee, so it cannot be higher."
            )
        if in_group != self.cost and not self.group:
            raise AsklessError(f"{self.feature!r} has a cost in a group but no group; name its group.")

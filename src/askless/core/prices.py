"""A price list as the user states it."""

import math
from dataclasses import dataclass
from numbers import Real

from askless.core.errors import AsklessError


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

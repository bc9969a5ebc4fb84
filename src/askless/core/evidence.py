"""What is known about each case."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, Keys, Rows, counters, rows_of, scramble


@dataclass(frozen=True, eq=False)
class Evidence:
    """A batch of cases, in which each cell is not asked, observed or unavailable.

    A step sees nothing else of a case. Two kinds of cell are known from the start: the given columns, which
    are free for every case (its stake and earlier results are among them), and the cells that it volunteers.

    Attributes
    ----------
    values : float64 array of shape (cases, columns)
        Observed values, with categories as codes. NaN in every other cell.
    unavailable : bool array of shape (cases, columns)
        Cells that were asked for and came back empty.
    volunteered : bool array of shape (cases, columns), optional
        Cells that the case brought along, and that are not billed.
    """

    values: Floats
    unavailable: Bools
    volunteered: Bools | None = None

    @classmethod
    def blank(cls, cases: int, columns: int) -> Self:
        """Cases about which nothing has been asked."""
        return cls(np.full((cases, columns), np.nan), np.zeros((cases, columns), dtype=bool))

    @classmethod
    def reveal(cls, rows: Floats, asked: Bools | bool = True, volunteered: Bools | None = None) -> Self:
        """What asking for some cells of `rows` shows. Empty cells come back unavailable."""
        return cls(np.where(asked, rows, np.nan), asked & np.isnan(rows), volunteered)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, cases: Rows) -> "Evidence":
        return Evidence(self.values[cases], self.unavailable[cases], rows_of(self.volunteered, cases))

    def only(self, cells: Bools) -> "Evidence":
        """Return the evidence as it would be if only the marked `cells` had been asked for."""
        return Evidence(np.where(cells, self.values, np.nan), self.unavailable & cells, self.volunteered)

    @cached_property
    def observed(self) -> Bools:
        return ~np.isnan(self.values)

    @cached_property
    def asked(self) -> Bools:
        return self.observed | self.unavailable

    def keys(self, seed: int = 0) -> Keys:
        """One hash per case, of its evidence and `seed` alone: the source of all randomness in a step."""
        cases, columns = np.nonzero(self.asked)
        cells = np.where(self.unavailable[cases, columns], np.inf, self.values[cases, columns]) + 0.0
        salts = scramble(counters(self.values.shape[1]))
        keys = np.full(len(self), seed, dtype=np.uint64)
        np.add.at(keys, cases, scramble(cells.view(np.uint64) + salts[columns]))
        return scramble(keys + np.uint64(1))

    def distinct(self) -> tuple["Evidence", Ints]:
        """Return the distinct cases and each case's index among them, so that equal cases share work."""
        keys = self.keys()
        if self.volunteered is not None:
            keys ^= Evidence.reveal(np.zeros_like(self.values), self.volunteered).keys(1)
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        # Put cases with the same observed columns side by side: trees then predict them a fifth faster.
        order = np.lexsort(np.packbits(self.observed[first], axis=1, bitorder="little").T)
        return self[first[order]], order.argsort()[index]

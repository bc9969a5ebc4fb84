"""A table of named columns, whatever it was read from."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, suggest
from askless.tables.cells import FLAGS, LARGEST, MISSING, PLAIN, Notation, fold
from askless.tables.frames import JOINT, Cells, cell_text, take_apart

_NOT_PLAIN = re.compile(r"[^-+0-9.eE\0]")
_GAP = re.compile(r"(?<!\d) | (?!\d)")


class NotANumberError(AsklessError):
    """A cell of a column that was read as numbers holds a text."""


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of numbers or of texts as typed. Make one with `as_table` or `read_table`."""

    names: tuple[str, ...]
    columns: tuple[Cells, ...]
    row_numbers: Ints
    """For messages: each row's line in its file, or its index in an array or frame."""
    source: str = "X"
    named: bool = True
    """False for a plain array, whose columns are called x0, x1, ... and matched by position."""
    categorical: frozenset[str] = frozenset()
    """The columns that a data frame declared to be categories."""
    notation: Notation = PLAIN
    separator: str | None = None
    """None unless the table was read from text."""
    missing: tuple[str, ...] = ()
    """The user's own markers of a missing value: "-999", or "glucose=0" for one column."""

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise AsklessError(f"{self.source} has two columns called {listing(repeated)}. Rename one.")

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def decimal(self) -> str:
        """The decimal mark that the table uses, or most likely would."""
        return self.notation.decimal

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def find(self, name: str, where: str) -> str:
        """Return the table's own spelling of a name. `where` opens the error: "--target"."""
        matches = self._matches(name)
        if len(matches) > 1:
            raise AsklessError(
                f"{where} names {name!r}, but {self.source} has {listing(matches)}. Rename one."
            )
        if not matches:
            hint = suggest(str(name), self.names) or f" Its columns are {listing(self.names)}."
            raise AsklessError(f"{where} names {name!r}, which is not a column of {self.source}.{hint}")
        return matches[0]

    def text(self, name: str) -> list[str]:
        """The cells of a column as typed."""
        cells = self._cells(name)
        if isinstance(cells, str):
            return cells.split(JOINT) if len(self) else []
        distinct, codes = np.unique(cells, return_inverse=True)
        words = [cell_text(value).replace(".", self.decimal) for value in distinct]
        return [words[code] for code in codes.tolist()]

    def contains(self, name: str, sign: str) -> bool:
        """Whether a sign occurs in any text of a column."""
        cells = self._cells(name)
        return isinstance(cells, str) and sign in cells

    def words(self, name: str) -> tuple[list[str], Ints]:
        """The distinct texts of a column, and each row's index into them. The user's markers are blank."""
        positions: dict[str, int] = {}
        codes = np.array([positions.setdefault(text, len(positions)) for text in self.text(name)], dtype=int)
        markers = self.markers(name)
        return ["" if markers and self.notation.key(word) in markers else word for word in positions], codes

    def numbers(self, name: str, flags: bool = True) -> Floats:
        """A column as numbers, NaN where missing. With `flags`, yes and true are 1, and no and false 0."""
        numbers = self.plain_numbers(name)
        if numbers is None:
            words, codes = self.words(name)
            read = [read_number(word, self.notation, flags) for word in words]
            if None in read:
                raise self.not_a_number(name, int(np.argmax(codes == read.index(None))))
            numbers = np.array(read, dtype=np.float64)[codes]
        if (huge := np.abs(numbers) > LARGEST).any():
            raise AsklessError(
                f"{self.cite(name, int(huge.argmax()))}, which is infinity or too large. "
                "Correct it, or leave the cell empty."
            )
        return numbers + 0.0  # -0.0 must hash as 0.0 does

    def plain_numbers(self, name: str) -> Floats | None:
        """A column as numbers if that takes no closer look at its cells, which is the fast and usual case."""
        cells = self._cells(name)
        if self.markers(name):
            return None
        if not isinstance(cells, str):
            return cells.astype(np.float64)
        if not self.notation.is_plain:
            if "." in cells or ("," in cells and "," in self.notation.doubtful):
                return None
            cells = cells.replace(",", ".")
        if _NOT_PLAIN.search(cells) or not len(self):
            return None
        try:
            return np.array([float(cell or "nan") for cell in cells.split(JOINT)])
        except ValueError:
            return None

    def cite(self, name: str, row: int) -> str:
        """Open a message about one cell."""
        text = self.text(name)[row]
        shown = text if len(text) <= 60 else text[:57] + "..."
        return f"{self.source}, row {self.row_numbers[row]}: column {name!r} holds {shown!r}"

    def not_a_number(self, name: str, row: int, remedy: str = "") -> NotANumberError:
        """The error for a cell that should be a number."""
        if self.notation.is_doubtful(self.text(name)[row]):
            return NotANumberError(
                f"{self.cite(name, row)}, in which the mark could group thousands or start decimals. "
                "Give the decimal mark: --decimal . or --decimal ,"
            )
        return NotANumberError(
            f"{self.cite(name, row)}, which is not a finite number. "
            f"Correct it, or name it with --missing if it means that there is no value{remedy}."
        )

    def take(self, rows: Ints | Bools | Sequence[int] | slice) -> "Table":
        """The table of some rows, given as indices, a mask or a slice."""
        chosen = np.arange(len(self))[rows if isinstance(rows, slice | np.ndarray) else list(rows)]

        def pick(cells: Cells) -> Cells:
            if isinstance(cells, str):
                return JOINT.join(map(cells.split(JOINT).__getitem__, chosen.tolist()))
            return cells[chosen]

        return replace(self, columns=tuple(map(pick, self.columns)), row_numbers=self.row_numbers[chosen])

    def drop(self, names: Iterable[str]) -> "Table":
        """The table without some columns."""
        gone = {self.find(name, "The list of columns to drop") for name in names}
        kept = {name: cells for name, cells in self._by_name.items() if name not in gone}
        return replace(self, names=tuple(kept), columns=tuple(kept.values()))

    @cached_property
    def _by_name(self) -> dict[str, Cells]:
        return dict(zip(self.names, self.columns, strict=True))

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(name_key(name), []).append(name)
        return spellings

    def _matches(self, name: str) -> list[str]:
        if name in self._by_name:
            return [name]
        near = self._by_key.get(name_key(str(name)), [])
        return [other for other in near if fold(other) == fold(str(name))] or near

    def _cells(self, name: str) -> Cells:
        return self._by_name[self.find(name, "The request")]

    def markers(self, name: str) -> set[str]:
        """The user's markers of a missing value that apply to a column."""
        markers = set()
        for marker in self.missing:
            column, sign, value = marker.rpartition("=")
            if not sign or not self.has(column):
                markers.add(PLAIN.key(marker))
            elif name_key(column) == name_key(name):
                markers.add(PLAIN.key(value))
        return markers


def name_key(name: str) -> str:
    """How column names are compared: "Blood Pressure" is "blood_pressure", but Q1_1 is not Q11."""
    return _GAP.sub("", re.sub(r"(?<=\w)[-.](?=\w)", " ", fold(name.replace("_", " "))))


def read_number(text: str, notation: Notation, flags: bool) -> float | None:
    """A cell of a numeric column: NaN if it is missing, and None if it is no number."""
    number = notation.number(text)
    if number is not None:
        return number
    folded = fold(text)
    return np.nan if folded in MISSING else FLAGS.get(folded) if flags else None


def as_table(data: Any, source: str = "X") -> Table:
    """Wrap a NumPy array, a list of rows, or a pandas, Polars or Arrow table. Numbers stay numbers."""
    if isinstance(data, Table):
        return data
    table = from_frame(data, source)
    for name, cells in zip(table.names, table.columns, strict=True):
        if not isinstance(cells, str) and cells.dtype.kind == "f" and np.isinf(cells).any():
            row = int(np.isinf(cells).argmax())
            raise AsklessError(
                f"{table.cite(name, row)}. Replace infinity by a number, or by NaN if missing."
            )
    return table


def from_frame(data: Any, source: str) -> Table:
    """Like `as_table`, but infinity is an error only in a column that is used."""
    names, columns, length, categorical = take_apart(data, source)
    return Table(
        names=names or tuple(f"x{index}" for index in range(len(columns))),
        columns=tuple(columns),
        row_numbers=np.arange(length),
        source=source,
        named=names is not None,
        categorical=categorical,
    )

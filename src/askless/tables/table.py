"""A table of named columns, and how arrays, lists of rows and data frames become one."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from askless.core import limits
from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, suggest
from askless.tables.cells import LARGEST, MISSING, PLAIN, Notation, cell_text, fold, read_number
from askless.tables.names import COLUMN_FORMS, Lookup, name_key
from askless.tables.single_precision import as_decimals

Cells: TypeAlias = NDArray[Any] | str
"""One column: numbers, or texts joined by `JOINT`, which takes a tenth of the memory of a list."""
JOINT = "\0"
_NOT_PLAIN = re.compile(r"[^-+0-9.eE\0]")
"""A character that cannot occur in a joined column of plain numbers."""
_SAS_ZERO = re.compile(r"(?<![^\0])5[.,](?:3976\d*|398|40?)[eE]-79(?![^\0])")
"""A cell such as 5.397605e-79, which is what pandas makes of a zero in a SAS transport file."""


class CellTypeError(AsklessError, TypeError):
    """A cell is neither text nor a number. scikit-learn expects a TypeError for that."""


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
    origin: Any = None
    """The user's own frame or array, if `as_table` was given one. `row_numbers` index it."""
    encoding: str | None = None
    """The file's encoding. With `sheet` and `header_row`, it lets results be written back into that file."""
    sheet: str | None = None
    header_row: int = 1
    wording: Mapping[str, str] = field(default_factory=dict)
    """By column, the question, if the file gave it."""
    labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)
    """By column, what its codes stand for, if the file gave that."""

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
        return bool(self._lookup.matches(name))

    def find(self, name: str, where: str) -> str:
        """Return the table's own spelling of a name. `where`, such as "The model", starts any error."""
        matches = [self.names[index] for index in self._lookup.matches(name)]
        if len(matches) > 1:
            raise AsklessError(
                f"{where} names {name!r}, but {self.source} has {listing(matches)}. Rename one."
            )
        if not matches:
            hint = suggest(str(name), self.names) or f" Its columns are {listing(self.names)}."
            raise AsklessError(f"{where} names {name!r}, which is not a column of {self.source}.{hint}")
        return matches[0]

    def own_names(self, names: Iterable[str]) -> set[str]:
        """Those of the names that are columns, as the table spells them."""
        return {self.find(name, "An option") for name in names if self.has(name)}

    def text(self, name: str) -> list[str]:
        """The cells of a column as typed."""
        cells = self._cells(name)
        if isinstance(cells, str):
            return cells.split(JOINT) if len(self) else []
        distinct, codes = np.unique(cells, return_inverse=True)
        distinct = as_decimals(distinct) if distinct.dtype.kind == "f" else distinct
        words = [cell_text(value).replace(".", self.decimal) for value in distinct]
        return [words[code] for code in codes.tolist()]

    def variety(self, name: str) -> int:
        """About how many distinct values the first cells of a column have. It is quick on any table."""
        cells = self._cells(name)
        return len(set(cells[:4000].split(JOINT)[:-1]) if isinstance(cells, str) else np.unique(cells[:1000]))

    def has_values(self, name: str) -> bool:
        """Whether any cell of a column is neither empty nor a spelling of missing."""
        return any(fold(word) not in MISSING for word in self.words(name)[0])

    def contains(self, name: str, sign: str) -> bool:
        """Whether the character `sign` occurs in any text of a column."""
        cells = self._cells(name)
        return isinstance(cells, str) and sign in cells

    def matches(self, name: str, pattern: re.Pattern[str]) -> bool:
        """Whether a pattern occurs in the texts of a column, each of which follows a `JOINT`."""
        cells = self._cells(name)
        return isinstance(cells, str) and pattern.search(JOINT + cells) is not None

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
            numbers = as_decimals(np.array(read, dtype=np.float64))[codes]
        if (huge := np.abs(numbers) > LARGEST).any():
            raise AsklessError(
                f"{self.cite(name, int(huge.argmax()))}, which is infinity or too large. "
                "Correct it, or leave the cell empty."
            )
        return numbers + 0.0  # -0.0 must hash as 0.0 does

    def plain_numbers(self, name: str) -> Floats | None:
        """A column as numbers by the fast and usual path, or None if its cells need reading one by one."""
        cells = self._cells(name)
        if self.markers(name):
            return None
        if not isinstance(cells, str):
            return as_decimals(cells)
        if not self.notation.is_plain:
            if "." in cells or ("," in cells and "," in self.notation.ambiguous):
                return None
            cells = cells.replace(",", ".")
        if _NOT_PLAIN.search(cells) or not len(self):
            return None
        ends = np.flatnonzero(np.frombuffer((cells + JOINT).encode(), np.uint8) == ord(JOINT))
        is_filled = np.diff(ends, prepend=-1) > 1
        numbers = np.full(len(ends), np.nan)
        try:
            numbers[is_filled] = np.fromiter(map(float, filter(None, cells.split(JOINT))), np.float64)
        except ValueError:
            return None
        return as_decimals(numbers)

    def cite(self, name: str, row: int) -> str:
        """The start of a message about one cell, such as: data.csv, row 3: column 'age' holds 'old'."""
        text = self.text(name)[row]
        shown = text if len(text) <= 60 else text[:57] + "..."
        return f"{self.source}, row {self.row_numbers[row]}: column {name!r} holds {shown!r}"

    def not_a_number(self, name: str, row: int, remedy: str = "") -> NotANumberError:
        """The error for a cell that should be a number."""
        return NotANumberError(self.cite(name, row) + self.notation.complaint(self.text(name)[row], remedy))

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

    def only(self, names: Iterable[str]) -> "Table":
        """The table of some columns, in that order."""
        own = tuple(self.find(name, "The request") for name in names)
        return replace(self, names=own, columns=tuple(map(self._by_name.__getitem__, own)))

    @cached_property
    def _by_name(self) -> dict[str, Cells]:
        return dict(zip(self.names, self.columns, strict=True))

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.names, COLUMN_FORMS)

    def _cells(self, name: str) -> Cells:
        return self._by_name[self.find(name, "The request")]

    def with_markers(self, markers: Mapping[str, Iterable[str]]) -> "Table":
        """The table with more markers of a missing value, by column."""
        more = (f"{name}={marker}" for name, own in markers.items() for marker in own)
        return replace(self, missing=(*self.missing, *more))

    def markers(self, name: str) -> set[str]:
        """The user's markers of a missing value that apply to a column."""
        return (
            self._markers.get(None, set()) | self._markers.get(name_key(name), set())
            if self.missing
            else set()
        )

    @cached_property
    def _markers(self) -> dict[str | None, set[str]]:
        """The user's markers of missing, by the `name_key` of their column. Those under None apply to all."""
        markers: dict[str | None, set[str]] = {}
        for marker in self.missing:
            # Both the column's name and the value may hold an "=" of their own, as in "age=99=Refused".
            signs = (place for place, letter in enumerate(marker) if letter == "=")
            sign = max((place for place in signs if self.has(marker[:place])), default=None)
            if sign is None:
                markers.setdefault(None, set()).add(PLAIN.key(marker))
            else:
                markers.setdefault(name_key(marker[:sign]), set()).add(PLAIN.key(marker[sign + 1 :]))
        return markers


def pack(texts: Sequence[str]) -> str:
    """Join the texts of one column into one string, dropping any `JOINT` that they hold themselves."""
    joined = JOINT.join(texts)
    if joined.count(JOINT) >= len(texts):
        joined = JOINT.join(text.replace(JOINT, "") for text in texts)
    return _SAS_ZERO.sub("0", joined) if "-79" in joined else joined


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
    return replace(table, origin=data)


def is_frame(data: object) -> bool:
    """Whether this is a pandas, Polars or Arrow table."""
    return any(
        kind.__name__ in ("DataFrame", "LazyFrame", "Table", "RecordBatch") for kind in type(data).__mro__
    )


def from_frame(data: Any, source: str) -> Table:
    """Like `as_table`, but infinity is an error only in a column that is used."""
    if hasattr(data, "toarray") and hasattr(data, "nnz"):
        raise AsklessError(f"{source} is sparse, and sparse input is not supported. Use {source}.toarray().")
    if isinstance(data, np.ndarray | list | tuple):
        return _from_rows(data, source)
    if isinstance(data, Mapping):
        return _from_mapping(data, source)
    import narwhals as nw

    pandas = sys.modules.get("pandas")
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(data, arrow.RecordBatch):
        data = arrow.table(data)
    if pandas and isinstance(data, pandas.DataFrame):
        return _from_pandas(data, source)
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise AsklessError(f"{source} has two columns of the same name. Rename one.") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return _from_rows(data, source)
    _check_shape(frame.shape, source)
    declared = [name for name, kind in frame.schema.items() if kind in (nw.Categorical, nw.Enum)]
    columns = [_from_series(series, source) for series in frame.iter_columns()]
    return _table(source, frame.columns, columns, len(frame), declared)


def _table(
    source: str, names: Iterable[object] | None, columns: list[Cells], rows: int, declared: Iterable[str] = ()
) -> Table:
    stand_ins = (f"x{index}" for index in range(len(columns)))
    own = tuple(map(str, names or stand_ins))
    return Table(own, tuple(columns), np.arange(rows), source, names is not None, frozenset(declared))


def _from_mapping(data: Mapping[Any, Any], source: str) -> Table:
    vectors = [np.asarray(cells, dtype=object) for cells in data.values()]
    if len({vector.shape for vector in vectors}) != 1 or vectors[0].ndim != 1:
        raise AsklessError(f"{source} must map each column's name to a list of its cells, all of one length.")
    _check_shape((len(vectors[0]), len(vectors)), source)
    columns = [_from_vector(vector, source) for vector in vectors]
    return _table(source, data, columns, len(vectors[0]))


def _from_series(series: Any, source: str) -> Cells:
    fits_numpy = series.dtype.is_integer() and not series.null_count() and "128" not in str(series.dtype)
    if series.dtype.is_float() or fits_numpy:
        return _from_vector(series.to_numpy(), source)
    return _from_objects(series.to_list())


def _from_pandas(frame: Any, source: str) -> Table:
    """Convert pandas directly, since narwhals refuses repeated or numeric names and mixed objects."""
    _check_shape(frame.shape, source)
    names = tuple(" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame)
    columns = []
    declared = set()
    for name, (_, series) in zip(names, frame.items(), strict=True):
        if series.dtype.name == "category":
            declared.add(name)
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iufc":
            columns.append(_from_vector(series.to_numpy(), source))
        elif series.dtype.kind == "f":
            columns.append(series.to_numpy(getattr(series.dtype, "numpy_dtype", float), na_value=np.nan))
        else:
            columns.append(_from_objects(series.tolist()))
    if list(frame.columns) == list(range(len(names))):  # pandas' stand-in for no names
        return _table(source, None, columns, len(frame), [f"x{name}" for name in declared])
    return _table(source, names, columns, len(frame), declared)


def _from_rows(data: Any, source: str) -> Table:
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        _check_shape((len(data), len(names)), source)
        columns = [_from_objects([row.get(name) for row in data]) for name in names]
        return _table(source, names, columns, len(data))
    array = _as_array(data, source)
    if array.dtype.names and array.ndim == 1:
        _check_shape((len(array), len(array.dtype.names)), source)
        columns = [_from_vector(array[name], source) for name in array.dtype.names]
        return _table(source, array.dtype.names, columns, len(array))
    if array.ndim != 2:
        raise AsklessError(
            f"Expected a 2D array or a data frame for {source}, got a {array.ndim}D {type(data).__name__}. "
            "Reshape your data to one row per case and one column per feature."
        )
    _check_shape(array.shape, source)
    kinds = set(map(type, array.flat)) if array.dtype == object else ()
    if odd := [kind.__name__ for kind in kinds if issubclass(kind, dict | list | set | tuple | np.ndarray)]:
        raise CellTypeError(
            f"{source} holds a {min(odd)}; each cell of this argument must be a string or a number."
        )
    by_column = np.empty(array.shape[::-1], dtype=np.uint8 if array.dtype == bool else array.dtype)
    for start in range(0, len(array), 256):  # in strips that stay in the cache
        by_column[:, start : start + 256] = array[start : start + 256].T
    return _table(source, None, [_from_vector(column, source) for column in by_column], len(array))


def _as_array(data: Any, source: str) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data)
    try:
        array = np.asarray(data)
        # NumPy writes the numbers and NaN of a mixed list as text in its own way.
        return np.asarray(data, dtype=object) if array.dtype.kind in "US" else array
    except (ValueError, TypeError):
        raise AsklessError(f"The rows of {source} differ in length. Put None in the empty cells.") from None


def _check_shape(shape: tuple[int, ...], source: str) -> None:
    for count, what in zip(shape, ("sample", "feature"), strict=True):
        if not count:
            raise AsklessError(f"{source} has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    limits.check_shape(shape[0], shape[1], source)


def _from_vector(vector: NDArray[Any], source: str) -> Cells:
    if vector.dtype.kind == "c":
        raise AsklessError(f"Complex data not supported: {source} holds complex numbers. Use real ones.")
    if vector.dtype.kind in "iuf" and vector.ndim == 1:
        return vector
    return _from_objects(list(vector) if vector.dtype.kind in "mM" else vector.tolist())


def _from_objects(values: list[Any]) -> Cells:
    """A column of Python values as an array if all are numbers or None, and otherwise as joined texts."""
    absent = {kind for kind in set(map(type, values)) if kind.__name__ in ("NoneType", "NAType")}
    if set(map(type, values)) - absent <= {float, int, np.float64, np.int64, Decimal}:
        numbers = [np.nan if type(value) in absent else value for value in values] if absent else values
        # Longer whole numbers are identifiers, which a float would round.
        if all(abs(number) < 2**53 for number in numbers if not isinstance(number, float)):
            return np.array(numbers, dtype=np.float64)
    return pack([cell_text(value) for value in values])

"""Arrays, lists of rows and data frames, taken apart into columns."""

import datetime
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from askless.core import limits
from askless.core.errors import AsklessError
from askless.tables.cells import write_number

Cells: TypeAlias = NDArray[Any] | str
"""One column: numbers, or texts joined by `JOINT`, which takes a tenth of the memory of a list."""
JOINT = "\0"


class Parts(NamedTuple):
    names: tuple[str, ...] | None
    columns: list[Cells]
    length: int
    categorical: frozenset[str] = frozenset()


class CellTypeError(AsklessError, TypeError):
    """A cell is neither text nor a number. scikit-learn expects a TypeError for that."""


def pack(texts: Sequence[str]) -> str:
    """Join the texts of one column."""
    joined = JOINT.join(texts)
    if joined.count(JOINT) >= len(texts):
        return JOINT.join(text.replace(JOINT, "") for text in texts)
    return joined


def cell_text(value: object) -> str:
    """Write a Python value as it would stand in a CSV file."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        # Through str, so that a float32 of 0.1 is not written as 0.10000000149.
        return "" if np.isnan(value) else write_number(float(str(value)))
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, list | tuple):
        return ";".join(map(cell_text, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_frame(data: object) -> bool:
    """Whether this is a pandas, Polars or Arrow table."""
    return any(kind.__name__ in ("DataFrame", "LazyFrame", "Table") for kind in type(data).__mro__)


def take_apart(data: Any, source: str) -> Parts:
    """Split a table of any supported kind."""
    if hasattr(data, "toarray") and hasattr(data, "nnz"):
        raise AsklessError(f"{source} is sparse, and sparse input is not supported. Use {source}.toarray().")
    if isinstance(data, np.ndarray | list | tuple):
        return _from_rows(data, source)
    if isinstance(data, Mapping):
        return _from_mapping(data, source)
    import narwhals as nw

    pandas = sys.modules.get("pandas")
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
    declared = frozenset(name for name, kind in frame.schema.items() if kind in (nw.Categorical, nw.Enum))
    columns = [_from_series(series, source) for series in frame.iter_columns()]
    return Parts(tuple(frame.columns), columns, len(frame), declared)


def _from_mapping(data: Mapping[Any, Any], source: str) -> Parts:
    vectors = [np.asarray(cells, dtype=object) for cells in data.values()]
    if len({vector.shape for vector in vectors}) != 1 or vectors[0].ndim != 1:
        raise AsklessError(f"{source} must map each column's name to a list of its cells, all of one length.")
    _check_shape((len(vectors[0]), len(vectors)), source)
    return Parts(tuple(map(str, data)), [_from_vector(vector, source) for vector in vectors], len(vectors[0]))


def _from_series(series: Any, source: str) -> Cells:
    if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
        return _from_vector(series.to_numpy(), source)
    return _from_objects(series.to_list())


def _from_pandas(frame: Any, source: str) -> Parts:
    """Not through narwhals, which takes neither repeated nor numeric names, nor columns of mixed objects."""
    _check_shape(frame.shape, source)
    names = tuple(" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame)
    columns, declared = [], set()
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
        return Parts(None, columns, len(frame), frozenset(f"x{name}" for name in declared))
    return Parts(names, columns, len(frame), frozenset(declared))


def _from_rows(data: Any, source: str) -> Parts:
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        _check_shape((len(data), len(names)), source)
        columns = [_from_objects([row.get(name) for row in data]) for name in names]
        return Parts(tuple(map(str, names)), columns, len(data))
    array = _as_array(data, source)
    if array.dtype.names and array.ndim == 1:
        _check_shape((len(array), len(array.dtype.names)), source)
        return Parts(
            array.dtype.names, [_from_vector(array[n], source) for n in array.dtype.names], len(array)
        )
    if array.ndim != 2:
        raise AsklessError(
            f"Expected a 2D array or a data frame for {source}, got a {array.ndim}D {type(data).__name__}. "
            "Reshape your data to one row per case and one column per feature."
        )
    _check_shape(array.shape, source)
    if array.dtype == object and (odd := _first_container(array.flat)):
        raise CellTypeError(
            f"{source} holds a {odd}; each cell of this argument must be a string or a number."
        )
    by_column = np.empty(array.shape[::-1], dtype=np.uint8 if array.dtype == bool else array.dtype)
    for start in range(0, len(array), 256):  # in strips that stay in the cache
        by_column[:, start : start + 256] = array[start : start + 256].T
    return Parts(None, [_from_vector(column, source) for column in by_column], len(array))


def _as_array(data: Any, source: str) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data)
    try:
        array = np.asarray(data)
        # NumPy writes the numbers and NaN of a mixed list as text in its own way.
        return np.asarray(data, dtype=object) if array.dtype.kind in "US" else array
    except (ValueError, TypeError):
        raise AsklessError(f"The rows of {source} differ in length. Put None in the empty cells.") from None


def _first_container(values: Iterable[object]) -> str | None:
    kinds = set(map(type, values))
    return min(
        (k.__name__ for k in kinds if issubclass(k, dict | list | set | tuple | np.ndarray)), default=None
    )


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
    absent = {kind for kind in set(map(type, values)) if kind.__name__ in ("NoneType", "NAType")}
    if set(map(type, values)) - absent <= {float, int, np.float64, np.int64}:
        numbers = [np.nan if type(value) in absent else value for value in values] if absent else values
        # Longer whole numbers are identifiers, which a float would round.
        if all(abs(number) < 2**53 for number in numbers if not isinstance(number, float)):
            return np.array(numbers, dtype=np.float64)
    return pack([cell_text(value) for value in values])

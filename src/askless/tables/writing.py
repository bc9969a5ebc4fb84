"""Write CSV files in which no cell can become a spreadsheet formula."""

import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Ints
from askless.core.files import PathLike, Snapshot, atomic_write
from askless.tables.cells import cell_text
from askless.tables.table import Table

Column: TypeAlias = Sequence[Any] | NDArray[Any]
WriteColumns: TypeAlias = Callable[[Sequence[Column]], None]
WriteRows: TypeAlias = Callable[[Iterable[Sequence[object]]], None]

_ROWS_AT_ONCE = 2048
_REMEMBERED_CELLS = 2**14
_SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"  # spreadsheets take the full-width forms too
_BLANKS = r"[\s\x00-\x1f\ufeff]*"
_OPENS_FORMULA = re.compile(rf"{_BLANKS}(?=[{re.escape(_SIGNS)}])")
_HARMLESS = re.compile(r"[-+]+|[-+][.,]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?%?")
"""Texts that start like a formula but run nothing: signs alone, or a signed number."""


@dataclass(frozen=True)
class Amendment:
    """Columns for a table that was read from a file. Each replaces the column of its name, or is added."""

    table: Table
    headings: tuple[str, ...]
    parts: Iterable[tuple[Ints, Sequence[Column]]]
    """In the file's order: the numbers of some rows, and their cells under each heading."""

    @property
    def added(self) -> list[str]:
        return [heading for heading in self.headings if heading not in self.table.names]

    @property
    def places(self) -> list[int]:
        """The index of each heading's column."""
        return list(map([*self.table.names, *self.added].index, self.headings))


@dataclass(frozen=True)
class Verbatim:
    """A cell that needs neither a guard nor quotes."""

    text: str


def guard_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. Numbers and guarded cells stay as they are."""
    blanks = _OPENS_FORMULA.match(text)
    if blanks is None or _HARMLESS.fullmatch(text.strip()):
        return text
    return f"{blanks[0]}'{text[blanks.end() :]}"


def csv_cells(separator: str, decimal: str) -> Callable[[Column], Iterable[str]]:
    """Return a function that formats a column's cells for a CSV file. The cells must be hashable.

    Texts are guarded against formulas, floats take the decimal mark, and None and NaN become empty cells.
    """
    breaking = '"\r\n' + separator
    needs_quotes = re.compile(f"[{re.escape(breaking)}]")

    # Typed, since 1 and True are equal but are written differently.
    @lru_cache(maxsize=_REMEMBERED_CELLS, typed=True)
    def written(cell: object) -> str:
        if isinstance(cell, Verbatim):
            return cell.text
        text = cell_text(cell)
        text = guard_cell(text.replace(".", decimal) if isinstance(cell, float | np.floating) else text)
        return '"' + text.replace('"', '""') + '"' if needs_quotes.search(text) else text

    def written_column(cells: Column) -> Iterable[str]:
        if isinstance(cells, np.ndarray):
            distinct, codes = np.unique(cells, return_inverse=True)
            return list(np.array(list(map(written, distinct.tolist())), dtype=object)[codes].tolist())
        with suppress(TypeError):  # not all are texts
            if not any(map("".join(cells).__contains__, breaking + _SIGNS)):
                return cells
        return map(written, cells)

    return written_column


def csv_columns(write: Callable[[str], object], separator: str, decimal: str) -> WriteColumns:
    """Return a function that takes some rows by column, and passes their lines to `write`."""
    written = csv_cells(separator, decimal)

    def write_columns(columns: Sequence[Column]) -> None:
        lines = map(separator.join, zip(*map(written, columns), strict=True))
        # A lone empty cell is quoted, or readers would skip its line.
        write("\n".join(lines if len(columns) > 1 else (line or '""' for line in lines)) + "\n")

    return write_columns


def csv_rows(stream: TextIO, separator: str = ",", decimal: str = ".") -> WriteRows:
    """Return a function that appends rows of one length to an open stream."""
    write_columns = csv_columns(stream.write, separator, decimal)

    def write(rows: Iterable[Sequence[object]]) -> None:
        remaining = iter(rows)
        while batch := list(islice(remaining, _ROWS_AT_ONCE)):
            write_columns(list(zip(*batch, strict=True)))

    return write


@contextmanager
def text_file(path: PathLike, encoding: str, source: Snapshot | None = None) -> Iterator[TextIO]:
    """Open a text file that appears only once it is completely written. A name in .gz is compressed."""
    with atomic_write(path, source) as file, ExitStack() as stack:
        packed = Path(path).suffix.lower() == ".gz"
        raw = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file, mtime=0)) if packed else file
        stream = io.TextIOWrapper(
            raw, encoding, errors="strict" if source else "backslashreplace", newline=""
        )
        stack.callback(stream.detach)  # flushes, and leaves the closing to `atomic_write`
        yield stream


@contextmanager
def csv_file(path: PathLike, separator: str = ",", decimal: str = ".") -> Iterator[WriteRows]:
    """Like `csv_rows`, for a file that appears only if the `with` block ends without an error."""
    with text_file(path, "utf-8") as stream:
        yield csv_rows(stream, separator, decimal)

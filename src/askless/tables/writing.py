"""Write CSV files in which no cell can become a spreadsheet formula."""

import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np

from askless.core.files import PathLike, atomic_write
from askless.tables.cells import cell_text

WriteRows: TypeAlias = Callable[[Iterable[Sequence[object]]], None]

_ROWS_AT_ONCE = 2048
_SIGNS = r"=+\-@\uff1d\uff0b\uff0d\uff20"  # spreadsheets take the full-width forms too
_BLANKS = r"[\s\x00-\x1f\ufeff]*"
_OPENS_FORMULA = re.compile(rf"{_BLANKS}(?=[{_SIGNS}])")
_HARMLESS = re.compile(r"[-+]+|[-+][.,]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?%?")


def guard_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. Numbers and guarded cells stay as they are."""
    blanks = _OPENS_FORMULA.match(text)
    if blanks is None or _HARMLESS.fullmatch(text.strip()):
        return text
    return f"{blanks[0]}'{text[blanks.end() :]}"


def csv_rows(stream: TextIO, separator: str = ",", decimal: str = ".") -> WriteRows:
    """Return a function that appends rows to an open stream, such as standard output.

    Texts are guarded, floats take the decimal mark, and None and NaN are empty cells.
    The rows of one call have one length, and their cells can be hashed.
    """
    breaking = rf'"\r\n{re.escape(separator)}'
    needs_quotes, needs_care = re.compile(f"[{breaking}]"), re.compile(f"[{breaking}{_SIGNS}]")

    def written(cell: object) -> str:
        text = cell_text(cell)
        text = guard_cell(text.replace(".", decimal) if isinstance(cell, float | np.floating) else text)
        return '"' + text.replace('"', '""') + '"' if needs_quotes.search(text) else text

    def written_column(cells: Sequence[Any]) -> Iterable[str]:
        with suppress(TypeError):  # not all are texts
            if not needs_care.search("".join(cells)):
                return cells
        # Typed, since 1 and True are equal but are written differently.
        return map(lru_cache(maxsize=None, typed=True)(written), cells)

    def write(rows: Iterable[Sequence[object]]) -> None:
        remaining = iter(rows)
        while batch := list(islice(remaining, _ROWS_AT_ONCE)):
            columns = map(written_column, zip(*batch, strict=True))
            lines = map(separator.join, zip(*columns, strict=True))
            # A lone empty cell is quoted, or readers would skip its line.
            stream.write("\n".join(line or '""' for line in lines) + "\n")

    return write


@contextmanager
def csv_file(
    path: PathLike, separator: str = ",", decimal: str = ".", encoding: str = "utf-8"
) -> Iterator[WriteRows]:
    """Like `csv_rows`, for a file that appears only if the block ends well. A name in .gz is compressed."""
    with atomic_write(path) as file, ExitStack() as stack:
        packed = Path(path).suffix.lower() == ".gz"
        raw = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file, mtime=0)) if packed else file
        stream = io.TextIOWrapper(raw, encoding, errors="backslashreplace", newline="")
        stack.callback(stream.detach)  # flushes, and leaves the closing to `atomic_write`
        yield csv_rows(stream, separator, decimal)

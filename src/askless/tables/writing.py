"""Write CSV files in which no cell can become a spreadsheet formula."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

import numpy as np

from askless.core.files import PathLike, atomic_write
from askless.tables.cells import cell_text

WriteRows: TypeAlias = Callable[[Iterable[Sequence[object]]], None]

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
    """
    line = io.StringIO()
    # Only with this line end does the csv module quote a cell that holds either of its characters.
    writer = csv.writer(line, delimiter=separator, lineterminator="\r\n")

    def written(cell: object) -> str:
        text = cell_text(cell)
        return guard_cell(text.replace(".", decimal) if isinstance(cell, float | np.floating) else text)

    def write(rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            line.seek(0)
            line.truncate()
            writer.writerow(map(written, row))
            stream.write(line.getvalue().removesuffix("\r\n") + "\n")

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

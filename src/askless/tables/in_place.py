"""Put columns into a user's own text file, and leave every other byte of it as it was."""

import codecs
import gzip
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, TextIO

from askless.core.errors import AsklessError
from askless.core.files import Snapshot
from askless.tables.formats import records
from askless.tables.table import Table
from askless.tables.writing import Amendment, csv_cells, text_file

_ELSEWHERE = "or write to another file with -o"


def amend_text(source: Snapshot, amendment: Amendment) -> None:
    """Rewrite a CSV file in place."""
    path = source.path
    table = amendment.table
    if table.separator == " ":
        raise AsklessError(
            f"{path} is separated by spaces, which cannot show an empty cell. Save it as CSV, {_ELSEWHERE}."
        )
    encoding = _exact_encoding(path, table.encoding or "utf-8")
    try:
        with (
            text_file(path, encoding, source) as new,
            io.TextIOWrapper(_open(path), encoding, newline="") as old,
        ):
            _copy(old, new, amendment)
    except UnicodeEncodeError as error:
        raise AsklessError(
            f"{path} is in {encoding}, which has no {error.object[error.start]!r} for the results. "
            f"Save it as UTF-8, {_ELSEWHERE}."
        ) from None


def _open(path: Path) -> IO[bytes]:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]


def _exact_encoding(path: Path, encoding: str) -> str:
    """A codec that writes the file's text back as the same bytes. It treats a byte order mark as text."""
    encoding = codecs.lookup(encoding).name.removesuffix("-sig")
    with _open(path) as file:
        if encoding in ("utf-16", "utf-32"):
            return encoding + ("-le" if file.read(2) == codecs.BOM_UTF16_LE else "-be")
        if not encoding.startswith(("utf-8", "utf-16", "utf-32")):
            for number, line in enumerate(file, 1):
                if line.decode(encoding, "replace").encode(encoding, "replace") != line:
                    raise AsklessError(
                        f"{path}, row {number}: written back as {encoding}, a character would change. "
                        f"Name the right encoding with --encoding, save it as UTF-8, {_ELSEWHERE}."
                    )
    return encoding


def _copy(old: TextIO, new: TextIO, amendment: Amendment) -> None:
    """Copy a file record by record, putting the amendment's headings and cells in their places."""
    table = amendment.table
    places = amendment.places
    separator = amendment.table.separator or ","
    format_cells = csv_cells(separator, table.decimal)
    width = len(table.names)
    headings = list(format_cells(amendment.added))
    blanks = [""] * len(amendment.added)
    amended_rows = (
        row
        for numbers, columns in amendment.parts
        for row in zip(numbers.tolist(), zip(*map(format_cells, columns), strict=True), strict=True)
    )
    if (mark := old.read(1)) == "\ufeff":
        new.write(mark)
    else:
        old.seek(0)
    for _ in range(table.header_row - 1):
        new.write(old.readline())
    header = None
    (next_amended, cells) = next(amended_rows)
    for number, fields, line_end in _records(old, table, separator):
        header = header or fields.copy()
        if number == next_amended:
            fields += [""] * (width - len(fields))
            fields[width:width] = blanks
            for place, cell in zip(places, cells, strict=True):
                fields[place] = cell
            next_amended, cells = next(amended_rows, (0, ()))
        elif fields == header:
            fields[width:width] = headings
        elif len(fields) >= max(width, 2):  # a row of units or totals must stay as wide as the table
            fields[width:width] = blanks
        new.write(separator.join(fields) + line_end)


def _records(lines: TextIO, table: Table, separator: str) -> Iterator[tuple[int, list[str], str]]:
    """From the header on: each record's line number, its fields with their quotes, and its line end."""
    for row, text in records(lines, separator, table.source, table.header_row):
        body = text.rstrip("\r\n")
        fields = body.split(separator)
        if len(fields) > len(row.cells) > 0:
            # A cell that holds separators was cut into that many more pieces.
            pieces = iter(fields)
            fields = [separator.join(islice(pieces, 1 + cell.count(separator))) for cell in row.cells]
        yield row.number, fields, text[len(body) :]

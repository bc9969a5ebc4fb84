"""Put columns into a user's own text file, and leave every other byte of it as it was."""

import codecs
import gzip
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TextIO

from askless.core.arrays import Ints
from askless.core.errors import AsklessError
from askless.core.files import Snapshot
from askless.tables.table import Table
from askless.tables.writing import Column, csv_cells, text_file

_ELSEWHERE = "or write to another file with -o"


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


def amend_text(source: Snapshot, amendment: Amendment) -> None:
    """Rewrite a CSV file in place."""
    path, table = source.path, amendment.table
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
    """A codec that writes the file's text back as the same bytes, and so takes a byte order mark as text."""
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
    table, places, separator = amendment.table, amendment.places, amendment.table.separator or ","
    written, width = csv_cells(separator, table.decimal), len(table.names)
    headings, blanks = list(written(amendment.added)), [""] * len(amendment.added)
    ours = (
        row
        for numbers, columns in amendment.parts
        for row in zip(numbers.tolist(), zip(*map(written, columns), strict=True), strict=True)
    )
    if (mark := old.read(1)) == "\ufeff":
        new.write(mark)
    else:
        old.seek(0)
    for _ in range(table.header_row - 1):
        new.write(old.readline())
    header, (wanted, cells) = None, next(ours)
    for number, fields, line_end in _records(old, table, separator):
        header = header or fields.copy()
        if number == wanted:
            fields += [""] * (width - len(fields))
            fields[width:width] = blanks
            for place, cell in zip(places, cells, strict=True):
                fields[place] = cell
            wanted, cells = next(ours, (0, ()))
        elif fields == header:
            fields[width:width] = headings
        elif len(fields) >= max(width, 2):  # units or a total, which must keep the table's width
            fields[width:width] = blanks
        new.write(separator.join(fields) + line_end)


def _records(lines: TextIO, table: Table, separator: str) -> Iterator[tuple[int, list[str], str]]:
    """From the header on: each record's line number, its fields with their quotes, and its line end."""
    bare = rf"[^{re.escape(separator)}\r\n]*+"
    field = rf' *"(?:[^"]|"")*+"{bare}|(?! *"){bare}'
    one_field = re.compile(f"({field}){re.escape(separator)}")
    whole = re.compile(rf"(?:(?:{field}){re.escape(separator)})*+(?:{field})[\r\n]*")
    numbered = enumerate(lines, table.header_row)
    for number, text in numbered:
        while '"' in text and not whole.fullmatch(text):
            if not (more := next(numbered, (0, ""))[1]):
                raise AsklessError(f'{table.source}, row {number}: a quote (") is never closed. Correct it.')
            text += more
        body = text.rstrip("\r\n")
        fields = one_field.findall(body + separator) if '"' in body else body.split(separator)
        yield number, fields, text[len(body) :]

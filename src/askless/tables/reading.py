"""Read a table from a file, whole or in chunks."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, compress, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from askless.core import limits
from askless.core.errors import AsklessError, suggest, warn
from askless.core.files import PathLike
from askless.core.parallel import chunks
from askless.tables import layout, stat_files
from askless.tables.cells import PLAIN, Notation, detect_notation
from askless.tables.formats import delimited_rows, workbook_rows
from askless.tables.layout import Row
from askless.tables.logs import without_replaced_rows
from askless.tables.options import DETECT, ReadOptions
from askless.tables.survey_tools import with_records_joined
from askless.tables.table import JOINT, Table, from_frame, pack

_UNPACKERS: dict[bytes | tuple[bytes, ...], Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ": lzma.open,
}
"""How to open a gzip, bzip2 or xz file, by the bytes that it starts with."""
_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_PARQUET = b"PAR1\x15"
_HEAD_CELLS = 100_000
"""The layout and the decimal mark are settled on this many cells, whatever the size of the chunks."""
_CHUNK_CELLS = 500_000
_USUAL_NOTATION = {",": Notation(".", ""), ";": Notation(",", ".,")}
"""By a file's separator, the notation to assume if its cells do not show one."""


def read_table(
    path: PathLike, options: ReadOptions = DETECT, expected: Sequence[str] = (), keep_empty_rows: bool = False
) -> Table:
    """Read a CSV, TSV, Excel, Parquet, SPSS, Stata or SAS file.

    `expected` are column names that help to find the header. With `keep_empty_rows`, a row of empty cells
    is a case of which nothing is known; a line without separators never is.
    """
    pieces = []
    length = 0
    for chunk in read_chunks(path, options, expected, None, keep_empty_rows):
        length += len(chunk)
        limits.check_shape(length, len(chunk.names), chunk.source)
        pieces.append(chunk)
    columns = tuple(
        JOINT.join(parts) if isinstance(parts[0], str) else np.concatenate(parts)
        for parts in zip(*(chunk.columns for chunk in pieces), strict=True)
    )
    table = replace(pieces[0], columns=columns, row_numbers=np.concatenate([c.row_numbers for c in pieces]))
    return without_replaced_rows(with_records_joined(table))


def read_chunks(
    path: PathLike,
    options: ReadOptions = DETECT,
    expected: Sequence[str] = (),
    rows: int | None = 10_000,
    keep_empty_rows: bool = False,
) -> Iterator[Table]:
    """Read a file as `read_table` does, in tables of at most `rows` rows. A workbook is held whole."""
    source = str(path)
    if "\0" in source:
        raise AsklessError(f"{source!r} is not a file name.")
    try:
        with ExitStack() as stack:
            stream = _open(Path(path), stack)
            start = _peek(stream)
            if Path(path).suffix.lower() in stat_files.READERS:
                whole = stat_files.read(Path(path), options.encoding)
                whole = replace(whole, missing=(*whole.missing, *options.missing))
                yield from map(whole.take, chunks(len(whole), rows or len(whole)))
                return
            if start.startswith(_PARQUET):
                yield from _parquet_chunks(stream, source, options, rows)
                return
            notation = None
            separator = None
            encoding = None
            sheet = None
            length = 0
            if start.startswith((_ZIP, _OLD_EXCEL)):
                lines, notation, sheet = workbook_rows(
                    stream, source, options, expected, is_worklist=keep_empty_rows
                )
            else:
                length = 0 if rows else _count_lines(stream, source)
                lines, separator, encoding = delimited_rows(stream, source, options, expected)
            empty, body = _find_table(lines, source, options, expected, keep_empty_rows, separator, notation)
            limits.check_shape(length - empty.header_row, len(empty.names), source)
            empty = replace(empty, encoding=encoding, sheet=sheet)
            yield from _text_chunks(empty, body, rows or max(1, _CHUNK_CELLS // len(empty.names)))
    except FileNotFoundError:
        folder = Path(path).parent
        hint = suggest(Path(path).name, (file.name for file in folder.glob("*"))) or " Check the path."
        raise AsklessError(f"Cannot read {source}: there is no such file.{hint}") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise AsklessError(f"Cannot read {source}: {cause}.") from error


def _count_lines(stream: IO[bytes], source: str) -> int:
    """Estimate the rows from the line ends, so that a file past the limits is refused before parsing."""
    lines = 0
    while block := stream.read(2**22):
        lines += block.count(b"\n") - block.count(b"\n\n") - block.count(b"\n\r\n")
        limits.UNPACKED_BYTES.check(stream.tell(), source)
    stream.seek(0)
    return lines


def _peek(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    return start


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    """Open a file as a stream of unpacked bytes that can be read twice."""
    stream: IO[bytes] = stack.enter_context(path.open("rb"))
    if not path.is_file():  # a pipe
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        while block := stream.read(2**20):
            copy.write(block)
            limits.UNPACKED_BYTES.check(copy.tell(), str(path))
        stream = copy
    start = _peek(stream)
    for magic, unpack in _UNPACKERS.items():
        if start.startswith(magic):
            stream = stack.enter_context(unpack(stream))
    if start.startswith(_ZIP):
        try:
            archive = stack.enter_context(zipfile.ZipFile(stream))
            files = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
            if len(files) == 1:
                limits.UNPACKED_BYTES.check(archive.getinfo(files[0]).file_size, str(path))
                stream = stack.enter_context(archive.open(files[0]))
        except (RuntimeError, UnicodeError) as error:
            raise AsklessError(f"Cannot read {path}: {error}. Unpack it first.") from error
    return stream


def _head(rows: Iterator[Row], source: str, header_row: int | None) -> list[Row]:
    """Take the first rows, from which the header and the decimal mark are detected."""
    head: list[Row] = []
    cells = 0
    for row in rows:
        if row.cells and row.number >= (header_row or 0):
            head.append(row)
            cells += len(row.cells)
            limits.COLUMNS.check(len(row.cells), source)
            if cells > _HEAD_CELLS and len(head) > layout.HEADER_SEARCH:
                break
    return head


def _find_table(
    rows: Iterator[Row],
    source: str,
    options: ReadOptions,
    expected: Sequence[str],
    keep_empty_rows: bool,
    separator: str | None,
    notation: Notation | None,
) -> tuple[Table, Iterator[Row]]:
    """Detect the column names and the notation. Return them as an empty table, with the rows of data."""
    head = _head(rows, source, options.header_row)
    header = layout.find_header(head, source, options.header_row, expected)
    below = [row for row in head if row.number > header.number]
    del below[: layout.rows_of_types(below)]
    named, wording, taken = layout.header_block(header, below)
    del below[:taken]
    if wording and not any("?" in text for text in wording):
        warn(f"{source}: the row under the column names was read as their wording, not as a case.")
    if below and layout.is_units_row(below[0], below[1:], options.missing):
        warn(f"{source}, row {below.pop(0).number}: left out, since it holds units, not a case.")
    names = layout.column_names(named, below, source)
    if options.decimal:
        notation = Notation(options.decimal, "")
    elif notation is None:
        notation = _notation(below, layout.count_matches(([name] for name in names), expected), separator)
    empty = Table(
        names, (), np.arange(0), source, notation=notation, separator=separator, missing=options.missing
    )
    body = layout.body_rows(chain(below, rows), header, len(names), source, keep_empty_rows)
    empty = replace(empty, header_row=header.number, wording=dict(zip(names, wording, strict=False)))
    return empty, layout.without_total(body, below, source, expected, keep_empty_rows)


def _notation(rows: list[Row], is_expected: list[int], separator: str | None) -> Notation:
    """Settle the decimal mark. Where the evidence is weak, 1.234 is never taken for a thousand and more."""
    usual = _USUAL_NOTATION.get(separator or "", PLAIN)
    in_expected = None
    # The expected columns decide first, since askless may have written the others with a guessed mark.
    if sum(is_expected) > 1:
        in_expected = detect_notation(cell for row in rows for cell in compress(row.cells, is_expected))
    found = in_expected or detect_notation(cell for row in rows for cell in row.cells) or usual
    is_weak = separator == "," or (sum(is_expected) > 1 and in_expected is None)
    return Notation(",", found.ambiguous or ".") if is_weak and found.decimal == "," else found


def _text_chunks(empty: Table, rows: Iterator[Row], size: int) -> Iterator[Table]:
    batch = list(islice(rows, size))
    if not batch:
        raise AsklessError(f"{empty.source} has column names but no rows. Add a row for each case.")
    while batch:
        columns = tuple(map(pack, zip(*(row.cells for row in batch), strict=True)))
        yield replace(empty, columns=columns, row_numbers=np.array([row.number for row in batch]))
        batch = list(islice(rows, size))


def _parquet_chunks(
    stream: IO[bytes], source: str, options: ReadOptions, size: int | None
) -> Iterator[Table]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    notation = Notation(options.decimal, "") if options.decimal else PLAIN
    try:
        file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        facts = file.metadata
        if not facts.num_rows:
            raise AsklessError(f"{source} has column names but no rows. Add a row for each case.")
        limits.check_shape(min(size or facts.num_rows, facts.num_rows), facts.num_columns, source)
        groups = map(facts.row_group, range(facts.num_row_groups))
        limits.UNPACKED_BYTES.check(sum(group.total_byte_size for group in groups), source)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        batches = (
            (pa.table(b) for b in file.iter_batches(size, columns=names)) if size else [file.read(names)]
        )
        first = 1
        for batch in batches:
            table = from_frame(batch, source)
            numbers = table.row_numbers + first
            yield replace(table, row_numbers=numbers, notation=notation, missing=options.missing)
            first += len(table)
    except AsklessError:
        raise
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise AsklessError(f"{source} is not a readable Parquet file ({error}). Write it again.") from error

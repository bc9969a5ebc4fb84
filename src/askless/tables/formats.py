"""Read the rows of a CSV file, in any encoding and with any separator, or of a workbook, as texts."""

import codecs
import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, Any

from askless.core import limits
from askless.core.errors import AsklessError, listing, option, warn, worded
from askless.tables.cells import PLAIN, Notation, cell_text, detect_notation, fold
from askless.tables.layout import HEADER_SEARCH, Row, count_matches
from askless.tables.options import ReadOptions
from askless.tables.workbooks import address, column_number, unseen_cells

_SAMPLE_BYTES = 2**22
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1252", "cp932")
"""The Western and Japanese code pages. Given more, the detector mistakes Western accents for Cyrillic."""
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*\s*', re.IGNORECASE)
"""A first line such as "sep=;", by which a file tells Excel its separator."""
_WORD = re.compile(rb"[^\s,;|]+")
_ADDRESS = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)([0-9]+)["']""")
"""The column letters and the row number of a cell in a worksheet's XML."""


def delimited_rows(
    stream: IO[bytes], source: str, options: ReadOptions, expected: Sequence[str]
) -> tuple[Iterator[Row], str, str]:
    """Return the file's rows with their line numbers, its separator and its encoding."""
    encoding = options.encoding or _encoding(stream.read(_SAMPLE_BYTES), source)
    stream.seek(0)
    lines = _lines(stream, encoding, source)
    head = list(islice(lines, (options.header_row or 0) + HEADER_SEARCH))
    separator = options.separator
    if head:
        head[0] = head[0].lstrip("\ufeff")
        if declared := _SEPARATOR_LINE.fullmatch(head[0]):
            head[0] = "\n"
            separator = separator or declared[1]
    above = (options.header_row or 1) - 1
    head[:above] = ["\n"] * len(head[:above])
    separator = separator or _detect_separator(head, expected)
    return (row for row, _ in records(chain(head, lines), separator, source)), separator, encoding


def _encoding(sample: bytes, source: str) -> str:
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"  # UTF-8 includes ASCII, and the first accent may come after the sample.
    import chardet

    found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_UNICODE + _CODE_PAGES)
    encoding = codecs.lookup(found["encoding"] or "utf-8").name
    if encoding in _CODE_PAGES:
        accented = (word[0] for word in _WORD.finditer(sample) if not word[0].isascii())
        example = next(accented, b"")[:40].decode(encoding, errors="replace")
        warn(f"{source} is not UTF-8, and was read as {encoding}. If {example!r} looks wrong, {_remedy()}.")
    return "utf-8" if encoding == "ascii" else encoding


def _remedy() -> str:
    return worded("name its encoding with --encoding", "save it as UTF-8")


def _lines(stream: IO[bytes], encoding: str, source: str) -> Iterator[str]:
    size = 0
    try:
        with io.TextIOWrapper(stream, encoding, newline="") as text:
            while line := text.readline(limits.LINE_LENGTH.most + 1):
                size += len(line)
                limits.LINE_LENGTH.check(len(line), source)
                limits.UNPACKED_BYTES.check(size, source)
                yield line
    except UnicodeError:
        raise AsklessError(
            f"{source} is not {encoding} text throughout, and so not a table that askless reads. "
            f"Use CSV, TSV, Excel or Parquet; if it is text, {_remedy()}."
        ) from None


def _detect_separator(lines: list[str], expected: Sequence[str]) -> str:
    """Prefer the separator that shows the expected names, then the one that gives most rows one width."""

    def merit(separator: str) -> tuple[int, int]:
        """The most expected names in one row, and the number of rows that have the commonest width."""
        try:
            rows = [row for row in _parsed(lines, separator) if row]
        except csv.Error:
            return 0, 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths or (separator == " " and list(widths.values()) != [len(rows)]):
            return 0, 0
        return max(count_matches(rows, expected)), max(widths.values())

    # Commas also occur in numbers and names, so they lose a tie; spaces are a last resort.
    merits = {separator: merit(separator) for separator in "\t;|,"}
    best = max(merits, key=merits.__getitem__)
    if merits[best][1]:
        return best
    needed = max(*count_matches([lines], expected), bool(expected))  # "patient name" alone is one column
    return " " if merit(" ")[0] >= needed and merit(" ")[1] > 1 else ","


def _parsed(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def cells_of_line(line: str) -> list[str]:
    """The cells of one line of a file that askless wrote, even if the line was cut short."""
    return next(_parsed(line.splitlines()[:1], ","), [])


def records(lines: Iterable[str], separator: str, source: str, first: int = 1) -> Iterator[tuple[Row, str]]:
    """Each row, with its text as it stands in the file. The lines are numbered from `first`."""
    pending: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            pending.append(line)
            yield line

    number = first
    width = 0
    try:
        for cells in _parsed(remembered(), separator):
            if len(pending) > 1:  # A stray quote would swallow rows, so such a record must be flawless.
                list(_parsed(pending, separator, strict=True))
                counts = [line.count(separator) + 1 for line in (pending[0], pending[-1])]
                if width > 1 and all(count == width or count > width > 3 for count in counts):
                    raise AsklessError(
                        f'{source}, row {number}: a quote (") there and one in row '
                        f"{number + len(pending) - 1} "
                        "would make one cell of the rows between. Remove them, or put each of the two cells "
                        "in quotes, with its own quote doubled."
                    )
            width = len(cells) if len(cells) > 1 else width
            yield Row(number, cells), "".join(pending)
            number += len(pending)
            pending.clear()
    except csv.Error:
        raise AsklessError(
            f'{source}, row {number}: a quote (") is never closed, or a cell is longer than '
            f"{csv.field_size_limit():,} characters. Correct that row."
        ) from None


def workbook_rows(
    stream: IO[bytes], source: str, options: ReadOptions, expected: Sequence[str], is_worklist: bool
) -> tuple[Iterator[Row], Notation, str]:
    """Return the rows of the right sheet as text, the notation of their numbers, and the sheet's name."""
    from python_calamine import CalamineWorkbook

    with _as_user_error(source):
        if zipfile.is_zipfile(stream):
            _check_size(stream, source)
        stream.seek(0)
        name, values = _choose_sheet(CalamineWorkbook.from_filelike(stream), source, options.sheet, expected)
        unseen = unseen_cells(stream, name)
    for row, column, error in unseen.errors:
        values[row - 1][column - 1] = error
    for row in unseen.total_rows:
        values[row - 1 : row] = [[]] * (row <= len(values))
    for row, column in unseen.unsaved:
        above = (
            map(cell_text, earlier_row[column - 1 : column])
            for earlier_row in values[: min(row, HEADER_SEARCH)]
        )
        if not is_worklist or any(count_matches(map(list, above), expected)):
            raise AsklessError(
                f"{source} has a formula with no saved result in {address(row, column)}, which would pass "
                "for an empty cell. Open the workbook in a spreadsheet program, and save it again."
            )
    text_cells = (cell for row in values[:1000] for cell in row if isinstance(cell, str))
    notation = Notation(options.decimal, "") if options.decimal else detect_notation(text_cells)
    if notation is None or notation.ambiguous:
        notation = PLAIN

    def write(value: object) -> str:
        text = cell_text(value)
        return text.replace(".", notation.decimal) if isinstance(value, float) else text

    return (Row(number, list(map(write, row))) for number, row in enumerate(values, 1)), notation, name


@contextmanager
def _as_user_error(source: str) -> Iterator[None]:
    """Turn any failure of the workbook reader into an `AsklessError`."""
    try:
        yield
    except (AsklessError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in the Rust reader is no Exception.
        raise AsklessError(
            f"{source} is not a readable workbook ({error}). Save it again without a password, or as CSV."
        ) from error


def _check_size(stream: IO[bytes], source: str) -> None:
    """Refuse a workbook that would take too much memory.

    The reader allocates every cell up to the farthest one, so a tiny file can ask for gigabytes.
    """
    with zipfile.ZipFile(stream) as archive:
        limits.UNPACKED_BYTES.check(sum(member.file_size for member in archive.infolist()), source)
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                height = 0
                width = 0
                tail = b""
                with archive.open(name) as sheet:
                    while block := sheet.read(2**20):
                        addresses = _ADDRESS.findall(tail + block)
                        height = max([height, *(int(row) for row in {row for _, row in addresses})])
                        width = max(
                            [width, *map(column_number, {column.decode() for column, _ in addresses})]
                        )
                        limits.SHEET_CELLS.check(height * width, source)
                        tail = block[-200:]


def _choose_sheet(
    book: Any, source: str, wanted: str | int | None, expected: Sequence[str]
) -> tuple[str, list[list[Any]]]:
    """The name and cells of the sheet `wanted`, or else of the visible sheet that best fits `expected`."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    def values(name: str) -> list[list[Any]]:
        sheet = book.get_sheet_by_name(name)
        if sheet.end:
            limits.SHEET_CELLS.check((sheet.end[0] + 1) * (sheet.end[1] + 1), source)
        return list(sheet.to_python(skip_empty_area=False))

    if wanted is not None:
        names = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
        names |= {fold(name): name for name in book.sheet_names}
        if fold(str(wanted)) not in names:
            known = listing(book.sheet_names)
            raise AsklessError(f"{source} has no sheet {wanted!r}. Give {option('sheet')} one of {known}.")
        return names[fold(str(wanted))], values(names[fold(str(wanted))])

    def merit(rows: list[list[Any]]) -> tuple[int, bool]:
        head = [list(map(cell_text, row)) for row in islice(rows, HEADER_SEARCH)]
        is_table = sum(sum(map(bool, row)) > 1 for row in head) > 1
        return max(count_matches(head, expected), default=0), is_table

    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    sheets = {
        sheet.name: values(sheet.name)
        for sheet in book.sheets_metadata
        if (sheet.typ, sheet.visible) == shown
    }
    merits = {name: merit(rows) for name, rows in sheets.items() if rows}
    best = [name for name in merits if merits[name] == max(merits.values())]
    if not best:
        return "", []
    chosen = max(best, key=lambda name: len(sheets[name]))
    if len(best) > 1:
        remedy = worded("Choose another with --sheet", "For another, pass that sheet as a data frame")
        warn(f"{source} has the sheets {listing(best)}; {chosen!r} was read. {remedy}.")
    return chosen, sheets[chosen]

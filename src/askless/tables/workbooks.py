"""Rows of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

from askless.core import limits
from askless.core.errors import AsklessError, listing, warn
from askless.tables.cells import PLAIN, Notation, detect_notation, fold
from askless.tables.frames import cell_text
from askless.tables.layout import HEADER_SEARCH, Row, count_matches
from askless.tables.options import ReadOptions

_ADDRESS = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)([0-9]+)["']""")


def workbook_rows(
    stream: IO[bytes], source: str, options: ReadOptions, expected: Sequence[str]
) -> tuple[Iterator[Row], Notation]:
    """Return the rows of the right sheet as text, and the notation of their numbers."""
    from python_calamine import CalamineWorkbook

    with _as_user_error(source):
        if zipfile.is_zipfile(stream):
            _check_size(stream, source)
        stream.seek(0)
        values = _choose_sheet(CalamineWorkbook.from_filelike(stream), source, options.sheet, expected)
    typed = (cell for row in values[:1000] for cell in row if isinstance(cell, str))
    notation = Notation(options.decimal, "") if options.decimal else detect_notation(typed)
    if notation is None or notation.doubtful:
        notation = PLAIN

    def write(value: object) -> str:
        text = cell_text(value)
        return text.replace(".", notation.decimal) if isinstance(value, float) else text

    return (Row(number, list(map(write, row))) for number, row in enumerate(values, 1)), notation


@contextmanager
def _as_user_error(source: str) -> Iterator[None]:
    try:
        yield
    except (AsklessError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in the Rust reader is no Exception.
        raise AsklessError(
            f"{source} is not a readable workbook ({error}). Save it again without a password, or as CSV."
        ) from error


def _check_size(stream: IO[bytes], source: str) -> None:
    """The reader lays out every cell up to the farthest one, so a tiny file can ask for gigabytes."""
    with zipfile.ZipFile(stream) as archive:
        limits.UNPACKED_BYTES.check(sum(member.file_size for member in archive.infolist()), source)
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                height, width, tail = 0, 0, b""
                with archive.open(name) as sheet:
                    while block := sheet.read(2**20):
                        addresses = _ADDRESS.findall(tail + block)
                        height = max([height, *(int(row) for row in {row for _, row in addresses})])
                        width = max([width, *map(_column_number, {column for column, _ in addresses})])
                        limits.SHEET_CELLS.check(height * width, source)
                        tail = block[-200:]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _choose_sheet(
    book: Any, source: str, wanted: str | int | None, expected: Sequence[str]
) -> list[list[Any]]:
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
            raise AsklessError(
                f"{source} has no sheet {wanted!r}. Give --sheet one of {listing(book.sheet_names)}."
            )
        return values(names[fold(str(wanted))])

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
        return []
    chosen = max(best, key=lambda name: len(sheets[name]))
    if len(best) > 1:
        warn(f"{source} has the sheets {listing(best)}; {chosen!r} was read. Choose another with --sheet.")
    return sheets[chosen]

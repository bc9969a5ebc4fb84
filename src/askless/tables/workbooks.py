"""Put cells into one sheet of an Excel workbook, and leave the rest of it as it was.

The sheet's XML is edited as text. A library that loads and saves a workbook, such as openpyxl, drops shapes,
some charts, and the stored results of formulas, which are what askless reads.
"""

import io
import math
import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias
from xml.etree.ElementTree import fromstring
from xml.sax.saxutils import escape, quoteattr

from askless.core.errors import AsklessError
from askless.core.files import Snapshot, atomic_write
from askless.tables.cells import Notation, cell_text
from askless.tables.writing import Amendment, Column

Edits: TypeAlias = dict[int, dict[int, object]]
"""By row and column, both from 1: a number or a text. An empty text or NaN clears the cell."""

SUFFIXES = (".xlsx", ".xlsm")
MOST_ROWS = 2**20
MOST_COLUMNS = 2**14
_BOOK = "xl/workbook.xml"
"""A workbook is a zip archive of XML files, called parts. This part lists the sheets."""
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def _element(name: str) -> re.Pattern[str]:
    """Matches an element, and captures its namespace prefix, its attributes and its content."""
    return re.compile(rf"<(\w+:|){name}(\s[^>]*?|)(?:/>|>(.*?)</\1{name}>)", re.DOTALL)


_DATA, _ROW, _CELL, _FORMULA, _VALUE = map(_element, ("sheetData", "row", "c", "f", "v"))
_ERROR_OR_FORMULA = re.compile(r"""\st=["']e["']|<(?:\w+:)?f[\s>/]""")
"""A quick test for XML that holds an error cell or a formula."""


def new_workbook(path: Path, parts: Iterable[Sequence[Column]], notation: Notation) -> None:
    """Write a workbook from batches of rows, each given by column.

    A text becomes a number only if the number shows the same digits, so "007" stays a text.
    """
    import xlsxwriter

    def typed(cell: object) -> float | str:
        if isinstance(cell, float) and math.isfinite(cell):
            return cell
        number = notation.number(text := cell_text(cell))
        is_same = number is not None and f"{number:.15g}".replace(".", notation.decimal) == text
        return number if number is not None and is_same else text

    with atomic_write(path) as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet("Cases")
        for row, cells in enumerate(row for columns in parts for row in zip(*columns, strict=True)):
            for column, cell in enumerate(map(typed, cells)):
                # Never `write`, which takes some texts for formulas or links.
                write = sheet.write_string if isinstance(cell, str) else sheet.write_number
                if cell != "" and write(row, column, cell):
                    raise AsklessError(f"The cases do not fit in a sheet of {path}. Write to a .csv file.")


def amend_workbook(source: Snapshot, target: Path, amendment: Amendment) -> None:
    """Write a copy of a workbook, perhaps in its place, with the amendment in the sheet that was read."""
    table = amendment.table
    columns = [place + 1 for place in amendment.places]
    edits: Edits = {table.header_row: dict(enumerate(amendment.added, len(table.names) + 1))}
    for numbers, cells in amendment.parts:
        for number, row in zip(numbers.tolist(), zip(*cells, strict=True), strict=True):
            edits[number] = dict(zip(columns, row, strict=True))
    try:
        old = zipfile.ZipFile(io.BytesIO(source.path.read_bytes()))
        changed = dict(_changed_parts(old, edits, amendment))
    except (OSError, KeyError, SyntaxError, UnicodeError, zipfile.BadZipFile) as error:
        raise AsklessError(
            f"Cannot add columns to {source.path} ({error}). Save it again as .xlsx, or write to a .csv file."
        ) from None
    with atomic_write(target, source) as file, zipfile.ZipFile(file, "w") as new:
        for member in old.infolist():
            new.writestr(member, changed.get(member.filename) or old.read(member))


class Unseen(NamedTuple):
    """Facts about a sheet that the reader, calamine, does not report. Rows and columns count from 1."""

    errors: list[tuple[int, int, str]]
    """The cells that show an error, such as #N/A."""
    unsaved: list[tuple[int, int]]
    """The formulas without a result, as programs other than spreadsheets write them."""
    total_rows: list[int]
    """The Total Row of each table."""


def unseen_cells(stream: IO[bytes], sheet: str) -> Unseen:
    unseen = Unseen([], [], [])
    if (
        not sheet
        or not zipfile.is_zipfile(stream)
        or _BOOK not in (book := zipfile.ZipFile(stream)).namelist()
    ):
        return unseen
    part = _sheet_part(book, sheet)
    for table in (fromstring(book.read(own)) for own in _links(book, part).values() if "/tables/" in own):
        if table.get("totalsRowCount", "0") != "0":
            unseen.total_rows.append(int(re.findall(r"\d+", table.attrib["ref"])[-1]))
    xml = book.read(part).decode(errors="replace")
    for number, row in _by_place(_ROW, xml if _ERROR_OR_FORMULA.search(xml) else "").items():
        for column, cell in _by_place(_CELL, row[3] if _ERROR_OR_FORMULA.search(row[0]) else "").items():
            kind = _attribute("t", cell[2])
            value = _VALUE.search(cell[3] or "")
            if kind == "e" and value:
                unseen.errors.append((number, column, value[3]))
            elif _FORMULA.search(cell[0]) and not (value and (value[3] or kind == "str")):
                unseen.unsaved.append((number, column))
    return unseen._replace(unsaved=[cell for cell in unseen.unsaved if cell[0] not in unseen.total_rows])


def _sheet_part(book: zipfile.ZipFile, name: str | None) -> str:
    """The path within the archive of a sheet's XML."""
    sheets = {sheet.get("name"): sheet for sheet in fromstring(book.read(_BOOK)).iterfind(".//{*}sheet")}
    return _links(book, _BOOK)[next(value for key, value in sheets[name].items() if key.endswith("}id"))]


def _changed_parts(book: zipfile.ZipFile, edits: Edits, amendment: Amendment) -> Iterator[tuple[str, str]]:
    """Yield the path and the new XML of each file in the archive that the edits change."""
    index = book.read(_BOOK).decode()
    name = _sheet_part(book, amendment.table.sheet)
    sheet = _edited(book.read(name).decode(), edits, amendment.table.source)
    yield name, _widened(sheet, amendment)
    for part in _links(book, name).values():
        if "/tables/" in part:
            yield part, _widened(book.read(part).decode(), amendment)
    # The user's formulas may depend on the new results.
    yield _BOOK, re.sub(r"(<(?:\w+:)?calcPr)(?![^>]*fullCalcOnLoad)", r'\1 fullCalcOnLoad="1"', index)


def _links(book: zipfile.ZipFile, part: str) -> dict[str, str]:
    """By identifier, the names of the parts that a part refers to."""
    folder, name = posixpath.split(part)
    listed = f"{folder}/_rels/{name}.rels"
    links = fromstring(book.read(listed)) if listed in book.namelist() else ()
    return {
        link.attrib["Id"]: posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
        for link in links
    }


def _widened(xml: str, amendment: Amendment) -> str:
    """Extend a filter or table over the added columns, or sorting would separate them from their cases."""
    table = amendment.table
    added = amendment.added
    old_end = _letters(len(table.names))
    new_end = _letters(len(table.names) + len(added))
    area = rf'(<(?:\w+:)?(?:autoFilter|table)\b[^>]*\sref="[A-Z]+{table.header_row}:){old_end}(?=\d)'
    xml, count = re.subn(area, rf"\g<1>{new_end}", xml)
    if not count or not (found := _element("tableColumns").search(xml)):
        return xml
    prefix, _, columns = found.groups()
    taken = list(map(int, re.findall(r'\sid="(\d+)"', columns)))
    for number, name in enumerate(added, max(taken) + 1):
        columns += f'<{prefix}tableColumn id="{number}" name={quoteattr(name)}/>'
    listed = f'<{prefix}tableColumns count="{len(taken) + len(added)}">{columns}</{prefix}tableColumns>'
    return xml.replace(found[0], listed)


def _edited(sheet: str, edits: Edits, source: object) -> str:
    """A sheet's XML with the edits made. Cells keep their style, and no formula is overwritten."""
    if max(edits) > MOST_ROWS or max(max(row, default=0) for row in edits.values()) > MOST_COLUMNS:
        raise AsklessError(f"The cases do not fit in a sheet of {source}. Write to a .csv file.")
    sheet = _element("dimension").sub("", sheet, count=1)  # optional, and now too small
    if not (data := _DATA.search(sheet)):
        raise KeyError("the sheet has no cells")
    prefix = data[1]
    rows = _by_place(_ROW, data[3])
    written = {number: row[0] for number, row in rows.items()}
    for number, values in edits.items():
        attributes, content = rows[number].group(2, 3) if number in rows else ("", "")
        old = _by_place(_CELL, content)
        cells = {column: cell[0] for column, cell in old.items()}
        for column, value in values.items():
            place = address(number, column)
            if _FORMULA.search(cells.get(column, "")):
                raise AsklessError(f"{source} has a formula in {place}, where a result belongs. Move it.")
            style = _attribute("s", old[column][2]) if column in old else None
            cells[column] = _cell(prefix, f'r="{place}"' + f' s="{style}"' * bool(style), value)
        attributes = re.sub(r"""\s(?:r|spans)=["'][^"']*["']""", "", attributes)
        written[number] = f'<{prefix}row r="{number}"{attributes}>{_in_order(cells)}</{prefix}row>'
    content = f"<{prefix}sheetData>{_in_order(written)}</{prefix}sheetData>"
    return sheet[: data.start()] + content + sheet[data.end() :]


def _by_place(pattern: re.Pattern[str], xml: str | None) -> dict[int, re.Match[str]]:
    """Index row elements by row number, or cell elements by column. One with no address follows the last."""
    found = {}
    place = 0
    for element in pattern.finditer(xml or ""):
        address = _attribute("r", element[2]) or str(place + 1)
        found[place := column_number(address.rstrip("0123456789")) or int(address)] = element
    return found


def column_number(letters: str) -> int:
    """The number of a spreadsheet column: A is 1, and AA is 27."""
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters.upper()[::-1]))


def _in_order(elements: dict[int, str]) -> str:
    return "".join(elements[place] for place in sorted(elements))


def _attribute(name: str, attributes: str) -> str | None:
    found = re.search(rf"""\s{name}=["'](\w+)""", attributes)
    return found[1] if found else None


def _cell(prefix: str, attributes: str, value: object) -> str:
    """The XML of one cell. A text is stored inline, so the workbook's shared strings need no change."""
    if isinstance(value, float) and math.isfinite(value):
        return f"<{prefix}c {attributes}><{prefix}v>{cell_text(value)}</{prefix}v></{prefix}c>"
    if not (text := cell_text(value)):
        return f"<{prefix}c {attributes}/>"
    text = _NOT_XML.sub(lambda sign: f"_x{ord(sign[0]):04X}_", escape(text))
    inline = f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'
    return f'<{prefix}c {attributes} t="inlineStr">{inline}</{prefix}c>'


def _letters(column: int) -> str:
    """The letters of a spreadsheet column: 1 is A, and 27 is AA."""
    return _letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""


def address(row: int, column: int) -> str:
    return f"{_letters(column)}{row}"

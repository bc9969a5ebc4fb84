"""Find the table in a file: skip any title, ruled lines, repeated headers and a final row of totals."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile, zip_longest
from statistics import median_low
from typing import NamedTuple

from askless.core import limits
from askless.core.errors import AsklessError, option, warn, worded
from askless.tables.cells import FLAGS, MISSING, Notation, fold, tidy
from askless.tables.names import name_key
from askless.tables.quantities import UNITS

HEADER_SEARCH = 100
"""The header is looked for in this many rows."""
_RULE = re.compile(r"[-=_*+:| ]*[-=_*]{3}[-=_*+:| ]*")
"""A ruled line, such as "-----" or the "|---|---|" of a Markdown table."""
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt"})
_SUBHEADINGS = frozenset({"Response", "Open-Ended Response"})
"""What SurveyMonkey writes under a question that has no parts."""
_TYPES = {"discrete", "continuous", "string", "time", "d", "c", "s", "t", "numeric", "nominal", "categorical"}
_TYPES |= {"integer", "int", "float", "double", "real", "text", "date", "factor", "boolean", "ordinal"}
_ROLES = {"class", "meta", "ignore", "weight", "feature", "target", "c", "m", "i", "w"}
_ANY_NUMBER = Notation(".", "")


class Row(NamedTuple):
    number: int
    cells: list[str]


def count_matches(rows: Iterable[Sequence[str]], expected: Sequence[str]) -> list[int]:
    """Per row, how many of the expected names it holds."""
    wanted = {name_key(str(name)) for name in expected}
    return [len(wanted.intersection(map(name_key, set(row)))) if wanted else 0 for row in rows]


def _filled(cells: Sequence[str]) -> int:
    """The number of cells that are not blank."""
    return sum(bool(cell.strip()) for cell in cells)


def _extent(cells: Sequence[str]) -> int:
    """The width of a row up to its last cell that is not blank."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1].strip()), 0)


def _is_number(cell: str) -> bool:
    return _ANY_NUMBER.number(cell) is not None


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a row is mostly numbers. A note above the header, such as "Year,2024", is not."""
    return sum(map(_is_number, cells)) > _filled(cells) / 2


def find_header(head: list[Row], source: str, header_row: int | None, expected: Sequence[str]) -> Row:
    """Pick the first row that holds the most expected names and spans the table."""
    if header_row is not None:
        for row in head:
            if row.number == header_row and _filled(row.cells):
                return row
        raise AsklessError(
            f"Row {header_row} of {source} is empty. Check {option('header_row')}; rows count from 1."
        )
    rows = [row for row in head if _filled(row.cells) and not _RULE.fullmatch("".join(row.cells)[:200])]
    rows = rows[:HEADER_SEARCH]
    if not rows:
        raise AsklessError(f"{source} is empty. It needs a row of column names, then a row for each case.")
    matches = count_matches((row.cells for row in rows), expected)
    candidates = [row for row, count in zip(rows, matches, strict=True) if count == max(matches)]
    fullest = max(_filled(row.cells) for row in rows)
    extents = {row.number: _extent(row.cells) for row in rows}

    def spans(row: Row) -> bool:
        below = [extent for number, extent in extents.items() if number > row.number]
        is_comment = row.cells[0].startswith("# ") and not max(matches)
        wide = _extent(row.cells) >= median_low(below or [0])
        return wide and _filled(row.cells) > fullest / 2 and not is_comment

    if not max(matches):
        candidates = list(takewhile(lambda row: not _is_data(row.cells), rows))
    widest = max(candidates, key=lambda row: _filled(row.cells), default=None)
    header = next(filter(spans, candidates), widest)
    if header is None or not (max(matches) or _filled(header.cells) >= fullest / 2):
        raise AsklessError(
            f"{source} seems to have no header: no row of column names stands above the data. "
            f"Add one{worded(', or point to it with --header-row', '')}."
        )
    return header


def header_block(header: Row, below: list[Row]) -> tuple[Row, list[str], int]:
    """Read the extra header rows of a survey export.

    Return the row of column names, each column's wording, and the number of extra rows. A second row holds
    either the wording, or the parts of a question whose name spans several columns.
    """
    # Qualtrics writes a row of import identifiers under the header.
    ids = [row for row in below[:2] if any(cell.startswith('{"ImportId"') for cell in row.cells)]
    rest = [row for row in below if row not in ids]
    if len(rest) < 2:
        return header, [], len(ids)
    names = map(tidy, header.cells)
    second = list(map(tidy, rest[0].cells))
    pairs = list(zip_longest(names, second, fillvalue=""))
    has_parts = any(part and not name for name, part in pairs[1:]) or bool(_SUBHEADINGS & set(second))
    is_wordy = sum(" " in text or "?" in text for text in second) >= _filled(second) / 2
    is_announced = bool(ids and ids[0] is not below[0]) or "Open-Ended Response" in second
    is_announced |= any(
        part and not name and {"", part} == {tidy(row.cells[k]) for row in rest[1:200] if k < len(row.cells)}
        for k, (name, part) in enumerate(pairs)
    )
    if not is_announced and not ((has_parts or is_wordy) and _is_unlike(second, rest[1:200])):
        return header, [], len(ids)
    if not has_parts:
        return header, second, len(ids) + 1
    cells = []
    question = ""
    for (name, part), (following, _) in zip(pairs, [*pairs[1:], ("end", "")], strict=True):
        question = name or question
        is_part = part and part not in _SUBHEADINGS and not (name and following)
        cells.append(f"{question}: {part}" if is_part else name)
    return Row(header.number, cells), [], len(ids) + 1


def rows_of_types(below: list[Row]) -> int:
    """How many rows under the header give each column's type and role, as Orange and others write them."""
    if len(below) < 3:
        return 0
    types, roles = ({fold(cell) for cell in row.cells} - {""} for row in below[:2])
    later = {fold(cell) for row in below[2:200] for cell in row.cells}
    if _filled(below[0].cells) < 2 or not types <= _TYPES or types & later:
        return 0
    return 2 if roles <= _ROLES and not roles & later else 1


def _is_unlike(cells: list[str], rows: list[Row]) -> bool:
    """Whether a row is unlike the data `rows` in nearly all columns of numbers or of repeated answers."""
    verdicts = []
    for index, cell in enumerate(map(fold, cells)):
        column = [fold(row.cells[index]) for row in rows if index < len(row.cells)]
        present = [text for text in column if text not in MISSING]
        if cell in MISSING or not present:
            continue
        if sum(map(_is_number, present)) > 0.8 * len(present):
            verdicts.append(not _is_number(cell) and cell[0] not in "<>~0123456789")
        elif 1 < len(set(present)) <= len(present) / 5:
            verdicts.append(cell not in present)
    return sum(verdicts) >= max(2, 0.8 * len(verdicts))


def column_names(header: Row, below: list[Row], source: str) -> tuple[str, ...]:
    """Name every column that has a header or data. Blank headers are named as pandas names them."""
    used = max((_extent(row.cells) for row in below), default=0)
    width = max(_extent(header.cells), min(used, len(header.cells)))
    limits.COLUMNS.check(width, source)
    names = (tidy(cell) for cell in header.cells[:width])
    return tuple(name or f"Unnamed: {index}" for index, name in enumerate(names))


def is_units_row(row: Row, below: list[Row], markers: Sequence[str]) -> bool:
    """Whether a row holds units over most of the columns of numbers, and nothing over the others."""
    if any(map(_is_number, row.cells)):
        return False
    remarks = [cell for cell in map(fold, row.cells) if cell not in ("", "-", "unit", "units")]
    known = [bare for cell in remarks if UNITS.fullmatch(bare := cell.strip("()[]"))]
    if below and len(known) > len(remarks) / 2 and any(len(unit) > 1 for unit in known):
        # In a worklist the columns below may still be empty. Categories may look like units, but recur.
        return not {fold(cell) for other in below[:20] for cell in other.cells} & set(known)
    answers = (MISSING - {"-"}) | set(FLAGS) | {fold(marker.rpartition("=")[2]) for marker in markers}
    units = []
    for index, cell in enumerate(map(fold, row.cells)):
        column = [other.cells[index] for other in below[:20] if index < len(other.cells)]
        present = [text for text in column if fold(text) not in MISSING]
        if present and all(map(_is_number, present)):
            units.append(cell not in answers and cell[0] not in "<>~0123456789")
        elif cell not in ("", "-", "unit", "units") and cell[0] not in "([":
            return False
    return len(below) > 1 and sum(units) >= max(2, len(units) / 2)


def body_rows(
    rows: Iterable[Row], header: Row, width: int, source: str, keep_empty_rows: bool
) -> Iterator[Row]:
    """Yield the rows that hold cases, each `width` cells wide."""
    warned = False
    first_name = tidy(header.cells[0])
    other_names = header.cells[1:]
    can_repeat = not all(map(_is_number, filter(str.strip, header.cells)))
    for row in rows:
        cells = row.cells
        joined = "".join(cells).strip(" \t\r\n\xa0\x1a\0\ufeff")
        if not joined:
            if keep_empty_rows and len(cells) >= width:
                yield Row(row.number, [""] * width)
            continue
        is_comment = len(cells) < width and (joined[:2] in ("#", "# ") or joined.startswith("```"))
        is_rule = _RULE.fullmatch(joined[:200]) and any(len(cell.strip()) > 2 for cell in cells)
        is_header = can_repeat and cells[1:] == other_names and tidy(cells[0]) == first_name
        if is_comment or is_rule or is_header:
            continue
        if len(cells) > width and _extent(cells) > width:
            raise AsklessError(
                f"{source}, row {row.number}: {_extent(cells)} cells, but the header in row {header.number} "
                f"has {width}. Put quotes round any cell that holds the separator"
                f"{worded(', or check --separator and --header-row', '')}."
            )
        if len(cells) < width and not warned:
            warned = True
            warn(f"{source}, row {row.number}: only {len(cells)} of {width} cells. The rest count as empty.")
        yield row if len(cells) == width else Row(row.number, (cells + [""] * width)[:width])


def without_total(
    rows: Iterator[Row], head: list[Row], source: str, expected: Sequence[str], is_worklist: bool
) -> Iterator[Row]:
    """Leave out a last row that is labelled as a total, unless that label is a name or an ordinary value."""
    last = next(rows, None)
    if last is None:
        return
    alone = True
    for row in rows:
        yield last
        last = row
        alone = False
    index, label = next(((i, fold(cell)) for i, cell in enumerate(last.cells) if cell.strip()), (0, ""))
    others = (row.cells[index] for row in head if row.number != last.number and index < len(row.cells))
    is_labelled = re.sub(r" ?(?::|\(.*\))$", "", label) in _TOTALS
    is_ordinary = alone or not is_labelled or label in map(fold, [*others, *map(str, expected)])
    # An open case may be called "Sum", and leaving it out would leave it unserved.
    if is_ordinary or (is_worklist and not _sums_up(last, index, head)):
        yield last
    else:
        warn(f"{source}, row {last.number}: left out, since it is a total.")


def _sums_up(last: Row, label: int, head: list[Row]) -> bool:
    """Whether a row holds nothing but its label and sums, means or counts of the rows above."""
    above = [row.cells for row in head if row.number < last.number and _filled(row.cells)]
    is_all_above = bool(head) and head[-1].number >= last.number

    def is_total(index: int, cell: str) -> bool:
        if (total := _ANY_NUMBER.number(cell)) is None:
            return False
        texts = [cells[index] for cells in above if index < len(cells) and cells[index].strip()]
        numbers = [number for text in texts if (number := _ANY_NUMBER.number(text)) is not None]
        means = [sum(numbers) / len(numbers)] if len(set(numbers)) > 1 else []
        figures = [sum(numbers), *means, len(texts), len(above)] if len(above) > 1 else []
        return not is_all_above or any(math.isclose(total, candidate, rel_tol=0.005) for candidate in figures)

    return all(
        is_total(index, cell) for index, cell in enumerate(last.cells) if index != label and cell.strip()
    )

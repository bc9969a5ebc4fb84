"""Tables with a row per result, as a laboratory system exports them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from askless.core import limits
from askless.core.arrays import Bools, Ints
from askless.core.errors import AsklessError, listing, option, warn, worded
from askless.core.schema import fold_name
from askless.tables.cells import MISSING, fold, tidy
from askless.tables.names import name_words
from askless.tables.table import Table, pack

_TEST = re.compile(
    r"(?:\w+ )?(?:test|analyte|assay|variable|parameter|measure|item|itemid|question|component|loinc|lab"
    r"|attribute|feature)(?: ?(?:name|code|id|type))?"
)
"""The name of a column that says which test a row is about, such as "analyte" or "test name"."""
_VALUE = re.compile(r"(?:\w+ )?(?:value|valuenum|result|answer|response|measurement)(?: (?:value|num\w*))?")
"""The name of a column that holds the result, such as "value" or "lab result"."""
_TIME = re.compile(r"time|date|\b(?:day|hour|minute|week|month|visit|collected|when)s?\b")


@dataclass(frozen=True)
class LongLayout:
    """The names of the columns that make a table long."""

    id: str
    test: str
    value: str
    time: str | None = None

    @classmethod
    def of(cls, table: Table, long: tuple[str, ...], id: str | None, time: str | None) -> "LongLayout":
        """Build the layout from the user's options, and check that they name distinct columns."""
        if len(long) != 2 or id is None:
            raise AsklessError(
                f"{option('long')} names two columns, the test and its value, and needs {option('id')} for "
                f"the case: {worded('--long test,value --id patient', 'long=(test, value), id=patient')}."
            )
        test, value = (table.find(name, option("long")) for name in long)
        layout = cls(table.find(id, option("id")), test, value, time and table.find(time, option("time")))
        if len(set(layout.names)) < len(layout.names):
            raise AsklessError(
                f"The id, test, value and time are {listing(layout.names)}. Use a column each."
            )
        return layout

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.id, self.test, self.value, self.time)))


def numbered(table: Table, name: str, ignore_case: bool = False) -> tuple[list[str], Ints]:
    """A column's distinct texts, in the order in which they first occur, and each row's place among them."""
    words, codes = table.words(name)
    places: dict[str, int] = {}
    spellings: dict[str, str] = {}
    keys = [fold_name(word) if ignore_case else tidy(word) for word in words]
    for code, key in enumerate(keys):
        if not key:
            raise AsklessError(f"{table.cite(name, int((codes == code).argmax()))}. Fill it in on every row.")
        places.setdefault(key, len(places))
        spellings.setdefault(key, tidy(words[code]))
    return list(spellings.values()), np.array([places[key] for key in keys], dtype=int)[codes]


def filled_cells(table: Table, name: str) -> Bools:
    words, codes = table.words(name)
    return np.array([fold(word) not in MISSING for word in words], dtype=bool)[codes]


def rows_that_speak_for(units: Ints, table: Table, name: str) -> tuple[Ints, Bools]:
    """Pick one row to represent each case or visit in a column, and mark the rows that disagree with it.

    `units` has the number of each row's case or visit. The first row with a filled cell is picked, if any.
    """
    is_filled = filled_cells(table, name)
    order = np.lexsort((~is_filled, units))
    rows = order[np.searchsorted(units[order], np.arange(units.max(initial=-1) + 1))]
    words, codes = table.words(name)
    keys = np.unique([fold(word) for word in words], return_inverse=True)[1][codes]
    return rows, is_filled & (keys != keys[rows[units]])


def one_row_each(units: Ints, table: Table, names: Iterable[str], unit: str) -> Table:
    """Reduce some columns to a row for each case or visit. A column that varies within one is an error."""
    columns = {}
    for name in names:
        rows, differs = rows_that_speak_for(units, table, name)
        if differs.any():
            raise AsklessError(
                f"{table.cite(name, int(differs.argmax()))}, "
                f"but an earlier row of that {unit} says otherwise. "
                f"Give each {unit} one value there."
            )
        columns[name] = table.only([name]).take(rows).columns[0]
    first_rows = np.unique(units, return_index=True)[1]
    return replace(
        table,
        names=tuple(columns),
        columns=tuple(columns.values()),
        row_numbers=table.row_numbers[first_rows],
        origin=None,
        separator=None,
        sheet=None,
    )


def results_by_test(table: Table, layout: LongLayout) -> Iterator[tuple[Ints, Table]]:
    """For each test, yield its row indices and a table of its values, in one column named after the test."""
    tests, test_of = numbered(table, layout.test, ignore_case=True)
    limits.COLUMNS.check(len(tests), f"The column {layout.test!r} of {table.source}, once spread out,")
    column = table.only([layout.value])
    cells = column.columns[0]
    texts = np.array(column.text(layout.value), dtype=object) if isinstance(cells, str) else None
    order = np.argsort(test_of, kind="stable")
    for test, rows in zip(tests, np.split(order, np.bincount(test_of).cumsum()[:-1]), strict=True):
        own = np.asarray(cells)[rows] if texts is None else pack(texts[rows].tolist())
        yield rows, replace(column, names=(test,), columns=(own,), row_numbers=table.row_numbers[rows])


def widened(table: Table, layout: LongLayout, tests: Iterable[str] = ()) -> Table:
    """Pivot to a row for each case and a column for each test. Absent `tests` get empty columns."""
    case_of = numbered(table, layout.id)[1]
    others = table.drop([layout.test, layout.value])
    varying = [name for name in others.names if rows_that_speak_for(case_of, others, name)[1].any()]
    if varying:
        warn(f"{listing(varying)} differ between the results of one case, and are left out.")
    wide = one_row_each(case_of, others, others.drop(varying).names, "case")
    columns = dict(zip(wide.names, wide.columns, strict=True))
    for rows, results in results_by_test(table, layout):
        if wide.has(test := results.names[0]):
            raise AsklessError(f"{table.source} has both a test and a column called {test!r}. Rename one.")
        limits.CELLS.check(len(wide) * len(columns), f"{table.source}, once spread out,")
        cases, index = np.unique(case_of[rows], return_inverse=True)
        speaking, differs = rows_that_speak_for(index, results, test)
        if differs.any():
            raise AsklessError(
                f"{results.cite(test, int(differs.argmax()))}, "
                "but that case has another result of this test. "
                f"Keep one, or name the column that says when each was taken with {option('time')}."
            )
        cells = np.full(len(wide), "", dtype=object)
        cells[cases] = np.array(results.text(test), dtype=object)[speaking]
        columns[test] = pack(cells.tolist())
    wide = replace(wide, names=tuple(columns), columns=tuple(columns.values()))
    absent = [test for test in tests if not wide.has(test)]
    return replace(
        wide, names=(*wide.names, *absent), columns=(*wide.columns, *[pack([""] * len(wide))] * len(absent))
    )


def refuse_long(features: Table, others: list[Table], kept: set[str]) -> None:
    """Stop a fit that would offer the columns of a long table as things to buy.

    `others` hold the target and then any further column that is no feature, such as the group.
    """
    tests = [name for name in features.names if _TEST.fullmatch(name_words(name)) and name not in kept]
    values = [name for name in features.names if _VALUE.fullmatch(name_words(name)) and name not in tests]
    if not tests or not values or not others[0].names:
        return
    target = others[0]
    test_of = features.words(tests[0])[1]
    holders = {name: table for table in (*others[1:], features) for name in table.names}
    # Look for a column of case identifiers: each case has several tests, and mostly a single target.
    for name, table in holders.items():
        case_of = table.words(name)[1]
        cases = case_of.max() + 1
        pairs = len(np.unique(case_of * (test_of.max() + 1) + test_of))
        if name in (*tests, *values) or cases < 10 or pairs < 1.5 * cases:
            continue
        if rows_that_speak_for(case_of, target, target.names[0])[1].mean() < 0.2:
            raise AsklessError(_advice(features, LongLayout(name, tests[0], values[0])))


def _advice(features: Table, layout: LongLayout) -> str:
    times = [name for name in features.names if _TIME.search(name_words(name)) and name not in layout.names]
    command = f"--long {layout.test},{layout.value} --id {layout.id}" + "".join(
        f" --time {t}" for t in times[:1]
    )
    python = f"long=({layout.test!r}, {layout.value!r}), id={layout.id!r}"
    python += "".join(f", time={name!r} to a VisitPlanner" for name in times[:1])
    return (
        f"{features.source} seems to have a row per result, "
        f"with the test in {layout.test!r} and its value in "
        f"{layout.value!r}. To read it so, {worded(f'add {command}', f'pass {python}')}. "
        "If each row is a case "
        f"of its own, name {layout.test!r} in {option('keep')}."
    )

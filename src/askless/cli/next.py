"""askless next: take one step for each open case of a worklist, and write the results beside the cases."""

import codecs
import gc
import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, TYPE_CHECKING, Annotated, TextIO

from typer import Argument, Option

from askless.cli import console
from askless.cli.options import (
    Cluster,
    Explore,
    Jobs,
    ModelFile,
    Names,
    Overrides,
    Reading,
    names,
    with_groups,
)
from askless.core.errors import AsklessError, listing, warn

if TYPE_CHECKING:
    from askless.core.files import Snapshot
    from askless.live.worklists import Answered, Identifiers, Layout, Totals
    from askless.tables.table import Table
    from askless.tables.writing import Column

_NOT_WRITTEN = (".xlsb", ".xls", ".ods", ".parquet", ".zip", ".bz2", ".xz")
"""The suffixes of the formats that this command cannot write."""
_CHUNK_ROWS = 4096
_HELD_BYTES = 2**22
"""Results stay in memory up to this size, and then move to a temporary file."""


@with_groups
def next_steps(
    model: ModelFile,
    cases: Annotated[
        Path,
        Argument(
            metavar="CASES", help="Open cases. An empty cell is not asked; 'unavailable' cannot be had."
        ),
    ],
    overrides: Overrides,
    reading: Reading,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="CSV or .xlsx; may be CASES. By default, print."),
    ] = None,
    batch: Annotated[int, Option(metavar="K", min=1, help="Propose up to K purchases at once.")] = 1,
    not_asked: Annotated[
        Names, Option(metavar="TEXTS", help="Texts that count as an empty cell, such as NA.")
    ] = None,
    pending: Annotated[
        Names, Option(metavar="TEXT", help="A cell with this text is an order under way; its case waits.")
    ] = None,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Mark cases with an unreadable cell, and serve the others.")
    ] = False,
    identifier: Annotated[
        str | None, Option("--id", metavar="COL", help="The column that identifies a case.")
    ] = None,
    explore: Explore = 0.0,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Say what to get next for each open case, or give its answer."""
    with _starting_up():
        from askless.core.files import Snapshot, check_writable
        from askless.core.loop import CELLS_PER_CHUNK
        from askless.core.parallel import spread
        from askless.fitted.storage import holds_visits
        from askless.live.exploration import check_share
        from askless.live.worklists import Identifiers, Requests, Totals, answer_chunk, lay_out
        from askless.tables.reading import read_chunks, read_table

        check_share(explore)
        if output:
            check_writable(output, sparing=[model, overrides.costs, overrides.calibrate])
        if holds_visits(model):
            others = {
                "batch": batch > 1,
                "not_asked": not_asked,
                "pending": pending,
                "keep_going": keep_going,
            }
            _decide_orders(model, cases, output, overrides, reading, jobs, others | {"explore": explore})
            return
        fitted = overrides.open(model, reading, jobs)
    if batch > 1 and fitted.terms.max_rounds:
        warn("The model orders in rounds, which it plans itself, so --batch has no effect.")
    width = len(fitted.schema.columns) * (fitted.batch_worlds if batch > 1 else 1)
    size = max(1, min(_CHUNK_ROWS, CELLS_PER_CHUNK // width))
    source = Snapshot(cases) if output and cases.is_file() else None
    if fitted.history.long:
        whole = fitted.by_case(read_table(cases, reading.options(), fitted.table_headings))
        chunks: Iterator[Table] = iter([whole])
        if output and output.resolve() == cases.resolve() and not (whole.sheet or whole.separator):
            raise AsklessError(
                f"The result has a row per case, so it cannot go into {cases}. Give another name."
            )
    else:
        chunks = read_chunks(cases, reading.options(), fitted.table_headings, size, keep_empty_rows=True)
    first = next(chunks)
    destination = _Destination(output, cases, source, first, reading)
    layout = lay_out(fitted, first, Requests(batch, names(not_asked), names(pending), identifier, explore))
    totals = Totals()
    identifiers = Identifiers(layout.identifier)
    # Nothing is written until all is read: an identifier's repeat, or a mistake, may be in the last row.
    with _spool() as spool:
        with console.working(jobs, cluster):
            for answered in spread(partial(answer_chunk, fitted, layout), chain([first], chunks), "Stepping"):
                pickle.dump(answered, spool)
                identifiers.add(answered.cases)
                totals += answered.totals
        if totals.unreadable and not keep_going:
            _refuse_unreadable(totals)
        destination.write(layout, _replayed(spool, identifiers))
    _report(totals, layout, len(identifiers.repeated), first.source)


def _decide_orders(
    model: Path,
    cases: Path,
    output: Path | None,
    overrides: Overrides,
    reading: Reading,
    jobs: int | None,
    others: dict[str, object],
) -> None:
    """Run the command for a model of visits. A patient's rows may be anywhere, so the table is read whole."""
    from askless.cli import visits
    from askless.core.files import Snapshot
    from askless.tables.reading import read_table

    visits.refuse_others(others)
    fitted = visits.open_model(model, overrides)
    source = Snapshot(cases) if output and cases.is_file() else None
    table = read_table(cases, reading.options(), fitted.layout.names)
    destination = _Destination(output, cases, source, table, reading)
    with console.working(jobs):
        layout, answered, summary = visits.answer_orders(fitted, table)
    destination.write(layout, [answered])
    console.note(summary)


@contextmanager
def _starting_up() -> Iterator[None]:
    """Pause the garbage collector during imports.

    Imports make many lasting objects, and searching those for garbage takes a quarter of a short run.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _spool() -> Iterator[IO[bytes]]:
    """A temporary file that holds the results until the whole input has been read."""
    try:
        with SpooledTemporaryFile(_HELD_BYTES) as spool:
            yield spool
    except BrokenPipeError:
        raise
    except OSError as error:
        raise AsklessError(
            f"Cannot keep the results in {gettempdir()}: {error.strerror}. Set TMPDIR to another folder."
        ) from error


def _replayed(spool: IO[bytes], identifiers: "Identifiers") -> Iterator["Answered"]:
    """Read the results back from the spool, and flag the cases whose identifier is repeated."""
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        identifiers.flag(answered := pickle.load(spool))
        yield answered


class _Destination:
    """Where the results go.

    The user's own file, or a copy of the user's workbook, keeps its content and gets the result columns. Any
    other output is a new, plain table.
    """

    def __init__(
        self, output: Path | None, cases: Path, source: "Snapshot | None", first: "Table", reading: Reading
    ) -> None:
        from askless.tables.workbooks import SUFFIXES

        self._output = output
        self._cases = cases
        self._source = source
        self._first = first
        self._reading = reading
        suffix = output.suffix.lower() if output else ""
        self._in_place = output is not None and output.resolve() == cases.resolve()
        self._is_workbook = suffix in SUFFIXES
        self._is_copy = first.sheet is not None and suffix == cases.suffix.lower()
        is_foreign = self._in_place and not (first.sheet if self._is_workbook else first.separator)
        if suffix in _NOT_WRITTEN or is_foreign or (suffix == ".xlsm" and not self._is_copy):
            raise AsklessError(
                f"`askless next` writes CSV or an .xlsx workbook, which {output} is not. "
                "Give another name that ends in .csv or .xlsx."
            )

    def write(self, layout: "Layout", chunks: Iterable["Answered"]) -> None:
        from askless.tables.in_place import amend_text
        from askless.tables.workbooks import amend_workbook, new_workbook
        from askless.tables.writing import Amendment

        first = self._first
        output = self._output
        source = self._source
        if output and source and (self._in_place or (self._is_workbook and self._is_copy)):
            outdated = tuple(name for name in first.names if name not in (*layout.kept, *layout.ours))
            empty = len(outdated) + len(layout.added)
            parts = ((chunk.cases.row_numbers, _ours(layout, chunk, empty)) for chunk in chunks)
            amendment = Amendment(first, (*outdated, *layout.ours), parts)
            if self._is_workbook:
                amend_workbook(source, output, amendment)
            else:
                amend_text(source, amendment)
            return
        headings: list[Column] = [[heading] for heading in (*layout.kept, *layout.ours)]
        rows = (
            [*map(chunk.cases.text, layout.kept), *_ours(layout, chunk, len(layout.added))]
            for chunk in chunks
        )
        if output and self._is_workbook:
            new_workbook(output, chain([headings], rows), first.notation)
        else:
            self._write_csv(chain([headings], rows))

    def _write_csv(self, parts: Iterable[list["Column"]]) -> None:
        """Write as the input was written, so that the same spreadsheet and options read it again."""
        from askless.tables.writing import csv_columns, text_file

        first = self._first
        output = self._output
        reading = self._reading
        separator = (first.separator if reading.separator or first.separator == ";" else None) or ","
        if output is None:
            opened = _printing(reading.encoding or "utf-8")
        else:
            separator = "\t" if ".tsv" in output.suffixes else separator
            encoding = reading.encoding or ("utf-8-sig" if _has_byte_order_mark(self._cases) else "utf-8")
            opened = text_file(output, encoding)
        with opened as stream:
            write = csv_columns(console.guarded(stream), separator, first.decimal)
            for columns in parts:
                write(columns)


def _ours(layout: "Layout", chunk: "Answered", empty: int) -> list["Column"]:
    """The columns that askless writes for a chunk of cases: `empty` blank ones, and then the results."""
    results = (chunk.results[name] for name in layout.results)
    blank: Column = [""] * len(chunk.cases)
    return [blank] * empty + [cells.tolist() if cells.dtype == object else cells for cells in results]


@contextmanager
def _printing(encoding: str) -> Iterator[TextIO]:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        yield sys.stdout
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python tries again as it exits
        raise AsklessError(f"Cannot print the rows: {error.strerror}. The output is incomplete.") from error


def _has_byte_order_mark(path: Path) -> bool:
    """Excel writes one, and needs it to show accents."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _refuse_unreadable(totals: "Totals") -> None:
    for message in totals.unreadable:
        console.complain("Error", message)
    raise AsklessError(
        f"Nothing was written. Cells that cannot be read: {totals.unreadable_cells:,}. With --keep-going, "
        "their cases are marked and the others go on. If such a text means that an order is under way, "
        "name it with --pending."
    )


def _report(totals: "Totals", layout: "Layout", repeated: int, source: str) -> None:
    """Print the warnings about the worklist, and how many cases are finished or still open."""
    if layout.added:
        console.note(f"Added empty columns for {listing(layout.added)}.")
    if totals.spellings:
        warn(
            f"{source} has {listing(totals.spellings, 3)} in {totals.spellings.total():,} of its cells. "
            "Those count as unavailable, and will never be asked for. If they mean 'not asked yet', name "
            "the text with --not-asked; to confirm that they are unavailable, with --missing."
        )
    if totals.unseen:
        examples = listing((f"{column}={text}" for column, text in totals.unseen), 3)
        warn(
            f"{source} has a category that training never saw in {totals.strange_cells:,} of its cells "
            f"({examples}). They count as one category, 'other'."
        )
    see = f"see {layout.results['warning']}"
    if totals.unreadable:
        warn(f"Cells that cannot be read: {totals.unreadable_cells:,}; {see}. {totals.unreadable[0]}")
    if totals.warnings:
        warn(f"Cases with an unusual value: {totals.flagged_cases:,}; {see}. In {totals.warnings[0]}")
    if repeated:
        warn(f"Identifiers in {layout.identifier!r} that are repeated: {repeated:,}; {see}.")
    actions = totals.actions
    labels = {"wait": "Waiting", "check": "To check"}
    held = "".join(f" {label}: {actions[action]:,}." for action, label in labels.items() if actions[action])
    console.note(
        f"Cases: {actions.total():,}. Finished: {actions['stop']:,}.{held} "
        f"Still open: {actions['ask']:,}, with orders that cost {totals.price:,.10g} in all."
    )

"""askless next"""

import codecs
import gc
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from askless.cli import console
from askless.cli.options import Cluster, Jobs, ModelFile, Names, Overrides, Reading, names, with_groups
from askless.core.errors import AsklessError, listing, warn

if TYPE_CHECKING:
    from askless.live.worklists import Totals
    from askless.tables.table import Table
    from askless.tables.writing import WriteRows

_NOT_TEXT = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".zip", ".bz2", ".xz")
_CHUNK_ROWS = 2048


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
        Path | None, Option("--output", "-o", metavar="OUT.csv", help="It may be CASES. By default, print.")
    ] = None,
    batch: Annotated[int, Option(metavar="K", min=1, help="Propose up to K purchases at once.")] = 1,
    not_asked: Annotated[
        Names, Option(metavar="TEXTS", help="Texts that count as an empty cell, such as NA.")
    ] = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Say what to get next for each open case, or give its answer."""
    with _starting_up():
        from askless.core.files import check_writable
        from askless.core.loop import CELLS_PER_CHUNK
        from askless.core.parallel import spread
        from askless.live.worklists import Totals, answer_chunk, lay_out
        from askless.tables.reading import read_chunks

        if output:
            check_writable(output, sparing=[model, overrides.costs, overrides.calibrate])
        fitted = overrides.open(model, reading, jobs)
    width = len(fitted.schema.columns) * (fitted.batch_worlds if batch > 1 else 1)
    size = max(1, min(_CHUNK_ROWS, CELLS_PER_CHUNK // width))
    chunks = read_chunks(cases, reading.options(), fitted.schema.names, size, keep_empty_rows=True)
    first = next(chunks)
    layout, totals = lay_out(fitted, first, batch, names(not_asked)), Totals()
    with _writer(output, cases, first, reading) as write, console.working(jobs, cluster):
        # A bar would garble rows that are printed to the same terminal.
        label = "" if sys.stdout.isatty() and output is None else "Stepping"
        steps = spread(partial(answer_chunk, fitted, layout), chain([first], chunks), label)
        for number, (rows, of_chunk) in enumerate(steps):
            write(rows if number else [layout.headings, *rows])
            totals += of_chunk
    if layout.added:
        console.note(f"Added empty columns for {listing(layout.added)}.")
    _report(totals, first.source)


@contextmanager
def _starting_up() -> Iterator[None]:
    """Imports make many objects that last. Searching them for garbage takes a quarter of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _writer(
    output: Path | None, cases: Path, first: "Table", reading: Reading
) -> "AbstractContextManager[WriteRows]":
    """Write as the input was written, so that the same spreadsheet and the same options read it again."""
    from askless.tables.writing import csv_file, csv_rows

    in_place = output is not None and output.resolve() == cases.resolve()
    keeps_separator = in_place or reading.separator or first.separator == ";"
    separator = (first.separator if keeps_separator else None) or ","
    if output is None:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding=reading.encoding or "utf-8", errors="backslashreplace")
        return nullcontext(csv_rows(sys.stdout, separator, first.decimal))
    if output.suffix.lower() in _NOT_TEXT or (in_place and first.separator is None):
        raise AsklessError(
            f"`askless next` writes CSV, which {output} is not. Give a name that ends in .csv."
        )
    if in_place and first.row_numbers[0] > 2:
        warn(
            f"{cases} is rewritten with its header in row 1; any title or notes above the cases are dropped."
        )
    encoding = reading.encoding or ("utf-8-sig" if _has_byte_order_mark(cases) else "utf-8")
    return csv_file(output, "\t" if ".tsv" in output.suffixes else separator, first.decimal, encoding)


def _has_byte_order_mark(path: Path) -> bool:
    """Excel writes one, and needs it to show accents."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _report(totals: "Totals", source: str) -> None:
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
    console.note(
        f"Cases: {totals.cases:,}. Finished: {totals.cases - totals.asking:,}. "
        f"Still open: {totals.asking:,}, with orders that cost {totals.price:,.10g} in all."
    )

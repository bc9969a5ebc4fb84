"""One step for each row of a spreadsheet of open cases."""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from askless.core.arrays import Bools, Ints
from askless.core.errors import AsklessError, listing, warn
from askless.core.evidence import Evidence
from askless.core.loop import STOP
from askless.core.protocols import TellsSpread
from askless.core.schema import Column, Schema
from askless.fitted.model import Model
from askless.live.batches import extend_to_batches
from askless.live.steps import Standing, revealed_by
from askless.tables.cells import fold
from askless.tables.columns import encode
from askless.tables.table import Table

UNAVAILABLE = "unavailable"
"""What to write in a cell that was asked for and cannot be had. "?" is short for it."""
PREFIX = "askless_"
MOST_REMEMBERED = 100
_MAIN = ("action", "feature", "prediction")
_DETAILS = ("columns", "price", "reason", "cost", "confidence", "benefit", "spread", "set", "low", "high")
"""What an earlier run may have written, with this model or another."""


@dataclass(frozen=True)
class Layout:
    """What all chunks of a worklist share: which columns are read, kept and written."""

    sources: tuple[str | None, ...]
    """Per feature, the file's column for it."""
    kept: tuple[str, ...]
    """The file's columns, without those of an earlier run."""
    added: tuple[str, ...]
    """Features that the file lacks. They are written empty, to be filled in."""
    results: dict[str, str]
    """The heading of each result."""
    batch: int = 1
    not_asked: tuple[str, ...] = ()
    """Texts that count as an empty cell."""
    identified: bool = False
    """Whether cases fill a column that is no feature. A row of empty cells is then a spacer, and no case."""

    @property
    def headings(self) -> tuple[str, ...]:
        return (*self.kept, *self.added, *self.results.values())


@dataclass(frozen=True)
class Totals:
    """What deserves a mention once the whole file is done."""

    cases: int = 0
    asking: int = 0
    price: float = 0.0
    strange_cells: int = 0
    unseen: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The commonest of those: per column, a category that training never saw."""
    spellings: Counter[str] = field(default_factory=Counter)
    """Of missing, other than the marker."""

    def __add__(self, other: "Totals") -> "Totals":
        total = Totals(*map(operator.add, vars(self).values(), vars(other).values()))
        return replace(total, unseen=Counter(dict(total.unseen.most_common(MOST_REMEMBERED))))


def lay_out(model: Model, first: Table, batch: int = 1, not_asked: tuple[str, ...] = ()) -> Layout:
    """Settle the layout on a worklist's first chunk."""
    schema, market = model.schema, model.market
    ours = {PREFIX + name for name in (*_MAIN, *_DETAILS, *_details(model))}
    if taken := ours.intersection(schema.names):
        raise AsklessError(f"The feature {listing(taken)} is named like a result. Rename it, and fit again.")
    theirs = first.drop(name for name in first.names if name in ours | _earlier_results(first, schema))
    sources = _sources(theirs, schema)
    absent = np.array([source is None for source in sources])
    if given := list(compress(schema.names, absent & market.columns_of(market.given))):
        warn(f"{first.source} lacks the given column {listing(given)}, so it is unavailable for every case.")
    added = tuple(compress(schema.names, absent & ~market.columns_of(market.forbidden)))
    results = {name: PREFIX + name for name in (*_MAIN, *_details(model))}
    for name in _MAIN:
        if not theirs.has(name) and name not in map(fold, added):
            results[name] = name
        elif results[name] not in first.names:
            warn(f"The column {name!r} is yours and stays as it is, so the result is in {results[name]!r}.")
    identified = any(any(theirs.text(name)) for name in theirs.names if name not in sources)
    return Layout(sources, theirs.names, added, results, batch, not_asked, identified)


def _earlier_results(table: Table, schema: Schema) -> set[str]:
    """Which of action, feature and prediction an earlier run wrote, rather than the user."""
    plain = {name for name in _MAIN if PREFIX + name not in table.names and name not in schema.names}
    if PREFIX + "reason" in table.names:
        return plain
    complete = set(_MAIN) <= plain.intersection(table.names)
    actions = set(table.text("action")) - {""} if complete else set()
    return plain if actions and actions <= {"ask", "stop"} else set()


def _sources(table: Table, schema: Schema) -> tuple[str | None, ...]:
    """Match columns to features exactly as `encode` will, by encoding one row of column positions."""
    cells = tuple(np.arange(len(table.names), dtype=float)[:, None])
    probe = replace(table, columns=cells, row_numbers=np.arange(1), missing=())
    positions = encode(probe, replace(schema, columns=tuple(map(Column, schema.names))), True).values[0]
    return tuple(None if np.isnan(position) else table.names[int(position)] for position in positions)


def _details(model: Model) -> Iterator[str]:
    task = model.task
    if model.market.has_panels:
        yield "columns"
    yield from ("price", "reason", "cost")
    if task.wording.worklist_column:
        yield task.wording.worklist_column
    if isinstance(model.predictor, TellsSpread):
        yield "spread"
    if model.conformal and task.regions:
        yield from task.regions.worklist_columns


def answer_chunk(model: Model, layout: Layout, chunk: Table) -> tuple[list[tuple[Any, ...]], Totals]:
    """Step each row. Arguments and result can be pickled, and nothing else is read or changed."""
    chunk = replace(chunk.drop(set(chunk.names) - set(layout.kept)), missing=chunk.missing + layout.not_asked)
    texts = {name: chunk.text(name) for name in layout.kept}
    encoded = encode(chunk, model.schema, absent_ok=True)
    asked, spellings = _asked(layout, texts, np.isnan(encoded.values), chunk.missing)
    asked |= model.market.columns_of(model.market.given)

    evidence, index = Evidence.reveal(encoded.values, asked).distinct()
    now = Standing.of(model, evidence)
    items, prices = extend_to_batches(model, evidence, now.moves, layout.batch)
    asks = now.moves.item != STOP
    columns = _beliefs(model, now) | _orders(model, evidence, items)
    columns["action"] = np.where(asks, "ask", "stop").tolist()
    columns["price"] = np.where(asks, prices.round(10), np.array(None)).tolist()
    added = [[""] * len(evidence)] * len(layout.added)
    results = list(zip(*added, *(columns[name] for name in layout.results), strict=True))

    own_cells = list(zip(*texts.values(), strict=True)) if texts else [()] * len(chunk)
    is_case = [any(own) or not layout.identified for own in own_cells]
    spacer = ("",) * len(layout.headings)
    rows = [
        own + results[case] if real else spacer
        for own, case, real in zip(own_cells, index.tolist(), is_case, strict=True)
    ]
    unseen = {(name, text): n for name, counts in encoded.unseen.items() for text, n in counts.items()}
    cases = index[is_case]
    asking = int(np.count_nonzero(asks[cases]))
    price, strange_cells = float(prices[cases].sum()), sum(unseen.values())
    return rows, Totals(len(cases), asking, price, strange_cells, Counter(unseen), spellings)


def _asked(
    layout: Layout, texts: dict[str, list[str]], valueless: Bools, markers: tuple[str, ...]
) -> tuple[Bools, Counter[str]]:
    """Only an empty cell has not been asked. Also count the spellings of missing that nobody named."""
    empty = {"", *map(fold, layout.not_asked)}
    expected = {*empty, UNAVAILABLE, "?", *(fold(marker.rpartition("=")[2]) for marker in markers)}
    asked, spellings = ~valueless, Counter[str]()
    for column, source in enumerate(layout.sources):
        cells = list(compress(texts[source], valueless[:, column].tolist())) if source else []
        if any(cells):
            counts = Counter(cells)
            is_written = {text: fold(text) not in empty for text in counts}
            asked[valueless[:, column], column] = [is_written[text] for text in cells]
            spellings.update({text: n for text, n in counts.items() if fold(text) not in expected})
    return asked, spellings


def _beliefs(model: Model, now: Standing) -> dict[str, Sequence[Any]]:
    """The results that every case has, and the sets or intervals of those that stop."""
    task = model.task
    answers = list(map(cache(task.answer_text), now.predictions))
    columns: dict[str, Sequence[Any]] = {"reason": now.reasons, "cost": now.costs}
    columns["prediction"] = answers if task.labels else list(map(float, answers))
    columns[task.wording.worklist_column] = task.certainty(now.beliefs)
    if now.spreads is not None:
        columns["spread"] = [float(f"{spread:.4g}") for spread in now.spreads]
    if now.regions is not None and task.regions:
        names = task.regions.worklist_columns
        cells = np.full((len(answers), len(names)), "", dtype=object)
        for case in np.flatnonzero(now.moves.item == STOP):
            cells[case] = task.regions.cells(now.regions[case], task.labels)
        columns.update(zip(names, cells.T.tolist(), strict=True))
    return columns


def _orders(model: Model, evidence: Evidence, items: Ints) -> dict[str, Sequence[Any]]:
    """The names of each case's items and, if there are panels, of the columns that they reveal."""

    @cache
    def features(*order: int) -> str:
        return ";".join(model.market.names[item] for item in order if item != STOP)

    def revealed(order: list[int], asked: Bools) -> str:
        return ";".join(name for item in order if item != STOP for name in revealed_by(model, item, asked))

    columns: dict[str, Sequence[Any]] = {"feature": list(map(features, *items.T.tolist()))}
    if model.market.has_panels:
        columns["columns"] = list(map(revealed, items.tolist(), evidence.asked))
    return columns

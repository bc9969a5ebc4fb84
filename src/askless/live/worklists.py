"""One step for each row of a spreadsheet of open cases."""

import operator
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, warn
from askless.core.evidence import Evidence
from askless.core.interfaces import TellsSpread
from askless.core.loop import STOP
from askless.core.schema import Schema
from askless.core.stakes import REMEDY
from askless.fitted.model import Model
from askless.live.batches import extend_to_batches
from askless.live.case import unusual_values
from askless.live.exploration import is_explored
from askless.live.reasons import Influence
from askless.live.steps import Standing, revealed_by
from askless.tables.cells import fold
from askless.tables.encoding import encode, find_columns
from askless.tables.logs import EXPLORED, RESULT, UNAVAILABLE
from askless.tables.names import name_words
from askless.tables.quantities import beyond_limit
from askless.tables.stakes import stake_faults
from askless.tables.table import JOINT, Cells, Table
from askless.tables.volunteered import read_volunteered
from askless.tables.writing import guard_cell
from askless.tasks.risk import RISK, rounded

Results: TypeAlias = dict[str, NDArray[Any]]
"""Floats or texts for each row, under the keys of `Layout.results`."""

MOST_REMEMBERED = 100
ACTIONS = ("ask", "stop", "wait", "check")
_MAIN = ("action", "feature", "prediction")
_DETAILS = (
    RISK,
    "columns",
    "price",
    "reason",
    "because",
    "cost",
    "confidence",
    "benefit",
    "spread",
    "set",
    "low",
    "high",
    EXPLORED,
)
"""The result columns that an earlier run may have written, with this model or another."""
_UNDER_WAY = "an order is under way"
_UNREADABLE = "a cell cannot be read"
_IDENTIFIER = re.compile(
    r"(?:^| )(?:id|identifier|mrn|barcode)$"
    r"|^(?:patient|case|sample|specimen|subject|respondent|accession) ?(?:id|no|nr|number|name)?$"
)


@dataclass(frozen=True)
class Requests:
    """What the user asks of a run, besides the model."""

    batch: int = 1
    not_asked: tuple[str, ...] = ()
    """Texts that count as an empty cell."""
    pending: tuple[str, ...] = ()
    """Texts that mark an order under way."""
    identifier: str | None = None
    explore: float = 0.0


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
    requests: Requests
    identifier: str | None
    """The column that identifies the cases, if there is one."""
    identified: bool
    """Whether cases fill a column that is no feature. A row of empty cells is then a spacer, and no case."""

    @property
    def ours(self) -> tuple[str, ...]:
        """The headings of the columns that askless writes."""
        return (*self.added, *self.results.values())


@dataclass(frozen=True)
class Totals:
    """What deserves a mention once the whole file is done. Of the lists, only the first entries are kept."""

    actions: Counter[str] = field(default_factory=Counter)
    price: float = 0.0
    flagged_cases: int = 0
    warnings: tuple[str, ...] = ()
    unreadable_cells: int = 0
    unreadable: tuple[str, ...] = ()
    strange_cells: int = 0
    unseen: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The count of each (column, category) that training never saw, for the commonest of them."""
    spellings: Counter[str] = field(default_factory=Counter)
    """The count of each text that was read as unavailable, though it is not a declared marker of that."""

    def __add__(self, other: "Totals") -> "Totals":
        total = Totals(*map(operator.add, vars(self).values(), vars(other).values()))
        return replace(
            total,
            warnings=total.warnings[:MOST_REMEMBERED],
            unreadable=total.unreadable[:MOST_REMEMBERED],
            unseen=Counter(dict(total.unseen.most_common(MOST_REMEMBERED))),
        )


class Answered(NamedTuple):
    cases: Table
    """The user's own columns."""
    results: Results
    totals: Totals


def lay_out(model: Model, first: Table, requests: Requests) -> Layout:
    """Settle the layout on a worklist's first chunk."""
    schema = model.schema
    market = model.market
    main = ("action", "feature", *model.task.answer_headings)
    details = list(_details(model, explores=bool(requests.explore) or RESULT + EXPLORED in first.names))
    result_names = {RESULT + name for name in (*_MAIN, *main, *_DETAILS, *details)}
    if taken := result_names.intersection(schema.names):
        raise AsklessError(f"The feature {listing(taken)} is named like a result. Rename it, and fit again.")
    result_names |= _earlier_results(first, schema, main)
    user_table = first.drop(name for name in first.names if name in result_names)
    sources = tuple(find_columns(user_table, schema, absent_ok=True))
    absent = np.array([source is None for source in sources])
    if model.terms.stake and absent[model.terms.stake.column]:
        raise AsklessError(f"{first.source} has no column {model.terms.stake.name!r}. {REMEDY}")
    if given := list(compress(schema.names, absent & market.columns_of(market.given))):
        warn(f"{first.source} lacks the given column {listing(given)}, so it is unavailable for every case.")
    lacking = compress(schema.columns, absent & ~market.columns_of(market.forbidden))
    added = tuple(dict.fromkeys(column.source for column in lacking))
    if (lists := model.terms.volunteered) and not user_table.has(lists):
        warn(f"{first.source} has no column {lists!r}, so no case brings anything along for free.")
    results = {name: RESULT + name for name in (*main, *details)}
    for name in main:
        if not user_table.has(name) and fold(name) not in map(fold, added):
            results[name] = name
        elif results[name] not in first.names:
            warn(f"The column {name!r} is yours and stays as it is, so the result is in {results[name]!r}.")
    others = [name for name in user_table.names if name not in sources and any(user_table.text(name))]
    named = requests.identifier and user_table.find(requests.identifier, "--id")
    identifier = named or _identifier(user_table, others, schema)
    if requests.explore and not identifier:
        raise AsklessError(
            f"--explore picks cases by their identifier. Name that column of {first.source} with --id."
        )
    return Layout(sources, user_table.names, added, results, requests, identifier, bool(others))


def _identifier(table: Table, others: list[str], schema: Schema) -> str | None:
    """Find the identifier among `others`, the columns that are not features.

    It is the first with an identifier's name, or else the table's first column if its cells mostly differ.
    """
    for name in others:
        if schema.set_aside.get(name) == "identifier" or _IDENTIFIER.search(name_words(name)):
            return name
    if others and others[0] == table.names[0]:
        cells = list(filter(None, table.text(others[0])))
        return others[0] if len(set(cells)) > len(cells) / 2 else None
    return None


def _earlier_results(table: Table, schema: Schema, main: tuple[str, ...]) -> set[str]:
    """Which of the action, the feature and the predictions an earlier run wrote, rather than the user."""
    plain = {name for name in main if RESULT + name not in table.names and name not in schema.names}
    if RESULT + "reason" in table.names:
        return plain
    complete = set(main) <= plain.intersection(table.names)
    actions = set(table.text("action")) - {""} if complete else set()
    return plain if actions and actions <= set(ACTIONS) else set()


def _details(model: Model, explores: bool) -> Iterator[str]:
    """The names of the result columns that this model adds after the main ones."""
    task = model.task
    if task.risk_classes:
        yield RISK
    if model.market.has_panels:
        yield "columns"
    yield from ("price", "reason", "cost")
    if task.wording.worklist_column:
        yield task.wording.worklist_column
    if isinstance(model.predictor, TellsSpread):
        yield "spread"
    if model.conformal and task.regions:
        yield from task.regions.worklist_columns
    if explores:
        yield EXPLORED
    yield from ("warning", "because")


def answer_chunk(model: Model, layout: Layout, chunk: Table) -> Answered:
    """Take one step for each row. This can run in a worker process: it uses only its picklable arguments."""
    requests = layout.requests
    market = model.market
    chances = _chances_of_exploring(layout, chunk)
    markers = chunk.missing + requests.not_asked + requests.pending
    chunk = replace(chunk.drop(set(chunk.names) - set(layout.kept)), missing=markers)
    encoded = encode(chunk, model.schema, is_open=True)
    filled = {name: _filled(cells) for name, cells in zip(chunk.names, chunk.columns, strict=True)}
    is_case = np.any(list(filled.values()), axis=0) | (not layout.identified)
    if stake := model.terms.stake:
        for row, fault in stake_faults(chunk, stake.name, encoded.values[:, stake.column]).items():
            if is_case[row]:
                encoded.unreadable.setdefault((row, stake.column), fault)
    valueless = np.isnan(encoded.values)
    for cell in encoded.unreadable:
        valueless[cell] = False  # an unreadable cell is not a mark of pending or unavailable
    asked, pending, spellings = _read_marks(layout, chunk, filled, valueless)
    evidence = Evidence.reveal(encoded.values, asked | market.columns_of(market.given))

    if (lists := model.terms.volunteered) and chunk.has(lists):
        brought = read_volunteered(chunk, lists, model.schema, market)
        evidence = replace(evidence, volunteered=brought & evidence.asked)

    distinct, index = evidence.distinct()
    results = {name: cells[index] for name, cells in _steps(model, distinct, requests.batch).items()}
    if EXPLORED in layout.results:
        explored = chances > 0
        for name, cells in _steps(model, evidence[explored], explore=True).items() if explored.any() else ():
            results[name][explored] = cells
    _wait(model, results, pending)
    _blank(results, unreadable := [row for row, _ in encoded.unreadable], action="check", reason=_UNREADABLE)
    results["warning"] = _warnings(model, layout, chunk, evidence, sorted(encoded.unreadable))
    has_nothing = (results["action"] == "stop") & asked.any(axis=1) & ~evidence.observed.any(axis=1)
    results["warning"][has_nothing] = [
        f"Nothing was available, so the answer is that for an unknown case. {other}".rstrip()
        for other in results["warning"][has_nothing]
    ]
    if EXPLORED in layout.results:
        results[EXPLORED] = chances
    _blank(results, ~is_case)

    flagged = np.setdiff1d(np.flatnonzero(results["warning"]), unreadable)
    unseen = {(name, text): n for name, counts in encoded.unseen.items() for text, n in counts.items()}
    totals = Totals(
        actions=Counter(filter(None, results["action"].tolist())),
        price=float(np.nansum(results["price"])),
        flagged_cases=len(flagged),
        warnings=tuple(f"row {chunk.row_numbers[row]}: {results['warning'][row]}" for row in flagged[:1]),
        unreadable_cells=len(unreadable),
        unreadable=tuple(encoded.unreadable[cell] for cell in sorted(encoded.unreadable)),
        strange_cells=sum(unseen.values()),
        unseen=Counter(unseen),
        spellings=spellings,
    )
    return Answered(replace(chunk), results, totals)  # a copy, without the look-ups that it has cached


def _chances_of_exploring(layout: Layout, chunk: Table) -> Floats:
    """Each case's chance of having been picked for a complete record, or NaN if it was not picked.

    A chance that an earlier run wrote is kept, since a refit weights the case by it.
    """
    share = layout.requests.explore
    name = RESULT + EXPLORED
    chances = chunk.numbers(name) if name in chunk.names else np.full(len(chunk), np.nan)
    if share and layout.identifier:
        is_drawn = np.array([is_explored(text, share) for text in chunk.text(layout.identifier)])
        chances = np.where(np.isnan(chances) & is_drawn, share, chances)
    return chances


def _filled(cells: Cells) -> Bools:
    """Mark the cells of a column that are not empty, without splitting its joined texts."""
    if not isinstance(cells, str):
        return np.asarray(~np.isnan(cells))
    signs = np.frombuffer((JOINT + cells + JOINT).encode(errors="replace"), np.uint8)
    return np.diff(np.flatnonzero(signs == ord(JOINT))) > 1


def _read_marks(
    layout: Layout, chunk: Table, filled: dict[str, Bools], valueless: Bools
) -> tuple[Bools, Bools, Counter[str]]:
    """Mark the cells that were asked and those that are pending. Count undeclared spellings of missing."""
    under_way = set(map(fold, layout.requests.pending))
    unasked = {"", *map(fold, layout.requests.not_asked), *under_way}
    expected = {*unasked, UNAVAILABLE, "?", *(fold(marker.rpartition("=")[2]) for marker in chunk.missing)}
    asked = ~valueless
    pending = np.zeros_like(valueless)
    spellings = Counter[str]()
    for column, source in enumerate(layout.sources):
        if source and (marked := valueless[:, column] & filled[source]).any():
            cells = list(compress(chunk.text(source), marked.tolist()))
            counts = Counter(cells)
            folded = {text: fold(text) for text in counts}
            asked[marked, column] = [folded[text] not in unasked for text in cells]
            pending[marked, column] = [folded[text] in under_way for text in cells]
            spellings.update({text: n for text, n in counts.items() if folded[text] not in expected})
    return asked, pending, spellings


def _steps(model: Model, evidence: Evidence, batch: int = 1, explore: bool = False) -> Results:
    """Take one step for each case, and return the result columns."""
    task = model.task
    now = Standing.of(model, evidence, explore)
    is_batched = batch > 1 and not model.terms.max_rounds
    items, prices = extend_to_batches(model, evidence, now.moves, batch) if is_batched else now.orders()
    asks = now.moves.item != STOP
    results = _orders(model, evidence, items) | task.answer_columns(now.choices, now.beliefs, now.errors)
    results |= {
        "action": _texts(["stop", "ask"])[asks.astype(int)],
        "price": np.where(asks, prices.round(10), np.nan),
        "reason": _texts(now.reasons),
        "because": _texts([_joined(now.because.get(case, ())) for case in range(len(asks))]),
        "cost": np.array(now.costs),
    }
    if task.wording.worklist_column:
        results[task.wording.worklist_column] = np.array(task.certainty(now.beliefs, now.choices))
    if (risks := task.risks(now.beliefs)) is not None:
        results[RISK] = rounded(risks)
    if now.spreads is not None:
        results["spread"] = np.array([float(f"{spread:.4g}") for spread in now.spreads])
    if now.regions is not None and task.regions:
        names = task.regions.worklist_columns
        cells = np.full((len(asks), len(names)), "", dtype=object)
        for case in np.flatnonzero(~asks).tolist():
            cells[case] = task.regions.cells(now.regions[case], task.labels)
        results.update(zip(names, cells.T, strict=True))
    return results


def _joined(reasons: tuple[Influence, ...]) -> str:
    # A spreadsheet that splits at semicolons makes each reason a cell, so each is guarded against formulas.
    # The CSV writer guards the first.
    return ";".join(guard_cell(own.text) if place else own.text for place, own in enumerate(reasons))


def _orders(model: Model, evidence: Evidence, items: Ints) -> Results:
    """The names of each case's items and, if there are panels, of the columns that they reveal."""

    @cache
    def features(*order: int) -> str:
        return ";".join(model.market.names[item] for item in order if item != STOP)

    def revealed(order: list[int], asked: Bools) -> str:
        return ";".join(name for item in order if item != STOP for name in revealed_by(model, item, asked))

    results = {"feature": _texts(list(map(features, *items.T.tolist())))}
    if model.market.has_panels:
        results["columns"] = _texts(list(map(revealed, items.tolist(), evidence.asked)))
    return results


def _wait(model: Model, results: Results, pending: Bools) -> None:
    """Set the action to "wait" where an order is under way, since its result may settle the case."""
    rows = np.flatnonzero(pending.any(axis=1))
    market = model.market
    task = model.task
    so_far = (*task.answer_headings, RISK, "cost", "spread", task.wording.worklist_column)
    orders = {name: cells for name, cells in results.items() if name not in so_far}
    _blank(orders, rows, action="wait", reason=_UNDER_WAY)
    items = market.per_item(pending[rows], np.logical_or)
    results["feature"][rows] = [";".join(compress(market.names, row)) for row in items.tolist()]
    if market.has_panels:
        results["columns"][rows] = [";".join(compress(model.schema.names, row)) for row in pending[rows]]


def _warnings(
    model: Model, layout: Layout, chunk: Table, evidence: Evidence, unreadable: list[tuple[int, int]]
) -> NDArray[Any]:
    """Each row's warnings as one text: unreadable cells, unusual values, and limits that span a threshold."""
    schema = model.schema
    texts = cache(chunk.text)
    warnings = np.full(len(chunk), "", dtype=object)
    cannot_read = [(row, column, f"{schema.names[column]!r} cannot be read.") for row, column in unreadable]
    for row, column, remark in (
        *cannot_read,
        *unusual_values(evidence, schema),
        *_open_ends(model, layout, chunk),
    ):
        if not evidence.observed[row, column] or schema.columns[column].levels:
            remark += f" It is {texts(layout.sources[column])[row][:60]!r}."
        warnings[row] = f"{warnings[row]} {remark}".lstrip()
    return warnings


def _open_ends(model: Model, layout: Layout, chunk: Table) -> Iterator[tuple[int, int, str]]:
    """The row, column and warning of each result such as ">5" that spans a threshold of the protocol."""
    if model.protocol is None:
        return
    tree = model.protocol.protocol
    for column, source in enumerate(layout.sources):
        cuts = tree.threshold[(tree.column == column) & ~tree.is_fallback]
        if source and len(cuts) and any(chunk.contains(source, sign) for sign in "<>"):
            for row, text in enumerate(chunk.text(source)):
                value = beyond_limit(text, chunk.notation)
                if value is not None and (cuts < value if "<" in text else cuts >= value).any():
                    yield (
                        row,
                        column,
                        f"{source!r} is {text!r}, which the protocol cannot place. It counts as {value:.3g}.",
                    )


def _blank(results: Results, rows: Bools | Ints | list[int], **but: str) -> None:
    """Empty some rows of every result, except that `but` gives the text to put in some columns."""
    for name, cells in results.items():
        cells[rows] = but.get(name, "") if cells.dtype == object else np.nan


def _texts(texts: list[str]) -> NDArray[Any]:
    return np.array(texts, dtype=object)


class Identifiers:
    """Finds the identifiers that more than one row has. It keeps 8 bytes for each row."""

    def __init__(self, column: str | None) -> None:
        self._column = column
        self._hashes = array("q")

    def add(self, cases: Table) -> None:
        if self._column:
            self._hashes.extend(map(hash, filter(None, map(str.strip, cases.text(self._column)))))

    @cached_property
    def repeated(self) -> set[int]:
        """The hashes of the repeated identifiers. Read this only after all rows have been added."""
        hashes = np.frombuffer(self._hashes, dtype=np.int64)
        hashes.sort()
        return set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())

    def flag(self, answered: Answered) -> None:
        """Add a warning to each row whose identifier is repeated."""
        warnings = answered.results["warning"]
        for row, text in enumerate(
            answered.cases.text(self._column) if self._column and self.repeated else ()
        ):
            if hash(text.strip()) in self.repeated:
                warnings[row] = f"{warnings[row]} The {self._column} {text[:60]!r} is repeated.".lstrip()

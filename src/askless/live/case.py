"""One live case: read its answers into evidence, or run it to the end with the user's `fetch` function."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from askless.core.errors import AsklessError, listing, warn
from askless.core.evidence import Evidence
from askless.core.market import Market
from askless.core.schema import Column, Schema, fold_name
from askless.core.stakes import REMEDY
from askless.fitted.model import Model
from askless.live.steps import Ask, Stop, revealed_by, take_steps
from askless.tables.cells import PLAIN, cell_text
from askless.tables.encoding import encode_value
from askless.tables.numeric_texts import read_ordered
from askless.tables.questions import usual_range
from askless.tables.tick_boxes import read_box, unknown_choices
from askless.tables.volunteered import SEPARATOR, named_cells

LONGEST_ANSWER = 1000
"""Normalising Unicode can take quadratic time, so one long text could hold up a server."""
_PRECISION = 1e-7
"""The relative slack around the training range, whose ends may have been rounded to single precision."""
_RESUME = "What was paid for is in this exception's `answers`; resume with acquire(fetch, error.answers)."


class AnswerError(AsklessError):
    """One answer cannot be used. `name` is its key, as the caller spelled it."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


def read_answers(answers: Mapping[str, Any], schema: Schema) -> Evidence:
    """Read one case's evidence from its answers by column name.

    A column that is absent has not been asked. One that is None, NaN or empty is unavailable.
    """
    if not hasattr(answers, "items"):
        raise AsklessError(
            f"The answers are a {type(answers).__name__}; use a mapping of column names to values."
        )
    row = np.full((1, len(schema.columns)), np.nan)
    asked = np.zeros((1, len(schema.columns)), dtype=bool)
    for name, value in answers.items():
        try:
            column = schema.find(str(name), "An answer")
            if column is None:
                continue
            if asked[0, column]:
                raise AsklessError(f"There are two answers for {schema.names[column]!r}; keep one.")
            _check_length(value, schema.columns[column])
            row[0, column] = encode_value(value, schema.columns[column])
            asked[0, column] = True
        except AsklessError as error:
            raise AnswerError(str(error), str(name)) from None
    return Evidence.reveal(row, asked)


def _check_length(value: Any, column: Column) -> None:
    if isinstance(value, str) and len(value) > LONGEST_ANSWER and value not in (column.levels or ()):
        raise AsklessError(f"{column.name!r} has over {LONGEST_ANSWER:,} characters; give just the value.")


def by_column(answers: Mapping[str, Any], market: Market, schema: Schema) -> Mapping[str, Any]:
    """Expand each answer that names a panel, a tick-all question or a pair into answers for its columns."""
    if not (market.has_panels or schema.compounds) or not hasattr(answers, "items"):
        return answers
    spelled: dict[str, Any] = {}
    # `spelled | new | spelled` adds the new columns at the end, and keeps any answer that is already there.
    for name, value in answers.items():
        if name in schema.boxes and not isinstance(value, Mapping):
            spelled = spelled | _ticks(name, value, schema.boxes[name]) | spelled
        elif name in schema.compounds and not isinstance(value, Mapping):
            spelled = spelled | _parts(name, value, schema.compounds[name]) | spelled
        elif name in market.names and name not in schema.names:
            columns = [schema.names[k] for k in np.flatnonzero(market.item_of == market.names.index(name))]
            if not isinstance(value, Mapping | None):
                raise AnswerError(f"{name!r} is a panel; answer its columns {listing(columns)}.", name)
            spelled = spelled | (dict.fromkeys(columns) if value is None else dict(value)) | spelled
        else:
            spelled[name] = value
    return spelled


def _listed(value: Any) -> str:
    """Join a list of names with semicolons. A single text is returned as it is."""
    return SEPARATOR.join(map(cell_text, value if isinstance(value, list | tuple | set) else [value]))


def _ticks(name: str, value: Any, boxes: tuple[Column, ...]) -> dict[str, float | None]:
    """By box, 1 or 0 for whether a tick-all answer lists it, or None if there is no answer."""
    if len(text := _listed(value)) > LONGEST_ANSWER * len(boxes):
        raise AnswerError(f"{name!r} is too long; list just what is ticked.", name)
    if strangers := unknown_choices(text, boxes):
        warn(f"{name!r} has no box {listing(strangers)}, so that is left out.")
    is_missing = value is None or value != value
    return {box.name: None if is_missing else read_box(text, replace(box, reading="choice")) for box in boxes}


def _parts(name: str, value: Any, parts: tuple[Column, ...]) -> dict[str, float | None]:
    """Split an answer such as "128/84" into its two features. A missing half is None."""
    text = cell_text(value)[:LONGEST_ANSWER]
    numbers = {part.name: read_ordered(text, part, PLAIN) for part in parts}
    if None in numbers.values():
        raise AnswerError(
            f"{name!r} is {text[:60]!r}; write two numbers with a stroke, such as 128/84.", name
        )
    return {part: None if number != number else number for part, number in numbers.items()}


def read_case(model: Model, answers: Mapping[str, Any]) -> Evidence:
    """Like `read_answers`, but also expand panels, check the stake, and mark what came for free."""
    evidence = read_answers(known := by_column(answers, model.market, model.schema), model.schema)
    stake = model.terms.stake
    if stake and evidence.asked[0, stake.column]:
        check_stake(model, evidence)
    name = model.terms.volunteered
    for key in (key for key, _ in known.items() if name and fold_name(str(key)) == fold_name(name)):
        try:
            cells = named_cells(_listed(known[key]).split(SEPARATOR), model.schema, model.market, repr(key))
        except AsklessError as error:
            raise AnswerError(str(error), key) from None
        evidence = replace(evidence, volunteered=cells & evidence.asked)
    return evidence


def check_stake(model: Model, evidence: Evidence) -> None:
    """Refuse one case whose stake is missing or negative."""
    stake = model.terms.stake
    if stake and not (amount := evidence.values[0, stake.column]) >= 0:
        shown = "missing" if np.isnan(amount) else f"{amount:g}"
        raise AnswerError(f"The stake {stake.name!r} is {shown}. {REMEDY}", stake.name)


def evidence_from(model: Model, answers: Mapping[str, Any]) -> Evidence:
    """Like `read_case`, with a warning for each value that is unlike the training rows."""
    evidence = read_case(model, answers)
    for _, _, remark in unusual_values(evidence, model.schema):
        warn(remark)
    return evidence


def unusual_values(evidence: Evidence, schema: Schema) -> Iterator[tuple[int, int, str]]:
    """Yield (case, column, remark) for each value outside those of training, as a wrong unit would give."""
    for index in np.flatnonzero(evidence.observed.any(axis=0)).tolist():
        column = schema.columns[index]
        values = evidence.values[:, index]
        low, high = (column.low, column.high) if column.levels is None else (0, len(column.levels) - 1)
        is_unusual = (values < low - _PRECISION * abs(low)) | (values > high + _PRECISION * abs(high))
        for case in np.flatnonzero(is_unusual).tolist():
            if column.levels is None:
                remark = f"is {values[case]:g}, but training had only {usual_range(column)}."
            else:
                remark = f"is none of {listing(column.levels)}, so it counts as 'other'."
            yield case, index, f"{column.name!r} {remark}"


class AcquisitionInterrupted(AsklessError):
    """`acquire` could not go on. The cause is in `__cause__`.

    Attributes
    ----------
    answers : dict
        Everything known so far. Pass it to `acquire` to resume without paying again.
    feature : str or None
        What was being fetched.
    unread : dict
        What was fetched but could not be read, by column or panel. Correct it and add it to `answers`.
    """

    answers: dict[str, Any]
    feature: str | None
    unread: dict[str, Any]


def acquire(model: Model, fetch: Callable[[str], Any], answers: Mapping[str, Any] | None = None) -> Stop:
    """Call `fetch(feature)` once for each purchase, until the model stops."""
    if inspect.iscoroutinefunction(fetch):
        raise AsklessError("fetch is an async function; use `await model.acquire_async(fetch)`.")
    case = _Case(model, answers)
    with case.keeping_purchases():
        while isinstance(step := case.step(), Ask):
            for feature in case.fetching(step):
                case.record(feature, fetch(feature))
    return step


async def acquire_async(
    model: Model, fetch: Callable[[str], Awaitable[Any]], answers: Mapping[str, Any] | None = None
) -> Stop:
    """Like `acquire`. Steps run on a thread, so a slow policy does not hold up the event loop."""
    import asyncio

    case = _Case(model, answers)
    with case.keeping_purchases():
        while isinstance(step := await asyncio.to_thread(case.step), Ask):
            for feature in case.fetching(step):
                result = fetch(feature)
                case.record(feature, await result if inspect.isawaitable(result) else result)
    return step


class _Case:
    """The answers gathered so far in one call of `acquire`, and the purchase that is being fetched."""

    def __init__(self, model: Model, answers: Mapping[str, Any] | None) -> None:
        known = by_column({} if answers is None else answers, model.market, model.schema)
        evidence_from(model, known)  # a mistake here has cost nothing, so it is no interruption
        self._model = model
        self._answers = dict(known.items())
        self._feature: str | None = None
        self._unread: dict[str, Any] = {}

    def step(self) -> Ask | Stop:
        return take_steps(self._model, read_case(self._model, self._answers))[0]

    def fetching(self, ask: Ask) -> Iterator[str]:
        """Yield the features to fetch, and remember the current one so that an error can name it."""
        for self._feature in ask.features:
            yield self._feature

    def record(self, feature: str, result: Any) -> None:
        """Keep every value that can be read before complaining of any that cannot."""
        model = self._model
        self._unread = {feature: result}
        if feature in model.schema.compounds and not inspect.isawaitable(result):
            result = by_column(self._unread, model.market, model.schema)
        asked = read_answers(self._answers, model.schema).asked[0]
        self._unread = _by_column(revealed_by(model, model.market.names.index(feature), asked), result)
        errors = []
        for name, value in list(self._unread.items()):
            try:
                evidence_from(model, {name: value})
                self._answers[name] = self._unread.pop(name)
            except AnswerError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        self._feature = None

    @contextmanager
    def keeping_purchases(self) -> Iterator[None]:
        """Attach the answers so far to any exception, so that the caller can resume without paying again."""
        state = {"answers": self._answers}
        try:
            yield
        except Exception as error:
            doing = f"Fetching {self._feature!r}" if self._feature else "The step"
            stop = AcquisitionInterrupted(f"{doing} failed ({type(error).__name__}: {error}). {_RESUME}")
            vars(stop).update(state, feature=self._feature, unread=self._unread)
            raise stop from error
        except BaseException as signal:
            # Ctrl-C and cancellation must stay what they are, or the program could not be stopped.
            vars(signal).update(state)
            signal.add_note(_RESUME)
            raise


def _by_column(columns: tuple[str, ...], result: Any) -> dict[str, Any]:
    """Turn what `fetch` returned for one purchase, a value or a mapping, into a value for each column."""
    if inspect.isawaitable(result):
        raise AsklessError("fetch returned something to await; use `await model.acquire_async(fetch)`")
    if not hasattr(result, "items"):
        if result is not None and len(columns) > 1:
            raise AsklessError(f"it is a panel; return a mapping with {listing(columns)}, or None")
        return dict.fromkeys(columns, result)
    exact = dict(result.items())
    values = {fold_name(str(name)): value for name, value in exact.items()}
    wanted = {fold_name(name) for name in columns}
    # A column that is left out is unavailable, unless a stray key suggests that it was misspelled.
    if (absent := wanted - set(values)) and (stray := set(values) - wanted):
        raise AsklessError(f"the result has {listing(sorted(stray))} but not {listing(sorted(absent))}")
    return {name: exact.get(name, values.get(fold_name(name))) for name in columns}

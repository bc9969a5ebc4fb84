"""Finish a live case by calling the user's own function for each purchase."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from askless.core.errors import AsklessError, listing
from askless.core.schema import fold_name
from askless.fitted.model import Model
from askless.live.answers import AnswerError, by_column, evidence_from, read_answers
from askless.live.steps import Ask, Stop, take_steps

_RESUME = "What was paid for is in this exception's `answers`; resume with acquire(fetch, error.answers)."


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
            case.record(step, fetch(step.feature))
    return step


async def acquire_async(
    model: Model, fetch: Callable[[str], Awaitable[Any]], answers: Mapping[str, Any] | None = None
) -> Stop:
    """Like `acquire`. Steps run on a thread, so a slow policy does not hold up the event loop."""
    import asyncio

    case = _Case(model, answers)
    with case.keeping_purchases():
        while isinstance(step := await asyncio.to_thread(case.step), Ask):
            result = fetch(step.feature)
            case.record(step, await result if inspect.isawaitable(result) else result)
    return step


class _Case:
    def __init__(self, model: Model, answers: Mapping[str, Any] | None) -> None:
        known = by_column({} if answers is None else answers, model.market, model.schema)
        read_answers(known, model.schema)  # a mistake here has cost nothing, so it is no interruption
        self._model = model
        self._answers = dict(known.items())
        self._feature: str | None = None
        self._unread: dict[str, Any] = {}

    def step(self) -> Ask | Stop:
        step = take_steps(self._model, evidence_from(self._answers, self._model.schema))[0]
        self._feature = step.feature if isinstance(step, Ask) else None
        return step

    def record(self, ask: Ask, result: Any) -> None:
        """Keep every value that can be read before complaining of any that cannot."""
        self._unread = {ask.feature: result}
        self._unread = _by_column(ask, result)
        errors = []
        for name, value in list(self._unread.items()):
            try:
                read_answers({name: value}, self._model.schema)
                self._answers[name] = self._unread.pop(name)
            except AnswerError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        self._feature = None

    @contextmanager
    def keeping_purchases(self) -> Iterator[None]:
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


def _by_column(ask: Ask, result: Any) -> dict[str, Any]:
    if inspect.isawaitable(result):
        raise AsklessError("fetch returned something to await; use `await model.acquire_async(fetch)`")
    if not hasattr(result, "items"):
        if result is not None and len(ask.columns) > 1:
            raise AsklessError(f"it is a panel; return a mapping with {listing(ask.columns)}, or None")
        return dict.fromkeys(ask.columns, result)
    exact = dict(result.items())
    values = {fold_name(str(name)): value for name, value in exact.items()}
    wanted = {fold_name(name) for name in ask.columns}
    # A column that is left out is unavailable, unless a stray key suggests that it was misspelled.
    if (absent := wanted - set(values)) and (stray := set(values) - wanted):
        raise AsklessError(f"the result has {listing(sorted(stray))} but not {listing(sorted(absent))}")
    return {name: exact.get(name, values.get(fold_name(name))) for name in ask.columns}

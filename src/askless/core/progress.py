"""Long work announces itself here; the command line decides how to show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from askless.core.errors import holding


class Stage(NamedTuple):
    """One stage of a long job, with its `share` of the whole work."""

    name: str
    done: float
    """The share of the work that came before it."""
    share: float


Bar: TypeAlias = AbstractContextManager[Callable[[], None]]
Display: TypeAlias = Callable[[str, int | None], Bar]
Listener: TypeAlias = Callable[[Stage | None], None]
"""A callback that gets each stage as it begins, and None after the last."""

_display: ContextVar[Display | None] = ContextVar("display", default=None)
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def task(label: str, total: int | None = None) -> Bar:
    """Open a bar of `total` parts; call the value it yields after each. An empty label shows nothing."""
    display = _display.get()
    return display(label, total) if display and label else nullcontext(lambda: None)


def shown_by(display: Display) -> AbstractContextManager[None]:
    """Send the tasks of this thread to `display`."""
    return holding(_display, display)


@contextmanager
def stages() -> Iterator[Callable[[str, float], None]]:
    """Yield a function to call as each stage begins, with its name and rough share of the work.

    The shares are above zero, and add up to 1.
    """
    tell = _listener.get() or (lambda _: None)
    done = 0.0

    def begin(name: str, share: float) -> None:
        nonlocal done
        tell(Stage(name, done, share))
        done += share

    try:
        yield begin
    finally:
        tell(None)


def stages_told_to(listener: Listener) -> AbstractContextManager[None]:
    """Send the stages of this thread to `listener`."""
    return holding(_listener, listener)

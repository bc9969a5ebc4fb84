"""Long work announces itself here; the command line decides how to show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

Bar: TypeAlias = AbstractContextManager[Callable[[], None]]
Display: TypeAlias = Callable[[str, int | None], Bar]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(label: str, total: int | None = None) -> Bar:
    """Open a bar of `total` parts; call the value it yields after each. An empty label shows nothing."""
    display = _display.get()
    return display(label, total) if display and label else nullcontext(lambda: None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the tasks of this thread to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)

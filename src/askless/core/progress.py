"""Long work announces itself here; the command line decides how to show it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

from askless.core.errors import holding

Bar: TypeAlias = AbstractContextManager[Callable[[], None]]
Display: TypeAlias = Callable[[str, int | None], Bar]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(label: str, total: int | None = None) -> Bar:
    """Open a bar of `total` parts; call the value it yields after each. An empty label shows nothing."""
    display = _display.get()
    return display(label, total) if display and label else nullcontext(lambda: None)


def shown_by(display: Display) -> AbstractContextManager[None]:
    """Send the tasks of this thread to `display`."""
    return holding(_display, display)

"""The error and the warning that askless raises for what a user can mend."""

import difflib
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")

_on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)


class AsklessError(ValueError):
    """Bad input or settings. The message names the cause and the remedy."""


class AsklessWarning(UserWarning):
    """The work went on, but the result deserves a second look."""


def warn(message: str) -> None:
    """Issue an `AsklessWarning`."""
    warnings.warn(message, AsklessWarning, stacklevel=3)


@contextmanager
def holding(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Set a context variable for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def on_command_line() -> AbstractContextManager[None]:
    """Within this block, messages name flags rather than Python arguments."""
    return holding(_on_command_line, True)


def keeping_wording(work: Callable[..., Result]) -> Callable[..., Result]:
    """Wrap `work` so that, in another thread or process, it words its messages as the caller does."""
    return partial(_as_command, work) if _on_command_line.get() else work


def _as_command(work: Callable[..., Result], *arguments: Any) -> Result:
    with on_command_line():
        return work(*arguments)


def worded(command: str, python: str) -> str:
    """Return the `command` wording on the command line, and the `python` wording otherwise."""
    return command if _on_command_line.get() else python


def option(name: str) -> str:
    """An option as its user spells it: "mean_cost" is --mean-cost, or in Python mean_cost=."""
    return worded("--" + name.replace("_", "-"), f"{name}=")


def suggest(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest known name, or "" if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""


def listing(names: Iterable[object], most: int = 6) -> str:
    """Quote a few names for a message, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest

"""The error and the warning that askless raises for what a user can mend."""

import difflib
import warnings
from collections.abc import Iterable


class AsklessError(ValueError):
    """Bad input or settings. The message names the cause and the remedy."""


class AsklessWarning(UserWarning):
    """The work went on, but the result deserves a second look."""


def warn(message: str) -> None:
    """Issue an `AsklessWarning`."""
    warnings.warn(message, AsklessWarning, stacklevel=3)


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

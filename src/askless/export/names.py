"""Names for use inside a query or a form, which stay as close to the user's own as the language allows."""

import re
from collections.abc import Iterable, Sequence
from itertools import count

NOT_ASCII_WORD = r"[^A-Za-z0-9_]|^(?=[0-9])"
LONGEST = 50
"""PostgreSQL cuts a name at 63 bytes, and ODK's exports put more before it."""


def distinct(texts: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """Number the texts that repeat an earlier or a taken one, whatever their letter case."""
    seen = set(map(str.casefold, taken))
    originals = set(map(str.casefold, texts))
    names = []
    for text in texts:
        numbered = (
            name for number in count(2) if (name := f"{text}_{number}").casefold() not in originals | seen
        )
        names.append(next(numbered) if text.casefold() in seen else text)
        seen.add(names[-1].casefold())
    return names


def identifiers(texts: Sequence[str], unsafe: str = NOT_ASCII_WORD, taken: Iterable[str] = ()) -> list[str]:
    """Make distinct, safe names, with "_" for whatever matches `unsafe`. An empty one becomes feature_N."""
    cleaned = (re.sub(unsafe, "_", text)[:LONGEST].strip() for text in texts)
    return distinct([name if name.strip("_") else f"feature_{n}" for n, name in enumerate(cleaned, 1)], taken)

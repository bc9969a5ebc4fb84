"""Collect the spellings of categories, and match new spellings to them. Features and targets share this."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from askless.tables.cells import FLAGS, MISSING, PLAIN, fold, real_categories
from askless.tables.table import Table

MISSING_CODE = -1
UNSEEN_CODE = -2


def spell_words(table: Table, words: list[str]) -> list[str | None]:
    """The canonical text of each of a column's distinct words, or None if it means missing."""
    missing = MISSING - real_categories(words)
    return [None if fold(word) in missing else table.notation.spell(word) for word in words]


def merge_spellings(counts: Mapping[str, int]) -> Counter[str]:
    """Add up the spellings of each category under the commonest of them."""
    keys = {text: PLAIN.key(text) for text in counts}
    known = set(keys.values())
    spellings: dict[str, str] = {}
    merged: Counter[str] = Counter()
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        bare = _without_full_stop(keys[text])
        merged[spellings.setdefault(bare if bare in known else keys[text], text)] += counts[text]
    return merged


def in_order(texts: Iterable[str]) -> tuple[str, ...]:
    """Sort numbers by value, and then the rest by alphabet."""

    def place(text: str) -> tuple[float, str]:
        number = PLAIN.number(text)
        return math.inf if number is None else number, fold(text)

    return tuple(sorted(texts, key=place))


class Matcher:
    """Finds a text among known categories: as it is, or else by the one category that it can mean."""

    def __init__(self, known: tuple[str, ...]) -> None:
        keys = [PLAIN.key(text) for text in known]
        self._exact = {text: code for code, text in enumerate(known)}
        self._by_key = _unambiguous(keys)
        self._by_bare_key = _unambiguous(list(map(_without_full_stop, keys)))
        flags = [_flag(key) for key in keys]
        self._by_flag = _unambiguous(flags) if all(flags) else {}

    def code(self, text: str) -> int:
        """The index of a canonical text, `MISSING_CODE` or `UNSEEN_CODE`."""
        if text in self._exact:
            return self._exact[text]
        key = PLAIN.key(text)
        if key in self._by_key:
            return self._by_key[key]
        if key in MISSING:
            return MISSING_CODE
        return self._by_bare_key.get(_without_full_stop(key), self._by_flag.get(_flag(key), UNSEEN_CODE))


@lru_cache(maxsize=1024)
def matcher(known: tuple[str, ...]) -> Matcher:
    """A shared matcher, since a server meets the same columns in every request."""
    return Matcher(known)


def _without_full_stop(key: str) -> str:
    return key.rstrip(". ")


def _flag(key: str) -> str:
    return key if key in ("0", "1") else f"{FLAGS[key]:.0f}" if key in FLAGS else ""


def _unambiguous(keys: list[str]) -> dict[str, int]:
    counts = Counter(keys)
    return {key: code for code, key in enumerate(keys) if counts[key] == 1}

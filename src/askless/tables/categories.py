"""The categories of features and targets: collect their spellings, match new ones, cut rows by them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from askless.core import limits
from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import worded
from askless.tables.cells import FLAGS, MISSING, PLAIN, fold, read_number, real_categories, write_number
from askless.tables.names import Lookup
from askless.tables.table import NotANumberError, Table

MISSING_CODE = -1
UNSEEN_CODE = -2
MOST_NUMBERED_CLASSES = 20
MOST_SEGMENTS = 50
MOST_NUMBERS = 8
EMPTY = "(empty)"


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
        bare = keys[text].rstrip(". ")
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
        are_flags = all(_flag(text) is not None for text in known)
        self._strict = Lookup(known, (str, PLAIN.key))
        self._loose = Lookup(known, (_bare_key, _flag) if are_flags else (_bare_key,))

    def code(self, text: str) -> int:
        """The index of a canonical text, `MISSING_CODE` or `UNSEEN_CODE`."""
        code = self._strict.find(text)
        if code is not None:
            return code
        if PLAIN.key(text) in MISSING:
            return MISSING_CODE
        code = self._loose.find(text)
        return UNSEEN_CODE if code is None else code


@lru_cache(maxsize=1024)
def matcher(known: tuple[str, ...]) -> Matcher:
    """A shared matcher, since a server meets the same columns in every request."""
    return Matcher(known)


def _bare_key(text: str) -> str:
    return PLAIN.key(text).rstrip(". ")


def _flag(text: str) -> float | None:
    key = PLAIN.key(text)
    return float(key) if key in ("0", "1") else FLAGS.get(key)


@dataclass(frozen=True, eq=False)
class LabelMatch:
    index: Ints
    """Per row, the index of its class; -1 if the label is missing, and -2 if it is unseen."""
    respelled: dict[str, str]
    """The class that each differently spelled label was taken for."""
    unseen: dict[str, int]
    """How often each label occurred that is no class."""


def read_labels(table: Table, name: str) -> list[str | None]:
    """Each row's label as canonical text, so that "1.0" is "1"; None where it is missing."""
    words, codes = table.words(name)
    labels = spell_words(table, words)
    return [labels[code] for code in codes.tolist()]


def guess_task(table: Table, name: str) -> Literal["classify", "regress"]:
    """Texts, or at most 20 distinct whole numbers, are classes.

    Numbers with a few stray texts count as numbers, so that reading them reports the strays.
    """
    if table.find(name, "The target") in table.categorical:
        return "classify"
    numbers = table.plain_numbers(name)
    if numbers is None:
        words, codes = table.words(name)
        read = [
            0.5 if table.notation.is_doubtful(w) else read_number(w, table.notation, False) for w in words
        ]
        numbers = np.array(read, dtype=float)[codes]
        if np.array([number is None for number in read])[codes].sum() >= np.isfinite(numbers).sum():
            return "classify"
    distinct = np.unique(numbers[~np.isnan(numbers)])
    few_and_whole = len(distinct) <= MOST_NUMBERED_CLASSES and (distinct == distinct.round()).all()
    return "classify" if few_and_whole else "regress"


def find_classes(labels: Iterable[str | None]) -> tuple[str, ...]:
    """The classes in order, each in its commonest spelling."""
    classes = merge_spellings(Counter(label for label in labels if label is not None))
    regression = worded("--task regress", "AcquisitionRegressor")
    limits.CLASSES.check(len(classes), "The target", f" For numbers, use {regression}.")
    return in_order(classes)


def match_labels(labels: Sequence[str | None], classes: Sequence[str]) -> LabelMatch:
    """Find each label's class, forgiving case, spaces and a final full stop where only one class fits."""
    counts = Counter(label for label in labels if label is not None)
    find = matcher(tuple(classes)).code
    codes = {label: find(label) for label in counts}
    return LabelMatch(
        index=np.array([MISSING_CODE if label is None else codes[label] for label in labels], dtype=np.int64),
        respelled={
            label: classes[code] for label, code in codes.items() if code >= 0 and classes[code] != label
        },
        unseen={label: counts[label] for label, code in codes.items() if code == UNSEEN_CODE},
    )


def segments(table: Table, name: str) -> dict[str, Bools]:
    """The rows of each category; or of each quartile, if the column holds many different numbers."""
    try:
        numbers = table.numbers(name) if guess_task(table, name) == "regress" else None
    except NotANumberError:
        numbers = None
    found = _categories(read_labels(table, name)) if numbers is None else bands(numbers)
    return {label: rows for label, rows in found.items() if rows.any()}


def _categories(labels: list[str | None]) -> dict[str, Bools]:
    counts = merge_spellings(Counter(label for label in labels if label is not None))
    shown = in_order(label for label, _ in counts.most_common(MOST_SEGMENTS))
    index = match_labels(labels, shown).index
    empty = np.array([label is None for label in labels])
    rest = {f"({len(counts) - len(shown):,} others)": (index < 0) & ~empty, EMPTY: empty}
    return {label: index == code for code, label in enumerate(shown)} | rest


def bands(numbers: Floats, digits: int = 12) -> dict[str, Bools]:
    """The rows of each number if there are few, and else of each quartile. Labels show at least `digits`."""
    known = ~np.isnan(numbers)
    edges = np.unique(numbers[known])
    if len(edges) > MOST_NUMBERS:
        edges = np.unique(np.quantile(numbers[known], [0.25, 0.5, 0.75], method="inverted_cdf"))
    band = np.where(known, np.searchsorted(edges, numbers), -1)
    members = [band == code for code in np.unique(band[known])]

    def label(rows: Bools, shown: int) -> str:
        ends = numbers[rows].min(), numbers[rows].max()
        return " to ".join(dict.fromkeys(write_number(float(f"{end:.{shown}g}")) for end in ends))

    while len(found := {label(rows, digits): rows for rows in members}) < len(members):
        digits += 1
    return found | {EMPTY: ~known}

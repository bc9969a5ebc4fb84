"""Read a target column, and match its labels to a model's classes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from askless.core import limits
from askless.core.arrays import Ints
from askless.tables.categories import (
    MISSING_CODE,
    UNSEEN_CODE,
    in_order,
    matcher,
    merge_spellings,
    spell_words,
)
from askless.tables.table import Table, read_number

MOST_NUMBERED_CLASSES = 20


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
    limits.CLASSES.check(len(classes), "The target")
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

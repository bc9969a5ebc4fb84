"""The categories of features and targets: merge their spellings, match new texts, and group rows by them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from askless.core import limits
from askless.core.anonymity import SMALLEST_GROUP, public_span
from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import warn, worded
from askless.tables.cells import (
    FLAGS,
    MISSING,
    PLAIN,
    cell_text,
    fold,
    plain,
    read_number,
    real_categories,
    write_number,
)
from askless.tables.names import Form, Lookup, name_words
from askless.tables.table import NotANumberError, Table

MISSING_CODE = -1
UNSEEN_CODE = -2
MOST_NUMBERED_CLASSES = 20
MOST_SEGMENTS = 50
"""When rows are grouped by a column, at most this many categories get a group of their own."""
MOST_NUMBERS = 8
"""A column with more distinct numbers than this is grouped by quartile."""
EMPTY = "(empty)"
Groups: TypeAlias = dict[str, Counter[str]]
"""Spellings that might be one category, with their counts and the commonest first."""
_WORD = re.compile(r"\b(?!(?:(\w)\1+)+\b)(?:[^\W\d_]{3,}|no|ok|ja|s[ií])\b", re.IGNORECASE)
"""A word whose letter case carries no meaning, such as "Male". In Aa, AaBb or mg the case does matter."""
_LEADING_ZERO = re.compile(r"\0 *0[0-9]")
"""A cell such as 0420, in a column whose cells are joined by NUL characters."""
_CODE_NAME = re.compile(r"\b(?:codes?|icd|dx|diag|diagnosis|version)\d*\b")


def spell_words(table: Table, words: list[str]) -> list[str | None]:
    """The canonical text of each of a column's distinct words, or None if it means missing."""
    missing = MISSING - real_categories(words)
    return [None if fold(word) in missing else table.notation.spell(word) for word in words]


def merge_spellings(counts: Mapping[str, int], where: str = "") -> Counter[str]:
    """Merge the counts of spellings that mean one category, under the commonest spelling.

    For example, {"Male": 9, "MALE": 1} becomes {"Male": 10}. If `where` names the column, a warning lists the
    merged spellings.
    """
    merged = Counter(counts)
    folded = []
    # Each stage groups the texts by a key, and then picks the groups that are really one category.
    stages: list[tuple[Callable[[str], str], Callable[[Groups], Iterable[Counter[str]]]]]
    stages = [(_typed, dict.values), (_bare, _are_one_word), (_unfloated, _are_one_number)]
    for key, are_one in stages:
        groups: Groups = {}
        for text in sorted(merged, key=lambda text: (-merged[text], text)):
            groups.setdefault(key(text), Counter())[text] = merged[text]
        for group in are_one(groups):
            first, *others = group
            merged[first] += sum(map(merged.pop, others))
            folded += [f"{other!r} as {first!r}" for other in others]
    if where and folded:
        rest = f" and {len(folded) - 4} more" * (len(folded) > 4)
        warn(f"{where} has several spellings of one thing. It reads {', '.join(folded[:4])}{rest}.")
    if _are_written_floats(merged) or all(repr(PLAIN.number(text)) == text for text in merged):
        return Counter({_unfloated(text): count for text, count in merged.items()})
    return merged


def _are_one_word(groups: Groups) -> list[Counter[str]]:
    """The groups that are one word: Male and MALE, or Y and y beside N, but not AA and Aa."""

    def differ_as_words(group: Counter[str]) -> bool:
        words = {text: tuple(word[0] for word in _WORD.finditer(text)) for text in group}
        usual = [
            text for text in group if all(w.islower() or w.isupper() or w.istitle() for w in words[text])
        ]
        return len(set(words.values())) > 1 and sum(map(group.__getitem__, usual)) >= 0.9 * group.total()

    several = [group for group in groups.values() if len(group) > 1]
    if any(set(groups) - MISSING == pair for pair in ({"y", "n"}, {"t", "f"}, {"m", "f"})):
        return several
    is_sloppy = any(map(differ_as_words, several))
    return [group for group in several if is_sloppy and _WORD.search(next(iter(group)))]


def _are_one_number(groups: Groups) -> list[Counter[str]]:
    """The groups that are one number: 1 and 1.0 among whole numbers, but not among codes such as 250.1."""
    texts = [text for group in groups.values() for text in group]
    return list(groups.values()) if _are_written_floats(texts) else []


def _are_written_floats(texts: Iterable[str]) -> bool:
    """Whether the only decimals are the zeros that a program puts after whole numbers."""
    decimals = {text.partition(".")[2] for text in texts if PLAIN.number(text) is not None} - {""}
    return len(decimals) == 1 and not decimals.pop().strip("0")


def holds_codes(table: Table, name: str) -> bool:
    """Whether a column's numbers are codes, as shown by texts such as 0420 and 420 that are one number."""
    is_padded = table.matches(name, _LEADING_ZERO)
    if not is_padded and not table.contains(name, table.decimal):
        return False
    is_named_so = bool(_CODE_NAME.search(name_words(name)))
    few = min(MOST_SEGMENTS, len(table) / 10)
    if not (is_padded or is_named_so) and len(set(table.text(name)[:2000])) > few:
        return False
    texts = merge_spellings(count_words(table, name))
    unpadded = {re.sub(r"^0+(?=[0-9])", "", text) for text in texts}
    if len(unpadded) < len(texts):
        return True
    return len(set(map(PLAIN.key, texts))) < len(texts) and (is_named_so or len(texts) <= few)


def count_words(table: Table, name: str) -> Counter[str]:
    """How often each text occurs that does not mean missing."""
    words, codes = table.words(name)
    counts: Counter[str] = Counter()
    for text, count in zip(spell_words(table, words), np.bincount(codes).tolist(), strict=True):
        if text is not None:
            counts[text] += count
    return counts


def in_order(texts: Iterable[str]) -> tuple[str, ...]:
    """Sort numbers by value, and then the rest by alphabet."""

    def place(text: str) -> tuple[float, str]:
        number = PLAIN.number(text)
        return math.inf if number is None else number, fold(text)

    return tuple(sorted(texts, key=place))


class Matcher:
    """Finds a text among known categories, exactly or else as a variant spelling of just one of them.

    A difference that tells two known categories apart, such as case or a leading zero, is never ignored.
    """

    def __init__(self, known: tuple[str, ...]) -> None:
        def forgivable(*forms: Form) -> list[Form]:
            return [form for form in forms if len(set(map(form, known))) == len(known)]

        are_flags = all(_flag(text) is not None for text in known)
        self._strict = Lookup(known, (str, _typed, _word, *forgivable(_unfloated, fold, PLAIN.key)))
        self._loose = Lookup(known, (_bare_word, *forgivable(_bare, _bare_key), *[_flag] * are_flags))

    def code(self, text: str) -> int:
        """The index of a text as `Notation.spell` writes it, `MISSING_CODE` or `UNSEEN_CODE`."""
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


def _typed(text: str) -> str:
    """The text with plain typography and no final full stop. Letter case is kept."""
    return plain(text) if fold(text) in MISSING else plain(text).rstrip(". ")


def _unfloated(text: str) -> str:
    """The text without decimals that are all zero: 3.0 becomes 3."""
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", text)


def _bare(text: str) -> str:
    """The text with case and typography ignored, and no final full stop."""
    return fold(text).rstrip(". ")


def _word(text: str) -> str | None:
    """The text with case ignored, or None if it has no word in which that is safe."""
    return fold(text) if _WORD.search(text) else None


def _bare_word(text: str) -> str | None:
    return _word(text.rstrip(". "))


def _bare_key(text: str) -> str:
    return PLAIN.key(text).rstrip(". ")


def _flag(text: str) -> float | None:
    """1 for a spelling of yes, 0 for a spelling of no, and None for any other text."""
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
    """Each row's label as `Notation.spell` writes it; None where it is missing."""
    words, codes = table.words(name)
    labels = spell_words(table, words)
    return [labels[code] for code in codes.tolist()]


def guess_task(table: Table, name: str) -> Literal["classify", "regress"]:
    """Guess "classify" for a column of texts or of at most 20 distinct whole numbers, and else "regress".

    Numbers with a few stray texts count as numbers, so that reading them reports the strays.
    """
    if table.find(name, "The target") in table.categorical or holds_codes(table, name):
        return "classify"
    numbers = table.plain_numbers(name)
    if numbers is None:
        words, codes = table.words(name)
        read = [
            0.5 if table.notation.is_ambiguous(w) else read_number(w, table.notation, False) for w in words
        ]
        numbers = np.array(read, dtype=float)[codes]
        if np.array([number is None for number in read])[codes].sum() >= np.isfinite(numbers).sum():
            return "classify"
    distinct = np.unique(numbers[~np.isnan(numbers)])
    few_and_whole = len(distinct) <= MOST_NUMBERED_CLASSES and (distinct == distinct.round()).all()
    return "classify" if few_and_whole else "regress"


def find_classes(labels: Iterable[str | None]) -> tuple[str, ...]:
    """The classes in order, each in its commonest spelling."""
    classes = merge_spellings(Counter(label for label in labels if label is not None), "The target")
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
            label: classes[code]
            for label, code in codes.items()
            if code >= 0 and classes[code] not in (label, _unfloated(label))
        },
        unseen={label: counts[label] for label, code in codes.items() if code == UNSEEN_CODE},
    )


def spelling_for(
    texts: Iterable[object], labels: tuple[str, ...], originals: Sequence[object]
) -> tuple[str, ...]:
    """The classes as `texts` name them: by their labels, or by the codes that a statistics file had."""
    codes = tuple(map(cell_text, originals))
    named = {PLAIN.spell(cell_text(text)) for text in texts}
    by_label, by_code = (sum(matcher(own).code(text) >= 0 for text in named) for own in (labels, codes))
    return codes if by_code > by_label else labels


def segments(table: Table, name: str) -> dict[str, Bools]:
    """The rows of each category; or of each quartile, if the column holds many different numbers."""
    try:
        numbers = table.numbers(name) if guess_task(table, name) == "regress" else None
    except NotANumberError:
        numbers = None
    return _categories(read_labels(table, name)) if numbers is None else bands(numbers)


def _categories(labels: list[str | None]) -> dict[str, Bools]:
    """A mask of rows for each of the commonest categories, with the small ones pooled."""
    counts = merge_spellings(Counter(label for label in labels if label is not None))
    known = in_order(counts)
    index = match_labels(labels, known).index
    shown = {label for label, _ in counts.most_common(MOST_SEGMENTS)}
    parts = {label: index == code for code, label in enumerate(known) if label in shown}
    return _pooling_small(
        parts | {EMPTY: np.array([label is None for label in labels])}, len(known) - len(shown)
    )


def _pooling_small(parts: dict[str, Bools], unlisted: int = 0) -> dict[str, Bools]:
    """Pool the groups of rows that are too small to be shown without revealing individuals.

    `unlisted` counts further categories whose rows are in none of `parts`. If the pool is itself too small,
    it joins the smallest group, since its figures could otherwise be found by subtracting from the total.
    """
    large = {label: rows for label, rows in parts.items() if rows.sum() >= SMALLEST_GROUP}
    count = unlisted + sum(label not in large and bool(rows.any()) for label, rows in parts.items())
    rest = ~np.any([np.zeros_like(parts[EMPTY]), *large.values()], axis=0)
    others = f"{count:,} other{'s' * (count != 1)}"
    if not rest.any():
        return large
    if not large:
        return {"(all)": rest}
    if rest.sum() >= SMALLEST_GROUP:
        return large | {f"({others})": rest}
    host = min(large, key=lambda label: large[label].sum())
    rest |= large.pop(host)
    return large | {f"{host} and {others}": rest}


def bands(numbers: Floats, digits: int = 12) -> dict[str, Bools]:
    """A mask of rows for each distinct number if there are few, and else for each quartile.

    Labels are rounded to `digits` significant digits, or to more if two would otherwise be the same.
    """
    known = np.sort(numbers[~np.isnan(numbers)])
    edges = np.unique(known)
    if len(edges) > MOST_NUMBERS:
        edges = np.unique([*np.quantile(known, [0.25, 0.5, 0.75], method="inverted_cdf"), known[-1]])
    stops = np.searchsorted(known, edges, side="right")
    spans = list(zip(np.append(0, stops).tolist(), stops.tolist(), strict=False))
    members = [(numbers >= known[start]) & (numbers <= known[stop - 1]) for start, stop in spans]
    ends = [public_span(known, start, stop) for start, stop in spans]

    def label(span: tuple[float, float], shown: int) -> str:
        return " to ".join(dict.fromkeys(write_number(float(f"{end:.{shown}g}")) for end in span))

    while len({label(span, digits) for span in ends}) < len(set(ends)):
        digits += 1
    found = {label(span, digits): rows for span, rows in zip(ends, members, strict=True)}
    return _pooling_small(found | {EMPTY: np.isnan(numbers)})

"""Read "tick all that apply" questions, given as a list in one cell or as a column for each box.

Each box becomes a feature that is 0 or 1.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, pairwise

import numpy as np

from askless.core.errors import AsklessError, option, warn
from askless.core.schema import Column
from askless.tables.categories import in_order
from askless.tables.cells import FLAGS, MISSING, PLAIN, fold, tidy
from askless.tables.logs import logged_purchases
from askless.tables.table import Table

MOST_BOXES = 50
COMMON_CHOICES = 6
SEPARATORS = ";|,"
NOTHING_TICKED = ("", "none")
_TICKS = FLAGS | {"1": 1.0, "0": 0.0, "checked": 1.0, "unchecked": 0.0, "selected": 1.0, "not selected": 0.0}
_BOX_NAMES = {
    "flag": re.compile(r"(.+?)(?:___| \(choice=|(?<=\w\w\w)/)(.+?)\)?"),
    "box": re.compile(r"(.+)(?:: | - |/|\[|_)(.+?)\]?"),
}
"""Patterns that split a column's name into question and choice, by the way its cells are read.

REDCap and ODK write yes or no in each box ("flag"). Other tools leave an unticked box empty ("box").
"""
_TAIL = re.compile(r"[a-z]|000\b")
"""The start of a text that may continue a choice after a comma, as in "Yes, at home" or $5,000."""
LONGER = -1.0
"""In the `marks` of a box such as "Work", this value flags a longer choice such as "Work, unpaid" to skip."""
_CODE_PAIR = re.compile(r"([1-9][0-9]?),([1-9][0-9]?)")


def _box(name: str, question: str, choice: str, reading: str) -> Column:
    zero_or_one = Column(name, high=1.0, whole=True, choices=(0.0, 1.0))
    return replace(zero_or_one, question=question, choice=choice, reading=reading)


@lru_cache(maxsize=4096)
def _listed(text: str, at_spaces: bool) -> tuple[str, ...]:
    """Split a cell into its folded parts, at the separators and perhaps at spaces."""
    return tuple(filter(None, map(str.strip, re.split(f"[{SEPARATORS}{' ' * at_spaces}]", fold(text)))))


def _starts(parts: tuple[str, ...], choice: tuple[str, ...]) -> set[int]:
    """The positions in `parts` at which the parts of `choice` occur in a row."""
    return {start for start in range(len(parts)) if parts[start : start + len(choice)] == choice}


def read_box(text: str, box: Column) -> float | None:
    """1 if it is ticked, 0 if not, NaN if the answer is missing, and None if the text is none of these."""
    word = fold(text)
    if box.reading == "choice":
        # A choice may itself hold a comma or a space.
        longer = (mark for mark, value in box.marks if value == LONGER)
        parts, own, *others = (_listed(one, box.splits_at_spaces) for one in (text, box.choice, *longer))
        is_ticked = bool(_starts(parts, own).difference(*(_starts(parts, other) for other in others)))
        return np.nan if word in MISSING and word not in (*NOTHING_TICKED, *own) else float(is_ticked)
    if word in map(fold, (box.choice, *(mark for mark, _ in box.marks))) and box.reading == "box":
        return 1.0
    if not word and box.reading == "box":
        return 0.0
    return np.nan if word in MISSING else _TICKS.get(PLAIN.key(text))


def unknown_choices(text: str, boxes: Sequence[Column]) -> list[str]:
    """The parts of a listed answer that belong to none of the question's boxes."""
    at_spaces = boxes[0].splits_at_spaces
    known = {part for box in boxes for part in _listed(box.choice, at_spaces)} | MISSING
    return [] if fold(text) in MISSING else [part for part in _listed(text, at_spaces) if part not in known]


def of_columns(table: Table) -> dict[str, Column]:
    """By name, the columns that are boxes of a question which has several."""
    found = dict[str, Column]()
    logged = logged_purchases(table)
    for name in table.names:
        parts = {reading: pattern.fullmatch(name) for reading, pattern in _BOX_NAMES.items()}
        if not any(parts.values()) or table.variety(name) > 4:
            continue
        words = set(map(tidy, table.words(name)[0]))
        # A log writes yes or no in every box, whatever the table of training did.
        own = parts["flag"] or _in_log(name, logged)
        if own and all(PLAIN.key(word) in _TICKS.keys() | MISSING for word in words):
            box = _box(name, own[1], own[2], "flag")
            found[name] = replace(box, splits_at_spaces=f"{own[1]}/" in name or " " not in own[2])
        elif (own := parts["box"]) and len(words) == 2 and "" in words and logged is None:
            is_label = PLAIN.key(tick := max(words)) not in _TICKS and PLAIN.number(tick) is None
            box = _box(name, own[1], tick if is_label and len(tick) > 1 else own[2], "box")
            found[name] = replace(box, marks=((tick, 1.0),))
    questions = defaultdict[str, list[Column]](list)
    for box in found.values():
        questions[box.question].append(box)
    return {
        box.name: replace(box, splits_at_spaces=all(own.splits_at_spaces for own in boxes))
        for question, boxes in questions.items()
        if _is_question(table, question, boxes, logged)
        for box in boxes
    }


def _in_log(name: str, logged: set[str] | None) -> re.Match[str] | None:
    """The question and the choice in the name of a log's column."""
    if logged is None or name in logged:
        return None
    asked = (
        re.fullmatch(rf"({re.escape(own)})(?:: | - |/|\[| \[|_)(.+?)\]?", name) for own in sorted(logged)
    )
    return next(filter(None, asked), None) or re.fullmatch(r"(.+?): (.+)", name)


def _is_question(table: Table, question: str, boxes: list[Column], logged: set[str] | None) -> bool:
    """Whether columns that look like boxes really form one question.

    A column with the question's own name must list the same ticks, as it does in KoboToolbox. Otherwise that
    column is a feature of its own.
    """
    if not table.has(question):
        return len(boxes) > 1 or question in (logged or ())
    words, codes = table.words(table.find(question, "A question"))

    def agrees(box: Column) -> bool:
        listed = np.array([read_box(word, replace(box, reading="choice")) == 1 for word in words])[codes]
        ticked = np.array([read_box(text, box) == 1 for text in table.words(box.name)[0]])
        return bool(np.mean(listed == ticked[table.words(box.name)[1]]) > 0.98)

    return len(boxes) > 1 and sum(map(agrees, boxes)) > len(boxes) / 2


def of_lists(table: Table, name: str, is_named: bool) -> list[Column]:
    """The boxes of a column whose cells list what was ticked; none if it is not such a column.

    `is_named` says that the user declared the column to be a tick-all question, so less evidence is needed.
    """
    separator = next((sign for sign in SEPARATORS + " " if table.contains(name, sign)), ";" * is_named)
    if not separator:
        return []
    words, codes = table.words(name)
    if separator == " " and not _are_joined_by_spaces(words, is_named):
        separator = ";"
    counts = Counter[str]()
    lists = set()
    spelled: dict[str, str] = {}
    for listed, count in zip(_split(words, separator), np.bincount(codes).tolist(), strict=True):
        parts = [spelled.setdefault(fold(part), tidy(part)) for part in listed]
        counts.update(dict.fromkeys((part for part in parts if fold(part) not in MISSING), count))
        lists.add(frozenset(parts))
    usual = {choice for choice, count in counts.most_common(MOST_BOXES) if count > 1 or is_named}
    if not is_named:
        is_closed = sum(counts[choice] for choice in usual) >= 0.9 * counts.total()
        mixes = {own for own in lists if own <= usual}
        has_lists = len(mixes) > len(usual) > 1 and len(set(map(len, mixes))) > 1
        if not is_closed or not has_lists or not (separator == " " or _are_no_numbers(table, name, words)):
            return []
    choices = in_order(usual)

    def box(choice: str) -> Column:
        longer = tuple((other, LONGER) for other in choices if other.startswith(choice + ","))
        plain = _box(f"{name}: {choice}", name, choice, "choice")
        return replace(plain, marks=longer, splits_at_spaces=separator == " ")

    return list(map(box, choices))


def _are_joined_by_spaces(words: list[str], is_named: bool) -> bool:
    """Whether spaces separate ticks. Ticks occur in most combinations, and the words of phrases do not."""
    lists = [text.split() for text in set(map(fold, words)) - MISSING]
    counts = Counter(part for parts in lists for part in parts)
    if is_named:
        return len(lists) > min(len(counts), MOST_BOXES)
    if any(len(set(parts)) < len(parts) for parts in lists) or not 2 < len(counts) <= 2 * MOST_BOXES:
        return False
    common = {part for part, _ in counts.most_common(COMMON_CHOICES)}
    met = {pair for parts in lists for pair in combinations(sorted(common.intersection(parts)), 2)}
    return max(counts.values()) < len(lists) and len(met) >= 0.8 * math.comb(len(common), 2)


def _split(words: list[str], separator: str) -> list[list[str]]:
    """Split each cell into choices, keeping together a choice that holds a comma.

    A part in lower case that always follows the same part is joined to it, so "Yes, at home, Online" has two.
    """
    lists = [[] if fold(word) in MISSING else tidy(word).split(separator) for word in words]
    before = defaultdict[str, set[str]](set)
    for parts in lists:
        for previous, part in pairwise(["", *map(str.strip, parts)]):
            before[part].add(previous)
    tails = {
        part
        for part, (first, *others) in before.items()
        if separator == "," and first and not others and not first.islower() and _TAIL.match(part)
    }
    for parts in lists:
        for place in reversed(range(1, len(parts))):
            if parts[place].strip() in tails:
                parts[place - 1] += separator + parts.pop(place)
    return lists


def _are_no_numbers(table: Table, name: str, words: list[str]) -> bool:
    """Whether cells such as "1,4" are lists of ticks rather than numbers with a decimal comma.

    Ticked codes rise within every cell, and some code occurs both before and after a comma.
    """
    joined = [word.strip() for word in words if re.search(f"[{SEPARATORS}]", word)]
    if sum(PLAIN.number(word) is None and not PLAIN.is_ambiguous(word) for word in joined) > len(joined) / 10:
        return True
    pairs = [(int(pair[1]), int(pair[2])) for word in joined if (pair := _CODE_PAIR.fullmatch(word))]
    firsts, seconds = ({pair[place] for pair in pairs} for place in (0, 1))
    if (
        len(pairs) < 0.9 * len(joined)
        or any(first >= second for first, second in pairs)
        or not firsts & seconds
    ):
        return False
    finding = f"Column {name!r} of {table.source} holds the likes of {joined[0]!r}"
    if len(pairs) < 6:
        raise AsklessError(
            f"{finding}, which may be a number or a list of ticked codes. Name the column with "
            f"{option('numeric')} or {option('tick_all')}."
        )
    warn(f"{finding}, which was read as ticked codes. If it is a number, use {option('numeric')}.")
    return True

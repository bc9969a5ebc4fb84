"""Stop a fit that would otherwise lose a column that matters."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError, option, worded
from askless.core.schema import Schema
from askless.tables import survey_tools
from askless.tables.cells import SPREADSHEET_ERRORS, fold
from askless.tables.columns import has_identifying_name
from askless.tables.leaks import read_target
from askless.tables.numeric_texts import MOST_CHOICES
from askless.tables.table import JOINT, Table

MOST_ROWS = 5000
MOST_WORDS = 200
BINS = 5
"""Numbers are cut into this many quantile bins."""
FEWEST_IN_A_GROUP = 5
LEAST_SHARE = 0.05
"""A column predicts a target only if grouping the rows by it explains more than this share of variance."""
BY_CHANCE = 25
"""The explained share times the number of rows must also exceed this, plus three for each group."""
_GUESSES = ("identifier", "free text", "date", "constant", "empty")
"""The reasons for setting a column aside that are inferred from its cells, and so may be wrong."""
_ERROR = re.compile(f"{JOINT} *(?:{'|'.join(map(re.escape, SPREADSHEET_ERRORS))})", re.IGNORECASE)
_DIGITS = re.compile(r"\d+(?:\.\d+)?")
_WORD = re.compile(r"[^\W\d_]+")


def refuse_losses(
    schema: Schema, features: Table, whole: Table, targets: Table, priced: Collection[str]
) -> None:
    """Raise an error if a column that was set aside has a price or predicts a target.

    `features` and `targets` are the rows of `whole` that have a target.
    """
    for name, reason in schema.set_aside.items():
        if reason == survey_tools.REASON and name in priced:
            raise _loss(features, name, reason, "has a price")
        if reason not in _GUESSES or name not in features.names:
            continue
        if reason == "empty" and (row := _first_value(whole, name)) is not None:
            raise AsklessError(
                f"{whole.cite(name, row)}, but it is empty in every row that has a target. Put each case on "
                f"one row, or {_leave_it_out()}."
            )
        if name in priced:
            raise _loss(features, name, reason, "has a price")
        if reason != "empty" and (target := _predicted_target(features, name, reason, targets)):
            raise _loss(features, name, reason, f"predicts {target!r}")


def refuse_broken_columns(features: Table, kept: Collection[str]) -> None:
    """Refuse a column that is mostly spreadsheet errors, such as #REF!: its values are lost, not missing."""
    for name in features.names:
        if name not in kept and features.matches(name, _ERROR):
            words, codes = features.words(name)
            is_error = np.array([fold(word) in SPREADSHEET_ERRORS for word in words])[codes]
            if is_error.mean() > 0.5:
                raise AsklessError(
                    f"{features.cite(name, int(is_error.argmax()))}, and {is_error.mean():.0%} of its cells "
                    f"are such errors. Mend the formula, or {_leave_it_out()}. If those values are really "
                    f"missing, name the column in {option('keep')}."
                )


def _loss(table: Table, name: str, reason: str, why: str) -> AsklessError:
    if (row := _first_value(table, name)) is None:
        return AsklessError(
            f"Column {name!r} of {table.source} {why}, but is empty. Fill it in, or {_leave_it_out()}."
        )
    uses = {
        "date": f"To use it as a point in time, name it in {option('keep')}",
        "constant": f"If an empty cell means no, name it in {option('tick_all')}",
    }
    as_texts = (
        f"To use it as categories, name it in {option('keep')}; as lists of ticked words, in "
        f"{option('tick_all')}; as numbers, in {option('numeric')}"
    )
    return AsklessError(
        f"{table.cite(name, row)}. It would be set aside ({reason}), but it {why}. "
        f"{uses.get(reason, as_texts)}. Otherwise {_leave_it_out()}."
    )


def _leave_it_out() -> str:
    return worded("leave the column out with --drop", "leave the column out of X")


def _first_value(table: Table, name: str) -> int | None:
    """The index of a column's first cell that is not blank, or None if the column has no values."""
    words, codes = table.words(name)
    has_value = np.array([bool(word.strip()) for word in words])[codes]
    return int(has_value.argmax()) if has_value.any() and table.has_values(name) else None


def _predicted_target(features: Table, name: str, reason: str, targets: Table) -> str | None:
    """The name of a target that a set-aside column predicts, or None."""
    if reason == "identifier" and (has_identifying_name(name) or features.plain_numbers(name) is not None):
        return None  # An identifier can predict only through the order or the grouping of the rows.
    rows = np.random.default_rng(0).permutation(len(features))[:MOST_ROWS]
    words, codes = features.words(name)
    groupings = list(_groupings([fold(words[code]) for code in codes[rows]], reason))
    for target in (read_target(targets, own) for own in targets.names):
        known = ~np.isnan(cells := target.cells[rows])
        values, classes = np.unique(cells[known], return_inverse=True)
        is_wide = not target.has_classes or len(values) > 4 * MOST_CHOICES
        outcomes = classes[:, None] * 1.0 if is_wide else np.eye(len(values))[classes]
        if any(_explains(groups[known], outcomes) for groups in groupings):
            return target.name
    return None


def _groupings(texts: list[str], reason: str) -> Iterator[Ints]:
    """Yield ways to group the rows: by whether a cell is filled, its text, or a number or word in it."""
    yield np.array([bool(text) for text in texts], dtype=int)
    distinct, whole = np.unique(texts, return_inverse=True)
    if len(distinct) <= MOST_CHOICES:
        yield whole
    numbers = [_DIGITS.findall(text) for text in texts]
    is_serial = reason == "identifier" and len(distinct) == len(texts) and max(map(len, numbers)) == 1
    for place in range(0 if is_serial else 3):
        cells = np.array([float(own[place]) if len(own) > place else -1.0 for own in numbers])
        yield np.searchsorted(np.quantile(cells, np.arange(1, BINS) / BINS, method="lower"), cells)
    word_sets = [set(_WORD.findall(text)) for text in texts]
    for word, _ in Counter(word for own in word_sets for word in sorted(own)).most_common(MOST_WORDS):
        yield np.array([word in own for own in word_sets], dtype=int)


def _explains(groups: Ints, outcomes: Floats) -> bool:
    """Whether the group means explain more of the variance of `outcomes` than chance would."""
    centred = outcomes - outcomes.mean(axis=0)
    if not (total := np.square(centred).sum()):
        return False
    sizes = np.bincount(groups)
    sums = np.array([np.bincount(groups, own) for own in centred.T])
    is_large = sizes >= FEWEST_IN_A_GROUP  # one odd row says nothing
    share = (np.square(sums[:, is_large]) / sizes[is_large]).sum() / total
    return bool(share > LEAST_SHARE and share * len(groups) > BY_CHANCE + 3 * np.count_nonzero(is_large))

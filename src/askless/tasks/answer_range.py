"""Infer the range of valid answers to the items of a questionnaire scale.

For example, if the items hold 1 to 5 and a few 9s, the range is 1 to 5, and 9 is a typing error or a code for
"no answer".
"""

import numpy as np

from askless.core.arrays import Bools, Floats, Ints

COMMON_SHARE = 0.02
"""An answer is common from this share of the cells."""
RARER = 20
"""An extreme value is suspect if it is this many times rarer than the nearest common answer."""
# Degrees of evidence, in standard errors. A zero needs the least, being the usual code for no answer.
LIKELY = 2.0
CLEAR = 3.0
CERTAIN = 5.0


def answer_range(items: Floats, signs: Ints, labelled: Floats) -> tuple[float, float]:
    """The lowest and the highest answer in `items` (rows, items), or among the codes that are `labelled`."""
    answers = np.union1d(items[~np.isnan(items)], labelled)
    for _ in range(len(answers) - 2):
        cells = np.where(np.isin(items, answers), items, np.nan)
        if _top_is_stray(cells, signs, answers, answers[-1] in labelled):
            answers = answers[:-1]
        elif _top_is_stray(-cells, signs, -answers[::-1], answers[0] in labelled):
            answers = answers[1:]
        else:
            break
    return float(answers[0]), float(answers[-1])


def _top_is_stray(items: Floats, signs: Ints, answers: Floats, is_labelled: bool) -> bool:
    """Whether the highest of the sorted `answers` is no real answer. Negate the values to test the lowest.

    People who give a real top answer tend to answer the other items in the same direction. Where that does
    not settle the matter, the gap to the next value and the counts decide.
    """
    counts = np.bincount(np.searchsorted(answers, items[~np.isnan(items)]), minlength=len(answers))
    is_common = counts >= COMMON_SHARE * counts.sum()
    inner = int(max(np.flatnonzero(is_common[:-1]), default=len(answers) - 2))
    leanings = _leanings(items, signs, answers[-1])
    top, top_error = _mean_and_error(leanings, items == answers[-1])
    below, below_error = _mean_and_error(leanings, items == answers[inner])
    is_scale = counts[is_common].sum() >= 0.9 * counts.sum()
    gap = answers[-1] - answers[-2]
    step = np.median(np.diff(answers[:-1]))
    if top > max(CLEAR * top_error, below):
        return False
    if gap > max(1.5 * step, (answers[-2] - answers[0]) / (4 if is_scale else 2)):
        return True
    if not is_scale:
        return False
    is_zero = answers[-1] == 0
    if top + (LIKELY if is_zero else CERTAIN) * np.hypot(top_error, below_error) < below and top < below / 2:
        return True
    if is_labelled or top > CLEAR * top_error:
        return False
    # For a zero, it is enough that it thins out much faster than the far end does.
    is_thin_zero = is_zero and 2 * counts[-1] < counts[inner] * min(1, counts[0] / max(counts[1], 1))
    return bool(is_thin_zero or RARER * counts[-1] < counts[inner])


def _leanings(items: Floats, signs: Ints, top: float) -> Floats:
    """Per cell, how strongly the row's other items suggest a high answer to this one; NaN without any.

    The value `top` is ignored in rows where it looks like a code for "skipped": if it is given to both plain
    and reversed items, if it is given to all items, or if it is zero and fills the last two items.
    """
    is_top = items == top
    breaks_off = (is_top[:, -2:] if top == 0 else is_top).all(axis=1)
    skips = breaks_off | (is_top[:, signs > 0].any(axis=1) & is_top[:, signs < 0].any(axis=1))
    items = np.where(is_top & skips[:, None], np.nan, items)
    is_known = ~np.isnan(items)
    means = np.nansum(items, axis=0) / np.maximum(is_known.sum(axis=0), 1)
    keyed = np.nan_to_num(items - means) * signs
    others = is_known.sum(axis=1, keepdims=True) - is_known
    return np.asarray(signs * (keyed.sum(axis=1, keepdims=True) - keyed) / np.where(others, others, np.nan))


def _mean_and_error(leanings: Floats, chosen: Bools) -> tuple[float, float]:
    """The mean of the chosen cells and its standard error. The cells of one row count as one draw."""
    chosen = chosen & ~np.isnan(leanings)
    if not chosen.any():
        return 0.0, np.inf
    return float(leanings[chosen].mean()), float(np.nanstd(leanings) / np.sqrt(chosen.any(axis=1).sum()))

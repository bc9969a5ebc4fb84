"""The usual order of the words of a rating scale."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from askless.tables.cells import PLAIN, fold
from askless.tables.quantities import read_quantity

MOST_STEPS = 12
_STRENGTHS = {"strongly": 3, "very": 3, "completely": 3, "extremely": 4, "": 2, "moderately": 2}
_STRENGTHS |= {"somewhat": 1, "slightly": 1}
_NEGATIONS = {"agree": "dis", "satisfied": "dis", "likely": "un", "important": "un", "accurate": "in"}
_OPINION = re.compile(rf"({'|'.join(_STRENGTHS)}) ?(dis|un|in)?({'|'.join(_NEGATIONS)})(?: (strongly))?")
"""An answer such as "strongly disagree" or "agree strongly": a strength, a negating prefix and a stem."""
_MIDDLE = re.compile(r"neutral|undecided|neither\b.*")
_LADDERS = (
    (0, ("not at all", "several days", "more than half the days", "nearly every day")),
    (
        1,
        ("never", "rarely|seldom", "sometimes|occasionally", "often|frequently|usually", "always|very often"),
    ),
    (
        1,
        (
            "not at all",
            "a little|a little bit|slightly",
            "somewhat|moderately",
            "quite a bit|very",
            "very much|extremely",
        ),
    ),
    (1, ("poor", "fair", "good", "very good", "excellent")),
    (1, ("very poor", "poor", "fair|average", "good", "very good|excellent")),
)
"""Common scales, each as (code of the lowest step, steps). A "|" separates synonyms within a step."""
NO_ANSWER = re.compile(
    r"(?:i )?(?:don't|do not) know|not sure|not applicable|prefer not to \w+|refused|no opinion"
)


def rating_codes(answers: Iterable[str]) -> dict[str, int] | None:
    """Map each folded answer to its code in the rating scale that has these answers. None if no scale does.

    A step that nobody chose keeps its place.
    """
    words = {word for word in map(fold, answers) if not NO_ANSWER.fullmatch(word)}
    opinions = {word: _opinion(word) for word in sorted(words | set(map(_opposite, words)))}
    if words and None not in opinions.values():
        rungs = sorted({rung for rung in opinions.values() if rung is not None})
        return {word: 1 + rungs.index(rung) for word, rung in opinions.items() if rung is not None}
    for lowest, ladder in _LADDERS:
        codes = {word: code for code, step in enumerate(ladder, lowest) for word in step.split("|")}
        own = {word: codes[word] for word in words if word in codes}
        if len(set(own.values())) == len(words) > 1:
            return {
                step.split("|")[0]: code
                for code, step in enumerate(ladder, lowest)
                if code not in own.values()
            } | own
    return None


def _opposite(word: str) -> str:
    """The opposite opinion: "strongly agree" gives "strongly disagree". Any other text is unchanged."""
    if (found := _OPINION.fullmatch(word)) is None:
        return word
    negation = "" if found[2] else _NEGATIONS[found[3]]
    return " ".join(filter(None, (found[1], negation + found[3], found[4])))


def _opinion(word: str) -> int | None:
    """The signed strength of an opinion, such as -3 for "strongly disagree". None for any other text."""
    if found := _OPINION.fullmatch(word):
        return _STRENGTHS[found[4] or found[1]] * (-1 if found[2] else 1)
    return 0 if _MIDDLE.fullmatch(word) else None


def in_answer_order(levels: tuple[str, ...]) -> tuple[str, ...]:
    """Put the categories of a rating scale, or bands, from low to high. One may be "other" or the like."""
    if len(levels) < 3:
        return levels
    quantities = {fold(level): own for level in levels if (own := read_quantity(level, PLAIN))}
    places: Mapping[str, float] = {word: own.value for word, own in quantities.items()}
    if not any(own.is_band for own in quantities.values()):
        all_but_one = ([own for own in levels if own != other] for other in (None, *levels[:MOST_STEPS]))
        places = next((codes for own in all_but_one if (codes := rating_codes(own))), {})
    if sum(fold(level) in places for level in levels) < max(3, len(levels) - 1):
        return levels
    return tuple(sorted(levels, key=lambda level: places.get(fold(level), np.inf)))

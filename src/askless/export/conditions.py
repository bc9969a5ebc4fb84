"""Statements about a case that are true or false, which each format writes in its own language."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from askless.core.market import Prerequisite

Comparison: TypeAlias = Prerequisite
"""A test of a column's value. It is false if there is no value; with no relation, it is true otherwise."""


@dataclass(frozen=True)
class Asked:
    """True if the column has been asked for, whether or not a value came back."""

    column: int


@dataclass(frozen=True)
class Volunteered:
    """True if the case brought the column's value along for free."""

    column: int


@dataclass(frozen=True)
class Logic:
    """An "and", "or" or "not" of other conditions. An empty "and" is true, and an empty "or" is false."""

    operator: str
    parts: tuple["Condition", ...]


Atom: TypeAlias = Comparison | Asked | Volunteered
Condition: TypeAlias = Atom | Logic
ALWAYS = Logic("and", ())
NEVER = Logic("or", ())


def all_of(*parts: Condition) -> Condition:
    return _joined("and", parts, NEVER)


def any_of(*parts: Condition) -> Condition:
    return _joined("or", parts, ALWAYS)


def negated(condition: Condition) -> Condition:
    if isinstance(condition, Logic) and condition.operator == "not":
        return condition.parts[0]
    return NEVER if condition == ALWAYS else ALWAYS if condition == NEVER else Logic("not", (condition,))


def _joined(operator: str, parts: tuple[Condition, ...], decisive: Logic) -> Condition:
    """Join conditions with "and" or "or", flattening nested ones and dropping repeats.

    `decisive` is the constant that settles the whole: `NEVER` for "and", and `ALWAYS` for "or".
    """
    flat: dict[Condition, None] = {}
    for part in parts:
        is_alike = isinstance(part, Logic) and part.operator == operator
        flat |= dict.fromkeys(part.parts if isinstance(part, Logic) and is_alike else [part])
    if decisive in flat or any(negated(part) in flat for part in flat):
        return decisive
    return next(iter(flat)) if len(flat) == 1 else Logic(operator, tuple(flat))


def atoms(condition: Condition) -> Iterator[Atom]:
    if isinstance(condition, Logic):
        for part in condition.parts:
            yield from atoms(part)
    else:
        yield condition


def substituted(condition: Condition, meaning: Callable[[Atom], Condition]) -> Condition:
    """Replace each atom by `meaning(atom)`, and simplify."""
    if not isinstance(condition, Logic):
        return meaning(condition)
    parts = [substituted(part, meaning) for part in condition.parts]
    if condition.operator == "not":
        return negated(parts[0])
    return all_of(*parts) if condition.operator == "and" else any_of(*parts)


def written(condition: Condition, write: Callable[[Atom], str], words: tuple[str, str, str]) -> str:
    """The condition in a language that has brackets, and these `words` for "and", "or" and "not"."""
    if not isinstance(condition, Logic):
        return write(condition)
    texts = [written(part, write, words) for part in condition.parts]
    if condition.operator == "not":
        return f"{words[2]}({texts[0]})"
    bracketed = (
        f"({text})" if isinstance(part, Logic) and part.operator != "not" else text
        for part, text in zip(condition.parts, texts, strict=True)
    )
    word, if_empty = (words[0], "1 = 1") if condition.operator == "and" else (words[1], "1 = 0")
    return f" {word} ".join(bracketed) or if_empty

"""Stand-ins for numbers that belong to one row alone, so that what is stored or shown names nobody."""

import math

import numpy as np

from askless.core.arrays import Floats

SMALLEST_GROUP = 5
"""No figures are shown for fewer cases than this."""
SMALL_WHOLE_NUMBERS = range(-10, 11)
"""Steps of a scale and small counts, which anyone could guess to be among a column's values."""


def pooled(numbers: Floats) -> Floats:
    """The numbers, none of them NaN, with each that occurs once moved to the nearest that is nobody's own.

    Those are the numbers that rows share, and the points halfway between pairs of the others.
    """
    distinct, index, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    lone = distinct[counts == 1]
    if not len(lone):
        return numbers
    points = np.union1d(distinct[counts > 1], lone[:-1:2] / 2 + lone[1::2] / 2)
    if not len(points):
        return np.zeros(1)
    return np.asarray(points[np.searchsorted(points[:-1] / 2 + points[1:] / 2, distinct)][index])


def is_personal(number: float, numbers: Floats) -> bool:
    """Whether showing a number would show the value of just one row."""
    return np.count_nonzero(numbers == number) == 1 and number not in SMALL_WHOLE_NUMBERS


def outer_bounds(numbers: Floats) -> tuple[float, float]:
    """The smallest and the largest number. One that is personal gives way to a round number beyond it."""
    low = float(numbers.min())
    high = float(numbers.max())
    return (
        0.0 - _round_above(-low, high - low) if is_personal(low, numbers) else low,
        _round_above(high, high - low) if is_personal(high, numbers) else high,
    )


def public_span(ordered: Floats, start: int, stop: int) -> tuple[float, float]:
    """The ends of `ordered[start:stop]`. One that is personal gives way to a number before its neighbour."""
    lowest, highest = outer_bounds(ordered)
    low = float(ordered[start])
    high = float(ordered[stop - 1])
    if is_personal(low, ordered):
        low = _round_between(ordered[start - 1], low) if start else lowest
    if is_personal(high, ordered):
        high = _round_between(high, ordered[stop]) if stop < len(ordered) else highest
    return low, high


def _round_between(low: float, high: float) -> float:
    middle = float(low / 2 + high / 2)
    shortened = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((number for number in shortened if low < number < high), middle)


def _round_above(number: float, width: float) -> float:
    step = 10.0 ** math.floor(math.log10(max(min(abs(number), width / 2 or math.inf), 1e-300)))
    steps = math.floor(number / step + 1e-9) + 1
    return max(float(f"{steps * step:.15g}"), math.nextafter(number, math.inf))


def cuts_between(cuts: Floats, numbers: Floats) -> Floats:
    """Move each cut halfway between the numbers on its two sides. It then parts them as it did before."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    above = np.searchsorted(distinct, cuts, side="right")
    is_inside = (above > 0) & (above < len(distinct))
    moved = cuts.copy()
    moved[is_inside] = distinct[above[is_inside] - 1] / 2 + distinct[above[is_inside]] / 2
    return moved

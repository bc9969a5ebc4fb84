"""Replace numbers that occur in only one row, so that what is stored or shown identifies nobody."""

import math

import numpy as np

from askless.core.arrays import Floats

SMALLEST_GROUP = 5
"""No figures are shown for fewer cases than this."""
SMALL_WHOLE_NUMBERS = range(-10, 11)
"""Steps of a scale and small counts, which anyone could guess to be among a column's values."""


def pooled(numbers: Floats) -> Floats:
    """Replace each number that occurs only once by the nearest safe number. The input has no NaN.

    Safe numbers are those that several rows share, and the midpoints of consecutive pairs of the rest. For
    example, [1, 2, 7, 7] becomes [1.5, 1.5, 7, 7].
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
    """Return the minimum and maximum, each rounded outward if it is the value of just one row."""
    low = float(numbers.min())
    high = float(numbers.max())
    return (
        0.0 - _round_above(-low, high - low) if is_personal(low, numbers) else low,
        _round_above(high, high - low) if is_personal(high, numbers) else high,
    )


def public_span(ordered: Floats, start: int, stop: int) -> tuple[float, float]:
    """Return the first and last of the sorted numbers `ordered[start:stop]`, in a form that is safe to show.

    An end that is the value of just one row moves outward, to a round number short of the next value.
    """
    lowest, highest = outer_bounds(ordered)
    low = float(ordered[start])
    high = float(ordered[stop - 1])
    if is_personal(low, ordered):
        low = _round_between(ordered[start - 1], low) if start else lowest
    if is_personal(high, ordered):
        high = _round_between(high, ordered[stop]) if stop < len(ordered) else highest
    return low, high


def _round_between(low: float, high: float) -> float:
    """Return the midpoint, rounded to the fewest digits that keep it strictly between the two."""
    middle = float(low / 2 + high / 2)
    shortened = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((number for number in shortened if low < number < high), middle)


def _round_above(number: float, width: float) -> float:
    """Return a round number strictly above `number`, in steps that suit a range of this `width`."""
    step = 10.0 ** math.floor(math.log10(max(min(abs(number), width / 2 or math.inf), 1e-300)))
    steps = math.floor(number / step + 1e-9) + 1
    return max(float(f"{steps * step:.15g}"), math.nextafter(number, math.inf))


def cuts_between(cuts: Floats, numbers: Floats) -> Floats:
    """Move each cut halfway between the numbers on its two sides, which keeps the same split."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    above = np.searchsorted(distinct, cuts, side="right")
    is_inside = (above > 0) & (above < len(distinct))
    moved = cuts.copy()
    moved[is_inside] = distinct[above[is_inside] - 1] / 2 + distinct[above[is_inside]] / 2
    return moved

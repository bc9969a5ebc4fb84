"""Read numbers that were held in single precision as the decimals that they stand for.

A single (float32) holds 1.2 as 1.2000000476837158. That exceeds a threshold of 1.2, and a typed 1.2 does not.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats

MOST_TYPED_DIGITS = 10
"""A double with at most this many digits, such as 2000000.25, is left alone even if it is also a single."""
LARGEST_EXACT_WHOLE = 2**24
SAS_ZERO = 16.0**-65
"""What pandas makes of a zero in a SAS transport file."""


def as_decimals(numbers: NDArray[Any]) -> Floats:
    """Convert numbers to doubles, replacing each single by the shortest decimal that rounds to it.

    Singles are recognised even after a data frame or a file reader has widened them to doubles.
    """
    doubles = numbers.astype(np.float64)
    if numbers.dtype.kind != "f":
        return doubles
    doubles[(doubles > 0.9999 * SAS_ZERO) & (doubles < 1.0001 * SAS_ZERO)] = 0.0
    if numbers.itemsize < doubles.itemsize:
        is_inexact = (doubles > np.floor(doubles)) | (np.abs(doubles) > LARGEST_EXACT_WHOLE)
        doubles[is_inexact] = _shortest(numbers[is_inexact])
    elif (is_widened := _are_singles(doubles) & (doubles > np.floor(doubles))).any():
        is_widened[is_widened] = _are_long(doubles[is_widened])
        doubles[is_widened] = _shortest(doubles[is_widened].astype(np.float32))
    return doubles


def as_decimal(value: object) -> object:
    """Apply `as_decimals` to one Python value. A value that is not a float is returned unchanged."""
    return float(as_decimals(np.array([value]))[0]) if isinstance(value, float | np.floating) else value


def cuts_for_decimals(cuts: Floats, values: Floats) -> Floats:
    """Raise each threshold that is a single to its decimal, if that decimal is larger and is among `values`.

    A value that was at most the threshold as a single then stays so when it is read as a decimal.
    """
    decimals = cuts.copy()
    is_single = _are_singles(cuts)
    decimals[is_single] = _shortest(cuts[is_single].astype(np.float32))
    is_raised = decimals > cuts
    is_raised[is_raised] = np.isin(decimals[is_raised], values)
    return np.where(is_raised, decimals, cuts)


def _are_singles(doubles: Floats) -> Bools:
    with np.errstate(over="ignore"):
        return np.asarray(doubles.astype(np.float32) == doubles)


def _are_long(doubles: Floats) -> Bools:
    """Whether each number has more than `MOST_TYPED_DIGITS` significant digits."""
    places = MOST_TYPED_DIGITS - 1 - np.floor(np.log10(np.abs(doubles)))
    return np.asarray(doubles * 10.0**places % 1 != 0)


def _shortest(narrow: NDArray[Any]) -> Floats:
    """Per number, the decimal of fewest digits that rounds to it in its own type."""
    if len(narrow) < 1000 or narrow.dtype != np.float32:
        return narrow.astype(str).astype(np.float64)
    import pyarrow as pa  # several times faster, but slow to load

    return np.asarray(pa.array(narrow).cast(pa.string()).cast(pa.float64()))

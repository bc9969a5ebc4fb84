"""Numbers that were held in single precision, read as the decimals that they stand for.

A single holds 1.2 as 1.2000000476837158, which would fall on the other side of a cut than a typed 1.2.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats

MOST_TYPED_DIGITS = 10
"""A double of no more digits, such as 2000000.25, means itself even if a single holds it exactly."""
LARGEST_EXACT_WHOLE = 2**24
SAS_ZERO = 16.0**-65
"""What pandas makes of a zero in a SAS transport file."""


def as_decimals(numbers: NDArray[Any]) -> Floats:
    """Numbers of any type as doubles.

    Singles are also recognised once widened, as they are in a row of a data frame or by a file's reader.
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
    """The same for one Python value. Whatever is no float stays as it is."""
    return float(as_decimals(np.array([value]))[0]) if isinstance(value, float | np.floating) else value


def cuts_for_decimals(cuts: Floats, values: Floats) -> Floats:
    """Raise each cut that lies exactly on a single, so that its decimal among `values` still passes it."""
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
    places = MOST_TYPED_DIGITS - 1 - np.floor(np.log10(np.abs(doubles)))
    return np.asarray(doubles * 10.0**places % 1 != 0)


def _shortest(narrow: NDArray[Any]) -> Floats:
    """Per number, the decimal of fewest digits that rounds to it in its own type."""
    if len(narrow) < 1000 or narrow.dtype != np.float32:
        return narrow.astype(str).astype(np.float64)
    import pyarrow as pa  # several times faster, but slow to load

    return np.asarray(pa.array(narrow).cast(pa.string()).cast(pa.float64()))

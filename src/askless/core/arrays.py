"""Array types, hashing of rows, and sums over groups."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Keys: TypeAlias = NDArray[np.uint64]
Rows: TypeAlias = slice | Ints | Bools


def rows_of(array: NDArray[Any] | None, rows: Rows) -> NDArray[Any] | None:
    """Some rows of an array that may be absent."""
    return None if array is None else array[rows]


def scramble(keys: Keys) -> Keys:
    """Spread every bit of each key over the whole word (the SplitMix64 finaliser)."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def counters(count: int) -> Keys:
    """Return `count` fixed, unrelated keys."""
    return np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def uniforms(keys: Keys, count: int) -> Floats:
    """Draw `count` numbers in [0, 1) per key, shape (keys, count), from the key alone."""
    return (scramble(keys[:, None] + counters(count)) >> np.uint64(11)) * 2.0**-53


def as_keys(table: NDArray[Any]) -> NDArray[Any]:
    """View each row as one opaque value, on which `np.unique` is far faster than with `axis=0`."""
    return np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}")[:, 0]

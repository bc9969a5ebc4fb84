"""The one way to compile a kernel, and the exponentials and logarithms that all models share.

NumPy vectorises a double-precision logarithm only under AVX-512. Ours is vectorised everywhere, to a
relative error under 1e-13. benchmarks/plumbing.py measures what that saves.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from askless.core.arrays import Floats

Function = TypeVar("Function", bound=Callable[..., Any])
LOG_2 = math.log(2)
MANTISSA_BITS = 52
ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
ATANH_SERIES = 1 / np.arange(19, 0, -2)
"""The coefficients of atanh(x) / x as a polynomial in x^2, highest power first."""


def kernel(function: Function) -> Function:
    """Compile on first use, serial and without the GIL, so that Python threads can share the work.

    Keep a kernel in the same file as the kernels it calls: Numba's cache does not notice other files.
    """
    # These flags let sums vectorise. Full fast-math would make isnan miss NaN.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
    options["no_cfunc_wrapper"] = True  # no kernel is passed as a value, and the wrapper is slow to compile
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # nowhere to write the cache
        return cast(Function, numba.njit(**options)(function))


@contextmanager
def showing_compilation(bar: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
    """Hold a `bar` open whenever any thread compiles. Loading from the cache does not count."""
    opened: list[AbstractContextManager[object]] = []  # Numba compiles under one lock, so calls nest

    class Shower(event.Listener):  # type: ignore[misc]
        def on_start(self, _: event.Event) -> None:
            opened.append(nullcontext() if opened else bar())
            opened[-1].__enter__()

        def on_end(self, _: event.Event) -> None:
            opened.pop().__exit__(None, None, None)

    with event.install_listener("numba:compile", Shower()):
        yield


def softmax(scores: Floats) -> Floats:
    """Turn scores into probabilities along the last axis."""
    with np.errstate(invalid="ignore"):  # a row without a possible score is NaN
        # In C order, a row is summed the same way in any batch.
        shares: Floats = np.subtract(scores, scores.max(axis=-1, keepdims=True), order="C")
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=-1, keepdims=True)
    return shares


def floored_log(values: Floats, floor: float) -> Floats:
    """`log(maximum(values, floor))`, for finite values and a floor of at least 1e-300."""
    logs = np.array(values, dtype=np.float64)
    _floored_log(logs.ravel("K"), floor)
    return logs


def total_entropies(masses: Floats, floor: float) -> Floats:
    """Return total mass times entropy, over the classes of `masses` (cases, classes, places).

    The result has shape (cases, places). Class shares below `floor` count as `floor` inside the logarithm.
    """
    masses, totals = np.ascontiguousarray(masses), np.zeros((len(masses), masses.shape[2]))
    _total_entropies(masses, 1 / masses.sum(axis=1), floor, totals)
    return totals


@kernel
def spherical_totals(masses: Floats, of_sum: float, of_length: float, of_largest: float) -> Floats:
    """Combine the sum, Euclidean norm and maximum over the classes of `masses` (cases, classes, places).

    The three other arguments are their coefficients. The result has shape (cases, places).
    """
    totals = np.empty((len(masses), masses.shape[2]))
    sums = np.empty(masses.shape[2])
    squares = np.empty(masses.shape[2])
    largest = np.empty(masses.shape[2])
    for case in range(len(masses)):
        sums[:] = 0.0
        squares[:] = 0.0
        largest[:] = 0.0
        for kind in range(masses.shape[1]):
            for place in range(masses.shape[2]):
                mass = masses[case, kind, place]
                sums[place] += mass
                squares[place] += mass * mass
                largest[place] = max(largest[place], mass)
        for place in range(masses.shape[2]):
            length = np.sqrt(squares[place])
            totals[case, place] = of_sum * sums[place] + of_length * length + of_largest * largest[place]
    return totals


@kernel
def _floored_log(values: Floats, floor: float) -> None:
    for index in range(len(values)):
        values[index] = _log(values[index], floor)


@kernel
def _total_entropies(masses: Floats, scales: Floats, floor: float, totals: Floats) -> None:
    for case in range(len(masses)):
        for kind in range(masses.shape[1]):
            for place in range(masses.shape[2]):
                mass = masses[case, kind, place]
                totals[case, place] -= mass * _log(mass * scales[case, place], floor)


@kernel
def _log(value: float, floor: float) -> float:
    # x = 2^k m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
    bits = np.float64(floor if value < floor else value).view(np.int64)
    twos = (bits - ROOT_HALF_BITS) >> MANTISSA_BITS
    rest = np.int64(bits - (twos << MANTISSA_BITS)).view(np.float64)
    ratio = (rest - 1) / (rest + 1)
    total = 0.0
    for term in range(len(ATANH_SERIES)):
        total = total * (ratio * ratio) + ATANH_SERIES[term]
    return value if np.isnan(value) else float(2 * ratio * total + np.int32(twos) * LOG_2)

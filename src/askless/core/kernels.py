"""The one way to compile a kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, serial and without the GIL, so that Python threads can share the work.

    Keep a kernel in the same file as the kernels it calls: Numba's cache does not notice other files.
    """
    # These flags let sums vectorise. Full fast-math would make isnan miss NaN.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # nowhere to write the cache
        return cast(Function, numba.njit(**options)(function))

"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first call, without the GIL, and cache the machine code where that is possible."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError, OSError:
        # Numba finds no cache folder in a zipped wheel or on a read-only executor.
        return cast(Function, numba.njit(**options)(function))


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose sums may be regrouped for vector units. Its last digits can differ between CPUs."""
    return kernel(function, fastmath={"reassoc", "contract"})

"""How kernels are compiled: cached on disk, without the GIL, and without Python's division checks."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]


def kernel(function: Kernel, **options: Any) -> Kernel:
    """Compile a function that Python calls."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)


def vector_kernel(function: Kernel) -> Kernel:
    """Compile a function whose sums may be reordered, so that its loops vectorise."""
    return kernel(function, fastmath=True)


def inline(function: Kernel) -> Kernel:
    """Compile a small function that only kernels call, into each caller. It cannot allocate."""
    return step(function, forceinline=True)


def step(function: Kernel, **options: Any) -> Kernel:
    """Compile a larger function that only kernels call. It cannot allocate, and counts no references."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", _nrt=False, **wrappers, **options)(function)

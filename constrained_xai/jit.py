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
    """Compile a small function that only kernels call, into each caller."""
    return numba.njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, _nrt=False)(function)

"""How kernels are compiled: cached on disk, without the GIL, and without Python's division checks."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from constrained_xai import __version__

Kernel = Callable[..., Any]
Record = Any  # one element of a structured array, whose fields kernels read as attributes
int64: Any = np.int64  # for casts in kernels, where it is just an int


def kernel(function: Kernel, **options: Any) -> Kernel:
    """Compile a function that Python calls."""
    # This names the cache file. Numba would unpickle another release's before it sees that it is stale.
    function.__qualname__ += "_" + __version__.replace(".", "_")
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled


def vector_kernel(function: Kernel) -> Kernel:
    """Compile a function whose sums may be reordered, so that its loops vectorise."""
    return kernel(function, fastmath=True)


def lean_kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls and that does not allocate, so that it counts no references."""
    return kernel(function, _nrt=False)


def pointed_kernel(function: Kernel) -> Kernel:
    """Compile a lean kernel that is only called through its address."""
    return kernel(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def inline(function: Kernel) -> Kernel:
    """Compile a small function that only kernels call, into each caller. It cannot allocate."""
    return step(function, forceinline=True)


def shared(function: Kernel) -> Kernel:
    """Leave a function as it is for Python, and let lean kernels call it too."""
    return register_jitable(_nrt=False, error_model="numpy")(function)


def expanded(function: Kernel) -> Kernel:
    """Paste a small function into the kernels that call it, so that it can return views of arrays."""
    return numba.njit(inline="always")(function)


def step(function: Kernel, **options: Any) -> Kernel:
    """Compile a larger function that only kernels call. It cannot allocate, and counts no references."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", _nrt=False, **wrappers, **options)(function)


def seconds_compiling() -> float:
    """Return how long this thread has spent on compiling or loading kernels. Time limits leave that out."""
    return _STOPWATCH.seconds


class _Stopwatch(threading.local, event.Listener):
    seconds, depth, started = 0.0, 0, 0.0

    def on_start(self, _: event.Event) -> None:
        if not self.depth:
            self.started = monotonic()
        self.depth += 1

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1
        if not self.depth:
            self.seconds += monotonic() - self.started


class _Notice(event.Listener):
    """Says, once, why the first call takes a while."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.given = True
            print("constrained-xai: compiling kernels; later runs load them from a cache.", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


_STOPWATCH = _Stopwatch()
event.register("numba:compiler_lock", _STOPWATCH)
event.register("numba:compile", _Notice())

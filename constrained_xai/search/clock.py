"""Limits on a search: a deadline, a number of nodes, and Ctrl-C."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from constrained_xai.jit import inline, seconds_compiling

NO_LIMIT = 1 << 62
WORK_BETWEEN_LOOKS = 1 << 16  # words and variables visited: a few milliseconds

_STATE = np.dtype(
    [("deadline", "f8"), ("expired", "?"), ("nodes", "i8"), ("work", "i8"), ("starts", "i8")], align=True
)


class OutOfTime(Exception):
    """Time ran out while an oracle for one row was being set up."""


class Clock(NamedTuple):
    """Shared by the oracles of one thread."""

    state: np.ndarray  # one record
    cancelled: np.ndarray  # one Boolean, which another thread may set

    @classmethod
    def create(cls) -> Clock:
        clock = cls(np.zeros(1, _STATE), np.zeros(1, bool))
        clock.start(np.inf)
        return clock

    def start(self, seconds: float) -> None:
        """Begin a row."""
        self.state[0] = (now() + seconds, seconds <= 0, 0, 0, self.state["starts"][0] + 1)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out the time of work that serves all rows."""
        began = now()
        yield
        self.state["deadline"] += now() - began

    def check(self) -> None:
        if not self.remaining():
            raise OutOfTime

    def remaining(self) -> float:
        """Return the seconds left."""
        return 0.0 if self.cancelled[0] else max(0.0, self.state["deadline"][0] - now())

    @property
    def nodes(self) -> int:
        """The nodes searched since the start."""
        return int(self.state["nodes"][0])


def now() -> float:
    """Return a time that stands still during compilation. Kernels call it, which also lets Ctrl-C raise."""
    return monotonic() - seconds_compiling()


@intrinsic
def _python_now(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        module = python.import_module(context.insert_const_string(builder.module, __name__))
        result = python.call_method(module, "now")
        python.decref(module)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        seconds = python.float_as_double(result)
        python.decref(result)
        python.gil_release(lock)
        return seconds

    return types.float64(), generate


@inline
def out_of_time(clock: Clock, work: int) -> bool:
    """Count one node of so much work, and look at the time when enough has been done."""
    state = clock.state[0]
    state.nodes += 1
    state.work += work
    if state.work >= WORK_BETWEEN_LOOKS:
        state.work = 0
        state.expired = clock.cancelled[0] or _python_now() >= state.deadline
    return state.expired

"""An oracle that asks the compiled engine first, within a fixed number of nodes, and then another oracle.

The engine settles nearly every request about a single tree in microseconds, but promises no bound. The leaf scan
has the polynomial bounds, but is interpreted. A fixed head start keeps both the speed and the bounds.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from constrained_xai.jit import int64, lean_kernel, pointed_kernel
from constrained_xai.search.ensemble.pointers import address_of, call_at, room_for, store_at
from constrained_xai.search.oracle import UNKNOWN, EnsembleOracle, Oracle


class _Relay(NamedTuple):
    engine: int  # as in its handle
    search: int
    scan: int
    head_start: int
    fallback: int  # the address of a ``_Fallback``, whose arrays follow
    box: np.ndarray
    near: np.ndarray
    costs: np.ndarray
    point: np.ndarray


class _Fallback:
    """Answers the request that a kernel has copied into its arrays."""

    def __init__(self, make: Callable[[], Oracle], offsets: np.ndarray) -> None:
        self._make = make
        near, point = np.empty((2, len(offsets) - 1), np.int32)
        self.arrays = np.empty(offsets[-1], bool), near, np.empty(offsets[-1]), point

    def __call__(self, n_costs: int, budget: float, step: float, nodes: int) -> int:
        box, near, costs, point = self.arrays
        return self._oracle.find(box, near, costs[:n_costs], budget, step, nodes, point)

    @cached_property
    def _oracle(self) -> Oracle:
        return self._make()


class RelayOracle(EnsembleOracle):
    """Kernels call it as they call the engine. ``make`` gives the second oracle, if one is ever needed."""

    def __init__(
        self, first: EnsembleOracle, head_start: int, make: Callable[[], Oracle], offsets: np.ndarray
    ) -> None:
        self.clock, self._first, self._fallback = first.clock, first, _Fallback(make, offsets)
        relay = _Relay(*first.handle[:3], head_start, id(self._fallback), *self._fallback.arrays)
        size, search, scan = _code()
        self._memory = np.empty(-(-size // 8), np.int64)
        self.handle = first.handle._replace(engine=_store(relay, self._memory), search=search, scan=scan)


@cache
def _code() -> tuple[int, int, int]:
    """Return a relay's size, and where its two entries are."""
    box, point, costs = np.empty(0, bool), np.empty(0, np.int32), np.empty(0)
    relay = _Relay(0, 0, 0, 0, 0, box, point, costs, point)
    search = address_of(_search, relay, box, point, costs, 0.0, 0.0, 0, point)
    return room_for(relay), search, address_of(_scan, relay, point, 0, box)


@lean_kernel
def _store(relay: _Relay, memory: np.ndarray) -> int:
    store_at(memory.ctypes.data, relay)
    return int64(memory.ctypes.data)


@pointed_kernel
def _search(
    relay: _Relay,
    box: np.ndarray,
    near: np.ndarray,
    costs: np.ndarray,
    budget: float,
    step: float,
    nodes: int,
    point: np.ndarray,
) -> int:
    first = min(nodes, relay.head_start)
    outcome = call_at(relay.search, (relay.engine, box, near, costs, budget, step, first, point))
    if outcome != UNKNOWN or nodes == first:
        return outcome
    for cell in range(len(box)):
        relay.box[cell], relay.costs[cell] = box[cell], costs[cell] if len(costs) else 0.0
    for variable in range(len(point)):
        relay.near[variable], relay.point[variable] = near[variable], point[variable]
    outcome = _call_python(relay.fallback, (len(costs), budget, step, nodes - first))
    for variable in range(len(point)):
        point[variable] = relay.point[variable]
    return outcome


@pointed_kernel
def _scan(relay: _Relay, point: np.ndarray, variable: int, cells: np.ndarray) -> int:
    return call_at(relay.scan, (relay.engine, point, variable, cells))


@intrinsic
def _call_python(_: Any, address: types.Integer, numbers: types.BaseTuple) -> Any:
    """Call the Python object at an address. It returns an integer, or raises through the kernels above."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        arguments = python.from_native_value(numbers, values[1])
        result = python.call(builder.inttoptr(values[0], python.pyobj), arguments)
        python.decref(arguments)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        integer = python.long_as_longlong(result)
        python.decref(result)
        python.gil_release(lock)
        return integer

    return types.int64(address, numbers), generate

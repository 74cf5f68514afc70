"""The engine as an oracle, for Python and for kernels alike."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from constrained_xai.jit import int64, lean_kernel
from constrained_xai.search.clock import Clock
from constrained_xai.search.ensemble.engine import search
from constrained_xai.search.ensemble.pointers import address_of, call_at, exactly, room_for, store_at
from constrained_xai.search.ensemble.scanning import scan
from constrained_xai.search.ensemble.state import Engine

_CODE: dict[
    np.dtype, tuple[int, int, int]
] = {}  # for each width of regions: an engine's size, and its entries


class Handle(NamedTuple):
    """What kernels take in place of the oracle, which must outlive it."""

    engine: int  # addresses
    search: int
    scan: int
    clock: Clock


class EnsembleOracle:
    """Owns the arrays of one engine."""

    def __init__(self, engine: Engine) -> None:
        if (dtype := engine.work.root.dtype) not in _CODE:
            box, point, costs = np.empty(0, bool), np.empty(0, np.int32), np.empty(0)
            entries = (
                address_of(search, engine, box, point, costs, 0.0, 0.0, 0, point),
                address_of(scan, engine, point, 0, box),
            )
            _CODE[dtype] = room_for(engine), *entries
        size, search_at, scan_at = _CODE[dtype]
        self.clock, self._engine, self._memory = engine.clock, engine, np.empty(-(-size // 8), np.int64)
        self.handle = Handle(_store(engine, self._memory), search_at, scan_at, engine.clock)

    def find(
        self,
        box: np.ndarray,
        near: np.ndarray,
        costs: np.ndarray,
        budget: float,
        step: float,
        nodes: int,
        point: np.ndarray,
    ) -> int:
        return call_search(self.handle, box, near, costs, budget, step, nodes, point)


@lean_kernel
def _store(engine: Engine, memory: np.ndarray) -> int:
    store_at(memory.ctypes.data, engine)
    return int64(memory.ctypes.data)


@lean_kernel
def call_search(
    handle: Handle,
    box: np.ndarray,
    near: np.ndarray,
    costs: np.ndarray,
    budget: float,
    step: float,
    nodes: int,
    point: np.ndarray,
) -> int:
    where = exactly(box, np.bool_), exactly(near, np.int32), exactly(costs, np.float64)
    limits = np.float64(budget), np.float64(step), int64(nodes)
    return call_at(handle.search, (handle.engine, *where, *limits, exactly(point, np.int32)))


@lean_kernel
def call_scan(handle: Handle, point: np.ndarray, variable: int, cells: np.ndarray) -> bool:
    arguments = handle.engine, exactly(point, np.int32), int64(variable), exactly(cells, np.bool_)
    return call_at(handle.scan, arguments) > 0

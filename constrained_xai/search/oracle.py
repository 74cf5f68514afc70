"""The one request that every logical query makes: find a possible point in this box that meets the goal.

A point is a cell for each variable. A box is a Boolean for each flat cell (see ``Space.offsets``).
Loops over requests are written once, with ``find``: ``run`` compiles them for the ensemble oracle and
interprets them for any other.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from numba.extending import overload

from constrained_xai.jit import Kernel
from constrained_xai.search.clock import NO_LIMIT, Clock
from constrained_xai.search.ensemble.engine import FOUND, NONE, UNKNOWN, EnsembleOracle
from constrained_xai.search.ensemble.pointers import call_at

__all__ = ["FOUND", "FREE", "NONE", "UNKNOWN", "Oracle", "find", "find_cheap", "run"]

FREE = np.empty(0)  # in place of costs, where changes cost nothing


class Oracle(Protocol):
    """Searches for one question, on one thread."""

    @property
    def clock(self) -> Clock: ...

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
        """Write a point into ``point`` and return FOUND, or return NONE (proved) or UNKNOWN (out of time).

        ``near`` is a possible point, whose cells are preferred. Unless ``costs`` is FREE it has a cost for
        each flat cell, 0 at ``near``, and the point's total is at most ``budget``. With a positive ``step``
        the search goes on until no point is cheaper by that much; if it then ends in UNKNOWN, ``point``
        holds the best so far or is left as it was. ``nodes`` caps the effort whatever the time.
        """


def find(oracle: Oracle, box: np.ndarray, near: np.ndarray, point: np.ndarray, nodes: int = NO_LIMIT) -> int:
    """Look for any point in the box. Kernels can call this too."""
    return oracle.find(box, near, FREE, np.inf, 0.0, nodes, point)


def find_cheap(
    oracle: Oracle,
    box: np.ndarray,
    near: np.ndarray,
    point: np.ndarray,
    costs: np.ndarray,
    budget: float,
    *,
    step: float = 0.0,
    nodes: int = NO_LIMIT,
) -> int:
    """Look for a point within a budget; with a ``step``, for the cheapest."""
    return oracle.find(box, near, costs, float(budget), float(step), nodes, point)


def run(loop: Kernel, oracle: Oracle, *arguments: Any) -> Any:
    """Run a kernel whose first argument is an oracle."""
    return (loop if isinstance(oracle, EnsembleOracle) else loop.py_func)(oracle, *arguments)  # type: ignore[attr-defined]


@overload(find, jit_options={"_nrt": False, "forceinline": True})
def _compiled_find(oracle, box, near, point, nodes=NO_LIMIT):  # type: ignore[no-untyped-def]
    def compiled(oracle, box, near, point, nodes=NO_LIMIT):  # type: ignore[no-untyped-def]
        limits = np.float64(np.inf), np.float64(0), np.int64(nodes)
        return call_at(oracle.entry, (oracle, box, near, oracle.work.no_costs, *limits, point))

    return compiled

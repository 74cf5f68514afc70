"""Grow a box, feature by feature, for as long as an oracle finds no rival in it.

What blocks a range still blocks it when others have grown, so one pass gives a maximal box.
"""

from __future__ import annotations

import numpy as np
from numba.extending import register_jitable

from constrained_xai.explanations.setting import Setting
from constrained_xai.jit import lean_kernel
from constrained_xai.search.oracle import FOUND, NONE, Oracle, find, run

WIDENING_NODES = 6_000  # for all of a row's ranges; a count of nodes, not a time, so that runs agree
SHARE_OF_ONE_SEARCH = (
    6  # one search gets at most this fraction of what is left, so that none starves the rest
)


def widen(
    oracle: Oracle,
    setting: Setting,
    features: np.ndarray,
    point: np.ndarray,
    possible: np.ndarray,
    box: np.ndarray,
    nodes: int,
) -> bool:
    """Widen each feature in place from its cell in ``point``. Return whether no range can grow further."""
    space, features = setting.space, np.ascontiguousarray(features, np.int64)
    scratch = box.copy(), np.empty_like(point)
    return run(
        _widen, oracle, space.offsets, space.n_ordered, features, point, possible, box, nodes, *scratch
    )


@register_jitable(_nrt=False, forceinline=True)
def _ask(oracle: Oracle, trial: np.ndarray, point: np.ndarray, rival: np.ndarray, last_node: int) -> int:
    return find(
        oracle, trial, point, rival, (last_node - oracle.clock.state[0]["nodes"]) // SHARE_OF_ONE_SEARCH
    )


@lean_kernel
def _widen(
    oracle: Oracle,
    offsets: np.ndarray,
    n_ordered: np.ndarray,
    features: np.ndarray,
    point: np.ndarray,
    possible: np.ndarray,
    box: np.ndarray,
    nodes: int,
    trial: np.ndarray,
    rival: np.ndarray,
) -> bool:
    """``trial`` is the box, but holds only the cells under test of the feature in hand."""
    last_node, maximal = oracle.clock.state[0]["nodes"] + nodes, True
    for feature in features:
        first, size, own = offsets[feature], offsets[feature + 1] - offsets[feature], np.int64(point[feature])
        for cell in range(first, first + size):
            trial[cell] = False
        for direction in (1, -1):
            # Distances from the own cell: up to ``safe`` is in the range, and nothing beyond ``limit`` can be.
            limit = 0 if own >= n_ordered[feature] else n_ordered[feature] - 1 - own if direction > 0 else own
            safe, reach, blocked = 0, limit, True
            while safe < limit:
                for distance in range(safe + 1, reach + 1):
                    trial[first + own + direction * distance] = possible[first + own + direction * distance]
                outcome = _ask(oracle, trial, point, rival, last_node)
                for distance in range(safe + 1, reach + 1):
                    cell = first + own + direction * distance
                    box[cell], trial[cell] = trial[cell] and outcome == NONE, False
                if outcome == NONE:
                    safe = reach
                elif outcome == FOUND:
                    limit, blocked = direction * (rival[feature] - own) - 1, True
                else:
                    limit, blocked = safe + (reach - safe) // 2, False
                reach = (safe + limit + 1) // 2
            maximal &= blocked

        left = 0
        for cell in range(first + n_ordered[feature], first + size):
            trial[cell] = possible[cell] and not box[cell]
            left += trial[cell]
        outcome = FOUND
        while left and outcome == FOUND:
            outcome = _ask(oracle, trial, point, rival, last_node)
            if outcome == FOUND:
                trial[first + rival[feature]] = False
                left -= 1
        maximal &= outcome in (NONE, FOUND)
        for cell in range(first, first + size):
            box[cell] = trial[cell] = box[cell] or (trial[cell] and outcome == NONE)
    return maximal

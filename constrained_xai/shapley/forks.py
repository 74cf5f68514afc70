"""The inner nodes of trees, in the order in which the kernels walk them, with what each needs of its path."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from constrained_xai.jit import inline, kernel
from constrained_xai.model.building import MAX_DEPTH
from constrained_xai.model.sets import CellSets, contains
from constrained_xai.model.trees import Trees

LEFT, RIGHT = 0, 1

# Unsigned, so that kernels index with them and need no test for negative numbers.
FORK = np.dtype(
    [
        ("child", np.uint32, 2),  # the nodes on the left and on the right
        ("is_leaf", np.uint8, 2),
        ("side", np.uint8),  # of its parent
        ("earlier_side", np.uint8),  # by which the path left the earlier fork
        ("earlier", np.uint16),  # the level of the nearest fork above with the same player, or 0
        ("level", np.uint16),  # 1 at a root
        ("closes", np.uint16),  # how many forks, from this one upward, have no later fork below them
        ("slot", np.uint16),  # its player's position among the distinct players of the path
        ("n_slots", np.uint16),  # how many distinct players the path has up to here
        ("player", np.uint32),
        ("column", np.uint32),
        ("split", np.uint32),
        ("runs", np.int32, 4),  # the first and the last run of the split, which seldom has more
        ("n_runs", np.uint32),
    ],
    align=True,
)


class Forks(NamedTuple):
    """Tree ``t`` has the forks ``all[start[t]:start[t + 1]]``, in preorder."""

    all: np.ndarray  # of FORK
    start: np.ndarray
    n_slots: np.ndarray  # for each tree, the most distinct players on one path
    depth: int


def list_forks(trees: Trees, splits: CellSets, players: np.ndarray) -> Forks:
    """List the forks of trees in which column ``c`` belongs to the player ``players[c]``."""
    start = np.r_[0, np.cumsum(np.diff(trees.root) // 2)].astype(np.uint32)
    forks, n_slots = np.zeros(start[-1], FORK), np.zeros(trees.size, np.int64)
    path, last_level = np.zeros(MAX_DEPTH + 2, np.int64), np.zeros(players.max() + 1, np.int64)
    _describe(trees, splits, players, path, last_level, forks, n_slots)
    return Forks(forks, start, n_slots, int(forks["level"].max(initial=0)))


@inline
def in_outer_runs(runs: tuple[int, int, int, int], cell: int) -> bool:
    """Is the cell in the first or the last run of a split? Without a branch, so that loops vectorise."""
    return ((runs[0] <= cell) & (cell < runs[1])) | ((runs[2] <= cell) & (cell < runs[3]))


@inline
def outer_runs(fork: Any) -> tuple[int, int, int, int]:
    """Return a fork's runs as plain numbers, which the compiler keeps in registers."""
    return fork.runs[0], fork.runs[1], fork.runs[2], fork.runs[3]


@inline
def extend_patterns(
    fork: Any, splits: CellSets, cells: np.ndarray, bit: np.uint16, patterns: np.ndarray
) -> None:
    """Pass ``patterns[level, side, row]`` down a fork, setting the bit on the side not taken."""
    above, left, right = (
        patterns[fork.level - 1, fork.side],
        patterns[fork.level, LEFT],
        patterns[fork.level, RIGHT],
    )
    runs = outer_runs(fork)
    if fork.n_runs <= 2:
        for row in range(len(cells)):
            goes_left = np.uint16(bit * in_outer_runs(runs, cells[row]))
            left[row], right[row] = above[row] | (bit ^ goes_left), above[row] | goes_left
    else:
        for row in range(len(cells)):
            goes_left = np.uint16(bit * contains(splits, fork.split, cells[row]))
            left[row], right[row] = above[row] | (bit ^ goes_left), above[row] | goes_left


@kernel
def _describe(
    trees: Trees,
    splits: CellSets,
    players: np.ndarray,
    path: np.ndarray,
    last_level: np.ndarray,
    forks: np.ndarray,
    n_slots: np.ndarray,
) -> None:
    count, level = 0, 0
    for tree in range(len(n_slots)):
        for node in range(trees.root[tree], trees.root[tree + 1]):
            split = trees.split[node]
            if split < 0:
                continue
            level += 1
            fork, path[level] = forks[count], count
            count += 1
            fork.level, fork.split, fork.column = level, split, splits.variable[split]
            fork.player = players[fork.column]
            fork.child[LEFT], fork.child[RIGHT] = node + 1, trees.right[node]
            for side in range(2):
                fork.is_leaf[side] = trees.split[fork.child[side]] < 0
            first, last = splits.start[split], splits.start[split + 1] - 1
            fork.n_runs = last + 1 - first
            for end in range(2 if fork.n_runs else 0):
                fork.runs[end], fork.runs[2 + end] = splits.runs[first, end], splits.runs[last, end]

            if level > 1:
                parent = forks[path[level - 1]]
                fork.side, fork.n_slots = node == parent.child[RIGHT], parent.n_slots
            fork.earlier, last_level[fork.player] = last_level[fork.player], level
            if fork.earlier:
                fork.earlier_side = forks[path[fork.earlier + 1]].side
                fork.slot = forks[path[fork.earlier]].slot
            else:
                fork.slot = fork.n_slots
                fork.n_slots += 1
            n_slots[tree] = max(n_slots[tree], fork.n_slots)

            finished = fork.is_leaf[LEFT] and fork.is_leaf[RIGHT]
            while finished:
                closed = forks[path[level]]
                last_level[closed.player] = closed.earlier
                fork.closes += 1
                level -= 1
                finished = level > 0 and (closed.side == RIGHT or forks[path[level]].is_leaf[RIGHT] == 1)

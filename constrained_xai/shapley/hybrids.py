"""Shapley values against a background, by following the mixes of one row with all background rows at once.

Where a row and a background row part at a fork, their mixes go both ways: with the fork's player present, and
with it absent. At a leaf that needs ``a`` players present and ``b`` absent, each of the first gains
``B(a - 1, b)`` of it, and each of the second loses ``B(a, b - 1)``, as in ``patterns``. Background rows
travel together for as long as they agree. Only leaves that some mix reaches are visited, so this suits few
rows and very deep trees, and every pair of rows can have a weight of its own.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from constrained_xai.jit import inline, kernel
from constrained_xai.model.sets import CellSets, contains
from constrained_xai.shapley.forks import LEFT, RIGHT, Forks, in_outer_runs, outer_runs

FREE, PRESENT, ABSENT = 0, 1, 2  # the role of a player in the mixes that are being followed

# Mixes with the background rows ``order[first:stop]`` that have yet to go on from a fork's child.
BRANCH = np.dtype(
    [
        ("target", np.int64),  # the number of a fork, or for a leaf ``~node``
        ("first", np.uint32),
        ("stop", np.uint32),
        ("n_settled", np.uint32),  # players with a role before this branch
        ("player", np.uint32),
        ("role", np.uint64),  # that the player takes here; FREE changes nothing
    ]
)
SETTLED = np.dtype([("player", np.uint32), ("role", np.uint32), ("earned_before", float)])


class Walk(NamedTuple):
    """The state of one row's walk through one tree."""

    order: np.ndarray  # the background rows, with those that travel together side by side
    spare: np.ndarray  # room to reorder them
    branches: np.ndarray  # a stack of BRANCH
    settled: np.ndarray  # a stack of SETTLED
    roles: np.ndarray  # by player
    earned: np.ndarray  # by role: what a player would have, had it held that role all along


@kernel
def follow(
    forks: Forks,
    splits: CellSets,
    trees: np.ndarray,
    leaves: np.ndarray,
    cells: np.ndarray,
    background: np.ndarray,
    weights: np.ndarray,
    beta: np.ndarray,
    values: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Add some trees to ``values`` and ``pairs``, as in ``descend``. The background is (columns, rows).

    Unless ``weights`` (rows, background rows) is empty, it scales what each pair of rows gives.
    """
    n_others = background.shape[1]
    walk = Walk(
        np.arange(n_others).astype(np.uint32),
        np.zeros(n_others, np.uint32),
        np.zeros(2 * forks.depth + 3, BRANCH),
        np.zeros(forks.depth + 1, SETTLED),
        np.zeros(len(values), np.uint32),
        np.zeros(3),
    )
    for tree in trees:
        for row in range(len(cells)):
            walk.earned[PRESENT] = walk.earned[ABSENT] = 0
            _note(walk.branches[0], forks.start[tree], 0, n_others, 0, 0, FREE)
            n_branches, a, b = 1, 0, 0
            while n_branches:
                n_branches -= 1
                branch = walk.branches[np.uint64(n_branches)]
                a, b = _unsettle(walk, a, b, branch.n_settled, values, row)
                a, b = _settle(walk, a, b, branch.player, branch.role)
                if branch.target >= 0:
                    n_branches = _split(forks, splits, cells[row], background, walk, n_branches, a + b)
                    continue
                others = walk.order[branch.first : branch.stop]
                worth = leaves[np.uint64(~branch.target)] * _weigh(weights, row, others) / n_others
                walk.earned[PRESENT] += worth * beta[b, a + 1]
                walk.earned[ABSENT] -= worth * beta[b - 1, a + 2]
                if len(pairs):
                    _add_pairs(walk.settled, a, b, worth, beta, pairs, row)
            _unsettle(walk, a, b, 0, values, row)


@inline
def _settle(walk: Walk, a: int, b: int, player: int, role: int) -> tuple[int, int]:
    """Give a player its role, and return the new numbers of present and absent players."""
    if role != FREE:
        entry = walk.settled[np.uint64(a + b)]
        entry.player, entry.role, entry.earned_before = player, role, walk.earned[role]
        walk.roles[player] = role
    return a + (role == PRESENT), b + (role == ABSENT)


@inline
def _unsettle(walk: Walk, a: int, b: int, n_kept: int, values: np.ndarray, row: int) -> tuple[int, int]:
    """Free the latest players, and pay each what its role has earned since it took it."""
    while a + b > n_kept:
        entry = walk.settled[np.uint64(a + b - 1)]
        values[entry.player, row] += walk.earned[entry.role] - entry.earned_before
        walk.roles[entry.player] = FREE
        a, b = a - (entry.role == PRESENT), b - (entry.role == ABSENT)
    return a, b


@inline
def _split(
    forks: Forks,
    splits: CellSets,
    cells: np.ndarray,
    background: np.ndarray,
    walk: Walk,
    top: int,
    n_settled: int,
) -> int:
    """Replace the branch at ``top`` by those that leave its fork, and return the new number of branches."""
    branch = walk.branches[np.uint64(top)]
    number, first, stop = branch.target, branch.first, branch.stop
    fork = forks.all[np.uint64(number)]
    side, role = LEFT if _goes_left(fork, splits, cells[fork.column]) else RIGHT, walk.roles[fork.player]
    own, other, middle = _target(fork, number, side), _target(fork, number, 1 - side), stop
    if role != PRESENT:
        middle = first + _partition(
            fork, splits, side, background[fork.column], walk.order[first:stop], walk.spare
        )
    # Each branch is written, and kept only if it has rows: the processor could not predict a test.
    _note(walk.branches[np.uint64(top)], other, middle, stop, n_settled, fork.player, ABSENT * (role == FREE))
    top += middle < stop
    _note(walk.branches[np.uint64(top)], own, middle, stop, n_settled, fork.player, PRESENT)
    top += (middle < stop) & (role == FREE)
    _note(walk.branches[np.uint64(top)], own, first, middle, n_settled, fork.player, FREE)
    return top + (first < middle)


@inline
def _target(fork: Any, number: int, side: int) -> Any:
    forks_on_left = np.int64(fork.child[RIGHT] - fork.child[LEFT]) >> 1
    return ~np.int64(fork.child[side]) if fork.is_leaf[side] else number + 1 + side * forks_on_left


@inline
def _note(branch: Any, target: int, first: int, stop: int, n_settled: int, player: int, role: int) -> None:
    branch.target, branch.first, branch.stop = target, first, stop
    branch.n_settled, branch.player, branch.role = n_settled, player, role


@inline
def _goes_left(fork: Any, splits: CellSets, cell: int) -> bool:
    return in_outer_runs(outer_runs(fork), cell) if fork.n_runs <= 2 else contains(splits, fork.split, cell)


@inline
def _partition(
    fork: Any, splits: CellSets, side: int, cells: np.ndarray, order: np.ndarray, spare: np.ndarray
) -> Any:
    """Move the rows that take the side to the front, and count them."""
    kept, runs, simple = np.uint64(0), outer_runs(fork), fork.n_runs <= 2
    for position in range(len(order)):
        row = order[kept] = spare[np.uint64(position) - kept] = order[position]
        left = in_outer_runs(runs, cells[row]) if simple else contains(splits, fork.split, cells[row])
        kept += np.uint64(left ^ side)
    for position in range(len(order) - np.int64(kept)):
        order[kept + np.uint64(position)] = spare[position]
    return np.int64(kept)


@inline
def _weigh(weights: np.ndarray, row: int, others: np.ndarray) -> float:
    if not len(weights):
        return float(len(others))
    weight = 0.0
    for other in others:
        weight += weights[row, other]
    return weight


@inline
def _add_pairs(
    settled: np.ndarray, a: int, b: int, worth: float, beta: np.ndarray, pairs: np.ndarray, row: int
) -> None:
    for one in range(a + b):
        for other in range(one):
            n_absent = (settled[one].role == ABSENT) + (settled[other].role == ABSENT)
            share = worth * beta[b - n_absent, a + n_absent]
            pairs[settled[one].player, settled[other].player, row] += -share if n_absent == 1 else share

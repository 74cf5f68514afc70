"""Shapley values against a background, by following the mixes of one row with all background rows at once.

Where a row and a background row part at a fork, their mixes go both ways: with the fork's player present, and
with it absent. At a leaf that needs ``a`` players present and ``b`` absent, each of the first gains
``beta[a - 1, b]`` of it, and each of the second loses ``beta[a, b - 1]`` (Lundberg et al., "From local
explanations to global understanding with explainable AI for trees", 2020, Algorithm 3). Here background rows
travel together for as long as they agree. Only leaves that some mix reaches are visited, so this suits few
rows and very deep trees, and every pair of rows can have a weight of its own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from constrained_xai.jit import inline, kernel
from constrained_xai.model.sets import CellSets, contains
from constrained_xai.shapley.forks import LEFT, RIGHT, Forks, in_outer_runs, outer_runs

FREE, PRESENT, ABSENT = 0, 1, 2  # what the mixes have settled about a player

# The background rows ``order[first:stop]`` leave a fork by one side, after ``n_settled`` players were settled.
BRANCH = np.dtype([(name, np.uint64) for name in ("fork", "side", "first", "stop", "n_settled", "role")])
SETTLED = np.dtype([("player", np.uint64), ("role", np.uint64), ("earned_before", float)])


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
    """Add some trees to ``values`` and ``pairs``, as in ``descend``. The background comes as (columns, rows).

    Unless ``weights`` (rows, background rows) is empty, it scales what each pair of rows gives.
    """
    order, roles = np.arange(background.shape[1]).astype(np.uint32), np.zeros(len(values), np.uint8)
    branches, settled = np.zeros(2 * forks.depth + 3, BRANCH), np.zeros(forks.depth + 1, SETTLED)
    spare = np.empty(len(order), np.uint32)
    earned = np.zeros(3)  # by role: what a player would have, had it held the role all through this tree
    for tree in trees:
        for row in range(len(cells)):
            number, first, stop = np.int64(forks.start[tree]), 0, len(order)
            n_branches = n_settled = n_present = 0
            earned[PRESENT] = earned[ABSENT] = 0
            while True:
                fork = forks.all[np.uint64(number)]
                side = LEFT if _goes_left(fork, splits, cells[row, np.uint32(fork.column)]) else RIGHT
                role = roles[np.uint32(fork.player)]
                if role != PRESENT:
                    middle = (
                        _partition(
                            fork, splits, side, background[np.uint32(fork.column)], order[first:stop], spare
                        )
                        + first
                    )
                    if middle < stop:
                        parting = ABSENT if role == FREE else FREE
                        _note(branches[n_branches], number, 1 - side, middle, stop, n_settled, parting)
                        _note(branches[n_branches + 1], number, side, middle, stop, n_settled, PRESENT)
                        n_branches += 1 + (role == FREE)
                    stop = middle
                while first == stop or fork.is_leaf[side]:
                    if first < stop:
                        weight = (
                            _weigh(weights, row, order[first:stop])
                            * leaves[np.uint32(fork.child[side])]
                            / len(order)
                        )
                        a, b = n_present, n_settled - n_present
                        earned[PRESENT] += weight * beta[b, a + 1]
                        earned[ABSENT] -= weight * beta[b - 1, a + 2]
                        if len(pairs):
                            _add_pairs(settled[:n_settled], a, b, weight, beta, pairs[:, :, row])
                    n_branches -= 1
                    branch = branches[n_branches]
                    while n_settled > (np.int64(branch.n_settled) if n_branches >= 0 else 0):
                        n_settled -= 1
                        last = settled[np.uint64(n_settled)]
                        values[last.player, row] += earned[last.role] - last.earned_before
                        roles[last.player] = FREE
                        n_present -= last.role == PRESENT
                    if n_branches < 0:
                        break
                    number, side = np.int64(branch.fork), np.int64(branch.side)
                    first, stop = np.int64(branch.first), np.int64(branch.stop)
                    fork = forks.all[np.uint64(number)]
                    if branch.role != FREE:
                        last = settled[np.uint64(n_settled)]
                        last.player, last.role, last.earned_before = (
                            fork.player,
                            branch.role,
                            earned[branch.role],
                        )
                        roles[last.player] = branch.role
                        n_settled += 1
                        n_present += branch.role == PRESENT
                if n_branches < 0:
                    break
                number += 1 + side * ((fork.child[RIGHT] - fork.child[LEFT]) >> 1)


@inline
def _goes_left(fork: Any, splits: CellSets, cell: int) -> bool:
    return in_outer_runs(outer_runs(fork), cell) if fork.n_runs <= 2 else contains(splits, fork.split, cell)


@inline
def _partition(
    fork: Any, splits: CellSets, side: int, cells: np.ndarray, order: np.ndarray, spare: np.ndarray
) -> int:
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
def _note(branch: Any, fork: int, side: int, first: int, stop: int, n_settled: int, role: int) -> None:
    branch.fork, branch.side, branch.first, branch.stop = fork, side, first, stop
    branch.n_settled, branch.role = n_settled, role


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
    settled: np.ndarray, a: int, b: int, weight: float, beta: np.ndarray, pairs: np.ndarray
) -> None:
    for one in range(len(settled)):
        for other in range(one):
            n_absent = (settled[one].role == ABSENT) + (settled[other].role == ABSENT)
            share = beta[b - n_absent, a + n_absent]
            pairs[settled[one].player, settled[other].player] += weight * (-share if n_absent == 1 else share)

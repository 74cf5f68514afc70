"""Shapley values of games in which an absent player picks a side at random, by one pass over each tree.

Let each player be present with chance ``t`` (see ``quadrature``). A row then descends a tree at random, and
at each fork goes left with a chance that depends only on ``t`` of the fork's player. The expected score's
derivative by one player's ``t`` is the sum, over the forks of that player, of

    (chance to reach the fork) * (derivative of its chance to go left) * (left value - right value),

and its integral is the Shapley value. Reach is passed down and values are passed up, four values of ``t`` at
a time. All are averages with positive weights, so depth costs no accuracy. An interaction is the second
derivative, in which the reach is derived by the player of a fork above.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from constrained_xai.jit import inline, kernel
from constrained_xai.model.sets import CellSets, contains
from constrained_xai.shapley.forks import LEFT, RIGHT, Forks, in_outer_runs, outer_runs
from constrained_xai.shapley.lanes import WIDTH, load, store, total
from constrained_xai.shapley.quadrature import nodes_and_weights

BLOCK = 32  # rows that share a pass: enough to pay for a fork's tables, few enough to stay in the cache
FEW = 4  # so many rows, one at a time, cost about as much as a block

# A row's course at a fork is LEFT or RIGHT, or ASTRAY if the player's own value left the path higher up.
ASTRAY = 2


class Passes(NamedTuple):
    """Each pass takes one tree through ``WIDTH`` nodes of its quadrature."""

    tree: np.ndarray
    nodes: np.ndarray  # (passes, WIDTH)
    weights: np.ndarray


# What is known of one fork on the current path. A record keeps all of it at one address, for speed.
LEVEL = np.dtype(
    [
        ("chance", float, (2, 3, WIDTH)),  # by side and course: to take that side
        ("slope", float, (3, WIDTH)),  # by course: the derivative of the chance to go left
        ("reach", float, (BLOCK, WIDTH)),  # by row, times the quadrature's weights
        ("value", float, (2, BLOCK, WIDTH)),  # by side and row: the expected score below that side
        ("course", np.uint8, BLOCK),
        ("mass", float, 2),  # by side: the chance that the absent player takes all its sides down to there
        ("fork", np.uint64),
        ("padding", np.int64),  # keeps the lanes of the next level aligned
    ]
)


def list_passes(forks: Forks) -> Passes:
    """Give each tree as many passes as make its quadrature exact."""
    counts = -(-forks.n_slots // (2 * WIDTH))
    rules = [np.array(nodes_and_weights(2 * WIDTH * count)) for count in counts.tolist() if count]
    nodes, weights = np.hstack([np.empty((2, 0)), *rules]).reshape(2, -1, WIDTH)
    return Passes(np.repeat(np.arange(len(counts)), counts), nodes, weights)


@kernel
def descend(
    forks: Forks,
    splits: CellSets,
    shares: np.ndarray,
    passes: Passes,
    leaves: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Fill in ``values`` (players, rows) for one score, whose leaves are ``leaves[node]``.

    ``shares[fork]`` is the chance that an absent player goes left. Unless ``pairs`` (players, players, rows)
    is empty, each interaction index is added to it, shared between the pair's two orders.
    """
    path = np.zeros(forks.depth + 1, LEVEL)
    path[0].mass[LEFT] = 1  # level 0 stands above the root, and sends all rows left
    columns, sums = np.zeros((cells.shape[1], BLOCK), np.int32), np.empty((len(values), BLOCK, WIDTH))
    first = 0
    while first < len(cells):
        n_rows = min(BLOCK, len(cells) - first) if len(cells) - first > FEW else 1
        for row in range(BLOCK if n_rows > 1 else 1):
            store(path[0].reach, (row,), 1.0)
            for column in range(cells.shape[1]):
                columns[column, row] = cells[first + min(row, n_rows - 1), column]
            for player in range(len(values)):
                store(sums, (player, row), 0.0)
        own_pairs = pairs[:, :, first : first + n_rows]
        if n_rows > 1:  # with a constant number of rows, each call compiles to loops of its own
            _walk(forks, splits, shares, passes, leaves, columns, BLOCK, path, sums, own_pairs)
        else:
            _walk(forks, splits, shares, passes, leaves, columns, 1, path, sums, own_pairs)
        for player in range(len(values)):
            for row in range(n_rows):
                values[player, first + row] = total(load(sums, (player, row)))
        first += n_rows


@inline
def _walk(
    forks: Forks,
    splits: CellSets,
    shares: np.ndarray,
    passes: Passes,
    leaves: np.ndarray,
    columns: np.ndarray,
    n_rows: int,
    path: np.ndarray,
    sums: np.ndarray,
    pairs: np.ndarray,
) -> None:
    for step, tree in enumerate(passes.tree):
        t = load(passes.nodes, (step,))
        store(path[0].chance, (LEFT, LEFT), load(passes.weights, (step,)))
        for number in range(forks.start[tree], forks.start[tree + 1]):
            fork = forks.all[number]
            here, earlier = path[fork.level], path[fork.earlier]
            here.fork = number
            _set_courses(fork, splits, columns[fork.column], n_rows, earlier, here)
            _set_chances(shares[number], earlier.mass[fork.earlier_side], t, here)
            for side in range(2):  # a leaf's value stands at row 0 for all rows; a fork will write over it
                store(here.value, (side, 0), leaves[fork.child[side]])
            _pass_reach_down(path[np.uint16(fork.level - 1)], fork.side, n_rows, here)
            for _ in range(fork.closes):
                closed = forks.all[here.fork]
                above = path[np.uint16(closed.level - 1)]
                _pass_value_up(closed, n_rows, here, above, sums[closed.player])
                here = above
                if len(pairs):
                    _add_pairs(forks, closed, path, pairs[closed.player])


@inline
def _set_courses(
    fork: Any, splits: CellSets, cells: np.ndarray, n_rows: int, earlier: Any, here: Any
) -> None:
    runs, earlier_side = outer_runs(fork), fork.earlier_side
    if fork.n_runs <= 2:
        for row in range(n_rows):
            side = LEFT if in_outer_runs(runs, cells[row]) else RIGHT
            here.course[row] = side if earlier.course[row] == earlier_side else ASTRAY
    else:
        for row in range(n_rows):
            side = LEFT if contains(splits, fork.split, cells[row]) else RIGHT
            here.course[row] = side if earlier.course[row] == earlier_side else ASTRAY


@inline
def _set_chances(share: float, mass: float, t: Any, here: Any) -> None:
    left, right = mass * share, mass * (1 - share)
    here.mass[LEFT], here.mass[RIGHT] = left, right
    scale = 1 / (t + (1 - t) * mass)  # the player has come this far: present, or absent and lucky
    present, absent = t * scale, (1 - t) * scale
    store(here.chance, (LEFT, LEFT), absent * left + present)
    store(here.chance, (LEFT, RIGHT), absent * left)
    store(here.chance, (LEFT, ASTRAY), share)
    store(here.chance, (RIGHT, LEFT), absent * right)
    store(here.chance, (RIGHT, RIGHT), absent * right + present)
    store(here.chance, (RIGHT, ASTRAY), 1 - share)
    store(here.slope, (LEFT,), scale * scale * right)
    store(here.slope, (RIGHT,), scale * scale * -left)
    store(here.slope, (ASTRAY,), 0.0)


@inline
def _pass_reach_down(above: Any, side: int, n_rows: int, here: Any) -> None:
    chances = above.chance[side]
    for row in range(n_rows):
        store(here.reach, (row,), load(above.reach, (row,)) * load(chances, (above.course[row],)))


@inline
def _pass_value_up(fork: Any, n_rows: int, here: Any, above: Any, sums: np.ndarray) -> None:
    left, right, result = _child(fork, here, LEFT), _child(fork, here, RIGHT), above.value[fork.side]
    for row in range(n_rows):
        course, on_right = here.course[row], _value(right, here, row)
        gap = _value(left, here, row) - on_right
        gain = load(here.reach, (row,)) * load(here.slope, (course,))
        store(result, (row,), on_right + gap * load(here.chance, (LEFT, course)))
        store(sums, (row,), load(sums, (row,)) + gain * gap)


@inline
def _add_pairs(forks: Forks, fork: Any, path: np.ndarray, pairs: np.ndarray) -> None:
    """Add what a finished fork gives to its player's pairs with those above. This uses up its level."""
    here = path[fork.level]
    left, right = _child(fork, here, LEFT), _child(fork, here, RIGHT)
    gains, factors = here.reach, here.slope
    for row in range(pairs.shape[1]):
        gap = _value(left, here, row) - _value(right, here, row)
        store(gains, (row,), load(here.reach, (row,)) * load(here.slope, (here.course[row],)) * gap)
    for level in range(1, fork.level):
        above, side = path[level], forks.all[path[level + 1].fork].side
        other = forks.all[above.fork].player
        if other == fork.player:
            continue
        for course in range(
            3
        ):  # deriving the reach swaps one chance for its slope; a chance of 0 left no gain
            chance = load(above.chance, (side, course)) + 1e-300
            store(factors, (course,), load(above.slope, (course,)) * (1 - 2 * side) / chance)
        for row in range(pairs.shape[1]):
            pairs[other, row] += total(load(gains, (row,)) * load(factors, (above.course[row],)))


@inline
def _child(fork: Any, here: Any, side: int) -> tuple[int, bool, Any]:
    """Gather what ``_value`` needs of a child, so that it is read once for all rows."""
    return side, fork.is_leaf[side], load(here.value, (side, 0))


@inline
def _value(child: tuple[int, bool, Any], here: Any, row: int) -> Any:
    side, is_leaf, leaf = child
    return leaf if is_leaf else load(here.value, (side, row))

"""Shapley values against a background, leaf by leaf, at a cost that grows with rows plus background.

A row's pattern at a leaf is the set of the path's players whose values lead elsewhere. A mix of a row and a
background row reaches the leaf when the ``a`` players of the background's pattern are present and the ``b``
players of the row's pattern are absent. So the two patterns must be disjoint. Then each of the first gains
``B(a - 1, b)`` of the leaf, and each of the second loses ``B(a, b - 1)``, where ``B(p, q)`` is
``p! q! / (p + q + 1)!``. A leaf counts the background's patterns once, works out each distinct pattern of the
rows once, and lets the rows look theirs up.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from constrained_xai.jit import inline, kernel
from constrained_xai.model.sets import CellSets
from constrained_xai.shapley.forks import LEFT, Forks, extend_patterns
from constrained_xai.shapley.lanes import WIDTH, load, spread, store

MAX_SLOTS = 16  # players on a path: a pattern is a uint16, and tables have an entry for every pattern
GROUPS = MAX_SLOTS // WIDTH

_BITS = (np.arange(1 << WIDTH)[:, None] >> np.arange(WIDTH) & 1).astype(float)  # four bits as lanes
_ONES = np.array([byte.bit_count() for byte in range(256)], np.uint8)


class Tally(NamedTuple):
    """The patterns at one leaf."""

    counts: np.ndarray  # by pattern; all 0 between uses
    rows: np.ndarray  # the distinct patterns of the rows
    others: np.ndarray  # and those of the background, each with
    weights: np.ndarray  # its share of the background, times the leaf's value,
    sizes: np.ndarray  # its number of players,
    members: np.ndarray  # and lanes (other, group) that are 1 at its players
    holders: np.ndarray  # (word, slot): a bit for each of ``others`` that holds the slot
    table: np.ndarray  # lanes (group, pattern): what a row with that pattern gives each slot


@kernel
def tabulate(
    forks: Forks,
    splits: CellSets,
    tree: int,
    leaves: np.ndarray,
    columns: np.ndarray,
    background: np.ndarray,
    beta: np.ndarray,
    values: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Add one tree to ``values`` and ``pairs``, as in ``descend``. All cells come as (columns, rows)."""
    n_rows, n_slots, levels = columns.shape[1], forks.n_slots[tree], forks.depth + 1
    n_patterns, n_groups = 1 << n_slots, -(-n_slots // WIDTH)
    room = min(n_patterns, background.shape[1]) + 1
    tally = Tally(
        np.zeros(n_patterns, np.int64),
        np.zeros(n_patterns + 1, np.int64),
        np.zeros(room, np.int64),
        np.zeros(room),
        np.zeros(room, np.int64),
        np.empty((room, GROUPS, WIDTH)),
        np.empty((room // 64 + 1, MAX_SLOTS), np.uint64),
        np.empty((n_groups, n_patterns, WIDTH)),
    )
    own, other = (
        np.empty((levels, 2, n_rows), np.uint16),
        np.empty((levels, 2, background.shape[1]), np.uint16),
    )
    own[0, LEFT], other[0, LEFT] = 0, 0
    path, players = np.zeros(levels, np.int64), np.zeros(n_slots, np.int64)
    # Rows collect by slot until the walk leaves its first fork: values at 0, and pairs with slot s at 1 + s.
    sums = np.zeros((1 + n_slots if len(pairs) else 1, n_groups, n_rows, WIDTH))
    for number in range(forks.start[tree], forks.start[tree + 1]):
        fork = forks.all[number]
        path[fork.level], players[fork.slot] = number, fork.player
        bit = np.uint16(1 << fork.slot)
        extend_patterns(fork, splits, columns[fork.column], bit, own)
        extend_patterns(fork, splits, background[fork.column], bit, other)
        for side in range(2):
            if fork.is_leaf[side] and leaves[fork.child[side]] != 0:
                value, level = leaves[fork.child[side]], fork.level
                _add_leaf(value, fork.n_slots, own[level, side], other[level, side], beta, tally, sums)
        for level in range(fork.level, fork.level - fork.closes, -1):
            closed = forks.all[path[level]]
            if not closed.earlier:
                _move(sums[0], closed.slot, values[closed.player])
                for slot in range(closed.slot if len(pairs) else 0):
                    _move(sums[1 + closed.slot], slot, pairs[closed.player, players[slot]])


@inline
def _add_leaf(
    value: float,
    n_slots: int,
    own: np.ndarray,
    other: np.ndarray,
    beta: np.ndarray,
    tally: Tally,
    sums: np.ndarray,
) -> None:
    n_others = _count(other, n_slots, tally.counts, tally.others)
    _describe_others(value / len(other), n_others, tally)
    if 16 << n_slots <= len(
        own
    ):  # filling the whole table is quicker than finding the entries that are needed
        n_own = 1 << n_slots
        for pattern in range(n_own):
            tally.rows[pattern] = pattern
    else:
        n_own = _count(own, n_slots, tally.counts, tally.rows)
        for position in range(n_own):
            tally.counts[tally.rows[position]] = 0
    for entry in range(min(len(sums), 1 + n_slots)):
        partner = entry - 1
        n_groups = -(-(partner if entry else n_slots) // WIDTH)
        for position in range(n_own):
            _fill_entry(tally.rows[position], partner, n_others, n_groups, beta, tally)
        for group in range(n_groups):
            table, own_sums = tally.table[group], sums[entry, group]
            for row in range(len(own)):
                store(own_sums, (row,), load(own_sums, (row,)) + load(table, (own[row],)))


@inline
def _count(patterns: np.ndarray, n_slots: int, counts: np.ndarray, distinct: np.ndarray) -> Any:
    """Count each pattern, list the distinct ones, and return how many there are."""
    found = np.uint64(0)
    if 1 << n_slots <= len(patterns):
        for row in range(len(patterns)):
            counts[patterns[row]] += 1
        for pattern in range(1 << n_slots):
            distinct[found] = pattern
            found += np.uint64(counts[pattern] > 0)
    else:
        for row in range(len(patterns)):
            distinct[found], count = patterns[row], counts[patterns[row]]
            counts[patterns[row]] = count + 1
            found += np.uint64(count == 0)
    return np.int64(found)


@inline
def _describe_others(unit: float, n_others: int, tally: Tally) -> None:
    for word in range(-(-n_others // 64)):
        for slot in range(MAX_SLOTS):
            tally.holders[word, slot] = 0
    for position in range(n_others):
        pattern, bit = np.uint64(tally.others[position]), np.uint64(1) << np.uint64(position & 63)
        tally.weights[position], tally.counts[pattern] = unit * tally.counts[pattern], 0
        tally.sizes[position] = _size(pattern)
        for group in range(GROUPS):
            store(tally.members, (position, group), _lanes_of(pattern, group))
        for slot in range(MAX_SLOTS):
            tally.holders[position >> 6, slot] |= bit * (pattern >> np.uint64(slot) & np.uint64(1))


@inline
def _fill_entry(
    pattern: int, partner: int, n_others: int, n_groups: int, beta: np.ndarray, tally: Tally
) -> None:
    """Work out a pattern's values, or for a ``partner`` slot (not -1), how its presence changes them."""
    paired = partner >= 0
    partner_absent = paired and pattern >> partner & 1 == 1
    partner_present = paired and not partner_absent
    b = _size(pattern) - partner_absent
    gains, losses = beta[b, 1 - partner_present :], beta[b - 1, 2 - partner_present :]
    first = second = third = fourth = spread(0.0)
    loss = 0.0
    for word in range(-(-n_others // 64)):
        fitting = ~np.uint64(0) >> np.uint64(max(0, 64 * word + 64 - n_others))
        for slot in range(MAX_SLOTS):
            fitting &= ~(tally.holders[word, slot] & -np.uint64(pattern >> slot & 1))
        if partner_present:
            fitting &= tally.holders[word, partner]
        while fitting:
            other = np.uint64(64 * word) + trailing_zeros(fitting)  # type: ignore[call-arg]
            fitting &= fitting - np.uint64(1)
            a, weight = np.uint64(tally.sizes[other]), tally.weights[other]
            gain = weight * gains[a]
            loss += weight * losses[a]
            first = first + gain * load(tally.members, (other, 0))
            second = second + gain * load(tally.members, (other, 1))
            third = third + gain * load(tally.members, (other, 2))
            fourth = fourth + gain * load(tally.members, (other, 3))
    sign = -1.0 if partner_absent else 1.0
    for group, gained in enumerate((first, second, third, fourth)):
        if group < n_groups:
            store(tally.table, (group, pattern), sign * (gained - loss * _lanes_of(pattern, group)))


@inline
def _move(sums: np.ndarray, slot: int, target: np.ndarray) -> None:
    own, lane = sums[slot // WIDTH], np.uint64(slot % WIDTH)
    for row in range(len(target)):
        target[row] += own[row, lane]
        own[row, lane] = 0


@inline
def _lanes_of(pattern: int, group: int) -> Any:
    return load(_BITS, (np.int64(pattern) >> (WIDTH * group) & 15,))


@inline
def _size(pattern: int) -> Any:
    return np.int64(_ONES[np.uint8(pattern)]) + np.int64(_ONES[np.uint8(np.int64(pattern) >> 8)])

"""Sets of at most so many elements that meet every set of a family, which may grow as the search goes on.

Depth-first: an element is kept in one branch and barred in the other. A set with one open element left forces
it, and sets that share no open element each need their own. All sets are rows of bits.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from constrained_xai.jit import inline, lean_kernel, step
from constrained_xai.search.clock import Clock, out_of_time

EXHAUSTED, CANDIDATE, STOPPED = 0, 1, 2

ZERO, ONE = np.uint64(0), np.uint64(1)
_STATE = np.dtype([("n_sets", "i8"), ("frame", "i8"), ("most", "i8")], align=True)


class Hitting(NamedTuple):
    """A search that can pause. A row of ``kept``, ``open`` and ``first`` is a node that is still to be searched."""

    state: np.ndarray  # one record
    sets: np.ndarray  # those that a node has not met are the last ones, so a new set is unmet in all nodes
    kept: np.ndarray
    open: np.ndarray
    first: np.ndarray  # of the unmet sets
    scores: np.ndarray
    spare: np.ndarray  # a row of bits
    sizes: np.ndarray
    order: np.ndarray
    counts: np.ndarray

    @classmethod
    def over(cls, allowed: np.ndarray, most: int) -> Hitting:
        """Start with no sets. ``allowed`` has a Boolean an element."""
        bits, n_frames = packed(allowed), int(allowed.sum()) + 2
        kept, opened = np.zeros((2, n_frames, len(bits)), np.uint64)
        opened[0] = bits
        state, sets = np.array([(0, 0, most)], _STATE), np.empty((256, len(bits)), np.uint64)
        return cls(
            state,
            sets,
            kept,
            opened,
            np.zeros(n_frames, np.int64),
            np.zeros(len(allowed)),
            bits,
            np.empty(256, np.int64),
            np.empty(256, np.int64),
            np.zeros(len(allowed) + 2, np.int64),
        )

    def with_room(self) -> Hitting:
        """Return the same search, with room for another set."""
        if self.state["n_sets"][0] < len(self.sets):
            return self
        return self._replace(
            sets=np.concatenate([self.sets, self.sets]),
            sizes=np.empty(2 * len(self.sets), np.int64),
            order=np.empty(2 * len(self.sets), np.int64),
        )


def packed(flags: np.ndarray) -> np.ndarray:
    """Return Booleans as a row of bits."""
    padded = np.zeros(len(flags) // 64 * 64 + 64, bool)
    padded[: len(flags)] = flags
    return np.packbits(padded, bitorder="little").view("<u8")


@intrinsic
def count_bits(_, word):  # type: ignore[no-untyped-def]
    from numba import types

    return types.int64(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@inline
def has_bit(bits: np.ndarray, index: int) -> bool:
    return bits[index >> 6] >> np.uint64(index & 63) & ONE != ZERO


@lean_kernel
def read_candidate(hitting: Hitting, kept: np.ndarray, opened: np.ndarray) -> None:
    """Write out which elements the node in hand keeps, and which it could still keep."""
    frame = hitting.state[0].frame
    for index in range(len(kept)):
        kept[index], opened[index] = has_bit(hitting.kept[frame], index), has_bit(hitting.open[frame], index)


@lean_kernel
def add_set(hitting: Hitting, outside: np.ndarray) -> bool:
    """Add the set of all elements but these, which the node in hand must not meet. Return whether room is left."""
    state = hitting.state[0]
    bits = hitting.sets[state.n_sets]
    for word in range(len(bits)):
        bits[word] = ZERO
    for index in range(len(outside)):
        bits[index >> 6] |= np.uint64(not outside[index]) << np.uint64(index & 63)
    state.n_sets += 1
    return state.n_sets < len(hitting.sets)


@step
def _propagate(sets: np.ndarray, first: int, stop: int, kept: np.ndarray, opened: np.ndarray, sizes) -> int:
    """Keep the forced elements and move the sets that are met to the front. Return where the others begin, or -1."""
    forced = True
    while forced:
        forced = False
        for number in range(first, stop):
            met, size = ZERO, 0
            for word in range(len(kept)):
                met |= sets[number, word] & kept[word]
                size += count_bits(sets[number, word] & opened[word])
            if met == ZERO and size == 0:
                return -1
            if met == ZERO and size > 1:
                sizes[number] = size
                continue
            for word in range(len(kept)):
                own = sets[number, word]
                if met == ZERO:
                    kept[word] |= own & opened[word]
                    opened[word] &= ~own
                    forced = True
                sets[number, word], sets[first, word] = sets[first, word], own
            sizes[number] = sizes[first]
            first += 1
    return first


@step
def _count_disjoint(sets, first, stop, opened, used, sizes, order, counts) -> int:
    for size in range(len(counts)):
        counts[size] = 0
    for number in range(first, stop):
        counts[sizes[number] + 1] += 1
    for size in range(1, len(counts)):
        counts[size] += counts[size - 1]
    for number in range(first, stop):
        order[counts[sizes[number]]] = number
        counts[sizes[number]] += 1
    for word in range(len(used)):
        used[word] = ZERO
    count = 0
    for number in order[: stop - first]:
        shared = ZERO
        for word in range(len(used)):
            shared |= sets[number, word] & used[word]
        if shared == ZERO:
            count += 1
            for word in range(len(used)):
                used[word] |= sets[number, word] & opened[word]
    return count


@step
def _busiest(sets, order, opened, sizes, scores) -> int:
    for index in range(len(scores)):
        scores[index] = 0.0
    best = 0
    for number in order:
        weight = 1.0 / (1 << min(sizes[number], 60))
        for word in range(len(opened)):
            bits = sets[number, word] & opened[word]
            while bits:
                scores[64 * word + np.int64(trailing_zeros(bits))] += weight
                bits &= bits - ONE
    for index in range(len(scores)):
        if scores[index] > scores[best]:
            best = index
    return best


@lean_kernel
def next_candidate(hitting: Hitting, clock: Clock) -> int:
    """Go on, from the node in hand, to one that meets every set."""
    state, sets = hitting.state[0], hitting.sets
    while state.frame >= 0:
        frame, stop = state.frame, state.n_sets
        kept, opened = hitting.kept[frame], hitting.open[frame]
        if out_of_time(clock, (stop - hitting.first[frame]) * len(kept) + len(hitting.scores)):
            return STOPPED
        first, spare = _propagate(sets, hitting.first[frame], stop, kept, opened, hitting.sizes), state.most
        for word in kept:
            spare -= count_bits(word)
        if (
            first < 0
            or spare < 0
            or _count_disjoint(
                sets, first, stop, opened, hitting.spare, hitting.sizes, hitting.order, hitting.counts
            )
            > spare
        ):
            state.frame -= 1
            continue
        hitting.first[frame] = hitting.first[frame + 1] = first
        if first == stop:
            return CANDIDATE
        index = _busiest(sets, hitting.order[: min(stop - first, 200)], opened, hitting.sizes, hitting.scores)
        bit = ONE << np.uint64(index & 63)
        opened[index >> 6] &= ~bit
        for word in range(len(kept)):
            hitting.kept[frame + 1, word], hitting.open[frame + 1, word] = kept[word], opened[word]
        hitting.kept[frame + 1, index >> 6] |= bit
        state.frame += 1
    return EXHAUSTED

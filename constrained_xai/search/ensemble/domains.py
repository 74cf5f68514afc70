"""Narrowing a frame's domains, and the leaves that go with them."""

from __future__ import annotations

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from constrained_xai.jit import inline, step
from constrained_xai.search.ensemble.regions import ONE, Grid, Region, has_slot, is_empty, next_flag
from constrained_xai.search.ensemble.state import Span, Stack, Work
from constrained_xai.search.ensemble.tableau import Tableau


@inline
def next_leaf(live: np.ndarray, span: Span, table: np.record, leaf: int) -> int:
    """Return the table's best live leaf after this one (-1 for its very best), or -1 if there is none."""
    position = 64 * table.first_word if leaf < 0 else leaf + 1 - table.leaf_zero
    wanted = ~np.uint64(0) << np.uint64(position & 63)
    for word in range(position >> 6, table.stop_word):
        bits = live[word - span.first_word] & wanted
        if bits:
            return table.leaf_zero + 64 * word + np.int64(trailing_zeros(bits))
        wanted = ~np.uint64(0)
    return -1


@inline
def kill(live: np.ndarray, span: Span, table: np.record, leaf: int) -> None:
    position = leaf - table.leaf_zero
    live[(position >> 6) - span.first_word] &= ~(ONE << np.uint64(position & 63))


@step
def fill_reach(
    masks: np.ndarray,
    up_to: int,
    shift: int,
    n_interval: int,
    first_word: int,
    domain: Region,
    reach: np.ndarray,
) -> None:
    """Mark the leaves that a domain reaches, as far as its variable goes."""
    n_blocks = -(-n_interval >> shift)
    loose, flag = up_to + 2 * n_blocks, next_flag(domain, domain, 0)
    if domain.low <= domain.high:
        one, other = up_to + (domain.high >> shift), up_to + n_blocks + (domain.low >> shift)
    else:
        one = other = loose + flag
        flag = next_flag(domain, domain, flag + 1)
    first, second = masks[one][first_word:], masks[other][first_word:]
    for word in range(len(reach)):
        reach[word] = first[word] & second[word]
    while flag >= 0:
        more = masks[loose + flag][first_word:]
        for word in range(len(reach)):
            reach[word] |= more[word]
        flag = next_flag(domain, domain, flag + 1)


@inline
def mark_reach(grid: Grid, tableau: Tableau, work: Work, span: Span, domain: Region) -> None:
    """Leave the leaves that a domain reaches in ``work.reach``."""
    reach, number = work.reach[: span.n_words], domain.variable
    n_interval, up_to = grid.variables[number].n_interval, tableau.first_mask[number]
    fill_reach(tableau.masks, up_to, tableau.shift, n_interval, span.first_word, domain, reach)


@inline
def trim(grid: Grid, work: Work, domain: Region) -> bool:
    """Move a domain's ends off slots that are outside the box. Return whether anything is left."""
    first = grid.variables[domain.variable].first
    while domain.low <= domain.high and work.slots[first + domain.low].price == np.inf:
        domain.low += 1
    while domain.low <= domain.high and work.slots[first + domain.high].price == np.inf:
        domain.high -= 1
    return not is_empty(domain)


@inline
def commit(
    grid: Grid, tableau: Tableau, stack: Stack, work: Work, span: Span, frame: int, variable: int
) -> bool:
    """Follow up on a domain that has been narrowed. Return whether anything is left of it."""
    domain, live = stack.domains[frame, variable], stack.live[frame]
    if not trim(grid, work, domain):
        return False
    mark_reach(grid, tableau, work, span, domain)
    reach = work.reach
    for word in range(span.n_words):
        live[word] &= reach[word]
    return True


@step
def cheapest_slot(grid: Grid, slots: np.ndarray, region: Region, near: int) -> int:
    """Return the cheapest slot of a region that is in the box, the nearest of equals; -1 if there is none."""
    variable = grid.variables[region.variable]
    slots = slots[variable.first :]
    if has_slot(region, near, variable.n_interval) and slots[near].price < np.inf:
        return near
    best, price = -1, np.inf
    for slot in range(region.low, region.high + 1):
        if slots[slot].price < price or (
            slots[slot].price == price < np.inf and slot < near < variable.n_interval
        ):
            best, price = slot, slots[slot].price
    flag = next_flag(region, region, 0)
    while flag >= 0:
        if slots[variable.n_interval + flag].price < price:
            best, price = variable.n_interval + flag, slots[variable.n_interval + flag].price
        flag = next_flag(region, region, flag + 1)
    return best

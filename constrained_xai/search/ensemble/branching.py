"""Where to split a node: on the variable that the picked leaves disagree about most.

A branch is a variable and a slot. A slot of the interval gives three children: up to it, above it, and the
loose slots. A loose slot gives two: itself, and all the rest.
"""

from __future__ import annotations

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from constrained_xai.jit import inline, step
from constrained_xai.search.ensemble.domains import commit, kill, mark_reach, trim
from constrained_xai.search.ensemble.regions import (
    Grid,
    Region,
    clear_flag,
    clear_flags,
    has_flag,
    has_slot,
    intersect,
    is_empty,
    meets,
    next_flag,
    set_flag,
)
from constrained_xai.search.ensemble.state import Span, Stack, Work
from constrained_xai.search.ensemble.tableau import Tableau

LOOK_AHEAD = 4  # candidates whose children are bounded before choosing; more costs more than it saves
LEAST_WEIGHT = 0.01  # of a leaf that ties with the next, as a share of the slack
STALE = -1


@step
def find_conflicts(
    grid: Grid, tableau: Tableau, sums: np.ndarray, stack: Stack, work: Work, span: Span, frame: int
) -> int:
    """List the variables on which the picked leaves clash, and return how many there are.

    Return STALE after removing a picked leaf that the domains do not reach, which coarse masks let through.
    """
    domains, common, pull = stack.domains[frame], work.common, work.pull
    for variable in range(len(domains)):
        common[variable] = domains[variable]
    for number in stack.order[: stack.n_open[frame]]:
        leaf = tableau.leaves[work.picks[number].leaf]
        for index in range(leaf.first, leaf.stop):
            intersect(common[tableau.regions[index].variable], tableau.regions[index])
    count = 0
    for variable in range(len(domains)):
        if is_empty(common[variable]):
            work.candidates[count].variable = variable
            count += 1
            own, domain = grid.variables[variable], domains[variable]
            for side in range(2):
                pull[side][own.first + domain.low : own.first + max(domain.low, domain.high + 1)] = 0
                pull[side][own.first + own.n_interval : own.first + own.size] = 0
    if not count:
        return 0
    for number in stack.order[: stack.n_open[frame]]:
        table, pick = tableau.tables[number], work.picks[number]
        weight = min(pick.lead / (work.slack[table.sum] + sums[table.sum].band + 1e-300), 1.0) + LEAST_WEIGHT
        leaf = tableau.leaves[pick.leaf]
        for index in range(leaf.first, leaf.stop):
            region = tableau.regions[index]
            if is_empty(common[region.variable]):
                if not meets(region, domains[region.variable]):
                    kill(stack.live[frame], span, table, pick.leaf)
                    return STALE
                _add_pull(pull, grid.variables[region.variable], domains[region.variable], region, weight)
    for candidate in work.candidates[:count]:
        _choose_slot(pull, grid.variables[candidate.variable], domains[candidate.variable], candidate)
    return count


@inline
def _add_pull(pull: np.ndarray, own: np.record, domain: Region, region: Region, weight: float) -> None:
    """On the interval, note where a leaf begins and ends; on loose slots, those it shuns or insists on."""
    low, high = max(region.low, domain.low), min(region.high, domain.high)
    if low <= high:
        pull[0, own.first + low] += weight
        pull[1, own.first + high] += weight
    loose = own.first + own.n_interval
    flag = next_flag(region, domain, 0)
    if low > high and next_flag(region, domain, flag + 1) < 0:
        pull[1, loose + flag] += weight
        return
    for word in range(len(domain.flags)):
        shunned = domain.flags[word] & ~region.flags[word]
        while shunned:
            pull[0, loose + 64 * word + np.int64(trailing_zeros(shunned))] += weight
            shunned &= shunned - np.uint64(1)


@inline
def _choose_slot(pull: np.ndarray, own: np.record, domain: Region, candidate: np.record) -> None:
    """Take the branch with the largest product of the weights that its two sides lose."""
    begins, ends = pull[0][own.first :], pull[1][own.first :]
    candidate.score, above, below = -1.0, 0.0, 0.0
    for slot in range(domain.low + 1, domain.high + 1):
        above += begins[slot]
    for slot in range(domain.low, domain.high):
        below += ends[slot]
        if above * below > candidate.score:
            candidate.score, candidate.slot = above * below, slot
        above -= begins[slot + 1]
    insisting = 0.0
    for slot in range(own.n_interval, own.size):
        insisting += ends[slot]
    for slot in range(own.n_interval, own.size):
        if has_flag(domain, slot - own.n_interval):
            score = (begins[slot] + insisting - ends[slot]) * (ends[slot] + 1e-3 * LEAST_WEIGHT)
            if score > candidate.score:
                candidate.score, candidate.slot = score, slot


@inline
def _become_child(grid: Grid, work: Work, domain: Region, slot: int, child: int) -> bool:
    """Narrow a domain to one child of a branch. Return whether anything is left."""
    flag = slot - grid.variables[domain.variable].n_interval
    if flag >= 0 and child == 1:
        clear_flag(domain, flag)
    elif flag >= 0:
        clear_flags(domain)
        domain.high = -1
        if child == 0:
            set_flag(domain, flag)
    elif child == 2:
        domain.high = -1
    else:
        clear_flags(domain)
        domain.low, domain.high = (domain.low, slot) if child == 0 else (slot + 1, domain.high)
    return trim(grid, work, domain)


@step
def _room_left(
    grid: Grid,
    tableau: Tableau,
    sums: np.ndarray,
    stack: Stack,
    work: Work,
    span: Span,
    frame: int,
    domain: Region,
) -> float:
    """Return the least share of its slack that a sum keeps under a narrower domain; negative if one fails."""
    mark_reach(grid, tableau, work, span, domain)
    live, reach = stack.live[frame], work.reach
    for number in range(span.first_sum, span.stop_sum):
        work.margin[number] = stack.settled[frame, number] + sums[number].band
    for number in stack.order[: stack.n_open[frame]]:
        table = tableau.tables[number]
        word = np.int64(table.first_word) - span.first_word
        while not live[word] & reach[word]:
            word += 1
            if word + span.first_word == table.stop_word:
                return -1.0
        position = 64 * (word + span.first_word) + np.int64(trailing_zeros(live[word] & reach[word]))
        work.margin[table.sum] += tableau.leaves[table.leaf_zero + position].value
    room = 1.0
    for number in range(span.first_sum, span.stop_sum):
        if work.margin[number] < 0:
            return -1.0
        room = min(room, work.margin[number] / (work.slack[number] + sums[number].band + 1e-300))
    return room


@step
def branch(
    grid: Grid,
    tableau: Tableau,
    sums: np.ndarray,
    stack: Stack,
    work: Work,
    span: Span,
    frame: int,
    count: int,
) -> int:
    """Replace a frame by the children of the best candidate, the most promising on top. Return the new top."""
    best_score, variable, slot, rooms = -1.0, 0, 0, (0.0, 0.0, 0.0)
    for _ in range(min(count, LOOK_AHEAD)):
        candidate = work.candidates[0]
        for other in work.candidates[:count]:
            if other.score > candidate.score:
                candidate = other
        candidate.score, trial = -2.0, work.common[candidate.variable]
        score, n_alive = 1.0, 0
        for child in range(3):
            work.common[candidate.variable] = stack.domains[frame, candidate.variable]
            room = -1.0
            if _become_child(grid, work, trial, candidate.slot, child):
                room = _room_left(grid, tableau, sums, stack, work, span, frame, trial)
            if room >= 0:
                score, n_alive = score * (1.0001 - room), n_alive + 1
                room += 1e-9 * has_slot(
                    trial, work.near[trial.variable], grid.variables[trial.variable].n_interval
                )
            work.rooms[child] = room
        if n_alive <= 1 or score > best_score:
            best_score, variable, slot = score, np.int64(candidate.variable), np.int64(candidate.slot)
            rooms = (work.rooms[0], work.rooms[1], work.rooms[2])
        if n_alive <= 1:
            break
    n_alive = (rooms[0] >= 0) + (rooms[1] >= 0) + (rooms[2] >= 0)
    for copy in range(frame + 1, frame + n_alive):
        _copy_frame(stack, span, frame, copy)
    for child in range(3):
        if rooms[child] >= 0:
            place = frame
            for other in range(3):
                place += 0 <= rooms[other] < rooms[child] or (rooms[other] == rooms[child] and other > child)
            _become_child(grid, work, stack.domains[place, variable], slot, child)
            commit(grid, tableau, stack, work, span, place, variable)
    return frame + n_alive - 1


@inline
def _copy_frame(stack: Stack, span: Span, frame: int, copy: int) -> None:
    for variable in range(stack.domains.shape[1]):
        stack.domains[copy, variable] = stack.domains[frame, variable]
    source, target = stack.live[frame], stack.live[copy]
    for word in range(span.n_words):
        target[word] = source[word]
    for number in range(span.first_sum, span.stop_sum):
        stack.settled[copy, number] = stack.settled[frame, number]
    stack.n_open[copy] = stack.n_open[frame]


@inline
def propose_parting(grid: Grid, work: Work, domain: Region, slot: int, region: Region) -> int:
    """Make the one candidate a branch that parts a slot from a region that lacks it. Return the count, 1."""
    candidate, n_interval = work.candidates[0], grid.variables[domain.variable].n_interval
    low, high = max(region.low, domain.low), min(region.high, domain.high)
    candidate.score, candidate.variable = 0.0, domain.variable
    if slot >= n_interval:
        candidate.slot = slot
    elif low > high:
        candidate.slot = n_interval + next_flag(region, domain, 0)
    else:
        candidate.slot = low - 1 if slot < low else high
    return 1

"""Is there a possible point in a box whose sums of trees all reach their bounds, within a budget?

Depth-first branch and bound. At each node:

1. ``propagation`` enforces unit clauses, bounds each sum by its trees' best live leaves, and commits to the
   leaves that a sum cannot do without;
2. with costs, ``budget`` bounds what the remaining budget can gain;
3. if the picked leaves share a point that is possible, affordable and survives rounding, that is the answer;
4. otherwise ``branching`` splits the domain of one variable.

``tableau`` and ``regions`` hold the data, and ``state`` the stack.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from constrained_xai.jit import inline, lean_kernel, step
from constrained_xai.search.clock import Clock, out_of_time
from constrained_xai.search.ensemble.branching import STALE, branch, find_conflicts, propose_parting
from constrained_xai.search.ensemble.budget import SHORT, drop_dear_slots, spare_budget, weigh_budget
from constrained_xai.search.ensemble.domains import cheapest_slot, commit
from constrained_xai.search.ensemble.pointers import by_reference
from constrained_xai.search.ensemble.propagation import bound_sums, propagate_clauses, replay, settle_tables
from constrained_xai.search.ensemble.regions import (
    Grid,
    clear_flags,
    has_flag,
    has_slot,
    meets,
    next_flag,
    set_flag,
    within,
)
from constrained_xai.search.ensemble.state import (
    CLOSED,
    NARROWED,
    SPARE_FRAMES,
    STABLE,
    Rules,
    Span,
    Stack,
    Work,
)
from constrained_xai.search.ensemble.sums import HOLDS, IN_DOUBT
from constrained_xai.search.ensemble.tableau import Tableau

NONE, FOUND, UNKNOWN = 0, 1, 2

COST_TOLERANCE = 1e-12  # relative; sums of the same costs in another order differ by less
_ANSWER, _REJECTED, _DOUBTFUL = 0, -1, -2  # what checking a point gives, where it gives no candidate


class EnsembleOracle(NamedTuple):
    """The engine, set up for one question. A named tuple, so that kernels can take it whole."""

    grid: Grid
    tableau: Tableau
    sums: np.ndarray
    rules: Rules
    stack: Stack
    work: Work
    clock: Clock
    entry: int  # the address of ``search``, for kernels that call it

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
        return search(self, box, near, costs, budget, step, nodes, point)


@step
def _load_box(grid: Grid, work: Work, box: np.ndarray, near: np.ndarray, costs: np.ndarray) -> None:
    """Price the slots, and leave the box's hull in ``work.root``."""
    for number in range(len(grid.variables)):
        own, domain = grid.variables[number], work.root[number]
        slots, cells = work.slots[own.first :], grid.cell[own.first :]
        work.near[number] = grid.slot[own.first + near[number]]
        domain.variable, domain.low, domain.high, domain.cheapest = number, own.n_interval, -1, -1
        clear_flags(domain)
        work.whole[number] = True
        for slot in range(own.size):
            cell = own.first + cells[slot]
            slots[slot].price = np.inf if not box[cell] else costs[cell] if len(costs) else 0.0
            if slots[slot].price == np.inf:
                work.whole[number] = False
            elif slot >= own.n_interval:
                set_flag(domain, slot - own.n_interval)
            else:
                domain.low, domain.high = min(domain.low, slot), slot
        if len(costs):
            rising = falling = np.inf
            for slot in range(own.n_interval):
                mirror = slots[own.n_interval - 1 - slot]
                rising = slots[slot].least_up_to = min(rising, slots[slot].price)
                falling = mirror.least_from = min(falling, mirror.price)


@step
def _open_root(grid: Grid, tableau: Tableau, sums: np.ndarray, stack: Stack, work: Work, span: Span) -> bool:
    """Set up the first frame of a goal. Return whether the box holds any point."""
    every, live = tableau.masks[-1][span.first_word :], stack.live[0]
    for word in range(span.n_words):
        live[word] = every[word]
    stack.n_open[0] = span.stop_table - span.first_table
    for position in range(stack.n_open[0]):
        stack.order[position] = span.first_table + position
    for number in range(span.first_sum, span.stop_sum):
        stack.settled[0, number] = sums[number].constant
    for variable in range(len(grid.variables)):
        stack.domains[0, variable] = work.root[variable]
        if not work.whole[variable] and not commit(grid, tableau, stack, work, span, np.int64(0), variable):
            return False
    return True


@step
def _check_point(
    grid: Grid,
    tableau: Tableau,
    sums: np.ndarray,
    rules: Rules,
    stack: Stack,
    work: Work,
    span: Span,
    frame: int,
    budget: float,
) -> int:
    """Take the cheapest point that the picked leaves share. If it will not do, propose a branch that avoids it."""
    domains, common, point = stack.domains[frame], work.common, work.point
    dearest, most = 0, 0.0
    for number in range(len(domains)):
        domain, first = domains[number], grid.variables[number].first
        point[number] = cheapest_slot(grid, work.slots, common[number], np.int64(work.near[number]))
        if point[number] < 0:  # the leaves meet only in a hole of the box
            return propose_parting(grid, work, domain, domain.low, common[number])
        price = work.slots[first + point[number]].price
        budget -= price
        if domain.cheapest >= 0 and price - work.slots[first + domain.cheapest].price > most:
            dearest, most = number, price - work.slots[first + domain.cheapest].price
    if budget < 0 and most > 0:
        return propose_parting(grid, work, domains[dearest], domains[dearest].cheapest, common[dearest])

    for clause in range(len(rules.start) - 1):
        wanted = -1
        for index in range(rules.start[clause], rules.start[clause + 1]):
            literal = rules.literals[index]
            if has_slot(literal, point[literal.variable], grid.variables[literal.variable].n_interval):
                wanted = -1
                break
            if meets(literal, domains[literal.variable]) and (
                wanted < 0 or meets(literal, common[literal.variable])
            ):
                wanted = np.int64(index)
        if wanted >= 0:
            literal = rules.literals[wanted]
            return propose_parting(grid, work, domains[literal.variable], point[literal.variable], literal)

    outcome = _ANSWER
    for number in range(span.first_sum, span.stop_sum):
        margin = stack.settled[frame, number]
        for table in stack.order[: stack.n_open[frame]]:
            margin += tableau.leaves[work.picks[table].leaf].value * (tableau.tables[table].sum == number)
        if sums[number].exact and margin <= sums[number].band:
            held = replay(tableau, sums[number], work, span, stack.live[frame], number, -1.0)
            if held != HOLDS and outcome != _REJECTED:
                outcome = _DOUBTFUL if held == IN_DOUBT else _REJECTED
    if outcome != _ANSWER:  # rounding rules out this combination of leaves, and nothing more
        for number in range(len(domains)):
            if not within(domains[number], common[number]):
                outside = _slot_outside(domains[number], common[number], grid.variables[number])
                return propose_parting(grid, work, domains[number], outside, common[number])
    return outcome


@inline
def _slot_outside(domain: np.record, region: np.record, own: np.record) -> int:
    """Return a slot of a domain that a smaller region lacks."""
    flag = next_flag(domain, domain, 0)
    while flag >= 0:
        if not has_flag(region, flag):
            return own.n_interval + flag
        flag = next_flag(domain, domain, flag + 1)
    return domain.high if has_slot(region, domain.low, own.n_interval) else domain.low


@lean_kernel
def search(
    oracle: EnsembleOracle,
    box: np.ndarray,
    near: np.ndarray,
    costs: np.ndarray,
    budget: float,
    step: float,
    nodes: int,
    point: np.ndarray,
) -> int:
    """See ``Oracle.find``."""
    own = by_reference(oracle)
    grid, tableau, sums, rules, stack, work, clock = (
        own.grid,
        own.tableau,
        own.sums,
        own.rules,
        own.stack,
        own.work,
        own.clock,
    )
    _load_box(grid, work, box, near, costs)
    answer, doubted = NONE, False
    for goal in range(len(tableau.goals) - 1):
        begin, end = tableau.goals[goal], tableau.goals[goal + 1]
        span = Span(
            np.int64(begin.table),
            np.int64(end.table),
            np.int64(begin.sum),
            np.int64(end.sum),
            np.int64(begin.word),
            np.int64(end.word - begin.word),
        )
        frame = np.int64(0 if _open_root(grid, tableau, sums, stack, work, span) else -1)
        while frame >= 0:
            nodes -= 1
            effort = (span.n_words + len(near) + len(rules.literals)) * (16 if len(costs) else 1)
            if out_of_time(clock, effort) or nodes < 0 or frame + SPARE_FRAMES > len(stack.n_open):
                return UNKNOWN
            outcome = propagate_clauses(grid, tableau, rules, stack, work, span, frame)
            allowance, spare = budget * (1 + COST_TOLERANCE), np.inf
            if outcome == STABLE and len(costs):
                spare = spare_budget(grid, stack, work, frame, allowance)
                if spare < 0:
                    outcome = CLOSED
                else:
                    drop_dear_slots(grid, tableau, stack, work, span, frame, spare)
                    outcome = propagate_clauses(grid, tableau, rules, stack, work, span, frame)
            if outcome == STABLE and not bound_sums(tableau, sums, stack, work, span, frame):
                outcome = CLOSED
            if outcome == STABLE:
                outcome = settle_tables(grid, tableau, sums, stack, work, span, frame)
            if outcome == STABLE and len(costs):
                outcome = weigh_budget(grid, tableau, sums, stack, work, span, frame, min(spare, 1e300))
            if outcome in (CLOSED, NARROWED):
                frame -= outcome == CLOSED
                continue
            count = 1 if outcome == SHORT else find_conflicts(grid, tableau, sums, stack, work, span, frame)
            if count == STALE:
                continue
            if count == 0:
                count = _check_point(grid, tableau, sums, rules, stack, work, span, frame, allowance)
            if count > 0:
                frame = branch(grid, tableau, sums, stack, work, span, frame, count)
            elif count == _ANSWER:
                answer, cost = FOUND, 0.0
                for number in range(len(point)):
                    flat = grid.variables[number].first + work.point[number]
                    point[number] = grid.cell[flat]
                    cost += work.slots[flat].price
                budget = min(cost - step, cost * (1 - 4 * COST_TOLERANCE))
                if step == 0 or budget < 0:
                    return FOUND
            else:
                doubted |= count == _DOUBTFUL
                frame -= 1
    return UNKNOWN if doubted else answer

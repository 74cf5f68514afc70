"""Whether leaves that share a point give an answer."""

from __future__ import annotations

import numpy as np

from constrained_xai.jit import Record, compact_step, inline
from constrained_xai.search.ensemble.branching import propose_parting
from constrained_xai.search.ensemble.domains import cheapest_slot
from constrained_xai.search.ensemble.propagation import (
    broken_literal,
    replay,
)
from constrained_xai.search.ensemble.regions import (
    Grid,
    has_flag,
    has_slot,
    next_flag,
    within,
)
from constrained_xai.search.ensemble.state import (
    Rules,
    Span,
    Stack,
    Work,
)
from constrained_xai.search.ensemble.sums import HOLDS, IN_DOUBT
from constrained_xai.search.ensemble.tableau import Tableau

ANSWER, REJECTED, DOUBTFUL = 0, -1, -2  # what checking a point gives, where it gives no candidate


@compact_step
def check_point(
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
        point[number] = cheapest_slot(grid, work.slots, common[number], work.near[number])
        if point[number] < 0:  # the leaves meet only in a hole of the box
            return propose_parting(grid, work, domain, domain.low, common[number])
        price = work.slots[first + point[number]].price
        budget -= price
        if domain.cheapest >= 0 and price - work.slots[first + domain.cheapest].price > most:
            dearest, most = number, price - work.slots[first + domain.cheapest].price
    if budget < 0 and most > 0:
        return propose_parting(grid, work, domains[dearest], domains[dearest].cheapest, common[dearest])

    wanted = broken_literal(grid, rules, domains, common, point)
    if wanted >= 0:
        literal = rules.literals[wanted]
        return propose_parting(grid, work, domains[literal.variable], point[literal.variable], literal)

    outcome = ANSWER
    for number in range(span.first_sum, span.stop_sum):
        margin = stack.settled[frame, number]
        for table in stack.order[: stack.n_open[frame]]:
            margin += tableau.leaves[work.picks[table].leaf].value * (tableau.tables[table].sum == number)
        if sums[number].exact and margin <= sums[number].band:
            held = replay(tableau, sums[number], work, span, stack.live[frame], number, -1.0)
            if held != HOLDS and outcome != REJECTED:
                outcome = DOUBTFUL if held == IN_DOUBT else REJECTED
    if outcome != ANSWER:  # rounding rules out this combination of leaves, and nothing more
        for number in range(len(domains)):
            if not within(domains[number], common[number]):
                outside = _slot_outside(domains[number], common[number], grid.variables[number])
                return propose_parting(grid, work, domains[number], outside, common[number])
    return outcome


@inline
def _slot_outside(domain: Record, region: Record, own: Record) -> int:
    """Return a slot of a domain that a smaller region lacks."""
    flag = next_flag(domain, domain, 0)
    while flag >= 0:
        if not has_flag(region, flag):
            return own.n_interval + flag
        flag = next_flag(domain, domain, flag + 1)
    return domain.high if has_slot(region, domain.low, own.n_interval) else domain.low

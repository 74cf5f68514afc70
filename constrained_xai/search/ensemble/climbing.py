"""Local search: from a point, make the best change of one variable until the sums hold.

It proves nothing, but finds most points in a few steps where branching would take hundreds. The leaves that
miss the point on exactly one variable give the exact effect of every single change at once.
"""

from __future__ import annotations

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from constrained_xai.jit import inline, step
from constrained_xai.search.ensemble.domains import cheapest_slot, count_misses, next_leaf
from constrained_xai.search.ensemble.propagation import broken_literal, hull_of
from constrained_xai.search.ensemble.regions import ONE, Grid, has_slot, intersect
from constrained_xai.search.ensemble.state import Rules, Span, Work
from constrained_xai.search.ensemble.tableau import Tableau

REACHED, STUCK, NO_SINGLE_MOVE = 0, 1, 2  # the last: not even within rounding does one change suffice
MAX_MOVES = 64
REPAIRS = 4  # of broken clauses at the start


@step
def survey(grid: Grid, tableau: Tableau, sums: np.ndarray, work: Work, span: Span) -> None:
    """Leave each sum's margin at ``work.point`` in ``work.margin``, and each slot's effect on it in ``work.effect``."""
    point, root = work.point, work.root
    count_misses(grid, tableau, work, span, work.movable, point, work.root_live, np.int64(1))
    hit, near = work.misses[0], work.misses[1]
    for number in range(span.first_sum, span.stop_sum):
        work.margin[number], effect = sums[number].constant, work.effect[number - span.first_sum]
        for variable in range(len(root)):
            own, domain = grid.variables[variable], root[variable]
            if work.movable[variable]:
                effect[own.first + domain.low : own.first + max(domain.low, domain.high + 1)] = 0
                effect[own.first + own.n_interval : own.first + own.size] = 0
    for table in tableau.tables[span.first_table : span.stop_table]:
        value, effect = (
            tableau.leaves[next_leaf(hit, span, table, -1)].value,
            work.effect[table.sum - span.first_sum],
        )
        work.margin[table.sum] += value
        for word in range(table.first_word, table.stop_word):
            bits = near[word - span.first_word] & ~hit[word - span.first_word]
            while bits:
                leaf = tableau.leaves[table.leaf_zero + 64 * word + np.int64(trailing_zeros(bits))]
                bits &= bits - ONE
                index = np.int64(leaf.first)
                region = tableau.regions[index]
                while has_slot(region, point[region.variable], grid.variables[region.variable].n_interval):
                    index += 1
                    region = tableau.regions[index]
                _add_effect(
                    effect,
                    grid.variables[region.variable],
                    root[region.variable],
                    region,
                    point[region.variable],
                    leaf.value - value,
                )
    for number in range(span.stop_sum - span.first_sum):
        for variable in range(len(root)):
            if work.movable[variable]:
                own = grid.variables[variable]
                effect = work.effect[number][own.first :]
                for slot in range(root[variable].low, root[variable].high):
                    effect[slot + 1] += effect[slot]
                if point[variable] >= own.n_interval:
                    for_all = effect[point[variable]]
                    for slot in range(own.n_interval, own.size):
                        effect[slot] += for_all
                    effect[point[variable]] = 0


@inline
def _add_effect(
    effect: np.ndarray, own: np.record, domain: np.record, region: np.record, start: int, change: float
) -> None:
    """On the interval, note only where the change begins and ends.

    A change for nearly all loose slots is noted once, at the start's own, with its exceptions.
    """
    low, high = max(region.low, domain.low), min(region.high, domain.high)
    if low <= high:
        effect[own.first + low] += change
        if high < domain.high:
            effect[own.first + high + 1] -= change
    loose = effect[own.first + own.n_interval :]
    several = start >= own.n_interval and region.flags[0] & (region.flags[0] - ONE) != 0
    for word in range(len(region.flags)):
        flags = domain.flags[word] & (~region.flags[word] if several else region.flags[word])
        while flags:
            loose[64 * word + np.int64(trailing_zeros(flags))] += -change if several else change
            flags &= flags - ONE
    if several:  # the start is among the exceptions
        effect[own.first + start] += 2 * change


@inline
def shortfall(sums: np.ndarray, work: Work, span: Span, flat: int, side: float) -> tuple[float, float]:
    """After a move to a flat slot (-1 for none), return how much the sums lack, and their least margin.

    A sum must clear its rounding band on the given side: 1 to hold for certain, -1 to have a chance.
    """
    lacking, least = 0.0, np.inf
    for number in range(span.first_sum, span.stop_sum):
        margin = work.margin[number] - side * 2 * sums[number].band
        if flat >= 0:
            margin += work.effect[number - span.first_sum, flat]
        lacking, least = lacking - min(margin, 0.0), min(least, margin)
    return lacking, least


@step
def _keep_clauses(grid: Grid, rules: Rules, work: Work) -> None:
    """Leave in ``work.common`` where each variable may move, as far as single clauses tell."""
    for variable in range(len(work.root)):
        work.common[variable] = work.root[variable]
    for clause in range(len(rules.start) - 1):
        literals, only, count = rules.literals[rules.start[clause] : rules.start[clause + 1]], 0, 0
        for literal in literals:
            if has_slot(literal, work.point[literal.variable], grid.variables[literal.variable].n_interval):
                only, count = np.int64(literal.variable), count + 1
        if count == 1 and work.movable[only]:
            hull_of(grid, literals, work.root[only], work.trial[0])
            intersect(work.common[only], work.trial[0])


@step
def _best_move(
    grid: Grid, sums: np.ndarray, work: Work, span: Span, budget: float, lacking: float
) -> tuple[int, float, bool]:
    """Return the flat slot to move to (or -1), its extra price, and whether any move has a chance to suffice.

    A move that suffices comes first, the cheapest of them; else the one that gains most for its price.
    """
    worst, slots = span.first_sum, work.slots
    for number in range(span.first_sum, span.stop_sum):
        if work.margin[number] + 2 * sums[number].band < work.margin[worst] + 2 * sums[worst].band:
            worst = number
    chance, helps = (
        shortfall(sums, work, span, np.int64(-1), -1.0)[0] == 0,
        work.effect[worst - span.first_sum],
    )
    best, best_extra, best_rank = -1, 0.0, (0.0, 0.0, 0.0)
    for variable in range(len(work.point)):
        if not work.movable[variable]:
            continue
        own, allowed = grid.variables[variable], work.common[variable]
        paid = slots[own.first + work.point[variable]].price
        for low, stop in (
            (np.int64(allowed.low), allowed.high + 1),
            (np.int64(own.n_interval), own.size + 0),
        ):
            for flat in range(own.first + low, own.first + stop):
                if helps[flat] <= 0 if lacking else slots[flat].price >= paid:
                    continue
                extra = slots[flat].price - paid
                if (
                    extra > budget
                    or extra == np.inf
                    or not has_slot(allowed, flat - own.first, own.n_interval)
                ):
                    continue
                left, least = shortfall(sums, work, span, flat, 1.0)
                chance = chance or shortfall(sums, work, span, flat, -1.0)[0] == 0
                rank = (
                    (1.0, -extra, least) if left == 0 else (0.0, (lacking - left) / max(extra, 1e-100), 0.0)
                )
                if rank > best_rank and left <= lacking * (1 - 1e-9):
                    best, best_extra, best_rank = flat, extra, rank
    return best, best_extra, chance


@step
def climb(
    grid: Grid,
    tableau: Tableau,
    sums: np.ndarray,
    rules: Rules,
    work: Work,
    span: Span,
    budget: float,
    single: bool,
    thrifty: bool,
) -> int:
    """Move ``work.point``, which is in the box, toward the goal, within the budget and the clauses.

    ``single`` says that no more than one variable can move at all. A ``thrifty`` search goes on
    to lower the price once the sums hold.
    """
    point, slots, repaired = work.point, work.slots, False
    for _ in range(REPAIRS):
        index = broken_literal(grid, rules, work.root, work.root, point)
        if index < 0:
            break
        variable, repaired = rules.literals[index].variable, True
        work.trial[0] = work.root[variable]
        intersect(work.trial[0], rules.literals[index])
        slot = cheapest_slot(grid, slots, work.trial[0], np.int64(work.near[variable]))
        point[variable] = slot if slot >= 0 else point[variable]
    for variable in range(len(point)):
        budget -= slots[grid.variables[variable].first + point[variable]].price

    if budget < 0 or broken_literal(grid, rules, work.root, work.root, point) != -1:
        return STUCK
    reached = span.first_sum == span.stop_sum
    for moves in range(0 if reached else MAX_MOVES):
        survey(grid, tableau, sums, work, span)
        lacking = shortfall(sums, work, span, np.int64(-1), 1.0)[0]
        reached = lacking == 0
        if reached and not thrifty:
            break
        _keep_clauses(grid, rules, work)
        flat, extra, chance = _best_move(grid, sums, work, span, budget, lacking)
        if single and not (chance or moves or repaired):
            return NO_SINGLE_MOVE
        if flat < 0:
            break
        variable = grid.owner[flat]
        before, point[variable] = point[variable], flat - grid.variables[variable].first
        if broken_literal(grid, rules, work.root, work.root, point) != -1:
            point[variable] = before
            break
        budget, reached = budget - extra, shortfall(sums, work, span, flat, 1.0)[0] == 0
        if reached and not thrifty:
            break
    return REACHED if reached else STUCK

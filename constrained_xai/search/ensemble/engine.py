"""Is there a possible point in a box whose sums of trees all reach their bounds, within a budget?

Depth-first branch and bound. At each node:

1. ``propagation`` enforces unit clauses, bounds each sum by its trees' best live leaves, and commits to the
   leaves that a sum cannot do without;
2. with costs, ``budget`` bounds what the remaining budget can gain;
3. ``witnesses`` accepts a point that the picked leaves share, if it is possible, affordable and survives rounding;
4. otherwise ``branching`` splits the domain of one variable.

Most points are found sooner by ``climbing``, which runs at the root and now and then after.
``tableau`` and ``regions`` hold the data, and ``state`` the stack.
"""

from __future__ import annotations

import numpy as np

from constrained_xai.jit import pointed_kernel, step
from constrained_xai.search.clock import out_of_time
from constrained_xai.search.ensemble.branching import branch, drop_stale, find_conflicts
from constrained_xai.search.ensemble.budget import (
    SHORT,
    affordable_moves,
    drop_dear_slots,
    drop_far_leaves,
    spare_budget,
    weigh_budget,
)
from constrained_xai.search.ensemble.climbing import NO_SINGLE_MOVE, REACHED, STUCK, climb
from constrained_xai.search.ensemble.digest import fill_digest
from constrained_xai.search.ensemble.domains import cheapest_slot
from constrained_xai.search.ensemble.propagation import (
    bound_sums,
    propagate_clauses,
    settle_tables,
)
from constrained_xai.search.ensemble.roots import load_box, open_root, span_of
from constrained_xai.search.ensemble.state import (
    CLOSED,
    NARROWED,
    SPARE_FRAMES,
    STABLE,
    Engine,
    Span,
)
from constrained_xai.search.ensemble.tableau import Tableau
from constrained_xai.search.ensemble.witnesses import ANSWER, DOUBTFUL, REJECTED, check_point

NONE, FOUND, UNKNOWN = 0, 1, 2

CLIMB_EVERY = 64  # nodes; a local search costs about as much as five
DIGEST_AFTER = 3  # nodes, so that easy requests do not pay for one
COST_TOLERANCE = 1e-12  # relative; sums of the same costs in another order differ by less


@step
def _climb_from(
    engine: Engine, tableau: Tableau, span: Span, frame: int, budget: float, priced: bool, thrifty: bool
) -> int:
    """Start a local search at the frame's point that is nearest to the preferred one."""
    grid, work, domains, n_movable = engine.grid, engine.work, engine.stack.domains[frame], 0
    if tableau.shift:  # it needs exact masks
        return STUCK
    single = False
    if priced and frame == 0:
        single = (
            affordable_moves(grid, work, domains, spare_budget(grid, engine.stack, work, frame, budget)) < 2
        )
    for variable in range(len(domains)):
        work.point[variable] = cheapest_slot(
            grid, work.slots, domains[variable], np.int64(work.near[variable])
        )
        n_movable += work.movable[variable]
        single = single and work.pinned[variable] == work.movable[variable]
    return climb(
        grid, tableau, engine.sums, engine.rules, work, span, budget, single or n_movable == 1, thrifty
    )


@step
def _visit(
    engine: Engine,
    tableau: Tableau,
    span: Span,
    frame: int,
    budget: float,
    priced: bool,
    thrifty: bool,
    age: int,
) -> tuple[int, int]:
    """Work on the top frame, the goal's node number ``age``. Return the new top, and what became of its point."""
    grid, sums, rules = engine.grid, engine.sums, engine.rules
    stack, work, spare = engine.stack, engine.work, np.inf
    if age % CLIMB_EVERY == 0:
        if age == 0 and not bound_sums(tableau, sums, stack, work, span, frame):
            return frame - 1, REJECTED
        climbed = _climb_from(engine, tableau, span, frame, budget, priced, thrifty)
        if climbed == REACHED:
            return frame, ANSWER
        if climbed == NO_SINGLE_MOVE and age == 0:
            return frame - 1, REJECTED
    outcome = STABLE
    if priced:
        spare = spare_budget(grid, stack, work, frame, budget)
        if spare < 0:
            return frame - 1, REJECTED
        drop_dear_slots(grid, tableau, stack, work, span, frame, spare)
    outcome = propagate_clauses(grid, tableau, rules, stack, work, span, frame)
    if outcome == STABLE and priced:
        drop_far_leaves(grid, tableau, stack, work, span, frame, spare)
    if outcome == STABLE and not bound_sums(tableau, sums, stack, work, span, frame):
        outcome = CLOSED
    if outcome == STABLE:
        outcome = settle_tables(grid, tableau, sums, stack, work, span, frame)
    if outcome == STABLE and priced:
        outcome = weigh_budget(grid, tableau, sums, stack, work, span, frame, min(spare, 1e300))
    if outcome in (CLOSED, NARROWED):
        return frame - (outcome == CLOSED), REJECTED
    if tableau.shift and outcome != SHORT and drop_stale(tableau, stack, work, span, frame):
        return frame, REJECTED
    count = 1 if outcome == SHORT else find_conflicts(grid, tableau, sums, stack, work, frame)
    if count == 0:
        count = check_point(grid, tableau, sums, rules, stack, work, span, frame, budget)
    if count > 0:
        return branch(grid, tableau, sums, stack, work, span, frame, count), REJECTED
    return frame - (count != ANSWER), count


@pointed_kernel
def search(
    engine: Engine,
    box: np.ndarray,
    near: np.ndarray,
    costs: np.ndarray,
    budget: float,
    step: float,
    nodes: int,
    point: np.ndarray,
) -> int:
    """See ``Oracle.find``."""
    grid, work, priced = engine.grid, engine.work, len(costs) > 0
    load_box(grid, work, box, near, costs)
    answer, doubted = NONE, False
    n_goals, start = len(engine.tableau.goals) - 1, engine.clock.state[0].starts
    first_goal = work.lucky[0] if work.lucky[1] == start else 0  # no row's answer may depend on another's
    for turn in range(n_goals):
        goal = (first_goal + turn) % n_goals
        tableau, span, age = engine.tableau, span_of(engine.tableau, goal), np.int64(0)
        effort = (span.n_words + len(near) + len(engine.rules.literals)) * (16 if priced else 1)
        frame = np.int64(
            0
            if open_root(grid, engine.tableau, engine.sums, engine.stack, work, span, np.bool_(True))
            else -1
        )
        while frame >= 0:
            if age == DIGEST_AFTER:
                n_words = fill_digest(grid, tableau, work, span, engine.digest)
                if n_words:  # start again on it
                    tableau, span = (
                        engine.digest,
                        Span(span[0], span[1], span[2], span[3], np.int64(0), n_words),
                    )
                    frame = np.int64(
                        0
                        if open_root(grid, tableau, engine.sums, engine.stack, work, span, np.bool_(False))
                        else -1
                    )
            nodes -= 1
            if (
                out_of_time(engine.clock, effort)
                or nodes < 0
                or frame + SPARE_FRAMES > len(engine.stack.n_open)
            ):
                return UNKNOWN
            frame, outcome = _visit(
                engine, tableau, span, frame, budget * (1 + COST_TOLERANCE), priced, step > 0, age
            )
            age, doubted = age + 1, doubted or outcome == DOUBTFUL
            if outcome == ANSWER:
                answer, cost, work.lucky[0], work.lucky[1] = FOUND, 0.0, goal, start
                for number in range(len(point)):
                    flat = grid.variables[number].first + work.point[number]
                    point[number] = grid.cell[flat]
                    cost += work.slots[flat].price
                budget = min(cost - step, cost * (1 - 4 * COST_TOLERANCE))
                if step == 0 or budget < 0:
                    return FOUND
    return UNKNOWN if doubted else answer

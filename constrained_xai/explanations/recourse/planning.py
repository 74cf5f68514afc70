"""What can I do? The cheapest allowed changes that reach another decision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from constrained_xai.errors import InputError
from constrained_xai.explanations.cheapest import FIRST_NODES, Cheapest
from constrained_xai.explanations.contrasts.changes import Change, mark_allowed_hits, ranges_around, spread
from constrained_xai.explanations.desk import Desk, count_changes, hold, lay_down
from constrained_xai.explanations.literals import Literals
from constrained_xai.explanations.recourse.moves import Moves
from constrained_xai.explanations.setting import Row, Session
from constrained_xai.explanations.status import Status
from constrained_xai.jit import lean_kernel
from constrained_xai.model.table import Table
from constrained_xai.search.oracle import Oracle, find_cheap, run
from constrained_xai.search.problem import Problem

RESOLUTION = 1e-9  # of the least weight: plans whose costs are closer than this count as equally cheap
MOST_STEPS = 1e12  # in the cost of one change, so that float64 still tells a sum from the next one
COARSER = 1e4  # the resolution, each time that a plan needs a dearer change than that


class Routes(NamedTuple):
    """Several plans for one row, cheapest first."""

    status: Status
    routes: tuple[Change, ...]

    @property
    def counterfactuals(self) -> tuple[np.ndarray, ...]:
        return tuple(point for route in self.routes for point in route.counterfactuals)


@dataclass(frozen=True)
class Planning:
    """The query, for one row at a time."""

    moves: Moves
    target: Any = None
    n: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.n, int | np.integer) or self.n < 1:
            raise InputError(f"n= is the number of plans a row, 1 or more; got {self.n!r}.")

    def read(self, table: Table) -> np.ndarray:
        return self.moves.read(table)

    def __call__(self, session: Session, row: Row) -> Change | Routes:
        routes, status = self._routes(session, row)
        if self.n == 1:
            return routes[0] if routes else Change(status)
        if routes and status != Status.PROVED:
            status = Status.PROVED if status == Status.IMPOSSIBLE else Status.PARTIAL
        return Routes(status, tuple(routes))

    def _routes(self, session: Session, row: Row) -> tuple[list[Change], Status]:
        """Return the plans, and how the last search ended."""
        setting, moves = session.setting, self.moves
        if (question := setting.wanted(row, self.target)) is None:
            return [Change(Status.PROVED, row.point, cost=0.0)], Status.PROVED
        desk, oracle, status = setting.desk(), session.oracle(question), Status.PROVED
        allowed, distances = moves.allowed(row.point, row.given), moves.distances(row.point, row.given)
        prices = _Prices(*_price(desk, row.point, allowed, distances, moves.weights, moves.by_distance))
        routes: list[Change] = []
        while len(routes) < self.n and status == Status.PROVED:
            if routes:  # leave alone at least one feature of each earlier plan
                literals = Literals.of(setting, row.point, "feature")
                others = literals.some_kept([literals.broken(route.counterfactuals[0]) for route in routes])
                oracle = session.oracle_for(Problem(setting.space, question, extra=(others,)))
            search = self._cheapest(oracle, desk, prices)
            point, status = search.point, search.status
            if point is not None:
                desk.point[:], desk.allowed[:] = point, allowed
                if not moves.by_distance:
                    run(_come_nearer, oracle, desk)
                cost, ranged = run(_look_around, session.oracle(question), desk)
                ranges = ranges_around(session, row, question, desk, ranged)
                stops = moves.stops(row.point, row.given)
                routes.append(Change(status, desk.point.copy(), ranges, float(cost), stops))
        return routes, status

    def _cheapest(self, oracle: Oracle, desk: Desk, prices: _Prices) -> Cheapest:
        """Every change costs at least two steps here, so that no plan holds a needless one."""
        box, costs, offsets = desk.possible, desk.costs, desk.offsets
        if prices.least == np.inf or (
            prices.whole and prices.most < MOST_STEPS and not self.moves.by_distance
        ):
            return Cheapest(box, desk.own, costs, offsets, lower=prices.least).solve(oracle)
        step, earlier = RESOLUTION * prices.least_weight, None
        while True:
            least, most = 2 * step, MOST_STEPS * step
            inside = least <= prices.least and prices.most <= most
            seen = costs if inside else np.where(costs > 0, costs.clip(least, most), 0)
            search = Cheapest(box, desk.own, seen, offsets, min(max(prices.least, least), most), step)
            if earlier is not None:
                search.offer(earlier)
            earlier = search.solve(oracle).point
            if inside or earlier is None or costs[offsets[:-1] + earlier].max() <= most:
                return search
            step *= COARSER


class _Prices(NamedTuple):
    """Of the changes that a row may make."""

    least: float
    most: float
    least_weight: float
    whole: bool


@lean_kernel
def _price(
    desk: Desk,
    own: np.ndarray,
    allowed: np.ndarray,
    distances: np.ndarray,
    weights: np.ndarray,
    by_distance: bool,
) -> tuple[float, float, float, bool]:
    """Put a row on the desk, with the box to search and its costs. Return the fields of ``_Prices``."""
    least, most, least_weight, whole = np.inf, 0.0, np.inf, True
    lay_down(desk, own)
    for variable in range(len(own)):
        for cell in range(desk.offsets[variable], desk.offsets[variable + 1]):
            desk.possible[cell] = allowed[cell] and distances[cell] < np.inf
            moves = desk.possible[cell] and cell != desk.offsets[variable] + own[variable]
            desk.distances[cell] = distances[cell] if moves else 0.0
            cost = desk.costs[cell] = desk.distances[cell] if by_distance else weights[cell] * moves
            if cost > 0:
                least, most = min(least, cost), max(most, cost)
                least_weight = min(least_weight, weights[cell])
                whole &= cost == np.floor(cost)
    return least, most, least_weight, whole


@lean_kernel
def _come_nearer(oracle: Oracle, desk: Desk) -> None:
    """Among plans that change the same features, look a little for a closer one."""
    box, total = desk.ranges, 0.0
    hold(desk, box)
    for feature in range(desk.n_features):
        total += desk.distances[desk.offsets[feature] + desk.point[feature]]
        if desk.point[feature] != desk.own[feature]:
            for cell in range(desk.offsets[feature], desk.offsets[feature + 1]):
                box[cell] = desk.possible[cell]
    step = total * RESOLUTION
    find_cheap(oracle, box, desk.own, desk.point, desk.distances, total - step, step, FIRST_NODES)


@lean_kernel
def _look_around(oracle: Oracle, desk: Desk) -> tuple[float, bool]:
    """Allow only the side of the row that the plan moves to. Return its cost, and whether its ranges are known."""
    cost, changed = 0.0, 0
    for feature in range(desk.n_features):
        first, own, n_ordered = desk.offsets[feature], desk.own[feature], desk.n_ordered[feature]
        if desk.point[feature] != own:
            cost, changed = cost + desk.costs[first + desk.point[feature]], feature
            if own < n_ordered:
                upward = desk.point[feature] > own
                desk.allowed[first + (0 if upward else own) : first + (own if upward else n_ordered)] = False
    ranged = count_changes(desk) == 1 and mark_allowed_hits(oracle, desk, changed)
    if ranged:
        spread(desk, changed)
    return cost, ranged

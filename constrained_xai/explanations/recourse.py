"""What can I do? The cheapest allowed changes that reach another decision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from constrained_xai.errors import InputError
from constrained_xai.explanations.cheapest import FIRST_NODES, Cheapest
from constrained_xai.explanations.contrastive import ranges_around
from constrained_xai.explanations.literals import Literals
from constrained_xai.explanations.moves import Moves
from constrained_xai.explanations.setting import Row, Session
from constrained_xai.explanations.status import Status
from constrained_xai.model.table import Table
from constrained_xai.search.goals import Question
from constrained_xai.search.oracle import Oracle, find_cheap
from constrained_xai.search.problem import Problem

RESOLUTION = 1e-9  # of the least weight: plans whose costs are closer than this count as equally cheap
MOST_STEPS = 1e12  # in the cost of one change, so that float64 still tells a sum from the next one
COARSER = 1e4  # the resolution, each time that a plan needs a dearer change than that


class Route(NamedTuple):
    """A plan, in cells. It has the fields of ``Change``."""

    status: Status
    point: np.ndarray | None = None
    ranges: np.ndarray | None = None
    cost: float | None = None
    stops: dict[int, tuple[float, float]] | None = None  # the values in reach, where a cell goes beyond them

    @property
    def counterfactuals(self) -> tuple[np.ndarray, ...]:
        return () if self.point is None else (self.point,)


class Routes(NamedTuple):
    """Several plans for one row, cheapest first."""

    status: Status
    routes: tuple[Route, ...]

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

    def __call__(self, session: Session, row: Row) -> Route | Routes:
        routes, status = self._routes(session, row)
        if self.n == 1:
            return routes[0] if routes else Route(status)
        if routes and status != Status.PROVED:
            status = Status.PROVED if status == Status.IMPOSSIBLE else Status.PARTIAL
        return Routes(status, tuple(routes))

    def _routes(self, session: Session, row: Row) -> tuple[list[Route], Status]:
        """Return the plans, and how the last search ended."""
        setting, moves = session.setting, self.moves
        if (question := setting.wanted(row, self.target)) is None:
            return [Route(Status.PROVED, row.point, cost=0.0)], Status.PROVED
        literals = Literals.of(setting, row.point, "feature")
        allowed, distances = moves.allowed(row.point, row.given), moves.distances(row.point, row.given)
        box = allowed & (distances < np.inf)
        distances[~box] = 0
        costs = distances if moves.by_distance else literals.costs() * moves.weights
        oracle, status = session.oracle(question), Status.PROVED
        points: list[np.ndarray] = []
        while len(points) < self.n and status == Status.PROVED:
            if points:  # leave alone at least one feature of each earlier plan
                others = literals.some_kept([literals.broken(point) for point in points])
                oracle = session.oracle_for(Problem(setting.space, question, extra=(others,)))
            search = self._cheapest(oracle, box, row.point, costs)
            point, status = search.point, search.status
            if point is not None:
                within = literals.box(box, ~literals.broken(point))
                points.append(
                    point if moves.by_distance else self._nearer(oracle, within, row, point, distances)
                )
        routes = [self._route(session, row, question, point, allowed, costs) for point in points]
        if status == Status.PARTIAL:
            routes[-1] = routes[-1]._replace(status=status)
        return routes, status

    def _cheapest(self, oracle: Oracle, box: np.ndarray, near: np.ndarray, costs: np.ndarray) -> Cheapest:
        """Every change costs at least two steps here, so that no plan holds a needless one."""
        offsets, weights = self.moves.setting.space.offsets, self.moves.weights
        moving = box & (costs > 0)
        if not moving.any():
            return Cheapest(box, near, costs, offsets, lower=np.inf)
        if (
            not self.moves.by_distance
            and (costs[moving] == np.round(costs[moving])).all()
            and costs.max() < MOST_STEPS
        ):
            return Cheapest(box, near, costs, offsets, lower=costs[moving].min()).solve(oracle)
        step, earlier = RESOLUTION * weights[moving].min(), None
        while True:
            seen = np.where(moving, costs.clip(2 * step, MOST_STEPS * step), 0)
            search = Cheapest(box, near, seen, offsets, seen[moving].min(), step)
            if earlier is not None:
                search.offer(earlier)
            earlier = search.solve(oracle).point
            if earlier is None or costs[offsets[:-1] + earlier].max() <= MOST_STEPS * step:
                return search
            step *= COARSER

    def _nearer(
        self, oracle: Oracle, box: np.ndarray, row: Row, point: np.ndarray, distances: np.ndarray
    ) -> np.ndarray:
        """Among plans that change the same features, look a little for a closer one."""
        nearer, total = point.copy(), distances[self.moves.setting.space.offsets[:-1] + point].sum()
        step = total * RESOLUTION
        find_cheap(oracle, box, row.point, nearer, distances, total - step, step=step, nodes=FIRST_NODES)
        return nearer

    def _route(
        self,
        session: Session,
        row: Row,
        question: Question,
        point: np.ndarray,
        allowed: np.ndarray,
        costs: np.ndarray,
    ) -> Route:
        space, allowed = session.setting.space, allowed.copy()
        for feature in np.flatnonzero((point != row.point) & (row.point < space.n_ordered)).tolist():
            # A range stays on the side of the row that the plan moves to.
            own, ordered = (
                row.point[feature],
                allowed[session.setting.cells(feature)][: space.n_ordered[feature]],
            )
            ordered[slice(own) if point[feature] > own else slice(own, None)] = False
        ranges, cost = (
            ranges_around(session, row, question, point, allowed),
            costs[space.offsets[:-1] + point].sum(),
        )
        return Route(Status.PROVED, point, ranges, float(cost), self.moves.stops(row.point, row.given))

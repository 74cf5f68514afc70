"""Why not? The fewest literals, or a subset-minimal set of them, that must break to reach another decision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from constrained_xai.explanations.cheapest import FIRST_NODES, Cheapest
from constrained_xai.explanations.literals import Level, Literals, check_level
from constrained_xai.explanations.setting import Row, Session, Setting
from constrained_xai.explanations.status import Status
from constrained_xai.explanations.widening import WIDENING_NODES, widen
from constrained_xai.search.goals import ANYTHING, Question, breaking
from constrained_xai.search.oracle import FOUND, NONE, UNKNOWN, Oracle, find, find_cheap

APPROACH_NODES = 200  # for moving a contrast's values toward the row's own, which proves nothing


class Change(NamedTuple):
    """A contrast, in cells."""

    status: Status
    point: np.ndarray | None = None
    ranges: np.ndarray | None = None  # a box around the point that is all decided alike, as packed bits
    cost: float | None = None

    @property
    def counterfactuals(self) -> tuple[np.ndarray, ...]:
        return () if self.point is None else (self.point,)


@dataclass(frozen=True)
class Contrasting:
    """The query, for one row at a time."""

    minimum: bool = True
    level: Level = "feature"
    target: Any = None

    def __post_init__(self) -> None:
        check_level(self.level)

    def __call__(self, session: Session, row: Row) -> Change:
        setting = session.setting
        if (question := setting.wanted(row, self.target)) is None:
            return Change(Status.PROVED, row.point, cost=0)
        oracle, literals = session.oracle(question), Literals.of(setting, row.point, self.level)
        possible = setting.space.possible(row.point)
        search = Cheapest(possible, row.point, literals.costs(), setting.space.offsets, lower=1)
        if self.minimum:
            search.solve(oracle)
        else:
            search.solve_loosely(oracle)
        point, status = search.point, search.status
        if point is None:
            return Change(status)
        if status != Status.PROVED:
            point, minimal = shrink_contrast(oracle, literals, possible, point)
            status = Status.PROVED if minimal and not self.minimum else status
        point = self._without_blanks(oracle, setting, literals, possible, point)
        return describe_change(session, row, question, literals, point)._replace(status=status)

    def _without_blanks(
        self, oracle: Oracle, setting: Setting, literals: Literals, possible: np.ndarray, point: np.ndarray
    ) -> np.ndarray:
        """Replace a contrast that asks for a missing or unseen value by an equally small one that does not."""
        ordinary = setting.ordinary(literals.point)
        if ordinary[literals.offsets[:-1] + point].all():
            return point
        other, broken = np.empty_like(point), literals.broken(point)
        if find_cheap(oracle, ordinary, literals.point, other, literals.costs(), broken.sum()) != FOUND:
            return point
        if not self.minimum:
            other, minimal = shrink_contrast(oracle, literals, possible, other)
            if not minimal or not ordinary[literals.offsets[:-1] + other].all():
                return point
        return other


def shrink_contrast(
    oracle: Oracle, literals: Literals, possible: np.ndarray, point: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Restore literals one by one while the goal stays in reach. Return the point, and whether it is minimal.

    This is Algorithm 1 of Audemard et al. (2023), started from any contrastive point.
    """
    kept, minimal, other = ~literals.broken(point), True, np.empty_like(point)
    for index in np.flatnonzero(~kept):
        if kept[index]:
            continue
        kept[index] = True
        outcome = find(oracle, literals.box(possible, kept), literals.point, other)
        if outcome == FOUND:
            point = other.copy()
        kept = ~literals.broken(point)
        minimal &= outcome != UNKNOWN
    return point, minimal


def describe_change(
    session: Session,
    row: Row,
    question: Question,
    literals: Literals,
    point: np.ndarray,
    within: np.ndarray | bool = True,
) -> Change:
    """Move a minimal contrast's values as near to the row's as they go, and find the ranges around them."""
    setting, broken = session.setting, literals.broken(point)
    if literals.by_condition:  # the broken conditions say it all
        return Change(Status.PROVED, point, cost=int(broken.sum()))
    allowed = setting.ordinary(row.point) & within
    allowed[setting.space.offsets[:-1] + point] = True
    point = _approach(session.oracle(question), setting, literals.box(allowed, ~broken), row.point, point)
    return Change(
        Status.PROVED, point, ranges_around(session, row, point, allowed), int(literals.broken(point).sum())
    )


def ranges_around(session: Session, row: Row, point: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Widen the changed features of a point within the allowed cells, keeping its decision."""
    setting = session.setting
    own = Literals.of(setting, point, "feature")
    changed = np.flatnonzero(own.broken(row.point))
    box, allowed = own.costs() == 0, allowed.copy()
    allowed[setting.space.offsets[changed] + row.point[changed]] = False
    rivals = session.oracle(breaking(setting.reached(row, point)))
    widen(rivals, setting, changed, point, allowed, box, WIDENING_NODES)
    if setting.ruled[changed].any():
        _drop_impossible(session.oracle(ANYTHING), setting, changed[setting.ruled[changed]], point, box)
    return np.packbits(box)


def _approach(
    oracle: Oracle, setting: Setting, box: np.ndarray, own: np.ndarray, point: np.ndarray
) -> np.ndarray:
    """Return the point of the box that meets the goal in the fewest steps, as shares of each feature's cells."""
    costs, total = np.zeros(len(box)), 0.0
    for feature in np.flatnonzero(point != own).tolist():
        n_ordered, first = setting.space.n_ordered[feature], setting.space.offsets[feature]
        if max(own[feature], point[feature]) < n_ordered:
            costs[first : setting.space.offsets[feature + 1]] = 1
            costs[first : first + n_ordered] = np.abs(np.arange(n_ordered) - own[feature]) / n_ordered
            total += costs[first + point[feature]]
    nearer = point.copy()
    if total:
        find_cheap(oracle, box, own, nearer, costs, total - 1e-9, step=1e-9, nodes=APPROACH_NODES)
    return nearer


def _drop_impossible(
    oracle: Oracle, setting: Setting, features: np.ndarray, point: np.ndarray, box: np.ndarray
) -> None:
    """Rules make some cells of a range safe only because no row can have them. Do not advise those."""
    scratch = np.empty_like(point)
    for feature in features:
        cells, own = box[setting.cells(feature)], point[feature]
        candidates, n_ordered = np.flatnonzero(cells), setting.space.n_ordered[feature]
        sides = candidates[candidates < own][::-1], candidates[candidates > own]
        reached = [own]
        for side in sides:
            stopped = False
            for cell in side:
                if cell >= n_ordered or not stopped:
                    cells[:] = np.arange(len(cells)) == cell
                    if find(oracle, box, point, scratch, FIRST_NODES) == NONE:
                        stopped = True
                    else:
                        reached.append(cell)
        cells[:] = np.isin(np.arange(len(cells)), reached)

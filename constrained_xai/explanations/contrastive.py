"""Why not? The fewest literals, or a subset-minimal set of them, that must break to reach another decision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from constrained_xai.explanations.cheapest import FIRST_NODES, Cheapest
from constrained_xai.explanations.literals import Level, Literals, check_level
from constrained_xai.explanations.setting import Row, Session, Setting
from constrained_xai.explanations.status import Status
from constrained_xai.explanations.widening import widen
from constrained_xai.jit import lean_kernel
from constrained_xai.search.goals import ANYTHING, Question, breaking
from constrained_xai.search.oracle import FOUND, NONE, UNKNOWN, Oracle, find, find_cheap, mark_hits, run

RANGE_NODES = 200  # for the ranges around a contrast, which are true however far they get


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
        search.solve(oracle, any_will_do=not self.minimum)
        point, status = search.point, search.status
        if point is None:
            return Change(status)
        if status is not Status.PROVED:
            point, minimal = shrink_contrast(oracle, literals, possible, point)
            status = Status.PROVED if minimal and not self.minimum else status
        if setting.blanks_possible:
            point = self._without_blanks(oracle, setting, literals, possible, point)
            blank = not setting.ordinary(row.point)[literals.offsets[:-1] + point].all()
            status = Status.PARTIAL if blank and not oracle.clock.remaining() else status
        change = describe_change(session, row, question, literals, point)
        return change if status is Status.PROVED else change._replace(status=status)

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
    if literals.by_condition:  # the broken conditions say it all
        return Change(Status.PROVED, point, cost=int(literals.broken(point).sum()))
    space, point = session.setting.space, point.copy()
    allowed = session.setting.ordinary(row.point)
    if within is not True:
        allowed &= within
    box, hits, other = np.empty_like(allowed), np.empty_like(allowed), np.empty_like(point)
    oracle = session.oracle(question)
    cost, ranged = run(_approach, oracle, literals, space.n_ordered, allowed, point, box, hits, other)
    if ranged and len(question) == 1:  # with several goals, the hits may belong to different classes
        return Change(Status.PROVED, point, np.packbits(box), cost)
    return Change(Status.PROVED, point, ranges_around(session, row, question, point, allowed), cost)


def ranges_around(
    session: Session, row: Row, question: Question, point: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """Widen the changed features of a point within the allowed cells, keeping its decision."""
    setting, offsets = session.setting, session.setting.space.offsets
    changed, box = (point != row.point)[: len(setting.names)].nonzero()[0], np.zeros(len(allowed), bool)
    _hold(offsets, len(setting.names), point, box)
    rivals = session.oracle(breaking(setting.reached(row, question, point)))
    widen(rivals, setting, changed, point, allowed, box, RANGE_NODES)
    if len(setting.space.clauses.rule):
        _drop_impossible(session.oracle(ANYTHING), setting, changed[setting.ruled[changed]], point, box)
    for feature in changed.tolist():  # under rules, a range can be safe right across the row's own cell
        box[offsets[feature] + row.point[feature]] = False
    return np.packbits(box)


@lean_kernel
def _hold(offsets: np.ndarray, n_features: int, point: np.ndarray, box: np.ndarray) -> None:
    """Make a box of a point's features, with the auxiliaries free."""
    box[: offsets[n_features]] = False
    box[offsets[n_features] :] = True
    for feature in range(n_features):
        box[offsets[feature] + point[feature]] = True


@lean_kernel
def _approach(
    oracle: Oracle,
    literals: Literals,
    n_ordered: np.ndarray,
    allowed: np.ndarray,
    point: np.ndarray,
    box: np.ndarray,
    hits: np.ndarray,
    other: np.ndarray,
) -> tuple[int, bool]:
    """Move each changed feature in turn to the nearest cell that meets the goal.

    Return how many are changed, and whether ``box`` is their range, as it is when one has all its hits known.
    """
    offsets, n_features, n_changed = literals.offsets, len(literals.sets.variable), 0
    for feature in range(n_features):
        n_changed += point[feature] != literals.point[feature]
    for feature in range(n_features):
        first, own, stop = offsets[feature], literals.point[feature], offsets[feature + 1]
        n_near = n_ordered[feature] if max(own, point[feature]) < n_ordered[feature] else 0
        if point[feature] == own or (n_changed > 1 and not n_near):
            continue
        hits[first:stop], outcome = False, FOUND
        while outcome == FOUND:
            complete = mark_hits(oracle, point, feature, hits[first:stop])
            for cell in range(stop - first):
                hits[first + cell] &= allowed[first + cell] and cell != own
                if cell < n_near and hits[first + cell] and abs(cell - own) < abs(point[feature] - own):
                    point[feature] = cell
            _hold(offsets, n_features, point, box)
            if complete and n_changed == 1:
                _spread(hits[first:stop], point[feature], n_ordered[feature], box[first:stop])
                return n_changed, True
            for cell in range(stop - first):
                nearer = cell < n_near and 0 < abs(cell - own) < abs(point[feature] - own)
                box[first + cell] = nearer and allowed[first + cell]
            outcome = (
                NONE if complete or not n_near else find(oracle, box, literals.point, other, RANGE_NODES)
            )
            for variable in range(len(point) if outcome == FOUND else 0):
                point[variable] = other[variable]
    return n_changed, False


@lean_kernel
def _spread(hits: np.ndarray, start: int, n_ordered: int, cells: np.ndarray) -> None:
    """Add the run of hits around a cell, and the hits that have no order."""
    for direction in (1, -1):
        cell = start + direction
        while start < n_ordered and 0 <= cell < n_ordered and hits[cell]:
            cells[cell], cell = True, cell + direction
    for cell in range(n_ordered, len(cells)):
        cells[cell] |= hits[cell]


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
                    cells[:] = False
                    cells[cell] = True
                    if find(oracle, box, point, scratch, FIRST_NODES) == NONE:
                        stopped = True
                    else:
                        reached.append(cell)
        cells[:] = False
        cells[reached] = True

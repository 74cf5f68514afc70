"""Reasons of least size: the smallest sets of literals that meet every contrast.

One search for hitting sets runs from start to end. Each candidate that it reaches is put to the oracle, which
either proves it sufficient or gives a rival point. That shrinks to a contrast, which the search learns.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from constrained_xai.explanations.abductive import Sufficient, deletion_order, shrink_reason
from constrained_xai.explanations.hitting import (
    CANDIDATE,
    EXHAUSTED,
    Hitting,
    add_set,
    next_candidate,
    read_candidate,
)
from constrained_xai.explanations.literals import Literals, _broken, _tally, count_literal
from constrained_xai.explanations.setting import Row, Session
from constrained_xai.explanations.status import Status
from constrained_xai.jit import lean_kernel
from constrained_xai.search.goals import breaking
from constrained_xai.search.oracle import FOUND, NONE, UNKNOWN, Oracle, find, run

SHRINKING_NODES = 50
_FULL = 3
STATS = []


@dataclass(eq=False)
class LeastReasonSearch:
    """Finds the reasons of least size one by one. It pickles at any stage."""

    row: Row
    literals: Literals
    found: list[Sufficient] = field(default_factory=list)
    complete: bool = False
    _hitting: Hitting | None = None

    def advance(self, session: Session) -> bool:
        """Add to ``found``. False means that there is no more: either ``complete``, or out of time."""
        asker = _Asker(session, self.row, self.literals)
        if not self.found:
            if (reason := asker.least()).status == Status.PROVED:
                self.found.append(reason)
            return bool(self.found)
        if self._hitting is None:
            self._hitting = Hitting.over(np.ones(self.literals.size, bool), len(self.found[0].kept))
        while True:
            self._hitting, outcome, kept = asker.next_sufficient(self._hitting)
            if outcome != FOUND:
                self.complete = outcome == NONE
                return False
            if (reason := asker.shrunk(kept)).status != Status.PROVED:
                return False
            self._hitting.state["frame"] -= 1
            if set(reason.kept.tolist()) != set(self.found[0].kept.tolist()):
                self.found.append(reason)
                return True


def least_reason(session: Session, row: Row, literals: Literals) -> Sufficient:
    return _Asker(session, row, literals).least()


class _Asker:
    def __init__(self, session: Session, row: Row, literals: Literals) -> None:
        self.oracle, self.literals = session.oracle(breaking(row.stay)), literals
        self.possible = session.setting.space.possible(row.point)
        self.order = deletion_order(session.setting, literals)

    def shrunk(self, kept: np.ndarray) -> Sufficient:
        return shrink_reason(self.oracle, self.literals, self.possible, self.order[kept[self.order]])

    def least(self) -> Sufficient:
        everything = np.ones(self.literals.size, bool)
        best = self.shrunk(everything)
        hitting, outcome = Hitting.over(everything, 0), FOUND
        STATS.clear()
        while outcome == FOUND and best.status == Status.PROVED:
            hitting.state["most"] = len(best.kept) - 1
            STATS.append((len(best.kept), int(hitting.state["n_sets"][0])))
            hitting, outcome, kept = self.next_sufficient(hitting)
            if outcome == FOUND:
                best = self.shrunk(kept)
        STATS.append(hitting)
        return best if outcome == NONE else best._replace(status=Status.PARTIAL)

    def next_sufficient(self, hitting: Hitting) -> tuple[Hitting, int, np.ndarray]:
        literals, outcome = self.literals, _FULL
        flags, points = np.empty((3, literals.size), bool), np.empty((1, len(literals.point)), np.int32)
        scratch = np.zeros(len(self.possible)), np.empty_like(self.possible), points[0]
        while outcome == _FULL:
            hitting = hitting.with_room()
            outcome = run(
                _check_candidates,
                self.oracle,
                literals,
                self.possible,
                self.order,
                hitting,
                *flags,
                *scratch,
                SHRINKING_NODES,
            )
        return hitting, outcome, flags[0]


@lean_kernel
def _fill_box(
    literals: Literals, possible: np.ndarray, kept: np.ndarray, barred: np.ndarray, box: np.ndarray
) -> None:
    for cell in range(len(box)):
        barred[cell] = 0
    _tally(literals, kept, barred)
    for cell in range(len(box)):
        box[cell] = possible[cell] and barred[cell] == 0


@lean_kernel
def _check_candidates(
    oracle, literals, possible, order, hitting, kept, opened, broken, barred, box, point, nodes
) -> int:
    while True:
        outcome = next_candidate(hitting, oracle.clock)
        if outcome != CANDIDATE:
            return NONE if outcome == EXHAUSTED else UNKNOWN
        read_candidate(hitting, kept, opened)
        _fill_box(literals, possible, kept, barred, box)
        outcome = find(oracle, box, literals.point, point)
        if outcome != FOUND:
            return FOUND if outcome == NONE else UNKNOWN
        _broken(literals, point, broken)
        for index in range(len(kept)):
            kept[index] = not broken[index]
        for first in (True, False):
            for index in order:
                if not kept[index] and opened[index] == first:
                    kept[index] = True
                    _fill_box(literals, possible, kept, barred, box)
                    if find(oracle, box, literals.point, point, nodes) == FOUND:
                        _broken(literals, point, broken)
                        for other in range(len(kept)):
                            kept[other] = not broken[other]
                    else:
                        kept[index] = False
        if not add_set(hitting, kept):
            return _FULL

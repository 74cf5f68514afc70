"""All subset-minimal contrasts of a row, smallest first.

The cheapest point that does not repeat a known contrast is itself minimal, so each one found becomes a
clause for the next search. An oracle that can list its contrasts outright is asked to.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from constrained_xai.explanations.cheapest import FIRST_NODES, Cheapest
from constrained_xai.explanations.contrastive import Change, describe_change
from constrained_xai.explanations.literals import Literals
from constrained_xai.explanations.setting import Row, Session
from constrained_xai.search.goals import Question
from constrained_xai.search.oracle import FOUND, find
from constrained_xai.search.problem import Problem
from constrained_xai.theory.clauses import Clauses


@dataclass(eq=False)
class ContrastSearch:
    """Finds a point for each contrast that is minimal among the points that keep ``box`` and ``extra``.

    It holds no oracle, so it pickles at any stage.
    """

    question: Question
    literals: Literals
    box: np.ndarray
    extra: tuple[Clauses, ...] = ()
    n_auxiliary: int = 0
    most: int | None = None  # literals in a contrast
    minimum: bool = False  # only those of least size
    found: list[np.ndarray] = field(default_factory=list)
    complete: bool = False

    def advance(self, session: Session) -> bool:
        """Add to ``found``. False means that there is no more: either ``complete``, or out of time."""
        if self.complete:
            return False
        if not self.found and (points := self._listed(session)) is not None:
            self.found, self.complete = self._sifted(points), True
            return bool(self.found)
        size = self._size(self.found[-1]) if self.found else 0
        extra = (*self.extra, self.blocking()) if self.found else self.extra
        problem = Problem(session.setting.space, self.question, extra=extra, n_auxiliary=self.n_auxiliary)
        most = size if self.minimum and self.found else np.inf if self.most is None else self.most
        search = Cheapest(
            problem.extend_box(self.box),
            problem.extend_point(self.literals.point),
            problem.extend_box(self.literals.costs(), 0.0),
            problem.offsets,
            lower=size,
            cost=most + 1,
        ).solve(session.oracle_for(problem))
        if search.done and search.point is not None:
            self.found.append(search.point[: len(self.literals.point)])
            self.complete = not self._size(search.point)  # all other sets contain the empty one
            return True
        self.complete = search.done
        return False

    def blocking(self) -> Clauses:
        """Return the clauses that say: each contrast found so far has a literal that is kept."""
        return self.literals.some_kept([self.literals.broken(point) for point in self.found])

    def _size(self, point: np.ndarray) -> int:
        return int(self.literals.broken(point).sum())

    def _listed(self, session: Session) -> np.ndarray | None:
        """Return points among which all minimal contrasts occur, where the oracle can list them."""
        if self.extra:
            return None
        lister = getattr(session.oracle(self.question), "list_contrasts", None)
        return None if lister is None else lister(self.box, self.literals)

    def _sifted(self, points: np.ndarray) -> list[np.ndarray]:
        """Keep one point for each minimal contrast that is wanted, smallest first."""
        sets = [int.from_bytes(np.packbits(self.literals.broken(point)).tobytes()) for point in points]
        kept: dict[int, np.ndarray] = {}
        most = np.inf if self.most is None else self.most
        for broken, point in sorted(zip(sets, points, strict=True), key=lambda pair: pair[0].bit_count()):
            if broken.bit_count() <= most and not any(other & broken == other for other in kept):
                kept[broken] = point
                most = broken.bit_count() if self.minimum else most
        return list(kept.values())


def describe(session: Session, row: Row, question: Question, literals: Literals, point: np.ndarray) -> Change:
    """Describe a minimal contrast, without missing or unseen values if the same changes work without."""
    ordinary = session.setting.ordinary(row.point)
    if not ordinary[literals.offsets[:-1] + point].all():
        box, other = literals.box(ordinary, ~literals.broken(point)), np.empty_like(point)
        if find(session.oracle(question), box, row.point, other, FIRST_NODES) == FOUND:
            point = other
    return describe_change(session, row, question, literals, point)

"""All subset-minimal contrasts of a row, smallest first.

The cheapest point that does not repeat a known contrast is itself minimal, so each one found becomes a
clause for the next search. A single tree's contrasts can often be listed outright.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from constrained_xai.explanations.cheapest import FIRST_NODES, Cheapest
from constrained_xai.explanations.contrastive import Change, describe_change
from constrained_xai.explanations.literals import Literals
from constrained_xai.explanations.setting import Row, Session
from constrained_xai.explanations.tree_contrasts import tree_candidates
from constrained_xai.jit import kernel
from constrained_xai.model.sets import contains
from constrained_xai.search.goals import Question
from constrained_xai.search.oracle import FOUND, EnsembleOracle, find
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
        if not self.found and self.list_outright(session):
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

    def list_outright(self, session: Session) -> bool:
        """Find them all at once, if the model is a tree for which that is quick. Return whether it did."""
        if self.extra:
            return False
        oracle, literals = session.oracle(self.question), self.literals
        if hasattr(oracle, "list_contrasts"):
            points = oracle.list_contrasts(self.box, literals)
        elif isinstance(oracle, EnsembleOracle):
            points = tree_candidates(session.setting.space, self.question, literals, self.box, session.clock)
        else:
            return False
        if points is None:
            return False
        sizes = literals.costs()[literals.offsets[:-1] + points].sum(axis=1)
        most = min(
            np.inf if self.most is None else self.most, sizes.min(initial=np.inf) if self.minimum else np.inf
        )
        points = points[np.argsort(sizes, kind="stable")[: np.count_nonzero(sizes <= most)]]
        self.found, self.complete = list(points[_minimal(literals, points)]), True
        return True


@kernel
def _minimal(literals: Literals, points: np.ndarray) -> np.ndarray:
    """Return a Boolean a point: do the literals that it breaks include those of no earlier point?"""
    sets, own, n_words = literals.sets, literals.point, len(literals.sets.variable) // 64 + 1
    minimal, broken, count = (
        np.empty(len(points), np.bool_),
        np.empty((len(points), 1 + n_words), np.int64),
        0,
    )
    for number in range(len(points)):
        bits, point = broken[count], points[number]
        for word in range(len(bits)):
            bits[word] = 0
        for index in range(len(sets.variable)):
            variable = sets.variable[index]
            if point[variable] != own[variable] and contains(sets, index, point[variable]) != contains(
                sets, index, own[variable]
            ):
                bits[0] |= 1 << (variable & 63)  # which settles most comparisons
                bits[1 + (index >> 6)] |= 1 << (index & 63)
        included = False
        for earlier in range(count):
            word = 0
            while word < len(bits) and not broken[earlier, word] & ~bits[word]:
                word += 1
            included |= word == len(bits)
        minimal[number] = not included
        count += not included
    return minimal


def describe(session: Session, row: Row, question: Question, literals: Literals, point: np.ndarray) -> Change:
    """Describe a minimal contrast, without missing or unseen values if the same changes work without."""
    ordinary = session.setting.ordinary(row.point)
    if not ordinary[literals.offsets[:-1] + point].all():
        box, other = literals.box(ordinary, ~literals.broken(point)), np.empty_like(point)
        if find(session.oracle(question), box, row.point, other, FIRST_NODES) == FOUND:
            point = other
    return describe_change(session, row, question, literals, point)

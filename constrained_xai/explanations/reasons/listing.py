"""All subset-minimal reasons of a row, and the features that occur in them.

The minimal reasons are the minimal sets of literals that meet every contrast (Ignatiev, Narodytska, Asher and
Marques-Silva, "From Contrastive to Abductive Explanations and Back Again", 2020). A SAT solver proposes a set
that meets the known contrasts and holds no known reason. It shrinks to a new reason, or shows a new contrast.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from constrained_xai.explanations.contrasts.contrastive import shrink_contrast
from constrained_xai.explanations.contrasts.listing import ContrastSearch
from constrained_xai.explanations.literals import Literals
from constrained_xai.explanations.reasons.ordering import deletion_order
from constrained_xai.explanations.reasons.shrinking import Sufficient, shrink_reason
from constrained_xai.explanations.responsibility import Blaming
from constrained_xai.explanations.setting import Row, Session
from constrained_xai.explanations.status import Status
from constrained_xai.search.clock import Clock
from constrained_xai.search.goals import breaking
from constrained_xai.search.oracle import FOUND, NONE, UNKNOWN, find

CONFLICTS_BETWEEN_LOOKS = 2_000  # of the SAT solver, between looks at the time


@dataclass(eq=False)
class ReasonSearch:
    """Finds the subset-minimal reasons one by one. It pickles at any stage."""

    row: Row
    literals: Literals
    found: list[Sufficient] = field(default_factory=list)
    complete: bool = False
    _clauses: list[list[int]] = field(default_factory=list)  # variable i + 1 says that literal i is kept
    _solver: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_solver": None}

    def advance(self, session: Session) -> bool:
        """Add to ``found``. False means that there is no more: either ``complete``, or out of time."""
        setting, literals = session.setting, self.literals
        oracle, possible = session.oracle(breaking(self.row.stay)), setting.space.possible(self.row.point)
        order, point = deletion_order(setting, self.row, literals), np.empty_like(self.row.point)
        while (kept := self._propose(session.clock)) is not None:
            outcome = find(oracle, literals.box(possible, kept), self.row.point, point)
            if outcome == UNKNOWN:
                break
            if outcome == FOUND:
                smaller, _ = shrink_contrast(oracle, literals, possible, point)
                self._add(np.flatnonzero(literals.broken(smaller)) + 1)
                continue
            reason = shrink_reason(oracle, literals, possible, order[kept[order]])
            if reason.status != Status.PROVED:
                break
            self._add(-reason.kept - 1)
            self.found.append(reason)
            return True
        return False

    def _propose(self, clock: Clock) -> np.ndarray | None:
        """Return a Boolean a literal: a set about which nothing is known yet."""
        if not self._clauses:  # so that the first reason is the one that a single query gives
            return np.ones(self.literals.size, bool)
        self.complete |= not self._clauses[-1]
        while not self.complete and clock.remaining():
            if self._solver is None:
                from pysat.solvers import Solver

                self._solver = Solver("minisat22", self._clauses)
            self._solver.conf_budget(CONFLICTS_BETWEEN_LOOKS)
            self._solver.set_phases(range(1, self.literals.size + 1))
            if satisfiable := self._solver.solve_limited():
                model = np.array(self._solver.get_model())
                return ~self.literals.chosen(-model[model < 0] - 1)
            self.complete = satisfiable is not None
        return None

    def _add(self, clause: np.ndarray) -> None:
        self._clauses.append(clause.tolist())
        if self._solver is not None:
            self._solver.add_clause(self._clauses[-1])


def in_every_reason(session: Session, row: Row) -> tuple[np.ndarray, bool]:
    """Return a Boolean a feature: is it a contrast alone? Also return whether all were decided."""
    setting, literals = session.setting, Literals.of(session.setting, row.point, "feature")
    oracle, possible = session.oracle(breaking(row.stay)), setting.space.possible(row.point)
    numbers, point = np.arange(literals.size), np.empty_like(row.point)
    outcomes = np.full(literals.size, NONE)
    for feature in np.flatnonzero(setting.usage):
        outcomes[feature] = find(oracle, literals.box(possible, numbers != feature), row.point, point)
    return outcomes == FOUND, UNKNOWN not in outcomes


def in_some_reason(session: Session, row: Row, literals: Literals) -> tuple[np.ndarray, bool]:
    """Return a Boolean a feature: is it in a minimal contrast? Also return whether all were decided."""
    setting = session.setting
    search = ContrastSearch(breaking(row.stay), literals, setting.space.possible(row.point))
    if not search.list_outright(session) and not literals.by_condition:
        causes = Blaming("minimal")(session, row)  # asks feature by feature, as contrasts can be very many
        return causes.values > 0, bool(((causes.values > 0) | (causes.upper == 0)).all())
    seen, candidates, done = np.zeros(len(setting.names), bool), (setting.usage > 0) | setting.ruled, 0
    while (candidates & ~seen).any() and (done < len(search.found) or search.advance(session)):
        seen[literals.sets.variable[literals.broken(search.found[done])]] = True
        done += 1
    return seen, search.complete or not (candidates & ~seen).any()

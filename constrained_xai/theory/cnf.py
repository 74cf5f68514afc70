"""Cells and clauses as a propositional formula, for SAT solvers.

This is the order encoding: a Boolean says "the variable is in cell ``c`` or a later one". It is made only for the
cells at which some set starts or ends, so 100,000 cuts cost nothing until they are named. Levels are numbered
too, and the same ladder then makes exactly one of them true.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from constrained_xai.model.sets import CellSets
from constrained_xai.theory.clauses import Clauses

TRUE = 1  # the Boolean that always holds


class Cnf:
    """A growing list of ``clauses`` in DIMACS numbers, over variables with so many cells each.

    Asking for a literal may append the clauses that define it, so give a solver the new ones afterwards.
    """

    def __init__(self, sizes: Sequence[int] | np.ndarray) -> None:
        self.sizes = [int(size) for size in sizes]
        self.clauses: list[list[int]] = [[TRUE]]
        self.n_booleans = TRUE
        self._ladders: dict[int, list[tuple[int, int]]] = {}
        self._conjunctions: dict[tuple[int, ...], int] = {}

    def new_boolean(self) -> int:
        """Return a Boolean that no clause mentions yet."""
        self.n_booleans += 1
        return self.n_booleans

    def at_least(self, variable: int, cell: int) -> int:
        """Return the literal for "in this cell or a later one"."""
        ladder = self._ladders.setdefault(variable, [(0, TRUE), (self.sizes[variable], -TRUE)])
        step = bisect_left(ladder, cell, key=lambda rung: rung[0])
        if ladder[step][0] != cell:
            boolean = self.new_boolean()
            self.clauses += [[-boolean, ladder[step - 1][1]], [-ladder[step][1], boolean]]
            ladder.insert(step, (cell, boolean))
        return ladder[step][1]

    def between(self, variable: int, first: int, stop: int) -> int:
        """Return the literal for "in one of the cells ``first:stop``"."""
        return self._all_of([self.at_least(variable, first), -self.at_least(variable, stop)])

    def literal(self, sets: CellSets, index: int) -> int:
        """Return the literal that holds exactly when the set's variable is in it."""
        variable, runs = int(sets.variable[index]), sets.runs[sets.start[index] : sets.start[index + 1]]
        return -self._all_of([-self.between(variable, first, stop) for first, stop in runs.tolist()])

    def add(self, clauses: Clauses, switches: Sequence[int] | None = None) -> None:
        """Require the clauses: always, or each while the Boolean ``switches[rule]`` is true."""
        for number, rule in enumerate(clauses.rule.tolist()):
            indices = range(clauses.start[number], clauses.start[number + 1])
            literals = [self.literal(clauses.literals, index) for index in indices]
            self.clauses.append([*literals, -(TRUE if switches is None else switches[rule])])

    def point(self, assignment: Sequence[int]) -> np.ndarray:
        """Return a cell for each variable that agrees with a solver's model."""
        true, point = {TRUE, *assignment}, np.zeros(len(self.sizes), np.int32)
        for variable, ladder in self._ladders.items():
            point[variable] = max(cell for cell, boolean in ladder if boolean in true)
        return point

    def _all_of(self, literals: Sequence[int]) -> int:
        key = tuple(literal for literal in literals if literal != TRUE)
        if len(key) < 2:
            return key[0] if key else TRUE
        if key not in self._conjunctions:
            self._conjunctions[key] = boolean = self.new_boolean()
            self.clauses += [[-boolean, literal] for literal in key]
            self.clauses.append([boolean, *(-literal for literal in key)])
        return self._conjunctions[key]


def clashing_rules(sizes: Sequence[int] | np.ndarray, clauses: Clauses) -> list[int]:
    """Return rules that cannot all hold, though any fewer of them can; or none, if there is a possible point."""
    if not clauses.size:
        return []
    from pysat.solvers import Solver

    cnf = Cnf(sizes)
    switches = [cnf.new_boolean() for _ in range(clauses.rule.max() + 1)]
    cnf.add(clauses, switches)
    with Solver("cadical153", bootstrap_with=cnf.clauses) as solver:
        if solver.solve(switches):
            return []
        core = sorted(solver.get_core())
        for switch in list(core):
            fewer = [other for other in core if other != switch]
            if switch in core and not solver.solve(fewer):
                core = sorted(solver.get_core())
    return [switch - switches[0] for switch in core]

"""Which oracle answers for which model."""

from __future__ import annotations

from typing import Protocol

from constrained_xai.search.clock import Clock
from constrained_xai.search.ensemble.solver import EnsembleSolver
from constrained_xai.search.oracle import Oracle
from constrained_xai.search.problem import Problem
from constrained_xai.theory.space import Space


class Solver(Protocol):
    """Makes oracles for problems over one space. It pickles, and threads share it."""

    def oracle(self, problem: Problem, clock: Clock) -> Oracle: ...


def solver_for(space: Space) -> Solver:
    return EnsembleSolver(space)

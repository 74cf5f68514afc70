"""Which oracle answers for which model."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Protocol

import numpy as np

from constrained_xai.circuits.form import CircuitModel
from constrained_xai.search.checks import CompiledOracle, Propagator
from constrained_xai.search.clock import Clock
from constrained_xai.search.ensemble.solver import EnsembleSolver
from constrained_xai.search.goals import Comparison
from constrained_xai.search.oracle import Oracle
from constrained_xai.search.paths import Paths, node_scores
from constrained_xai.search.problem import Problem
from constrained_xai.search.requests import meets
from constrained_xai.search.sat import Encoding, SatOracle
from constrained_xai.search.scan import ScanOracle
from constrained_xai.theory.classes import classify
from constrained_xai.theory.compilation import compile_space
from constrained_xai.theory.space import Space

KEPT_CLAUSES = 2_000_000  # in the encodings that a circuit's solver keeps: about 250 MB


class Solver(Protocol):
    """Makes oracles for problems over one space. It pickles, and threads share it."""

    def oracle(self, problem: Problem, clock: Clock) -> Oracle: ...


def solver_for(space: Space) -> Solver:
    if isinstance(space.model, CircuitModel):
        return CircuitSolver()
    return TreeSolver(space) if space.model.trees.size == 1 and space.clauses.size else EnsembleSolver(space)


class CircuitSolver:
    """Asks a SAT solver about a circuit or a network."""

    def __init__(self) -> None:
        self._encodings: dict[Hashable, Encoding] = {}

    def __reduce__(self) -> tuple:
        return type(self), ()

    def oracle(self, problem: Problem, clock: Clock) -> Oracle:
        if problem.extra:
            return SatOracle(Encoding(problem), clock)
        key = problem.question, problem.twins, problem.n_auxiliary, problem.keep_rules
        if (encoding := self._encodings.get(key)) is None:
            if sum(len(own.cnf.clauses) for own in list(self._encodings.values())) > KEPT_CLAUSES:
                self._encodings.clear()
            encoding = self._encodings[key] = Encoding(problem)
        return SatOracle(encoding, clock)


class TreeSolver:
    """Scans the leaves of a single tree. The ensemble engine takes searches for two rows, and rounded softmaxes."""

    def __init__(self, space: Space) -> None:
        self.space, self._engine = space, EnsembleSolver(space)
        self._paths, self._scores, self._plain = Paths.of(space), node_scores(space.model), Problem(space, ())
        self._propagator = Propagator(self._plain)
        self._gates = compile_space(space) if space.theory.compiled else None

    def __reduce__(self) -> tuple:
        return type(self), (self.space,)

    def oracle(self, problem: Problem, clock: Clock) -> Oracle:
        simple = all(
            isinstance(own, Comparison) and not own.softmax for goal in problem.question for own in goal
        )
        if problem.twins or not problem.keep_rules or not simple:
            return self._engine.oracle(problem, clock)
        plain = not problem.extra and not problem.n_auxiliary

        def decider() -> Oracle:
            if plain and self._gates is not None:
                return CompiledOracle(self._gates, self._propagator.blocks, clock)
            return SatOracle(self._encoding if plain else Encoding(problem), clock)

        def is_krom(box: np.ndarray) -> bool:
            return plain and np.array_equal(box, self.space.usual) and self._is_krom

        goal = meets(problem.question, [self._scores] * 2) & (self.space.model.trees.split < 0)
        propagator = self._propagator if plain else Propagator(problem)
        return ScanOracle(self._paths, goal, propagator, decider, is_krom, clock)

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding(self._plain)

    @cached_property
    def _is_krom(self) -> bool:
        return classify(self.space).name in ("valid", "Krom")

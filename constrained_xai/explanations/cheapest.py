"""The cheapest point in a box, by raising a budget until it suffices. Searches can pause and go on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from constrained_xai.explanations.status import Status
from constrained_xai.search.clock import NO_LIMIT
from constrained_xai.search.oracle import NONE, UNKNOWN, Oracle, find, find_cheap

FIRST_NODES = 1_000  # of each search in the first round
GROWTH = 4  # of the nodes from round to round
QUICK_STEPS = 3  # budgets tried before asking whether there is any point at all
BUDGET_GROWTH = 1.25


@dataclass
class Cheapest:
    """No point costs less than ``lower``, and ``point`` costs ``cost``. Costs that differ do so by ``step``."""

    box: np.ndarray
    near: np.ndarray
    costs: np.ndarray
    offsets: np.ndarray
    lower: float = 0.0
    step: float = 1.0
    point: np.ndarray | None = None
    cost: float = np.inf

    @property
    def done(self) -> bool:
        return self.lower > self.cost - self.step or self.lower == np.inf

    @property
    def status(self) -> Status:
        if self.point is None:
            return Status.IMPOSSIBLE if self.done else Status.UNKNOWN
        return Status.PROVED if self.done else Status.PARTIAL

    def solve(self, oracle: Oracle) -> Cheapest:
        """Go on until it is done or time is up."""
        nodes = FIRST_NODES
        while not self.advance(oracle, nodes) and nodes < NO_LIMIT and oracle.clock.remaining():
            nodes = min(nodes * GROWTH, NO_LIMIT) if self.point is None else NO_LIMIT
        return self

    def solve_loosely(self, oracle: Oracle) -> None:
        """Find some point, and the cheapest if that is easy."""
        if not self.advance(oracle, FIRST_NODES) and self.point is None:
            self._find_any(oracle, NO_LIMIT)

    def advance(self, oracle: Oracle, nodes: int) -> bool:
        """Search, with so many nodes for each request. Return whether it is done."""
        steps, stuck = 0, False
        while not self.done and not stuck:
            stuck = not self._deepen(oracle, nodes)
            steps += 1
            if self.point is None and not self.done and (stuck or steps == QUICK_STEPS):
                self._find_any(oracle, nodes)
        return self.done

    def offer(self, point: np.ndarray) -> None:
        """Take a point that meets the goal, if it is the cheapest so far."""
        if (cost := self.costs[self.offsets[:-1] + point].sum()) < self.cost:
            self.point, self.cost = point, float(cost)

    def _deepen(self, oracle: Oracle, nodes: int) -> bool:
        """Search within the next budget. Return whether that search finished."""
        budget = self.lower * BUDGET_GROWTH // self.step * self.step
        budget = min(max(budget, self.lower), self.cost - self.step)
        outcome = self._search(oracle, budget, nodes, self.step if budget > self.lower else 0.0)
        if outcome == NONE:
            self.lower = budget + self.step
            if budget > QUICK_STEPS * self.step and budget >= self._dearest():
                self.lower = np.inf
        elif outcome != UNKNOWN:
            self.lower = self.cost
        return outcome != UNKNOWN

    def _find_any(self, oracle: Oracle, nodes: int) -> None:
        """Prove that there is no point, or get one to show if time runs out."""
        point = np.empty_like(self.near)
        outcome = find(oracle, self.box, self.near, point, nodes)
        if outcome == NONE:
            self.lower = np.inf
        elif outcome != UNKNOWN:
            self.offer(point)
            if (
                not self.done
                and self._search(oracle, self.cost - self.step, FIRST_NODES, self.step) != UNKNOWN
            ):
                self.lower = self.cost

    def _search(self, oracle: Oracle, budget: float, nodes: int, step: float) -> int:
        point = np.full_like(self.near, -1)
        outcome = find_cheap(oracle, self.box, self.near, point, self.costs, budget, step=step, nodes=nodes)
        if point[0] >= 0:
            self.offer(point)
        return outcome

    def _dearest(self) -> float:
        return np.maximum.reduceat(np.where(self.box, self.costs, 0), self.offsets[:-1]).sum()

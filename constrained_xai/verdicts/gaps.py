"""Can one output exceed another by more than a tolerance?

The outputs are rising functions of two margins: of two models at one row, or of one model at two rows.
Where the function is the same, the margins must differ by some gap, and trees are bounded in pairs. A point
that has the gap but not the excess cuts the first margin's range in two, and each part asks for more of the
second. That step needs only that the functions rise, so it is sound where they differ too.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from constrained_xai.search.ensemble.solver import EnsembleSolver
from constrained_xai.search.ensemble.sums import Scales
from constrained_xai.search.goals import NO_SCORE, Comparison, Joint, Question
from constrained_xai.search.oracle import NONE, UNKNOWN
from constrained_xai.search.problem import Problem
from constrained_xai.verdicts.hunt import EVERYWHERE, Finding, Hunt, Test
from constrained_xai.verdicts.margins import Margin, stack
from constrained_xai.verdicts.paths import Narrowing


class Gap:
    """``second``'s output less ``first``'s, in exact arithmetic. With twins, ``second`` reads the second row."""

    def __init__(self, problem: Problem, first: Margin, second: Margin, tolerance: float) -> None:
        self._problem, self._first, self._second, self._tolerance = problem, first, second, tolerance
        self._space = stack(problem.space, [first] if problem.twins else [first, second])
        self.solver = EnsembleSolver(self._space)
        self._slack = 8 * Scales.of(self._space.model).error.max()  # clear of the noise in our own sums
        self._same_curve = first is second or first.shares_curve(second)

    def question(self, low: float | None = None, high: float | None = None) -> Question:
        """Ask for what an excess needs while the first margin is in a range, by default anywhere."""
        bottom, top = self._first.reach
        low, high = bottom if low is None else low, top if high is None else high
        if (needed := self._needed(low)) >= self._second.reach[1]:
            return ()
        first = Comparison(0, NO_SCORE)
        second = first._replace(copy=1) if self._problem.twins else Comparison(1, NO_SCORE)
        goal: list[Comparison | Joint] = []
        if self._same_curve:
            goal.append(Joint(first.negated(), second._replace(bound=self._gap(low, high) + self._slack)))
        if low > bottom:
            goal.append(first._replace(bound=low))
        if high < top:
            goal.append(first._replace(bound=high).negated())
        if (low > bottom or not self._same_curve) and needed > -np.inf:
            goal.append(second._replace(bound=needed + self._slack))
        return (tuple(goal),)

    def search(self, hunt: Hunt, shows: Test, narrowings: Sequence[Narrowing] = EVERYWHERE) -> Finding:
        """Look for a point with the excess that ``shows`` it in the framework's arithmetic too."""
        ranges, outcome = [self._first.reach], NONE
        while ranges:
            low, high = ranges.pop()
            if not (question := self.question(low, high)):
                continue
            found = hunt.search(self.solver, question, shows, narrowings, partial(self._can_cut, low))
            if found.point is None:
                outcome = UNKNOWN if found.outcome == UNKNOWN else outcome
            elif shows(found.point):
                return found
            else:
                middle = self._cut(low, found.point)
                parts = [(low, middle), (middle, high)]
                ranges += sorted(parts, key=lambda part: -self._gap(*part))  # the likelier is next
        return Finding(outcome)

    def _needed(self, margin: float) -> float:
        """Return what the second margin must pass, given the first."""
        return self._second.last_at_most(self._first.output(margin)[0] + self._tolerance)

    def _gap(self, low: float, high: float) -> float:
        """Return the least difference of margins that makes an excess, for a first margin in this range."""
        if not (self._same_curve and self._first.curve and self._tolerance):
            return 0.0
        steepest = float(np.clip(self._first.curve.steepest(self._tolerance), low, high))
        if np.isinf(self._first.output(steepest)[0]):
            return 0.0
        return float(np.clip(self._needed(steepest) - steepest, 0, abs(self._second.reach[1] - low) + 1))

    def _can_cut(self, low: float, point: np.ndarray) -> bool:
        return self._cut(low, point) < np.inf

    def _cut(self, low: float, point: np.ndarray) -> float:
        """Return where to cut a range so that neither part admits a point, or infinity if no cut does."""
        scores = self._space.model.scores(self._problem.rows(point), self._space.splits)
        first, second = scores[0, 0], scores[1, -1]
        harmless_from = max(low, self._first.last_at_most(self._second.output(second)[0] - self._tolerance))
        return (harmless_from + first) / 2 if first - harmless_from > 4 * self._slack else np.inf

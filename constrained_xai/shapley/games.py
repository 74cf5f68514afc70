"""Games on rows of cells. They know nothing of frames, names, shapes or shap."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np

from constrained_xai.jit import kernel
from constrained_xai.model.form import Model
from constrained_xai.shapley.descent import BLOCK, Passes, descend, list_passes
from constrained_xai.shapley.evaluation import add_scores
from constrained_xai.shapley.forks import Forks
from constrained_xai.shapley.hybrids import follow
from constrained_xai.shapley.patterns import MAX_SLOTS, tabulate
from constrained_xai.shapley.shares import node_chances

NO_PAIRS, NO_WEIGHTS = np.empty((0, 0, 0)), np.empty((0, 0))
CALL_SECONDS = 0.1  # kernels come back to Python about this often, for Ctrl-C and the progress bar
SMALL_TREE = 128  # forks; up to here it is quicker to test rows at all of them than to walk down
TABLE_ROWS = 8192  # rows that share the tables of a leaf; more would push their sums out of the cache


class Game(Protocol):
    """What ``Attributions`` needs of any kind of model. It pickles. ``y`` is None except for a loss."""

    n_players: int
    n_outputs: int
    magnitude: float  # of the largest output, against which rounding errors are judged

    def expected(self, y: np.ndarray | None) -> np.ndarray:
        """Return the outputs with no player present: (outputs,), or with ``y`` (rows, outputs)."""

    def outputs(self, cells: np.ndarray, y: np.ndarray | None) -> np.ndarray:
        """Return the outputs with every player present, as (rows, outputs), by plain evaluation."""

    def values(self, cells: np.ndarray, y: np.ndarray | None, interactions: bool) -> np.ndarray:
        """Return (rows, players, outputs), or with ``interactions`` (rows, players, players, outputs)."""

    def seconds(self, n_rows: int, interactions: bool) -> float:
        """Guess how long one call of ``values`` takes, to within a factor of about three."""

    def part_rows(self, n_rows: int) -> int:
        """Return how many of one worker's rows to pass to ``values`` at a time, memory permitting."""


class Sum(NamedTuple):
    """The trees that add to one score."""

    trees: np.ndarray  # those with a fork
    leaves: np.ndarray  # by node, in the units of the score


class TreeGame(ABC):
    """A game on the raw scores of sums of trees, in float64 whatever the framework's own precision."""

    def __init__(self, model: Model, forks: Forks, n_players: int) -> None:
        self.model = replace(model, arithmetic=model.arithmetic._replace(float32=False))
        self.forks, self.n_players, self.n_outputs = forks, n_players, model.n_scores
        trees, arithmetic = model.trees, model.arithmetic
        peaks = np.maximum.reduceat(np.abs(trees.value).max(axis=1), trees.root[:-1]) * abs(arithmetic.factor)
        self.magnitude = float(peaks.sum() + np.abs(arithmetic.intercept).max())
        self.complementary = _complementary(model)
        self.sums = _sums(model, range(self.complementary, model.n_scores))

    def outputs(self, cells: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        return self.scores(cells)

    def scores(self, cells: np.ndarray) -> np.ndarray:
        """Return the raw scores of rows, whichever way is quicker."""
        trees, arithmetic = self.model.trees, self.model.arithmetic
        if len(cells) < BLOCK or len(self.forks.all) > SMALL_TREE * trees.size or trees.value.shape[1] > 1:
            return self.model.scores(cells)
        lone_leaves = trees.value[trees.root[:-1], 0] * arithmetic.factor  # a root that is a fork holds 0
        start = arithmetic.intercept + np.bincount(trees.first_score, lone_leaves, len(self.sums))
        scores = np.repeat(start[:, None], len(cells), axis=1)
        for own, (some, leaves) in zip(scores, self.sums, strict=True):
            add_scores(self.forks, self.model.splits, some, leaves, cells, own)
        return scores.T

    def values(
        self, cells: np.ndarray, y: np.ndarray | None, interactions: bool, weights: np.ndarray = NO_WEIGHTS
    ) -> np.ndarray:
        n_rows, n_players, n_scores = len(cells), self.n_players, self.model.n_scores
        values = np.zeros((n_scores, n_players, n_rows))
        result = np.zeros((n_scores, n_players, n_players, n_rows)) if interactions else values
        for number, score in enumerate(range(self.complementary, n_scores)):
            self._add(number, cells, weights, values[score], result[score] if interactions else NO_PAIRS)
            if interactions:
                _complete(values[score], result[score])
            if self.complementary:
                result[0] -= result[score]
        return result.T

    @abstractmethod
    def _add(
        self, number: int, cells: np.ndarray, weights: np.ndarray, values: np.ndarray, pairs: np.ndarray
    ) -> None:
        """Run the kernels on one of ``sums``."""


class DescentGame(TreeGame):
    """An absent player goes left at each fork with the chance in ``shares``."""

    def __init__(self, model: Model, forks: Forks, n_players: int, shares: np.ndarray) -> None:
        super().__init__(model, forks, n_players)
        self.shares = shares
        passes = list_passes(forks)
        self._passes = [
            Passes(*(part[np.isin(passes.tree, own.trees)] for part in passes)) for own in self.sums
        ]
        self._steps = sum(int(np.diff(forks.start)[own.tree].sum()) for own in self._passes)
        trees, arithmetic = model.trees, model.arithmetic
        means = np.add.reduceat(trees.value * node_chances(trees, forks, shares)[:, None], trees.root[:-1])
        scores = trees.first_score[:, None] + np.arange(means.shape[1])
        totals = np.bincount(scores.ravel(), means.ravel(), self.n_outputs)
        self._expected = arithmetic.intercept + arithmetic.factor * totals

    def expected(self, y: np.ndarray | None = None) -> np.ndarray:
        return self._expected

    def seconds(self, n_rows: int, interactions: bool) -> float:
        return 2.5e-9 * self._steps * n_rows * (1 + interactions * self.forks.depth / 3)

    def part_rows(self, n_rows: int) -> int:
        return BLOCK * ceil(CALL_SECONDS / (1e-4 + self.seconds(BLOCK, False)))

    def _add(
        self, number: int, cells: np.ndarray, weights: np.ndarray, values: np.ndarray, pairs: np.ndarray
    ) -> None:
        passes, leaves = self._passes[number], self.sums[number].leaves
        descend(self.forks, self.model.splits, self.shares, passes, leaves, cells, values, pairs)


class BackgroundGame(TreeGame):
    """The absent players take their values together from one row of a background, each row in turn."""

    def __init__(self, model: Model, forks: Forks, n_players: int, background: np.ndarray) -> None:
        super().__init__(model, forks, n_players)
        self.background = np.ascontiguousarray(background.T)
        self.background_scores = self.scores(background)
        self._expected = self.background_scores.mean(axis=0)
        self._beta = _beta_table(int(forks.n_slots.max()))
        # Seconds for each tree, fitted to boosted models and forests. They only choose between exact kernels.
        n_leaves, n_background = np.diff(forks.start) + 1.0, len(background)
        self._to_follow = 1e-8 * n_leaves**0.65 * n_background**0.85 * np.maximum(1, forks.n_slots / 12)
        self._to_count = np.where(
            forks.n_slots <= MAX_SLOTS, 2e-5 + n_leaves * (4e-7 + 1.5e-9 * n_background), np.inf
        )
        self._to_look_up = 3e-9 * n_leaves

    def expected(self, y: np.ndarray | None = None) -> np.ndarray:
        return self._expected

    def seconds(self, n_rows: int, interactions: bool) -> float:
        quicker = np.minimum(n_rows * self._to_follow, self._to_count + n_rows * self._to_look_up)
        return sum(float(quicker[own.trees].sum()) for own in self.sums) * (1 + 3 * interactions)

    def part_rows(self, n_rows: int) -> int:
        rows = ceil(n_rows / ceil(n_rows / max(TABLE_ROWS, len(self.background_scores))))
        return rows if self._tabulated(rows).any() else ceil(CALL_SECONDS / (1e-6 + self.seconds(1, False)))

    def _tabulated(self, n_rows: int) -> np.ndarray:
        return self._to_count < n_rows * (self._to_follow - self._to_look_up)

    def _add(
        self, number: int, cells: np.ndarray, weights: np.ndarray, values: np.ndarray, pairs: np.ndarray
    ) -> None:
        (trees, leaves), forks, splits = self.sums[number], self.forks, self.model.splits
        tabulated = self._tabulated(len(cells))[trees]
        columns, followed = np.ascontiguousarray(cells.T), trees[~tabulated]
        for tree in trees[tabulated].tolist():
            tabulate(forks, splits, tree, leaves, columns, self.background, self._beta, values, pairs)
        n_calls = ceil(len(cells) * self._to_follow[followed].sum() / CALL_SECONDS)
        for call in range(min(n_calls, len(followed))):
            some = followed[call::n_calls].copy()
            follow(forks, splits, some, leaves, cells, self.background, weights, self._beta, values, pairs)


def _complementary(model: Model) -> bool:
    """Do the scores add up to a constant, as a forest's probabilities do? Then the rest give the first."""
    trees = model.trees
    if not 1 < model.n_scores == trees.value.shape[1]:
        return False
    totals = trees.value.sum(axis=1)
    last_leaves = np.repeat(totals[trees.root[1:] - 1], np.diff(trees.root))
    return bool(np.abs(totals - last_leaves)[trees.split < 0].max() <= 1e-14 * np.abs(trees.value).max())


def _sums(model: Model, scores: range) -> list[Sum]:
    trees, sizes = model.trees, np.diff(model.trees.root)
    columns = np.ascontiguousarray(trees.value.T) * model.arithmetic.factor
    sums = []
    for score in scores:
        own = score - trees.first_score
        adding = (own >= 0) & (own < len(columns)) & (sizes > 1)
        used = np.unique(own[adding])
        if len(used) == 1:  # the usual case, in which scores can share their array
            leaves = columns[used[0]]
        else:
            leaves = columns[np.repeat(own * adding, sizes), np.arange(columns.shape[1])]
        sums.append(Sum(np.flatnonzero(adding), leaves))
    return sums


def _beta_table(n_players: int) -> np.ndarray:
    """Return ``p! q! / (p + q + 1)!`` at ``[p, q + 2]``, and 0 where ``p`` or ``q`` is -1 or -2."""
    p, q = np.ogrid[: n_players + 1, : n_players + 1]
    return np.pad(np.cumprod(np.maximum(q, 1) / (p + q + 1), axis=1), ((0, 2), (2, 0)))


@kernel
def _complete(values: np.ndarray, pairs: np.ndarray) -> None:
    """Give each order of a pair half its index, and the diagonal what is left of a player's value."""
    for one in range(len(values)):
        own = pairs[one, one]
        for row in range(len(own)):
            own[row] = values[one, row]
        for other in range(one):
            forward, backward, others = pairs[one, other], pairs[other, one], pairs[other, other]
            for row in range(len(own)):
                forward[row] = backward[row] = half = (forward[row] + backward[row]) / 2
                own[row] -= half
                others[row] -= half

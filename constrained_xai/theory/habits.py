"""What is usual in the data. It rules nothing out, but new values keep to it where they can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from constrained_xai.model.axes import HUGE, Axis
from constrained_xai.model.table import Table
from constrained_xai.theory.rounding import FLOAT64, OVERSHOOT, TINY, roundest

SAMPLED_ROWS = 256  # enough to tell the middle of a column


class Habits(NamedTuple):
    """Columns are known by their position."""

    counts: frozenset[int] = frozenset()  # the columns that hold numbers, all of them whole
    middles: tuple[float, ...] = ()  # a round number near each column's median, or NaN

    def gap_fillers(self, axes: Sequence[Axis]) -> np.ndarray:
        """Return the number from which each column's gaps are filled: the middle of the data, or of the cuts."""
        fillers = np.array(self.middles or [np.nan] * len(axes))
        for column in np.flatnonzero(np.isnan(fillers)).tolist():
            cuts = getattr(axes[column], "cuts", np.empty(0))
            fillers[column] = _middle(np.where(np.abs(cuts) < TINY, 0, cuts), OVERSHOOT)  # no cut is round
        return np.nan_to_num(fillers)


NO_HABITS = Habits()


def habits_of(data: Table | None) -> Habits:
    if data is None or not len(data):
        return NO_HABITS
    sample = data.take(slice(None, None, -(-len(data) // SAMPLED_ROWS))).numbers
    ranked = np.sort(sample.T, axis=1)
    return Habits(_whole_columns(data), tuple(map(_middle, ranked)))


def _middle(ranked: np.ndarray, margin: float = 0.0) -> float:
    """Return the roundest number in the middle fifth of some sorted ones, or within a share of its ends."""
    if not len(ranked := ranked[np.abs(ranked) < HUGE]):
        return np.nan
    low, high = ranked[2 * len(ranked) // 5], ranked[3 * len(ranked) // 5]
    return float(roundest(low - margin * abs(low), high + margin * abs(high), FLOAT64))


def _whole_columns(data: Table) -> frozenset[int]:
    width = len(data.layout.names)
    if data.layout.container == "sparse":
        stored, columns = data.data.data, data.data.indices
        seen, broken = (
            np.bincount(columns[own], minlength=width) > 0
            for own in (~np.isnan(stored), np.floor(stored) < stored)
        )
    else:
        seen, broken = np.zeros((2, width), bool)
        for _, part in data.chunks():
            seen |= ~np.isnan(np.fmax.reduce(part.numbers, initial=np.nan))
            broken |= (np.floor(part.numbers) < part.numbers).any(axis=0)
    return frozenset(np.flatnonzero(seen & ~broken).tolist())

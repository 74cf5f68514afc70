"""Find the numbers on which a transform raises, in few calls: one bad value fails a whole call."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from constrained_xai.model.probing.grids import Grid
from constrained_xai.model.probing.prober import Prober

# Where a step overflows and the next one raises, the exact edge would cost 64 calls a column. It is put
# at this magnitude if that is safe, and otherwise found roughly. The numbers beyond it are refused.
LARGEST = 2.0**100
OVERFLOW_STEPS = 12


@dataclass
class Domain:
    """The values of one column that go through: the ranks ``low[i]`` to ``high[i]``, and perhaps NaN.

    No landmark lies inside a stretch, so the transform is monotone on each.
    """

    grid: Grid
    low: np.ndarray
    high: np.ndarray
    takes_missing: bool = False

    def admit(self, special: float) -> None:
        """Add NaN, or an infinity."""
        if np.isnan(special):
            self.takes_missing = True
        else:
            rank = self.grid.floor([special])
            self.low, self.high = np.sort(np.r_[self.low, rank]), np.sort(np.r_[self.high, rank])


def find_domains(prober: Prober, grids: Mapping[int, Grid]) -> dict[int, Domain]:
    """Return the domain of each of these columns on its grid."""
    domains = {column: _stretches(grid, prober.landmarks[column]) for column, grid in grids.items()}
    _drop_refused_stretches(prober, domains)
    _draw_in_ends(prober, domains)
    floats = [column for column, grid in grids.items() if not grid.whole]
    for special in (np.nan, -np.inf, np.inf):
        raising = prober.raising([(prober.route(column), column, np.array([special])) for column in floats])
        for domain in (domains[column] for column, raises in zip(floats, raising, strict=True) if not raises):
            domain.admit(special)
    return domains


def _stretches(grid: Grid, landmarks: np.ndarray) -> Domain:
    """Split the finite numbers so that each landmark, or each of its two neighbours, stands alone."""
    first, last = (grid.first, grid.last) if grid.whole else (grid.first + 1, grid.last - 1)
    below = grid.floor(landmarks)
    above = below + (grid.values(below) < landmarks)
    low = np.unique(np.clip(np.r_[first, below, below + 1, above + 1], first, last))
    return Domain(grid, low, np.r_[low[1:] - 1, last])


def _anchors(domain: Domain) -> np.ndarray:
    """Return the rank of an ordinary number in each stretch."""
    low, high = domain.grid.values(domain.low), domain.grid.values(domain.high)
    with np.errstate(over="ignore"):
        middle = np.where(high > LARGEST, low + np.maximum(1, np.abs(low)), low / 2 + high / 2)
        middle = np.where(low < -LARGEST, high - np.maximum(1, np.abs(high)), middle)
    return np.clip(domain.grid.floor(middle), domain.low, domain.high)


def _drop_refused_stretches(prober: Prober, domains: Mapping[int, Domain]) -> None:
    trials = []
    for column, domain in domains.items():
        key = prober.route(column), prober.landmarks[column].tobytes()
        anchors = domain.grid.values(_anchors(domain))
        trials += [((key, number), column, anchors[[number]]) for number in range(len(anchors))]
    raising = iter(prober.raising(trials))
    for domain in domains.values():
        kept = np.array([not next(raising) for _ in domain.low])
        domain.low, domain.high = domain.low[kept], domain.high[kept]


def _draw_in_ends(prober: Prober, domains: Mapping[int, Domain]) -> None:
    """Shorten the stretches at whose ends the transform overflows and raises."""
    trials = [
        (prober.route(column), column, domain.grid.values(np.r_[domain.low, domain.high]))
        for column, domain in domains.items()
    ]
    ends, anchors = [], {column: _anchors(domain) for column, domain in domains.items()}
    for (column, domain), raises in zip(domains.items(), prober.raising(trials), strict=True):
        for side in (domain.low, domain.high) if raises else ():
            safe = domain.grid.floor(np.clip(domain.grid.values(side), -LARGEST, LARGEST))
            side[:] = np.clip(safe, domain.low, domain.high)
            ends += [(column, side, number) for number in range(len(side))]
    trials = [
        (key, column, domains[column].grid.values(side[[number]]))
        for key, (column, side, number) in enumerate(ends)
    ]
    for (column, side, number), raises in zip(ends, prober.raising(trials), strict=True):
        if raises:
            good = int(anchors[column][number])
            side[number] = _last_accepted(prober, column, domains[column].grid, good, int(side[number]))


def _last_accepted(prober: Prober, column: int, grid: Grid, good: int, bad: int) -> int:
    for _ in range(OVERFLOW_STEPS):
        middle = (good + bad) // 2
        if prober.raising([(None, column, grid.values([middle]))])[0]:
            bad = middle
        else:
            good = middle
    return good

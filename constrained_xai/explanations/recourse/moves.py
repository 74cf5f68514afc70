"""Actions in cells: where each row may go, and at what cost."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from constrained_xai.errors import InputError, TheoryError, suggestion
from constrained_xai.explanations.recourse.actions import Actions
from constrained_xai.explanations.recourse.spreads import HUGE, scale_of
from constrained_xai.explanations.setting import Setting
from constrained_xai.jit import inline, lean_kernel
from constrained_xai.model.deployment import Deployment
from constrained_xai.model.table import Table
from constrained_xai.theory.features import NumberFeature
from constrained_xai.theory.formulas import Atom, positions
from constrained_xai.theory.members import Member
from constrained_xai.theory.space import Space

LEVEL_COST = 1.0  # of a change that has no distance: as much as a move by one spread


class Line(NamedTuple):
    """The least and the greatest value, or the rank, in each of some cells. NaN where there is no order."""

    least: np.ndarray
    greatest: np.ndarray

    @classmethod
    def of(cls, member: Member) -> Line:
        own = member.own
        if isinstance(own, NumberFeature):
            ends = own.samples, own.greatest
        else:
            ends = (positions(own.samples, getattr(own.kind, "levels", ())),) * 2
        return cls(*(np.where(own.ordered, end, np.nan)[member.cells] for end in ends))


class Reach(NamedTuple):
    """How far down and up one feature may go."""

    feature: int
    line: Line
    down: float
    up: float
    leads: bool  # whether the line is that of the feature's own column, not of one tied to it


@dataclass(frozen=True, eq=False)
class Moves:
    """Actions, bound to a setting. Arrays have an entry for each flat cell."""

    setting: Setting
    by_distance: bool
    open: np.ndarray  # what any row may change to
    frozen: tuple[Member, ...]
    reaches: tuple[Reach, ...]
    line: Line
    scales: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, actions: Actions, setting: Setting, deployment: Deployment, bar_gap_dummies: bool = True
    ) -> Moves:
        """Check the actions' names and levels. Listed numbers get cells of their own, in a finer setting."""
        names = _Names(setting.space)
        tests = [
            Atom(str(names.whole(name, "levels").own.name), "in", tuple(own))
            for name, own in actions.levels.items()
        ]
        try:
            if numeric := [test for test in tests if isinstance(names.any(test.name).own, NumberFeature)]:
                setting = Setting.of(deployment, setting.space.refine(*numeric))
                names = _Names(setting.space)
            open_cells = _open_cells(setting, tests, bar_gap_dummies)
        except TheoryError as error:
            raise InputError(f"In levels=: {error}") from None

        space, frozen = setting.space, [names.any(name) for name in actions.immutable]
        if actions.mutable is not None:
            free = {names.any(name).feature for name in actions.mutable}
            frozen += [own for own in space.members if own.feature not in free]
        weights = (np.arange(len(space.sizes)) < len(space.features)).astype(float)
        for name, weight in actions.weights.items():
            weights[names.any(name).feature] = weight
        line, scales = _rulers(actions, names, setting, deployment)
        reaches = _reaches(actions, names)
        by_distance = actions.cost == "distance"
        return cls(
            setting,
            by_distance,
            open_cells,
            tuple(frozen),
            reaches,
            line,
            scales,
            np.repeat(weights, space.sizes),
        )

    def read(self, table: Table) -> np.ndarray:
        """Return (rows, variables): the values of the features that are numbers, else NaN."""
        space = self.setting.space
        values = np.full((len(table), len(space.sizes)), np.nan)
        for number, feature in enumerate(space.features):
            if isinstance(feature, NumberFeature):
                values[:, number] = table.as_numbers(feature.columns[0])
        return values

    def allowed(self, point: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the cells that a row is in or may move to."""
        box, cells = self.open.copy(), self.setting.cells
        for member in self.frozen:
            box[cells(member.feature)] &= member.cells == member.cells[point[member.feature]]
        for feature, line, down, up, _ in self.reaches:
            _bar_far_cells(line, point[feature], values[feature], down, up, box[cells(feature)])
        box[self.setting.space.offsets[:-1] + point] = True
        return box

    def distances(self, point: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the weighted, scaled distance from a row to each cell."""
        costs = np.empty(len(self.scales))
        _measure(self.line, self.scales, self.weights, self.setting.space.offsets, point, values, costs)
        return costs

    def stops(self, point: np.ndarray, values: np.ndarray) -> dict[int, tuple[float, float]]:
        """Return the least and the greatest value in reach, for the numbers whose cells may go beyond."""
        stops: dict[int, tuple[float, float]] = {}
        for feature, _, down, up, leads in self.reaches:
            if leads and np.isfinite(value := float(values[feature])):
                low, high = stops.get(feature, (-np.inf, np.inf))
                stops[feature] = max(low, -_farthest(-value, down)), min(high, _farthest(value, up))
        return stops


@inline
def _way(line: Line, own: int, value: float, cell: int) -> float:
    """Return the signed way from a row to a cell's nearest value, or NaN if there is none.

    The row is at its value, or for a cell that is one point, at that.
    """
    place = min(value, line.greatest[own]) if value > line.least[own] else line.least[own]
    if not abs(place) < np.inf or np.isnan(line.least[cell]):
        return np.nan
    return max(line.least[cell] - place, 0.0) + min(line.greatest[cell] - place, 0.0)


@lean_kernel
def _bar_far_cells(line: Line, own: int, value: float, down: float, up: float, box: np.ndarray) -> None:
    for cell in range(len(box)):
        box[cell] &= -down <= _way(line, own, value, cell) <= up


@lean_kernel
def _measure(
    line: Line,
    scales: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    point: np.ndarray,
    values: np.ndarray,
    costs: np.ndarray,
) -> None:
    for variable in range(len(point)):
        own = offsets[variable] + point[variable]
        for cell in range(offsets[variable], offsets[variable + 1]):
            way = abs(_way(line, own, values[variable], cell))
            costs[cell] = (way / scales[cell] if way > 0 else LEVEL_COST) * weights[cell]
            if line.least[cell] >= HUGE or line.greatest[cell] <= -HUGE:
                costs[cell] = np.inf
        costs[own] = 0


class _Names:
    """Finds the column or group that an option names."""

    def __init__(self, space: Space) -> None:
        members = space.members
        self._whole = {str(member.own.name): member for member in members}
        self._any = {str(space.names[column]): own for own in members for column in own.own.columns}
        self._any |= self._whole

    def any(self, name: Hashable) -> Member:
        """A dummy column stands for its group."""
        if str(name) not in self._any:
            hint = suggestion(name, self._any) or " Use the names of the model's columns."
            raise InputError(f"The actions name {name!r}, but there is no such feature.{hint}")
        return self._any[str(name)]

    def whole(self, name: Hashable, option: str) -> Member:
        member = self.any(name)
        if str(name) not in self._whole:
            raise InputError(f"{name!r} is one dummy of {member.own.name!r}. Name that in {option}=.")
        return member

    def ordered(self, name: Hashable, option: str) -> Member:
        member = self.whole(name, option)
        if not member.own.n_ordered:
            raise InputError(
                f"The levels of {name!r} have no order, so {option}= does not apply. Declare it as Ordinal "
                "in the theory, or list what it may become in levels=."
            )
        return member


def _open_cells(setting: Setting, tests: list[Atom], bar_gap_dummies: bool) -> np.ndarray:
    space = setting.space
    ordinary = space.ordinary if bar_gap_dummies else space.concrete
    box = ordinary.copy()
    for test in tests:
        cells = setting.cells(space.feature_of(test.name))
        listed = np.zeros_like(box[cells])
        for level in test.values:
            own = space.select(Atom(test.name, "in", (level,)))[1] & ordinary[cells]
            if not own.any():
                raise TheoryError(f"{test.name!r} cannot be {level!r} under the model and the theory.")
            listed |= own
        box[cells] &= listed
    return box


def _reaches(actions: Actions, names: _Names) -> tuple[Reach, ...]:
    limits = [
        *((names.ordered(name, "increase"), 0.0, np.inf) for name in actions.increase),
        *((names.ordered(name, "decrease"), np.inf, 0.0) for name in actions.decrease),
        *((names.ordered(name, "max_step"), step, step) for name, step in actions.max_step.items()),
    ]
    return tuple(
        Reach(own.feature, Line.of(own), float(down), float(up), own.tie is None) for own, down, up in limits
    )


def _rulers(
    actions: Actions, names: _Names, setting: Setting, deployment: Deployment
) -> tuple[Line, np.ndarray]:
    """Measure each feature on the column that is given a scale, or else on its first that has an order."""
    rulers = {names.ordered(name, "scales"): scale for name, scale in actions.scales.items()}
    least, greatest, scales = np.full((3, setting.space.offsets[-1]), np.nan)
    measured = set()
    for member in (*rulers, *setting.space.members):
        if member.own.n_ordered and member.feature not in measured:
            measured.add(member.feature)
            cells = setting.cells(member.feature)
            least[cells], greatest[cells] = Line.of(member)
            scales[cells] = rulers.get(member) or scale_of(member.own, deployment)
    return Line(least, greatest), scales


def _farthest(value: float, step: float) -> float:
    """Return ``value + step``, rounded so that it is no more than a step away."""
    end = value + step
    return float(np.nextafter(end, -np.inf)) if end - value > step else end

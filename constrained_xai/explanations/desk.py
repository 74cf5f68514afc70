"""One thread's arrays for the row in hand, so that a kernel can do a row's work in a single call."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from constrained_xai.explanations.cheapest import Search
from constrained_xai.jit import step
from constrained_xai.jit.pointers import Stored
from constrained_xai.theory.space import Space


class Desk(NamedTuple):
    """Arrays have an entry for each flat cell, unless they say otherwise."""

    n_features: int
    offsets: np.ndarray
    n_ordered: np.ndarray  # of each variable
    usual: np.ndarray  # the cells that are possible for any row,
    ordinary: np.ndarray  # and those of them that are neither missing nor unseen
    own: np.ndarray  # the row's point
    point: np.ndarray  # the changed one,
    allowed: np.ndarray  # where it may be,
    ranges: np.ndarray  # and a box around it
    search: Search  # from ``own`` for ``point``
    hits: np.ndarray
    distances: np.ndarray  # from the row, for plans
    costs: np.ndarray  # of a plan's changes; the search may round them

    @classmethod
    def over(cls, space: Space, ordinary: np.ndarray) -> Desk:
        own, (box, allowed, ranges, hits) = (
            np.empty(len(space.sizes), np.int32),
            np.empty((4, len(ordinary)), bool),
        )
        search = Search.blank(box, own, np.empty(len(box)), space.offsets)
        fixed = len(space.features), space.offsets, space.n_ordered, space.usual, ordinary
        desk = cls(*fixed, own, search.points[0], allowed, ranges, search, hits, *np.empty((2, len(box))))
        return cast(Desk, Stored(desk))


@step
def with_own_cells(desk: Desk, cells: np.ndarray, box: np.ndarray) -> None:
    """Fill a box with some cells, and those that the row is in."""
    for cell in range(len(box)):
        box[cell] = cells[cell]
    for variable in range(len(desk.own)):
        box[desk.offsets[variable] + desk.own[variable]] = True


@step
def hold(desk: Desk, box: np.ndarray) -> None:
    """Fill a box with the changed point's features, and leave the auxiliaries free."""
    box[: desk.offsets[desk.n_features]] = False
    box[desk.offsets[desk.n_features] :] = True
    for feature in range(desk.n_features):
        box[desk.offsets[feature] + desk.point[feature]] = True


@step
def count_changes(desk: Desk) -> int:
    count = 0
    for feature in range(desk.n_features):
        count += desk.point[feature] != desk.own[feature]
    return count

"""Everything that one thread's search reads and writes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from constrained_xai.search.ensemble.regions import Grid
from constrained_xai.search.ensemble.tableau import Tableau

MAX_FRAMES = 4096  # of the depth-first stack; a search that needs more counts as out of time
SPARE_FRAMES = 4  # room for a node's children

CLOSED, STABLE, NARROWED = -1, 0, 1  # what a step of reasoning does to a frame

_SLOT = np.dtype(
    [
        ("price", "f8"),  # infinite outside the box
        ("least_from", "f8"),  # the lowest price from this slot of the interval on,
        ("least_up_to", "f8"),  # and up to it
        ("share", "f8"),  # of one table's gain
        ("gain", "f8"),  # of all tables'
    ],
    align=True,
)
_PICK = np.dtype(
    [("leaf", "i8"), ("lead", "f8")], align=True
)  # a table's chosen leaf, and its lead on the next
_CANDIDATE = np.dtype([("score", "f8"), ("variable", "i4"), ("slot", "i4")], align=True)
_OPTION = np.dtype([("price", "f8"), ("gain", "f8"), ("slot", "i8")], align=True)
_OFFER = np.dtype(
    [("first", "i4"), ("stop", "i4"), ("taken", "i4"), ("next", "i4"), ("rate", "f8")], align=True
)


class Rules(NamedTuple):
    """Clauses over regions: clause ``c`` holds if a variable is in one of ``literals[start[c]:start[c + 1]]``."""

    start: np.ndarray
    literals: np.ndarray


class Span(NamedTuple):
    """The part of a tableau that one goal owns. Frames hold only its words, counted from 0."""

    first_table: int
    stop_table: int
    first_sum: int
    stop_sum: int
    first_word: int
    n_words: int


class Stack(NamedTuple):
    """The nodes that are still to be searched: a row of each array is a *frame*."""

    domains: np.ndarray  # a region a variable
    live: np.ndarray  # the leaves that the domains reach
    n_open: np.ndarray  # the first so many of ``order`` can still change their leaf
    settled: np.ndarray  # each sum's constant and its tables that cannot
    order: np.ndarray  # of the tables; shared, as a frame only permutes its own open ones


class Work(NamedTuple):
    """Scratch space for the node in hand."""

    root: np.ndarray  # the box's hull: a region a variable
    whole: np.ndarray  # of each variable: does the box leave it free?
    near: np.ndarray  # the preferred slot of each variable
    point: np.ndarray  # a slot for each variable
    slots: np.ndarray
    picks: np.ndarray
    slack: np.ndarray  # of each sum: its margin if every table had its best leaf
    margin: np.ndarray  # of each sum, in the case being looked at
    common: np.ndarray  # of each variable: the region that all the chosen leaves share
    pull: np.ndarray  # (2, slots): the weight of chosen leaves that end at, or single out, a slot
    candidates: np.ndarray
    options: np.ndarray
    offers: np.ndarray
    touched: np.ndarray  # the slots that have a share of one table's gain
    better: np.ndarray  # one table's leaves that need a move, each with its cost as ``lead``
    rooms: np.ndarray  # of the three children of a branch
    reach: np.ndarray  # the leaves that one domain reaches
    no_costs: np.ndarray


def allocate(grid: Grid, tableau: Tableau, dtype: np.dtype) -> tuple[Stack, Work]:
    n_variables, n_slots = len(grid.variables), len(grid.cell)
    n_tables, n_sums = len(tableau.tables), int(tableau.goals[-1][1])
    n_words = int(np.diff(tableau.goals["word"]).max(initial=0))
    n_frames = min(MAX_FRAMES, n_slots) + 2 * SPARE_FRAMES
    stack = Stack(
        np.empty((n_frames, n_variables), dtype),
        np.empty((n_frames, n_words), np.uint64),
        np.empty(n_frames, np.int64),
        np.empty((n_frames, n_sums)),
        np.empty(n_tables, np.int32),
    )
    work = Work(
        np.empty(n_variables, dtype),
        np.empty(n_variables, bool),
        np.empty(n_variables, np.int32),
        np.empty(n_variables, np.int32),
        np.zeros(n_slots, _SLOT),
        np.empty(n_tables, _PICK),
        np.empty(n_sums),
        np.empty(n_sums),
        np.empty(n_variables, dtype),
        np.zeros((2, n_slots)),
        np.empty(n_variables, _CANDIDATE),
        np.empty(n_slots + n_variables, _OPTION),
        np.empty(n_variables, _OFFER),
        np.empty(n_slots, np.int32),
        np.empty(64 * n_words, _PICK),
        np.empty(3),
        np.empty(n_words, np.uint64),
        np.empty(0),
    )
    return stack, work

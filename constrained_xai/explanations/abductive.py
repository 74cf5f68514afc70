"""Why? A subset-minimal set of literals that, with the theory, forces the row's decision.

Each literal in turn is given up, and taken back if a rival decision then becomes possible (Audemard,
Lagniez, Marquis and Szczepanski, "Deriving Explanations for Decision Trees: The Impact of Domain
Theories", 2023, Proposition 4).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from constrained_xai.errors import InputError
from constrained_xai.explanations.literals import Level, Literals, check_level, count_literal
from constrained_xai.explanations.setting import Row, Session, Setting
from constrained_xai.explanations.status import Status
from constrained_xai.explanations.widening import WIDENING_NODES, widen
from constrained_xai.jit import lean_kernel
from constrained_xai.search.clock import NO_LIMIT
from constrained_xai.search.goals import breaking
from constrained_xai.search.oracle import FOUND, NONE, Oracle, find, run

WIDENING_SHARE = 0.05  # of the time for a least reason is held back, so that a partial one has ranges too
MOST_SPARED_SECONDS = 1.0


class Sufficient(NamedTuple):
    """A reason, in cells."""

    status: Status
    level: Level
    kept: np.ndarray  # the numbers of the literals
    witnesses: np.ndarray  # a point for each, which breaks it alone and is decided otherwise; -1 if unknown
    ranges: np.ndarray | None = None  # after widening: the box, as packed bits
    maximal: bool = False


@dataclass(frozen=True)
class Abduction:
    """The query, for one row at a time."""

    minimum: bool = False
    level: Level = "feature"
    widen: bool | Literal["full"] = True

    def __post_init__(self) -> None:
        check_level(self.level)
        if self.widen not in (True, False, "full"):
            raise InputError(f"widen= is True, False or 'full'; got {self.widen!r}.")

    def __call__(self, session: Session, row: Row) -> Sufficient:
        setting, oracle = session.setting, session.oracle(breaking(row.stay))
        literals, possible = Literals.of(setting, row.point, self.level), setting.space.possible(row.point)
        if self.minimum:
            from constrained_xai.explanations.least import least_reason

            spared = min(session.clock.remaining() * WIDENING_SHARE, MOST_SPARED_SECONDS)
            session.clock.start(session.clock.remaining() - spared)
            reason = least_reason(session, row, literals)
            session.clock.start(session.clock.remaining() + spared)
        else:
            reason = shrink_reason(oracle, literals, possible, deletion_order(setting, literals))
        if not self.widen or self.level != "feature":
            return reason
        box = literals.box(possible, literals.chosen(reason.kept))
        nodes = NO_LIMIT if self.widen == "full" else WIDENING_NODES
        maximal = widen(oracle, setting, reason.kept, row.point, possible, box, nodes)
        return reason._replace(ranges=np.packbits(box), maximal=maximal)


def deletion_order(setting: Setting, literals: Literals) -> np.ndarray:
    """Give up the least used features first, which is quicker and leaves shorter reasons.

    Within a feature, the literal that says most goes first, which leaves the most general one.
    """
    if not literals.by_condition:
        return setting.by_usage
    sets = literals.sets
    of_run = np.repeat(np.arange(sets.size), np.diff(sets.start))
    own = literals.point[sets.variable[of_run]]
    inside = np.bincount(of_run, (sets.runs[:, 0] <= own) & (own < sets.runs[:, 1]), sets.size) > 0
    width = np.bincount(of_run, sets.runs[:, 1] - sets.runs[:, 0], sets.size)
    allowed = np.where(inside, width, np.diff(literals.offsets)[sets.variable] - width)
    return np.lexsort((allowed, sets.variable, setting.usage[sets.variable]))


def shrink_reason(oracle: Oracle, literals: Literals, possible: np.ndarray, order: np.ndarray) -> Sufficient:
    """Shrink the literals in ``order``, which must be sufficient. Those that remain keep that order."""
    kept, witnesses = (
        np.empty(len(order), np.int64),
        np.empty((len(order) + 1, len(literals.point)), np.int32),
    )
    scratch = np.zeros(len(possible)), np.empty_like(possible)
    count, proved = run(_delete, oracle, literals, possible, order, *scratch, kept, witnesses)
    return Sufficient(
        Status.PROVED if proved else Status.PARTIAL,
        literals.level,
        kept[:count].copy(),
        witnesses[:count].copy(),
    )


@lean_kernel
def _delete(
    oracle: Oracle,
    literals: Literals,
    possible: np.ndarray,
    order: np.ndarray,
    barred: np.ndarray,
    box: np.ndarray,
    kept: np.ndarray,
    witnesses: np.ndarray,
) -> tuple[int, bool]:
    """``barred`` counts the literals that rule out each cell. Return how many are kept, and whether all must be."""
    for index in order:
        count_literal(literals, index, 1.0, barred)
    for cell in range(len(box)):
        box[cell] = possible[cell] and barred[cell] == 0
    count, proved, near = 0, True, literals.point
    for index in order:
        variable = literals.sets.variable[index]
        cells = range(literals.offsets[variable], literals.offsets[variable + 1])
        count_literal(literals, index, -1.0, barred)
        opened = False
        for cell in cells:  # the box so far is safe, so search only what is new
            box[cell] = possible[cell] and barred[cell] == 0 and not box[cell]
            opened |= box[cell]
        outcome = find(oracle, box, near, witnesses[count]) if opened else NONE
        if outcome != NONE:
            count_literal(literals, index, 1.0, barred)
            if outcome == FOUND:
                near = witnesses[count]  # the next one is seldom far from it
            else:
                witnesses[count, 0], proved = -1, False
            kept[count] = index
            count += 1
        for cell in cells:
            box[cell] = possible[cell] and barred[cell] == 0
    return count, proved

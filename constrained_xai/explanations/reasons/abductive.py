"""Why? Literals that, with the theory, force the row's decision, and how far their values may range."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from constrained_xai.errors import InputError
from constrained_xai.explanations.literals import Level, Literals, check_level
from constrained_xai.explanations.reasons.least import least_reason
from constrained_xai.explanations.reasons.ordering import deletion_order, feature_order
from constrained_xai.explanations.reasons.shrinking import Sufficient, shrink_features, shrink_reason
from constrained_xai.explanations.setting import Row, Session
from constrained_xai.explanations.widening import widen
from constrained_xai.search.clock import NO_LIMIT
from constrained_xai.search.goals import breaking

# For all of a row's ranges. They are counts of nodes, not times, so that runs agree.
BOOSTED_NODES = 6_000  # enough for nine rows in ten
FOREST_NODES = 2_400  # its trees all weigh the same, so bounds are weak, and more would seldom be enough
WIDENING_SHARE = 0.05  # of the time for a least reason is held back, so that a partial one has ranges too
MOST_SPARED_SECONDS = 1.0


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
        if self.minimum:
            spared = min(session.clock.remaining() * WIDENING_SHARE, MOST_SPARED_SECONDS)
            session.clock.start(session.clock.remaining() - spared)
            reason = least_reason(session, row, Literals.of(setting, row.point, self.level))
            session.clock.start(session.clock.remaining() + spared)
        elif self.level == "feature":
            reason = shrink_features(oracle, setting.desk(), row.point, feature_order(setting, row))
        else:
            literals = Literals.of(setting, row.point, self.level)
            order = deletion_order(setting, row, literals)
            reason = shrink_reason(oracle, literals, setting.space.possible(row.point), order)
        if not self.widen or self.level != "feature":
            return reason
        literals, possible = Literals.of(setting, row.point, "feature"), setting.space.possible(row.point)
        box = literals.box(possible, literals.chosen(reason.kept))
        nodes = NO_LIMIT if self.widen == "full" else FOREST_NODES if setting.averages else BOOSTED_NODES
        maximal = widen(oracle, setting, reason.kept, row.point, possible, box, nodes)
        return reason._replace(ranges=np.packbits(box), maximal=maximal)

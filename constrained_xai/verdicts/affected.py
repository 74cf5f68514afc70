"""For which rows some features can change the decision, and which way."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.explanations.cheapest import Cheapest
from constrained_xai.explanations.contrastive import Change, describe_change
from constrained_xai.explanations.literals import Literals
from constrained_xai.explanations.setting import Row, Session
from constrained_xai.explanations.status import Status
from constrained_xai.explanations.subject import Subject
from constrained_xai.results.base import Batch, shown
from constrained_xai.results.contrast import Contrast
from constrained_xai.search.clock import Clock
from constrained_xai.search.goals import ANYTHING, breaking
from constrained_xai.verdicts.pinning import is_pinned

COLUMNS = ["status", "prediction", "becomes", "change", "changes", "pinned", "message"]


@dataclass(frozen=True)
class Flipping:
    """The query for one row: the fewest changes among some features, to ordinary values if that will do."""

    features: tuple[int, ...]

    def __call__(self, session: Session, row: Row) -> Change:
        setting, question = session.setting, breaking(row.stay)
        literals = Literals.of(setting, row.point, "feature")
        kept = ~literals.chosen(np.array(self.features))
        possible, ordinary = (
            literals.box(cells, kept)
            for cells in (setting.space.possible(row.point), setting.ordinary(row.point))
        )
        for box in [ordinary] + [possible] * bool((possible != ordinary).any()):
            search = Cheapest(box, row.point, literals.costs(), setting.space.offsets, lower=1)
            if (point := search.solve(session.oracle(question)).point) is not None:
                return describe_change(session, row, question, literals, point)._replace(status=search.status)
        return Change(search.status)


def affected(
    subject: Subject, features: Sequence[Hashable], X: Any, everyone: bool, time_limit: float | None
) -> pd.DataFrame:
    """See ``Flips.affected``."""
    numbers = tuple(map(subject.setting(subject.deployment.layout).feature_number, features))
    answers, _ = subject.answer(X, Flipping(numbers), time_limit, "flips")
    contrasts, setting = Batch(answers, Contrast), answers.setting
    rows = [row for row, own in enumerate(answers.found) if everyone or getattr(own, "counterfactuals", ())]
    oracle = Session(setting, Clock.create()).oracle(ANYTHING) if setting.ruled[list(numbers)].any() else None
    records = []
    for row in rows:
        own = contrasts[row]
        words = "; ".join(f"{name}: {shown(old)} -> {shown(new)}" for name, (old, new) in own.changes.items())
        pinned = own.status != Status.INVALID and oracle is not None
        pinned = pinned and is_pinned(setting.space, oracle, numbers, answers.points[row])  # type: ignore[arg-type]
        message = "" if own.status == Status.IMPOSSIBLE else own.message
        records.append((str(own.status), own.original, own.prediction, words, own.changes, pinned, message))
    frame = pd.DataFrame(records, index=answers.table.index[rows], columns=COLUMNS, dtype=object)
    return frame.infer_objects().astype({"pinned": bool})

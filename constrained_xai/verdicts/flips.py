"""Can changing only some features ever change a decision, and for whom?"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.errors import InputError
from constrained_xai.explanations.setting import Setting
from constrained_xai.explanations.subject import Subject
from constrained_xai.results.base import shown
from constrained_xai.search.goals import Question, parting, wins
from constrained_xai.search.oracle import FOUND, NONE, UNKNOWN
from constrained_xai.search.solvers import Solver
from constrained_xai.verdicts.affected import affected
from constrained_xai.verdicts.gaps import Gap
from constrained_xai.verdicts.hunt import FIRST_NODES, Finding, Hunt, Test, replay
from constrained_xai.verdicts.margins import Margin
from constrained_xai.verdicts.paths import Narrowing, forks
from constrained_xai.verdicts.pinning import Pinning, in_words
from constrained_xai.verdicts.verdict import OUT_OF_TIME, Verdict, announced, told_apart


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Flips(Verdict):
    """The verdict of ``can_flip``. Where it holds, the witness is two rows that are decided differently.

    Attributes
    ----------
    features : tuple
        The features that may change.
    pinned_by : tuple
        The other features that rules bind them to. Free these too, to see every change.
    """

    features: tuple[Hashable, ...]
    pinned_by: tuple[Hashable, ...]
    _subject: Subject

    def affected(self, X: Any, *, everyone: bool = False, time_limit: float | None = None) -> pd.DataFrame:
        """Return the rows whose decision these features can change, under the index of ``X``.

        The columns are ``status``, ``prediction``, what it ``becomes``, the ``change`` that does it in words,
        those ``changes`` as a dict of old and new values, whether the rules have the row ``pinned``, and a
        ``message``. With ``everyone=True`` the other rows are there too, as ``impossible``, ``invalid`` or
        ``unknown``. As in a row's explanations, a value goes missing only in a column that has gaps.
        """
        return affected(self._subject, self.features, X, everyone, time_limit)


def can_flip(subject: Subject, features: Sequence[Hashable], time_limit: float | None = None) -> Flips:
    """See ``Explainer.can_flip``."""
    if len(features) == 1 and isinstance(features[0], list | set | pd.Index | np.ndarray):
        features = tuple(features[0])
    if not features:
        raise InputError("can_flip needs the features that may change, such as can_flip('sex').")
    setting = subject.setting(subject.deployment.layout)
    twins = tuple(dict.fromkeys(map(setting.feature_number, features)))
    labels = in_words([setting.space.features[twin].label for twin in twins])
    hunt = Hunt.start(subject, setting.space, subject.seconds(time_limit), twins)
    pinning = Pinning.of(hunt)
    tolerance = setting.tolerance
    what = "change a decision" if tolerance is None else f"move a prediction by more than {shown(tolerance)}"
    verdict = partial(
        Flips,
        question=f"Can changing only {labels} ever {what}?",
        features=tuple(setting.names[twin] for twin in twins),
        pinned_by=pinning.partners,
        _subject=subject,
    )
    call = ", ".join(repr(name) for name in [*(setting.names[twin] for twin in twins), *pinning.partners])
    note = pinning.note + f" To change them together, ask can_flip({call})." * bool(pinning.partners)
    if not setting.usage[list(twins)].any():
        proxies = in_words([str(name) for name in pinning.partners])
        note = f" The theory binds it to {proxies}, which may stand in for it: ask can_flip({call})."
        return verdict(holds=False, message=f"The model never tests {labels}." + note * bool(proxies))
    if pinning.vacuous:
        return verdict(holds=False, message=note.strip(), vacuous=True)

    found = (
        _decisions_part(hunt, setting) if tolerance is None else _predictions_part(hunt, setting, tolerance)
    )
    if found.outcome == UNKNOWN:
        return announced(verdict(holds=None, message=OUT_OF_TIME + note))
    if found.point is None:
        proof = (
            "are decided alike"
            if tolerance is None
            else "are predicted that close, the rounding of sums aside"
        )
        return verdict(
            holds=False, message=f"Any two possible rows that differ only in {labels} {proof}.{note}"
        )
    table = hunt.realise(found.point)
    _, predictions = replay(
        subject.deployment, setting.space.model, setting.scores(hunt.rows(found.point)), table
    )
    if tolerance is not None:
        texts = told_apart(*predictions)
    elif setting.cut_off is not None:
        texts = tuple(f"{'>=' if own else '<'} {shown(setting.cut_off)}" for own in predictions)  # type: ignore[assignment]
    else:
        texts = shown(predictions[0]), shown(predictions[1])
    message = f"Two rows that differ only in {labels} are predicted {texts[0]} and {texts[1]}."
    message += hunt.oddities(found.point) + note
    return verdict(holds=True, message=message, predictions=tuple(predictions), **hunt.describe(table))


def _decisions_part(hunt: Hunt, setting: Setting) -> Finding:
    """Look for two rows in different classes. The first may be taken to have the earlier of the two."""
    n_classes = len(np.asarray(setting.head.classes))
    question = tuple(
        goal for position in range(n_classes - 1) for goal in parting(wins(setting.head, position))
    )

    def shows(point: np.ndarray) -> bool:
        return len(set(setting.head.decide(setting.scores(hunt.rows(point))))) == 2

    def search(own: Hunt) -> Finding:
        found = replace(own, effort=FIRST_NODES).search(setting.solver, question, shows)
        if found.outcome != UNKNOWN:
            return found
        # Rows that reach the same leaves cannot part, but bounds on their sums do not show it.
        return own.search(setting.solver, question, shows, list(forks(own.problem)))

    return _from_real_row(hunt, setting.solver, question, shows) or hunt.ordinary_first(search)


def _predictions_part(hunt: Hunt, setting: Setting, tolerance: float) -> Finding:
    margin = Margin.of(setting.space.model, setting.head, 0).straightened()
    gap = Gap(hunt.problem, margin, margin, tolerance)

    def shows(point: np.ndarray) -> bool:
        return bool(np.ptp(setting.head.predict(setting.scores(hunt.rows(point))).astype(float)) > tolerance)

    if not (question := gap.question()):
        return Finding(NONE)
    return _from_real_row(hunt, gap.solver, question, shows) or hunt.ordinary_first(
        lambda own: gap.search(own, shows)
    )


def _from_real_row(hunt: Hunt, solver: Solver, question: Question, shows: Test) -> Finding | None:
    """Look for a witness whose first row is a real one."""
    problem = hunt.problem

    def either_row(anchor: np.ndarray) -> list[Narrowing]:
        own = {twin: np.arange(problem.space.sizes[twin]) == anchor[twin] for twin in problem.twins}
        return [[(alias[twin], mask) for twin, mask in own.items()] for alias in problem.alias]

    for point in filter(shows, hunt.around_real_rows(hunt.oracle(solver, question), either_row)):
        if (
            not (hunt.anchors[:, : len(hunt.space.features)] == point[: len(hunt.space.features)])
            .all(axis=1)
            .any()
        ):
            point[problem.alias] = problem.rows(point)[::-1]
        return Finding(FOUND, point)
    return None

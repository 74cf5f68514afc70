"""All the reasons, or all the contrasts, of one row: sequences that search only as far as they are read."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from constrained_xai.errors import IncompleteWarning, InputError
from constrained_xai.explanations.all_contrasts import ContrastSearch, describe
from constrained_xai.explanations.all_reasons import ReasonSearch, in_every_reason, in_some_reason
from constrained_xai.explanations.contrastive import Change
from constrained_xai.explanations.least import LeastReasonSearch
from constrained_xai.explanations.literals import Level, Literals, check_level
from constrained_xai.explanations.running import Answers, answer, replay
from constrained_xai.explanations.setting import Row, Session, Setting
from constrained_xai.explanations.status import Status
from constrained_xai.explanations.subject import Subject
from constrained_xai.model.deployment import Deployment
from constrained_xai.results.base import joined
from constrained_xai.results.contrast import Contrast
from constrained_xai.results.lazy import Enumeration
from constrained_xai.results.reason import Reason
from constrained_xai.search.goals import ANYTHING

# Contrasts that are at hand share a call of the user's model. At feature level each needs its ranges too.
REPLAYED_AT_FIRST = {"feature": 32, "condition": 512}


class Opened(NamedTuple):
    """A search that has not begun."""

    row: Row
    search: Any
    status: Status = Status.PROVED


@dataclass(frozen=True)
class _Opening:
    """The query that sets a search up."""

    reasons: bool
    minimum: bool
    level: Level
    limit: int | None
    target: Any = None

    def __post_init__(self) -> None:
        check_level(self.level)
        if self.limit is not None and (not isinstance(self.limit, int | np.integer) or self.limit < 1):
            raise InputError(f"limit= is a whole number, 1 or more, or None; got {self.limit!r}.")

    def __call__(self, session: Session, row: Row) -> Opened:
        setting, literals = session.setting, Literals.of(session.setting, row.point, self.level)
        if self.reasons:
            return Opened(row, (LeastReasonSearch if self.minimum else ReasonSearch)(row, literals))
        question, possible = setting.wanted(row, self.target), setting.space.possible(row.point)
        if question is None:
            return Opened(row, ContrastSearch(ANYTHING, literals, possible, found=[row.point], complete=True))
        return Opened(row, ContrastSearch(question, literals, possible, minimum=self.minimum))


class Features(tuple):
    """Names of features, in column order. Unless ``complete``, time ran out and others may belong too."""

    complete: bool

    def __new__(cls, names: Iterable[Hashable] = (), complete: bool = True) -> Self:
        features = super().__new__(cls, names)
        features.complete = complete
        return features

    def __repr__(self) -> str:
        return super().__repr__() + " and perhaps others" * (not self.complete)


class Reasons(Enumeration[Reason]):
    """The subset-minimal reasons of one row, or those of least size. Their values are not widened.

    Attributes
    ----------
    complete : bool
        Whether it is proved that there are no others.
    status, prediction, message
        As for every result.
    in_some, in_every : tuple
        The features that occur in some, and in every, reason of this kind, whatever ``limit`` is. Each has its
        own ``.complete``. Subset-minimal reasons need not be listed for this, and each gets the time limit anew.

    Examples
    --------
    >>> import constrained_xai as cx
    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    >>> explainer = cx.Explainer(DecisionTreeClassifier().fit(X, X.a | X.b), X)
    >>> reasons = explainer.all_abductive({"a": 1, "b": 1})
    >>> sorted(reason.features for reason in reasons), reasons.complete
    ([('a',), ('b',)], True)
    >>> reasons.in_some, reasons.in_every
    (('a', 'b'), ())
    """

    _kind, _columns = Reason, ["size", "features", "conditions"]
    _HEADER = ("", "conditions")

    @cached_property
    def in_some(self) -> Features:
        return self._occurring(np.any, lambda session, row: in_some_reason(session, row, self._literals))

    @cached_property
    def in_every(self) -> Features:
        return self._occurring(np.all, in_every_reason)

    @property
    def _literals(self) -> Literals:
        return self._found.search.literals

    def _occurring(self, combine: Callable, by_duality: Callable) -> Features:
        """Read the answer off the whole list if that is at hand or needed, and otherwise off the contrasts."""
        if self._invalid:
            return Features(complete=False)
        progress, names = self._progress, self._setting.names
        if self._minimum:
            progress.reach(np.inf)
        variable = self._literals.sets.variable
        listed = [np.bincount(variable[own.kept], minlength=len(names)) > 0 for own in progress.search.found]
        chosen, complete = combine(np.reshape(listed, (-1, len(names))), axis=0), progress.complete
        if not complete and not (self._minimum and combine is np.any):
            sure, decided = progress.aside(lambda session: by_duality(session, self._found.row))
            chosen = sure | chosen if combine is np.any else sure
            complete = decided and not self._minimum
        if not complete:
            message = "Time ran out, so other features may belong too; raise time_limit."
            warnings.warn(message, IncompleteWarning, stacklevel=4)
        return Features([names[feature] for feature in np.flatnonzero(chosen)], complete)

    def _line(self, item: Reason) -> tuple[str, ...]:
        return (joined(item.conditions) or "every possible row",)


class Contrasts(Enumeration[Contrast]):
    """The subset-minimal contrasts of one row, smallest first, or those of least size.

    Attributes
    ----------
    complete : bool
        Whether it is proved that there are no others.
    status, message
        As for every result.
    prediction
        What the row itself is predicted. Each contrast has the prediction that it reaches.
    """

    _kind, _columns = Contrast, ["prediction", "cost", "features", "conditions"]
    _HEADER = ("", "prediction", "conditions")
    _deployment: Deployment

    def __init__(
        self, answers: Answers, minimum: bool, limit: int | None, seconds: float, deployment: Deployment
    ) -> None:
        super().__init__(answers, minimum, limit, seconds)
        vars(self).update(_deployment=copy(deployment))
        self._deployment.data = None  # a result holds no other row

    def _described(self, first: int, stop: int) -> list[Change]:
        search = self._progress.search
        points = search.found[first : max(stop, 4 * first + REPLAYED_AT_FIRST[search.literals.level])]
        changes = self._progress.aside(
            lambda session: [self._describe(session, point) for point in points], timed=False
        )
        self._replay(self._setting, changes)
        return changes

    def _describe(self, session: Session, point: np.ndarray) -> Change:
        search = self._progress.search
        if search.question == ANYTHING:
            return Change(Status.PROVED, point, cost=0)
        return describe(session, self._found.row, search.question, search.literals, point)

    def _replay(self, setting: Setting, changes: list[Change]) -> None:
        table = self._table.take(np.zeros(len(changes), int))
        replay(self._deployment, Answers(setting, table, self._point[None], self._scores[None], changes))

    def _line(self, item: Contrast) -> tuple[str, ...]:
        conditions = joined(item.conditions)
        return f"predicted {self._decision(item.prediction)}", f"if {conditions}" if conditions else "already"


def all_reasons(
    subject: Subject, x: Any, *, minimum: bool, level: Level, limit: int | None, time_limit: float | None
) -> Reasons:
    """See ``Explainer.all_abductive``."""
    opening, table, seconds = (
        _Opening(True, minimum, level, limit),
        subject.one_row(x),
        subject.seconds(time_limit),
    )
    answers = answer(subject.setting(table.layout), table, opening, subject.runner, seconds, "reasons")
    return Reasons(answers, minimum, limit, seconds)


def all_contrasts(
    subject: Subject,
    x: Any,
    *,
    minimum: bool,
    level: Level,
    limit: int | None,
    target: Any,
    time_limit: float | None,
) -> Contrasts:
    """See ``Explainer.all_contrastive``."""
    opening, table = _Opening(False, minimum, level, limit, target), subject.one_row(x)
    seconds = subject.seconds(time_limit)
    answers = answer(subject.setting(table.layout), table, opening, subject.runner, seconds, "contrasts")
    return Contrasts(answers, minimum, limit, seconds, subject.deployment)

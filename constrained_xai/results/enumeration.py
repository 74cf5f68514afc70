"""All the reasons, or all the contrasts, of one row: sequences that search only as far as they are read."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, overload

import numpy as np
import pandas as pd

from constrained_xai.errors import IncompleteWarning, InputError
from constrained_xai.explanations.all_contrasts import ContrastSearch, describe
from constrained_xai.explanations.all_reasons import ReasonSearch, in_every_reason, in_some_reason
from constrained_xai.explanations.contrastive import Change
from constrained_xai.explanations.least import LeastReasonSearch
from constrained_xai.explanations.literals import Level, Literals, check_level
from constrained_xai.explanations.progress import Progress
from constrained_xai.explanations.running import Answers, answer, replay
from constrained_xai.explanations.setting import Row, Session
from constrained_xai.explanations.status import Status
from constrained_xai.explanations.subject import Subject
from constrained_xai.results.base import PRINTED_ROWS, Result, joined
from constrained_xai.results.contrast import Contrast
from constrained_xai.results.reason import Reason
from constrained_xai.search.goals import ANYTHING

R = TypeVar("R", bound=Result)


class _Opened(NamedTuple):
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

    def __call__(self, session: Session, row: Row) -> _Opened:
        setting, literals = session.setting, Literals.of(session.setting, row.point, self.level)
        if self.reasons:
            return _Opened(row, (LeastReasonSearch if self.minimum else ReasonSearch)(row, literals))
        question, possible = setting.wanted(row, self.target), setting.space.possible(row.point)
        if question is None:
            return _Opened(
                row, ContrastSearch(ANYTHING, literals, possible, found=[row.point], complete=True)
            )
        return _Opened(row, ContrastSearch(question, literals, possible, minimum=self.minimum))


class Features(tuple):
    """Names of features, in column order. Unless ``complete``, time ran out and others may belong too."""

    complete: bool

    def __new__(cls, names: Iterable[Hashable] = (), complete: bool = True) -> Self:
        features = super().__new__(cls, names)
        features.complete = complete
        return features

    def __repr__(self) -> str:
        return super().__repr__() + " and perhaps others" * (not self.complete)


class Enumeration(Result, Sequence[R]):
    """Explanations of one row. Iterating and indexing search only as far as they need.

    ``len``, ``complete``, ``status``, ``message`` and ``to_frame`` search to the end, or to a limit. The time
    limit counts only the time spent on searching.
    """

    _kind: type[R]
    _columns: ClassVar[list[str]]
    _opening: _Opening
    _progress: Progress
    _items: list[R]

    def __init__(self, answers: Answers, opening: _Opening, seconds: float) -> None:
        found = answers.found[0]
        super().__init__(answers.setting, answers.table, answers.points[0], answers.scores[0], found)
        progress = Progress(answers.setting, getattr(found, "search", None), seconds)
        vars(self).update(_opening=opening, _progress=progress, _items=[])

    @property
    def complete(self) -> bool:
        """Whether it is proved that there are no others."""
        count = len(self)
        return not self._invalid and self._progress.reach(count + 1) == count and self._progress.complete

    @property
    def status(self) -> Status:
        """``proved`` if it is complete or has reached ``limit``, and otherwise as for every result."""
        if self._invalid:
            return Status.INVALID
        count = len(self)
        if count == self._opening.limit or self._progress.complete:
            return Status.PROVED if count else Status.IMPOSSIBLE
        return Status.PARTIAL if count else Status.UNKNOWN

    def to_frame(self) -> pd.DataFrame:
        """Return a line for each explanation."""
        records = [{"prediction": item.prediction, **item._record()} for item in self[:]]
        return pd.DataFrame(records, columns=self._columns)

    def __len__(self) -> int:
        return self._reach(np.inf)

    def __bool__(self) -> bool:
        return self._reach(1) > 0

    def __iter__(self) -> Iterator[R]:
        position = 0
        while self._reach(position + 1) > position:
            yield self._item(position)
            position += 1

    @overload
    def __getitem__(self, position: int) -> R: ...

    @overload
    def __getitem__(self, position: slice) -> list[R]: ...

    def __getitem__(self, position: int | slice) -> R | list[R]:
        if isinstance(position, slice):
            forward = (
                position.stop is not None and min(position.start or 0, position.stop, position.step or 1) >= 0
            )
            return list(map(self._item, range(self._reach(position.stop if forward else np.inf))[position]))
        count = self._reach(position + 1 if position >= 0 else np.inf)
        if not -count <= position < count:
            why = f": {self.message}" if self.message else ""
            raise IndexError(f"There is no {self._noun} at position {position}; {count} found{why}.")
        return self._item(position % count)

    @property
    def _invalid(self) -> bool:
        return self._found.status == Status.INVALID

    @property
    def _noun(self) -> str:
        return self._kind.__name__.lower()

    def _reach(self, count: float) -> int:
        """Search until there are so many, and return how many of them there are."""
        return self._progress.reach(min(count, self._opening.limit or np.inf))

    def _item(self, position: int) -> R:
        with self._progress.lock:
            if position >= len(self._items):
                for found in self._described(len(self._items), position + 1):
                    self._items.append(
                        self._kind(self._setting, self._table, self._point, self._scores, found)
                    )
        return self._items[position]

    def _described(self, first: int, stop: int) -> list[Any]:
        """Return the answers from ``first`` on, at least up to ``stop``."""
        return self._progress.search.found[first:stop]

    @cached_property
    def _own_prediction(self) -> Any:
        return None if self._invalid else self._setting.head.predict(self._scores[None]).tolist()[0]

    def _headline(self) -> str:
        count, kind = len(self), "least" if self._opening.minimum else "subset-minimal"
        many = f"{count:,} {kind} {self._noun}{'s' * (count != 1)}"
        return f"Predicted {self._decision(self.prediction)}: {many}"

    def _lines(self) -> list[tuple[str, ...]]:
        lines = [(str(number), *self._line(item)) for number, item in enumerate(self[:PRINTED_ROWS])]
        return lines + [("...", *[""] * (len(own) - 1)) for own in lines[:1] if len(self) > PRINTED_ROWS]

    def _line(self, item: R) -> tuple[str, ...]:
        raise NotImplementedError

    def _caveat(self) -> str:
        if len(self) == self._opening.limit:
            known = self._progress.complete and len(self._progress.search.found) == len(self)
            return "" if known else f"stopped at limit={len(self)}; .complete says whether there are others"
        return {
            Status.PARTIAL: f"time ran out: each {self._noun} is proved, but there may be others",
            Status.UNKNOWN: f"time ran out before any {self._noun} was proved",
            Status.IMPOSSIBLE: "no possible row gets the wanted prediction",
        }.get(self.status, "")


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
        if self._opening.minimum:
            progress.reach(np.inf)
        variable = self._literals.sets.variable
        listed = [np.bincount(variable[own.kept], minlength=len(names)) > 0 for own in progress.search.found]
        chosen, complete = combine(np.reshape(listed, (-1, len(names))), axis=0), progress.complete
        if not complete and not (self._opening.minimum and combine is np.any):
            sure, decided = progress.aside(lambda session: by_duality(session, self._found.row))
            chosen = sure | chosen if combine is np.any else sure
            complete = decided and not self._opening.minimum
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
    _deployment: Any

    def _described(self, first: int, stop: int) -> list[Change]:
        search, row = self._progress.search, self._found.row
        points = search.found[first : max(stop, 4 * first + PRINTED_ROWS)]  # they share a call of the model
        if search.question == ANYTHING:
            return [Change(Status.PROVED, row.point, cost=0)]
        changes = self._progress.aside(
            lambda session: [describe(session, row, search.question, search.literals, own) for own in points],
            timed=False,
        )
        table = self._table.take(np.zeros(len(changes), int))
        replay(
            self._deployment, Answers(self._setting, table, self._point[None], self._scores[None], changes)
        )
        return changes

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
    return Reasons(answers, opening, seconds)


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
    contrasts, deployment = Contrasts(answers, opening, seconds), copy(subject.deployment)
    deployment.data = None  # a result holds no other row
    vars(contrasts).update(_deployment=deployment)
    return contrasts

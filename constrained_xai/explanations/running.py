"""From a table to an answer for each row: locating, time limits, threads, replay and the one warning."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from constrained_xai.batches import Runner
from constrained_xai.errors import IncompleteWarning, InputError, MisreadError
from constrained_xai.explanations.setting import Row, Session, Setting
from constrained_xai.explanations.status import Status
from constrained_xai.model.deployment import Deployment
from constrained_xai.model.table import Table

Query = Callable[[Session, Row], Any]  # returns a named tuple with a ``status``, and any ``counterfactuals``

REPLAYED_VALUES = 1 << 21  # in one call of the user's model


class Invalid(NamedTuple):
    """In place of an answer."""

    message: str
    status: Status = Status.INVALID


@dataclass(frozen=True, eq=False)
class Answers:
    """A query's answers, still in cells, beside the rows that they are about."""

    setting: Setting
    table: Table
    points: np.ndarray
    scores: np.ndarray
    found: list[Any]


class _Brake:
    """Stops the threads that work on a batch."""

    def __init__(self) -> None:
        self._pulled, self._flags = False, dict[int, np.ndarray]()

    @contextmanager
    def holding(self, flag: np.ndarray) -> Iterator[None]:
        self._flags[id(flag)] = flag
        flag[0] = self._pulled
        try:
            yield
        finally:
            del self._flags[id(flag)]

    def pull(self) -> None:
        self._pulled = True
        for flag in list(self._flags.values()):
            flag[0] = True


class _Job(NamedTuple):
    setting: Setting
    query: Query
    time_limit: float
    brake: _Brake


def check_time_limit(seconds: float | None) -> float:
    """Return a time limit as a number; None means no limit."""
    if seconds is None:
        return np.inf
    if not isinstance(seconds, int | float | np.number) or not seconds > 0:
        raise InputError(f"time_limit= is a positive number of seconds a row, or None; got {seconds!r}.")
    return float(seconds)


def answer(
    setting: Setting, table: Table, query: Query, runner: Runner, time_limit: float, label: str
) -> Answers:
    """Run a query on every valid row."""
    table = table.snapshot()
    points = np.empty((len(table), len(setting.space.offsets) - 1), np.int32)
    found: list[Any] = [None] * len(table)
    for rows, part in table.chunks():
        points[rows], invalid = setting.space.locate(part)
        for row, message in invalid.items():
            found[rows.start + row] = Invalid(message)
    scores = setting.scores(points)
    valid = np.array([row for row, own in enumerate(found) if own is None], int)
    job = _Job(setting, query, time_limit, _Brake())
    given = query.read(table) if hasattr(query, "read") else np.full(len(table), None)

    def take(rows: slice) -> tuple[np.ndarray, ...]:
        return points[valid[rows]], scores[valid[rows]], given[valid[rows]]

    try:
        parts = runner.map(_work, job, take, len(valid), label=label)
        for rows, results in parts:
            for row, result in zip(valid[rows].tolist(), results, strict=True):
                found[row] = result
    finally:
        job.brake.pull()  # after Ctrl-C, other threads stop too
    _warn_of_gaps(found)
    return Answers(setting, table, points, scores, found)


def replay(deployment: Deployment, answers: Answers) -> None:
    """Raise unless the user's own model decides each counterfactual, made from its row, as we do."""
    pairs = [
        (row, point) for row, own in enumerate(answers.found) for point in getattr(own, "counterfactuals", ())
    ]
    rows, points = [row for row, _ in pairs], [point for _, point in pairs]
    setting, step = answers.setting, max(1, REPLAYED_VALUES // len(answers.table.layout.names))
    for first in range(0, len(rows), step):
        own, cells = np.array(rows[first : first + step]), np.array(points[first : first + step])
        theirs = deployment.replay(setting.space.realise(cells, answers.table.take(own)))
        ours = setting.head.predict(setting.scores(cells))
        if setting.tolerance is None:
            differs = ours != theirs
        else:
            differs = ~np.isclose(ours, theirs, rtol=1e-5, atol=1e-5 * np.abs(theirs).max())
        if differs.any():
            wrong = differs.argmax()
            raise MisreadError(
                f"{deployment.source.name} predicts {theirs[wrong]} for a row derived from row "
                f"{answers.table.index[own[wrong]]}, where we read {ours[wrong]}. If the model was changed or "
                "fitted again, make a new Explainer; otherwise report this with the framework's version."
            )


def _work(job: _Job, part: tuple[np.ndarray, ...]) -> list[Any]:
    (points, scores, givens), session, results = part, job.setting.session(), []
    cancelled = session.clock.cancelled
    with job.brake.holding(cancelled):
        for point, stay, given in zip(points, job.setting.stays(scores), givens, strict=True):
            if cancelled[0]:
                break
            session.clock.start(job.time_limit)
            results.append(job.query(session, Row(point, stay, given)))
    return results


def _warn_of_gaps(found: list[Any]) -> None:
    counts = Counter(own.status for own in found)
    if counts.keys() <= {Status.PROVED, Status.IMPOSSIBLE}:
        return
    advice = {
        Status.PARTIAL: "time ran out before all was proved; raise time_limit",
        Status.UNKNOWN: "time ran out with nothing to show; raise time_limit",
        Status.INVALID: next((f"first: {own.message}" for own in found if own.status == Status.INVALID), ""),
    }
    gaps = [f"{counts[status]} {status} ({why})" for status, why in advice.items() if counts[status]]
    rows = "1 row" if len(found) == 1 else f"{len(found)} rows"
    warnings.warn(
        f"Of {rows}: {', '.join(gaps)}. See each result's .message.", IncompleteWarning, stacklevel=5
    )

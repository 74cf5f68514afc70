"""The answer to "why not?"."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from constrained_xai.explanations.literals import Literals
from constrained_xai.explanations.status import Status
from constrained_xai.model.table import Table
from constrained_xai.results.base import Result
from constrained_xai.results.wording import decision, joined
from constrained_xai.theory.conditions import Condition


class Contrast(Result):
    """Changes to a row that give it another prediction.

    Attributes
    ----------
    status, message
        As for every result.
    prediction
        What the changed row is predicted; None if there is no contrast to show.
    original
        What the row itself is predicted.
    features : tuple
        The names of the features that change, in column order.
    conditions : tuple of Condition
        Every possible row within them, the other features unchanged, gets ``prediction``. At
        ``level="condition"`` they are the model's and theory's own tests that change their answer.
    counterfactual
        One such row, as a one-row input that the model takes. None if there is no contrast to show.
    changes : dict
        For each changed feature, its value in the row and in the counterfactual.
    cost : float or None
        The number of changes; from ``recourse``, the cost under its actions.
    """

    _HEADER, _ASIDE, _PLURAL = ("condition", "change"), "({})", "Contrasts"
    _COLUMNS = "original", "cost", "features", "conditions"

    @cached_property
    def prediction(self) -> Any:
        if self._target is None:
            return None
        return self._setting.head.predict(self._setting.scores(self._target[None])).tolist()[0]

    @property
    def original(self) -> Any:
        return self._own_prediction

    @property
    def features(self) -> tuple[Hashable, ...]:
        return tuple(self._setting.names[feature] for feature in self._changed)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        if self._target is None or not self._changed:
            return ()
        if self._found.ranges is None:
            after = Literals.of(self._setting, self._point, "condition")._replace(point=self._target)
            flipped = sorted(
                np.flatnonzero(after.broken(self._point)).tolist(), key=after.sets.variable.__getitem__
            )
            return tuple(self._condition(after.sets.variable[index], after.mask(index)) for index in flipped)
        box = np.unpackbits(self._found.ranges).view(bool)
        return tuple(self._condition(feature, box[self._setting.cells(feature)]) for feature in self._changed)

    @property
    def counterfactual(self) -> Any:
        return None if self._target is None else self._after.native

    @cached_property
    def changes(self) -> dict[Hashable, tuple[Any, Any]]:
        features = [self._setting.space.features[feature] for feature in self._changed]
        return {
            own.name: (self.row_values[own.name], own.values(self._after).tolist()[0]) for own in features
        }

    @property
    def cost(self) -> float | None:
        return None if self._target is None else self._found.cost

    @property
    def _target(self) -> np.ndarray | None:
        return None if self._invalid else self._found.point

    @cached_property
    def _after(self) -> Table:
        return self._realised(self._found.point)

    @cached_property
    def _changed(self) -> list[int]:
        if self._target is None:
            return []
        return np.flatnonzero((self._target != self._point)[: len(self._setting.names)]).tolist()

    def _headline(self) -> str:
        original = decision(self._setting, self.original)
        if self._target is None:
            verb = "exists" if self.status == Status.IMPOSSIBLE else "was found"
            return f"Predicted {original}, and no {type(self).__name__.lower()} {verb}"
        if not self._changed:
            return f"Predicted {original} already"
        if self.prediction == self.original:
            return f"Still predicted {original} if"
        return f"Predicted {decision(self._setting, self.prediction)}, not {original}, if"

    def _lines(self) -> list[tuple[str, ...]]:
        return [
            (
                str(own),
                " -> ".join(self._value_text(own.feature, end, own) for end in self.changes[own.feature]),
            )
            for own in self.conditions
        ]

    def _rests_on_assumptions(self) -> bool:
        """One change is the least there is, whichever rows are possible."""
        return self.status == Status.IMPOSSIBLE or len(self._changed) > 1

    def _caveat(self) -> str:
        return {
            Status.PARTIAL: "time ran out: the contrast holds, but a smaller one may exist",
            Status.UNKNOWN: "time ran out before any contrast was found or ruled out",
            Status.IMPOSSIBLE: "no possible row that is allowed gets the wanted prediction",
        }.get(self.status, "")

    def _record(self) -> dict[str, Any]:
        values = self.original, self.cost, self.features, joined(self.conditions)
        return dict(zip(self._COLUMNS, values, strict=True))

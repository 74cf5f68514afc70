"""What all results share, and batches of them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import FrozenInstanceError, dataclass
from functools import cached_property
from html import escape
from textwrap import fill
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

import numpy as np
import pandas as pd

from constrained_xai.explanations.running import Answers
from constrained_xai.explanations.setting import Setting
from constrained_xai.explanations.status import Status
from constrained_xai.model.table import Table
from constrained_xai.theory.conditions import Condition
from constrained_xai.theory.wording import in_notebook

PRINTED_ROWS = 10


def shown(value: Any) -> str:
    """Return a value as people write it."""
    if value is None or (np.ndim(value) == 0 and pd.isna(value)):
        return "missing"
    return f"{value:.10g}" if isinstance(value, float | np.floating) else str(value)


def joined(conditions: Sequence[Condition]) -> str:
    """Return conditions as one line."""
    return " and ".join(f"({own})" if " or " in str(own) else str(own) for own in conditions)


class Result:
    """An answer about one row. It holds that row and the model, and no other row."""

    _HEADER: ClassVar[tuple[str, ...]]  # of the lines, in a notebook
    _PLURAL: ClassVar[str]
    _setting: Setting
    _table: Table
    _point: np.ndarray
    _scores: np.ndarray
    _found: Any

    def __init__(
        self, setting: Setting, table: Table, point: np.ndarray, scores: np.ndarray, found: Any
    ) -> None:
        vars(self).update(_setting=setting, _table=table, _point=point, _scores=scores, _found=found)

    @property
    def status(self) -> Status:
        """``proved``, ``partial``, ``impossible``, ``unknown`` or ``invalid``."""
        return self._found.status

    @property
    def prediction(self) -> Any:
        """The model's decision, or a regressor's value; None for an invalid row."""
        return self._own_prediction

    @property
    def message(self) -> str:
        """Why the status is not ``proved``, and anything unusual about the row; often empty."""
        if self.status == Status.INVALID:
            return self._found.message
        unseen = self._setting.space.unseen[self._setting.space.offsets[:-1] + self._point]
        notes = [
            f"{name} is {shown(self.row_values[name])!r}, a level that the model never saw"
            for name, strange, used in zip(self._setting.names, unseen, self._setting.usage, strict=False)
            if strange and used
        ]
        return "; ".join(filter(None, [self._caveat(), *notes]))

    @property
    def row(self) -> Any:
        """The row that was explained, as a one-row input."""
        return self._table.native

    @cached_property
    def row_values(self) -> dict[Hashable, Any]:
        """The row's value of each feature."""
        return {
            feature.name: feature.values(self._table).tolist()[0] for feature in self._setting.space.features
        }

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to {name!r}: results are frozen")

    def __repr__(self) -> str:
        if self.status == Status.INVALID:
            return f"Not explained [invalid]: {self.message}"
        lines = [f"[{self.status}] {self._headline()}", *(f"  {line}" for line in _aligned(self._lines()))]
        return "\n".join(lines + [fill(note, 100, subsequent_indent="  ") for note in self._footnotes()])

    def _repr_html_(self) -> str:
        if self.status == Status.INVALID:
            return in_notebook(f"<p>{escape(repr(self))}</p>")
        lines = [
            [part[1:-1] if part[:1] + part[-1:] == "()" else part for part in line] for line in self._lines()
        ]
        table = _html_table(pd.DataFrame(lines, columns=self._HEADER), index=False) if lines else ""
        notes = "".join(f"<div><small>{escape(note)}</small></div>" for note in self._footnotes())
        return in_notebook(f"[{self.status}] <b>{escape(self._headline())}</b>{table}{notes}")

    def _headline(self) -> str:
        raise NotImplementedError

    def _lines(self) -> list[tuple[str, ...]]:
        raise NotImplementedError

    def _caveat(self) -> str:
        raise NotImplementedError

    def _record(self) -> dict[str, Any]:
        """Return the result's columns in a batch's frame."""
        raise NotImplementedError

    def _rests_on_assumptions(self) -> bool:
        return True

    def _footnotes(self) -> list[str]:
        left_out = self._setting.space.left_out(self._point) if self._rests_on_assumptions() else ""
        return [f"Note: {self.message}."] * bool(self.message) + [f"Left out: {left_out}."] * bool(left_out)

    @cached_property
    def _own_prediction(self) -> Any:
        return (
            None
            if self.status == Status.INVALID
            else self._setting.head.predict(self._scores[None]).tolist()[0]
        )

    def _decision(self, prediction: Any) -> str:
        """Return a prediction in words."""
        setting = self._setting
        if setting.tolerance is not None:
            return f"{prediction:.6g}"
        if setting.cut_off is not None:
            return f"{'>=' if prediction else '<'} {shown(setting.cut_off)}"
        return shown(prediction)

    def _condition(self, feature: int, mask: np.ndarray) -> Condition:
        within = self._possible[self._setting.cells(feature)]
        return self._setting.space.features[feature].condition(mask, within)

    def _realised(self, point: np.ndarray) -> Table:
        return self._setting.space.realise(point[None], self._table)

    @cached_property
    def _possible(self) -> np.ndarray:
        return self._setting.space.possible(self._point)


R = TypeVar("R", bound=Result)


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Sequence[R], Generic[R]):
    """A result for each row, in order."""

    _answers: Answers
    _kind: type[R]

    @overload
    def __getitem__(self, position: int) -> R: ...

    @overload
    def __getitem__(self, position: slice) -> Self: ...

    def __getitem__(self, position: int | slice) -> R | Self:
        own = self._answers
        if isinstance(position, slice):
            parts = own.table.take(position), own.points[position], own.scores[position], own.found[position]
            return type(self)(Answers(own.setting, *parts), self._kind)
        found, position = own.found[position], position % len(self)
        table = own.table if len(self) == 1 else own.table.take(slice(position, position + 1))
        return self._kind(own.setting, table, own.points[position], own.scores[position], found)

    def __len__(self) -> int:
        return len(self._answers.found)

    def __iter__(self) -> Iterator[R]:
        return (self[position] for position in range(len(self)))

    @property
    def index(self) -> pd.Index:
        """The index of the rows that were passed."""
        return self._answers.table.index

    @property
    def statuses(self) -> list[Status]:
        """The status of each row."""
        return [found.status for found in self._answers.found]

    def to_frame(self) -> pd.DataFrame:
        """Return a line for each row, under the rows' own index."""
        records = [
            {
                "status": str(result.status),
                "prediction": result.prediction,
                **result._record(),
                "message": result.message,
            }
            for result in self
        ]
        return pd.DataFrame(
            records, index=self.index, columns=None if records else ["status", "prediction", "message"]
        )

    def __repr__(self) -> str:
        parts = [
            f"Row {label}: {result!r}" for label, result in zip(self.index, self[:PRINTED_ROWS], strict=False)
        ]
        return "\n\n".join([self._summary(), *parts, *["..."] * (len(self) > PRINTED_ROWS)])

    def _repr_html_(self) -> str:
        frame = self[:PRINTED_ROWS].to_frame()
        frame = frame.loc[:, [name not in ("features", "maximal") for name in frame.columns]]
        more = f"; the first {PRINTED_ROWS} are shown, and .to_frame() has all" * (len(self) > PRINTED_ROWS)
        return in_notebook(f"<p>{escape(self._summary() + more)}</p>{_html_table(frame, index=True)}")

    def _summary(self) -> str:
        statuses, rows = self.statuses, f"{len(self)} row{'s' * (len(self) != 1)}"
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in Status if status in statuses)
        return f"{self._kind._PLURAL} for {rows}{': ' * bool(counts)}{counts}"


def _html_table(frame: pd.DataFrame, *, index: bool) -> str:
    with pd.option_context("display.max_colwidth", None):
        table = frame.to_html(index=index, justify="left", border=0, float_format="{:.4g}".format)
    return table.replace("<td>", '<td style="text-align:left">')


def _aligned(lines: list[tuple[str, ...]]) -> list[str]:
    widths = [min(60, max(map(len, column))) for column in zip(*lines, strict=True)]
    return [
        "   ".join(part.ljust(width) for part, width in zip(line, widths, strict=True)).rstrip()
        for line in lines
    ]

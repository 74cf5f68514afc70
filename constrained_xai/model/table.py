"""Rows in the model's column order, kept in the container and dtypes that the user gave."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from constrained_xai.errors import InputError

Container = Literal["pandas", "polars", "array", "sparse"]

FEW_VALUES = 2048  # up to here, making them all objects is quicker than asking pandas for each column


@dataclass(frozen=True)
class Layout:
    """The shape of the user's input, so that rows we make go into the model as theirs do."""

    container: Container
    names: tuple[Hashable, ...]
    dtypes: tuple[Any, ...]  # NumPy or pandas dtypes, for polars too
    absent: float = field(default=0.0, compare=False)  # what a sparse matrix leaves out: 0, or NaN
    # Columns that the model takes only as float32. They are rounded on the way out, so rules see what was given.
    narrowed: tuple[int, ...] = field(default=(), compare=False)

    @cached_property
    def text_columns(self) -> tuple[int, ...]:
        """The columns whose dtype is not one of numbers: text, categories, objects, dates."""
        return tuple(column for column, dtype in enumerate(self.dtypes) if dtype.kind not in "biuf")

    @cached_property
    def number_columns(self) -> np.ndarray:
        """The other columns."""
        return np.setdiff1d(np.arange(len(self.dtypes)), self.text_columns).astype(int)

    def build(self, numbers: np.ndarray, text: Mapping[int, Any] | None = None) -> Table:
        """Make rows from a float matrix, with the columns in ``text`` taken from there.

        A column keeps its dtype where its values fit. Otherwise it becomes float64 or object, and a
        category column gains the levels that it lacks.
        """
        return Table(self._data(numbers, text or {})[0], self)

    def adopt(self, values: np.ndarray) -> Table:
        """Make rows of values that bring no dtypes. The table's layout has the dtypes that came of it."""
        numbers, own = np.full(values.shape, np.nan), self.number_columns
        try:
            numbers[:, own] = values[:, own]
            apart: Sequence[int] = self.text_columns
        except (TypeError, ValueError):
            apart = range(len(self.dtypes))
        data, dtypes = self._data(numbers, {column: values[:, column] for column in apart})
        return Table(data, self if dtypes == self.dtypes else replace(self, dtypes=dtypes))

    def _data(self, numbers: np.ndarray, text: Mapping[int, Any]) -> tuple[Any, tuple[Any, ...]]:
        """Return the rows in their container, and their dtypes."""
        floats = not text and len(self._by_dtype) == 1 and self.dtypes[0] in (np.float32, np.float64)
        if self.container not in ("sparse", "array") and not floats:
            columns = self._fitted(numbers, text)
            frame = pd.DataFrame(dict(enumerate(map(_unguessed, columns))), copy=False)
            frame.columns = self._labels
            return frame, tuple(values.dtype for values in columns)
        if text and self.container == "array":
            numbers = np.stack([np.asarray(text.get(n, own)) for n, own in enumerate(numbers.T)], axis=1)
        matrix = _fit(numbers, self.dtypes[0])
        dtypes = (matrix.dtype,) * len(self.dtypes)
        if self.container == "sparse":
            return self._sparse(matrix), dtypes
        return matrix if self.container == "array" else pd.DataFrame(matrix, columns=self._labels), dtypes

    def _fitted(self, numbers: np.ndarray, text: Mapping[int, Any]) -> list[Any]:
        """Return the columns. Those of one NumPy dtype are cast together, and alone only if they do not fit."""
        fitted: dict[int, np.ndarray] = {}
        for dtype, columns in self._by_dtype.items():
            if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
                block = numbers.T[columns]
                with np.errstate(invalid="ignore", over="ignore"):
                    cast = block.astype(dtype, order="C")
                fits = ((cast == block) | (np.isnan(cast) & np.isnan(block))).all(axis=1)
                fitted.update(compress(zip(columns, cast, strict=True), fits))
        return [
            fitted[column]
            if column in fitted and column not in text
            else _fit(text.get(column, numbers[:, column]), dtype)
            for column, dtype in enumerate(self.dtypes)
        ]

    @cached_property
    def _by_dtype(self) -> dict[Any, list[int]]:
        columns: dict[Any, list[int]] = {}
        for column, dtype in enumerate(self.dtypes):
            columns.setdefault(dtype, []).append(column)
        return columns

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self.names, tupleize_cols=False)

    def _sparse(self, matrix: np.ndarray) -> Any:
        from scipy.sparse import csr_matrix

        stored = np.nonzero(~np.isnan(matrix) if np.isnan(self.absent) else matrix != 0)
        return csr_matrix((matrix[stored], stored), shape=matrix.shape)


@dataclass(frozen=True, eq=False)
class Table:
    """A pandas frame (for polars too), a 2-D array or a CSR matrix, converted only when asked."""

    data: Any
    layout: Layout

    def __len__(self) -> int:
        return self.data.shape[0]

    @property
    def index(self) -> pd.Index:
        return self.data.index if isinstance(self.data, pd.DataFrame) else pd.RangeIndex(len(self))

    @property
    def native(self) -> Any:
        """The rows as the user's model takes them."""
        if narrowed := self.layout.narrowed:
            with np.errstate(over="ignore"):
                if not isinstance(self.data, pd.DataFrame):
                    return self.data.astype(np.float32)
                return self.data.astype({self.layout.names[column]: np.float32 for column in narrowed})
        if self.layout.container != "polars":
            return self.data
        import polars

        def convert(values: pd.Series) -> Any:
            if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
                return polars.Series(values.to_numpy(), nan_to_null=True)
            items = values.to_numpy(object, na_value=None).tolist()
            if isinstance(values.dtype, pd.CategoricalDtype):
                return polars.Series(items, dtype=polars.Enum(values.dtype.categories.tolist()))
            return polars.Series(items, dtype=polars.String if values.isna().all() else None)

        return polars.DataFrame({name: convert(values) for name, values in self.data.items()})

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values as a C-ordered float64 matrix, with NaN in the layout's text columns."""
        text = self.layout.text_columns
        if self.layout.container == "sparse":
            entries = self.data.tocoo()
            numbers = np.full(self.data.shape, self.layout.absent)
            numbers[entries.row, entries.col] = entries.data
        elif text:
            numbers, own = np.full(self.data.shape, np.nan), self.layout.number_columns
            if self._objects is not None:
                numbers[:, own] = np.where(pd.isna(values := self._objects[:, own]), np.nan, values)
            elif len(own):
                numbers[:, own] = self.data.iloc[:, own].to_numpy(np.float64, na_value=np.nan)
        elif isinstance(self.data, pd.DataFrame):
            plain = all(isinstance(dtype, np.dtype) for dtype in self.layout._by_dtype)
            numbers = (
                self.data.to_numpy(np.float64) if plain else self.data.to_numpy(np.float64, na_value=np.nan)
            )
        else:
            numbers = self.data
        return np.require(numbers, np.float64, ["C", "W"])

    @cached_property
    def text(self) -> dict[int, np.ndarray]:
        """The layout's text columns, as arrays of objects."""
        columns = self.layout.text_columns
        if columns and self._objects is not None:
            return {column: self._objects[:, column] for column in columns}
        return {column: self.data.iloc[:, column].to_numpy(object) for column in columns}

    @cached_property
    def _objects(self) -> np.ndarray | None:
        """All the values as objects, unless they are a large frame."""
        if not isinstance(self.data, pd.DataFrame):
            return self.data.astype(object)
        return self.data.to_numpy(object) if len(self) * len(self.layout.names) <= FEW_VALUES else None

    def values(self, column: int) -> np.ndarray:
        """Return one column: float64 if its dtype is one of numbers, else objects."""
        return self.text[column] if column in self.text else self.numbers[:, column]

    def as_numbers(self, column: int) -> np.ndarray:
        """Return one column as float64, or name the value that is no number."""
        values = self.values(column)
        if values.dtype != object:
            return values
        gone = pd.isna(values)
        for row in np.flatnonzero(~gone):
            if not isinstance(values[row], Real | np.bool_):
                raise InputError(
                    f"Column {self.layout.names[column]!r} holds the text {values[row]!r} (row "
                    f"{self.index[row]}), but the model reads numbers there. Convert the column, for example "
                    "with pandas.to_numeric, or explain the pipeline that encodes it."
                )
        return np.where(gone, np.nan, values).astype(np.float64)

    def snapshot(self) -> Table:
        """Return a copy that later changes to the user's rows do not reach."""
        data, dtypes = self.data, list(self.layout._by_dtype)
        if not isinstance(data, pd.DataFrame) or dtypes not in ([np.float64], [np.float32]):
            return Table(data.copy(), self.layout)
        # As one block: pandas takes a step for each block in everything, and frames often have one a column.
        return Table(
            pd.DataFrame(data.to_numpy(copy=True), data.index, data.columns, copy=False), self.layout
        )

    def take(self, rows: slice | Sequence[int] | np.ndarray) -> Table:
        """Return some rows, by position."""
        if not isinstance(self.data, pd.DataFrame):
            return Table(self.data[rows], self.layout)
        frame = self.data.iloc[rows]
        if isinstance(frame.index, pd.MultiIndex):  # its levels would keep the other rows' labels
            frame = frame.set_axis(frame.index.remove_unused_levels())
        return Table(frame, self.layout)

    def chunks(self, values: int = 1 << 20) -> Iterator[tuple[slice, Table]]:
        """Split into parts of about so many values, to keep working memory flat."""
        step = max(1, values // len(self.layout.names))
        if len(self) <= step:
            yield slice(0, len(self)), self
            return
        for first in range(0, len(self), step):
            rows = slice(first, min(first + step, len(self)))
            yield rows, self.take(rows)


def _unguessed(values: Any) -> Any:
    """Keep pandas from guessing another dtype for objects."""
    return pd.Series(values, dtype=object, copy=False) if values.dtype == object else values


def _fit(values: Any, dtype: Any) -> Any:
    """Return the values in the dtype if it holds them exactly, else in a wider one."""
    values = values if isinstance(values, np.ndarray) else np.array(values, object)
    if isinstance(dtype, pd.CategoricalDtype):
        return _categorical(values, dtype)
    if dtype.kind not in "biuf":
        return (
            values.astype(object)
            if isinstance(dtype, np.dtype)
            else pd.array(values.astype(object), dtype=dtype)
        )
    try:
        numbers = np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except (TypeError, ValueError):
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        if isinstance(dtype, np.dtype):
            cast = numbers.astype(dtype)
            return cast if np.array_equal(cast, numbers, equal_nan=True) else numbers
        present = numbers[~np.isnan(numbers)]
        if not np.array_equal(present.astype(dtype.numpy_dtype), present):
            return numbers
        fitted = pd.array(np.where(np.isnan(numbers), 0, numbers).astype(dtype.numpy_dtype), dtype=dtype)
    fitted[np.isnan(numbers)] = pd.NA
    return fitted


def _categorical(values: np.ndarray, dtype: pd.CategoricalDtype) -> pd.Categorical:
    """Return the values as categories, with those that the dtype lacks added to its levels."""
    levels = dtype.categories.tolist()
    known, present = dict(zip(levels, range(len(levels)), strict=True)), ~pd.isna(values)
    codes = np.full(len(values), -1)
    codes[present] = [known.setdefault(value, len(known)) for value in values[present].astype(object)]
    wide = dtype if len(known) == len(levels) else pd.CategoricalDtype(list(known), dtype.ordered)
    return pd.Categorical.from_codes(codes, dtype=wide, validate=False)

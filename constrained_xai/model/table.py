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
_FRAMES = ("pandas", "polars")

FEW_VALUES = 2048  # up to here, making them all objects is quicker than asking pandas for each column
PART_VALUES = 1 << 17  # a megabyte of floats
WHOLE_FLOATS = 2.0**53  # from here on, float64 skips whole numbers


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
    def category_columns(self) -> tuple[int, ...]:
        """Those of them whose dtype is category."""
        return tuple(n for n in self.text_columns if isinstance(self.dtypes[n], pd.CategoricalDtype))

    @cached_property
    def number_columns(self) -> np.ndarray:
        """The columns of numbers."""
        return np.setdiff1d(np.arange(len(self.dtypes)), self.text_columns).astype(int)

    @cached_property
    def type_codes(self) -> np.ndarray:
        """The number of the letter by which NumPy knows each dtype, be it nullable or not."""
        return np.array([ord(getattr(getattr(own, "numpy_dtype", own), "char", "O")) for own in self.dtypes])

    @cached_property
    def plain(self) -> bool:
        """Whether the rows are dense, and all their dtypes are NumPy's numbers of up to 64 bits."""
        return self.container != "sparse" and all(
            isinstance(own, np.dtype) and own.kind in "biuf" and own.itemsize <= 8 for own in self._by_dtype
        )

    def build(self, numbers: np.ndarray, text: Mapping[int, Any] | None = None, index: Any = None) -> Table:
        """Make rows that keep a float64 matrix, with the columns in ``text`` taken from there.

        A column keeps its dtype where its values fit. Otherwise it becomes float64 or object, and a
        category column gains the levels that it lacks.
        """
        if self.plain and not text:
            return _Matrix(numbers, self, index)
        return Table(_labelled(self._data(numbers, text or {})[0], index), self)

    def adopt(self, values: np.ndarray, index: Any = None) -> Table:
        """Make rows of values that bring no dtypes. The table's layout has the dtypes that came of it."""
        numbers, own = np.full(values.shape, np.nan), self.number_columns
        try:
            numbers[:, own] = values[:, own]
            apart: Sequence[int] = self.text_columns
        except (TypeError, ValueError):
            apart = range(len(self.dtypes))
        narrow = (pair for pair in self._by_dtype.items() if pair[0] != np.float64)
        if self.plain and not apart and all(_cast(numbers.T[own], dtype)[1].all() for dtype, own in narrow):
            return _Matrix(numbers, self, index)
        data, dtypes = self._data(numbers, {column: values[:, column] for column in apart})
        return Table(_labelled(data, index), self if dtypes == self.dtypes else replace(self, dtypes=dtypes))

    def _data(self, numbers: np.ndarray, text: Mapping[int, Any]) -> tuple[Any, tuple[Any, ...]]:
        """Return the rows in their container, and their dtypes."""
        floats = not text and len(self._by_dtype) == 1 and self.dtypes[0] in (np.float32, np.float64)
        if self.container in _FRAMES and not floats:
            columns = self._fitted(numbers, text)
            frame = pd.DataFrame(dict(enumerate(map(_unguessed, columns))), copy=False)
            frame.columns = self._labels
            return frame, tuple(values.dtype for values in columns)
        if text and self.container == "array":
            numbers = np.stack([np.asarray(text.get(n, own)) for n, own in enumerate(numbers.T)], axis=1)
        matrix = (
            numbers.copy("K") if floats and self.dtypes[0] == np.float64 else _fit(numbers, self.dtypes[0])
        )
        dtypes = (matrix.dtype,) * len(self.dtypes)
        if self.container == "sparse":
            return self._sparse(matrix), dtypes
        if self.container == "array":
            return matrix, dtypes
        return pd.DataFrame(matrix, columns=self._labels, copy=False), dtypes

    def _fitted(self, numbers: np.ndarray, text: Mapping[int, Any]) -> list[Any]:
        """Return the columns. Those of one NumPy dtype are cast together, and alone only if they do not fit."""
        fitted: dict[int, np.ndarray] = {}
        for dtype, columns in self._by_dtype.items():
            if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
                cast, fits = _cast(numbers.T[columns], dtype)
                fitted.update(compress(zip(columns.tolist(), cast, strict=True), fits))
        return [
            fitted[column]
            if column in fitted and column not in text
            else _fit(text.get(column, numbers[:, column]), dtype)
            for column, dtype in enumerate(self.dtypes)
        ]

    @cached_property
    def _by_dtype(self) -> dict[Any, np.ndarray]:
        columns: dict[Any, list[int]] = {}
        for column, dtype in enumerate(self.dtypes):
            columns.setdefault(dtype, []).append(column)
        return {dtype: np.array(own) for dtype, own in columns.items()}

    @cached_property
    def _wide_integers(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.type_codes, list(b"lLqQ")))

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self.names, tupleize_cols=False)

    def _sparse(self, matrix: np.ndarray) -> Any:
        from scipy.sparse import csr_matrix

        stored = np.nonzero(~np.isnan(matrix) if np.isnan(self.absent) else matrix != 0)
        return csr_matrix((matrix[stored], stored), shape=matrix.shape)


class Table:
    """A pandas frame (for polars too), a 2-D array or a CSR matrix, converted only when asked."""

    _part_values = 8 * PART_VALUES  # pandas takes a step for each column of each part

    def __init__(self, data: Any, layout: Layout) -> None:
        self.data, self.layout = data, layout

    def __reduce__(self) -> tuple:
        return Table, (self.data, self.layout)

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
        """The values as a contiguous float64 matrix in either order, not to be written. Text columns hold NaN."""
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
            options = {} if self.layout.plain else {"na_value": np.nan}
            numbers = self.data.to_numpy(np.float64, **options)
        else:
            numbers = self.data
        return _contiguous(numbers)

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
        layout, small = self.layout, len(self) * len(self.layout.names) <= PART_VALUES
        if not (layout.plain and (small or list(layout._by_dtype) == [np.float64])) or self._long_columns():
            return Table(self.data.copy(), layout)
        matrix = self.numbers.copy("C" if small else "K")
        if isinstance(self.data, pd.DataFrame):
            return _Matrix(matrix, layout, self.data.index, self.data.columns)
        return _Matrix(matrix, layout)

    def take(self, rows: slice | Sequence[int] | np.ndarray) -> Table:
        """Return some rows, by position."""
        if not isinstance(self.data, pd.DataFrame):
            return Table(self.data[rows], self.layout)
        frame = self.data.iloc[rows]
        if isinstance(frame.index, pd.MultiIndex):
            frame = frame.set_axis(_trimmed(frame.index))
        return Table(frame, self.layout)

    def with_values(self, numbers: np.ndarray, text: Mapping[int, np.ndarray]) -> Table:
        """Return these rows with other values, given as for ``Layout.build``."""
        table = self.layout.build(numbers, text, self._index)
        dates = [column for column in self.layout.text_columns if self.layout.dtypes[column].kind in "mM"]
        if self.layout.container in _FRAMES and (rounded := [*self._long_columns(), *dates]):
            table = Table(table.data, self.layout)
            for column in rounded:
                self._restore(table.data, column, numbers)
        if len(text) > len(self.text):  # a column of numbers, perhaps all missing, now holds a level
            return Table(table.data, replace(self.layout, dtypes=dtypes_of(table.data)))
        return table

    def _restore(self, frame: pd.DataFrame, column: int, numbers: np.ndarray) -> None:
        """Put back the unchanged values that a float cannot carry: dates, and long integers such as identifiers."""
        old, new = self.data.iloc[:, column], frame.iloc[:, column]
        if column in self.text:
            if _unguessed(self.text[column]).equals(_unguessed(new.to_numpy(object))):
                frame.isetitem(column, old.array)
        elif old.dtype == new.dtype:
            frame.isetitem(column, old.where(numbers[:, column] == self.numbers[:, column], new.array).array)

    @property
    def _index(self) -> Any:
        """The labels of the rows, if they have any."""
        return getattr(self.data, "index", None)

    def _long_columns(self) -> list[int]:
        """Return the columns with integers that ``numbers`` may have rounded."""
        columns = self.layout._wide_integers
        if not len(columns):
            return []
        return columns[(np.abs(self.numbers[:, columns]) >= WHOLE_FLOATS).any(axis=0)].tolist()

    def chunks(self) -> Iterator[tuple[slice, Table]]:
        """Split into parts, to keep working memory flat."""
        step = max(1, self._part_values // len(self.layout.names))
        if len(self) <= step:
            yield slice(0, len(self)), self
            return
        for first in range(0, len(self), step):
            rows = slice(first, min(first + step, len(self)))
            yield rows, self.take(rows)


class _Matrix(Table):
    """Rows of a plain layout, held as numbers. A frame costs more than a search, so it is made on demand."""

    _part_values = PART_VALUES

    def __init__(self, matrix: np.ndarray, layout: Layout, index: Any = None, columns: Any = None) -> None:
        self.numbers = _contiguous(matrix)
        self.layout, self._columns = layout, columns
        self._labels = index if layout.container in _FRAMES else None

    def __reduce__(self) -> tuple:
        return _Matrix, (self.numbers, self.layout, self._labels, self._columns)

    @cached_property
    def data(self) -> Any:  # type: ignore[override]
        data = _labelled(self.layout._data(self.numbers, {})[0], self._labels)
        if self._columns is not None:
            data.columns = self._columns
        return data

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(len(self)) if self._labels is None else _as_index(self._labels)

    @property
    def _index(self) -> Any:
        return self._labels

    def snapshot(self) -> Table:
        return self

    def take(self, rows: slice | Sequence[int] | np.ndarray) -> Table:
        rows = rows if isinstance(rows, slice) else np.asarray(rows, int)
        labels = _trimmed((self.index if self._labels is None else self._labels)[rows])
        return _Matrix(self.numbers[rows], self.layout, labels, self._columns)

    def _long_columns(self) -> list[int]:
        return []


def dtypes_of(data: pd.DataFrame | np.ndarray) -> tuple[Any, ...]:
    """Return the dtype of each column."""
    return tuple(data.dtypes.tolist()) if isinstance(data, pd.DataFrame) else (data.dtype,) * data.shape[1]


def _contiguous(numbers: np.ndarray) -> np.ndarray:
    numbers = np.asarray(numbers, np.float64)
    return numbers if numbers.flags.forc else numbers.copy("K")


def _as_index(labels: pd.Index | np.ndarray) -> pd.Index:
    return labels if isinstance(labels, pd.Index) else pd.Index(labels.tolist(), tupleize_cols=False)


def _labelled(data: Any, labels: pd.Index | np.ndarray | None) -> Any:
    """Label the rows of a frame of our own."""
    if labels is not None and isinstance(data, pd.DataFrame):
        data.index = _as_index(labels)
    return data


def _trimmed(labels: Any) -> Any:
    """The levels of a MultiIndex would keep the other rows' labels."""
    return labels.remove_unused_levels() if isinstance(labels, pd.MultiIndex) else labels


def _cast(columns: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Cast each line of a matrix, and say for each whether the dtype holds it exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        cast = columns.astype(dtype, order="C")
    return cast, ((cast == columns) | (np.isnan(cast) & np.isnan(columns))).all(axis=1)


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

"""Any classifier, regressor or function over a small finite domain, as the one tree that gives its answers."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.errors import InputError, UnsupportedModelError
from constrained_xai.model.axes import LevelAxis
from constrained_xai.model.building import arithmetic
from constrained_xai.model.fidelity import quietly
from constrained_xai.model.form import Model
from constrained_xai.model.heads import Argmax, Head
from constrained_xai.model.inputs import Reader
from constrained_xai.model.links import identity
from constrained_xai.model.sets import from_runs
from constrained_xai.model.sources import Source, load_source
from constrained_xai.model.table import Layout, Table
from constrained_xai.model.trees import Trees
from constrained_xai.theory.inference import infer_types, read_data
from constrained_xai.theory.theory import as_theory
from constrained_xai.theory.types import (
    Categorical,
    FeatureType,
    Integer,
    Leveled,
    Real,
    is_number,
    sorted_levels,
)

MAX_ROWS = 1 << 16  # the tree can need a leaf for each, and every query walks it
MAX_CLASSES = 256  # each leaf has a number a class
MAX_PEELED = (
    32  # unordered levels that are tested one by one; more are halved first, to keep the tree shallow
)
RECHECKED_ROWS = 256


def as_trees(
    model: Any, data: Any = None, theory: Any = None, feature_names: Sequence[Hashable] | None = None
) -> Source:
    """Return the source of a tree model, tabulate any other model, or say why neither can be done."""
    try:
        return load_source(model)
    except UnsupportedModelError as error:
        if isinstance(model, type) or not callable(getattr(model, "predict", model)):
            raise
        refusal = error
    name = getattr(model, "__name__", type(model).__name__)
    try:
        return Tabulated(model, name, data, theory, feature_names)
    except _UntabulatedError as error:
        cause = str(refusal) if hasattr(model, "predict") else f"The function {name} is not a tree model."
        raise UnsupportedModelError(f"{cause} Nor can it be tabulated: {error}") from error.__cause__


class _UntabulatedError(Exception):
    """Why there is no table, and the way out."""


class Tabulated(Source):
    """A model's answer for every combination of values. It keeps the table and not the model."""

    wants_frame = True

    def __init__(self, model: Any, name: str, data: Any, theory: Any, feature_names: Any) -> None:
        fitted = getattr(model, "feature_names_in_", None)
        layout, kinds = _domain(model, data, as_theory(theory), feature_names, fitted)
        self.name, self.n_columns, self.kinds = name, len(kinds), dict(enumerate(kinds))
        self.wants_frame = layout.container != "array"
        self.columns = layout.names if self.wants_frame else None
        self._values = [_values(kind) for kind in kinds]
        self._axes = tuple(_axis(own) for own in self._values)
        self.dtypes = {column: dtype for column, dtype in enumerate(layout.dtypes) if dtype != np.float64}

        shape = [len(own) for own in self._values]
        codes = _combinations(shape)
        rows = layout.build(np.empty(codes.T.shape), {c: self._values[c][own] for c, own in enumerate(codes)})
        if fitted is None and hasattr(model, "n_features_in_") and layout.container != "array":
            rows = Table(rows.data.to_numpy(), replace(layout, container="array"))
        self._labels, self._outputs, self._head = _answers(model, rows)

    def predict(self, X: Any, head: int = 0) -> np.ndarray:
        return self._labels[self._positions(X)]

    def outputs(self, X: Any, head: int = 0) -> np.ndarray:
        return self._outputs[self._positions(X)]

    def read(self, layout: Layout) -> Model:
        return self._model

    def _positions(self, X: Any) -> np.ndarray:
        table = Reader.create(self).read(X)[0]
        positions = np.zeros(len(table), np.int64)
        for column, (axis, values) in enumerate(zip(self._axes, self._values, strict=True)):
            cells = axis.locate(table.values(column))
            if axis.refused[cells].any():
                raise InputError(
                    f"A value of {table.layout.names[column]!r} is not in the table of {self.name}."
                )
            positions = positions * len(values) + np.minimum(cells, len(values) - 1)
        return positions

    @cached_property
    def _model(self) -> Model:
        """Test the columns in order, each only where the answer still depends on it."""
        _, first, answers = np.unique(self._outputs, axis=0, return_index=True, return_inverse=True)
        nodes: list[list[int]] = []  # a split, a right child, a row of the table and a number of rows
        splits: dict[tuple[int, int, int], int] = {}
        stack = [(answers.reshape(len(self._values[0]), -1), 0, 0, len(answers), -1)]
        while stack:
            block, column, low, count, parent = stack.pop()  # the rows of a block are values from ``low`` on
            if parent >= 0:
                nodes[parent][1] = len(nodes)
            while column + 1 < self.n_columns and (block == block[0]).all():
                column, low = column + 1, 0
                block = block[0].reshape(len(self._values[column]), -1)
            if (block == block[0]).all():
                nodes.append([-1, 0, first[block[0, 0]], count])
                continue
            peeled = isinstance(self.kinds[column], Categorical) and len(block) <= MAX_PEELED
            width = 1 if peeled else len(block) // 2
            split = splits.setdefault((column, low if peeled else 0, low + width), len(splits))
            share = count // len(block) * width
            stack.append((block[width:], column, low + width, count - share, len(nodes)))
            stack.append((block[:width], column, low, share, -1))
            nodes.append([split, 0, 0, count])
        split, right, row, cover = np.array(nodes, np.int32).T.copy()
        value = np.where(split[:, None] < 0, self._outputs[row], 0.0)
        trees = Trees(np.array([0, len(nodes)], np.int32), split, right, value, np.zeros(1, np.int32))
        tests = np.array(list(splits), np.int32).reshape(-1, 3)
        sets = from_runs(tests[:, 0], np.ones(len(tests), int), tests[:, 1:])
        return Model(
            self._axes, sets, trees, arithmetic(np.zeros(value.shape[1])), (self._head,), cover.astype(float)
        )


def _domain(
    model: Any, data: Any, theory: Any, feature_names: Any, fitted: Any
) -> tuple[Layout, list[FeatureType]]:
    """Return how the model takes its rows, and a finite type for each column."""
    fitted = None if fitted is None else list(fitted)
    table = None
    if data is not None:
        table, own = read_data(
            data, fitted if fitted and hasattr(data, "columns") else fitted or feature_names
        )
        if fitted and hasattr(data, "columns") and list(table.layout.names) != fitted:
            raise InputError(f"data must have the columns that the model was fitted on: {fitted}.")
    else:
        own = fitted or list(feature_names if feature_names is not None else theory.features)
    names = list(map(str, own if feature_names is None else feature_names))
    if not names or len(names) != getattr(model, "n_features_in_", len(own)) or len(names) != len(own):
        raise _UntabulatedError(
            "its columns are not known. Pass its rows as data, or a theory with a type for each column, in order."
        )
    inferred = [Real()] * len(names) if table is None else infer_types(table, [None] * len(names))
    kinds = [
        _finite(name, theory.features.get(name), guess, None if table is None else table.values(column))
        for column, (name, guess) in enumerate(zip(names, inferred, strict=True))
    ]
    if (count := math.prod(sizes := [_size(kind) for kind in kinds])) > MAX_ROWS:
        most = int(np.argmax(np.array(sizes, float)))
        raise _UntabulatedError(
            f"its columns have {f'{count:,}' if count < 1e15 else 'over 10^15'} combinations of values "
            f"({names[most]!r} has {sizes[most]:,}), and the limit is {MAX_ROWS:,}. Narrow their types in the theory."
        )
    if table is None:
        return Layout("pandas", tuple(own), tuple(map(_dtype, kinds))), kinds
    container = "pandas" if fitted and table.layout.container == "array" else table.layout.container
    return replace(table.layout, container="array" if container == "sparse" else container), kinds


def _finite(
    name: str, declared: FeatureType | None, guess: FeatureType, values: np.ndarray | None
) -> FeatureType:
    """Return the declared type, with what it leaves open taken from the data."""
    kind = guess if declared is None or declared.leaves_open else declared
    missing = guess.missing if declared is None or declared.missing is None else declared.missing
    if isinstance(kind, Leveled) and kind.levels and kind.closed is not False:
        return replace(kind, closed=True, missing=missing)
    seen = (
        np.empty(0)
        if values is None
        else pd.to_numeric(values[~pd.isna(values)], errors="coerce").astype(float)
    )
    whole = len(seen) > 0 and bool(np.all(np.isfinite(seen) & (seen == np.floor(seen))))
    if isinstance(kind, Integer) or (isinstance(kind, Real) and kind is guess and whole):
        low = seen.min() if kind.low is None and whole else kind.low
        high = seen.max() if kind.high is None and whole else kind.high
        if low is not None and high is not None and math.ceil(low) <= high:
            return Integer(math.ceil(low), math.floor(high), missing=missing, source="data")
    raise _UntabulatedError(
        f"{name!r} is {kind.domain()}, which is no finite set. If it has only a few values, "
        "declare them in the theory: Integer(low, high), Boolean(), Ordinal(levels) or Categorical(levels)."
    )


def _size(kind: Any) -> int:
    return (len(kind.levels) if isinstance(kind, Leveled) else kind.high - kind.low + 1) + bool(kind.missing)


def _values(kind: Any) -> np.ndarray:
    levels = kind.levels if isinstance(kind, Leveled) else range(kind.low, kind.high + 1)
    return np.fromiter([*levels, *[np.nan] * bool(kind.missing)], object)


def _axis(values: np.ndarray) -> LevelAxis:
    gap = bool(pd.isna(values[-1]))
    levels = tuple(values[: len(values) - gap])
    return LevelAxis(levels, np.array([*[False] * len(levels), True, not gap]))


def _dtype(kind: FeatureType) -> np.dtype:
    values = _values(kind).tolist()
    return np.array(values).dtype if all(map(is_number, values)) else np.dtype(object)


def _combinations(shape: Sequence[int]) -> np.ndarray:
    """Return (columns, rows): the position of each value, with the last column running fastest."""
    strides = np.cumprod([1, *shape[:0:-1]])[::-1]
    return np.arange(math.prod(shape)) // strides[:, None] % np.array(shape)[:, None]


def _answers(model: Any, rows: Table) -> tuple[np.ndarray, np.ndarray, Head]:
    """Return each row's prediction and outputs, and the head that makes the first of the second."""
    ask = _caller(model.predict, by_row=False) if hasattr(model, "predict") else _caller(model, by_row=True)
    labels, sample = ask(rows), np.random.default_rng(0).permutation(len(rows))[:RECHECKED_ROWS]
    classes = getattr(model, "classes_", None)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise _UntabulatedError("it must give one label or one finite number for each row.")
    again, regressor = ask(rows.take(sample)).ravel(), classes is None and labels.dtype.kind == "f"
    if not (
        np.allclose(again, labels[sample], atol=1e-9) if regressor else np.array_equal(again, labels[sample])
    ):
        raise _UntabulatedError(
            "asked twice about the same rows, it gave other answers. Fix its random seed."
        )
    if regressor:
        return labels.astype(float), labels.astype(float)[:, None], Head(range(1))
    if classes is None:
        distinct = sorted_levels(set(labels.tolist()))
        classes = np.array([False, True] if labels.dtype == bool else distinct, labels.dtype)
    if len(classes := np.asarray(classes)) > MAX_CLASSES:
        raise _UntabulatedError(
            f"it has {len(classes):,} labels, and the limit is {MAX_CLASSES}. For a score, return floats."
        )
    if hasattr(model, "predict_proba"):
        shares = _caller(model.predict_proba, by_row=False)(rows).astype(float)
        if np.isfinite(shares).all() and np.array_equal(classes[shares.argmax(axis=1)], labels):
            return labels, shares, Head(range(len(classes)), classes, Argmax(), identity)
    return labels, (labels[:, None] == classes).astype(float), Head(range(len(classes)), classes, Argmax())


def _caller(function: Callable[..., Any], *, by_row: bool) -> Callable[[Table], np.ndarray]:
    """A function takes the columns as its parameters, or else all rows, or else, with ``by_row``, one."""

    def answers(rows: Table) -> Any:
        names, values = rows.layout.names, np.asarray(rows.data, object)
        if by_row and _parameters(function) == set(names):
            return [function(**dict(zip(map(str, names), own, strict=True))) for own in values]
        try:
            if len(found := function(rows.native)) == len(rows) or not by_row:
                return found
        except Exception:
            if not by_row:
                raise
        labels = pd.Index(names, tupleize_cols=False)
        return [
            function(own if rows.layout.container == "array" else pd.Series(own, labels)) for own in values
        ]

    def ask(rows: Table) -> np.ndarray:
        try:
            with quietly():
                found = answers(rows)
            listed = pd.Series(found).to_numpy() if isinstance(found, list) else np.asarray(found)
        except Exception as error:
            raise _UntabulatedError(
                f"it raised {type(error).__name__} ({error}). It must be fitted, and take every combination "
                "of its columns' values. Narrow their types in the theory."
            ) from error
        return np.array(found) if isinstance(found, list) and len(found) and np.ndim(found[0]) else listed

    return ask


def _parameters(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return set()

"""Check a reading against the framework, so that a changed format gives an error and never a wrong proof."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.errors import InputError, MisreadError
from constrained_xai.model.axes import Axis, LevelAxis, NumberAxis
from constrained_xai.model.form import Model
from constrained_xai.model.sources import Source
from constrained_xai.model.table import Layout, Table

PROBE_ROWS = 512  # every value of a probe lies beside a threshold, so each row tests each tree's whole path
LARGEST_PROBE = 1e30  # frameworks add up their input to look for infinities, which overflows above this

_QUIET: ContextVar[bool] = ContextVar("quiet", default=False)


class _WhileQuiet(type):
    def __subclasscheck__(cls, other: type) -> bool:
        return _QUIET.get()


class _AnyWarningWhileQuiet(Warning, metaclass=_WhileQuiet):
    """A category whose filter matches nothing outside ``quietly``."""


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the warnings that a framework gives about rows that we made, such as an unseen level.

    ``catch_warnings`` would hide those of other threads too, and for good if two threads overlap in it.
    """
    warnings.simplefilter("ignore", _AnyWarningWhileQuiet)
    token = _QUIET.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _QUIET.reset(token)


def probe_rows(model: Model, layout: Layout, n_rows: int = PROBE_ROWS, seed: int = 0) -> Table:
    """Draw rows that the model accepts, with each number at the very edge of its cell."""
    random = np.random.default_rng(seed)
    dtypes = [  # probes must not become text, or an error about text would quote ours and not the user's
        np.dtype(object) if isinstance(axis, NumberAxis) and pd.api.types.is_string_dtype(dtype) else dtype
        for axis, dtype in zip(model.axes, layout.dtypes, strict=True)
    ]
    layout = replace(layout, dtypes=tuple(dtypes))
    numbers, text = np.zeros((n_rows, len(model.axes)), order="F"), {}
    probes = cache(partial(_probes, layout.container == "array"))  # unused columns share an axis
    for column, (axis, dtype) in enumerate(zip(model.axes, layout.dtypes, strict=True)):
        values = probes(axis, dtype)
        if not len(values):
            raise MisreadError(f"The model accepts no value of dtype {dtype} in {layout.names[column]!r}.")
        if isinstance(axis, NumberAxis):
            numbers[:, column] = values[random.integers(len(values), size=n_rows)]
        else:
            text[column] = values[random.integers(len(values), size=n_rows)]
    return layout.build(numbers, text)


def check_reading(source: Source, model: Model, table: Table) -> None:
    """Raise unless the form and the framework agree on all the rows, which the model must accept."""
    scores, rows = model.scores(model.locate(table)), table.native
    for number, head in enumerate(model.heads):
        with quietly():
            ours, theirs = head.outputs(scores), _answer(source, source.outputs, rows, number)
            if ours.shape != theirs.shape:
                raise _misread(source, f"it gives outputs of shape {theirs.shape}, and we read {ours.shape}")
            finite = np.abs(theirs[np.isfinite(theirs)])
            step = (
                64 * np.finfo(np.result_type(np.float32, theirs.dtype)).eps + 64 * np.finfo(model.dtype).eps
            )
            close = np.isclose(ours, theirs, rtol=step, atol=step * finite.max(initial=0), equal_nan=True)
            differs = ~close.all(axis=1)
            if head.classes is not None and not differs.any():
                ours, theirs = head.predict(scores), _answer(source, source.predict, rows, number)
                differs = ours != theirs
        if differs.any():
            row = differs.argmax()
            raise _misread(
                source,
                f"on {differs.sum()} of {len(table)} rows it differs from our reading "
                f"(it gives {theirs[row]}, and we read {ours[row]})",
            )


def _answer(source: Source, ask: Callable[[Any, int], Any], rows: Any, head: int) -> np.ndarray:
    try:
        return np.asarray(ask(rows, head))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # frameworks have classes of their own
        cause = f"it raises {type(error).__name__} on rows that we read as acceptable ({error})"
        raise _misread(source, cause) from error


def _misread(source: Source, what: str) -> MisreadError:
    return MisreadError(
        f"{source.name} cannot be explained exactly: {what}. A subclass that changes how the model predicts, or "
        "a newer release of its framework, can cause this. Pass the plain model, or report it with the versions."
    )


def _probes(in_array: bool, axis: Axis, dtype: np.dtype) -> np.ndarray:
    values = _number_probes(axis, dtype) if isinstance(axis, NumberAxis) else _level_probes(axis, dtype)
    if in_array and dtype.kind in "iu" and isinstance(axis, NumberAxis):
        # One fraction would turn the whole array into floats, which LightGBM rounds differently.
        values = np.trunc(values[(np.iinfo(dtype).min <= values) & (values < np.iinfo(dtype).max)])
    return values[~axis.refused[axis.locate(values)]]


def _number_probes(axis: NumberAxis, dtype: np.dtype) -> np.ndarray:
    own = getattr(dtype, "numpy_dtype", dtype)
    if own.kind == "b" or (own.kind in "iu" and own.itemsize < 4):
        # Widening such a column would change how a pipeline rounds its float32 neighbours.
        low, high = (0, 1) if own.kind == "b" else (np.iinfo(own).min, np.iinfo(own).max)
        return np.clip(np.r_[np.floor(axis.cuts), np.floor(axis.cuts) + 1, 0, 1], low, high)
    values = np.concatenate(axis.edges(np.float32 if own == np.float32 else np.float64))
    values = np.append(values[np.abs(values) < LARGEST_PROBE], 0.0)
    if axis.refused[axis.locate(values)].all():
        values = np.r_[values, 1.0, -1.0]
    return np.append(values, np.full(1 + len(values) // 16, np.nan))


def _level_probes(axis: LevelAxis, dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "mM" and not axis.levels:
        return np.array([None])
    stranger = 0 if dtype.kind in "iuf" and not axis.levels else axis.stranger()
    others = [np.nan] if dtype.kind == "b" else [stranger, np.nan]
    return np.fromiter([*axis.levels, *others], object)

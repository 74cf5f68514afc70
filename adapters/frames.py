"""Hand frames to a framework in the form that it reads fastest, and that means the same."""

from collections.abc import Container, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.errors import InputError
from constrained_xai.model.foreign import from_polars
from constrained_xai.model.sources import comes_from
from constrained_xai.model.table import Layout


def is_plain(model: Any, package: str) -> bool:
    """Does the model predict by the framework's own methods? An override may need the frame as it is."""
    methods = (getattr(model, name, None) for name in ("predict", "predict_proba"))
    return all(method is None or method.__module__.partition(".")[0] == package for method in methods)


def as_pandas(X: Any) -> Any:
    """Convert a polars frame, and leave any other rows as they are."""
    return from_polars(X) if comes_from(X, "polars") else X


def numbers(X: pd.DataFrame | np.ndarray) -> np.ndarray:
    """Return columns of numbers as float64, whatever their dtypes and their way to mark a gap."""
    try:
        return X.to_numpy(np.float64) if isinstance(X, pd.DataFrame) else np.asarray(X, np.float64)
    except (TypeError, ValueError):  # pandas.NA is no float
        values = np.asarray(X, object)
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)


def look_like_codes(levels: Sequence[Any]) -> bool:
    """Are these levels numbers other than their own positions?"""
    return all(isinstance(level, Real) for level in levels) and list(levels) != list(range(len(levels)))


def check_codes(layout: Layout, fitted: Mapping[int, pd.CategoricalDtype], matched: Container[int]) -> None:
    """Refuse the columns in which the framework would silently take positions for values, or the reverse."""
    for column, (name, dtype) in enumerate(zip(layout.names, layout.dtypes, strict=True)):
        if column in matched:
            continue
        if isinstance(dtype, pd.CategoricalDtype):
            raise InputError(
                f"Column {name!r} has the dtype category, but the model reads numbers there. Convert it to "
                "the numbers that the model was fitted on."
            )
        if column in fitted and look_like_codes(fitted[column].categories.tolist()):
            raise InputError(
                f"The model was fitted with {name!r} as a category whose levels are numbers, and would read "
                "plain numbers there as positions among them. Convert it with astype('category')."
            )


def coded(X: Any, levels: Mapping[int, Sequence[Any]]) -> Any:
    """Return rows with each level replaced by its position, or by NaN if it has none."""
    if not levels:
        return X
    values = np.array(X, object)
    for column, own in levels.items():
        codes = dict(zip(own, range(len(own)), strict=True))
        values[:, column] = [codes.get(value, np.nan) for value in values[:, column]]
    return values

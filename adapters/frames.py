"""Hand frames to a framework in the form that it reads fastest, and that means the same."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.model.sources import comes_from


def is_plain(model: Any, package: str) -> bool:
    """Does the model predict by the framework's own methods? An override may need the frame as it is."""
    methods = (getattr(model, name, None) for name in ("predict", "predict_proba"))
    return all(method is None or method.__module__.partition(".")[0] == package for method in methods)


def as_pandas(X: Any) -> Any:
    """Convert a polars frame, and leave any other rows as they are."""
    if not comes_from(X, "polars"):
        return X
    return pd.DataFrame({values.name: values.to_numpy() for values in X.get_columns()})


def numbers(X: pd.DataFrame | np.ndarray) -> np.ndarray:
    """Return columns of numbers as float64, whatever their dtypes and their way to mark a gap."""
    try:
        return np.asarray(X, np.float64)
    except (TypeError, ValueError):  # pandas.NA is no float
        values = np.asarray(X, object)
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)


def text_columns(X: Any) -> list[int]:
    """Return the columns whose dtype is not one of numbers."""
    dtypes = X.dtypes.tolist() if isinstance(X, pd.DataFrame) else [X.dtype] * X.shape[1]
    return [column for column, dtype in enumerate(dtypes) if dtype.kind not in "biuf"]


def coded(X: Any, levels: Mapping[int, Sequence[Any]]) -> Any:
    """Return rows with each level replaced by its position, or by NaN if it has none."""
    if not levels:
        return X
    values = np.array(X, object)
    for column, own in levels.items():
        codes = dict(zip(own, range(len(own)), strict=True))
        values[:, column] = [codes.get(value, np.nan) for value in values[:, column]]
    return values

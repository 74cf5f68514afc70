"""Containers that are read by way of pandas: polars frames, and XGBoost's DMatrix."""

from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.errors import InputError


def from_polars(frame: Any) -> pd.DataFrame:
    """Convert column by column, which needs no Arrow library."""
    if not hasattr(frame, "get_columns"):
        raise InputError(f"X is a polars {type(frame).__name__}; pass a polars DataFrame.")

    def convert(values: Any) -> pd.Series:
        array = values.to_numpy()
        if (kind := values.dtype.base_type().__name__) in ("Categorical", "Enum"):
            return pd.Series(
                pd.Categorical(array, values.dtype.categories.to_list() if kind == "Enum" else None)
            )
        return pd.Series(array, dtype=array.dtype)

    return pd.DataFrame({values.name: convert(values) for values in frame.get_columns()})


def to_polars(frame: pd.DataFrame) -> Any:
    """Undo ``from_polars``."""
    import polars

    def convert(values: pd.Series) -> Any:
        if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
            return polars.Series(values.to_numpy(), nan_to_null=True)
        items = values.to_numpy(object, na_value=None).tolist()
        if isinstance(values.dtype, pd.CategoricalDtype):
            return polars.Series(items, dtype=polars.Enum(values.dtype.categories.tolist()))
        return polars.Series(items, dtype=polars.String if values.isna().all() else None)

    return polars.DataFrame({name: convert(values) for name, values in frame.items()})


def from_dmatrix(matrix: Any) -> pd.DataFrame | np.ndarray:
    """Return the values of an XGBoost DMatrix, which leaves out exactly the missing ones."""
    if (
        type(matrix).__name__ != "DMatrix"
        or "c" in (matrix.feature_types or ())
        or len(matrix.get_base_margin())
    ):
        raise InputError(
            f"This {type(matrix).__name__} holds bins, category codes or a base_margin, and not plain values. "
            "Pass the frame that it was made from."
        )
    stored = matrix.get_data().tocoo()
    values = np.full(stored.shape, np.nan, np.float32)
    values[stored.row, stored.col] = stored.data
    return pd.DataFrame(values, columns=matrix.feature_names) if matrix.feature_names else values

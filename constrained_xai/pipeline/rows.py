"""How the steps take rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data


def checked_rows(step: BaseEstimator, X: Any, reset: bool = False) -> Any:
    """Record or check the columns. A frame stays as it is, since its dtypes are part of what is explained."""
    if not hasattr(X, "columns"):
        mixed = (
            isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
        )  # numbers must not become text
        X = check_array(
            X, ["csr", "csc"], dtype=object if mixed else None, ensure_all_finite=False, estimator=step
        )
    return validate_data(step, X, reset=reset, skip_check_array=True)

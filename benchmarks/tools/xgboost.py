"""XGBoost's own SHAP kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
import xgboost

from benchmarks.tools import Ready, Unsupported, first_values
from benchmarks.workloads import Workload


def prepare(workload: Workload, query: str, cap: float) -> Ready:
    if not hasattr(workload.model, "get_booster"):
        raise Unsupported("all but XGBoost")
    booster = workload.model.get_booster()
    option = "pred_interactions" if query == "shap-interactions" else "pred_contribs"

    def call(rows: np.ndarray) -> Any:
        return booster.predict(xgboost.DMatrix(rows, nthread=1), validate_features=False, **{option: True})

    def read(values: np.ndarray) -> np.ndarray:
        return first_values(np.moveaxis(values, 1, -1) if workload.n_classes > 2 else values, query)[:-1]

    return Ready(call, read, np.asarray)

"""Prototype kernels, not distributed: they are imported from the folder that ``--rigs`` names."""

from __future__ import annotations

from typing import Any

import abductive
import arrays
import contrastive
import numpy as np
import shapley

from benchmarks.tools import Ready, Unsupported, first_values
from benchmarks.workloads import Workload

NODE_BUDGET = 300_000  # for each question of a reason, as in the prototype's own runs

for kernel in (abductive.project, abductive.solve, contrastive.needs, shapley.plan, shapley.tree):
    kernel.enable_caching()


def prepare(workload: Workload, query: str, cap: float) -> Ready:
    if workload.n_classes > 2 and not hasattr(workload.model, "get_booster"):
        raise Unsupported("scikit-learn models of more than two classes")
    model = arrays.discretise(workload)
    trees = tuple(model[key] for key in ("feat", "cut", "left", "right", "val"))
    if query == "shap":
        plans = [
            shapley.plan(*trees, model["cover"], int(root), len(model["ncell"])) for root in model["roots"]
        ]
        return Ready(
            lambda cells: shapley.shap_values(model, plans, cells),
            lambda values: _shap_values(workload, values),
            lambda frame: _cells(workload, frame),
            first_rows=5000,
        )
    groups, buffers = arrays.groups(workload), abductive.buffers(model)
    scratch = np.zeros(4, np.int64), np.zeros(len(groups), np.int32)
    inner = model["feat"] >= 0
    usage = np.bincount(groups[model["feat"][inner]], model["cover"][inner], groups.max() + 1)
    order = [np.flatnonzero(groups == group) for group in np.argsort(usage)]

    def reason(row: tuple[np.ndarray, list]) -> dict[str, float]:
        x, rivals = row
        low, high, outcomes = x.copy(), x.copy(), []
        for columns in order:
            low[columns], high[columns] = 0, model["ncell"][columns] - 1
            for roots, signs, base in rivals:
                fixed, starts = abductive.project(*trees, roots, signs, low, high, *buffers)
                box = (fixed + base, starts, *buffers, low, high)
                if outcome := abductive.solve(*box, x, 4, NODE_BUDGET, *scratch, groups):
                    low[columns] = high[columns] = x[columns]
                    outcomes.append(outcome)
                    break
        return {"size": len(outcomes), "proved": 2 not in outcomes}

    def contrast(row: tuple[np.ndarray, list]) -> dict[str, float]:
        x, rivals = row
        for size in range(1, len(order) + 1):
            for roots, signs, base in rivals:
                leaves = contrastive.needs(*trees, roots, signs, x, groups, size)
                rest = (*trees, roots, signs, x, groups, model["ncell"], *buffers, *scratch)
                if contrastive.rec(*leaves, np.uint64(0), size, base, len(order), *rest):
                    return {"size": size, "proved": True}
        return {"proved": True}

    def convert(frame: Any) -> tuple[np.ndarray, list]:
        x = cells[frame.index[0]]
        return x, abductive.rivals(model, x)

    cells = model["cells"] if len(model["cells"]) >= 200 else _cells(workload, workload.rows(200))
    return Ready(reason if query == "reason" else contrast, dict, convert)


def _cells(workload: Workload, frame: Any) -> np.ndarray:
    return arrays.discretise(Workload(workload.name, workload.model, workload.train, frame))["cells"]


def _shap_values(workload: Workload, values: np.ndarray) -> np.ndarray:
    """Of a forest of two classes, the prototype explains the difference of the two probabilities."""
    halved = workload.n_classes == 2 and not hasattr(workload.model, "get_booster")
    return first_values(values, "shap") / (2 if halved else 1)

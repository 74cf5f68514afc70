"""treecf's exact back end, with the one-hot groups as constraints and with our scales."""

from __future__ import annotations

from typing import Any

import treecf

from benchmarks.tools import Ready, Unsupported, first_row
from benchmarks.workloads import Workload

ROW_SHARE = 0.25  # of the cap, so that one hard row does not use it all
MARGIN = 1e-9


def prepare(workload: Workload, query: str, cap: float) -> Ready:
    model, columns = workload.model, list(workload.test.columns)
    if workload.n_classes > 2 or hasattr(model, "steps"):
        raise Unsupported("pipelines, and more than two classes")
    by_distance = query == "plan-distance"
    groups = [
        treecf.OneHot(tuple(columns[c] for c in own)) for own in workload.groups.values() if len(own) > 1
    ]
    explainer = treecf.Explainer(
        model,
        constraints=groups,
        normalizers=dict.fromkeys(columns, 1.0) | workload.scales,
        # Another level moves two dummies, and costs 1 in all.
        weights={column: by_distance * (0.5 if "=" in column else 1.0) for column in columns},
    )
    threshold = workload.threshold
    boundary = threshold if threshold is not None else 0.5 if hasattr(model, "estimators_") else 0.0

    def convert(frame: Any) -> tuple[Any, Any]:
        above = model.predict(frame)[0] >= (1 if threshold is None else threshold)
        sign, value = ("<=", boundary - MARGIN) if above else (">=", boundary + MARGIN)
        return first_row(frame), treecf.Target.raw(op=sign, value=value)

    def call(row: tuple[Any, Any], seconds: float = cap * ROW_SHARE) -> Any:
        return explainer.explain(
            *row, backend="exact", time_budget_s=seconds, sparsity_weight=float(not by_distance), seed=0
        )

    def read(answer: Any) -> dict[str, float]:
        figures = {"proved": answer.proof in ("optimal", "certified")}
        if isinstance(answer, treecf.Counterfactual):
            figures["size"] = len({column.split("=")[0] for column in answer.changes})
            figures |= {"cost": answer.distance} if by_distance else {}
        return figures

    call(convert(workload.train[:1]), 0.01)  # what is built on first use is set-up too
    return Ready(
        call, read, convert, "counts another level as two changes" * bool(groups and not by_distance)
    )

"""shap's TreeExplainer, with the whole background and without its check of additivity."""

from __future__ import annotations

from functools import partial

import numpy as np
import shap

from benchmarks.suites import BACKGROUNDS
from benchmarks.tools import Ready, Unsupported, first_values
from benchmarks.workloads import Workload


def prepare(workload: Workload, query: str, cap: float) -> Ready:
    if hasattr(workload.model, "steps"):
        raise Unsupported("pipelines")
    background = workload.background(BACKGROUNDS.get(query, 0))
    masker = None if background is None else shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(workload.model, masker)
    values = partial(explainer.shap_values, check_additivity=False)
    call = explainer.shap_interaction_values if query == "shap-interactions" else values
    return Ready(call, partial(first_values, query=query), np.asarray)

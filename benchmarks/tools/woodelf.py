"""woodelf. Much of its work is done once a call, so it gets all the rows in one."""

from __future__ import annotations

import sys
from functools import partial

from woodelf import WoodelfExplainer
from woodelf.core.trees.parse_models import load_decision_tree_ensemble_model

from benchmarks.suites import BACKGROUNDS
from benchmarks.tools import Ready, first_values
from benchmarks.workloads import Workload


def prepare(workload: Workload, query: str, cap: float) -> Ready:
    trees = load_decision_tree_ensemble_model(workload.model, list(workload.test.columns))
    explainer = WoodelfExplainer(trees, workload.background(BACKGROUNDS.get(query, 0)))
    call = explainer.shap_interaction_values if query == "shap-interactions" else explainer.shap_values
    return Ready(partial(call, verbose=False), partial(first_values, query=query), first_rows=sys.maxsize)

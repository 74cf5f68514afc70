"""Reasons of models with too many rows to exhaust, held against a mixed-integer program."""

from __future__ import annotations

import numpy as np

import constrained_xai as cx
from campaign.frameworks import pick, random_estimator
from campaign.tally import Tally, require
from tests.support.milp import best_margin

N_COLUMNS, N_ROWS = 10, 2
SLACK = 1e-5  # of a margin: the program adds in another order and precision than the model


def check_reasons(random: np.random.Generator, tally: Tally) -> None:
    """Require that each reason suffices, and that no feature of it can go."""
    X = random.normal(size=(300, N_COLUMNS))
    y = (X @ random.normal(size=N_COLUMNS) + X[:, 0] * X[:, 1] > 0).astype(int)
    model = random_estimator(random, pick(random, "forest", "xgboost"), regression=False)
    model.set_params(n_estimators=12, max_depth=3).fit(X, y)
    tally.models["too large to exhaust"] += 1
    explainer, rows = cx.Explainer(model, time_limit=None, progress=False), X[:N_ROWS]
    for number, (row, reason) in enumerate(zip(rows, explainer.abductive(rows), strict=True)):
        with tally.checking("reason", "MILP", number):
            kept = {explainer.feature_names.index(name) for name in reason.features}
            against = -1 if model.predict(row[None])[0] else 1
            require(best_margin(model, row, kept, against) <= SLACK, "it does not suffice")
            for column in kept:
                require(
                    best_margin(model, row, kept - {column}, against) >= -SLACK, f"column {column} can go"
                )

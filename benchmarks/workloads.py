"""The benchmark's workloads: public data sets, and the models fitted on them.

    from benchmarks.workloads import ENSEMBLES, build
    w = build("adult-xgb100d6")      # w.model, w.train, w.test

A name reads <data>-<family><trees>d<depth>; depth 0 means unlimited. Any name of
that form works, so the lists below are a starting set, not the whole space.
Text columns arrive one-hot encoded as "column=value", so that every peer can
read the same matrix; `load(name)` gives the raw frame for pipelines.
The data files are not in the repository: docs/performance.md says where they go.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn import datasets, ensemble, model_selection, tree

DATA = Path(os.environ.get("CONSTRAINED_XAI_DATA", Path(__file__).parent / "data"))
TARGETS = {"housing": "median_house_value"}  # elsewhere the target is the last column
BUNDLED = {
    "wdbc": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
    "wine": datasets.load_wine,
    "diabetes": datasets.load_diabetes,
}
REGRESSION = {"housing", "diabetes"}

TREES = ["adult-dt1d8", "adult-dt1d0", "spambase-dt1d0", "pendigits-dt1d0"]
ENSEMBLES = [
    "compas-xgb50d4",
    "wdbc-xgb50d4",
    "ionosphere-xgb50d3",
    "thyroid-xgb50d3",
    "spambase-xgb50d4",
    "pendigits-xgb50d3",
    "german-xgb100d6",
    "adult-xgb100d6",
    "wdbc-rf100d6",
    "adult-rf100d8",
]
HARD = ["spambase-xgb300d6", "adult-xgb500d8", "spambase-rf100d10", "german-rf100d0", "adult-rf100d0"]
SHAP = [
    "adult-xgb100d6",
    "spambase-xgb300d6",
    "housing-xgb500d8",
    "pendigits-xgb50d3",
    "adult-rf100d12",
    "housing-rf100d0",
]


@dataclass(frozen=True)
class Workload:
    name: str
    model: Any
    train: pd.DataFrame
    test: pd.DataFrame


def load(data: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the raw features and the target."""
    if data in BUNDLED:
        return BUNDLED[data](return_X_y=True, as_frame=True)
    frame = pd.read_csv(DATA / f"{data}.csv.gz", keep_default_na=False, na_values=[""])
    target = TARGETS.get(data, frame.columns[-1])
    return frame.drop(columns=target), frame[target]


def build(name: str, seed: int = 0) -> Workload:
    """Fit the named model on 80% of the named data set."""
    match = re.fullmatch(r"(\w+)-(dt|rf|xgb)(\d+)d(\d+)", name)
    if match is None:
        raise ValueError(f"{name!r} does not read <data>-<dt|rf|xgb><trees>d<depth>")
    data, family, trees, depth = match[1], match[2], int(match[3]), int(match[4])
    X, y = load(data)
    X = X.fillna(X.median(numeric_only=True))
    X = X.fillna({column: "unknown" for column in X.columns[X.isna().any()]})
    X = pd.get_dummies(X, prefix_sep="=").astype("float64")
    X.columns = [
        c.replace("<", "lt").replace("[", "(").replace("]", ")") for c in X.columns
    ]  # XGBoost forbids these
    regression = data in REGRESSION
    if not regression:
        y = pd.Series(pd.factorize(y, sort=True)[0])
    train, test, y_train, _ = model_selection.train_test_split(X, y, test_size=0.2, random_state=seed)
    return Workload(name, _model(family, trees, depth, regression, seed).fit(train, y_train), train, test)


def _model(family: str, trees: int, depth: int, regression: bool, seed: int) -> Any:
    if family == "xgb":
        import xgboost

        boosted = xgboost.XGBRegressor if regression else xgboost.XGBClassifier
        return boosted(n_estimators=trees, max_depth=depth, random_state=seed, n_jobs=1)
    if family == "rf":
        forest = ensemble.RandomForestRegressor if regression else ensemble.RandomForestClassifier
        return forest(n_estimators=trees, max_depth=depth or None, random_state=seed)
    single = tree.DecisionTreeRegressor if regression else tree.DecisionTreeClassifier
    return single(max_depth=depth or None, random_state=seed)

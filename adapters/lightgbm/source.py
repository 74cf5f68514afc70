"""A LightGBM model as it predicts: an estimator, a booster, or a file."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from constrained_xai.errors import InputError, UnsupportedModelError
from constrained_xai.model.building import arithmetic, build_model
from constrained_xai.model.containers import dtypes_of
from constrained_xai.model.floats import cast_at_most, just_below
from constrained_xai.model.form import Model
from constrained_xai.model.sources import Source
from constrained_xai.model.table import Layout
from constrained_xai_adapters import frames
from constrained_xai_adapters.cells import number_axes, read_as, with_codes
from constrained_xai_adapters.files import reading, unfitted
from constrained_xai_adapters.lightgbm import objectives
from constrained_xai_adapters.lightgbm.document import ZERO, Document

_EXACT_IN_FLOAT32 = 2**24  # every whole number up to here


def from_object(model: lightgbm.Booster | lightgbm.LGBMModel) -> Source:
    """Read an estimator or a booster. Both stop at their best round."""
    name, estimator = type(model).__name__, model if isinstance(model, lightgbm.LGBMModel) else None
    if estimator is not None and not estimator.__sklearn_is_fitted__():
        raise unfitted(name)
    if estimator is not None and estimator.get_params().get("pred_early_stop"):
        raise UnsupportedModelError(
            f"With pred_early_stop, {name} skips trees for some rows. Set pred_early_stop=False."
        )
    booster = model if estimator is None else estimator.booster_
    with reading(name):
        return LightGBMSource(name, Document(booster.model_to_string()), booster, estimator)


def from_file(path: Path) -> Source:
    """Read a saved model."""
    with reading(path.name):
        return LightGBMSource(path.name, Document(path.read_text("utf-8-sig")))


class LightGBMSource(Source):
    """Keeps the trees over plain numbers; how a number is read depends on its container."""

    respells = True

    def __init__(
        self, name: str, document: Document, booster: lightgbm.Booster | None = None, estimator: Any = None
    ) -> None:
        self.name, self.n_columns = name, document.n_columns
        unnamed = document.names == [f"Column_{column}" for column in range(self.n_columns)]
        self.columns = None if unnamed else tuple(document.names)
        self.levels, self.zero_is_missing = document.levels, sorted(document.zero_is_missing)
        if self.levels and len(self.levels) == len(document.categorical):
            self.dtypes = dict(zip(document.categorical, map(pd.CategoricalDtype, self.levels), strict=True))
        self.categorical, self.wants_frame = document.categorical, bool(self.levels)
        self.n_rounds = len(document.trees) // document.n_scores
        self.classes = _classes(document, estimator)
        heads, sums = objectives.heads(document, self.classes), arithmetic(np.zeros(document.n_scores))
        self.model = build_model(
            document.trees,
            self.n_columns,
            sums,
            heads,
            precision=np.float64,
            trees_per_round=document.n_scores,
        )
        self.large = any(_large(axis.cuts).any() for axis in number_axes(self.model))
        self.booster = booster or lightgbm.Booster(model_str=document.essentials())
        self.overriding = None if frames.is_plain(estimator, "lightgbm") else copy.copy(estimator)
        if self.overriding is not None:
            self.overriding.n_jobs = 1
        elif not self.large:
            self.unchecked = self  # its booster is asked directly in any case

    def variant(self, layout: Layout) -> Hashable:
        return layout.container == "sparse", self._rounds_integers(layout), self._levels(layout.dtypes)

    def read(self, layout: Layout) -> Model:
        levels = dict(self._levels(layout.dtypes))
        frames.check_codes(layout, self.dtypes, levels)
        model = read_as(self.model, just_below(-ZERO), ZERO, np.nan, self.zero_is_missing)
        if layout.container != "sparse":  # a dense row drops its tiny values on the way in
            near = [
                column for column, axis in enumerate(number_axes(model)) if (np.abs(axis.cuts) <= ZERO).any()
            ]
            model = read_as(model, just_below(-ZERO), ZERO, 0, near)
        if self._rounds_integers(layout):
            model = _after_float32(model)
        return with_codes(model, levels, unseen=np.nan)

    def _rounds_integers(self, layout: Layout) -> bool:
        """An array of integers is cast to float32, and a frame of them is not."""
        return self.large and layout.container == "array" and layout.dtypes[0].kind in "iu"

    def _levels(self, dtypes: Sequence[Any]) -> tuple[tuple[int, tuple[Any, ...]], ...]:
        """LightGBM gives its lists of levels to a frame's category columns, in order."""
        given = [column for column, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]
        text = [column for column, dtype in enumerate(dtypes) if dtype.kind not in "biuf"]
        if not self.levels:  # fitted on codes, so it takes those of the frame's own dtype
            given = [column for column in given if column in self.categorical]
            return tuple((column, tuple(dtypes[column].categories.tolist())) for column in given)
        for columns in (given, list(self.dtypes), text):
            if len(columns) == len(self.levels):
                pairs = zip(columns, self.levels, strict=True)
                return tuple((column, tuple(levels)) for column, levels in pairs if column in text)
        if text or any(map(frames.look_like_codes, self.levels)):
            raise InputError(
                f"{self.name} was fitted on {len(self.levels)} columns of dtype category, and X has "
                f"{len(given)}. Pass data and rows in which the same columns have that dtype."
            )
        return ()

    def predict(self, X: Any, head: int = 0) -> np.ndarray:
        if self.overriding is not None:
            return np.asarray(self.overriding.predict(X))
        outputs = self.outputs(X, head)
        return outputs[:, 0] if self.classes is None else self.classes[outputs.argmax(axis=1)]

    def outputs(self, X: Any, head: int = 0) -> np.ndarray:
        if self.overriding is not None:
            method = self.overriding.predict if self.classes is None else self.overriding.predict_proba
            return np.asarray(method(X)).reshape(X.shape[0], -1)
        values: Any = np.empty((0, self.model.n_scores))
        if X.shape[0]:
            values = self.booster.predict(self._rows(X), num_iteration=self.n_rounds, num_threads=1)
        values = values.reshape(X.shape[0], self.model.n_scores)
        if self.classes is None:
            return values[:, [head]]
        return values if self.model.n_scores > 1 else np.hstack([1 - values, values])

    def _rows(self, X: Any) -> Any:
        """LightGBM makes the same array of a frame, in milliseconds."""
        X = frames.as_pandas(X)
        if hasattr(X, "tocsr"):
            return X.tocsr().astype(np.float64, copy=False)
        if isinstance(X, np.ndarray) and X.dtype != object:
            return X
        return frames.numbers(frames.coded(X, dict(self._levels(dtypes_of(X)))))


def _classes(document: Document, estimator: Any) -> np.ndarray | None:
    """With a custom objective even a classifier predicts raw scores."""
    objective = objectives.objective_name(document)
    if isinstance(estimator, lightgbm.LGBMClassifier) and objective != "custom":
        return np.asarray(estimator.classes_)
    if objective in objectives.CLASSIFYING and (estimator is None or document.n_scores > 1):
        return np.arange(max(2, document.n_scores))
    return None


def _large(cuts: np.ndarray) -> np.ndarray:
    return (np.abs(cuts) >= _EXACT_IN_FLOAT32) & (np.abs(cuts) < 2.0**64)


def _after_float32(model: Model) -> Model:
    """Return the model for whole numbers that are rounded to float32 first."""
    axes, old_cells = [], []
    for axis in number_axes(model):
        moved = np.where(_large(axis.cuts), cast_at_most(axis.cuts), axis.cuts)
        cuts = np.unique(moved)
        old = np.r_[np.searchsorted(moved, cuts), len(moved), axis.missing]
        axes.append(replace(axis, cuts=cuts, refused=axis.refused[old]))
        old_cells.append(old)
    return model.over(axes, range(len(axes)), old_cells)

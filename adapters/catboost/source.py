"""A CatBoost model as it predicts: an object or a file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import catboost
import numpy as np
import pandas as pd

from constrained_xai.errors import UnsupportedModelError
from constrained_xai.model.building import arithmetic, build_model
from constrained_xai.model.form import Model
from constrained_xai.model.sources import Source
from constrained_xai.model.table import Layout
from constrained_xai_adapters import frames
from constrained_xai_adapters.catboost import objectives
from constrained_xai_adapters.catboost.document import Document
from constrained_xai_adapters.catboost.saving import converted, exported, loaded
from constrained_xai_adapters.files import parse_json, reading, unfitted


def from_object(model: catboost.CatBoost) -> Source:
    """Read a classifier, a regressor, a ranker or a bare ``CatBoost``."""
    name = type(model).__name__
    if not model.is_fitted():
        raise unfitted(name)
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnsupportedModelError(f"{name} has text or embedding features. Turn them into numbers first.")
    with reading(name):
        return CatBoostSource(name, Document(exported(model)), model.copy())


def from_file(path: Path, binary: bool) -> Source:
    """Read a saved model as the classifier or regressor that its loss makes it."""
    with reading(path.name):
        document = Document(converted(path) if binary else parse_json(path.read_bytes()))
        document.check_classes()
        kind = (
            catboost.CatBoostClassifier
            if document.loss in objectives.CLASSIFYING
            else catboost.CatBoostRegressor
        )
        source = CatBoostSource(path.name, document, loaded(document.content, kind))
        for ask in (source.predict, source.outputs):  # some faults in its notes show only now
            ask(np.zeros((1, source.n_columns)))
        return source


class CatBoostSource(Source):
    """Keeps the form over plain numbers, and a private copy of the model to ask."""

    def __init__(self, name: str, document: Document, native: catboost.CatBoost) -> None:
        self.name, self.native, self.n_columns = name, native, len(document.names)
        unnamed = not all(document.names) or document.names == list(map(str, range(self.n_columns)))
        self.columns = None if unnamed else tuple(document.names)
        self.hashes = document.hashes
        self.dtypes = dict.fromkeys(self.hashes, np.dtype(object))
        self.plain = frames.is_plain(native, "catboost")
        self.bare = not isinstance(native, catboost.CatBoostClassifier | catboost.CatBoostRegressor)
        self.present: list[int] | slice = slice(None)  # the classes that training saw
        if isinstance(native, catboost.CatBoostClassifier) or (
            self.bare and document.loss in objectives.CLASSIFYING
        ):
            classes = np.asarray(
                native.classes_ if len(native.classes_) else range(max(2, len(document.bias)))
            )
            if document.loss in objectives.MULTICLASS and len(classes) > len(document.bias):
                self.present = [int(label) for label in document.info["class_params"]["class_to_label"]]
            heads = objectives.class_heads(document, classes[self.present])
        else:
            heads = objectives.value_heads(document, raw=self.bare)
        sums = arithmetic(np.zeros(len(document.bias)), offset=document.bias, scale=document.scale)
        self.model = build_model(document.trees, self.n_columns, sums, heads)

    def variant(self, layout: Layout) -> tuple[tuple[Any, ...], ...]:
        """The model keeps only hashes of its levels, so their names must come from the dtypes."""
        dtypes = (layout.dtypes[column] for column in self.hashes)
        return tuple(
            (False, True) if dtype.kind == "b" else tuple(getattr(dtype, "categories", pd.Index([])).tolist())
            for dtype in dtypes
        )

    def read(self, layout: Layout) -> Model:
        levels, codes = dict(zip(self.hashes, self.variant(layout), strict=True)), {}
        hash_of = self._hashes([_spelled(level) for own in levels.values() for level in own])
        for column, own in levels.items():
            position = {value % 2**32: code for code, value in enumerate(self.hashes[column])}
            numbers = [position.get(hash_of[_spelled(level)], -1) for level in own]
            if set(position.values()).difference(numbers):
                raise UnsupportedModelError(
                    f"CatBoost does not keep the names of the levels of {layout.names[column]!r}. Pass data "
                    "and rows in which that column has the dtype category, with all its training levels."
                )
            codes[column] = own, [*numbers, -1, None]
        return self.model.with_levels(codes)

    def _hashes(self, texts: list[str]) -> dict[str, int]:
        if not texts:
            return {}
        rows = np.zeros((len(texts), self.n_columns), object)
        rows[:, list(self.hashes)] = np.array(texts, object)[:, None]
        pool = catboost.Pool(rows, cat_features=list(self.hashes), thread_count=1)
        return {
            own["value"]: own["hash"]
            for own in exported(self.native, pool)["features_info"]["cat_features_hash"]
        }

    def predict(self, X: Any, head: int = 0) -> np.ndarray:
        classifies = self.model.heads[head].classes is not None
        return self._ask(X, "predict", "Class" if classifies else None)[:, head]

    def outputs(self, X: Any, head: int = 0) -> np.ndarray:
        if self.model.heads[head].classes is None:
            return self.predict(X, head)[:, None]
        chances = self._ask(X, "predict_proba", "Probability")
        if len(self.model.heads) > 1:
            return np.c_[1 - chances[:, head], chances[:, head]]
        return chances[:, self.present]

    def _ask(self, X: Any, method: str, kind: str | None) -> np.ndarray:
        """Return an estimator's method, or a bare model's prediction of that kind, as (rows, outputs)."""
        if not X.shape[0]:
            return np.empty((0, max(2, self.model.n_scores, len(self.native.classes_))))
        rows, options = (self._rows(X), {"thread_count": 1}) if self.plain else (X, {})
        if self.bare and kind:
            answer = self.native.predict(rows, kind, **options)
        else:
            answer = getattr(self.native, method)(rows, **options)
        return np.asarray(answer).reshape(X.shape[0], -1)

    def _rows(self, X: Any) -> np.ndarray:
        """Always a copy, since CatBoost makes the arrays that it takes read-only."""
        X = X.toarray() if hasattr(X, "toarray") else frames.as_pandas(X)
        if not self.hashes:
            with np.errstate(over="ignore"):
                return frames.numbers(X).astype(np.float32)
        rows = np.array(X, object)
        for column, values in enumerate(rows.T):
            values[:] = list(map(_spelled, values)) if column in self.hashes else frames.numbers(values)
        return rows


def _spelled(level: Any) -> str:
    """CatBoost hashes the text of a level, and takes no float for one."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)

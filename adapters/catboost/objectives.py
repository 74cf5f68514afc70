"""The link and the label rule of each loss."""

from __future__ import annotations

import math
from dataclasses import dataclass

import catboost
import numpy as np

from constrained_xai.model import links
from constrained_xai.model.heads import Argmax, Cut, Head
from constrained_xai_adapters import libm
from constrained_xai_adapters.catboost.document import Document
from constrained_xai_adapters.catboost.saving import loaded

MULTICLASS = ("MultiClass", "MultiClassOneVsAll")
CLASSIFYING = ("Logloss", "CrossEntropy", "Focal", "MultiLogloss", "MultiCrossEntropy", *MULTICLASS)

_COLUMN = {"feature_index": 0, "flat_feature_index": 0, "has_nans": False, "nan_value_treatment": "AsIs"}
_EMPTY = {
    "features_info": {"float_features": [_COLUMN | {"borders": [0.0]}]},
    "model_info": {},
    "oblivious_trees": [{"leaf_values": [0.0, 0.0], "leaf_weights": [1, 1], "splits": [{"split_index": 0}]}],
    "scale_and_bias": [1, [0]],
}


@dataclass(frozen=True)
class Exponent:
    """CatBoost has an ``exp`` of its own, which a model that adds 0 to a baseline applies for us."""

    empty: catboost.CatBoost
    slope: float = 1.0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if not len(scores):
            return scores
        rows = catboost.Pool(np.zeros((len(scores), 1), np.float32), thread_count=1)
        rows.set_baseline(self.slope * scores.astype(np.float64))
        return self.empty.predict(rows, "Exponent", thread_count=1).reshape(scores.shape)


def class_heads(document: Document, classes: np.ndarray) -> list[Head]:
    """Return one head for all the classes, or one for each label."""
    n_scores = len(document.bias)
    if n_scores > 1 and document.loss not in ("MultiLogloss", "MultiCrossEntropy"):
        link = libm.sigmoid if document.loss == "MultiClassOneVsAll" else links.softmax
        return [Head(range(n_scores), classes, Argmax(), link)]
    probability = float(document.info.get("binclass_probability_threshold", 0.5))
    margin = (
        -math.log(1 / probability - 1) if 0 < probability < 1 else math.copysign(math.inf, probability - 0.5)
    )
    rule, classes = Cut(math.nextafter(margin, math.inf)), classes if n_scores == 1 else np.arange(2)
    return [Head(range(score, score + 1), classes, rule, libm.sigmoid_pair) for score in range(n_scores)]


def value_heads(document: Document, raw: bool) -> list[Head]:
    """Return a head for each output. Only ``CatBoostRegressor`` applies a link; the others are ``raw``."""
    slopes = {"Poisson": [1], "Tweedie": [1], "RMSEWithUncertainty": [0, 2]}.get("" if raw else document.loss)
    return [
        Head(
            range(score, score + 1),
            link=Exponent(loaded(_EMPTY, catboost.CatBoost), slope) if slope else None,
        )
        for score, slope in enumerate(slopes or [0] * len(document.bias))
    ]

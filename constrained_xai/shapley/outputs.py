"""What is explained in place of the raw scores: a tree's label, a probability or a loss."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.errors import InputError
from constrained_xai.jit import kernel
from constrained_xai.model.building import arithmetic
from constrained_xai.model.form import Model
from constrained_xai.model.heads import Head, Link
from constrained_xai.model.links import identity, sigmoid
from constrained_xai.model.trees import Arithmetic, Trees, add_leaf, final_score
from constrained_xai.shapley.forks import Forks
from constrained_xai.shapley.games import NO_WEIGHTS, BackgroundGame

MODEL_OUTPUTS = ("raw", "probability", "predict_proba", "log_loss", "label")
TIE = 1e-12  # margins this close differ by rounding, and the ratio of their differences is noise
NUDGE = 1e-4  # of a margin, to measure a slope; large enough for a link that rounds to float32
MAX_PAIRS = 1 << 20  # of a row and a background row, whose weights are held at one time


def check_output(model: Model, model_output: str) -> None:
    """Refuse an output that the model does not have, or that cannot be shared among features."""
    head, classifies = model.heads[0], all(head.classes is not None for head in model.heads)
    if model_output == "label" and model.trees.size > 1:
        cause = f"is for single trees, and this model has {model.trees.size}"
    elif model_output == "label" and not classifies:
        cause = "needs classes. On a regressor, threshold= makes two"
    elif not is_rescaled(model, model_output):
        return
    elif len(model.heads) > 1:
        cause = f"needs a model with one output, and this one has {len(model.heads)}"
    elif model.n_scores > 2 or (classifies and len(head.classes) > 2):  # type: ignore[arg-type]
        cause = "rescales the margin between two classes, and this model has more"
    elif _gives_probabilities(head):
        return
    elif model_output != "log_loss":
        cause = "needs a model that gives probabilities"
    elif not _link_is(head, identity) or (classifies and np.asarray(head.classes).dtype != bool):
        cause = "needs a model that gives probabilities, or a regressor without a link function"
    else:
        return
    raise InputError(f"model_output={model_output!r} {cause}. Use model_output='raw'.")


def is_rescaled(model: Model, model_output: str) -> bool:
    """Does the output differ from what the trees add up to? A forest's scores are its probabilities."""
    if model_output not in ("probability", "predict_proba"):
        return model_output == "log_loss"
    fewest = 2 if model_output == "predict_proba" else 1
    return not all(
        len(head.scores) >= fewest and _gives_probabilities(head) and _link_is(head, identity)
        for head in model.heads
    )


def output_names(model: Model, n_outputs: int) -> list[str] | None:
    """Name the outputs after the classes, where they are one a class."""
    classes = model.heads[0].classes
    named = len(model.heads) == 1 and classes is not None and len(classes) == n_outputs
    return [str(label) for label in np.asarray(classes)] if named else None


def label_model(model: Model) -> Model:
    """Return the tree with leaves of 1 and 0: one score for the second of two classes, else one a class."""
    scores = np.tile(model.arithmetic.start, (len(model.trees.split), 1))
    _score_nodes(model.trees, model.arithmetic, scores)
    columns = []
    for head in model.heads:
        classes = np.arange(np.asarray(head.classes).size)
        columns.append(head.decide(scores.astype(model.dtype))[:, None] == classes[int(len(classes) == 2) :])
    value = np.hstack(columns) * (model.trees.split < 0)[:, None].astype(float)
    trees = model.trees._replace(value=value, first_score=np.zeros(1, np.int32))
    return replace(model, trees=trees, arithmetic=arithmetic(np.zeros(value.shape[1])))


def read_targets(head: Head, y: Any, n_rows: int) -> np.ndarray:
    """Return true values as numbers: a class as 0 or 1."""
    if y is None:
        raise InputError("model_output='log_loss' needs the true labels: pass y beside X.")
    given = np.asarray(y).ravel()
    if len(given) != n_rows:
        raise InputError(f"y has {len(given)} values, but X has {n_rows} rows.")
    if _is_classifier(head):
        classes = np.asarray(head.classes).tolist()
        positions = {label: position for position, label in enumerate(classes)}
        targets = np.array([positions.get(label, np.nan) for label in given.tolist()], float)
        wanted = f"one of the classes {classes}"
    else:
        targets, wanted = pd.to_numeric(given, errors="coerce").astype(float), "a finite number"
    if not np.isfinite(targets).all():
        raise InputError(f"y holds {given[~np.isfinite(targets)].tolist()[0]!r}, which is not {wanted}.")
    return targets


class RescaledGame(BackgroundGame):
    """A probability or a loss, as shap explains them. These are not Shapley values of the probability.

    Against each background row, the Shapley values of the margin are multiplied by the change of the output
    over the change of the margin, so that they add up to the former.
    """

    def __init__(
        self, model: Model, forks: Forks, n_players: int, background: np.ndarray, model_output: str
    ) -> None:
        super().__init__(model, forks, n_players, background)
        self.head = head = model.heads[0]
        self.both_classes = model_output == "predict_proba" or (model_output, model.n_scores) == (
            "probability",
            2,
        )
        self._probabilistic = _gives_probabilities(head)
        self._logistic, self._plain = _link_is(head, sigmoid), _link_is(head, identity)
        self._to_count = np.full_like(self._to_count, np.inf)  # tables cannot weigh each pair of rows
        self.n_outputs, self.magnitude = 1 + self.both_classes, max(self.magnitude, 1.0)

    def expected(self, y: np.ndarray | None = None) -> np.ndarray:
        if y is None:
            return self._by_class(self._report(self.background_scores, None).mean())
        distinct, position = np.unique(y, return_inverse=True)
        means = np.array([self._report(self.background_scores, own).mean() for own in distinct])
        return means[position, None]

    def outputs(self, cells: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        return self._by_class(self._report(self.scores(cells), y))

    def values(
        self, cells: np.ndarray, y: np.ndarray | None, interactions: bool, weights: np.ndarray = NO_WEIGHTS
    ) -> np.ndarray:
        scores, others = self.scores(cells), self.background_scores
        rise = self._report(scores, y)[:, None] - self._report(others, None if y is None else y[:, None])
        run = _margin(scores)[:, None] - _margin(others)
        slopes = np.repeat(self._slope(scores, y)[:, None], len(others), axis=1)  # the ratio's limit at a tie
        weights = np.divide(rise, run, out=slopes, where=np.abs(run) > TIE)
        values = _margin(super().values(cells, y, interactions, weights))[..., None]
        return values * [-1, 1] if self.both_classes else values

    def part_rows(self, n_rows: int) -> int:
        return max(1, min(super().part_rows(n_rows), MAX_PAIRS // len(self.background_scores)))

    def _report(self, scores: np.ndarray, y: Any) -> np.ndarray:
        """Return for each row the second class's probability, or its loss broadcast against ``y``."""
        last = scores[:, -1]
        if y is not None and not self._probabilistic:
            return (last - y) ** 2
        if self._logistic:  # a framework's own link may round to float32, which ratios of differences magnify
            return sigmoid(last) if y is None else np.logaddexp(0, last) - y * last
        second = last if self._plain else self.head.outputs(scores)[:, -1].astype(float)
        if y is None:
            return second
        second = second.clip(np.finfo(float).eps, 1 - np.finfo(float).eps)  # as scikit-learn's log_loss does
        return -y * np.log(second) - (1 - y) * np.log1p(-second)

    def _slope(self, scores: np.ndarray, y: np.ndarray | None) -> np.ndarray:
        nudge = np.array([NUDGE] if scores.shape[1] == 1 else [-NUDGE / 2, NUDGE / 2])
        return (self._report(scores + nudge, y) - self._report(scores - nudge, y)) / (2 * NUDGE)

    def _by_class(self, second: np.ndarray) -> np.ndarray:
        return np.stack([1 - second, second][2 - self.n_outputs :], axis=-1)


def _margin(scores: np.ndarray) -> np.ndarray:
    return scores[..., 1] - scores[..., 0] if scores.shape[-1] == 2 else scores[..., 0]


def _is_classifier(head: Head) -> bool:
    """Does it report a probability for each class? A regressor does not, even with a threshold."""
    return head.link is not None and head.outputs(np.full((1, head.scores.stop), 0.5)).shape[1] > 1


def _gives_probabilities(head: Head) -> bool:
    return _is_classifier(head) or _link_is(head, sigmoid)


def _link_is(head: Head, link: Link) -> bool:
    """Is the last output this function of the last score? Adapters bring their own links, so try it."""
    scores = np.full((5, head.scores.stop), 0.5)
    scores[:, -1] = -2.0, -0.5, 0.25, 1.0, 3.0
    with np.errstate(all="ignore"):
        return np.allclose(head.outputs(scores)[:, -1], link(scores[:, -1]), rtol=1e-6, atol=1e-7)


@kernel
def _score_nodes(trees: Trees, arithmetic: Arithmetic, scores: np.ndarray) -> None:
    _, offset, divisor, scale, float32 = arithmetic
    for node in range(len(scores)):
        add_leaf(trees, arithmetic, 0, node, scores[node])
        for score in range(len(offset)):
            scores[node, score] = final_score(scores[node, score], divisor, scale, offset[score], float32)

"""Links that several frameworks share. Each keeps the dtype of its scores, as the frameworks do."""

from dataclasses import dataclass

import numpy as np


def identity(scores: np.ndarray) -> np.ndarray:
    """For scores that are probabilities already."""
    return scores


def exp(scores: np.ndarray) -> np.ndarray:
    """NumPy's float32 ``exp`` is a step or two off the C library's, so go through float64."""
    with np.errstate(over="ignore"):
        return np.exp(scores, dtype=np.float64).astype(scores.dtype)


def sigmoid(scores: np.ndarray) -> np.ndarray:
    return 1 / (1 + exp(-scores))


def softmax(scores: np.ndarray) -> np.ndarray:
    shares = exp(scores - scores.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True, dtype=np.float64).astype(scores.dtype)


@dataclass(frozen=True)
class Logistic:
    """The probabilities of two classes from the margin of the second."""

    slope: float = 1.0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        second = sigmoid(self.slope * scores)
        return np.hstack([1 - second, second])

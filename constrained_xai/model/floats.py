"""Exact facts about floating-point thresholds."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

# Half a step above the largest float32: from here on a cast gives infinity.
FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def just_below(values: ArrayLike) -> np.ndarray:
    """Return the float64 before each value, which turns ``x < t`` into ``x <= just_below(t)``."""
    return np.nextafter(np.asarray(values, np.float64), -np.inf)


def round_down(values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    """Return the largest number of the dtype that is at most each value."""
    values = np.asarray(values, np.float64)
    if dtype is np.float64:
        return values.copy()
    with np.errstate(over="ignore"):
        nearest = values.astype(dtype)
        return np.where(nearest > values, np.nextafter(nearest, -np.inf), nearest)


def cast_at_most(thresholds: ArrayLike) -> np.ndarray:
    """Return the cuts for which ``x <= cut`` in float64 means ``float32(x) <= threshold``."""
    low = round_down(thresholds, np.float32)
    with np.errstate(over="ignore"):
        high = np.nextafter(low, np.inf)
        middle = np.clip((low.astype(np.float64) + high) / 2, -FLOAT32_OVERFLOW, FLOAT32_OVERFLOW)
        cuts = np.where(middle.astype(np.float32) == low, middle, just_below(middle))
    return np.where(low == np.inf, np.inf, cuts)


def cast_below(thresholds: ArrayLike) -> np.ndarray:
    """Return the cuts for which ``x <= cut`` in float64 means ``float32(x) < threshold``."""
    return cast_at_most(just_below(thresholds))


def last_true(
    holds: Callable[[np.ndarray], np.ndarray], low: ArrayLike, high: ArrayLike, dtype: DTypeLike = np.float64
) -> np.ndarray:
    """Bisect over the floats of a dtype, many intervals at once.

    ``holds`` is true at each ``low``, false at each ``high``, and changes once between them.
    """
    true, false = ranks_of(np.asarray(low, dtype)), ranks_of(np.asarray(high, dtype))
    while np.any(true + 1 < false):
        middle = (true >> 1) + (false >> 1) + (true & false & 1)
        answer = holds(floats_at(middle, dtype))
        true, false = np.where(answer, middle, true), np.where(answer, false, middle)
    return floats_at(true, dtype)


def ranks_of(values: np.ndarray) -> np.ndarray:
    """Number the floats in order, with both zeros as 0."""
    magnitude = np.abs(values).view(f"i{values.itemsize}").astype(np.int64)
    return np.where(values < 0, -magnitude, magnitude)


def floats_at(ranks: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Undo ``ranks_of``."""
    magnitude = np.abs(ranks).astype(f"i{np.dtype(dtype).itemsize}").view(dtype)
    return np.where(ranks < 0, -magnitude, magnitude)

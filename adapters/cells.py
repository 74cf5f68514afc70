"""Ways in which several frameworks read a number: as a category code, or as a stand-in for another value."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from constrained_xai.model.form import Model


def read_as(model: Model, low: float, high: float, value: float) -> Model:
    """Return the model that reads each ``low < x <= high`` as ``value``, in every column that it splits on."""
    axes, old_cells = list(model.axes), [np.arange(axis.size) for axis in model.axes]
    for column in np.unique(model.splits.variable):
        old = model.axes[column]
        new, cells = old.refine([high] if low == -np.inf else [low, high])
        cells[0 if low == -np.inf else new.locate(low) + 1 : new.locate(high) + 1] = old.locate(value)
        axes[column], old_cells[column] = new, cells
    return model.over(axes, range(len(axes)), old_cells)


def with_codes(model: Model, levels: Mapping[int, Sequence[Any]], unseen: float | None) -> Model:
    """Turn columns of codes into columns of levels, where a level's code is its position."""
    return model.with_levels(
        {column: (own, [*range(len(own)), unseen, np.nan]) for column, own in levels.items()}
    )

"""Scores of many rows on small trees. Testing all rows at every fork vectorises, and a walk does not."""

from __future__ import annotations

import numpy as np

from constrained_xai.jit import kernel
from constrained_xai.model.sets import CellSets
from constrained_xai.shapley.forks import Forks, extend_patterns

ROWS = 512  # at a time, so that their patterns stay in the cache


@kernel
def add_scores(
    forks: Forks,
    splits: CellSets,
    trees: np.ndarray,
    leaves: np.ndarray,
    cells: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add to each row's score the leaves that it reaches in some trees."""
    strayed = np.zeros((forks.depth + 1, 2, ROWS), np.uint16)
    columns = np.zeros((cells.shape[1], ROWS), np.int32)
    for first in range(0, len(cells), ROWS):
        own = scores[first : first + ROWS]
        for row in range(len(own)):
            for column in range(cells.shape[1]):
                columns[column, row] = cells[first + row, column]
        for tree in trees:
            for fork in forks.all[forks.start[tree] : forks.start[tree + 1]]:
                extend_patterns(fork, splits, columns[fork.column, : len(own)], np.uint16(1), strayed)
                for side in range(2):
                    if fork.is_leaf[side]:
                        value, missed = leaves[fork.child[side]], strayed[fork.level, side]
                        for row in range(len(own)):
                            own[row] += 0.0 if missed[row] else value

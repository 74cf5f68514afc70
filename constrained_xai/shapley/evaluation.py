"""Scores of many rows on small trees. Testing all rows at every fork vectorises, and a walk does not."""

from __future__ import annotations

import numpy as np

from constrained_xai.jit import kernel
from constrained_xai.shapley.forks import LEFT, RIGHT, Forks, goes_left, test_of, tree_of

ROWS = 2048  # at a time, so that their nodes stay in the cache


@kernel
def add_scores(forks: Forks, terms: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> None:
    """Add to ``scores`` (scores, rows) the leaves that the rows reach."""
    nodes = np.empty(ROWS, np.uint32)
    for first in range(0, columns.shape[1], ROWS):
        for term in terms:
            tree, leaves = tree_of(forks, term)
            own, root = scores[term.score, first : first + ROWS], tree[0].child[LEFT] - 1
            for row in range(len(own)):
                nodes[row] = root
            for fork in tree:
                test, cells = test_of(fork), columns[fork.column, first:]
                node = np.uint32(fork.child[LEFT] - 1)
                leap = np.uint32(fork.child[RIGHT] - node)
                for row in range(len(own)):  # adding 0 is quicker than storing only for some rows
                    move = np.uint32(1) if goes_left(test, forks.splits, cells[row]) else leap
                    nodes[row] += move if nodes[row] == node else np.uint32(0)
            for row in range(len(own)):
                own[row] += leaves[nodes[row]]

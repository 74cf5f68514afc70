"""A small copy of a tableau, with only the leaves that one box reaches.

In a forest of fully grown trees those are a few in each hundred, and a long search pays for the copy many times.
"""

from __future__ import annotations

import numpy as np

from constrained_xai.jit import inline, int64, step
from constrained_xai.search.ensemble.domains import next_leaf
from constrained_xai.search.ensemble.regions import Grid, within
from constrained_xai.search.ensemble.state import Span, Work
from constrained_xai.search.ensemble.tableau import Tableau, fill_masks

WORDS_A_TABLE = 8  # a tableau with fewer is searched as it is
SHRINKS_BY = 4  # and so is one whose copy would not be this much smaller


def blank_digest(tableau: Tableau, n_words: int) -> Tableau:
    """Return room for the digest of a goal of at most so many words."""
    n_words = n_words // SHRINKS_BY if tableau.masks.shape[1] > WORDS_A_TABLE * len(tableau.tables) else 0
    return tableau._replace(
        tables=tableau.tables.copy() if n_words else tableau.tables,
        leaves=np.empty(64 * n_words, tableau.leaves.dtype),
        regions=np.empty(8 * 64 * n_words, tableau.regions.dtype),
        masks=np.empty((len(tableau.masks), n_words), np.uint64),
    )


@inline
def has_room(digest: Tableau, span: Span) -> bool:
    return digest.masks.shape[1] >= span.stop_table - span.first_table > 0


@step
def fill_digest(grid: Grid, tableau: Tableau, work: Work, span: Span, digest: Tableau) -> int:
    """Copy the leaves of ``work.root_live``. Return the number of words, or 0 if they do not fit."""
    n_leaves = n_regions = n_words = int64(0)
    for number in range(span.first_table, span.stop_table):
        table, copy = tableau.tables[number], digest.tables[number]
        copy.first_word, copy.leaf_zero = n_words, n_leaves - 64 * n_words
        index = next_leaf(work.root_live, span, table, -1)
        while index >= 0:
            leaf, n_words = tableau.leaves[index], (n_leaves - copy.leaf_zero) // 64 + 1
            if n_words > digest.masks.shape[1] or n_regions + leaf.stop - leaf.first > len(digest.regions):
                return 0
            digest.leaves[n_leaves] = leaf
            digest.leaves[n_leaves].first = n_regions
            for region in tableau.regions[leaf.first : leaf.stop]:
                if not within(work.root[region.variable], region):
                    digest.regions[n_regions] = region
                    n_regions += 1
            digest.leaves[n_leaves].stop = n_regions
            n_leaves, index = n_leaves + 1, next_leaf(work.root_live, span, table, index)
        copy.stop_word = n_words
    fill_masks(digest, grid.variables, work.movable, n_leaves, n_words)
    return n_words

"""Boxes that follow paths through trees."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from constrained_xai.jit import kernel
from constrained_xai.model.sets import CellSets, contains
from constrained_xai.model.trees import Trees
from constrained_xai.search.problem import Problem

Narrowing = Sequence[tuple[int, np.ndarray]]  # variables, each with a Boolean a cell: may it be there?


def same_leaves(problem: Problem, forests: Sequence[Trees], point: np.ndarray) -> np.ndarray:
    """Return the box of the points at which the problem's rows reach the leaves that they do at this one."""
    box = np.ones(problem.offsets[-1], bool)
    for alias in problem.alias[: 1 + bool(problem.twins)]:
        for trees in forests:
            _follow(
                trees, problem.space.splits, point[alias], problem.offsets[alias], problem.space.sizes, box
            )
    return box


def forks(problem: Problem) -> Iterator[Narrowing]:
    """Yield a box for each way in which a problem's two rows can part: down one path, then left and right."""
    space = problem.space
    trees, splits = space.model.trees, space.splits
    on_twin = np.append(np.isin(splits.variable, problem.twins), False)[trees.split]
    parent = np.full(len(on_twin), -1)
    inner = np.flatnonzero(trees.split >= 0)
    parent[inner + 1] = parent[trees.right[inner]] = inner
    sides: dict[tuple[int, bool], np.ndarray] = {}

    def step(node: int, left: bool, copy: int) -> tuple[int, np.ndarray]:
        split = trees.split[node]
        if (split, left) not in sides:
            sides[split, left] = splits.mask(split, space.sizes[splits.variable[split]]) == left
        return problem.alias[copy, splits.variable[split]], sides[split, left]

    for fork in np.flatnonzero(on_twin).tolist():
        path, node = [], fork
        while (above := parent[node]) >= 0:
            path += [step(above, node == above + 1, copy) for copy in range(1 + int(on_twin[above]))]
            node = above
        for left in (True, False):
            yield [*path, step(fork, left, 0), step(fork, not left, 1)]


@kernel
def _follow(
    trees: Trees, splits: CellSets, cells: np.ndarray, first: np.ndarray, sizes: np.ndarray, box: np.ndarray
) -> None:
    """Clear the cells that would leave one row's path through any tree."""
    for tree in range(len(trees.first_score)):
        node = trees.root[tree]
        while trees.split[node] >= 0:
            split = trees.split[node]
            variable = splits.variable[split]
            left = contains(splits, split, cells[variable])
            for cell in range(sizes[variable]):
                box[first[variable] + cell] &= contains(splits, split, cell) == left
            node = node + 1 if left else trees.right[node]

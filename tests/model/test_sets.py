"""Sets of cells, checked against plain Boolean masks."""

import numpy as np
import pytest

from constrained_xai.model.sets import concatenate, from_masks, pull_back


def random_masks(random, sizes, count):
    variables = random.integers(len(sizes), size=count)
    return [
        (variable, random.random(sizes[variable]) < random.choice([0, 0.3, 0.8, 1])) for variable in variables
    ]


@pytest.mark.parametrize("seed", range(30))
def test_pull_back_is_the_preimage(seed):
    random = np.random.default_rng(seed)
    sizes, new_sizes, variables = (
        random.integers(1, 12, 4),
        random.integers(1, 60, 2),
        random.integers(2, size=4),
    )
    old_cells = [
        random.integers(size, size=new_sizes[new]) for size, new in zip(sizes, variables, strict=True)
    ]
    old_cells[0].sort()
    old_cells[1][::-1].sort()
    masks = random_masks(random, sizes, 25)
    pulled = pull_back(from_masks(masks), variables, old_cells)
    expected = from_masks((variables[old], mask[old_cells[old]]) for old, mask in masks)
    for ours, theirs in zip(pulled, expected, strict=True):  # the same runs: sorted, and never touching
        np.testing.assert_array_equal(ours, theirs)


def test_concatenate_and_take_keep_each_set():
    random = np.random.default_rng(0)
    masks = random_masks(random, [5, 9], 20)
    order = random.integers(20, size=30)
    sets = concatenate([from_masks(masks[:7]), from_masks([]), from_masks(masks[7:])]).take(order)
    for index, (variable, mask) in enumerate(masks[number] for number in order):
        assert sets.variable[index] == variable
        np.testing.assert_array_equal(sets.mask(index, len(mask)), mask)

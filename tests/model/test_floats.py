"""Thresholds, checked against the casts and comparisons that they stand for."""

import numpy as np
import pytest

from constrained_xai.model.floats import cast_at_most, cast_below, floats_at, last_true, ranks_of, round_down

pytestmark = pytest.mark.filterwarnings("ignore:overflow")

RANDOM = np.random.default_rng(0)
SPREAD = RANDOM.normal(size=500) * 10.0 ** RANDOM.integers(-48, 40, 500)
TOP = float(np.finfo(np.float32).max)
THRESHOLDS = np.r_[SPREAD, SPREAD[np.abs(SPREAD) < TOP].astype(np.float32), 0.0, -0.0, 0.5, TOP, -TOP, 1e300]


@pytest.mark.parametrize(("find", "compare"), [(cast_at_most, np.less_equal), (cast_below, np.less)])
def test_cut_is_the_last_float64_that_passes(find, compare):
    cuts = find(THRESHOLDS)
    assert compare(cuts.astype(np.float32).astype(float), THRESHOLDS).all()
    assert not compare(np.nextafter(cuts, np.inf).astype(np.float32).astype(float), THRESHOLDS).any()


def test_everything_is_at_most_infinity():
    assert cast_at_most(np.inf) == np.inf


def test_round_down():
    low = round_down(THRESHOLDS, np.float32)
    assert (low <= THRESHOLDS).all()
    assert (np.nextafter(low, np.float32(np.inf)) > THRESHOLDS).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranks_count_the_floats(dtype):
    values = SPREAD[np.abs(SPREAD) < TOP].astype(dtype)
    np.testing.assert_array_equal(floats_at(ranks_of(values) + 1, dtype), np.nextafter(values, dtype(np.inf)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bisection_over_all_floats(dtype):
    wanted = SPREAD[np.abs(SPREAD) < TOP].astype(dtype)
    ends = np.full(len(wanted), np.inf)
    np.testing.assert_array_equal(last_true(lambda values: values <= wanted, -ends, ends, dtype), wanted)

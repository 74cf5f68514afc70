"""Looking through plain NumPy transforms, checked by running them."""

import numpy as np
import pytest

from constrained_xai.model.building import RawTree, arithmetic, build_model
from constrained_xai.model.heads import Head
from constrained_xai.model.probing import look_through, raw_landmarks
from constrained_xai.model.table import Layout, Table

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def staircase(cuts, **options):
    """One column, and a different score in each cell."""
    trees = [
        RawTree(
            *map(
                np.array,
                ([1, -1, -1], [2, -1, -1], [0] * 3, [cut] * 3, [number == 0] * 3, [0, 0, 2 + number]),
            )
        )
        for number, cut in enumerate(cuts)
    ]
    return build_model(trees, 1, arithmetic([0]), [Head(range(1))], precision=np.float64, **options)


def table_of(values):
    return Table(values.reshape(-1, 1), Layout("array", ("x",), (values.dtype,)))


def through(inner, function, dtype=np.float64, levels=None, landmarks=()):
    layout = Layout("array", ("x",), (np.dtype(dtype),))
    return look_through(
        inner, lambda table: table_of(function(table.data)), layout, [0], levels or {}, {0: landmarks}
    )


def scores(model, values):
    return model.scores(model.locate(table_of(values)))[:, 0]


def refused(model, values):
    return model.axes[0].refused[model.axes[0].locate(values)].tolist()


def finite(values):
    if not np.isfinite(values).all():
        raise ValueError("not finite")
    return values


FUNCTIONS = {
    "identity": (lambda x: x, []),
    "scaler": (lambda x: (x - 1000.1) / 333.3, []),
    "falling": (lambda x: 0.3 - x * 1e-7, []),
    "curved": (np.log1p, [-1]),
    "turning": (lambda x: np.abs(x - 3) - 1, [3]),
    "steps": (lambda x: np.floor(x / 7) / 5, []),
    "sentinel": (lambda x: np.where(np.isnan(x) | (x == 0.25), -1, x), [0.25]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_cut_is_exact(name, dtype):
    (function, landmarks), random = FUNCTIONS[name], np.random.default_rng(0)
    inner = staircase(np.r_[random.normal(size=40), 0, -1000.1 / 333.3])
    model = through(inner, function, dtype, landmarks=landmarks)
    spread = random.normal(size=3000) * 10.0 ** random.integers(-3, 9, 3000)
    values = np.r_[*model.axes[0].edges(dtype), *landmarks, spread, np.nan].astype(dtype)
    np.testing.assert_array_equal(scores(model, values), scores(inner, function(values)))
    ordered = scores(model, model.axes[0].edges(dtype)[1].astype(dtype))
    assert (np.diff(ordered) != 0).mean() > 0.9  # no needless cuts


def test_short_integers_are_exact_and_so_are_fractions_between_them():
    inner = staircase(np.linspace(0.5, 5.5, 200))
    model = through(inner, np.log1p, np.uint8, landmarks=[-1])  # NumPy computes these in float16
    for values in (np.arange(256, dtype=np.uint8), np.arange(20) + 0.37):
        np.testing.assert_array_equal(scores(model, values), scores(inner, np.log1p(values)))


def test_a_scaler_takes_few_calls_however_many_cuts():
    calls = []
    through(staircase(np.linspace(1, 9, 3000)), lambda x: calls.append(len(x)) or (x - 0.7) / 3.1)
    assert len(calls) < 20
    assert sum(calls) < 10 * 3000


def test_what_the_transform_refuses():
    model = through(staircase([1.0]), lambda x: finite(np.log1p(x)), landmarks=[-1])
    values = [-2, -1, np.nextafter(-1, 0), 1e300, np.inf, np.nan]
    assert refused(model, values) == [True, True, False, False, True, True]


def test_what_the_inner_model_refuses():
    model = through(
        staircase([1.0], accepts_missing=False, accepts_infinite=False), lambda x: np.sqrt(x) * 1e200
    )
    assert refused(model, [-5e-324, 0, 1e216, 1e217, np.nan]) == [True, False, False, True, True]


def test_overflow_is_refused_from_just_below_its_edge():
    model = through(staircase([1.0]), lambda x: finite(np.exp(x)))
    assert refused(model, [-1e20, 690, 709.8, 1e20]) == [False, False, True, True]


def test_levels():
    def encode(rows):
        return np.array(
            [{"a": 0.0, "b": 2.0, None: 0.0}[level] if level == level else 2.0 for level in rows[:, 0]]
        )

    model = through(staircase([1.0]), encode, object, levels={0: ["a", "b"]})
    values = np.array(["a", "b", None, np.nan, "new"], object)
    assert scores(model, values)[:4].tolist() == [0, 2, 0, 2]
    assert refused(model, values) == [False, False, False, False, True]


def test_landmarks_are_moved_to_raw_units():
    layout = table_of(np.zeros(1)).layout
    found = raw_landmarks([[1.5]], lambda table: table_of(table.data / 4), layout, [0], {}, {})
    assert found[0] == pytest.approx(6)
    assert 6 in found[0]

"""Verdicts on a Boolean circuit equal its truth table."""

from itertools import product

import numpy as np
import pytest

import constrained_xai as cx


def test_truth_table():
    circuit = cx.Circuit.from_cnf([[1, -2], [2, 3], [1, 3]], 4)
    explainer = cx.Explainer(circuit)
    table = circuit.predict(np.array(list(product((0, 1), repeat=4)))).reshape(2, 2, 2, 2)
    for axis, name in enumerate(explainer.feature_names):
        steps = np.diff(table, axis=axis)
        assert explainer.can_flip(name).holds == steps.any()
        assert explainer.is_monotone(name).holds == (steps >= 0).all()
        assert explainer.is_monotone(name, target=0).holds == (steps <= 0).all()
    with pytest.raises(cx.UnsupportedModelError, match="tree models"):
        explainer.equivalent(circuit)

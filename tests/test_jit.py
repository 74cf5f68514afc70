"""Steps, views and stored tuples, against the same functions as Python runs them."""

import copy
import importlib
import sys
from typing import NamedTuple

import numpy as np
import pytest

from constrained_xai import jit
from constrained_xai.jit.pointers import Stored, call_python

PAIR = np.dtype([("key", "i4"), ("value", "f8")], align=True)


class Inner(NamedTuple):
    pairs: np.ndarray
    start: int


class Outer(NamedTuple):
    flags: np.ndarray
    inner: Inner
    matrix: np.ndarray


def _outer():
    pairs = np.array([(key, key / 2) for key in range(6)], PAIR)
    return Outer(np.zeros(7, bool), Inner(pairs, 2), np.arange(12, dtype=np.int32).reshape(3, 4))


@jit.step
def _total(vector, scale=2):
    total = 0
    for number in vector:
        total += scale * number
    return total


def _touch_everything(outer):
    outer.flags[1:3] = outer.flags[5:] = outer.flags[4:2] = True
    for pair in outer.inner.pairs[outer.inner.start : 100]:
        pair.value += pair.key
    outer.inner.pairs[0] = outer.inner.pairs[5]
    outer.matrix[2, 1] = len(outer.matrix) + len(outer.matrix[0][:3])
    return _total(outer.matrix[2]) + _total(outer.matrix[1][1:], 3)


def test_views_act_as_arrays_do():
    compiled, plain = _outer(), _outer()
    plain = plain._replace(inner=plain.inner._replace(pairs=plain.inner.pairs.view(np.recarray)))
    assert jit.lean_kernel(_touch_everything)(Stored(compiled)) == _touch_everything(plain) == 2 * 35 + 3 * 18
    assert compiled.flags.tolist() == plain.flags.tolist()
    assert compiled.inner.pairs.tolist() == plain.inner.pairs.tolist()
    assert compiled.matrix.tolist() == plain.matrix.tolist()


def test_a_stored_tuple_is_not_copied():
    with pytest.raises(TypeError, match="original"):
        copy.deepcopy(Stored(_outer()))


@jit.step
def _ask(address, number):
    return call_python(address, (number,))


def test_python_answers_or_raises_through_a_step():
    def invert(number):
        return 1 / number

    kernel = jit.lean_kernel(lambda address, number: _ask(address, number))
    assert kernel(id(invert), 4) == 0.25
    with pytest.raises(ZeroDivisionError):
        kernel(id(invert), 0)


def test_a_change_in_an_imported_step_is_not_answered_from_the_cache(tmp_path, monkeypatch):
    package = importlib.import_module("constrained_xai")
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(
        "from constrained_xai.callee import number\nfrom constrained_xai.jit import kernel\n"
        "@kernel\ndef call():\n    return number()\n"
    )
    for number in (1, 2):
        (tmp_path / "callee.py").write_text(
            f"from constrained_xai.jit import step\n@step\ndef number():\n    return {number}\n"
        )
        importlib.invalidate_caches()
        assert importlib.import_module("constrained_xai.caller").call() == number
        for name in ("caller", "callee"):
            del sys.modules[f"constrained_xai.{name}"]
            delattr(package, name)
        jit._checksum.cache_clear()

import pytest

from constrained_xai.verdicts import flips, monotonicity


@pytest.fixture(autouse=True)
def no_sampled_pairs_on_even_seeds(request, monkeypatch):
    """In a small world samples find every witness, which would leave the search untested."""
    if hasattr(request.node, "callspec") and request.node.callspec.params.get("seed", 1) % 2 == 0:
        for module in (flips, monotonicity):
            monkeypatch.setattr(module, "sampled_pairs", lambda _: [])

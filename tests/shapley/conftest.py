import numpy as np
import pytest

from constrained_xai.shapley.games import BackgroundGame


@pytest.fixture(params=["tables", "hybrids"])
def either_kernel(request, monkeypatch):
    """Force one of the two kernels for a background, between which the cost would otherwise choose."""

    def tabulated(game, n_rows):
        return np.isfinite(game._to_count) & (request.param == "tables")

    monkeypatch.setattr(BackgroundGame, "_tabulated", tabulated)

"""LightGBM: estimators, boosters, and models saved as text."""

from typing import Any

from constrained_xai.errors import import_extra
from constrained_xai.model.sources import Source, comes_from
from constrained_xai_adapters.files import opening


def load(model: Any) -> Source | None:
    """Return the source of a LightGBM model, or None for any other."""
    saved = opening(model).split(maxsplit=1)[:1] == [b"tree"]
    if not (saved or comes_from(model, "lightgbm")):
        return None
    lightgbm = import_extra("lightgbm", "lightgbm")
    from constrained_xai_adapters.lightgbm.source import from_file, from_object

    if saved:
        return from_file(model)
    return from_object(model) if isinstance(model, lightgbm.Booster | lightgbm.LGBMModel) else None

"""CatBoost: its model objects, and models saved as ``.cbm`` or JSON."""

from typing import Any

from constrained_xai.errors import import_extra
from constrained_xai.model.sources import Source, comes_from
from constrained_xai_adapters.files import first_key, opening


def load(model: Any) -> Source | None:
    """Return the source of a CatBoost model, or None for any other."""
    binary = opening(model).startswith(b"CBM1")
    saved = binary or first_key(model, "features_info", "learner") == "features_info"
    if not (saved or comes_from(model, "catboost")):
        return None
    catboost = import_extra("catboost", "catboost")
    from constrained_xai_adapters.catboost.source import from_file, from_object

    if saved:
        return from_file(model, binary)
    return from_object(model) if isinstance(model, catboost.CatBoost) else None

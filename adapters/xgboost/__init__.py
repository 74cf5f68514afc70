"""XGBoost: estimators, boosters, and models saved as JSON or UBJSON."""

from typing import Any

from constrained_xai.errors import import_extra
from constrained_xai.model.sources import Source, comes_from
from constrained_xai_adapters.files import first_key


def load(model: Any) -> Source | None:
    """Return the source of an XGBoost model, or None for any other."""
    saved = first_key(model, "learner", "features_info") == "learner"
    if not (saved or comes_from(model, "xgboost")):
        return None
    xgboost = import_extra("xgboost", "xgboost")
    from constrained_xai_adapters.xgboost.source import from_file, from_object

    if saved:
        return from_file(model)
    return from_object(model) if isinstance(model, xgboost.Booster | xgboost.XGBModel) else None

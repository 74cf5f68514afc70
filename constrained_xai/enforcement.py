"""The theory that a pipeline enforces: a row that breaks it gets no prediction, so it is not possible."""

from typing import Any

from constrained_xai.theory.theory import as_theory


def with_enforced(model: Any, theory: Any) -> Any:
    """Return a declared theory, with that of a validator at the head of the model's pipeline."""
    if hasattr(type(model), "__enforced_theory__") and (enforced := model.__enforced_theory__()):
        return enforced | as_theory(theory)
    fitted = getattr(model, "best_estimator_", getattr(model, "estimator_", None))
    inner = model.steps[0][1] if hasattr(model, "named_steps") else fitted
    return theory if inner is None else with_enforced(inner, theory)

"""The theory that a pipeline enforces: a row that breaks it gets no prediction, so it is not possible."""

from collections.abc import Iterator
from typing import Any

from constrained_xai.theory.theory import as_theory

WRAPPED = ("best_estimator_", "estimator_", "estimator")  # where wrappers keep their model, fitted ones first


def with_enforced(model: Any, theory: Any) -> Any:
    """Return a declared theory, with those of the validators that see the rows as they are passed."""
    for step in _steps(model):
        if not hasattr(step, "__enforced_theory__"):
            break
        if enforced := step.__enforced_theory__():
            theory = enforced | as_theory(theory)
    return theory


def _steps(model: Any) -> Iterator[Any]:
    """Yield the steps that act on rows at prediction, through wrappers and nested pipelines."""
    model = getattr(model, "calibrated_classifiers_", [model])[0]
    if wrapped := [getattr(model, name) for name in WRAPPED if hasattr(model, name)]:
        yield from _steps(wrapped[0])
    elif hasattr(model, "__explained_estimator__"):
        yield from _steps(model.__explained_estimator__())
    elif hasattr(model, "named_steps"):
        for _, step in model.steps:
            yield from _steps(step)
    elif not (model is None or isinstance(model, str) or hasattr(model, "fit_resample")):
        yield model

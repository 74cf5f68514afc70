"""Explain tree models with proofs."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package does not pay for Numba, pandas or shap.
_HOMES = {
    "Explainer": "explainer",
    "TreeExplainer": "explainer",
    "Theory": "theory.theory",
    "Real": "theory.types",
    "Integer": "theory.types",
    "Boolean": "theory.types",
    "Ordinal": "theory.types",
    "Categorical": "theory.types",
    "OneHot": "theory.relations",
    "Tie": "theory.relations",
    "Hierarchy": "theory.relations",
    "Actions": "explanations.recourse.actions",
    "Plan": "results.plans",
    "Reasons": "enumerations.reasons",
    "Contrasts": "enumerations.contrasts",
    "Verdict": "verdicts.verdict",
    "Tree": "handwritten",
    "audit": "auditing.auditor",
    "Report": "auditing.report",
    "Finding": "auditing.findings",
    "FindingsError": "auditing.findings",
    "EvidenceError": "auditing.findings",
    "verify": "auditing.verification",
    "ExplanationTransformer": "pipeline",
    "ExplainedEstimator": "pipeline",
    "TheoryValidator": "pipeline",
    "Circuit": "circuits.circuit",
    "BinaryNetwork": "circuits.network",
    "Reason": "results.reason",
    "Contrast": "results.contrast",
    "Responsibility": "results.responsibility",
    "Status": "explanations.status",
    "IncompleteWarning": "errors",
    "InputError": "errors",
    "MisreadError": "errors",
    "TheoryError": "errors",
    "UnsupportedModelError": "errors",
}
_MODULES = ("demo", "plots")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]

"""Steps for scikit-learn pipelines."""

from constrained_xai.pipeline.estimator import ExplainedEstimator
from constrained_xai.pipeline.transformer import ExplanationTransformer
from constrained_xai.pipeline.validator import TheoryValidator

__all__ = ["ExplainedEstimator", "ExplanationTransformer", "TheoryValidator"]

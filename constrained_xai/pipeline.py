"""Steps for scikit-learn pipelines: explanations as columns, a model that explains itself, and a guard."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone, is_classifier
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from constrained_xai.errors import InputError
from constrained_xai.explainer import Explainer
from constrained_xai.explanations.status import Status
from constrained_xai.model.sources import comes_from
from constrained_xai.shapley.outputs import output_names
from constrained_xai.shapley.players import Players
from constrained_xai.theory.theory import Theory, as_theory
from constrained_xai.theory.types import Leveled

KINDS = ("shap", "responsibility", "reason")
NAMED_VIOLATIONS = 5  # in one message


class ExplanationTransformer(TransformerMixin, BaseEstimator):
    """Fit a tree model, and turn rows into their explanations under it.

    Parameters
    ----------
    estimator
        A tree model or a pipeline that ends in one, which is cloned and fitted. Wrap a fitted one in
        ``sklearn.frozen.FrozenEstimator``. A booster, an ONNX model or a model file is taken as it is.
    kind : {"shap", "responsibility", "reason"}
        SHAP values, responsibility scores, or 1 for the features of a subset-minimal reason and 0 for the rest.
        The last two count a group of dummies as one feature, and give NaN for a row that breaks the theory.
    grouped : bool
        Whether SHAP values too count a group of dummies as one feature.
    theory, threshold, tolerance, output, model_output, feature_perturbation, time_limit, n_jobs
        As for `Explainer`.

    Attributes
    ----------
    estimator_
        The fitted model.
    explainer_ : Explainer
        Its explainer. It keeps the rows that ``fit`` was given, as its ``data``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> step = ExplanationTransformer(DecisionTreeClassifier(max_depth=2, random_state=0), kind="reason")
    >>> step.fit(X, y).transform(X[:1])
    array([[0., 0., 0., 1.]])
    >>> step.get_feature_names_out().tolist()
    ['reason_x0', 'reason_x1', 'reason_x2', 'reason_x3']
    """

    def __init__(
        self,
        estimator: Any,
        *,
        kind: Literal["shap", "responsibility", "reason"] = "shap",
        grouped: bool = False,
        theory: Any = None,
        threshold: float | None = None,
        tolerance: float | None = None,
        output: int | None = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        time_limit: float | None = 10.0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.kind = kind
        self.grouped = grouped
        self.theory = theory
        self.threshold = threshold
        self.tolerance = tolerance
        self.output = output
        self.model_output = model_output
        self.feature_perturbation = feature_perturbation
        self.time_limit = time_limit
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit the model, with ``params`` for its own ``fit``, and build its explainer."""
        self._check_options()
        X, model = _rows(self, X, reset=True), self.estimator
        if hasattr(model, "fit"):
            model = clone(model).fit(X, y, **self._routed("fit", params))
        options = self.get_params(deep=False)
        del options["estimator"], options["kind"], options["grouped"]
        explainer = Explainer(model, X, **options)
        if self.kind != "shap":
            explainer._subject.setting(
                explainer._deployment.layout
            )  # a regressor needs a decision to explain
        self.estimator_, self.explainer_ = model, explainer
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return a line for each row, and a column for each feature or, with several outputs, each pair."""
        check_is_fitted(self)
        X, players = _rows(self, X), self._players()
        if self.kind == "shap":
            values = self.explainer_.shap_values(X, grouped=self.grouped)
            values = values if values.ndim == 2 else values[:, :, list(self._outputs())]
            return values.reshape(len(values), len(players) * len(self._outputs()))
        if self.kind == "responsibility":
            return self.explainer_.responsibility(X).values[:, list(players)]
        reasons = self.explainer_.abductive(X, widen=False)
        names = [name for name, _ in players.values()]
        members = np.zeros((len(reasons), len(names)))
        for line, reason in zip(members, reasons, strict=True):
            own = set(reason.features)
            line[:] = np.nan if reason.status == Status.INVALID else [name in own for name in names]
        return members

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as "shap_age", or with several outputs "shap_age_setosa"."""
        check_is_fitted(self)
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = [name if column is None else given[column] for name, column in self._players().values()]
        endings = self._outputs().values()
        return np.array([f"{self.kind}_{name}{ending}" for name in names for ending in endings], object)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return which metadata, such as ``sample_weight``, the model asks for."""
        methods = MethodMapping().add(caller="fit", callee="fit").add(caller="score", callee="score")
        return MetadataRouter(owner=type(self).__name__).add(estimator=self.estimator, method_mapping=methods)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "explainer_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator)
            tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
        return tags

    def _check_options(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"kind= is one of {', '.join(map(repr, KINDS))}; got {self.kind!r}.")
        if self.model_output == "log_loss":
            raise InputError("model_output='log_loss' needs labels, which transform lacks. Use an Explainer.")

    def _routed(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        routing = get_config()["enable_metadata_routing"]
        return process_routing(self, method, **params)["estimator"][method] if routing else params

    def _players(self) -> dict[int, tuple[Any, int | None]]:
        """By a feature's number, in the order of X: its name, and its column of X unless it is a group."""
        deployment, grouped = self.explainer_._deployment, self.grouped or self.kind != "shap"
        features = self.explainer_._assumptions.space(deployment.layout).features if grouped else None
        players = Players(deployment.reader.names, features)
        names, columns = players.names, players.columns
        where = deployment.reader.order(tuple(getattr(self, "feature_names_in_", deployment.reader.names)))
        return {
            own: (names[own], where[columns[own][0]] if len(columns[own]) == 1 else None)
            for own in players.order(where).tolist()
        }

    def _outputs(self) -> dict[int, str]:
        """By the position of each output that is kept, how its names end. Of two classes it is the second."""
        n_outputs = np.size(self.explainer_.expected_value) if self.kind == "shap" else 1
        model = self.explainer_._deployment.model(self.explainer_._deployment.layout)
        if n_outputs == 1 or (
            n_outputs == 2 and len(model.heads) == 1 and model.heads[0].classes is not None
        ):
            return {n_outputs - 1: ""}
        return {
            own: f"_{name}" for own, name in enumerate(output_names(model, n_outputs) or range(n_outputs))
        }


def _of_estimator(name: str) -> Any:
    """Return a method that is the fitted model's own, and exists where that does."""

    def method(self: ExplainedEstimator, X: Any, **params: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, name)(X, **params)

    method.__name__, method.__doc__ = name, f"Return the model's own ``{name}``."
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), name))(method)


def _of_explainer(name: str) -> Any:
    """Return a method that is the explainer's own."""

    def method(self: ExplainedEstimator, X: Any, *args: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.explainer_, name)(X, *args, **options)

    method.__name__, method.__doc__ = name, getattr(Explainer, name).__doc__
    return method


class ExplainedEstimator(ExplanationTransformer):
    """A model that predicts as it did, and explains its predictions.

    It has the parameters, attributes and ``transform`` of `ExplanationTransformer`, the model's own methods of
    prediction, and the explainer's ``abductive``, ``contrastive``, ``responsibility``, ``recourse`` and
    ``shap_values``. Answers are in the columns that it is given, so wrap a whole pipeline to get raw ones.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = ExplainedEstimator(DecisionTreeClassifier(max_depth=2, random_state=0)).fit(X, y)
    >>> model.predict(X[:1]), model.abductive(X.iloc[0]).features
    (array([0]), ('petal width (cm)',))
    """

    predict = _of_estimator("predict")
    predict_proba = _of_estimator("predict_proba")
    predict_log_proba = _of_estimator("predict_log_proba")
    decision_function = _of_estimator("decision_function")
    score_samples = _of_estimator("score_samples")

    abductive = _of_explainer("abductive")
    contrastive = _of_explainer("contrastive")
    responsibility = _of_explainer("responsibility")
    recourse = _of_explainer("recourse")
    shap_values = _of_explainer("shap_values")

    @available_if(lambda self: hasattr(self.estimator, "score"))
    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Return the model's own score."""
        return self.__explained_estimator__().score(X, y, **self._routed("score", params))

    @property
    def classes_(self) -> Any:
        """The model's classes."""
        return self.estimator_.classes_

    def __explained_estimator__(self) -> Any:
        check_is_fitted(self)
        return self.estimator_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator)
            tags.estimator_type = inner.estimator_type
            tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        return tags

    def _check_options(self) -> None:
        super()._check_options()
        if not hasattr(self.estimator, "fit"):
            raise InputError(
                f"A {type(self.estimator).__name__} is not an estimator. Pass it to Explainer or "
                "ExplanationTransformer."
            )
        if self.threshold is not None and is_classifier(self):
            raise InputError(
                "With threshold=, the explanations would be of other decisions than predict makes. Wrap the "
                "model in sklearn.model_selection.FixedThresholdClassifier instead."
            )


class TheoryValidator(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Hand rows on unchanged, and raise or warn if any breaks a theory.

    Parameters
    ----------
    theory : Theory, path or schema, optional
        What is possible. By default it is learned in ``fit``: the types, the levels and the groups of dummies.
    ranges, rules : bool
        Whether to learn the numbers' ranges, and rules, as `Theory.infer` does. A given theory wins over them.
    on_violation : {"raise", "warn"}
        Whether to raise `InputError` or give a warning.

    Attributes
    ----------
    theory_ : Theory
        The theory in force. Its ``violations(X)`` lists each row with what it breaks.

    Examples
    --------
    >>> guard = TheoryValidator(ranges=True).fit(pd.DataFrame({"age": [18, 65]}))
    >>> guard.transform(pd.DataFrame({"age": [40, 7]}))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    constrained_xai.errors.InputError: The theory is broken by 1 of 2 rows: "age is ... in [18, 65]" by row 1...
    """

    __passes_rows_through__ = True

    def __init__(
        self,
        theory: Any = None,
        *,
        ranges: bool = False,
        rules: bool = False,
        on_violation: Literal["raise", "warn"] = "raise",
    ) -> None:
        self.theory = theory
        self.ranges = ranges
        self.rules = rules
        self.on_violation = on_violation

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take or learn the theory."""
        if self.on_violation not in ("raise", "warn"):
            raise InputError(f"on_violation= is 'raise' or 'warn'; got {self.on_violation!r}.")
        X, theory = _rows(self, X, reset=True), as_theory(self.theory)
        if self.theory is None or self.ranges or self.rules:
            theory = _closed(Theory.infer(X, ranges=self.ranges, rules=self.rules)) | theory
        self.theory_ = theory
        return self

    def transform(self, X: Any) -> Any:
        """Return the rows, having checked them."""
        check_is_fitted(self, "theory_")
        X = _rows(self, X)
        broken = self.theory_.violations(X, feature_names=self.get_feature_names_out().tolist())
        if len(broken):
            message = _complaint(broken, X.shape[0])
            if self.on_violation == "raise":
                raise InputError(message)
            warnings.warn(message, stacklevel=3)
        if isinstance(X, pd.DataFrame):  # set_output names the columns of what it gets in place
            unexpected = not hasattr(self, "feature_names_in_") and X.columns.inferred_type == "string"
            return X.set_axis(self.get_feature_names_out(), axis=1) if unexpected else X.copy(deep=False)
        return X.clone() if comes_from(X, "polars") else X

    def __enforced_theory__(self) -> Theory | None:
        """Return what a row must satisfy to get a prediction at all."""
        return getattr(self, "theory_", None) if self.on_violation == "raise" else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, allow_nan=True, sparse=True, string=True)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _rows(step: BaseEstimator, X: Any, reset: bool = False) -> Any:
    """Record or check the columns. A frame stays as it is, since its dtypes are part of what is explained."""
    if not hasattr(X, "columns"):
        mixed = (
            isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
        )  # numbers must not become text
        X = check_array(
            X, ["csr", "csc"], dtype=object if mixed else None, ensure_all_finite=False, estimator=step
        )
    return validate_data(step, X, reset=reset, skip_check_array=True)


def _closed(theory: Theory) -> Theory:
    """Return the theory with no level possible but those that it lists."""
    closed = {
        name: replace(kind, closed=True)
        for name, kind in theory.features.items()
        if isinstance(kind, Leveled) and kind.closed is None
    }
    return theory.overridden_by(Theory.unchecked(closed))


def _complaint(broken: pd.DataFrame, n_rows: int) -> str:
    parts = [
        f'"{assumption}" by row {rows.index[0]}' + f" and {len(rows) - 1} more" * (len(rows) > 1)
        for assumption, rows in broken.groupby("assumption", sort=False)
    ]
    listed = "; ".join(parts[:NAMED_VIOLATIONS] + ["and others"] * (len(parts) > NAMED_VIOLATIONS))
    return (
        f"The theory is broken by {broken.position.nunique()} of {n_rows} rows: {listed}. "
        "The validator's theory_.violations(X) lists them all."
    )

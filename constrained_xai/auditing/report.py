"""The audit, and the report that comes of it."""

from __future__ import annotations

import json
import os
import platform
import sys
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from numbers import Integral
from pathlib import Path
from typing import Any

from constrained_xai import __version__
from constrained_xai.auditing import request
from constrained_xai.auditing.case import Case, deploy
from constrained_xai.auditing.checks import CHECKS
from constrained_xai.auditing.evidence import PAGE, seal, write_folder
from constrained_xai.auditing.findings import Finding, FindingsError, Mark
from constrained_xai.auditing.fingerprint import fingerprint
from constrained_xai.auditing.page import Contents
from constrained_xai.auditing.values import decode_table, encode
from constrained_xai.errors import IncompleteWarning, InputError, suggestion
from constrained_xai.explainer import Explainer, subject_of
from constrained_xai.explanations.actions import Actions, as_names
from constrained_xai.explanations.running import check_time_limit
from constrained_xai.results.wording import html_table
from constrained_xai.theory.wording import in_notebook

LIBRARIES = ("numpy", "pandas", "numba", "sklearn", "xgboost", "lightgbm", "catboost", "onnxruntime")


@dataclass(frozen=True, repr=False)
class Report:
    """An audit's findings, and the files that it saves.

    Attributes
    ----------
    findings : tuple of Finding
        Refuted ones first, then undecided, proved and sampled.
    files : dict
        The text of ``report.html``, ``evidence.json`` and each table, by its path in the folder.
    """

    findings: tuple[Finding, ...]
    files: Mapping[str, str]

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the report into a new or empty folder, whole or not at all. Return the path of its page.

        ``overwrite=True`` replaces an earlier report, but never a folder that holds anything else.
        """
        write_folder(Path(folder), self.files, overwrite)
        return Path(folder) / PAGE

    def raise_for_findings(
        self, on: Iterable[str] = ("refuted", "undecided"), *, ignore: Iterable[str] = ()
    ) -> None:
        """Raise a ``FindingsError`` if any finding has one of these marks.

        Parameters
        ----------
        on : sequence of str
            The marks that fail.
        ignore : sequence of str
            Findings to accept: a key such as ``"protected:age"``, or a whole check such as ``"recourse"``.
        """
        marks, ignored = as_names(on, "on"), as_names(ignore, "ignore")
        keys = {*(check.name for check in CHECKS), *(finding.key for finding in self.findings)}
        for words, known, what in ((marks, list(Mark), "mark"), (ignored, keys, "finding or check")):
            for word in (word for word in words if word not in known):
                raise InputError(f"There is no {what} {word!r}.{suggestion(word, map(str, known))}")
        if failing := [
            own for own in self.findings if own.mark in marks and not {own.key, own.check} & {*ignored}
        ]:
            raise FindingsError(failing)

    def __repr__(self) -> str:
        lines = (
            f"{own.mark:9}  {own.statement}" + f"\n{'':11}  {own.detail}" * bool(own.detail)
            for own in self.findings
        )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return in_notebook(html_table((own.mark, own.statement, own.detail) for own in self.findings))


def audit(
    explainer: Explainer,
    X: Any,
    y: Any = None,
    *,
    protected: Sequence[Hashable] | Mapping[Any, Any] = (),
    favorable: Any = None,
    actions: Actions | None = None,
    bins: Mapping[Any, Sequence[float]] | None = None,
    monotone: Mapping[Any, Any] | None = None,
    exports: Mapping[str, Any] | None = None,
    reference: str | tuple[str, Any] = "all",
    title: str = "Model audit",
    max_rows: int = 1000,
    responsibility_rows: int = 100,
    time_limit: float | None = None,
    row_time_limit: float | None = 1.0,
    n_jobs: int | None = -1,
) -> Report:
    """Audit a model on some rows, and on all possible ones. Return a ``Report`` that others can re-check.

    Parameters
    ----------
    explainer : Explainer
        The model, with its cut-off and its theory. Its ``data`` does not go into the report.
    X, y
        The rows to audit, and if known their outcomes: classes, or for a regressor the true values.
    protected : sequence or mapping
        Features of the model, or other columns of ``X``. A mapping gives the values of attributes that are not
        in ``X``, and None for those that are.
    favorable : optional
        The class that people want; for a regressor, True for at or above the threshold. Recourse needs it.
    actions : Actions, optional
        What recourse may change. By default, all but the protected features.
    bins : mapping, optional
        For a protected number, the values at which a new group begins, in place of its quartiles.
    monotone : mapping, optional
        How the favourable class's score (a regressor's prediction) should move with a feature: "increasing" or
        "decreasing", alone or with a range, as in ``{"age": ("increasing", (62, None))}``.
    exports : mapping, optional
        Other forms of the model, by name, to prove equivalent.
    reference : {"all", "favorable", "borderline"} or (name, rows)
        The population that principal reasons are measured against: the audited rows, those with the favourable
        decision, the tenth of those nearest to another, or rows of your own, which go into the evidence.
    title : str
        Of the page.
    max_rows, responsibility_rows : int
        How many rows are explained one by one, and how many of those get responsibility scores. Beyond that
        they are sampled, always in the same way, and the report says so.
    time_limit, row_time_limit : float or None
        Seconds for each verdict (by default the explainer's), and for each question about one row.
    n_jobs : int or None
        Threads, as in scikit-learn; by default all cores.

    Examples
    --------
    >>> from constrained_xai import Explainer, demo
    >>> X, y = demo.loan_table()
    >>> report = audit(Explainer(demo.loan_model(), X), X[:50], y[:50], protected=["sex"], favorable="approved")
    >>> report.findings[0].mark, report.findings[0].statement
    ('refuted', 'Changing only sex never changes a decision.')
    """
    if not isinstance(explainer, Explainer):
        raise InputError(
            f"audit takes an Explainer, not a {type(explainer).__name__}. Pass Explainer(model, data)."
        )
    for name, count, least in (("max_rows", max_rows, 1), ("responsibility_rows", responsibility_rows, 0)):
        if not isinstance(count, Integral) or count < least:
            raise InputError(f"{name}= is a whole number, {least} or more; got {count!r}.")
    subject, exports = subject_of(explainer), named_exports(exports)
    inputs = request.row_inputs(subject, X, y, protected, bins, int(max_rows))
    deployment = deploy(subject.deployment.source, inputs, decode_table(inputs["rows"]))
    runner, limits = (
        replace(subject.runner, n_jobs=n_jobs),
        (subject.seconds(time_limit), check_time_limit(row_time_limit)),
    )
    case = Case(inputs, deployment, runner, *limits, exports)
    if not case.explained:
        row = inputs["listed"][0]
        raise InputError(f"No row can be explained. In row {case.name(row)}, {case.invalid[row]}.")
    inputs["favorable"] = request.class_number(case.setting, favorable)
    inputs |= {
        "title": str(title),
        "made": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "versions": _versions(),
        "model": {"name": deployment.source.name, "sha256": fingerprint(deployment)},
        "actions": request.action_inputs(case, subject, actions),
        "monotone": request.monotone_inputs(case, monotone),
        "reference": request.reference_inputs(case, reference),
        "exports": list(exports),
        "responsibility_rows": int(responsibility_rows),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", IncompleteWarning)  # the report says what is open
        # Verdicts go first, since a wrong option of theirs should not wait for a thousand rows.
        early = sorted(CHECKS, key=lambda check: check.name not in ("monotone", "exports"))
        claims = {check.name: check.gather(case) for check in early if check.gather}
    claims = json.loads(json.dumps(claims, default=encode))  # exactly what a verification will read
    contents = Contents.of(case, claims)
    return Report(contents.findings, seal(inputs, claims, contents.findings, contents.files()))


def named_exports(exports: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return each export as ``equivalent`` takes it."""
    if not isinstance(exports, Mapping | None):
        raise InputError("exports= is a dict of models by name, such as {'ONNX export': 'model.onnx'}.")
    return {str(name): subject_of(own) for name, own in (exports or {}).items()}


def _versions() -> dict[str, str]:
    loaded = {
        name: str(getattr(sys.modules[name], "__version__", ""))
        for name in LIBRARIES
        if sys.modules.get(name)
    }
    return {"constrained-xai": __version__, "Python": platform.python_version(), **loaded}

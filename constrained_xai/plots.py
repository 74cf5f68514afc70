"""Pictures of results. Each function draws on ``ax``, or on a new figure that fits, and returns the axes."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from constrained_xai.drawing import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    RED,
    TEAL,
    Canvas,
    Track,
    short_value,
)
from constrained_xai.errors import InputError
from constrained_xai.explanations.status import Status
from constrained_xai.model.heads import Cut
from constrained_xai.results.base import Batch, Result
from constrained_xai.results.contrast import Contrast
from constrained_xai.results.reason import Reason
from constrained_xai.results.responsibility import Responsibility, _fraction

if TYPE_CHECKING:
    import shap
    from matplotlib.axes import Axes

__all__ = ["compare", "contrast", "frequency", "reason"]

TRACK_INCHES, BAR_INCHES = 0.56, 0.27  # the height of a feature's line in a new figure


def reason(result: Reason, *, ax: Axes | None = None) -> Axes:
    """Draw a reason: on each feature's own axis, the values that force the prediction, and the row's value.

    Examples
    --------
    >>> from constrained_xai import Explainer, demo
    >>> X, _ = demo.loan_table()
    >>> reason(Explainer(demo.loan_model(), X).abductive(X.iloc[0])).get_title("left")  # doctest: +ELLIPSIS
    'Predicted ... because'
    """
    result = _single(result, Reason, "abductive")
    canvas, tracks = _tracks(result, BLUE, ax)
    for name, track in tracks.items():
        track.mark(result.row_values[name])
    if tracks:
        canvas.legend([("this row", "v", INK), ("values that together force the prediction", "s", BLUE)])
    return canvas.ax


def contrast(result: Contrast, *, ax: Axes | None = None) -> Axes:
    """Draw a contrast or a plan of recourse: each changed feature before and after, and the values that will do."""
    result = _single(result, Contrast, "contrastive")
    canvas, tracks = _tracks(result, ORANGE, ax)
    for name, track in tracks.items():
        track.move(*result.changes[name])
    if tracks:
        canvas.legend(
            [
                ("before", "v", INK),
                ("after", "v", RED),
                ("values that together give the new prediction", "s", ORANGE),
            ]
        )
    return canvas.ax


def compare(
    explanation: shap.Explanation,
    responsibility: Responsibility,
    reason: Reason,
    *,
    max_display: int | None = 15,
    ax: Axes | None = None,
) -> Axes:
    """Draw one row's SHAP values, responsibility scores and membership of the reason side by side.

    Parameters
    ----------
    explanation : shap.Explanation
        From ``explainer(x, grouped=True)``. Where it has an output a class, the predicted class is drawn.
    responsibility, reason
        From ``explainer.responsibility(x)`` and ``explainer.abductive(x)``.
    max_display : int or None
        The most features to draw. Those of the reason are chosen first, then those with large SHAP values.
    """
    scores, reason = (
        _single(responsibility, Responsibility, "responsibility"),
        _single(reason, Reason, "abductive"),
    )
    _check_same_row(scores.row_values.values(), reason)
    if reason.status == Status.INVALID:
        return Canvas(ax, [], BAR_INCHES, _title(reason)).ax
    names = scores.feature_names
    values, heading = _shap_values(explanation, reason, names)
    member = np.array([name in reason.features for name in names])
    chosen = np.lexsort((-np.abs(values), ~member))[: _checked(max_display)]
    chosen = chosen[np.lexsort((-scores.values[chosen], -np.abs(values[chosen])))]
    labels = [
        f"{short_value(_label(reason, names[own]), 30)} = {short_value(reason.row_values[names[own]])}"
        for own in chosen
    ]
    title = f"Predicted {reason._decision(reason.prediction)}"
    title += "\n(time ran out: pale bars are upper bounds)" * bool(
        (scores.upper > scores.values)[chosen].any()
    )
    title += f"\n({reason._caveat()})" * (reason.status == Status.PARTIAL)
    canvas = Canvas(ax, labels, BAR_INCHES, title, headed=True)
    canvas.stripe()
    _draw_shap_values(canvas, values[chosen], heading)
    _draw_scores(canvas, scores.values[chosen], scores.upper[chosen], scores.blocked[chosen])
    canvas.text(0.93, -1, "In the reason", ha="center", weight="bold")
    lines = np.flatnonzero(member[chosen])
    canvas.ax.plot(np.full(len(lines), 0.93), lines, "o", color=INK, markersize=6, gid="members")
    canvas.note_hidden(len(names) - len(chosen))
    return canvas.ax


def frequency(
    *batches: Iterable[Reason] | Iterable[Contrast], max_display: int | None = 15, ax: Axes | None = None
) -> Axes:
    """Draw how often each feature is in the reasons, and in the contrasts, of many rows.

    Parameters
    ----------
    *batches
        One to three sequences of reasons or of contrasts. Shares are of the results that are ``proved`` or
        ``partial``, and the legend counts the others.
    max_display : int or None
        The most features to draw, the most frequent first.
    """
    from matplotlib.ticker import PercentFormatter

    if not 1 <= len(batches) <= 3:
        raise InputError(
            "Pass one to three batches, such as explainer.abductive(X), explainer.contrastive(X)."
        )
    tallies = [_tally(batch) for batch in batches]
    table = pd.DataFrame([shares for shares, _ in tallies]).fillna(0)
    names = table.sum().sort_values(ascending=False, kind="stable").index[: _checked(max_display)].tolist()
    title = (
        "Share of explanations that hold each feature"
        if names
        else "No feature is in any of these explanations"
    )
    canvas = Canvas(ax, names, BAR_INCHES * (0.4 + 0.6 * len(batches)), title)
    if not names:
        return canvas.ax
    ax, height, keys = canvas.ax, 0.76 / len(batches), []
    for number, (_, label) in enumerate(tallies):
        shares, colour = table.loc[number, names], (BLUE, ORANGE, TEAL)[number]
        lines = np.arange(len(names)) - 0.38 + height * (number + 0.5)
        ax.barh(lines, shares, height, color=colour, label=label)
        for line, share in zip(lines, shares, strict=True):
            words = "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
            canvas.text(share, line, words, dx=3, small=True, color=GREY)
        keys.append((label, "s", colour))
    ax.set_xlim(0, 1.08 * table.to_numpy().max())
    ax.xaxis.set(visible=True, major_formatter=PercentFormatter(1))
    ax.spines["bottom"].set(visible=True, color=GREY)
    canvas.legend(keys, drop=18)
    canvas.note_hidden(table.shape[1] - len(names), drop=38)
    return ax


def _single(result: Any, kind: type[Any], method: str) -> Any:
    if isinstance(result, Batch) and len(result) == 1:
        result = result[0]
    if not isinstance(result, kind):
        got = f"{len(result)} results" if isinstance(result, Batch) else f"a {type(result).__name__}"
        raise InputError(f"This draws one {kind.__name__}, such as explainer.{method}(X)[0]; got {got}.")
    return result


def _check_same_row(values: Iterable[Any], reason: Reason) -> None:
    pairs = zip_longest(values, reason.row_values.values())
    if not all(pd.isna(b) if pd.isna(a) else not pd.isna(b) and a == b for a, b in pairs):
        raise InputError("These answers are about different rows. Explain the same row three times.")


def _checked(max_display: int | None) -> int | None:
    if max_display is not None and not (isinstance(max_display, int | np.integer) and max_display > 0):
        raise InputError(f"max_display= is a positive number of features, or None; got {max_display!r}.")
    return max_display


def _title(result: Result) -> str:
    if result.status == Status.INVALID:
        return textwrap.fill(repr(result), 80)
    return result._headline() + f"\n{textwrap.fill(f'({result.message})', 80)}" * bool(result.message)


def _label(result: Result, name: Hashable) -> str:
    return result._setting.space.features[result._setting.feature_number(name)].label


def _tracks(result: Reason | Contrast, colour: str, ax: Axes | None) -> tuple[Canvas, dict[Hashable, Track]]:
    setting = result._setting
    numbers = [setting.feature_number(name) for name in result.features]
    features = [setting.space.features[number] for number in numbers]
    labels = [own.label + f" ({own.unit})" * bool(own.unit) for own in features]
    canvas, tracks = Canvas(ax, labels, TRACK_INCHES, _title(result)), {}
    possible = [result._possible[setting.cells(number)] for number in numbers]
    gaps = any((own.missing & cells).any() for own, cells in zip(features, possible, strict=True))
    for line, (feature, cells) in enumerate(zip(features, possible, strict=True)):
        name = feature.name
        values = result.changes[name] if isinstance(result, Contrast) else (result.row_values[name],)
        conditions = [own for own in result.conditions if own.feature == name]
        tracks[name] = Track(canvas, line, feature.take(cells), conditions, values, colour, gaps)
    return canvas, tracks


def _shap_values(explanation: Any, reason: Reason, names: Sequence[Hashable]) -> tuple[np.ndarray, str]:
    """Return the values in the order of the names, and their heading."""
    given, wanted = list(getattr(explanation, "feature_names", None) or ()), list(map(str, names))
    if sorted(given) != sorted(wanted):
        raise InputError(
            "Pass explainer(x, grouped=True), which has a SHAP value for each feature of the reason."
        )
    values, heading = np.asarray(explanation.values), "SHAP value"
    if values.ndim > 1 and values.shape[:2] == (1, len(names)):
        values = values[0]
    outputs = [] if explanation.output_names is None else np.ravel(explanation.output_names).tolist()
    head, cut_off = reason._setting.head, reason._setting.cut_off
    if values.shape == (len(names), len(outputs)) and str(reason.prediction) in outputs:
        values = values[:, outputs.index(str(reason.prediction))]
        heading += f" for {short_value(reason.prediction)}"
    elif len(head.scores) == 1 and isinstance(head.rule, Cut) and head.rule.above == 1 and cut_off is None:
        heading += f" for {short_value(np.asarray(head.classes).tolist()[1])}"  # whatever the prediction
    if values.shape != (len(names),):
        raise InputError(
            f"The SHAP values have the shape {values.shape}. Pick one row and one output, as in explanation[0, :, 1]."
        )
    order = [given.index(name) for name in wanted]
    row = explanation.data if explanation.display_data is None else explanation.display_data
    if row is not None:
        _check_same_row(np.ravel(row)[order], reason)
    return values[order], heading


def _draw_shap_values(canvas: Canvas, values: np.ndarray, heading: str) -> None:
    low, high = min(values.min(), 0), max(values.max(), 0)
    scale = 0.32 / (high - low or 1)
    zero = 0.1 - low * scale
    colours = [RED if value > 0 else BLUE for value in values]
    canvas.text(0.26, -1, heading, ha="center", weight="bold")
    canvas.ax.barh(range(len(values)), values * scale, 0.62, left=zero, color=colours, label="SHAP")
    canvas.ax.vlines(zero, -0.5, len(values) - 0.5, GREY, linewidth=0.6)
    decimals = max(0, 2 - int(np.floor(np.log10(max(high, -low) or 1))))
    for line, value in enumerate(values):
        words = f"{value:+.{decimals}f}".replace("-", "\N{MINUS SIGN}") if value else "0"
        side = -1 if value < 0 else 1
        canvas.text(
            zero + value * scale, line, words, dx=3 * side, ha="left" if side > 0 else "right", small=True
        )


def _draw_scores(canvas: Canvas, values: np.ndarray, upper: np.ndarray, blocked: np.ndarray) -> None:
    zero, scale = 0.57, 0.2
    canvas.text(zero, -1, "Responsibility", weight="bold")
    canvas.ax.barh(range(len(values)), upper * scale, 0.62, left=zero, color=FAINT)
    canvas.ax.barh(range(len(values)), values * scale, 0.62, left=zero, color=TEAL, label="responsibility")
    canvas.ax.vlines(zero, -0.5, len(values) - 0.5, GREY, linewidth=0.6)
    for line, (low, high) in enumerate(zip(values, upper, strict=True)):
        words = _fraction(low) + f" to {_fraction(high)}" * bool(high > low)
        canvas.text(
            zero + high * scale, line, words + ", by the rules" * bool(blocked[line]), dx=3, small=True
        )


def _tally(batch: Iterable[Any]) -> tuple[dict[str, float], str]:
    """Return the share of the answered results that hold each feature, and what to call them."""
    results = list(batch) if isinstance(batch, Iterable) else [batch]
    if not any(all(isinstance(own, kind) for own in results) for kind in (Reason, Contrast)):
        raise InputError("Each batch is of reasons or of contrasts, such as explainer.abductive(X).")
    answered = [own for own in results if own.status in (Status.PROVED, Status.PARTIAL)]
    counts = Counter(_label(own, name) for own in answered for name in own.features)
    noun = "result" if not results else "reason" if isinstance(results[0], Reason) else "contrast"
    label = f"{len(answered):,} {noun}{'s' * (len(answered) != 1)}"
    label += f" ({len(results) - len(answered):,} more had none)" * (len(results) > len(answered))
    return {name: count / len(answered) for name, count in counts.items()}, label

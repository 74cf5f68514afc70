"""Do two models always score alike?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from constrained_xai.errors import InputError
from constrained_xai.explanations.subject import Subject
from constrained_xai.results.base import shown
from constrained_xai.search.ensemble.solver import EnsembleSolver
from constrained_xai.search.goals import ANYTHING
from constrained_xai.search.oracle import FOUND, NONE, UNKNOWN
from constrained_xai.theory.types import is_number
from constrained_xai.verdicts.alignment import Alignment
from constrained_xai.verdicts.differences import accept_alike, decide_alike, replay_both, samples
from constrained_xai.verdicts.gaps import Gap
from constrained_xai.verdicts.hunt import Finding, Hunt
from constrained_xai.verdicts.margins import Margin
from constrained_xai.verdicts.verdict import OUT_OF_TIME, Verdict, announced, told_apart

Channel = tuple[
    Margin, Margin, float
]  # outputs are within atol wherever each channel's are within its number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Equivalence(Verdict):
    """The verdict of ``equivalent``. Where it fails, the witness is one row, and ``predictions`` has both outputs.

    Attributes
    ----------
    other_witness
        The witness, as the other model takes it.
    rounding : float or None
        A proof is about exact sums of leaves. This bounds what the rounding of those sums adds to a difference;
        None if a link is of no known form.
    decisions : Verdict or None
        Whether the two always decide alike, which they need not within ``atol``. None for regressors without a
        threshold. The search for it is short, so it is often undecided.
    inputs : Verdict
        Whether the two accept the same rows. The other verdicts are about those that both accept.
    """

    other_witness: Any = None
    rounding: float | None
    decisions: Verdict | None
    inputs: Verdict

    def _notes(self) -> list[str]:
        apart = {"Decisions": self.decisions, "Inputs": self.inputs}
        return [self.message, *(f"{name}: {own.message}" for name, own in apart.items() if own is not None)]


def equivalent(
    subject: Subject, other: Any, atol: float = 1e-5, time_limit: float | None = None
) -> Equivalence:
    """See ``Explainer.equivalent``."""
    if not is_number(atol) or not 0 <= atol < np.inf:
        raise InputError(f"atol= is a finite distance between outputs, 0 or more; got {atol!r}.")
    seconds, both = subject.seconds(time_limit), Alignment.of(subject, other)
    ours, theirs = both.sides
    anywhere = replace(
        Hunt.start(subject, both.space, seconds), forests=(ours.model.trees, theirs.model.trees)
    )
    hunt = replace(anywhere, box=ours.accepted & theirs.accepted)
    inputs, tried = accept_alike(anywhere, both), samples(hunt)
    channels, rounding = _channels(both, float(atol))

    def shows(point: np.ndarray) -> bool:
        return bool(both.distances(point[None])[0] > atol)

    def search(own: Hunt) -> Finding:
        if channels is None:  # nothing is known of how the outputs relate, so try each combination of leaves
            return own.search(EnsembleSolver(both.space), ANYTHING, shows)
        outcome = NONE
        for gap in _gaps(own, channels):
            if (found := gap.search(own, shows)).outcome == FOUND:
                return found
            outcome = UNKNOWN if found.outcome == UNKNOWN else outcome
        return Finding(outcome)

    far = (
        points[distances.argmax()] for points in tried if (distances := both.distances(points)).max() > atol
    )
    found = hunt.ordinary_first(search) if (sample := next(far, None)) is None else Finding(FOUND, sample)
    unit = "predictions" if subject.deployment.regressor else "probabilities" if ours.head.link else "scores"
    verdict = partial(
        Equivalence,
        question=f"Are the two models' {unit} always within {atol:g} of each other?",
        rounding=rounding,
        decisions=decide_alike(hunt, both, tried if found.point is None else [*tried, found.point[None]]),
        inputs=inputs,
    )
    if found.outcome == UNKNOWN:
        return announced(verdict(holds=None, message=OUT_OF_TIME))
    if found.point is None:
        message = "This holds on every possible row that both accept, with leaves added up exactly."
        if rounding is not None:
            message += f" The rounding of those sums adds at most {rounding:.2g}."
        return verdict(holds=True, message=message)

    table = hunt.realise(found.point)
    (one, _), (two, _) = replay_both(both, found.point, table)
    column = len(one) - 1 if len(one) <= 2 else int(np.abs(one - two).argmax())
    what = f"For class {shown(np.asarray(ours.head.classes)[column])}, this" if len(one) > 1 else "This"
    message = "{} model gives {} and the other {}.".format(what, *told_apart(one[column], two[column]))
    if (
        rounding is not None
        and both.unrounded().distances(found.point[None])[0] < np.abs(one - two).max() / 2
    ):
        message += f" That is mostly the rounding of their sums, which adds at most {rounding:.2g}."
    return verdict(
        holds=False,
        message=message + hunt.oddities(found.point),
        predictions=(float(one[column]), float(two[column])),
        other_witness=theirs.reads(table).native,
        **hunt.describe(table),
    )


def _gaps(hunt: Hunt, channels: list[Channel]) -> Iterator[Gap]:
    for one, other, tolerance in channels:
        yield Gap(hunt.problem, one, other, tolerance)
        yield Gap(hunt.problem, other, one, tolerance)


def _channels(both: Alignment, atol: float) -> tuple[list[Channel] | None, float | None]:
    """Return what to compare, if that is known, and a bound on what rounding adds to a difference of outputs."""
    ours, theirs = both.sides
    width = ours.head.outputs(np.zeros((1, ours.model.n_scores), ours.model.dtype)).shape[1]
    columns = list(enumerate(theirs.positions)) if width > 1 else [(0, 0)]
    if len(ours.head.scores) == len(theirs.head.scores) == 1:
        columns = columns[-1:]  # the other probability is the rest
    pairs = [
        (Margin.of(ours.model, ours.head, own), Margin.of(theirs.model, theirs.head, other))
        for own, other in columns
    ]
    if all(margin.decides for pair in pairs for margin in pair):
        pairs = [(one.straightened(), other.straightened()) for one, other in pairs]
        bounds = [sum(map(_output_rounding, pair)) for pair in pairs]
        return [(*pair, atol) for pair in pairs], max(bounds) if np.isfinite(bounds).all() else None
    slopes = [margin.softmax_slope() for margin in pairs[0]]
    if slopes[0] and slopes[1]:
        # If no score moves by more than d, a shift of them all aside, no probability moves by more than d / 2.
        pairs = [
            (Margin(one.model, slopes[0] * one.weights), Margin(other.model, slopes[1] * other.weights))
            for one, other in pairs
        ]
        shift = float(np.median([np.mean(one.reach) - np.mean(other.reach) for one, other in pairs]))
        rounding = max(one.rounding + other.rounding for one, other in pairs) / 2
        return [(one, replace(other, constant=shift), 2 * atol) for one, other in pairs], rounding
    if all(one.shares_curve(other) for one, other in pairs):  # the same link, so the same scores will do
        return [
            (Margin(one.model, one.weights), Margin(other.model, other.weights), 0.0) for one, other in pairs
        ], None
    return None, None


def _output_rounding(margin: Margin) -> float:
    if margin.curve is None:
        return np.inf
    steepest = np.clip(margin.curve.steepest(0), *margin.reach)
    return float(np.ptp(margin.output(steepest + margin.rounding * np.array([-0.5, 0.5]))))

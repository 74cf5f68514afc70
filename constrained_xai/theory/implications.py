"""Mine rules of the form "this test on one feature implies that test on another"."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from constrained_xai.theory.language import constant_text, name_text
from constrained_xai.theory.relations import Rule
from constrained_xai.theory.types import Boolean, FeatureType, Integer, Number, Real, plain

EXPECTED_BREAKS = 20  # none among so many happens by chance twice in a billion tries
MAX_LEVELS = 1_000  # with more, a column is no category, and its table of pairs would be large
FEW_NUMBERS = 32  # a column of numbers with no more distinct values may be a code for levels


@dataclass(frozen=True, eq=False)
class Observed:
    """A feature's values, and the same as codes: the position among ``levels``, or -1 for missing."""

    name: str
    kind: FeatureType
    values: np.ndarray
    levels: Sequence[Any]
    codes: np.ndarray

    @property
    def is_number(self) -> bool:
        return isinstance(self.kind, Number)

    @property
    def is_discrete(self) -> bool:
        return 2 <= len(self.levels) <= (FEW_NUMBERS if self.is_number else MAX_LEVELS)

    def level(self, code: int | np.integer) -> Any:
        """Return a value as a person would write it."""
        return written(self.levels[int(code)], self.kind)


@dataclass(frozen=True, eq=False)
class _Cases:
    """A feature's rows sorted into a few cases, each with the test that selects it."""

    column: Observed
    tests: list[str]
    codes: np.ndarray
    counts: np.ndarray


def written(value: Any, kind: FeatureType) -> Any:
    if isinstance(kind, Boolean | Integer):
        return int(value) if isinstance(kind, Integer) else bool(value)
    return float(str(np.float32(value))) if isinstance(kind, Real) and kind.float32 else plain(value)


def _cases(column: Observed) -> _Cases:
    """Sort rows by level, or for a number by whether it is at its least (often 0), and then by missing."""
    name = name_text(column.name)
    if column.is_number and len(column.levels) > 1 and np.isfinite(column.levels[0]):
        least = constant_text(column.level(0))
        tests, codes = [f"{name} <= {least}", f"{name} > {least}"], column.codes.clip(max=1)
    elif not column.is_number and len(column.levels) <= MAX_LEVELS:
        tests = [f"{name} == {constant_text(column.level(code))}" for code in range(len(column.levels))]
        codes = column.codes
    else:
        tests, codes = [f"{name} is not missing"], column.codes.clip(max=0)
    codes = np.where(codes < 0, len(tests), codes)
    return _Cases(column, [*tests, f"{name} is missing"], codes, np.bincount(codes, minlength=len(tests) + 1))


def implications(columns: Sequence[Observed], related: set[frozenset[str]]) -> Iterator[Rule]:
    cases = [_cases(column) for column in columns]
    for number, one in enumerate(cases):
        for other in cases[number + 1 :]:
            alike = one.column.is_number == other.column.is_number
            if alike and frozenset((one.column.name, other.column.name)) not in related:
                yield from _exclusions(one, other)
        if not one.column.is_number:
            yield from _bounds(one, [column for column in columns if column.is_number])


def _exclusions(one: _Cases, other: _Cases) -> Iterator[Rule]:
    """Yield rules for the pairs of cases that never meet, each pair once, and equalities first."""
    shape = len(one.counts), len(other.counts)
    met = np.bincount(one.codes * shape[1] + other.codes, minlength=shape[0] * shape[1]).reshape(shape) > 0
    unsaid = np.where(met, 0, np.outer(one.counts, other.counts) / len(one.codes))  # rows expected there
    if unsaid.sum() < EXPECTED_BREAKS:
        return
    sides = [(one, other, met, unsaid), (other, one, met.T, unsaid.T)]
    sides.sort(key=lambda side: len(side[0].counts))
    for given, then, meets, expected in sides:
        for case in np.flatnonzero(meets.sum(axis=1) == 1):
            if expected[case].sum() >= EXPECTED_BREAKS:
                yield _rule(given, case, then.tests[meets[case].argmax()])
                expected[case] = 0
    given, then, _, expected = sides[0]
    if not then.column.is_number:
        for case in np.flatnonzero((expected >= EXPECTED_BREAKS).any(axis=1)):
            codes = np.flatnonzero(expected[case, :-1] >= EXPECTED_BREAKS)
            name = name_text(then.column.name)
            if len(codes) and len(then.column.levels) <= MAX_LEVELS:
                levels = ", ".join(sorted(constant_text(then.column.level(code)) for code in codes))
                yield _rule(
                    given, case, f"{name} != {levels}" if len(codes) == 1 else f"{name} not in {{{levels}}}"
                )
            if expected[case, -1] >= EXPECTED_BREAKS:
                yield _rule(given, case, f"{name} is not missing")


def _bounds(given: _Cases, numbers: Sequence[Observed]) -> Iterator[Rule]:
    """Yield rules for the range of each number in each case."""
    cases = np.flatnonzero(given.counts)
    order, starts = np.argsort(given.codes, kind="stable"), (np.cumsum(given.counts) - given.counts)[cases]
    for column in numbers:
        codes, name = column.codes[order], name_text(column.name)
        # The share of rows under each code.
        below = np.r_[0, np.cumsum(np.bincount(codes[codes >= 0]))] / len(codes)
        lows = np.minimum.reduceat(np.where(codes < 0, len(column.levels), codes), starts)
        highs, has_gap = np.maximum.reduceat(codes, starts), np.minimum.reduceat(codes, starts) < 0
        for case, low, high, gap in zip(cases, lows, highs, has_gap, strict=True):
            shares = (below[low], below[-1] - below[high + 1]) if high >= 0 else (0, 0)
            tests = [
                f"{name} {sign} {constant_text(column.level(code))}"
                for sign, code, share in zip((">=", "<="), (low, high), shares, strict=True)
                if share * given.counts[case] >= EXPECTED_BREAKS and np.isfinite(column.levels[code])
            ]
            if tests:
                yield _rule(given, case, " and ".join(tests) + f" or {name} is missing" * bool(gap))
            elif high < 0 and below[-1] * given.counts[case] >= EXPECTED_BREAKS:
                yield _rule(given, case, f"{name} is missing")


def _rule(given: _Cases, case: int | np.integer, conclusion: str) -> Rule:
    return Rule(f"{given.tests[case]} implies {conclusion}", "mined", int(given.counts[case]))

"""What a person may change, and what each change costs."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Literal

import pandas as pd

from constrained_xai.errors import InputError, TheoryError
from constrained_xai.theory.types import checked_levels, is_number, plain


@dataclass(frozen=True, repr=False)
class Actions:
    """What recourse may change. A name is that of a column, or of a group of dummies.

    Parameters
    ----------
    immutable : sequence
        Features that stay as they are.
    increase, decrease : sequence
        Features that may only go up, or only down.
    mutable : sequence, optional
        If given, all other features stay as they are.
    max_step : mapping
        How far a feature may move either way: in its own units, or in levels if it is ordinal.
    levels : mapping
        The only levels, or numbers, that a feature may be changed to.
    weights : mapping
        A positive factor on the cost of changing a feature. By default 1.
    scales : mapping
        The distance that costs 1 in a feature. By default its spread in the explainer's ``data``.
    cost : {"distance", "changes"}
        Whether a change costs its distance over its scale, or 1. A change that has no distance (another
        unordered level, a missing value filled in) costs 1 either way.

    Examples
    --------
    >>> Actions(immutable="sex", increase=["age"], max_step={"age": 5})
    Actions(immutable=('sex',), increase=('age',), max_step={'age': 5})
    """

    immutable: Sequence[Hashable] = ()
    increase: Sequence[Hashable] = ()
    decrease: Sequence[Hashable] = ()
    _: KW_ONLY
    mutable: Sequence[Hashable] | None = None
    max_step: Mapping[Any, float] = field(default_factory=dict)
    levels: Mapping[Any, Sequence[Any]] = field(default_factory=dict)
    weights: Mapping[Any, float] = field(default_factory=dict)
    scales: Mapping[Any, float] = field(default_factory=dict)
    cost: Literal["distance", "changes"] = "distance"

    def __post_init__(self) -> None:
        if self.cost not in ("distance", "changes"):
            raise InputError(f"cost= is 'distance' or 'changes'; got {self.cost!r}.")
        checked: dict[str, Any] = {
            option: as_names(getattr(self, option), option)
            for option in ("immutable", "increase", "decrease", *["mutable"] * (self.mutable is not None))
        }
        for option in ("max_step", "weights", "scales"):
            checked[option] = {name: _amount(option, name, own) for name, own in self._items(option)}
        checked["levels"] = {name: _levels(name, own) for name, own in self._items("levels")}
        vars(self).update(checked)
        for first, second in (("increase", "decrease"), ("immutable", "mutable")):
            if both := [name for name in checked[first] if name in checked.get(second, ())]:
                raise InputError(f"{both[0]!r} is in both {first}= and {second}=. Keep it in one.")

    def __repr__(self) -> str:
        default = Actions()
        given = (own.name for own in fields(self) if getattr(self, own.name) != getattr(default, own.name))
        return f"Actions({', '.join(f'{name}={getattr(self, name)!r}' for name in given)})"

    def _items(self, option: str) -> Iterable[tuple[Any, Any]]:
        if not isinstance(given := getattr(self, option), Mapping | pd.Series):
            raise InputError(f"{option}= is a dict with features' names as its keys; got {given!r}.")
        return given.items()


def as_names(names: Any, option: str) -> tuple[Hashable, ...]:
    """Return the features that an option lists. One name needs no list."""
    if isinstance(names, str) or is_number(names):
        return (plain(names),)
    if isinstance(names, Mapping) or not isinstance(names, Iterable):
        raise InputError(f"{option}= is a list of features' names; got {names!r}.")
    return tuple(map(plain, sorted(names, key=str) if isinstance(names, set | frozenset) else names))


def _amount(option: str, name: Hashable, value: Any) -> float:
    if option == "max_step":
        if not (is_number(value) and value >= 0):
            raise InputError(f"max_step[{name!r}] is a number, 0 or more; got {value!r}.")
    elif not (is_number(value) and 0 < value < math.inf):
        raise InputError(
            f"{option}[{name!r}] is a positive, finite number; got {value!r}. "
            "To keep a feature from changing, list it in immutable=."
        )
    return plain(value)


def _levels(name: Hashable, values: Any) -> tuple[Any, ...]:
    try:
        return checked_levels(values)
    except TheoryError:
        raise InputError(
            f"levels[{name!r}] is a list of values, none of them missing; got {values!r}."
        ) from None

"""The arguments of a theory, checked and put in one form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from constrained_xai.errors import TheoryError
from constrained_xai.theory.relations import SEPARATORS, Hierarchy, OneHot, Rule, Tie
from constrained_xai.theory.types import FeatureType, sequence


def checked_parts(
    features: Any, rules: Any, one_hot: Any, ties: Any, find_one_hot: Any, suggestions: Any
) -> dict[str, Any]:
    """Return a theory's attributes, or say what is wrong with the arguments."""
    if not isinstance(features, Mapping | None):
        raise TheoryError(
            "features must be a dict from names to types. For rules alone, write Theory(rules=[...])."
        )
    for name, kind in (features or {}).items():
        if not isinstance(kind, FeatureType):
            raise TheoryError(
                f"The type of {name!r} must be Real(), Integer(), Boolean(), Ordinal(levels) or Categorical(levels); "
                f"got {kind!r}."
            )
    if not isinstance(one_hot, Mapping):
        one_hot = {str(name).rstrip(SEPARATORS): () for name in sequence(one_hot, "one_hot")}
    groups = {
        str(name): group if isinstance(group, OneHot) else OneHot(group) for name, group in one_hot.items()
    }
    check_groups(groups)
    return {
        "features": {str(name): kind for name, kind in (features or {}).items()},
        "rules": tuple(
            map(_rule, [rules] if isinstance(rules, str | Hierarchy) else sequence(rules, "rules"))
        ),
        "one_hot": groups,
        "ties": _checked_ties([ties] if isinstance(ties, Tie) else sequence(ties, "ties")),
        "find_one_hot": bool(find_one_hot),
        "suggestions": dict(suggestions),
    }


def _rule(rule: Any) -> Rule | Hierarchy:
    if isinstance(rule, Tie):
        raise TheoryError("Pass a Tie in ties=[...], not among the rules.")
    return rule if isinstance(rule, Rule | Hierarchy) else Rule(rule)


def check_groups(groups: Mapping[str, OneHot]) -> None:
    """Refuse a column that is in two groups, or twice in one."""
    counts = Counter(column for group in groups.values() for column in group.columns)
    if twice := [column for column, count in counts.items() if count > 1]:
        raise TheoryError(
            f"{twice[0]!r} is in the one-hot groups twice. List each group's columns with OneHot."
        )


def _checked_ties(ties: Sequence[Any]) -> tuple[Tie, ...]:
    leader: dict[str, str] = {}
    for tie in ties:
        if not isinstance(tie, Tie):
            raise TheoryError(f"ties must hold Tie(first, second, levels); got {tie!r}.")
        if tie.second in leader:
            raise TheoryError(
                f"Two ties decide {tie.second!r}. Keep one, and write the other as a Hierarchy or rules."
            )
        name = tie.first
        while name in leader:
            name = leader[name]
        if name == tie.second:
            raise TheoryError(
                f"The ties of {tie.first!r} and {tie.second!r} go round in a circle. Remove one."
            )
        leader[tie.second] = tie.first
    return tuple(ties)

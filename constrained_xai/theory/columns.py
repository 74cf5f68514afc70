"""A table's values by feature name, for the work that needs no model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from constrained_xai.errors import InputError, suggestion
from constrained_xai.model.table import Table
from constrained_xai.theory.conditions import Dummies
from constrained_xai.theory.relations import OneHot


class Columns:
    """Reads columns, and one-hot groups as their levels."""

    def __init__(self, table: Table, names: Sequence[str], groups: Mapping[str, OneHot]) -> None:
        self.table, self.groups = table, groups
        self._position = {name: column for column, name in enumerate(names)}

    def __contains__(self, name: str) -> bool:
        return name in self._position or name in self.groups

    def position(self, name: str) -> int:
        """Return where a column is, or suggest the nearest name."""
        if name not in self._position:
            hint = suggestion(name, [*self._position, *self.groups])
            raise InputError(f"X has no column {name!r}, which the theory names.{hint}")
        return self._position[name]

    def dummies(self, name: str) -> Dummies:
        """Return the reader of a group."""
        return Dummies(tuple(map(self.position, self.groups[name].columns)))

    def values(self, name: str) -> np.ndarray:
        """Return the value of each row."""
        if name in self.groups:
            return self.dummies(name).levels(self.table, self.groups[name].all_levels)
        return self.table.values(self.position(name))

"""What an explainer's logical queries are about: the deployed model under its theory, and how to run them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from constrained_xai.batches import Runner
from constrained_xai.errors import InputError
from constrained_xai.explanations.running import Answers, Query, answer, check_time_limit, replay
from constrained_xai.explanations.setting import Setting
from constrained_xai.model.deployment import Deployment
from constrained_xai.model.table import Layout, Table
from constrained_xai.theory.assumptions import Assumptions
from constrained_xai.theory.space import Space


@dataclass(frozen=True, eq=False)
class Subject:
    deployment: Deployment
    assumptions: Assumptions
    runner: Runner
    time_limit: float
    _settings: dict[Space, Setting] = field(default_factory=dict)

    def setting(self, layout: Layout) -> Setting:
        """Return the setting for rows of this layout."""
        space = self.assumptions.space(layout)
        if space not in self._settings:
            self._settings[space] = Setting.of(self.deployment, space)
        return self._settings[space]

    def seconds(self, time_limit: float | None) -> float:
        """Return a query's time limit, or the explainer's."""
        return self.time_limit if time_limit is None else check_time_limit(time_limit)

    def one_row(self, x: Any) -> Table:
        """Read the argument of a query that is about a single row."""
        table, _ = self.deployment.reader.read(x)
        if len(table) != 1:
            raise InputError(
                f"This query is about one row, and got {len(table)}. Pass one, such as X.iloc[0]."
            )
        return table

    def answer(self, X: Any, query: Query, time_limit: float | None, label: str) -> tuple[Answers, bool]:
        """Run a query on each row and replay what it finds. Also return whether ``X`` was a single row."""
        table, single = self.deployment.reader.read(X)
        answers = answer(
            self.setting(table.layout), table, query, self.runner, self.seconds(time_limit), label
        )
        replay(self.deployment, answers)
        return answers, single

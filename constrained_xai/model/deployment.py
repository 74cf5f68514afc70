"""The model as it is deployed: the user's object, columns, dtypes and cut-off."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from constrained_xai.errors import InputError
from constrained_xai.model.fidelity import check_reading, probe_rows, quietly
from constrained_xai.model.form import Model
from constrained_xai.model.heads import Head
from constrained_xai.model.inputs import Reader
from constrained_xai.model.sources import load_source
from constrained_xai.model.table import Layout, Table

CHECKED_DATA_ROWS = 256  # of the user's own, beside the probes


class Deployment:
    """Reads rows, and keeps a checked model form for each layout that needs its own."""

    def __init__(
        self,
        model: Any,
        data: Any = None,
        *,
        threshold: float | None = None,
        tolerance: float | None = None,
        output: int | None = None,
        feature_names: Sequence[Hashable] | None = None,
    ) -> None:
        self.source = load_source(model)
        self.reader = Reader.create(self.source, data, feature_names)
        self.data = None if data is None else self.reader.read(data)[0]
        if self.data is not None and not len(self.data):
            raise InputError("data has no rows. Pass the training rows, or leave data out.")
        self.layout = self.reader.default_layout if self.data is None else self.data.layout
        self.threshold = None if threshold is None else float(threshold)
        self.tolerance = None if tolerance is None else float(tolerance)
        self.output = output
        self.regressor = False
        self._models: dict[Hashable, Model] = {}
        self._last_variant: tuple[Layout | None, Hashable] = None, None
        self.model(self.layout)

    def names(self, layout: Layout) -> tuple[Hashable, ...]:
        """What results call the columns: a frame's own names, if nothing else gave any."""
        return layout.names if self.reader.labels is None else self.reader.names

    def variant(self, layout: Layout) -> Hashable:
        """Return a key that layouts share if they share a form."""
        last = self._last_variant
        if last[0] is not layout:
            last = self._last_variant = layout, self.source.variant(layout)
        return last[1]

    def model(self, layout: Layout) -> Model:
        """Return the form for rows of this layout, with the user's threshold in its head."""
        variant = self.variant(layout)
        if variant not in self._models:
            model = self.source.read(layout)
            check_reading(self.source, model, probe_rows(model, layout))
            if self.data is not None and layout == self.data.layout:
                self._check_data(model, self.data.take(slice(CHECKED_DATA_ROWS)))
            self._models[variant] = self._with_threshold(model)
        return self._models[variant]

    def head(self, model: Model) -> Head:
        """Return the output that logical queries are about."""
        if self.output is None and len(model.heads) > 1:
            raise InputError(
                f"{self.source.name} has {len(model.heads)} outputs. "
                "Choose one with Explainer(model, output=0), counting from 0."
            )
        return model.heads[self.output or 0]

    def predict(self, table: Table) -> np.ndarray:
        """Return labels or values from our own reading, with a column a head if there are several."""
        model = self.model(table.layout)
        scores = np.concatenate(
            [model.scores(model.accept(part, "X", rows.start)) for rows, part in table.chunks()]
        )
        if self.output is None and len(model.heads) > 1:
            return np.stack([head.predict(scores) for head in model.heads], axis=1)
        return self.head(model).predict(scores)

    def replay(self, table: Table) -> np.ndarray:
        """Return the decisions or values of the user's own model."""
        unchecked = self.source.unchecked if table.layout.plain else None
        source, rows = (self.source, table.native) if unchecked is None else (unchecked, table.numbers)
        with quietly():
            if self.threshold is None:
                return np.asarray(source.predict(rows, self.output or 0))
            above = source.outputs(rows, self.output or 0)[:, -1] >= self.threshold
        return np.asarray(self.head(self.model(table.layout)).classes)[above.astype(int)]

    def _check_data(self, model: Model, sample: Table) -> None:
        refused = model.refusals(sample, model.locate(sample))
        if accepted := [row for row in range(len(sample)) if row not in refused]:
            check_reading(self.source, model, sample.take(accepted))

    def _with_threshold(self, model: Model) -> Model:
        if self.output is not None and self.output not in range(len(model.heads)):
            raise InputError(
                f"output={self.output!r} does not exist: the model has {len(model.heads)}, from 0."
            )
        self.regressor = model.heads[self.output or 0].classes is None
        if self.tolerance is not None:
            if self.threshold is not None or not self.regressor:
                raise InputError(
                    "tolerance= is for regressors, in place of threshold=. Pass only what applies."
                )
            if not 0 <= self.tolerance < np.inf:
                raise InputError(f"tolerance= is a finite distance, 0 or more; got {self.tolerance}.")
        if self.threshold is None:
            return model
        if not np.isfinite(self.threshold):
            raise InputError(f"threshold= must be a finite number; got {self.threshold}.")
        heads = list(model.heads)
        heads[self.output or 0] = self.head(model).with_threshold(self.threshold, model.dtype)
        return replace(model, heads=tuple(heads))

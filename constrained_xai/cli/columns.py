"""From a column of text to the values that a model takes. Only an empty field is missing, unless the user says more."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.errors import InputError
from constrained_xai.theory.types import is_number

TRUTHS = {"true": True, "false": False}
GAP_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".")
LIKE_A_NUMBER = re.compile(r"[-+−(]?[$€£]?\s?\d[\d.,'’\s]*[%$€£)]?-?")  # noqa: RUF001
NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


def level_named(text: str, levels: Sequence[Any]) -> Any:
    """Return the level that is written so, or None."""
    value = TRUTHS.get(text.lower(), float(text) if NUMBER.fullmatch(text) else None)
    spelled = (level for level in levels if level is not None and str(level).strip() == text)
    equal = (level for level in levels if is_number(level) and level == value)
    return next(spelled, next(equal, None))


@dataclass(frozen=True)
class Column:
    """The fields of one column, under the numbers of their lines."""

    fields: pd.Series
    path: str
    options: Namespace

    def as_text(self) -> pd.Series:
        return self._mapped({text: text for text in self._texts()})

    def as_numbers(self) -> pd.Series:
        """Whole numbers stay integers, and true and false are Booleans."""
        texts = self._texts()
        if texts and all(text.lower() in TRUTHS for text in texts):
            values = self._mapped({text: TRUTHS[text.lower()] for text in texts})
            return values if values.dtype == bool else values.astype(float)
        numbers = {text: self._number(text) for text in texts}
        for text in (text for text, number in numbers.items() if number is None):
            raise self._error(text, f"is not a number. {self._advice(text)}")
        dotted = [text for text in texts if "." in text]
        unsure = self.options.separator == ";" and self.options.decimal is None and not self.options.thousands
        if unsure and dotted and all(map(THOUSANDS_OR_DECIMAL.fullmatch, dotted)):
            raise self._error(
                dotted[0], "can be read two ways. Pass --decimal '.', or --decimal ',' --thousands '.'."
            )
        values = self._mapped(numbers)
        return values if values.dtype.kind in "if" else values.astype(float)

    def as_levels(self, levels: Sequence[Any]) -> pd.Series:
        """A field becomes the level that it spells. Any other stays, as a level that the model never saw."""
        known = [level for level in levels if level is not None]
        if known and all(map(is_number, known)):
            return self.as_numbers()
        spelled = {str(level).strip(): level for level in known} | {
            own: own for own in known if isinstance(own, str)
        }
        folded = {" ".join(text.casefold().split()): text for text in spelled}
        for text in (text for text in self._texts() if text not in spelled):
            if (near := folded.get(" ".join(text.casefold().split()))) is not None:
                raise self._error(
                    text,
                    f"is not the model's level {near!r}. Spell it so, or pass --text {self.fields.name!r} to keep it.",
                )
        return self._mapped({text: spelled.get(text, text) for text in self._texts()})

    def as_it_looks(self) -> pd.Series:
        """With no model to ask: numbers if nothing else is there, else text."""
        words = [text for text in self._texts() if text.lower() not in GAP_WORDS]
        numeric = all(text.lower() in TRUTHS for text in words) or all(
            LIKE_A_NUMBER.fullmatch(text) or self._number(text) is not None for text in words
        )
        try:
            return self.as_numbers() if numeric and (words or not self._texts()) else self.as_text()
        except InputError as error:
            raise InputError(f"{error} If the column is text, pass --text {self.fields.name!r}.") from None

    def _texts(self) -> list[str]:
        return [text for text in self.fields.unique() if text and text not in self.options.missing]

    def _mapped(self, values: dict[str, Any]) -> pd.Series:
        return pd.Series([values.get(text, np.nan) for text in self.fields], self.fields.index)

    def _number(self, text: str) -> int | float | None:
        decimal, thousands = self.options.decimal or ".", self.options.thousands
        if thousands and thousands in text:
            if not re.fullmatch(
                rf"[-+]?\d{{1,3}}({re.escape(thousands)}\d{{3}})+({re.escape(decimal)}\d*)?", text
            ):
                return None
            text = text.replace(thousands, "")
        if (decimal != "." and "." in text) or not NUMBER.fullmatch(text := text.replace(decimal, ".")):
            return None
        return int(text) if text.lstrip("+-").isdigit() and len(text) < 19 else float(text)

    def _advice(self, text: str) -> str:
        if text.lower() in GAP_WORDS:
            return f"If it means missing, pass --missing {text!r}."
        if re.fullmatch(r"[-+]?[\d.,'\s]+", text):
            return "Name the marks in its numbers, such as --decimal ',' or --thousands ','."
        return f"Write a plain number, or if it means missing, pass --missing {text!r}."

    def _error(self, text: str, what: str) -> InputError:
        line = self.fields.index[(self.fields == text).argmax()]
        return InputError(
            f"In line {line} of {self.path!r}, {text!r} in the column {self.fields.name!r} {what}"
        )

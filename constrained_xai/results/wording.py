"""Values, decisions and tables as results show them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from constrained_xai.explanations.setting import Setting
from constrained_xai.theory.conditions import Condition
from constrained_xai.theory.features import Feature
from constrained_xai.theory.types import Boolean, Integer

PRINTED_ROWS = 10


def shown(value: Any) -> str:
    """Return a value as people write it."""
    if value is None or (np.ndim(value) == 0 and pd.isna(value)):
        return "missing"
    return f"{value:.10g}" if isinstance(value, float | np.floating) else str(value)


def exactly(value: Any) -> str:
    """Return a value with all the digits that it needs, since it may lie one float beside a threshold."""
    text = shown(value)
    if isinstance(value, float) and text != "missing" and float(text) != value:
        short = str(np.float32(value)) if abs(value) < 1e38 else "nan"
        return short if float(np.float32(short)) == value else repr(value)
    return text


def typed(feature: Feature, value: Any) -> Any:
    """Return a value that was read as a float as the Boolean or integer that it stands for."""
    if not isinstance(value, float) or not value.is_integer():
        return value
    if isinstance(feature.kind, Boolean) and value in (0, 1):
        return bool(value)
    return int(value) if isinstance(feature.kind, Integer) else value


def joined(conditions: Sequence[Condition]) -> str:
    """Return conditions as one line."""
    return " and ".join(f"({own})" if " or " in str(own) else str(own) for own in conditions)


def in_words(labels: Sequence[str]) -> str:
    """Return "a, b and c"."""
    return " and ".join(filter(None, [", ".join(labels[:-1]), *labels[-1:]]))


def decision(setting: Setting, prediction: Any) -> str:
    """Return a prediction as the decision that it stands for."""
    if setting.tolerance is not None:
        return f"{prediction:.6g}"
    if setting.cut_off is not None:
        return f"{'>=' if prediction else '<'} {shown(setting.cut_off)}"
    return shown(prediction)


def score_range(lower: float, upper: float) -> str:
    """Return a responsibility score as a fraction, or its bounds if they differ."""
    fractions = (str(Fraction(1, round(1 / own))) if own else "0" for own in (lower, upper))
    return " to ".join(dict.fromkeys(fractions))


def told_apart(one: float, other: float) -> tuple[str, str]:
    """Write two numbers with enough digits to show how they differ."""
    for digits in range(4, 18):
        texts = f"{one:.{digits}g}", f"{other:.{digits}g}"
        if one == other or (texts[0] != texts[1] and "e+" not in "".join(texts)):
            break
    return texts


def at_least(bound: float) -> float:
    """Round a bound up to two digits, so that it is still true as printed."""
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(float(bound))))


def aligned(lines: Sequence[Sequence[str]]) -> list[str]:
    """Return lines of cells as text in columns."""
    widths = [min(60, max(map(len, column))) for column in zip(*lines, strict=True)]
    return [
        "   ".join(part.ljust(width) for part, width in zip(line, widths, strict=True)).rstrip()
        for line in lines
    ]


def html_table(lines: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    """Return lines of cells as a table for a notebook, or nothing if there are none."""

    def row(cells: Sequence[str], tag: str) -> str:
        parts = (f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row(line, "td") for line in lines)
    return body and f"<table><thead>{row(header, 'th') * bool(header)}</thead><tbody>{body}</tbody></table>"

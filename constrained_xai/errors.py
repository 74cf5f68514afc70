"""The errors that users meet. Each message names the cause and the way out."""

from difflib import get_close_matches
from importlib import import_module
from typing import Any


class UnsupportedModelError(ValueError):
    """The model is unfitted, malformed, too large, or of a kind that cannot be read exactly."""


class MisreadError(RuntimeError):
    """The model's own prediction differs from our reading of it, so no proof would be about it."""


class InputError(ValueError):
    """Rows or options do not fit the model."""


class TheoryError(ValueError):
    """A theory, a rule or a query is malformed or contradictory."""


class IncompleteWarning(UserWarning):
    """Some rows of a batch are partial, unknown or invalid."""


def suggestion(word: Any, known: Any) -> str:
    """Return " Did you mean ...?" with the nearest of the known words, or nothing."""
    spellings = {str(item).casefold(): item for item in known}
    nearest = get_close_matches(str(word).casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module}. In a clone of constrained-xai, run: pip install '.[{extra}]'", name=module
        ) from error

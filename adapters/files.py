"""Saved models are told apart by their content, and whatever is wrong with one becomes our own error."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from constrained_xai.errors import UnsupportedModelError

MAX_COLUMNS = 1_000_000  # each gets its own axis; a corrupt count must not fill the memory


def opening(model: Any) -> bytes:
    """Return the first bytes of a file after any byte-order mark and blank space; nothing for an object."""
    if not isinstance(model, Path):
        return b""
    with model.open("rb") as file:
        return trimmed(file.read(4096))


def first_key(model: Any, *keys: str) -> str | None:
    """Return which of these keys comes first in a JSON or UBJSON file, if it is one and has any."""
    if not opening(model).startswith(b"{"):
        return None
    names = "|".join(keys).encode()
    found = re.search(rb'"(%b)"\s*:|\0.(%b){' % (names, names), model.read_bytes())
    return (found[1] or found[2]).decode() if found else None


def trimmed(data: bytes) -> bytes:
    return data.removeprefix(BOM_UTF8).lstrip()


def parse_json(data: bytes) -> Any:
    return json.loads(data.decode("utf-8-sig"))


def require(holds: Any, fault: str) -> None:
    """State what a well-formed model satisfies, inside ``reading``."""
    if not holds:
        raise ValueError(fault)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report any failure to make sense of a model as damage to it."""
    try:
        yield
    except (UnsupportedModelError, ImportError, OSError):
        raise
    except Exception as error:  # parsers and native loaders each have classes of their own
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
        cause = cause if len(cause) < 200 else "..." + cause[-160:]  # native errors open with a place in C++
        raise UnsupportedModelError(
            f"{name} is truncated or malformed: {cause.rstrip('.')}. Save or export it again."
        ) from error


def unfitted(name: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"{name} is not fitted. Fit it first, or pass the path of a saved model.")

"""Models from files. Code in a file runs only if the user allows it."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

from constrained_xai.errors import InputError, UnsupportedModelError, import_extra
from constrained_xai.model.sources import load_source

PICKLES = (".pkl", ".pickle", ".joblib", ".sav")
PICKLE_START = b"\x80"  # of every protocol since Python 2.3
# What fitted pipelines of trees hold, and some releases of skops do not trust. None runs code of the file's.
TREE_TYPES = (
    "numpy.dtype",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
)


def load_model(name: str, options: Namespace) -> Any:
    """Return the model in a file, as ``Explainer`` takes it."""
    path = Path(name)
    if not path.is_file():
        raise FileNotFoundError(f"There is no model file at {name!r}.")
    with path.open("rb") as file:
        pickled = path.suffix.lower() in PICKLES or file.read(1) == PICKLE_START
    if pickled and not options.allow_pickle:
        raise InputError(
            f"{name!r} is a pickle, and loading one can run any code. If you trust it, pass --allow-pickle. "
            "Otherwise ask for the model as a skops or ONNX file, or in its framework's own format."
        )
    if not pickled and path.suffix.lower() != ".skops":
        return load_source(path)
    loader = import_extra("joblib" if pickled else "skops.io", "skops")
    try:
        model = loader.load(path) if pickled else _from_skops(loader, path, [*TREE_TYPES, *options.trust])
    except InputError:
        raise
    except Exception as error:  # a damaged file, or one from another release, can raise anything
        raise UnsupportedModelError(
            f"{name!r} cannot be loaded ({type(error).__name__}: {error}). Check that it is whole, and that the "
            "libraries that made it are installed in the same versions."
        ) from error
    return model


def load_exports(options: Namespace) -> dict[str, Any]:
    """Return the exports under their files' names."""
    exports = {Path(name).name: load_model(name, options) for name in options.export}
    if len(exports) < len(options.export):
        raise InputError("Two files in --export have the same name. Rename one.")
    return exports


def _from_skops(skops: Any, path: Path, trusted: list[str]) -> Any:
    if unknown := sorted(set(skops.get_untrusted_types(file=path)) - set(trusted)):
        raise InputError(
            f"{str(path)!r} holds types that are not trusted by default. If you trust them, pass "
            f"--trust {' '.join(unknown)}"
        )
    return skops.load(path, trusted=trusted)

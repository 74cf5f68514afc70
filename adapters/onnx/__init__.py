"""ONNX tree ensembles, as onnxruntime runs them: a ``ModelProto`` or an ``.onnx`` file."""

from pathlib import Path
from typing import Any

from constrained_xai.errors import import_extra
from constrained_xai.model.sources import Source, comes_from


def load(model: Any) -> Source | None:
    """Return the source of an ONNX model, or None for any other."""
    saved = isinstance(model, Path) and model.suffix.lower() == ".onnx"
    if not (saved or (comes_from(model, "onnx") and type(model).__name__ == "ModelProto")):
        return None
    import_extra("onnx", "onnx")
    import_extra("onnxruntime", "onnx")
    from constrained_xai_adapters.onnx.source import read_source

    return read_source(model)

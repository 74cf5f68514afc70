"""To and from CatBoost's JSON form, which it reads and writes only as files."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost

from constrained_xai_adapters.files import parse_json, require

CONVERSION_SECONDS = 60  # and as many again for each 10 MB; a sound file takes a fiftieth of that

_CONVERT = """
import sys
sys.path[:] = sys.argv[3:]
import catboost
catboost.CatBoost().load_model(sys.argv[1]).save_model(sys.argv[2], format="json")
"""


def exported(model: catboost.CatBoost, pool: catboost.Pool | None = None) -> Any:
    """Return the parsed form of a model; with a pool, it holds the hashes of the pool's levels too."""
    with TemporaryDirectory() as folder:
        model.save_model(str(file := Path(folder, "model.json")), format="json", pool=pool)
        return parse_json(file.read_bytes())


def converted(path: Path) -> Any:
    """Return the parsed form of a ``.cbm`` file. CatBoost can crash on a damaged one, so another process reads it."""
    with TemporaryDirectory() as folder:
        file, seconds = Path(folder, "model.json"), CONVERSION_SECONDS * (1 + path.stat().st_size / 1e7)
        command = [sys.executable, "-c", _CONVERT, str(path.absolute()), str(file), *sys.path]
        failed = subprocess.run(command, capture_output=True, timeout=seconds, check=False).returncode
        require(not failed, "CatBoost cannot load it")
        return parse_json(file.read_bytes())


def loaded(content: Any, kind: type[catboost.CatBoost]) -> catboost.CatBoost:
    """Return the model of a parsed form that has been checked."""
    with TemporaryDirectory() as folder:
        (file := Path(folder, "model.json")).write_text(json.dumps(content, ensure_ascii=False), "utf-8")
        return kind().load_model(str(file), format="json")

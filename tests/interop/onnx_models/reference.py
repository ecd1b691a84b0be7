"""What PyTorch says of a model. It is cached with the ONNX file, since exporting is slow."""

import ast
import hashlib
import inspect
import os
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .recipe import Recipe

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "capstan/onnx-models"
# Raise it when export.py or a shared block of the zoo changes what it writes.
REVISION = 1


@dataclass
class Reference:
    parameters: dict[str, Any]
    gradients: dict[str, Any]  # Of the parameters and inputs that the outputs depend on.
    foldable: list[str]  # The parameters that the exporter may have folded into one another.


def cotangent(output: int, shape: Sequence[int]) -> Any:
    """The loss is the sum of the floating-point outputs times these."""
    return np.random.default_rng(output).standard_normal(tuple(shape), np.float32)


def exported(recipe: Recipe) -> tuple[Path, Reference]:
    source = ast.parse(inspect.getsource(recipe.build)).body[0]
    assert isinstance(source, ast.FunctionDef)
    key = (REVISION, [ast.dump(line) for line in source.body], recipe.inputs, recipe.sizes[:2],
           recipe.opset, [version(name) for name in ("torch", "timm", "transformers")])
    stem = f"{recipe.name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:10]}"
    model, notes = CACHE / f"{stem}.onnx", CACHE / f"{stem}.pickle"
    if not notes.exists():
        from .export import export

        CACHE.mkdir(parents=True, exist_ok=True)
        partial = notes.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(export(recipe, model)))
        partial.replace(notes)
    return model, pickle.loads(notes.read_bytes())

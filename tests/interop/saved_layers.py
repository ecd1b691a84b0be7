"""Saves each model of tests/native/layers' recorded cases, and runs it in TensorFlow.

    python saved_layers.py LIBRARY.so
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from keras_models import TOLERANCE, difference, lib, tf

TESTS = Path(__file__).resolve().parents[1]


def recorded_cases() -> dict[str, dict[str, list[str]]]:
    cases: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(TESTS.glob("*/layer_answers.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            name, role, rest = line.split(" ", 2)
            cases[name][role].append(rest)
    return cases


def layer_of(calls: list[str]) -> Any:
    stack: list[Any] = []
    for call in calls:
        kind, arguments = call[:-1].split("(")
        if kind in ("Bidirectional", "Residual"):
            stack[-1] = lib.checked(f"Capstan_New{kind}", stack[-1], arguments or None)
        elif kind != "Regularize":
            stack.append(lib.checked("Capstan_NewLayer", kind, arguments))
    return lib.checked("Capstan_NewSequential", stack, len(stack))


def compare(case: dict[str, list[str]], folder: str) -> float:
    layer = layer_of(case["layer"])
    dtype = "int32" if case["layer"][0].startswith("Embedding") else "float32"
    rank, *numbers = map(float, case["input"][0].split())
    x = np.array(numbers[int(rank):], dtype).reshape([int(n) for n in numbers[:int(rank)]])

    def call(_invocation: Any, inputs: list[Any]) -> list[Any]:
        return lib.items(lib.checked("Capstan_LayerCallAll", lib.frame(), layer, inputs, 1, 0))

    ours = lib.numpy(call(None, [lib.tensor(x)])[0])
    any_lengths = [-1] * (x.ndim - 1) + [x.shape[-1]]
    model = lib.checked("Capstan_NewModel")
    lib.checked("Capstan_ModelAddLayer", model, "layer", layer)
    lib.checked("Capstan_ModelAddFunction", model, "f",
                lib.function(call, any_lengths, dtype=dtype), None, None)
    lib.checked("Capstan_SaveModel", model, folder)
    loaded = tf.saved_model.load(folder)
    return difference([ours], tf.nest.flatten(loaded.f(x)))


def main() -> int:
    failures = 0
    for name, case in recorded_cases().items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                worst = compare(case, folder)
            except tf.errors.OpError as error:
                worst = np.inf
                print(error.message.strip().splitlines()[-2:])
        failures += not worst < TOLERANCE
        print(f"{name}: differs by {worst:.1e}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

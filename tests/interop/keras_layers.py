"""Saves each layer that the census traces, and compares its outputs and gradients in Capstan.

    python keras_layers.py LIBRARY.so [NAME...]
"""

import importlib
import random
import sys
import tempfile
from typing import Any

import census  # noqa: F401 (it sets TensorFlow's environment)
import numpy as np
from capstan_library import StatusError
from keras_models import TOLERANCE, difference, keras, lib, tf

layers: Any = importlib.import_module("census.layers")
draws = np.random.default_rng(1)

# For a warp's gradient TensorFlow gives the inverse warp, and Capstan the derivative.
WARP = b"ImageProjectiveTransformV3"


def draw(spec: Any) -> Any:
    if spec.dtype == tf.string:
        return draws.choice(np.array(["a", "b", "a b", "zebra"], object), spec.shape)
    return draws.uniform(0, 1 if spec.dtype.is_floating else 3, spec.shape).astype(spec.dtype.name)


def tables_of(layer: Any) -> list[Any]:
    """A layer that is not saved as one does not bring its vocabulary along."""
    table = getattr(getattr(layer, "_lookup_layer", layer), "lookup_table", None)
    return [] if table is None else [table]


def flat(row: Any) -> Any:
    def call(*inputs: Any) -> Any:
        random.seed(1)  # AugMix picks its steps in Python, and a trace keeps those it picked.
        return tf.nest.flatten(row(*inputs), expand_composites=True)
    return call


def compare(model: Any, name: str, row: Any, traced: Any) -> float:
    """The largest relative difference in an output, or in the gradient of an input or weight."""
    arrays = [draw(spec) for spec in row.specs()]
    theirs, ours = [tf.constant(x) for x in arrays], [lib.tensor(x) for x in arrays]
    sources = [(a, b) for a, b in zip(theirs, ours) if a.dtype.is_floating]
    sources += [(variable, lib.checked("Capstan_ModelGetVariable", model, f"{name}_state/{i}"))
                for i, variable in enumerate(traced.variables) if variable.trainable]
    with tf.GradientTape() as tape:
        tape.watch([source for source, _ in sources])
        wanted = flat(row)(*theirs)
        target = tf.sin(tf.cast(wanted[-1], tf.float32)) if sources else None
    try:
        slopes = tape.gradient(target, [source for source, _ in sources]) if sources else []
    except LookupError:
        slopes = []  # TensorFlow has no gradient here.
    got: list[Any] = []

    def run() -> Any:
        got.extend(lib.run(lib.checked("Capstan_ModelGetFunction", model, name), *ours))
        return got[-1]

    warps = WARP in traced.graph.as_graph_def().SerializeToString()
    if not warps and any(slope is not None for slope in slopes):
        found = lib.gradients(lambda: lib.op("Sin", run()), [source for _, source in sources])
        worst = difference(found, slopes)
    else:
        worst = 0.0
        run()
    for a, b in zip(map(lib.numpy, got), wanted, strict=True):
        if not np.array_equal(a, b.numpy()):
            worst = np.max([worst, difference([a], [b]) if b.dtype.is_floating else np.inf])
    return float(worst)


def main() -> int:
    tf.get_logger().setLevel("ERROR")
    importlib.import_module("tf_keras").utils.set_random_seed(1)
    keras.utils.set_random_seed(1)
    # Keras 3 draws from saved seeds, so even its training can be repeated.
    for row in layers.tf_keras.rows:
        row.body.training = False
    rows = {f"{table.title}.{row.name}_{i}".replace(".", "_"): row
            for table in (layers.keras, layers.tf_keras) for i, row in enumerate(table.rows)
            if row.name in sys.argv[2:] or not sys.argv[2:]}
    module, traces = tf.Module(), {}
    for name, row in rows.items():
        row(*(tf.constant(draw(spec)) for spec in row.specs()))  # Builds the layer.
        function = tf.function(flat(row), input_signature=row.specs(), autograph=False)
        traces[name] = function.get_concrete_function()
        setattr(module, name, function)
        setattr(module, f"{name}_state", [*traces[name].variables, *tables_of(row.body.layer())])
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures={})
        model = lib.checked("Capstan_LoadModel", folder, None)
    failures = 0
    for name, row in rows.items():
        try:
            worst = compare(model, name, row, traces[name])
            problem = None if worst < TOLERANCE else f"differs by {worst:.1e}"
        except StatusError as error:
            problem = str(error)
        if problem:
            failures += 1
            print(f"{name}: {problem}", flush=True)
    print(f"{len(rows) - failures} of {len(rows)} calls of layers agree with TensorFlow")
    return 1 if failures or not rows else 0


if __name__ == "__main__":
    sys.exit(main())

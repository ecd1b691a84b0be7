"""Saves programs with sparse and ragged tensors, and compares outputs and gradients in both.

    python sparse_programs.py LIBRARY.so [NAME...]
"""

import importlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from capstan_library import Capstan, StatusError

# Capstan is loaded first, so that it does not bind to TensorFlow's TF_* and protobuf symbols.
lib = Capstan(sys.argv[1])
tf: Any = importlib.import_module("tensorflow")
sparse, ragged = tf.sparse, tf.ragged

Program = Callable[[Any], Any]  # Of a float32 matrix of 6 by 4.


def thin(x: Any) -> Any:
    return sparse.from_dense(tf.where(x > 0.3, x, 0.0))


def rows(x: Any) -> Any:
    return tf.RaggedTensor.from_row_lengths(x, [2, 0, 3, 1])


def nested(x: Any) -> Any:
    return tf.RaggedTensor.from_row_lengths(rows(x), [1, 0, 3])


def ids(x: Any) -> Any:
    return sparse.map_values(lambda each: tf.cast(each * 4, tf.int64) % 6, thin(x))


def mapped(function: Program, value: Any, shape: list[int | None], ragged_rank: int) -> Any:
    spec = tf.RaggedTensorSpec(shape, ragged_rank=ragged_rank)
    return tf.map_fn(function, value, fn_output_signature=spec)


def doubled_in_a_loop(x: Any) -> Any:
    spec = tf.RaggedTensorSpec([None, None, 4], ragged_rank=1)
    return tf.while_loop(lambda i, _: i < 2, lambda i, r: (i + 1, tf.concat([r, r * r], 1)),
                         (0, rows(x)), (tf.TensorShape([]), spec))[1]


PROGRAMS: dict[str, Program] = {
    "sparse arithmetic": lambda x: (sparse.add(thin(x), thin(-x)), thin(x) / (x + 9), thin(x) * x),
    "sparse softmax": lambda x: sparse.softmax(sparse.reshape(thin(x), [2, 3, -1])),
    "sparse slices": lambda x: sparse.slice(sparse.transpose(thin(x)), [1, 1], [2, 9]),
    "sparse sums": lambda x: (sparse.reduce_sum(thin(x), 0), sparse.reduce_sum(thin(x))),
    "sparse product": lambda x: sparse.sparse_dense_matmul(x, thin(x), adjoint_a=True),
    "sparse shapes": lambda x: sparse.to_dense(sparse.reset_shape(
        sparse.expand_dims(sparse.fill_empty_rows(thin(x - 1), x[0, 0])[0], 1), [7, 1, 5])),
    "embedding": lambda x: tf.nn.safe_embedding_lookup_sparse(x, ids(x), thin(x), "sqrtn"),
    "fast embedding": lambda x: tf.nn.embedding_lookup_sparse(x, ids(x), None,
                                                              allow_fast_lookup=True),
    "ragged embedding": lambda x: tf.nn.safe_embedding_lookup_sparse(
        x, rows(tf.constant([5, 0, 1, 1, 3, 2], tf.int64)), rows(x[:, 0] ** 2)),
    "sets and counts": lambda x: (x, sparse.bincount(ids(x), axis=-1), sparse.to_indicator(
        tf.sets.difference(ids(x), ids(-x)), 6), sparse.cross_hashed([ids(x), ids(-x)], 50)),
    "sparse map": lambda x: (x, tf.map_fn(lambda row: sparse.map_values(tf.square, row), ids(x))),
    "ragged indexing": lambda x: (nested(x)[::-1, 1:], tf.gather(nested(x), [[2, 0], [2, 2]])),
    "ragged joins": lambda x: (tf.concat([rows(x), rows(-x)], 1), tf.tile(rows(x), [2, 2, 1])),
    "ragged broadcast": lambda x: nested(x) * x[:3, None, None, :],
    "ragged softmax": lambda x: tf.nn.softmax(rows(x[:, 0])),
    "ragged sums": lambda x: (tf.reduce_sum(nested(x), 0), nested(x).to_sparse()),
    "ragged map": lambda x: tf.map_fn(tf.cumsum, rows(x)),
    "nested map": lambda x: mapped(lambda r: r * tf.reduce_sum(r), nested(x), [None, None, 4], 1),
    "map to dense": lambda x: tf.map_fn(lambda r: tf.reduce_sum(r * r, 0), rows(x),
                                        fn_output_signature=tf.float32),
    "map from dense": lambda x: mapped(lambda r: r[r > 0] ** 2, x, [None], 0),
    "map in a map": lambda x: tf.map_fn(lambda r: tf.map_fn(tf.sin, r), nested(x[:, 0])),
    "ragged loop": doubled_in_a_loop,
    "ragged branch": lambda x: tf.cond(x[0, 0] > 0, lambda: rows(x) ** 2, lambda: -rows(x)),
}


def agree(got: list[Any], wanted: list[Any]) -> bool:
    return all(a is not None and a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-5)
               for a, b in zip(got, wanted, strict=True))


def faults_of(program: Program, folder: str) -> list[str]:
    """Each library's gradient is taken of the saved program, and TensorFlow's is run here too."""
    def loss(x: Any) -> Any:
        parts = tf.nest.flatten(program(x), expand_composites=True)
        return tf.add_n([tf.reduce_sum(tf.sin(part)) for part in parts if part.dtype.is_floating])

    spec = [tf.TensorSpec([None, 4])]
    module = tf.Module()
    module.forward, module.loss = tf.function(program, spec), tf.function(loss, spec)
    module.slope = tf.function(lambda x: tf.convert_to_tensor(tf.gradients(loss(x), x)[0]), spec)
    tf.saved_model.save(module, folder)
    x = np.random.default_rng(1).normal(size=(6, 4)).astype(np.float32)
    outputs = [part.numpy() for part in tf.nest.flatten(module.forward(x), expand_composites=True)]
    slope = module.slope(x).numpy()

    model = lib.checked("Capstan_LoadModel", folder, None)

    def run(name: str, given: Any) -> list[Any]:
        return lib.run(lib.checked("Capstan_ModelGetFunction", model, name), given)

    def slope_in_trace(_: Any, inputs: list[Any]) -> list[Any]:
        tape = lib.TFE_TapeSetNew(False, False)
        lib.TFE_TapeWatch(tape, inputs[0])
        target = run("loss", inputs[0])
        lib.TFE_TapeSetRemove(tape)
        return [lib.checked("TFE_TapeGradient", tape, target, 1, inputs, 1)]

    given = lib.tensor(x)
    traced = lib.items(lib.checked("Capstan_FunctionCall", lib.frame(),
                                   lib.function(slope_in_trace, [-1, 4]), [given], 1))
    checks = {
        "outputs": agree([lib.numpy(part) for part in run("forward", given)], outputs),
        "saved gradient": agree([lib.numpy(run("slope", given)[0])], [slope]),
        "eager gradient": agree(lib.gradients(lambda: run("loss", given)[0], [given]), [slope]),
        "traced gradient": agree([lib.numpy(traced[0])], [slope]),
    }
    return [name for name, passed in checks.items() if not passed]


def serves_in_tensorflow(folder: str) -> bool:
    """Whether a new model with a sparse input is called there as TensorFlow's own are."""
    source = lib.checked("Capstan_LoadModel", Path(__file__).parents[1] / "saving/tf1_sparse", None)
    sums = lib.checked("Capstan_ModelGetSignature", source, "sums")
    parts = [np.array([[0, 3], [1, 0]]), np.array([1, 2], np.float32), np.array([2, 5])]
    body = lib.callback(lambda _, inputs: lib.run(sums, *inputs))
    wrapper = lib.checked("Capstan_NewFunction", body, "f", 0)
    lib.checked("Capstan_FunctionCall", lib.frame(), wrapper, [lib.tensor(x) for x in parts], 3)
    model = lib.checked("Capstan_NewModel")
    names = lib.checked("Capstan_ModelFunctionInputNames", sums)
    lib.checked("Capstan_ModelAddFunction", model, "sums", wrapper, names, None)
    lib.checked("Capstan_SaveModel", model, folder)
    theirs = tf.saved_model.load(folder)
    keyed = theirs.signatures["sums"](terms=parts[0], terms_1=parts[1], terms_2=parts[2])
    return agree([keyed["output_0"].numpy(), theirs.sums(*parts).numpy()], [parts[1]] * 2)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        failures = int(not serves_in_tensorflow(folder))
    print(f"a new model: {'differs' if failures else 'agrees'}")
    for name in sys.argv[2:] or PROGRAMS:
        with tempfile.TemporaryDirectory() as folder:
            try:
                faults = faults_of(PROGRAMS[name], folder)
            except StatusError as error:
                faults = [str(error)]
        failures += bool(faults)
        print(f"{name}: {'differs in ' + ', '.join(faults) if faults else 'agrees'}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""Writes the models beside this file. It needs TensorFlow 2.19, Keras 3 and tf_keras.

    python generate.py
"""

import collections
import importlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

tf: Any = importlib.import_module("tensorflow")
keras: Any = importlib.import_module("keras")
tf_keras: Any = importlib.import_module("tf_keras")
v1: Any = tf.compat.v1

HERE = Path(__file__).parent
Result = collections.namedtuple("Result", ["score", "embedding"])


def fresh(name: str) -> str:
    shutil.rmtree(HERE / name, ignore_errors=True)
    return str(HERE / name)


def partly_frozen(library: Any) -> Any:
    layers = library.layers
    model = library.Sequential([
        library.Input([2]),
        layers.Normalization(name="scale"),
        layers.Dense(2, name="early", trainable=False),
        layers.BatchNormalization(name="norm", trainable=False),
        layers.Dense(2, name="late"),
        layers.Dropout(0.5, name="drop"),
        layers.Dense(1, name="head"),
    ], name="net")
    model.get_layer("late").trainable = False
    return model


def write_keras_models() -> None:
    partly_frozen(keras).export(fresh("keras3_frozen"), verbose=False)

    model = partly_frozen(tf_keras)
    model.compile(tf_keras.optimizers.Adam(), "mse")
    model.fit(tf.ones([2, 2]), tf.ones([2, 1]), verbose=0)
    model.save(fresh("tf_keras_frozen"))
    model.save(fresh("tf_keras_untraced"), save_traces=False)

    small = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    Path(fresh("foreign")).mkdir()
    small.save(HERE / "foreign" / "model.keras")
    small.save(HERE / "foreign" / "model.h5")
    double = tf.function(lambda x: x * 2).get_concrete_function(tf.TensorSpec([1]))
    lite = tf.lite.TFLiteConverter.from_concrete_functions([double], tf.Module()).convert()
    (HERE / "foreign" / "model.tflite").write_bytes(lite)


def write_module() -> None:
    module = tf.Module()
    module.w = tf.Variable(2.0, name="w")
    module.bias = tf.Variable(1.0, trainable=False, name="bias")
    module.seen = tf.Variable(0.0, trainable=False, name="seen")
    count = tf.function(lambda x: module.seen.assign_add(x))

    def step(x: Any) -> Any:
        tf.cond(x > 0, lambda: count(x), lambda: x)
        return x * module.w + module.bias

    def many(x: Any, b: Any) -> Any:
        return tuple(x * n + b for n in range(12))

    def named(x: Any) -> Any:
        return Result(x + 1, x + 2)

    scalar = tf.TensorSpec([])
    module.step = tf.function(step, [scalar])
    module.many = tf.function(many, [scalar, scalar])
    module.named = tf.function(named, [scalar])
    tf.saved_model.save(module, fresh("module"), {"many": module.many, "named": module.named})


def write_models_with_assets(scratch: Path) -> None:
    (scratch / "words.txt").write_bytes(b"\xef\xbb\xbfred\r\ngreen\r\nblue\r\n")

    reader = tf.Module()
    reader.words = tf.saved_model.Asset(str(scratch / "words.txt"))
    reader.read = tf.function(lambda: tf.io.read_file(reader.words), [])
    tf.saved_model.save(reader, fresh("reads_asset"), reader.read)

    def serve() -> Any:
        path = tf.constant(str(scratch / "words.txt"))
        v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, path)
        table = v1.lookup.StaticHashTable(v1.lookup.TextFileInitializer(
            path, tf.string, -2, tf.int64, -1), -1)
        word = v1.placeholder(tf.string, [], "word")
        kernel = v1.get_variable("base/kernel", initializer=2.0, trainable=False)
        mean = v1.get_variable("norm/moving_mean", initializer=0.0, trainable=False)
        offset = v1.get_variable("offset", initializer=1.0, trainable=False)
        head = v1.get_variable("head/kernel", initializer=5.0)
        y = (tf.cast(table.lookup(word), tf.float32) * kernel - mean + offset) * head
        signature = v1.saved_model.predict_signature_def({"word": word}, {"y": y})
        return y, {"serving_default": signature}

    def extras() -> Any:
        return {"assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
                "main_op": v1.tables_initializer(), "strip_default_attrs": True}

    builder = v1.saved_model.Builder(fresh("tf1_two_graphs"))
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.AdamOptimizer().minimize(serve()[0])
        session.run(v1.global_variables_initializer())
        builder.add_meta_graph_and_variables(session, ["train"], **extras())
    with tf.Graph().as_default():
        signatures = serve()[1]
        v1.add_to_collection("numbers", 7)
        builder.add_meta_graph(["serve"], signatures, **extras())
    builder.save(as_text=True)

    # As TFX leaves a model: TensorFlow 1's inside a later one, whose initializer has a placeholder
    # for its resource, as it had in TensorFlow's earlier releases.
    loader: Any = importlib.import_module("tensorflow.python.saved_model.load_v1_in_v2")
    loader._Initializer._create_resource = lambda _: v1.placeholder(
        tf.resource, [], "unused_resource")
    module = tf.Module()
    module.inner = tf.saved_model.load(str(HERE / "tf1_two_graphs"), ["serve"])
    signature = module.inner.signatures["serving_default"]
    # TensorFlow drops carriage returns, and takes a byte order mark for part of the first word.
    words = ["red", "\ufeffred", "green"]
    assert [float(signature(tf.constant(word))["y"]) for word in words] == [-5, 5, 15]
    serving = tf.function(lambda word: signature(word), [tf.TensorSpec([], tf.string)])
    tf.saved_model.save(module, fresh("tf1_in_module"), serving)


def write_sparse_and_ragged_models() -> None:
    def serve(terms: Any, rows: Any) -> Any:
        return {"terms": terms * 2.0, "rows": rows + 1.0}

    def sums(terms: Any) -> Any:
        return {"sums": tf.sparse.reduce_sum(terms, 1)}

    def lengths(rows: Any) -> Any:
        return {"lengths": rows.row_lengths()}

    def signature(function: Any, **inputs: Any) -> Any:
        return v1.saved_model.build_signature_def(*(
            {name: v1.saved_model.build_tensor_info(each) for name, each in side.items()}
            for side in (inputs, function(**inputs))))

    builder = v1.saved_model.Builder(fresh("tf1_sparse"))
    with tf.Graph().as_default(), v1.Session() as session:
        terms = v1.sparse_placeholder(tf.float32, [None, 5])
        rows = v1.ragged.placeholder(tf.float32, 1, [])
        builder.add_meta_graph_and_variables(session, ["serve"], {
            "serve": signature(serve, terms=terms, rows=rows),
            "sums": signature(sums, terms=terms), "lengths": signature(lengths, rows=rows)})
    builder.save()

    sparse, ragged = tf.SparseTensorSpec([None, 5]), tf.RaggedTensorSpec([None, None])
    module = tf.Module()
    module.serve = tf.function(serve, [sparse, ragged])
    module.sums = tf.function(sums, [sparse])
    # The module does not hold the last one, so nothing records that its input is ragged.
    tf.saved_model.save(module, fresh("tf2_sparse"), {
        "serve": module.serve, "sums": module.sums, "lengths": tf.function(lengths, [ragged])})


if __name__ == "__main__":
    write_keras_models()
    write_module()
    write_sparse_and_ragged_models()
    with tempfile.TemporaryDirectory() as folder:
        write_models_with_assets(Path(folder))
    for unread in HERE.glob("*/fingerprint.pb"):
        unread.unlink()

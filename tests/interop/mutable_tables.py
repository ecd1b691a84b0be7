"""Takes models with mutable lookup tables through Capstan and back to TensorFlow.

    python mutable_tables.py LIBRARY.so [unittest arguments]
"""

import importlib
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from capstan_library import Capstan

# Capstan is loaded first, so that it does not bind to TensorFlow's TF_* and protobuf symbols.
lib = Capstan(sys.argv.pop(1))
tf: Any = importlib.import_module("tensorflow")
tables = tf.lookup.experimental

KINDS = {
    "scalars": lambda: tables.MutableHashTable(tf.string, tf.int64, 0),
    "vectors": lambda: tables.MutableHashTable(tf.string, tf.float32, [0, 0]),
    "dense": lambda: tables.DenseHashTable(tf.string, tf.int64, 0, "", "$", initial_num_buckets=4),
}


def count(table: Any, words: Any) -> Any:
    """Adds one to the count of each word, and returns the counts."""
    counts = table.lookup(words) + 1
    with tf.control_dependencies([table.insert(words, counts)]):
        return tf.reshape(counts, [tf.size(words), -1])[:, 0]


def new_counter(make_table: Any) -> Any:
    counter = tf.Module()
    counter.table = make_table()
    counter.count = tf.function(lambda words: count(counter.table, words), autograph=False,
                                input_signature=[tf.TensorSpec([None], tf.string)])
    return counter


def signature_of(model: Any) -> Any:
    return lib.checked("Capstan_ModelGetSignature", model, "serving_default")


def count_in_capstan(model: Any, letters: str) -> Any:
    return lib.numpy(lib.run(signature_of(model), lib.tensor(list(letters)))[0]).tolist()


def count_in_session(path: Path, letters: str) -> Any:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        meta = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
        signature = meta.signature_def["serving_default"]
        (feed,), (fetch,) = signature.inputs.values(), signature.outputs.values()
        return session.run(fetch.name, {feed.name: list(letters)}).tolist()


class MutableTables(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def load_and_count(self, path: Path) -> Any:
        """The model has counted a and b once."""
        model = lib.checked("Capstan_LoadModel", path, None)
        self.assertEqual(count_in_capstan(model, "bcdefgh"), [2, 1, 1, 1, 1, 1, 1])
        lib.checked("Capstan_SaveModel", model, path / "copy")
        self.assertEqual(count_in_session(path / "copy", "abhz"), [2, 3, 2, 1])
        return model

    def test_object_models_are_saved_again_and_extended(self) -> None:
        for kind, make_table in KINDS.items():
            with self.subTest(kind):
                path, counter = self.folder / kind, new_counter(make_table)
                counter.count(["a", "b"])
                tf.saved_model.save(counter, str(path), counter.count)
                inner = signature_of(self.load_and_count(path))
                extended = lib.checked("Capstan_NewModel")
                wrapper = lib.function(lambda _, x: lib.run(inner, *x), [-1], dtype="string")
                lib.checked("Capstan_ModelAddFunction", extended, "count", wrapper, None, None)
                lib.checked("Capstan_SaveModel", extended, path / "extended")
                self.assertEqual(count_in_session(path / "extended", "abhz"), [2, 3, 2, 1])
                for name in ("copy", "extended"):
                    theirs = tf.saved_model.load(str(path / name))
                    self.assertEqual(list(theirs.count(tf.constant(list("abhz")))), [2, 3, 2, 1])
                    tf.saved_model.save(theirs, str(path / "again"), theirs.signatures)
                    ours = lib.checked("Capstan_LoadModel", path / "again", None)
                    self.assertEqual(count_in_capstan(ours, "bz"), [4, 2])

    def test_session_models_are_saved_again(self) -> None:
        for kind, make_table in KINDS.items():
            path = self.folder / kind
            with self.subTest(kind), tf.Graph().as_default(), tf.compat.v1.Session() as session:
                words = tf.compat.v1.placeholder(tf.string, [None])
                counts = count(make_table(), words)
                session.run(counts, {words: ["a", "b"]})
                tf.compat.v1.saved_model.simple_save(
                    session, str(path), {"x": words}, {"y": counts})
                self.load_and_count(path)

    def test_checkpoints_pass_both_ways(self) -> None:
        counter = new_counter(KINDS["scalars"])
        tf.saved_model.save(counter, str(self.folder), counter.count)
        counter.count(["a"])
        tf.train.Checkpoint(model=counter).write(str(self.folder / "theirs"))
        model = lib.checked("Capstan_LoadModel", self.folder, None)
        checkpoint = lib.checked("Capstan_NewCheckpoint")
        lib.checked("Capstan_CheckpointAddLayer", checkpoint, "model",
                    lib.checked("Capstan_ModelAsLayer", model))
        lib.checked("Capstan_CheckpointRestore", checkpoint, self.folder / "theirs")
        self.assertEqual(count_in_capstan(model, "ab"), [2, 1])
        lib.checked("Capstan_CheckpointSave", checkpoint, self.folder / "ours")
        reader = tf.train.load_checkpoint(str(self.folder / "ours"))
        entries = zip(*(reader.get_tensor(f"model/table-{part}") for part in ("keys", "values")))
        self.assertEqual(dict(entries), {b"a": 2, b"b": 1})


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    unittest.main()

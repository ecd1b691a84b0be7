"""Takes Keras models with vocabularies through Capstan and back, and compares their outputs.

    python keras_preprocessing.py LIBRARY.so [unittest arguments]
"""

import importlib
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np
from capstan_library import Capstan, StatusError

# Capstan is loaded first, so that it does not bind to TensorFlow's TF_* and protobuf symbols.
lib = Capstan(sys.argv.pop(1))
tf: Any = importlib.import_module("tensorflow")
keras: Any = importlib.import_module("keras")
layers = keras.layers

TEXTS = np.array([["The cat sat."], [""], ["a dog, and the other Dog sat!"]], object)
WORDS = np.array([["red", "sky"], ["grün", "red"]], object)


def vectorizer(**options: Any) -> Any:
    layer = layers.TextVectorization(**options)
    layer.adapt(["the cat sat", "a dog and the cat"])
    return layer


class Preprocessing(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def check(self, x: Any, *stack: Any) -> Any:
        """Returns Capstan's function for the model."""
        dtype = "string" if x.dtype == object else x.dtype.name
        model = keras.Sequential([keras.Input(x.shape[1:], dtype=dtype), *stack])
        model.export(str(self.folder / "original"), verbose=False)
        ours = lib.checked("Capstan_LoadModel", self.folder / "original", None)
        serve = lib.checked("Capstan_ModelGetFunction", ours, "serve")
        lib.checked("Capstan_SaveModel", ours, self.folder / "copy")

        extended = lib.checked("Capstan_NewModel")
        wrapper = lib.function(lambda _, inputs: lib.run(serve, *inputs), x.shape, dtype=dtype)
        lib.checked("Capstan_ModelAddFunction", extended, "serve", wrapper, None, None)
        lib.checked("Capstan_SaveModel", extended, self.folder / "extended")

        answers = [lib.numpy(lib.run(serve, lib.tensor(x))[0]) for _ in range(2)]
        for name in ("original", "copy", "extended"):
            theirs = tf.saved_model.load(str(self.folder / name))
            answers += [theirs.serve(x).numpy(), *self.in_sessions(self.folder / name, x)]
        for answer in answers:
            np.testing.assert_allclose(answer, model(tf.constant(x)), rtol=1e-4, atol=1e-6)
        return serve

    @staticmethod
    def in_sessions(path: Path, x: Any) -> list[Any]:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            meta = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
            signature = meta.signature_def["serving_default"]
            (feed,), (fetch,) = signature.inputs.values(), signature.outputs.values()
            return [session.run(fetch.name, {feed.name: x}), lib.fetch_from_saved_model(
                path, fetch.name.split(":")[0], 0, [(feed.name.split(":")[0], lib.tensor(x))])]

    def test_words_to_embeddings(self) -> None:
        self.check(TEXTS, vectorizer(), layers.Embedding(9, 3), layers.GlobalAveragePooling1D())

    def test_words_cut_to_a_length(self) -> None:
        self.check(TEXTS, vectorizer(output_sequence_length=4), layers.Embedding(9, 3))

    def test_weighted_ngrams(self) -> None:
        self.check(TEXTS, vectorizer(ngrams=2, output_mode="tf_idf"), layers.Dense(2))

    def test_a_vocabulary_file(self) -> None:
        (self.folder / "words.txt").write_text("grün\nred\n", encoding="utf-8")
        self.check(WORDS, layers.StringLookup(vocabulary=str(self.folder / "words.txt")))

    def test_two_tables(self) -> None:
        self.check(WORDS, layers.StringLookup(vocabulary=["sky", "red"]),
                   layers.IntegerLookup(vocabulary=[2, 1], output_mode="multi_hot"))

    def test_a_word_outside_a_closed_vocabulary_is_named(self) -> None:
        serve = self.check(WORDS, layers.StringLookup(vocabulary=["sky", "red", "grün"],
                                                      num_oov_indices=0))
        with self.assertRaisesRegex(StatusError, "blue"):
            lib.run(serve, lib.tensor([["red", "blue"]]))

    def test_hashed_words(self) -> None:
        self.check(WORDS, layers.Hashing(7), layers.Embedding(7, 2))
        self.check(WORDS, layers.Hashing(1000, salt=[3, 5], mask_value="sky"))

    def test_adapted_lookups_with_several_indices_for_unknown_words(self) -> None:
        words = layers.StringLookup(num_oov_indices=3)
        numbers = layers.IntegerLookup(num_oov_indices=2)
        words.adapt(["sky", "sky", "blue"])
        numbers.adapt([3, 3, 9])
        self.check(WORDS, words, numbers)

    def test_characters(self) -> None:
        self.check(TEXTS, vectorizer(split="character", output_sequence_length=12))

    def test_buckets(self) -> None:
        self.check(np.float32([[-1, 0, 0.5, 3]]), layers.Discretization([0, 1]),
                   layers.Embedding(3, 2))


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    unittest.main()

"""Checks Capstan's files against real TensorFlow and TensorBoard, in both directions.

    python file_formats.py LIBRARY.so [unittest arguments]
"""

import importlib
import json
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np
import sample_files
from capstan_library import NUMPY_DTYPES, Capstan, Handle, bytes_of

# Capstan is loaded first, so that it does not bind to TensorFlow's TF_* and protobuf symbols.
lib = Capstan(sys.argv.pop(1))
tf: Any = importlib.import_module("tensorflow")
tensorboard: Any = importlib.import_module(
    "tensorboard.backend.event_processing.plugin_event_accumulator")

CORPUS = Path(__file__).parent.parent / "models" / "saved"
FIXTURES = Path(__file__).parent.parent / "saving"
SERVING = "serving_default"


def assert_close(actual: Any, expected: Any) -> None:
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)


def tf_gradients(compute: Any, sources: list[Any]) -> list[Any]:
    with tf.GradientTape() as tape:
        tape.watch(sources)
        target = compute()
    return [None if found is None else tf.convert_to_tensor(found).numpy()
            for found in tape.gradient(target, sources)]


def run_in_session(path: Path, feeds: dict[str, Any]) -> dict[str, Any]:
    """What TensorFlow Serving would answer."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        meta = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
        signature = meta.signature_def[SERVING]
        return dict(session.run({name: info.name for name, info in signature.outputs.items()},
                                {signature.inputs[name].name: x for name, x in feeds.items()}))


class FormatTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def load(self, module: Any, **signatures: Any) -> Handle:
        """Capstan's view of a module that TensorFlow saved."""
        tf.saved_model.save(module, str(self.folder / "original"), signatures or None)
        return lib.checked("Capstan_LoadModel", self.folder / "original", None)


class Checkpoints(FormatTest):
    def test_tensorflow_reads_every_dtype(self) -> None:
        values: dict[str, Any] = {name: np.arange(6).reshape(2, 3).astype(name)
                                  for name in NUMPY_DTYPES}
        values["größe"] = np.array([b"", b"a\0b", b"x" * 300], object)
        values["empty"] = np.zeros((0, 2))
        values |= {f"layer_{n}/kernel": np.float32(n) for n in range(500)}
        lib.checked("Capstan_SaveCheckpoint", self.folder / "c", lib.tensor(list(values)),
                    [lib.tensor(value) for value in values.values()], len(values))
        reader = tf.train.load_checkpoint(str(self.folder / "c"))
        self.assertEqual(set(reader.get_variable_to_shape_map()), set(values))
        for key, value in values.items():
            np.testing.assert_array_equal(reader.get_tensor(key), value, strict=True)

    def test_slices_cross_in_both_directions(self) -> None:
        whole = np.arange(40000, dtype=np.float32).reshape(20000, 2)
        bounds = [(0, 63), (63, 64), (64, 9000), (9000, 20000)]
        slices = [f"20000 2 {start},{end - start}:-" for start, end in bounds]
        parts, names = [whole[start:end] for start, end in bounds], ["m"] * len(bounds)
        ours, theirs = str(self.folder / "ours"), str(self.folder / "theirs")
        lib.op("SaveV2", *map(lib.tensor, [ours, names, slices, *parts]))
        np.testing.assert_array_equal(tf.train.load_variable(ours, "m"), whole)
        tf.raw_ops.SaveV2(prefix=theirs, tensor_names=names, shape_and_slices=slices, tensors=parts)
        read = lib.checked("Capstan_ReadCheckpoint", theirs, "m")
        np.testing.assert_array_equal(lib.numpy(read), whole)


class Summaries(FormatTest):
    def test_tensorboard_reads_scalars_histograms_and_text(self) -> None:
        sample_files.write_logs(lib, self.folder)
        events = tensorboard.EventAccumulator(str(self.folder))
        events.Reload()

        def series(tag: str, plugin: str) -> list[tuple[int, Any]]:
            self.assertIn(tag, events.PluginTagToContent(plugin))
            return [(event.step, tf.make_ndarray(event.tensor_proto).tolist())
                    for event in events.Tensors(tag)]

        self.assertEqual(series("loss", "scalars"), [(0, 4), (1, 2), (2, 1)])
        self.assertEqual(events.SummaryMetadata("loss").summary_description, "The *loss*.")
        self.assertEqual(series("weights", "histograms"),
                         [(3, [[0, 2, 2], [2, 4, 2], [4, 6, 2], [6, 8, 3]])])
        self.assertEqual(series("note", "text"), [(3, "größe".encode())])


class ModelsThatCapstanTraced(FormatTest):
    def test_branches_and_loops_have_equal_outputs_and_gradients(self) -> None:
        path = self.folder / "mödel_模型_😀"
        sample_files.write_model(lib, path)
        loaded = tf.saved_model.load(str(path))
        self.assertEqual(len(loaded.trainable_variables), 1)
        for value, y, dx, dw in [(3.0, 12, 4, 12), (-3.0, -6, 2, -3)]:
            x = tf.constant(value)
            calls: list[Any] = [
                lambda: loaded.f(x), lambda: loaded.signatures[SERVING](x=x)["output_0"]]
            for f in calls:
                self.assertEqual(f(), y)
                self.assertEqual(tf_gradients(f, [x, loaded.layer.w]), [dx, dw])
            self.assertEqual(run_in_session(path, {"x": value}), {"output_0": y})

    def test_names_constants_and_unnamed_variables_survive_two_saves(self) -> None:
        w, shift = lib.variable([[1, 2], [3, 4]], "dense/w"), lib.tensor([10, 20], np.float32)

        def f(_invocation: Handle, inputs: list[Handle]) -> list[Handle]:
            return [lib.op("MatMul", inputs[0], lib.read(w)), lib.op("Sub", shift, inputs[1])]

        model = lib.checked("Capstan_NewModel")
        lib.checked("Capstan_ModelAddFunction", model, "predict", lib.function(f, [-1, 2], []),
                    lib.tensor(["x", "b"]), lib.tensor(["z", "a"]))
        lib.checked("Capstan_SaveModel", model, self.folder / "first")
        first = tf.saved_model.load(str(self.folder / "first"))
        tf.saved_model.save(first, str(self.folder / "second"), first.signatures)
        second = tf.saved_model.load(str(self.folder / "second"))
        feeds = {"b": tf.constant(1.0), "x": tf.ones([1, 2])}
        for results in [first.predict(feeds["x"], feeds["b"]), first.signatures[SERVING](**feeds),
                        second.signatures["predict"](**feeds),
                        run_in_session(self.folder / "first", {"b": 1, "x": [[1, 1]]})]:
            assert_close(results["z"], [[4, 6]])
            assert_close(results["a"], [9, 19])

    def test_a_custom_gradient_is_kept(self) -> None:
        def forward(invocation: Handle, inputs: list[Handle]) -> list[Handle]:
            lib.Capstan_InvocationSave(invocation, lib.op("Square", inputs[0]))
            return [lib.op("Neg", inputs[0])]

        def backward(invocation: Handle, inputs: list[Handle]) -> list[Handle]:
            [saved] = lib.items(lib.Capstan_InvocationSaved(invocation))
            return [lib.op("Mul", inputs[0], saved)]

        def f(_invocation: Handle, inputs: list[Handle]) -> list[Handle]:
            return lib.items(lib.checked("Capstan_CustomGradient", lib.frame(),
                                         lib.callback(forward), lib.callback(backward), inputs, 1))

        model = lib.checked("Capstan_NewModel")
        lib.checked("Capstan_ModelAddFunction", model, "f", lib.function(f, []), None, None)
        lib.checked("Capstan_SaveModel", model, self.folder)
        loaded, x = tf.saved_model.load(str(self.folder)), tf.constant(3.0)
        self.assertEqual(tf_gradients(lambda: loaded.f(x), [x]), [9])

    def test_a_function_that_calls_a_keras_model_has_equal_gradients(self) -> None:
        for name, shape in [("keras_cnn_batch_norm", [2, 11, 10, 2]), ("keras_lstm", [2, 4, 3])]:
            with self.subTest(name):
                inner = lib.checked("Capstan_LoadModel", CORPUS / name, None)
                serve = lib.checked("Capstan_ModelGetSignature", inner, SERVING)
                model = lib.checked("Capstan_NewModel")
                variable = lib.checked("Capstan_ModelGetVariable", inner, "variables/0")
                lib.checked("Capstan_ModelAddVariable", model, "first", variable)
                function = lib.function(lambda _, inputs: lib.run(serve, *inputs), shape)
                lib.checked("Capstan_ModelAddFunction", model, "f", function, None, None)
                lib.checked("Capstan_SaveModel", model, self.folder / name)

                x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
                loaded = tf.saved_model.load(str(self.folder / name))
                assert_close(loaded.f(x), lib.numpy(lib.run(serve, lib.tensor(x))[0]))
                assert_close(tf_gradients(lambda: loaded.f(x), [loaded.first]),
                             lib.gradients(lambda: lib.run(serve, lib.tensor(x))[0], [variable]))


class ModelsThatTensorFlowSaved(FormatTest):
    def test_every_entry_point_uses_the_fine_tuned_weights(self) -> None:
        for name in ["keras_mlp", "keras_gru", "module_linear", "tf1_ref_variables"]:
            with self.subTest(name):
                case = json.loads((CORPUS / name / "expected.json").read_text())
                [feed] = case["calls"][0]["feeds"]
                value = feed["value"]
                x = np.array(value["values"], value["dtype"]).reshape(value["shape"])
                model = lib.checked("Capstan_LoadModel", CORPUS / name, None)
                for variable in lib.items(lib.checked("Capstan_ModelVariables", model)):
                    if lib.Capstan_VariableIsTrainable(variable):
                        lib.op("AssignAddVariableOp", variable, lib.read(variable))
                serve = lib.checked("Capstan_ModelGetSignature", model, SERVING)
                output = lib.names("Capstan_ModelFunctionOutputNames", serve)[0]
                expected = lib.numpy(lib.run(serve, lib.tensor(x))[0])
                lib.checked("Capstan_SaveModel", model, self.folder / name)

                served = run_in_session(self.folder / name, {feed["name"]: x})
                assert_close(served[output], expected)
                loaded = tf.saved_model.load(str(self.folder / name))
                assert_close(loaded.signatures[SERVING](tf.constant(x))[output], expected)
                if name.startswith("keras"):
                    assert_close(tf.nest.flatten(loaded.serve(x))[0], expected)

    def test_assets_and_tables_are_kept(self) -> None:
        words = self.folder / "words.txt"
        words.write_text("red\ngreen\n")
        module = tf.Module()
        module.asset, module.w = tf.saved_model.Asset(str(words)), tf.Variable(2.0)
        module.table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(
            module.asset, tf.string, tf.lookup.TextFileIndex.WHOLE_LINE, tf.int64,
            tf.lookup.TextFileIndex.LINE_NUMBER), -1)
        module.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        module.counts.insert("red", 5)
        module.read = tf.function(lambda: (tf.io.read_file(module.asset), module.w * 3), [])
        module.find = tf.function(lambda word: module.table[word] + module.counts[word],
                                  [tf.TensorSpec([], tf.string)])
        model = self.load(module, serving_default=module.read)
        text, number = lib.run(lib.checked("Capstan_ModelGetFunction", model, "read"))
        self.assertEqual((lib.numpy(text), lib.numpy(number)), (b"red\ngreen\n", 6))
        find = lib.checked("Capstan_ModelGetFunction", model, "find")
        self.assertEqual(lib.numpy(lib.run(find, lib.tensor("red"))[0]), 5)
        self.assertEqual(
            lib.fetch_from_saved_model(self.folder / "original", "StatefulPartitionedCall", 1), 6)

        lib.checked("Capstan_SaveModel", model, self.folder / "copy")
        shutil.rmtree(self.folder / "original")
        words.unlink()
        loaded = tf.saved_model.load(str(self.folder / "copy"))
        self.assertEqual([loaded.find("red"), loaded.find("green")], [5, 1])

    def test_a_custom_gradient_uses_its_captures(self) -> None:
        module = tf.Module()
        module.w = tf.Variable(2.0)

        def scaled(x: Any) -> Any:
            square = x * x
            return x + 1, lambda gradient: gradient * square * 10

        module.f = tf.function(lambda x: tf.custom_gradient(scaled)(x * module.w),
                               [tf.TensorSpec([])])
        model, x = self.load(module), lib.tensor(3, np.float32)
        f = lib.checked("Capstan_ModelGetFunction", model, "f")
        sources = [x, lib.checked("Capstan_ModelGetVariable", model, "w")]
        self.assertEqual(lib.gradients(lambda: lib.run(f, x)[0], sources), [720, 1080])

    def test_a_trace_is_chosen_by_input_types_and_flags(self) -> None:
        def f(inputs: Any, training: bool = False) -> Any:
            return inputs["a"] - inputs["b"] * (100 if training else 1)

        module = tf.Module()
        module.inner = tf.Module()
        module.inner.f = tf.function(f)
        for dtype in (tf.float32, tf.int64):
            for training in (True, False):
                module.inner.f({"b": tf.ones([], dtype), "a": tf.ones([], dtype)}, training)
        usual = lib.checked("Capstan_ModelGetFunction", self.load(module), "inner/f")
        flagged = lib.checked("Capstan_ModelFunctionWithFlag", usual, "training", 1)
        for dtype in (np.float32, np.int64):
            inputs = lib.tensor(5, dtype), lib.tensor(2, dtype)
            results = [lib.numpy(lib.run(g, *inputs)[0]) for g in (usual, flagged)]
            self.assertEqual(results, [3, -195])


class ModelsThatAreSavedAgain(FormatTest):
    def test_tensorflow_trains_what_capstan_left_trainable(self) -> None:
        for name in ["keras3_frozen", "tf_keras_frozen", "tf1_two_graphs"]:
            with self.subTest(name):
                model = lib.checked("Capstan_LoadModel", FIXTURES / name, None)
                variables = lib.items(lib.checked("Capstan_ModelVariables", model))
                for variable in variables:
                    if b"kernel" not in bytes_of(lib.checked("Capstan_VariableName", variable)):
                        continue
                    frozen = not lib.Capstan_VariableIsTrainable(variable)
                    lib.checked("Capstan_VariableSetTrainable", variable, frozen)
                lib.checked("Capstan_SaveModel", model, self.folder / name)
                loaded = tf.saved_model.load(str(self.folder / name), ["serve"])
                trainable = getattr(loaded, "trainable_variables", None) or (
                    loaded.signatures[SERVING].trainable_variables)
                self.assertEqual(
                    sorted(variable.numpy().tobytes() for variable in trainable),
                    sorted(lib.numpy(lib.read(variable)).tobytes() for variable in variables
                           if lib.Capstan_VariableIsTrainable(variable)))

    def test_a_keras_model_that_python_wrapped_again_has_its_own_trainable_weights(self) -> None:
        module = tf.Module()
        module.inner = tf.saved_model.load(str(FIXTURES / "keras3_frozen"))
        variables = lib.items(lib.checked("Capstan_ModelVariables", self.load(module)))
        self.assertEqual(sum(lib.Capstan_VariableIsTrainable(v) for v in variables), 2)

    def test_a_text_model_keeps_every_field_and_every_graph(self) -> None:
        original = FIXTURES / "tf1_two_graphs"
        model = lib.checked("Capstan_LoadModel", original, None)
        lib.checked("Capstan_SaveModel", model, self.folder)
        loader: Any = importlib.import_module("tensorflow.python.saved_model.loader_impl")
        self.assertEqual(loader.parse_saved_model(str(self.folder)),
                         loader.parse_saved_model(str(original)))
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.compat.v1.saved_model.load(session, ["train"], str(self.folder))

    def test_a_wrapper_has_the_assets_and_tables_of_its_model(self) -> None:
        words = (FIXTURES / "reads_asset" / "assets" / "words.txt").read_bytes()
        for name, inputs, expected in [("reads_asset", [], words),
                                       ("tf1_two_graphs", ["green"], 15),
                                       ("tf1_in_module", ["green"], 15)]:
            with self.subTest(name):
                original = shutil.copytree(FIXTURES / name, self.folder / "original")
                inner = lib.checked("Capstan_LoadModel", original, None)
                serve = lib.checked("Capstan_ModelGetSignature", inner, SERVING)
                function = lib.function(lambda *_: lib.run(serve, *map(lib.tensor, inputs)))
                model = lib.checked("Capstan_NewModel")
                lib.checked("Capstan_ModelAddFunction", model, "f", function, None, None)
                lib.checked("Capstan_SaveModel", model, self.folder / name)
                shutil.rmtree(original)
                loaded = tf.saved_model.load(str(self.folder / name))
                self.assertEqual(loaded.f().numpy(), expected)
                self.assertEqual(run_in_session(self.folder / name, {}), {"output_0": expected})


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    unittest.main()

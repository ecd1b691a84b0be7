"""Exports models of many kinds, and holds each file to onnx.checker and to ONNX Runtime.

    python onnx_export.py LIBRARY.so [PART...]

It checks the models that have a PART in their names, or else all.
"""

import gzip
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_int, c_int64
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from capstan_library import DTYPES, Capstan, array
from onnx import helper, numpy_helper
from onnx_export_programs import Spec, programs

TESTS = Path(__file__).resolve().parents[1]
BATCHES = (1, 2, 5)
TOLERANCES = {"float16": 4e-3, "float32": 3e-5, "float64": 1e-7}

lib = Capstan(sys.argv[1])
random = np.random.default_rng(1)
Check = Callable[[Path], None]


def require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def session_of(path: Path) -> Any:
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def compare(got: Sequence[Any], wanted: Sequence[Any], tolerance: float = 0) -> None:
    for index, (x, y) in enumerate(zip(got, wanted, strict=True)):
        if y.dtype == object:
            x = np.array([text.encode() for text in x.flat], object).reshape(x.shape)
        require((x.dtype, x.shape) == (y.dtype, y.shape),
                f"output {index} is {x.dtype}{x.shape}, and should be {y.dtype}{y.shape}")
        if y.dtype.kind == "f":
            largest = np.abs(y[np.isfinite(y)]).max(initial=1e-3)
            limit = max(tolerance, TOLERANCES[y.dtype.name]) * float(largest)
            np.testing.assert_allclose(x, y, 0, limit, err_msg=f"output {index}")
        else:
            np.testing.assert_array_equal(x, y, f"output {index}")


def serve(model: Any, inputs: Sequence[Any]) -> list[Any]:
    signature = lib.checked("Capstan_ModelGetSignature", model, "serving_default")
    return [lib.numpy(y) for y in lib.run(signature, *map(lib.tensor, inputs))]


def hold_to_runtime(model: Any, path: Path, feeds: Sequence[Sequence[Any]],
                    tolerance: float = 0) -> Any:
    """Saves the model, and compares its outputs with the file's for each list of inputs."""
    lib.checked("Capstan_SaveModel", model, path)
    session = session_of(path)
    for inputs in feeds:
        named = {info.name: x for info, x in zip(session.get_inputs(), inputs, strict=True)}
        compare(session.run(None, named), serve(model, inputs), tolerance)
    return onnx.load(path)


def draw(spec: Spec, batch: int) -> Any:
    """Unknown lengths after the first vary with the batch."""
    shape = [length if length >= 0 else batch + 4 * axis for axis, length in enumerate(spec.shape)]
    if spec.dtype.startswith("float"):
        return random.uniform(-2, 2, shape).astype(spec.dtype)
    return random.integers(0, 2 if spec.dtype == "bool" else 3, shape).astype(spec.dtype)


def model_of(body: Callable[..., Any], specs: Sequence[Spec], **layers: Any) -> Any:
    def results(_invocation: Any, inputs: list[Any]) -> list[Any]:
        given = body(*inputs)
        return given if isinstance(given, list) else [given]

    function = lib.checked("Capstan_NewFunction", lib.callback(results), "f", 0)
    dims = [length for spec in specs for length in spec.shape]
    lib.checked("Capstan_FunctionSetSignature", function,
                array(c_int, [DTYPES[spec.dtype].code for spec in specs]),
                array(c_int, [len(spec.shape) for spec in specs]), len(specs),
                array(c_int64, dims), len(dims))
    model = lib.checked("Capstan_NewModel")
    for key, layer in layers.items():
        lib.checked("Capstan_ModelAddLayer", model, key, layer)
    lib.checked("Capstan_ModelAddFunction", model, "f", function, None, None)
    return model


def call(layer: Any, *inputs: Any) -> list[Any]:
    return lib.items(lib.checked("Capstan_LayerCallAll", lib.frame(), layer, list(inputs),
                                 len(inputs), 0))


def feeds_for(specs: Sequence[Spec]) -> list[list[Any]]:
    return [[draw(spec, batch) for spec in specs] for batch in BATCHES]


def check_program(body: Callable[..., Any], specs: Sequence[Spec], path: Path) -> None:
    hold_to_runtime(model_of(body, specs), path, feeds_for(specs))


def check_layer(kind: str, arguments: str, specs: Sequence[Spec], path: Path) -> None:
    layer = lib.checked("Capstan_NewLayer", kind, arguments)
    feeds = feeds_for(specs)
    call(layer, *map(lib.tensor, feeds[0]))
    model = model_of(partial(call, layer), specs, layer=layer)
    for variable in lib.items(lib.checked("Capstan_ModelVariables", model)):
        value = lib.numpy(lib.read(variable))
        moved = value + random.uniform(-0.3, 0.3, value.shape).astype(value.dtype)
        lib.op("AssignVariableOp", variable, lib.tensor(moved))
    names = sorted(weight.name for weight in hold_to_runtime(model, path, feeds).graph.initializer)
    require(names == sorted(lib.names("Capstan_ModelVariableKeys", model)), f"it has {names}")


def layer_checks() -> Iterator[tuple[str, Check]]:
    rows, image, sequence = Spec(-1, 6), Spec(-1, 9, 8, 3), Spec(-1, 4, 6)
    any_image, any_sequence = Spec(-1, -1, -1, 3), Spec(-1, -1, 6)
    activations = ("relu relu6 leaky_relu elu selu gelu silu sigmoid tanh softplus softmax "
                   "log_softmax").split()
    windows = [f"size={size}, strides={strides}, padding={padding}" for padding in ("same", "valid")
               for size, strides in (("3", 1), ("[2,3]", 2), ("1", 3))]
    cases: list[tuple[str, str, list[Spec]]] = [
        *(("ActivationLayer", f"activation={name}", [rows]) for name in activations),
        *(("Dense", "units=5, activation=relu", [spec]) for spec in (
            rows, sequence, any_sequence, Spec(-1, 6, dtype="float64"),
            Spec(-1, 6, dtype="float16"))),
        *((kind, more + window, [spec]) for window in windows for spec in (image, any_image)
          for kind, more in (("Conv2D", "filters=4, "), ("MaxPool2D", ""), ("AveragePool2D", ""))),
        *((kind, "", [spec]) for spec in (image, any_image, sequence)
          for kind in ("Flatten", "GlobalAveragePool", "BatchNormalization", "LayerNormalization")),
        ("BatchNormalization", "", [rows]),
        ("Dropout", "rate=0.5", [rows]),
        ("Embedding", "vocabulary_size=3, width=4", [Spec(-1, -1, dtype="int32")]),
        *(("Lstm", f"units=3, return_sequences={all_steps}", [spec])
          for all_steps in ("true", "false") for spec in (sequence, any_sequence)),
        *(("MultiHeadAttention", f"head_count=2, head_size=3, causal={causal}", specs)
          for causal in ("true", "false")
          for specs in ([sequence], [any_sequence], [Spec(-1, -1, 6, dtype="float64")],

                        [sequence, any_sequence, any_sequence, Spec(-1, 4, 1, dtype="bool")])),
        *((f"{kind}{rank}D{suffix}", arguments, [Spec(-1, *[length] * rank, 4)])
          for rank in (1, 2, 3) for length in (7, -1) for kind, suffix, arguments in (
              ("Conv", "", "filters=2, size=2, padding=same, dilation=2, groups=2"),
              ("Conv", "Transpose", "filters=2, size=3, strides=2, padding=same"),
              ("MaxPool", "", "size=2"), ("AveragePool", "", "size=2, padding=same"),
              ("UpSampling", "", ""))),
        ("DepthwiseConv2D", "size=3, depth_multiplier=2", [any_image]),
        ("UpSampling2D", "bilinear=true", [any_image]),
        *((kind, arguments, [spec]) for spec in (sequence, any_sequence) for kind, arguments in (
            ("DepthwiseConv1D", "size=3, padding=causal, dilation=2"),
            ("Gru", "units=3, backwards=true"), ("GlobalMaxPool", ""), ("RotaryEmbedding", ""),
            ("GroupNormalization", "groups=2"), ("RmsNormalization", ""),
            ("TransformerBlock", "head_count=2, hidden_units=5"),
            ("GroupedQueryAttention",
             "head_count=4, key_head_count=2, head_size=2, causal=true, rotary_base=9"))),
    ]
    for kind, arguments, specs in cases:
        yield f"layers/{kind}({arguments}) of {specs}", partial(check_layer, kind, arguments, specs)


def check_masked(kind: str, arguments: str, path: Path) -> None:
    """Token 0 is padding, and a third of those that are drawn."""
    layers = [lib.checked("Capstan_NewLayer", *each) for each in (
        ("Embedding", "vocabulary_size=3, width=4, mask_zero=true, initializer=glorot_uniform"),
        (kind, arguments), ("GlobalAveragePool", ""))]
    stack = lib.checked("Capstan_NewSequential", layers, len(layers))
    specs = [Spec(-1, -1, dtype="int32")]
    call(stack, lib.tensor(draw(specs[0], 1)))
    hold_to_runtime(model_of(partial(call, stack), specs, stack=stack), path, feeds_for(specs))


def backbone() -> Any:
    """A residual block with a depthwise convolution, and a pooled classifier."""
    shapes = {"conv1.weight": (4, 3, 3, 3), "conv1.bias": (4,), "depth.weight": (4, 1, 3, 3),
              "point.weight": (4, 4, 1, 1), "fc.weight": (6, 4), "fc.bias": (6,),
              **{f"bn.{part}": (4,) for part in ("weight", "bias", "mean", "var")}}
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "conv1.weight", "conv1.bias"], ["a"], pads=[1] * 4, strides=[2, 2]),
        node("BatchNormalization", ["a", "bn.weight", "bn.bias", "bn.mean", "bn.var"], ["b"]),
        node("Relu", ["b"], ["c"]),
        node("MaxPool", ["c"], ["d"], kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
        node("Conv", ["d", "depth.weight"], ["e"], pads=[1] * 4, group=4),
        node("Conv", ["e", "point.weight"], ["f"]),
        node("Add", ["d", "f"], ["g"]),
        node("GlobalAveragePool", ["g"], ["h"]),
        node("Flatten", ["h"], ["i"]),
        node("Gemm", ["i", "fc.weight", "fc.bias"], ["y"], transB=1),
    ]
    weights = [numpy_helper.from_array(random.uniform(0.1, 1, shape).astype("float32"), name)
               for name, shape in shapes.items()]
    info = partial(helper.make_tensor_value_info, elem_type=onnx.TensorProto.FLOAT)
    graph = helper.make_graph(nodes, "backbone", [info("x", shape=["n", 3, "h", "w"])],
                              [info("y", shape=["n", 6])], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def check_backbone(spec: Spec, path: Path) -> None:
    original = backbone()
    onnx.save(original, path)
    base = lib.checked("Capstan_ModelAsLayer", lib.checked("Capstan_LoadModel", path, None))
    head = lib.checked("Capstan_NewLayer", "Dense", "units=2")
    call(head, lib.tensor(np.ones((1, 6), "float32")))
    model = model_of(lambda x: call(head, *call(base, x)), [spec], base=base, head=head)
    graph = hold_to_runtime(model, path, feeds_for([spec])).graph
    weights = {weight.name: numpy_helper.to_array(weight) for weight in graph.initializer}
    for weight in original.graph.initializer:
        compare([weights.pop(weight.name)], [numpy_helper.to_array(weight)])
    require(sorted(weights) == ["head/bias", "head/kernel"], f"it also has {sorted(weights)}")
    ops = Counter(node.op_type for node in graph.node)
    require(ops["Transpose"] == 0 and ops["Conv"] == 3, f"it has {ops}")


def recorded_array(value: dict[str, Any]) -> Any:
    dtype = object if value["dtype"] == "string" else value["dtype"]
    return np.array(value["values"], dtype).reshape(value["shape"])


def check_saved_model(folder: Path, path: Path) -> None:
    model = lib.checked("Capstan_LoadModel", folder, None)
    signature = lib.checked("Capstan_ModelGetSignature", model, "serving_default")
    names = lib.names("Capstan_ModelFunctionInputNames", signature)
    feeds = []
    for recorded in json.loads((folder / "expected.json").read_bytes())["calls"]:
        if recorded["signature"] == "serving_default" and "error" not in recorded:
            values = {feed["name"]: feed["value"] for feed in recorded["feeds"]}
            feeds.append([recorded_array(values[name]) for name in names])
    require(feeds, "no call is recorded")
    graph = hold_to_runtime(model, path, feeds).graph
    require([info.name for info in graph.input] == names, "the inputs have other names")


def corpus() -> Iterator[tuple[str, dict[str, str], bytes, list[Any]]]:
    """Each case's name, traits, model and inputs, unless NumPy lacks one of its types.

    See tests/onnx/README.md.
    """
    for file in sorted((TESTS / "onnx/cases").glob("*.gz")):
        stream, blocks = memoryview(gzip.decompress(file.read_bytes())), []
        while stream:
            end = 4 + int.from_bytes(stream[:4], "little")
            blocks.append(bytes(stream[4:end]))
            stream = stream[end:]
        for header, model, data in zip(blocks[::3], blocks[1::3], blocks[2::3]):
            name, *lines = header.decode().splitlines()
            stored = onnx.load_from_string(data).graph.initializer
            if all(x.data_type < onnx.TensorProto.BFLOAT16 for x in stored):
                yield (f"{file.stem}/{name}", dict(line.split("=", 1) for line in lines), model,
                       [numpy_helper.to_array(x) for x in stored if x.name == "input"])


def dtype_of(x: Any) -> str:
    return "string" if x.dtype == object else str(x.dtype.name)


def check_case(traits: dict[str, str], contents: bytes, inputs: list[Any], hides_lengths: bool,
               path: Path) -> None:
    path.write_bytes(contents)
    loaded = lib.checked("Capstan_LoadModel", path, None)
    signature = lib.checked("Capstan_ModelGetSignature", loaded, "serving_default")
    specs = [Spec(*([-1] * x.ndim if hides_lengths and i == 0 else x.shape), dtype=dtype_of(x))
             for i, x in enumerate(inputs)]
    model = model_of(lambda *given: lib.run(signature, *given), specs)
    hold_to_runtime(model, path, [inputs], float(traits.get("tolerance", 0)))


def corpus_checks() -> Iterator[tuple[str, Check]]:
    lines = (TESTS / "onnx/unexported.txt").read_text(encoding="utf-8").splitlines()
    unexported = {line.partition(" | ")[0] for line in lines}
    for name, traits, contents, inputs in corpus():
        if name in unexported or traits.keys() & {"error", "untraceable"}:
            continue
        yield f"corpus/{name}", partial(check_case, traits, contents, inputs, False)
        if "needs_shapes" not in traits and f"any_lengths/{name}" not in unexported:
            yield f"any_lengths/{name}", partial(check_case, traits, contents, inputs, True)


def checks() -> Iterator[tuple[str, Check]]:
    yield from layer_checks()
    for kind, arguments in (("Lstm", "units=3, return_sequences=true"), ("MaxPool1D", "size=2"),
                            ("TransformerBlock", "head_count=2, hidden_units=5"),
                            ("Conv1D", "filters=2, size=2"), ("UpSampling1D", "")):
        yield f"layers/masked {kind}", partial(check_masked, kind, arguments)
    for name, (body, *specs) in programs(lib).items():
        yield f"ops/{name}", partial(check_program, body, specs)
    for spec in Spec(-1, 3, 12, 12), Spec(-1, 3, -1, -1):
        yield f"backbone of {spec}", partial(check_backbone, spec)
    for folder in sorted((TESTS / "models/saved").iterdir()):
        yield f"saved/{folder.name}", partial(check_saved_model, folder)
    yield from corpus_checks()


def main() -> int:
    passed, failed = 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for name, check in checks():
            if not any(part in name for part in sys.argv[2:] or [""]):
                continue
            try:
                check(Path(folder) / "model.onnx")
                passed += 1
            except Exception as error:  # The checker and ONNX Runtime have no common base class.
                print(f"FAILED {name}: {' '.join(str(error).split())[:400]}", flush=True)
                failed += 1
    print(f"{passed} exported models agree with ONNX Runtime, and {failed} fail")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())

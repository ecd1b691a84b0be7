"""Models as they are often published: in 16 bits, quantized, or with ONNX Runtime's fused ops."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from capstan_library import Capstan
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from .checks import loss_of, onnx_runtime, require, require_outputs
from .loaded import Feeds, Loaded
from .recipe import Recipe
from .reference import exported

Conversion = Callable[[Path, Path, Feeds], None]

# Of the largest output. Rounding differs from op to op, and a quantized value may be a step off.
TOLERANCE = 0.03


def float16(source: Path, target: Path, _feeds: Feeds) -> None:
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def bfloat16(source: Path, target: Path, _feeds: Feeds) -> None:
    """Only the weights, since ONNX Runtime computes little in this type."""
    model = onnx.load(source)
    narrow = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    for stored in model.graph.initializer:
        if stored.data_type != onnx.TensorProto.FLOAT:
            continue
        name = stored.name
        stored.CopyFrom(onnx.numpy_helper.from_array(
            onnx.numpy_helper.to_array(stored).astype(narrow), name))
        for node in model.graph.node:
            node.input[:] = [f"wide {name}" if read == name else read for read in node.input]
        model.graph.node.insert(0, onnx.helper.make_node("Cast", [name], [f"wide {name}"],
                                                         to=onnx.TensorProto.FLOAT))
    onnx.save(model, target)


def dynamic_int8(source: Path, target: Path, _feeds: Feeds) -> None:
    quantization.quantize_dynamic(source, target, per_channel=True, reduce_range=True)


def qdq(source: Path, target: Path, feeds: Feeds) -> None:
    """The weights stay floats, as for quantization-aware training."""

    class Reader(quantization.CalibrationDataReader):
        # The second leaves the activations room to move.
        batches = [feeds, {name: 2 * x for name, x in feeds.items()}]

        def get_next(self) -> Any:
            return self.batches.pop() if self.batches else None

    options = {"AddQDQPairToWeight": True, "QuantizeBias": False}
    quantization.quantize_static(source, target, Reader(), per_channel=True, extra_options=options)


def fused(source: Path, target: Path, _feeds: Feeds) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(source, options)


CONVERSIONS: dict[str, list[Conversion]] = {
    "resnet-fused": [float16, qdq, fused],
    "mobilenet-script": [float16, bfloat16],
    "bert-script": [float16, bfloat16, dynamic_int8, fused],
    "llama-script": [bfloat16, dynamic_int8],
}


class ConvertedTrial:
    def __init__(self, lib: Capstan, recipe: Recipe, convert: Conversion, scratch: Path) -> None:
        self.lib, self.scratch = lib, scratch
        source, _ = exported(recipe)
        self.path = scratch / "converted.onnx"
        self.feeds = recipe.feeds(1)
        logging.disable(logging.WARNING)
        convert(source, self.path, self.feeds)
        self.original = Loaded(lib, source)
        self.model = Loaded(lib, self.path)

    def check_trainable_set(self) -> None:
        kept = {stored.name for stored in onnx.load(self.path).graph.initializer}
        differing = set(self.model.trainable()) ^ (set(self.original.trainable()) & kept)
        require(not differing, f"these are trainable in one model only: {sorted(differing)}")

    def check_outputs(self) -> None:
        forward = self.model.traced(self.feeds, [x.shape for x in self.feeds.values()])
        require_outputs("traced", self.model.run(self.feeds, forward),
                        onnx_runtime(self.path)(self.feeds), TOLERANCE)

    def check_training(self) -> None:
        """Each step is too small to change a bfloat16 near 1."""
        falls = []
        for model in (self.model, self.original):
            for name, variable in model.trainable().items():
                self.lib.checked("Capstan_VariableSetTrainable", variable,
                                 name in self.model.variables)
            before = loss_of(model.run(self.feeds))
            model.train(self.feeds, "Adam", 2e-4, steps=30)
            falls.append(before - loss_of(model.run(self.feeds)))
        require(abs(falls[0] / falls[1] - 1) < 0.2,
                f"the loss fell by {falls[0]:.4g}, and by {falls[1]:.4g} in float32")

    def check_saving(self) -> None:
        path = self.scratch / "tuned.onnx"
        self.lib.checked("Capstan_SaveModel", self.model.model, path)
        require_outputs("saved", self.model.run(self.feeds), onnx_runtime(path)(self.feeds),
                        TOLERANCE)

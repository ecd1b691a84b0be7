"""What a user does with a loaded model. The checks run in order, on the one model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from capstan_library import Capstan

from .loaded import Feeds, Forward, Loaded
from .parameters import Matching
from .recipe import Recipe
from .reference import cotangent, exported

# Of the largest magnitude in the expected tensor.
OUTPUT_TOLERANCE = 2e-4
GRADIENT_TOLERANCE = 2e-3


class Mismatch(Exception):
    pass


def require(condition: Any, message: str) -> None:
    if not condition:
        raise Mismatch(message)


def require_close(what: str, got: Any, want: Any, tolerance: float, floor: float) -> None:
    require(got.shape == want.shape, f"{what} has the shape {got.shape}, not {want.shape}")
    error = np.abs(got.astype(np.float64) - want).max(initial=0)
    scale = np.abs(want).max(initial=floor)
    require(error <= tolerance * scale, f"{what} is off by {error:.3g} in {scale:.3g}")


def require_outputs(what: str, got: list[Any], want: list[Any],
                    tolerance: float = OUTPUT_TOLERANCE) -> None:
    require([y.dtype for y in got] == [y.dtype for y in want], f"{what}: the dtypes differ")
    for i, (ours, theirs) in enumerate(zip(got, want)):
        require_close(f"{what}: output {i}", ours, theirs, tolerance, 1e-2)


def onnx_runtime(path: Path) -> Callable[[Feeds], list[Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return lambda feeds: list(session.run(None, feeds))


def loss_of(outputs: list[Any]) -> float:
    return sum(float(np.sum(y * cotangent(i, y.shape), dtype=np.float64))
               for i, y in enumerate(outputs) if y.dtype.kind == "f")


class Trial:
    def __init__(self, lib: Capstan, recipe: Recipe, scratch: Path) -> None:
        self.lib, self.recipe, self.scratch = lib, recipe, scratch
        self.path, self.reference = exported(recipe)
        self.file = onnx.load(self.path)
        self.peer = onnx_runtime(self.path)
        self.model = Loaded(lib, self.path)
        self.feeds = recipe.feeds(1)
        self.matching = Matching(self.reference, {name: lib.numpy(lib.read(variable)) for name,
                                                  variable in self.model.trainable().items()})

    def check_trainable_set(self) -> None:
        folded = set()
        if self.reference.foldable:
            folded = {name for node in self.file.graph.node if node.op_type == "Conv"
                      for name in node.input[1:]}
        extra = set(self.matching.strangers) - folded
        require(not extra, f"these are trainable, and no parameters: {sorted(extra)}")
        missing = set(self.matching.absent) - set(self.reference.foldable)
        missing &= set(self.reference.gradients)
        missing |= folded - set(self.model.trainable())
        require(not missing, f"these parameters are not trainable: {sorted(missing)}")
        for stored in self.file.graph.initializer:
            if stored.name in self.reference.parameters:
                require(stored.name in self.model.trainable(), f"{stored.name} lost its name")
        for node in self.file.graph.node:
            if node.op_type == "BatchNormalization":
                require(set(node.input[3:]) <= set(self.model.variables) - set(
                    self.model.trainable()), f"{node.input[3:]} are not kept as statistics")

    def check_outputs(self) -> None:
        for index, sizes in enumerate(self.recipe.sizes):
            feeds = self.recipe.feeds(index)
            require_outputs(str(sizes), self.model.run(feeds), self.peer(feeds))

    def require_gradients(self, forward: Forward) -> None:
        found = self.model.gradients(self.feeds, forward)
        found |= self.matching.gathered(found)
        # Some gradients, such as that of the keys' bias in attention, are rounding errors.
        floor = 1e-3 * max(np.abs(want).max() for want in self.reference.gradients.values())
        for name, want in self.reference.gradients.items():
            if name not in self.matching.absent:
                require(name in found, f"{name} gets no gradient")
                require_close(f"the gradient of {name}", found[name], want, GRADIENT_TOLERANCE,
                              floor)

    def check_gradients(self) -> None:
        self.require_gradients(self.model.serve)

    def check_trace_of_known_lengths(self) -> None:
        forward = self.model.traced(self.feeds, [x.shape for x in self.feeds.values()])
        require_outputs("traced", self.model.run(self.feeds, forward), self.peer(self.feeds))

    def check_trace_of_unknown_lengths(self) -> None:
        shapes = [[-1 if isinstance(length, str) else length for length in item.shape]
                  for item in self.recipe.inputs]
        forward = self.model.traced(self.feeds, shapes)
        for feeds in map(self.recipe.feeds, range(3)):
            require_outputs("traced", self.model.run(feeds, forward), self.peer(feeds))
        self.require_gradients(forward)

    def check_freezing(self) -> None:
        before = list(self.model.trainable())
        reached = set(self.model.gradients(self.feeds, self.model.call_layer))
        name = max((name for name in before if name in reached), key=len)
        self.lib.checked("Capstan_LayerSetTrainable", self.model.layer, name, 0)
        found = self.model.gradients(self.feeds, self.model.call_layer)
        self.lib.checked("Capstan_LayerSetTrainable", self.model.layer, None, 1)
        require(reached - set(found) == {name}, f"freezing {name} did not stop just that")
        require(list(self.model.trainable()) == before, "unfreezing changed the trainable set")

    def check_update_when_warm(self) -> None:
        """The loss falls by what the gradients foretell, which also tests the folded weights'."""
        for _ in range(4):
            before = self.model.run(self.feeds)
        found = self.model.gradients(self.feeds, self.model.call_layer)
        squares = sum(float(np.sum(found[name] ** 2.0)) for name in found if name not in self.feeds)
        rate = 2e-4 / squares ** 0.5
        self.model.train(self.feeds, "Sgd", rate)
        fall = loss_of(before) - loss_of(self.model.run(self.feeds))
        is_foretold = abs(fall / (rate * squares) - 1) < 0.1
        require(fall != 0 if self.recipe.stops_gradients else is_foretold,
                f"the loss fell by {fall:.4g}, not {rate * squares:.4g}")
        self.model.train(self.feeds, "Adam", 1e-2)

    def check_checkpoint(self) -> None:
        self.model.checkpoint("Save", self.scratch / "checkpoint")
        twin = Loaded(self.lib, self.path)
        twin.run(self.feeds)
        twin.checkpoint("Restore", self.scratch / "checkpoint")
        require_outputs("restored", twin.run(self.feeds), self.model.run(self.feeds))

    def check_saving(self) -> None:
        path = self.scratch / "tuned.onnx"
        self.lib.checked("Capstan_SaveModel", self.model.model, path)
        onnx.checker.check_model(path, full_check=True)
        saved = onnx.load(path)
        ours, theirs = ({entry.domain: entry.version for entry in model.opset_import}
                        for model in (saved, self.file))
        require(ours == theirs, "the opsets have changed")
        for field in ("ir_version", "producer_name", "metadata_props"):
            require(getattr(saved, field) == getattr(self.file, field), f"{field} has changed")
        for field in ("input", "output", "value_info", "node"):
            require(getattr(saved.graph, field) == getattr(self.file.graph, field),
                    f"the graph's {field} has changed")
        require(saved.graph.initializer != self.file.graph.initializer, "it has the old weights")
        require_outputs("saved", self.model.run(self.feeds), onnx_runtime(path)(self.feeds))

"""An ONNX file as Capstan has loaded it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_int, c_int64
from pathlib import Path
from typing import Any

from capstan_library import DTYPES, Capstan, Handle, Scope, Tape, array, new_context

from .reference import cotangent

Feeds = dict[str, Any]
Forward = Callable[[list[Handle]], list[Handle]]


class Loaded:
    def __init__(self, lib: Capstan, path: Path) -> None:
        self.lib = lib
        self.model = lib.checked("Capstan_LoadModel", path, None)
        self.layer = lib.checked("Capstan_ModelAsLayer", self.model)
        self.signature = lib.checked("Capstan_ModelGetSignature", self.model, "serving_default")
        self.variables = dict(zip(lib.names("Capstan_ModelVariableKeys", self.model),
                                  lib.items(lib.checked("Capstan_ModelVariables", self.model))))

    def trainable(self) -> dict[str, Handle]:
        return {name: variable for name, variable in self.variables.items()
                if self.lib.Capstan_VariableIsTrainable(variable)}

    def serve(self, inputs: list[Handle]) -> list[Handle]:
        return self.lib.run(self.signature, *inputs)

    def call_layer(self, inputs: list[Handle]) -> list[Handle]:
        return self.lib.items(self.lib.checked("Capstan_LayerCallAll", self.lib.frame(), self.layer,
                                               inputs, len(inputs), 1))

    def traced(self, feeds: Feeds, shapes: Sequence[Sequence[int]]) -> Forward:
        """The layer inside a function of the user's. It fails where a model could only run op by
        op."""
        lib = self.lib
        body = lib.callback(lambda _, inputs: self.call_layer(inputs))
        function = lib.checked("Capstan_NewFunction", body, "f", 0)
        dims = [length for shape in shapes for length in shape]
        lib.checked("Capstan_FunctionSetSignature", function,
                    array(c_int, [DTYPES[x.dtype.name].code for x in feeds.values()]),
                    array(c_int, [len(shape) for shape in shapes]), len(shapes),
                    array(c_int64, dims), len(dims))
        return lambda inputs: lib.items(
            lib.checked("Capstan_FunctionCall", lib.frame(), function, inputs, len(inputs)))

    def run(self, feeds: Feeds, forward: Forward | None = None) -> list[Any]:
        inputs = [self.lib.tensor(value) for value in feeds.values()]
        return [self.lib.numpy(output) for output in (forward or self.serve)(inputs)]

    @contextmanager
    def _gradients(self, feeds: Feeds, forward: Forward) -> Iterator[dict[str, Handle]]:
        """By name, for the inputs and for the variables that a tape watches by itself."""
        lib = self.lib
        inputs = {name: lib.tensor(value) for name, value in feeds.items()}
        floats = {name: x for name, x in inputs.items() if feeds[name].dtype.kind == "f"}
        sources = floats | self.variables
        with Scope(lib, new_context(lib)) as scope:
            tape = Tape(scope, watch_variables=True)
            for x in floats.values():
                tape.watch(x)
            targets, seeds = [], []
            for i, output in enumerate(forward(list(inputs.values()))):
                if (value := lib.numpy(output)).dtype.kind == "f":
                    targets.append(output)
                    seeds.append(lib.tensor(cotangent(i, value.shape), value.dtype))
            found = tape.gradients(targets, list(sources.values()), seeds)
            yield {name: item for name, item in zip(sources, found) if item}

    def gradients(self, feeds: Feeds, forward: Forward) -> dict[str, Any]:
        with self._gradients(feeds, forward) as found:
            return {name: self.lib.numpy(item) for name, item in found.items()}

    def train(self, feeds: Feeds, kind: str, learning_rate: float, steps: int = 1) -> None:
        lib = self.lib
        optimizer = lib.checked("Capstan_NewOptimizer", kind, f"learning_rate={learning_rate}")
        for _ in range(steps):
            with self._gradients(feeds, self.call_layer) as found:
                names = [name for name in found if name in self.variables]
                lib.checked("Capstan_OptimizerApply", lib.frame(), optimizer,
                            [self.variables[name] for name in names],
                            [found[name] for name in names], None, len(names))

    def checkpoint(self, action: str, prefix: Path) -> None:
        checkpoint = self.lib.checked("Capstan_NewCheckpoint")
        self.lib.checked("Capstan_CheckpointAddLayer", checkpoint, "model", self.layer)
        self.lib.checked("Capstan_Checkpoint" + action, checkpoint, prefix)

"""Runs a case symbolically, in a traced function or a graph, against the eager answers."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from ctypes import c_int, c_int64, c_void_p
from dataclasses import dataclass

from client.eager import Handle, Scope, Tape
from client.library import CALLBACK, UNKNOWN_STATUS, Failure, Library, Output, StatusError, array
from client.tensor import DTYPES, Json, Tensor

from .case import CaseRun

# How much of each input's shape the program is told. With "static", integers are constants too.
KNOWLEDGE = ("static", "rank", "nothing")
KINDS = ("forward", "gradient", "second")
MAX_RANK = 254


@dataclass(frozen=True)
class PendingCheck:
    label: str
    handle: Handle
    spec: Json | None
    null_as_zero: bool
    inferred: list[int] | None  # -1 for an unknown dimension; None for an unknown rank.


def declared_shape(tensor: Tensor, knowledge: str) -> list[int] | None:
    if knowledge == "nothing":
        return None
    return list(tensor.shape) if knowledge == "static" else [-1] * len(tensor.shape)


def is_constant(tensor: Tensor, knowledge: str) -> bool:
    return knowledge == "static" and tensor.dtype in ("int32", "int64")


class SymbolicRun(CaseRun, ABC):
    """Builds the whole case, gradients included, and only then runs it and compares."""

    def __init__(self, scope: Scope, case: Json, knowledge: str) -> None:
        super().__init__(scope, case, gradients=False)
        self._knowledge = knowledge
        self._inputs = {name: Tensor.from_json(spec) for name, spec in case["inputs"].items()}
        self._pending: list[PendingCheck] = []

    def run(self) -> None:
        results = self._build_and_run()
        for check, handle in zip(self._pending, results, strict=True):
            super()._check(check.label, handle, check.spec, check.null_as_zero)
            shape, inferred = self._static_shape(handle) or [], check.inferred
            if inferred is None:
                continue
            if len(inferred) != len(shape) or any(a not in (-1, b) for a, b in zip(inferred, shape)):
                raise Failure(f"{check.label}: inferred the shape {inferred}, but it is {shape}")

    @abstractmethod
    def _build_and_run(self) -> list[Handle]:
        """Calls `_build`, and returns the value of each pending check."""

    def _build(self, inputs: dict[str, Handle]) -> None:
        self._start_tapes()
        for name, handle in inputs.items():
            self._define(name, handle)
        for step in self._case["steps"]:
            self._step(step)
        self._check_results()

    def _check(
        self, label: str, handle: Handle | None, spec: Json | None, null_as_zero: bool = False
    ) -> None:
        if handle is None:
            super()._check(label, handle, spec, null_as_zero)
        else:
            inferred = self._static_shape(handle)
            self._pending.append(PendingCheck(label, handle, spec, null_as_zero, inferred))

    def _static_shape(self, handle: Handle) -> list[int] | None:
        dims = array(c_int64, [0] * MAX_RANK)
        rank = self._scope.lib.Capstan_TensorShape(handle, dims, MAX_RANK)
        return None if rank < 0 else list(dims[:rank])

    def _split_inputs(self) -> tuple[dict[str, Handle], dict[str, Tensor]]:
        """The constants, uploaded, and the inputs that are arguments."""
        constants = {
            name: self._scope.upload(tensor)
            for name, tensor in self._inputs.items()
            if is_constant(tensor, self._knowledge)
        }
        return constants, {k: v for k, v in self._inputs.items() if k not in constants}


class TracedRun(SymbolicRun):
    """The ops and the tapes run inside a traced function."""

    def _build_and_run(self) -> list[Handle]:
        scope, lib = self._scope, self._scope.lib
        constants, arguments = self._split_inputs()
        raised: list[Exception] = []

        def body(_payload: int, invocation: int, status: int) -> None:
            try:
                given = self._items(lib.Capstan_InvocationInputs(invocation))
                self._build(constants | dict(zip(arguments, given, strict=True)))
                results = array(c_void_p, [check.handle for check in self._pending])
                lib.Capstan_InvocationReturn(invocation, results, len(results))
            except Exception as error:  # It must not unwind through the library.
                raised.append(error)
                lib.TF_SetStatus(status, UNKNOWN_STATUS, b"the body raised")

        entry = CALLBACK(body)
        callback = lib.Capstan_NewCallback(entry, None, None)
        scope.callback(lib.Capstan_DeleteCallback, callback)
        function = lib.checked("Capstan_NewFunction", callback, b"case", False)
        scope.callback(lib.Capstan_DeleteFunction, function)
        self._set_signature(function, list(arguments.values()))
        values = array(c_void_p, [scope.upload(tensor) for tensor in arguments.values()])
        try:
            return self._items(lib.checked("Capstan_FunctionCall", None, function, values, len(values)))
        except StatusError as error:
            raise (raised[0] if raised else error) from None

    def _set_signature(self, function: int, arguments: list[Tensor]) -> None:
        shapes = [declared_shape(tensor, self._knowledge) for tensor in arguments]
        dims = [dim for shape in shapes for dim in shape or []]
        self._scope.lib.checked(
            "Capstan_FunctionSetSignature",
            function,
            array(c_int, [DTYPES[tensor.dtype].code for tensor in arguments]),
            array(c_int, [-1 if shape is None else len(shape) for shape in shapes]),
            len(arguments),
            array(c_int64, dims),
            len(dims),
        )

    def _items(self, tensors: int) -> list[Handle]:
        return [self._scope.own(item) for item in self._scope.lib.items(tensors)]


class GraphScope(Scope):
    """Adds each op to a TF_Graph, after the one before it. Handles are symbolic."""

    ATTR_SETTER = "TF_SetAttr"

    def __init__(self, lib: Library, context: int) -> None:
        super().__init__(lib, context)
        self.graph = lib.TF_NewGraph()
        self.callback(lib.TF_DeleteGraph, self.graph)
        self._nodes: list[int] = []

    def outputs_of(self, handles: Sequence[Handle]) -> "ctypes.Array[Output]":
        outputs = [self.lib.checked("Capstan_GraphOutput", self.graph, item) for item in handles]
        return (Output * len(outputs))(*outputs)

    def handle_of(self, output: Output) -> Handle:
        return self.own(self.lib.checked("Capstan_GraphTensor", self.graph, output))

    def execute(
        self, name: str, inputs: Sequence[Handle | list[Handle]], attrs: Json, count: int
    ) -> list[Handle]:
        lib = self.lib
        node_name = f"{name}_at_{len(self._nodes)}".encode()
        description = lib.TF_NewOperation(self.graph, name.encode(), node_name)
        for item in inputs:
            outputs = self.outputs_of(item if isinstance(item, list) else [item])
            lib.TF_AddInputList(description, outputs, len(outputs))
        for key, value in attrs.items():
            self._set_attr(description, key, value)
        if self._nodes and name != "Placeholder":
            lib.TF_AddControlInput(description, self._nodes[-1])
        self._nodes.append(lib.checked("TF_FinishOperation", description))
        return [self.handle_of(Output(self._nodes[-1], i)) for i in range(count)]

    def _set_shape_attr(self, op: int, key: str, dims: object, rank: int) -> None:
        self.lib.TF_SetAttrShape(op, key, dims, rank)

    def _set_shapes_attr(self, op: int, key: str, *shapes: object) -> None:
        self.lib.TF_SetAttrShapeList(op, key, *shapes)

    def run_session(self, feeds: dict[Handle, Tensor], fetches: list[Handle]) -> list[Handle]:
        lib = self.lib
        session = lib.checked("TF_NewSession", self.graph, None)
        self.callback(lib.checked, "TF_DeleteSession", session)
        values = array(c_void_p, [self.enter_context(self.temporary_tensor(v)) for v in feeds.values()])
        results = array(c_void_p, [None] * len(fetches))
        fed = (self.outputs_of(list(feeds)), values, len(feeds))
        fetched = (self.outputs_of(fetches), results, len(fetches))
        lib.checked("TF_SessionRun", session, None, *fed, *fetched, None, 0, None)
        for result in results:
            self.callback(lib.TF_DeleteTensor, result)
        return [self.own(lib.checked("TFE_NewTensorHandle", result)) for result in results]


class GraphGradients(Tape):
    """Stands in for a tape: a graph needs no recording."""

    def __init__(self, scope: GraphScope) -> None:
        self._graph = scope

    def watch(self, handle: Handle) -> None:
        pass

    def gradients(
        self, targets: list[Handle], sources: list[Handle], cotangents: list[Handle] | None
    ) -> list[Handle | None]:
        scope, lib = self._graph, self._graph.lib
        ys, xs = scope.outputs_of(targets), scope.outputs_of(sources)
        seeds = None if cotangents is None else scope.outputs_of(cotangents)
        results = (Output * len(sources))()
        with lib.status("Capstan_GraphGradients") as status:
            lib.Capstan_GraphGradients(
                scope.graph, None, ys, len(ys), xs, len(xs), seeds, status, results
            )
        return [scope.handle_of(result) if result.oper else None for result in results]


class GraphRun(SymbolicRun):
    """The ops are nodes of a TF_Graph, the graph API adds the gradients, and a session runs it."""

    def __init__(self, scope: GraphScope, case: Json, knowledge: str) -> None:
        super().__init__(scope, case, knowledge)
        self._graph = scope

    def _new_tape(self) -> Tape:
        return GraphGradients(self._graph)

    def _build_and_run(self) -> list[Handle]:
        inputs, arguments = self._split_inputs()
        for name, tensor in arguments.items():
            shape = declared_shape(tensor, self._knowledge)
            attrs = {"dtype": {"type": tensor.dtype}, "shape": {"shape": shape}}
            [inputs[name]] = self._graph.execute("Placeholder", [], attrs, 1)
        self._build(inputs)
        feeds = {inputs[name]: tensor for name, tensor in arguments.items()}
        return self._graph.run_session(feeds, [check.handle for check in self._pending])


def run_symbolic(lib: Library, context: int, case: Json, mode: str) -> None:
    """Runs the case once for each degree of knowledge. `mode` is "traced" or "graph"."""
    for knowledge in KNOWLEDGE:
        try:
            if mode == "graph":
                with GraphScope(lib, context) as graph:
                    GraphRun(graph, case, knowledge).run()
            else:
                with Scope(lib, context) as scope:
                    TracedRun(scope, case, knowledge).run()
        except Failure as error:
            raise Failure(f"knowing {knowledge}: {error}") from None

"""The shared client with NumPy arrays and traced functions, to write and read each file format.

Handles are never freed: the programs that use this are short.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from ctypes import c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "api"))

from client.eager import Handle, Scope, Tape, new_context  # noqa: E402
from client.library import (CALLBACK, UNKNOWN_STATUS, Library, Output, StatusError,  # noqa: E402
                            array, bytes_of)
from client.tensor import DTYPE_NAMES, DTYPES  # noqa: E402

Body = Callable[[Handle, list[Handle]], Sequence[Handle]]

NUMPY_DTYPES = [name for name, dtype in DTYPES.items() if dtype.layout and name != "bfloat16"]


class Capstan(Library):
    """Ops run under the thread's frame, which inside a callback is the callback's."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._callbacks: list[Any] = []
        self._context = new_context(self)

    def frame(self) -> Any:
        return self.Capstan_ThreadFrame()

    def tensor(self, values: Any, dtype: Any = None) -> Any:
        value: Any = np.asarray(values, dtype)
        shape = array(c_int64, value.shape), value.ndim
        if value.dtype.kind in "OU":
            texts = [text if isinstance(text, bytes) else text.encode() for text in value.flat]
            data, lengths = b"".join(texts), array(c_int64, [len(text) for text in texts])
            return self.checked("Capstan_NewStringTensor", self.frame(), *shape, data, len(data),
                                lengths, len(texts))
        return self.checked("Capstan_NewTensor", self.frame(), DTYPES[value.dtype.name].code,
                            *shape, value.tobytes(), value.nbytes)

    def numpy(self, tensor: Handle) -> Any:
        dims = array(c_int64, [0] * 8)
        shape = dims[:self.Capstan_TensorShape(tensor, dims, len(dims))]
        code = self.TFE_TensorHandleDataType(tensor)
        if DTYPE_NAMES[code] == "string":
            texts = [bytes_of(self.checked("Capstan_ReadString", tensor, i))
                     for i in range(int(np.prod(shape)))]
            return np.array(texts, object).reshape(shape)
        value = np.empty(shape, DTYPE_NAMES[code])
        self.checked("Capstan_ReadTensor", tensor, code, value.ctypes.data, value.nbytes)
        return value

    def names(self, function: str, owner: Any) -> list[str]:
        return [name.decode() for name in self.numpy(self.checked(function, owner))]

    def op(self, name: str, *inputs: Handle, dtype: int | None = None) -> Any:
        def set_attrs(op: int) -> None:
            if dtype is not None:
                self.TFE_OpSetAttrType(op, "dtype", dtype)

        return self.checked("TFE_FastPathExecute", self._context, None, name, None, list(inputs),
                            len(inputs), ctypes.CFUNCTYPE(None, c_void_p)(set_attrs))

    def variable(self, values: Any, name: str) -> Any:
        return self.checked("Capstan_NewVariable", self.tensor(values, np.float32), name, 1)

    def read(self, variable: Handle) -> Any:
        return self.op("ReadVariableOp", variable, dtype=self.Capstan_VariableDataType(variable))

    def callback(self, body: Body) -> Any:
        """`body` takes the invocation and its inputs."""

        def run(_payload: int, invocation: int, status: int) -> None:
            try:
                inputs = self.items(self.Capstan_InvocationInputs(invocation))
                results = list(body(invocation, inputs))
                self.Capstan_InvocationReturn(invocation, results, len(results))
            except StatusError as error:
                self.TF_SetStatus(status, UNKNOWN_STATUS, str(error))

        self._callbacks.append(CALLBACK(run))
        return self.Capstan_NewCallback(self._callbacks[-1], None, None)

    def function(self, body: Body, *shapes: Sequence[int], dtype: str = "float32") -> Any:
        """A traced function of inputs of one dtype."""
        function = self.checked("Capstan_NewFunction", self.callback(body), "f", 0)
        dims = [dim for shape in shapes for dim in shape]
        self.checked("Capstan_FunctionSetSignature", function,
                     array(c_int, [DTYPES[dtype].code] * len(shapes)),
                     array(c_int, [len(shape) for shape in shapes]), len(shapes),
                     array(c_int64, dims), len(dims))
        return function

    def run(self, function: Handle, *inputs: Handle) -> list[Handle]:
        """Call one of a model's functions."""
        return self.items(self.checked("Capstan_ModelFunctionCall", self.frame(), function, None,
                                       list(inputs), len(inputs)))

    def gradients(self, compute: Callable[[], Handle], sources: list[Handle]) -> list[Any]:
        with Scope(self, self._context) as scope:
            tape = Tape(scope, watch_variables=True)
            for source in sources:
                tape.watch(source)
            found = tape.gradients([compute()], sources, None)
            return [self.numpy(item) if item else None for item in found]

    def fetch_from_saved_model(self, path: Path, node: str, index: int,
                               feeds: Sequence[tuple[str, Handle]] = ()) -> Any:
        """One value of a SavedModel's graph, by way of a session."""
        graph = self.TF_NewGraph()
        session = self.checked("TF_LoadSessionFromSavedModel", self.TF_NewSessionOptions(), None,
                               path, array(ctypes.c_char_p, [b"serve"]), 1, graph, None)
        inputs = [Output(self.TF_GraphOperationByName(graph, name), 0) for name, _ in feeds]
        output = Output(self.TF_GraphOperationByName(graph, node), index)
        values = [self.checked("TFE_TensorHandleResolve", tensor) for _, tensor in feeds]
        value = c_void_p()
        self.checked("TF_SessionRun", session, None, array(Output, inputs), values, len(feeds),
                     ctypes.byref(output), ctypes.byref(value), 1, None, 0, None)
        return self.numpy(self.checked("TFE_NewTensorHandle", value))

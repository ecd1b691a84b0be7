"""Tensor handles, ops and tapes on top of the C ABI."""

from collections.abc import Sequence
from ctypes import addressof, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from .library import Failure, Library, StatusError, array
from .owner import Owner
from .tensor import DTYPES, Json, Tensor

Handle = int


def new_context(lib: Library) -> int:
    options = lib.TFE_NewContextOptions()
    try:
        return int(lib.checked("TFE_NewContext", options))
    finally:
        lib.TFE_DeleteContextOptions(options)


class Scope(Owner):
    """Owns the handles and tapes of one case."""

    ATTR_SETTER = "TFE_OpSetAttr"

    def __init__(self, lib: Library, context: int) -> None:
        super().__init__(lib)
        self._context = context

    def upload(self, tensor: Tensor) -> Handle:
        with self.temporary_tensor(tensor) as native:
            return self.own(self.lib.checked("TFE_NewTensorHandle", native))

    def download(self, handle: Handle) -> Tensor:
        return self.take_tensor(self.lib.checked("TFE_TensorHandleResolve", handle))

    def execute(
        self, name: str, inputs: Sequence[Handle | list[Handle]], attrs: Json, count: int
    ) -> list[Handle]:
        """Runs an op that has `count` outputs."""
        try:
            op = self.lib.checked("TFE_NewOp", self._context, name)
        except StatusError as error:  # an unknown op must not pass for a rejected input
            raise Failure(f"{name}: {error}") from None
        outputs, returned = array(c_void_p, [None] * max(count, 1)), array(c_int, [count])
        try:
            for key, value in attrs.items():
                self._set_attr(op, key, value)
            for item in inputs:
                if isinstance(item, list):
                    self.lib.checked("TFE_OpAddInputList", op, item, len(item))
                else:
                    self.lib.checked("TFE_OpAddInput", op, item)
            self.lib.checked("TFE_Execute", op, outputs, returned)
        except StatusError as error:
            raise StatusError(f"{name}: {error.call}", error.code, error.message) from None
        finally:
            self.lib.TFE_DeleteOp(op)
        if returned[0] != count:
            raise Failure(f"{name}: got {returned[0]} outputs, want {count}")
        return [self.own(handle) for handle in outputs[:count]]

    def _set_attr(self, op: int, key: str, value: Any) -> None:
        def put(kind: str, *arguments: Any) -> None:
            getattr(self.lib, self.ATTR_SETTER + kind)(op, key, *arguments)

        match value:
            case bool():
                put("Bool", value)
            case int():
                put("Int", value)
            case float():
                put("Float", value)
            case str():
                put("String", value.encode(), len(value.encode()))
            case list():
                put("IntList", array(c_int64, value), len(value))
            case {"floats": numbers}:
                put("FloatList", array(c_float, numbers), len(numbers))
            case {"strings": texts}:
                encoded = [text.encode() for text in texts]
                lengths = array(c_size_t, [len(text) for text in encoded])
                put("StringList", array(c_char_p, encoded), lengths, len(texts))
            case {"type": name}:
                put("Type", DTYPES[name].code)
            case {"types": names}:
                put("TypeList", array(c_int, [DTYPES[name].code for name in names]), len(names))
            case {"shape": None}:
                self._set_shape_attr(op, key, None, -1)
            case {"shape": dims}:
                self._set_shape_attr(op, key, array(c_int64, dims), len(dims))
            case {"shapes": shapes}:
                rows = [array(c_int64, dims or []) for dims in shapes]
                ranks = [-1 if dims is None else len(dims) for dims in shapes]
                self._set_shapes_attr(op, key, array(c_void_p, [addressof(row) for row in rows]),
                                      array(c_int, ranks), len(rows))
            case {"tensor": spec}:
                with self.temporary_tensor(Tensor.from_json(spec)) as native:
                    self.lib.checked(self.ATTR_SETTER + "Tensor", op, key, native)
            case _:
                raise Failure(f"malformed attr {key}")

    def _set_shape_attr(self, op: int, key: str, dims: object, rank: int) -> None:
        self.lib.checked("TFE_OpSetAttrShape", op, key, dims, rank)

    def _set_shapes_attr(self, op: int, key: str, *shapes: object) -> None:
        self.lib.checked("TFE_OpSetAttrShapeList", op, key, *shapes)


class Tape:
    """A non-persistent tape that records from its creation until `gradients`."""

    def __init__(self, scope: Scope, watch_variables: bool = False) -> None:
        self._scope = scope
        self._tape = scope.own(scope.lib.TFE_TapeSetNew(False, watch_variables), "TFE_DeleteTape")
        self._recording = True
        scope.callback(self.stop)

    def watch(self, handle: Handle) -> None:
        self._scope.lib.TFE_TapeWatch(self._tape, handle)

    def gradients(
        self, targets: list[Handle], sources: list[Handle], cotangents: list[Handle] | None
    ) -> list[Handle | None]:
        self.stop()
        results = array(c_void_p, [None] * len(sources))
        self._scope.lib.checked("TFE_TapeGradients", self._tape, targets, len(targets), sources,
                                len(sources), cotangents, results)
        return [self._scope.own(handle) if handle else None for handle in results]

    def stop(self) -> None:
        if self._recording:
            self._recording = False
            self._scope.lib.TFE_TapeSetRemove(self._tape)

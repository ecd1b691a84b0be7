"""Native objects that are freed together, and tensors in and out of the library."""

import ctypes
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_int64

from .library import Failure, Library, Pointer, array
from .tensor import DTYPE_NAMES, DTYPES, Tensor, byte_size

TSTRING_SIZE = 24  # sizeof(TF_TString)


class Owner(ExitStack):
    """Leaving its `with` block frees what it owns, newest first."""

    def __init__(self, lib: Library) -> None:
        super().__init__()
        self.lib = lib

    def own(self, pointer: Pointer | None, deleter: str = "TFE_DeleteTensorHandle") -> Pointer:
        if not pointer:
            raise Failure(f"got NULL instead of an object for {deleter} to free")
        self.callback(getattr(self.lib, deleter), pointer)
        return pointer

    @contextmanager
    def temporary_tensor(self, tensor: Tensor) -> Iterator[Pointer]:
        """A TF_Tensor copy, whose strings are left for TF_DeleteTensor to free."""
        lib, is_string = self.lib, tensor.dtype == "string"
        data = bytes(TSTRING_SIZE * len(tensor.values)) if is_string else tensor.to_bytes()
        dims = array(c_int64, tensor.shape)
        native = lib.TF_AllocateTensor(DTYPES[tensor.dtype].code, dims, len(dims), len(data))
        if not native:
            raise Failure("TF_AllocateTensor returned NULL")
        try:
            if is_string:
                for cell, text in zip(self._cells(native, tensor.shape), tensor.values):
                    lib.TF_StringInit(cell)
                    lib.TF_StringCopy(cell, text, len(text))
            elif data:
                ctypes.memmove(lib.TF_TensorData(native), data, len(data))
            yield native
        finally:
            lib.TF_DeleteTensor(native)

    def new_tensor(self, tensor: Tensor) -> Pointer:
        """An owned TF_Tensor copy, whose strings are freed one by one, as TensorFlow needs."""
        native = self.enter_context(self.temporary_tensor(tensor))
        if tensor.dtype == "string":
            for cell in self._cells(native, tensor.shape):
                self.own(cell, "TF_StringDealloc")
        return native

    def take_tensor(self, native: Pointer | None) -> Tensor:
        """Copies out a TF_Tensor that the library returned, and deletes it."""
        if not native:
            raise Failure("got NULL instead of a TF_Tensor")
        try:
            return self._read(native)
        finally:
            self.lib.TF_DeleteTensor(native)

    def _cells(self, native: Pointer, shape: tuple[int, ...]) -> list[Pointer]:
        start = self.lib.TF_TensorData(native)
        return [start + i * TSTRING_SIZE for i in range(math.prod(shape))]

    def _read(self, native: Pointer) -> Tensor:
        lib = self.lib
        code = lib.TF_TensorType(native)
        dtype = DTYPE_NAMES.get(code, f"dtype {code}")
        shape = tuple(lib.TF_Dim(native, i) for i in range(lib.TF_NumDims(native)))
        if dtype == "string":
            texts = [ctypes.string_at(lib.TF_StringGetDataPointer(cell), lib.TF_StringGetSize(cell))
                     for cell in self._cells(native, shape)]
            return Tensor(dtype, shape, texts)
        if dtype not in DTYPES or not DTYPES[dtype].layout or min(shape, default=0) < 0:
            raise Failure(f"unexpected {dtype}{list(shape)} tensor")
        size = lib.TF_TensorByteSize(native)
        if size != byte_size(dtype, shape):
            raise Failure(f"{dtype}{list(shape)} tensor holds {size} bytes")
        data = ctypes.string_at(lib.TF_TensorData(native), size) if size else b""
        return Tensor.from_bytes(dtype, shape, data)

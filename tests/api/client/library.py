"""A loaded library, whose functions take their prototypes from the public headers.

Symbols are looked up on use, so this also loads TensorFlow's own library, or a partial one.
"""

import ctypes
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import headers

Pointer = int

CALLBACK = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)
UNKNOWN_STATUS = 2


class Failure(Exception):
    """The library did not do what a test expects."""


class StatusError(Failure):
    """A call reported a status that is not OK: the only failure that a test may ask for."""

    def __init__(self, call: str, code: int, message: str) -> None:
        super().__init__(f"{call} status {code}: {message}")
        self.call, self.code, self.message = call, code, message


class Output(ctypes.Structure):
    """TF_Output and TF_Input."""
    _fields_ = [("oper", c_void_p), ("index", c_int)]


class LargeStruct(ctypes.Structure):
    """Room for any struct that is returned in memory."""
    _fields_ = [("words", c_int64 * 16)]


FUNCTIONS = {function.name: function for function in headers.functions()}
ENUMS = headers.enums()
VALUES: dict[str, Any] = {
    "void": None, "bool": ctypes.c_bool, "char": ctypes.c_char, "unsigned char": ctypes.c_ubyte,
    "int": c_int, "int64_t": c_int64, "uint64_t": ctypes.c_uint64, "size_t": c_size_t,
    "float": ctypes.c_float, "double": ctypes.c_double, "Capstan_Result": c_size_t,
    "TF_Output": Output, "TF_Input": Output, "TF_Buffer": LargeStruct,
    "TF_AttrMetadata": LargeStruct, "TF_WhileParams": LargeStruct, **dict.fromkeys(ENUMS, c_int),
}


def plain(type_name: str) -> str:
    return type_name.replace("const ", "").replace(" const", "")


def ctype(type_name: str) -> Any:
    return c_void_p if "*" in type_name or type_name.endswith("Fn") else VALUES[plain(type_name)]


def array(element: Any, values: Sequence[Any]) -> Any:
    return (element * len(values))(*values)


def bytes_of(buffer: Pointer) -> bytes:
    """The contents of a TF_Buffer."""
    data, length = (c_size_t * 2).from_address(buffer)
    return ctypes.string_at(data, length)


class _Text:
    """A `const char*`, which may be given as a string or a path."""

    @staticmethod
    def from_param(value: Any) -> Any:
        is_text = isinstance(value, (str, Path))
        return ctypes.c_char_p.from_param(os.fsencode(value) if is_text else value)


class _Pointers:
    """An array of pointers, which may be given as a list."""

    @staticmethod
    def from_param(value: Any) -> Any:
        return array(c_void_p, value) if isinstance(value, list) else c_void_p.from_param(value)


def _parameter(type_name: str) -> Any:
    if type_name == "const char*":
        return _Text
    return _Pointers if plain(type_name).endswith("**") else ctype(type_name)


class Library:
    """Has each C function as an attribute. A pointer is a number, or None for NULL."""

    def __init__(self, path: str | Path) -> None:
        self._library = ctypes.CDLL(os.path.abspath(path))

    def __getattr__(self, symbol: str) -> Any:
        if symbol not in FUNCTIONS:
            raise AttributeError(f"no header declares {symbol}")
        try:
            function = self._library[symbol]
        except AttributeError:
            raise Failure(f"the library does not export {symbol}") from None
        function.restype = ctype(FUNCTIONS[symbol].result)
        function.argtypes = [_parameter(each.type) for each in FUNCTIONS[symbol].parameters]
        setattr(self, symbol, function)
        return function

    def checked(self, symbol: str, *arguments: Any) -> Any:
        """Calls a function that ends in a TF_Status parameter, or returns a Capstan_Result."""
        if FUNCTIONS[symbol].result == "Capstan_Result":
            result = getattr(self, symbol)(*arguments)
            if result % 2:
                self._take_status(symbol, result - 1)
            return result
        with self.status(symbol) as status:
            return getattr(self, symbol)(*arguments, status)

    @contextmanager
    def status(self, symbol: str) -> Iterator[Pointer]:
        """A TF_Status for one call of `symbol`, which raises if the call sets it."""
        status = self.TF_NewStatus()
        try:
            yield status
        finally:
            self._take_status(symbol, status)

    def items(self, tensors: Pointer) -> list[Pointer]:
        """Takes the handles out of a Capstan_TensorList, and deletes it."""
        items = array(c_void_p, [None] * self.Capstan_TensorListSize(tensors))
        self.Capstan_TensorListGet(tensors, items, len(items))
        self.Capstan_DeleteTensorList(tensors)
        return list(items)

    def _take_status(self, symbol: str, status: Pointer) -> None:
        code = self.TF_GetCode(status)
        message = ctypes.string_at(self.TF_Message(status)) if code else b""
        self.TF_DeleteStatus(status)
        if code:
            raise StatusError(symbol, code, message.decode(errors="replace"))

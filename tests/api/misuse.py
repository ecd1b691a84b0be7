"""Calls every function in the C headers with bad arguments, one at a time and then all NULL."""

import ctypes
import math
import os
import re
import resource
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_void_p
from typing import Any

import fixtures
import headers
from client.library import CALLBACK, ENUMS, VALUES, Library, Output, ctype, plain
from fixtures import MAKERS, Fixtures, array
from headers import Function, Parameter

Make = Callable[[Fixtures], Any]

# The length of the caller's own array, which a function has to believe unless it is negative.
COUNT = re.compile(r"num_\w+|max_\w+|n(inputs|outputs|targets|control_outputs|x|y)|\w+_(len|size)")
MAY_BE_NEGATIVE = {"num_dims"}  # An unknown rank.
MAY_BE_NULL = {"frame", "opts"}
TEXTS = {"op_type": b"Identity", "op_name": b"Identity", "op_or_function_name": b"Identity",
         "attr_name": b"dtype", "arguments": b"", "activation": b"relu", "initializer": b"ones"}
# One for each function with a kind.
KINDS = [b"Flatten", b"Huber", b"Auc", b"Adam", b"Constant", b"norm"]
NUMBERS: dict[str, list[Any]] = {
    "int": [0, -1, -2, -2**31], "int64_t": [0, -1, -2**63, 2**63 - 1], "size_t": [0, 2**64 - 1],
    "float": [math.nan], "double": [-1, math.nan, math.inf], "unsigned char": [0, 255],
    **{name: [-1, 0, 99] for name in ENUMS}, "TF_DataType": [-1, 0, 7, 11, 20, 21, 101, 2**20],
}
TENSORS: list[tuple[str, Make]] = [
    ("a string", lambda f: f.handle(fixtures.STRING, 1)),
    ("an integer", lambda f: f.handle(fixtures.INT32)),
    ("vast and empty", lambda f: f.handle(fixtures.FLOAT, 0, 2**40)),
    ("a variable", lambda f: f.c.Capstan_NewVariable(f.handle(fixtures.FLOAT), None, 1, None)),
    ("symbolic", lambda f: f.c.Capstan_GraphTensor(f["TF_Graph"], f.output(), None)),
]
OUTPUTS: list[tuple[str, Make]] = [
    ("of no node", lambda f: Output(None, 0)),
    ("number -2", lambda f: Output(f["TF_Operation"], -2)),
    ("number 99", lambda f: Output(f["TF_Operation"], 99)),
    ("of another graph", lambda f: Fixtures(f.c).output()),
]
KEPT: list[Any] = []  # Memory that the library may still point at.


def constant(value: Any) -> Make:
    return lambda f: value


def array_of(kind: str, make: Make) -> Make:
    element = c_char_p if kind == "char*" else ctype(kind)
    if kind == "TFE_TensorHandle*":  # A function may delete each one.
        return lambda f: (element * 4)(*(make(f) for _ in range(4)))
    return lambda f: array(element, make(f))


def address_of(make: Make) -> Make:
    def address(f: Fixtures) -> Any:
        KEPT.append(make(f))
        return ctypes.cast(KEPT[-1], c_void_p)
    return address


def choices(kind: str, name: str, count: int) -> list[tuple[str, Make]]:
    """A valid value of the type, and then the bad ones."""
    null = [("NULL", constant(None))]
    if kind in ("TF_Output", "TF_Input"):
        return [("", Fixtures.output), *OUTPUTS]
    if kind in VALUES:
        is_count = COUNT.fullmatch(name) is not None
        valid = count if is_count else 0 if name.endswith("index") else 4 if kind == "size_t" else 1
        more = [2**31 - 1] if kind == "int" and not is_count else []
        return [(str(value), constant(value)) for value in [valid, *NUMBERS[kind], *more]]
    if kind.endswith(("Fn", ")")):
        return [("", constant(Fixtures.IGNORE)), *null]
    if kind == "char*" and name != "output":
        texts = [TEXTS.get(name, b"x"), b"", b"\xff{}%s" * 100, *KINDS * (name == "kind")]
        return [(repr(text[:9]), constant(text)) for text in texts] + null
    if kind in ("char*", "void*"):
        return [("", lambda f: array(ctypes.c_int64, 0)), *null]
    target = kind[:-1]
    if target == "TFE_TensorHandle":
        return [("", lambda f: f.handle(fixtures.FLOAT, 1, 1)), *null, *TENSORS]
    if target in MAKERS or target == "Capstan_Invocation":
        return [("", lambda f: f[target]), *null]
    if target not in VALUES and "*" not in target:
        raise LookupError(f"fixtures.py cannot make a {target}")
    items = choices(target, "", count)
    if name in ("dims", "new_dims") and target == "int64_t":
        items += [(str(dim), constant(dim)) for dim in (2**32, 2**62)]
    elif target == "int":  # These are lengths too.
        items = items[:-1]
    if target.endswith("*") and target != "char*":
        items = [(label, address_of(make)) for label, make in items]
    return [(f"all {label}", array_of(target, make)) for label, make in items] + null


def calls(function: Function) -> Iterator[tuple[str, list[Make], bool]]:
    """Each call's description and arguments, and whether it must be refused."""
    def is_pointer(parameter: Parameter) -> bool:
        return ctype(parameter.type) is c_void_p and parameter.type != "TF_Status*"

    for count in (1, 2) if any(COUNT.fullmatch(p.name) for p in function.parameters) else (1,):
        options = [choices(plain(kind), name, count) for kind, name in function.parameters]
        valid = [items[0][1] for items in options]
        yield "valid arguments", valid, False
        for i, (kind, name) in enumerate(function.parameters):
            for label, make in options[i][1:]:
                negative = (kind == "int" and label == "-2" and COUNT.fullmatch(name) is not None
                            and name not in MAY_BE_NEGATIVE)
                arguments = [*valid[:i], make, *valid[i + 1:]]
                yield f"{name} {label} (counts are {count})", arguments, negative
        nulls = [constant(None) if is_pointer(parameter) else make
                 for parameter, make in zip(function.parameters, valid)]
        needed = [p for p in function.parameters if is_pointer(p) and p.name not in MAY_BE_NULL]
        yield "every pointer NULL", nulls, bool(needed) and "Delete" not in function.name


def code_of(c: Library, function: Function, makes: list[Make]) -> int | None:
    """Makes the call inside a callback, so that it has an invocation. None if it has no status."""
    f = Fixtures(c)
    codes: list[int | None] = []

    def body(payload: Any, invocation: Any, status: Any) -> None:
        f.provide("Capstan_Invocation", invocation)
        arguments = [make(f) for make in makes]
        KEPT.append(arguments)
        result = getattr(c, function.name)(*arguments)
        if function.result == "Capstan_Result":
            codes.append(c.TF_GetCode(result - 1) if result % 2 else 0)
        else:
            given = [value for value, parameter in zip(arguments, function.parameters)
                     if parameter.type == "TF_Status*" and parameter.name.endswith("status")]
            has_status = given and given[0] and function.name != "TF_DeleteStatus"
            codes.append(c.TF_GetCode(given[0]) if has_status else None)

    callback = CALLBACK(body)
    branch = c.Capstan_NewCallback(callback, None, None)
    c.Capstan_Cond(None, f.handle(fixtures.BOOL), branch, branch, None)
    return codes[0]


def problems_of(c: Library, function: Function) -> list[str]:
    """Runs the calls in a child, which writes each one down before it makes it."""
    with tempfile.TemporaryFile("w+", buffering=1) as log:
        if (child := os.fork()) == 0:
            try:
                signal.alarm(60)
                for label, makes, must_fail in calls(function):
                    print(f"dies of {label}", file=log)
                    code = code_of(c, function, makes)
                    if code in (2, 13) or (must_fail and code == 0):
                        print(f"gives code {code} for {label}", file=log)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        died = os.waitpid(child, 0)[1] != 0
        log.seek(0)
        lines = log.read().splitlines() or ["cannot be called"]
    return [line for line in lines if line.startswith("gives")] + lines[-1:] * died


def main() -> None:
    c = Library(sys.argv[1])
    if "asan" not in os.environ.get("LD_PRELOAD", ""):  # A sanitizer reserves terabytes.
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    functions = headers.functions()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        empty = [name for name in MAKERS if not Fixtures(c)[name]]
        problems = [f"the {name} fixture is NULL" for name in empty if name not in fixtures.UNMADE]
        problems += [f"{function.name} {problem}"
                     for function in functions for problem in problems_of(c, function)]
    total = sum(1 for function in functions for _ in calls(function))
    print(*problems, f"{total} calls of {len(functions)} functions", sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()

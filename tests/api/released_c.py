"""Usage: released_c.py LIBRARY

Checks that the library keeps TensorFlow's C ABI, and the C functions and ops that the released docs
and samples show. A line leaves released/c.txt or ops.txt only with an upgrade step in CHANGELOG.md.
"""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import headers

HERE = Path(__file__).resolve().parent
# The bindings' own entry points, which are no part of the C API.
STUB_PREFIXES = ("CSharp_CapstanfInterop_", "Java_capstan_interop_")


def lines(name: str) -> set[str]:
    return set((HERE / name).read_text().splitlines())


def exported_symbols(library: str) -> set[str]:
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    symbols = (line.split()[-1] for line in listing.splitlines())
    return {name.removesuffix("@@VERS_1.0") for name in symbols
            if not name.startswith(STUB_PREFIXES)} - {"VERS_1.0"}


def op_names(library: str) -> set[str]:
    table = ctypes.CDLL(library).Capstan_OpTable
    table.restype = ctypes.POINTER(ctypes.c_void_p * 2)
    return {op["name"] for op in json.loads(ctypes.string_at(*table(None).contents))}


def main(library: str) -> None:
    exported, ops = exported_symbols(library), op_names(library)
    declared = {function.name for function in headers.functions()}
    declarations = {*map(str, headers.functions()), *headers.types()}
    problems = {
        "exported, but not declared": exported - declared,
        "declared, but not exported as VERS_1.0": declared - exported,
        "called by libtensorflow's clients, but missing": lines("client_symbols.txt") - exported,
        "run by libtensorflow's clients, but missing": lines("client_ops.txt") - ops,
        "TensorFlow's ABI, but removed or changed":
            lines("released/tensorflow_abi.txt") - declarations,
        "documented, but removed or changed": lines("released/c.txt") - declarations,
        "documented ops, but removed": lines("released/ops.txt") - ops,
    }
    report = ["\n  ".join([f"These are {problem}:", *sorted(names)])
              for problem, names in problems.items() if names]
    if report:
        sys.exit("\n".join(report))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Writes one small file of each format with Capstan.

    python sample_files.py LIBRARY.so DIRECTORY

tests/data holds the first release's output. Later releases must read it, so never rewrite it.
"""

import sys
from pathlib import Path

import numpy as np
from capstan_library import Capstan, Handle


def write_checkpoint(lib: Capstan, prefix: Path) -> None:
    values = [lib.variable([[1, 2, 3], [4, 5, 6]], "kernel"), lib.tensor(["", "模型"])]
    lib.checked("Capstan_SaveCheckpoint", prefix, lib.tensor(["dense/kernel", "words"]), values, 2)


def write_logs(lib: Capstan, directory: Path) -> None:
    writer = lib.checked("Capstan_NewSummaryWriter", directory)
    for step, loss in enumerate([4.0, 2.0, 1.0]):
        lib.checked("Capstan_WriteScalar", None, writer, "loss", lib.tensor(loss), lib.tensor(step),
                    "The *loss*.")
    lib.checked("Capstan_SummaryWriterSetStep", writer, lib.tensor(3))
    lib.checked("Capstan_WriteHistogram", None, writer, "weights", lib.tensor(np.arange(9.0)), None,
                4, None)
    lib.checked("Capstan_WriteText", None, writer, "note", lib.tensor("größe"), None, None)
    lib.checked("Capstan_SummaryWriterClose", writer)


def write_model(lib: Capstan, directory: Path) -> None:
    """f(x) is w·w·x, by a loop, if x is positive, and otherwise w·x. w is 2."""
    w = lib.variable(2, "w")

    def twice(x: Handle) -> list[Handle]:
        more = lib.callback(lambda _, v: [lib.op("Less", v[0], lib.tensor(2))])
        step = lib.callback(
            lambda _, v: [lib.op("AddV2", v[0], lib.tensor(1)), lib.op("Mul", v[1], lib.read(w))])
        results = lib.checked("Capstan_While", lib.frame(), more, step, [lib.tensor(0), x], 2)
        return lib.items(results)[1:]

    def f(_invocation: Handle, inputs: list[Handle]) -> list[Handle]:
        [x] = inputs
        lib.checked("Capstan_WriteHistogram", lib.frame(), None, "x", x, None, 3, None)
        return lib.items(lib.checked(
            "Capstan_Cond", lib.frame(), lib.op("Greater", x, lib.tensor(0, np.float32)),
            lib.callback(lambda *_: twice(x)),
            lib.callback(lambda *_: [lib.op("Mul", lib.read(w), x)])))

    model = lib.checked("Capstan_NewModel")
    lib.checked("Capstan_ModelAddVariable", model, "layer/w", w)
    lib.checked("Capstan_ModelAddFunction", model, "f", lib.function(f, []), lib.tensor(["x"]),
                None)
    lib.checked("Capstan_SaveModel", model, directory)


if __name__ == "__main__":
    library, root = Capstan(sys.argv[1]), Path(sys.argv[2])
    write_checkpoint(library, root / "checkpoint" / "model")
    write_logs(library, root / "logs")
    write_model(library, root / "saved_model")

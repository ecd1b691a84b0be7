"""Starts the benchmark programs, and gathers the figures that they print."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from outclassed import Outclassed
from tables import Results

HERE = Path(__file__).resolve().parent
WITHOUT_AVX512 = {
    "CAPSTAN_DISABLE_AVX512": "1", "ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2", "XLA_FLAGS": "--xla_cpu_max_isa=AVX2"}
# ONNX Runtime has no setting for it, and MKL heeds its own only on Intel's processors.
ASK_THE_PROCESSOR = ("ONNX Runtime", "PyTorch", "libtorch")


class Places(NamedTuple):
    build: Path
    peers: Path
    models: Path
    torchsharp: bool

    def script(self, environment: str, name: str) -> list[str]:
        return [str(self.peers / environment / "bin/python"), str(HERE / "peers/python" / name)]


class Program(NamedTuple):
    label: str
    command: list[str]
    rows: list[str]
    one_row_a_process: bool = False
    takes_rows: bool = True  # As arguments. If not, the command is that of its one row.
    dispensable: bool = False  # A peer that is there only in case it is the fastest.


class Runner:
    def __init__(self, threads: int, avx2: bool, build: Path) -> None:
        self.threads = threads
        self.environment = {**os.environ, "OMP_NUM_THREADS": str(threads),
                            "TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONDONTWRITEBYTECODE": "1",
                            **(WITHOUT_AVX512 if avx2 else {})}
        preload = {"LD_PRELOAD": str(build / "peers/libhide_avx512.so")}
        hides = avx2 and Path(preload["LD_PRELOAD"]).exists() and subprocess.run(
            ["true"], env={**os.environ, **preload}, check=False).returncode == 0
        self.preload = preload if hides else {}

    def measure(self, program: Program, rows: list[str]) -> Iterator[tuple[str, float]]:
        preload = self.preload if program.label.startswith(ASK_THE_PROCESSOR) else {}
        command = [*program.command, "--threads", str(self.threads),
                   *(rows if program.takes_rows else [])]
        start = time.perf_counter()
        done = subprocess.run(command, env={**self.environment, **preload}, capture_output=True,
                              text=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            sys.exit(f"{program.label} failed on {' '.join(rows)}:\n{done.stderr}")
        if rows == ["startup"]:
            yield "startup", seconds * 1e9
        for line in done.stdout.splitlines():
            name, value = line.split("\t")
            yield name, float(value)

    def measure_all(self, everyone: list[Program], rounds: int, outclassed: Outclassed) -> Results:
        results: Results = defaultdict(dict)
        for number in range(1, rounds + 1):
            for program in everyone:
                rows = [row for row in program.rows if not outclassed.has(program.label, row)]
                for batch in batches_of(program, rows):
                    print(f"Round {number}, {program.label}: {' '.join(batch)}", file=sys.stderr)
                    for name, value in self.measure(program, batch):
                        best = results[name].get(program.label, value)
                        results[name][program.label] = min(value, best)
            outclassed.review(results, [(program.label, row) for program in everyone
                                        if program.dispensable for row in program.rows])
        return results


def batches_of(program: Program, rows: list[str]) -> list[list[str]]:
    if rows == ["startup"]:
        return [rows] * 5  # The first may have to read the libraries from the disk.
    if program.one_row_a_process:
        return [[row] for row in rows]
    return [rows] if rows else []

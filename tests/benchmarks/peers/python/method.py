"""The peers' side of the method of native/measure.h, and model_bench.cc's inputs."""

import argparse
import math
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Step = Callable[[], object]
ENOUGH_SECONDS = 0.7


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("rows", nargs="+")
    return parser


def floats(shape: tuple[int, ...]) -> Any:
    index = np.arange(math.prod(shape), dtype=np.int64)
    return ((index * index % 65521 - 32768) / 32768).astype(np.float32).reshape(shape)


def labels(shape: tuple[int, ...]) -> Any:
    return (np.arange(math.prod(shape), dtype=np.int64) % 3).reshape(shape)


def seconds(step: Step, calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        step()
    return time.perf_counter() - start


def nanoseconds(step: Step, enough_seconds: float = math.inf) -> float:
    """The step must have been called once."""
    calls = 1
    while seconds(step, calls) < 0.02:
        calls *= 2
    batches: list[float] = []
    while len(batches) < 11 and (len(batches) < 3 or sum(batches) < enough_seconds):
        batches.append(seconds(step, calls))
    return statistics.median_low(batches) / calls * 1e9


def report(name: str, value: float) -> None:
    print(f"{name}\t{value:.1f}", flush=True)


def write(results: list[Any], path: Path) -> None:
    path.write_bytes(b"".join(np.asarray(result, np.float32).tobytes() for result in results))


def bytes_outside_libraries(field: str) -> int:
    """VmRSS or VmHWM, less the pages of shared libraries, which are read in as they are run."""
    status = Path("/proc/self/status").read_text().split()
    kibibytes = int(status[status.index(f"{field}:") + 1])
    in_library = False
    with open("/proc/self/smaps", encoding="utf-8") as mappings:
        for line in mappings:
            first, second, *_ = *line.split(), ""
            if not first.endswith(":"):
                in_library = ".so" in line
            elif first == "Rss:" and in_library:
                kibibytes -= int(second)
    return kibibytes * 1024


def measure(name: str, load: Callable[[], Step]) -> Step:
    """Reports the time to the first result, the time of later ones, and the memory of it all."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = bytes_outside_libraries("VmRSS")
    start = time.perf_counter()
    step = load()
    step()
    report(f"{name}.first", (time.perf_counter() - start) * 1e9)
    report(name, nanoseconds(step, ENOUGH_SECONDS))
    report(f"{name}.bytes", bytes_outside_libraries("VmHWM") - before)
    return step


def in_a_fresh_process(work: Step) -> None:
    """No row then finds memory that another freed, and the libraries are still loaded only once."""
    child = os.fork()
    if child == 0:
        try:
            work()
        except Exception:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if os.waitpid(child, 0)[1] != 0:
        sys.exit(1)

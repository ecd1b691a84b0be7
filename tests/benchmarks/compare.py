#!/usr/bin/env python3
"""Runs Capstan's benchmark programs and its peers' in turn, and prints the ratios as Markdown."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
KERNELS = ("add add_row tanh exp sum_axis0 sum_axis1 softmax transpose matmul matmul_32 "
           "batch_matmul gather conv max_pool").split()
OTHER_KERNELS = ("mul_outer mul_narrow strided_slice concat pad scatter_add batch_norm "
                 "depthwise_conv einsum matmul_odd matmul_f64 tanh_f64 add_f16 sum_f16").split()
FACTORISATIONS = "solve triangular_solve inverse cholesky lu determinant qr".split()
MATH = ["erfinv", "erfinv_f64", "lgamma",
        *(f"{name}_{size}" for name in FACTORISATIONS for size in (500, 32, 8))]
EAGER_STEPS = ["small_step", "mlp_step", "cnn_step"]
TRACED_STEPS = ["lstm_step", "transformer_step"]
SINGLE_OPS = ["scalar_add", *KERNELS, *OTHER_KERNELS, *MATH]
SERVER = ["server_1_host", "server_8_hosts", "server_busy_core", "server_idle"]
GROWTH = [("sparse_sgd_10000", "sparse_sgd_1000000"), ("tape_100000", "tape_1000000"),
          ("loop_gradient_10000", "loop_gradient_100000"), ("graph_10000", "graph_100000")]

# The least ratio of the best peer's figure to ours that each row aims at.
TARGETS = {
    "scalar_add": 3, "tape_chain": 6, **dict.fromkeys(KERNELS, 0.95),
    **dict.fromkeys(OTHER_KERNELS, 0.67), "small_step": 3, "mlp_step": 2, "cnn_step": 1.7,
    **dict.fromkeys(TRACED_STEPS, 1.5), "chain_compiled": 1, "startup": 8, "startup.peak": 5,
    "cnn_step.peak": 1, "jpeg_pipeline": 1, **dict.fromkeys(SERVER, 1), **dict.fromkeys(MATH, 0.8)}
TORCHSHARP_TARGET = 5
KERNEL_MEAN_TARGET = 1.5
# A row of ours, another of ours to compare it with, and the least ratio of that one's time to its.
OWN_TARGETS = [("chain_compiled", "chain_eager", 3), ("server_8_hosts", "server_1_host", 1),
               ("server_busy_core", "server_1_thread", 0.9)]

Results = dict[str, dict[str, float]]  # By row, then by who ran it.


class Program(NamedTuple):
    label: str
    command: list[str]
    rows: list[str]
    one_row_a_process: bool = False


OURS = ("C", "C#", "Java")


def programs(build: Path, peers: Path, torchsharp: bool) -> list[Program]:
    run = str(HERE.parent.parent / "run")
    tensorflow = [str(peers / "tensorflow/bin/python"), str(HERE / "peers/tensorflow_bench.py")]
    functions = [*EAGER_STEPS, *TRACED_STEPS, "chain_compiled"]
    library = [str(build / "bin/library_bench")]
    libtorch = [str(build / "peers/libtorch_bench")]
    hosted = ["scalar_add", *EAGER_STEPS]
    everyone = [
        Program("C", [str(build / "bin/ops_bench")], SINGLE_OPS),
        Program("libtorch", libtorch, SINGLE_OPS),
        Program("libtensorflow", [str(build / "peers/libtensorflow_bench")], SINGLE_OPS),
        Program("C", library, ["tape_chain", *functions, "chain_eager"], True),
        Program("C#", [run, "bench", "--csharp"], hosted),
        Program("Java", [run, "bench", "--java"], hosted),
        Program("libtorch", libtorch, ["tape_chain", *EAGER_STEPS, *TRACED_STEPS], True),
        Program("tf.function", tensorflow, functions),
        Program("XLA", [*tensorflow, "--xla"], functions),
        Program("C", [str(build / "bin/data_bench")], ["jpeg_pipeline"]),
        Program("tf.data", [tensorflow[0], str(HERE / "peers/tf_data_bench.py")],
                ["jpeg_pipeline"]),
        Program("C", [str(build / "bin/startup_bench")], ["startup"]),
        Program("libtensorflow", [str(build / "peers/libtensorflow_startup")], ["startup"]),
        Program("C", library, [*SERVER, "server_1_thread"]),
        Program("libtorch", libtorch, SERVER),
        Program("C", library, [row for pair in GROWTH for row in pair], True),
    ]
    if torchsharp:
        everyone.append(Program("TorchSharp", [run, "bench", "--torchsharp"], ["scalar_add"]))
    return everyone


def measure(program: Program, rows: list[str], threads: int) -> Iterator[tuple[str, float]]:
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads), "TF_CPP_MIN_LOG_LEVEL": "3"}
    start = time.perf_counter()
    done = subprocess.run([*program.command, "--threads", str(threads), *rows], env=environment,
                          capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{program.label} failed on {' '.join(rows)}:\n{done.stderr}")
    if rows == ["startup"]:
        yield "startup", (time.perf_counter() - start) * 1e9
    for line in done.stdout.splitlines():
        name, value = line.split("\t")
        yield name, float(value)


def batches_of(program: Program, wanted: list[str]) -> list[list[str]]:
    rows = [row for row in program.rows if not wanted or row in wanted]
    if rows == ["startup"]:
        return [rows] * 5  # The first may have to read the libraries from the disk.
    if program.one_row_a_process:
        return [[row] for row in rows]
    return [rows] if rows else []


def measure_all(everyone: list[Program], wanted: list[str], threads: int, rounds: int) -> Results:
    results: Results = defaultdict(dict)
    for program in everyone * rounds:
        for batch in batches_of(program, wanted):
            for name, value in measure(program, batch, threads):
                results[name][program.label] = min(value, results[name].get(program.label, value))
    return results


def shown(row: str, value: float) -> str:
    if row.endswith((".peak", ".bytes")):
        return f"{value / 1e6:.1f} MB"
    units = (("s", 1e9), ("ms", 1e6), ("µs", 1e3), ("ns", 0))
    unit, scale = next(pair for pair in units if value >= pair[1])
    return f"{value / (scale or 1):.3g} {unit}"


def verdict(ratio: float, target: float) -> str:
    return f"{ratio:.2f} | {target:g} | {'' if ratio >= target else 'short'}"


def print_ratio(row: str, label: str, ours: float, peer: str, theirs: float, target: float) -> None:
    print(f"| {row} | {label} | {shown(row, ours)} | {peer} | {shown(row, theirs)} "
          f"| {verdict(theirs / max(ours, 1), target)} |")


def peer_for(row: str, label: str, values: dict[str, float]) -> tuple[str, float] | None:
    """The peer that one of our figures is held against, and the target."""
    if label != "C" and "TorchSharp" in values:
        return "TorchSharp", TORCHSHARP_TARGET
    peers = [peer for peer in values if peer not in (*OURS, "TorchSharp")]
    return (min(peers, key=lambda peer: values[peer]), TARGETS[row]) if peers else None


def print_ratios(results: Results) -> None:
    print("| Row | From | Capstan | Against | | Ratio | Target | |")
    print("|---|---|--:|---|--:|--:|--:|---|")
    kernel_ratios = []
    for row in TARGETS:
        values = results.get(row, {})
        for label in OURS:
            if label in values and (against := peer_for(row, label, values)):
                peer, target = against
                print_ratio(row, label, values[label], peer, values[peer], target)
                if row in KERNELS:
                    kernel_ratios.append(values[peer] / values[label])
        if row == KERNELS[-1] and len(kernel_ratios) == len(KERNELS):
            mean = verdict(statistics.geometric_mean(kernel_ratios), KERNEL_MEAN_TARGET)
            print(f"| geometric mean, {KERNELS[0]} to {row} | C | | | | {mean} |")
    for row, other, target in OWN_TARGETS:
        if "C" in results.get(row, {}) and "C" in results.get(other, {}):
            print_ratio(row, "C", results[row]["C"], f"our {other}", results[other]["C"], target)


def print_growth(results: Results) -> None:
    print("\n| From | To | Time | | Ratio | Added memory | |\n|---|---|--:|--:|--:|--:|--:|")
    for pair in GROWTH:
        if all("C" in results.get(row, {}) for row in pair):
            times = [results[row]["C"] for row in pair]
            cells = [*pair, *(shown("", value) for value in times), f"{times[1] / times[0]:.2f}",
                     *(shown(".bytes", results[f"{row}.bytes"]["C"]) for row in pair)]
            print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--torchsharp", action="store_true", help="its program has been built")
    parser.add_argument("--rounds", type=int, default=1, help="each side's best round counts")
    parser.add_argument("rows", nargs="*", help="only these rows")
    args = parser.parse_args()
    everyone = programs(args.build, args.peers, args.torchsharp)
    if unknown := set(args.rows) - {row for program in everyone for row in program.rows}:
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    results = measure_all(everyone, args.rows, args.threads, args.rounds)
    print(f"{args.threads} threads. A ratio above 1 means that Capstan is faster or smaller.\n")
    if not args.torchsharp:
        print("TorchSharp is not installed, so C# and Java are held against libtorch.\n")
    print_ratios(results)
    print_growth(results)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Runs Capstan's benchmark programs and its peers' in turn, and prints the ratios as Markdown."""

import argparse
import os
import sys
from pathlib import Path

import model_suite
import op_suite
from outclassed import Outclassed
from programs import Places, Program, Runner

GROUPS = {**op_suite.GROUPS, **model_suite.GROUPS}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    for place in ("--build", "--peers", "--models"):
        parser.add_argument(place, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--torchsharp", action="store_true", help=argparse.SUPPRESS)
    # Prints the labels of the programs that would run, so that only those are installed.
    parser.add_argument("--list", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=1, help="each side's best round counts")
    parser.add_argument("--avx2", action="store_true", help="disables AVX-512 on every side")
    parser.add_argument("--every-peer", action="store_true",
                        help="also those that were far from the fastest in an earlier run")
    parser.add_argument("rows", nargs="*",
                        help=f"only these rows, or these groups: {', '.join(GROUPS)}")
    return parser


def narrowed(everyone: list[Program], wanted: set[str]) -> list[Program]:
    programs = (program._replace(rows=[row for row in program.rows if row in wanted])
                for program in everyone)
    return [program for program in programs if program.rows]


def main() -> None:
    parser = make_parser()
    args = parser.parse_intermixed_args()
    places = Places(args.build, args.peers, args.models, args.torchsharp or args.list)
    everyone = [*op_suite.programs(places), *model_suite.programs(places)]
    known = {row for program in everyone for row in program.rows}
    wanted = {row for name in args.rows for row in GROUPS.get(name, [name])} or known
    if unknown := wanted - known:
        parser.error(f"no such row or group: {', '.join(sorted(unknown))}")
    everyone = narrowed(everyone, wanted)
    if args.list:
        print(*sorted({program.label for program in everyone}), sep="\n")
        return

    runner = Runner(args.threads, args.avx2, places.build)
    outclassed = Outclassed(
        places.models / f"outclassed-{args.threads}{'-avx2' if args.avx2 else ''}.json",
        model_suite.OURS, args.every_peer)
    model_suite.make_folders(places)
    results = runner.measure_all(everyone, args.rounds, outclassed)
    print(f"{args.threads} threads{', without AVX-512' if args.avx2 else ''}. "
          "A ratio above 1 means that Capstan is faster or smaller.")
    if args.avx2 and not runner.preload:
        print("\nThis system cannot make CPUID fault, so ONNX Runtime, and MKL on any processor but"
              " Intel's, still use whatever AVX-512 it has.")
    if "scalar_add" in wanted and not args.torchsharp:
        print("\nTorchSharp is not installed, so C# and Java are held against libtorch.")
    op_suite.print_tables(results)
    model_suite.print_tables(results)
    outclassed.print_absent(results)
    if problems := model_suite.disagreements(places, results):
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()

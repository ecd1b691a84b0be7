#!/usr/bin/env python3
"""Runs clang-tidy on every C and C++ file that a build directory compiles from this repository.

Usage: tidy.py BUILD [FILE_OR_FOLDER...]

Most of clang-tidy's time goes to the standard headers, so files with the same folder and flags are
checked as one translation unit. A batch whose private names collide is split until it compiles.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BATCH_SIZE = 16


class Batch(NamedTuple):
    directory: str
    flags: tuple[str, ...]
    files: list[Path]


def flags_of(command: str) -> tuple[str, ...]:
    words = shlex.split(command)
    # Compiler warnings are the build's to report; clang would add its own to GCC's.
    return tuple(word for word in words[1:words.index("-o")] if not word.startswith("-W")) + ("-w",)


def files_of(unit: str) -> list[Path]:
    """The sources in one of CMake's unity files, or else the file itself."""
    path = Path(unit)
    if path.parent.name != "Unity":
        return [path]
    return [Path(name) for name in re.findall(r'#include "(.+)"', path.read_text())]


def batches_of(build: Path, within: list[Path]) -> list[Batch]:
    groups: dict[tuple[str, tuple[str, ...], Path], list[Path]] = defaultdict(list)
    entries = json.loads((build / "compile_commands.json").read_text())
    for entry, path in [(entry, path) for entry in entries for path in files_of(entry["file"])]:
        if not any(map(path.is_relative_to, within)) or path.is_relative_to(build):
            continue
        # A Highway file includes itself once for each target, and a program has its own main.
        text = path.read_text()
        alone = path.suffix == ".c" or "HWY_TARGET_INCLUDE" in text or "int main(" in text
        group = path if alone else path.parent
        groups[entry["directory"], flags_of(entry["command"]), group].append(path)
    batches = [
        Batch(directory, flags, sorted(files)[start:start + BATCH_SIZE])
        for (directory, flags, _), files in groups.items()
        for start in range(0, len(files), BATCH_SIZE)
    ]
    return sorted(batches, key=lambda batch: -len(batch.files))


def findings_of(batch: Batch) -> str:
    *others, last = batch.files
    includes = [word for path in others for word in ("-include", str(path))]
    result = subprocess.run(
        ["clang-tidy-19", "--quiet", str(last), "--", *batch.flags, *includes],
        cwd=batch.directory, capture_output=True, text=True, check=False)
    if others and "[clang-diagnostic-error]" in result.stdout:
        half = len(batch.files) // 2
        parts = (batch.files[:half], batch.files[half:])
        return "".join(findings_of(batch._replace(files=files)) for files in parts)
    return "" if result.returncode == 0 else result.stdout or result.stderr or f"{last}: failed\n"


def main() -> int:
    build, *within = (Path(word).resolve() for word in sys.argv[1:])
    batches = batches_of(build, within or [ROOT])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(findings_of, batches))
    print(f"{findings}clang-tidy checked {sum(len(batch.files) for batch in batches)} files")
    return 1 if findings or not batches else 0


if __name__ == "__main__":
    sys.exit(main())

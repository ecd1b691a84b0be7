"""Starts a program, alone or as local ranks, and never hangs on it."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOCAL_RANKS = str(Path(__file__).resolve().parents[2] / "samples" / "local-ranks")
HANG_SECONDS = 60
MPICH_LIBRARIES = ("libmpi.so.12", "libmpich.so.12")


@contextmanager
def hiding(*libraries: str) -> Iterator[str]:
    """A library path on which the loader meets these before the system's, and cannot load them."""
    with tempfile.TemporaryDirectory() as directory:
        for name in libraries:
            Path(directory, name).touch()
        yield directory


def run(command: list[str], **variables: str) -> tuple[int, str]:
    with subprocess.Popen(command, env=os.environ | variables, text=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            output, _ = process.communicate(timeout=HANG_SECONDS)
        finally:
            process.terminate()  # Unlike a kill, this lets mpirun end its ranks.
    return process.returncode, output

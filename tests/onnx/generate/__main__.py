"""Writes cases/NAME.gz for the families that are named, or for all. See ../README.md."""

import gzip
import importlib
import pkgutil
import struct
import sys
from pathlib import Path

from . import families
from .case import reseed
from .oracle import blocks_of


def write(family):
    reseed(family)
    cases = list(importlib.import_module(f"{families.__name__}.{family}").cases())
    assert len({case.name for case in cases}) == len(cases), f"{family} repeats a name"
    stream = b"".join(struct.pack("<I", len(block)) + block
                      for case in cases for block in blocks_of(case))
    path = Path(__file__).parents[1] / "cases" / f"{family}.gz"
    path.write_bytes(gzip.compress(stream, mtime=0))
    print(f"{family}: {len(cases)} cases, {path.stat().st_size} bytes")


for name in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(families.__path__)]:
    write(name)

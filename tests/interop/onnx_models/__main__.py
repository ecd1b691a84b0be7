"""Usage: python -m onnx_models LIBRARY [NAME...]. A name picks the models that contain it."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from capstan_library import Capstan, StatusError

from . import zoo  # noqa: F401
from .checks import Mismatch, Trial
from .conversions import CONVERSIONS, ConvertedTrial
from .recipe import RECIPES

# Takes a scratch directory, and gives an object whose methods are the checks.
Start = Callable[[Path], object]


def trials(lib: Capstan) -> dict[str, Start]:
    found: dict[str, Start] = {}
    for name, recipe in RECIPES.items():
        found[name] = partial(Trial, lib, recipe)
        for convert in CONVERSIONS.get(name, []):
            found[f"{name}-{convert.__name__}"] = partial(ConvertedTrial, lib, recipe, convert)
    return found


def faults_of(start: Start) -> list[str]:
    faults = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            trial = start(Path(scratch))
        except StatusError as error:
            return [f"loading: {error}"]
        for name in [name for name in vars(type(trial)) if name.startswith("check_")]:
            try:
                getattr(trial, name)()
            except (Mismatch, StatusError) as error:
                faults.append(f"{name}: {error}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    known = trials(Capstan(options.library))
    chosen = [name for name in known if any(part in name for part in options.names or [""])]
    if not chosen:
        parser.error("the models are " + ", ".join(known))
    passed = 0
    for name in chosen:
        faults = faults_of(known[name])
        passed += not faults
        for fault in faults:
            print(f"FAIL {name}: {fault}", flush=True)
    print(f"{passed} of {len(chosen)} ONNX models pass")
    return 0 if passed == len(chosen) else 1


sys.exit(main())

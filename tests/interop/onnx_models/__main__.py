"""Usage: python -m onnx_models LIBRARY [NAME...]. A name picks the models that contain it."""

import argparse
import sys
import tempfile
from pathlib import Path

from capstan_library import Capstan, StatusError

from . import zoo  # noqa: F401
from .checks import CHECKS, Mismatch, Trial
from .recipe import RECIPES, Recipe


def faults_of(lib: Capstan, recipe: Recipe) -> list[str]:
    faults = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            trial = Trial(lib, recipe, Path(scratch))
        except StatusError as error:
            return [f"loading: {error}"]
        for name, check in CHECKS.items():
            try:
                check(trial)
            except (Mismatch, StatusError) as error:
                faults.append(f"{name}: {error}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    chosen = [recipe for name, recipe in RECIPES.items()
              if any(part in name for part in options.names or [""])]
    if not chosen:
        parser.error("the models are " + ", ".join(RECIPES))
    lib = Capstan(options.library)
    passed = 0
    for recipe in chosen:
        faults = faults_of(lib, recipe)
        passed += not faults
        for fault in faults:
            print(f"FAIL {recipe.name}: {fault}", flush=True)
    print(f"{passed} of {len(chosen)} ONNX models pass")
    return 0 if passed == len(chosen) else 1


sys.exit(main())

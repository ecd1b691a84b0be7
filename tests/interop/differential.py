"""differential.py LIBTENSORFLOW LIBCAPSTAN

Runs the same ops on both libraries, and compares results and status codes. The calls are the
conformance corpus's bad inputs, and seeded draws of the ops that the corpus lacks.
"""

import gzip
import json
import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import draws

CONFORMANCE = Path(__file__).resolve().parents[1] / "conformance"
sys.path[:0] = [str(CONFORMANCE), str(CONFORMANCE.with_name("api"))]

from client.eager import Scope, new_context  # noqa: E402
from client.library import Library, StatusError  # noqa: E402
from client.tensor import Json, Tensor  # noqa: E402
from runner.compare import Rules, difference  # noqa: E402

Outcome = int | list[Tensor]  # A status code, or the last step's outputs.


def all_cases() -> list[Json]:
    corpus = [json.loads(line) for path in sorted(CONFORMANCE.glob("cases/*.jsonl.gz"))
              for line in gzip.open(path)]
    return [*(case for case in corpus if case["kind"] == "error"),
            *(case for seed in range(40) for draw in draws.ALL
              for case in draw(Random(seed)))]


def outcome(scope: Scope, case: Json) -> Outcome:
    handles = {name: scope.upload(Tensor.from_json(spec)) for name, spec in case["inputs"].items()}
    try:
        for step in case["steps"]:
            inputs = [[handles[name] for name in item] if isinstance(item, list) else handles[item]
                      for item in step["in"]]
            outputs = scope.execute(step["op"], inputs, step.get("attrs", {}), len(step["out"]))
            handles.update(zip(step["out"], outputs))
        return [scope.download(handle) for handle in outputs]
    except StatusError as error:
        return error.code


def outcomes(path: str) -> list[Outcome]:
    library = Library(path)
    context = new_context(library)
    found = []
    for case in all_cases():
        with Scope(library, context) as scope:
            found.append(outcome(scope, case))
    return found


def mismatch(theirs: Outcome, ours: Outcome) -> str | None:
    if isinstance(theirs, int) or isinstance(ours, int):
        codes = [item if isinstance(item, int) else 0 for item in (theirs, ours)]
        return None if theirs == ours else "TensorFlow gives code {}, Capstan {}".format(*codes)
    return next(filter(None, (difference(a, b, Rules()) for a, b in zip(ours, theirs))), None)


def main() -> None:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
    # The libraries export the same names, so each gets a process.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, spawn, max_tasks_per_child=1) as pool:
        theirs, ours = pool.map(outcomes, sys.argv[1:3])
    lines = Path(__file__).with_name("known_differences.txt").read_text().splitlines()
    known = {line for line in lines if line and not line.startswith("#")}
    tally: Counter[str] = Counter()
    for case, *both in zip(all_cases(), theirs, ours):
        problem = mismatch(*both)
        summary = f"{case['steps'][-1]['op']}: {problem}"
        verdict = "agree" if not problem else "differ as listed" if summary in known else "differ"
        tally[verdict] += 1
        if verdict == "differ":
            print(f"{summary}  ({case['id']} {case.get('note', '')})")
    print(", ".join(f"{count} {verdict}" for verdict, count in tally.items()))
    sys.exit(tally["differ"] > 0)


if __name__ == "__main__":
    main()

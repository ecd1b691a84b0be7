"""Traces TensorFlow's public API, and fails on what Capstan lacks that gaps.txt does not list.

    python -m census LIBRARY.so [NAMESPACE...]
"""

import importlib
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from capstan_library import Capstan, bytes_of

# Capstan is loaded first, so that it does not bind to TensorFlow's TF_* and protobuf symbols.
OURS = {op["name"]: op for op in
        json.loads(bytes_of(Capstan(sys.argv[1]).checked("Capstan_OpTable")))}

from .tracing import Table, nodes, tf  # noqa: E402

SUBJECTS = "top_level numerics networks media texts composites datasets layers".split()
RULES = importlib.import_module("tensorflow.python.framework.ops").gradient_registry
# TensorFlow registers a rule for these that gives no gradient, or only fails.
EMPTY_RULES = ("ArgMax ArgMin Ceil Floor FloorDiv Rint Round SparseSparseMaximum "
               "SparseSparseMinimum TruncateDiv").split()


def lacks(node: Any) -> Iterator[str]:
    """Each in the words of gaps.txt."""
    op = OURS.get(node.op)
    if op is None:
        yield node.op
        return
    has_rule = node.op in RULES.list() and RULES.lookup(node.op) and node.op not in EMPTY_RULES
    if has_rule and op["gradient"] != "rule":
        yield f"{node.op}.gradient"
    for attr in op["attrs"]:
        if attr["kind"] == "type" and attr["name"] in node.attr:
            dtype = tf.as_dtype(node.attr[attr["name"]].type).name
            if dtype not in attr["dtypes"]:
                yield f"{node.op}.{dtype}"


def known_gaps() -> set[str]:
    lines = (Path(__file__).parent / "gaps.txt").read_text().splitlines()
    entries = [line.partition(":") for line in lines if line and not line.startswith("#")]
    return {gap for gaps, _, reason in entries if reason.strip() for gap in gaps.split()}


def untraced(tables: list[Table]) -> Iterator[str]:
    covered = {id(member) for table in tables for member in table.covered}
    names = {f"{table.namespace.__name__}.{name}" for table in tables
             for name, member in table.public().items() if id(member) not in covered}
    return (f"{name} is neither traced nor omitted" for name in sorted(names))


def main() -> int:
    tf.get_logger().setLevel("ERROR")
    tables = [table for subject in SUBJECTS
              for table in importlib.import_module(f"census.{subject}").TABLES]
    problems, known, chosen = list(untraced(tables)), known_gaps(), sys.argv[2:]
    ops: set[str] = set()
    users: dict[str, dict[str, None]] = defaultdict(dict)
    rows = [(f"{table.title}.{row.name}", row) for table in tables for row in table.rows
            if not chosen or table.title in chosen]
    for name, row in rows:
        try:
            traced = nodes(row)
        except Exception as error:
            problems.append(f"{name} cannot be traced: {error!r}")
            continue
        ops.update(node.op for node in traced)
        for gap in {gap for node in traced for gap in lacks(node)}:
            users[gap][name] = None
    problems += [f"{gap} is missing, for {' '.join(names)}"
                 for gap, names in sorted(users.items()) if gap not in known]
    if not chosen:
        problems += [f"gaps.txt need not list {gap}" for gap in sorted(known - users.keys())]
    print(*problems, f"{len(rows)} calls hold {len(ops)} ops, with {len(known & users.keys())} "
          f"known gaps and {len(problems)} problems", sep="\n")
    return 1 if problems or not rows else 0


if __name__ == "__main__":
    sys.exit(main())

"""Writes each fuzz target's first inputs to DIRECTORY/TARGET, from the corpora and cases/."""

import gzip
import io
import json
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

TESTS = Path(__file__).resolve().parent.parent
CASES_PER_OP = 5
LARGEST_SEED = 100_000


def element(value: Any) -> str:
    if isinstance(value, dict):
        return quote(bytes.fromhex(value["hex"]))
    if isinstance(value, list):
        return element(value[0])
    return quote(value) if isinstance(value, str) else str(value + 0)


def tensor(value: dict[str, Any]) -> str:
    # Few floats, so that edits fall on what decides the path through the code.
    kept = value["values"][:3 if "float" in value["dtype"] else 16]
    return f"{value['dtype']}[{attr(value['shape'])}]={attr(kept)}"


def attr(value: Any) -> str:
    if value is None:
        return "*"
    if isinstance(value, list):
        return ",".join(map(element, value))
    if isinstance(value, dict) and "hex" not in value:
        (kind, inner), = value.items()
        if kind == "shapes":
            return ";".join(map(attr, inner))
        return tensor(inner) if kind == "tensor" else attr(inner)
    return element(value)


def program(case: dict[str, Any]) -> bytes:
    names = {name: tensor(value) for name, value in case["inputs"].items()}
    lines, outputs = ["0"], 0
    for step in case["steps"]:
        flat = [name for item in step.get("in", [])
                for name in (item if isinstance(item, list) else [item])]
        attrs = [f"{name}={attr(value)}" for name, value in step.get("attrs", {}).items()
                 if name != "T" or not flat]
        lines.append(" ".join([step["op"], *(names[name] for name in flat), *attrs]))
        for name in step.get("out", []):
            names[name] = f"${outputs}"
            outputs += 1
    return "\n".join(lines).encode()


def programs() -> Iterator[bytes]:
    seen: Counter[str] = Counter()
    for path in sorted(TESTS.glob("conformance/cases/*.jsonl.gz")):
        for line in gzip.open(path):
            case = json.loads(line)
            # A dataset or a queue does its work only when later steps read it.
            most_steps = 20 if path.name.startswith("datasets") else 10
            if "error" in case["kind"] or len(case["steps"]) > most_steps:
                continue
            seen[case["op"]] += 1
            if seen[case["op"]] % 3 == 1 and seen[case["op"]] < 3 * CASES_PER_OP:
                yield program(case)
    yield from (b"0\n" + line for line in (TESTS / "fuzz/more_ops.txt").read_bytes().splitlines())


def parsed_by(*ops: str) -> list[bytes]:
    """The first string that each conformance case gives one of these ops."""
    cases = [json.loads(line) for group in ("media", "parsing", "text")
             for line in gzip.open(TESTS / f"conformance/cases/{group}.jsonl.gz")]
    firsts = [case["inputs"].get(case["steps"][0]["in"][0]) for case in cases
              if case["steps"][0]["op"].startswith(ops)]
    return sorted({text.encode() if isinstance(text, str) else bytes.fromhex(text["hex"])
                   for first in firsts if first["dtype"] == "string"
                   for text in first["values"][:1]})


def field(number: int, value: bytes) -> bytes:
    head, size = [number * 8 + 2], len(value)
    while size >= 128:
        head.append(size % 128 + 128)
        size //= 128
    return bytes([*head, size]) + value


def varints(data: bytes, at: int, count: int) -> list[int]:
    """`count` numbers from `at`, and then the position after them."""
    numbers = []
    for _ in range(count):
        value = shift = 0
        while data[at] >= 128:
            value, shift, at = value | (data[at] - 128) << shift, shift + 7, at + 1
        numbers.append(value | data[at] << shift)
        at += 1
    return [*numbers, at]


def first_field(message: bytes, number: int) -> bytes:
    """For messages that hold only varints and length-delimited fields."""
    at = 0
    while True:
        tag, size, at = varints(message, at, 2)
        if tag == number * 8 + 2:
            return message[at:at + size]
        at += size if tag % 8 == 2 else 0


def block_rows(table: bytes, at: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    restarts = int.from_bytes(table[at + size - 4:at + size], "little")
    end, key = at + size - 4 * (restarts + 1), b""
    while at < end:
        shared, fresh, length, at = varints(table, at, 3)
        key = key[:shared] + table[at:at + fresh]
        at += fresh + length
        yield key, table[at - length:at]


def checkpoint(index: Path, whole_index: bool = False) -> bytes:
    """The form that readers.cc describes."""
    table = index.read_bytes()
    shards = b"".join(field(2, path.read_bytes()) for path in sorted(index.parent.glob("*.data-*")))
    if whole_index:
        return shards + field(3, table)
    blocks = block_rows(table, *varints(table, len(table) - 48, 4)[2:4])
    return shards + b"".join(field(1, field(1, key) + field(2, value)) for _, place in blocks
                             for key, value in block_rows(table, *varints(place, 0, 2)[:2]))


def library(folder: Path) -> bytes:
    entry: bytes = json.loads((folder / "expected.json").read_text())["function"].encode()
    functions = [path.read_bytes() for path in sorted(folder.glob("*.pb"))]
    functions.sort(key=lambda function: first_field(first_field(function, 1), 1) == entry)
    return b"".join(field(1, function) for function in functions)


def onnx_cases() -> Iterator[bytes]:
    """The form that readers.cc describes."""
    for path in sorted(TESTS.glob("onnx/cases/*.gz")):
        stream, blocks = io.BytesIO(gzip.decompress(path.read_bytes())), []
        while size := stream.read(4):
            blocks.append(stream.read(int.from_bytes(size, "little")))
        yield from (field(1, model) + field(2, data)
                    for model, data in zip(blocks[1::3], blocks[2::3]))


def record_files(contents: bytes, *settings: int) -> list[bytes]:
    """The form that record_files.cc describes, with each compression."""
    forms = (contents, zlib.compress(contents), gzip.compress(contents, mtime=0))
    return [bytes([setting + i]) + form for setting in settings for i, form in enumerate(forms)]


def numpy_files() -> list[bytes]:
    """The archives, and each array of one as a file of its own."""
    with zipfile.ZipFile(TESTS / "datasets/dtypes.npz") as archive:
        arrays = [archive.read(name) for name in archive.namelist()]
    return arrays + [path.read_bytes() for path in sorted(TESTS.glob("datasets/*.npz"))]


def main() -> None:
    models = TESTS / "models"
    saved = sorted([*models.glob("saved/**/saved_model.pb"), *TESTS.glob("saving/*_sparse/*.pb")])
    indexes = sorted(models.glob("**/*.index"))
    seeds: dict[str, list[bytes]] = {
        "ops": list(programs()),
        "onnx": list(onnx_cases()),
        "safetensors": [],
        "photo": [path.read_bytes() for path in sorted(TESTS.glob("datasets/images/*"))],
        "numpy": numpy_files(),
        "records": record_files((models / "records/plain").read_bytes(), 0, 4, 8, 24, 104),
        "archive": [path.read_bytes() for path in sorted(TESTS.glob("saving/**/*.zip"))],
        "lines": record_files("\ufeffone\r\n\ntwo\nthree".encode(), 0),
        "csv_file": record_files(b'a,b;c\r\n"x,""y""\nz",\r1,"2"\n', 0, 4, 96),
        "example": parsed_by("ParseExample", "ParseSingle", "ParseSequence"),
        "json": parsed_by("DecodeJSONExample"),
        "csv": parsed_by("DecodeCSV"),
        "proto": parsed_by("ParseTensor", "DecodeProto"),
        "encoded": parsed_by("DecodeBase64", "DecodeCompressed", "UnicodeTranscode"),
        **{kind.lower(): parsed_by(f"Decode{kind}")
           for kind in ("Jpeg", "Png", "Gif", "Bmp", "Wav")},
        "graph": [path.read_bytes() for path in sorted(models.glob("frozen/*/graph.pb"))]
        + [first_field(first_field(path.read_bytes(), 2), 2) for path in saved],
        "function": [library(folder) for folder in sorted(models.glob("functions/*"))],
        "checkpoint": [checkpoint(path, whole) for path in indexes for whole in (False, True)],
        "model": [field(1, path.read_bytes()) + b"".join(
            field(2, checkpoint(index)) for index in path.parent.glob("variables/*.index"))
            for path in saved],
    }
    for target, inputs in seeds.items():
        folder = Path(sys.argv[1]) / target
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(inputs):
            if len(seed) <= LARGEST_SEED:
                (folder / str(number)).write_bytes(seed)
        for finding in TESTS.glob(f"fuzz/cases/{target}/*"):
            (folder / finding.name).write_bytes(finding.read_bytes())


if __name__ == "__main__":
    main()

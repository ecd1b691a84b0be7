"""Checks that each folder of a source tree uses only the floors below it. See floors.txt there."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Any other header that is not the C++ library's counts as the operating system's.
LIBRARIES = ("Eigen/", "farmhash.h", "fmt/", "gif_lib.h", "google/protobuf/", "hwy/",
             "jerror.h", "jpeglib.h", "leveldb/", "nlohmann/", "png.h", "re2/",
             "unsupported/Eigen/", "utf8proc.h", "zlib.h")
# Our headers that lie outside the tree, and the lowest floor that may include them.
OUTSIDE = {"proto": "formats", "capstan": "abi", "tensorflow": "abi"}
# The op table stores gradient rules, whose type names these, and never calls one.
OPAQUE = {("runtime/table/op_def.h", "Backward"), ("runtime/table/op_def.h", "Gradients")}

INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)[>"]', re.MULTILINE)
FAMILY = re.compile(r"^\s*CAPSTAN_OP_FAMILY\(", re.MULTILINE)
DECLARATION = re.compile(r"^(?:class|struct) (\w+);", re.MULTILINE)
DEFINITION = re.compile(r"^(?:class|struct) (\w+)(?: final)? [:{]", re.MULTILINE)


class Tree:
    def __init__(self, root: Path) -> None:
        lines = (root / "floors.txt").read_text(encoding="utf-8").splitlines()
        names = [name for line in lines if (name := line.partition("#")[0].strip())]
        self.levels = {name: level for level, name in enumerate(names)}
        self.sources = {
            path.relative_to(root).as_posix(): path.read_text(encoding="utf-8")
            for path in sorted(root.rglob("*")) if path.is_file() and path != root / "floors.txt"
        }
        self.homes: dict[str, set[str]] = {}
        for path, text in self.sources.items():
            for name in DEFINITION.findall(text):
                self.homes.setdefault(name, set()).add(floor_of(path))

    def is_above(self, other: str, floor: str) -> bool:
        return self.levels.get(other, -1) > self.levels[floor]

    def problems(self, path: str) -> Iterator[str]:
        floor, text = floor_of(path), self.sources[path]
        if floor not in self.levels:
            yield "is in no folder that floors.txt lists"
            return
        for bracket, header in INCLUDE.findall(text):
            yield from self.include_problems(floor, bracket, header)
        if floor != "ops" and FAMILY.search(text):
            yield "has an op family, which belongs in ops/"
        for name in DECLARATION.findall(text):
            homes = self.homes.get(name, {floor})
            if (path, name) not in OPAQUE and all(self.is_above(home, floor) for home in homes):
                yield f"declares {name}, which belongs to a higher floor"

    def include_problems(self, floor: str, bracket: str, header: str) -> Iterator[str]:
        folder = floor_of(header)
        if ".." in header.split("/"):
            yield f"includes {header} by a relative path"
        elif folder in self.levels or folder in OUTSIDE:
            if self.is_above(OUTSIDE.get(folder, folder), floor):
                yield f"includes {header}, which belongs to a higher floor"
        elif floor != "platform" and not header.startswith(LIBRARIES):
            if bracket == '"' or not re.fullmatch(r"\w+", header):
                yield (f"includes {header}, which is of no floor or known library; "
                       "only platform/ may use the operating system")


def floor_of(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""


def main(root: Path) -> int:
    tree = Tree(root)
    found = [f"{root / path} {problem}" for path in tree.sources for problem in tree.problems(path)]
    for line in found:
        print(line)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

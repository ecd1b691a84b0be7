"""Usage, from bindings/: python3 -m generator BACK_END TABLES OUTPUT_DIRECTORY

TABLES is the file that generator.dump wrote.
"""

import argparse
import importlib
import json
from pathlib import Path

from . import catalog, table


def is_current(path: Path, text: str) -> bool:
    return path.exists() and path.read_text(encoding="utf-8") == text


def write_if_changed(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that nothing downstream is rebuilt."""
    if not is_current(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="generator", description=__doc__)
    parser.add_argument("back_end", choices=["csharp", "java", "docs"])
    parser.add_argument("tables", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--check", action="store_true", help="fail instead of changing a file")
    parser.add_argument("--list", type=Path, help="a file to write the outputs' paths to")
    arguments = parser.parse_args()
    tables = json.loads(arguments.tables.read_text(encoding="utf-8"))
    # A back end is two modules, each with `generate(model) -> {file name: text}`.
    for_ops, for_catalog = (importlib.import_module(f".{arguments.back_end}{suffix}", __package__)
                            for suffix in ("", "_catalog"))
    files = for_ops.generate(table.parse(tables)) | for_catalog.generate(catalog.parse(tables))
    for name, text in files.items():
        path = arguments.output / name
        if arguments.check and not is_current(path, text):
            raise SystemExit(f"{path} does not match the library's tables: ./run docs")
        write_if_changed(path, text)
    if arguments.list:
        paths = "".join(f'"{(arguments.output / name).as_posix()}"\n' for name in files)
        arguments.list.write_text(paths, encoding="utf-8")


if __name__ == "__main__":
    main()

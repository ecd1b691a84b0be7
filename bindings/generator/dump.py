"""Usage, from bindings/: python3 -m generator.dump LIBRARY OUTPUT_FILE

Writes a built library's tables as JSON. The generator reads only that, so it also serves a build
whose library this machine cannot load.
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any


class _Buffer(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("length", ctypes.c_size_t)]


def _table(library: Path, function_name: str) -> Any:
    function = getattr(ctypes.CDLL(str(library.resolve())), function_name)
    function.argtypes = [ctypes.c_void_p]
    function.restype = ctypes.POINTER(_Buffer)
    buffer = function(None)
    if not buffer:
        raise SystemExit(f"{library}: {function_name} failed; an entry's signature is malformed")
    return json.loads(ctypes.string_at(buffer.contents.data, buffer.contents.length))


def main() -> None:
    library, output = map(Path, sys.argv[1:])
    tables = {"ops": _table(library, "Capstan_OpTable"), **_table(library, "Capstan_Catalog")}
    output.write_text(json.dumps(tables), encoding="utf-8")


if __name__ == "__main__":
    main()

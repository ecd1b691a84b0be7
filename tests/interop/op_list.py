"""Holds the argument names, attrs and defaults of every op to TensorFlow's.

    python op_list.py LIBRARY.so
"""

import importlib
import sys
from typing import Any

from capstan_library import Capstan, bytes_of

# Capstan is loaded first, so that it does not bind to TensorFlow's TF_* and protobuf symbols.
lib = Capstan(sys.argv[1])
registry: Any = importlib.import_module("tensorflow.python.framework.op_def_registry")
importlib.import_module("tensorflow.compiler.tf2xla.python.xla")  # Registers the Xla ops.
messages: Any = importlib.import_module("tensorflow.core.framework.op_def_pb2")


def described(op: Any) -> list[Any]:
    arguments = [[(each.name, each.type, each.type_attr, each.number_attr, each.type_list_attr,
                   each.is_ref) for each in side] for side in (op.input_arg, op.output_arg)]
    return [*arguments, [(each.name, each.type, each.default_value) for each in op.attr]]


def main() -> int:
    ours = messages.OpList.FromString(bytes_of(lib.TF_GetAllOpList())).op
    stock = [op for op in ours if not op.name.startswith(("Capstan", "_"))]
    differing = [op.name for op in stock if registry.get(op.name) is None
                 or described(op) != described(registry.get(op.name))]
    print(f"{len(stock) - len(differing)} of {len(stock)} ops are declared as in TensorFlow",
          *differing)
    return 1 if differing or not stock else 0


if __name__ == "__main__":
    sys.exit(main())

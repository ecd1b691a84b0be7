"""The op reference, docs/ops.md."""

from .table import Attr, Op

_FLOATING = {"float16", "bfloat16", "float32", "float64"}
_COMPLEX = {"complex64", "complex128"}
_SIGNED = {"int8", "int16", "int32", "int64"}
_UNSIGNED = {"uint8", "uint16", "uint32", "uint64"}
_NUMERIC = _FLOATING | _COMPLEX | _SIGNED | _UNSIGNED

# Larger sets come first, since each dtype is named once.
_GROUPS = {
    "any": _NUMERIC | {"bool", "string", "resource", "variant"},
    "numeric": _NUMERIC,
    "floating": _FLOATING,
    "complex": _COMPLEX,
    "integer": _SIGNED | _UNSIGNED,
    "signed": _SIGNED,
    "unsigned": _UNSIGNED,
}

_GRADIENTS = {
    "rule": "yes",
    "not_differentiable": "stops",
    "missing": "error",
    "undeclared": "-",
}

_INTRODUCTION = """\
# Ops

Capstan has these {count} ops. Their arguments, attrs and defaults are TensorFlow's. `Ops.MatMul`
in C# and `Ops.matMul` in Java run `MatMul`; the ops marked * serve graphs and files, and have no
such method.

This page is generated from the op table by `./run docs`.

| Gradient | Meaning |
|---|---|
| yes | It has a gradient. |
| stops | By design no gradient passes through it. |
| error | A gradient that reaches it is an error that names the op. |
| - | It has no output that could carry a gradient. |

| Group of dtypes | Members |
|---|---|
| floating | float16, bfloat16, float32, float64 |
| complex | complex64, complex128 |
| signed | int8, int16, int32, int64 |
| unsigned | uint8, uint16, uint32, uint64 |
| integer | signed, unsigned |
| numeric | floating, complex, integer |
| any | numeric, bool, string, resource, variant |

The dtypes of an op are those that each of its type attrs allows, then those of its fixed inputs.

| Op | Dtypes | Gradient |
|---|---|---|
"""


def _allowed(attr: Attr) -> str:
    left = set(attr.dtypes)
    names = []
    for name, members in _GROUPS.items():
        if members <= left:
            names.append(name)
            left -= members
    return f"{attr.name}: {', '.join(names + sorted(left))}"


def _row(op: Op) -> str:
    dtypes = [_allowed(attr) for attr in op.attrs if attr.dtypes]
    dtypes += [f"{arg.name}: {arg.dtype}" for arg in op.inputs if arg.dtype]
    mark = "" if op.has_method else " *"
    return f"| `{op.name}`{mark} | {'; '.join(dtypes) or '-'} | {_GRADIENTS[op.gradient]} |\n"


def generate(ops: list[Op]) -> dict[str, str]:
    return {"ops.md": _INTRODUCTION.format(count=len(ops)) + "".join(map(_row, ops))}

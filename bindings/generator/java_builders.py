"""Fluent builders, which are Java's way to name a few of many arguments."""

import textwrap

from .catalog import Entry, Parameter
from .names import camel_case

_AXES = {"size": ("height", "width"), "size3": ("depth", "height", "width")}
_MOST_OPTIONS_WITHOUT = 2


def _setter(parameter: Parameter, declarations: str, value: str) -> str:
    default = parameter.default or parameter.default_from
    note = f", which by default is {default}" if default else ""
    name = camel_case(parameter.name)
    return (f"/** Sets {{@code {name}}}{note}. */\n"
            f"public Builder {name}({declarations}) {{\n"
            f'  arguments.put("{parameter.name}", {value});\n'
            "  return this;\n}")


def members(entry: Entry, declarations: list[str]) -> list[str]:
    """Those of the entry's class, if it needs any. There is a declaration for each parameter."""
    declared = list(zip(entry.parameters, declarations))
    required = [(p, declaration) for p, declaration in declared if not p.is_optional]
    has_sizes = any(p.kind in _AXES for p in entry.parameters)
    if len(declared) - len(required) <= _MOST_OPTIONS_WITHOUT and not has_sizes:
        return []
    inner = ["private final java.util.Map<String, Object> arguments ="
             " new java.util.LinkedHashMap<>();", "private Builder() {}"]
    for parameter, declaration in declared:
        inner.append(_setter(parameter, declaration, camel_case(parameter.name)))
        if axes := _AXES.get(parameter.kind):
            inner.append(_setter(parameter, ", ".join(f"int {axis}" for axis in axes),
                                 f"new long[] {{{', '.join(axes)}}}"))
    inner.append(f"/** Makes one. */\npublic {entry.name} build() {{\n"
                 f"  return new {entry.name}(this);\n}}")
    body = textwrap.indent("\n\n".join(inner), "  ")
    calls = "".join(f".{camel_case(p.name)}({camel_case(p.name)})" for p, _ in required)
    return [
        f"private {entry.name}(Builder builder) {{\n"
        f'  super("{entry.name}", BuiltIns.arguments(builder.arguments));\n}}',
        "/** Starts one whose other arguments are given by name. */\n"
        f"public static Builder builder({', '.join(each for _, each in required)}) {{\n"
        f"  return new Builder(){calls};\n}}",
        f"/** The arguments of a {{@link {entry.name}}}. */\n"
        f"public static final class Builder {{\n{body}\n}}",
    ]

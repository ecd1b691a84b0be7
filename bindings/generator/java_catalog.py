"""The Java classes of the built-in layers, losses, metrics and optimizers, and their helpers."""

import html
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from . import java_builders
from .catalog import LOSSES_DOC, SCHEDULES_DOC, Catalog, Entry, Method, Parameter
from .java import HEADER
from .names import camel_case

_TYPES = {
    "float": "double", "bool": "boolean", "type": "DataType", "size": "int", "size3": "int",
    "list(long)": "long[]", "list(float)": "double[]",
}

_ENUM_METHODS = {
    "Activation": ["""/** Applies it. */
public Tensor apply(Operand input) {
  return BuiltIns.activate(this, input);
}"""],
    "Initializer": ["""/** Draws a float32 tensor. */
public Tensor create(long... dims) {
  return create(DataType.FLOAT32, dims);
}""", """/** Draws a tensor. */
public Tensor create(DataType type, long... dims) {
  return BuiltIns.initialValue(this, type, dims);
}"""],
}


def _javadoc(entry: Entry, text: str) -> str:
    return f"/** {entry.marked_up(html.escape(text, quote=False), camel_case, '{{@code {}}}')} */"


def _overloads(entry: Entry) -> Iterator[list[Parameter]]:
    """Java has no default arguments, so there is one for each place where they may stop."""
    parameters = list(entry.parameters)
    names = [parameter.name for parameter in parameters]
    forms = [parameters]
    if {"size", "strides", "padding"} <= set(names) and "size" in (p.kind for p in parameters):
        forms = [parameters[:names.index("strides")],
                 [replace(p, kind="Window") if p.name == "size" else p
                  for p in parameters if p.name not in ("strides", "padding")]]
    for form in forms:
        required = sum(not parameter.is_optional for parameter in form)
        yield from (form[:count] for count in range(required, len(form) + 1))


def _defaults(entry: Entry, given: list[Parameter]) -> str:
    names = {parameter.name for parameter in given}
    if any(parameter.kind == "Window" for parameter in given):
        names |= {"strides", "padding"}
    left = [f"`{p.name}` {p.default or 'as ' + str(p.default_from)}"
            for p in entry.parameters if p.name not in names]
    return f" The defaults apply: {', '.join(left)}." if left else ""


def _declarations(given: list[Parameter]) -> list[str]:
    return [f"{_TYPES.get(p.kind, p.kind)} {camel_case(p.name)}" for p in given]


def _kind_and_arguments(entry: Entry, given: list[Parameter]) -> str:
    pairs = ", ".join(f'"{p.name}", {camel_case(p.name)}' for p in given)
    return f'"{entry.name}", BuiltIns.arguments({pairs})'


def _member(doc: str, head: str, *statements: str) -> str:
    return "\n".join([doc, f"{head} {{", *(f"  {line}" for line in statements), "}"])


def _file(doc: str, head: str, members: list[str]) -> str:
    body = textwrap.indent("\n\n".join(members), "  ")
    return f"{HEADER}{doc}\npublic {head} {{\n{body}\n}}\n"


def _enum(choice: Entry) -> str:
    constants = ",\n".join(
        f"{_javadoc(choice, option.doc)}\n{option.name.upper()}" for option in choice.options)
    return _file(_javadoc(choice, choice.doc), f"enum {choice.name}",
                 [f"{constants};", *_ENUM_METHODS.get(choice.name, [])])


def _layer_methods(layer: Entry, method: Method) -> list[str]:
    name = camel_case(method.name)
    inputs = ", ".join(map(camel_case, method.inputs))
    passed = ", ".join(camel_case(each or "null") for each in method.places)
    declared = ", ".join(f"Operand {camel_case(each)}" for each in method.inputs)
    outputs = ", ".join(f"outputs.get({i})" for i in range(len(method.outputs)))
    result, record = "Tensor", []
    if len(method.outputs) > 1:
        fields = ", ".join(f"Tensor {camel_case(each)}" for each in method.outputs)
        result, outputs = "Result", f"new Result({outputs})"
        record = [f"/** What {{@link #{name}}} gives. */\npublic record Result({fields}) {{}}"]
    doc = _javadoc(layer, f"{method.doc} An input after the first is null for its default.")
    return record + [
        _member(doc, f"public {result} {name}({declared})", f"return {name}({inputs}, false);"),
        _member(doc, f"public {result} {name}({declared}, boolean training)",
                f"var outputs = callAll(java.util.Arrays.asList({passed}), training);",
                f"return {outputs};"),
    ]


def _class(entry: Entry, base: str) -> str:
    constructors = [
        _member(_javadoc(entry, f"Makes one.{_defaults(entry, given)}"),
                f"public {entry.name}({', '.join(_declarations(given))})",
                f"super({_kind_and_arguments(entry, given)});")
        for given in _overloads(entry)
    ]
    if base != "Optimizer":
        constructors += java_builders.members(entry, _declarations(list(entry.parameters)))
    methods = [member for method in entry.methods for member in _layer_methods(entry, method)]
    return _file(_javadoc(entry, entry.doc), f"final class {entry.name} extends {base}",
                 constructors + methods)


def _losses(losses: list[Entry]) -> str:
    members = ["private Losses() {}"]
    for loss in losses:
        for given in _overloads(loss):
            for weights in ((), ("weights",)):
                operands = [f"Operand {name}" for name in (*loss.inputs, *weights)]
                members.append(_member(
                    _javadoc(loss, loss.doc + _defaults(loss, given)),
                    f"public static Tensor {camel_case(loss.name)}"
                    f"({', '.join(operands + _declarations(given))})",
                    f"return BuiltIns.loss({_kind_and_arguments(loss, given)}, "
                    f"{', '.join(loss.inputs)}, {'weights' if weights else 'null'});"))
    return _file(f"/** The usual losses. {LOSSES_DOC} */", "final class Losses", members)


def _schedules(schedules: list[Entry]) -> str:
    members = [
        "final String kind;\nfinal String arguments;",
        _member("/** As the C API takes them. */",
                "private LearningRateSchedule(String kind, String arguments)",
                "this.kind = kind;", "this.arguments = arguments;"),
    ]
    members += [
        _member(_javadoc(schedule, schedule.doc + _defaults(schedule, given)),
                f"public static LearningRateSchedule {camel_case(schedule.name)}"
                f"({', '.join(_declarations(given))})",
                f"return new LearningRateSchedule({_kind_and_arguments(schedule, given)});")
        for schedule in schedules for given in _overloads(schedule)
    ]
    return _file(f"/** {SCHEDULES_DOC} */", "final class LearningRateSchedule", members)


def generate(catalog: Catalog) -> dict[str, str]:
    classes = {choice.name: _enum(choice) for choice in catalog.choices}
    classes |= {layer.name: _class(layer, "Layer") for layer in catalog.layers}
    classes |= {each.name: _class(each, "Optimizer") for each in catalog.optimizers}
    classes |= {each.name: _class(each, "Loss") for each in catalog.losses}
    classes |= {each.name: _class(each, "Metric") for each in catalog.metrics}
    classes["Losses"] = _losses(catalog.losses)
    classes["LearningRateSchedule"] = _schedules(catalog.schedules)
    return {f"{name}.java": text for name, text in classes.items()}

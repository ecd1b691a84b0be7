"""The built-in layers, losses, metrics, optimizers and schedules, as a typed model."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # As in nn/catalog/arguments.h.
    default: str | None = None  # As the C API takes it.
    default_from: str | None = None  # Another parameter, whose value is the default.

    @property
    def is_optional(self) -> bool:
        return self.default is not None or self.default_from is not None

    @property
    def may_be_absent(self) -> bool:
        return self.kind in ("int", "long") and self.default == "none"


@dataclass(frozen=True)
class Option:
    name: str
    doc: str


@dataclass(frozen=True)
class Method:
    """A way to call a layer with its first few inputs, which gives its first few outputs."""

    name: str
    doc: str
    places: list[str]  # The name of each input, or an empty one where it passes none.
    outputs: list[str]

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.places if name]


@dataclass(frozen=True)
class Entry:
    name: str
    doc: str
    parameters: tuple[Parameter, ...]
    options: tuple[Option, ...] = ()  # Of a choice.
    # Of a layer or a loss. A layer's inputs after the first are optional.
    inputs: tuple[str, ...] = ()
    methods: tuple[Method, ...] = ()

    def marked_up(self, text: str, spell: Callable[[str], str], code: str) -> str:
        """Puts what is in backticks in the format `code`, an argument in a binding's spelling."""
        arguments = {parameter.name for parameter in self.parameters}
        return re.sub(
            r"`(.*?)`",
            lambda match: code.format(spell(match[1]) if match[1] in arguments else match[1]), text)


@dataclass(frozen=True)
class Catalog:
    choices: list[Entry]
    layers: list[Entry]
    losses: list[Entry]
    metrics: list[Entry]
    optimizers: list[Entry]
    schedules: list[Entry]


LOSSES_DOC = (
    "The last axis of the predictions holds one example's outputs or classes; where there are no "
    "classes, each element of a vector is an example. Labels take the predictions' data type, and "
    "are never broadcast. Weights multiply the examples' losses before the reduction.")
METRICS_DOC = (
    "Each one's text starts with the name that it reports under. A `threshold` is a probability, "
    "above which a binary label is predicted to be 1. A position whose label is `ignore_index` is "
    "not counted; in a fit it is the loss's by default.")
SCHEDULES_DOC = "A factor on an optimizer's learning rate that depends on the step, counted from 0."


def _parse_entry(row: dict[str, Any]) -> Entry:
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in row.items()}
    fields["parameters"] = tuple(Parameter(**each) for each in row["parameters"])
    fields["options"] = tuple(Option(**each) for each in row.get("options", ()))
    fields["methods"] = tuple(
        Method(each["method"], each["method_doc"], each["inputs"], each["outputs"])
        for each in (row, *row.get("more_methods", ())) if "method" in each)
    for key in ("method", "method_doc", "outputs", "more_methods"):
        fields.pop(key, None)
    return Entry(**fields)


def parse(tables: dict[str, Any]) -> Catalog:
    kinds = ["choices", "layers", "losses", "metrics", "optimizers", "schedules"]
    return Catalog(**{kind: [_parse_entry(row) for row in tables[kind]] for kind in kinds})

"""The reference to the built-in layers, losses and their kin, docs/layers.md."""

from .catalog import LOSSES_DOC, METRICS_DOC, SCHEDULES_DOC, Catalog, Entry

_INTRODUCTION = """\
# Layers, losses, metrics and optimizers

This page is generated from the library's tables by `./run docs`. [Training](training.md) shows how
to use them.

| Language | `Dense(units, activation = none)` is written |
|---|---|
| C# | `new Dense(8, activation: Activation.Relu)` |
| Java | `new Dense(8, Activation.RELU)`, or `Dense.builder(8).useBias(false).build()`. \
A `Window` gives a size with its strides and padding |
| C | `Capstan_NewLayer("Dense", "units=8, activation=relu", status)` |
"""

_LAYERS_DOC = ("They have Keras's formulas and weight layouts. `Sequential`, `Residual` and "
               "`Bidirectional` are made of other layers: see [Training](training.md#models) and "
               "[Sequence models](sequences.md).")


def _row(entry: Entry) -> str:
    arguments = ", ".join(
        f"{p.name} = {p.default or p.default_from}" if p.is_optional else p.name
        for p in entry.parameters)
    doc = entry.doc
    for method in entry.methods:
        doc += f" `{method.name}({', '.join(method.inputs)})`: {method.doc}"
    if entry.inputs[1:] == ("logits",):
        doc += " It takes logits."
    return f"| `{entry.name}({arguments})` | {doc} |\n"


def _section(title: str, text: str, rows: list[str]) -> str:
    return f"\n## {title}\n\n{text}\n\n| Name | Meaning |\n|---|---|\n{''.join(rows)}"


def generate(catalog: Catalog) -> dict[str, str]:
    sections = [
        ("Layers", _LAYERS_DOC, catalog.layers),
        ("Losses", LOSSES_DOC, catalog.losses),
        ("Metrics", METRICS_DOC, catalog.metrics),
        ("Optimizers", "They have Keras's formulas.", catalog.optimizers),
        ("Schedules", SCHEDULES_DOC, catalog.schedules),
    ]
    text = "".join(_section(title, doc, list(map(_row, rows))) for title, doc, rows in sections)
    for choice in catalog.choices:
        text += _section(choice.name, choice.doc,
                         [f"| `{option.name}` | {option.doc} |\n" for option in choice.options])
    return {"layers.md": _INTRODUCTION + text}

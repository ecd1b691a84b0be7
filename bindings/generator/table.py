"""The op table of a built library, as a typed model."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Arg:
    """An input or output. Its type is `dtype`, or comes from one of the op's attrs."""

    name: str
    is_ref: bool
    dtype: str | None = None
    type_attr: str | None = None
    number_attr: str | None = None
    type_list_attr: str | None = None

    @property
    def length_attr(self) -> str | None:
        """For a list, the int or list(type) attr that gives its length."""
        return self.number_attr or self.type_list_attr

    @property
    def is_list(self) -> bool:
        return self.length_attr is not None


@dataclass(frozen=True)
class Attr:
    name: str
    kind: str  # TensorFlow's spelling: int, float, bool, type, string, shape, list(int) and so on.
    inferred: bool  # Whether the inputs determine it.
    has_default: bool
    # A dtype is its name, an unknown shape None, and a float may be "inf", "-inf" or "nan".
    default: Any = None
    dtypes: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    minimum: int | None = None


@dataclass(frozen=True)
class Op:
    name: str
    inputs: tuple[Arg, ...]
    outputs: tuple[Arg, ...]
    attrs: tuple[Attr, ...]
    gradient: str  # rule, not_differentiable, missing, or undeclared if no output could carry one.
    stateful: bool
    internal: bool

    def attr(self, name: str) -> Attr:
        return next(attr for attr in self.attrs if attr.name == name)

    @property
    def has_method(self) -> bool:
        """Whether the bindings give it a typed method."""
        takes_function = any("func" in attr.kind for attr in self.attrs)
        has_ref = any(arg.is_ref for arg in self.inputs + self.outputs)
        return not (self.internal or takes_function or has_ref or self.name.startswith("_"))

    @property
    def chosen_attrs(self) -> list[Attr]:
        """The attrs that a caller chooses, the required ones first."""
        chosen = [attr for attr in self.attrs if not attr.inferred]
        return sorted(chosen, key=lambda attr: attr.has_default)

    @property
    def measured_lists(self) -> dict[str, Arg]:
        """Input lists by their length attrs, where the number of inputs cannot tell them."""
        lists = {arg.length_attr: arg for arg in reversed(self.inputs) if arg.length_attr}
        return lists if len(lists) > 1 else {}

    @property
    def passed_attr_names(self) -> list[str]:
        """What a typed method sets: the chosen attrs, and then those of the measured lists."""
        return [attr.name for attr in self.chosen_attrs] + list(self.measured_lists)


def _parse_attr(row: dict[str, Any]) -> Attr:
    for key in ("dtypes", "choices"):
        row[key] = tuple(row.get(key, ()))
    return Attr(has_default="default" in row, **row)


def _parse_op(row: dict[str, Any]) -> Op:
    for key in ("inputs", "outputs"):
        row[key] = tuple(Arg(**arg) for arg in row[key])
    row["attrs"] = tuple(_parse_attr(attr) for attr in row["attrs"])
    return Op(**row)


def parse(tables: dict[str, Any]) -> list[Op]:
    """Every op, sorted by name."""
    return [_parse_op(row) for row in tables["ops"]]

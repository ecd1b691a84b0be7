"""Tables of calls, and the nodes that TensorFlow traces for them."""

import functools
import importlib
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

tf: Any = importlib.import_module("tensorflow")


def specs(dtype: str) -> Callable[..., Any]:
    return lambda *shape: tf.TensorSpec(shape, dtype)


f32, c64, i32, i64, u8 = map(specs, ("float32", "complex64", "int32", "int64", "uint8"))
text, flags = specs("string"), specs("bool")
SEED = i32(2)
SPARSE, SPARSE_IDS, SPARSE_TEXT = (
    tf.SparseTensorSpec([3, 4], dtype) for dtype in ("float32", "int64", "string"))
RAGGED, RAGGED_IDS, RAGGED_TEXT = (
    tf.RaggedTensorSpec([3, None], dtype) for dtype in ("float32", "int32", "string"))


@dataclass
class Row:
    """A call of `body`. Each spec among the arguments stands for an input of the trace."""
    name: str
    body: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)
    has_gradient: bool = True

    def specs(self) -> list[Any]:
        leaves = tf.nest.flatten((self.arguments, self.options))
        return [leaf for leaf in leaves if isinstance(leaf, tf.TypeSpec)]

    def __call__(self, *inputs: Any) -> Any:
        remaining = iter(inputs)
        arguments, options = tf.nest.map_structure(
            lambda leaf: next(remaining) if isinstance(leaf, tf.TypeSpec) else leaf,
            (self.arguments, self.options))
        return self.body(*arguments, **options)


class Table:
    """The calls of one namespace. `names` is always a list of its members, with spaces between."""

    def __init__(self, title: str, namespace: Any) -> None:
        self.title, self.namespace = title, namespace
        self.rows: list[Row] = []
        self.covered: list[Any] = []

    def members(self, names: str) -> Iterator[tuple[str, Any]]:
        for name in names.split():
            member = functools.reduce(getattr, name.split("."), self.namespace)
            self.covered.append(member)
            yield name, member

    def call(self, names: str, /, *arguments: Any, **options: Any) -> None:
        self.rows += [Row(name, member, arguments, options) for name, member in self.members(names)]

    def forward(self, names: str, /, *arguments: Any, **options: Any) -> None:
        """For a call whose gradient breaks inside TensorFlow."""
        self.rows += [Row(name, member, arguments, options, False)
                      for name, member in self.members(names)]

    def use(self, names: str, body: Callable[..., Any], *arguments: Any) -> None:
        """`body` takes the member, and then the arguments."""
        self.rows += [Row(name, functools.partial(body, member), arguments)
                      for name, member in self.members(names)]

    def omit(self, names: str, reason: str) -> None:
        assert reason and list(self.members(names))

    def public(self) -> dict[str, Any]:
        found = inspect.getmembers(
            self.namespace, lambda each: inspect.isfunction(each) or inspect.isclass(each))
        return {name: member for name, member in found if not name.startswith("_")}


def once(make: Callable[[], Any]) -> Callable[[], Any]:
    """For what must be made outside a trace, and only if its row runs."""
    @functools.cache
    def made() -> Any:
        with tf.init_scope():
            return make()
    return made


def differentiable(values: Any) -> list[Any]:
    leaves = [leaf for leaf in tf.nest.flatten(values) if tf.is_tensor(leaf)]
    return [part for part in tf.nest.flatten(leaves, expand_composites=True)
            if part.dtype.is_floating or part.dtype.is_complex]


def nodes(row: Row) -> list[Any]:
    """The NodeDefs of the call and of its gradient, with those of the functions that they call."""
    def both_ways(*inputs: Any) -> None:
        sources = differentiable(inputs)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            targets = differentiable(row(*inputs))
        sources += differentiable(tape.watched_variables())
        try:
            if targets and sources and row.has_gradient:
                tape.gradient(targets, sources, targets)
        except (LookupError, NotImplementedError):
            pass  # TensorFlow has no gradient here either.

    traced = tf.function(both_ways, autograph=False).get_concrete_function(*row.specs())
    graph = traced.graph.as_graph_def()
    functions = {function.signature.name: function for function in graph.library.function}
    # Some functions have a twin that only a GPU would run.
    inner = [node for function in functions.values() for node in function.node_def
             if function.attr["api_preferred_device"].s != b"GPU"]
    return [node for node in [*graph.node, *inner] if node.op not in functions]

"""How to make a model, and what to feed it. Only a recipe's builder imports PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Sizes = dict[str, int]
# A module, and a function of it and the inputs that gives the outputs.
Built = tuple[Any, Callable[..., Any]]


@dataclass(frozen=True)
class Input:
    """A name in `shape` is a dynamic length. With `below`, the elements are integers under it."""

    name: str
    shape: tuple[int | str, ...]
    below: int = 0
    is_mask: bool = False

    def draw(self, sizes: Sizes, random: np.random.Generator) -> Any:
        shape = [sizes[length] if isinstance(length, str) else length for length in self.shape]
        if self.is_mask:
            mask = np.ones(shape, np.int64)
            mask[1:, -1] = 0
            return mask
        if self.below:
            return random.integers(1, self.below, shape)
        return random.standard_normal(shape).astype(np.float32)


@dataclass(frozen=True)
class Recipe:
    """It is exported at the first of `sizes`, and PyTorch's gradients are taken at the second."""

    name: str
    build: Callable[[], Built]
    inputs: tuple[Input, ...]
    sizes: tuple[Sizes, ...]
    # "script" and "dynamo" are the exporters. "fused" is the first as it folds batch norms.
    exporter: str
    opset: int
    # Whether some paths have no gradient, as that from RoiAlign to its boxes has none.
    stops_gradients: bool

    def feeds(self, index: int) -> dict[str, Any]:
        random = np.random.default_rng(index)
        return {item.name: item.draw(self.sizes[index], random) for item in self.inputs}


RECIPES: dict[str, Recipe] = {}


def recipe(inputs: list[Input], exporters: str = "script", opset: int = 17,
           stops_gradients: bool = False,
           **lengths: list[int]) -> Callable[[Callable[[], Built]], None]:
    """Adds a recipe for each exporter. `lengths` has the values that each dynamic length takes."""

    def add(build: Callable[[], Built]) -> None:
        sizes = tuple(dict(zip(lengths, row)) for row in zip(*lengths.values(), strict=True))
        for exporter in exporters.split():
            name = f"{build.__name__}-{exporter}"
            version = max(opset, 18) if exporter == "dynamo" else opset
            RECIPES[name] = Recipe(name, build, tuple(inputs), sizes, exporter, version,
                                   stops_gradients)

    return add


def call(module: Any, *inputs: Any) -> Any:
    return module(*inputs)

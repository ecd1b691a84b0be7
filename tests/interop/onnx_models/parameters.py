"""Finds PyTorch's parameters among a model's variables.

Exporters rename, transpose, join and copy parameters. No two of their elements are equal, though,
so each element of a variable shows where it came from.
"""

from typing import Any

import numpy as np

from .reference import Reference


class Matching:
    def __init__(self, reference: Reference, variables: dict[str, Any]) -> None:
        self._shapes = {name: value.shape for name, value in reference.parameters.items()}
        elements = np.concatenate([value.ravel() for value in reference.parameters.values()])
        order = np.argsort(elements)
        self._size = len(elements)
        self._places = {}
        # The variables that are not made of parameters' elements.
        self.strangers = []
        for name, value in variables.items():
            places = order[np.searchsorted(elements[order], value.ravel()) % self._size]
            if np.array_equal(elements[places], value.ravel()):
                self._places[name] = places
            else:
                self.strangers.append(name)
        counts = self.gathered({name: np.ones(len(at)) for name, at in self._places.items()})
        # The parameters of which no variable has a part.
        self.absent = [name for name, count in counts.items() if not count.any()]

    def gathered(self, by_variable: dict[str, Any]) -> dict[str, Any]:
        """The same values by parameter, with those of copies summed as gradients are."""
        total = np.zeros(self._size)
        for name, places in self._places.items():
            if name in by_variable:
                np.add.at(total, places, by_variable[name].ravel())
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes.values()])
        return {name: piece.reshape(shape)
                for (name, shape), piece in zip(self._shapes.items(), np.split(total, ends))}

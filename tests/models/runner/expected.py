"""Tensors as expected.json spells them, and how they are compared."""

import math
from typing import Any

from client.library import Failure
from client.tensor import Json, Tensor

# Allowed error: (share of the element, share of the tensor's largest element, floor).
TOLERANCES = {"float32": (1e-4, 2e-5, 1e-6), "float64": (1e-9, 1e-10, 1e-12)}


def tensor_of(data: Json) -> Tensor:
    dtype, shape, values = data["dtype"], tuple(data["shape"]), data["values"]
    if dtype == "string":
        return Tensor(dtype, shape, [bytes.fromhex(value) for value in values])
    numbers = [float(value) if isinstance(value, str) else value for value in values]
    # Through bytes, which rounds the short decimal spellings to the dtype.
    return Tensor.from_bytes(dtype, shape, Tensor(dtype, shape, numbers).to_bytes())


def compare(what: str, actual: Tensor, expected: Tensor, *, exact: bool = False) -> None:
    """Raise Failure unless dtypes and shapes are equal and the values agree."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise Failure(
            f"{what}: got {actual.dtype}{list(actual.shape)}, "
            f"expected {expected.dtype}{list(expected.shape)}"
        )
    relative = absolute = 0.0
    if not exact and expected.dtype in TOLERANCES:
        relative, of_largest, floor = TOLERANCES[expected.dtype]
        largest = max((abs(value) for value in expected.values if math.isfinite(value)), default=0)
        absolute = of_largest * largest + floor
    for index, (got, wanted) in enumerate(zip(actual.values, expected.values, strict=True)):
        if not _agrees(got, wanted, relative, absolute):
            raise Failure(f"{what}: element {index} is {got!r}, expected {wanted!r}")


def _agrees(got: Any, wanted: Any, relative: float, absolute: float) -> bool:
    if isinstance(wanted, float) and math.isnan(wanted):
        return math.isnan(got)
    if isinstance(wanted, float) and math.isfinite(wanted):
        return bool(abs(got - wanted) <= relative * abs(wanted) + absolute)
    return bool(got == wanted)

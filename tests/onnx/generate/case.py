"""What a family describes its cases with."""

import zlib
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

_random = np.random.default_rng()


def reseed(family):
    _random.bit_generator.state = np.random.PCG64(zlib.crc32(family.encode())).state


def floats(*shape, low=-1.0, high=1.0, dtype=np.float32):
    return np.asarray(_random.uniform(low, high, shape)).astype(dtype)


def integers(*shape, low=-9, high=10, dtype=np.int64):
    return np.asarray(_random.integers(low, high, shape)).astype(dtype)


def bools(*shape):
    return np.asarray(_random.random(shape) < 0.5)


class Stored:
    """An initializer, where a bare array is an input of the model."""

    def __init__(self, values, dtype=None):
        self.array = np.asarray(values, dtype)


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list
    # Why a check does not apply, if it does not.
    untraceable: str = ""
    needs_shapes: str = ""
    no_gradient: str = ""
    # A part of the message, for a model that must be refused.
    error: str = ""
    tolerance: float = 0  # Of the largest element. The default goes by the dtype.
    use_reference: bool = False  # Where ONNX Runtime departs from the specification.
    expected: list | None = None  # Where neither oracle can run it.


def value_info(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype),
                                         array.shape)


def graph(name, nodes, values, outputs, opset, functions=(), **traits):
    """`values` has an array or a Stored for each name. `outputs` are names."""
    fed = {key: np.asarray(value) for key, value in values.items() if not isinstance(value, Stored)}
    body = helper.make_graph(
        nodes, name, [value_info(key, array) for key, array in fed.items()],
        [onnx.ValueInfoProto(name=output) for output in outputs],
        [numpy_helper.from_array(value.array, key) for key, value in values.items()
         if isinstance(value, Stored)])
    domains = sorted({part.domain for part in [*nodes, *functions]} - {""})
    opsets = [helper.make_opsetid("", opset)] + [helper.make_opsetid(d, 1) for d in domains]
    model = helper.make_model(body, opset_imports=opsets, functions=functions)
    return Case(name, model, list(fed.values()), **traits)


def node(name, op, inputs, opset, attrs=None, outputs=1, domain="", **traits):
    """One node. An input is an array, a Stored, or None if it is left out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    only = helper.make_node(op, names, results, domain=domain, **(attrs or {}))
    values = {key: value for key, value in zip(names, inputs) if key}
    return graph(name, [only], values, results, opset, **traits)


def parsed(name, text, inputs, **traits):
    """A model in ONNX's text form."""
    return Case(name, onnx.parser.parse_model(text), [np.asarray(x) for x in inputs], **traits)

"""How a graph is put together: order, dead nodes, constants, stored forms and local functions."""

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

from ..case import Stored, bools, floats, graph, integers, node, parsed

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
LOCAL = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def order():
    x = {"x": floats(2, 3)}
    double, square = make_node("Add", ["x", "x"], ["a"]), make_node("Mul", ["a", "a"], ["y"])
    yield graph("out_of_order", [square, double], x, ["y"], 14)
    yield graph("input_and_initializer_as_outputs", [double], {**x, "c": Stored(floats(2))},
                ["x", "c", "a"], 14)
    yield graph("dead_unknown_op", [double, make_node("Unheard", ["a"], ["b"], domain="other")], x,
                ["a"], 14, expected=[x["x"] * 2])
    unknown = [make_node("Unheard", ["x"], ["a"], domain="other"), make_node("Odd", ["a"], ["y"])]
    yield graph("live_unknown_ops", unknown, x, ["y"], 14, error="lacks: Odd, other.Unheard")
    yield node("unknown_attribute", "Add", [floats(2), floats(2)], 14, {"twice": 1},
               error="Add with the attribute 'twice'")
    yield node("too_many_inputs", "Add", [floats(2)] * 3, 14, error="Add with 3 inputs")
    yield node("too_few_inputs", "Add", [floats(2)], 14, error="the input B is missing")
    yield node("too_many_outputs", "Add", [floats(2)] * 2, 14, outputs=2, error="no output 1")
    yield node("future_opset", "Add", [floats(2)] * 2, 99, error="opset 99")
    yield node("slope_for_each_channel", "PRelu", [floats(1, 3, 3), floats(3)], 6,
               error="PRelu before opset 7")
    yield graph("cycle", [make_node("Add", ["x", "y"], ["a"]), square], x, ["y"], 14, error="cycle")
    yield graph("undefined", [square], x, ["y"], 14, error="'a' is used, and nothing makes it")
    yield graph("made_twice", [double, double], x, ["a"], 14, error="'a' is made twice")


def constants():
    for attr, value in [("value_int", 3), ("value_ints", [1, -2]), ("value_float", 0.5),
                        ("value_floats", [1.5, 2.0]), ("value_string", "é"),
                        ("value_strings", ["a", ""])]:
        case = node(attr, "Constant", [], 13, {attr: value})
        if "string" in attr:
            case.expected = [np.array(value, object)]
        yield case
    arrays = [floats(2, 3, dtype=t) for t in (np.float16, ml_dtypes.bfloat16, np.float32,
                                              np.float64, np.complex64, np.complex128)]
    arrays += [integers(5, dtype=t) for t in (np.int8, np.int16, np.int32, np.int64, np.uint8,
                                              np.uint16, np.uint32, np.uint64)]
    for array in [*arrays, bools(4)]:
        typed = helper.make_tensor("", helper.np_dtype_to_tensor_dtype(array.dtype), array.shape,
                                   array.ravel())
        for form, tensor in [("raw", numpy_helper.from_array(array)), ("typed", typed)]:
            yield node(f"{form}_{array.dtype}", "Constant", [], 13, {"value": tensor},
                       expected=[array])
    for name, indices in [("flat", [1, 5]), ("coordinates", [[0, 1], [1, 2]])]:
        sparse = helper.make_sparse_tensor(
            helper.make_tensor("s", TensorProto.FLOAT, [2], [7, 8]),
            numpy_helper.from_array(np.array(indices)), [2, 3])
        case = graph(f"sparse_{name}", [make_node("Add", ["x", "s"], ["y"])], {"x": floats(3)},
                     ["y"], 14)
        case.model.graph.sparse_initializer.append(sparse)
        yield case


def functions():
    yield parsed("function_attributes", f"""{HEADER}
        main (float[2,3] x) => (float[2,3] y, float[2,3] z) {{
            y = local.Outer <by = 3.0> (x)
            z = local.Scale (x)
        }}
        {LOCAL} Outer <by> (x) => (y) {{
            a = local.Scale <factor: float = @by> (x)
            y = Add (a, x)
        }}
        {LOCAL} Scale <factor: float = 0.5> (x) => (y) {{
            c = Constant <value_float: float = @factor> ()
            y = Mul (x, c)
        }}""", [floats(2, 3)])
    call = "main (float[2] x) => (float[2] y) { y = local.F0 (x) }"
    yield parsed("recursive_function",
                 f"{HEADER} {call} {LOCAL} F0 (x) => (y) {{ y = local.F0 (x) }}", [floats(2)],
                 error="'F0' calls itself")
    doubling = "".join(
        f"{LOCAL} F{i} (x) => (y) {{ a = local.F{i + 1} (x) y = local.F{i + 1} (a) }}"
        for i in range(60))
    yield parsed("exponential_functions",
                 f"{HEADER} {call} {doubling} {LOCAL} F60 (x) => (y) {{ y = Add (x, x) }}",
                 [floats(2)], error="with its functions written out")


def cases():
    yield from order()
    yield from constants()
    yield from functions()

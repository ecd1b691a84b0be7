"""Elementwise ops, casts, reductions and searches."""

import ml_dtypes
import numpy as np
from onnx import TensorProto as Type
from onnx import helper
from onnx.helper import make_node

from ..case import Stored, bools, floats, graph, integers, node

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 90, -90], np.float32)
JUMPS = {"no_gradient": "the inputs are on jumps, kinks or poles"}


def f32(values):
    return np.asarray(values, np.float32)


def apart(*shape):
    """No two are close, and none is close to a multiple of a half."""
    places = np.argsort(floats(int(np.prod(shape)))).reshape(shape)
    return f32((places - places.size // 2) / 4 + 0.125)


def several(name, ops, inputs, opset, **traits):
    """Each of `ops`, a name or a name and attributes, on the same inputs."""
    values = {f"x{i}": value for i, value in enumerate(inputs)}
    ops = [(op, {}) if isinstance(op, str) else op for op in ops]
    nodes = [make_node(op, list(values), [f"y{i}"], **attrs) for i, (op, attrs) in enumerate(ops)]
    return graph(name, nodes, values, [each.output[0] for each in nodes], opset, **traits)


def unary():
    yield several("functions", "Abs Acos Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Neg Reciprocal "
                  "Sin Sinh Sqrt Tan Tanh".split(), [floats(2, 3, low=0.2, high=0.8)], 22)
    yield node("acosh", "Acosh", [floats(3, low=1.5, high=3)], 9)
    yield several("steps", ["Ceil", "Floor", "Round", "Sign"], [f32([-2.5, -0.5, 0, 1.5, 2.5])], 13,
                  **JUMPS)
    yield several("of_integers", ["Abs", "Neg", "Sign", "BitwiseNot", "Relu"],
                  [integers(5, dtype=np.int32)], 18)
    yield node("erf_of_integers", "Erf", [np.array([0, 1, 7, -7])], 9,
               expected=[np.array([0, 0, 1, -1])])
    yield node("not", "Not", [bools(4)], 7)
    yield several("classes", ["IsNaN", "IsInf", ("IsInf", {"detect_negative": 0}),
                              ("IsInf", {"detect_positive": 0})], [SPECIAL], 20, **JUMPS)
    activations = [
        "Relu", "LeakyRelu", ("LeakyRelu", {"alpha": 1.5}), "Elu", ("Elu", {"alpha": 0.4}), "Selu",
        ("Selu", {"alpha": 2.0, "gamma": 3.0}), "Celu", ("Celu", {"alpha": 2.0}), "Sigmoid",
        "HardSigmoid", ("HardSigmoid", {"alpha": 1 / 6}), "HardSwish", "Mish", "Softplus",
        "Softsign", "ThresholdedRelu", "Shrink", ("Shrink", {"bias": 0.3, "lambd": 1.0})]
    yield several("activations", activations, [apart(2, 4, 4)], 22)
    yield several("activations_far_out", activations, [f32([-1e4, -90, 90, 1e4])], 22,
                  no_gradient="the step is lost in rounding")
    yield node("swish", "Swish", [apart(5)], 24, {"alpha": 1.7}, use_reference=True)
    yield node("shrink_of_integers", "Shrink", [integers(8, dtype=np.int8)], 9,
               {"bias": 1.5, "lambd": 2.5})
    yield node("prelu", "PRelu", [apart(2, 3, 2, 2), floats(3, 1, 1)], 16)
    yield node("celu_by_zero", "Celu", [floats(2)], 12, {"alpha": 0.0}, error="alpha must not be 0")


def binary():
    comparisons = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
    yield several("arithmetic", ["Add", "Sub", "Mul", "Div", "Pow"],
                  [floats(2, 3, 2, low=0.5, high=2), floats(3, 1, low=0.5, high=2)], 15)
    yield several("integer_arithmetic",
                  ["Div", "Mod", ("Mod", {"fmod": 1}), "Max", "Min", "BitwiseAnd", "BitwiseOr",
                   "BitwiseXor", *comparisons], [np.array([[7], [-7], [2]]), np.array([2, -3])], 18)
    yield several("with_nan", ["Max", "Min", *comparisons], [SPECIAL[:, None], SPECIAL[:4]], 16,
                  **JUMPS)
    yield several("logic", ["And", "Or", "Xor"], [bools(3, 1), bools(4)], 7)
    yield node("fmod", "Mod", [f32([5.3, -5.3, 5.3]), f32([2, 2, -2])], 13, {"fmod": 1})
    yield node("equal_strings", "Equal", [np.array(["a", "b"], object), np.array("b", object)], 19)
    yield node("division_by_zero", "Div", [integers(2), np.array([1, 0])], 14, error="by zero")
    yield several("shifts", [("BitShift", {"direction": way}) for way in ("LEFT", "RIGHT")],
                  [np.uint8([201, 201, 201, 201]), np.uint8([0, 3, 8, 9])], 11, use_reference=True)
    yield node("shift_nowhere", "BitShift", [np.uint8([1])] * 2, 11, error="'direction' is missing")
    yield several("variadic", ["Max", "Min", "Sum"], [apart(2, 3), f32([0, 0.5, -0.5]), f32(0.25)],
                  13)
    yield node("mean", "Mean", [floats(2, 3), floats(3), floats(2, 1)], 13, use_reference=True)
    yield several("variadic_of_one", ["Max", "Min", "Sum", "Mean"], [floats(2)], 13)
    yield node("tie", "Max", [f32([1, 2]), f32([1, 2])], 13)
    yield node("max_of_nothing", "Max", [], 13, error="an input is needed")
    yield node("where", "Where", [bools(2, 1, 2), floats(2, 3, 2), floats(3, 1)], 16)
    yield node("unbroadcastable", "Add", [floats(2), floats(3)], 14, error="float32[3]")


def powers_and_clips():
    x = floats(2, 3, low=0.5, high=2)
    for exponent in (0, 0.5, 1, 2, 3, -1.5):
        yield node(f"power_{exponent}", "Pow", [x, Stored(exponent, np.float32)], 15)
    yield node("power_that_adds_an_axis", "Pow", [x, Stored([[[2]]], np.float32)], 15)
    yield node("power_by_an_input_of_2", "Pow", [x, f32(2)], 15)
    yield node("power_0_of_0", "Pow", [f32([0, 2]), Stored([0, 0], np.float32)], 15)
    yield node("power_by_integers", "Pow", [f32([-1.5, 2, -1]), np.array([3, -2, 4])], 15)
    yield node("power_of_integers", "Pow", [np.int32([2, -1, 1, -3]), np.array([-1, -3, -2, 3])],
               15)
    yield node("power_of_integers_by_floats", "Pow", [np.array([9, 2]), f32([0.5, 2.5])], 15)
    x, low, high = apart(2, 8) * 4, f32(-1), f32(2)
    yield node("clip_by_attributes", "Clip", [x], 7, {"min": -1.0, "max": 2.0})
    yield node("clip_by_inputs", "Clip", [x, low, high], 13)
    yield node("clip_crossed", "Clip", [x, high, low], 13)
    yield node("clip_to_6", "Clip", [x, Stored(0, np.float32), Stored(6, np.float32)], 13)
    yield node("clip_above_only", "Clip", [SPECIAL, None, high], 13, **JUMPS)
    yield node("clip_integers_below", "Clip", [integers(6, dtype=np.int8), np.int8(0)], 13)
    yield node("clip_by_a_vector", "Clip", [x, floats(8)], 13, error="min must have one element")


def there_and_back(name, x, to, back=Type.FLOAT, attrs=None, **traits):
    nodes = [make_node("Cast", ["x"], ["narrow"], to=to, **(attrs or {})),
             make_node("Cast", ["narrow"], ["y"], to=back)]
    return graph(name, nodes, {"x": x}, ["y"], 25, **JUMPS, **traits)


def casts():
    plain = [Type.BOOL, Type.INT8, Type.INT64, Type.FLOAT16, Type.DOUBLE, Type.FLOAT, Type.STRING]
    yield several("cast_floats", [("Cast", {"to": to}) for to in plain],
                  [f32([[-2.7, 0], [0.4, 100.25]])], 21, **JUMPS)
    yield several("cast_integers", [("Cast", {"to": to}) for to in plain],
                  [np.array([-300, 0, 1, 2000])], 21)
    yield node("cast_specials_to_text", "Cast", [SPECIAL], 21, {"to": Type.STRING}, **JUMPS)
    yield node("cast_text", "Cast", [np.array(["1e-3", "+INF", "-inf", "NaN"], object)], 21,
               {"to": Type.FLOAT})
    yield node("cast_text_to_integers", "Cast", [np.array(["-12", "100.5"], object)], 21,
               {"to": Type.INT16})
    yield node("cast_bad_text", "Cast", [np.array(["ten"], object)], 21, {"to": Type.FLOAT},
               error="cannot read")
    yield node("cast_to_no_type", "Cast", [floats(1)], 21, {"to": 77}, error="77")
    yield node("cast_like", "CastLike", [integers(3), floats(1)], 21)
    x = np.concatenate([SPECIAL, f32([0.3, 17, 19, 1e-3, -1e-7, 2e-5, 247, 249, 463, 470, -7e4])])
    for to in ("FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"):
        for saturate in (0, 1):
            yield there_and_back(f"{to}_{saturate}".lower(), x, getattr(Type, to),
                                 attrs={"saturate": saturate}, use_reference=True)
    yield there_and_back("float4", f32([0.25, 0.26, 0.75, -2.5, 3.5, 5, 5.1, 99, -np.inf]),
                         Type.FLOAT4E2M1, use_reference=True)
    for mode in ("up", "down", "nearest"):
        yield there_and_back(f"power_of_two_{mode}", f32([0.124, 0.25, 1.1, 1.5, 1.9, np.nan]),
                             Type.FLOAT8E8M0, attrs={"round_mode": mode}, use_reference=True)
    for to in ("INT4", "UINT4", "INT2", "UINT2"):
        yield there_and_back(to.lower(), np.arange(-9, 18, dtype=np.int32), getattr(Type, to),
                             Type.INT32, use_reference=True)
    yield there_and_back("int4_of_floats", f32([-1.7, 0.4, 2.6]), Type.INT4)
    yield graph("narrow_type_is_kept",
                [make_node("Reshape", ["like", "shape"], ["moved"]),
                 make_node("CastLike", ["x", "moved"], ["narrow"]),
                 make_node("Cast", ["narrow"], ["y"], to=Type.FLOAT)],
                {"x": f32([17, 0.3]), "like": Stored([1, 2], ml_dtypes.float8_e4m3fn),
                 "shape": Stored([2, 1])}, ["y"], 25, use_reference=True, **JUMPS)


def bit_casts():
    x = floats(2, 2)
    yield node("bits_of_floats", "BitCast", [x], 26, {"to": Type.INT32},
               expected=[x.view(np.int32)])
    yield node("bits_of_bools", "BitCast", [np.array([True, False])], 26, {"to": Type.INT8},
               expected=[np.int8([1, 0])])
    yield node("bits_of_another_width", "BitCast", [x], 26, {"to": Type.INT64},
               error="same number of bits")
    for to in ("FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E8M0"):
        codes = np.uint8([0, 1, 55, 124, 127, 128, 129, 252, 255])
        numbers = codes.view(helper.tensor_dtype_to_np_dtype(getattr(Type, to)))
        nodes = [make_node("BitCast", ["x"], ["narrow"], to=getattr(Type, to)),
                 make_node("Cast", ["narrow"], ["numbers"], to=Type.FLOAT),
                 make_node("BitCast", ["narrow"], ["codes"], to=Type.UINT8)]
        yield graph(f"bits_of_{to.lower()}", nodes, {"x": codes}, ["numbers", "codes"], 26,
                    expected=[f32(numbers), codes])


def reductions():
    def each(names="Sum Mean Prod Max Min L1 L2 SumSquare LogSum LogSumExp", **attrs):
        return [("Reduce" + name, attrs) for name in names.split()]

    x = apart(2, 3, 2, 2) / 4 + 1
    yield several("reduce_by_attribute", each(axes=[-1, 1], keepdims=0), [x], 11)
    yield several("reduce_by_input", each(), [x, Stored([2, 3])], 18)
    yield several("reduce_all", each(keepdims=0), [x], 18)
    yield several("reduce_scalar", each(), [f32(1.5)], 18)
    yield several("reduce_nothing", each(noop_with_empty_axes=1), [floats(3, low=0.5)], 18)
    yield several("reduce_empty", each("Sum Prod Max Min L1 L2 SumSquare LogSum LogSumExp"),
                  [floats(2, 0), Stored([1])], 18)
    yield several("reduce_integers", each("Sum Mean Prod Max Min L1 L2 SumSquare"),
                  [integers(2, 3, dtype=np.int32), Stored([1])], 18)
    yield several("reduce_bools", each("Max Min"), [bools(4, 2), Stored([1])], 20)
    yield several("reduce_halves", each("Mean L2 LogSumExp"), [np.float16([300, 400])], 18)
    yield node("log_sum_exp_far_out", "ReduceLogSumExp",
               [f32([[1e4, 1e4], [-np.inf, -np.inf], [-np.inf, 2]]), Stored([1])], 18, **JUMPS)
    yield node("norm_of_zero", "ReduceL2", [f32([0, 0])], 18)
    yield node("reduce_by_a_fed_list", "ReduceSum", [x, np.array([1])], 13,
               untraceable="the axes are an input")
    yield node("reduce_no_such_axis", "ReduceSum", [x, Stored([4])], 13, error="axis 4")
    finders = [(op, {"axis": axis, "keepdims": axis % 2, "select_last_index": last})
               for op in ("ArgMax", "ArgMin") for axis in (-1, 2) for last in (0, 1)]
    yield several("positions", finders, [integers(2, 2, 3, 3, low=0, high=2, dtype=np.int32)], 13)
    scans = [{"exclusive": exclusive, "reverse": reverse}
             for exclusive in (0, 1) for reverse in (0, 1)]
    yield several("running_sums", [("CumSum", attrs) for attrs in scans], [x, Stored(-3)], 14)
    yield node("running_sum_by_a_fed_axis", "CumSum", [x, np.int32(1)], 14)
    yield node("running_product", "CumProd", [x, Stored(1)], 26, use_reference=True)
    yield node("determinant", "Det", [floats(2, 3, 3)], 11)
    of_rows = [(op, attrs) for op in ("Softmax", "LogSoftmax", "Hardmax")
               for attrs in ({}, {"axis": 0}, {"axis": -2})]
    for opset in (11, 13):
        yield several(f"softmax_{opset}", of_rows, [apart(2, 3, 2)], opset)
    yield several("softmax_of_nothing", ["Softmax", "Hardmax"], [floats(0, 3)], 13)


def searches():
    x = apart(2, 4, 3)
    yield node("top_by_attribute", "TopK", [x], 9, {"k": 2}, outputs=2)
    yield node("top_smallest", "TopK", [x, np.array([3])], 11, {"axis": 1, "largest": 0}, outputs=2)
    yield node("top_smallest_integers", "TopK", [np.array([3, -2**63, 3, 0]), Stored([3])], 11,
               {"largest": 0}, outputs=2)
    yield node("top_too_many", "TopK", [x, Stored([4])], 11, outputs=2, error="k is 4")
    repeats = np.array([[2, 1, 2, 2], [0, 5, 0, -1]])
    on_host = {"untraceable": "no stock op sorts slices or strings"}
    yield node("unique", "Unique", [repeats], 11, outputs=4)
    yield node("unique_floats", "Unique", [apart(5)], 11, outputs=4)
    yield node("unique_unsorted", "Unique", [repeats], 11, {"sorted": 0, "axis": 1}, outputs=4)
    yield node("unique_columns", "Unique", [repeats], 11, {"axis": -1}, outputs=4, **on_host)
    yield node("unique_strings", "Unique", [np.array(["b", "ab", "b", "a"], object)], 11, outputs=4,
               **on_host)
    yield node("nonzero", "NonZero", [integers(2, 3, 2, low=0, high=2)], 13)
    yield node("nonzero_of_none", "NonZero", [np.zeros((2, 2), bool)], 13)


def cases():
    for group in (unary, binary, powers_and_clips, casts, bit_casts, reductions, searches):
        yield from group()

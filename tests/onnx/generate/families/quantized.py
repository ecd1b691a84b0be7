"""Quantizing, dequantizing, and the ops on codes, one node at a time."""

import numpy as np
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn, float8_e5m2, int2, int4, uint2, uint4
from onnx import TensorProto
from onnx.helper import make_node

from ..case import Stored, bools, floats, graph, integers, node

MICROSOFT = "com.microsoft"
STEPS = "rounding is flat, and the gradient passes straight through it"
i8, u8, f32 = np.int8, np.uint8, np.float32


def codes(*shape, dtype=u8):
    return integers(*shape, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max + 1, dtype=dtype)


def scales(*shape, dtype=f32):
    return Stored(floats(*shape, low=0.01, high=0.03, dtype=dtype))


def grid(scale, zero, dtype=u8):
    return [Stored(scale, f32), Stored(zero, dtype)]


def operand(*shape, dtype=u8):
    return [codes(*shape, dtype=dtype), scales(), Stored(codes(dtype=dtype))]


def round_trip(name, x, scale, zero, opset, attrs=None, saturate=1, **traits):
    attrs = attrs or {}
    nodes = [make_node("QuantizeLinear", ["x", "s", "z"], ["q"], saturate=saturate, **attrs),
             make_node("DequantizeLinear", ["q", "s", "z"], ["y"], **attrs)]
    return graph(name, nodes, {"x": x, "s": scale, "z": zero}, ["y"], opset, **traits)


def quantizing():
    def case(name, inputs, opset, attrs=None, **traits):
        return node(f"quantize {name}", "QuantizeLinear", inputs, opset, attrs, no_gradient=STEPS,
                    **traits)

    x = floats(2, 3, 5, low=-4, high=4)
    yield case("ties and extremes", [f32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -np.inf, np.inf]),
                                     *grid(1, 3, i8)], 10)
    yield case("with no zero point", [x, scales(1)], 13)
    yield case("along an axis", [x, scales(3), Stored(codes(3))], 13)
    yield case("with given parameters", [x, scales(5).array, codes(5, dtype=i8)], 13, {"axis": -1})
    yield case("in blocks", [x, scales(2, 3, 3), Stored(codes(2, 3, 3))], 21,
               {"axis": 2, "block_size": 2})
    yield case("to int16", [x, Stored(1e-4, f32)], 21, {"output_dtype": TensorProto.INT16})
    # ONNX Runtime 1.24 truncates these instead of rounding.
    yield case("float16", [x.astype(np.float16), scales(dtype=np.float16), Stored(7, i8)], 19,
               use_reference=True)
    yield case("at a stated precision", [f32([100.6, 100.9]), *grid(1, 0)], 23,
               {"precision": TensorProto.BFLOAT16}, expected=[u8([100, 101])])
    yield case("int32", [integers(6, low=-900, high=900, dtype=np.int32), *grid(7, 1, i8)], 13,
               use_reference=True)
    yield case("nothing", [floats(0, 3), scales(3), Stored(codes(3))], 13, use_reference=True)
    yield case("as Microsoft", [x, scales(2), Stored(codes(2))], 13, {"axis": 0}, domain=MICROSOFT)
    yield case("with too few scales", [x, scales(2)], 13, error="2 scales or zero points for axis")
    yield case("with too few blocks", [x, scales(2, 3, 2)], 21, {"axis": 2, "block_size": 2},
               error="need scales and zero points of [2,3,3]")
    yield case("in negative blocks", [x, scales(2, 3, 2)], 21, {"block_size": -2},
               error="block_size must be positive")
    yield case("to float32", [x, scales()], 21, {"output_dtype": TensorProto.FLOAT},
               error="nothing can be quantized to")
    for dtype in int4, uint4, int2, uint2, float8_e4m3fn, float8_e5m2, float4_e2m1fn:
        is_integer = "int" in dtype.__name__
        yield round_trip(f"round trip through {dtype.__name__}", x * (1 if is_integer else 90),
                         Stored([0.3, 0.5, 30], f32), Stored([int(is_integer), 0, 0], dtype), 25,
                         no_gradient=STEPS, use_reference=True)
    yield round_trip("round trip without saturating", f32([1, 300, 500, -900]),
                     *grid(1, 0, float8_e4m3fn), 21, saturate=0, no_gradient=STEPS,
                     use_reference=True)
    # Steps this fine let finite differences see the slope, and its absence beyond the range.
    yield round_trip("round trip in fine steps", floats(4, 6), *grid(1.5e-5, 900, np.int16), 21)
    for name, values in ("mixed", x), ("positive", abs(x)), ("zeros", x * 0):
        yield node(f"dynamic {name}", "DynamicQuantizeLinear", [values], 11, outputs=3,
                   no_gradient=STEPS)


def dequantizing():
    def case(name, inputs, opset, attrs=None, **traits):
        return node(f"dequantize {name}", "DequantizeLinear", inputs, opset, attrs, **traits)

    yield case("a tensor", operand(2, 3, dtype=i8), 10)
    yield case("with given scales", [codes(2, 3, 4), scales(3).array, codes(3)], 13)
    yield case("int32", [integers(4, low=-2**30, high=2**30, dtype=np.int32), scales(4)], 13,
               {"axis": 0})
    yield case("int4 in blocks", [Stored(integers(5, 3, low=-8, high=8), int4), scales(3, 3).array,
                                  Stored(integers(3, 3, low=-8, high=8), int4)], 21,
               {"axis": 0, "block_size": 2})
    yield case("to float16", [codes(5, dtype=np.uint16), scales(dtype=np.float16)], 21)
    yield case("to a stated type", [u8([1, 255]), Stored(1.5, bfloat16)], 23,
               {"output_dtype": TensorProto.FLOAT}, expected=[f32([1.5, 382.5])])
    yield case("as Microsoft", operand(2, 3, dtype=np.int16), 13, domain=MICROSOFT)
    yield case("with a foreign zero point", [codes(2), *grid(1, 1, i8)], 13,
               error="must have the type of its codes")


def between(name, op, inputs, attrs=None, **traits):
    """An op on the codes of a fine grid, where finite differences see a slope."""
    values = {"x": floats(2, 3, 4), "s": Stored(3.1e-5, f32), "z": Stored(5, np.int16), **inputs}
    nodes = [make_node("QuantizeLinear", ["x", "s", "z"], ["q"]),
             make_node(op, ["q", *inputs], ["r"], **(attrs or {})),
             make_node("DequantizeLinear", ["r", "s", "z"], ["y"])]
    return graph(f"codes through {name}", nodes, values, ["y"], 21, use_reference=True, **traits)


def other_ops_on_codes():
    yield between("Transpose", "Transpose", {})
    yield between("Gather", "Gather", {"i": Stored([2, 0], np.int32)}, {"axis": 1})
    yield between("Pad", "Pad", {"p": Stored([0, 1, 0, 0, 0, 2]), "c": Stored(9, np.int16)})
    yield between("Add", "Add", {"b": Stored(30000, np.int16)},
                  no_gradient="integers wrap around, and a gradient through them is an error")


def products():
    def integer(name, inputs, **traits):
        return node(f"integer product {name}", "MatMulInteger", inputs, 10, **traits)

    yield integer("of batches", [codes(2, 3, 5), codes(5, 4, dtype=i8), codes(),
                                 codes(4, dtype=i8)])
    yield integer("by rows", [codes(2, 3, 5), codes(2, 5, 4), codes(2, 3, 1), codes(2, 1, 4)],
                  use_reference=True)
    yield integer("of vectors", [codes(5), Stored(codes(5))])
    yield integer("with a vector", [codes(3, 5), Stored(codes(5)), Stored(9, u8)])
    deep = 255 - integers(2, 1101, low=0, high=2, dtype=u8)
    yield integer("past 24 bits", [deep, Stored(deep.T)])
    small = integers(1101, 1, low=50, high=52, dtype=i8)
    yield integer("deep with small weights", [deep, Stored(small)], use_reference=True)
    yield integer("past 32 bits", [np.full((1, 33100), 255, u8), np.full((33100, 1), 255, u8)],
                  use_reference=True)
    yield integer("of floats", [floats(2, 2), codes(2, 2)], error="quantized to 8 bits")
    yield integer("with too many zero points", [codes(2, 2), codes(2, 1), None, codes(3)],
                  error="3 scales or zero points")
    columns = [Stored(codes(5, 4, dtype=i8)), scales(4), Stored(codes(4, dtype=i8))]
    yield node("linear product", "QLinearMatMul", [*operand(2, 3, 5), *columns, *grid(0.1, 99)], 10)
    yield node("linear product of int8", "QLinearMatMul",
               [*operand(3, 5, dtype=i8), *operand(2, 5, 2, dtype=i8), *grid(0.1, -3, i8)], 21)
    bias = Stored(integers(4, low=-5000, high=5000, dtype=np.int32))
    yield node("QGemm", "QGemm", [*operand(5, 3), *columns, bias, *grid(0.1, 99)], 13,
               {"transA": 1, "alpha": 0.5}, domain=MICROSOFT)
    yield node("QGemm to floats", "QGemm", [*operand(3, 5), *operand(4, 5)], 13, {"transB": 1},
               domain=MICROSOFT)
    yield node("product to floats", "MatMulIntegerToFloat",
               [codes(2, 3, 5), columns[0], scales(), columns[1], codes(), columns[2], floats(4)],
               13, domain=MICROSOFT)
    yield node("dynamic product", "DynamicQuantizeMatMul", [floats(2, 3, 5), *columns, floats(4)],
               13, domain=MICROSOFT, no_gradient=STEPS)


def convolutions():
    yield node("integer convolution", "ConvInteger",
               [codes(1, 4, 5, 4), Stored(codes(6, 2, 3, 2)), codes(), Stored(77, u8)], 10,
               {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]})
    # Large enough for Winograd's way, and bright enough to overflow float32 by it.
    bright = np.broadcast_to(255 - integers(1, 32, 1, 1, low=0, high=9, dtype=u8), (1, 32, 20, 20))
    filters = np.broadcast_to(255 - integers(1, 32, 3, 3, low=0, high=9, dtype=u8), (32, 32, 3, 3))
    yield node("integer convolution past 24 bits", "ConvInteger", [bright, Stored(filters)], 10,
               {"pads": [1] * 4})
    bias = Stored(integers(3, low=-5000, high=5000, dtype=np.int32))
    for name, space in ("1", [6]), ("2", [4, 5]), ("3", [3, 3, 3]):
        weights = [Stored(codes(3, 2, *[2] * len(space), dtype=i8)), scales(3), Stored([0] * 3, i8)]
        yield node(f"linear convolution in {name}-D", "QLinearConv",
                   [*operand(2, 2, *space), *weights, *grid(0.2, 120), bias], 10,
                   {"auto_pad": "SAME_UPPER"})
    yield node("linear convolution channels-last", "QLinearConv",
               [*operand(1, 4, 5, 2), *operand(3, 2, 2, 2), *grid(0.2, 120)], 13,
               {"channels_last": 1}, domain=MICROSOFT)


def linear_ops():
    def case(name, op, inputs, **attrs):
        return node(f"QLinear{op}{name}", f"QLinear{op}", inputs, 13, attrs, domain=MICROSOFT)

    for name, t in ("", u8), (" of int8", i8):
        yield case(name, "Add", [*operand(2, 3, 4, dtype=t), *operand(4, dtype=t),
                                 *grid(0.05, 99, t)])
        yield case(name, "Mul", [*operand(3, 1, dtype=t), *operand(3, 4, dtype=t), scales()])
        yield case(name, "Sigmoid", [*operand(3, 4, dtype=t), *grid(1 / 200, 5, t)])
        yield case(name, "LeakyRelu", [*operand(3, 4, dtype=t), *grid(0.03, 50, t)], alpha=0.2)
        for opset, scale in (11, 1 / 256), (13, 0.0051):
            yield case(f"{name} {opset}", "Softmax",
                       [*operand(2, 3, 4, dtype=t), *grid(scale, np.iinfo(t).min, t)], axis=1,
                       opset=opset)
    yield case("", "Concat", [*grid(0.03, 99), *operand(2, 1, 3), *operand(2, 2, 3)], axis=-2)
    yield case("", "Where", [bools(2, 3), *operand(2, 3), *operand(3), *grid(0.03, 99)])
    for name, last in ("", 0), (" channels-last", 1):
        inputs = [*operand(1, 3, 4, 5), *grid(0.02, 99)]
        yield case(name, "GlobalAveragePool", inputs, channels_last=last)
        yield case(name, "AveragePool", inputs, channels_last=last, kernel_shape=[2, 3],
                   pads=[1, 1, 0, 1], strides=[1, 2])
    yield node("QLinearConcat short of a scale", "QLinearConcat", [*grid(1, 0), codes(2)], 13,
               {"axis": 0}, domain=MICROSOFT, error="each part needs a scale")


def packed_weights():
    def product(name, bits, rest, depth=40, **traits):
        inputs = [floats(2, 3, 40), Stored(codes(5, 3, 2 * bits)), scales(5, 3), *rest]
        return node(f"MatMulNBits {name}", "MatMulNBits", inputs, 21,
                    {"K": depth, "N": 5, "bits": bits, "block_size": 16}, domain=MICROSOFT,
                    **traits)

    for bits in 2, 4, 8:
        yield product(f"of {bits} bits", bits, [])
        yield product(f"of {bits} bits with zero points", bits,
                      [Stored(codes(5, -(-3 * bits // 8))), None, floats(5)])
    yield product("with real zero points", 4, [Stored(floats(5, 3, low=5, high=9))])
    yield product("with an index of blocks", 4,
                  [None, Stored(integers(48, low=0, high=3, dtype=np.int32))])
    yield product("of 3 bits", 3, [], error="bits must be 2, 4 or 8")
    yield product("with a depth that lies", 4, [], depth=2**40, error="need B to be")

    def gather(name, data, *rest, **attrs):
        return node(f"GatherBlockQuantized {name}", "GatherBlockQuantized",
                    [Stored(data), np.int64([[2, 0], [-1, 1]]), *rest], 21,
                    {"block_size": 16, **attrs}, domain=MICROSOFT)

    nibbles = integers(3, 40, low=0, high=16)
    yield gather("of int4", (nibbles - 8).astype(int4), scales(3, 3))
    yield gather("of uint4", nibbles.astype(uint4), scales(3, 3))
    yield gather("within blocks", nibbles.astype(uint4), scales(3, 3),
                 Stored(nibbles[:, :3], uint4), gather_axis=1)
    yield gather("after blocks", nibbles.T.astype(uint4), scales(3, 3), gather_axis=1,
                 quantize_axis=0)
    yield gather("of packed bytes", codes(3, 24), scales(3, 3))
    yield gather("of bytes with zero points", codes(3, 32), scales(3, 4), Stored(codes(3, 2)))
    yield gather("of whole bytes", codes(3, 24), scales(3, 2), bits=8)


def recurrences():
    def lstm(name, count, each, optional, **attrs):
        weights = [Stored(codes(count, rows, 12, dtype=i8)) for rows in (5, 3)]
        parameters = [scales(count, *each), Stored(np.zeros((count, *each)), i8)]
        return node(f"dynamic LSTM {name}", "DynamicQuantizeLSTM",
                    [floats(5, 3, 5), *weights, *optional, *parameters, *parameters], 13,
                    {"hidden_size": 3, **attrs}, 3, MICROSOFT, no_gradient=STEPS)

    yield lstm("reversed", 1, [], [None] * 5, direction="reverse")
    yield lstm("with everything", 2, [12],
               [floats(2, 24), np.int32([4, 1, 2]), floats(2, 3, 3), floats(2, 3, 3), floats(2, 9)],
               direction="bidirectional", clip=2.5)


def cases():
    for group in (quantizing, dequantizing, other_ops_on_codes, products, convolutions, linear_ops,
                  packed_weights, recurrences):
        yield from group()

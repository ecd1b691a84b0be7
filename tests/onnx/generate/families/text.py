"""Matrix products, norms, attention and recurrent nets."""

import numpy as np
from onnx.helper import make_node

from ..case import Stored, bools, floats, graph, integers, node
from ..oracle import answers


def int32(*values):
    return np.array(values, np.int32)


def products():
    shapes = [((2, 3), (3, 4)), ((2, 2, 3), (3, 4)), ((3,), (3,)), ((3,), (2, 3, 2)),
              ((2, 2, 3), (3,)), ((2, 1, 2, 3), (3, 3, 2)), ((2, 3), (2, 3, 2)),
              ((2, 2, 0), (0, 3)), ((0, 2, 3), (3, 2))]
    for a, b in shapes:
        yield node(f"matmul {a} {b}", "MatMul", [floats(*a), floats(*b)], 13, use_reference=True)
    yield node("matmul weight", "MatMul", [floats(2, 3, 4), Stored(floats(4, 2))], 13)
    yield node("matmul integers", "MatMul", [integers(2, 2, 3), integers(3, 2)], 13)
    yield graph("matmul turned rows",
                [make_node("Transpose", ["x"], ["t"], perm=[1, 0, 2]),
                 make_node("MatMul", ["t", "w"], ["y"])],
                {"x": floats(2, 3, 4), "w": floats(4, 2)}, ["y"], 13)
    yield node("matmul misfit", "MatMul", [floats(2, 3), floats(2, 3)], 13,
               error="inner dimensions differ")
    yield node("matmul scalar", "MatMul", [floats(), floats(2)], 13, error="cannot be a scalar")
    yield node("gemm bias", "Gemm", [floats(2, 3), Stored(floats(4, 3)), floats(4)], 7,
               {"transB": 1})
    yield node("gemm scaled", "Gemm", [floats(3, 2), floats(3, 4), floats(2, 1)], 13,
               {"transA": 1, "alpha": 0.5, "beta": -2.0})
    yield node("gemm integers", "Gemm", [integers(2, 3), integers(3, 2), integers(1)], 13,
               {"alpha": 2.0}, use_reference=True)
    yield node("gemm large C", "Gemm", [floats(1, 3), floats(3, 4), floats(2, 4)], 13,
               error="does not broadcast")
    equations = {
        "ij,jk": [(2, 3), (3, 2)], "ji": [(2, 3)], "...ii -> ...i": [(2, 3, 3)], "ii": [(3, 3)],
        "b...d, ...d": [(2, 1, 3), (2, 3)], "ij,jk,kl,l->i": [(2, 3), (3, 2), (2, 2), (2,)],
        "...i,j,...j->i...": [(2, 3), (2,), (2, 2)], ",i->i": [(), (2,)]}
    for equation, operands in equations.items():
        yield node(f"einsum {equation}", "Einsum", [floats(*s) for s in operands], 12,
                   {"equation": equation}, use_reference=True)
    yield node("einsum broadcast", "Einsum", [floats(1, 3), floats(2, 3)], 12,
               {"equation": "bi,bi->b"}, needs_shapes="a named axis broadcasts")
    for equation, error in (("ij,jk", "needs 2 inputs"), ("i->i", "names 1 axes"),
                            ("i1", "stray"), ("ij->ii", "repeats")):
        yield node(f"einsum bad {equation}", "Einsum", [floats(2, 2)], 12, {"equation": equation},
                   error=error)


def norms():
    x = floats(2, 3, 4)
    yield node("layer norm", "LayerNormalization", [x, floats(4), floats(4)], 17, outputs=3)
    yield node("layer norm axes", "LayerNormalization", [x, floats(3, 4)], 17,
               {"axis": 1, "epsilon": 0.1}, outputs=3)
    yield node("layer norm float16", "LayerNormalization",
               [(x * 400).astype(np.float16), floats(4, dtype=np.float16)], 17)
    yield node("layer norm bad axis", "LayerNormalization", [x, floats(4)], 17, {"axis": 3},
               error="axis")
    yield node("rms norm", "RMSNormalization", [x, floats(3, 4)], 23, {"axis": -2})
    yield node("simplified norm", "SimplifiedLayerNormalization", [x, floats(4)], 17)
    for form in ("none", "tanh"):
        yield node(f"gelu {form}", "Gelu", [x * 3], 20, {"approximate": form})


def attention():
    def case(name, inputs, outputs=1, opset=23, traits=None, **attrs):
        return node(f"attention {name}", "Attention", inputs, opset, attrs, outputs,
                    **(traits or {}))

    qkv = [floats(2, 4, 2, 2), floats(2, 2, 3, 2), floats(2, 2, 3, 3)]
    past = [floats(2, 2, 1, 2), floats(2, 2, 1, 3)]
    seen = bools(2, 3) | [True, False, False]
    yield case("grouped", qkv)
    yield case("3-D", [floats(2, 2, 8), floats(2, 3, 4), floats(2, 3, 6)], q_num_heads=4,
               kv_num_heads=2, scale=0.3, is_causal=1)
    yield case("bool mask", [*qkv, seen], is_causal=1)
    yield case("blind query", [*qkv, seen & [[True], [False]]],
               traits={"no_gradient": "rounding hides the blind query's scores"})
    yield case("causal past", [*qkv, None, *past], 3, is_causal=1)
    yield case("causal softcap", qkv, is_causal=1, softcap=1.5)
    for mode in range(4):
        yield case(f"stage {mode}", [*qkv, floats(2, 1, 2, 4), *past], 4, softcap=0.7,
                   qk_matmul_output_mode=mode, traits={"use_reference": True})
    yield case("short mask", [*qkv, floats(2, 1, 2, 2), None, None, np.array([1, 2])], opset=24,
               traits={"use_reference": True})
    yield case("odd heads", [floats(1, 3, 2, 2), floats(1, 2, 2, 2), floats(1, 2, 2, 2)],
               traits={"error": "cannot share"})
    yield case("no heads", [floats(1, 2, 2)] * 3, q_num_heads=0, kv_num_heads=0,
               traits={"error": "among 0 heads"})
    yield case("half a past", [*qkv, None, past[0]], traits={"error": "given together"})

    tables = [floats(5, 2), floats(5, 2), integers(2, 3, low=0, high=5)]
    yield node("rotary", "RotaryEmbedding", [floats(2, 2, 3, 4), *tables], 23)
    yield node("rotary part", "RotaryEmbedding", [floats(2, 3, 12), *tables], 23,
               {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": 1})
    yield node("rotary without positions", "RotaryEmbedding",
               [floats(2, 2, 3, 4), floats(2, 3, 2), floats(2, 3, 2)], 23, {"interleaved": 1})
    yield node("rotary narrow table", "RotaryEmbedding", [floats(2, 2, 3, 8), *tables], 23,
               error="cos_cache must give")


def swapped(arrays):
    return [array.swapaxes(0, 1) for array in arrays]


def recurrent():
    for op, gates, states in (("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)):
        def inputs(directions, steps=3, lengths=None):
            width = 2 * gates
            return [floats(steps, 3, 2), floats(directions, width, 2), floats(directions, width, 2),
                    floats(directions, 2 * width), lengths,
                    *[floats(directions, 3, 2) for _ in range(states)]]

        def case(name, given, traits=None, **attrs):
            return node(f"{op} {name}", op, given, 14, {"hidden_size": 2, **attrs}, 1 + states,
                        **(traits or {}))

        yield case("plain", inputs(1)[:3])
        yield case("reverse", inputs(1), direction="reverse", clip=0.9)
        # For an empty sequence, ONNX Runtime's reversed RNN gives a state that is not 0.
        lengths = int32(3, 1, 2 if op == "RNN" else 0)
        yield case("lengths", inputs(2, lengths=lengths), direction="bidirectional")
        # Neither oracle runs this layout with initial states, so the other one's answers serve.
        given = inputs(2, steps=4)
        y, *last = answers(case("", given, direction="bidirectional"))
        yield case("batch first", [*swapped(given[:1]), *given[1:5], *swapped(given[5:])],
                   {"expected": [y.transpose(2, 0, 1, 3), *swapped(last)]},
                   direction="bidirectional", layout=1)
        yield case("too long", inputs(1, lengths=int32(1, 4, 1)), {"error": "from 0 to 3"})
        yield case("wrong size", inputs(1), {"error": "W must have the shape"}, hidden_size=3)
        if op == "RNN":
            yield case("long", inputs(1, steps=130))
            yield case("bad activation", inputs(1), {"error": "no activation"}, activations=["Cos"])
        elif op == "GRU":
            yield case("reset last", inputs(1), linear_before_reset=1)
            yield case("activations", inputs(2), direction="bidirectional",
                       activations=["HardSigmoid", "LeakyRelu", "Softsign", "Elu"],
                       activation_alpha=[0.1, 0.3, 0.7], activation_beta=[0.4])
        else:
            yield case("peepholes", [*inputs(2), floats(2, 6)], direction="bidirectional")
            yield case("coupled", inputs(1), input_forget=1)
            yield case("activations", inputs(1), activations=["Sigmoid", "ScaledTanh", "Affine"],
                       activation_alpha=[0.8, 0.5], activation_beta=[1.5, 0.1])


def fused():
    def case(op, name, inputs, outputs=1, traits=None, **attrs):
        return node(f"fused {op} {name}", op, inputs, 17, attrs, outputs, "com.microsoft",
                    **(traits or {}))

    x = floats(2, 3, 4)
    for op in ("Gelu", "QuickGelu"):
        yield case(op, "alone", [x])
    for op in ("BiasGelu", "FastGelu"):
        yield case(op, "biased", [x, floats(4)])
    for op, vectors in (("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)):
        values = {f"x{i}": value for i, value in
                  enumerate([x, floats(2, 3, 4), *[floats(4) for _ in range(vectors)]])}
        only = make_node(op, list(values), ["y", "", "", "sum"], domain="com.microsoft")
        yield graph(f"fused {op}", [only], values, ["y", "sum"], 17)
    ids = integers(2, 3, low=0, high=2, dtype=np.int32)
    padding = int32([1, 1, 0], [1, 1, 1])
    yield case("EmbedLayerNormalization", "whole",
               [ids, 1 - ids, floats(2, 4), floats(5, 4), floats(2, 4), floats(4), floats(4),
                padding], 3)
    yield case("FusedMatMul", "turned", [floats(3, 2, 4), floats(2, 2, 3)], alpha=0.5, transA=1,
               transB=1, transBatchA=1)

    projection = [x, floats(4, 12), floats(12)]
    yield case("Attention", "lengths", [*projection, int32(2, 3), None, floats(1, 2, 3, 3)],
               num_heads=2)
    yield case("Attention", "starts", [*projection, int32(2, 3, 0, 1)], num_heads=2,
               traits={"needs_shapes": "the mask's length tells its form"})
    yield case("Attention", "sizes", [x, floats(4, 10), floats(10), padding], num_heads=2,
               qkv_hidden_sizes=[4, 4, 2])
    yield case("Attention", "past", [*projection, None, floats(2, 2, 2, 1, 2)], 2, num_heads=2,
               unidirectional=1)
    yield case("Attention", "rotary", projection, num_heads=2, do_rotary=1,
               traits={"error": "do_rotary"})
    yield case("MultiHeadAttention", "biased",
               [floats(2, 2, 4), x, floats(2, 3, 4), floats(12), padding], num_heads=2,
               traits={"needs_shapes": "the bias is split by the query's width"})
    yield case("MultiHeadAttention", "past",
               [x, floats(2, 3, 4), floats(2, 3, 4), None, None, None, floats(2, 2, 1, 2),
                floats(2, 2, 1, 2)], 3, num_heads=2, unidirectional=1)

    tables = [Stored(floats(6, 8)), Stored(floats(6, 8))]
    heads = {"num_heads": 2, "kv_num_heads": 1}
    yield case("GroupQueryAttention", "prompt",
               [floats(1, 4, 32), None, None, None, None, int32(3), np.int32(4)], 3, **heads,
               local_window_size=2, softcap=1.0)
    cache = floats(2, 2, 1, 3, 16)
    yield case("GroupQueryAttention", "next token",
               [floats(2, 1, 32), floats(2, 1, 16), floats(2, 1, 16), *cache, int32(3, 1),
                np.int32(4), *tables], 3, **heads, do_rotary=1)
    yield case("RotaryEmbedding", "offset", [floats(1, 2, 32), np.array([3]), *tables],
               traits={"needs_shapes": "the width tells the number of heads"})
    yield case("RotaryEmbedding", "positions", [floats(1, 1, 2, 16), np.array([[4, 1]]), *tables],
               interleaved=1)


def cases():
    for group in (products, norms, attention, recurrent, fused):
        yield from group()

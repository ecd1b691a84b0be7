"""CTC, quantization, the rarer pooling, cells and optimizers, and the older versions of ops."""

from typing import Any

import numpy as np

from ..draft import Draft
from ..table import ANY, F32, FLOAT, INT, SIGNED, Table
from .linalg import band
from .state import OPTIMIZERS, optimizer

table = Table("networks")

SINGLE_PRECISION = {"precision": "float32"}  # TensorFlow's CTC adds probabilities in float32, whatever the dtype.


def ctc_loss(c: Draft) -> Any:
    c.compare = dict(SINGLE_PRECISION)
    steps, batch, classes = c.between(3, 6), c.between(1, 3), c.between(2, 4)
    attrs = c.flags("ctc_merge_repeated", "preprocess_collapse_repeated", "ignore_longer_outputs_than_inputs")
    lengths = [c.between(steps - 2, steps) for _ in range(batch)]
    spare = int(attrs.get("ignore_longer_outputs_than_inputs", False))
    places = [[row, k] for row, length in enumerate(lengths) for k in range(c.between(1, min(3, length + spare)))]
    labels = [c.between(0, classes - 2) for _ in places]
    outputs = c.run(c.tensor((steps, batch, classes)), c.of(places, "int64"), labels, lengths, **attrs)
    return outputs if c.forward else outputs[0]


def labelled(labels: list[int], steps: int) -> Any:
    places = np.array([[0, k] for k in range(len(labels))], "int64").reshape(-1, 2)
    return lambda c: c.run(c.tensor((3, 1, 3)), places, labels, [steps])


def ctc_decoder(c: Draft) -> Any:
    c.compare = dict(SINGLE_PRECISION)
    steps, batch, classes = c.between(2, 9), c.between(1, 3), c.between(2, 5)
    logits = c.tensor((steps, batch, classes), -3, 3)
    if c.op == "CTCGreedyDecoder":
        attrs = c.some(blank_index=c.between(-classes, classes - 1))
    else:
        attrs = {"beam_width": (width := c.pick(1, 2, 3, 5, 30)), "top_paths": c.between(1, min(width, 2))}
    lengths = [c.between(attrs.get("top_paths", 1) - 1, steps) for _ in range(batch)]
    return c.run(logits, lengths, merge_repeated=c.flag(), **attrs)


table.sweep("CTCLoss", FLOAT, ctc_loss, n=15, grad=False)
table.extra("CTCLoss", FLOAT, ctc_loss, gradient=10)
table.point("CTCLoss", F32, "no alignment", labelled([1, 1], 2))
table.point("CTCLoss", F32, "padded labels", labelled([0, 2, 2], 3))
table.reject("CTCLoss", "too few steps", labelled([0, 1], 1))
table.reject("CTCLoss", "a label after the padding", labelled([2, 0], 3))
table.reject("CTCLoss", "no labels", labelled([], 3))
table.sweep("CTCGreedyDecoder", FLOAT, ctc_decoder, n=11, grad=False)
table.sweep("CTCBeamSearchDecoder", FLOAT, ctc_decoder, n=39, grad=False)
table.reject(
    "CTCBeamSearchDecoder", "too few paths", lambda c: c.run(c.tensor((1, 1, 2)), [1], beam_width=5, top_paths=3)
)


def fake_quant(c: Draft) -> Any:
    shape = c.shape(1, 4) if "PerChannel" in c.op else c.shape()
    per_range = shape[-1:] if "PerChannel" in c.op else ()
    low = c.tensor(per_range, -1.5, 0.3)
    high = c.of(low + c.tensor(per_range, 0.3, 2.5))
    attrs = c.some(num_bits=c.pick(2, 4, 8, 16), narrow_range=c.flag())
    inputs = [c.tensor(shape) for _ in range(2 if "Gradient" in c.op else 1)]
    if "Args" in c.op:
        return c.run(*inputs, **attrs, **c.some(min=float(low), max=float(high)))
    is_set = c.rng.random(per_range) < 0.85
    return c.run(*inputs, c.of(low * is_set), c.of(high * is_set), **attrs)


def round_trip(c: Draft) -> Any:
    shape = c.shape(1, empty=False)
    axis = c.between(-1, len(shape) - 1)
    per_range = (shape[axis],) if axis >= 0 else ()
    inputs = [c.tensor(shape), c.tensor(per_range, -1.5, 0), c.tensor(per_range, 0.2, 1.5)]
    if "Grad" in c.op:
        return c.run(c.tensor(shape), *inputs, axis=axis)
    attrs = c.flags("range_given", "signed_input", "narrow_range") | {"axis": axis}
    if c.op.endswith("V3"):
        return c.run(*inputs, c.pick(2, 5, 8), **attrs)
    return c.run(*inputs, **attrs, **c.some(num_bits=c.pick(2, 5, 20), round_mode=c.pick("HALF_UP", "HALF_TO_EVEN")))


def halfway(c: Draft) -> Any:
    x = c.of([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 9])
    modes = ("HALF_UP", "HALF_TO_EVEN")
    return [c.run(x, -8.0, 7.0, num_bits=4, range_given=True, round_mode=mode) for mode in modes]


for kind in ("Args", "Vars", "VarsPerChannel"):
    table.sweep(f"FakeQuantWithMinMax{kind} FakeQuantWithMinMax{kind}Gradient", F32, fake_quant, n=7)
table.reject("FakeQuantWithMinMaxArgs", "one bit", lambda c: c.run(c.tensor((2,)), num_bits=1))
table.reject("FakeQuantWithMinMaxArgs", "no range", lambda c: c.run(c.tensor((2,)), min=1.0, max=1.0))
table.sweep("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4", FLOAT, round_trip, 11, False)
table.extra("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4", FLOAT, round_trip, gradient=4)
table.sweep("QuantizeAndDequantizeV4Grad", FLOAT, round_trip, n=5, grad=False)
table.point("QuantizeAndDequantizeV4", FLOAT, "halfway between levels", halfway)
table.reject("QuantizeAndDequantizeV4", "no range", lambda c: c.run(c.tensor((2,)), 1.0, -1.0, range_given=True))


def fractional(c: Draft) -> Any:
    x = c.distinct((c.between(1, 2), c.between(3, 11), c.between(3, 7), c.between(1, 2)))
    attrs = c.flags("overlapping", "pseudo_random") | {"seed": c.between(1, 99), "seed2": c.between(0, 99)}
    ratios = [1.0, c.pick(1.44, 1.8, 2.3), c.pick(1.0, 1.5, 2.9), 1.0]
    return c.run(x, pooling_ratio=ratios, deterministic=True, **attrs)


def scatter_to_argmax(c: Draft) -> Any:
    shape = (2, c.between(2, 4), c.between(2, 4), c.between(1, 2))
    attrs = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "SAME"} | c.flags("include_batch_in_index")
    x = c.input(c.distinct(shape))
    return c.run(x, c.tensor(shape), c.step("MaxPoolWithArgmax", x, **attrs)[1], **attrs)


def convolution(c: Draft) -> Any:
    rank, batch_dims = c.cycle(2, 3), c.between(1, 2)
    x = c.tensor((*[2, 1][:batch_dims], *[3] * rank, 2))
    attrs = {"strides": [1, *[c.between(1, 2)] * rank, 1], "padding": c.pick("SAME", "VALID")}
    return c.run(x, c.tensor((*[2] * rank, 2, 2)), **attrs, batch_dims=batch_dims)


def padded_convolution(c: Draft) -> Any:
    """Of one image: on later ones, TensorFlow's fused kernel disagrees with the ops that it fuses."""
    margins = [[0, 0], [c.between(0, 2), 1], [0, c.between(0, 2)], [0, 0]]
    attrs = {"mode": c.pick("REFLECT", "SYMMETRIC"), "strides": [1, 2, 1, 1], "padding": c.pick("SAME", "VALID")}
    x, kernel = c.tensor((1, 3, 4, 2)), c.tensor((2, 2, 2, 1))
    if c.op == "FusedPadConv2D":
        return c.run(x, margins, kernel, **attrs)
    return c.run(x, [5, 3], margins, kernel, **attrs, **c.flags("resize_align_corners"))


table.sweep("FractionalMaxPool FractionalAvgPool", SIGNED, fractional, n=9, grad=False)
table.extra("FractionalMaxPool FractionalAvgPool", FLOAT, fractional, gradient=4)
table.reject(
    "FractionalMaxPool", "a ratio beyond the size", lambda c: c.run(c.tensor((1, 2, 2, 1)), pooling_ratio=[1, 3, 1, 1])
)
table.sweep("MaxPoolGradWithArgmax", FLOAT, scatter_to_argmax, n=4, grad=False)
table.extra("Conv", FLOAT, convolution, forward=6)
table.extra("FusedPadConv2D FusedResizeAndPadConv2D", F32, padded_convolution, forward=4)


def lstm(c: Draft) -> Any:
    steps, batch, inputs, cells = c.between(1, 3), c.between(1, 2), c.between(1, 3), c.between(1, 2)
    is_cell = "Cell" in c.op
    state = (batch, cells)
    shapes = [state, state, (inputs + cells, 4 * cells), (cells,), (cells,), (cells,), (4 * cells,)]
    x = c.tensor((batch, inputs) if is_cell else (steps, batch, inputs))
    operands = [x, *(c.tensor(shape, -1, 1) for shape in shapes)]
    peeps = {"use_peephole": c.turn % 2 == 0}
    if c.op == "LSTMBlockCellGrad":
        return c.run(*operands, *(c.tensor(state, 0, 1) for _ in range(8)), **peeps)
    attrs = peeps | c.some(cell_clip=c.pick(-1.0, 0.5)) | ({} if "V2" in c.op else c.some(forget_bias=0.3))
    if is_cell:
        return c.run(*operands, **attrs)
    used = c.between(1, steps)
    outputs = c.run(c.of(used, "int64"), *operands, **attrs)
    return outputs if used == steps and c.forward else [outputs[1], outputs[6]]


def gru(c: Draft) -> Any:
    batch, inputs, cells = c.dims(3, limit=12)
    shapes = [(batch, inputs), (batch, cells), (inputs + cells, 2 * cells), (inputs + cells, cells)]
    shapes += [(2 * cells,), (cells,), *[(batch, cells)] * (4 if "Grad" in c.op else 0)]
    return c.run(*(c.tensor(shape, -1, 1) for shape in shapes))


table.sweep("LSTMBlockCell LSTMBlockCellGrad BlockLSTM BlockLSTMV2", F32, lstm, n=4, grad=False)
table.extra("BlockLSTM", F32, lstm, gradient=4)
table.sweep("GRUBlockCell GRUBlockCellGrad", F32, gru, n=2, grad=False)


def nth(c: Draft) -> Any:
    shape = c.shape(1, empty=False)
    return c.run(c.distinct(shape), c.between(0, shape[-1] - 1), **c.flags("reverse"))


def isotonic(c: Draft) -> Any:
    return c.run(c.tensor(c.shape(1, 3)), output_dtype="float32" if c.dtype == "float32" else "float64")


def unravel(c: Draft) -> Any:
    dims = c.dims(c.between(1, 3))
    return c.run(c.indices(c.dims(c.between(0, 1)), int(np.prod(dims))), c.index(dims))


def accidental_hits(c: Draft) -> Any:
    true_classes = c.of(c.indices((3, 2), 6), "int64")
    return c.run(true_classes, c.of(c.indices((c.between(0, 5),), 6), "int64"), num_true=2)


table.sweep("NthElement", SIGNED, nth, n=6)
table.point("NthElement", F32, "ties", lambda c: c.run(c.of([[1, 2, 2, 3]]), 1), "gradient")
table.sweep("IsotonicRegression", SIGNED, isotonic, n=9, grad=False)
table.point("IsotonicRegression", F32, "ties", lambda c: c.run(c.of([[3, 3, 1, 3, 2, 0, 0]])))
table.sweep("UnravelIndex", INT, unravel, n=7)
table.reject("UnravelIndex", "beyond the end", lambda c: c.run([6], [2, 3]))
table.sweep("ComputeAccidentalHits", INT[1:], accidental_hits, n=4)
table.sweep("InTopK", F32, lambda c: c.run(c.tensor((4, 3)), c.indices((4,), 3), k=c.between(1, 2)), 2, False)
table.sweep("BiasAddV1", SIGNED, lambda c: c.run(c.tensor((2, 1, 3)), c.tensor((3,))), n=2)


def older_diagonals(c: Draft) -> Any:
    matrix, packed, k, _ = band(c)
    if "V2" not in c.op:
        packed = (*matrix[:-2], min(matrix[-2:]))
    padding = c.const(c.tensor(()), "padding_value")
    inputs = {
        "MatrixDiag": [c.tensor(packed), k, *matrix[-2:], padding],
        "MatrixDiagPart": [c.tensor(matrix), k, padding],
        "MatrixSetDiag": [c.tensor(matrix), c.tensor(packed), k],
    }[c.op.removesuffix("V2")]
    return c.run(*inputs) if "V2" in c.op else c.run(*inputs[: 2 if "Set" in c.op else 1])


def square_blocks(c: Draft) -> Any:
    shape = (1, 3, 2, 2) if c.op == "SpaceToBatch" else (4, 2, 1, 2)
    return c.run(c.tensor(shape), c.index([c.pick([0, 1], [1, 0]), [0, 0]]), block_size=2)


def in_place(c: Draft) -> Any:
    """On a copy, since TensorFlow writes into its input."""
    return c.run(c.step("DeepCopy", c.tensor((4, 2))), [c.between(-4, 3), c.between(0, 6)], c.tensor((2, 2)))


def count_up(c: Draft) -> Any:
    counter = c.variable(c.of(3))
    counts = [c.run(counter, limit=5, T=c.dtype) for _ in range(2 if c.forward else 3)]
    return [*counts, c.read(counter)] if c.forward else ()


table.sweep("MatrixDiag MatrixDiagPart MatrixSetDiag", ANY, older_diagonals, n=3)
table.sweep("MatrixDiagV2 MatrixDiagPartV2 MatrixSetDiagV2", ANY, older_diagonals, n=5, grad=False)
table.sweep("SpaceToBatch BatchToSpace", SIGNED, square_blocks, n=2)
table.sweep("InplaceUpdate InplaceAdd InplaceSub", SIGNED, in_place, n=2, grad=False)
table.sweep("ScatterNdNonAliasingAdd", SIGNED, lambda c: c.run(c.tensor((3,)), [[1], [1]], c.tensor((2,))), n=2)
table.sweep("Empty", ANY, lambda c: c.run(c.shape(), dtype=c.dtype, init=True), n=4, grad=False)
table.sweep("GuaranteeConst ToBool", ANY, lambda c: c.run(c.tensor(c.shape())), n=4, grad=False)
table.sweep("CheckNumericsV2", FLOAT, lambda c: c.run(c.tensor(c.shape()), message="here"), n=2)
table.reject("CheckNumericsV2", "infinite", lambda c: c.run(c.of([1, np.inf]), message="here"))
table.point("ResourceCountUpTo", INT, "to the limit", count_up, "forward error")

RARE_OPTIMIZERS = {
    "ResourceApplyFtrlV2": ("+accum *linear grad lr penalty penalty penalty power", "multiply_linear_by_lr"),
    "ResourceApplyProximalGradientDescent": ("lr penalty penalty grad", ""),
    "ResourceApplyProximalAdagrad": ("+accum lr penalty penalty grad", ""),
    "ResourceApplyAdagradDA": ("*sums +squares grad lr penalty penalty step", ""),
    "ResourceApplyAddSign": ("*m lr decay decay decay grad", ""),
    "ResourceApplyPowerSign": ("*m lr decay decay decay grad", ""),
    "ResourceSparseApplyAdagrad": ("+accum lr grad indices", "update_slots"),
    "ResourceSparseApplyAdadelta": ("+accum +accum_update lr decay epsilon grad indices", ""),
    "ResourceSparseApplyRMSProp": ("+ms *mom lr decay decay epsilon grad indices", ""),
    "ResourceSparseApplyCenteredRMSProp": ("*mg +ms *mom lr decay decay epsilon grad indices", ""),
    "ResourceSparseApplyFtrl": ("+accum *linear grad indices lr penalty penalty power", "multiply_linear_by_lr"),
    "ResourceSparseApplyFtrlV2": (
        "+accum *linear grad indices lr penalty penalty penalty power",
        "multiply_linear_by_lr",
    ),
    "ResourceSparseApplyProximalGradientDescent": ("lr penalty penalty grad indices", ""),
    "ResourceSparseApplyProximalAdagrad": ("+accum lr penalty penalty grad indices", ""),
    "ResourceSparseApplyAdagradDA": ("*sums +squares grad indices lr penalty penalty step", ""),
}
OPTIMIZERS.update(RARE_OPTIMIZERS)
table.sweep(" ".join(RARE_OPTIMIZERS), FLOAT, optimizer, n=5, grad=False)

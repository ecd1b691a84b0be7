"""Small programs of stock ops, which onnx_export.py exports."""

from ctypes import c_void_p
from functools import partial
from typing import Any

import numpy as np
from capstan_library import Capstan, Scope, array, new_context


class Spec:
    """An input. A length of -1 is unknown."""

    def __init__(self, *shape: int, dtype: str = "float32") -> None:
        self.shape, self.dtype = shape, dtype

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Ops(Scope):
    """Calls an op by its name. An input is a handle, or else a list or an array for a constant."""

    MOST_OUTPUTS = 8

    def __init__(self, lib: Capstan) -> None:
        super().__init__(lib, new_context(lib))

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, name)

    def _call(self, name: str, *inputs: Any, **attrs: Any) -> Any:
        lib = self.lib
        op = lib.checked("TFE_NewOp", self._context, name)
        for key, value in attrs.items():
            self._set_attr(op, key,
                           {"type": np.dtype(value).name} if isinstance(value, type) else value)
        handles = [x if isinstance(x, int) else lib.tensor(x, i32 if isinstance(x, list) else None)
                   for x in inputs]
        outputs = array(c_void_p, [None] * self.MOST_OUTPUTS)
        lib.checked("Capstan_CallAll", lib.frame(), lib.checked("Capstan_PrepareOp", op), handles,
                    len(handles), outputs, len(outputs))
        return list(filter(None, outputs)) if outputs[1] else outputs[0]


i32, f32 = np.int32, np.float32
ROWS, CUBE, IMAGE = Spec(-1, 6), Spec(-1, 4, 6), Spec(-1, 6, 8, 4)
ANY_IMAGE, IDS = Spec(-1, -1, -1, 4), Spec(-1, 2, dtype="int32")
Programs = dict[str, tuple[Any, ...]]


def weights(*shape: int) -> Any:
    return np.random.default_rng(len(shape)).uniform(-1, 1, shape).astype(f32)


def elementwise(o: Any) -> Programs:
    def each(names: str) -> Any:
        return lambda *inputs: [getattr(o, name)(*inputs) for name in names.split()]

    def signed(function: Any) -> Any:
        """Of integers of both signs, where the second is never 0."""
        def body(x: Any, y: Any) -> Any:
            one = o.OnesLike(x)
            x, y = o.Sub(o.Square(o.Square(x)), o.AddN(one, one, one)), o.Sub(o.AddN(y, y, y), one)
            return function(x, y)
        return body

    exact = ("AddV2 Sub Mul Maximum Minimum Equal NotEqual Less LessEqual Greater GreaterEqual "
             "FloorDiv FloorMod TruncateDiv TruncateMod Div")
    return {
        "unary": (each("Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 "
                       "Floor IsFinite IsInf IsNan LeakyRelu Log Log1p LogSoftmax Neg OnesLike "
                       "Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Softmax "
                       "Softplus Softsign Sqrt Square StopGradient Tan Tanh ZerosLike L2Loss"),
                  ROWS),
        "tiny": (lambda x: each("Log1p Expm1")(o.Mul(x, f32(1e-9))), ROWS),
        "binary": (each(exact + " RealDiv Pow SquaredDifference DivNoNan MulNoNan Xdivy Xlogy "
                        "Xlog1py Atan2"), CUBE, Spec(6)),
        **{f"integers of {dtype}": (
            signed(each(exact + " BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift")),
            Spec(-1, 9, dtype=dtype), Spec(9, dtype=dtype))
           for dtype in ("int8", "uint8", "int16", "int32", "uint32", "int64")},
        "logic": (lambda a, b: [*each("LogicalAnd LogicalOr Equal")(a, b), o.LogicalNot(a),
                                o.SelectV2(a, b, o.LogicalNot(b)), o.All(a, [1]), o.Any(a, [0])],
                  *[Spec(-1, 2, dtype="bool")] * 2),
        "select": (lambda c, x: [o.Select(c, x, o.Neg(x)), o.ClipByValue(x, f32(-1), f32(0.5)),
                                 o.Bucketize(x, boundaries={"floats": [-1, 0.5]})],
                   Spec(-1, dtype="bool"), CUBE),
        "cast": (lambda x: [o.Cast(x, DstT=to) for to in (np.int8, np.int64, bool, np.float16)],
                 ROWS),
    }


def of_cubes(o: Any) -> dict[str, Any]:
    """Each is exported twice: the second time, its input comes from a Transpose."""
    def sliced(x: Any, starts: Any, ends: Any, steps: Any, **masks: int) -> Any:
        return o.StridedSlice(x, starts, ends, steps, **{k + "_mask": v for k, v in masks.items()})

    pads = [[0, 0], [1, 2], [3, 0]]
    return {
        "reduce": lambda x: [getattr(o, name)(x, axes, keep_dims=keep)
                             for name in ("Sum", "Mean", "Max", "Min", "Prod", "EuclideanNorm")
                             for axes in ([], [1], [0, -1]) for keep in (False, True)],
        "search": lambda x: [o.ArgMax(x, i32(1)), o.ArgMin(x, i32(-1), output_type=i32),
                             *o.TopKV2(x, i32(3)), o.Softmax(x), o.Where(o.Less(x, f32(0)))],
        "scan": lambda x: [getattr(o, name)(x, i32(1), exclusive=a, reverse=b)
                           for name in ("Cumsum", "Cumprod") for a in (False, True)
                           for b in (False, True)],
        "reshape": lambda x: [*(o.Reshape(x, shape) for shape in (
            [-1], [-1, 24], [-1, 6], [-1, 2, 2, 6], [-1, 1, 4, 3, 2, 1], [-1, 8, 3], [2, -1, 6])),
            o.Squeeze(o.ExpandDims(x, i32(2)), squeeze_dims=[-2]),
            o.Shape(x), o.Size(x), o.Rank(x)],
        "join": lambda x: [o.ConcatV2(x, o.Neg(x), i32(-1)), o.Pack(x, o.Neg(x), axis=1),
                           *o.Unpack(x, num=4, axis=1), *o.Split(i32(2), x, num_split=3),
                           *o.SplitV(x, [1, -1], i32(1), num_split=2), o.Tile(x, [1, 2, 3])],
        "slice": lambda x: [
            o.Slice(x, [0, 1, 2], [-1, 2, 3]), o.ReverseV2(x, [0, 2]), o.Roll(x, [1, -8], [0, 2]),
            sliced(x, [0, 3, -2], [0, 0, -9], [1, -2, -1], begin=1, end=1),
            sliced(x, [0, -9], [1, -12], [1, -1], shrink_axis=1),
            sliced(x, [0, 0, -1], [0, 0, 0], [1, 1, 1], new_axis=1, ellipsis=2, shrink_axis=4)],
        "pad": lambda x: [o.Pad(x, pads), o.PadV2(x, pads, f32(7)),
                          *(o.MirrorPad(x, pads, mode=mode) for mode in ("REFLECT", "SYMMETRIC"))],
        "gather": lambda x: [*(o.GatherV2(x, places, i32(1)) for places in (i32(2), [3, 0], [[1]])),
                             o.GatherNd(x, [[0, 1], [0, 3]]), o.MatrixBandPart(x, i32(1), i32(-1)),
                             o.TensorScatterAdd(x, [[0, 1], [0, 1]], weights(2, 6))],
        "product": lambda x: [o.BatchMatMulV2(x, x, adj_y=True), o.BatchMatMulV2(x, weights(6, 2)),
                              o.Einsum(x, weights(6, 3), equation="...Ab,bc->...cA"),
                              o.BiasAdd(x, weights(6)), o.Mul(x, weights(4, 1))],
        "fill": lambda x: [o.Fill(o.Shape(x), f32(2)), o.BroadcastTo(weights(6), o.Shape(x)),
                           o.Range(i32(1), o.Size(x), i32(5)), o.ZerosLike(x),
                           o.BroadcastArgs(o.Shape(x), [3, 1, 1, 6])],
    }


def of_images(o: Any) -> dict[str, Any]:
    """Each is exported for one size and for any."""
    def convolve_back(x: Any, padding: str) -> Any:
        y = o.Conv2D(x, weights(3, 2, 4, 5), strides=[1, 2, 3, 1], padding=padding)
        return o.Conv2DBackpropInput(o.Shape(x), weights(3, 2, 4, 5), y, strides=[1, 2, 3, 1],
                                     padding=padding)

    ones, block = [1, 1, 1, 1], [2, 1]
    statistics = [weights(4), weights(4), weights(4), weights(4) + 2]
    return {
        "convolve": lambda x: [
            o.Conv2D(x, weights(3, 2, 2, 6), strides=ones, dilations=[1, 2, 1, 1], padding="SAME"),
            o.DepthwiseConv2dNative(x, weights(2, 3, 4, 2), strides=[1, 2, 2, 1], padding="SAME"),
            o.Conv3D(o.ExpandDims(x, i32(1)), weights(1, 2, 2, 4, 3), strides=ones + [1],
                     padding="VALID"),
            convolve_back(x, "SAME"), convolve_back(x, "VALID")],
        "convolve precisely": lambda x: o.Conv2D(
            o.Cast(x, DstT=np.float64), weights(3, 2, 2, 6).astype(np.float64), padding="EXPLICIT",
            strides=[1, 2, 1, 1], dilations=[1, 1, 2, 1],
            explicit_paddings=[0, 0, 1, 2, 0, 1, 0, 0]),
        "normalize": lambda x: [
            o.LRN(x, depth_radius=1, alpha=0.3),
            *(o.FusedBatchNormV3(x, *statistics, is_training=flag)[0] for flag in (False, True))],
        "resize": lambda x: [
            getattr(o, name)(x, size, **mapping) for size in ([9, 12], [3, 5], [1, 2])
            for name in ("ResizeBilinear", "ResizeNearestNeighbor")
            for mapping in ({}, {"align_corners": True}, {"half_pixel_centers": True})],
        "blocks": lambda x: [
            o.SpaceToDepth(o.DepthToSpace(x, block_size=2), block_size=2),
            o.BatchToSpaceND(o.SpaceToBatchND(o.Tile(x, [1, 2, 1, 1]), block, [[1, 1], [0, 2]]),
                             block, [[0, 1], [1, 0]])],
    }


def control_flow(o: Any, lib: Capstan) -> Programs:
    def callback(function: Any) -> Any:
        return lib.callback(lambda _invocation, inputs: function(*inputs))

    def cond(condition: Any, if_true: Any, if_false: Any) -> Any:
        return lib.items(lib.checked("Capstan_Cond", lib.frame(), condition, callback(if_true),
                                     callback(if_false)))

    def loop(limit: Any, body: Any, *values: Any) -> Any:
        counted = [o.ZerosLike(limit), *values]
        return lib.items(lib.checked(
            "Capstan_While", lib.frame(), callback(lambda i, *_: [o.Less(i, limit)]),
            callback(lambda i, *rest: [o.AddV2(i, i32(1)), *body(i, *rest)]), counted,
            len(counted)))[1:]

    def rows_of(x: Any) -> Any:
        return o.Unpack(o.Shape(x), num=2)[0]

    def every_other_row(x: Any) -> Any:
        empty = o.TensorListReserve([-1], o.Mul(rows_of(x), i32(2)), element_dtype=f32)
        full, = loop(rows_of(x), lambda i, held: [
            o.TensorListSetItem(held, o.AddV2(i, i), o.GatherV2(x, i, i32(0)))], empty)
        return o.TensorListStack(full, [6], element_dtype=f32)

    def running_sums(x: Any) -> Any:
        """The loop reads its list, and may take no trip."""
        def add(i: Any, held: Any, appended: Any) -> Any:
            total = o.AddV2(o.TensorListGetItem(held, i, [6], element_dtype=f32),
                            o.GatherV2(x, i, i32(0)))
            return [o.TensorListSetItem(held, o.AddV2(i, i32(1)), total),
                    o.TensorListPushBack(appended, o.Mul(x, total))]

        held, appended = loop(o.Sub(rows_of(x), i32(1)), add,
                              o.TensorListReserve([-1], rows_of(x), element_dtype=f32),
                              o.EmptyTensorList([-1, -1], i32(-1), element_dtype=f32))
        return [o.TensorListStack(held, [6], element_dtype=f32), o.TensorListLength(appended),
                o.TensorListStack(appended, o.Shape(x), element_dtype=f32)]

    def switch(x: Any) -> Any:
        branches = [callback(lambda op=op: [op(x)]) for op in (o.Abs, o.Neg, o.Exp, o.Square)]
        return lib.items(lib.checked("Capstan_Switch", lib.frame(), rows_of(x), branches,
                                     len(branches)))

    return {
        "case": (switch, ROWS),
        "lists that are read": (running_sums, ROWS),
        "if": (lambda x: cond(o.Less(rows_of(x), i32(2)), lambda: [x, x],
                              lambda: [o.Neg(x), o.Tile(x, [2, 1])]), ROWS),
        "growing loop": (lambda x: loop(o.Sub(rows_of(x), i32(1)), lambda i, y: cond(
            o.Less(i, i32(2)), lambda: [o.ConcatV2(y, x, i32(1))], lambda: [o.Neg(y)]), x), ROWS),
        "list": (every_other_row, ROWS),
    }


def programs(lib: Capstan) -> Programs:
    o: Any = Ops(lib)
    return {
        **elementwise(o),
        **control_flow(o, lib),
        **{name: (body, CUBE) for name, body in of_cubes(o).items()},
        **{f"{name}, turned": (lambda x, body=body: body(o.Transpose(x, [0, 2, 1])), Spec(-1, 6, 4))
           for name, body in of_cubes(o).items()},
        **{f"{name} of {spec}": (body, spec) for name, body in of_images(o).items()
           for spec in (IMAGE, ANY_IMAGE)},
        "by ids": (lambda x, ids: [
            o.GatherV2(x, ids, i32(2), batch_dims=1),
            *(o.OneHot(o.Sub(ids, i32(1)), i32(3), f32(5), f32(1), axis=axis) for axis in (-1, 1)),
            *(getattr(o, "UnsortedSegment" + how)(o.Cast(ids, DstT=f32), o.Sub(ids, i32(1)), i32(3))
              for how in ("Sum", "Prod", "Max", "Min")),
            *(search(o.Cumsum(ids, i32(1)), ids) for search in (o.LowerBound, o.UpperBound)),
            o.SparseTensorDenseMatMul(ids, o.Sum(x, [1, 2]), np.array([3, 3]), weights(3, 2)),
            o.ScatterNd(ids, x, [3, 3, 4, 6]),
            o.InvertPermutation(o.TopKV2(o.Sum(x, [0, 1]), i32(6))[1]),
            o.ReverseSequence(x, o.Max(ids, [1]), seq_dim=2),
            *o.UniqueWithCounts(o.Reshape(ids, [-1])),
            *o.SparseSoftmaxCrossEntropyWithLogits(o.Sum(x, [1]), o.Max(ids, [1]))], CUBE, IDS),
        "boxes": (lambda x: o.NonMaxSuppressionV3(
            o.Reshape(x, [-1, 4]), o.Sum(o.Reshape(x, [-1, 4]), [1]), i32(9), f32(0.2), f32(-1)),
            CUBE),
    }

"""Sparse tensors: their entries' order and arithmetic, counts, crosses, sets and serialization."""

import math
from typing import Any

import numpy as np

from ..draft import Array, Draft, replaced
from ..profile import Shape
from ..table import ANY, COMPLEX, F32, FLOAT, HALVES, INT, SIGNED, STRING, Maker, Table

table = Table("sparse")

MOVED = (*ANY, *STRING)
VAST = 2**62


def sweep_to_first_order(op: str, dtypes: tuple[str, ...], make: Maker, n: int = 9, rows: Table = table) -> None:
    """For ops whose second derivative TensorFlow lacks, or cuts short."""
    rows.sweep(op, dtypes, make, n, grad=False)
    rows.extra(op, FLOAT, make, gradient=n * 3 // 4 + 1)


def longs(values: Any) -> Array:
    return np.array(values, dtype="int64")


def dense_shape(c: Draft, low: int = 1, high: int = 3) -> Shape:
    return tuple(n + 1 for n in c.dims(c.between(low, high), limit=12))


def sparse(c: Draft, shape: Shape, shuffled: bool = False, dtype: str | None = None) -> list[Array]:
    """Indices, values and shape. One forward case in five has no entries."""
    chance = 0 if c.forward and c.turn % 5 == 3 else 0.45
    indices = longs(np.argwhere(c.rng.random(size=shape) < chance))
    if shuffled:
        indices = indices[c.permutation(len(indices))]
    return [indices, c.tensor((len(indices),), dtype=dtype), longs(shape)]


def fixed(c: Draft, indices: list[list[int]], shape: list[int]) -> list[Array]:
    return [longs(indices), c.tensor((len(indices),)), longs(shape)]


def reshape(c: Draft) -> Any:
    shape = dense_shape(c)
    new = c.pick(list(shape[::-1]), [math.prod(shape)], [shape[-1], 1, *shape[:-1]])
    indices, _, old = sparse(c, shape, shuffled=True, dtype="int32")
    return c.run(indices, old, longs(replaced(new, c.axis(len(new)), -1) if c.flag() else new))


def reshaping(old: list[int], new: list[int]) -> Maker:
    return lambda c: c.run(longs([[1, 2]]), longs(old), longs(new))


def concat(c: Draft) -> Any:
    shape = dense_shape(c)
    axis = c.axis(len(shape))
    parts = [sparse(c, replaced(shape, axis, c.dim()), c.flag()) for _ in range(c.between(2, 3))]
    return c.run(*zip(*parts), concat_dim=axis)


def split(c: Draft) -> Any:
    shape = dense_shape(c)
    axis = c.axis(len(shape))
    return c.run(longs(axis), *sparse(c, shape, c.flag()), num_split=c.between(1, shape[axis]))


def window(c: Draft, shape: Shape) -> tuple[Array, Array]:
    return longs([c.pick(0, 1, 1, n + 1 if c.forward else 0) for n in shape]), longs([c.dim() + 1 for _ in shape])


def sliced(c: Draft) -> Any:
    shape = dense_shape(c)
    return c.run(*sparse(c, shape, c.flag()), *window(c, shape))


def slice_gradient(c: Draft) -> Any:
    shape = dense_shape(c)
    parts, (start, size) = sparse(c, shape), window(c, shape)
    indices, values, _ = c.step("SparseSlice", *parts, start, size)
    return c.run(values, parts[0], start, indices)


def fill_rows(c: Draft) -> Any:
    indices, values, shape = sparse(c, dense_shape(c), c.flag())
    indices[:, 0] *= 2
    shape[0] *= 2
    return c.run(indices, values, shape, c.tensor(()))


def fill_rows_gradient(c: Draft) -> Any:
    count = c.dim() + 2
    return c.run(longs(c.permutation(count)[: c.between(0, count)]), c.tensor((count,)))


table.sweep("SparseReorder", MOVED, lambda c: c.run(*sparse(c, dense_shape(c), shuffled=c.turn != 1)), n=6)
table.point(
    "SparseReorder", F32, "a shape that overflows",
    lambda c: c.run(*fixed(c, [[VAST - 1, 0], [5, VAST - 2], [5, 2**40], [0, 7]], [VAST, VAST])),
)  # fmt: skip
table.sweep("SparseReshape", INT[1:], reshape, n=7)
table.reject("SparseReshape", "two open dimensions", reshaping([2, 3], [-1, -1]))
table.reject("SparseReshape", "another size", reshaping([2, 3], [4, 2]))
table.reject("SparseReshape", "no whole number of rows", reshaping([2, 3], [4, -1]))
table.reject("SparseReshape", "a shape that overflows", reshaping([VAST, VAST], [-1]))
table.sweep("SparseConcat", MOVED, concat, n=7)
table.sweep("SparseSplit", MOVED, split, n=7)
sweep_to_first_order("SparseSlice", MOVED, sliced, n=7)
table.extra("SparseSlice", F32, lambda c: c.run(*sparse(c, (3, 4)), longs([-1, 1]), longs([3, 9])), "from below 0")
table.sweep("SparseSliceGrad", SIGNED, slice_gradient, n=3)
sweep_to_first_order("SparseFillEmptyRows", MOVED, fill_rows, n=7)
table.point(
    "SparseFillEmptyRows", F32, "no columns",
    lambda c: c.run(np.zeros((0, 2), "int64"), c.tensor((0,)), longs([3, 0]), 1.5),
)  # fmt: skip
table.sweep("SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad", SIGNED, fill_rows_gradient, n=3)


def two_sparse(c: Draft) -> list[Array]:
    shape = dense_shape(c)
    return sparse(c, shape) + sparse(c, shape)


def add(c: Draft) -> Any:
    threshold = c.of(c.pick(0, 0, 1.005 if c.dtype not in INT else 9), "float32" if c.dtype in COMPLEX else None)
    return c.run(*two_sparse(c), c.const(threshold))


def add_gradient(c: Draft) -> Any:
    parts = two_sparse(c)
    indices, values, _ = c.step("SparseAdd", *parts, c.const(c.of(1)))
    return c.run(values, parts[0], parts[3], indices)


def add_dense(c: Draft) -> Any:
    shape = dense_shape(c)
    indices, values, _ = sparse(c, shape, shuffled=True)
    return c.run(c.index(indices), values, c.index(shape), c.tensor(shape))


def cwise(c: Draft) -> Any:
    shape = dense_shape(c)
    return c.run(*sparse(c, shape, c.flag()), c.nonzero(c.shrunk(shape) or (1,)))


def reduce(c: Draft) -> Any:
    shape = dense_shape(c)
    axes = c.axes(len(shape))
    return c.run(*sparse(c, shape, c.flag()), axes * c.pick(1, 1, 2), **c.flags("keep_dims"))


sweep_to_first_order("SparseAdd", (*SIGNED, *COMPLEX), add)
table.sweep("SparseAddGrad", SIGNED, add_gradient, n=3)
table.sweep("SparseSparseMaximum SparseSparseMinimum", SIGNED, lambda c: c.run(*two_sparse(c)), n=4, grad=False)
table.sweep("SparseTensorDenseAdd", (*SIGNED, *COMPLEX), add_dense, n=5)
table.sweep("SparseDenseCwiseMul SparseDenseCwiseDiv", SIGNED, cwise, n=6)
table.sweep("SparseDenseCwiseAdd", SIGNED, cwise, n=4, grad=False)
table.sweep("SparseReduceSum", (*SIGNED, *COMPLEX), reduce)
table.sweep("SparseReduceSumSparse SparseReduceMax SparseReduceMaxSparse", SIGNED, reduce, n=7)
table.extra("SparseReduceSum SparseReduceMaxSparse", F32, lambda c: c.run(*sparse(c, (3, 4)), []), "no axes")
sweep_to_first_order("SparseSoftmax", FLOAT, lambda c: c.run(*sparse(c, dense_shape(c, 2))), n=5)
table.extra("SparseSoftmax", HALVES[:1], lambda c: c.run(*sparse(c, (3, 4))))


def times_dense(c: Draft) -> Any:
    attrs = c.flags("adjoint_a", "adjoint_b")
    shape, width = dense_shape(c, 2, 2), c.cycle(2, c.profile.long, 1, 9) if c.forward else c.dim()
    indices, values, _ = sparse(c, shape, c.flag())
    depth = shape[0 if attrs.get("adjoint_a") else 1]
    dense = c.tensor((width, depth) if attrs.get("adjoint_b") else (depth, width))
    return c.run(c.index(indices), values, longs(shape), dense, **attrs)


def hinted_product(c: Draft) -> Any:
    attrs = c.flags("transpose_a", "transpose_b", "a_is_sparse")
    rows, depth, columns = c.dims(3)
    a = c.tensor((depth, rows) if attrs.get("transpose_a") else (rows, depth))
    return c.run(a, c.tensor((columns, depth) if attrs.get("transpose_b") else (depth, columns)), **attrs)


def segment_gradient(c: Draft) -> Any:
    shape, count = c.shape(1, 3, empty=False), c.dim() + 4
    ids = np.sort(c.indices((count,), shape[0]))
    return c.run(c.tensor(shape), c.indices((count,), 6), ids, 6)


def counted_segments(c: Draft) -> Any:
    shape, count = c.shape(1, 3, empty=False), c.dim() + 4
    ids = np.sort(c.indices((count,), 4))
    return c.run(c.tensor(shape), c.indices((count,), shape[0]), ids, c.between(4, 6), **c.flags("sparse_gradient"))


table.sweep("SparseTensorDenseMatMul", (*FLOAT, "int32", *COMPLEX), times_dense, n=11)
table.extra("SparseTensorDenseMatMul", COMPLEX, times_dense, forward=4, gradient=4)
table.extra("SparseTensorDenseMatMul", HALVES, times_dense)
table.sweep("SparseMatMul", F32, hinted_product, n=6)
table.extra("SparseMatMul", HALVES[1:], hinted_product)
for combiner in ("Sum", "Mean", "SqrtN"):
    table.sweep(f"SparseSegment{combiner}Grad SparseSegment{combiner}GradV2", FLOAT, segment_gradient, n=2)
    sweep_to_first_order(f"SparseSegment{combiner}WithNumSegments", FLOAT, counted_segments, n=3)


def weighted(c: Draft, shape: Shape) -> tuple[Array, dict[str, Any]]:
    binary = c.turn % 3 == 2
    return c.tensor(shape if c.flag(0.6) and not binary else (0,)), {"binary_output": binary}


def bincount(c: Draft) -> Any:
    indices, _, shape = sparse(c, dense_shape(c, 1, 2), c.flag())
    weights, attrs = weighted(c, (len(indices),))
    return c.run(indices, c.indices((len(indices),), 6), shape, c.index(c.between(3, 7)), weights, **attrs)


def count(c: Draft) -> Any:
    shape = dense_shape(c, 1, 2)
    indices, _, _ = sparse(c, shape, c.flag())
    values = c.indices(shape if c.op.startswith("Dense") else (len(indices),), 6)
    weights, attrs = weighted(c, values.shape)
    attrs |= c.some(minlength=c.pick(-1, 2, 9), maxlength=c.pick(-1, -1, 0, 4, 8))
    if c.op.startswith("Ragged"):
        return c.run(longs([0, *sorted(c.indices((2,), len(values) + 1)), len(values)]), values, weights, **attrs)
    return c.run(*([values] if c.op.startswith("Dense") else [indices, values, longs(shape)]), weights, **attrs)


table.sweep("SparseBincount", SIGNED, bincount, n=7)
table.sweep("DenseCountSparseOutput SparseCountSparseOutput RaggedCountSparseOutput", SIGNED, count)


def cross(c: Draft) -> Any:
    rows, strong = c.dim(), c.flag()
    kinds = ("string", "int64")
    parts = [sparse(c, (rows, 3), dtype=c.pick(*kinds)) for _ in range(c.cycle(2, 1, 0))]
    for _, values, _ in parts:
        values *= 3**30 if values.dtype == "int64" else 1
    # TensorFlow crashes on the strong hash of a dense integer.
    dense_kinds = kinds[:1] if strong and c.op.endswith("Hashed") else kinds
    dense = [c.tensor((rows, c.between(1, 2)), dtype=c.pick(*dense_kinds)) for _ in range(c.between(not parts, 2))]
    lists = [[part[i] for part in parts] for i in range(3)] + [dense]
    buckets = c.pick(0, 1000)
    if c.op == "SparseCrossV2":
        return c.run(*lists, c.of(c.pick(b"_X_", b"", b"+"), "string"))
    if c.op == "SparseCrossHashed":
        return c.run(*lists, longs(buckets), c.of(strong, "bool"), longs([c.between(0, 999), -7]))
    return c.run(
        *lists, hashed_output=c.dtype == "int64", num_buckets=buckets, hash_key=c.pick(0xDECAFCAFFE, -3),
        out_type=c.dtype, internal_type="int64",
    )  # fmt: skip


table.sweep("SparseCross", ("int64", "string"), cross, n=11)
table.sweep("SparseCrossV2", STRING, cross, n=4)
table.sweep("SparseCrossHashed", INT[1:], cross, n=15)

MEMBERS = ("int32", "string", "int64", "int8", "uint8", "int16", "uint16")


def members(c: Draft, shape: Shape) -> Array:
    """Few enough values that sets overlap."""
    if c.dtype == "string":
        return c.of([c.pick(*c.profile.words[::2]) for _ in range(math.prod(shape))]).reshape(shape)
    return c.of(c.rng.integers(0, 5, size=shape) - (0 if c.dtype.startswith("u") else 2))


def sets(c: Draft, groups: Shape, is_sparse: bool) -> list[Array]:
    shape = (*groups, c.dim() + 1)
    if not is_sparse:
        return [members(c, shape)]
    indices, _, dims = sparse(c, shape, dtype="int32")
    return [indices, members(c, (len(indices),)), dims]


def set_operation(c: Draft) -> Any:
    groups = c.dims(c.between(1, 2), limit=6)
    operands = sets(c, groups, c.op.startswith("Sparse")) + sets(c, groups, "ToSparse" in c.op)
    operation = c.cycle("intersection", "union", "a-b", "B-A")
    return c.run(*operands, set_operation=operation, **c.some(validate_indices=c.flag()))


table.sweep("DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation", MEMBERS, set_operation)
table.sweep("SetSize", MEMBERS, lambda c: c.run(*sets(c, c.dims(c.between(1, 2)), True)), n=6)
table.reject("SetSize", "unsorted", lambda c: c.run(*fixed(c, [[1, 0], [0, 1]], [2, 2])), "int32")
table.reject("SetSize", "repeated", lambda c: c.run(*fixed(c, [[1, 0], [1, 0]], [2, 2])), "int32")


def deserialize(c: Draft) -> Any:
    form = "string" if c.op == "DeserializeManySparse" else c.cycle("variant", "string")
    if c.op == "DeserializeManySparse" or c.flag(0.3):
        return c.run(c.step("SerializeManySparse", *sparse(c, dense_shape(c, 2)), out_type=form), dtype=c.dtype)
    rank, batch = c.between(1, 2), c.pick((), (1,), (3,), (2, 2))
    parts = [
        c.step("SerializeSparse", *sparse(c, dense_shape(c, rank, rank)), out_type=form)
        for _ in range(math.prod(batch))
    ]
    return c.run(c.step("Reshape", c.step("Pack", parts), [*batch, 3]), dtype=c.dtype)


def through_map(c: Draft) -> Any:
    name = {"shared_name": "waiting"}
    if c.flag():
        handles = c.step("AddManySparseToTensorsMap", *sparse(c, dense_shape(c, 2)), **name)
    else:
        each = [c.step("AddSparseToTensorsMap", *sparse(c, dense_shape(c, 2, 2)), **name) for _ in range(2)]
        handles = c.step("Pack", each)
    return c.run(handles, dtype=c.dtype, **name)


table.sweep("SerializeSparse", MOVED[1:], lambda c: c.run(*sparse(c, dense_shape(c), c.flag())), n=6, exact=True)
table.sweep("SerializeManySparse", MOVED[1:], lambda c: c.run(*sparse(c, dense_shape(c, 2))), n=6, exact=True)
table.sweep("DeserializeSparse", MOVED, deserialize, n=13)
table.sweep("DeserializeManySparse", MOVED, deserialize, n=3)
table.reject("DeserializeSparse", "no tensors", lambda c: c.run(c.of([b"\xff", b"", b"x"]), dtype="float32"), "string")
table.sweep("TakeManySparseFromTensorsMap", MOVED, through_map, n=5)

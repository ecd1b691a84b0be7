"""Ragged tensors: ranges, gathers, crosses, and their sparse, dense and variant forms."""

from typing import Any

import numpy as np

from ..draft import Array, Draft
from ..table import ANY, F32, FLOAT, SIGNED, STRING, Table
from .sparse import longs, sparse, sweep_to_first_order

table = Table("ragged")

MOVED = (*ANY, *STRING)


def row_splits(c: Draft, rows: int) -> Array:
    return c.index([0, *np.cumsum(c.rng.choice([0, 1, 2, 2, 3], size=rows))])


def ragged(c: Draft, ragged_rank: int, rows: int) -> tuple[list[Array], Array]:
    splits = []
    for _ in range(ragged_rank):
        splits.append(row_splits(c, rows))
        rows = int(splits[-1][-1])
    return splits, c.tensor((rows, *c.pick((), (), (2,), (1, 2))))


def ranges(c: Draft) -> Any:
    rows = c.pick(0, 2, 3, 3)
    starts, limits, deltas = (c.pick((), (rows,), (rows,)) for _ in range(3))
    return c.run(c.tensor(starts), c.tensor(limits), c.nonzero(deltas, 0.3, 1), **c.some(Tsplits=c.index_type))


def gather(c: Draft) -> Any:
    ragged_rank, rows = c.between(1, 2), c.dim() + 1
    shape = c.cycle((3,), (), (2, 2), (0,), (2, 1, 2), (2, 0))
    indices = c.of(c.rng.integers(0, rows, size=shape), c.pick("int32", "int64"))
    return c.run(*ragged(c, ragged_rank, rows), indices, OUTPUT_RAGGED_RANK=ragged_rank + len(shape) - 1)


def fill_rows(c: Draft) -> Any:
    rows, count = c.dim() + 2, c.cycle(3, 5, 0)
    ids = longs(c.indices((count,), rows))
    return c.run(np.sort(ids) if c.flag(0.7) else ids, c.tensor((count,)), longs(rows), c.tensor(()))


def cross(c: Draft) -> Any:
    rows, order = c.dim(), c.cycle("RR", "DR", "SRD", "R", "DSSR", "SD")

    def dtype() -> str:
        return c.pick("int64", "string")

    splits = [row_splits(c, rows) for _ in range(order.count("R"))]
    parts = [sparse(c, (rows, 3), dtype=dtype()) for _ in range(order.count("S"))]
    return c.run(
        [c.tensor((int(each[-1]),), dtype=dtype()) for each in splits], splits,
        *([part[i] for part in parts] for i in range(3)),
        [c.tensor((rows, c.between(1, 2)), dtype=dtype()) for _ in range(order.count("D"))],
        input_order=order, hashed_output=c.dtype == "int64", num_buckets=c.pick(0, 97),
        hash_key=c.pick(0xDECAFCAFFE, 5), out_values_type=c.dtype, out_row_splits_type=c.index_type,
    )  # fmt: skip


def decoded(c: Draft, encoded: Any, ragged_rank: int, inner: int = -1) -> Any:
    attrs = {"input_ragged_rank": inner, "output_ragged_rank": ragged_rank, "Tsplits": c.index_type}
    return c.step("RaggedTensorFromVariant", encoded, Tvalues=c.dtype, **attrs)


def round_trip(c: Draft) -> Any:
    ragged_rank, batched = c.cycle(1, 2, 0, 3), c.flag(0.7)
    encoded = c.step("RaggedTensorToVariant", *ragged(c, ragged_rank, c.dim()), batched_input=batched)
    return decoded(c, encoded, ragged_rank, c.pick(-1, max(ragged_rank - batched, 0)))


def one_row(c: Draft) -> Any:
    """The others get no gradient."""
    rows = c.dim() + 1
    encoded = c.run(*ragged(c, 1, rows), batched_input=True)
    no_dims = np.zeros((0,), "int32")
    items = c.step("TensorListFromTensor", encoded, no_dims)
    return decoded(c, c.step("TensorListGetItem", items, c.between(0, rows - 1), no_dims, element_dtype="variant"), 0)


def from_matrix(c: Draft) -> Any:
    inner = c.between(0, 1)
    encoded = c.step("RaggedTensorToVariant", *ragged(c, inner + 1, 6), batched_input=True)
    return decoded(c, c.step("Reshape", encoded, c.pick([2, 3], [3, 2])), inner + 2)


def from_nothing(c: Draft) -> Any:
    return decoded(c, c.step("RaggedTensorToVariant", *ragged(c, 1, 0), batched_input=True), 1)


def to_dense(c: Draft) -> Any:
    splits, values = ragged(c, c.between(1, 2), c.dim())
    shape = c.pick(-1, [c.pick(-1, c.dim()) for _ in range(len(splits) + 1)] + list(values.shape[1:]))
    return c.run(c.index(shape), values, c.tensor(()), splits, row_partition_types=["ROW_SPLITS"] * len(splits))


def bincount(c: Draft) -> Any:
    splits = longs(row_splits(c, c.dim()))
    weights = c.tensor((c.pick(0, int(splits[-1])),))
    return c.run(splits, c.indices((int(splits[-1]),), 6), c.index(c.between(3, 7)), weights)


table.sweep("RaggedRange", SIGNED, ranges, n=15)
table.reject("RaggedRange", "steps of 0", lambda c: c.run([1, 2], 5, [1, 0]))
table.reject("RaggedRange", "too many for int32", lambda c: c.run([0, 0], 2**31 - 1, 1, Tsplits="int32"))
table.sweep("RaggedGather", MOVED, gather, n=13)
table.sweep("RaggedTensorToSparse", MOVED, lambda c: c.run(*ragged(c, c.cycle(1, 2, 3), c.dim() - c.forward)))
sweep_to_first_order("RaggedFillEmptyRows", MOVED, fill_rows, n=6, rows=table)
table.sweep("RaggedCross", ("int64", "string"), cross, n=13)
sweep_to_first_order("RaggedTensorFromVariant", MOVED, round_trip, n=15, rows=table)
table.extra("RaggedTensorFromVariant", F32, from_matrix, "a matrix of variants", forward=3)
table.extra("RaggedTensorFromVariant", F32, from_nothing, "no variants")
table.extra("RaggedTensorToVariant", FLOAT, one_row, "one row of a list", forward=2, gradient=4)
table.sweep("RaggedTensorToTensor", MOVED, to_dense, n=7)
table.sweep("RaggedBincount", SIGNED, bincount, n=4)

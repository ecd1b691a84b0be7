"""tf.sparse, tf.ragged and tf.sets, and the dense functions that also take such tensors."""

from .tracing import (RAGGED, RAGGED_IDS, RAGGED_TEXT, SPARSE, SPARSE_IDS, SPARSE_TEXT, Table, f32,
                      flags, i32, i64, text, tf)

sparse = Table("tf.sparse", tf.sparse)
sparse.call("expand_dims reorder reset_shape softmax to_dense transpose", SPARSE)
sparse.forward("maximum minimum", SPARSE, SPARSE)
sparse.call("add", SPARSE, SPARSE)
sparse.call("add", SPARSE, f32(3, 4))
for keep_sparse in (False, True):
    sparse.call("reduce_max reduce_sum", SPARSE, 1, output_is_sparse=keep_sparse)
for values in (i32(3, 4), SPARSE_IDS, RAGGED_IDS):
    sparse.call("bincount", values, axis=-1)
sparse.call("concat", 1, [SPARSE, SPARSE])
sparse.call("cross cross_hashed", [SPARSE_TEXT, text(3, 1)])
sparse.call("cross", [SPARSE_TEXT, text(3, 1)], separator="-")
sparse.call("eye", 3)
sparse.call("fill_empty_rows", SPARSE, f32())
sparse.call("from_dense", f32(3, 4))
sparse.call("map_values", tf.square, SPARSE)
sparse.use("mask", lambda mask, x, i: mask(tf.IndexedSlices(x, i), [1]).values, f32(3, 2), i32(3))
sparse.call("reshape", SPARSE, [2, 6])
sparse.call("retain", SPARSE, flags(None))
sparse.call("sampled_addmm", i32(2, 2), f32(2), [3, 3], f32(3, 4), f32(4, 3))
for count in (None, 3):
    for rows in (False, True):
        sparse.call("segment_mean segment_sqrt_n segment_sum", f32(5, 2), i32(4), i32(4), count,
                    sparse_gradient=rows)
sparse.call("slice", SPARSE, [0, 1], [2, 2])
sparse.call("sparse_dense_matmul", SPARSE, f32(4, 2))
sparse.call("split", sp_input=SPARSE, num_split=2, axis=1)
sparse.call("to_indicator", SPARSE_IDS, 9)
sparse.use("SparseTensor", lambda _, x, y: (x * y, x / y), SPARSE, f32(3, 4))

ragged = Table("tf.ragged", tf.ragged)
ragged.call("boolean_mask", RAGGED, flags(3))
ragged.call("constant", [[1.0], []])
ragged.call("cross cross_hashed", [RAGGED_TEXT, SPARSE_TEXT, text(3, 1)])
ragged.call("map_flat_values", tf.square, RAGGED)
ragged.call("range row_splits_to_segment_ids segment_ids_to_row_splits", i64(None))
ragged.call("stack", [RAGGED, RAGGED])
ragged.call("stack_dynamic_partitions", RAGGED, i32(3), 2)

sets = Table("tf.sets", tf.sets)
for sides in ((i64(3, 4), i64(3, 4)), (i64(3, 4), SPARSE_IDS), (SPARSE_IDS, SPARSE_IDS)):
    sets.call("difference intersection union", *sides)
sets.call("size", SPARSE_IDS)

dispatched = Table("tf", tf)
dispatched.call("reduce_max reduce_mean reduce_min reduce_prod reduce_sum math.reduce_std "
                "expand_dims cumsum nn.softmax", RAGGED, 1)
dispatched.call("abs zeros_like size shape", RAGGED)
dispatched.call("add", RAGGED, f32(3, 1))
dispatched.call("concat stack", [RAGGED, RAGGED], 1)
dispatched.call("gather", RAGGED, i32(2))
dispatched.call("gather", RAGGED, RAGGED_IDS, batch_dims=1)
dispatched.call("gather_nd", RAGGED, i32(2, 2))
dispatched.call("tile", RAGGED, [2, 2])
dispatched.call("reverse", RAGGED, [1])
dispatched.call("one_hot", RAGGED_IDS, 4)
dispatched.call("math.unsorted_segment_sum", RAGGED, i32(3), 2)
dispatched.call("math.bincount", RAGGED_IDS, axis=-1)
dispatched.call("math.bincount", SPARSE_IDS, axis=-1)
dispatched.call("map_fn", tf.cumsum, RAGGED)
dispatched.call("map_fn", tf.sparse.reorder, SPARSE)
dispatched.call("nn.embedding_lookup_sparse nn.safe_embedding_lookup_sparse", f32(9, 2),
                RAGGED_IDS, RAGGED)
dispatched.use("RaggedTensor", lambda kind, x: (
    x[1:, :2], x.to_tensor(), kind.from_sparse(x.to_sparse()), x.merge_dims(0, 1),
    kind.from_value_rowids(x.values, x.value_rowids()), kind.from_tensor(x.to_tensor(), padding=0)
), RAGGED)

TABLES = [sparse, ragged, sets, dispatched]

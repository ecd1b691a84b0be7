"""The tf namespace itself, with the methods of its variables and arrays, and tf.debugging."""

from typing import Any

from .tracing import SPARSE_IDS, Table, f32, flags, i32, i64, once, text, tf

X, V, IMAGE, FILTER = f32(None, 4), f32(4), f32(4, 8, 8, 4), f32(3, 3, 4, 4)

top = Table("tf", tf)
top.call("argsort convert_to_tensor fingerprint guarantee_const identity ones_like print rank "
         "shape size sort squeeze stop_gradient transpose unique unique_with_counts unstack "
         "zeros_like", V)
top.call("group meshgrid realdiv searchsorted truncatediv truncatemod complex", V, V)
top.call("searchsorted", V, V, "right")
top.call("identity_n parallel_stack shape_n stack tuple", [V, V])
top.call("ones zeros sequence_mask", i32(2))
top.call("no_op timestamp")
top.call("approx_top_k clip_by_norm repeat split", V, 2)
top.call("bitcast cast saturate_cast", X, tf.int32)
top.call("batch_to_space space_to_batch space_to_batch_nd", IMAGE, [2, 2], [[0, 0], [0, 0]])
top.call("required_space_to_batch_paddings broadcast_dynamic_shape unravel_index", i32(2), i32(2))
top.call("boolean_mask", X, flags(None))
top.call("broadcast_to reshape tile gather", X, i32(2))
top.call("clip_by_global_norm", [X, V], 1.0)
top.call("clip_by_value", X, f32(), f32())
top.call("concat", [X, X], 0)
top.call("constant range", 3)
top.call("conv", IMAGE, FILTER, [1] * 4, "SAME")
top.call("conv2d_backprop_filter_v2 conv2d_backprop_input_v2", IMAGE, FILTER, IMAGE, [1] * 4,
         "SAME")
top.call("dynamic_partition", X, i32(None), 2)
top.call("dynamic_stitch", [i32(None)], [X])
top.call("edit_distance", SPARSE_IDS, SPARSE_IDS)
top.call("ensure_shape", X, [2, 4])
top.call("expand_dims", X, 0)
top.call("extract_volume_patches", f32(1, 4, 4, 4, 2), [1, 2, 2, 2, 1], [1] * 5, "SAME")
top.call("fill", i32(2), f32())
top.call("gather_nd", X, i32(3, 2))
top.call("histogram_fixed_width histogram_fixed_width_bins", X, f32(2))
top.call("linspace", f32(), f32(), i32())
top.call("one_hot", i32(3), 4)
for mode in ("CONSTANT", "REFLECT"):
    top.call("pad", X, i32(2, 2), mode, 1)
top.call("ragged_fill_empty_rows", i64(4), V, i64(), f32())
top.call("ragged_fill_empty_rows_grad", i64(4), V)
top.call("random_index_shuffle", i32(3), i32(3), i32())
top.call("reverse", X, [0])
top.call("reverse_sequence", X, i32(None), 1, 0)
top.call("roll", X, 1, 0)
top.call("scatter_nd", i32(4, 1), V, [9])
top.call("slice strided_slice", X, i32(2), i32(2))
top.call("split", V, [1, 3])
top.call("tensor_scatter_nd_add tensor_scatter_nd_max tensor_scatter_nd_min tensor_scatter_nd_sub "
         "tensor_scatter_nd_update", f32(9), i32(4, 1), V)
top.call("where", flags(4))
top.call("where", flags(4), V, V)
top.call("foldl foldr scan", tf.multiply, X)
top.call("map_fn vectorized_map", tf.sort, X)
top.use("cond", lambda cond, p, x: cond(p, lambda: x * x, lambda: x), flags(), X)
top.use("case", lambda case, p, x: case([(p, lambda: x * x)], lambda: x, True), flags(), X)
top.use("switch_case", lambda case, i, x: case(i, [lambda: x * x, lambda: x]), i32(), X)
top.use("while_loop", lambda loop, x: loop(lambda y: y[0] < 9, lambda y: [y * x], [x]), V)
top.use("function grad_pass_through recompute_grad", lambda wrap, x: wrap(lambda y: y * y)(x), X)
top.use("custom_gradient", lambda wrap, x: wrap(lambda y: (y * y, tf.identity))(x), X)
top.use("gradients hessians", lambda derive, x: derive(tf.reduce_sum(x * x), x), V)
top.use("numpy_function py_function", lambda run, x: run(abs, [x], tf.int32), i32())
top.use("nondifferentiable_batch_function", lambda wrap, x: wrap(1, 2, 3)(tf.abs)(x), i32(None))
top.use("CriticalSection", lambda make, x: make().execute(lambda: x * x), X)

variable = once(lambda: tf.Variable(tf.zeros([4, 4])))
counter = once(lambda: tf.Variable(0))


def change(v: Any, x: Any, at: Any) -> Any:
    for method in (v.assign, v.assign_add, v.assign_sub, v[:].assign):
        method(x)
    for kind in "add sub mul div min max update".split():
        getattr(v, f"scatter_{kind}")(tf.IndexedSlices(x, at))
    for kind in "add sub min max update".split():
        getattr(v, f"scatter_nd_{kind}")(at[:, None], x)
    counter().count_up_to(3)
    return v.sparse_read(at), v.gather_nd(at[:, None]), v.read_value(), v.is_initialized()


def fill(make: Any, x: Any, at: Any) -> Any:
    arrays = [make(tf.float32, 4, dynamic_size=True).unstack(x).write(4, x[0]),
              make(tf.float32, 4).scatter(at, x), make(tf.float32, 2).split(x, [2, 2])]
    return [(each.read(0), each.stack(), each.concat(), each.gather(at), each.size())
            for each in arrays]


top.use("Variable", lambda _, *x: change(variable(), *x), f32(4, 4), i32(4))
top.use("TensorArray", fill, f32(4, 4), i32(4))
top.omit("fftnd ifftnd rfftnd irfftnd check_pinned", "TensorFlow runs it only on a GPU")
top.omit("as_dtype broadcast_static_shape control_dependencies device executing_eagerly "
         "get_current_name_scope get_logger get_static_value import_graph_def init_scope "
         "inside_function is_symbolic_tensor is_tensor load_library load_op_library make_ndarray "
         "make_tensor_proto name_scope no_gradient register_tensor_conversion_function "
         "type_spec_from_value variable_creator_scope", "runs in Python")
top.omit("AggregationMethod DType DeviceSpec GradientTape Graph IndexedSlices IndexedSlicesSpec "
         "Module Operation OptionalSpec RaggedTensorSpec RegisterGradient SparseTensorSpec Tensor "
         "TensorArraySpec TensorShape TensorSpec TypeSpec UnconnectedGradients VariableAggregation "
         "VariableSynchronization", "a type with no ops of its own")
top.use("constant_initializer ones_initializer random_normal_initializer "
        "random_uniform_initializer zeros_initializer", lambda make: make()([2]))

debugging = Table("tf.debugging", tf.debugging)
debugging.call("Assert", flags(), [X, text()])
debugging.call("assert_all_finite check_numerics", X, "message")
debugging.call("assert_equal assert_greater assert_greater_equal assert_less assert_less_equal "
               "assert_near assert_none_equal", X, X)
debugging.call("assert_negative assert_non_negative assert_non_positive assert_positive", X)
debugging.call("assert_rank assert_rank_at_least", tf.TensorSpec(None), 2)
debugging.call("assert_rank_in", tf.TensorSpec(None), [1, 2])
debugging.call("assert_shapes", [(X, ("N", 4)), (X, ("N", 4))])


def checked(enable: Any, x: Any) -> Any:
    enable()
    try:
        return x * x
    finally:
        tf.debugging.disable_check_numerics()


debugging.use("enable_check_numerics", checked, X)
debugging.omit("assert_integer assert_proper_iterable assert_same_float_dtype assert_scalar "
               "assert_type disable_check_numerics disable_traceback_filtering "
               "enable_traceback_filtering get_log_device_placement is_numeric_tensor "
               "is_traceback_filtering_enabled set_log_device_placement", "runs in Python")

TABLES = [top, debugging]

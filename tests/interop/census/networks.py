"""tf.nn and tf.quantization."""

from .tracing import SEED, SPARSE, SPARSE_IDS, Table, f32, i32, i64, tf

X, CHANNELS = f32(None, 4), f32(4)
IMAGE, FILTER, LOGITS = f32(2, 8, 8, 4), f32(3, 3, 4, 4), f32(5, 3, 4)

nn = Table("tf.nn", tf.nn)
nn.call("crelu elu gelu l2_loss leaky_relu relu relu6 selu silu "
        "scale_regularization_loss compute_average_loss", X)
nn.call("isotonic_regression", f32(2, 4))
for rank in (1, 2, 3):
    x, kernel = f32(2, *[8] * rank, 4), f32(*[3] * rank, 4, 4)
    nn.call(f"avg_pool avg_pool{rank}d max_pool max_pool{rank}d", x, 2, 2, "SAME")
    nn.call(f"conv{rank}d convolution", x, kernel, [1] * (rank + 2), "SAME")
    nn.call(f"conv{rank}d_transpose conv_transpose", x, kernel, x.shape.as_list(), 1)
    nn.call("pool", x, [2] * rank, "MAX", dilations=[2] * rank)
nn.call("atrous_conv2d", IMAGE, FILTER, 2, "SAME")
nn.call("atrous_conv2d_transpose", IMAGE, FILTER, [2, 8, 8, 4], 2, "SAME")
nn.call("depthwise_conv2d", IMAGE, FILTER, [1] * 4, "SAME")
nn.call("depthwise_conv2d_backprop_filter", IMAGE, [3, 3, 4, 1], IMAGE, [1] * 4, "SAME")
nn.call("depthwise_conv2d_backprop_input", [2, 8, 8, 4], f32(3, 3, 4, 1), IMAGE, [1] * 4, "SAME")
nn.call("separable_conv2d", IMAGE, f32(3, 3, 4, 1), f32(1, 1, 4, 2), [1] * 4, "SAME")
nn.call("dilation2d erosion2d", IMAGE, f32(3, 3, 4), [1] * 4, "SAME", "NHWC", [1] * 4)
nn.call("with_space_to_batch", IMAGE, [2, 2], "VALID", lambda x, *_: x)
nn.call("fractional_avg_pool fractional_max_pool", IMAGE, [1, 1.5, 1.5, 1], seed=1)
nn.call("max_pool_with_argmax", IMAGE, 2, 2, "SAME")
nn.call("depth_to_space space_to_depth", IMAGE, 2)
nn.call("local_response_normalization", IMAGE)
nn.call("batch_normalization", IMAGE, *[CHANNELS] * 4, 1e-3)
nn.call("batch_norm_with_global_normalization", IMAGE, *[CHANNELS] * 4, 1e-3, True)
nn.call("bias_add", X, CHANNELS)
nn.call("moments sufficient_statistics", X, [0])
nn.call("weighted_moments", X, [0], X)
nn.call("normalize_moments", f32(), X, X, X)
nn.call("dropout", X, 0.5)
nn.call("experimental.stateless_dropout", X, 0.5, SEED)
nn.call("experimental.general_dropout", X, 0.5, tf.random.uniform)
nn.call("log_poisson_loss sigmoid_cross_entropy_with_logits softmax_cross_entropy_with_logits",
        X, X)
nn.call("sparse_softmax_cross_entropy_with_logits", i32(None), X)
nn.call("weighted_cross_entropy_with_logits", X, X, 2.0)
nn.call("embedding_lookup", [X, X], i32(3), max_norm=1.0)
for weights in (None, SPARSE):
    nn.call("embedding_lookup_sparse safe_embedding_lookup_sparse", X, SPARSE_IDS, weights)
nn.call("nce_loss sampled_softmax_loss", f32(9, 4), f32(9), i64(None, 1), X, 3, 9,
        remove_accidental_hits=True)
nn.call("compute_accidental_hits", i64(3, 1), i64(4), 1)
nn.call("collapse_repeated", i32(3, 5), i32(3))
nn.call("ctc_beam_search_decoder ctc_greedy_decoder", LOGITS, i32(3))
nn.call("ctc_loss", i32(3, 2), LOGITS, i32(3), i32(3))
nn.call("ctc_loss", tf.SparseTensorSpec([3, 2], tf.int32), LOGITS, None, i32(3), blank_index=0)
nn.call("ctc_unique_labels", i32(3, 2))
nn.omit("RNNCellDeviceWrapper RNNCellDropoutWrapper RNNCellResidualWrapper",
        "adds only dropout or a sum to a cell")

quantization = Table("tf.quantization", tf.quantization)
quantization.call("fake_quant_with_min_max_args", X)
quantization.call("fake_quant_with_min_max_args_gradient", X, X)
quantization.call("fake_quant_with_min_max_vars quantize_and_dequantize quantize_and_dequantize_v2",
                  X, f32(), f32())
quantization.call("fake_quant_with_min_max_vars_gradient", X, X, f32(), f32())
quantization.call("fake_quant_with_min_max_vars_per_channel", X, CHANNELS, CHANNELS)
quantization.call("fake_quant_with_min_max_vars_per_channel_gradient", X, X, CHANNELS, CHANNELS)
quantization.omit("dequantize quantize quantized_concat", "Capstan has no quantized dtypes")

TABLES = [nn, quantization]

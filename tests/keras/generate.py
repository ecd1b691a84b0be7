"""Writes answers.txt: what Keras gives for the cases of tests/native/nn and metrics.

Run it with a Python that has TensorFlow and Keras 3. Each line is a tensor: its case, its role, its
rank, its dimensions and its elements.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

STEPS = 5
generator = np.random.default_rng(1)


def draw(*shape: int, low: float = -1, high: float = 1) -> Any:
    return generator.uniform(low, high, shape).round(2).astype("float32")


def lines(case: str, role: str, tensors: Sequence[Any]) -> Iterator[str]:
    for tensor in tensors:
        array = np.asarray(tf.convert_to_tensor(tensor), "float64")
        numbers = [array.ndim, *array.shape, *array.flat]
        yield " ".join([case, role, *(f"{number:.7g}" for number in numbers)])


def layer_case(case: str, layer: Any, inputs: Sequence[Any], call: Any = None) -> Iterator[str]:
    """The outputs, the gradients of the first one's sum of squares, and the weights afterwards."""
    tensors = [tf.constant(value) for value in inputs]
    run = call or (lambda layer, *values: layer(*values))
    run(layer, *tensors)
    for weight in layer.weights:
        weight.assign(draw(*weight.shape, low=0.5 if "variance" in weight.name else -1))
    yield from lines(case, "input", inputs)
    yield from lines(case, "weight", [weight.value for weight in layer.weights])
    sources = [tensor for tensor in tensors if tensor.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = tf.nest.flatten(run(layer, *tensors))
        total = tf.reduce_sum(outputs[0] ** 2)
    yield from lines(case, "output", outputs)
    yield from lines(case, "gradient", tape.gradient(total, sources + layer.trainable_weights))
    yield from lines(case, "after", [weight.value for weight in layer.non_trainable_weights])


def layer_cases() -> Iterator[str]:
    nn = keras.layers
    image, sequence = draw(2, 4, 3, 2), draw(2, 3, 2)
    mask = np.array([[[1, 0, 1, 1]] * 3, [[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0]]], bool)

    def training(layer: Any, x: Any) -> Any:
        return layer(x, training=True)

    def masked(layer: Any, query: Any, value: Any, key: Any, seen: Any) -> Any:
        # Only on the path that returns scores does a query that sees no key attend to none.
        return layer(query, value, key, attention_mask=seen, return_attention_scores=True)[0]

    yield from layer_case("dense", nn.Dense(3, "tanh"), [sequence])
    yield from layer_case("dense_without_bias", nn.Dense(2, use_bias=False), [draw(2, 3)])
    convolution = nn.Conv2D(2, (3, 2), (2, 1), "same", activation="relu")
    yield from layer_case("convolution", convolution, [image])
    yield from layer_case("max_pool", nn.MaxPool2D((2, 2), (2, 1)), [image])
    yield from layer_case("average_pool", nn.AveragePooling2D((3, 2), (2, 2), "same"), [image])
    yield from layer_case("global_pool", nn.GlobalAveragePooling2D(), [image])
    yield from layer_case("flatten", nn.Flatten(), [sequence])
    yield from layer_case("batch_norm", nn.BatchNormalization(momentum=0.9), [sequence], training)
    yield from layer_case("batch_norm_image", nn.BatchNormalization(-1, 0.9), [image], training)
    yield from layer_case("batch_norm_inference", nn.BatchNormalization(), [sequence])
    yield from layer_case("layer_norm", nn.LayerNormalization(), [draw(2, 2, 3)])
    yield from layer_case("embedding", nn.Embedding(4, 2), [np.array([[3, 0], [3, 1]])])
    yield from layer_case("lstm", nn.LSTM(2, return_state=True), [sequence])
    yield from layer_case(
        "lstm_with_state",
        nn.LSTM(3, return_sequences=True, return_state=True),
        [sequence, draw(2, 3), draw(2, 3)],
        lambda layer, x, *state: layer(x, initial_state=list(state)),
    )
    yield from layer_case(
        "causal_attention",
        nn.MultiHeadAttention(2, 3),
        [sequence],
        lambda layer, x: layer(x, x, use_causal_mask=True),
    )
    yield from layer_case(
        "masked_attention",
        nn.MultiHeadAttention(2, 2),
        [sequence, draw(2, 4, 3), draw(2, 4, 1), mask],
        masked,
    )


def activation_cases() -> Iterator[str]:
    names = "linear relu relu6 leaky_relu elu selu gelu silu sigmoid tanh softplus softmax"
    x = tf.constant([[-3, -0.5, 0.25, 7]])
    yield from lines("activations", "input", [x])
    functions = [keras.activations.get(name) for name in [*names.split(), "log_softmax"]]
    yield from lines("activations", "output", [function(x) for function in functions])


def optimizer_cases() -> Iterator[str]:
    """Every optimizer starts from the same two variables and sees the same gradients."""
    rules, schedules = keras.optimizers, keras.optimizers.schedules
    cosine = schedules.CosineDecay(0.0, 2, 0.25, warmup_target=0.1, warmup_steps=2)
    optimizers = {
        "sgd": rules.SGD(0.1),
        "momentum": rules.SGD(0.1, 0.9),
        "nesterov": rules.SGD(0.1, 0.9, nesterov=True),
        "adam": rules.Adam(0.1, 0.8, 0.9, 1e-3),
        "adamw": rules.AdamW(0.1, 0.3),
        "rmsprop": rules.RMSprop(0.1),
        "centered_rmsprop": rules.RMSprop(0.1, 0.8, 0.5, 1e-3, centered=True),
        "adagrad": rules.Adagrad(0.1, 0.2, 1e-2),
        "clip_value": rules.SGD(0.1, clipvalue=0.5),
        "clip_norm": rules.SGD(0.1, clipnorm=1.0),
        "clip_global_norm": rules.SGD(0.1, global_clipnorm=1.5),
        "exponential": rules.SGD(schedules.ExponentialDecay(0.1, 2, 0.5)),
        "staircase": rules.SGD(schedules.ExponentialDecay(0.1, 2, 0.5, staircase=True)),
        "piecewise": rules.SGD(schedules.PiecewiseConstantDecay([1, 3], [0.1, 0.05, 0.01])),
        "cosine": rules.SGD(cosine),
    }
    initial = [draw(3, 2), draw(2)]
    steps = [[draw(3, 2), draw(2)] for _ in range(STEPS)]
    yield from lines("optimizers", "weight", initial)
    yield from lines("optimizers", "gradient", [gradient for step in steps for gradient in step])
    for case, optimizer in optimizers.items():
        variables = [keras.Variable(value) for value in initial]
        for step in steps:
            optimizer.apply([tf.constant(gradient) for gradient in step], variables)
        yield from lines(case, "after", [variable.value for variable in variables])


def loss_cases() -> Iterator[str]:
    losses = keras.losses
    predictions, shares = draw(2, 2, 3, low=-3, high=3), draw(2, 2, 3, low=0)
    classes = np.array([[2, 0], [1, 1]])
    smooth = {"from_logits": True, "label_smoothing": 0.2}
    cases = {
        "squared_error": (losses.MeanSquaredError, {}, shares),
        "absolute_error": (losses.MeanAbsoluteError, {}, shares),
        "huber": (losses.Huber, {"delta": 1.5}, shares),
        "binary": (losses.BinaryCrossentropy, {"from_logits": True}, shares),
        "categorical": (losses.CategoricalCrossentropy, {"from_logits": True}, shares),
        "sparse": (losses.SparseCategoricalCrossentropy, {"from_logits": True}, classes),
        "smooth_binary": (losses.BinaryCrossentropy, smooth, shares),
    }
    for case, (loss, options, labels) in cases.items():
        yield from lines(case, "input", [labels, predictions])
        reductions = ["sum_over_batch_size", "sum", None]
        results = [loss(reduction=each, **options)(labels, predictions) for each in reductions]
        yield from lines(case, "output", results)


def metric_cases() -> Iterator[str]:
    metrics = keras.metrics
    scores, weights = generator.normal(size=(23, 4)).round(3).astype("float32"), draw(23, low=0)
    classes, flags = generator.integers(4, size=23), generator.integers(2, size=(23, 4))
    one_hot, chances = np.eye(4)[classes], 1 / (1 + np.exp(-scores))
    each_flag = np.repeat(weights[:, None], 4, axis=1)
    yield from lines("metrics", "input", [scores, weights, classes, flags])
    for case, metric, *inputs in [
        ("accuracy", metrics.SparseCategoricalAccuracy(), classes, scores, weights),
        ("top_2", metrics.SparseTopKCategoricalAccuracy(2), classes, scores, weights),
        *((f"f1_{average}".lower(), metrics.F1Score(average), one_hot, chances, weights)
          for average in ("macro", "micro", "weighted", None)),
        ("binary_accuracy", metrics.BinaryAccuracy(threshold=0.7), flags, chances, weights),
        ("precision", metrics.Precision(), flags, chances, each_flag),
        ("recall", metrics.Recall(0.3), flags, chances, each_flag),
        ("f1_of_flags", metrics.F1Score("macro", 0.5), flags, chances, weights),
        ("mean_absolute", metrics.MeanAbsoluteError(), flags, scores, weights),
        ("mean_squared", metrics.MeanSquaredError(), flags, scores, weights),
    ]:
        yield from lines(case, "output", [metric(*inputs)])
    confusion = tf.math.confusion_matrix(classes, scores.argmax(1), 4, weights, "float32")
    yield from lines("confusion", "output", [confusion])


if __name__ == "__main__":
    answers = [*layer_cases(), *activation_cases(), *optimizer_cases(), *loss_cases(),
               *metric_cases()]
    Path(__file__).with_name("answers.txt").write_text("\n".join(answers) + "\n")

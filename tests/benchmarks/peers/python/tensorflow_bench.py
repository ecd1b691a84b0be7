"""The benchmark's training steps and elementwise chain as tf.function, with or without XLA.

The method and the output are those of native/measure.h.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers

import method
from keras_bench import traced, training_step, use_threads
from method import Step


def training(model: Any, shape: list[int], xla: bool) -> Step:
    x = tf.random.uniform(shape, -1, 1)
    model(x)
    return training_step(model, x, tf.random.uniform(shape[:1], 0, 10, tf.int32), xla)


def mlp(activation: str, *widths: int) -> Any:
    hidden = [layers.Dense(width, activation) for width in widths]
    return keras.Sequential([*hidden, layers.Dense(10)])


def cnn() -> Any:
    return keras.Sequential([
        layers.Conv2D(32, 3, activation="relu"), layers.MaxPool2D(),
        layers.Conv2D(64, 3, activation="relu"), layers.MaxPool2D(),
        layers.Flatten(), mlp("relu", 128)])


def transformer() -> Any:
    x = inputs = keras.Input((64, 128))
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 32)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(512, "relu")(x)))
    return keras.Model(inputs, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))


def chain(xla: bool) -> Step:
    def compute(x: Any, y: Any) -> Any:
        a = tf.tanh(x * y + x)
        return -tf.maximum(tf.sigmoid(tf.abs(tf.square(a) - y)) * x, a)

    return traced(compute, xla, *(tf.random.uniform([1 << 22], -1, 1) for _ in range(2)))


ROWS: dict[str, Callable[[bool], Step]] = {
    "small_step": lambda xla: training(mlp("tanh", 64, 64), [32, 16], xla),
    "mlp_step": lambda xla: training(mlp("relu", 256, 128), [128, 784], xla),
    "cnn_step": lambda xla: training(cnn(), [64, 28, 28, 1], xla),
    "lstm_step": lambda xla: training(
        keras.Sequential([layers.LSTM(128), layers.Dense(10)]), [32, 50, 128], xla),
    "transformer_step": lambda xla: training(transformer(), [16, 64, 128], xla),
    "chain_compiled": chain,
}


def main() -> None:
    parser = method.parser_for(__doc__)
    parser.add_argument("--xla", action="store_true")
    args = parser.parse_args()
    use_threads(args.threads)
    for name in args.rows:
        step = ROWS[name](args.xla)
        method.seconds(step, 3)
        method.report(name, method.nanoseconds(step))


if __name__ == "__main__":
    main()

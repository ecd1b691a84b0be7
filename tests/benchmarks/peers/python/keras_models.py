"""The models in Keras, with random weights. Run with a folder, it exports the missing ones."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from method import floats
from model_rows import INFERENCE, TRAINING, Row


def application(make: Callable[..., Any], side: int, classes: int) -> Any:
    return make(weights=None, input_shape=(side, side, 3), classes=classes,
                classifier_activation=None)


def resnet18() -> Any:
    def convolve(x: Any, width: int, size: int, stride: int) -> Any:
        y = layers.Conv2D(width, size, stride, "same", use_bias=False)(x)
        return layers.BatchNormalization()(y)

    inputs = keras.Input((64, 64, 3))
    x = layers.MaxPool2D(3, 2, "same")(layers.ReLU()(convolve(inputs, 64, 7, 2)))
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // x.shape[-1]
        y = convolve(layers.ReLU()(convolve(x, width, 3, stride)), width, 3, 1)
        x = layers.ReLU()(y + (x if stride == 1 else convolve(x, width, 1, stride)))
    return keras.Model(inputs, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def unet() -> Any:
    def twice(x: Any, width: int) -> Any:
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
        return x

    def join(skipped: Any, x: Any) -> Any:
        width = skipped.shape[-1]
        return twice(layers.concatenate([skipped, layers.Conv2DTranspose(width, 2, 2)(x)]), width)

    inputs = keras.Input((96, 96, 3))
    top = twice(inputs, 16)
    middle = twice(layers.MaxPool2D()(top), 32)
    bottom = twice(layers.MaxPool2D()(middle), 64)
    return keras.Model(inputs, layers.Conv2D(3, 1)(join(top, join(middle, bottom))))


def encoder(width: int, depth: int, classes: int = 0) -> Any:
    x = inputs = keras.Input((None, width))
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(width // 64, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(x)))
    if classes:
        x = layers.Dense(classes)(layers.GlobalAveragePooling1D()(x))
    return keras.Model(inputs, x)


def recurrent(layer: Any, length: int) -> Any:
    return keras.Sequential([keras.Input((length, 128)), layer, layers.Dense(10)])


MODELS: dict[str, Callable[[], Any]] = {
    "resnet50": lambda: application(keras.applications.ResNet50, 224, 1000),
    "mobilenet": lambda: application(keras.applications.MobileNetV2, 224, 1000),
    "encoder768": lambda: encoder(768, 6),
    "lstm": lambda: recurrent(layers.LSTM(256), 100),
    "resnet18_training": resnet18,
    "mobilenet_training": lambda: application(keras.applications.MobileNetV2, 128, 10),
    "unet_training": unet,
    "encoder256_training": lambda: encoder(256, 4, classes=10),
    "gru_training": lambda: recurrent(layers.GRU(256), 60),
}


def build(row: Row) -> Any:
    """The weights are the same each time."""
    keras.utils.set_random_seed(0)
    model = MODELS[row.model]()
    for weight in model.trainable_variables:
        if weight.name in ("bias", "beta", "gamma"):  # As after training, no two are alike.
            weight.assign_add(keras.random.uniform(weight.shape, -0.1, 0.1))
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    if norms and not row.labels:
        # With the initial statistics, values would fade to nothing on their way through.
        for norm in norms:
            norm.momentum = 0.0
        model(floats(row.shape), training=True)
    return model


def export(row: Row, path: Path) -> None:
    model = build(row)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x, training=bool(row.labels)),
                         [tf.TensorSpec(model.input_shape, name="x")])
    unfinished = path.with_suffix(".unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    archive.write_out(str(unfinished), verbose=False)
    unfinished.rename(path)


def main() -> None:
    for row in (*INFERENCE.values(), *TRAINING.values()):
        path = row.saved_model(Path(sys.argv[1]))
        if not path.exists():
            print(f"Exporting {path}", flush=True)
            export(row, path)


if __name__ == "__main__":
    main()

"""Exports many kinds of Keras model, and compares their outputs and gradients in both libraries.

    python keras_models.py LIBRARY.so [NAME...]
"""

import importlib
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from capstan_library import Capstan, StatusError

# Capstan is loaded first, so that it does not bind to TensorFlow's TF_* and protobuf symbols.
lib = Capstan(sys.argv[1])
tf: Any = importlib.import_module("tensorflow")
keras: Any = importlib.import_module("keras")
layers = keras.layers

BATCH = 9
TOLERANCE = 1e-4
SEQUENCE, IMAGE, VOLUME = (7, 6), (12, 10, 4), (5, 6, 4, 3)


def chain(*stack: Any) -> Callable[[Any], Any]:
    def apply(x: Any) -> Any:
        for layer in stack:
            x = layer(x)
        return x
    return apply


def tokens(x: Any) -> Any:
    """Numbers below 5, with some zeros for a mask."""
    return keras.ops.cast(keras.ops.minimum(keras.ops.abs(x) * 3, 4), "int32")


def merged(x: Any) -> Any:
    a, b = layers.Dense(5)(x), layers.Dense(5)(x)
    kinds = [layers.Add(), layers.Multiply(), layers.Maximum(), layers.Average(),
             layers.Subtract(), layers.Dot(1, normalize=True)]
    return layers.Concatenate()([kind([a, b]) for kind in kinds])


def activations(x: Any) -> Any:
    names = ("celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh "
             "leaky_relu log_sigmoid log_softmax mish relu6 selu silu soft_shrink softplus "
             "softsign sparse_plus sparsemax squareplus tanh_shrink").split()
    return layers.Concatenate()([layers.Dense(4, activation=name)(x) for name in names])


def application(name: str) -> tuple[tuple[int, ...], Callable[[Any], Any]]:
    def build(x: Any) -> Any:
        return getattr(keras.applications, name)(
            weights=None, include_top=False, input_shape=(32, 32, 3))(x)
    return (32, 32, 3), build


def models() -> dict[str, tuple[tuple[int, ...], Callable[[Any], Any]]]:
    return {
        "merges": ((6,), merged),
        "activations": ((6,), activations),
        "stacked_rnn": (SEQUENCE, chain(
            layers.SimpleRNN(8, return_sequences=True),
            layers.Bidirectional(layers.GRU(5, return_sequences=True, reset_after=False)),
            layers.LSTM(20, go_backwards=True))),
        "unrolled_rnn": (SEQUENCE, chain(
            layers.GRU(24, return_sequences=True, unroll=True), layers.LSTM(33, unroll=True))),
        "masked_rnn": ((7,), chain(
            tokens, layers.Embedding(5, 4, mask_zero=True),
            layers.Bidirectional(layers.LSTM(6, return_sequences=True)), layers.GRU(3))),
        "masked_attention": ((7,), chain(
            tokens, layers.Embedding(5, 8, mask_zero=True),
            lambda x: layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True),
            layers.GlobalAveragePooling1D())),
        "attentions": (SEQUENCE, chain(
            lambda x: layers.GroupQueryAttention(4, 4, 2)(x, x),
            lambda x: layers.Attention(use_scale=True)([x, x]),
            lambda x: layers.AdditiveAttention()([x, x]))),
        "convolutional_lstm": (VOLUME, layers.ConvLSTM2D(3, 2, padding="same")),
        "time_distributed": (VOLUME, layers.TimeDistributed(layers.Conv2D(2, 2))),
        "sequences": (SEQUENCE, chain(
            layers.Conv1D(5, 3, padding="causal", dilation_rate=2), layers.SeparableConv1D(4, 2),
            layers.UpSampling1D(), layers.Conv1DTranspose(3, 3, strides=2), layers.Cropping1D(),
            layers.AveragePooling1D(3, padding="same"), layers.ZeroPadding1D(),
            layers.GlobalMaxPooling1D(), layers.RepeatVector(2))),
        "images": (IMAGE, chain(
            layers.Conv2D(8, 3, groups=2), layers.DepthwiseConv2D(2, dilation_rate=2),
            layers.Conv2DTranspose(4, 3, strides=2, padding="same"), layers.PReLU(),
            layers.UpSampling2D(interpolation="bilinear"), layers.UpSampling2D(),
            layers.SeparableConv2D(3, 3, strides=3), layers.Permute((2, 1, 3)))),
        "volumes": (VOLUME, chain(
            layers.Conv3D(4, 2), layers.Conv3DTranspose(2, 2, strides=2), layers.MaxPooling3D(),
            layers.UpSampling3D(), layers.AveragePooling3D(2), layers.GlobalAveragePooling3D())),
        "normalizations": (IMAGE, chain(
            layers.Normalization(mean=0.5, variance=2.0), layers.GroupNormalization(2),
            layers.BatchNormalization(), layers.LayerNormalization([1, 2]),
            layers.RMSNormalization(), layers.UnitNormalization(),
            layers.SpectralNormalization(layers.Dense(3)))),
        "preprocessing": (IMAGE, chain(
            layers.Rescaling(0.5, 1),
            layers.Resizing(9, 14), layers.Resizing(8, 8, "bicubic"), layers.CenterCrop(6, 6),
            layers.SpatialDropout2D(0.5), layers.GaussianNoise(1), layers.Dense(2))),
        "augmentation": (IMAGE, chain(
            layers.RandomRotation((0.1, 0.1)), layers.RandomZoom((0.2, 0.2)),
            layers.RandomTranslation((0.3, 0.3), (0.1, 0.1), "wrap"), layers.Conv2D(2, 3))),
        "categories": ((7,), chain(
            tokens, layers.CategoryEncoding(5, "count"), layers.Dense(3))),
        "mobilenet_v3": application("MobileNetV3Small"),
        "efficientnet": application("EfficientNetV2B0"),
        "convnext": application("ConvNeXtTiny"),
    }


def difference(got: list[Any], wanted: list[Any]) -> float:
    """Relative to the largest element of all, since some gradients are nothing but rounding."""
    if [each is None for each in got] != [each is None for each in wanted]:
        return np.inf
    pairs = [(a, tf.convert_to_tensor(b).numpy()) for a, b in zip(got, wanted) if a is not None]
    if not pairs or any(a.shape != b.shape for a, b in pairs):
        return np.inf
    return float(np.max([np.abs(a - b).max() for a, b in pairs])
                 / np.max([np.abs(b).max() for _, b in pairs]))


def compare(shape: tuple[int, ...], build: Callable[[Any], Any], folder: str) -> float:
    """The largest relative difference in the output and in any weight's gradient."""
    x = np.random.default_rng(1).normal(size=(BATCH, *shape)).astype(np.float32)
    given = keras.Input(shape)
    model = keras.Model(given, build(given))
    model.export(folder, verbose=False)
    theirs = tf.saved_model.load(folder)
    with tf.GradientTape() as tape:
        output = theirs.serve(x)
        target = tf.sin(output)
    wanted = tape.gradient(target, list(theirs.variables))

    ours = lib.checked("Capstan_LoadModel", folder, None)
    serve = lib.checked("Capstan_ModelGetFunction", ours, "serve")
    variables = [lib.checked("Capstan_ModelGetVariable", ours, f"variables/{i}")
                 for i in range(len(wanted))]
    trainable = [i for i, variable in enumerate(theirs.variables) if variable.trainable]
    got = lib.gradients(lambda: lib.op("Sin", lib.run(serve, lib.tensor(x))[0]),
                        [variables[i] for i in trainable])
    # The second run uses the weights that the first one prepared.
    outputs = [lib.numpy(lib.run(serve, lib.tensor(x))[0]) for _ in range(2)]
    return float(np.max([difference(outputs, [output, output]),
                         difference(got, [wanted[i] for i in trainable])]))


def main() -> int:
    keras.utils.set_random_seed(1)
    failures = 0
    known = models()
    for name in sys.argv[2:] or known:
        with tempfile.TemporaryDirectory() as folder:
            try:
                worst = compare(*known[name], folder)
            except StatusError as error:
                worst = np.inf
                print(error)
        failures += not worst < TOLERANCE
        print(f"{name}: differs by {worst:.1e}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

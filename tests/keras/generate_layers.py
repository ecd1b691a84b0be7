"""Writes layer_answers.txt: Keras's answers for tests/native/layers.

Run it as generate.py, whose lines it has. A case also has a line for each of our layers, in order.
Bidirectional and Residual there wrap the layer before them, and Regularize applies to it.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from generate import draw, layer_case

nn = keras.layers
TOKENS = np.array([[3, 1, 2, 0], [0, 2, 0, 1], [1, 0, 0, 0]])
EMBEDDING = "Embedding(vocabulary_size=4, width=2, mask_zero=true)"


class Composed(nn.Layer):  # type: ignore[misc]
    """Calls `function` with its layers and then its input."""

    def __init__(self, function: Any, *layers: Any) -> None:
        super().__init__()
        self.function, self.parts, self.supports_masking = function, layers, True

    def build(self, _shape: Any) -> None:
        """Its layers build themselves."""

    def call(self, x: Any) -> Any:
        return self.function(*self.parts, x)


def case(name: str, ours: Sequence[str], theirs: Any, *inputs: Any,
         call: Any = None) -> Iterator[str]:
    yield from (f"{name} layer {layer}" for layer in ours)
    yield from layer_case(name, theirs, inputs, call)


def windows() -> Iterator[str]:
    line, image, volume = draw(2, 7, 2), draw(2, 5, 4, 2), draw(1, 3, 4, 3, 2)
    cases = [
        ("Conv1D(filters=3, size=3, strides=2, activation=tanh)",
         nn.Conv1D(3, 3, 2, activation="tanh"), line),
        ("Conv1D(filters=2, size=3, padding=causal, dilation=2)",
         nn.Conv1D(2, 3, padding="causal", dilation_rate=2), line),
        ("Conv1D(filters=4, size=2, padding=same, groups=2, use_bias=false)",
         nn.Conv1D(4, 2, padding="same", groups=2, use_bias=False), line),
        ("Conv2D(filters=2, size=2, padding=same, dilation=[3,2])",
         nn.Conv2D(2, 2, padding="same", dilation_rate=(3, 2)), image),
        ("Conv2D(filters=4, size=3, groups=2)", nn.Conv2D(4, 3, groups=2), image),
        ("Conv3D(filters=2, size=[2,3,2], strides=[1,2,1], padding=same)",
         nn.Conv3D(2, (2, 3, 2), (1, 2, 1), "same"), volume),
        ("Conv3D(filters=2, size=2, dilation=[1,2,2])",
         nn.Conv3D(2, 2, dilation_rate=(1, 2, 2)), volume),
        ("Conv3D(filters=2, size=2, groups=2)", nn.Conv3D(2, 2, groups=2), volume),
        ("DepthwiseConv1D(size=3, strides=2, padding=same, depth_multiplier=2)",
         nn.DepthwiseConv1D(3, 2, "same", 2), line),
        ("DepthwiseConv2D(size=[3,2], strides=2, padding=same, depth_multiplier=2)",
         nn.DepthwiseConv2D((3, 2), 2, "same", 2), image),
        ("DepthwiseConv2D(size=2, dilation=2)", nn.DepthwiseConv2D(2, dilation_rate=2), image),
        ("Conv1DTranspose(filters=1, size=3, strides=2)", nn.Conv1DTranspose(1, 3, 2), line),
        ("Conv1DTranspose(filters=1, size=2, strides=3)", nn.Conv1DTranspose(1, 2, 3), line),
        ("Conv2DTranspose(filters=1, size=[3,4], strides=2, padding=same, activation=tanh)",
         nn.Conv2DTranspose(1, (3, 4), 2, "same", activation="tanh"), image),
        ("Conv2DTranspose(filters=3, size=2, dilation=2)",
         nn.Conv2DTranspose(3, 2, dilation_rate=2), draw(1, 2, 3, 2)),
        ("Conv3DTranspose(filters=1, size=2, strides=[2,1,1])",
         nn.Conv3DTranspose(1, 2, (2, 1, 1)), volume),
        ("MaxPool1D(size=3, strides=2, padding=same)", nn.MaxPool1D(3, 2, "same"), line),
        ("AveragePool1D(size=2, padding=same)", nn.AveragePooling1D(2, padding="same"), line),
        ("MaxPool3D(size=[1,2,3])", nn.MaxPool3D((1, 2, 3)), volume),
        ("AveragePool3D(size=2, padding=same)", nn.AveragePooling3D(2, padding="same"), volume),
        ("GlobalMaxPool()", nn.GlobalMaxPool2D(), image),
        ("UpSampling1D(size=3)", nn.UpSampling1D(3), line),
        ("UpSampling2D(size=[2,3])", nn.UpSampling2D((2, 3)), draw(1, 2, 3, 2)),
        ("UpSampling2D(bilinear=true)", nn.UpSampling2D(interpolation="bilinear"), image[:1]),
        ("UpSampling3D(size=[2,1,3])", nn.UpSampling3D((2, 1, 3)), draw(1, 2, 2, 2, 1)),
        ("GroupNormalization(groups=2)", nn.GroupNormalization(2), draw(2, 3, 2, 6)),
        ("GroupNormalization(groups=2)", nn.GroupNormalization(2), draw(2, 6)),
        ("RmsNormalization()", nn.RMSNormalization(), draw(2, 2, 3)),
    ]
    for number, (ours, theirs, x) in enumerate(cases):
        yield from case(f"{ours.partition('(')[0]}_{number}", [ours], theirs, x)


def recurrences() -> Iterator[str]:
    def from_states(layer: Any, x: Any, *states: Any) -> Any:
        return layer(x, initial_state=list(states))

    x = draw(2, 3, 2)
    both = {"return_sequences": True, "return_state": True}
    yield from case("gru", ["Gru(units=3)"], nn.GRU(3, return_state=True), x)
    yield from case("gru_with_state", ["Gru(units=3, return_sequences=true, reset_after=false)"],
                    nn.GRU(3, reset_after=False, **both), x, draw(2, 3), call=from_states)
    yield from case("backward_lstm", ["Lstm(units=2, backwards=true)"],
                    nn.LSTM(2, go_backwards=True, return_state=True), x)
    yield from case("both_ways_with_state",
                    ["Lstm(units=2, return_sequences=true)", "Bidirectional(concat)"],
                    nn.Bidirectional(nn.LSTM(2, **both)), x, *(draw(2, 2) for _ in range(4)),
                    call=from_states)


def masks() -> Iterator[str]:
    def embedded(name: str, ours: list[str], *theirs: Any) -> Iterator[str]:
        model = keras.Sequential([nn.Embedding(4, 2, mask_zero=True), *theirs])
        return case(name, [EMBEDDING, *ours], model, TOKENS,
                    call=lambda layer, x: layer(x, training=True))

    def attending(layer: Any, **options: Any) -> Any:
        return Composed(lambda attention, x: attention(x, x, **options), layer)

    pool = nn.GlobalAveragePooling1D
    yield from embedded("masked_lstm", ["Lstm(units=2, return_sequences=true)"],
                        nn.LSTM(2, return_sequences=True))
    yield from embedded("masked_gru", ["Dense(units=3)", "LayerNormalization()", "Gru(units=2)"],
                        nn.Dense(3), nn.LayerNormalization(), nn.GRU(2))
    for ours, theirs in {"concat": "concat", "sum": "sum", "product": "mul", "mean": "ave"}.items():
        every = ours != "sum"
        yield from embedded(f"masked_both_ways_{ours}",
                            [f"Gru(units=2, return_sequences={every})", f"Bidirectional({ours})"],
                            nn.Bidirectional(nn.GRU(2, return_sequences=every), theirs))
    yield from embedded(
        "masked_attention",
        ["MultiHeadAttention(head_count=2, head_size=3)", "GlobalAveragePool()"],
        attending(nn.MultiHeadAttention(2, 3)), pool())
    yield from embedded(
        "masked_grouped_attention",
        ["GroupedQueryAttention(head_count=4, key_head_count=2, head_size=3, causal=true)",
         "GlobalAveragePool()"],
        attending(nn.GroupQueryAttention(3, 4, 2), use_causal_mask=True), pool())
    yield from embedded("masked_batch_norm", ["BatchNormalization(momentum=0.9)", "Gru(units=2)"],
                        nn.BatchNormalization(momentum=0.9), nn.GRU(2))
    yield from embedded(
        "masked_residual", ["Dense(units=2, activation=tanh)", "Residual()", "GlobalAveragePool()"],
        Composed(lambda inner, x: x + inner(x), nn.Dense(2, "tanh")), pool())
    padded = np.where(TOKENS[..., None] > 0, draw(3, 4, 2), np.float32(7))
    yield from case("masking", ["Masking(mask_value=7)", "Lstm(units=2)"],
                    keras.Sequential([nn.Masking(7.0), nn.LSTM(2)]), padded)


def penalties() -> Iterator[str]:
    """The penalty is added to the output."""
    penalized = nn.Dense(2, kernel_regularizer=keras.regularizers.L1L2(0.3, 0.2))
    yield from case("penalty", ["Dense(units=2)", "Regularize(0.3 0.2)"], penalized, draw(2, 3),
                    call=lambda layer, x: layer(x) + sum(layer.losses))


if __name__ == "__main__":
    answers = [*windows(), *recurrences(), *masks(), *penalties()]
    Path(__file__).with_name("layer_answers.txt").write_text("\n".join(answers) + "\n")

"""Times the model rows as tf.function, with or without XLA."""

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

import method
from keras_models import build
from model_rows import ROWS, Row


def training_step(model: Any, x: Any, labels: Any, xla: bool) -> method.Step:
    adam = keras.optimizers.Adam(1e-3)
    adam.build(model.trainable_variables)

    def step(x: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(x, training=True))
            loss = tf.reduce_mean(losses)
        adam.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    return traced(step, xla, x, labels)


def traced(function: Any, xla: bool, *inputs: Any) -> method.Step:
    compiled = tf.function(function, jit_compile=xla, autograph=False)
    concrete = compiled.get_concrete_function(*inputs)
    return lambda: concrete(*inputs)


def load(row: Row, xla: bool) -> method.Step:
    model, x = build(row), tf.constant(method.floats(row.shape))
    if row.labels:
        return training_step(model, x, tf.constant(method.labels(row.labels)), xla)
    return traced(lambda x: model(x), xla, x)


def use_threads(threads: int) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)


def main() -> None:
    parser = method.parser_for(__doc__)
    parser.add_argument("--xla", action="store_true")
    parser.add_argument("--outputs", type=Path,
                        help="a folder for each row's result, or its first two losses")
    args = parser.parse_args()
    use_threads(args.threads)
    for name in args.rows:
        step = load(ROWS[name], args.xla)
        results = [step() for _ in range(2 if ROWS[name].labels else 1)]
        if args.outputs:
            method.write(results, args.outputs / name)
        method.report(name, method.nanoseconds(step, method.ENOUGH_SECONDS))


if __name__ == "__main__":
    main()

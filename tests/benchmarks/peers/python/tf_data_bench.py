"""The pipeline of native/data_bench.cc, on the same pictures, in tf.data."""

import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

import method
from keras_bench import use_threads

FILES, HEIGHT, WIDTH = 256, 375, 500


def write_pictures(folder: str) -> list[str]:
    i = np.arange(HEIGHT * WIDTH * 3, dtype=np.uint64)
    pixels = i // (3 * WIDTH) // 3 + i % (3 * WIDTH) // 16 + (i * i * 2654435761 >> 20) % 32
    jpeg = tf.io.encode_jpeg(pixels.astype(np.uint8).reshape(HEIGHT, WIDTH, 3))
    paths = [f"{folder}/{number}.jpg" for number in range(FILES)]
    for path in paths:
        tf.io.write_file(path, jpeg)
    return paths


def load(path: Any) -> Any:
    return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), [224, 224])


def main() -> None:
    threads = method.parser_for(__doc__).parse_args().threads
    use_threads(threads)
    with tempfile.TemporaryDirectory() as folder:
        paths = tf.data.Dataset.from_tensor_slices(write_pictures(folder))
        batches = paths.map(load, threads).batch(32).prefetch(2)

        def one_pass() -> int:
            return sum(1 for _ in batches)

        method.seconds(one_pass, 3)
        method.report("jpeg_pipeline", method.nanoseconds(one_pass))


if __name__ == "__main__":
    main()

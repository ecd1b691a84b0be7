"""The pipeline of native/data_bench.cc, on the same pictures, in tf.data."""

import argparse
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_bench import nanoseconds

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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("rows", nargs="*")
    threads = parser.parse_args().threads
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    with tempfile.TemporaryDirectory() as folder:
        paths = tf.data.Dataset.from_tensor_slices(write_pictures(folder))
        batches = paths.map(load, threads).batch(32).prefetch(2)
        print(f"jpeg_pipeline\t{nanoseconds(lambda: sum(1 for _ in batches)):.1f}")


if __name__ == "__main__":
    main()

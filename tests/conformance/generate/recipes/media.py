"""The decoders and encoders of image and sound files."""

from typing import Any

import numpy as np
import tensorflow as tf

from .. import media_files as files
from ..draft import Array, Draft
from ..table import F32, STRING, Table

table = Table("media")

BYTES = ("uint8",)
JPEG_SAMPLINGS = ([(1, 1)], [(1, 1)] * 3, *([first, (1, 1), (1, 1)] for first in ((2, 1), (1, 2), (2, 2))))


def area(c: Draft, low: int = 1, high: int = 7) -> tuple[int, int]:
    return c.between(low, high), c.between(low, high)


def pixels(c: Draft, *shape: int) -> Array:
    return c.of(c.rng.integers(0, 256, shape), "uint8")


def contents(c: Draft, file: bytes) -> Array:
    return c.of(file, "string")


def jpeg(c: Draft, size: tuple[int, int]) -> bytes:
    if c.turn % 4 == 3:
        return bytes(tf.io.encode_jpeg(pixels(c, *size, c.pick(1, 3)), quality=40, progressive=True).numpy())
    return files.jpeg(c.rng, size, c.cycle(*JPEG_SAMPLINGS))


def png(c: Draft) -> bytes:
    return files.png(c.rng, area(c), c.cycle(*files.PNG_KINDS), c.flag(), c.flag())


def gif(c: Draft, frames: int) -> bytes:
    return files.gif(c.rng, area(c, 3, 9), frames)


def bmp(c: Draft) -> bytes:
    return files.bmp(c.rng, area(c), c.cycle(24, 32, 8), c.flag())


def any_file(c: Draft, frames: int = 1) -> bytes:
    """BMP comes last, since only two ops take it."""
    return [jpeg(c, area(c)), png(c), gif(c, frames), bmp(c)][c.turn % (4 if c.op == "DecodeImage" else 3)]


def decode_jpeg(c: Draft) -> Any:
    size, ratio = area(c, 9, 20), c.pick(1, 1, 2, 4, 8)
    method = c.pick("", "INTEGER_FAST", "INTEGER_ACCURATE")
    attrs = c.some(channels=c.pick(0, 1, 3), fancy_upscaling=c.flag(), dct_method=method) | {"ratio": ratio}
    if c.op == "DecodeJpeg":
        return c.run(contents(c, jpeg(c, size)), **attrs)
    height, width = (-(-n // ratio) for n in size)
    top, left = c.between(0, height - 1), c.between(0, width - 1)
    window = [top, left, c.between(1, height - top), c.between(1, width - left)]
    return c.run(contents(c, jpeg(c, size)), window, **attrs)


def cmyk(c: Draft) -> Any:
    return c.run(contents(c, files.jpeg(c.rng, area(c, 5, 10), [(1, 1)] * 4, c.cycle(None, 0, 2))))


def truncated_jpeg(c: Draft, **attrs: Any) -> Any:
    return c.run(contents(c, files.jpeg(c.rng, (40, 4), [(1, 1)] * 3)[:-14].rstrip(b"\xff")), **attrs)


def encode_jpeg(c: Draft) -> Any:
    image = pixels(c, *area(c, 1, 12), c.cycle(3, 1, 3))
    if c.op == "EncodeJpegVariableQuality":
        return c.run(image, c.between(0, 100))
    options = c.some(quality=c.between(0, 100), density_unit="cm", x_density=72, y_density=9, xmp_metadata="<x/>")
    form = c.pick("", "rgb" if image.shape[2] == 3 else "grayscale")
    return c.run(image, format=form, **options, **c.flags("progressive", "optimize_size", "chroma_downsampling"))


def encode_png(c: Draft) -> Any:
    """The bytes depend on the version of zlib, so the last file is decoded again."""
    batch = c.cycle((), (2,), (1, 2))
    images = c.of(c.rng.integers(0, np.iinfo(c.dtype).max + 1, (*batch, *area(c), c.between(1, 4))))
    encoded = c.run(images, **c.some(compression=c.between(-1, 9)))
    last = c.step("GatherNd", encoded, [n - 1 for n in batch]) if batch else encoded
    return c.step("Shape", encoded), c.step("DecodePng", last, dtype=c.dtype)


def decode_image(c: Draft) -> Any:
    attrs = c.some(channels=c.pick(0, 3), dtype=c.pick("uint8", "uint16", "float32"), expand_animations=c.flag())
    return c.run(contents(c, any_file(c, frames=2)), **attrs)


def decode_wav(c: Draft) -> Any:
    attrs = c.some(desired_channels=c.between(-1, 4), desired_samples=c.pick(-1, c.between(0, 12)))
    return c.run(contents(c, files.wav(c.rng, c.between(0, 9), c.between(1, 3), c.flag())), **attrs)


table.sweep("DecodeJpeg DecodeAndCropJpeg", STRING, decode_jpeg, n=19)
table.extra("DecodeJpeg ExtractJpegShape", STRING, cmyk, "CMYK", forward=3)
table.point("DecodeJpeg", STRING, "recovered", lambda c: truncated_jpeg(c, try_recover_truncated=True))
table.extra("DecodeJpeg", STRING, lambda c: truncated_jpeg(c, acceptable_fraction=0.5), "black below", forward=2)
table.reject("DecodeJpeg", "truncated", truncated_jpeg)
table.reject("DecodeJpeg", "alpha", lambda c: c.run(contents(c, jpeg(c, (4, 4))), channels=4))
table.reject("DecodeAndCropJpeg", "outside", lambda c: c.run(contents(c, jpeg(c, (4, 4))), [1, 1, 4, 2]))
table.reject("DecodeAndCropJpeg", "a PNG", lambda c: c.run(contents(c, png(c)), [0, 0, 1, 1]))
table.sweep("ExtractJpegShape", STRING, lambda c: c.run(contents(c, jpeg(c, area(c))), output_type=c.index_type), n=3)
table.sweep("EncodeJpeg", BYTES, encode_jpeg, n=7)
table.sweep("EncodeJpegVariableQuality", BYTES, encode_jpeg, n=2)

table.sweep(
    "DecodePng",
    STRING,
    lambda c: c.run(contents(c, png(c)), channels=c.cycle(0, 1, 3, 4), dtype=c.pick("uint8", "uint16")),
    n=4 * len(files.PNG_KINDS) - 1,
)
table.sweep("EncodePng", ("uint8", "uint16"), encode_png, n=5)
table.sweep("DecodeGif", STRING, lambda c: c.run(contents(c, gif(c, c.cycle(1, 3, 4)))))
table.sweep("DecodeBmp", STRING, lambda c: c.run(contents(c, bmp(c)), channels=c.cycle(0, 3, 4, 0)), n=8)
table.sweep("DecodeImage", STRING, decode_image, n=19)

table.extra("DecodeJpeg DecodePng DecodeGif", STRING, lambda c: c.run(contents(c, any_file(c))), "any", forward=3)
table.reject("DecodeJpeg DecodePng", "animated", lambda c: c.run(contents(c, gif(c, 2))))
table.reject("DecodeJpeg DecodePng DecodeGif ExtractJpegShape", "a BMP", lambda c: c.run(contents(c, bmp(c))))
table.reject("DecodeBmp DecodeWav", "a GIF", lambda c: c.run(contents(c, gif(c, 1))))
table.reject("DecodeImage DecodeWav ExtractJpegShape", "empty", lambda c: c.run(contents(c, b"")))

table.sweep("DecodeWav", STRING, decode_wav)
table.sweep("EncodeWav", F32, lambda c: c.run(c.tensor((c.turn, c.between(1, 3)), -1.2, 1.2), 22050), n=4, exact=True)

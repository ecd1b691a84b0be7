"""Resampling, colours, patches and boxes."""

from typing import Any

import numpy as np

from ..draft import Array, Draft
from ..table import F32, FLOAT, INT, REAL, Table

table = Table("images")

FILTERS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic".split()


def images(c: Draft, channels: int | None = None, dtype: str | None = None) -> Array:
    shape = (c.between(1, 2), c.between(1, 6), c.between(1, 6), channels or c.pick(1, 2, 3, 5))
    return c.tensor(shape, dtype=dtype)


def fractions(c: Draft, *shape: int, low: float = 0, high: float = 1) -> Array:
    """Without ties, and with more digits than a threshold has."""
    return c.of(np.round(c.rng.uniform(low, high, shape), 5), "float32")


def boxes(c: Draft, *shape: int, low: float = 0, high: float = 1) -> Any:
    corners = np.sort(fractions(c, *shape, 2, 2, low=low, high=high), axis=-2)
    return c.const(corners.reshape(*shape, 4), "boxes")


def size(c: Draft) -> list[int]:
    return [c.between(1, 6), c.between(1, 6)]


def scale_and_translate(c: Draft) -> Any:
    source, to = images(c), size(c)
    scale = c.const(c.of(np.divide(to, source.shape[1:3]) * c.pick(1, 1, 0.83), "float32"), "scale")
    shift = c.const(fractions(c, 2, low=-1.5, high=1.5), "translation")
    attrs = {"kernel_type": c.cycle(*FILTERS), **c.some(antialias=c.flag())}
    if c.op == "ScaleAndTranslate":
        return c.run(source, to, scale, shift, **attrs)
    return c.run(c.tensor((len(source), *to, source.shape[3])), source, scale, shift, **attrs)


def warp(c: Draft) -> Any:
    source = images(c)
    change = fractions(c, c.pick(1, len(source)), 8, low=-1) * [0.3, 0.3, 2, 0.3, 0.3, 2, 0.02, 0.02]
    transforms = c.const(c.of(change + [1, 0, 0, 0, 1, 0, 0, 0], "float32"), "transforms")
    c.compare = {"precision": "float32"}
    mode = c.pick("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    return c.run(source, transforms, size(c), interpolation=c.pick("NEAREST", "BILINEAR"), fill_mode=mode)


def colors(c: Draft, rank: int = 3) -> Array:
    return c.tensor((*c.dims(c.between(rank - 1, 3), limit=12), 3), 0.05, 1)


def ties(c: Draft) -> Array:
    return c.of(np.indices((3, 3, 3)).reshape(3, 1, 27).T * 0.25 + 0.25).reshape(1, 27, 3)


def patches(c: Draft) -> Any:
    rank = 2 if c.op == "ExtractImagePatches" else 3

    def window(most: int) -> list[int]:
        return [1, *(c.between(1, most) for _ in range(rank)), 1]

    source = c.tensor((c.between(1, 2), *(c.between(2, 9 - 2 * rank) for _ in range(rank)), c.between(1, 2)))
    rates = {"rates": window(2)} if rank == 2 else {}
    return c.run(source, ksizes=window(2), strides=window(4), padding=c.cycle("SAME", "VALID"), **rates)


def glimpse(c: Draft) -> Any:
    source, attrs = images(c), {"centered": c.turn % 2 == 0, "normalized": c.turn % 4 < 2}
    offsets = fractions(c, len(source), 2, low=-0.6) * (1 if attrs["normalized"] else 3)
    return c.run(source, size(c), offsets, uniform_noise=False, noise="zero", **attrs)


def draw(c: Draft) -> Any:
    source = images(c, c.cycle(3, 1, 4))
    outlines = boxes(c, len(source), c.pick(0, 2, 12), low=-0.4, high=1.4)
    return c.run(source, outlines, *([fractions(c, c.between(0, 3), 4)] if c.op.endswith("V2") else []))


def distorted_box(c: Draft) -> Any:
    objects = boxes(c, 1, c.cycle(1, 3, 0))
    attrs = c.some(aspect_ratio_range=[0.5, 3.0], area_range=[0.25, 0.5], max_attempts=c.pick(1, 20))
    shape, covered = c.of([c.between(1, 700), c.between(1, 700), 3]), fractions(c)
    seeds = c.index([c.between(-9, 999), c.between(0, 999)])
    return c.run(shape, objects, covered, seeds, use_image_if_no_bounding_boxes=True, **attrs)


def whole_image(c: Draft) -> Any:
    """The only crop that these ranges allow, whatever the stream."""
    covered = [np.float32(0.5)] if c.op.endswith("V2") else []
    return c.run([6, 12, 3], boxes(c, 1, 2), *covered, aspect_ratio_range=[2.0, 2.0], area_range=[1.0, 1.0])


def suppress(c: Draft) -> Any:
    count, most = c.cycle(8, 0, 12), c.between(0, 9)
    if c.op == "NonMaxSuppression":
        return c.run(boxes(c, count), fractions(c, count), most, **c.some(iou_threshold=0.125))
    return c.run(fractions(c, count, count), fractions(c, count), most, 0.7, 0.2)


def combined(c: Draft) -> Any:
    batch, count, classes = c.between(1, 2), c.pick(0, 5, 7, 7), c.between(1, 3)
    corners = boxes(c, batch, count, c.pick(1, classes), low=-0.2, high=1.2)
    limits = c.between(1, 4), c.between(1, 9), 0.125, 0.3
    return c.run(corners, fractions(c, batch, count, classes), *limits, **c.flags("pad_per_class", "clip_boxes"))


table.sweep("ScaleAndTranslate", (*F32, "uint8", "float16"), scale_and_translate, n=23, grad=False)
table.extra("ScaleAndTranslate", F32, scale_and_translate, gradient=8)
table.sweep("ScaleAndTranslateGrad", F32, scale_and_translate, n=7)
table.reject("ScaleAndTranslate", "scale", lambda c: c.run(images(c), [2, 2], c.of([1, 0]), c.of([0, 0])))
table.reject(
    "ScaleAndTranslate", "filter", lambda c: c.run(images(c), [2, 2], c.of([1, 1]), c.of([0, 0]), kernel_type="sinc")
)
table.sweep("ResizeArea", REAL, lambda c: c.run(images(c), size(c), **c.flags("align_corners")))
table.sweep("ImageProjectiveTransformV2", FLOAT, warp, grad=False)

table.sweep("RGBToHSV HSVToRGB", (*FLOAT, "float16"), lambda c: c.run(colors(c, 1)), n=7, grad=False)
table.extra("RGBToHSV", FLOAT, lambda c: c.run(colors(c, 1)), gradient=4, second=2)
table.point("RGBToHSV", F32, "ties", lambda c: c.run(ties(c)), "forward gradient")
table.point("RGBToHSV HSVToRGB", F32, "empty", lambda c: c.run(c.tensor((0, 3))))
table.sweep("AdjustHue", F32, lambda c: c.run(colors(c), c.cycle(0.1, -0.45, 1.0, 2.3)), n=5)
table.sweep("AdjustSaturation", F32, lambda c: c.run(colors(c), c.cycle(0.5, 3.0, 0.0, -1.0)), n=5)
table.point("AdjustHue AdjustSaturation", F32, "ties", lambda c: c.run(ties(c), 0.3))
table.sweep("AdjustContrastv2", F32, lambda c: c.run(c.tensor(c.shape(3)), c.cycle(1.7, -0.5)))

table.sweep("ExtractImagePatches ExtractVolumePatches", REAL, patches, n=11, grad=False)
table.extra("ExtractImagePatches ExtractVolumePatches", FLOAT, patches, gradient=5)
table.sweep("ExtractGlimpse ExtractGlimpseV2", F32, glimpse, n=7, grad=False)
table.reject("ExtractGlimpseV2", "two noises", lambda c: c.run(images(c), [2, 2], fractions(c, 1, 2), noise="zero"))

table.sweep("DrawBoundingBoxes DrawBoundingBoxesV2", F32, draw, n=5)
table.sweep("StatelessSampleDistortedBoundingBox", (*INT, "int16"), distorted_box, n=23)
table.sweep("SampleDistortedBoundingBox SampleDistortedBoundingBoxV2", F32, whole_image, n=0, grad=False)
table.sweep("NonMaxSuppression NonMaxSuppressionWithOverlaps", F32, suppress, n=5, grad=False)
table.sweep("CombinedNonMaxSuppression", F32, combined, n=11)

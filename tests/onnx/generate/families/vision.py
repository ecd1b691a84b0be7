"""Convolutions, pools, channel norms, resampling, box ops and class losses."""

import math

import numpy as np

from ..case import Stored, floats, integers, node, parsed

HALF = np.float16
TIES = "equal elements make a kink"
DETACHED = "boxes get no gradient"


def distinct(*shape):
    """Far enough apart that a small step moves no maximum."""
    return (np.argsort(floats(math.prod(shape))).reshape(shape) * 0.05 - 1).astype(np.float32)


def stored_floats(values):
    return Stored(values, np.float32)


def convolutions():
    def conv(name, x, w, bias=None, op="Conv", dtype=np.float32, traits=None, **attrs):
        inputs = [floats(*shape, dtype=dtype) for shape in [x, w] + ([(bias,)] if bias else [])]
        return node(f"{op} {name}", op, inputs, 22, attrs, **(traits or {}))

    def transposed(*args, **attrs):
        return conv(*args, op="ConvTranspose", **attrs)

    yield conv("1d", (2, 2, 7), (3, 2, 3), 3, pads=[2, 0], strides=[2])
    yield conv("grouped", (1, 4, 5, 6), (6, 2, 2, 3), 6, group=2, pads=[0, 2, 1, 1])
    yield conv("depthwise", (1, 2, 7, 6), (4, 1, 2, 2), group=2, dilations=[2, 3], strides=[3, 2])
    yield conv("3d", (1, 2, 3, 4, 3), (2, 2, 2, 3, 1), 2, pads=[1, 0, 0, 0, 2, 1])
    yield conv("3d same", (1, 1, 3, 3, 3), (2, 1, 3, 3, 3), pads=[1] * 6)
    yield conv("half", (1, 2, 4, 4), (2, 2, 3, 3), 2, dtype=HALF, pads=[1] * 4)
    yield conv("no batch", (0, 2, 4, 4), (2, 2, 3, 3), 2)
    for mode in "SAME_UPPER", "SAME_LOWER", "VALID":
        yield conv(mode, (1, 1, 6, 5), (2, 1, 3, 2), auto_pad=mode, strides=[2, 1])
        yield transposed(mode, (1, 1, 3, 2), (1, 2, 3, 2), auto_pad=mode, strides=[2, 1])
    yield transposed("1d", (2, 2, 3), (2, 3, 3), 3, strides=[2], pads=[1, 1], output_padding=[1])
    yield transposed("grouped", (1, 4, 2, 3), (4, 1, 2, 2), 2, group=2, dilations=[2, 1],
                     strides=[2, 3], output_padding=[1, 2])
    yield transposed("to a shape", (1, 1, 3, 3), (1, 2, 3, 3), strides=[3, 2], output_shape=[10, 4])
    yield transposed("3d", (1, 2, 2, 2, 2), (2, 1, 2, 3, 2), 1, pads=[0, 1, 1, 1, 0, 0],
                     strides=[2, 1, 2])
    image, kernel = (1, 2, 4, 4), (2, 2, 3, 3)
    for error, w, attrs in [("channels differ", (2, 1, 3, 3), {}),
                            ("the same rank", (2, 2, 3), {}),
                            ("does not fit", kernel, {"dilations": [2, 2]}),
                            ("group must divide", kernel, {"group": 0}),
                            ("kernel_shape is", kernel, {"kernel_shape": [2, 2]}),
                            ("pads must have 4", kernel, {"pads": [1, 1]}),
                            ("strides must be", kernel, {"strides": [1, 0]})]:
        yield conv(error, image, w, traits={"error": error}, **attrs)
    yield transposed("all padding", image, kernel, traits={"error": "empty"}, pads=[3] * 4)

    whole_pixels = integers(1, 16, 3, 2, low=-2, high=2).astype(np.float32)
    yield node("DeformConv", "DeformConv",
               [floats(1, 4, 3, 4), floats(2, 2, 2, 2), whole_pixels + 0.3, floats(2),
                floats(1, 8, 3, 2)], 19,
               {"group": 2, "offset_group": 2, "pads": [1, 0, 0, 0], "strides": [1, 2]},
               use_reference=True)
    yield node("Col2Im", "Col2Im", [floats(2, 8, 6), Stored([4, 5]), Stored([2, 2])], 18,
               {"dilations": [2, 1], "pads": [1, 0, 0, 0], "strides": [1, 2]})
    yield node("Col2Im of too few blocks", "Col2Im",
               [floats(1, 4, 3), Stored([3, 3]), Stored([2, 2])], 18, error="input must have shape")


def pools():
    windows = {
        "1d": ((2, 2, 7), {"kernel_shape": [3], "pads": [1, 2], "strides": [2]}),
        "3d": ((1, 1, 3, 4, 3), {"kernel_shape": [2, 3, 2], "pads": [1, 0, 0, 0, 2, 1]}),
        "ceil": ((1, 2, 6, 5), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1,
                                "pads": [1, 1, 1, 1]}),
        "dilated": ((1, 2, 6, 5), {"kernel_shape": [2, 2], "dilations": [2, 3], "strides": [2, 1],
                                   "pads": [1, 0, 0, 1], "ceil_mode": 1}),
        "upper": ((1, 1, 4, 5), {"kernel_shape": [3, 2], "strides": [2, 1],
                                 "auto_pad": "SAME_UPPER"}),
        "lower": ((1, 1, 4, 5), {"kernel_shape": [3, 2], "strides": [2, 1],
                                 "auto_pad": "SAME_LOWER"})}
    for name, (shape, attrs) in windows.items():
        yield node(f"MaxPool {name}", "MaxPool", [distinct(*shape)], 22, attrs)
        # Where padding counts, ONNX Runtime takes one end's for another's.
        for counts in 0, 1:
            yield node(f"AveragePool {name} {counts}", "AveragePool", [floats(*shape)], 22,
                       {**attrs, "count_include_pad": counts},
                       use_reference=counts == 1 and name in ("3d", "upper"))
    for order, name in enumerate(["1d", "3d"]):
        shape, attrs = windows[name]
        yield node(f"MaxPool indices {name}", "MaxPool", [distinct(*shape)], 22,
                   {**attrs, "storage_order": order}, outputs=2)
        yield node(f"LpPool {name}", "LpPool", [floats(*shape, low=0.1)], 22,
                   {**attrs, "p": order + 2})
    shape, attrs = windows["ceil"]
    yield node("MaxPool ties", "MaxPool", [integers(*shape, low=0, high=2, dtype=np.uint8)], 12,
               attrs, outputs=2, use_reference=True)
    yield node("MaxPool int8", "MaxPool", [integers(*windows["3d"][0], high=0, dtype=np.int8)], 12,
               windows["3d"][1])
    for op in "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool":
        yield node(op, op, [distinct(2, 2, 3, 2)], 11)
        yield node(f"{op} of a matrix", op, [floats(2, 2)], 11, error="a spatial axis")
    yield node("MaxPool of padding", "MaxPool", [floats(1, 1, 4)], 22,
               {"kernel_shape": [2], "pads": [2, 0]}, error="pads must be smaller")
    indices = np.array([[[[0, 7]], [[13, 10]]]])
    attrs = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield node("MaxUnpool", "MaxUnpool", [floats(1, 2, 1, 2), indices], 11, attrs)
    yield node("MaxUnpool to a shape", "MaxUnpool",
               [floats(1, 2, 1, 2), indices, Stored([1, 2, 3, 5])], 11, attrs)
    yield node("MaxUnpool outside", "MaxUnpool", [floats(1, 2, 1, 2), indices * 2], 11, attrs,
               error="26")


def norms():
    def batch_norm(name, x, opset, vector=(3,), attrs=None, **traits):
        vectors = [floats(*vector, low=0.5, high=2) for _ in range(4)]
        return node(f"BatchNormalization {name}", "BatchNormalization", [x, *vectors], opset, attrs,
                    **traits)

    for shape in (4, 3), (2, 3, 4), (2, 3, 2, 2), (1, 3, 2, 1, 2):
        yield batch_norm(f"of rank {len(shape)}", floats(*shape), 15, attrs={"epsilon": 0.1})
    yield batch_norm("mixed", floats(2, 3, 2, 2, dtype=HALF), 15, use_reference=True)
    yield batch_norm("not spatial", floats(2, 3, 2), 7, (3, 2), {"spatial": 0})
    yield batch_norm("training", floats(2, 3, 4), 15, attrs={"training_mode": 1, "momentum": 0.7},
                     outputs=3)
    yield batch_norm("of other channels", floats(2, 4), 15, error="scale must have shape [4]")
    yield node("InstanceNormalization", "InstanceNormalization",
               [floats(2, 3, 2, 3), floats(3), floats(3)], 22, {"epsilon": 0.01})
    for opset, count in (18, 2), (21, 4):
        yield node(f"GroupNormalization {opset}", "GroupNormalization",
                   [floats(2, 4, 3), floats(count), floats(count)], opset, {"num_groups": 2},
                   use_reference=opset == 18)
    yield node("GroupNormalization uneven", "GroupNormalization",
               [floats(1, 4, 3), floats(4), floats(4)], 21, {"num_groups": 3}, error="must divide")
    yield node("LRN", "LRN", [floats(1, 5, 2, 2)], 13, {"size": 3, "alpha": 2.0, "bias": 0.5})
    x = floats(2, 4, 3)
    squares = np.pad(x * x, [(0, 0), (0, 1), (0, 0)])
    yield node("LRN even", "LRN", [x], 13, {"size": 2, "alpha": 2.0},
               expected=[x / (1 + squares[:, 1:] + squares[:, :-1]) ** 0.75])
    yield node("MeanVarianceNormalization", "MeanVarianceNormalization", [floats(2, 3, 2, 2)], 13)
    for p in 1, 2:
        yield node(f"LpNormalization {p}", "LpNormalization", [floats(2, 3, 2, low=0.1)], 11,
                   {"p": p, "axis": -2})
    yield node("LpNormalization of zeros", "LpNormalization", [np.zeros((1, 2), np.float32)], 11,
               no_gradient="it jumps at zero")


def resizes():
    def resize(name, how, scales=None, sizes=None, roi=None, x=None, traits=None, **attrs):
        inputs = [floats(1, 2, 4, 5) if x is None else x,
                  *(None if given is None else stored_floats(given) for given in (roi, scales)),
                  sizes and Stored(sizes)]
        return node(f"Resize {name} {how}", "Resize", inputs, 11 if "nn" in how else 19,
                    {"coordinate_transformation_mode": how, **attrs}, **(traits or {}))

    for how in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                "asymmetric"):
        yield resize("linear by sizes", how, sizes=[1, 2, 1, 7], mode="linear")
        yield resize("linear by scales", how, [1, 1, 0.6, 1.5], mode="linear")
        yield resize("nearest", how, [1, 1, 2, 3])
    for rounding in "round_prefer_ceil", "floor", "ceil":
        yield resize(rounding, "asymmetric", [1, 1, 2, 1], nearest_mode=rounding)
    yield resize("floor", "tf_half_pixel_for_nn", sizes=[1, 2, 3, 7], roi=[], scales=[],
                 nearest_mode="floor")
    yield resize("cubic", "half_pixel", sizes=[1, 2, 6, 3], mode="cubic")
    yield resize("cubic inside", "asymmetric", [1, 1, 1.5, 0.8], mode="cubic", exclude_outside=1,
                 cubic_coeff_a=-0.5)
    for mode in "linear", "cubic":
        yield resize(f"{mode} antialias", "half_pixel", sizes=[1, 2, 3, 2], mode=mode, antialias=1)
    for policy in "not_larger", "not_smaller":
        yield resize(policy, "half_pixel", sizes=[7, 3], axes=[3, 2],
                     keep_aspect_ratio_policy=policy)
    yield resize("crop", "tf_crop_and_resize", sizes=[1, 2, 3, 4], mode="linear",
                 roi=[0, 0, 0.3, -0.2, 1, 1, 1.2, 0.9], extrapolation_value=7.0)
    yield resize("channels last", "half_pixel", [1, 2, 2, 1], x=floats(1, 2, 3, 2), mode="linear")
    yield resize("volume", "half_pixel", [1, 1, 2, 0.5, 1.5], x=floats(1, 1, 2, 4, 2),
                 mode="linear")
    yield resize("bytes", "half_pixel", [1, 1, 2, 2], mode="linear",
                 x=integers(1, 1, 3, 3, low=0, high=256, dtype=np.uint8))
    for name, error, given in [("zero", "scales must be positive", {"scales": [1, 1, 0, 1]}),
                               ("short", "scales must have shape [4]", {"scales": [2, 2]}),
                               ("negative", "a length of -1", {"sizes": [1, 2, -1, 2]}),
                               ("neither", "exactly one of", {})]:
        yield resize(name, "half_pixel", traits={"error": error}, **given)
    yield node("Resize 10", "Resize", [floats(1, 1, 5, 3), stored_floats([1, 1, 0.6, 1.7])], 10)
    yield node("Resize by an input", "Resize",
               [floats(1, 1, 2, 3), None, np.array([1, 1, 1.5, 2], np.float32)], 13,
               {"mode": "linear"}, no_gradient="the scales decide the shape")
    yield node("Upsample 7", "Upsample", [floats(1, 1, 2, 3)], 7,
               {"mode": "linear", "scales": [1.0, 1.0, 2.0, 1.5]})
    yield node("Upsample 9", "Upsample", [floats(1, 1, 2, 3), stored_floats([1, 1, 2, 3])], 9)
    yield parsed("Resize to the shape of another", """
        <ir_version: 10, opset_import: ["": 19]>
        g (float[1, 2, 2, 3] x, float[1, 2, 5, 4] like) => (float[1, 2, 5, 4] y) {
            sizes = Shape(like)
            y = Resize<mode = "linear">(x, , , sizes)
        }""", [floats(1, 2, 2, 3), floats(1, 2, 5, 4)])


def grids():
    for aligns, padding in (0, "zeros"), (1, "border"), (0, "reflection"), (1, "reflection"):
        for mode in "linear", "nearest", "cubic":
            grid = floats(2, 2, 3, 2, low=-2, high=2)
            yield node(f"GridSample {mode} {padding} {aligns}", "GridSample",
                       [floats(2, 2, 3, 4), Stored(grid) if mode == "nearest" else grid], 20,
                       {"mode": mode, "padding_mode": padding, "align_corners": aligns})
    yield node("GridSample 16", "GridSample", [floats(1, 1, 3, 3), floats(1, 2, 2, 2)], 16,
               {"mode": "bicubic"})
    yield node("GridSample volume", "GridSample",
               [floats(1, 2, 2, 3, 2), floats(1, 2, 1, 2, 3)], 22)
    yield node("GridSample of a short grid", "GridSample", [floats(1, 1, 3, 3), floats(1, 2, 2, 1)],
               22, error="grid must have shape")
    yield node("AffineGrid", "AffineGrid", [floats(2, 2, 3), np.array([2, 1, 3, 2])], 20,
               needs_shapes="the length of size is the rank")
    yield node("AffineGrid volume", "AffineGrid", [floats(1, 3, 4), Stored([1, 1, 2, 3, 2])], 20,
               {"align_corners": 1})


def regions():
    x = distinct(2, 2, 6, 7)
    boxes = np.array([[1, 0.4, 11, 9], [-5, 3, 4, 16], [6, 6, 6.3, 6]], np.float32)
    images = np.array([1, 0, 1])
    area = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    for name, opset, attrs in [("adaptive", 16, {}), ("fixed", 16, {"sampling_ratio": 2}),
                               ("old", 10, {}), ("max", 16, {"mode": "max"})]:
        yield node(f"RoiAlign {name}", "RoiAlign", [x, Stored(boxes), images], opset,
                   {**area, **attrs}, no_gradient=TIES if name == "max" else "")
    for name, count in ("of inputs", 3), ("of no boxes", 0):
        yield node(f"RoiAlign {name}", "RoiAlign", [x, boxes[:count], images[:count]], 16, area,
                   no_gradient=DETACHED)
    yield node("RoiAlign of no image", "RoiAlign", [x, boxes, images + 1], 16, area, error="is 2")
    rois = np.column_stack([images, boxes]).astype(np.float32)
    area = {"pooled_shape": [2, 3], "spatial_scale": 0.5}
    yield node("MaxRoiPool", "MaxRoiPool", [x, Stored(rois)], 11, area)
    yield node("MaxRoiPool of inputs", "MaxRoiPool", [x, rois], 11, area, no_gradient=DETACHED)

    def suppression(name, images, classes, count, limits, attrs=None, **traits):
        inputs = [floats(images, count, 4, low=0), floats(images, classes, count), *limits]
        return node(f"NonMaxSuppression {name}", "NonMaxSuppression", inputs, 11, attrs, **traits)

    overlap = stored_floats([0.2])
    yield suppression("of one class", 1, 1, 12, [Stored([2 ** 63 - 1]), overlap])
    yield suppression("of several", 2, 3, 8, [np.array([3]), overlap, stored_floats([0.1])])
    yield suppression("of centers", 1, 2, 8, [Stored([5]), overlap], {"center_point_box": 1})
    yield suppression("of no boxes", 1, 2, 0, [Stored([5]), overlap])
    yield suppression("with no limit", 1, 1, 3, [])
    yield suppression("beyond 1", 1, 1, 3, [Stored([1]), stored_floats([2])], error="iou_threshold")


def losses():
    labels = np.array([[0, 2, 1], [1, -5, 2]])
    for op in "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss":
        yield node(op, op, [floats(4, 3), np.array([0, 2, 1, 1])], 13)
        for reduction in "none", "sum", "mean":
            yield node(f"{op} {reduction}", op, [floats(2, 3, 3), labels, floats(3, low=0.2)], 13,
                       {"reduction": reduction, "ignore_index": -5},
                       outputs=2 if op[0] == "S" else 1)
        yield node(f"{op} of no class", op, [floats(2, 3, 3), labels], 13, error="-5")


def cases():
    for group in convolutions, pools, norms, resizes, grids, regions, losses:
        yield from group()

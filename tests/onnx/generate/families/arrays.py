"""Ops that reshape, join, cut, pad, index and fill."""

import numpy as np
from onnx import numpy_helper
from onnx.helper import make_node

from ..case import Stored, bools, floats, graph, integers, node, parsed

HEADER = '<ir_version: 10, opset_import: ["": 18]>'
FED_LIST = {"needs_shapes": "the length of a list is that of an input"}
END = 2**63 - 1


def shapes():
    x = floats(2, 3, 1, 4)
    yield node("shape", "Shape", [x], 13)
    yield node("shape_part", "Shape", [x], 15, {"start": -9, "end": -1})
    yield node("shape_none", "Shape", [x], 15, {"start": 3, "end": 1})
    yield node("size", "Size", [x], 13)
    yield node("reshape_copying", "Reshape", [x, Stored([0, -1, 2])], 13)
    yield node("reshape_fed", "Reshape", [x, np.array([-1, 0, 2])], 13, **FED_LIST)
    yield node("reshape_to_zero", "Reshape", [floats(3, 0), Stored([0, 5])], 14, {"allowzero": 1})
    yield node("reshape_to_scalar", "Reshape", [floats(1, 1), Stored([], np.int64)], 13)
    yield node("reshape_wrongly", "Reshape", [x, Stored([5, -1])], 13, error="cannot reshape")
    yield node("reshape_copying_nothing", "Reshape", [floats(2), Stored([2, 0])], 13,
               error="a 0 at axis 1")
    yield node("reshape_overflowing", "Reshape", [x, Stored([2**62, 8])], 13, error="overflow")
    for axis in (0, -1, 2, 4):
        yield node(f"flatten_{axis}", "Flatten", [x], 13, {"axis": axis})
    yield node("flatten_empty", "Flatten", [floats(2, 0, 3)], 13)
    yield node("squeeze_by_attribute", "Squeeze", [x], 11, {"axes": [-2]})
    yield node("squeeze_all", "Squeeze", [x], 13, needs_shapes="the rank depends on the lengths")
    yield node("squeeze_long_axis", "Squeeze", [x, Stored([1])], 13, error="not of length 1")
    yield node("unsqueeze_by_attribute", "Unsqueeze", [x], 11, {"axes": [-1, 0]})
    yield node("unsqueeze", "Unsqueeze", [x, Stored([3, 1])], 13)
    yield node("unsqueeze_twice", "Unsqueeze", [x, Stored([1, -5])], 13, error="listed twice")
    yield node("expand", "Expand", [x, Stored([2, 1])], 13)
    yield node("expand_fed", "Expand", [floats(3, 1), np.array([2, 1, 2])], 13, **FED_LIST)
    yield node("expand_to_nothing", "Expand", [floats(1, 2), Stored([0, 1])], 13)
    yield node("expand_wrongly", "Expand", [x, Stored([3])], 13, error="cannot broadcast")
    yield node("tile", "Tile", [x, Stored([1, 2, 3, 1])], 13)


def regroupings():
    """Reshapes of values whose axes are stored in another order."""
    nodes, values = [], {"x": floats(1, 4, 3, 2)}
    for order in ([0, 3, 1, 2], [2, 0, 1, 3], [3, 2, 1, 0], [0, 1, 3, 2]):
        a, b, c, d = (values["x"].shape[axis] for axis in order)
        turned = f"turned{len(nodes)}"
        nodes.append(make_node("Transpose", ["x"], [turned], perm=order))
        for shape in ([a, b, c * d], [a * b, c, 1, d, 1], [1, a, b * c, d], [2, 2, 3, 2], [4, 6]):
            name = f"shape{len(nodes)}"
            values[name] = Stored(shape)
            nodes.append(make_node("Reshape", [turned, name], [f"y{len(nodes)}"]))
    outputs = [each.output[0] for each in nodes if each.op_type == "Reshape"]
    yield graph("reshapes_of_transposes", nodes, values, outputs, 13)
    yield parsed("heads_from_shapes", HEADER + """
        heads (float[N, S, 4] x) => (float[N, 2, S, 2] y, float[N, S, 4] first) {
          shape = Shape(x)
          zero = Constant<value_int = 0>()
          front = Constant<value_ints = [0]>()
          one = Constant<value_ints = [1]>()
          two = Constant<value_ints = [2]>()
          batch = Gather(shape, zero)
          batches = Unsqueeze(batch, front)
          steps = Slice(shape, one, two)
          split = Concat<axis = 0>(batches, steps, two, two)
          heads = Reshape(x, split)
          y = Transpose<perm = [0, 2, 1, 3]>(heads)
          row = Slice(x, front, one, one)
          first = Expand(row, shape)
        }""", [floats(2, 3, 4)])


def parts():
    x = floats(2, 5, 3)
    yield node("concat", "Concat", [x, floats(2, 0, 3), floats(2, 1, 3)], 13, {"axis": -2})
    yield node("concat_one", "Concat", [x], 13, {"axis": 0})
    yield node("concat_ranks", "Concat", [x, floats(5, 3)], 13, {"axis": 0}, error="one rank")
    yield node("split_equally", "Split", [x], 13, {"axis": -1}, outputs=3)
    yield node("split_by_attribute", "Split", [x], 11, {"axis": 1, "split": [0, 5]}, outputs=2)
    yield node("split_fed", "Split", [x, np.array([1, 4])], 13, {"axis": 1}, outputs=2)
    yield node("split_unevenly", "Split", [x], 18, {"axis": 1, "num_outputs": 3}, outputs=3)
    yield node("split_negative", "Split", [x, Stored([-1, 1])], 13, outputs=2, error="length -1")
    yield node("slice_by_attributes", "Slice", [x], 9, {"starts": [1, -2], "ends": [9, -1]})
    for name, lists in {"open": ([1], [END], [-1], [1]),
                        "back": ([-1, 9], [-END, 0], [2, 1], [-1, -2]),
                        "back_from_before": ([-9], [-END], [1], [-1]),
                        "empty": ([3], [1], [1], [1]),
                        "by_a_huge_step": ([1], [END], [1], [END])}.items():
        yield node(f"slice_{name}", "Slice", [x, *map(Stored, lists)], 13)
    yield node("slice_fed", "Slice", [x, np.int32([1]), np.int32([-1]), Stored([1], np.int32)], 13,
               **FED_LIST)
    yield node("slice_lengths", "Slice", [x, Stored([0, 0]), Stored([1])], 13, error="one length")
    yield node("slice_standing", "Slice", [x, *[Stored([0])] * 4], 13, error="step of axis 0 is 0")
    for mode in ("DCR", "CRD"):
        yield node(f"depth_to_space_{mode}", "DepthToSpace", [floats(2, 8, 1, 3)], 13,
                   {"blocksize": 2, "mode": mode})
    yield node("space_to_depth", "SpaceToDepth", [floats(1, 2, 2, 4)], 13, {"blocksize": 2})
    yield node("no_blocks", "DepthToSpace", [floats(1, 4, 1, 1)], 13, {"blocksize": 0},
               error="blocksize must be")
    yield node("reverse_sequence", "ReverseSequence", [floats(3, 2, 2), np.array([3, 2])], 10)
    yield node("reverse_too_much", "ReverseSequence", [floats(3, 2), np.array([4, 2])], 10,
               error="4")


def padding():
    x = floats(2, 3, 4)
    yield node("pad_by_attributes", "Pad", [x], 10, {"pads": [0, 1, 0, 0, 0, 2], "value": 1.5})
    yield node("pad_and_crop", "Pad", [x, Stored([1, -1, -2, 1]), floats(), Stored([-1, 1])], 18)
    yield node("pad_fed", "Pad", [x, np.array([0, -1, 1, 0, 1, -2])], 18, **FED_LIST)
    yield node("pad_bools", "Pad", [bools(2), Stored([1, 1]), Stored(True)], 18)
    for mode in ("reflect", "edge", "wrap"):
        yield node(f"pad_{mode}", "Pad", [x, Stored([0, 2, 1, 1, 0, 3])], 19, {"mode": mode})
        yield node(f"pad_{mode}_widely", "Pad", [floats(1, 3), Stored([2, 7, 0, 4])], 19,
                   {"mode": mode}, use_reference=True)
    yield node("crop_then_reflect", "Pad", [floats(5), Stored([-1, 2])], 19, {"mode": "reflect"})
    yield node("pad_count", "Pad", [x, Stored([1, 1])], 18, error="3 axes need 6 pads")
    yield node("crop_too_much", "Pad", [floats(2), Stored([-1, -2])], 18, error="remove more")
    yield node("pad_nothing_with_itself", "Pad", [floats(0), Stored([1, 1])], 18, {"mode": "edge"},
               error="an empty axis")
    yield node("center", "CenterCropPad", [x, Stored([1, 6])], 18, {"axes": [-1, 1]})


def gathers():
    x = floats(3, 4, 2)
    yield node("gather_rows", "Gather", [x, np.array([[0, -1], [2, 2]])], 13)
    yield node("gather_middle", "Gather", [x, Stored([[-4], [3]], np.int32)], 13, {"axis": 1})
    yield node("gather_one", "Gather", [x, Stored(-1)], 13, {"axis": -1})
    yield node("gather_none", "Gather", [x, integers(0)], 13)
    yield node("gather_elements", "GatherElements", [x, integers(2, 5, 2, low=-4, high=4)], 13,
               {"axis": 1})
    yield node("gather_elements_of_a_vector", "GatherElements", [floats(3), np.array([2, -3])], 13)
    yield node("gather_elements_beyond", "GatherElements", [x, np.zeros((1, 5, 1), np.int64)], 13,
               error="do not fit")
    tuples = {"needs_shapes": "the rank depends on the length of the tuples"}
    yield node("gather_tuples", "GatherND", [x, np.array([[[-1, 3]], [[0, -4]]])], 13, **tuples)
    yield node("gather_tuples_in_batches", "GatherND", [x, integers(3, 2, 1, low=-4, high=4)], 13,
               {"batch_dims": 1}, **tuples)
    yield node("gather_long_tuples", "GatherND", [x, np.zeros((1, 4), np.int64)], 13,
               error="too long")
    yield node("compress", "Compress", [x, np.array([False, True, True])], 11, {"axis": -2})
    yield node("compress_flat", "Compress", [x, bools(9)], 11)


def scatters():
    x, rows = floats(3, 4), np.array([[1, -1, 0], [1, 0, -3]])
    yield node("scatter", "Scatter", [x, np.array([[1, -1], [0, 2]]), floats(2, 2)], 9, {"axis": 1})
    for reduction in ("add", "mul", "max", "min"):
        yield node(f"scatter_elements_{reduction}", "ScatterElements", [x, rows, floats(2, 3)], 18,
                   {"reduction": reduction})
        yield node(f"scatter_rows_{reduction}", "ScatterND", [x, Stored([[2], [-1]]), floats(2, 4)],
                   18, {"reduction": reduction})
    yield node("scatter_tuples", "ScatterND", [x, np.array([[0, -1], [2, 1]]), floats(2)], 18)
    yield node("scatter_misshapen", "ScatterND", [x, np.array([[0]]), floats(1, 2, 2)], 18,
               {"reduction": "mul"}, error="must have the shape [1,4]")
    cache, update = floats(2, 1, 4, 2), floats(2, 1, 2, 2)
    yield node("cache", "TensorScatter", [cache, update], 24, use_reference=True)
    yield node("cache_circular", "TensorScatter", [cache, update, np.array([3, 1])], 24,
               {"mode": "circular"}, use_reference=True)
    yield node("cache_overrun", "TensorScatter", [cache, update, np.array([3, 1])], 24,
               error="out of range")
    for index in (3, -4):
        at, row = np.array([[index]]), floats(1, 4)
        for op, inputs in {"Gather": [at], "GatherElements": [at], "GatherND": [at],
                           "ScatterElements": [at, floats(1, 1)], "ScatterND": [at, row]}.items():
            yield node(f"{op}_at_{index}", op, [x, *inputs], 18, error="out of range")


def patterns():
    seven = numpy_helper.from_array(np.int32([7]))
    yield node("zeros", "ConstantOfShape", [Stored([2, 0])], 9)
    yield node("sevens", "ConstantOfShape", [np.array([2, 1])], 9, {"value": seven})
    yield node("a_seven", "ConstantOfShape", [Stored([], np.int64)], 9, {"value": seven})
    yield node("negative_shape", "ConstantOfShape", [Stored([-2])], 9, error="negative")
    yield node("range", "Range", list(np.float32([0.5, 2, 0.4])), 11)
    yield node("range_down", "Range", list(np.int32([5, -2, -3])), 11)
    yield node("range_empty", "Range", list(np.int64([5, 2, 1])), 11)
    yield node("range_standing", "Range", list(np.int64([0, 2, 0])), 11, error="must not be 0")
    yield node("one_hot", "OneHot", [np.array([[0, -1], [3, -4]]), np.array(3), floats(2)], 11,
               {"axis": 1})
    yield node("one_hot_of_floats", "OneHot",
               [Stored([1, 0], np.float32), Stored([2], np.float32), floats(2)], 9)
    yield node("one_hot_of_three", "OneHot", [np.array([0]), Stored(2), floats(3)], 11,
               error="a pair")
    yield node("upper", "Trilu", [floats(2, 3, 4)], 14)
    yield node("lower", "Trilu", [floats(4, 3), np.array(-1)], 14, {"upper": 0})
    yield node("triangle_of_a_vector", "Trilu", [floats(3)], 14, error="must hold matrices")
    yield node("eye", "EyeLike", [integers(3, 4)], 9, {"k": 1, "dtype": 1})


def cases():
    for group in (shapes, regroupings, parts, padding, gathers, scatters, patterns):
        yield from group()

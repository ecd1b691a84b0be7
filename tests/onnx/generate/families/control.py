"""Branches, loops, scans, sequences and optionals."""

import numpy as np

from ..case import floats, parsed

GROWS = "the length of a sequence depends on an input"


def model(name, signature, body, inputs, opset=18, **traits):
    text = f'<ir_version: 9, opset_import: ["": {opset}]> g {signature} {{ {body} }}'
    return parsed(name, text, inputs, **traits)


def branches():
    for chosen in (True, False):
        yield model(f"if {chosen}",
                    "(bool[1] c, float[2] x) => (float[n] y) <float[2] w = {2, 3}>", """
            y = If(c) <then_branch = t () => (float[2] a) { a = Mul(x, w) },
                       else_branch = e () => (float[4] b) { b = Concat<axis = 0>(x, w) }>""",
                    [[chosen], floats(2)])
    yield model("if known", "(float[2] x) => (float[2] y) <bool c = {1}>", """
        y = If(c) <then_branch = t () => (float[2] a) { a = Mul(x, x) },
                   else_branch = e () => (float[2] b) { b = Unheard(x) }>""",
                [np.float32([2, 3])], expected=[np.float32([4, 9])])
    yield model("if of two", "(bool[2] c, float x) => (float y)", """
        y = If(c) <then_branch = t () => (float a) { a = Identity(x) },
                   else_branch = e () => (float b) { b = Identity(x) }>""",
                [[True, True], floats()], error="must be one bool")


def loops():
    for trips in (3, 0):
        yield model(f"loop of {trips}", "(int64 m, float[2] x, float[2] w) => "
                    "(float[2] y, float[n, 2] all, int64[n] counts)", """
            y, all, counts = Loop(m, "", x) <body = b (int64 i, bool c, float[2] v) =>
                (bool d, float[2] next, float[2] row, int64 j) {
                d = Identity(c)  next = Mul(v, w)  row = Add(v, x)  j = Identity(i) }>""",
                    [trips, floats(2), floats(2)])
    yield model("loop while", "(bool c, float x) => (float y, float[n] all) <float top = {9}>", """
        y, all = Loop("", c, x) <body = b (int64 i, bool on, float v) =>
            (bool d, float next, float row) {
            next = Add(v, v)  d = Less(next, top)  row = Mul(v, x) }>""", [True, np.float32(1.5)])
    yield model("loop grows", "(float[2] x) => (float[n] y) <int64 m = {3}>", """
        y = Loop(m, "", x) <body = b (int64 i, bool c, float[k] v) => (bool d, float[l] next) {
            d = Identity(c)  s = Mul(v, v)  next = Concat<axis = 0>(s, x) }>""", [floats(2)])
    yield model("loop nested", "(int64 m, float[2] x) => (float[2] y, float[a, b, 2] all) "
                "<float[2] w = {0.5, 2}, int64 one = {1}>", """
        y, all = Loop(m, "", x) <body = outer (int64 i, bool c, float[2] v) =>
            (bool d, float[2] next, float[b, 2] rows) {
            d = Identity(c)
            next, rows = Loop(m, "", v) <body = inner (int64 j, bool e, float[2] u) =>
                (bool f, float[2] z, float[2] row) {
                f = Identity(e)  early = Less(j, one)  row = Identity(u)
                z = If(early) <then_branch = t () => (float[2] p) { p = Mul(u, w) },
                               else_branch = n () => (float[2] q) { q = Mul(u, x) }> }> }>""",
                [2, floats(2)])
    collect = """
        none = SequenceEmpty()
        all = Loop(m, "", none) <body = b (int64 i, bool c, seq(float[2]) s) =>
            (bool d, seq(float[2]) more) {
            d = Identity(c)  f = Cast<to = 1>(i)  item = Mul(x, f)
            more = SequenceInsert(s, item) }>
        y = ConcatFromSequence<axis = -1, new_axis = 1>(all)"""
    yield model("loop collects", "(float[2] x) => (float[2, 3] y) <int64 m = {3}>", collect,
                [floats(2)])
    yield model("loop collects any number", "(int64 m, float[2] x) => (float[2, n] y)", collect,
                [3, floats(2)], untraceable=GROWS)
    yield model("loop short body", "(int64 m, float x) => (float y)", """
        y = Loop(m, "", x) <body = b (int64 i, bool c, float v) => (bool d) { d = Identity(c) }>""",
                [1, floats()], error="too few to carry")


def scans():
    body = """body = b (float[2] s, float[2] p, float[2] q) => (float[2] next, float[2] row) {
        m = Mul(s, p)  next = Add(m, q)  row = Mul(next, p) }"""
    signature = "(float[2] s0, float[n, 2] x, float[2, k] z) => (float[2] y, float[2, n] all)"
    along = f"""y, all = Scan(s0, x, z) <num_scan_inputs = 2, scan_input_axes = [0, -1],
        scan_input_directions = [0, 1], scan_output_axes = [-1], scan_output_directions = [1],
        {body}>"""
    yield model("scan axes", signature, along, [floats(2), floats(3, 2), floats(2, 3)])
    yield model("scan misfit", signature, along, [floats(2), floats(3, 2), floats(2, 4)],
                error="the lengths 3 and 4")
    batched = ("float[2, 2] s0, float[2, 3, 2] x, float[2, 3, 2] z) => "
               "(float[2, 2] y, float[2, 3, 2] all)")
    inputs = [floats(2, 2), floats(2, 3, 2), floats(2, 3, 2)]
    yield model("scan batch", f"({batched}",
                f'y, all = Scan("", s0, x, z) <num_scan_inputs = 2, directions = [1, 0], {body}>',
                inputs, 8)
    yield model("scan batch lengths", f"(int64[2] n, {batched}",
                f"y, all = Scan(n, s0, x, z) <num_scan_inputs = 2, {body}>", [[2, 3], *inputs], 8)


def sequences():
    yield model("sequence edits", "(float[2] a, float[1] b) => (float[n] y, float[k] z, int64 l) "
                "<int64 back = {-1}, int64 front = {0}>", """
        s = SequenceConstruct(a, b, a)  t = SequenceInsert(s, b, back)  u = SequenceErase(t, front)
        v = SequenceErase(u)  y = ConcatFromSequence<axis = 0>(u)  z = SequenceAt(v, back)
        l = SequenceLength(v)""", [floats(2), floats(1)])
    yield model("sequence bad position", "(float[2] a) => (float[2] y) <int64 p = {1}>",
                "s = SequenceConstruct(a)  y = SequenceAt(s, p)", [floats(2)],
                error="has no position 1")
    for name, stored, split, rank in (("rows", "", "<axis = 1, keepdims = 0>(x)", "a"),
                                      ("evenly", ", int64 n = {2}", "<axis = -1>(x, n)", "a, b"),
                                      ("listed", ", int64[2] n = {1, 2}", "<axis = 1>(x, n)",
                                       "a, b")):
        yield model(f"split {name}",
                    f"(float[2, 3] x) => (float[{rank}] y) <int64 p = {{-1}}{stored}>",
                    f"s = SplitToSequence{split}  y = SequenceAt(s, p)", [floats(2, 3)],
                    needs_shapes="" if name == "listed" else GROWS)
    yield model("split by 0", "(float[2] x) => (int64 y) <int64 n = {0}>",
                "s = SplitToSequence(x, n)  y = SequenceLength(s)", [floats(2)],
                error="must be positive")
    yield model("sequence map", "(float[2] a, float[2] b) => (float[4] y)", """
        s = SequenceConstruct(a, b)
        t = SequenceMap(s, a) <body = m (float[2] p, float[2] q) => (float[2] r) { r = Mul(p, q) }>
        y = ConcatFromSequence<axis = 0>(t)""", [floats(2), floats(2)])
    yield model("optionals", "(float[2] x) => (float[2] y, bool full, bool empty)", """
        o = Optional(x)  y = OptionalGetElement(o)  full = OptionalHasElement(o)
        empty = OptionalHasElement()""", [floats(2)])
    yield model("optional empty", "(float x) => (float y)",
                "o = Optional()  y = OptionalGetElement(o)", [floats()], error="is empty")


def cases():
    for group in (branches, loops, scans, sequences):
        yield from group()

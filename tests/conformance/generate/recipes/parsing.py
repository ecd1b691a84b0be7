"""The parsers of tf.io."""

import gzip
import zlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from google.protobuf import json_format, text_format

from ..draft import Array, Draft
from ..table import ANY, COMPLEX, HALVES, REAL, STRING, Table
from .strings import texts

table = Table("parsing", promote_core=False)

DTYPES = {"f": "float32", "i": "int64", "s": "string"}  # by a key's first letter
LISTS = {"f": "float_list", "i": "int64_list", "s": "bytes_list"}


def strings(c: Draft, items: Sequence[str]) -> Array:
    return c.of([item.encode() for item in items], "string")


def scalars(c: Draft, items: Sequence[str]) -> list[Array]:
    return [c.of(item.encode(), "string") for item in items]


def types(keys: Sequence[str]) -> list[str]:
    return [DTYPES[key[0]] for key in keys]


def feature(c: Draft, key: str, count: int) -> Any:
    values = c.tensor((count,), -200, 200, DTYPES[key[0]]).tolist()
    return tf.train.Feature(**{LISTS[key[0]]: {"value": values}})


class Wanted:
    """Features of each layout. A key's second letter says how many values it has: see `count`."""

    def __init__(self, c: Draft, ragged: bool, padded: bool = False) -> None:
        def some(kind: str) -> list[str]:
            return [letter + kind for letter in "fis" if c.flag(0.6)]

        self.c = c
        self.sparse, self.ragged = some("v") or ["iv"], some("r") if ragged else []
        self.dense = some("1") + some("4") + (some("p") if padded else [])
        self.shapes = [{"1": [], "4": [2, 2], "p": [-1, 2]}[key[1]] for key in self.dense]
        self.optional = [key for key in self.dense if key[1] == "p" or c.flag()]
        self.splits = [c.pick("int32", "int64") for _ in self.ragged]

    def defaults(self) -> list[Array]:
        return [
            self.c.tensor(() if key[1] == "p" else shape if key in self.optional else (0,), dtype=DTYPES[key[0]])
            for key, shape in zip(self.dense, self.shapes)
        ]

    def count(self, key: str) -> int:
        return {"1": 1, "4": 4, "p": 2 * self.c.between(0, 2)}.get(key[1], self.c.between(0, 3))

    def present(self) -> list[str]:
        required = [key for key in self.dense if key not in self.optional]
        return required + [key for key in (*self.sparse, *self.ragged, *self.optional, "sx") if self.c.flag(0.7)]

    def features(self) -> Any:
        return {"feature": {key: feature(self.c, key, self.count(key)) for key in self.present()}}

    def feature_lists(self) -> Any:
        def steps(key: str) -> Any:
            return {"feature": [feature(self.c, key, self.count(key)) for _ in range(self.c.between(0, 2))]}

        return {"feature_list": {key: steps(key) for key in self.present()}}


def batch(c: Draft, make: Any) -> Array:
    """Serialized messages, in a shape that the op takes."""
    is_single = "Single" in c.op or (c.op.endswith("V2") and c.turn % 4 == 1)
    count = 1 if is_single else c.cycle(2, 1, 3, 2, 1 if c.op == "ParseSequenceExampleV2" else 0)
    messages = [make().SerializeToString(deterministic=True) for _ in range(count)]
    return c.of(messages[0] if is_single else messages, "string")


def examples(c: Draft) -> Any:
    wanted = Wanted(c, c.op.endswith("V2") and c.turn % 4 != 1, padded=True)
    serialized = batch(c, lambda: tf.train.Example(features=wanted.features()))
    attrs = {"sparse_types": types(wanted.sparse), "dense_shapes": wanted.shapes}
    if c.op == "ParseExample":
        keys = scalars(c, wanted.sparse), scalars(c, wanted.dense)
        return c.run(serialized, strings(c, []), *keys, wanted.defaults(), **attrs)
    count = len(wanted.sparse)
    if c.op == "ParseSingleExample":
        named = {"sparse_keys": wanted.sparse, "dense_keys": wanted.dense}
        return c.run(serialized, wanted.defaults(), num_sparse=count, **named, **attrs)
    vectors = [strings(c, keys) for keys in ([], wanted.sparse, wanted.dense, wanted.ragged)]
    ragged = {"ragged_value_types": types(wanted.ragged), "ragged_split_types": wanted.splits}
    return c.run(serialized, *vectors, wanted.defaults(), num_sparse=count, **ragged, **attrs)


def sequences(c: Draft) -> Any:
    is_ragged = c.op.endswith("V2") and c.turn % 4 != 1
    context, lists = Wanted(c, is_ragged), Wanted(c, is_ragged)
    serialized = batch(
        c, lambda: tf.train.SequenceExample(context=context.features(), feature_lists=lists.feature_lists())
    )
    attrs: dict[str, Any] = {"feature_list_dense_types": types(lists.dense)}
    keys = {}
    for name, wanted in {"context": context, "feature_list": lists}.items():
        attrs |= {f"{name}_sparse_types": types(wanted.sparse), f"{name}_dense_shapes": wanted.shapes}
        keys |= {f"{name}_sparse_keys": wanted.sparse, f"{name}_dense_keys": wanted.dense}
    if c.op == "ParseSingleSequenceExample":
        given = [scalars(c, each) for each in keys.values()]
        return c.run(serialized, strings(c, lists.optional), *given, context.defaults(), c.of(b"name"), **attrs)
    attrs |= {"N" + name.removesuffix("_keys"): len(each) for name, each in keys.items()}
    if c.op == "ParseSequenceExample":
        attrs |= keys | {"feature_list_dense_missing_assumed_empty": lists.optional}
        return c.run(serialized, strings(c, []), context.defaults(), **attrs)
    del attrs["Ncontext_dense"]
    for name, wanted in {"context": context, "feature_list": lists}.items():
        attrs |= {f"{name}_ragged_value_types": types(wanted.ragged), f"{name}_ragged_split_types": wanted.splits}
    vectors = [strings(c, each) for one in (context, lists) for each in (one.sparse, one.dense, one.ragged)]
    flags = c.of([key in lists.optional for key in lists.dense], "bool")
    return c.run(serialized, strings(c, []), *vectors, flags, context.defaults(), **attrs)


def one_pair(c: Draft, serialized: bytes) -> Any:
    """Asks for two required integers under the key i."""
    attrs = {"num_sparse": 0, "sparse_keys": [], "sparse_types": [], "dense_keys": ["i"], "dense_shapes": [[2]]}
    return c.run(c.of(serialized, "string"), [c.of([], "int64")], **attrs)


def example(**features: Any) -> bytes:
    return bytes(tf.train.Example(features={"feature": features}).SerializeToString())


def ints(*values: int) -> bytes:
    return example(i={"int64_list": {"value": values}})


table.extra("ParseExample ParseExampleV2 ParseSingleExample", STRING, examples, forward=10)
table.extra("ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample", STRING, sequences, forward=10)
for note, accepted in {
    "the last of two merged examples wins": ints(1, 2) + ints(-(2**63), 2**63 - 1),
    "values that are not packed": b"\n\r\n\x0b\n\x01i\x12\x06\x1a\x04\x08\x01\x08\x02",
    "an unknown field": b"\x18\x07" + ints(1, 2),
}.items():
    table.point("ParseSingleExample", STRING, note, lambda c, given=accepted: one_pair(c, given))  # type: ignore[misc]
for note, refused in {
    "missing": b"",
    "too many values": ints(1, 2, 3),
    "another dtype": example(i={"float_list": {"value": [1, 2]}}),
    "cut short": ints(1, 2)[:-1],
    "a length of 2 GB": b"\n\xff\xff\xff\xff\x07",
}.items():
    table.reject("ParseSingleExample", note, lambda c, given=refused: one_pair(c, given))  # type: ignore[misc]


def json_example(c: Draft) -> Any:
    """Through a parser, since one message has many serializations."""
    wanted = Wanted(c, False)
    text = json_format.MessageToJson(tf.train.Example(features=wanted.features()), c.flag(), sort_keys=True)
    attrs = {"sparse_keys": wanted.sparse, "sparse_types": types(wanted.sparse), "num_sparse": len(wanted.sparse)}
    attrs |= {"dense_keys": wanted.dense, "dense_shapes": wanted.shapes}
    return c.step("ParseSingleExample", c.run(c.of(text.encode())), wanted.defaults(), **attrs)


table.extra("DecodeJSONExample", STRING, json_example, forward=4)
table.extra("DecodeJSONExample", STRING, lambda c: c.run(c.of([c.cycle(b"", b'{"x": 1}', b"{")])), error=3)


def csv(c: Draft) -> Any:
    dtypes = [c.pick("float32", "float64", "int32", "int64", "string") for _ in range(c.between(2, 4))]
    delimiter, quotes = c.pick(",", ";", "\t"), c.flag(0.7)

    def field(dtype: str) -> str:
        plain = c.pick("é", " a ", "1") if dtype == "string" else c.pick("", " ") + str(c.tensor((), dtype=dtype))
        odd = f'"a{delimiter}""b""\n"' if quotes else 'a"b'
        return c.pick(plain, plain, "", "NA", f'"{plain}"' if quotes else plain, odd if dtype == "string" else plain)

    shape = c.cycle((3,), (), (2, 2), (0,))
    records = strings(c, [delimiter.join(map(field, dtypes)) for _ in c.tensor(shape).flat]).reshape(shape)
    columns = sorted(c.permutation(len(dtypes))[:2]) if c.flag(0.4) else []
    defaults = [c.tensor(c.pick((), (1,)), dtype=dtypes[i]) for i in columns or range(len(dtypes))]
    return c.run(records, defaults, field_delim=delimiter, use_quote_delim=quotes, na_value="NA", select_cols=columns)


def bad_csv(c: Draft) -> Any:
    record = c.cycle(b"", b"1", b"1,2,3", b",2", b"1,x", b"1,2\r", b'1,"2', b'1,2"', b'"1"2,3', b"1,1.5", b"1,\n")
    return c.run(c.of([record]), [c.of([], "int32"), c.of([0], "int32")])


table.sweep("DecodeCSV", STRING, csv, n=15)
table.extra("DecodeCSV", STRING, bad_csv, error=11)


def raw(c: Draft) -> Any:
    little, shape = c.flag(), c.dims(c.between(0, 2), limit=4)
    rows = [c.tensor((3,)) for _ in c.tensor(shape).flat]
    data = [(row if little else row.byteswap()).tobytes() for row in rows]
    attrs = {"out_type": c.dtype, "little_endian": little}
    if c.op == "DecodeRaw":
        return c.run(c.of(data, "string").reshape(shape), **attrs)
    size = rows[0].itemsize
    cut = c.of([row[: size * c.between(0, 3)] for row in data], "string").reshape(shape)
    return c.run(cut, size * c.between(1, 4), **attrs)


def compressed(c: Draft) -> Any:
    x, kind = texts(c), c.cycle("GZIP", "ZLIB", "")
    packed = [gzip.compress(t * 9, mtime=0) * 2 if kind == "GZIP" else zlib.compress(t * 9) for t in x.flat]
    return c.run(c.of(packed).reshape(x.shape), compression_type=kind)


def serialized_tensor(c: Draft) -> Any:
    x = c.tensor(c.shape()[-2:] if c.flag() else ())
    message = tf.make_tensor_proto(x, c.dtype).SerializeToString()
    return c.run(c.of(message, "string"), out_type=c.dtype)


EVERY = (*ANY, *HALVES, *COMPLEX, *STRING)
table.sweep("DecodeRaw", (*ANY, "float16", "int16", *COMPLEX), raw, n=13, grad=False, exact=True)
table.sweep("DecodePaddedRaw", (*REAL, "int16"), raw, grad=False, exact=True)
table.reject("DecodeRaw", "two lengths", lambda c: c.run(c.of([b"ab", b"a"], "string"), out_type="uint8"))
table.reject("DecodeRaw", "half a number", lambda c: c.run(c.of([b"abc"], "string"), out_type="int16"))
table.sweep("EncodeBase64", STRING, lambda c: c.run(texts(c), **c.flags("pad")), n=5)
table.extra("DecodeBase64", STRING, lambda c: c.run(c.step("EncodeBase64", texts(c), **c.flags("pad"))), forward=6)
table.extra("DecodeBase64", STRING, lambda c: c.run(c.of(c.cycle(b"Q", b"QQ=", b"Q===", b"a+b/"))), error=4)
table.extra("DecodeCompressed", STRING, compressed, forward=6)
table.reject("DecodeCompressed", "not gzip", lambda c: c.run(c.of(b"plain text", "string"), compression_type="GZIP"))
table.sweep("SerializeTensor", EVERY[1:], lambda c: c.run(c.tensor(c.shape()[-2:])), n=11, grad=False, exact=True)
table.sweep("ParseTensor", EVERY, serialized_tensor, n=11, grad=False, exact=True)
table.reject("ParseTensor", "another dtype", lambda c: c.run(c.step("SerializeTensor", [1]), out_type="float32"))

TENSOR_FIELDS = {
    "string_val": "string", "dtype": "int32", "tensor_shape": "string", "float_val": "float32", "int_val": "int32",
    "double_val": "float64", "int64_val": "int64", "bool_val": "bool", "scomplex_val": "float64", "half_val": "int64",
}  # fmt: skip


def decode_proto(c: Draft) -> Any:
    dtypes = [c.pick("float32", "float64", "int32", "int64", "bool", "string") for _ in range(c.between(0, 4))]
    protos = [tf.make_tensor_proto(c.tensor((1,), dtype=dtype), dtype) for dtype in dtypes]
    is_text = c.turn % 3 == 2
    data = [text_format.MessageToBytes(p) if is_text else p.SerializeToString() * c.between(1, 2) for p in protos]
    attrs = {"message_format": "text"} if is_text else c.flags("sanitize")
    fields = {"field_names": list(TENSOR_FIELDS), "output_types": list(TENSOR_FIELDS.values())}
    return c.run(c.of(data), message_type="tensorflow.TensorProto", **fields, **attrs)


def encode_proto(c: Draft) -> Any:
    shape = c.dims(c.between(0, 2), limit=4)
    fields = {name: dtype for name, dtype in TENSOR_FIELDS.items() if name.endswith("_val") and name != "half_val"}
    values = [c.tensor((*shape, 2), dtype=dtype) for dtype in fields.values()]
    sizes = c.of(c.rng.integers(0, 3, (*shape, len(fields))), "int32")
    return c.run(sizes, values, field_names=list(fields), message_type="tensorflow.TensorProto")


def bad_proto(c: Draft) -> Any:
    data, name, dtype = c.cycle((b"\x08", "value", "int64"), (b"", "other", "int64"), (b"", "value", "int32"))
    return c.run(c.of(data), message_type="tensorflow.Int64List", field_names=[name], output_types=[dtype])


table.extra("DecodeProtoV2", STRING, decode_proto, forward=9)
table.extra("DecodeProtoV2", STRING, bad_proto, error=3)
table.sweep("EncodeProto", STRING, encode_proto, n=5, exact=True)

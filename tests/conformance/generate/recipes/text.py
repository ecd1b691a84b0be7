"""Hashes, Unicode, edit distances and lookup tables."""

from typing import Any

from ..draft import Array, Draft, Ref
from ..table import ANY, COMPLEX, HALVES, INT, STRING, Table
from .strings import texts

table = Table("text", promote_core=False)

UNICODE_FORMS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
CODE_PAGES = [
    "US-ASCII", "KOI8-R", "koi8_u", "macintosh", "latin1", "cp1252",
    *(f"ISO-8859-{n}" for n in (*range(1, 10), 13, 15)), *(f"windows-{n}" for n in range(1250, 1259)),
]  # fmt: skip
MALFORMED = {
    "utf-8": [b"a\xe2\x82b\xff\xf0\x9f\x98", b"\xed\xa0\x80\xc0\x80\xef\xbf\xbd\xf4\x90\x80\x80", b"\xef\xbb\xbf\x01"],
    "UTF-16": [b"\xfe\xff\0a", b"\xff\xfea\0", b"\0a\0", b"\xd8\0\0a\xdc\0\0b", b"\xd8\0\0"],
    "UTF-16LE": [b"\xff\xfea\0", b"\0\xd8a\0\x1f"],
    "UTF-32": [b"\0\0\xfe\xff\0\0\0a", b"\xff\xfe\0\0a\0\0\0", b"\0\0\0a\0\0", b"\0\0\xd8\0\0\x11\0\0"],
}


def every_length(c: Draft) -> Array:
    """Each hash takes its own path for a few ranges of lengths."""
    return c.of([c.rng.bytes(n) for n in (*range(18), 31, 32, 33, 63, 64, 65, 128, 200)], "string")


def buckets(c: Draft, x: Array) -> Any:
    key = {"key": [c.between(-(2**62), 2**62) for _ in range(2)]} if c.op.endswith("Strong") else {}
    return c.run(x, num_buckets=c.cycle(2**63 - 1, 1, 10, 1000003), **key)


def fingerprint(c: Draft, x: Array) -> Any:
    return c.run(x, c.of(b"farmhash64", "string"))


HASHES = "StringToHashBucket StringToHashBucketFast StringToHashBucketStrong"
table.sweep(HASHES, STRING, lambda c: buckets(c, texts(c)), n=4)
table.point(HASHES, STRING, "every length", lambda c: buckets(c, every_length(c)))
table.point("Fingerprint", STRING, "every length", lambda c: fingerprint(c, every_length(c)))
table.sweep("Fingerprint", STRING, lambda c: fingerprint(c, texts(c, 1, 3)), n=4)
table.point("Fingerprint", (*ANY[1:], *HALVES, *COMPLEX), "numbers", lambda c: fingerprint(c, c.tensor(c.dims(2))))
table.reject("Fingerprint", "unknown method", lambda c: c.run(c.tensor((2,)), c.of(b"md5", "string")))


def split(c: Draft) -> Any:
    return c.run(texts(c, 1, 1), c.of(c.pick(b"", b",", b" ,", b"o\0")), **c.flags("skip_empty"))


def segment_join(c: Draft) -> Any:
    x = texts(c, 1, 3)
    return c.run(x, c.indices(x.shape[: c.between(1, x.ndim)], 3), c.index(c.between(3, 4)), **c.some(separator="→"))


def edit_distance(c: Draft) -> Any:
    rank, operands = c.between(2, 3), []
    for _ in range(2):
        present = c.rng.random((*(c.between(1, 3) for _ in range(rank - 1)), 5)) < c.pick(0.2, 0.8)
        indices = c.of(present.nonzero(), "int64").T
        operands += [indices, c.rng.choice(c.tensor((3,)), len(indices)), c.of(present.shape, "int64")]
    return c.run(*operands, normalize=c.flag())


table.sweep("StringSplit", STRING, split, n=12)
table.sweep("UnsortedSegmentJoin", STRING, segment_join)
table.sweep("EditDistance", (*INT, *STRING, "float32", "bool"), edit_distance, grad=False, exact=True)
table.point(
    "StringLower StringUpper", STRING, "one letter to several",
    lambda c: c.run(c.of(["ßŉǰΐᾳᾈﬃİǅ ΑΣ Σ ΑΣ' ΑΣ.Α".encode(), b"A\xe2\x82b"]), encoding="utf-8"),
)  # fmt: skip
table.extra(
    "AsString", ("float64",),
    lambda c: c.run(c.of([0, 2.5, -3.25, 100, 999999.5, 1e-5, float("inf")]), width=8, fill=c.pick(*" +-0#"),
                    precision=c.pick(0, 1, 4), **c.cycle({}, {"scientific": True}, {"shortest": True})),
    forward=24,
)  # fmt: skip
table.point(
    "StringToNumber", ("float32", "float64"), "hexadecimal, and out of range",
    lambda c: c.run(c.of(b"0x1p3 -0x1A +.5 5. Infinity -1e999 1e-999 0.01e400".split(), "string"), out_type=c.dtype),
)  # fmt: skip


def policy(c: Draft, *errors: str) -> dict[str, Any]:
    return {"errors": c.pick(*errors), **c.some(replacement_char=c.pick(63, 0x1F600))}


def decode(c: Draft, x: Array, encoding: str, *errors: str) -> Any:
    target = {"output_encoding": c.pick(*UNICODE_FORMS)} if c.op == "UnicodeTranscode" else {}
    return c.run(x, input_encoding=encoding, **target, **policy(c, *errors), replace_control_characters=c.flag())


def decode_sound(c: Draft) -> Any:
    x, encoding = texts(c), c.cycle(*UNICODE_FORMS, "UTF-16-LE", "UTF-32-LE")
    x = c.of([text.decode().encode(encoding) for text in x.flat]).reshape(x.shape)
    return decode(c, x, encoding, "strict", "replace", "ignore")


def decode_malformed(c: Draft) -> Any:
    encoding = c.cycle(*MALFORMED)
    return decode(c, c.of(MALFORMED[encoding]), encoding, "replace", "ignore")


def encode(c: Draft) -> Any:
    codes = [0, 97, 0xE9, 0x9328, 0x1F600, -1, 0xD800, 0xFDD0, 0xFFFE, 0x1FFFF, 0x110000]
    attrs = policy(c, "strict", "replace", "ignore")
    values = c.rng.choice(codes[:5] if attrs["errors"] == "strict" else codes, 9)
    splits = c.index([0, *sorted(c.rng.integers(0, 10, c.between(0, 3))), 9])
    return c.run(c.of(values, "int32"), splits, output_encoding=c.cycle(*UNICODE_FORMS), **attrs)


DECODERS = "UnicodeDecode UnicodeDecodeWithOffsets UnicodeTranscode"
table.sweep(DECODERS, STRING, decode_sound)
table.extra(DECODERS, STRING, decode_malformed, "malformed", forward=12)
table.reject(DECODERS, "malformed", lambda c: decode(c, c.of([b"a\xff"]), "UTF-8", "strict"), "string")
table.reject(DECODERS, "unknown encoding", lambda c: decode(c, c.of([b"a"]), "rope", "replace"), "string")
table.extra(
    "UnicodeDecode", STRING,
    lambda c: c.run(c.of(bytes(range(256))), input_encoding=c.cycle(*CODE_PAGES), replacement_char=0),
    "every byte", forward=len(CODE_PAGES),
)  # fmt: skip
table.sweep("UnicodeEncode", STRING, encode, n=17)
table.reject(
    "UnicodeEncode", "a noncharacter", lambda c: c.run([0xFFFE], [0, 1], output_encoding="UTF-8", errors="strict")
)
table.point(
    "UnicodeScript", ("int32",), "many scripts",
    lambda c: c.run([-1, 0x110000, 0x20000, 0xE0100, *range(0x31, 0x1A00, 0x30), *range(0x1B01, 0x3000, 0x30), *range(0x3000, 0x10400, 0x200)]),
)  # fmt: skip


def keys(c: Draft, shape: tuple[int, ...]) -> Array:
    """Few enough to repeat, and never the special ones of a dense table."""
    numbers = c.rng.integers(-6, 7, shape) * 4
    return c.of([b"k%d" % n for n in numbers.flat]).reshape(shape) if c.dtype == "string" else c.of(numbers)


def use_table(c: Draft) -> Any:
    """Inserts, looks up, removes and looks up again."""
    is_dense = "Dense" in c.op
    value_dtype = c.pick("int64", "float32") if c.dtype == "string" else c.pick("int64", "string", "float32")
    key_shape = c.pick((), (2,)) if is_dense else ()
    value_shape = (2,) if "OfTensors" in c.op or (is_dense and c.flag()) else ()
    attrs: dict[str, Any] = {"key_dtype": c.dtype, "value_dtype": value_dtype}
    special = []
    if is_dense or value_shape:
        attrs["value_shape"] = list(value_shape)
    if is_dense:
        value_dtype = attrs["value_dtype"] = c.pick("int64", "float32")
        attrs["initial_num_buckets"] = 4
        marks = (b"", b"gone") if c.dtype == "string" else (1, 2)
        special = [c.of([mark] * 2 if key_shape else mark) for mark in marks]
    handle = c.run(*special, **attrs)

    def values(*shape: int) -> Ref:
        return c.const(c.tensor((*shape, *value_shape), dtype=value_dtype))

    def find() -> Any:
        default = values() if is_dense or c.flag() else values(8)
        return c.step("LookupTableFindV2", handle, keys(c, (8, *key_shape)), default)

    for count in (2, 9):
        c.step("LookupTableInsertV2", handle, keys(c, (count, *key_shape)), values(count))
    results = [find()]
    c.step("LookupTableRemoveV2", handle, keys(c, (5, *key_shape)))
    results += [find(), c.step("LookupTableSizeV2", handle)]
    if is_dense:  # the others' order is unspecified
        results += c.step("LookupTableExportV2", handle, Tkeys=c.dtype, Tvalues=value_dtype)
    return results


def use_fixed_table(c: Draft) -> Any:
    handle = c.run(key_dtype=c.dtype, value_dtype="int64")
    words = c.of(sorted(set(keys(c, (8,)))))
    c.step("LookupTableImportV2", handle, words, c.tensor(words.shape, dtype="int64"))
    return c.step("LookupTableFindV2", handle, keys(c, (2, 4)), c.of(-1, "int64"))


table.extra("AnonymousHashTable", ("int64", "string"), use_fixed_table)
table.extra("AnonymousMutableHashTable AnonymousMutableHashTableOfTensors", ("int64", "string"), use_table, forward=6)
table.extra("AnonymousMutableDenseHashTable", ("int64", "string"), use_table, forward=12)

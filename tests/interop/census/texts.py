"""tf.io, tf.strings and tf.lookup."""

from typing import Any

from .tracing import RAGGED_IDS, RAGGED_TEXT, SPARSE, Table, f32, i32, i64, text, tf

FEATURES = {
    "fixed": tf.io.FixedLenFeature([2], tf.float32, [0, 0]),
    "variable": tf.io.VarLenFeature(tf.string),
    "ragged": tf.io.RaggedFeature(tf.int64, partitions=[tf.io.RaggedFeature.RowLengths("rows")]),
    "sparse": tf.io.SparseFeature("at", "value", tf.float32, 9),
}
SEQUENCES = {"steps": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
             "words": tf.io.VarLenFeature(tf.string), "lists": tf.io.RaggedFeature(tf.float32)}

io = Table("tf.io", tf.io)
io.call("decode_base64 decode_compressed decode_json_example encode_base64 matching_files "
        "read_file serialize_tensor", text())
io.call("decode_csv", text(None), [0.0, "", 0])
io.call("decode_raw parse_tensor", text(), tf.float32)
io.call("decode_raw", text(None), tf.int16, fixed_length=4)
io.call("decode_proto", text(None), "tensorflow.TensorShapeProto", ["unknown_rank"], [tf.bool])
io.call("encode_proto", i32(1, 1), [i64(1, 1)], ["size"], "tensorflow.TensorShapeProto.Dim")
io.call("serialize_many_sparse serialize_sparse", SPARSE)
io.call("deserialize_many_sparse", text(None, 3), tf.float32)
io.use("parse_example", lambda parse, x: parse(x, FEATURES), text(None))
io.use("parse_single_example", lambda parse, x: parse(x, FEATURES), text())
io.use("parse_sequence_example", lambda parse, x: parse(x, None, SEQUENCES), text(None))
io.use("parse_single_sequence_example", lambda parse, x: parse(x, None, SEQUENCES), text())
io.call("write_file", text(), text())
io.omit("match_filenames_once", "a variable that matching_files initializes")
io.omit("FixedLenFeature FixedLenSequenceFeature RaggedFeature SparseFeature VarLenFeature",
        "arguments of the parsers")
io.omit("write_graph TFRecordOptions TFRecordWriter", "runs in Python")

strings = Table("tf.strings", tf.strings)
for words in (text(None), RAGGED_TEXT):
    strings.call("bytes_split length lower reduce_join split strip to_number upper", words)
    strings.call("regex_full_match", words, "a.")
    strings.call("ngrams to_hash_bucket to_hash_bucket_fast", words, 2)
    strings.call("unicode_decode unicode_decode_with_offsets unicode_split "
                 "unicode_split_with_offsets", words, "UTF-8")
strings.call("as_string", f32(3))
strings.call("format", "{}", [f32(3)])
strings.call("join", [text(3), text()])
strings.call("regex_full_match", text(3), text())
strings.call("regex_replace", text(3), "a", "b")
strings.call("regex_replace", text(3), text(), text())
strings.call("substr", text(3), 1, 2)
strings.call("to_hash_bucket_strong", text(3), 9, [1, 2])
strings.call("unicode_encode", RAGGED_IDS, "UTF-8")
strings.call("unicode_script", i32(3))
strings.call("unicode_transcode", text(3), "UTF-8", "UTF-16-BE")
strings.call("unsorted_segment_join", text(3), i32(3), 2)


def pairs() -> Any:
    return tf.lookup.KeyValueTensorInitializer(["a"], tf.constant([0], tf.int64))


def read(table: Any, keys: Any) -> Any:
    return table.lookup(keys), table.size()


def change(table: Any, keys: Any, values: Any) -> Any:
    table.insert(keys, values)
    table.remove(keys)
    saved = table._serialize_to_tensors()
    table._restore_from_tensors(saved)
    return read(table, keys)


lookup = Table("tf.lookup", tf.lookup)
lookup.use("StaticHashTable", lambda make, x: read(make(pairs(), -1), x), text(3))
lookup.use("StaticVocabularyTable", lambda make, x: read(make(pairs(), 2), x), text(3))
lookup.use("TextFileInitializer", lambda make, path: tf.lookup.StaticHashTable(
    make(path, tf.string, -2, tf.int64, -1), -1).export(), text())
lookup.omit("KeyValueTensorInitializer TextFileIndex", "arguments of the tables")

mutable = Table("tf.lookup.experimental", tf.lookup.experimental)
for anonymous in (False, True):
    for default, values in ((0.0, f32(3)), ([0.0, 0.0], f32(3, 2))):
        mutable.use("MutableHashTable", lambda make, default, anonymous, *x: change(make(
            tf.string, tf.float32, default, experimental_is_anonymous=anonymous), *x),
            default, anonymous, text(3), values)
    mutable.use("DenseHashTable", lambda make, anonymous, *x: change(make(
        tf.int64, tf.float32, 0.0, -1, -2, experimental_is_anonymous=anonymous), *x),
        anonymous, i64(3), f32(3))
    lookup.use("StaticHashTable", lambda make, anonymous: make(
        pairs(), -1, experimental_is_anonymous=anonymous).export(), anonymous)

TABLES = [io, strings, lookup, mutable]

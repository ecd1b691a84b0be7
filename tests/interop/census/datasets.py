"""tf.data's sources and transformations, each with a consumer."""

from typing import Any

from .tracing import RAGGED, SPARSE, Table, f32, i64, text, tf

Dataset = tf.data.Dataset


def first(dataset: Any) -> Any:
    return next(iter(dataset))


def source(table: Table, names: str, *arguments: Any, **options: Any) -> None:
    table.use(names, lambda make, *x: first(make(*x, **options)), *arguments)


def transform(names: str, *arguments: Any, **options: Any) -> None:
    methods.use(names, lambda method: first(method(Dataset.range(9), *arguments, **options)))


def of_rows(names: str, *arguments: Any) -> None:
    methods.use(names, lambda method: first(method(Dataset.range(9).map(tf.range), *arguments)))


def consume(_: Any) -> Any:
    iterator = iter(Dataset.range(9))
    optional = iterator.get_next_as_optional()
    return iterator.get_next(), optional.has_value(), optional.get_value()


data = Table("tf.data", tf.data)
source(data, "TFRecordDataset TextLineDataset", text(None))
source(data, "TFRecordDataset TextLineDataset", text(None), num_parallel_reads=2)
source(data, "FixedLengthRecordDataset", text(None), 8)
data.use("Iterator", consume)
data.omit("Dataset", "its methods have their own table")
data.omit("DatasetSpec IteratorSpec NumpyIterator Options ThreadingOptions", "runs in Python")

methods = Table("tf.data.Dataset", Dataset)
for value in (f32(3, 2), SPARSE, RAGGED):
    source(methods, "from_tensor_slices from_tensors", value)
source(methods, "counter random range", i64())
source(methods, "random", 1, True)
source(methods, "list_files", text())
methods.use("zip", lambda make: first(make(Dataset.range(3), Dataset.range(4))))
methods.use("concatenate", lambda join: first(join(Dataset.range(3), Dataset.range(4))))
methods.use("sample_from_datasets", lambda make: first(make([Dataset.range(3)] * 2, [0.2, 0.8])))
methods.use("choose_from_datasets",
            lambda make: first(make([Dataset.range(3)] * 2, Dataset.range(2))))
methods.use("cardinality fingerprint get_single_element", lambda method: method(Dataset.range(1)))
methods.use("reduce", lambda method, x: method(Dataset.range(9), x, tf.add), i64())
methods.use("from_generator", lambda make: first(make(lambda: [1], output_signature=i64())))
transform("cache enumerate ignore_errors unique")
transform("cache snapshot", "path")
transform("batch prefetch repeat shuffle skip take window", 2)
transform("shuffle", 2, reshuffle_each_iteration=False)
transform("batch", 2, num_parallel_calls=2)
transform("shard", 2, 1)
transform("filter take_while", lambda i: i < 3)
transform("flat_map", Dataset.range)
for calls in (None, 2):
    transform("map", tf.square, num_parallel_calls=calls)
    transform("interleave", Dataset.range, num_parallel_calls=calls)
transform("scan", 0, lambda total, i: (total + 1, i))
transform("group_by_window", lambda i: i % 2, lambda _, window: window.batch(2), 2)
transform("rejection_resample", lambda i: tf.cast(i % 2, tf.int32), [0.5, 0.5])
transform("with_options", tf.data.Options())
transform("apply", tf.data.experimental.assert_cardinality(9))
of_rows("unbatch")
of_rows("padded_batch ragged_batch rebatch", 2)
of_rows("sparse_batch", 2, [9])
of_rows("bucket_by_sequence_length", tf.size, [4], [2, 2])
methods.omit("as_numpy_iterator options", "runs in Python")
methods.omit("load save", "reads or writes files while it is traced")

TABLES = [data, methods]

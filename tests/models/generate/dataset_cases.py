"""Input pipelines and queues, as graphs. Each fetch is one pipeline's elements."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from common import Cases, Draw
from graph_writer import Frozen

v1, raw, Dataset, experimental = tf.compat.v1, tf.raw_ops, tf.data.Dataset, tf.data.experimental
AUTOTUNE = tf.data.AUTOTUNE

DATASETS = Cases()


def frozen(build: Callable[[Any], Mapping[str, Any]], *sizes: int) -> Frozen:
    """`build` maps a fed int64 to named results: datasets, tensors or tuples of them."""
    with tf.Graph().as_default() as graph:
        fetches = []
        n = v1.placeholder(tf.int64, [], "n")
        with tf.name_scope("pipelines"):
            results = {
                name: tf.nest.flatten(collected(result) if isinstance(result, Dataset) else result, True)
                for name, result in build(n).items()
            }
        for name, parts in results.items():
            fetches += [tf.identity(part, f"{name}_{i}").op.name for i, part in enumerate(parts)]
    return Frozen(graph.as_graph_def(), [{"n": np.int64(size)} for size in sizes], fetches)


def collected(dataset: Any) -> Any:
    return dataset.padded_batch(1000).get_single_element()


def copies(i: Any) -> Any:
    return Dataset.from_tensors(i + 1).repeat(i % 4)


def failing_at_three(i: Any) -> Any:
    with tf.control_dependencies([tf.debugging.Assert(tf.not_equal(i, 3), [i])]):
        return i + 1


@DATASETS.add
def datasets_mapped(_: Draw) -> Frozen:
    """Maps, filters, scans and reductions, with captures and with errors that are ignored."""

    def build(n: Any) -> Mapping[str, Any]:
        numbers = Dataset.range(n)
        return {
            "parallel": numbers.map(lambda i: (i * n, tf.range(i)), 3).prefetch(AUTOTUNE),
            "fused": numbers.apply(experimental.map_and_batch(lambda i: i + n, 4)),
            "batched_ahead": numbers.batch(3, num_parallel_calls=2),
            "filtered": numbers.filter(lambda i: tf.equal(i % 3, 1)).enumerate(5),
            "while": Dataset.counter(1, 2).take_while(lambda i: i < n),
            "scan": numbers.scan(tf.constant(1, tf.int64), lambda s, i: (s + i, (s, i))),
            "reduce": numbers.reduce((0.0, n), lambda s, i: (s[0] + 0.5, s[1] * 2 + i)),
            "unique": numbers.map(lambda i: tf.strings.as_string(i * i % 5)).unique(),
            "batch_lost": numbers.map(failing_at_three, 2).prefetch(1).batch(2).ignore_errors(),
            "zip_in_step": Dataset.zip(numbers.map(failing_at_three), numbers).ignore_errors(),
            "asserted": numbers.with_options(tf.data.Options()).apply(experimental.assert_cardinality(n)),
            "listed": experimental.from_list([(1, "a"), (2, "bc")]),
        }

    return frozen(build, 11, 6)


@DATASETS.add
def datasets_nested(_: Draw) -> Frozen:
    """Interleaving, windows, groups, and choices among datasets."""

    def build(n: Any) -> Mapping[str, Any]:
        numbers = Dataset.range(n)
        sums = experimental.Reducer(lambda key: key, lambda s, i: s + i, lambda s: -s)
        parts = [Dataset.range(3), Dataset.range(10, 10 + n)]
        return {
            "flat": numbers.flat_map(copies),
            "interleaved": numbers.interleave(copies, 3, 2),
            "wide": numbers.interleave(copies, 100),
            "parallel": numbers.interleave(copies, 4, 2, 2),
            "legacy": numbers.apply(experimental.parallel_interleave(copies, 3)),
            "windows": numbers.window(3, 2, 2).flat_map(lambda w: w.batch(9)),
            "pairs": Dataset.zip(numbers, numbers.skip(1)).window(2, 3).flat_map(Dataset.zip),
            "by_key": numbers.group_by_window(lambda i: -i % 3, lambda _, w: w.batch(9), 3),
            "reduced": numbers.apply(experimental.group_by_reducer(lambda i: i % 3, sums)),
            "buckets": numbers.map(lambda i: tf.range(i * 3 % 7) + 1).bucket_by_sequence_length(
                tf.size, [2, 5], [2, 3, 2]
            ),
            "chosen": Dataset.choose_from_datasets(parts, Dataset.range(2).repeat(), False),
            "sampled": Dataset.sample_from_datasets(parts, [0.3, 0.7], seed=4),
        }

    return frozen(build, 13, 4)


@DATASETS.add
def datasets_shuffled(_: Draw) -> Frozen:
    """The orders that seeds give, epoch after epoch and iterator after iterator."""

    @tf.function
    def twice(n: Any, batches: bool) -> Any:
        shuffled = Dataset.range(n).shuffle(9, 7)
        dataset = (shuffled.batch(2) if batches else shuffled).repeat(2)
        seen = tf.zeros([0], tf.int64)
        for _ in range(2):
            for item in dataset:
                tf.autograph.experimental.set_loop_options(shape_invariants=[(seen, tf.TensorShape([None]))])
                seen = tf.concat([seen, tf.reshape(item, [-1])], 0)
        return seen

    # A model's own dataset is saved as such a graph, in which the resources are constants.
    serialized = raw.DatasetToGraphV2(input_dataset=experimental.to_variant(Dataset.range(6).shuffle(6, 8).cache()))
    graph_def = v1.GraphDef.FromString(serialized.numpy())
    [last] = [node.input[0] for node in graph_def.node if node.op == "_Retval"]
    graph_def = v1.graph_util.extract_sub_graph(graph_def, [last])

    def build(n: Any) -> Mapping[str, Any]:
        numbers = Dataset.range(n)
        [variant] = v1.import_graph_def(graph_def, return_elements=[f"{last}:0"])
        stored = experimental.from_variant(variant, tf.TensorSpec([], tf.int64))
        return {
            "again": numbers.shuffle(4, 1).repeat(3),
            "fixed": numbers.shuffle(100, 2, False).repeat(2),
            "whole": numbers.shuffle(tf.data.UNKNOWN_CARDINALITY, 3),
            "fused": numbers.apply(experimental.shuffle_and_repeat(3, 2, 4)),
            "cached": numbers.shuffle(9, 5).cache().repeat(2),
            "random": Dataset.random(6, True).take(3).repeat(2),
            "stored": stored,
            "same_random": Dataset.random(6).take(3).repeat(2),
            "iterated": twice(n, False),
            "iterated_batches": twice(n, True),
        }

    return frozen(build, 9, 5)


@DATASETS.add
def datasets_composite(_: Draw) -> Frozen:
    """Sparse and ragged elements, and parsed examples."""

    def example(i: int) -> bytes:
        features = {
            "size": {"int64_list": {"value": [i]}},
            "ids": {"int64_list": {"value": range(i)}},
            "words": {"bytes_list": {"value": [b"w"] * (i % 3)}},
        }
        serialized: bytes = tf.train.Example(features={"feature": features}).SerializeToString(deterministic=True)
        return serialized

    def build(n: Any) -> Mapping[str, Any]:
        rows = Dataset.range(n).map(lambda i: tf.range(i % 4))
        sparse = tf.SparseTensor([[0, 1], [2, 0], [2, 2]], [1.0, 2.0, 3.0], [4, 3])
        features = {
            "words": tf.io.VarLenFeature(tf.string),
            "ids": tf.io.RaggedFeature(tf.int64),
            "size": tf.io.FixedLenFeature([], tf.int64),
            "absent": tf.io.FixedLenFeature([2], tf.float32, [0.5, 1.5]),
        }
        examples = Dataset.from_tensor_slices([example(i) for i in range(5)]).batch(n)
        return {
            "sparse_batch": rows.sparse_batch(99, [3]).get_single_element(),
            "ragged_batch": rows.ragged_batch(3).unbatch().ragged_batch(99).get_single_element(),
            "sliced": Dataset.from_tensor_slices(sparse).skip(1).batch(9).get_single_element(),
            "old_sliced": v1.data.Dataset.from_sparse_tensor_slices(sparse),
            "parsed": examples.apply(experimental.parse_example_dataset(features)).get_single_element(),
        }

    return frozen(build, 7, 5)


@DATASETS.add
def tf1_iterators_and_queues(_: Draw) -> Frozen:
    """Iterators, queues and readers keep their places from one run to the next."""

    def after(ops: Any, then: Callable[[], Any]) -> Any:
        with tf.control_dependencies(tf.nest.flatten(ops)):
            return then()

    def through(queue: Any, values: Any, count: int) -> Any:
        taken = after(queue.enqueue_many(values), lambda: queue.dequeue_many(count))
        return taken, after(taken, queue.size)

    def by_reference(maker: Any, values: Any, **attrs: Any) -> Any:
        handle = maker(component_types=[tf.int64], shapes=[[]], **attrs)
        enqueued = raw.QueueEnqueueMany(handle=handle, components=[values])
        taken = after(enqueued, lambda: raw.QueueDequeueMany(handle=handle, n=3, component_types=[tf.int64]))
        return taken, after(taken, lambda: raw.QueueSize(handle=handle))

    def build(n: Any) -> Mapping[str, Any]:
        one_shot = v1.data.make_one_shot_iterator(v1.data.Dataset.range(9).shuffle(4, 1).batch(2))
        other = v1.data.make_one_shot_iterator(v1.data.Dataset.range(2))
        by_handle = v1.data.Iterator.from_string_handle(other.string_handle(), tf.int64, [])
        optional = by_handle.get_next_as_optional()
        restarted = v1.data.make_initializable_iterator(v1.data.Dataset.range(n, 99))
        values = tf.range(n)
        padding = tf.queue.PaddingFIFOQueue(9, [tf.int64], [[None]])
        enqueued = after(padding.enqueue([values + 1]), lambda: padding.enqueue([values[:1] + 1]))
        names = tf.queue.FIFOQueue(9, tf.string, [])
        named = names.enqueue(tf.strings.as_string(n))
        return {
            "one_shot": one_shot.get_next(),
            "optional": tf.cond(optional.has_value(), optional.get_value, lambda: -n),
            "restarted": after(restarted.initializer, restarted.get_next),
            "fifo": through(tf.queue.FIFOQueue(99, tf.int64, []), values, 2),
            "random": through(tf.queue.RandomShuffleQueue(99, 1, tf.int64, [[]], seed=3), values, 2),
            "priority": through(tf.queue.PriorityQueue(99, [tf.int64], [[]]), [-values * n - n, values], 2),
            "padded": after(enqueued, lambda: padding.dequeue_many(2)),
            "old_fifo": by_reference(raw.FIFOQueue, values),
            "old_random": by_reference(raw.RandomShuffleQueue, values, seed=1, seed2=2),
            "read": after(named, lambda: v1.IdentityReader().read(names)),
        }

    return frozen(build, 5, 3, 7)


def write_records(folder: Path) -> None:
    """TFRecord files, a cache and a saved dataset, which the native tests read."""
    folder.mkdir(parents=True)
    for compression in ("", "ZLIB", "GZIP"):
        with tf.io.TFRecordWriter(str(folder / (compression or "plain")), compression) as writer:
            for record in (b"first", b"", b"x" * 300):
                writer.write(record)
    list(Dataset.range(10, 12).cache(str(folder / "cache")))
    Dataset.range(5).enumerate(10).save(str(folder / "saved"), "GZIP", lambda _, i: i % 2)

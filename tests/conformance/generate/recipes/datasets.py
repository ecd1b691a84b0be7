"""Datasets that take no function and read no file, iterators, and queues."""

from dataclasses import dataclass
from typing import Any

from ..draft import Draft, Ref
from ..table import ANY, INT, SIGNED, STRING, Maker, Table

table = Table("datasets")
ALL = (*ANY, *STRING)
Dims = list[int]


@dataclass
class Source:
    """A dataset with one component, whose shape has -1 where it varies."""

    handle: Ref
    dtype: str
    shape: Dims

    @property
    def spec(self) -> dict[str, Any]:
        return {"output_types": [self.dtype], "output_shapes": [self.shape]}


def long(c: Draft, value: Any) -> Ref:
    return c.const(c.of(value, "int64"))


def flag(c: Draft, value: bool) -> Ref:
    return c.const(c.of(value, "bool"))


def slices(c: Draft, count: int, shape: Dims) -> Source:
    return Source(c.step("TensorSliceDataset", [c.tensor((count, *shape))], output_shapes=[shape]), c.dtype, shape)


def some_slices(c: Draft) -> Source:
    return slices(c, c.cycle(5, 7, 0, 1, 6), list(c.dims(c.between(0, 2), limit=4)))


def then(c: Draft, op: str, source: Source, *args: Any, shape: Dims | None = None, **attrs: Any) -> Source:
    result = Source(source.handle, source.dtype, source.shape if shape is None else shape)
    result.handle = c.step(op, source.handle, *args, **result.spec, **attrs)
    return result


def batched(c: Draft, source: Source, size: int, drop: bool = False) -> Source:
    return then(c, "BatchDatasetV2", source, long(c, size), flag(c, drop), shape=[size if drop else -1, *source.shape])


def started(c: Draft, source: Source) -> Ref:
    iterator = c.step("AnonymousIteratorV3", **source.spec)
    c.step("MakeIterator", source.handle, iterator)
    return Ref(iterator)


def observed(c: Draft, source: Source, steps: int = 7) -> Any:
    """The cardinality and the first elements."""
    size = c.step("DatasetCardinality", source.handle)
    # What follows the end is a filler, so that every step can be read.
    filler = c.step("TensorDataset", [c.tensor((1,), dtype=source.dtype)], output_shapes=[[1]])
    spec = {"output_types": [source.dtype], "output_shapes": [None]}
    fillers = c.step("RepeatDataset", filler, long(c, -1), **spec)
    iterator = c.step("AnonymousIteratorV3", **spec)
    c.step("MakeIterator", c.step("ConcatenateDataset", source.handle, fillers, **spec), iterator)
    return [size, *(c.step("IteratorGetNext", iterator, **spec) for _ in range(steps))]


def counted(c: Draft) -> Any:
    count = c.cycle(2, -1, 0, 9, 3, 1)
    return observed(c, then(c, c.op, some_slices(c), long(c, count)))


def ranged(c: Draft) -> Any:
    bounds = c.cycle((0, 5, 1), (7, -3, -3), (3, 3, 1), (5, 0, 2), (-4, 9, 5), (0, 99, 1))
    source = Source(Ref(""), c.dtype, [])
    source.handle = c.run(*(long(c, bound) for bound in bounds), **source.spec)
    return observed(c, source)


def seeds(c: Draft) -> list[Ref]:
    return [long(c, c.between(-5, 5)), long(c, c.between(1, 1 << 40))]


def shuffled(c: Draft) -> Any:
    args = [long(c, c.cycle(3, 100, 1, 2)), *seeds(c)]
    if "Repeat" in c.op:
        args.append(long(c, c.pick(2, 3, -1)))
    if c.op[-2] == "V":
        args.append(c.step("DummySeedGenerator"))
    source = then(c, c.op, slices(c, 5, []), *args, **c.flags("reshuffle_each_iteration"))
    return observed(c, batched(c, then(c, "RepeatDataset", source, long(c, 3)), 5), 4)


def generated(c: Draft) -> Any:
    generator, _ = c.run(*seeds(c), flag(c, c.cycle(True, False)))
    source = then(c, "ShuffleDatasetV2", slices(c, 6, []), long(c, 4), generator)
    return observed(c, batched(c, then(c, "RepeatDataset", source, long(c, 2)), 6), 2)


def random(c: Draft) -> Any:
    source = Source(Ref(""), "int64", [])
    if c.op.endswith("V2"):
        source.handle = c.run(
            *seeds(c), c.step("DummySeedGenerator"), **source.spec, **c.flags("rerandomize_each_iteration")
        )
    else:
        source.handle = c.run(*seeds(c), **source.spec)
    return observed(c, then(c, "RepeatDataset", then(c, "TakeDataset", source, long(c, 5)), long(c, 2)))


def batch(c: Draft) -> Any:
    source = some_slices(c)
    args = [long(c, c.between(1, 4))]
    if c.op == "ParallelBatchDataset":
        args.append(long(c, c.pick(2, -1)))
    args.append(flag(c, c.flag()))
    return observed(c, then(c, c.op, source, *args, shape=[-1, *source.shape]), 4)


def uneven(c: Draft) -> Source:
    first, second = slices(c, 3, [1, 3]), slices(c, 2, [2, c.pick(0, 2)])
    return then(c, "ConcatenateDataset", first, second.handle, shape=[-1, -1])


def padded(c: Draft, source: Source, dims: Dims, padding: Any) -> Source:
    is_old = c.op == "PaddedBatchDataset"
    args = [long(c, 5 if is_old else c.between(2, 5)), [long(c, dims)], [padding]]
    if not is_old:
        args.append(flag(c, c.flag()))
    shape = [-1] * (len(dims) + 1)
    return Source(c.run(source.handle, *args, output_shapes=[shape]), c.dtype, shape)


def unbatch(c: Draft) -> Any:
    source = some_slices(c)
    return observed(c, then(c, c.op, batched(c, source, 2, c.flag()), shape=source.shape))


def rebatch(c: Draft) -> Any:
    source = batched(c, some_slices(c), c.between(2, 4))
    sizes = c.cycle([3], [1, 2], [2, 0, 1], [5])
    args = [long(c, sizes), flag(c, c.flag())] if c.op.endswith("V2") else [long(c, c.between(1, 3))]
    return observed(c, then(c, c.op, source, *args))


def sliding(c: Draft) -> Any:
    args = [long(c, c.between(1, 3)) for _ in range(3)]
    source = then(c, c.op, slices(c, 9, []), *args, shape=[-1], **c.flags("drop_remainder"))
    return observed(c, source, 5)[1:]  # TensorFlow miscounts the windows.


def window(c: Draft) -> Any:
    args = [*(long(c, c.between(1, 3)) for _ in range(3)), flag(c, c.flag())]
    windows = Source(Ref(""), "variant", [])
    windows.handle = c.run(slices(c, 9, []).handle, *args, **windows.spec)
    iterator = started(c, windows)
    first, second = (Source(c.step("IteratorGetNext", iterator, **windows.spec), c.dtype, []) for _ in range(2))
    return [c.step("DatasetCardinality", windows.handle), observed(c, first, 3), observed(c, second, 3)]


def zipped(c: Draft) -> Any:
    first, second = slices(c, c.between(2, 4), [2]), then(c, "RepeatDataset", slices(c, 3, []), long(c, c.pick(1, -1)))
    spec = {"output_types": [c.dtype] * 2, "output_shapes": [[2], []]}
    both, iterator = c.run([first.handle, second.handle], **spec), c.step("AnonymousIterator", **spec)
    c.step("MakeIterator", both, iterator)
    return [c.step("DatasetCardinality", both), *(c.step("IteratorGetNextSync", iterator, **spec) for _ in range(2))]


def chosen(c: Draft, choices: list[int]) -> Source:
    selector = c.step("TensorSliceDataset", [long(c, choices)], output_shapes=[[]])
    first, second = slices(c, 2, []), slices(c, 4, [])
    return Source(
        c.run(selector, [first.handle, second.handle], **first.spec, **c.flags("stop_on_empty_dataset")), c.dtype, []
    )


def cached(c: Draft) -> Any:
    args = [c.const(c.of(b"", "string")), *([c.step("DummyMemoryCache")] if c.op.endswith("V2") else [])]
    mixed = then(c, "ShuffleDataset", slices(c, 3, []), long(c, 3), *seeds(c))
    return observed(c, then(c, "RepeatDataset", then(c, c.op, mixed, *args), long(c, 2)))


def sparse_slices(c: Draft, indices: list[Dims]) -> Ref:
    return Ref(c.run(long(c, indices), c.tensor((len(indices),)), long(c, [3, 4])))


def sparse_rows(c: Draft) -> Any:
    spec = {"output_types": ["int64", c.dtype, "int64"], "output_shapes": [[-1, 1], [-1], [1]]}
    rows, iterator = sparse_slices(c, [[0, 1], [2, 0], [2, 3]]), c.step("AnonymousIteratorV3", **spec)
    c.step("MakeIterator", rows, iterator)
    return [c.step("DatasetCardinality", rows), *(c.step("IteratorGetNext", iterator, **spec) for _ in range(3))]


def optionals(c: Draft) -> Any:
    source = slices(c, 1, [2])
    iterator, deleter = c.step("AnonymousIteratorV2", **source.spec)
    c.step("MakeIterator", source.handle, iterator)
    first, second = (c.step("IteratorGetNextAsOptional", iterator, **source.spec) for _ in range(2))
    c.step("DeleteIterator", iterator, deleter)
    return [c.step("OptionalGetValue", first, **source.spec), c.step("OptionalHasValue", second)]


def tuned(c: Draft) -> Any:
    args = [c.const(c.of([], "string")) for _ in range({"OptimizeDataset": 1, "OptimizeDatasetV2": 3}.get(c.op, 0))]
    if c.op == "PrefetchDataset":
        args.append(long(c, c.pick(-1, 0, 2)))
    attrs: dict[str, Any] = {"serialized_options": ""} if c.op == "OptionsDataset" else {}
    return observed(c, then(c, c.op, slices(c, 2, []), *args, **attrs), 3)


def single(c: Draft, source: Source) -> Any:
    return c.step("DatasetToSingleElement", source.handle, **source.spec)


def first_of(c: Draft, source: Source, steps: int = 1) -> None:
    iterator = started(c, source)
    for _ in range(steps):
        c.step("IteratorGetNext", iterator, **source.spec)


def with_numbers(*numbers: Any) -> Maker:
    return lambda c: then(c, c.op, slices(c, 3, []), *(long(c, number) for number in numbers)).handle


table.extra("TensorSliceDataset", ALL, lambda c: observed(c, some_slices(c)))
table.extra("RangeDataset", SIGNED, ranged, forward=8)
table.extra("TakeDataset SkipDataset RepeatDataset", ALL, counted, forward=11)
table.extra(
    "ShardDataset", ALL, lambda c: observed(c, then(c, c.op, some_slices(c), long(c, 3), long(c, c.between(0, 2))), 4)
)
table.extra(
    "ShuffleDataset ShuffleDatasetV3 ShuffleAndRepeatDataset ShuffleAndRepeatDatasetV2", INT, shuffled, forward=6
)
table.extra("AnonymousSeedGenerator", INT, generated)
table.extra("RandomDataset RandomDatasetV2", INT, random)
# TensorFlow cannot make an iterator over the first versions of these two.
table.extra("BatchDataset", ALL, lambda c: single(c, then(c, c.op, slices(c, 3, [2]), long(c, 4), shape=[-1, 2])))
table.extra("PaddedBatchDataset", ALL, lambda c: single(c, padded(c, uneven(c), [-1, 4], c.tensor(()))))
table.extra("BatchDatasetV2 ParallelBatchDataset", ALL, batch)
table.extra("PaddedBatchDatasetV2", ALL,
            lambda c: observed(c, padded(c, uneven(c), c.cycle([-1, -1], [3, -1], [2, 4]), c.tensor(())), 3))
table.extra("UnbatchDataset", ALL, unbatch)
table.extra("RebatchDataset RebatchDatasetV2", ALL, rebatch, forward=10)
table.extra("SlidingWindowDataset", INT, sliding, forward=8)
table.extra("WindowDataset", ALL, window)
table.extra("ZipDataset", ALL, zipped)
table.extra("ConcatenateDataset", ALL, lambda c: observed(c, uneven(c)))
table.extra("DirectedInterleaveDataset", INT, lambda c: observed(c, chosen(c, [1, 0, 0, 1, 0, 1, 1, 1])), forward=4)
table.extra(
    "UniqueDataset",
    (*INT, *STRING),
    lambda c: observed(c, then(c, c.op, then(c, "RepeatDataset", slices(c, 4, []), long(c, 2)))),
)
table.extra("CacheDataset CacheDatasetV2", INT, cached)
table.extra("SparseTensorSliceDataset", ALL, sparse_rows)
table.extra("IteratorGetNextAsOptional", ALL, optionals)
table.extra("DatasetToSingleElement", ALL, lambda c: single(c, batched(c, slices(c, 3, [2]), 9)))
table.extra("OptimizeDataset OptimizeDatasetV2 ModelDataset OptionsDataset FinalizeDataset PrefetchDataset", INT, tuned)

table.reject("TakeDataset", "a vector for a count", with_numbers([1, 2]))
table.reject("BatchDataset", "a size of 0", with_numbers(0))
table.reject("PrefetchDataset", "a negative size", with_numbers(-2))
table.reject("ShardDataset", "no such shard", with_numbers(2, 2))
table.reject("ShuffleDataset", "no buffer", with_numbers(0, 1, 1))
table.reject("SlidingWindowDataset", "no shift", with_numbers(2, 0, 1))
table.reject("RebatchDataset", "no replicas", with_numbers(0))
table.reject(
    "RangeDataset",
    "no step",
    lambda c: c.run(*(long(c, n) for n in (0, 5, 0)), output_types=["int64"], output_shapes=[[]]),
)
table.reject("TensorSliceDataset", "a scalar", lambda c: c.run([c.tensor(())], output_shapes=[[]]))
table.reject(
    "TensorSliceDataset", "unequal rows", lambda c: c.run([c.tensor((2,)), c.tensor((3,))], output_shapes=[[], []])
)
table.reject("SparseTensorSliceDataset", "rows out of order", lambda c: sparse_slices(c, [[2, 1], [0, 0]]))
table.reject("BatchDatasetV2", "unequal shapes", lambda c: first_of(c, batched(c, uneven(c), 5)))
table.reject("PaddedBatchDataset", "too small a shape", lambda c: single(c, padded(c, uneven(c), [2, 2], c.tensor(()))))
table.reject(
    "PaddedBatchDataset", "a vector to pad with", lambda c: padded(c, uneven(c), [2, 4], c.tensor((2,))).handle
)
table.reject("DirectedInterleaveDataset", "no such dataset", lambda c: first_of(c, chosen(c, [2])))
table.reject("AssertCardinalityDataset", "too many", lambda c: first_of(c, Source(with_numbers(1)(c), c.dtype, []), 2))
table.reject("IteratorGetNext", "past the end", lambda c: first_of(c, slices(c, 1, []), 2))
table.reject("MakeIterator", "another dtype", lambda c: started(c, Source(slices(c, 1, []).handle, "int32", [])))
table.reject("MakeIterator", "another shape", lambda c: started(c, Source(slices(c, 1, [2]).handle, c.dtype, [3])))
table.reject("DatasetToSingleElement", "two elements", lambda c: single(c, slices(c, 2, [])))
table.reject("DatasetToSingleElement", "no element", lambda c: single(c, slices(c, 0, [])))


def new_queue(c: Draft, op: str, shapes: list[Dims], **attrs: Any) -> Ref:
    name = f"queue_{c.between(0, 1 << 40)}"
    return Ref(c.step(op, component_types=[c.dtype], shapes=shapes, shared_name=name, **attrs))


def queued(c: Draft) -> Any:
    shape, types = list(c.dims(c.between(0, 2), limit=4)), [c.dtype]
    pads, ranks = c.op == "PaddingFIFOQueueV2", c.op == "PriorityQueueV2"
    attrs = {"seed": c.between(1, 9), "seed2": 7, "min_after_dequeue": 2} if c.op.startswith("Random") else {}
    queue = new_queue(c, c.op, [[-1] * len(shape) if pads else shape], capacity=c.pick(-1, 7), **attrs)
    other = [c.between(0, 3) for _ in shape] if pads else shape
    c.step("QueueEnqueueV2", queue, [*([long(c, 9)] if ranks else []), c.tensor(other)])
    c.step("QueueEnqueueManyV2", queue, [*([long(c, c.permutation(6))] if ranks else []), c.tensor((6, *shape))])
    taken = {"component_types": ["int64", *types] if ranks else types}
    results = [c.step("QueueDequeueManyV2", queue, n, **taken) for n in (3, 0)]
    results += [
        c.step("QueueDequeueV2", queue, **taken), c.step("QueueSizeV2", queue), c.step("QueueIsClosedV2", queue)
    ]
    c.step("QueueCloseV2", queue, **c.flags("cancel_pending_enqueues"))
    # TensorFlow's priority queue loses a short batch.
    results += [c.step("QueueDequeueUpToV2", queue, 3 if ranks else 5, **taken), c.step("QueueIsClosedV2", queue)]
    c.step("DestroyResourceOp", queue)
    return results


def closed(c: Draft) -> Ref:
    queue = new_queue(c, "FIFOQueueV2", [[]])
    c.step("QueueEnqueueV2", queue, [c.tensor(())])
    c.step("QueueCloseV2", queue)
    return queue


table.extra("FIFOQueueV2 PaddingFIFOQueueV2 PriorityQueueV2 RandomShuffleQueueV2", ALL, queued)
table.reject("FIFOQueueV2", "two shapes for a component", lambda c: new_queue(c, c.op, [[], []]))
table.reject("PaddingFIFOQueueV2", "no shapes", lambda c: new_queue(c, c.op, []))
table.reject(
    "RandomShuffleQueueV2", "it could never give", lambda c: new_queue(c, c.op, [], capacity=2, min_after_dequeue=2)
)
table.reject("QueueEnqueueV2", "closed", lambda c: c.run(closed(c), [c.tensor(())]))
table.reject("QueueEnqueueV2", "another shape", lambda c: c.run(new_queue(c, "FIFOQueueV2", [[2]]), [c.tensor((3,))]))
table.reject("QueueEnqueueV2", "another dtype", lambda c: c.run(new_queue(c, "FIFOQueueV2", []), [long(c, 1)]))
table.reject(
    "QueueEnqueueManyV2", "another shape", lambda c: c.run(new_queue(c, "FIFOQueueV2", [[2]]), [c.tensor((2, 3))])
)
table.reject("QueueDequeueManyV2", "too few", lambda c: c.run(closed(c), 2, component_types=[c.dtype]))
table.reject("QueueDequeueManyV2", "a negative count", lambda c: c.run(closed(c), -1, component_types=[c.dtype]))
table.reject(
    "QueueDequeueManyV2", "no shapes", lambda c: c.run(new_queue(c, "FIFOQueueV2", []), 1, component_types=[c.dtype])
)
table.reject("QueueCloseV2", "closed", lambda c: c.run(closed(c)))

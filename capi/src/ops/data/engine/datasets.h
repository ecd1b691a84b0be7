#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "ops/data/engine/dataset.h"
#include "ops/data/engine/seeds.h"

// The sources and transformations, with the meanings that tf.data gives them. Each checks its
// arguments at once.

namespace capstan {
class File;
}

namespace capstan::data {

// sources.cc

DatasetRef FromElements(const ElementSpec& spec, std::vector<Element> elements);
// The rows of tensors that have equally many.
DatasetRef Slices(const Tensors& tensors);
// The rows of an ordered sparse tensor, each as indices, values and a shape.
DatasetRef SparseSlices(const Tensor& indices, const Tensor& values, const Tensor& dense_shape);
DatasetRef Range(int64_t start, int64_t stop, int64_t step, DType dtype = DType::kInt64);
DatasetRef RandomIntegers(const Ref<SeedGenerator>& seeds);
// `open` gets each file and its number, and gives a stage that reads it. After an error that is not
// about one element, which is any but kInvalidArgument, the next file follows.
DatasetRef FromFiles(const ElementSpec& spec, const Tensor& paths,
                     const std::function<Ref<Stage>(const File&, int64_t)>& open);

// selection.cc

// A negative count means all of them, or for ever.
DatasetRef Take(const DatasetRef& input, int64_t count);
DatasetRef Skip(const DatasetRef& input, int64_t count);
DatasetRef Repeat(const DatasetRef& input, int64_t count);
DatasetRef Shard(const DatasetRef& input, int64_t shards, int64_t index, bool require_non_empty);
DatasetRef Unique(const DatasetRef& input);
// A buffer of kUnknownCount holds everything. It takes no more elements while it has `most_bytes`.
DatasetRef Shuffle(const DatasetRef& input, int64_t buffer_size, const Ref<SeedGenerator>& seeds,
                   int64_t most_bytes = INT64_MAX);
DatasetRef Zip(const std::vector<DatasetRef>& inputs);
DatasetRef Concatenate(const DatasetRef& first, const DatasetRef& second);
// Each element of `selector` is the number of the input to take one from.
DatasetRef Choose(const DatasetRef& selector, const std::vector<DatasetRef>& inputs,
                  bool stop_on_empty);
DatasetRef IgnoreErrors(const DatasetRef& input, bool log);
DatasetRef AssertCardinality(const DatasetRef& input, int64_t cardinality);

// mapping.cc

// A function, and the elements that come of it.
struct Mapping {
  ElementFn function;
  ElementSpec spec;
  bool may_end = false;  // Whether it may end the dataset, which it does by returning nothing.
};

// With no `parallel_calls`, the consumer's thread does the work. Either way the order is kept.
DatasetRef Map(const DatasetRef& input, const Mapping& mapping, int64_t parallel_calls = 0);
DatasetRef Prefetch(const DatasetRef& input, int64_t buffer_size);
DatasetRef Filter(const DatasetRef& input, const ElementFn& predicate);
DatasetRef TakeWhile(const DatasetRef& input, const ElementFn& predicate);
// The function maps the state and an element to the next state and an element.
DatasetRef Scan(const DatasetRef& input, const Tensors& initial_state, const Mapping& mapping);

struct Interleaving {
  int64_t cycle_length = 1;
  int64_t block_length = 1;
  // The rest is for datasets that are read ahead, each on a thread of its own.
  int64_t parallel_calls = 0;
  int64_t buffered_elements = kAutotune;  // Of each open dataset.
  int64_t opened_ahead = kAutotune;
};
// The function gives a dataset of such elements. By default this is flat_map.
DatasetRef Interleave(const DatasetRef& input, const Mapping& mapping, Interleaving how = {});

// batching.cc

struct Windowing {
  int64_t size = 1;
  int64_t shift = size;
  int64_t stride = 1;
  bool drop_remainder = false;
};
DatasetRef Batch(const DatasetRef& input, const Windowing& how);
// Pads each component to its shape, where an unknown dimension is the batch's largest.
DatasetRef PaddedBatch(const DatasetRef& input, const Windowing& how,
                       const std::vector<Shape>& shapes, const Tensors& paddings);
// Makes a sparse tensor of dense rows that differ in shape.
DatasetRef SparseBatch(const DatasetRef& input, const Windowing& how, const Shape& row_shape);
// Each component of a window is a dataset.
DatasetRef Window(const DatasetRef& input, const Windowing& how);
DatasetRef Unbatch(const DatasetRef& input);
// The sizes are used in turn.
DatasetRef Rebatch(const DatasetRef& input, const Dims& sizes, bool drop_remainder);
// Cuts each batch into that many.
DatasetRef SplitBatches(const DatasetRef& input, int64_t parts);
// Its elements are an int64 key, and a dataset of `size_of(key)` elements that have it.
DatasetRef WindowsByKey(const DatasetRef& input, const ElementFn& key_of, const ElementFn& size_of);
// Reduces the elements of each key from `start(key)`, and finishes the states in the keys' order.
DatasetRef ReduceByKey(const DatasetRef& input, const ElementFn& key_of, const ElementFn& start,
                       const ElementFn& reduce, const Mapping& finish);

// caching.cc

// The elements of a whole pass, once one has ended.
class ElementCache final : public HandleTarget {
 public:
  DatasetRef Get() const;
  void SetIfEmpty(const DatasetRef& elements);
  Ref<const HandleData> Describe() const override { return nullptr; }

 private:
  mutable std::mutex mutex_;
  DatasetRef elements_;
};
DatasetRef CacheInMemory(const DatasetRef& input, const Ref<ElementCache>& cache);
// The file is a checkpoint, as TensorFlow's is. It appears whole, when a pass ends.
DatasetRef CacheInFile(const DatasetRef& input, const std::string& prefix);

}  // namespace capstan::data

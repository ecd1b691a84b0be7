#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "autodiff/callback.h"

// The datasets of capstan/dataset.h. One is a recipe that never changes, and each pass builds a
// pipeline of the tf.data engine from it. The order and the random numbers of a pass follow from
// its Start alone, so a run can be resumed with no iterator in its checkpoint.

namespace capstan::data {
class Pipeline;
}

namespace capstan::nn {

struct Recipe;
class HostFailures;

// Cheap to copy. Each method checks its arguments at once, and reads no element.
class Dataset {
 public:
  // Counts that are not numbers.
  static constexpr int64_t kEndless = -1;
  static constexpr int64_t kUnknown = -2;

  explicit Dataset(Recipe recipe);

  // The rows of tensors that have equally many.
  static Dataset OfRows(TensorSpan tensors);
  // Each pass calls `open`. See Capstan_DatasetFromCallback.
  static Dataset OfCallback(const Ref<const Callback>& open);
  static Dataset Zip(const std::vector<Dataset>& inputs);

  // With no `threads`, the thread that asks for an element calls the function. -1 is the cores.
  // For `start_thread`, see Capstan_RunJob.
  Dataset Map(const Ref<const Callback>& function, int threads = 0,
              const Ref<const Callback>& start_thread = nullptr) const;
  Dataset Filter(const Ref<const Callback>& predicate) const;
  // A `buffer` of 0 is ours to choose. Only a dataset that must be read in order has one.
  Dataset Shuffle(std::optional<uint64_t> seed = {}, int64_t buffer = 0) const;
  Dataset Batch(int64_t size, bool drop_remainder = false) const;
  // Both lists are empty, or have an item for each component. A length of -1 is the longest.
  Dataset PaddedBatch(int64_t size, bool drop_remainder, const std::vector<double>& paddings,
                      const Dims& lengths) const;
  Dataset Cache() const;
  // 0 elements is ours to choose.
  Dataset Prefetch(int64_t elements = 0, const Ref<const Callback>& start_thread = nullptr) const;
  Dataset Take(int64_t count) const;
  Dataset Skip(int64_t count) const;
  Dataset Repeat(int64_t times = kEndless) const;
  Dataset Shard(int64_t shards, int64_t index) const;
  // The training part, and then the validation part, which is that share of the elements.
  std::pair<Dataset, Dataset> Split(double fraction, uint64_t seed = 0) const;

  int64_t count() const;
  // That of the last Batch or PaddedBatch on the way, or 0.
  int64_t batch_size() const;
  // Whether a Shard is on the way, so that ranks need not share it out again.
  bool is_sharded() const;
  // If so, only its user may decide to prefetch it, which moves that code to another thread.
  bool runs_host_code() const;

  const Recipe& recipe() const { return *recipe_; }

 private:
  std::shared_ptr<const Recipe> recipe_;
};

// One pass over a dataset. Destroying it stops its threads and waits for them.
class Pass {
 public:
  struct Start {
    // For the shuffles that have none, and for what the host's functions draw. Ranks that share a
    // pass must agree on it.
    uint64_t seed = 0;
    int64_t epoch = 0;
    // Of every `shards` elements it gives number `shard`, and leaves out the `first` of those.
    // What is left out is not loaded, decoded or mapped, unless a filter or a buffer needs it.
    int64_t first = 0;
    int64_t shards = 1;
    int64_t shard = 0;
  };

  // It leaves the process's random stream alone.
  Pass(const Dataset& dataset, const Start& start);
  // The next pass of a hand-written loop. Its seed comes from the process's random stream.
  explicit Pass(const Dataset& dataset);
  ~Pass();

  // False at the end. Of the frame, it heeds only the cancellation, after which it can go on. Any
  // other error ends the pass, and a host's exception is thrown again on this thread.
  bool Next(const Frame& frame, Tensors& element);

 private:
  Pass(const Dataset& dataset, const Start& start, bool counts_passes);

  const std::shared_ptr<HostFailures> failures_;
  std::unique_ptr<data::Pipeline> pipeline_;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace capstan::nn

#pragma once

// What the files of this folder share.
//
// A pass asks a dataset for some of its elements, by number. Shuffles, splits and the like only
// change the numbers on their way to the source, so an element is loaded when its place is settled,
// and one that nobody wants is never loaded.

#include <atomic>
#include <functional>
#include <string>

#include "nn/datasets/dataset.h"
#include "ops/data/engine/datasets.h"

namespace capstan::nn {

struct Pick {
  int64_t index = 0;
  uint64_t round = 0;  // Tells the repetitions of one element apart.
};

// The elements that are wanted, in order.
struct Picks {
  static Picks All();
  static Picks Of(std::vector<Pick> listed);

  int64_t count;  // Or kEndless.
  std::function<Pick(int64_t)> at;
  // If so the numbers only grow, and may pass the end. Only an indexed dataset gets others.
  bool rises;
};

// The identity of one use of random numbers.
struct Dice {
  std::optional<uint64_t> seed;
  mutable std::atomic<int64_t> passes = 0;  // Of hand-written loops.
};
using DiceRef = std::shared_ptr<const Dice>;

// What the stages of a pass are opened with.
struct Opening {
  // With no epoch, each Dice that has a seed counts its passes.
  static Opening For(const Dataset& dataset, uint64_t seed, std::optional<int64_t> epoch,
                     std::shared_ptr<HostFailures> failures);

  uint64_t KeyOf(const DiceRef& dice) const;

  uint64_t seed;
  std::vector<DiceRef> order;
  std::vector<uint64_t> keys;  // Of those.
  std::shared_ptr<HostFailures> failures;
  uint64_t round = 0;  // As a Pick's, for a dataset that is read in order.
};

// The rows of a batch, stacked. It may change the picks.
using Gather = std::function<Tensors(std::span<Pick>)>;

// What a dataset takes over from its inputs.
struct Heritage {
  void Add(const Heritage& other);

  std::vector<DiceRef> dice;
  bool is_shuffled = false;
  bool lacks_seed = false;  // Whether one of those shuffles does.
  bool repeats = false;
  bool is_sharded = false;
  bool runs_host_code = false;
  int depth = 0;
  int64_t batch_size = 0;
  Ref<const Callback> start_thread;
  std::shared_ptr<const std::vector<std::string>> class_names;
};

struct Recipe {
  // With the heritage and count of `input`, and indexed if that is.
  static Recipe After(const Dataset& input);

  std::function<data::DatasetRef(const Opening&, const Picks&)> open;
  int64_t count = Dataset::kUnknown;
  int64_t most = count;     // If it is not negative, `open` gets no pick from there on.
  bool is_indexed = false;  // Whether it can be read in any order. Then the count is known.
  Heritage heritage;

  // A faster way to batch it, if there is one.
  std::function<Gather(const Opening&)> gather;
  // For a source of several files: the same, with the files in the order that a key gives.
  std::function<data::DatasetRef(uint64_t key)> open_shuffled;
  bool is_cached = false;
  std::optional<Dataset> round;  // If it is that dataset, repeated for ever.

  // If it is a shuffle, or treats each element by itself, other steps can move to before it. These
  // are then its input, and the same step on another input.
  std::optional<Dataset> input;
  std::function<Dataset(const Dataset&)> again;
  bool is_shuffle = false;
  bool decodes = false;  // Whether each element becomes one, which is dearer to hold.
};

// Limits the picks to those that it has.
data::DatasetRef OpenPicks(const Dataset& dataset, const Opening& opening, Picks picks);

// Fails unless they are values that an element can hold.
void RequireComponents(TensorSpan tensors, const char* name);

// An indexed dataset whose rows `read` gives, stacked.
Dataset OfTable(int64_t count, const std::function<Tensors(std::span<const int64_t>)>& read);
// `dataset` without the shuffles on its way, unless one cannot be moved. Applying `shuffles` in
// order puts them back.
using Steps = std::vector<std::function<Dataset(const Dataset&)>>;
std::optional<Dataset> Unshuffled(const Dataset& dataset, Steps& shuffles);
Dataset Applied(const Steps& steps, Dataset dataset);
// `bind` gives the function for a pass, which also gets each element's pick.
using PickedFn = std::function<Tensors(const data::Pull&, const Pick&, TensorSpan)>;
Recipe Mapped(const Dataset& input, int threads,
              const std::function<PickedFn(const Opening&)>& bind);

// Pieces of a pass. They all hold data::AnyElements.

template <typename OpenFn>
data::DatasetRef Opened(OpenFn open) {
  return data::NewDataset(data::AnyElements(), data::kUnknownCount, std::move(open));
}
// Calls `load` on each pick, with threads as Dataset::Map has them.
data::DatasetRef Loaded(const Picks& picks, const std::function<Tensors(const Pick&)>& load,
                        int threads = 0);
// Reads past the elements that rising picks leave out.
data::DatasetRef Picked(const data::DatasetRef& all, const Picks& picks);
// The parts that `next` gives, one after another, until it gives null. Each pass has a copy of it.
data::DatasetRef InParts(const std::function<data::DatasetRef()>& next);
// Reads all of `input` first, into an ElementStore.
data::DatasetRef ShuffledWhole(const data::DatasetRef& input, uint64_t key);
// It gives its first error for ever, so that no stage that works ahead takes it to have ended.
data::DatasetRef Unforgiving(const data::DatasetRef& input);

// A number that seems unrelated to both.
uint64_t Mixed(uint64_t a, uint64_t b);
// Where `index` goes in the permutation of [0, count) that the key gives.
int64_t Permuted(int64_t index, int64_t count, uint64_t key);
// The same, but quicker for each of many indices.
std::function<int64_t(int64_t)> PermutationOf(int64_t count, uint64_t key);
// a * b + c of numbers that are not negative, or INT64_MAX if that is less.
int64_t Saturated(int64_t a, int64_t b, int64_t c);

}  // namespace capstan::nn

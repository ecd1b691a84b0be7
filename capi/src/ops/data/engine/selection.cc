// Transformations that choose and order elements, and change none.

#include <algorithm>
#include <deque>
#include <optional>
#include <unordered_set>

#include "core/background.h"
#include "core/log.h"
#include "core/tstring.h"
#include "ops/data/engine/datasets.h"

namespace capstan::data {
namespace {

std::vector<Iterator> OpenAll(const std::vector<DatasetRef>& datasets) {
  return {datasets.begin(), datasets.end()};
}

std::string ContentsOf(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return {tensor.data<char>(), tensor.bytes()};
  std::string contents;
  for (const TString& text : tensor.elements<TString>()) {
    contents += fmt::format("{}:{}", text.view().size(), text.view());
  }
  return contents;
}

// A bad element takes its partners with it, so that the inputs stay in step.
class ZipStage final : public Stage {
 public:
  explicit ZipStage(const std::vector<DatasetRef>& inputs) : inputs_(OpenAll(inputs)) {}

  bool Next(const Pull& pull, Element& out) override {
    for (; next_ < inputs_.size(); ++next_) {
      try {
        if (!inputs_[next_].Next(pull, out) && !error_) return false;
        joined_.append(out);
      } catch (const Error& error) {
        if (IsInterruption(error)) throw;
        if (!error_) error_ = error;
      }
    }
    next_ = 0;
    out = std::exchange(joined_, {});
    if (error_) throw Error(*std::exchange(error_, std::nullopt));
    return true;
  }

 private:
  std::vector<Iterator> inputs_;
  size_t next_ = 0;
  Element joined_;
  std::optional<Error> error_;
};

// Users build these in loops. One stage walks the whole tree, so that an element's way stays short.
struct Concatenation final : Dataset::Opener {
  Concatenation(DatasetRef head, DatasetRef tail) : first(std::move(head)), rest(std::move(tail)) {}

  // Opens the first part that is no concatenation. `later` is a stack of those that follow it.
  static Iterator OpenFirst(DatasetRef dataset, std::vector<DatasetRef>& later) {
    while (const auto* both = dynamic_cast<const Concatenation*>(&dataset->opener())) {
      later.push_back(both->rest);
      dataset = both->first;
    }
    return Iterator(dataset);
  }

  Ref<Stage> Open() const override {
    std::vector<DatasetRef> parts = {rest};
    Iterator opened = OpenFirst(first, parts);
    return NewStage(
        [it = std::move(opened), later = std::move(parts)](const Pull& pull, Element& out) mutable {
          while (!it.Next(pull, out)) {
            if (later.empty()) return false;
            DatasetRef next = std::move(later.back());
            later.pop_back();
            it = OpenFirst(std::move(next), later);
          }
          return true;
        });
  }

  const DatasetRef first;
  const DatasetRef rest;
};

}  // namespace

DatasetRef Take(const DatasetRef& input, int64_t count) {
  if (count < 0) return input;
  const int64_t n = input->cardinality();
  return NewDataset(input->spec(), n == kInfinite ? count : std::min(n, count), [=] {
    return NewStage([it = count > 0 ? Iterator(input) : Iterator(), left = count](
                        const Pull& pull, Element& out) mutable {
      if (!it.Next(pull, out)) return false;
      if (--left == 0) it = Iterator();
      return true;
    });
  });
}

DatasetRef Skip(const DatasetRef& input, int64_t count) {
  const int64_t n = input->cardinality();
  const int64_t rest = n < 0 ? n : count < 0 ? 0 : std::max<int64_t>(n - count, 0);
  return NewDataset(input->spec(), rest, [=] {
    return NewStage([it = count >= 0 ? Iterator(input) : Iterator(), left = count](
                        const Pull& pull, Element& out) mutable {
      while (left > 0 && it.Next(pull, out)) --left;
      return it.Next(pull, out);
    });
  });
}

DatasetRef Repeat(const DatasetRef& input, int64_t count) {
  const int64_t n = input->cardinality();
  int64_t total = n;
  if (count == 0 || n == 0) {
    total = 0;
  } else if (count < 0) {
    total = kInfinite;
  } else if (n > 0) {
    total = n <= INT64_MAX / count ? n * count : kUnknownCount;
  }
  return NewDataset(input->spec(), total, [=] {
    return NewStage([=, it = count != 0 ? Iterator(input) : Iterator(), left = count,
                     is_fresh = true](const Pull& pull, Element& out) mutable {
      while (left != 0) {
        if (it.Next(pull, out)) {
          is_fresh = false;
          return true;
        }
        if (left < 0 && std::exchange(is_fresh, true)) return false;
        if (left > 0) --left;
        // TensorFlow opens one pass too many, except of a shuffle itself. Later orders show it.
        if (left != 0 || !input->is_shuffle) it = Iterator(input);
      }
      return false;
    });
  });
}

DatasetRef Shard(const DatasetRef& input, int64_t shards, int64_t index, bool require_non_empty) {
  Check(shards > 0, "num_shards must be positive, got {}", shards);
  Check(index >= 0 && index < shards, "index must be from 0 to {}, got {}", shards - 1, index);
  const int64_t n = input->cardinality();
  return NewDataset(input->spec(), n < 0 ? n : n / shards + (index < n % shards ? 1 : 0), [=] {
    return NewStage(
        [=, it = Iterator(input), seen = int64_t{0}](const Pull& pull, Element& out) mutable {
          while (it.Next(pull, out)) {
            if (seen++ % shards == index) return true;
          }
          if (!require_non_empty || seen >= shards) return false;
          Fail(Code::kInvalidArgument, "{} elements are too few to give each of {} shards one",
               std::exchange(seen, shards), shards);
        });
  });
}

DatasetRef Unique(const DatasetRef& input) {
  const DType dtype = input->spec()[0].dtype;
  Check(input->spec().size() == 1 && (kIndex.Contains(dtype) || dtype == DType::kString),
        "the elements must have one component, of int32, int64 or string");
  return NewDataset(input->spec(), kUnknownCount, [=] {
    return NewStage([it = Iterator(input), seen = std::unordered_set<std::string>()](
                        const Pull& pull, Element& out) mutable {
      while (it.Next(pull, out)) {
        if (seen.insert(ContentsOf(out[0])).second) return true;
      }
      return false;
    });
  });
}

DatasetRef Shuffle(const DatasetRef& input, int64_t buffer_size, const Ref<SeedGenerator>& seeds,
                   int64_t most_bytes) {
  Check(buffer_size > 0 || buffer_size == kUnknownCount,
        "buffer_size must be positive, or -2 for the whole dataset, got {}", buffer_size);
  Check(buffer_size > 0 || input->cardinality() != kInfinite,
        "an infinite dataset cannot be shuffled whole");
  const int64_t capacity = buffer_size > 0 ? buffer_size : INT64_MAX;
  Ref<Dataset> shuffled = NewDataset(input->spec(), input->cardinality(), [=] {
    const RandomWords first = seeds->NextPass();
    return NewStage([capacity, room = most_bytes, words = first, it = Iterator(input),
                     buffer = std::deque<Element>()](const Pull& pull, Element& out) mutable {
      while (std::ssize(buffer) < capacity && room > 0 && it.Next(pull, out)) {
        room -= BytesIn(out);
        buffer.push_back(std::move(out));
      }
      if (buffer.empty()) return false;
      std::swap(buffer.front(), buffer[words.Next() % buffer.size()]);
      out = std::move(buffer.front());
      buffer.pop_front();
      room += BytesIn(out);
      return true;
    });
  });
  shuffled->is_shuffle = true;
  return shuffled;
}

DatasetRef Zip(const std::vector<DatasetRef>& inputs) {
  ElementSpec spec;
  int64_t shortest = kInfinite;
  for (const DatasetRef& input : inputs) {
    spec.insert(spec.end(), input->spec().begin(), input->spec().end());
    const int64_t n = input->cardinality();
    if (n != kInfinite) shortest = shortest == kInfinite ? n : std::min(shortest, n);
  }
  return NewDataset(spec, shortest, [=] { return New<ZipStage>(inputs); });
}

DatasetRef Concatenate(const DatasetRef& first, const DatasetRef& second) {
  RequireFit(first->spec(), second->spec(), false);
  ElementSpec spec = first->spec();
  for (size_t i = 0; i < spec.size(); ++i) spec[i] = Join(spec[i], second->spec()[i]);
  const int64_t a = first->cardinality();
  const int64_t b = second->cardinality();
  int64_t total = a >= 0 && b >= 0 && a <= INT64_MAX - b ? a + b : kUnknownCount;
  if (a == kInfinite || b == kInfinite) total = kInfinite;
  return New<Dataset>(spec, total, New<Concatenation>(first, second));
}

DatasetRef Choose(const DatasetRef& selector, const std::vector<DatasetRef>& inputs,
                  bool stop_on_empty) {
  Check(!inputs.empty(), "there are no datasets to choose from");
  RequireFit({{DType::kInt64, Shape()}}, selector->spec(), true);
  ElementSpec spec = inputs[0]->spec();
  int64_t cardinality = kUnknownCount;
  for (const DatasetRef& input : inputs) {
    RequireFit(spec, input->spec(), false);
    for (size_t i = 0; i < spec.size(); ++i) spec[i] = Join(spec[i], input->spec()[i]);
    if (input->cardinality() == kInfinite) cardinality = kInfinite;
  }
  return NewDataset(spec, cardinality, [=] {
    Iterator opened(selector);
    return NewStage([stop_on_empty, choices = std::move(opened), its = OpenAll(inputs),
                     left = inputs.size()](const Pull& pull, Element& out) mutable {
      for (Element choice; left > 0 && choices.Next(pull, choice);) {
        const int64_t i = choice[0].ToInt();
        Check(i >= 0 && i < std::ssize(its), "dataset {} was chosen, of {}", i, its.size());
        if (!its[i]) continue;
        if (choices.Using(choice, [&] { return its[i].Next(pull, out); })) return true;
        left = stop_on_empty ? 0 : left - 1;
      }
      return false;
    });
  });
}

DatasetRef IgnoreErrors(const DatasetRef& input, bool log) {
  return NewDataset(input->spec(), kUnknownCount, [=] {
    return NewStage([log, it = Iterator(input)](const Pull& pull, Element& out) mutable {
      while (true) {
        try {
          return it.Next(pull, out);
        } catch (const Error& error) {
          if (IsInterruption(error)) throw;
          if (!log) continue;
          CallOnHostThread([message = fmt::format("an element was skipped: {}", error.what())] {
            Log(LogLevel::kWarning, message);
          });
        }
      }
    });
  });
}

DatasetRef AssertCardinality(const DatasetRef& input, int64_t cardinality) {
  Check(cardinality >= kInfinite, "cardinality must be at least -1, got {}", cardinality);
  return NewDataset(input->spec(), cardinality, [=] {
    return NewStage(
        [=, it = Iterator(input), seen = int64_t{0}](const Pull& pull, Element& out) mutable {
          if (!it) return false;
          const bool found = it.Next(pull, out);
          if (found ? ++seen <= cardinality || cardinality == kInfinite : seen == cardinality) {
            return found;
          }
          Fail(Code::kFailedPrecondition, "the dataset was said to have {} elements, but has {} {}",
               cardinality < 0 ? "infinitely many" : std::to_string(cardinality),
               found ? "at least" : "only", seen);
        });
  });
}

}  // namespace capstan::data

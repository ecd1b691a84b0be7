// Transformations that run a function on each element, or work ahead.

#include <algorithm>

#include "cpu/threads/parallel.h"
#include "ops/data/engine/datasets.h"
#include "ops/data/engine/lookahead.h"

namespace capstan::data {
namespace {

constexpr int64_t kAutomaticPrefetch = 16;
// A user may ask for more calls than there are cores, since they may wait for a disk.
constexpr int kMostCallsOnFewCores = 16;
constexpr int kMostInterleavedThreads = 128;

void RequireCalls(int64_t parallel_calls) {
  Check(parallel_calls >= kAutotune, "num_parallel_calls must be positive or AUTOTUNE, got {}",
        parallel_calls);
}

// Twice as many elements as threads, so that one slow element does not leave the others idle.
Lookahead LimitsOfCalls(int64_t parallel_calls) {
  const int cores = cpu::ThreadCount();
  const auto threads = static_cast<int>(
      parallel_calls == kAutotune
          ? cores
          : std::min<int64_t>(parallel_calls, std::max(cores, kMostCallsOnFewCores)));
  return {threads, int64_t{2} * threads, Lookahead::AutomaticBytes()};
}

Lookahead LimitsOfBuffer(int64_t size, int64_t automatic) {
  if (size == kAutotune) return {1, automatic, Lookahead::AutomaticBytes()};
  return {size > 0 ? 1 : 0, size};
}

bool Holds(const ElementFn& predicate, Iterator& it, const Pull& pull, const Element& element) {
  return OnlyScalar(it.Apply(predicate, pull, element), DType::kBool, "the predicate").ToInt() != 0;
}

// One of the datasets that are interleaved, begun.
struct Strand final : HandleTarget {
  using ThreadToken = std::shared_ptr<const int>;

  Ref<const HandleData> Describe() const override { return nullptr; }

  Iterator iterator;
  ThreadToken token;  // Held while it has a thread, to count those.
};

// Maps an input's element to its strand.
ElementFn StrandMaker(const ElementFn& function, const Interleaving& how) {
  Lookahead limits =
      LimitsOfBuffer(how.buffered_elements, 2 * std::min<int64_t>(how.block_length, INT32_MAX) + 1);
  if (how.buffered_elements == kAutotune) {
    limits.bytes /= std::min<int64_t>(how.cycle_length, kMostInterleavedThreads);
  }
  const auto token = how.parallel_calls != 0 ? std::make_shared<const int>() : nullptr;
  return [=](const Pull& pull, TensorSpan element) {
    const DatasetRef dataset =
        Dataset::Of(OnlyScalar(function(pull, element), DType::kVariant, "the function"));
    const auto strand = New<Strand>();
    if (token && token.use_count() <= kMostInterleavedThreads) {
      strand->token = token;
      strand->iterator = Iterator(dataset, WorkAhead(dataset, nullptr, limits));
      strand->iterator.Begin(pull);
    } else {
      strand->iterator = Iterator(dataset);
    }
    return Tensors{Tensor::OfHandle(DType::kVariant, strand)};
  };
}

class InterleaveStage final : public Stage {
 public:
  InterleaveStage(Iterator strands, const Interleaving& how)
      : strands_(std::move(strands)), how_(how) {}

  bool Next(const Pull& pull, Element& out) override {
    while (strands_ || open_ > 0) {
      if (turn_ == cycle_.size()) cycle_.emplace_back();
      Ref<Strand>& strand = cycle_[turn_];
      if (!strand && strands_.Next(pull, out)) {
        strand = out[0].As<Strand>();
        ++open_;
      }
      if (strand && strand->iterator.Next(pull, out)) {
        if (++taken_ == how_.block_length) PassTurn();
        return true;
      }
      if (strand) --open_;
      strand = nullptr;
      PassTurn();
    }
    return false;
  }

 private:
  // The cycle grows only as far as there are strands for it.
  void PassTurn() {
    taken_ = 0;
    turn_ = (turn_ + 1) % (strands_ ? static_cast<size_t>(how_.cycle_length) : cycle_.size());
  }

  Iterator strands_;
  const Interleaving how_;
  std::vector<Ref<Strand>> cycle_;
  size_t turn_ = 0;
  int64_t taken_ = 0;
  int64_t open_ = 0;
};

// TensorFlow's choice, since the order of the elements depends on it.
int64_t AutomaticCycle(int64_t parallel_calls) {
  const int64_t cores = cpu::ThreadCount();
  if (parallel_calls == kAutotune) return CeilDivide(cores, 3);
  return parallel_calls > 0 ? std::min(parallel_calls, cores) : cores;
}

}  // namespace

DatasetRef Map(const DatasetRef& input, const Mapping& mapping, int64_t parallel_calls) {
  RequireCalls(parallel_calls);
  const ElementFn& function = mapping.function;
  return NewDataset(mapping.spec, mapping.may_end ? kUnknownCount : input->cardinality(), [=] {
    if (parallel_calls != 0) return WorkAhead(input, function, LimitsOfCalls(parallel_calls));
    return NewStage([function, it = Iterator(input)](const Pull& pull, Element& out) mutable {
      if (it.Next(pull, out)) out = it.Apply(function, pull, out);
      return !out.empty();
    });
  });
}

DatasetRef Prefetch(const DatasetRef& input, int64_t buffer_size) {
  Check(buffer_size >= kAutotune, "buffer_size must be at least 0 or AUTOTUNE, got {}",
        buffer_size);
  if (buffer_size == 0) return input;
  return NewDataset(input->spec(), input->cardinality(), [=] {
    return WorkAhead(input, nullptr, LimitsOfBuffer(buffer_size, kAutomaticPrefetch));
  });
}

DatasetRef Filter(const DatasetRef& input, const ElementFn& predicate) {
  return NewDataset(input->spec(), kUnknownCount, [=] {
    return NewStage([predicate, it = Iterator(input)](const Pull& pull, Element& out) mutable {
      while (it.Next(pull, out)) {
        if (Holds(predicate, it, pull, out)) return true;
      }
      return false;
    });
  });
}

DatasetRef TakeWhile(const DatasetRef& input, const ElementFn& predicate) {
  return NewDataset(input->spec(), kUnknownCount, [=] {
    return NewStage([predicate, it = Iterator(input)](const Pull& pull, Element& out) mutable {
      return it.Next(pull, out) && Holds(predicate, it, pull, out);
    });
  });
}

DatasetRef Scan(const DatasetRef& input, const Tensors& initial_state, const Mapping& mapping) {
  return NewDataset(mapping.spec, mapping.may_end ? kUnknownCount : input->cardinality(), [=] {
    return NewStage([function = mapping.function, state = initial_state, it = Iterator(input)](
                        const Pull& pull, Element& out) mutable {
      if (!it.Next(pull, out)) return false;
      Tensors arguments = state;
      arguments.append(out);
      const Tensors results = it.Using(out, [&] { return function(pull, arguments); });
      if (results.empty()) return false;
      Check(results.size() > state.size(), "the function gave {} results for a state of {}",
            results.size(), state.size());
      std::copy_n(results.begin(), state.size(), state.begin());
      out = Element(results.begin() + state.size(), results.end());
      return true;
    });
  });
}

DatasetRef Interleave(const DatasetRef& input, const Mapping& mapping, Interleaving how) {
  RequireCalls(how.parallel_calls);
  if (how.cycle_length == kAutotune) how.cycle_length = AutomaticCycle(how.parallel_calls);
  Check(how.cycle_length > 0, "cycle_length must be positive, got {}", how.cycle_length);
  Check(how.block_length > 0, "block_length must be positive, got {}", how.block_length);
  Check(how.buffered_elements > 0 || how.buffered_elements == kAutotune,
        "buffer_output_elements must be positive or AUTOTUNE, got {}", how.buffered_elements);
  Check(how.opened_ahead >= kAutotune,
        "prefetch_input_elements must be at least 0 or AUTOTUNE, got {}", how.opened_ahead);
  // A cycle's first strands come through this buffer too, so that they start together.
  const int64_t ahead = std::min<int64_t>(
      how.opened_ahead > 0 ? how.opened_ahead : LimitsOfCalls(how.parallel_calls).threads,
      kMostInterleavedThreads);
  const bool is_endless = how.parallel_calls != 0 && input->cardinality() == kInfinite;
  return NewDataset(mapping.spec, is_endless ? kInfinite : kUnknownCount, [=] {
    const DatasetRef strands =
        Map(input, {StrandMaker(mapping.function, how), {{DType::kVariant, Shape()}}});
    return New<InterleaveStage>(Iterator(Prefetch(strands, ahead)), how);
  });
}

}  // namespace capstan::data

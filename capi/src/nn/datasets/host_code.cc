#include "nn/datasets/host_code.h"

#include <algorithm>
#include <map>

#include "core/allocator.h"
#include "formats/files/path.h"
#include "nn/datasets/recipe.h"
#include "ops/random/streams.h"

namespace capstan::nn {
namespace {

struct Attachment final : HandleTarget {
  explicit Attachment(Ref<const Callback> attached) : callback(std::move(attached)) {}
  Ref<const HandleData> Describe() const override { return nullptr; }

  const Ref<const Callback> callback;
};

std::vector<Ref<const Callback>> AttachedTo(const Invocation& invocation) {
  std::vector<Ref<const Callback>> callbacks;
  for (const Tensor& saved : invocation.saved) {
    if (const auto* attachment = saved.As<Attachment>()) callbacks.push_back(attachment->callback);
  }
  return callbacks;
}

// Calls the host on behalf of the elements of one pass.
class HostCaller {
 public:
  HostCaller(const Opening& opening, const DiceRef& dice, const char* role)
      : failures_(opening.failures), key_(opening.KeyOf(dice)), role_(role) {}

  // What the callback draws follows from the pick, whichever thread runs it and when.
  Invocation Call(const Callback& callback, const data::Pull& pull, const Pick& pick,
                  TensorSpan inputs) const {
    Invocation invocation{pull.frame, Tensors(inputs.begin(), inputs.end())};
    try {
      const OwnRandomStream stream(cpu::ScrambleSeeds(Mixed(key_, pick.round), pick.index));
      callback.Invoke(invocation);
      RequireComponents(invocation.results, "its results");
    } catch (Error& error) {
      error.Prefix(fmt::format("{}, at element {}", role_, std::max<int64_t>(pick.index, 0)));
      if (const auto attached = AttachedTo(invocation); !attached.empty()) {
        failures_->Add(error, attached.back());
        // Even if it tells of a cancellation, the code that it left cannot go on.
        throw Error(Code::kUnknown, error.what());
      }
      throw;
    }
    return invocation;
  }

 private:
  std::shared_ptr<HostFailures> failures_;
  uint64_t key_;
  const char* role_;
};

struct HostSource {
  Ref<const Callback> open;
  std::atomic<bool> has_given_any = false;
};

class HostSourceStage final : public data::Stage {
 public:
  HostSourceStage(std::shared_ptr<HostSource> source, HostCaller caller)
      : source_(std::move(source)), caller_(std::move(caller)) {}
  ~HostSourceStage() override {
    // Nobody is left to hear of an error.
    if (callbacks_.size() > 1) Attempt([&] { callbacks_[1]->Call(EmptyFrame(), {}, "closing"); });
  }

  bool Next(const data::Pull& pull, Tensors& out) override {
    if (callbacks_.empty()) {
      was_read_before_ = source_->has_given_any;
      callbacks_ = AttachedTo(caller_.Call(*source_->open, pull, {-1}, {}));
      Check(!callbacks_.empty(), "a dataset's callback must attach one that gives the elements");
    }
    out = caller_.Call(*callbacks_[0], pull, {given_}, {}).results;
    if (out.empty() && given_ == 0 && was_read_before_) {
      Fail(
          Code::kFailedPrecondition,
          "the dataset's source had elements in an earlier pass and has none now, so it seems that "
          "it can be read only once. Give a function that opens it anew, or cache the dataset");
    }
    if (out.empty()) return false;
    source_->has_given_any = true;
    ++given_;
    return true;
  }

 private:
  const std::shared_ptr<HostSource> source_;
  const HostCaller caller_;
  std::vector<Ref<const Callback>> callbacks_;  // That which gives, and perhaps one that closes.
  bool was_read_before_ = false;
  int64_t given_ = 0;
};

Dataset MappedByHost(const Dataset& input, const Ref<const Callback>& function, int threads,
                     const Heritage& added) {
  Recipe recipe = Mapped(input, threads, [=](const Opening& opening) -> PickedFn {
    return [function, caller = HostCaller(opening, added.dice[0], "the dataset's map")](
               const data::Pull& pull, const Pick& pick, TensorSpan element) {
      Tensors results = caller.Call(*function, pull, pick, element).results;
      Check(!results.empty(), "the dataset's map gave no tensors for element {}", pick.index);
      return results;
    };
  });
  recipe.heritage.Add(added);
  recipe.again = [=](const Dataset& other) {
    return MappedByHost(other, function, threads, added);
  };
  return Dataset(std::move(recipe));
}

Dataset FilteredByHost(const Dataset& input, const Ref<const Callback>& predicate,
                       const Heritage& added) {
  Recipe recipe = Recipe::After(input);
  recipe.heritage.Add(added);
  recipe.is_indexed = false;
  if (recipe.count >= 0) recipe.count = Dataset::kUnknown;
  recipe.open = [=](const Opening& opening, const Picks& picks) {
    const auto holds =
        [predicate, caller = HostCaller(opening, added.dice[0], "the dataset's filter"),
         seen = std::make_shared<int64_t>()](const data::Pull& pull, TensorSpan element) {
          Tensors verdict = caller.Call(*predicate, pull, {*seen}, element).results;
          ++*seen;
          return verdict;
        };
    return Picked(data::Filter(OpenPicks(input, opening, Picks::All()), holds), picks);
  };
  recipe.input = input;
  recipe.again = [=](const Dataset& other) { return FilteredByHost(other, predicate, added); };
  return Dataset(std::move(recipe));
}

Heritage OfHostCode(const Ref<const Callback>& start_thread = nullptr) {
  return {.dice = {std::make_shared<Dice>()}, .runs_host_code = true, .start_thread = start_thread};
}

// The work that waits for a thread of the host's, by ticket.
class JobBoard {
 public:
  static JobBoard& Get() {
    static auto* const board = new JobBoard;  // The host's threads may outlive static objects.
    return *board;
  }

  void Post(int64_t ticket, std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    jobs_.emplace(ticket, std::move(job));
  }

  // Null if it has been taken.
  std::function<void()> Take(int64_t ticket) {
    const std::lock_guard lock(mutex_);
    const auto entry = jobs_.extract(ticket);
    return entry ? std::move(entry.mapped()) : nullptr;
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, std::function<void()>> jobs_;
};

}  // namespace

void AttachCallback(Invocation& invocation, Ref<const Callback> callback) {
  invocation.saved.push_back(
      Tensor::OfHandle(DType::kVariant, New<Attachment>(std::move(callback))));
}

void HostFailures::Add(const Error& error, Ref<const Callback> rethrow) {
  const std::lock_guard lock(mutex_);
  failures_.emplace_back(error.what(), std::move(rethrow));
}

void HostFailures::RethrowCauseOf(const Error& error) {
  std::unique_lock lock(mutex_);
  const auto failures = std::exchange(failures_, {});
  lock.unlock();
  for (const auto& [message, rethrow] : failures) {
    if (std::string_view(error.what()).ends_with(message))
      rethrow->Call(EmptyFrame(), {}, "rethrowing");
  }
}

data::ThreadStarter StarterOf(const Ref<const Callback>& start_thread) {
  if (!start_thread) return nullptr;
  return [=](void* (*run)(void*), void* argument) {
    const auto ticket = static_cast<int64_t>(NewId());
    if (!Attempt([&] { JobBoard::Get().Post(ticket, [=] { run(argument); }); })) return false;
    return Attempt([&] {
             start_thread->Call(EmptyFrame(), Tensors{Tensor::Of(ticket)}, "starting a thread");
           }) ||
           !JobBoard::Get().Take(ticket);
  };
}

void RunJob(int64_t ticket) {
  if (const std::function<void()> job = JobBoard::Get().Take(ticket)) job();
}

Dataset Dataset::OfCallback(const Ref<const Callback>& open) {
  const auto source = std::make_shared<HostSource>();
  source->open = open;
  Recipe recipe{.heritage = OfHostCode()};
  recipe.open = [source, dice = recipe.heritage.dice[0]](const Opening& opening,
                                                         const Picks& picks) {
    const HostCaller caller(opening, dice, "the dataset's source");
    return Picked(Unforgiving(Opened([=] { return New<HostSourceStage>(source, caller); })), picks);
  };
  return Dataset(std::move(recipe));
}

Dataset Dataset::Map(const Ref<const Callback>& function, int threads,
                     const Ref<const Callback>& start_thread) const {
  Check(threads >= -1, "the number of threads must be 0 or more, or -1 for the cores, got {}",
        threads);
  return MappedByHost(*this, function, threads, OfHostCode(threads != 0 ? start_thread : nullptr));
}

Dataset Dataset::Filter(const Ref<const Callback>& predicate) const {
  return FilteredByHost(*this, predicate, OfHostCode());
}

}  // namespace capstan::nn

#include <algorithm>

#include "nn/datasets/host_code.h"
#include "nn/datasets/recipe.h"

namespace capstan::nn {
namespace {

// A pass that needs no seed leaves the process's stream where it is.
uint64_t SeedOfLoop(const Dataset& dataset) {
  const auto lacks_seed = [](const DiceRef& dice) { return !dice->seed; };
  if (std::ranges::none_of(dataset.recipe().heritage.dice, lacks_seed)) return 0;
  return data::StreamOfSeeds(0, 0).key;
}

}  // namespace

Pass::Pass(const Dataset& dataset, const Start& start) : Pass(dataset, start, false) {}

Pass::Pass(const Dataset& dataset) : Pass(dataset, {.seed = SeedOfLoop(dataset)}, true) {}

Pass::Pass(const Dataset& dataset, const Start& start, bool counts_passes)
    : failures_(std::make_shared<HostFailures>()) {
  Check(start.first >= 0 && start.shard >= 0 && start.shard < start.shards,
        "a pass cannot start at element {} of shard {} of {}", start.first, start.shard,
        start.shards);
  const auto at = [=](int64_t i) {
    return Pick{Saturated(Saturated(i, 1, start.first), start.shards, start.shard)};
  };
  const Opening opening = Opening::For(
      dataset, start.seed, counts_passes ? std::nullopt : std::optional(start.epoch), failures_);
  pipeline_ = std::make_unique<data::Pipeline>(
      OpenPicks(dataset, opening, {Dataset::kEndless, at, true}), &Context::Default(),
      StarterOf(dataset.recipe().heritage.start_thread));
}

Pass::~Pass() = default;

bool Pass::Next(const Frame& frame, Tensors& element) {
  if (has_failed_)
    Fail(Code::kFailedPrecondition, "this pass over the dataset has ended in an error");
  const auto end = [&] {
    has_failed_ = true;
    pipeline_->Close();
  };
  try {
    return pipeline_->Next(frame, element);
  } catch (const Error& error) {
    if (!data::IsInterruption(error)) end();
    failures_->RethrowCauseOf(error);
    throw;
  } catch (const std::bad_alloc&) {
    end();
    throw;
  }
}

}  // namespace capstan::nn

#include "core/weight_epoch.h"

#include <atomic>

namespace capstan {
namespace {

alignas(64) std::atomic<uint64_t> weight_epoch = 1;

}  // namespace

uint64_t WeightEpoch() { return weight_epoch.load(std::memory_order_acquire); }

void AdvanceWeightEpoch() { weight_epoch.fetch_add(1, std::memory_order_acq_rel); }

}  // namespace capstan

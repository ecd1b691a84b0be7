// CAPSTAN_DISABLE_AVX512=1 keeps the loops to AVX2, to measure what other machines get.

#include <hwy/targets.h>

#include "platform/process.h"

namespace capstan::cpu {
namespace {

// Before any loop runs, since what is packed for one instruction set does not suit another.
[[maybe_unused]] const bool kIsAvx512Disabled = []() noexcept {
  const bool is_disabled = EnvironmentVariable("CAPSTAN_DISABLE_AVX512") == "1";
  // Better targets have lower bits. DisableTargets would not last: any later call of
  // SupportedTargets chooses again from all that the processor has.
  if (is_disabled) hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(HWY_AVX2 - 1));
  return is_disabled;
}();

}  // namespace
}  // namespace capstan::cpu

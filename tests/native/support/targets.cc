#include "support/targets.h"

#include <hwy/targets.h>

#include <utility>

#include "cpu/elementwise/loop_table.h"
#include "cpu/threads/parallel.h"
#include "support/catch.h"

namespace capstan::testing {
namespace {

class TargetScope {
 public:
  explicit TargetScope(int64_t target) { Use(target); }
  TargetScope(const TargetScope&) = delete;
  TargetScope& operator=(const TargetScope&) = delete;
  ~TargetScope() { Use(0); }

 private:
  static void Use(int64_t targets) {
    hwy::SetSupportedTargetsForTest(targets);
    cpu::ReloadLoops();
  }
};

}  // namespace

void ForEachVectorTarget(const std::function<void()>& test) {
#ifdef HWY_COMPILE_ONLY_STATIC
  return test();
#endif
  const int64_t supported = hwy::SupportedTargets();
  cpu::LoopFn previous = nullptr;
  // Those that cpu/simd/simd.h has the library compiled for.
  for (const int64_t target : {HWY_BASELINE_SCALAR, HWY_NEON, HWY_AVX2, HWY_AVX3}) {
    if (target != HWY_BASELINE_SCALAR && (supported & target) == 0) continue;
    INFO("target " << hwy::TargetName(target));
    const TargetScope scope(target);
    const cpu::LoopFn loop = (*cpu::FindLoops("Exp"))[DType::kFloat32].run;
    REQUIRE(loop != std::exchange(previous, loop));
    test();
  }
}

void ForEachTarget(const std::function<void()>& body) {
  int threads = 3;
  ForEachVectorTarget([&] {
    INFO(threads << " threads");
    const UsingThreads using_threads(threads);
    body();
    threads = threads % 3 + 1;
  });
}

UsingThreads::UsingThreads(int count) : previous_(cpu::ThreadCount()) {
  cpu::SetThreadCount(count);
}

UsingThreads::~UsingThreads() { cpu::SetThreadCount(previous_); }

}  // namespace capstan::testing

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>

#include "core/dtype.h"

// The contiguous loops behind the elementwise ops, by op name and dtype.

namespace capstan::cpu {

inline constexpr int kMaxLoopInputs = 3;

// Computes `count` elements, at least one, on this thread. If bit k of `repeated` is set, input k
// is a single element that stands for all of them. `out` may be one of the inputs.
using LoopFn = void (*)(const void* const* in, uint32_t repeated, void* out, int64_t count);

// Rough cycles for a block of this many elements.
inline constexpr int64_t kLoopBlock = 64;
enum class LoopCost : uint16_t {
  kMemoryBound = 16,
  kVectorMath = 48,
  kScalar = 128,
  kLibraryCall = 2048,
  kSeries = 16384,
};

struct Loop {
  LoopFn run = nullptr;
  LoopCost cost = LoopCost::kMemoryBound;
  // If set, `run` is the loop of the dtype's WideTypeOf, and narrow operands need converting.
  bool widened = false;
};

// An op's loops, by the dtype of its last input. Those that it lacks have no `run`.
class Loops {
 public:
  const Loop& operator[](DType dtype) const { return loops_[static_cast<int>(dtype)]; }
  // Also serves the narrow dtypes that widen to `dtype` and have no loop of their own.
  void Set(DType dtype, LoopCost cost, LoopFn run);

 private:
  std::array<Loop, static_cast<int>(DType::kUInt64) + 1> loops_;
};

using LoopTable = std::map<std::string_view, Loops>;

// Null if the op is not elementwise. The address holds for the life of the process. An attr that
// a loop needs, such as LeakyRelu's alpha, is one more input after the op's own.
const Loops* FindLoops(std::string_view op);

// A loop of one input for Convert, or null where it has only its own.
LoopFn FindConversionLoop(DType from, DType to);

// Takes the loops of Highway's current target. For tests, while no op is running.
void ReloadLoops();

// The parts of the table, each in the file of its name.
void AddArithmeticLoops(LoopTable& table);
void AddComparisonLoops(LoopTable& table);
void AddMathLoops(LoopTable& table);
void AddPowerLoops(LoopTable& table);
void AddScalarLoops(LoopTable& table);
void AddSpecialLoops(LoopTable& table);
void AddTrigonometricLoops(LoopTable& table);

}  // namespace capstan::cpu

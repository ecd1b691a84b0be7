#pragma once

#include <type_traits>
#include <utility>

#include "cpu/elementwise/loop_table.h"

// Makes a LoopFn of a function of single elements.

namespace capstan::cpu {

template <typename T, typename Function, size_t... kInput>
void ScalarMap(const void* const* in, uint32_t repeated, void* out, int64_t count) {
  const T* const data[] = {static_cast<const T*>(in[kInput])...};
  // Masking the index keeps GCC from making a copy of the loop for each case.
  const int64_t masks[] = {static_cast<int64_t>(repeated >> kInput & 1) - 1 ...};
  using Result = std::remove_cvref_t<decltype(Function()(*data[kInput]...))>;
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Result*>(out)[i] = Function()(data[kInput][i & masks[kInput]]...);
  }
}

// Gives an op a loop for each of Types, from a generic lambda of kArity elements. The lambda's
// return type is that of the output.
template <size_t kArity, typename... Types, typename Function>
void SetScalar(Loops& loops, Function /*function*/, LoopCost cost = LoopCost::kScalar) {
  [&]<size_t... kInput>(std::index_sequence<kInput...>) {
    (loops.Set(kDTypeOf<Types>, cost, ScalarMap<Types, Function, kInput...>), ...);
  }(std::make_index_sequence<kArity>());
}

}  // namespace capstan::cpu

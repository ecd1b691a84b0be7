#pragma once

#include <optional>
#include <vector>

#include "compiler/loops/counted_loop.h"

namespace capstan::loops {

// What goes into a gate, however its sums and cuts are arranged: the same columns of each of
// several values that are as wide as all the gates together, and values that are for it alone.
struct GateSum {
  // Nothing if `value` is not of this form.
  static std::optional<GateSum> Of(const CountedLoop& loop, int value, int64_t gates);

  bool HasKernelOf(const GateSum& other) const {
    return kernel == other.kernel && transposes_kernel == other.transposes_kernel;
  }

  int64_t units = 0;
  int64_t place = -1;  // Among the gates, if anything tells it.
  // Both kinds are fixed or stepped.
  std::vector<int> addends;  // In order.
  std::vector<int> own_addends;
  // The one other addend, if there is any, is the product of a carried value and a fixed one.
  int factor = -1;
  int kernel = -1;
  bool transposes_kernel = false;
};

}  // namespace capstan::loops

#include "cpu/gemm/integer/code_operands.h"

#include <algorithm>

namespace capstan::cpu {
namespace {

template <typename T>
PerColumn<T> ByColumn(const Tensor& values) {
  return {values.data<T>(), values.size() == 1};
}

}  // namespace

bool CodeOperands::SumsFit(int64_t depth) const {
  if (depth < 1 || depth > kDeepestCodeProduct) return false;
  const int64_t room = INT32_MAX - depth * kLargestCodeProduct;
  return std::ranges::all_of(inputs_[kOffsets].elements<int32_t>(),
                             [&](int32_t offset) { return -room <= offset && offset <= room; });
}

HeldCodes CodeOperands::FirstFactor(bool is_signed) const {
  return {inputs_[kCodes].data<float>(), is_signed, *inputs_[kCodeZero].data<float>()};
}

CodeMatrix CodeOperands::SecondFactor(int64_t depth, int64_t columns, bool is_transposed,
                                      int64_t places) const {
  const Tensor& weights = inputs_[kWeights];
  return {.codes = weights.raw(),
          .depth = depth,
          .columns = columns,
          .is_signed = weights.dtype() == DType::kInt8,
          .zeros = ByColumn<float>(inputs_[kWeightZeros]),
          .is_transposed = is_transposed,
          .places = places,
          .derived = weights.derived()};
}

CodeResult CodeOperands::Result(void* data) const {
  return {data, false, ByColumn<int32_t>(inputs_[kOffsets]), ByColumn<float>(inputs_[kUnits])};
}

}  // namespace capstan::cpu

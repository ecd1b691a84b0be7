#include "nn/random.h"

#include <algorithm>

#include "nn/catalog/bounds.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

Tensor Dimensions(const Dims& dims) {
  Check(std::ranges::all_of(dims, [](int64_t dim) { return dim >= 0; }),
        "shape {} has a negative dimension", dims);
  return Ints(dims, DType::kInt64);
}

Tensor Stretched(const Tensor& x, double scale, double shift) {
  const Tensor scaled = scale == 1 ? x : x * scale;
  return shift == 0 ? scaled : scaled + shift;
}

}  // namespace

Tensor RandomUniform(DType dtype, const Dims& dims, double low, double high) {
  Check(low <= high && std::isfinite(high - low),
        "the bounds must be finite and in order, got {} and {}", low, high);
  return Stretched(Call<"RandomUniform">({Dimensions(dims)}, {{"dtype", dtype}}), high - low, low);
}

Tensor RandomNormal(DType dtype, const Dims& dims, double mean, double stddev, bool truncated) {
  RequireNotNegative("stddev", stddev);
  const OpDef& op = truncated ? OpDefOf<"TruncatedNormal">() : OpDefOf<"RandomStandardNormal">();
  return Stretched(CallFirst(op, Tensors{Dimensions(dims)}, {{"dtype", dtype}}), stddev, mean);
}

Tensor RandomIntegers(DType dtype, const Dims& dims, int64_t low, int64_t high) {
  Check(kIndex.Contains(dtype), "random integers are int32 or int64, not {}", dtype);
  return Call<"RandomUniformInt">({Dimensions(dims), Int(low, dtype), Int(high, dtype)});
}

Tensor RandomPermutation(int count) {
  RequireNotNegative("count", count);
  return Call<"RandomShuffle">({Call<"Range">({Int(0), Int(count), Int(1)})});
}

}  // namespace capstan::nn

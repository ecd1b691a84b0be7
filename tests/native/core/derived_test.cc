#include "core/derived.h"

#include "core/allocator.h"
#include "core/tensor.h"
#include "support/catch.h"

namespace capstan::testing {
namespace {

constexpr int64_t kWeightSize = 1 << 14;

struct CopyOfPart final : Object {
  explicit CopyOfPart(const Tensor& part) : copy(part.Clone()) {}
  Tensor copy;
};

// Asks for a copy of some elements, and says whether it had to be made.
bool CopiesAnew(const Tensor& weight, int64_t first, int64_t count) {
  const Tensor part = weight.View(weight.dtype(), {count}, first);
  bool is_made = false;
  part.derived()->Get({part.raw(), "copy", {count}}, [&]() -> Ref<const Object> {
    is_made = true;
    return New<CopyOfPart>(part);
  });
  return is_made;
}

Tensor WeightOfBytes() {
  Tensor weight = Tensor::Zeros(DType::kUInt8, {kWeightSize});
  weight.MarkAsWeight();
  return weight;
}

}  // namespace

TEST_CASE("a window that slides over a weight does not leave a copy at every place") {
  const Tensor weight = WeightOfBytes();
  const int64_t before = GetMemoryStats().live_bytes;
  for (int64_t first = 0; first < 100; ++first) {
    CHECK(CopiesAnew(weight, first, kWeightSize / 2));
    CHECK_FALSE(CopiesAnew(weight, first, kWeightSize / 2));
    CHECK(GetMemoryStats().live_bytes - before < 5 * kWeightSize);
  }
}

TEST_CASE("what is derived from each of a weight's many parts is kept") {
  const Tensor weight = WeightOfBytes();
  for (const bool is_first_round : {true, false}) {
    for (const int64_t count : {kWeightSize, kWeightSize / 2, kWeightSize / 64}) {
      for (int64_t first = 0; first < kWeightSize; first += count) {
        CHECK(CopiesAnew(weight, first, count) == is_first_round);
      }
    }
  }
}

}  // namespace capstan::testing

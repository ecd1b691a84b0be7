#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/finite.cc"
#include "cpu/reduce/finite.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>

#include "cpu/simd/simd.h"
#include "cpu/threads/parallel.h"

// Without its sign, a float's bits order as its magnitude does, with NaN above infinity.

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

template <typename Bits>
int64_t Largest(const void* data, int64_t begin, int64_t end) {
  const Bits* const bits = static_cast<const Bits*>(data);
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  const hn::ScalableTag<Bits> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto mask = hn::Set(d, kMagnitude);
  auto most = hn::Zero(d);
  int64_t i = begin;
  for (; i + 4 * lanes <= end; i += 4 * lanes) {
    const auto part = [&](int n)
                          HWY_ATTR { return hn::And(hn::LoadU(d, bits + i + n * lanes), mask); };
    most = hn::Max(most, hn::Max(hn::Max(part(0), part(1)), hn::Max(part(2), part(3))));
  }
  Bits largest = hn::GetLane(hn::MaxOfLanes(d, most));
  for (; i < end; ++i) largest = std::max(largest, static_cast<Bits>(bits[i] & kMagnitude));
  return largest;
}

int64_t LargestBits(const void* data, size_t width, int64_t begin, int64_t end) {
  if (width == 2) return Largest<int16_t>(data, begin, end);
  return width == 4 ? Largest<int32_t>(data, begin, end) : Largest<int64_t>(data, begin, end);
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(LargestBits);

bool AllFinite(const Tensor& x, bool squares) {
  const size_t width = SizeOf(x.dtype()) / (kComplex.Contains(x.dtype()) ? 2 : 1);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  int64_t limit = x.dtype() == DType::kFloat16 ? 0x7c00 : 0x7f80;
  if (width == 4) limit = std::bit_cast<int32_t>(static_cast<float>(squares ? 0x1p64 : kInfinity));
  if (width == 8) limit = std::bit_cast<int64_t>(squares ? 0x1p512 : kInfinity);

  constexpr int64_t kBlock = 1024;
  constexpr int64_t kBlockCycles = 128;
  const auto count = static_cast<int64_t>(x.bytes() / width);
  std::atomic<bool> finite = true;
  ParallelFor(CeilDivide(count, kBlock), kBlockCycles, [&](int64_t first, int64_t last) {
    const int64_t end = std::min(last * kBlock, count);
    if (HWY_DYNAMIC_DISPATCH(LargestBits)(x.raw(), width, first * kBlock, end) >= limit) {
      finite = false;
    }
  });
  return finite;
}

}  // namespace capstan::cpu
#endif

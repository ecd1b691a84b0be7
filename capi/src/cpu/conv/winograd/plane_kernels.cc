#include "cpu/conv/winograd/plane_kernels.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/winograd/plane_kernels.cc"
#include "cpu/simd/simd.h"
// These need Highway set up.
#include "cpu/conv/winograd/simd_maps.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

using winograd::kBlockChannels;
using winograd::PlaneKernels;
using winograd::PlaneProducts;
using winograd::Planes;
using winograd::Squares;

// With kOnlyRow, the compiler drops the work for the other rows of the square.
template <Map kMap, int kSide, typename T, int kOnlyRow = -1>
HWY_FLATTEN void MapToPlanes(const Squares<T>& squares, Planes<T> to, int64_t pitch,
                             int64_t block_stride) {
  const hn::ScalableTag<T> d;
  const Squares<T> from = squares;
  // No store can change this copy, so a short one stays in registers.
  const T* places[LengthBefore(kMap, kSide) * LengthBefore(kMap, kSide)];
  std::copy_n(from.places, std::size(places), places);
  for (int64_t square = 0; square < from.count; ++square) {
    for (int64_t channel = 0; channel < from.channels; channel += kLanes<T>) {
      const int64_t at = square * from.stride + channel;
      T* next = to.first + square * pitch + channel / kBlockChannels * block_stride +
                channel % kBlockChannels;
      MapSquare<kMap, kSide>([&](int i) HWY_ATTR { return hn::LoadU(d, places[i] + at); },
                             [&](int i, VectorOf<T> v) HWY_ATTR {
                               if (kOnlyRow >= 0 && i / (kSide + 2) != kOnlyRow) return;
                               hn::StoreU(v, d, next);
                               next += to.stride;
                             });
    }
  }
}

template <Map kMap, int kSide, typename T>
HWY_FLATTEN bool MapFromPlanes(Planes<T> from, int64_t pitch, const Squares<T>& squares,
                               bool adds) {
  constexpr int kPlaces = LengthAfter(kMap, kSide) * LengthAfter(kMap, kSide);
  const hn::ScalableTag<T> d;
  const Squares<T> to = squares;
  // A partial vector goes by way of these.
  T spare[kPlaces][kLanes<T>];
  T* spare_places[kPlaces];
  for (int i = 0; i < kPlaces; ++i) spare_places[i] = spare[i];
  auto total = hn::Zero(d);
  for (int64_t square = 0; square < to.count; ++square) {
    for (int64_t channel = 0; channel < to.channels; channel += kLanes<T>) {
      const T* const first = from.first + square * pitch + channel;
      const bool is_whole = channel + kLanes<T> <= to.channels;
      T* const* const places = is_whole ? to.places : spare_places;
      const int64_t at = is_whole ? square * to.stride + channel : 0;
      const bool adds_here = kMap == Map::kToFilter && adds && is_whole;
      auto sum = hn::Zero(d);
      MapSquare<kMap, kSide>([&](int i) HWY_ATTR { return hn::LoadU(d, first + i * from.stride); },
                             [&](int i, VectorOf<T> v) HWY_ATTR {
                               if (adds_here) v = v + hn::LoadU(d, places[i] + at);
                               hn::StoreU(v, d, places[i] + at);
                               sum = i == 0 ? v : sum + v;
                             });
      total = total + sum;
      if (HWY_LIKELY(is_whole)) continue;
#pragma GCC unroll 1
      for (int i = 0; i < kPlaces; ++i) {
        const RowPart<T, false> part = {square * to.stride + channel,
                                        static_cast<size_t>(to.channels - channel)};
        const auto v = hn::LoadU(d, spare[i]);
        part.Store(adds ? v + part.Load(to.places[i]) : v, to.places[i]);
      }
    }
  }
  return hn::AllTrue(d, hn::IsFinite(total));
}

// Two vectors for each row, a row of b and an element of a must all fit in registers.
template <typename T>
constexpr int kTallestSums =
    (HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64) && std::is_same_v<T, float> ? 12 : 6;

// The rows of a are tiles, or else the channels of a block.
template <typename T, int kRows, int kVectors, bool kRowsAreTiles>
HWY_NOINLINE void SumRows(const PlaneProducts<T>& p, const T* a, const T* b, T* to) {
  constexpr int64_t kRowStride = kRowsAreTiles ? kBlockChannels : 1;
  constexpr int64_t kWidth = kVectors * kLanes<T>;
  const hn::ScalableTag<T> d;
  VectorOf<T> sums[kRows * kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(d);
  const T* const end = b + p.depth * kWidth;
  do {
    const T* const stop =
        kRowsAreTiles ? b + std::min<int64_t>(end - b, kBlockChannels * kWidth) : end;
    const T* column = a;
    a += p.block_stride;
    if constexpr (kRowsAreTiles) {
#pragma GCC unroll 12
      for (int i = 0; i < kRows; ++i) __builtin_prefetch(a + i * kRowStride);
    }
    do {
      VectorOf<T> b_row[kVectors];
#pragma GCC unroll 2
      for (int j = 0; j < kVectors; ++j) b_row[j] = hn::LoadU(d, b + j * kLanes<T>);
#pragma GCC unroll 12
      for (int i = 0; i < kRows; ++i) {
        const auto factor = hn::Set(d, column[i * kRowStride]);
#pragma GCC unroll 2
        for (int j = 0; j < kVectors; ++j) {
          sums[i * kVectors + j] = hn::MulAdd(factor, b_row[j], sums[i * kVectors + j]);
        }
      }
      column += kBlockChannels / kRowStride;
      b += kWidth;
    } while (b != stop);
  } while (b != end);
  if (p.adds) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = sums[i] + hn::LoadU(d, to + i * kLanes<T>);
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) hn::StoreU(sums[i], d, to + i * kLanes<T>);
}

template <typename T>
using RowSummer = void (*)(const PlaneProducts<T>&, const T*, const T*, T*);

// A summer, and how many times it runs in each plane.
template <typename T>
struct RowBands {
  RowSummer<T> sum;
  int64_t rows;
  int64_t count;
};

template <typename T>
void SumPlanes(const PlaneProducts<T>& p, int64_t planes, int64_t row_stride,
               const RowBands<T> (&kinds)[2]) {
  const int64_t calls = planes * (kinds[0].count + kinds[1].count);
  const int64_t share = (std::ssize(p.ahead) + calls - 1) / calls;
  auto line = p.ahead.begin();
  for (int64_t plane = 0; plane < planes; ++plane) {
    const T* a = p.a.first + plane * p.a.stride;
    const T* const b = p.b.first + plane * p.b.stride;
    T* sums = p.sums.first + plane * p.sums.stride;
    for (const RowBands<T>& bands : kinds) {
      for (int64_t i = 0; i < bands.count; ++i) {
        const auto stop = line + std::min<int64_t>(share, p.ahead.end() - line);
        for (; line != stop; ++line) __builtin_prefetch(*line, 0, 2);
        bands.sum(p, a, b, sums);
        a += bands.rows * row_stride;
        sums += bands.rows * p.width;
      }
    }
  }
}

template <typename T, int... kLower>
RowSummer<T> SummerOfTiles(int64_t rows, int64_t width,
                           std::integer_sequence<int, kLower...> /*heights*/) {
  static constexpr RowSummer<T> kSummers[2][sizeof...(kLower)] = {
      {SumRows<T, kLower + 1, 1, true>...}, {SumRows<T, kLower + 1, 2, true>...}};
  return kSummers[width / kLanes<T> - 1][rows - 1];
}

// The tiles go in bands of two heights, which differ by one.
template <typename T>
void SumChannels(const PlaneProducts<T>& p, int64_t planes) {
  const int64_t count = (p.rows + kTallestSums<T> - 1) / kTallestSums<T>;
  const auto bands = [&](int64_t rows, int64_t number) -> RowBands<T> {
    const std::make_integer_sequence<int, kTallestSums<T>> heights;
    return {number == 0 ? nullptr : SummerOfTiles<T>(rows, p.width, heights), rows, number};
  };
  const int64_t taller = p.rows % count;
  SumPlanes(p, planes, kBlockChannels,
            {bands(p.rows / count + 1, taller), bands(p.rows / count, count - taller)});
}

template <typename T, int kRows>
RowBands<T> BandsOfChannels(int64_t width, int64_t count) {
  return {width == kLanes<T> ? SumRows<T, kRows, 1, false> : SumRows<T, kRows, 2, false>, kRows,
          count};
}

template <typename T>
void SumTiles(const PlaneProducts<T>& p, int64_t planes) {
  if constexpr (kTallestSums<T> >= 8) {
    SumPlanes(p, planes, 1, {BandsOfChannels<T, 8>(p.width, 2), {}});
  } else {
    SumPlanes(p, planes, 1, {BandsOfChannels<T, 6>(p.width, 1), BandsOfChannels<T, 5>(p.width, 2)});
  }
}

template <typename T, int... kRows>
PlaneKernels<T> KernelsOfSquare() {
  constexpr int kSide = sizeof...(kRows) - 2;
  return {kSide,
          kLanes<T>,
          MapToPlanes<Map::kFromInput, kSide, T>,
          {MapToPlanes<Map::kFromFilter, kSide, T, kRows>...},
          MapToPlanes<Map::kFromOutput, kSide, T>,
          MapFromPlanes<Map::kToOutput, kSide, T>,
          MapFromPlanes<Map::kToFilter, kSide, T>,
          SumChannels<T>,
          SumTiles<T>};
}

void FloatPlanes(int64_t side, PlaneKernels<float>& kernels) {
  kernels =
      side == 4 ? KernelsOfSquare<float, 0, 1, 2, 3, 4, 5>() : KernelsOfSquare<float, 0, 1, 2, 3>();
}

void DoublePlanes(PlaneKernels<double>& kernels) {
  kernels = KernelsOfSquare<double, 0, 1, 2, 3>();
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(FloatPlanes);
HWY_EXPORT(DoublePlanes);

void winograd::GetPlaneKernels(int64_t side, PlaneKernels<float>& kernels) {
  HWY_DYNAMIC_DISPATCH(FloatPlanes)(side, kernels);
}

void winograd::GetPlaneKernels(int64_t /*side*/, PlaneKernels<double>& kernels) {
  HWY_DYNAMIC_DISPATCH(DoublePlanes)(kernels);
}

}  // namespace capstan::cpu
#endif

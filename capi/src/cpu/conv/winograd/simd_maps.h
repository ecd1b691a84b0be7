// The maps to and from Winograd's planes. Include it after cpu/simd/simd.h.

#if defined(CAPSTAN_CPU_WINOGRAD_MAPS_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_CPU_WINOGRAD_MAPS_H_
#undef CAPSTAN_CPU_WINOGRAD_MAPS_H_
#else
#define CAPSTAN_CPU_WINOGRAD_MAPS_H_
#endif

#include "cpu/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

// The two that serve the filter's gradient are the transposes of their opposites.
enum class Map : uint8_t { kFromInput, kFromFilter, kFromOutput, kToOutput, kToFilter };

constexpr int LengthBefore(Map map, int side) {
  return map == Map::kFromFilter ? 3 : map == Map::kFromOutput ? side : side + 2;
}
constexpr int LengthAfter(Map map, int side) {
  return map == Map::kToFilter ? 3 : map == Map::kToOutput ? side : side + 2;
}

template <typename V>
HWY_INLINE V Times(double factor, V x) {
  return hn::Mul(hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(factor)), x);
}

// x + factor * y and x - factor * y
template <typename V>
HWY_INLINE V Plus(V x, double factor, V y) {
  return hn::MulAdd(hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(factor)), y, x);
}
template <typename V>
HWY_INLINE V Minus(V x, double factor, V y) {
  return hn::NegMulAdd(hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(factor)), y, x);
}

// For two outputs, polynomials are taken at 0, 1, -1 and infinity. Whole numbers stay exact.
template <Map kMap, typename V>
HWY_INLINE void MapLineOfTwo(const V* x, V* y) {
  if constexpr (kMap == Map::kFromInput) {
    y[0] = x[0] - x[2];
    y[1] = x[1] + x[2];
    y[2] = x[2] - x[1];
    y[3] = x[3] - x[1];
  } else if constexpr (kMap == Map::kFromFilter) {
    y[0] = x[0];
    y[1] = x[0] + x[2] + x[1];
    y[2] = x[0] + x[2] - x[1];
    y[3] = x[2];
  } else if constexpr (kMap == Map::kFromOutput) {
    y[0] = x[0];
    y[1] = Times(0.5, x[0] + x[1]);
    y[2] = Times(0.5, x[0] - x[1]);
    y[3] = x[1];
  } else if constexpr (kMap == Map::kToOutput) {
    y[0] = Plus(x[0], 0.5, x[1] + x[2]);
    y[1] = Plus(x[3], 0.5, x[1] - x[2]);
  } else {
    y[0] = x[1] + x[2] + x[0];
    y[1] = x[1] - x[2];
    y[2] = x[1] + x[2] + x[3];
  }
}

// For four, they are taken at 0, a, -a, b, -b and infinity. Points that are nearly each other's
// reciprocals lose fewer digits than 1 and 2 do. Interpolation's divisors go with the outputs,
// which leaves the filter's map cheap enough to repeat on every call.
template <Map kMap, typename V>
HWY_INLINE void MapLineOfFour(const V* x, V* y) {
  constexpr double kA = 0.625;
  constexpr double kB = 1.5;
  constexpr double kAA = kA * kA;
  constexpr double kBB = kB * kB;
  constexpr double kAtZero = 1 / (kAA * kBB);
  constexpr double kAtA = 1 / (2 * kAA * (kAA - kBB));
  constexpr double kAtB = 1 / (2 * kBB * (kBB - kAA));
  if constexpr (kMap == Map::kFromInput) {
    const V even_a = Minus(x[4], kBB, x[2]);
    const V odd_a = Minus(x[3], kBB, x[1]);
    const V even_b = Minus(x[4], kAA, x[2]);
    const V odd_b = Minus(x[3], kAA, x[1]);
    y[0] = Minus(even_a, kAA, Minus(x[2], kBB, x[0]));
    y[1] = Plus(even_a, kA, odd_a);
    y[2] = Minus(even_a, kA, odd_a);
    y[3] = Plus(even_b, kB, odd_b);
    y[4] = Minus(even_b, kB, odd_b);
    y[5] = Minus(Minus(x[5], kBB, x[3]), kAA, odd_a);
  } else if constexpr (kMap == Map::kFromFilter) {
    const V even_a = Plus(x[0], kAA, x[2]);
    const V even_b = Plus(x[0], kBB, x[2]);
    y[0] = x[0];
    y[1] = Plus(even_a, kA, x[1]);
    y[2] = Minus(even_a, kA, x[1]);
    y[3] = Plus(even_b, kB, x[1]);
    y[4] = Minus(even_b, kB, x[1]);
    y[5] = x[2];
  } else if constexpr (kMap == Map::kFromOutput) {
    const V even_a = Times(kAtA, Plus(x[0], kAA, x[2]));
    const V odd_a = Plus(x[1], kAA, x[3]);
    const V even_b = Times(kAtB, Plus(x[0], kBB, x[2]));
    const V odd_b = Plus(x[1], kBB, x[3]);
    y[0] = Times(kAtZero, x[0]);
    y[1] = Plus(even_a, kAtA * kA, odd_a);
    y[2] = Minus(even_a, kAtA * kA, odd_a);
    y[3] = Plus(even_b, kAtB * kB, odd_b);
    y[4] = Minus(even_b, kAtB * kB, odd_b);
    y[5] = x[3];
  } else if constexpr (kMap == Map::kToOutput) {
    const V even_a = x[1] + x[2];
    const V odd_a = x[1] - x[2];
    const V even_b = x[3] + x[4];
    const V odd_b = x[3] - x[4];
    y[0] = Plus(Plus(Times(kAtZero, x[0]), kAtA, even_a), kAtB, even_b);
    y[1] = Plus(Times(kAtA * kA, odd_a), kAtB * kB, odd_b);
    y[2] = Plus(Times(kAtA * kAA, even_a), kAtB * kBB, even_b);
    y[3] = Plus(Plus(x[5], kAtA * kAA * kA, odd_a), kAtB * kBB * kB, odd_b);
  } else {
    const V even_a = x[1] + x[2];
    const V even_b = x[3] + x[4];
    y[0] = x[0] + even_a + even_b;
    y[1] = Plus(Times(kA, x[1] - x[2]), kB, x[3] - x[4]);
    y[2] = Plus(Plus(x[5], kAA, even_a), kBB, even_b);
  }
}

// Maps along both axes. load(i) and store(i, vector) number the places row-major.
template <Map kMap, int kSide, typename Load, typename Store>
HWY_INLINE void MapSquare(const Load& load, const Store& store) {
  using V = decltype(load(0));
  constexpr int kBefore = LengthBefore(kMap, kSide);
  constexpr int kAfter = LengthAfter(kMap, kSide);
  const auto map_line = [](const V* x, V* y) HWY_ATTR {
    if constexpr (kSide == 2) {
      MapLineOfTwo<kMap>(x, y);
    } else {
      MapLineOfFour<kMap>(x, y);
    }
  };
  V columns[kBefore][kAfter];
  V line[kBefore];
#pragma GCC unroll 6
  for (int j = 0; j < kBefore; ++j) {
#pragma GCC unroll 6
    for (int i = 0; i < kBefore; ++i) line[i] = load(i * kBefore + j);
    map_line(line, columns[j]);
  }
#pragma GCC unroll 6
  for (int i = 0; i < kAfter; ++i) {
    V row[kAfter];
#pragma GCC unroll 6
    for (int j = 0; j < kBefore; ++j) line[j] = columns[j][i];
    map_line(line, row);
#pragma GCC unroll 6
    for (int j = 0; j < kAfter; ++j) store(i * kAfter + j, row[j]);
  }
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

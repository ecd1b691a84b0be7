// Sets Highway up for a source file of vector loops, and holds what differs between its versions.
// Highway compiles such a file once per instruction set, so there is no ordinary include guard:
//
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "cpu/this_file.cc"
//   #include "cpu/simd/simd.h"
//
//   HWY_BEFORE_NAMESPACE();
//   namespace capstan::cpu::HWY_NAMESPACE { void Body(...) { ... hn::Add(...) ... } }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace capstan::cpu {
//   HWY_EXPORT(Body);
//   void Entry(...) { HWY_DYNAMIC_DISPATCH(Body)(...); }
//   }
//   #endif

// Each target costs build time. On x86 this leaves AVX-512, AVX2 and plain C++, and on Arm, NEON
// and plain C++.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#endif

#include <hwy/foreach_target.h>  // IWYU pragma: export
#include <hwy/highway.h>         // IWYU pragma: export

#if defined(CAPSTAN_COMPUTE_SIMD_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_COMPUTE_SIMD_H_
#undef CAPSTAN_COMPUTE_SIMD_H_
#else
#define CAPSTAN_COMPUTE_SIMD_H_
#endif

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// For floating-point lanes. Use it in place of hn::Div, whose plain C++ form gives 0 for x / 0 in
// newer versions.
template <typename V>
HWY_INLINE V Quotient(V x, V y) {
#if HWY_TARGET == HWY_EMU128
  for (size_t i = 0; i < hn::MaxLanes(hn::DFromV<V>()); ++i) x.raw[i] /= y.raw[i];
  return x;
#else
  return hn::Div(x, y);
#endif
}

// The first `count` elements, from 1 to Lanes(d). The other lanes are zero.
template <typename D>
HWY_INLINE hn::Vec<D> LoadFirst(D d, const hn::TFromD<D>* from, size_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())] = {};
  for (size_t i = 0; i < hn::MaxLanes(D()); ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return hn::Load(d, lanes);
#else
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#endif
}

// Writes the first `count` lanes, from 1 to Lanes(d), and touches nothing beyond them.
template <typename D>
HWY_INLINE void StoreFirst(hn::Vec<D> v, D d, hn::TFromD<D>* to, size_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())];
  hn::Store(v, d, lanes);
  for (size_t i = 0; i < hn::MaxLanes(D()); ++i) {
    if (i < count) to[i] = lanes[i];
  }
#else
  hn::BlendedStore(v, hn::FirstN(d, count), d, to);
#endif
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

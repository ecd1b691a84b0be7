#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/signal/fourier_pass.cc"
#include "cpu/signal/fourier_pass.h"

#include <algorithm>

#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

template <typename T>
struct Phasors {
  HWY_INLINE Phasors Plus(const Phasors& b) const { return {hn::Add(re, b.re), hn::Add(im, b.im)}; }
  HWY_INLINE Phasors Minus(const Phasors& b) const {
    return {hn::Sub(re, b.re), hn::Sub(im, b.im)};
  }
  HWY_INLINE Phasors TimesI() const { return {hn::Neg(im), re}; }
  HWY_INLINE Phasors PlusScaled(const Phasors& b, T factor) const {
    const VectorOf<T> f = hn::Set(hn::ScalableTag<T>(), factor);
    return {hn::MulAdd(b.re, f, re), hn::MulAdd(b.im, f, im)};
  }
  HWY_INLINE Phasors Times(const T* root) const {
    const VectorOf<T> cosine = hn::Set(hn::ScalableTag<T>(), root[0]);
    const VectorOf<T> sine = hn::Set(hn::ScalableTag<T>(), root[1]);
    return {hn::NegMulAdd(im, sine, hn::Mul(re, cosine)),
            hn::MulAdd(re, sine, hn::Mul(im, cosine))};
  }

  VectorOf<T> re;
  VectorOf<T> im;
};

// The transform of kRadix points. Its roots lie `step` numbers apart.
template <typename T, int kRadix>
HWY_INLINE void Butterfly(const Phasors<T>* a, const T* roots, int64_t step, Phasors<T>* b) {
  if constexpr (kRadix == 2) {
    b[0] = a[0].Plus(a[1]);
    b[1] = a[0].Minus(a[1]);
  } else if constexpr (kRadix == 4) {
    const Phasors<T> even = a[0].Plus(a[2]);
    const Phasors<T> odd = a[1].Plus(a[3]);
    const Phasors<T> across = a[0].Minus(a[2]);
    const Phasors<T> turned = a[1].Minus(a[3]).TimesI();
    b[0] = even.Plus(odd);
    b[1] = across.Minus(turned);
    b[2] = even.Minus(odd);
    b[3] = across.Plus(turned);
  } else {
    // Points j and kRadix - j meet conjugate roots, and so do results k and kRadix - k.
    const VectorOf<T> zero = hn::Zero(hn::ScalableTag<T>());
    b[0] = a[0];
#pragma GCC unroll 3
    for (int k = 1; k <= kRadix / 2; ++k) {
      Phasors<T> cosines = a[0];
      Phasors<T> sines = {zero, zero};
#pragma GCC unroll 3
      for (int j = 1; j <= kRadix / 2; ++j) {
        const T* const root = roots + j * k % kRadix * step;
        cosines = cosines.PlusScaled(a[j].Plus(a[kRadix - j]), root[0]);
        sines = sines.PlusScaled(a[j].Minus(a[kRadix - j]), root[1]);
      }
      b[0] = b[0].Plus(a[k].Plus(a[kRadix - k]));
      b[k] = cosines.Plus(sines.TimesI());
      b[kRadix - k] = cosines.Minus(sines.TimesI());
    }
  }
}

// A run shorter than a vector spills into what is written next. The last vector of a longer one
// overlaps the one before it.
template <typename T, int kRadix>
void PassOfRadix(const FourierPass p) {
  const hn::ScalableTag<T> d;
  const auto* const roots = static_cast<const T*>(p.roots);
  const int64_t last = std::max<int64_t>(p.run - kLanes<T>, 0);
  for (int64_t i = 0; i < p.count; ++i) {
    for (int64_t start = 0; start < p.run; start += kLanes<T>) {
      const int64_t lane = std::min(start, last);
      Phasors<T> a[kRadix];
      Phasors<T> b[kRadix];
#pragma GCC unroll 7
      for (int j = 0; j < kRadix; ++j) {
        const int64_t at = (j * p.count + i) * p.run + lane;
        a[j] = {hn::LoadU(d, static_cast<const T*>(p.from[0]) + at),
                hn::LoadU(d, static_cast<const T*>(p.from[1]) + at)};
      }
      Butterfly<T, kRadix>(a, roots, 2 * p.count * p.root_step, b);
#pragma GCC unroll 7
      for (int k = 0; k < kRadix; ++k) {
        const Phasors<T> out = k == 0 ? b[0] : b[k].Times(roots + 2 * i * k * p.root_step);
        const int64_t at = (i * kRadix + k) * p.run + lane;
        hn::StoreU(out.re, d, static_cast<T*>(p.to[0]) + at);
        hn::StoreU(out.im, d, static_cast<T*>(p.to[1]) + at);
      }
    }
  }
}

template <typename T>
void PassOfType(const FourierPass& pass) {
  if (pass.radix == 4) return PassOfRadix<T, 4>(pass);
  if (pass.radix == 2) return PassOfRadix<T, 2>(pass);
  if (pass.radix == 3) return PassOfRadix<T, 3>(pass);
  if (pass.radix == 5) return PassOfRadix<T, 5>(pass);
  PassOfRadix<T, 7>(pass);
}

void StockhamPass(const FourierPass& pass) {
  (pass.precision == DType::kFloat32 ? PassOfType<float> : PassOfType<double>)(pass);
}

int64_t BytesOfVector() { return kLanes<uint8_t>; }

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(StockhamPass);
HWY_EXPORT(BytesOfVector);

void RunFourierPass(const FourierPass& pass) { HWY_DYNAMIC_DISPATCH(StockhamPass)(pass); }

int64_t FourierVectorBytes() { return HWY_DYNAMIC_DISPATCH(BytesOfVector)(); }

}  // namespace capstan::cpu
#endif

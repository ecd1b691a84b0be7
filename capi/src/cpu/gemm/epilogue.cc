#include "cpu/gemm/epilogue.h"

#include "cpu/fused/activation.h"
#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/epilogue.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
void FinishAs(const Epilogue& e, T* row, int64_t rows, int64_t columns, int64_t stride) {
  const hn::ScalableTag<T> d;
  const auto* const scale = static_cast<const T*>(e.scale);
  const auto* const bias = static_cast<const T*>(e.bias);
  const intptr_t residual_offset = e.residual_offset;
  const auto low = hn::Set(d, static_cast<T>(e.low));
  const auto high = hn::Set(d, static_cast<T>(e.high));
  for (; rows > 0; --rows, row += stride) {
    const T* const residual = row + residual_offset / intptr_t{sizeof(T)};
    ForEachPart<T>(columns, [=](auto part) HWY_ATTR {
      auto x = part.Load(row);
      if (scale != nullptr) {
        // Adding -0 changes nothing, and keeps the compiler from fusing in the residual instead.
        x = hn::MulAdd(x, part.Load(scale), bias != nullptr ? part.Load(bias) : hn::Set(d, -T{0}));
      } else if (bias != nullptr) {
        x = hn::Add(x, part.Load(bias));
      }
      if (residual_offset != 0) x = hn::Add(x, part.Load(residual));
      x = hn::IfThenElse(hn::Lt(x, low), low, x);
      part.Store(hn::IfThenElse(hn::Gt(x, high), high, x), row);
    });
  }
}

void Finish(const Epilogue& e, void* piece, int64_t rows, int64_t columns, int64_t stride) {
  if (e.dtype == DType::kFloat32) {
    FinishAs(e, static_cast<float*>(piece), rows, columns, stride);
  } else {
    FinishAs(e, static_cast<double*>(piece), rows, columns, stride);
  }
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(Finish);

void Epilogue::Run(void* piece, int64_t rows, int64_t columns, int64_t stride) const {
  const Epilogue none;
  if (scale != nullptr || bias != nullptr || residual_offset != 0 || low != none.low ||
      high != none.high) {
    HWY_DYNAMIC_DISPATCH(Finish)(*this, piece, rows, columns, stride);
  }
  if (activation != nullptr) activation->Apply(piece, rows, columns, stride);
}

void Epilogue::ApplyInParallel(void* whole, int64_t rows, int64_t columns) const {
  if (!*this) return;
  ParallelFor(rows, columns / 2 + 1, [&](int64_t begin, int64_t end) {
    Run(static_cast<char*>(whole) + begin * columns * SizeOf(dtype), end - begin, columns, columns);
  });
}

}  // namespace capstan::cpu
#endif

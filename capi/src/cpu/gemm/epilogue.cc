#include "cpu/gemm/epilogue.h"

#include "cpu/elementwise/loop_table.h"
#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/epilogue.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
void AddBiasAs(const T* bias, bool relu, T* row, int64_t rows, int64_t columns, int64_t stride) {
  const auto zero = hn::Zero(hn::ScalableTag<T>());
  for (; rows > 0; --rows, row += stride) {
    ForEachPart<T>(columns, [=](auto part) HWY_ATTR {
      const auto sum = hn::Add(part.Load(row), part.Load(bias));
      part.Store(relu ? hn::IfThenElse(hn::Lt(sum, zero), zero, sum) : sum, row);
    });
  }
}

void AddBias(const Epilogue& e, void* piece, int64_t rows, int64_t columns, int64_t stride) {
  const auto as = [&]<typename T>(T* first) HWY_ATTR {
    AddBiasAs(static_cast<const T*>(e.bias), e.relu, first, rows, columns, stride);
  };
  e.dtype == DType::kFloat32 ? as(static_cast<float*>(piece)) : as(static_cast<double*>(piece));
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(AddBias);

void Epilogue::Run(void* piece, int64_t rows, int64_t columns, int64_t stride) const {
  HWY_DYNAMIC_DISPATCH(AddBias)(*this, piece, rows, columns, stride);
  if (activation == nullptr) return;
  const bool is_one_run = columns == stride;
  for (int64_t i = 0; i < (is_one_run ? 1 : rows); ++i) {
    void* const row = static_cast<char*>(piece) + i * stride * SizeOf(dtype);
    activation->run(&row, 0, row, is_one_run ? rows * columns : columns);
  }
}

void Epilogue::ApplyInParallel(void* whole, int64_t rows, int64_t columns) const {
  if (!*this) return;
  ParallelFor(rows, columns / 2 + 1, [&](int64_t begin, int64_t end) {
    Run(static_cast<char*>(whole) + begin * columns * SizeOf(dtype), end - begin, columns, columns);
  });
}

}  // namespace capstan::cpu
#endif

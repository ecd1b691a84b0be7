#include "ops/linalg/product_kernel.h"

#include <algorithm>

#include "cpu/gemm/bfloat16/rounding.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

bool MayMultiplyBfloat16s(const KernelContext& c) {
  if (c.output_dtype(0) == DType::kFloat32) return c.frame().bfloat16_products;
  // The gradients of a convolution also take a shape.
  const auto is_bfloat16 = [](const Tensor& x) {
    return x.dtype() == DType::kBFloat16 || (kInteger.Contains(x.dtype()) && x.rank() == 1);
  };
  return c.output_dtype(0) == DType::kBFloat16 && std::ranges::all_of(c.inputs(), is_bfloat16);
}

}  // namespace

KernelFn AsProduct(KernelFn kernel) {
  return [kernel = std::move(kernel)](KernelContext& c) {
    const cpu::FactorRounding rounding(MayMultiplyBfloat16s(c));
    c.RunWidened(kernel);
  };
}

}  // namespace capstan

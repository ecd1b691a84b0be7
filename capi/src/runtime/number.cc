#include "runtime/number.h"

#include "cpu/elementwise/convert.h"

namespace capstan {
namespace {

template <typename T>
Tensor Exactly(T number, DType dtype) {
  Check(kPlain.Contains(dtype), "the number {} cannot become a tensor of {}", number, dtype);
  Tensor scalar = Tensor::Allocate(dtype, Shape());
  cpu::Convert(kDTypeOf<T>, &number, dtype, scalar.raw(), 1);
  if (kInexact.Contains(dtype)) return scalar;
  T held = 0;
  cpu::Convert(dtype, scalar.raw(), kDTypeOf<T>, &held, 1);
  Check(held == number && (number >= 0 || kSigned.Contains(dtype)),
        "{} cannot hold the number {}; cast the tensor to a dtype that can", dtype, number);
  return scalar;
}

}  // namespace

Tensor NumberAs(double number, DType dtype) { return Exactly(number, dtype); }
Tensor NumberAs(int64_t number, DType dtype) { return Exactly(number, dtype); }

}  // namespace capstan

#include "runtime/number.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <complex>

#include "core/dispatch.h"
#include "cpu/elementwise/convert.h"
#include "runtime/format.h"

namespace capstan {
namespace {

constexpr int64_t kNone = -1;

bool AlwaysHolds(DType to, DType from) {
  if (from == to || from == DType::kBool) return true;
  if (kComplex.Contains(from) && !kComplex.Contains(to)) return false;
  return RealPartOf(to) == DType::kFloat64 ||
         (RealPartOf(to) == DType::kFloat32 && RealPartOf(from) != DType::kFloat64);
}

bool IsLost(double before, double after, DType to) {
  return kInexact.Contains(to) ? std::isfinite(before) && !std::isfinite(after) : before != after;
}

bool IsLost(Complex128 before, Complex128 after, DType to) {
  return IsLost(before.real(), after.real(), to) ||
         (kComplex.Contains(to) ? IsLost(before.imag(), after.imag(), to) : before.imag() != 0);
}

// Doubles serve for 64-bit integers too: one that wraps around lands far from where it was.
template <typename Wide>
int64_t FirstLost(DType from, const void* in, DType to, const void* out, int64_t count) {
  constexpr int64_t kChunk = 128;
  std::array<Wide, kChunk> before;
  std::array<Wide, kChunk> after;
  for (int64_t start = 0; start < count; start += kChunk) {
    const int64_t size = std::min(kChunk, count - start);
    const auto widen = [&](DType dtype, const void* elements, Wide* wide) {
      cpu::Convert(dtype, static_cast<const char*>(elements) + start * SizeOf(dtype),
                   kDTypeOf<Wide>, wide, size);
    };
    widen(from, in, before.data());
    widen(to, out, after.data());
    for (int64_t i = 0; i < size; ++i) {
      if (IsLost(before[i], after[i], to)) return start + i;
    }
  }
  return kNone;
}

// Converts, and gives the position of the first element that `to` cannot hold, or kNone.
int64_t ConvertChecked(DType from, const void* in, DType to, void* out, int64_t count) {
  cpu::Convert(from, in, to, out, count);
  if (AlwaysHolds(to, from)) return kNone;
  return kComplex.Contains(from) ? FirstLost<Complex128>(from, in, to, out, count)
                                 : FirstLost<double>(from, in, to, out, count);
}

template <typename T>
Tensor TensorOf(const T* numbers, const Shape& shape, DType dtype) {
  Check(kPlain.Contains(dtype), "a number cannot become a tensor of {}", dtype);
  Tensor tensor = Tensor::Allocate(dtype, shape);
  const int64_t lost = ConvertChecked(kDTypeOf<T>, numbers, dtype, tensor.raw(), tensor.size());
  if (lost != kNone) {
    Fail(Code::kInvalidArgument,
         "{} cannot hold the number {}; cast the tensor to a dtype that can", dtype, numbers[lost]);
  }
  return tensor;
}

}  // namespace

// Most numbers meet float32 tensors, in ops so small that the general check would show.
Tensor NumberAs(double number, DType dtype) {
  const bool fits = dtype == DType::kFloat32 && std::abs(number) <= FLT_MAX;
  return fits ? Tensor::Of(static_cast<float>(number)) : TensorOf(&number, Shape(), dtype);
}

Tensor NumberAs(int64_t number, DType dtype) {
  return dtype == DType::kFloat32 ? Tensor::Of(static_cast<float>(number))
                                  : TensorOf(&number, Shape(), dtype);
}

Tensor FloatAs(double number, DType dtype) {
  Check(!kInteger.Contains(dtype) && dtype != DType::kBool,
        "the floating-point number {} cannot become {}; cast the tensor to a floating-point dtype, "
        "or write an integer",
        number, dtype);
  return NumberAs(number, dtype);
}

Tensor IntegersAs(std::span<const int64_t> numbers, DType dtype) {
  return TensorOf(numbers.data(), {static_cast<int64_t>(numbers.size())}, dtype);
}

void ReadAs(const Tensor& tensor, DType dtype, void* out) {
  if (dtype == tensor.dtype()) {
    CopyElements(dtype, tensor.raw(), out, tensor.size());
    return;
  }
  const int64_t lost = ConvertChecked(tensor.dtype(), tensor.raw(), dtype, out, tensor.size());
  if (lost == kNone) return;
  const std::string element =
      Format(tensor.View(tensor.dtype(), Shape(), lost * SizeOf(tensor.dtype())));
  Fail(Code::kInvalidArgument,
       "element {} of {} is {}, which {} cannot hold; to convert at a loss, cast the tensor first",
       lost, tensor, element.substr(element.find(' ') + 1), dtype);
}

}  // namespace capstan

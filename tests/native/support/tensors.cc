#include "support/tensors.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/dispatch.h"
#include "runtime/execute.h"

namespace capstan::testing {

Tensor Make(const Shape& shape, const Numbers& values, DType dtype) {
  Check(shape.NumElements() == std::ssize(values), "{} values for {}", values.size(), shape);
  return Converted(Tensor::Copy(DType::kFloat64, shape, values.data()), dtype);
}

Tensor Make(double scalar, DType dtype) { return Make(Shape(), {scalar}, dtype); }

Tensor Random(const Shape& shape, uint64_t seed, DType dtype, double low, double high) {
  std::mt19937_64 engine(seed);
  std::uniform_real_distribution<double> uniform(low, high);
  const bool is_complex = kComplex.Contains(dtype);
  const Tensor wide = Tensor::Allocate(is_complex ? DType::kComplex128 : DType::kFloat64, shape);
  std::generate_n(wide.data<double>(), wide.bytes() / sizeof(double),
                  [&] { return uniform(engine); });
  return Converted(wide, dtype);
}

Tensor Vector(const Numbers& values, DType dtype) {
  return Make({std::ssize(values)}, values, dtype);
}

Numbers NumberLine(DType dtype) {
  Numbers line = {NAN, INFINITY, -INFINITY, 0.0, -0.0, 1, -1, 88.72, 88.73, 709.78, 709.79, -103.9};
  std::mt19937_64 engine(1);
  std::uniform_real_distribution<double> unit(0, 1);
  const bool single = dtype == DType::kFloat32;
  for (int exponent = single ? -149 : -1074; exponent < (single ? 127 : 1023); ++exponent) {
    line.push_back(std::ldexp(1 + unit(engine), exponent));
    line.push_back(-line.back());
  }
  for (const double reach : {2, 20, 110, 750}) {
    for (int i = 0; i < 1001; ++i) line.push_back(reach * (2 * unit(engine) - 1));
  }
  return Values(Vector(line, dtype));
}

Numbers Values(const Tensor& tensor) {
  Check(static_cast<bool>(tensor), "the tensor is absent");
  RequireData(tensor);
  const Tensor wide = Converted(tensor, DType::kFloat64);
  return {wide.data<double>(), wide.data<double>() + wide.size()};
}

double Value(const Tensor& tensor) {
  const Numbers values = Values(tensor);
  Check(values.size() == 1, "expected one element, got {}", tensor);
  return values[0];
}

double Difference(const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape()) return INFINITY;
  const Tensor a = Converted(got, DType::kComplex128);
  const Tensor b = Converted(want, DType::kComplex128);
  const auto is_nan = [](Complex128 z) { return std::isnan(z.real()) || std::isnan(z.imag()); };
  double largest = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const Complex128 x = a.data<Complex128>()[i];
    const Complex128 y = b.data<Complex128>()[i];
    if (x == y || (is_nan(x) && is_nan(y))) continue;
    const double error = std::abs(x - y) / std::max(1.0, std::abs(y));
    largest = std::isnan(error) ? INFINITY : std::max(largest, error);
  }
  return largest;
}

}  // namespace capstan::testing

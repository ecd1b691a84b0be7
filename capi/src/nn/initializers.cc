#include "nn/initializers.h"

#include <algorithm>
#include <cmath>

#include "nn/catalog/choice.h"
#include "nn/random.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

// The standard deviation of a standard normal distribution cut off at 2.
constexpr double kTruncatedStddev = 0.87962566103423978;
constexpr double kSmallScale = 0.05;

// How many inputs (axis -2) or outputs (axis -1) each unit has.
double Fan(const Shape& shape, int axis) {
  const int64_t count = shape.rank() < 2
                            ? shape.NumElements()
                            : CheckedMultiply(shape.Slice(0, -2).NumElements(), shape[axis]);
  return std::max(1.0, static_cast<double>(count));
}

double Glorot(const Shape& shape) { return 2 / (Fan(shape, -2) + Fan(shape, -1)); }
double He(const Shape& shape) { return 2 / Fan(shape, -2); }
double Lecun(const Shape& shape) { return 1 / Fan(shape, -2); }

template <double (*kVariance)(const Shape&)>
Tensor Uniform(DType dtype, const Shape& shape) {
  const double limit = std::sqrt(3 * kVariance(shape));
  return RandomUniform(dtype, shape.dims(), -limit, limit);
}

template <double (*kVariance)(const Shape&)>
Tensor Normal(DType dtype, const Shape& shape) {
  return RandomNormal(dtype, shape.dims(), 0, std::sqrt(kVariance(shape)) / kTruncatedStddev, true);
}

template <int kValue>
Tensor Filled(DType dtype, const Shape& shape) {
  return Call<"Fill">({Ints(shape.dims(), DType::kInt64), Scalar(kValue, dtype)});
}

Tensor Orthogonal(DType dtype, const Shape& shape) {
  Check(shape.rank() >= 2, "an orthogonal weight needs rank 2 or more, got shape {}", shape);
  const int64_t rows = shape.Slice(0, -1).NumElements();
  const int64_t columns = shape[-1];
  const int64_t count = std::min(rows, columns);
  const int64_t length = std::max(rows, columns);
  Tensor q = RandomNormal(DType::kFloat64, {count, length}, 0, 1, false);
  // Shifted Cholesky QR. The shift keeps a nearly singular draw from failing, and the later passes
  // remove its error.
  for (const double shift : {1e-9 * static_cast<double>(length), 0.0, 0.0}) {
    const Tensor products = Call<"MatMul">({q, q}, {{"transpose_b", true}}) +
                            Call<"Diag">({Call<"Fill">({Ints({count}), ScalarLike(shift, q)})});
    q = Call<"MatrixTriangularSolve">({Call<"Cholesky">({products}), q});
  }
  if (rows > columns) q = Call<"Transpose">({q, Ints({1, 0})});
  return Cast(Reshape(q, shape.dims()), dtype);
}

struct Initializer {
  const char* name;
  const char* doc;
  Tensor (*draw)(DType, const Shape&);
};

constexpr Initializer kInitializers[] = {
    {"glorot_uniform", "Uniform, with a variance of 2 / (inputs + outputs).", Uniform<Glorot>},
    {"glorot_normal", "Truncated normal, with a variance of 2 / (inputs + outputs).",
     Normal<Glorot>},
    {"he_uniform", "Uniform, with a variance of 2 / inputs.", Uniform<He>},
    {"he_normal", "Truncated normal, with a variance of 2 / inputs.", Normal<He>},
    {"lecun_uniform", "Uniform, with a variance of 1 / inputs.", Uniform<Lecun>},
    {"lecun_normal", "Truncated normal, with a variance of 1 / inputs.", Normal<Lecun>},
    {"orthogonal", "A matrix with orthonormal rows or columns.", Orthogonal},
    {"random_uniform", "Uniform, from -0.05 up to 0.05.",
     [](DType dtype, const Shape& shape) {
       return RandomUniform(dtype, shape.dims(), -kSmallScale, kSmallScale);
     }},
    {"random_normal", "Normal, with a standard deviation of 0.05.",
     [](DType dtype, const Shape& shape) {
       return RandomNormal(dtype, shape.dims(), 0, kSmallScale, false);
     }},
    {"zeros", "All zeros.", Filled<0>},
    {"ones", "All ones.", Filled<1>},
};

}  // namespace

Tensor InitialValue(std::string_view initializer, DType dtype, const Dims& dims) {
  Check(std::ranges::all_of(dims, [](int64_t dim) { return dim >= 0; }),
        "shape {} has a negative dimension", dims);
  return kInitializers[Catalog<Choice>::Find("Initializer").IndexOf(initializer)].draw(dtype, dims);
}

CAPSTAN_CHOICE_FAMILY(Initializer) {
  Choice& choice = choices.Add(
      "Initializer",
      "Keras's ways to draw a weight's first value. Its last two dimensions are its inputs and "
      "outputs, and any before them its window.");
  for (const Initializer& each : kInitializers) choice.options.push_back({each.name, each.doc});
}

}  // namespace capstan::nn

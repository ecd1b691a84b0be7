#include "ops/nn_references.h"

#include <cmath>
#include <vector>

#include "core/dispatch.h"
#include "runtime/table/op_context.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

// The input pixel at each place of one window, or -1 for padding.
std::vector<int64_t> PixelsUnder(const cpu::Window& window, int64_t output) {
  std::vector<int64_t> pixels = {output / window.OutputsPerImage()};
  int64_t later_outputs = window.OutputsPerImage();
  for (const cpu::WindowAxis& axis : window.axes) {
    later_outputs /= axis.output;
    const int64_t start = output / later_outputs % axis.output * axis.stride - axis.before;
    std::vector<int64_t> longer;
    for (const int64_t pixel : pixels) {
      for (int64_t place = 0; place < axis.size; ++place) {
        const int64_t at = start + place * axis.dilation;
        longer.push_back(pixel < 0 || at < 0 || at >= axis.input ? -1 : pixel * axis.input + at);
      }
    }
    pixels = longer;
  }
  return pixels;
}

Tensor ZerosLike(const Tensor& like) { return Tensor::Zeros(DType::kFloat64, like.shape()); }

}  // namespace

int64_t Dice::Between(int64_t low, int64_t high) {
  state_ = state_ * 6364136223846793005 + 1442695040888963407;
  return low + static_cast<int64_t>(state_ >> 33) % (high - low + 1);
}

Tensor Dice::Values(const Shape& shape, DType dtype) {
  const double limit = kInteger.Contains(dtype) ? 9 : 1;
  return Random(shape, Between(0, INT32_MAX), dtype, -limit, limit);
}

double ToleranceFor(DType dtype, int64_t terms) {
  if (kInteger.Contains(dtype)) return 0;
  const double unit = RealPartOf(dtype) == DType::kFloat32 ? 1e-6 : 1e-14;
  return unit * (2 + std::sqrt(terms));
}

Tensor ReferenceProduct(const Tensor& a, const Tensor& b) {
  const Tensor left = Converted(a, DType::kComplex128);
  const Tensor right = Converted(b, DType::kComplex128);
  const int64_t depth = a.dim(1);
  const int64_t columns = b.dim(1);
  Tensor product = Tensor::Zeros(DType::kComplex128, {a.dim(0), columns});
  for (int64_t i = 0; i < a.dim(0); ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      const double* x = left.data<double>() + 2 * (i * depth + k);
      const double* y = right.data<double>() + 2 * k * columns;
      double* z = product.data<double>() + 2 * i * columns;
      for (int64_t j = 0; j < 2 * columns; j += 2) {
        z[j] += x[0] * y[j] - x[1] * y[j + 1];
        z[j + 1] += x[0] * y[j + 1] + x[1] * y[j];
      }
    }
  }
  return product;
}

ConvolutionArrays ReferenceConvolution(const cpu::Window& window, int64_t groups,
                                       const ConvolutionArrays& given) {
  const Numbers input = Values(given.input);
  const Numbers filter = Values(given.filter);
  const Numbers output = Values(given.output);
  ConvolutionArrays result = {ZerosLike(given.input), ZerosLike(given.filter),
                              ZerosLike(given.output)};
  const int64_t inputs = given.input.dim(-1);
  const int64_t outputs = given.output.dim(-1);
  const int64_t group_inputs = inputs / groups;
  const int64_t group_outputs = outputs / groups;
  for (int64_t pixel = 0; pixel < window.Outputs(); ++pixel) {
    const std::vector<int64_t> under = PixelsUnder(window, pixel);
    for (int64_t place = 0; place < std::ssize(under); ++place) {
      for (int64_t i = 0; i < inputs && under[place] >= 0; ++i) {
        const int64_t first = i / group_inputs * group_outputs;
        const int64_t x_at = under[place] * inputs + i;
        const int64_t w_at = (place * group_inputs + i % group_inputs) * outputs + first;
        const int64_t y_at = pixel * outputs + first;
        const double x = input[x_at];
        const double* w = &filter[w_at];
        const double* dy = &output[y_at];
        double* dx = result.input.data<double>() + x_at;
        double* dw = result.filter.data<double>() + w_at;
        double* y = result.output.data<double>() + y_at;
        for (int64_t j = 0; j < group_outputs; ++j) {
          y[j] += x * w[j];
          dw[j] += x * dy[j];
          *dx += w[j] * dy[j];
        }
      }
    }
  }
  return result;
}

PoolingArrays ReferencePooling(const cpu::Window& window, const Tensor& input, const Tensor& pooled,
                               const Tensor& unpooled) {
  const Numbers x = Values(input);
  const Numbers scattered = Values(pooled);
  const Numbers gathered = Values(unpooled);
  PoolingArrays result = {ZerosLike(pooled), ZerosLike(pooled), ZerosLike(input),
                          ZerosLike(pooled), ZerosLike(pooled), ZerosLike(input)};
  const int64_t channels = input.dim(-1);
  for (int64_t pixel = 0; pixel < window.Outputs(); ++pixel) {
    std::vector<int64_t> under = PixelsUnder(window, pixel);
    std::erase(under, -1);
    const auto count = static_cast<double>(under.size());
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t out = pixel * channels + channel;
      int64_t winner = under[0] * channels + channel;
      for (const int64_t source : under) {
        const int64_t at = source * channels + channel;
        if (x[at] > x[winner] || (std::isnan(x[at]) && !std::isnan(x[winner]))) winner = at;
        result.average.data<double>()[out] += x[at] / count;
        result.average_scatter.data<double>()[at] += scattered[out] / count;
      }
      result.max.data<double>()[out] = x[winner];
      result.argmax.data<double>()[out] = static_cast<double>(winner);
      result.max_scatter.data<double>()[winner] += scattered[out];
      result.max_gather.data<double>()[out] = gathered[winner];
    }
  }
  return result;
}

}  // namespace capstan::testing

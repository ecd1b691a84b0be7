#include "nn/layers/sequences/rotary.h"

#include <cmath>

#include "cpu/elementwise/convert.h"
#include "nn/layers/built_in.h"
#include "nn/layers/parts.h"

namespace capstan::nn {
namespace {

Tensor RotaryFrequencies(int64_t pairs, double base, DType dtype) {
  std::vector<double> exact(pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    exact[i] = std::pow(base, -static_cast<double>(i) / static_cast<double>(pairs));
  }
  Tensor frequencies = Tensor::Allocate(dtype, {pairs});
  cpu::Convert(DType::kFloat64, exact.data(), dtype, frequencies.raw(), pairs);
  return Literal(std::move(frequencies));
}

Tensors ApplyRotary(const LayerCall& c) {
  const Tensor x = c.input();
  FeaturesOf(x, 3, 4);
  const Tensor positions = c.input(1) ? c.input(1) : PositionsOf(x, Int(0));
  Check(kInteger.Contains(positions.dtype()) && (positions.rank() == 1 || positions.rank() == 2) &&
            positions.shape().IsCompatibleWith(x.shape().Slice(2 - positions.rank(), 2)),
        "the positions of {} must be integers [time] or [batch, time], got {}", x, positions);
  return {Rotated(x, positions, c.args.Float("base_wavelength"))};
}

}  // namespace

Tensor PositionsOf(const Tensor& x, const Tensor& first) {
  return Call<"Range">({Int(0), DimOf(x, 1), Int(1)}) + first;
}

Tensor Rotated(const Tensor& x, const Tensor& positions, double base) {
  Check(x.dim(-1) % 2 == 0, "rotary positions need an even number of features, got {}", x);
  // A 16-bit float could not tell neighbouring positions apart.
  const DType wide = cpu::WideTypeOf(x.dtype());
  Tensor places = Cast(positions, wide);
  for (int axis = 2; axis < x.rank(); ++axis) places = Call<"ExpandDims">({places, Int(-1)});
  const Tensor angles = places * RotaryFrequencies(x.dim(-1) / 2, base, wide);
  const Tensor cosines = Cast(Call<"Cos">({angles}), x.dtype());
  const Tensor sines = Cast(Call<"Sin">({angles}), x.dtype());
  const Tensor last_axis = Int(x.rank() - 1);
  const Tensors halves = CallAll<"Split">({last_axis, x}, {{"num_split", 2}});
  return Call<"ConcatV2">({halves[0] * cosines - halves[1] * sines,
                           halves[1] * cosines + halves[0] * sines, last_axis});
}

CAPSTAN_LAYER_FAMILY(Rotary) {
  layers
      .Add("RotaryEmbedding(base_wavelength: float > 0 = 10000)",
           "Rotary positions for queries or keys [batch, time, features] or [batch, time, heads, "
           "features]. As in Llama, the first half of the features pairs with the second.")
      .With(Masks::kKept)
      .ForwardAll(ApplyRotary)
      .Offer(
          {"rotate",
           "Applies the layer at `positions`, which are integers [time] or [batch, time], and by "
           "default count from 0.",
           {"input", "positions"},
           {"output"}});
}

}  // namespace capstan::nn

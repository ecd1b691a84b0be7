#include <algorithm>

#include "compiler/matching/rules/idioms.h"
#include "compiler/matching/rules/rules.h"
#include "runtime/fused_call.h"

namespace capstan::matching {
namespace {

// How many axes there are, if they are the last ones of a tensor of this rank, and else 0.
int64_t CountIfLast(Dims axes, int rank) {
  const int64_t count = std::ssize(axes);
  if (rank < count) return 0;
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  for (int64_t i = 0; i < count; ++i) {
    if (axes[i] != rank - count + i) return 0;
  }
  return count;
}

// The scale and the offset, of which a match may lack either.
struct Affine {
  Pattern Around(const Pattern& normal, std::vector<Pattern> scaled_otherwise = {}) const {
    scaled_otherwise.push_back(normal * scale);
    const Pattern scaled = OneOf(std::move(scaled_otherwise));
    return OneOf({scaled + offset, scaled, normal});
  }

  // Other factors and terms would be right too, but the kernel does not take them.
  bool SeemsPerFeature(const Match& m, const Shape& features) const {
    return std::ranges::all_of(std::array{&scale, &offset}, [&](const Pattern* part) {
      if (!m.has(*part)) return true;
      const Shape& hint = m.hint(*part);
      const int leading = hint.rank() - features.rank();
      return leading >= 0 && hint.Slice(0, leading).NumElements() == 1 &&
             hint.Slice(leading).IsCompatibleWith(features);
    });
  }

  Tensor Normalize(const Operands& t, const Tensor& x, double epsilon, Attrs attrs) const {
    Tensors inputs = {x, ScalarLike(epsilon, x)};
    if (t[scale]) inputs.push_back(t[scale]);
    if (t[scale] && t[offset]) inputs.push_back(t[offset]);
    const Tensor y = CallFused<"_LayerNorm">(inputs, std::move(attrs))[0];
    return t[offset] && !t[scale] ? y + t[offset] : y;
  }

  Pattern scale = Any();
  Pattern offset = Any();
};

// Layer norm and RMS norm, from their means.
Rule NormByMeans() {
  const Pattern x = AnyOf(DType::kFloat32), epsilon = AnyOneNumber();
  const Pattern mean_axes = AnyInts(), variance_axes = AnyInts();
  const Affine affine;
  const Pattern &scale = affine.scale, &offset = affine.offset;

  const Pattern mean = Is("Mean", {x, mean_axes}).With("keep_dims", true);
  const Pattern fixed_mean = Is("StopGradient", {mean});
  const Pattern deviation = x - mean;
  const Pattern squared_deviation =
      OneOf({Squared(OneOf({deviation, x - fixed_mean})),
             Is("SquaredDifference", {x, OneOf({mean, fixed_mean})})});
  // Gives the root of the mean of `squares` and epsilon, and its inverse.
  const auto roots = [&](const Pattern& squares) {
    const Pattern lifted = Is("Mean", {squares, variance_axes}).With("keep_dims", true) + epsilon;
    const Pattern root = OneOf({Is("Sqrt", {lifted}), Is("Pow", {lifted, 0.5})});
    return std::pair(root, OneOf({Is("Rsqrt", {lifted}), Is("Reciprocal|Inv", {root}), 1 / root,
                                  Is("Pow", {lifted, -0.5})}));
  };
  const auto divided = [&](const Pattern& value, const Pattern& squares) {
    const auto [root, inverse] = roots(squares);
    return affine.Around(OneOf({value * inverse, value / root}),
                         {value * scale * inverse, value * scale / root, inverse * scale * value});
  };
  // As batch norm is written: x * factor + (offset - mean * factor).
  const Pattern factor = Maybe("Mul", {roots(squared_deviation).second, scale});
  const Pattern shift = OneOf({-mean * factor, -(mean * factor)});
  const Pattern folded = x * factor + OneOf({offset - mean * factor, shift + offset, shift});

  // How many of the last axes it works on, or 0.
  struct Axes {
    int64_t CountFor(int rank) const {
      const int64_t count = CountIfLast(of_variance, rank);
      return epsilon_rank <= rank && CountIfLast(of_mean, rank) == count ? count : 0;
    }
    Dims of_mean;
    Dims of_variance;
    int epsilon_rank;
  };
  const auto axes_of = [=](const Match& m) {
    return Axes{m.constant(m.has(mean) ? mean_axes : variance_axes).ToInts(),
                m.constant(variance_axes).ToInts(), m.constant(epsilon).rank()};
  };
  return {OneOf({divided(deviation, squared_deviation), folded, divided(x, Squared(x))}),
          [=](const Match& m) {
            const Shape& hint = m.hint(x);
            const int count = static_cast<int>(axes_of(m).CountFor(hint.rank()));
            return count > 0 && affine.SeemsPerFeature(m, hint.Slice(-count));
          },
          [=](Rewrite& r) {
            return r.Guarded([=, axes = axes_of(r), number = r.number(epsilon),
                              centers = r.has(mean), fixes = r.has(fixed_mean)](const Operands& t) {
              const int64_t count = axes.CountFor(t[x].rank());
              if (count == 0) return Tensor();
              return affine.Normalize(
                  t, t[x], number,
                  {{"num_axes", count}, {"centers", centers}, {"fixes_mean", fixes}});
            });
          }};
}

// A vector that has only this number.
Pattern FilledWith(float number, const Pattern& length, const Pattern& constant) {
  return OneOf({Is("Fill", {length, number}).Shared(), constant});
}

Pattern ConstantOfOnly(float number) {
  return AnyConstant().Where([number](const Program::Value& v) {
    return v.dtype == DType::kFloat32 &&
           std::ranges::count(v.constant.elements<float>(), number) == v.constant.size();
  });
}

// How many of the last axes of x make up a row of [1, rows, columns, 1], or 0.
int64_t CountInRow(const Shape& x, const Dims& image) {
  if (image.size() != 4 || image[0] != 1 || image[3] != 1) return 0;
  for (int count = 1; count <= x.rank(); ++count) {
    if (x.Slice(-count).NumElements() == image[2] && x.Slice(0, -count).NumElements() == image[1])
      return count;
  }
  return 0;
}

// Keras 2 makes each row a channel of one image, and gives that to batch norm.
Rule NormByBatchNorm() {
  const Pattern x = AnyOf(DType::kFloat32), image = Any(), shape = Any();
  const Pattern num_ones = Any(), num_zeros = Any();
  const Pattern ones = ConstantOfOnly(1), zeros = ConstantOfOnly(0);
  const auto nothing = [] {
    return AnyConstant().Where([](const Program::Value& v) { return v.shape == Shape{0}; });
  };
  const Pattern norm =
      Is("FusedBatchNormV3", {Is("Reshape", {x, image}), FilledWith(1, num_ones, ones),
                              FilledWith(0, num_zeros, zeros), nothing(), nothing()})
          .With("is_training", true)
          .With("data_format", "NCHW")
          .With("exponential_avg_factor", 1.0F);
  const Affine affine;
  return {affine.Around(Is("Reshape", {norm, shape})),
          [=](const Match& m) {
            return m.hint(x).rank() > 0 && affine.SeemsPerFeature(m, m.hint(x).Slice(-1));
          },
          [=](Rewrite& r) {
            return r.Guarded([=, epsilon = r.op(norm).attr<float>("epsilon")](const Operands& t) {
              const auto vector = [&](const Pattern& sizes) {
                return t[sizes].rank() == 1 ? KnownInts(t[sizes]).value_or(Dims()) : Dims();
              };
              const Dims sizes = vector(image);
              const int64_t count = t[x].size() > 0 ? CountInRow(t[x].shape(), sizes) : 0;
              const auto is_per_row = [&](const Pattern& length, const Pattern& constant) {
                return (t[length] ? vector(length) : t[constant].shape().dims()) == Dims{sizes[1]};
              };
              if (count == 0 || vector(shape) != t[x].shape().dims() ||
                  !is_per_row(num_ones, ones) || !is_per_row(num_zeros, zeros))
                return Tensor();
              return affine.Normalize(t, t[x], epsilon, {{"num_axes", count}});
            });
          }};
}

}  // namespace

std::vector<Rule> NormRules() { return {NormByMeans(), NormByBatchNorm()}; }

}  // namespace capstan::matching

// The ops that draw random numbers.

#include <algorithm>
#include <bit>
#include <cmath>

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/extent.h"
#include "model/onnx/translators/other/conditions.h"

namespace capstan::onnx {
namespace {

// A node with a seed has a stream of its own. Any other draws from that of the process, which is
// what two seeds of 0 mean to the stock ops.
Attrs Seeded(std::optional<int64_t> seed, Attrs attrs) {
  if (seed) {
    attrs.push_back({"seed", *seed});
    attrs.push_back({"seed2", int64_t{1}});
  }
  return attrs;
}

std::optional<int64_t> SeedOf(const NodeCall& n) {
  if (!n.has_attr("seed")) return std::nullopt;
  return std::bit_cast<uint32_t>(n.float_attr("seed"));
}

// From [0, 1), in the shape of `x`.
Tensor ChancesFor(const Tensor& x, std::optional<int64_t> seed) {
  const DType dtype = x.dtype() == DType::kFloat64 ? x.dtype() : DType::kFloat32;
  return Call<"RandomUniform">({ShapeOf(x, DType::kInt64)}, Seeded(seed, {{"dtype", dtype}}));
}

Tensor DrawUniform(const NodeCall& n, const Tensor& shape, DType dtype) {
  const double low = n.float_attr("low", 0.0F);
  const double high = n.float_attr("high", 1.0F);
  Check(low <= high && std::isfinite(high - low),
        "low and high must be finite and in order, got {} and {}", low, high);
  return Call<"RandomUniform">({shape}, Seeded(SeedOf(n), {{"dtype", dtype}})) * (high - low) + low;
}

Tensor DrawNormal(const NodeCall& n, const Tensor& shape, DType dtype) {
  const Tensor x = Call<"RandomStandardNormal">({shape}, Seeded(SeedOf(n), {{"dtype", dtype}}));
  return x * n.float_attr("scale", 1.0F) + n.float_attr("mean", 0.0F);
}

template <Tensor (*kDraw)(const NodeCall&, const Tensor&, DType)>
Tensor OfStatedShape(const NodeCall& n) {
  const Dims shape = n.ints_attr("shape");
  Check(n.has_attr("shape"), "the attribute 'shape' is missing");
  Check(std::ranges::all_of(shape, [](int64_t length) { return length >= 0; }),
        "the shape {} has a negative length", shape);
  return kDraw(n, Ints(shape, DType::kInt64), DTypeOf(n.type_attr("dtype", ElementType::kFloat32)));
}

template <Tensor (*kDraw)(const NodeCall&, const Tensor&, DType)>
Tensor OfInputShape(const NodeCall& n) {
  const Value& like = n.value(0);
  return kDraw(n, Packed(ExtentsOf(like)), DTypeOf(n.type_attr("dtype", like.element_type())));
}

Tensor DrawBernoulli(const NodeCall& n) {
  const Tensor p = n.input(0);
  const Tensor chances = ChancesFor(p, SeedOf(n));
  return Cast(Call<"Less">({chances, Cast(p, chances.dtype())}),
              DTypeOf(n.type_attr("dtype", n.value(0).element_type())));
}

Tensor DrawMultinomial(const NodeCall& n) {
  const DType dtype = DTypeOf(n.type_attr("dtype", ElementType::kInt32));
  return Call<"Multinomial">({n.input(0), Int(n.int_attr("sample_size", 1))},
                             Seeded(SeedOf(n), {{"output_dtype", dtype}}));
}

void RequireRatio(const Tensor& ratio) {
  RequireTrue(Call<"LogicalAnd">({Call<"GreaterEqual">({ratio, ScalarLike(0, ratio)}),
                                  Call<"Less">({ratio, ScalarLike(1, ratio)})}),
              "ratio must be in [0, 1)");
}

// The share that is dropped, which is 0 if the node turns out not to be training.
Tensor DropoutRatio(const NodeCall& n, DType dtype) {
  const Tensor given = n.has(1) ? n.input(1) : Scalar(0.5, dtype);
  Tensor ratio = OnlyElement(Cast(given, dtype), "ratio");
  const Tensor is_training = n.input(2);
  if (is_training.Known() == nullptr) {
    ratio = Select(OnlyElement(is_training, "training_mode"), ratio, ScalarLike(0, ratio));
  } else if (const Tensor* known = given.Known()) {
    const FrameScope eager(EmptyFrame());
    RequireRatio(OnlyElement(*known, "ratio"));
    return ratio;
  }
  RequireRatio(ratio);
  return ratio;
}

Values Dropout(const NodeCall& n) {
  const Value& x = n.value(0);
  const bool never_drops = !n.has(2) || KnownInts(n.input(2)) == Dims{0};
  if (never_drops && !n.wants(1)) return {x};
  if (never_drops) {
    // Before opset 12 the mask has no stated meaning, and ONNX Runtime's is all zeros.
    const Tensor each = Scalar(n.opset() < 12 ? 0 : 1, n.opset() < 10 ? x.dtype() : DType::kBool);
    return {x, x.WithStored(Call<"Fill">({ShapeOf(x.stored(), DType::kInt64), each}))};
  }
  const Tensor chances =
      ChancesFor(x.stored(), n.has_attr("seed") ? std::optional(n.int_attr("seed")) : std::nullopt);
  const Tensor ratio = DropoutRatio(n, chances.dtype());
  const Tensor mask = Call<"GreaterEqual">({chances, ratio});
  const Tensor y = Cast(x.stored(), ratio.dtype()) * Cast(mask, ratio.dtype()) / (1 - ratio);
  return {x.WithStored(Cast(y, x.dtype())), x.WithStored(mask)};
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Draws) {
  ops.Add("RandomUniform() dtype high low seed shape", OfStatedShape<DrawUniform>).Random();
  ops.Add("RandomUniformLike(input) dtype high low seed", OfInputShape<DrawUniform>).Random();
  ops.Add("RandomNormal() dtype mean scale seed shape", OfStatedShape<DrawNormal>).Random();
  ops.Add("RandomNormalLike(input) dtype mean scale seed", OfInputShape<DrawNormal>).Random();
  ops.Add("Bernoulli(input) dtype seed", DrawBernoulli).Random();
  ops.Add("Multinomial(input) dtype sample_size seed", DrawMultinomial).Random();
  // The attribute ratio is that of the opsets in which the op never drops anything.
  ops.Add("Dropout(data, ratio, training_mode) ratio seed", Dropout).Random();
}

}  // namespace capstan::onnx

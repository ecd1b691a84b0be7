#include "nn/labels.h"

#include "runtime/call.h"
#include "runtime/masks.h"

namespace capstan::nn {
namespace {

bool EndsInOne(const Tensor& x) { return x.rank() > 0 && x.dim(-1) == 1; }

Tensor WithoutLastAxis(const Tensor& x) {
  return Call<"Squeeze">({x}, {{"squeeze_dims", Dims{-1}}});
}

}  // namespace

Tensor AlignedLabels(const Tensor& labels, const Tensor& predictions, LabelKind kind) {
  if (labels.rank() < 0 || predictions.rank() < 0 || kind == LabelKind::kOneHot) return labels;
  const int wanted = predictions.rank() - (kind == LabelKind::kSparse ? 1 : 0);
  if (labels.rank() == wanted + 1 && EndsInOne(labels)) return WithoutLastAxis(labels);
  const bool lacks_axis =
      kind != LabelKind::kSparse && labels.rank() == wanted - 1 && EndsInOne(predictions);
  return lacks_axis ? Call<"ExpandDims">({labels, Int(-1)}) : labels;
}

Tensor SpreadOver(const Tensor& like, const Tensor& given, DType dtype, std::string_view name) {
  Check(kReal.Contains(given.dtype()) || given.dtype() == DType::kBool,
        "{} must be real numbers or bools, got {}", name, given);
  Tensor spread = Cast(given, dtype);
  if (spread.rank() == like.rank() + 1 && EndsInOne(spread)) spread = WithoutLastAxis(spread);
  if (spread.rank() >= 0 && like.rank() >= 0) {
    bool fits = spread.rank() <= like.rank();
    for (int i = 0; fits && i < spread.rank(); ++i) {
      fits = spread.dim(i) == 1 || DimsAgree(spread.dim(i), like.dim(i));
    }
    Check(fits, "{} must have one value for each example of {}, or of its first axes, got {}", name,
          like.shape(), given);
    while (spread.rank() < like.rank()) spread = Call<"ExpandDims">({spread, Int(-1)});
  } else {
    const Tensor ones = Call<"Fill">({Reshape(RankOf(like) - RankOf(spread), {1}), Int(1)});
    spread = Call<"Reshape">({spread, Call<"ConcatV2">({ShapeOf(spread), ones, Int(0)})});
  }
  return Call<"BroadcastTo">({spread, ShapeOf(like)});
}

BarePredictions TakeMask(const Tensor& predictions, const Tensor& mask) {
  if (!IsMasked(predictions)) return {predictions, mask};
  return {WithMask(predictions, {}), mask ? mask : MaskOf(predictions)};
}

KeptLabels KeepLabels(const Tensor& labels, const Tensor& mask, std::optional<int64_t> ignored) {
  if (!mask && !ignored) return {labels, {}};
  Tensor kept = mask ? SpreadOver(labels, mask, DType::kBool, "the mask") : Tensor();
  if (ignored) {
    const Tensor other =
        Call<"NotEqual">({Cast(labels, DType::kInt64), Int(*ignored, DType::kInt64)});
    kept = kept ? Call<"LogicalAnd">({kept, other}) : other;
  }
  return {Select(kept, labels, ZerosFor(labels)), ignored ? kept : mask};
}

Tensor ForEachExample(const Tensor& values, const Tensor& predictions, bool weighted) {
  Check(kReal.Contains(values.dtype()) || values.dtype() == DType::kBool,
        "the function must give real numbers, got {}", values);
  if (predictions.shape().IsScalar()) return values;
  if (!values.shape().IsScalar()) {
    Check(DimsAgree(values.dim(0), predictions.dim(0)),
          "the function must give a value for each example of {}, got {}", predictions, values);
    return values;
  }
  Check(!weighted,
        "the function gave one number for the whole batch, so weights, masks and ignored labels "
        "cannot apply: give one for each example");
  return Call<"BroadcastTo">({values, Reshape(DimOf(predictions, 0), {1})});
}

}  // namespace capstan::nn

#include "runtime/masks.h"

#include <algorithm>

#include "runtime/call.h"

namespace capstan {
namespace {

// [batch, time, features].
constexpr int kSequenceRank = 3;

thread_local bool masks_are_manual = false;

struct MaskTag final : Object {
  MaskTag(Tensor its_mask, std::string_view cause) : mask(std::move(its_mask)), lost_in(cause) {}

  const Tensor mask;  // Absent if it was lost.
  const std::string lost_in;
};

Ref<const MaskTag> MaskTagOf(const Tensor& x) {
  return IsMasked(x) ? static_cast<const MaskTag*>(x.tag().get()) : nullptr;
}

bool CoversLeadingAxes(const Tensor& mask, const Tensor& x) {
  return mask.rank() >= 1 && mask.rank() <= x.rank() &&
         mask.shape().IsCompatibleWith(x.shape().Slice(0, mask.rank()));
}

// Each name has a space on either side.
bool IsNamedIn(std::string_view names, const Op& op) {
  return names.find(" " + op.name() + " ") != names.npos;
}

bool IsElementwise(const Op& op) {
  return IsNamedIn(
      " Abs Acos Acosh Add AddN AddV2 Asin Asinh Atan Atan2 Atanh BiasAdd Cast Ceil CheckNumerics"
      " ClipByValue Cos Cosh Div DivNoNan Elu EnsureShape Erf Erfc Exp Expm1 Floor FloorDiv"
      " FloorMod Identity LeakyRelu Log Log1p Maximum Minimum Mul MulNoNan Neg Pow RealDiv"
      " Reciprocal Relu Relu6 Rint Round Rsqrt Select SelectV2 Selu Sigmoid Sign Sin Sinh Snapshot"
      " Softplus Softsign Sqrt Square SquaredDifference StopGradient Sub Tan Tanh _Gelu _TanhGelu"
      " _HardSwish _Swish ",
      op);
}

// The axes of input `i` that the op changes or mixes, counted in `rank`. Nothing if any may be.
struct ChangedAxes {
  std::optional<Dims> axes;
  int rank = 0;
};

ChangedAxes AxesChangedBy(const Op& op, TensorSpan inputs, size_t i, const Tensor& output) {
  const int rank = inputs[i].rank();
  if (IsNamedIn(" Sum Mean Max Min Prod EuclideanNorm ", op)) return {KnownInts(inputs[1]), rank};
  if (op.name() == "ExpandDims") return {KnownInts(inputs[1]), rank + 1};
  if (op.name() == "Squeeze" && !op.attr<Dims>("squeeze_dims").empty()) {
    return {op.attr<Dims>("squeeze_dims"), rank};
  }
  if (output.rank() != rank) return {};
  if (IsElementwise(op)) return {Dims(), rank};
  if (IsNamedIn(" ConcatV2 SplitV ", op)) return {KnownInts(inputs.back()), rank};
  if (op.name() == "Split") return {KnownInts(inputs[0]), rank};
  const bool multiplies_rows =
      i == 0 && (op.name() == "MatMul" ? !op.attr<bool>("transpose_a")
                                       : op.name().starts_with("BatchMatMul") &&
                                             !op.attr<bool>("adj_x") && inputs[1].rank() < rank);
  if (multiplies_rows || IsNamedIn(" Softmax LogSoftmax ", op)) return {Dims{-1}, rank};
  return {};
}

bool KeepsSteps(const ChangedAxes& changed, const Tensor& mask) {
  return changed.axes && std::ranges::all_of(*changed.axes, [&](int64_t axis) {
           return (axis < 0 ? axis + changed.rank : axis) >= mask.rank();
         });
}

// As between a sequence and the matrix that has its steps as rows.
bool RegroupsRows(const Op& op, const Tensor& input, const Tensor& output) {
  return op.name() == "Reshape" && input.rank() >= 2 && output.rank() >= 2 && input.dim(-1) > 0 &&
         input.dim(-1) == output.dim(-1);
}

// A pooled sequence has no steps left.
bool MayHoldSteps(const Op& op, const Tensor& input, const Tensor& output) {
  if (output.rank() < 0 || output.rank() >= kSequenceRank) return true;
  if (input.rank() == 2) return output.rank() == 2;
  return RegroupsRows(op, input, output) && input.dim(1) != 1;
}

// What input `i` passes on to `output`, or null.
Ref<const MaskTag> MaskTagFrom(const Op& op, TensorSpan inputs, size_t i, const Tensor& output) {
  Ref<const MaskTag> tag = MaskTagOf(inputs[i]);
  if (!tag) return nullptr;
  const Tensor& mask = tag->mask;
  if (mask && RegroupsRows(op, inputs[i], output) && mask.rank() == inputs[i].rank() - 1) {
    Tensors lengths;
    for (int axis = 0; axis + 1 < output.rank(); ++axis) lengths.push_back(DimOf(output, axis));
    return New<MaskTag>(Call<"Reshape">({mask, Call<"Pack">(lengths)}), "");
  }
  if (mask && CoversLeadingAxes(mask, output) &&
      KeepsSteps(AxesChangedBy(op, inputs, i, output), mask)) {
    return tag;
  }
  if (!MayHoldSteps(op, inputs[i], output)) return nullptr;
  if (mask) return New<MaskTag>(Tensor(), op.name());
  return tag;
}

Ref<const MaskTag> MaskTagFor(const Op& op, TensorSpan inputs, const Tensor& output) {
  Ref<const MaskTag> joint;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Ref<const MaskTag> tag = MaskTagFrom(op, inputs, i, output);
    // A lost one gives way, so that a residual connection has its mask whatever its branch did.
    if (!tag || (joint && !tag->mask)) continue;
    if (!joint || !joint->mask || joint->mask.id() == tag->mask.id()) {
      joint = std::move(tag);
    } else if (joint->mask.rank() == tag->mask.rank()) {
      joint = New<MaskTag>(Call<"LogicalOr">({joint->mask, tag->mask}), "");
    } else {
      return New<MaskTag>(Tensor(), op.name());
    }
  }
  return joint;
}

Tensor Retagged(const Tensor& x, Ref<const MaskTag> tag) {
  if (MaskTagOf(x) == tag) return x;
  const ManualMasks manual;
  const Tensor same = Call<"Identity">({x});
  if (tag) same.SetTag(std::move(tag));
  return same;
}

}  // namespace

Tensor MaskOf(const Tensor& x) {
  const Ref<const MaskTag> tag = MaskTagOf(x);
  if (!tag) return {};
  Check(static_cast<bool>(tag->mask),
        "{} comes from a padded sequence whose mask was lost in {}: give it the mask with "
        "WithMask, or drop that with WithoutMask",
        x, tag->lost_in);
  return tag->mask;
}

Tensor WithMask(const Tensor& x, const Tensor& mask) {
  if (!mask) return Retagged(x, nullptr);
  Check(kFloating.Contains(x.dtype()), "only a floating-point tensor can have a mask, got {}", x);
  Check(mask.dtype() == DType::kBool && CoversLeadingAxes(mask, x),
        "a mask must be bool, with the leading dimensions of {}, got {}", x, mask);
  return Retagged(x, New<MaskTag>(mask, ""));
}

Tensor WithMaskOf(const Tensor& output, const Tensor& input) {
  const Ref<const MaskTag> tag = MaskTagOf(input);
  Check(!tag || !tag->mask || tag->mask.rank() < input.rank(),
        "the mask of {} covers its last axis, which must be its features", input);
  return Retagged(output, tag);
}

void RequireNoMask(const Tensor& x) {
  Check(!MaskOf(x),
        "{} has a mask, which cannot be heeded here: drop it with WithoutMask if the padding may "
        "count as data",
        x);
}

void NoteMaskLost(const Tensor& x, std::string_view cause) {
  if (!IsMasked(x)) x.SetTag(New<MaskTag>(Tensor(), cause));
}

void PassMasksOn(const Frame& frame, const Op& op, TensorSpan inputs, Tensors& outputs) {
  if (masks_are_manual || IsNamedIn(" ZerosLike OnesLike ", op)) return;
  const FrameScope scope(frame);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor& output = outputs[i];
    if (!kFloating.Contains(output.dtype()) || IsMasked(output)) continue;
    Ref<const MaskTag> tag =
        op.name() == "IdentityN" ? MaskTagOf(inputs[i]) : MaskTagFor(op, inputs, output);
    if (!tag) continue;
    // A function may return a tensor that others have.
    if (op.def().records_itself) output = Call<"Identity">({output});
    output.SetTag(std::move(tag));
  }
}

ManualMasks::ManualMasks() : outer_(std::exchange(masks_are_manual, true)) {}

ManualMasks::~ManualMasks() { masks_are_manual = outer_; }

}  // namespace capstan

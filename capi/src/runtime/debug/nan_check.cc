#include "runtime/debug/nan_check.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/call.h"
#include "runtime/debug/scopes.h"
#include "runtime/variable.h"

namespace capstan::debug {
namespace {

// Whatever these give was in their inputs. So a program may cut up data with missing values and
// replace them, and a NaN that it overlooks is reported by the layer that computes with it.
bool OnlyMovesData(std::string_view op) {
  constexpr std::string_view kNames[] = {"AssignVariableOp",
                                         "BroadcastTo",
                                         "Cast",
                                         "ConcatV2",
                                         "Const",
                                         "ExpandDims",
                                         "Fill",
                                         "Pack",
                                         "ReadVariableOp",
                                         "Reshape",
                                         "ReverseV2",
                                         "Slice",
                                         "Squeeze",
                                         "StopGradient",
                                         "StridedSlice",
                                         "Tile",
                                         "Transpose",
                                         "Unpack",
                                         "EnsureShape"};
  constexpr std::string_view kStems[] = {"Gather", "Identity", "Iterator",   "Optional",      "Pad",
                                         "Select", "Split",    "TensorList", "ResourceGather"};
  return std::ranges::count(kNames, op) > 0 ||
         std::ranges::any_of(kStems, [&](std::string_view stem) { return op.starts_with(stem); });
}

// Without its sign, a NaN's bits are above infinity's.
template <typename Bits>
int64_t CountAbove(const Tensor& tensor, Bits infinity) {
  constexpr Bits kUnsignedPart = static_cast<Bits>(~Bits{0}) >> 1;
  const char* const data = tensor.data<char>();
  const size_t size = tensor.bytes();
  int64_t count = 0;
  for (size_t at = 0; at < size; at += sizeof(Bits)) {
    Bits bits;
    std::memcpy(&bits, data + at, sizeof(Bits));
    count += (bits & kUnsignedPart) > infinity ? 1 : 0;
  }
  return count;
}

int64_t CountNans(const Tensor& tensor) {
  if (!tensor || !tensor.has_data()) return 0;
  switch (RealPartOf(tensor.dtype())) {
    case DType::kFloat16:
      return CountAbove<uint16_t>(tensor, 0x7c00);
    case DType::kBFloat16:
      return CountAbove<uint16_t>(tensor, 0x7f80);
    case DType::kFloat32:
      return CountAbove<uint32_t>(tensor, 0x7f800000);
    case DType::kFloat64:
      return CountAbove<uint64_t>(tensor, 0x7ff0000000000000);
    default:
      return 0;
  }
}

// The value of the variable that the op updates, if it does.
Tensor UpdatedValue(const Op& op, TensorSpan inputs) {
  if (!op.def().outputs.empty() || inputs.empty() || !inputs[0] || !inputs[0].has_data()) return {};
  const auto* variable = inputs[0].dtype() == DType::kResource ? inputs[0].As<Variable>() : nullptr;
  return variable != nullptr && variable->IsInitialized() ? variable->Read() : Tensor();
}

// The extremes show the zero, the negative number or the infinity that is usually to blame.
std::string WithRange(const Tensor& tensor) {
  if (!kFloating.Contains(tensor.dtype()) || tensor.size() == 0) return ToString(tensor);
  const FrameScope unwatched(EmptyFrame());
  const Tensor wide = Cast(tensor, DType::kFloat64);
  const auto [least, most] = std::ranges::minmax(wide.elements<double>());
  if (least == most) return fmt::format("{} = {:g}", tensor, least);
  return fmt::format("{} from {:g} to {:g}", tensor, least, most);
}

}  // namespace

NanCheck::NanCheck(const Op& op, TensorSpan inputs) : op_(op), inputs_(inputs) {
  variable_had_nan_ = CountNans(UpdatedValue(op, inputs)) > 0;
}

void NanCheck::After(TensorSpan outputs) const {
  if (OnlyMovesData(op_.name())) return;
  for (const Tensor& output : outputs) {
    if (CountNans(output) > 0) Report(output);
  }
  if (const Tensor value = UpdatedValue(op_, inputs_); CountNans(value) > 0) Report(value);
}

void NanCheck::Report(const Tensor& result) const {
  const std::string_view forward = Here().gradient_of;
  const std::string when = forward.empty() ? "" : fmt::format(" in the gradient of {}", forward);
  std::string inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (CountNans(inputs_[i]) > 0 || (i == 0 && variable_had_nan_)) {
      Fail(Code::kInvalidArgument,
           "{} was given a NaN{}, in input {} ({}). No op under the check made it, so look at the "
           "data, the weights and the constants",
           op_.name(), when, i, inputs_[i].type());
    }
    inputs += (i == 0 ? "; its inputs are " : ", ") + WithRange(inputs_[i]);
  }
  Fail(Code::kInvalidArgument, "{} made a NaN{}, {} of them in {}{}", op_.name(), when,
       CountNans(result), result, inputs);
}

}  // namespace capstan::debug

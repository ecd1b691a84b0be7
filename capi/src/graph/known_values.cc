#include "graph/known_values.h"

#include <algorithm>
#include <array>

#include "runtime/context.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

constexpr int64_t kLargestFollowed = int64_t{2} * kMaxRank;
// Stands for an unknown element while an op that only moves data is run on the known ones.
constexpr int64_t kMarker = INT32_MIN;

bool IsSmallIndex(DType dtype, int64_t size) {
  return (kIndex.Contains(dtype) || dtype == DType::kBool) && size >= 0 && size <= kLargestFollowed;
}

KnownValue FromElements(const Dims& elements, DType dtype, const Shape& shape) {
  const auto fits = [&](int64_t value) {
    return value != kUnknownValue && (dtype == DType::kInt64 || std::in_range<int32_t>(value));
  };
  if (!std::ranges::all_of(elements, fits)) return {{}, elements};
  return {Tensor::OfInts(elements, dtype).Reshaped(shape), std::nullopt};
}

KnownValue ShapeFact(const std::string& op, const Shape& shape, DType dtype) {
  if (!shape.has_rank() || !kIndex.Contains(dtype)) return {};
  if (op == "Rank") return FromElements({shape.rank()}, dtype, Shape());
  if (op == "Size") {
    return shape.IsFullyKnown() ? FromElements({shape.NumElements()}, dtype, Shape())
                                : KnownValue();
  }
  Dims dims = shape.dims();
  std::ranges::replace(dims, kUnknownDim, kUnknownValue);
  return FromElements(dims, dtype, {shape.rank()});
}

// Whether the op only moves the elements of input i to its outputs.
bool OnlyMoves(const std::string& op, size_t i, size_t num_inputs) {
  constexpr std::array<std::string_view, 9> kMoveFirstInput = {
      "Cast",  "ExpandDims", "GatherV2",     "Identity", "Reshape",
      "Slice", "Squeeze",    "StridedSlice", "Unpack"};
  if (op == "Pack") return true;
  if (op == "ConcatV2") return i + 1 < num_inputs;
  return i == 0 && std::ranges::count(kMoveFirstInput, op) > 0;
}

Tensor WithMarkers(const Tensor& input) {
  Dims elements = input.symbol()->partial.value_or(Dims(input.size(), kUnknownValue));
  std::ranges::replace(elements, kUnknownValue, kMarker);
  return Tensor::OfInts(elements, input.dtype()).Reshaped(input.shape());
}

std::vector<KnownValue> Evaluate(const Op& op, TensorSpan inputs,
                                 const std::vector<TensorType>& outputs) {
  Tensors values;
  bool has_markers = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (input.size() > kLargestFollowed) return {};
    if (const Tensor* known = input.Known()) {
      values.push_back(*known);
    } else if (kIndex.Contains(input.dtype()) && input.size() >= 0 &&
               kIndex.Contains(outputs[0].dtype) && OnlyMoves(op.name(), i, inputs.size())) {
      values.push_back(WithMarkers(input));
      has_markers = true;
    } else {
      return {};
    }
  }
  std::vector<KnownValue> results;
  for (const Tensor& output : Execute(EmptyFrame(), Context::Default(), op, values)) {
    if (!has_markers) {
      results.push_back({output, std::nullopt});
      continue;
    }
    Dims elements = output.ToInts();
    std::ranges::replace(elements, kMarker, kUnknownValue);
    results.push_back(FromElements(elements, output.dtype(), output.shape()));
  }
  return results;
}

bool IsWorthEvaluating(const Op& op, const std::vector<TensorType>& outputs) {
  if (op.def().stateful || op.def().records_itself || op.def().internal || outputs.empty()) {
    return false;
  }
  return op.name() == "BroadcastGradientArgs" ||
         std::ranges::all_of(outputs, [](const TensorType& type) {
           return IsSmallIndex(type.dtype, type.shape.NumElements());
         });
}

}  // namespace

std::vector<KnownValue> InferValues(const Op& op, TensorSpan inputs,
                                    const std::vector<TensorType>& outputs) {
  const std::string& name = op.name();
  std::vector<KnownValue> values;
  if (name == "Const") {
    values.push_back({op.attr<Tensor>("value"), std::nullopt});
  } else if (name == "Shape" || name == "ShapeN" || name == "Size" || name == "Rank") {
    for (size_t i = 0; i < inputs.size(); ++i) {
      values.push_back(ShapeFact(name, inputs[i].shape(), outputs[i].dtype));
    }
  } else if (IsWorthEvaluating(op, outputs)) {
    try {
      values = Evaluate(op, inputs, outputs);
    } catch (const Error&) {
      values.clear();  // The node may never run. If it does, it fails then.
    }
  }
  values.resize(outputs.size());
  return values;
}

}  // namespace capstan
